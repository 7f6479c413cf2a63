/* A warm-up compiles kernels in the background before they are needed. Freezing a cache makes sure
 * that nothing compiles later. */
#ifndef HKCACHE_WARMUP_H
#define HKCACHE_WARMUP_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Warm-up ---- */

/* A list of kernels that are being compiled in the background. */
typedef struct hk_warmup hk_warmup;

/* One kernel to compile, given as the three arguments of its lookup. */
typedef struct hk_warmup_item {
  hk_def *def;
  hk_target *target;
  const hk_options *options;
} hk_warmup_item;

/* A flag for hk_warmup_start, which also loads each kernel so that its first lookup is a hit. On
 * CUDA, a load waits for running kernels and holds up other threads' launches meanwhile, so use
 * this flag only while the GPU is idle. */
#define HK_WARMUP_LOAD 1u

/* Counts the items of a warm-up. The warm-up has ended when `ready`, `failed` and `cancelled` add
 * up to `total`. */
typedef struct hk_warmup_progress {
  size_t struct_size; /* set it to sizeof(hk_warmup_progress) */
  size_t total, ready, failed, cancelled;
} hk_warmup_progress;

/* Starts compiling the items on the library's threads. The setting `threads` of each item's cache
 * limits how many compile at once. The call copies the list, and keeps its definitions alive until
 * hk_warmup_destroy. `flags` is 0 or HK_WARMUP_LOAD. */
HK_API hk_status hk_warmup_start(const hk_warmup_item *items, size_t count, uint64_t flags,
                                 hk_warmup **out);
/* Waits until the warm-up has ended, or for at most `timeout_ms` milliseconds. A timeout of 0 does
 * not wait, and a negative one has no limit. It then fills `out`, unless that is NULL.
 *
 * It returns the failure of the first item in the list that has failed so far, and otherwise HK_OK,
 * even after a timeout. A wait that could never end, such as one inside the generator of an item,
 * fails with HK_ERROR_INVALID. */
HK_API hk_status hk_warmup_wait(hk_warmup *warmup, int64_t timeout_ms, hk_warmup_progress *out);
/* Drops the items that have not begun. It does not wait for the others. */
HK_API void hk_warmup_cancel(hk_warmup *warmup);
/* Cancels a warm-up, waits for the items that have begun, and frees it. Does nothing for NULL. */
HK_API void hk_warmup_destroy(hk_warmup *warmup);

/* Looks up a kernel without ever waiting for a compiler, a store or a driver. If the kernel is not
 * loaded yet, the call returns HK_OK with NULL in `out`, and the library's threads compile and load
 * it. Call again later to get the handle, or the failure if that work has failed. */
HK_API hk_status hk_lookup_nowait(hk_def *def, hk_target *target, const hk_options *options,
                                  hk_kernel **out);

/* ---- Freezing ---- */

/* Your function that is told of each compile in a frozen cache. It runs on the compiling thread,
 * just before the compile. `kernel` is the kernel's name, and is valid during the call. If the
 * function looks up the same source or refreshes its cache, that call fails with
 * HK_ERROR_INVALID. */
typedef void hk_compile_fn(void *user, const char *kernel, hk_target *target,
                           const hk_options *options);

/* Freezes a cache. If `callback` is NULL, each later compile is refused with HK_ERROR_FROZEN.
 * Otherwise each compile is reported to `callback` and then goes ahead. Code that is in memory or
 * in a store still loads. */
HK_API hk_status hk_cache_freeze(hk_cache *cache, hk_compile_fn *callback, void *user);
/* Undoes hk_cache_freeze. A callback that has begun may still be running when this returns. */
HK_API hk_status hk_cache_thaw(hk_cache *cache);

#ifdef __cplusplus
}
#endif

#endif
