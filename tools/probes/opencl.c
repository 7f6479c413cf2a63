/* The OpenCL probe: a layer, which the loader puts between a program and its drivers. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probe.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

/* A process may have two loaders, as pyopencl brings its own. A call does not say which of them
 * made it, so each gets its own functions, which pass the call on to its `next`. */
enum { LOADERS = 2 };
static struct { cl_icd_dispatch next, own; } loaders[LOADERS];

/* ---- Launches ---- */

/* A device's place among those of all platforms, GPUs first; -1 for a sub-device. */
static int index_of(const cl_icd_dispatch *next, cl_device_id device) {
  static const cl_device_type passes[] = {CL_DEVICE_TYPE_GPU,
                                          CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR};
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  int index = 0;
  if (next->clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
    return -1;
  for (size_t pass = 0; pass < HK_LENGTH(passes); pass++) {
    for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
      cl_device_id devices[MAX_DEVICES];
      cl_uint count = 0;
      if (next->clGetDeviceIDs(platforms[i], passes[pass], MAX_DEVICES, devices, &count))
        continue;
      for (cl_uint j = 0; j < count && j < MAX_DEVICES; j++, index++)
        if (devices[j] == device)
          return index;
    }
  }
  return -1;
}

typedef struct device_handle {
  const cl_icd_dispatch *next;
  cl_device_id device;
} device_handle;

static void describe(const void *handle, char *out, size_t size) {
  const cl_icd_dispatch *next = ((const device_handle *)handle)->next;
  cl_device_id device = ((const device_handle *)handle)->device;
  char name[256] = "";
  if (device)
    next->clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
  int index = index_of(next, device);
  if (index < 0)
    snprintf(out, size, "opencl (%s)", *name ? name : "an unknown device");
  else
    snprintf(out, size, "opencl:%d (%s)", index, name);
}

/* The caller frees it; NULL on failure. */
static char *read_long_name(const cl_icd_dispatch *next, cl_kernel kernel) {
  size_t size = 0;
  if (next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size) != CL_SUCCESS)
    return NULL;
  char *name = calloc(1, size + 1);
  if (name)
    next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, name, NULL);
  return name;
}

static cl_int end_launch(const cl_icd_dispatch *next, uint64_t start_ns, cl_command_queue queue,
                         cl_kernel kernel, cl_int result) {
  if (!start_ns)
    return result;
  uint64_t end_ns = hk_clock_now();
  char short_name[256], *long_name = NULL;
  const char *name = NULL;
  cl_device_id device = NULL;
  /* A handle that the driver has refused is not passed to it again. */
  if (result != CL_INVALID_KERNEL && result != CL_INVALID_COMMAND_QUEUE) {
    name = short_name;
    if (next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof short_name, short_name, NULL))
      name = long_name = read_long_name(next, kernel);
    next->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, NULL);
  }
  probe_launch(&(probe_kernel){name, (uintptr_t)device, describe, &(device_handle){next, device}},
               start_ns, end_ns, result == CL_SUCCESS);
  free(long_name);
  return result;
}

/* The parameters that end each command of a queue. */
#define EVENTS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define PASS_EVENTS wait_count, wait_list, event

/* LAUNCH(loader, name, parameters, arguments) */
/* clang-format off */
#define LAUNCHES(LAUNCH, loader) \
  LAUNCH(loader, clEnqueueNDRangeKernel, \
         (cl_command_queue queue, cl_kernel kernel, cl_uint dims, const size_t *offset, \
          const size_t *global, const size_t *local, EVENTS), \
         (queue, kernel, dims, offset, global, local, PASS_EVENTS)) \
  LAUNCH(loader, clEnqueueTask, (cl_command_queue queue, cl_kernel kernel, EVENTS), \
         (queue, kernel, PASS_EVENTS))
/* clang-format on */

#define DEFINE_LAUNCH(loader, function, parameters, arguments)                                     \
  static cl_int own##loader##_##function parameters {                                              \
    const cl_icd_dispatch *next = &loaders[loader].next;                                           \
    uint64_t start_ns = probe_begin();                                                             \
    return end_launch(next, start_ns, queue, kernel, next->function arguments);                    \
  }
LAUNCHES(DEFINE_LAUNCH, 0)
LAUNCHES(DEFINE_LAUNCH, 1)

/* ---- Other calls ---- */

static size_t volume(const size_t *region) {
  return region ? region[0] * region[1] * region[2] : 0;
}

/* CALL(loader, name, result, activity, bytes, is_blocking, parameters, arguments). A flush hands
 * launches to the device, but is no launch, so its time is left to the program. */
