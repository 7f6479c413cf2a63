/* The journal, on programs whose every lookup and launch is known. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <hkcache/batch.h>

#include "base/file.h"
#include "observe/journals.h"
#include "observe/profile/journal.h"
#include "observe/profile/own_time.h"

enum { THREADS = 8, ROUNDS = 1000, TRACE_EVENTS = 20000 };

static _Thread_local int slow_calls; /* locks and allocations */
static bool is_disk_full;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
int __real_madvise(void *start, size_t size, int advice);

int __wrap_madvise(void *start, size_t size, int advice) {
  if (!is_disk_full)
    return __real_madvise(start, size, advice);
  errno = EFAULT;
  return -1;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
  slow_calls++;
  return __real_pthread_mutex_lock(mutex);
}

void *__wrap_malloc(size_t size) {
  slow_calls++;
  return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
  slow_calls++;
  return __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

HK_KERNEL(typed, "void typed(int *n) { ++*n; }", (int *, n));

static void record(fixture *f) {
  record_with(f, text_of("trace_events=%d", TRACE_EVENTS));
}

static hk_def *define_idle(fixture *f, const char *name) {
  return define_from(f, text_of("void %s(void) {}", name), NULL, name, NULL, 0);
}

static void run_times(hk_def *def, hk_target *target, int times) {
  while (times--)
    if (hk_launch(hk_cached_lookup(def, target, NULL), NULL, NULL))
      abort();
}

typedef struct crowd {
  hk_target *target;
  hk_def *def;
  _Atomic int wrong, slow_calls;
} crowd;

static void use_both(int index, void *shared) {
  (void)index;
  crowd *c = shared;
  int n = 0;
  for (int i = 0; i < ROUNDS; i++) {
    if (i == 1)
      slow_calls = 0;
    typed_launch(typed_lookup(c->target, NULL), NULL, &n);
    run_times(c->def, c->target, 1);
  }
  c->wrong += n != ROUNDS;
  c->slow_calls += slow_calls;
}

static void threads_are_counted_exactly_and_take_no_lock(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "plain")};
  require(typed_lookup(f->target, NULL).handle && must_lookup(c.def, f->target, NULL));
  run_threads(THREADS, use_both, &c);
  assert_int_equal(c.wrong, 0);
  assert_int_equal(c.slow_calls, 0);
  const hk_recording *r = recording_of(getpid());
  for (const char *const *name = (const char *[]){"typed", "plain", NULL}; *name; name++) {
    const hk_recorded_row *row = row_in(r, *name);
    assert_int_equal(row->misses.misses, 1);
    assert_int_equal(row->misses.tiers[HK_TIER_COMPILER], 1);
    assert_int_equal(row->uses.hits, THREADS * ROUNDS);
    assert_int_equal(row->uses.launches, THREADS * ROUNDS);
    assert_int_equal(hk_histogram_count(&row->times->total), THREADS * ROUNDS);
  }
  assert_int_equal(r->dropped + r->head.lost, 0);
}

static void a_cache_that_does_not_record_adds_nothing(void **state) {
  USE_FIXTURE;
  int n = 0;
  assert_ok(typed_launch(typed_lookup(f->target, NULL), NULL, &n));
  assert_int_equal(own_row("typed")->uses.launches, THREADS * ROUNDS);
}

static void delays_are_put_where_they_arose(void **state) {
  USE_FIXTURE;
  const char *compiler =
      write_script(f->directory, "cc", "#!/bin/sh\nsleep 0.05\nexec cc \"$@\"\n");
  record_with(f, text_of("cc=%s", compiler));
  hk_def *def =
      define_from(f,
                  "int usleep(unsigned);\n"
                  "__attribute__((constructor)) static void start(void) { usleep(30000); }\n"
                  "void sleepy(void) { usleep(10000); }",
                  NULL, "sleepy", NULL, 0);
  run_times(def, f->target, 5);
  const hk_recorded_row *row = own_row("sleepy");
  assert_true(row->misses.compile_ns >= 49000000 && row->misses.load_ns >= 29000000);
  assert_true(hk_histogram_percentile(&row->times->driver, 0.5) >= 9500000);
  assert_true(hk_histogram_percentile(&row->times->own, 0.5) < 5000000);

  /* A launch that has to reload spends that time in the library. */
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  run_times(def, f->target, 1);
  row = own_row("sleepy");
  assert_int_equal(row->misses.reloads, 1);
  assert_true(hk_histogram_percentile(&row->times->own, 0.99) >= 28000000);
}

