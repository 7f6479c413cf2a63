/* Sets of warm keys on host targets, for the gate and the benchmarks. A function that returns
 * false has printed why. */
#ifndef HK_BENCH_KEYS_H
#define HK_BENCH_KEYS_H

#include <stdbool.h>

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BENCH_MAX_TARGETS 8
#define BENCH_FLAG_COUNT 4

typedef struct bench_key {
  hk_def *def;
  hk_target *target;
  const hk_options *options;
  hk_kernel *handle; /* what a lookup must return */
} bench_key;

/* A set holds every combination, with targets changing fastest. Unless its size is a power of two,
 * loops need bench_keys_sample first. */
typedef struct bench_shape {
  size_t defs;    /* closures of one kernel, so they take no compile of their own */
  size_t options; /* lists of bench_flags, a compile each; 0 for NULL options */
  size_t targets; /* each in a cache of its own */
  /* An HK_KERNEL's name_def to use instead of closures, or NULL. */
  hk_def *(*typed)(void);
} bench_shape;

typedef struct bench_keys {
  bench_key *items;
  size_t count;
  size_t mask; /* loops visit items[i & mask] */
  hk_cache *caches[BENCH_MAX_TARGETS];
  hk_target *targets[BENCH_MAX_TARGETS];
} bench_keys;

/* Flags of 10 bytes each: the first list of options. The others differ in their last flag. */
extern const char *const bench_flags[BENCH_FLAG_COUNT];

/* Looks every key up once, and launches each closure to check that its handle is the right one.
 * Destroy `out` after a failure too. */
bool bench_keys_create(const bench_shape *shape, bench_keys *out);
void bench_keys_destroy(bench_keys *keys);
/* Has loops visit at most `count` keys, a power of two, spread evenly. The rest stay in the table.
 */
void bench_keys_sample(bench_keys *keys, size_t count);
/* The misses of the set's caches so far. */
uint64_t bench_keys_misses(const bench_keys *keys);

#ifdef __cplusplus
}
#endif

#endif
