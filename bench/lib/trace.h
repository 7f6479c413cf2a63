/* Adds up the instructions of a count by site. A site is one instruction as reached through one
 * chain of calls.
 *
 * These functions run between two instructions of the counted code, which may be inside malloc. So
 * they allocate nothing and take no lock. A trace starts as zeroed memory. */
#ifndef HK_BENCH_TRACE_H
#define HK_BENCH_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The counted runs of a loop, in order. A short run has one iteration, a long run has one more
 * than the caller asked for, and the probe has a few. */
enum { HK_SHORT_1, HK_SHORT_2, HK_PROBE, HK_LONG_1, HK_LONG_2, HK_SHORT_3, HK_RUN_COUNT };

/* Of instructions, or of the bytes that a rep instruction went through. */
typedef struct hk_bench_tally {
  uint64_t runs[HK_RUN_COUNT];
  uint64_t inside; /* the part of both long runs that lay within their windows */
} hk_bench_tally;

enum { HK_MAX_SITES = 1 << 20, HK_MAX_CALLS = 1 << 20, HK_MAX_EXCLUDED = 256 };

typedef struct hk_bench_site {
  uintptr_t address;
  uint32_t caller; /* the site of the call that is under way; 0 in the outermost function */
  uint32_t from;   /* the site that first led here: a call, or one with the same caller */
  uint32_t next;   /* in its bucket */
  uint32_t alias;  /* for a call: the caller of the sites beneath it, which recursion reuses */
  bool is_entry;   /* `from` is a call of this site */
  hk_bench_tally steps, bytes;
  uint64_t first_visit, last_visit; /* in the probe, as steps since its start */
} hk_bench_site;

typedef struct hk_bench_range {
  uintptr_t start, size;
} hk_bench_range;

typedef struct hk_bench_progress {
  bool is_wanted, is_shown;
  int64_t due_ms;
} hk_bench_progress;

typedef struct hk_bench_trace {
  int run;
  uint64_t steps[HK_RUN_COUNT]; /* of each run; all that a counter without sites fills */
  uint64_t seen;                /* with those that are excluded */
  hk_bench_progress progress;
  bool overflowed;

  /* A site that runs once in each iteration, or 0. A long run's window lasts from the marker's
   * first visit to its last, and so holds exactly the `iterations` that the caller asked for. */
  uint32_t marker;
  uint64_t iterations;
  bool is_inside;
  uint64_t marked;      /* the step of the marker's latest visit */
  uint64_t least, most; /* the steps from one of its visits to the next */

  hk_bench_range excluded[HK_MAX_EXCLUDED];
  size_t excluded_count;
  uintptr_t excluded_stack; /* not 0 in excluded code, which lasts until the stack is above it */

  uint32_t latest; /* the site of the latest step */
  bool latest_is_call;
  uint32_t depth, site_count;
  uint32_t buckets[1 << 16];
  struct {
    uintptr_t stack; /* where the return address is */
    uint32_t site;
  } calls[HK_MAX_CALLS];
  hk_bench_site sites[HK_MAX_SITES]; /* from 1 on, in the order of their first visits */
} hk_bench_trace;

void hk_bench_trace_begin_run(hk_bench_trace *trace, int run);
/* The instruction at `address` is about to run. The stack pointer tells when calls have ended, so
 * exceptions and longjmp need no care. */
void hk_bench_trace_step(hk_bench_trace *trace, uintptr_t address, uintptr_t stack, bool is_call);
/* The latest instruction was a rep that went through so many bytes. */
void hk_bench_trace_bytes(hk_bench_trace *trace, uint64_t bytes);

/* ---- progress.c: one line on standard error, if that is a terminal and the count is long ---- */

void hk_bench_progress_begin(hk_bench_progress *progress);
void hk_bench_progress_show(hk_bench_progress *progress, int run, uint64_t instructions);
void hk_bench_progress_end(hk_bench_progress *progress);

#endif
