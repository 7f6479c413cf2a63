/* Counts the user-space instructions that one iteration of your loop takes, and writes the results
 * for `hkcache gate`. Link with `pkg-config --libs hkcache-bench`; libhkcache is not needed.
 *
 *   static void launches(void *user, size_t iterations) {
 *     for (size_t i = 0; i < iterations; i = hk_bench_next(i))
 *       HK_BENCH_KEEP(launch(user));
 *   }
 *
 *   hk_bench_create(NULL, &bench);
 *   hk_bench_count(bench, launches, hk_bench_empty_loop, &state, 100, &instructions);
 *   hk_bench_record(bench, "launch", instructions, 60);
 *   hk_bench_write(bench, "current.json");
 *
 * Threads may count at once, on one hk_bench too; its other functions need one thread at a time. */
#ifndef HKCACHE_BENCH_H
#define HKCACHE_BENCH_H

#include <stddef.h>

#define HK_BENCH_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hk_bench hk_bench; /* a counter, and the results recorded so far */

typedef enum hk_bench_status {
  HK_BENCH_OK = 0,
  HK_BENCH_ERROR_INVALID = 1,     /* a bad argument */
  HK_BENCH_ERROR_UNAVAILABLE = 2, /* the counter does not work on this machine */
  HK_BENCH_ERROR_COUNT = 3,       /* the counter could not count this loop exactly */
  HK_BENCH_ERROR_IO = 4,          /* the results could not be written or read */
  HK_BENCH_ERROR_NO_MEMORY = 5
} hk_bench_status;

/* The message of this thread's last failure, or "". Valid until its next one. */
HK_BENCH_API const char *hk_bench_last_error(void);

/* ---- Counting ---- */

/* `counter` is one of
 *   "translate"  runs copies of your x86-64 code that count themselves: tens of millions a second
 *   "trap"       single-stepping with the x86-64 trap flag; borrows SIGTRAP while it counts
 *   "perf"       the processor's own counter, through perf_event; gives only totals
 *   "ptrace"     single-stepping by a child process
 *   "callgrind"  for a program that runs under `valgrind --tool=callgrind`; gives only totals
 *   "auto"       callgrind under Valgrind, and otherwise the first of these that works
 * or NULL for the value of HKCACHE_COUNTER, and "auto" where that is not set. */
HK_BENCH_API hk_bench_status hk_bench_create(const char *counter, hk_bench **out);
/* Does nothing for NULL. */
HK_BENCH_API void hk_bench_destroy(hk_bench *bench);
/* The counter in use, never "auto"; "" for NULL. Valid for good. */
HK_BENCH_API const char *hk_bench_counter(const hk_bench *bench);

/* Leaves shared objects out of later counts, with all that they call. `patterns` are file names,
 * separated by commas, with the wildcards of a shell: "libcuda.so*,libOpenCL.so*". A bench starts
 * with those of HKCACHE_BENCH_EXCLUDE. A counter that gives only totals cannot do this. */
HK_BENCH_API hk_bench_status hk_bench_exclude(hk_bench *bench, const char *patterns);

/* Does the work `iterations` times. The work may vary, and may keep state between calls. */
typedef void hk_bench_loop_fn(void *user, size_t iterations);

/* The mean instructions of an iteration of `loop`, less the same for `empty`: that loop without the
 * work, or NULL to subtract nothing. Each is called seven times on the calling thread, first
 * uncounted, with lengths of 1 to `iterations` + 1. First-call costs and fixed costs around the
 * iterations are left out, as are other threads and the kernel. Work that comes only now and then
 * is counted in full; make `iterations` at least its period. */
HK_BENCH_API hk_bench_status hk_bench_count(const hk_bench *bench, hk_bench_loop_fn *loop,
                                            hk_bench_loop_fn *empty, void *user, size_t iterations,
                                            double *out);

/* ---- Counting a loop that is no function of its own ----
 *
 *   hk_bench_begin(bench, 100, &session);
 *   for (size_t length; (length = hk_bench_advance(session)) != 0;)
 *     for (size_t i = 0; i < length; i = hk_bench_next(i))
 *       step();
 *   hk_bench_end(session, &figures); */

typedef struct hk_bench_session hk_bench_session; /* the runs of one loop, on one thread */

#define HK_BENCH_UNKNOWN (-1.0)

/* For one iteration. All but `instructions` may be HK_BENCH_UNKNOWN. */
typedef struct hk_bench_figures {
  size_t struct_size;
  double instructions; /* the mean; a `rep` instruction is one */
  double rep_bytes;    /* the mean of the bytes that `rep` instructions go through */
  double least, most;  /* the instructions of the cheapest and of the dearest iteration */
} hk_bench_figures;

HK_BENCH_API hk_bench_status hk_bench_begin(const hk_bench *bench, size_t iterations,
                                            hk_bench_session **out);
/* Ends a run and starts the next, and returns its iterations: 0 after the last, or a failure. */
HK_BENCH_API size_t hk_bench_advance(hk_bench_session *session);
/* Frees the session, even if it fails. Set `out->struct_size` first. */
HK_BENCH_API hk_bench_status hk_bench_end(hk_bench_session *session, hk_bench_figures *out);

/* ---- Keeping the optimiser from changing what is counted. These emit no instruction. ---- */

/* Has an integer or pointer computed, although nothing uses it. */
#define HK_BENCH_KEEP(value) __asm__ __volatile__("" : : "r"(value))
/* Hides an integer or pointer variable's value, so work on it is neither folded nor hoisted. */
#define HK_BENCH_HIDE(variable) __asm__ __volatile__("" : "+r"(variable))

/* i + 1. A loop that advances with it is neither removed nor unrolled (short of gcc's
 * -funroll-loops), so going round costs the same in it as in its empty twin. */
static inline __attribute__((always_inline, unused)) size_t hk_bench_next(size_t i) {
  i++;
#ifdef __clang__
  HK_BENCH_HIDE(i);
#else
  HK_BENCH_KEEP(i); /* hiding it makes gcc copy it between registers, in some loops only */
#endif
  return i;
}

/* Defined here so that your compiler and flags build it, as they do your loop. */
static inline __attribute__((unused)) void hk_bench_empty_loop(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
  }
}

/* ---- Results ---- */

#define HK_BENCH_NO_BUDGET (-1.0)

/* Adds a result under a new name. `hkcache gate` fails when `instructions` is above `budget`.
 * Pass a count as this bench gave it, and the result also has that count's bytes, spread, shared
 * objects and functions. Record equal counts in the order of their counting. */
HK_BENCH_API hk_bench_status hk_bench_record(hk_bench *bench, const char *name, double instructions,
                                             double budget);
/* Adds the results of a file from hk_bench_write, such as another process's. */
HK_BENCH_API hk_bench_status hk_bench_read(hk_bench *bench, const char *path);
/* Sets a fact about the run in the file's "context". The facts "compiler", "libc" and
 * "architecture" are found without this, and it overrides them. */
HK_BENCH_API hk_bench_status hk_bench_describe(hk_bench *bench, const char *key, const char *value);
/* Writes all results as JSON in Google Benchmark's layout. Equal results give equal files.
 * Functions are named now, from the files of the program and its shared objects. */
HK_BENCH_API hk_bench_status hk_bench_write(const hk_bench *bench, const char *path);

#ifdef __cplusplus
}
#endif

#endif
