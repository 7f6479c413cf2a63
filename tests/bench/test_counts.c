/* What a count means for loops whose work varies, and with shared objects left out. */
#include <stdlib.h>

#include "counting.h"

static int close_counter(void **state) {
  hk_bench_destroy(*state);
  *state = NULL;
  return 0;
}

typedef struct ticker {
  size_t tick, period;
} ticker;

/* The branch takes the same instructions either way. */
static void loop_with_periodic_work(void *user, size_t iterations) {
  ticker *t = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    NOPS(60);
    size_t phase = ++t->tick % t->period;
#ifdef __x86_64__
    __asm__ __volatile__("test %0, %0\n\tjnz 1f\n\t.rept 6000\n\tnop\n\t.endr\n1:"
                         :
                         : "r"(phase)
                         : "cc");
#else
    HK_BENCH_KEEP(phase);
#endif
  }
}

static void periodic_work_is_counted_at_every_phase(void **state) {
  hk_bench *bench = *state = open_counter("translate");
  double plain =
      figures_of(bench, loop_with_periodic_work, &(ticker){0, SIZE_MAX}, 100).instructions;
  for (size_t phase = 0; phase < 128; phase++) {
    hk_bench_figures figures =
        figures_of(bench, loop_with_periodic_work, &(ticker){phase, 128}, 100);
    /* Two windows of 100 steps hold it once or twice, or else it falls on their edge. */
    double times = (figures.instructions - plain) * 200 / 6000;
    assert_true(times == 1 || times == 2);
    assert_count(figures.least, plain);
    assert_count(figures.most, plain + 6000);
    assert_count(
        figures_of(bench, loop_with_periodic_work, &(ticker){phase, 128}, 128).instructions,
        plain + 6000.0 / 128);
  }
}

#define MOST_STEPS 128

typedef struct schedule {
  size_t step;
  unsigned char work[2][MOST_STEPS]; /* for each step, in two functions */
} schedule;

static void loop_on_a_schedule(void *user, size_t iterations) {
  schedule *s = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i), s->step++) {
    for (size_t k = 0; k < s->work[0][s->step]; k = hk_bench_next(k))
      NOPS(3);
    for (size_t k = 0; k < s->work[1][s->step]; k = hk_bench_next(k))
      NOPS(11);
  }
}

/* Bursts of work are added at random steps, to code that ran already or that did not. */
static void added_work_never_lowers_a_count(void **state) {
  hk_bench *bench = *state = open_counter("translate");
  unsigned short seed[3] = {20, 0, 0};
  size_t rises = 0;
  for (int round = 0; round < 60; round++) {
    size_t iterations = 1 + (size_t)nrand48(seed) % 30;
    schedule s = {0};
    for (size_t i = 0; i < MOST_STEPS; i++)
      s.work[0][i] = (unsigned char)(1 + nrand48(seed) % 4);
    double count = count_loop(bench, loop_on_a_schedule, &s, iterations);
    size_t steps = s.step;
    for (int burst = 0; burst < 4; burst++) {
      schedule more = s;
      size_t first = (size_t)nrand48(seed) % steps, end = first + 1 + (size_t)nrand48(seed) % 6;
      unsigned char *work = more.work[nrand48(seed) % 2];
      for (size_t i = first; i < end; i++)
        work[i] += 50;
      more.step = 0;
      double with_more = count_loop(bench, loop_on_a_schedule, &more, iterations);
      assert_true(with_more >= count);
      rises += with_more > count;
    }
  }
  assert_true(rises > 100);
}

/* The second pass has work of its own, which is a poor marker of the iterations. */
static void loop_of_two_passes(void *user, size_t iterations) {
  for (size_t pass = 0; pass < 2; pass = hk_bench_next(pass))
    for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
      size_t is_second = pass & *(const size_t *)user;
      HK_BENCH_HIDE(is_second);
      NOPS(50);
      if (is_second)
        NOPS(7);
    }
}

static void loop_with_a_flush(void *user, size_t iterations) {
  loop_of_37(user, iterations);
  for (size_t i = 0; i < 3 * iterations; i = hk_bench_next(i))
    NOPS(20);
}

static void work_in_other_loops_is_counted(void **state) {
  hk_bench *bench = *state = open_counter("translate");
  double plain = count_loop(bench, loop_of_two_passes, &(size_t){0}, 20);
  assert_true(plain > 100);
  assert_true(count_loop(bench, loop_of_two_passes, &(size_t){1}, 20) > plain + 5);
  assert_true(count_loop(bench, loop_with_a_flush, NULL, 20) > 37 + 3 * 20);
}

