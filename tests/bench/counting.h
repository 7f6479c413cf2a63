/* What the tests of <hkcache/bench.h> share. */
#ifndef HK_TESTS_COUNTING_H
#define HK_TESTS_COUNTING_H

#include <string.h>

#include <hkcache/bench.h>

#include "support/support.h"

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define __SANITIZE_THREAD__ 1
#endif
#endif

#define assert_bench_ok(call) check_bench((call), HK_BENCH_OK, "", __FILE__, __LINE__)
/* The call fails with `status`, and its message holds `words`. */
#define assert_bench_fails(call, status, words)                                                    \
  check_bench((call), (status), (words), __FILE__, __LINE__)

static inline void check_bench(hk_bench_status got, hk_bench_status expected, const char *words,
                               const char *file, int line) {
  if (got != expected || !strstr(hk_bench_last_error(), words))
    test_stop(file, line, "status %d, expected %d with \"%s\": %s", got, expected, words,
              hk_bench_last_error());
}

/* Skips the test where this counter is not meant to work. */
static inline hk_bench *open_counter(const char *name) {
#ifdef __SANITIZE_THREAD__
  print_message("ThreadSanitizer's own code cannot take a signal at every instruction\n");
  skip();
#endif
#ifndef __x86_64__
  if (name && (strcmp(name, "trap") == 0 || strcmp(name, "translate") == 0)) {
    print_message("%s needs x86-64\n", name);
    skip();
  }
#endif
  hk_bench *bench = NULL;
  assert_bench_ok(hk_bench_create(name, &bench));
  return bench;
}

static inline double count_loop(const hk_bench *bench, hk_bench_loop_fn *loop, void *user,
                                size_t iterations) {
  double instructions = -1;
  assert_bench_ok(
      hk_bench_count(bench, loop, hk_bench_empty_loop, user, iterations, &instructions));
  return instructions;
}

/* With the loop's own instructions. */
static inline hk_bench_figures figures_of(const hk_bench *bench, hk_bench_loop_fn *loop, void *user,
                                          size_t iterations) {
  hk_bench_session *session = NULL;
  hk_bench_figures figures = {.struct_size = sizeof figures};
  HK_BENCH_HIDE(loop); /* or each caller would get a copy that is optimised for it */
  assert_bench_ok(hk_bench_begin(bench, iterations, &session));
  for (size_t length; (length = hk_bench_advance(session)) != 0;)
    loop(user, length);
  assert_bench_ok(hk_bench_end(session, &figures));
  return figures;
}

/* Not assert_float_equal, which would round both to floats. */
#define assert_count(got, expected) check_count((got), (expected), __FILE__, __LINE__)

static inline void check_count(double got, double expected, const char *file, int line) {
  if (!(got - expected < 1e-9 && expected - got < 1e-9))
    test_stop(file, line, "counted %.12g, expected %.12g", got, expected);
}

#define NOPS(count) __asm__ __volatile__(".rept " #count "\n\tnop\n\t.endr")

static inline void loop_of_37(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    NOPS(37);
}

#endif
