/* Counts with Valgrind's callgrind, which shares no mechanism with the other counters and so
 * checks them. It has no request that returns a count: each one is dumped to a file and read. */
#include "internal.h"

#if __has_include(<valgrind/callgrind.h>)

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <valgrind/callgrind.h>

#define LABEL "hk_bench_count"

/* Callgrind has one set of totals for the process. */
static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;

/* False for a dump that someone else asked for. */
static bool read_dump(const char *path, uint64_t *out) {
  static const char summary[] = "summary: ";
  FILE *file = fopen(path, "re");
  if (!file)
    return false;
  bool ours = false, found = false;
  char line[256];
  while (!found && fgets(line, sizeof line, file)) {
    ours = ours || strcmp(line, "desc: Trigger: Client Request: " LABEL "\n") == 0;
    found = ours && strncmp(line, summary, strlen(summary)) == 0;
  }
  fclose(file);
  if (found)
    *out = strtoull(line + strlen(summary), NULL, 10);
  return found;
}

static hk_bench_status take_dump(uint64_t *out) {
  char pattern[64];
  snprintf(pattern, sizeof pattern, "callgrind.out.%ld.*", (long)getpid());
  glob_t dumps = {0};
  size_t taken = 0;
  if (glob(pattern, 0, NULL, &dumps) == 0)
    for (size_t i = 0; i < dumps.gl_pathc; i++)
      taken += read_dump(dumps.gl_pathv[i], out) && unlink(dumps.gl_pathv[i]) == 0;
  globfree(&dumps);
  if (taken != 1)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "callgrind: expected one dump named %s, found %zu; give valgrind only "
                         "--tool=callgrind, and stay in one writable folder",
                         pattern, taken);
  return HK_BENCH_OK;
}

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  (void)state;
  (void)trace;
  if (!RUNNING_ON_VALGRIND)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE,
                         "callgrind: start the program with `valgrind --tool=callgrind`");
  pthread_mutex_lock(&totals_lock);
  CALLGRIND_ZERO_STATS;
  return HK_BENCH_OK;
}

static hk_bench_status stop(void *state, hk_bench_trace *trace) {
  (void)state;
  CALLGRIND_DUMP_STATS_AT(LABEL);
  hk_bench_status status = take_dump(&trace->steps[trace->run]);
  pthread_mutex_unlock(&totals_lock);
  return status;
}

const hk_bench_method hk_bench_callgrind = {.name = "callgrind", .start = start, .stop = stop};

#else

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  (void)state;
  (void)trace;
  return HK_BENCH_FAIL(
      HK_BENCH_ERROR_UNAVAILABLE,
      "callgrind: install valgrind, and rebuild libhkcache-bench with its headers");
}

const hk_bench_method hk_bench_callgrind = {.name = "callgrind", .start = start};

#endif
