/* The CUDA probe: an injection, which the driver starts in cuInit. CUPTI then calls it round the
 * driver's functions. The runtime API and NVIDIA's libraries go through those too. */
#include "cuda_cupti.h"

#ifdef PROBE_HAS_CUPTI

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/strings.h"
#include "cuda_bypass.h"
#include "probe.h"

/* What a function's parameters are like. */
typedef enum shape {
  PLAIN,
  LAUNCH,
  LAUNCH_EX,
  GRAPH,
  COPY,
  COPY_2D,
  COPY_3D,
  ALLOCATE,
  BEGIN_CAPTURE,
  END_CAPTURE
} shape;

/* The first rule that matches a function's name applies. Matching by name takes in the variants for
 * per-thread streams, and the functions of later drivers. */
static const struct rule {
  const char *patterns;
  hk_activity activity;
  shape shape;
} rules[] = {
    {"cuLaunchKernel cuLaunchKernel_ptsz cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz",
     HK_LAUNCHING, LAUNCH},
    {"cuLaunchKernelEx cuLaunchKernelEx_ptsz", HK_LAUNCHING, LAUNCH_EX},
    {"cuGraphLaunch*", HK_LAUNCHING, GRAPH},
    {"cuCtxSynchronize* cuStreamSynchronize* cuEventSynchronize*", HK_WAITING, PLAIN},
    {"cuMemcpy cuMemcpy_ptds cuMemcpyAsync* cuMemcpyHtoD_v2* cuMemcpyDtoH_v2* cuMemcpyDtoD_v2* "
     "cuMemcpyHtoDAsync_v2* cuMemcpyDtoHAsync_v2* cuMemcpyDtoDAsync_v2*",
     HK_COPYING, COPY},
    {"cuMemcpy2D_v2* cuMemcpy2DUnaligned_v2* cuMemcpy2DAsync_v2*", HK_COPYING, COPY_2D},
    {"cuMemcpy3D_v2* cuMemcpy3DAsync_v2*", HK_COPYING, COPY_3D},
    {"cuMemcpy* cuMemset*", HK_COPYING, PLAIN},
    {"cuModuleLoad* cuModuleGetFunction cuModuleUnload cuLibraryLoad* cuLibraryGetModule "
     "cuLibraryGetKernel cuKernelGetFunction cuFuncLoad cuLinkAdd* cuLinkComplete "
     "cuGraphInstantiate* cuGraphUpload*",
     HK_COMPILING, PLAIN},
    {"cuMemAlloc_v2 cuMemAllocHost_v2 cuMemAllocManaged cuMemAllocAsync* cuMemAllocFromPoolAsync* "
     "cuMemHostAlloc cuMemCreate",
     HK_ALLOCATING, ALLOCATE},
    {"cuMemAlloc* cuMemFree* cuMemHostRegister* cuMemHostUnregister cuMemMap cuMemUnmap "
     "cuMemRelease cuCtxCreate* cuDevicePrimaryCtxRetain",
     HK_ALLOCATING, PLAIN},
    {"cuStreamBeginCapture*", HK_COMPILING, BEGIN_CAPTURE},
    {"cuStreamEndCapture*", HK_COMPILING, END_CAPTURE}};

typedef struct function {
  probe_function counted;
  shape shape;
  bool is_blocking, has_own_stream; /* its NULL stream is the thread's own */
} function;

static function functions[CUPTI_MAX_FUNCTIONS];
static atomic_long captures; /* that are under way */

static struct {
  __typeof__(cuCtxGetDevice) *device_of_context;
  __typeof__(cuDeviceGetName) *name_of_device;
  __typeof__(cuStreamIsCapturing) *is_capturing;
} driver;

static void describe(const void *unused, char *out, size_t size) {
  (void)unused;
  CUdevice device;
  char name[256] = "";
  if (driver.device_of_context && driver.device_of_context(&device) == CUDA_SUCCESS &&
      driver.name_of_device && driver.name_of_device(name, sizeof name - 1, device) == CUDA_SUCCESS)
    snprintf(out, size, "cuda:%d (%s)", device, name);
  else
    snprintf(out, size, "cuda");
}