/* Launch 600 of 1000 is a stall. */
static void run_with_a_stall(int index, void *shared) {
  (void)index;
  crowd *c = shared;
  pthread_setname_np(pthread_self(), "staller");
  for (int i = 0; i < ROUNDS; i++)
    c->wrong += hk_launch(hk_cached_lookup(c->def, c->target, NULL), NULL, (void *[]){&i}) != HK_OK;
}

static void a_threads_time_is_the_sum_of_its_launches(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target,
             .def = define_from(f,
                                "int usleep(unsigned);\n"
                                "void stalls(int i) { if (i == 600) usleep(20000); }",
                                NULL, "stalls", (hk_param[]){HK_PARAM(int)}, 1)};
  must_lookup(c.def, f->target, NULL);
  run_threads(1, run_with_a_stall, &c);
  assert_int_equal(c.wrong, 0);
  const hk_recording *r = recording_of(getpid());
  const hk_thread_item *thread = r->threads[r->thread_count - 1];
  const hk_times *times = row_in(r, "stalls")->times;
  assert_string_equal(thread->thread.name, "staller");
  assert_int_equal(thread->launches, ROUNDS);
  assert_true(times->own.sum > 0 && times->total.max >= 19000000);
  assert_int_equal(thread->ns[HK_LAUNCHING], times->own.sum);
  assert_int_equal(thread->ns[HK_WAITING], times->driver.sum);
  assert_true(thread->last_ns - thread->first_ns >= times->total.sum);
  uint64_t longest = 0;
  for (size_t i = 0; i < HK_THREAD_STALLS; i++)
    longest = thread->stalls[i].ns > longest ? thread->stalls[i].ns : longest;
  assert_int_equal(longest, times->total.max);
}

/* Each launch but the first seems to have begun at time 0, so a measured one looks slow. */
static void a_slow_sample_of_own_time_is_given_to_no_other_launch(void **state) {
  (void)state;
  hk_own_time time = {0};
  uint32_t least = hk_own_time_take(&time, hk_clock_now());
  for (int i = 2; i <= ROUNDS; i++) {
    uint32_t ns = hk_own_time_take(&time, 0);
    assert_true(i <= 256 || i % 16 == 0 ? ns > least : ns == least);
  }
}

static uint64_t count_spans(const hk_recording *r) {
  uint64_t spans = 0;
  for (size_t i = 0; i < r->block_count; i++)
    spans += r->blocks[i]->count;
  return spans;
}

static void a_killed_child_leaves_its_own_counts(void **state) {
  USE_FIXTURE;
  record(f);
  hk_def *def = define_idle(f, "forked");
  run_times(def, f->target, 3);
  pid_t child = fork_when_quiet();
  if (!child) {
    run_times(def, f->target, 40);
    raise(SIGKILL);
  }
  require(child > 0 && waitpid(child, NULL, 0) == child);
  const hk_recording *r = recording_of(child);
  assert_int_equal(r->head.end_ns, 0);
  assert_int_equal(row_in(r, "forked")->uses.hits, 40);
  assert_int_equal(row_in(r, "forked")->misses.misses, 0);
  assert_int_equal(count_spans(r), 40);
  assert_int_equal(own_row("forked")->uses.launches, 3);
}

/* Runs `body` in a child, which must succeed. */
static pid_t in_child(void (*body)(crowd *), crowd *c) {
  pid_t child = fork_when_quiet();
  if (!child) {
    body(c);
    _exit(0);
  }
  int status;
  require(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  return child;
}

static void run_thrice(crowd *c) {
  run_times(c->def, c->target, 3);
}

static void a_busy_parents_child_starts_small(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "busy")};
  run_times(c.def, c.target, 2 * HK_MOST_BLOCK_SPANS);
  const hk_recording *r = recording_of(in_child(run_thrice, &c));
  assert_int_equal(count_spans(r), 3);
  assert_in_range(r->head.used, 1, sizeof(hk_times) + 2048);
}

static void run_without_files(crowd *c) {
  if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) != 0)
    abort();
  run_thrice(c);
}

static void a_child_without_a_journal_is_reported_as_lost(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "homeless")};
  run_thrice(&c);
  uint64_t before = recording_of(getpid())->head.lost;
  in_child(run_without_files, &c);
  assert_int_equal(recording_of(getpid())->head.lost - before, 3 + 3); /* hits and launches */
}

static void run_until_the_disk_is_full(crowd *c) {
  run_times(c->def, c->target, 100);
  is_disk_full = true;
  run_times(c->def, c->target, 900);
}

