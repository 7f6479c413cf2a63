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
 * Several threads may count at once, even with one hk_bench. Only one thread at a time may call
 * its other functions. */
#ifndef HKCACHE_BENCH_H
#define HKCACHE_BENCH_H

#include <stddef.h>

#define HK_BENCH_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* An instruction counter, and the results that have been recorded with it. */
typedef struct hk_bench hk_bench;

/* The result of a call in this header. */
typedef enum hk_bench_status {
  HK_BENCH_OK = 0,
  HK_BENCH_ERROR_INVALID = 1,     /* a bad argument */
  HK_BENCH_ERROR_UNAVAILABLE = 2, /* the counter does not work on this machine */
  HK_BENCH_ERROR_COUNT = 3,       /* the counter could not count this loop exactly */
  HK_BENCH_ERROR_IO = 4,          /* the results could not be written or read */
  HK_BENCH_ERROR_NO_MEMORY = 5
} hk_bench_status;

/* Returns the message of this thread's last failure, or "" if nothing has failed. The string is
 * valid until this thread's next failure. */
HK_BENCH_API const char *hk_bench_last_error(void);

/* ---- Counting ---- */

/* Creates a bench that counts with the method that `counter` names:
 *
 *   "translate"  runs copies of your x86-64 code that count their own instructions, and is fast
 *   "trap"       single-steps with the x86-64 trap flag, and borrows SIGTRAP while it counts
 *   "perf"       reads the processor's own counter through perf_event, and gives only totals
 *   "ptrace"     single-steps from a child process
 *   "callgrind"  serves a program under `valgrind --tool=callgrind`, and gives only totals
 *   "auto"       picks callgrind under Valgrind, and otherwise the first of these that works
 *
 * NULL means the value of HKCACHE_COUNTER, or "auto" if that is not set. */
HK_BENCH_API hk_bench_status hk_bench_create(const char *counter, hk_bench **out);
/* Frees a bench and its results. Does nothing for NULL. */
HK_BENCH_API void hk_bench_destroy(hk_bench *bench);
/* Returns the name of the counter in use, which is never "auto", or "" for NULL. The string is
 * never freed. */
HK_BENCH_API const char *hk_bench_counter(const hk_bench *bench);

/* Leaves shared objects out of later counts, together with all that they call. `patterns` holds
 * file names with shell wildcards, separated by commas, such as "libcuda.so*,libOpenCL.so*". A new
 * bench starts with the patterns in HKCACHE_BENCH_EXCLUDE. A counter that gives only totals cannot
 * leave anything out. */
HK_BENCH_API hk_bench_status hk_bench_exclude(hk_bench *bench, const char *patterns);

/* Your function that does the work `iterations` times. The work may vary between iterations, and
 * may keep state between calls. */
typedef void hk_bench_loop_fn(void *user, size_t iterations);

/* Gives the mean number of instructions in one iteration of `loop`, minus the same for `empty`.
 * `empty` is the same loop without the work, such as hk_bench_empty_loop, or NULL to subtract
 * nothing.
 *
 * Each of the two is called seven times on the calling thread, with lengths from 1 to `iterations`
 * + 1. The first call is not counted. The count leaves out the costs of a first call, fixed costs
 * around the iterations, other threads and the operating system. Work that happens only now and
 * then is counted in full, so make `iterations` at least its period. */
HK_BENCH_API hk_bench_status hk_bench_count(const hk_bench *bench, hk_bench_loop_fn *loop,
                                            hk_bench_loop_fn *empty, void *user, size_t iterations,
                                            double *out);

/* ---- Counting a loop that is not a function of its own ----
 *
 *   hk_bench_begin(bench, 100, &session);
 *   for (size_t length; (length = hk_bench_advance(session)) != 0;)
 *     for (size_t i = 0; i < length; i = hk_bench_next(i))
 *       step();
 *   hk_bench_end(session, &figures); */