/* Such a launch runs nothing: it adds a node to a graph. */
static bool is_captured(const function *f, const void *parameters) {
  if (HK_LIKELY(!atomic_load_explicit(&captures, memory_order_relaxed)) || !driver.is_capturing)
    return false;
  CUstream stream = f->shape == LAUNCH
                        ? ((const cuLaunchKernel_params *)parameters)->hStream
                        : ((const cuLaunchKernelEx_params *)parameters)->config->hStream;
  if (!stream && f->has_own_stream)
    stream = CU_STREAM_PER_THREAD;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return stream && stream != CU_STREAM_LEGACY &&
         driver.is_capturing(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* The functions of one shape begin with parameters of the same sizes. */
static uint64_t bytes_of(shape of, const void *parameters) {
  if (of == COPY)
    return ((const cuMemcpy_params *)parameters)->ByteCount;
  if (of == ALLOCATE)
    return ((const cuMemAlloc_v2_params *)parameters)->bytesize;
  if (of == COPY_2D) {
    const CUDA_MEMCPY2D *copy = ((const cuMemcpy2D_v2_params *)parameters)->pCopy;
    return copy->WidthInBytes * copy->Height;
  }
  if (of == COPY_3D) {
    const CUDA_MEMCPY3D *copy = ((const cuMemcpy3D_v2_params *)parameters)->pCopy;
    return copy->WidthInBytes * copy->Height * copy->Depth;
  }
  return 0;
}

static void end_call(function *f, const CUpti_CallbackData *data, hk_call call, bool succeeded) {
  static probe_function captured = {.name = "cuLaunchKernel, captured", .activity = HK_COMPILING};
  if (f->shape != LAUNCH && f->shape != LAUNCH_EX) {
    call.bytes = succeeded ? bytes_of(f->shape, data->functionParams) : 0;
    call.is_blocking = f->is_blocking;
    probe_call(&f->counted, &call);
  } else if (succeeded && is_captured(f, data->functionParams)) {
    probe_call(&captured, &call);
  } else {
    probe_launch(&(probe_kernel){data->symbolName, data->contextUid, describe, NULL}, call.start_ns,
                 call.end_ns, succeeded);
  }
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *argument) {
  (void)unused;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
    bypass_end();
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CUPTI_MAX_FUNCTIONS ||
      !functions[id].counted.name)
    return;
  const CUpti_CallbackData *data = argument;
  if (data->callbackSite == CUPTI_API_ENTER) {
    *data->correlationData = probe_begin();
    return;
  }
  function *f = &functions[id];
  uint64_t start_ns = *data->correlationData;
  bool succeeded = *(const CUresult *)data->functionReturnValue == CUDA_SUCCESS;
  if (start_ns)
    end_call(f, data, (hk_call){.start_ns = start_ns, .end_ns = hk_clock_now()}, succeeded);
  bypass_note_call(id, !start_ns);
  /* A count that stays too high only costs a question for each launch. */
  if (succeeded && (f->shape == BEGIN_CAPTURE || f->shape == END_CAPTURE))
    captures += f->shape == BEGIN_CAPTURE ? 1 : -1;
}

/* False if the function is of no interest. Its variants share the row of its plain name. */
static bool classify(const char *name, function *out) {
  static char names[CUPTI_MAX_FUNCTIONS * 8];
  static size_t used;
  const struct rule *rule = rules;
  while (rule < rules + HK_LENGTH(rules) && !hk_word_matches(name, rule->patterns))
    rule++;
  size_t length = strcspn(name, "_");
  if (rule == rules + HK_LENGTH(rules) || used + length >= sizeof names)
    return false;
  out->counted.name = memcpy(names + used, name, length);
  used += length + 1;
  out->counted.activity = rule->activity;
  out->shape = rule->shape;
  out->has_own_stream = hk_ends_with(name, "_ptsz");
  out->is_blocking = hk_word_matches(out->counted.name, "cuMemcpyDtoH cuMemcpyAtoH");
  return true;
}

static void watch_functions(const cupti *c) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (library) {
    driver.device_of_context =
        (__typeof__(driver.device_of_context))dlsym(library, "cuCtxGetDevice");
    driver.name_of_device = (__typeof__(driver.name_of_device))dlsym(library, "cuDeviceGetName");
    driver.is_capturing = (__typeof__(driver.is_capturing))dlsym(library, "cuStreamIsCapturing");
  }
  bypass_start(c);
  size_t refused = 0;
  for (uint32_t id = 1; id < CUPTI_MAX_FUNCTIONS; id++) {
    const char *name = NULL;
    if (c->name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS && name &&
        classify(name, &functions[id]))
      refused += c->enable(1, c->subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) != CUPTI_SUCCESS;
  }
  if (refused)
    probe_note(
        "CUPTI refused to report %zu of the driver's functions, so their calls are not seen.",
        refused);
}

/* The user's injection starts first, so it gets CUPTI if it wants it. */
static void start_next_injection(bool may_note) {
  const char *path = secure_getenv(HK_NEXT_INJECTION_VARIABLE);
  if (!path || !*path)
    return;
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
  if (initialize)
    initialize();
  else if (may_note)
    probe_note("The injection that " HK_INJECTION_VARIABLE " named did not start: %s", dlerror());
}

PROBE_EXPORT int InitializeInjection(void);

int InitializeInjection(void) {
  static atomic_flag is_started = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_started))
    return 1;
  bool is_profiling = probe_start("cuda");
  start_next_injection(is_profiling);
  cupti c;
  if (is_profiling && cupti_subscribe(on_call, &c))
    watch_functions(&c);
  return 1;
}

#endif
