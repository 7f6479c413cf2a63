/* Facts about handles and targets, and the drivers' own objects behind them. */
#ifndef HKCACHE_QUERY_H
#define HKCACHE_QUERY_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What the compiler said ----
 *
 * The pointers that these functions give are valid until the definition is freed. */

/* Gives the parameters that a launch of this handle takes, with the types that the compiler
 * found. */
HK_API hk_status hk_kernel_signature(hk_kernel *kernel, const hk_param **out_params,
                                     size_t *out_count);
/* Gives the members of the struct that parameter `index` is, or points at. The layout is all zero
 * for any other parameter, and where the compiler does not reveal the members. hk_layout_check
 * compares it with your own. */
HK_API hk_status hk_kernel_layout(hk_kernel *kernel, size_t index, hk_layout *out);
/* Gives the warnings of the successful compile, or "" if there were none. This also works when the
 * code came from a store. */
HK_API hk_status hk_kernel_log(hk_kernel *kernel, const char **out);
/* Gives the bytes that the generator passed to hk_output_metadata. The size is 0 if there are
 * none. */
HK_API hk_status hk_kernel_metadata(hk_kernel *kernel, const void **out_bytes, size_t *out_size);

/* ---- The loaded kernel ----
 *
 * These functions load the kernel again if it has been evicted. */

/* The resources that a kernel uses. A figure that the backend cannot tell is 0. OpenCL has no
 * register count, and the host has only `max_block`. */
typedef struct hk_kernel_info {
  size_t struct_size;                /* set it to sizeof(hk_kernel_info) */
  uint64_t registers;                /* for each thread */
  uint64_t private_bytes;            /* a thread's stack and spills */
  uint64_t shared_bytes;             /* a block's static shared or local memory */
  uint64_t max_dynamic_shared_bytes; /* what a launch may ask for beyond that */
  uint64_t max_block;                /* threads in the largest block; 1 on the host */
} hk_kernel_info;

/* Fills `out` with the resources that the kernel uses. Set `out->struct_size` first. */
HK_API hk_status hk_kernel_describe(hk_kernel *kernel, hk_kernel_info *out);
/* Gives a block size that keeps the device busy, when each block has `shared_bytes` of dynamic
 * shared memory. */
HK_API hk_status hk_kernel_suggest_block(hk_kernel *kernel, uint32_t shared_bytes, uint32_t *out);

/* Gives the driver's own object for a kernel: a CUfunction, a cl_kernel that hkcache's launches do
 * not touch, or the C function on the host.
 *
 * The call pins the code that is loaded now, so the result is valid until the definition is freed
 * or the target is closed. After a refresh, the object still runs the old code. */
HK_API hk_status hk_kernel_native(hk_kernel *kernel, void **out);
/* Gives the address and size of a global variable in the kernel's module. On CUDA it is a device
 * address, and OpenCL has none to give. `out_bytes` may be NULL.
 *
 * The call pins the code that is loaded now, so the address is valid until the definition is freed
 * or the target is closed. From then on, a refresh that would change the module's code fails. */
HK_API hk_status hk_kernel_global(hk_kernel *kernel, const char *name, void **out_address,
                                  size_t *out_bytes);

/* ---- Facts about a target ---- */

/* Returns the architecture that the target compiles for, such as "sm_90" or "x86_64", or "" for
 * NULL. On OpenCL it names the platform, the device and the driver. The string is never freed. */
HK_API const char *hk_target_architecture(const hk_target *target);

/* The driver's own objects behind a target. */
typedef struct hk_native_target {
  size_t struct_size; /* set it to sizeof(hk_native_target) */
  void *context;      /* CUcontext or cl_context; NULL on the host */
  void *device;       /* a CUdevice as an integer, or cl_device_id */
  void *stream;       /* what a NULL stream stands for: NULL, or the target's cl_command_queue */
} hk_native_target;

/* Fills `out` with the driver's objects. Set `out->struct_size` first. The objects are valid until
 * the target is closed, and you must not release them. */
HK_API hk_status hk_target_native(hk_target *target, hk_native_target *out);

#ifdef __cplusplus
}
#endif

#endif
