#include "suite.h"

#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define COMPILER "clang " __clang_version__
#else
#define COMPILER "gcc " __VERSION__
#endif

static hk_bench *bench;

bool suite_ok(hk_status status) {
  return status == HK_OK || gb_fail("%s", hk_last_error());
}

void suite_claim(void (*release)(void)) {
  static void (*holder)(void);
  if (holder && holder != release)
    holder();
  holder = release;
}

bool suite_count(hk_bench_loop_fn *loop, hk_bench_loop_fn *empty, void *user, size_t iterations,
                 double *out) {
  return hk_bench_count(bench, loop, empty, user, iterations, out) == HK_BENCH_OK ||
         gb_fail("%s", hk_bench_last_error());
}

void suite_report_instructions(gb_state *state, double instructions) {
  char label[64];
  snprintf(label, sizeof label, "counter=%s", hk_bench_counter(bench));
  gb_counter(state, "instructions", instructions);
  gb_label(state, label);
}

double suite_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
  double left = *(const double *)a, right = *(const double *)b;
  return (left > right) - (left < right);
}

double suite_median(double *values, size_t count) {
  qsort(values, count, sizeof *values, compare);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void *do_nothing(void *arg) {
  return arg;
}

/* glibc's locks skip their atomic instructions until a process has started a thread. A result must
 * not depend on whether some benchmark before it has. */
static bool become_threaded(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

int main(int argc, char **argv) {
  if (!become_threaded()) {
    fputs("cannot start a thread\n", stderr);
    return EXIT_FAILURE;
  }
  if (hk_bench_create(NULL, &bench) != HK_BENCH_OK) {
    fprintf(stderr, "%s\n", hk_bench_last_error());
    return EXIT_FAILURE;
  }
  gb_describe("counter", hk_bench_counter(bench));
  gb_describe("compiler", COMPILER);
#ifdef SUITE_CFLAGS
  gb_describe("cflags", SUITE_CFLAGS);
#endif
  gb_describe("glibc", gnu_get_libc_version());
  suite_describe_cpus();
  int status = gb_main(argc, argv);
  suite_claim(NULL);
  hk_bench_destroy(bench);
  return status;
}