static void a_disk_that_fills_costs_only_spans(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "cramped")};
  require(must_lookup(c.def, c.target, NULL));
  const hk_recording *r = recording_of(in_child(run_until_the_disk_is_full, &c));
  assert_in_range(count_spans(r), 100, 200);
  assert_int_equal(count_spans(r) + r->dropped, 1000);
  assert_int_equal(hk_histogram_count(&row_in(r, "cramped")->times->total), 1000);
  assert_int_equal(r->head.lost, 0);
}

static void hit_and_launch_on_a_full_disk(crowd *c) {
  if (!hk_cached_lookup(c->def, c->target, NULL))
    abort();
  is_disk_full = true;
  run_thrice(c);
}

static void a_launch_that_cannot_be_timed_is_reported_as_lost(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "untimed")};
  require(must_lookup(c.def, c.target, NULL));
  const hk_recording *r = recording_of(in_child(hit_and_launch_on_a_full_disk, &c));
  assert_int_equal(row_in(r, "untimed")->uses.launches, 3);
  assert_int_equal(r->head.lost, 3);
}

HK_KERNEL(split, "int fork(void); void split(int *child) { *child = fork(); }", (int *, child));

static void a_kernel_that_forks_is_launched_once(void **state) {
  USE_FIXTURE;
  record(f);
  int child = -1;
  assert_ok(split_launch(split_lookup(f->target, NULL), NULL, &child));
  if (!child)
    _exit(!split_lookup(f->target, NULL).handle);
  require(child > 0 && waitpid(child, NULL, 0) == child);
  assert_int_equal(own_row("split")->uses.launches, 1);
  assert_int_equal(row_in(recording_of(child), "split")->uses.launches, 0);
}

HK_KERNEL(relay, "void relay(void *f, void *c) { ((void (*)(void *))f)(c); }", (void *, f),
          (void *, c));

static void a_launch_from_a_batched_kernel_is_not_batched(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "inner")};
  hk_target *unwatched;
  assert_ok(hk_target_open(NULL, "host", &unwatched));
  for (hk_target **outer = (hk_target *[]){f->target, unwatched, NULL}; *outer; outer++) {
    hk_launch_config config = {.grid = {1}};
    assert_ok(hk_batch_create(*outer, &config.batch));
    for (int i = 0; i < 2; i++)
      assert_ok(relay_launch(relay_lookup(*outer, NULL), &config, (void *)run_thrice, &c));
    assert_ok(hk_batch_submit(config.batch, NULL));
    hk_batch_destroy(config.batch);
  }
  hk_target_close(unwatched);
  assert_int_equal(own_row("relay")->uses.batched, 2);
  assert_int_equal(own_row("inner")->uses.launches, 12);
  assert_int_equal(own_row("inner")->uses.batched, 0);
}

static hk_def *damaged;

static void run_in_turn(crowd *c) {
  for (int i = 0; i < 50; i++) {
    run_times(c->def, c->target, 1);
    run_times(damaged, c->target, 1);
  }
}

static void a_damaged_row_costs_no_other_its_times(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "whole")};
  damaged = define_idle(f, "damaged");
  require(must_lookup(c.def, c.target, NULL) && must_lookup(damaged, c.target, NULL));
  const hk_recording *r = recording_of(in_child(run_in_turn, &c));
  assert_int_equal(count_spans(r), 100);
  HK_CONTAINER(row_in(r, "damaged")->kernel, hk_row_item, names)->head.kind = 0;
  hk_recording read;
  assert_ok(hk_recording_read(write_bytes(f->directory, "j", r->bytes.data, r->bytes.size), &read));
  assert_int_equal(hk_histogram_count(&row_in(&read, "whole")->times->total), 50);
  hk_recording_free(&read);
}

static void run_once(int index, void *shared) {
  (void)index;
  run_times(((crowd *)shared)->def, ((crowd *)shared)->target, 1);
}