/* As a vector does, from one call to the next. */
static void loop_that_grows(void *user, size_t iterations) {
  size_t *size = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    NOPS(20);
    bool is_full = (*size & (*size - 1)) == 0;
    for (size_t k = 0; is_full && k < *size; k = hk_bench_next(k))
      NOPS(30);
    ++*size;
  }
}

static void growth_is_never_subtracted(void **state) {
  hk_bench *bench = *state = open_counter("translate");
  for (size_t iterations = 1; iterations <= 130; iterations += 3) {
    hk_bench_figures figures = figures_of(bench, loop_that_grows, &(size_t){0}, iterations);
    assert_true(figures.least > 20 && figures.least <= figures.instructions);
    assert_true(figures.instructions > figures.least + 15 && figures.instructions < figures.most);
  }
}

static void loop_of_10000(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    NOPS(10000);
}

static void counts_ten_million_instructions_by_default(void **state) {
  hk_bench_destroy(open_counter("translate"));
  assert_count(count_loop(*state = open_counter(NULL), loop_of_10000, NULL, 1000), 10000);
}

static int compare_slowly(const void *a, const void *b) {
  NOPS(100);
  return *(const char *)a - *(const char *)b;
}

static void loop_that_sorts(void *user, size_t iterations) {
  void (*sort)(void *, size_t, size_t, int (*)(const void *, const void *)) = qsort;
  char letters[] = "instructions";
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    HK_BENCH_HIDE(sort);
    sort(letters, *(const size_t *)user, 1, compare_slowly);
    NOPS(37);
  }
}

static void an_excluded_object_takes_its_callees_along(void **state) {
  static const char *const counters[] = {"translate", "trap", "ptrace"};
  double own = 0;
  for (size_t i = 0; i < LENGTH(counters); i++) {
    hk_bench *bench = *state = open_counter(counters[i]);
    assert_true(i > 0 || count_loop(bench, loop_that_sorts, &(size_t){4}, 2) > 400);
    assert_bench_fails(hk_bench_exclude(bench, "/lib/libc.so.6"), HK_BENCH_ERROR_INVALID,
                       "directory");
    /* A sanitizer's library stands in front of the C library. */
    assert_bench_ok(hk_bench_exclude(bench, "libasan* , libc.so.*"));
    if (i == 0)
      own = count_loop(bench, loop_that_sorts, &(size_t){12}, 2);
    assert_true(own > 37 && own < 80);
    assert_count(count_loop(bench, loop_that_sorts, &(size_t){2}, 2), own);
    close_counter(state);
  }
}

static void a_session_must_be_finished_and_alone(void **state) {
  hk_bench *bench = *state = open_counter(NULL);
  hk_bench_session *session = NULL, *inner = NULL;
  hk_bench_figures figures = {.struct_size = sizeof figures};
  assert_bench_ok(hk_bench_begin(bench, 5, &session));
  hk_bench_status nested = hk_bench_begin(bench, 5, &inner);
  size_t first = hk_bench_advance(session), second = hk_bench_advance(session);
  assert_bench_fails(hk_bench_end(session, &figures), HK_BENCH_ERROR_COUNT, "was left before");
  assert_true(nested == HK_BENCH_ERROR_INVALID && !inner && first == 6 && second == 1);

  assert_bench_ok(hk_bench_begin(bench, 5, &session));
  for (size_t length; (length = hk_bench_advance(session)) != 0;)
    loop_of_37(NULL, length);
  assert_int_equal(hk_bench_advance(session), 0);
  assert_bench_fails(hk_bench_end(session, &(hk_bench_figures){0}), HK_BENCH_ERROR_INVALID,
                     "struct_size");
  assert_count(count_loop(bench, loop_of_37, NULL, 5), 37);
}

#define TEST(name) cmocka_unit_test_teardown(name, close_counter)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(periodic_work_is_counted_at_every_phase),
      TEST(added_work_never_lowers_a_count),
      TEST(work_in_other_loops_is_counted),
      TEST(growth_is_never_subtracted),
      TEST(counts_ten_million_instructions_by_default),
      TEST(an_excluded_object_takes_its_callees_along),
      TEST(a_session_must_be_finished_and_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
