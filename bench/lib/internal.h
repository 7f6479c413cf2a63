/* What the files of libhkcache-bench share.
 *
 * A counter (an hk_bench_method) fills a trace with the runs of a loop. session.c drives those
 * runs, and estimate.c turns the trace into figures for one iteration. A profile keeps the figures
 * of each site until hk_bench_write, which names their functions through calls.c. */
#ifndef HK_BENCH_INTERNAL_H
#define HK_BENCH_INTERNAL_H

#include <pthread.h>
#include <sys/types.h>

#include <jansson.h>

#include <hkcache/bench.h>

#include "trace.h"

/* ---- Counters ---- */

/* All that the thread runs between the return of `start` and the call of `stop` is counted, with
 * some instructions of those two. `state` is zeroed at first, and lasts for all runs of a loop. */
typedef struct hk_bench_method {
  const char *name;
  bool has_sites; /* otherwise it fills only the trace's `steps` */
  size_t state_size;
  hk_bench_status (*start)(void *state, hk_bench_trace *trace);
  hk_bench_status (*stop)(void *state, hk_bench_trace *trace);
  void (*release)(void *state); /* may be NULL */
} hk_bench_method;

extern const hk_bench_method hk_bench_translate, hk_bench_perf, hk_bench_trap, hk_bench_ptrace,
    hk_bench_callgrind;

/* methods.c: sets the bench's method to one that has counted a trial loop. `name` is as for
 * hk_bench_create. */
hk_bench_status hk_bench_method_choose(hk_bench *bench, const char *name);

/* ---- estimate.c ---- */

size_t hk_bench_run_length(int run, size_t iterations);
/* These come after the probe, and after the last run. */
void hk_bench_choose_marker(hk_bench_trace *trace);
void hk_bench_check_marker(hk_bench_trace *trace);
/* The part of a tally that belongs to the iterations of the two long runs. */
uint64_t hk_bench_counted(const hk_bench_trace *trace, const hk_bench_tally *tally);
/* The same for one iteration. */
double hk_bench_mean(uint64_t counted, size_t iterations);
hk_bench_figures hk_bench_estimate(const hk_bench_trace *trace);

/* ---- objects.c: the program and its shared objects ---- */

typedef struct hk_bench_object {
  char *name, *path;
  uintptr_t bias; /* its addresses in memory, less those in its file */
  hk_bench_range code;
  dev_t device;
  ino_t inode; /* to tell whether `path` still names the same file */
} hk_bench_object;

/* False if out of memory. Code in no object, such as a JIT's, gets an object without a path. */
bool hk_bench_object_find(uintptr_t address, hk_bench_object *out);
void hk_bench_object_free(hk_bench_object *object);
/* Gives the trace the code of each loaded object whose name matches one of the `patterns`. */
hk_bench_status hk_bench_objects_exclude(const json_t *patterns, hk_bench_trace *trace);

/* ---- profile.c: what is kept of a count ---- */

/* A site that has a cost, or that leads to one. */
typedef struct hk_bench_cost {
  uintptr_t address;
  uint32_t from, object; /* positions in the profile; `from` is unused if `is_outermost` */
  bool is_entry, is_outermost;
  uint64_t steps, bytes; /* as hk_bench_counted gives them */
} hk_bench_cost;

typedef struct hk_bench_profile {
  struct hk_bench_profile *next;
  char *name; /* NULL until it is recorded */
  hk_bench_figures figures;
  size_t iterations;
  bool has_sites;
  bool has_own_loop; /* the outermost function is hk_bench_count, and no code of the caller's */
  json_t *excluded;  /* the patterns that were in force */
  hk_bench_cost *costs;
  size_t cost_count;
  hk_bench_object *objects;
  size_t object_count;
  struct hk_bench_profile *empty; /* of the loop whose figures have been subtracted, or NULL */
} hk_bench_profile;

/* NULL if out of memory. */
hk_bench_profile *hk_bench_profile_make(const hk_bench_trace *trace);
void hk_bench_profile_free(hk_bench_profile *profile);

/* The counts of a bench, oldest first. Threads that count add to it. */
typedef struct hk_bench_profiles {
  pthread_mutex_t lock;
  hk_bench_profile *first;
} hk_bench_profiles;

/* Takes the profile over. */
void hk_bench_profiles_add(hk_bench_profiles *profiles, hk_bench_profile *profile);
/* The oldest profile with this count that has no name, or NULL. */
hk_bench_profile *hk_bench_profiles_find(hk_bench_profiles *profiles, double instructions);

/* session.c: counts a loop, and subtracts nothing. */
hk_bench_status hk_bench_profile_loop(const hk_bench *bench, hk_bench_loop_fn *loop, void *user,
                                      size_t iterations, hk_bench_profile **out);

/* ---- Results ---- */

struct hk_bench {
  const hk_bench_method *method;
  json_t *context;
  json_t *results;  /* by name, in the order of recording */
  json_t *excluded; /* patterns */
  hk_bench_profiles *profiles;
};

typedef struct hk_bench_symbols hk_bench_symbols;

/* calls.c: adds the profile's figures, objects and functions to a result. False if out of memory.
 */
bool hk_bench_profile_describe(const hk_bench_profile *profile, hk_bench_symbols *symbols,
                               json_t *result);

/* context.c: adds the compiler, the C library and the architecture. False if out of memory. */
bool hk_bench_context_fill(json_t *context);

/* ---- error.c ---- */

#define HK_BENCH_MESSAGE_BYTES 1024

void hk_bench_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Sets this thread's message and gives `status`. */
#define HK_BENCH_FAIL(status, ...) (hk_bench_error_set(__VA_ARGS__), (status))
#define HK_BENCH_NO_MEMORY() HK_BENCH_FAIL(HK_BENCH_ERROR_NO_MEMORY, "out of memory")

#endif