/* clang-format off */
#define CALLS(CALL, L) \
  CALL(L, clFinish, cl_int, HK_WAITING, 0, true, (cl_command_queue q), (q)) \
  CALL(L, clWaitForEvents, cl_int, HK_WAITING, 0, true, \
       (cl_uint n, const cl_event *list), (n, list)) \
  CALL(L, clEnqueueReadBuffer, cl_int, HK_COPYING, size, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, size_t at, size_t size, void *to, EVENTS), \
       (q, m, blocks, at, size, to, PASS_EVENTS)) \
  CALL(L, clEnqueueWriteBuffer, cl_int, HK_COPYING, size, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, size_t at, size_t size, const void *from, \
        EVENTS), (q, m, blocks, at, size, from, PASS_EVENTS)) \
  CALL(L, clEnqueueCopyBuffer, cl_int, HK_COPYING, size, false, \
       (cl_command_queue q, cl_mem from, cl_mem to, size_t a, size_t b, size_t size, EVENTS), \
       (q, from, to, a, b, size, PASS_EVENTS)) \
  CALL(L, clEnqueueFillBuffer, cl_int, HK_COPYING, size, false, \
       (cl_command_queue q, cl_mem m, const void *p, size_t n, size_t at, size_t size, EVENTS), \
       (q, m, p, n, at, size, PASS_EVENTS)) \
  CALL(L, clEnqueueReadBufferRect, cl_int, HK_COPYING, volume(region), blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, const size_t *a, const size_t *b, \
        const size_t *region, size_t c, size_t d, size_t e, size_t f, void *to, EVENTS), \
       (q, m, blocks, a, b, region, c, d, e, f, to, PASS_EVENTS)) \
  CALL(L, clEnqueueWriteBufferRect, cl_int, HK_COPYING, volume(region), blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, const size_t *a, const size_t *b, \
        const size_t *region, size_t c, size_t d, size_t e, size_t f, const void *from, EVENTS), \
       (q, m, blocks, a, b, region, c, d, e, f, from, PASS_EVENTS)) \
  CALL(L, clEnqueueCopyBufferRect, cl_int, HK_COPYING, volume(region), false, \
       (cl_command_queue q, cl_mem from, cl_mem to, const size_t *a, const size_t *b, \
        const size_t *region, size_t c, size_t d, size_t e, size_t f, EVENTS), \
       (q, from, to, a, b, region, c, d, e, f, PASS_EVENTS)) \
  CALL(L, clEnqueueReadImage, cl_int, HK_COPYING, 0, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, const size_t *a, const size_t *b, size_t c, \
        size_t d, void *to, EVENTS), (q, m, blocks, a, b, c, d, to, PASS_EVENTS)) \
  CALL(L, clEnqueueWriteImage, cl_int, HK_COPYING, 0, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, const size_t *a, const size_t *b, size_t c, \
        size_t d, const void *from, EVENTS), (q, m, blocks, a, b, c, d, from, PASS_EVENTS)) \
  CALL(L, clEnqueueCopyImage, cl_int, HK_COPYING, 0, false, \
       (cl_command_queue q, cl_mem from, cl_mem to, const size_t *a, const size_t *b, \
        const size_t *c, EVENTS), (q, from, to, a, b, c, PASS_EVENTS)) \
  CALL(L, clEnqueueMapBuffer, void *, HK_COPYING, size, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, cl_map_flags flags, size_t at, size_t size, \
        EVENTS, cl_int *error), (q, m, blocks, flags, at, size, PASS_EVENTS, error)) \
  CALL(L, clEnqueueMapImage, void *, HK_COPYING, 0, blocks, \
       (cl_command_queue q, cl_mem m, cl_bool blocks, cl_map_flags flags, const size_t *a, \
        const size_t *b, size_t *c, size_t *d, EVENTS, cl_int *error), \
       (q, m, blocks, flags, a, b, c, d, PASS_EVENTS, error)) \
  CALL(L, clEnqueueUnmapMemObject, cl_int, HK_COPYING, 0, false, \
       (cl_command_queue q, cl_mem m, void *p, EVENTS), (q, m, p, PASS_EVENTS)) \
  CALL(L, clEnqueueSVMMemcpy, cl_int, HK_COPYING, size, blocks, \
       (cl_command_queue q, cl_bool blocks, void *to, const void *from, size_t size, EVENTS), \
       (q, blocks, to, from, size, PASS_EVENTS)) \
  CALL(L, clEnqueueSVMMap, cl_int, HK_COPYING, size, blocks, \
       (cl_command_queue q, cl_bool blocks, cl_map_flags flags, void *p, size_t size, EVENTS), \
       (q, blocks, flags, p, size, PASS_EVENTS)) \
  CALL(L, clBuildProgram, cl_int, HK_COMPILING, 0, false, \
       (cl_program p, DEVICES, const char *options, NOTIFY), \
       (p, n, devices, options, notify, user)) \
  CALL(L, clCompileProgram, cl_int, HK_COMPILING, 0, false, \
       (cl_program p, DEVICES, const char *options, cl_uint count, const cl_program *headers, \
        const char **names, NOTIFY), \
       (p, n, devices, options, count, headers, names, notify, user)) \
  CALL(L, clLinkProgram, cl_program, HK_COMPILING, 0, false, \
       (cl_context c, DEVICES, const char *options, cl_uint count, const cl_program *inputs, \
        NOTIFY, cl_int *error), (c, n, devices, options, count, inputs, notify, user, error)) \
  CALL(L, clCreateProgramWithBinary, cl_program, HK_COMPILING, 0, false, \
       (cl_context c, DEVICES, const size_t *sizes, const unsigned char **binaries, \
        cl_int *results, cl_int *error), (c, n, devices, sizes, binaries, results, error)) \
  CALL(L, clCreateProgramWithIL, cl_program, HK_COMPILING, 0, false, \
       (cl_context c, const void *il, size_t size, cl_int *error), (c, il, size, error)) \
  /* Some drivers generate code only when they are asked for a program's binary. */ \
  CALL(L, clGetProgramInfo, cl_int, HK_COMPILING, 0, false, \
       (cl_program p, cl_program_info what, size_t size, void *value, size_t *out_size), \
       (p, what, size, value, out_size)) \
  CALL(L, clCreateBuffer, cl_mem, HK_ALLOCATING, size, false, \
       (cl_context c, cl_mem_flags flags, size_t size, void *host, cl_int *error), \
       (c, flags, size, host, error)) \
  CALL(L, clCreateBufferWithProperties, cl_mem, HK_ALLOCATING, size, false, \
       (cl_context c, const cl_mem_properties *p, cl_mem_flags flags, size_t size, void *host, \
        cl_int *error), (c, p, flags, size, host, error)) \
  CALL(L, clCreateImage, cl_mem, HK_ALLOCATING, 0, false, \
       (cl_context c, cl_mem_flags flags, const cl_image_format *format, const cl_image_desc *d, \
        void *host, cl_int *error), (c, flags, format, d, host, error)) \
  CALL(L, clSVMAlloc, void *, HK_ALLOCATING, size, false, \
       (cl_context c, cl_svm_mem_flags flags, size_t size, cl_uint alignment), \
       (c, flags, size, alignment))
