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
  HK_BENCH_ERROR_IO = 4,          /* the results could not be written */
  HK_BENCH_ERROR_NO_MEMORY = 5
} hk_bench_status;

/* The message of this thread's last failure, or "". Valid until its next one. */
HK_BENCH_API const char *hk_bench_last_error(void);

/* ---- Counting ---- */

/* `counter` is one of
 *   "perf"       the processor's own counter, through perf_event
 *   "trap"       single-stepping with the x86-64 trap flag; borrows SIGTRAP while it counts
 *   "ptrace"     single-stepping by a child process
 *   "callgrind"  for a program that runs under `valgrind --tool=callgrind`
 *   "auto"       the first of these that works
 * or NULL for the value of HKCACHE_COUNTER, and "auto" where that is not set. */
HK_BENCH_API hk_bench_status hk_bench_create(const char *counter, hk_bench **out);
/* Does nothing for NULL. */
HK_BENCH_API void hk_bench_destroy(hk_bench *bench);
/* The counter in use, never "auto"; "" for NULL. Valid for good. */
HK_BENCH_API const char *hk_bench_counter(const hk_bench *bench);

/* Does the work `iterations` times, and the same work whenever it is given the same number. */
typedef void hk_bench_loop_fn(void *user, size_t iterations);

/* The mean over `iterations` consecutive iterations of `loop`, less the same for `empty`: that loop
 * without the work, or NULL to subtract nothing. Each runs on the calling thread, first uncounted
 * and then at two lengths, so first-call costs and whatever surrounds the iterations cancel.
 * Other threads and the kernel are not counted. Stepping does about 100,000 instructions a second,
 * and is exact for any number of iterations. */
HK_BENCH_API hk_bench_status hk_bench_count(const hk_bench *bench, hk_bench_loop_fn *loop,
                                            hk_bench_loop_fn *empty, void *user, size_t iterations,
                                            double *out);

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

/* Adds a result under a new name. `hkcache gate` fails when `instructions` is above `budget`. */
HK_BENCH_API hk_bench_status hk_bench_record(hk_bench *bench, const char *name, double instructions,
                                             double budget);
/* Sets a fact about the run, such as "compiler", in the file's "context". */
HK_BENCH_API hk_bench_status hk_bench_describe(hk_bench *bench, const char *key, const char *value);
/* Writes all results as JSON in Google Benchmark's layout. Equal results give equal files. */
HK_BENCH_API hk_bench_status hk_bench_write(const hk_bench *bench, const char *path);

#ifdef __cplusplus
}
#endif

#endif