/* The count of one loop, on one thread. It consists of several runs of the loop. */
typedef struct hk_bench_session hk_bench_session;

/* The value of a figure that the counter cannot measure. */
#define HK_BENCH_UNKNOWN (-1.0)

/* The figures for one iteration. Any of them but `instructions` may be HK_BENCH_UNKNOWN. */
typedef struct hk_bench_figures {
  size_t struct_size;
  double instructions; /* the mean; a `rep` instruction counts as one */
  double rep_bytes;    /* the mean of the bytes that `rep` instructions go through */
  double least, most;  /* the instructions of the shortest and of the longest iteration */
} hk_bench_figures;

/* Begins a session. `iterations` is as for hk_bench_count. A thread can have only one session at a
 * time. */
HK_BENCH_API hk_bench_status hk_bench_begin(const hk_bench *bench, size_t iterations,
                                            hk_bench_session **out);
/* Ends one run of the loop and starts the next. Returns the number of iterations to run, or 0 after
 * the last run or a failure. */
HK_BENCH_API size_t hk_bench_advance(hk_bench_session *session);
/* Fills `out` with the figures, or returns the failure of the session. It frees the session in
 * either case. Set `out->struct_size` first. */
HK_BENCH_API hk_bench_status hk_bench_end(hk_bench_session *session, hk_bench_figures *out);

/* ---- Keeping the optimiser from changing what is counted ----
 *
 * The two macros emit no instruction. */

/* Makes the compiler compute an integer or pointer, even though nothing uses it. */
#define HK_BENCH_KEEP(value) __asm__ __volatile__("" : : "r"(value))
/* Hides the value of an integer or pointer variable from the compiler, so that work on it is
 * neither folded into a constant nor moved out of the loop. */
#define HK_BENCH_HIDE(variable) __asm__ __volatile__("" : "+r"(variable))

/* Returns `i` + 1. The compiler neither removes nor unrolls a loop that advances with this
 * function, unless gcc is given -funroll-loops. The loop's own instructions are therefore the same
 * as those of the empty loop. */
static inline __attribute__((always_inline, unused)) size_t hk_bench_next(size_t i) {
  i++;
#ifdef __clang__
  HK_BENCH_HIDE(i);
#else
  HK_BENCH_KEEP(i); /* hiding it makes gcc copy it between registers, in some loops only */
#endif
  return i;
}

/* A loop that does nothing, to pass as the `empty` of hk_bench_count. It is defined in the header
 * so that your compiler and flags build it, as they do your own loop. */
static inline __attribute__((unused)) void hk_bench_empty_loop(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
  }
}

/* ---- Results ---- */

/* The `budget` of a result that has none. */
#define HK_BENCH_NO_BUDGET (-1.0)

/* Adds a result under a name that is not in use yet. `hkcache gate` fails if `instructions` is
 * above `budget`.
 *
 * If you pass a count exactly as this bench gave it, the result also gets that count's details: its
 * `rep` bytes, spread, shared objects and functions. The details are found by the count's value, so
 * record equal counts in the order in which you counted them. */
HK_BENCH_API hk_bench_status hk_bench_record(hk_bench *bench, const char *name, double instructions,
                                             double budget);
/* Adds the results in a file that hk_bench_write has written, for example in another process. */
HK_BENCH_API hk_bench_status hk_bench_read(hk_bench *bench, const char *path);
/* Sets a fact about the run in the "context" object of the file. The library finds the facts
 * "compiler", "libc" and "architecture" by itself, and this call can override them. */
HK_BENCH_API hk_bench_status hk_bench_describe(hk_bench *bench, const char *key, const char *value);
/* Writes all results as JSON in Google Benchmark's layout. Equal results give equal files. The
 * names of functions are read during this call, from the files of the program and its shared
 * objects. */
HK_BENCH_API hk_bench_status hk_bench_write(const hk_bench *bench, const char *path);

#ifdef __cplusplus
}
#endif

#endif