/* clang-format on */

#define DEVICES cl_uint n, const cl_device_id *devices
#define NOTIFY void(CL_CALLBACK * notify)(cl_program, void *), void *user

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
#define DEFINE(loader, function, result, what, size, blocks, parameters, arguments)                \
  static result own##loader##_##function parameters {                                              \
    static probe_function counted = {.name = #function, .activity = (what)};                       \
    hk_call call = {.start_ns = probe_begin(), .bytes = (size), .is_blocking = (blocks)};          \
    result returned = loaders[loader].next.function arguments;                                     \
    if (call.start_ns) {                                                                           \
      call.end_ns = hk_clock_now();                                                                \
      probe_call(&counted, &call);                                                                 \
    }                                                                                              \
    return returned;                                                                               \
  }
CALLS(DEFINE, 0)
CALLS(DEFINE, 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- What the loader calls ---- */

PROBE_EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                   void *param_value, size_t *param_value_size_ret) {
  static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
    return CL_INVALID_VALUE;
  if (param_value)
    memcpy(param_value, &version, sizeof version);
  if (param_value_size_ret)
    *param_value_size_ret = sizeof version;
  return CL_SUCCESS;
}

#define INSTALL(loader, function, ...)                                                             \
  loaders[loader].own.function = loaders[loader].next.function ? own##loader##_##function : NULL;

static bool is_profiling;

static void start(void) {
  is_profiling = probe_start("opencl");
}

PROBE_EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                                cl_uint *num_entries_ret,
                                const cl_icd_dispatch **layer_dispatch_ret) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static atomic_size_t loader_count;
  if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret)
    return CL_INVALID_VALUE;
  pthread_once(&once, start);
  size_t loader = loader_count++;
  if (loader >= LOADERS) {
    probe_note("A process started more than two OpenCL loaders, and only the calls through the "
               "first two are seen.");
    return CL_INVALID_OPERATION;
  }
  size_t known = sizeof *target_dispatch / sizeof(void *),
         count = num_entries < known ? num_entries : known;
  memcpy(&loaders[loader].next, target_dispatch, count * sizeof(void *));
  loaders[loader].own = loaders[loader].next;
  if (is_profiling && loader == 0) {
    LAUNCHES(INSTALL, 0)
    CALLS(INSTALL, 0)
  } else if (is_profiling) {
    LAUNCHES(INSTALL, 1)
    CALLS(INSTALL, 1)
  }
  *num_entries_ret = (cl_uint)count;
  *layer_dispatch_ret = &loaders[loader].own;
  return CL_SUCCESS;
}

/* Newer loaders, such as ocl-icd 2.3.5, reject a layer without the next two. */

PROBE_EXPORT cl_int clInitLayerWithProperties(cl_uint num_entries,
                                              const cl_icd_dispatch *target_dispatch,
                                              cl_uint *num_entries_ret,
                                              const cl_icd_dispatch **layer_dispatch_ret,
                                              const cl_ulong *properties) {
  (void)properties;
  return clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}

PROBE_EXPORT cl_int clDeinitLayer(void) {
  return CL_SUCCESS;
}
