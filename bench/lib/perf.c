/* Counts with the processor's retired-instructions event.
 *
 * A hybrid processor has a performance monitoring unit (PMU) for each kind of core, and an event
 * counts only while its thread is on a core of its own PMU. There the thread is held on the core
 * where a run finds it, and the event is opened on that core's PMU. */
#include "internal.h"

#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The layout that read_format asks for. */
typedef struct reading {
  uint64_t value, time_enabled, time_running;
} reading;

typedef struct counting {
  int event;
  reading before;
  bool is_held;
  cpu_set_t callers_cpus;
} counting;

/* Only the PMUs of cores have this file. */
#define CORE_PMUS "/sys/bus/event_source/devices/*/cpus"
#define PMU_TYPE_SHIFT 32
#define ANY_CPU (-1)

static bool read_line(const char *path, char *out, int size) {
  FILE *file = fopen(path, "re");
  bool has_line = file && fgets(out, size, file);
  if (file)
    fclose(file);
  return has_line;
}

/* `list` is such as "0-7,16". */
static bool lists_cpu(char *list, long cpu) {
  for (;; list++) {
    long first = strtol(list, &list, 10), last = *list == '-' ? strtol(list + 1, &list, 10) : first;
    if (first <= cpu && cpu <= last)
      return true;
    if (*list != ',')
      return false;
  }
}

/* The type of this core's PMU, or 0 if all cores share one. */
static uint64_t hybrid_pmu_of(int cpu) {
  glob_t lists = {0};
  uint64_t type = 0;
  bool is_hybrid = glob(CORE_PMUS, 0, NULL, &lists) == 0 && lists.gl_pathc > 1;
  for (size_t i = 0; is_hybrid && i < lists.gl_pathc && !type; i++) {
    char line[4096], *path = lists.gl_pathv[i];
    if (!read_line(path, line, sizeof line) || *line == '\n' || !lists_cpu(line, cpu))
      continue;
    memcpy(path + strlen(path) - strlen("cpus"), "type", sizeof "type");
    if (read_line(path, line, sizeof line))
      type = strtoull(line, NULL, 10);
  }
  globfree(&lists);
  return type;
}

static bool hold_on(counting *self, int cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  self->is_held = sched_getaffinity(0, sizeof self->callers_cpus, &self->callers_cpus) == 0 &&
                  sched_setaffinity(0, sizeof one, &one) == 0;
  return self->is_held;
}

static int open_on(uint64_t pmu, long cpu) {
  struct perf_event_attr event = {
      .type = PERF_TYPE_HARDWARE,
      .size = sizeof event,
      .config = pmu << PMU_TYPE_SHIFT | PERF_COUNT_HW_INSTRUCTIONS,
      .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
      .pinned = 1,
      .exclude_kernel = 1,
      .exclude_hv = 1,
  };
  const long this_thread = 0, no_group = -1;
  return (int)syscall(SYS_perf_event_open, &event, this_thread, cpu, no_group,
                      PERF_FLAG_FD_CLOEXEC);
}

static hk_bench_status open_event(counting *self) {
  int cpu = sched_getcpu();
  uint64_t pmu = hybrid_pmu_of(cpu);
  if (pmu && !hold_on(self, cpu))
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE,
                         "perf: cannot keep the thread on one core of this hybrid processor: %s",
                         strerror(errno));
  self->event = open_on(pmu, ANY_CPU);
  /* A kernel that takes no PMU in the config finds it from the core. */
  if (self->event < 0 && pmu)
    self->event = open_on(0, cpu);
  if (self->event >= 0)
    return HK_BENCH_OK;
  return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "perf: perf_event_open: %s; %s", strerror(errno),
                       errno == EACCES || errno == EPERM
                           ? "set kernel.perf_event_paranoid to 2 or less, and allow the call in "
                             "the container"
                           : "it needs a machine that exposes hardware counters");
}

static hk_bench_status read_event(int event, reading *out) {
  ssize_t size = read(event, out, sizeof *out);
  if (size < 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "perf: cannot read the event: %s", strerror(errno));
  /* A pinned event that has lost its hardware counter reads as the end of a file. */
  if ((size_t)size != sizeof *out)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "perf: no hardware counter is free; stop other profilers, or set "
                         "HKCACHE_COUNTER to trap or ptrace");
  return HK_BENCH_OK;
}

static void close_event(const counting *self) {
  if (self->event >= 0)
    close(self->event);
  if (self->is_held)
    sched_setaffinity(0, sizeof self->callers_cpus, &self->callers_cpus);
}

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  (void)trace;
  counting *self = state;
  *self = (counting){.event = -1};
  hk_bench_status status = open_event(self);
  if (status == HK_BENCH_OK)
    status = read_event(self->event, &self->before);
  if (status != HK_BENCH_OK)
    close_event(self);
  return status;
}

static hk_bench_status stop(void *state, hk_bench_trace *trace) {
  const counting *self = state;
  reading after;
  hk_bench_status status = read_event(self->event, &after);
  close_event(self);
  if (status != HK_BENCH_OK)
    return status;
  if (after.time_running - self->before.time_running !=
      after.time_enabled - self->before.time_enabled)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "perf: the event was multiplexed, so its count is partial; stop other "
                         "profilers, or set HKCACHE_COUNTER to another counter");
  trace->steps[trace->run] = after.value - self->before.value;
  return HK_BENCH_OK;
}

const hk_bench_method hk_bench_perf = {"perf", false, sizeof(counting), start, stop, NULL};