static void the_journal_stops_growing_and_counts_what_it_drops(void **state) {
  USE_FIXTURE;
  record(f);
  crowd c = {.target = f->target, .def = define_idle(f, "endless")};
  uint64_t used = 0;
  for (int round = 0; round < 3; round++) {
    used = recording_of(getpid())->head.used;
    run_times(c.def, f->target, 100000);
    for (int i = 0; i < (round ? 100 : HK_MAX_THREADS); i++)
      run_threads(1, run_once, &c);
  }
  const hk_recording *r = recording_of(getpid());
  assert_int_equal(r->head.used, used);
  assert_int_equal(r->thread_count, HK_MAX_THREADS);
  assert_int_equal(r->note_count, 1);
  uint64_t launches = 0, spans = count_spans(r);
  for (size_t i = 0; i < r->row_count; i++)
    launches += r->rows[i].uses.launches;
  const hk_recorded_row *row = row_in(r, "endless");
  assert_int_equal(row->uses.launches, 300200 + HK_MAX_THREADS);
  /* Each launch is timed once, whether it has a span or not. */
  assert_int_equal(hk_histogram_count(&row->times->total), 300200 + HK_MAX_THREADS);
  assert_int_equal(row->times->total.sum, row->times->own.sum + row->times->driver.sum);
  assert_in_range(spans, TRACE_EVENTS / 2, TRACE_EVENTS);
  assert_int_equal(spans + r->dropped, launches);
}

static void a_damaged_journal_is_read_as_far_as_it_goes(void **state) {
  USE_FIXTURE;
  const hk_text *whole = &recording_of(getpid())->bytes;
  unsigned char *bytes = malloc(whole->size);
  require(bytes);
  uint64_t seed = 8;
  size_t rows = 0;
  for (int round = 0; round < 100; round++) {
    memcpy(bytes, whole->data, whole->size);
    for (int i = 0; i < 400; i++) /* flips bits where an item's head may lie */
      bytes[HK_ITEM_UNIT *
                (1 + next_random(&seed) % (i % 2 ? 400 : whole->size / HK_ITEM_UNIT - 1)) +
            next_random(&seed) % 40] ^= (unsigned char)(1 << next_random(&seed) % 8);
    size_t size = round % 2 ? whole->size : sizeof(hk_journal_head) + next_random(&seed) % 9999;
    hk_recording r;
    assert_ok(hk_recording_read(write_bytes(f->directory, "damaged", bytes, size), &r));
    for (size_t i = 0; i < r.block_count; i++)
      for (size_t j = 0; j < r.blocks[i]->count; j++)
        require(r.rows[r.blocks[i]->spans[j].row].target);
    rows += r.row_count;
    hk_recording_free(&r);
  }
  free(bytes);
  assert_true(rows > 0);
  hk_recording r;
  assert_fails(hk_recording_read(write_file(f->directory, "other", "text"), &r), HK_ERROR_IO,
               "no journal");
}

static void percentiles_are_within_their_stated_error(void **state) {
  (void)state;
  uint64_t seed = 1;
  for (int i = 0; i < 2000; i++) {
    uint64_t ns = next_random(&seed) >> (28 + i % 36);
    hk_histogram histogram = {0};
    for (int j = 0; j < 99; j++)
      hk_histogram_add(&histogram, ns);
    hk_histogram_add(&histogram, UINT64_MAX);
    uint64_t found = hk_histogram_percentile(&histogram, 0.99);
    assert_in_range(found, ns - ns / 31, ns + ns / 31);
    assert_true(hk_histogram_percentile(&histogram, 1) > UINT64_C(1) << 36);
  }
}

/* The tests share the process's journal, and so run in this order. */
int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(threads_are_counted_exactly_and_take_no_lock),
      FIXTURE_TEST(a_cache_that_does_not_record_adds_nothing),
      FIXTURE_TEST(delays_are_put_where_they_arose),
      FIXTURE_TEST(a_threads_time_is_the_sum_of_its_launches),
      cmocka_unit_test(a_slow_sample_of_own_time_is_given_to_no_other_launch),
      FIXTURE_TEST(a_killed_child_leaves_its_own_counts),
      FIXTURE_TEST(a_busy_parents_child_starts_small),
      FIXTURE_TEST(a_child_without_a_journal_is_reported_as_lost),
      FIXTURE_TEST(a_disk_that_fills_costs_only_spans),
      FIXTURE_TEST(a_launch_that_cannot_be_timed_is_reported_as_lost),
      FIXTURE_TEST(a_kernel_that_forks_is_launched_once),
      FIXTURE_TEST(a_launch_from_a_batched_kernel_is_not_batched),
      FIXTURE_TEST(a_damaged_row_costs_no_other_its_times),
      FIXTURE_TEST(the_journal_stops_growing_and_counts_what_it_drops),
      FIXTURE_TEST(a_damaged_journal_is_read_as_far_as_it_goes),
      cmocka_unit_test(percentiles_are_within_their_stated_error),
  };
  journals = make_directory();
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  remove_directory(journals);
  return failures;
}
