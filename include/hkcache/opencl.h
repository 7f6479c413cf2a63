/* Targets on your own OpenCL contexts, and the parameters and launch features that only OpenCL has.
 * This header needs none of the OpenCL headers. */
#ifndef HKCACHE_OPENCL_H
#define HKCACHE_OPENCL_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

struct _cl_context;   /* what a cl_context points at */
struct _cl_device_id; /* what a cl_device_id points at */

/* Opens a target on one device of your own cl_context. The target retains the context until it is
 * closed. Launches on the target may use any queue of that context and device as their `stream`. */
HK_API hk_status hk_target_adopt_opencl(hk_cache *cache, struct _cl_context *context,
                                        struct _cl_device_id *device, hk_target **out);

/* ---- Parameter types ----
 *
 * Use these types in HK_KERNEL and HK_PARAM, and pass values of them as the arguments. */

struct _cl_mem;
struct _cl_sampler;

/* The argument for a `__local` pointer: the number of bytes that each work-group gets. */
typedef struct hk_opencl_local {
  size_t bytes;
} hk_opencl_local;

/* The argument for a pointer into shared virtual memory. */
typedef struct hk_opencl_svm {
  void *pointer;
} hk_opencl_svm;

/* The argument for an image, which is a cl_mem. */
typedef struct hk_opencl_image {
  struct _cl_mem *image;
} hk_opencl_image;

/* The argument for a sampler, which is a cl_sampler. */
typedef struct hk_opencl_sampler {
  struct _cl_sampler *sampler;
} hk_opencl_sampler;

/* ---- Launch extensions ---- */

struct _cl_event;

/* An extension for an hk_launch_config, which gives the global offset and the events that
 * clEnqueueNDRangeKernel takes. */
typedef struct hk_opencl_enqueue {
  uint32_t type, size; /* HK_EXTENSION_OPENCL_ENQUEUE, sizeof(hk_opencl_enqueue) */
  const void *next;
  size_t offset[3]; /* of the global ids */
  struct _cl_event *const *wait_list;
  size_t wait_count;
  /* NULL, or where to put the launch's event, which the caller releases. An empty launch gives one
   * that completes after the wait list. */
  struct _cl_event **out_event;
} hk_opencl_enqueue;

/* An extension for an hk_launch_config, which gives the exact global size. */
typedef struct hk_opencl_range {
  uint32_t type, size; /* HK_EXTENSION_OPENCL_RANGE, sizeof(hk_opencl_range) */
  const void *next;
  /* Each size that is not 0 is the exact number of work-items along that axis, in place of the
   * config's grid. It may pass 32 bits, and need not be a multiple of the block if the device and
   * the kernel allow non-uniform work-groups. */
  size_t global[3];
} hk_opencl_range;

#ifdef __cplusplus
}
#endif

#endif
