/* Chooses a counter. */
#include "internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRIAL_ITERATIONS 8

/* Under Valgrind the others would count Valgrind itself; elsewhere callgrind declines at once.
 * Those that can name functions come before perf, except ptrace, which is the slowest. */
static const hk_bench_method *const methods[] = {&hk_bench_callgrind, &hk_bench_translate,
                                                 &hk_bench_trap, &hk_bench_perf, &hk_bench_ptrace};
#define METHOD_COUNT (sizeof methods / sizeof methods[0])

/* Emulators and some hypervisors offer a counter that then stands still. */
static hk_bench_status try_method(hk_bench *bench, const hk_bench_method *method) {
  bench->method = method;
  hk_bench_profile *trial = NULL;
  hk_bench_status status =
      hk_bench_profile_loop(bench, hk_bench_empty_loop, NULL, TRIAL_ITERATIONS, &trial);
  if (status != HK_BENCH_OK)
    return status == HK_BENCH_ERROR_NO_MEMORY ? status : HK_BENCH_ERROR_UNAVAILABLE;
  bool counted = trial->figures.instructions >= 1;
  hk_bench_profile_free(trial);
  if (!counted)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE,
                         "%s: a trial loop was not counted; run outside emulators and debuggers",
                         method->name);
  return HK_BENCH_OK;
}

static hk_bench_status choose_first_working(hk_bench *bench) {
  char reasons[HK_BENCH_MESSAGE_BYTES] = "";
  for (size_t i = 0; i < METHOD_COUNT; i++) {
    hk_bench_status status = try_method(bench, methods[i]);
    if (status != HK_BENCH_ERROR_UNAVAILABLE)
      return status;
    size_t used = strlen(reasons);
    snprintf(reasons + used, sizeof reasons - used, "\n  %s", hk_bench_last_error());
  }
  return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "no instruction counter works here:%s", reasons);
}

hk_bench_status hk_bench_method_choose(hk_bench *bench, const char *name) {
  bool from_environment = !name;
  if (from_environment)
    name = getenv("HKCACHE_COUNTER");
  if (!name || (from_environment && !*name) || strcmp(name, "auto") == 0)
    return choose_first_working(bench);

  for (size_t i = 0; i < METHOD_COUNT; i++)
    if (strcmp(name, methods[i]->name) == 0)
      return try_method(bench, methods[i]);
  return HK_BENCH_FAIL(
      HK_BENCH_ERROR_INVALID,
      "unknown counter \"%.100s\"%s; use auto, translate, trap, perf, ptrace or callgrind", name,
      from_environment ? " in HKCACHE_COUNTER" : "");
}
