/* The CUDA driver, opened with dlopen when first needed and never closed. */
#ifndef HK_BACKENDS_CUDA_DRIVER_H
#define HK_BACKENDS_CUDA_DRIVER_H

#include <cuda.h>

#include "base/error.h"

/* All are in CUDA 12.0. Each is named by its exported version, because the plain names of cuda.h
 * are macros whose meaning changes between toolkits. */
#define HK_CUDA_DRIVER_SYMBOLS(X)                                                                  \
  X(init, cuInit)                                                                                  \
  X(get_version, cuDriverGetVersion)                                                               \
  X(error_name, cuGetErrorName)                                                                    \
  X(error_string, cuGetErrorString)                                                                \
  X(device_count, cuDeviceGetCount)                                                                \
  X(device_get, cuDeviceGet)                                                                       \
  X(device_name, cuDeviceGetName)                                                                  \
  X(device_attribute, cuDeviceGetAttribute)                                                        \
  X(primary_retain, cuDevicePrimaryCtxRetain)                                                      \
  X(primary_release, cuDevicePrimaryCtxRelease_v2)                                                 \
  X(primary_state, cuDevicePrimaryCtxGetState)                                                     \
  X(context_id, cuCtxGetId)                                                                        \
  X(context_current, cuCtxGetCurrent)                                                              \
  X(context_device, cuCtxGetDevice)                                                                \
  X(context_push, cuCtxPushCurrent_v2)                                                             \
  X(context_pop, cuCtxPopCurrent_v2)                                                               \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode)                                      \
  X(module_load, cuModuleLoadDataEx)                                                               \
  X(module_unload, cuModuleUnload)                                                                 \
  X(module_function, cuModuleGetFunction)                                                          \
  X(module_global, cuModuleGetGlobal_v2)                                                           \
  X(best_block, cuOccupancyMaxPotentialBlockSize)                                                  \
  X(resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor)                                  \
  X(function_attribute, cuFuncGetAttribute)                                                        \
  X(function_set_attribute, cuFuncSetAttribute)                                                    \
  X(stream_is_capturing, cuStreamIsCapturing)                                                      \
  X(launch, cuLaunchKernelEx)                                                                      \
  X(graph_create, cuGraphCreate)                                                                   \
  X(graph_add_kernel, cuGraphAddKernelNode_v2)                                                     \
  X(graph_set_attribute, cuGraphKernelNodeSetAttribute)                                            \
  X(graph_instantiate, cuGraphInstantiateWithFlags)                                                \
  X(graph_set_kernel, cuGraphExecKernelNodeSetParams_v2)                                           \
  X(graph_launch, cuGraphLaunch)                                                                   \
  X(graph_exec_destroy, cuGraphExecDestroy)                                                        \
  X(graph_destroy, cuGraphDestroy)                                                                 \
  X(stream_context, cuStreamGetCtx)                                                                \
  X(stream_priority, cuStreamGetPriority)                                                          \
  X(memory_alloc, cuMemAlloc_v2)                                                                   \
  X(memory_free, cuMemFree_v2)                                                                     \
  X(copy_to_device, cuMemcpyHtoD_v2)                                                               \
  X(copy_to_host, cuMemcpyDtoH_v2)                                                                 \
  X(queue_copy_to_host, cuMemcpyDtoHAsync_v2)                                                      \
  X(stream_create, cuStreamCreate)                                                                 \
  X(stream_destroy, cuStreamDestroy_v2)                                                            \
  X(stream_sync, cuStreamSynchronize)

/* Some toolkits lack these, or give their names to later versions. */
typedef CUresult hk_cuda_load_fn(CUfunction function);
typedef CUresult hk_cuda_param_fn(CUfunction function, size_t index, size_t *out_offset,
                                  size_t *out_size);
typedef CUresult hk_cuda_elapsed_fn(float *out_milliseconds, CUevent start, CUevent end);
typedef struct hk_cuda_edge {
  unsigned char from_port, to_port, type, reserved[5];
} hk_cuda_edge;
typedef CUresult hk_cuda_edges_fn(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                  const hk_cuda_edge *edges, size_t count);

/* These are NULL if the driver lacks them. The first two came with CUDA 12.4, and kinds of edges
 * with 12.3. Only the sentinels of context.c need the third, and only the profiler needs events. */
#define HK_CUDA_OPTIONAL_SYMBOLS(X)                                                                \
  X(function_load, "cuFuncLoad", hk_cuda_load_fn)                                                  \
  X(export_table, "cuGetExportTable", __typeof__(cuGetExportTable))                                \
  X(function_param, "cuFuncGetParamInfo", hk_cuda_param_fn)                                        \
  X(graph_add_edges, "cuGraphAddDependencies_v2", hk_cuda_edges_fn)                                \
  X(pointer_attribute, "cuPointerGetAttribute", __typeof__(cuPointerGetAttribute))                 \
  X(event_create, "cuEventCreate", __typeof__(cuEventCreate))                                      \
  X(event_record, "cuEventRecord", __typeof__(cuEventRecord))                                      \
  X(event_destroy, "cuEventDestroy_v2", __typeof__(cuEventDestroy_v2))                             \
  X(event_time, "cuEventElapsedTime", hk_cuda_elapsed_fn)

typedef struct hk_cuda_driver {
/* NOLINTBEGIN(bugprone-macro-parentheses): `field` is a declarator */
#define HK_CUDA_FIELD(field, symbol) __typeof__(symbol) *field;
#define HK_CUDA_OPTIONAL_FIELD(field, name, type) type *field;
  /* NOLINTEND(bugprone-macro-parentheses) */
  HK_CUDA_DRIVER_SYMBOLS(HK_CUDA_FIELD)
  HK_CUDA_OPTIONAL_SYMBOLS(HK_CUDA_OPTIONAL_FIELD)
} hk_cuda_driver;

/* For a call that frees or restores something, whose failure the caller could not repair. Only a
 * lack of memory is transient, and a call that reports it has done nothing, so it is retried. */
#define HK_CUDA_RETRY(call)                                                                        \
  __extension__({                                                                                  \
    CUresult answer_;                                                                              \
    for (int tries_ = 3; (answer_ = (call)) == CUDA_ERROR_OUT_OF_MEMORY && --tries_;)              \
      continue;                                                                                    \
    answer_;                                                                                       \
  })

/* bypass.c: changes the functions that launch, if the profiler's probe will be loaded. */
void hk_cuda_bypass_probe(void *library, hk_cuda_driver *driver);

/* Gives the initialised driver and its version, such as 12040. Failures are not remembered. */
hk_status hk_cuda_driver_open(int *out_version, const hk_cuda_driver **out);

/* Records that `action` failed, in the driver's words, and returns the status that fits. */
HK_COLD hk_status hk_cuda_fail(const hk_cuda_driver *driver, CUresult result, const char *action);

/* For a failure that was just recorded in other words: notes the driver's result, which
 * hk_last_driver_code then gives, and returns `status`. Does nothing for HK_OK. */
static inline hk_status hk_cuda_reported(CUresult result, hk_status status) {
  if (status && result)
    hk_error_set_driver_code((int)result);
  return status;
}

#endif
