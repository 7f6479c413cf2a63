/* Many processes in one directory: claims, racing writers, and writers that die. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "harness.h"

/* With this, a wait that should end at once would hang the test, so no clock is needed. */
#define ENDLESS "lock_timeout=18446744073709551615"

enum { KEYS = 8 };

static struct {
  atomic_int builds[KEYS];
  atomic_long hits;
  atomic_bool stop;
} * board;

static int setup(void **state) {
  board = shared_memory(sizeof *board);
  return store_setup(state);
}

#define RACE_TEST(function) cmocka_unit_test_setup_teardown(function, setup, store_teardown)

static hk_claim *claim(test_store *s, uint64_t number) {
  hk_key key = sample_key(number);
  return s->store->operations->claim(s->store, &key, finds_nothing, NULL);
}

static bool can_claim(test_store *s, uint64_t number) {
  hk_claim *held = claim(s, number);
  s->store->operations->release(s->store, held);
  return held != NULL;
}

static void wait_until_stopped(pid_t child) {
  int status;
  require(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

/* What the library does on a miss. */
static bool fetch_or_build(test_store *s, int number) {
  if (get(s->store, number) == HIT)
    return true;
  hk_claim *held = claim(s, number);
  outcome second = get(s->store, number);
  bool done = second == HIT;
  if (second == MISS) {
    board->builds[number]++;
    done = put(s->store, number, 1000) == HK_OK;
  }
  s->store->operations->release(s->store, held);
  return done;
}

static bool fetch_all(test_store *s, int index) {
  for (int i = 0; i < KEYS; i++)
    if (!fetch_or_build(s, (index + i) % KEYS))
      return false;
  return true;
}

static void run_32(test_store *s, bool (*body)(test_store *s, int index)) {
  pid_t children[32];
  for (int i = 0; i < 32; i++)
    children[i] = start_child(s, i, body);
  for (int i = 0; i < 32; i++)
    assert_child_succeeds(children[i]);
  for (int i = 0; i < KEYS; i++)
    assert_int_equal(get(s->store, i), HIT);
}

static void each_cold_key_is_built_once(void **state) {
  test_store *s = *state;
  REOPEN(s, ENDLESS);
  run_32(s, fetch_all);
  for (int i = 0; i < KEYS; i++)
    assert_int_equal(board->builds[i], 1);
  assert_int_equal(tally_of(s->path).files, KEYS + 2);
}

static bool fetch_all_as_on_nfs(test_store *s, int index) {
  faults_fail_all(CALL_REMOVE, EBUSY);
  faults_fail_nth(CALL_OPEN, 1 + index, index % 2 ? ENOENT : ESTALE);
  return fetch_all(s, index);
}

static void busy_clean_up_and_missing_fresh_files_stop_nobody(void **state) {
  test_store *s = *state;
  REOPEN(s, ENDLESS);
  run_32(s, fetch_all_as_on_nfs);
}

static bool fetch_all_without_locks(test_store *s, int index) {
  faults_fail_all(CALL_LOCK, index % 2 ? ENOSYS : ENOLCK);
  return !can_claim(s, 0) && fetch_all(s, index);
}

static void all_works_without_locks(void **state) {
  test_store *s = *state;
  REOPEN(s, ENDLESS);
  run_32(s, fetch_all_without_locks);
  assert_int_equal(tally_of(s->path).files, KEYS + 2);
}

static bool claim_and_stop(test_store *s, int number) {
  return claim(s, number) != NULL && raise(SIGSTOP) == 0;
}

static bool wait_for_claim(test_store *s, int number) {
  /* The parent learns from this stop that the first try was in vain. */
  faults_raise_at(CALL_LOCK, 2, SIGSTOP);
  return can_claim(s, number);
}

static void a_waiter_goes_on_when_the_builder_is_killed(void **state) {
  test_store *s = *state;
  REOPEN(s, ENDLESS);
  pid_t builder = start_child(s, 1, claim_and_stop);
  wait_until_stopped(builder);
  pid_t waiter = start_child(s, 1, wait_for_claim);
  wait_until_stopped(waiter);
  require(kill(waiter, SIGCONT) == 0);
  kill_child(builder);
  assert_child_succeeds(waiter);
}

static void a_waiter_gives_up_on_a_stopped_builder(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=0.5");
  pid_t builder = start_child(s, 1, claim_and_stop);
  wait_until_stopped(builder);
  require(can_claim(s, 2));
  faults_reset();
  require(!can_claim(s, 1));
  assert_in_range(faults_count(CALL_LOCK), 2, 35);
  assert_ok(put(s->store, 1, 10));
  assert_int_equal(get(s->store, 1), HIT);
  kill_child(builder);
}

static bool stop_while_counting(test_store *s, int index) {
  (void)index;
  faults_raise_at(CALL_READ, 1, SIGSTOP);
  return put(s->store, 0, 10) == HK_OK;
}

static void a_writer_stopped_with_the_usage_lock_costs_one_wait(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=1");
  pid_t writer = start_child(s, 0, stop_while_counting);
  wait_until_stopped(writer);
  assert_ok(put(s->store, 1, 10));
  faults_reset();
  assert_ok(put(s->store, 2, 10));
  assert_in_range(faults_count(CALL_LOCK), 1, 4);
  require(kill(writer, SIGCONT) == 0);
  assert_child_succeeds(writer);
  for (int i = 0; i < 3; i++)
    assert_int_equal(get(s->store, i), HIT);
}

static bool idle(test_store *s, int index) {
  (void)s, (void)index;
  return pause() == 0;
}

static void a_forked_child_does_not_keep_a_released_claim(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=0");
  hk_claim *held = claim(s, 1);
  require(held != NULL && !can_claim(s, 1));
  pid_t child = start_child(s, 0, idle);
  s->store->operations->release(s->store, held);
  require(can_claim(s, 1));
  kill_child(child);
}

static bool read_until_stopped(test_store *s, int keys) {
  for (int i = 0; !board->stop; i++) {
    outcome result = get(s->store, i % keys);
    if (result != HIT && result != MISS)
      return false;
    board->hits += result == HIT;
    usleep(100);
  }
  return true;
}

static void stop_reader(pid_t reader) {
  board->stop = true;
  assert_child_succeeds(reader);
  require(board->hits > 0);
}

static bool write_own_bytes(test_store *s, int index) {
  /* A reader that starts late must still meet the writers. */
  for (int i = 0; i < 100 || (!board->hits && i < 100000); i++)
    if (put(s->store, 0, 20000 + 30001 * (size_t)index) != HK_OK)
      return false;
  return true;
}

static void rival_writers_never_mix_their_bytes(void **state) {
  test_store *s = *state;
  pid_t reader = start_child(s, 1, read_until_stopped);
  pid_t first = start_child(s, 0, write_own_bytes), second = start_child(s, 1, write_own_bytes);
  assert_child_succeeds(first);
  assert_child_succeeds(second);
  stop_reader(reader);
}

static bool write_until_killed(test_store *s, int round) {
  uint64_t seed = (uint64_t)round;
  faults_raise_at(CALL_FILE, 1 + (long)(next_random(&seed) % 100), SIGKILL);
  while (put(s->store, next_random(&seed) % KEYS, next_random(&seed) % 20000) == HK_OK)
    continue;
  return false;
}

static void killed_writers_leave_nothing_wrong(void **state) {
  test_store *s = *state;
  REOPEN(s, "dir_max_files=8");
  pid_t reader = start_child(s, KEYS, read_until_stopped);
  uint64_t seed = 1;
  for (int round = 0; round < 1000; round++) {
    pid_t writer = start_child(s, round, write_until_killed);
    /* Most die at a chosen call. The others are hit wherever they are. */
    if (round % 4)
      require(waitid(P_PID, (id_t)writer, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    else
      usleep(next_random(&seed) % 1000);
    kill_child(writer);
    for (int i = 0; i < KEYS; i++)
      assert_in_range(get(s->store, i), HIT, MISS);
  }
  stop_reader(reader);
  assert_ok(put(s->store, 0, 10));
  assert_int_equal(tally_of(inside(s, "hkcache.tmp")).files, 0);
  assert_in_range(tally_of(s->path).files, 3, 8);
}

static bool clear_until_stopped(test_store *s, int index) {
  (void)index;
  while (!board->stop) {
    if (hk_maintenance_clear(s->store, NULL, &(hk_maintenance_totals){0}) != HK_OK)
      return false;
    usleep(2000);
  }
  return true;
}

static void the_directory_may_be_cleared_under_a_writer(void **state) {
  test_store *s = *state;
  pid_t cleaner = start_child(s, 0, clear_until_stopped);
  int stored = 0;
  for (int i = 0; i < 300; i++) {
    stored += put(s->store, i % KEYS, 100) == HK_OK;
    assert_in_range(get(s->store, i % KEYS), HIT, MISS);
  }
  board->stop = true;
  assert_child_succeeds(cleaner);
  require(stored > 0);
  assert_ok(put(s->store, 0, 100));
  assert_int_equal(get(s->store, 0), HIT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      RACE_TEST(each_cold_key_is_built_once),
      RACE_TEST(busy_clean_up_and_missing_fresh_files_stop_nobody),
      RACE_TEST(all_works_without_locks),
      RACE_TEST(a_waiter_goes_on_when_the_builder_is_killed),
      RACE_TEST(a_waiter_gives_up_on_a_stopped_builder),
      RACE_TEST(a_writer_stopped_with_the_usage_lock_costs_one_wait),
      RACE_TEST(a_forked_child_does_not_keep_a_released_claim),
      RACE_TEST(rival_writers_never_mix_their_bytes),
      RACE_TEST(killed_writers_leave_nothing_wrong),
      RACE_TEST(the_directory_may_be_cleared_under_a_writer),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
