/* What every benchmark of the suite uses. A new one is one more C file in this folder:
 *
 *   static bool run(gb_state *state, void *arg) {
 *     suite_claim(NULL);
 *     size_t iterations = gb_start(state);
 *     ...
 *     gb_stop(state);
 *     return is_right || gb_fail("what went wrong");
 *   }
 *
 *   SUITE_GROUP(70) {
 *     gb_add(run, &size, sizeof size, (gb_options){0}, "disk/hit/%zu", size);
 *   }
 *
 * A function that returns false has given gb_fail or gb_skip its reason. */
#ifndef HK_BENCH_SUITE_H
#define HK_BENCH_SUITE_H

#include <hkcache/bench.h>
#include <hkcache/hk.h>

#include "../shim/shim.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SUITE_COUNT(array) (sizeof(array) / sizeof(array)[0])

/* Begins the function that adds a file's benchmarks. Groups run in the order of these numbers. */
#define SUITE_GROUP(order) __attribute__((constructor(200 + (order)))) static void add_group(void)

/* Fails with the library's message unless `status` is HK_OK. */
bool suite_ok(hk_status status);

/* All handles of a process share one table, so only one group may keep a fixture between runs.
 * This calls the `release` of the claim before it, unless that is the same one. */
void suite_claim(void (*release)(void));

/* hk_bench_count, with the process's one counter. */
bool suite_count(hk_bench_loop_fn *loop, hk_bench_loop_fn *empty, void *user, size_t iterations,
                 double *out);
/* Reports a count as "instructions", and labels the result with the counter's name. */
void suite_report_instructions(gb_state *state, double instructions);

/* Seconds on a steady clock. */
double suite_now(void);
/* Sorts the values. */
double suite_median(double *values, size_t count);

bool suite_resident_bytes(double *out);
void suite_remove_tree(const char *path);

/* How many CPUs the process may use. */
int suite_cpu_count(void);
/* Binds this thread to the index-th of them. Hyperthreads that share a core come last. */
bool suite_pin(int index);
bool suite_unpin(void);
/* Adds the processor and its topology to the output's context. */
void suite_describe_cpus(void);

#ifdef __cplusplus
}
#endif

#endif
