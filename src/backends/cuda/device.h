/* The CUDA backend. This header joins the files that use the driver; build.h joins those that
 * compile, and image.h those that read compiled code. */
#ifndef HK_BACKENDS_CUDA_DEVICE_H
#define HK_BACKENDS_CUDA_DEVICE_H

#include <stdatomic.h>

#include "backends/backend.h"
#include "backends/cuda/choice.h"
#include "backends/cuda/driver.h"

enum {
  HK_CUDA_HOPPER = 90,       /* the first architecture with clusters and programmatic launches */
  HK_CUDA_NEWEST_KNOWN = 121 /* the newest architecture that this code knows */
};

typedef struct hk_cuda_device {
  hk_device base;
  const hk_cuda_driver *driver; /* NULL if the device only compiles */
  int driver_version;
  CUcontext
      context; /* may dangle or name a newer context: trust it only after hk_cuda_context_status */
  /* get_context_id(id_argument, &id) is safe to call even if the context has been destroyed. */
  __typeof__(cuCtxGetId) *get_context_id;
  CUcontext id_argument;
  struct hk_cuda_sentinel *sentinel; /* see context.c; NULL for a primary context */
  CUdevice handle;
  bool retains_primary;
  bool wants_ptx;
  bool wants_overlap;     /* see overlap.h */
  bool uses_servers;      /* see server.h */
  int64_t server_timeout; /* milliseconds for one compile; 0 for no limit */
  int capability;         /* 90 for sm_90 */
  char variant;           /* the "a" of sm_90a, or 0; only a target with arch= has one */
  hk_cuda_choice *choices[HK_CUDA_RELEASES];
  int max_threads, max_block[3], max_grid[3], max_shared, processors;
} hk_cuda_device;

static inline hk_cuda_device *hk_cuda_device_of(hk_device *device) {
  return HK_CONTAINER(device, hk_cuda_device, base);
}

/* The state of an hk_function. It has copies of the device's members that a launch needs, to save a
 * chain of loads. */
typedef struct hk_cuda_kernel {
  __typeof__(cuCtxGetId) *get_context_id;
  __typeof__(cuCtxGetCurrent) *get_current;
  __typeof__(cuStreamIsCapturing) *is_capturing;
  __typeof__(cuLaunchKernelEx) *launch;
  CUcontext context, id_argument;
  unsigned long long context_id;
  CUfunction function;
  atomic_uint shared_allowed; /* the dynamic shared memory that the driver accepts now */
  uint8_t block_log2[4][3];   /* the block for launches that name none, by `dims` */
  int max_threads, static_shared;
  atomic_bool allows_large_clusters;
  bool waits_first; /* see overlap.h */
  hk_cuda_device *device;
} hk_cuda_kernel;

typedef struct hk_cuda_module {
  CUmodule handle;
  hk_cuda_kernel kernels[]; /* one for each signature */
} hk_cuda_module;

static inline unsigned hk_cuda_at_least_one(uint32_t size) {
  return size + (size == 0);
}

/* ---- context.c ---- */

/* CUDA_ERROR_CONTEXT_IS_DESTROYED unless the context is still the one that was opened, and
 * CUDA_ERROR_NO_DEVICE if the device only compiles. */
CUresult hk_cuda_context_status(const hk_cuda_device *device);
/* Makes the context current, if it is alive, in the capture mode that lets this thread load, unload
 * and allocate without ruining a capture. After success, pass `out_mode` to hk_cuda_leave. */
CUresult hk_cuda_enter(const hk_cuda_device *device, CUstreamCaptureMode *out_mode);
/* Restores the caller's context and mode. Returns `result`, or else its own failure. */
CUresult hk_cuda_leave(const hk_cuda_device *device, CUstreamCaptureMode mode, CUresult result);
/* If the context was destroyed, tells the library and returns true. Records no failure. */
bool hk_cuda_report_if_lost(hk_cuda_device *device);
/* HK_OK for CUDA_SUCCESS. Otherwise records why `action` failed: a destroyed context is the first
 * cause considered. */
hk_status hk_cuda_check(hk_cuda_device *device, CUresult result, const char *action);

/* For an adopted context that is not a primary one. It must be alive. */
hk_status hk_cuda_sentinel_acquire(hk_cuda_device *device);
void hk_cuda_sentinel_release(hk_cuda_device *device);

/* ---- flags.c ---- */

/* The NVRTC and nvJitLink that can serve the request's architecture and the driver. */
hk_cuda_choice *hk_cuda_choice_for(const hk_cuda_device *device, const hk_request *request);

/* ---- launch.c and launch_attributes.c ---- */

/* As hk_cuda_launch, with these attributes. */
hk_status hk_cuda_launch_with(const hk_function *function, const hk_launch_config *config,
                              void *const *args, CUlaunchAttribute *attributes, unsigned count);
/* Puts the kernel's and the target's names before this thread's message, and returns `status`. */
HK_COLD hk_status hk_cuda_name_failure(const hk_function *function, hk_status status);
HK_COLD hk_status hk_cuda_set_attribute(const hk_cuda_kernel *kernel,
                                        CUfunction_attribute attribute, int value,
                                        const char *action);
/* Lets the kernel use at least `wanted` bytes of dynamic shared memory. */
HK_COLD hk_status hk_cuda_raise_shared_limit(hk_cuda_kernel *kernel, uint32_t wanted);
/* Replaces the failure of a launch with a better message if an attribute caused it; else HK_OK. */
hk_status hk_cuda_diagnose_attributes(const hk_cuda_kernel *kernel, const CUlaunchConfig *launch,
                                      CUresult result);

/* ---- The operations of hk_backend ---- */

hk_status hk_cuda_list_inputs(hk_device *base, const hk_request *request,
                              hk_toolchain_cache *toolchains, hk_inputs *out);
hk_status hk_cuda_compile(hk_device *base, const hk_request *request, hk_build *out);

hk_status hk_cuda_load(hk_device *base, const hk_build *build, hk_function *functions,
                       void **out_module);
bool hk_cuda_can_load(hk_device *base, const hk_strings *toolchain, const hk_build *build);
void hk_cuda_unload(hk_device *base, void *module);

hk_launch_fn hk_cuda_launch;
hk_status hk_cuda_launch_extended(const hk_function *function, const hk_launch_config *config,
                                  const hk_extras *extras, void *const *args);

hk_status hk_cuda_describe(const hk_function *function, hk_kernel_info *out);
hk_status hk_cuda_suggest_block(const hk_function *function, uint32_t shared_bytes, uint32_t *out);
hk_status hk_cuda_native(const hk_function *function, void *module, void **out);
hk_status hk_cuda_global(hk_device *base, const hk_build *build, void *module, const char *name,
                         void **out_address, size_t *out_bytes);
/* For a graph's node: gives the sizes that a launch would use, checks them, and raises the kernel's
 * limit of shared memory if need be. */
hk_status hk_cuda_shape(const hk_function *function, const hk_launch_config *config,
                        CUlaunchConfig *out);

extern const struct hk_graph_ops hk_cuda_graphs;
extern const struct hk_timer_ops hk_cuda_timer;
extern const struct hk_state_ops hk_cuda_state;

hk_status hk_cuda_alloc(hk_device *base, size_t bytes, void **out);
void hk_cuda_free(hk_device *base, void *memory);
hk_status hk_cuda_write(hk_device *base, void *to, const void *from, size_t bytes);
hk_status hk_cuda_read(hk_device *base, void *to, const void *from, size_t bytes);
hk_status hk_cuda_sync(hk_device *base);

#endif
