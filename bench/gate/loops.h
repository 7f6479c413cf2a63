/* The hit paths as a caller writes them, for the gate and the benchmarks. */
#ifndef HK_BENCH_LOOPS_H
#define HK_BENCH_LOOPS_H

#include <hkcache/bench.h>

#include "keys.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A loop's `user`. Threads may share the keys, but each needs a run of its own. */
typedef struct bench_run {
  const bench_keys *keys;
  bool wrong; /* set once a lookup gives another handle than its key's, or a call fails */
} bench_run;

typedef struct bench_path {
  hk_bench_loop_fn *loop;
  hk_bench_loop_fn *empty; /* the same choice of a key and check of the result, without the work */
  hk_def *(*typed)(void);  /* what its keys need as bench_shape.typed */
} bench_path;

/* hk_cached_lookup, on keys of any shape. */
extern const bench_path bench_lookup;
/* A typed lookup. Its call site holds keys until their targets are closed. */
extern const bench_path bench_site;
/* hk_target_current, hk_options_intern of bench_flags, and hk_cached_lookup. The keys need one
 * target and one list of options. The flags stay at the same addresses, or move at every call. */
extern const bench_path bench_intern_same, bench_intern_new;
/* The same at new addresses, for one definition with BENCH_OTHER_LISTS lists in turn. It changes
 * the flags of the two before, and so needs a process of its own. */
extern const bench_path bench_intern_other;
/* name_cast of a kernel with eight inferred parameters. */
extern const bench_path bench_cast;
/* A typed lookup and launch of an empty host kernel: with no parameters and a NULL config, and with
 * four parameters and a config. */
extern const bench_path bench_launch_0, bench_launch_4;
/* The same with four parameters, recorded in the process's one batch. First give that room for all
 * the iterations to come; a failure leaves its message in hk_last_error(). */
extern const bench_path bench_record_4;
bool bench_record_prepare(const bench_keys *keys, size_t iterations);
/* bench_site and the two launches through an hk::kernel that is a member of a class template. They
 * are in typed.cpp. */
extern const bench_path bench_cpp_site, bench_cpp_launch_0, bench_cpp_launch_4;

/* bench_intern_new takes its flags from this many places in turn. */
#define BENCH_FLAG_COPIES 512
#define BENCH_OTHER_LISTS 8

#ifdef __cplusplus
}
#endif

#endif
