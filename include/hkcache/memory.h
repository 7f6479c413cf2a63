/* Simple device memory, so that examples and tests can run on every backend. Kernels work just as
 * well on memory that you allocate yourself. On OpenCL the pointer is a cl_mem, so do no arithmetic
 * on it. */
#ifndef HKCACHE_MEMORY_H
#define HKCACHE_MEMORY_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Allocates `bytes` of memory on the target's device. `bytes` must be at least 1. */
HK_API hk_status hk_memory_alloc(hk_target *target, size_t bytes, void **out);
/* Copies from the host to the device, after the launches that are queued on the target's default
 * stream. You may reuse `from` as soon as the call returns. */
HK_API hk_status hk_memory_write(hk_target *target, void *to, const void *from, size_t bytes);
/* Waits for the target's default stream, and copies from the device to the host. */
HK_API hk_status hk_memory_read(hk_target *target, void *to, const void *from, size_t bytes);
/* Frees memory from hk_memory_alloc. Launches that are queued, or recorded in a batch, keep the
 * memory until they have run. Call this before the target's last close. Does nothing for NULL. */
HK_API void hk_memory_free(hk_target *target, void *memory);
/* Waits for the launches on the target's default stream, which is the one that a NULL `stream`
 * stands for. */
HK_API hk_status hk_target_sync(hk_target *target);

#ifdef __cplusplus
}
#endif

#endif
