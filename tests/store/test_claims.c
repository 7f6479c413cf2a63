/* How long a process waits for another's claim. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/stamp.h"
#include "harness.h"
#include "store/store.h"

static struct {
  atomic_int holders, waiters;
  atomic_bool is_stored, was_revalidated;
} * board;
static const char *watched;

__typeof__(statx) __real_statx, __wrap_statx;

/* An NFS client forgets that a file was missing when it is made to ask about the folder. */
int __wrap_statx(int directory, const char *path, int flags, unsigned mask, struct statx *out) {
  if (watched && !strcmp(path, watched) && (flags & AT_STATX_FORCE_SYNC) && board->is_stored)
    board->was_revalidated = true;
  return __real_statx(directory, path, flags, mask, out);
}

static int setup(void **state) {
  board = shared_memory(sizeof *board);
  watched = NULL;
  return store_setup(state);
}

#define CLAIM_TEST(function) cmocka_unit_test_setup_teardown(function, setup, store_teardown)

static hk_claim *claim(test_store *s, uint64_t number) {
  hk_key key = sample_key(number);
  return s->store->operations->claim(s->store, &key, finds_nothing, NULL);
}

static bool can_claim(test_store *s, uint64_t number) {
  hk_claim *held = claim(s, number);
  s->store->operations->release(s->store, held);
  return held != NULL;
}

static void wait_for_holders(int count) {
  while (board->holders < count)
    usleep(1000);
}

static bool compile_for(test_store *s, int milliseconds) {
  hk_claim *held = claim(s, 1);
  board->holders++;
  usleep((useconds_t)milliseconds * 1000);
  board->is_stored = put(s->store, 1, 10) == HK_OK;
  s->store->operations->release(s->store, held);
  return held != NULL;
}

static void a_waiter_outlasts_a_compile_that_is_longer_than_the_timeout(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=1.5");
  pid_t holder = start_child(s, 3000, compile_for);
  wait_for_holders(1);
  require(can_claim(s, 1));
  assert_int_equal(get(s->store, 1), HIT);
  assert_child_succeeds(holder);
}

static bool wait_for_the_entry(test_store *s, int index) {
  (void)index;
  board->waiters++;
  return can_claim(s, 1) && get(s->store, 1) == HIT;
}

static bool compile_until_told(test_store *s, int index) {
  (void)index;
  hk_claim *held = claim(s, 1);
  board->holders++;
  wait_for_holders(2);
  bool is_stored = put(s->store, 1, 10) == HK_OK;
  s->store->operations->release(s->store, held);
  return is_stored;
}

/* As when a shell suspends a job that has both. The waiter wakes first. */
static void a_suspended_waiter_does_not_blame_the_holder(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=2");
  pid_t holder = start_child(s, 0, compile_until_told);
  wait_for_holders(1);
  pid_t waiter = start_child(s, 0, wait_for_the_entry);
  while (!board->waiters)
    usleep(1000);
  require(kill(holder, SIGSTOP) == 0);
  usleep(100000);
  require(kill(waiter, SIGSTOP) == 0);
  usleep(2100000);
  require(kill(waiter, SIGCONT) == 0);
  usleep(100000);
  board->holders++;
  require(kill(holder, SIGCONT) == 0);
  assert_child_succeeds(waiter);
  assert_child_succeeds(holder);
}

static void a_waiter_gives_up_on_a_holder_that_hangs(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=0.3", "compile_timeout=0.3");
  pid_t holder = start_child(s, 1000000, compile_for);
  wait_for_holders(1);
  require(!can_claim(s, 1));
  kill_child(holder);
}

static bool claim_crosswise(test_store *s, int index) {
  hk_claim *held = claim(s, (uint64_t)index);
  board->holders++;
  wait_for_holders(2);
  board->waiters += !can_claim(s, (uint64_t)!index);
  s->store->operations->release(s->store, held);
  return held != NULL;
}

static void two_holders_that_need_each_other_do_not_wait_for_ever(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=0.3");
  pid_t first = start_child(s, 0, claim_crosswise), second = start_child(s, 1, claim_crosswise);
  assert_child_succeeds(first);
  assert_child_succeeds(second);
  require(board->waiters > 0);
}

enum { HERD = 4 * HK_MAX_HOLDERS };

static bool fail_slowly(test_store *s, int index) {
  (void)index;
  board->waiters++;
  while (board->waiters < HERD)
    usleep(1000);
  hk_claim *held = claim(s, 1);
  board->holders += held != NULL;
  usleep(300000);
  s->store->operations->release(s->store, held);
  return true;
}

static void a_herd_does_not_fail_one_by_one(void **state) {
  test_store *s = *state;
  pid_t children[HERD];
  for (int i = 0; i < HERD; i++)
    children[i] = start_child(s, i, fail_slowly);
  for (int i = 0; i < HERD; i++)
    assert_child_succeeds(children[i]);
  assert_in_range(board->holders, HK_MAX_HOLDERS, HERD - 1);
}

static hk_claim *inherited;

static bool release_inherited(test_store *s, int index) {
  (void)index;
  s->store->operations->release(s->store, inherited);
  return true;
}

static void a_forked_child_leaves_the_claim_to_its_parent(void **state) {
  test_store *s = *state;
  REOPEN(s, "lock_timeout=0");
  inherited = claim(s, 1);
  assert_child_succeeds(start_child(s, 0, release_inherited));
  require(!can_claim(s, 1));
  s->store->operations->release(s->store, inherited);
  require(can_claim(s, 1));
}

static void a_waiter_asks_the_server_about_the_folder_afterwards(void **state) {
  test_store *s = *state;
  pid_t holder = start_child(s, 100, compile_for);
  wait_for_holders(1);
  watched = text_of("%.*s", (int)strlen(s->path) + 3, entry_path(s, 1));
  require(can_claim(s, 1) && board->was_revalidated);
  assert_child_succeeds(holder);
}

static void inputs_are_revalidated_only_on_request(void **state) {
  test_store *s = *state;
  const char *path = text_of("%s/new/folder/header.h", s->scratch);
  watched = s->scratch;
  board->is_stored = true;
  hk_text text = {0};
  assert_fails(hk_file_read(path, 10, &text), HK_ERROR_IO, "No such file");
  require(!board->was_revalidated);
  hk_fresh_begin();
  assert_fails(hk_file_read(path, 10, &text), HK_ERROR_IO, "No such file");
  hk_fresh_end();
  require(board->was_revalidated);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CLAIM_TEST(a_waiter_outlasts_a_compile_that_is_longer_than_the_timeout),
      CLAIM_TEST(a_suspended_waiter_does_not_blame_the_holder),
      CLAIM_TEST(a_waiter_gives_up_on_a_holder_that_hangs),
      CLAIM_TEST(two_holders_that_need_each_other_do_not_wait_for_ever),
      CLAIM_TEST(a_herd_does_not_fail_one_by_one),
      CLAIM_TEST(a_forked_child_leaves_the_claim_to_its_parent),
      CLAIM_TEST(a_waiter_asks_the_server_about_the_folder_afterwards),
      CLAIM_TEST(inputs_are_revalidated_only_on_request),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
