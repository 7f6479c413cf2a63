/* Chooses a counter, and turns its totals into instructions an iteration. */
#include "internal.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The shorter run's length: enough to enter the main body of an unrolled loop. */
#define LEAD_ITERATIONS 16
#define TRIAL_ITERATIONS 8

/* Under Valgrind the others would count Valgrind itself; elsewhere callgrind declines at once. */
static const hk_bench_method *const methods[] = {&hk_bench_callgrind, &hk_bench_perf,
                                                 &hk_bench_trap, &hk_bench_ptrace};
#define METHOD_COUNT (sizeof methods / sizeof methods[0])

static hk_bench_status count_least(const hk_bench_method *method, const hk_bench_call *call,
                                   uint64_t *out) {
  *out = UINT64_MAX;
  for (int i = 0; i < method->repeats; i++) {
    uint64_t count = 0;
    hk_bench_status status = method->count(call, &count);
    if (status != HK_BENCH_OK)
      return status;
    if (count < *out)
      *out = count;
  }
  return HK_BENCH_OK;
}

/* What `iterations` more iterations add to a short run. */
static hk_bench_status count_added(const hk_bench_method *method, hk_bench_loop_fn *loop,
                                   void *user, size_t iterations, int64_t *out) {
  size_t lead = iterations < LEAD_ITERATIONS ? iterations : LEAD_ITERATIONS;
  const hk_bench_call shorter = {loop, user, lead}, longer = {loop, user, lead + iterations};
  uint64_t few = 0, many = 0;

  loop(user, longer.iterations);
  hk_bench_status status = count_least(method, &shorter, &few);
  if (status == HK_BENCH_OK)
    status = count_least(method, &longer, &many);
  *out = (int64_t)(many - few);
  return status;
}

/* Emulators and some hypervisors offer a counter that then stands still. */
static hk_bench_status try_method(const hk_bench_method *method) {
  int64_t added = 0;
  if (count_added(method, hk_bench_empty_loop, NULL, TRIAL_ITERATIONS, &added) != HK_BENCH_OK)
    return HK_BENCH_ERROR_UNAVAILABLE;
  if (added < TRIAL_ITERATIONS)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE,
                         "%s: a trial loop was not counted; run outside emulators and debuggers",
                         method->name);
  return HK_BENCH_OK;
}

static hk_bench_status choose_first_working(const hk_bench_method **out) {
  char reasons[HK_BENCH_MESSAGE_BYTES] = "";
  for (size_t i = 0; i < METHOD_COUNT; i++) {
    if (try_method(methods[i]) == HK_BENCH_OK) {
      *out = methods[i];
      return HK_BENCH_OK;
    }
    size_t used = strlen(reasons);
    snprintf(reasons + used, sizeof reasons - used, "\n  %s", hk_bench_last_error());
  }
  return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "no instruction counter works here:%s", reasons);
}

hk_bench_status hk_bench_method_choose(const char *name, const hk_bench_method **out) {
  bool from_environment = !name;
  if (from_environment)
    name = getenv("HKCACHE_COUNTER");
  if (!name || (from_environment && !*name) || strcmp(name, "auto") == 0)
    return choose_first_working(out);

  for (size_t i = 0; i < METHOD_COUNT; i++) {
    if (strcmp(name, methods[i]->name) == 0) {
      *out = methods[i];
      return try_method(methods[i]);
    }
  }
  return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                       "unknown counter \"%.100s\"%s; use auto, perf, trap, ptrace or callgrind",
                       name, from_environment ? " in HKCACHE_COUNTER" : "");
}

hk_bench_status hk_bench_count(const hk_bench *bench, hk_bench_loop_fn *loop,
                               hk_bench_loop_fn *empty, void *user, size_t iterations,
                               double *out) {
  if (out)
    *out = 0;
  if (!bench || !loop || !out)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_count: bench, loop and out must not be NULL");
  if (iterations == 0 || iterations > SIZE_MAX / 2)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_count: cannot count %zu iterations; pass 1 to SIZE_MAX / 2",
                         iterations);

  int64_t with_work = 0, without = 0;
  hk_bench_status status = count_added(bench->method, loop, user, iterations, &with_work);
  if (status == HK_BENCH_OK && empty)
    status = count_added(bench->method, empty, user, iterations, &without);
  if (status != HK_BENCH_OK)
    return status;
  if (with_work <= 0 || without < 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "more iterations took no more instructions; make the loop run as often as "
                         "it is told, and pass its results to HK_BENCH_KEEP");
  if (with_work < without)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "the loop takes fewer instructions than the empty loop; write the two "
                         "alike, and advance both with hk_bench_next");
  *out = (double)(with_work - without) / (double)iterations;
  return HK_BENCH_OK;
}
