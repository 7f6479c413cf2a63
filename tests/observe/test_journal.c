/* The journal, on programs whose every lookup and launch is known. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/file.h"
#include "observe/journals.h"

enum { THREADS = 8, ROUNDS = 1000, TRACE_EVENTS = 20000 };

static _Thread_local int slow_calls; /* locks and allocations */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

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
  pid_t child = fork();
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
    for (int i = 0; i < 100; i++)
      run_threads(1, run_once, &c);
  }
  const hk_recording *r = recording_of(getpid());
  assert_int_equal(r->head.used, used);
  uint64_t launches = 0, spans = count_spans(r);
  for (size_t i = 0; i < r->row_count; i++)
    launches += r->rows[i].uses.launches;
  const hk_recorded_row *row = row_in(r, "endless");
  assert_int_equal(row->uses.launches, 300300);
  /* Each launch is timed once, whether it has a span or not. */
  assert_int_equal(hk_histogram_count(&row->times->total), 300300);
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
    for (int i = 0; i < 400; i++) /* in the first bytes of units, where the heads are */
      bytes[HK_RECORD_UNIT *
                (1 + next_random(&seed) % (i % 2 ? 400 : whole->size / HK_RECORD_UNIT - 1)) +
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
      FIXTURE_TEST(a_killed_child_leaves_its_own_counts),
      FIXTURE_TEST(the_journal_stops_growing_and_counts_what_it_drops),
      FIXTURE_TEST(a_damaged_journal_is_read_as_far_as_it_goes),
      cmocka_unit_test(percentiles_are_within_their_stated_error),
  };
  journals = make_directory();
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  remove_directory(journals);
  return failures;
}
