/* A stand-in for libcupti.so, on top of the driver's double. It has one subscriber, and calls it
 * round the functions that are enabled, as CUPTI does. Variables steer it:
 *
 *   DOUBLE_DELAY=FUNCTION=MICROSECONDS   each call of that function takes so much longer
 *   DOUBLE_SYMBOL=TEXT                   every kernel has that symbol
 *   DOUBLE_REFUSAL=NUMBER                subscribing fails with that result
 *   DOUBLE_CALLS=FILE                    gets the number of calls that were reported, at the exit
 */
#if __has_include(<cupti.h>)

#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cuda/double/control.h"

#define NAME(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {NAME(cuLaunchKernel),
                                                                NAME(cuLaunchKernelEx),
                                                                NAME(cuGraphLaunch),
                                                                NAME(cuLaunchKernelEx_ptsz),
                                                                NAME(cuGraphLaunch_ptsz),
                                                                NAME(cuCtxSynchronize),
                                                                NAME(cuStreamSynchronize),
                                                                NAME(cuMemcpyHtoD_v2),
                                                                NAME(cuMemcpyDtoH_v2),
                                                                NAME(cuMemcpyDtoHAsync_v2),
                                                                NAME(cuMemAlloc_v2),
                                                                NAME(cuMemFree_v2),
                                                                NAME(cuModuleLoadData),
                                                                NAME(cuModuleLoadDataEx),
                                                                NAME(cuModuleGetFunction),
                                                                NAME(cuGraphInstantiateWithFlags),
                                                                NAME(cuStreamBeginCapture_v2),
                                                                NAME(cuStreamEndCapture),
                                                                NAME(cuDevicePrimaryCtxRetain),
                                                                NAME(cuCtxGetDevice)};

static CUpti_CallbackFunc listener;
static void *listener_data;
static uint32_t enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
static size_t enabled_count;
static _Atomic long calls;

#define RUNTIME_LAUNCH CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_ptsz_v11060
static bool watches_runtime;

void double_call_runtime(void) {
  if (watches_runtime)
    listener(listener_data, CUPTI_CB_DOMAIN_RUNTIME_API, RUNTIME_LAUNCH,
             &(CUpti_CallbackData){.callbackSite = CUPTI_API_ENTER});
}

__attribute__((destructor)) static void write_calls(void) {
  FILE *file = getenv("DOUBLE_CALLS") ? fopen(getenv("DOUBLE_CALLS"), "w") : NULL;
  if (file) {
    fprintf(file, "%ld\n", (long)calls);
    fclose(file);
  }
}

static long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void delay(const char *function) {
  const char *wanted = getenv("DOUBLE_DELAY");
  size_t length = strlen(function);
  if (!wanted || strncmp(wanted, function, length) != 0 || wanted[length] != '=')
    return;
  const long microseconds = strtol(wanted + length + 1, NULL, 10), end = now_us() + microseconds;
  if (microseconds >= 100) /* a shorter sleep would last far too long */
    usleep((useconds_t)microseconds);
  while (now_us() < end) {
  }
}

static void trace(double_call *call, bool has_returned) {
  size_t at = 0;
  while (at < enabled_count && strcmp(names[enabled[at]], call->function) != 0)
    at++;
  if (at == enabled_count)
    return;
  uint32_t id = enabled[at];
  const CUlaunchConfig config = {.hStream = call->stream};
  const void *launch = &(cuLaunchKernel_params){.hStream = call->stream};
  const void *extended = &(cuLaunchKernelEx_params){.config = &config};
  const void *allocation = &(cuMemAlloc_v2_params){.bytesize = call->bytes};
  const void *copy = &(cuMemcpyDtoHAsync_v2_params){.ByteCount = call->bytes};
  const char *symbol = getenv("DOUBLE_SYMBOL");
  CUpti_CallbackData data = {.callbackSite = has_returned ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                             .functionName = call->function,
                             .functionParams = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel ? launch
                                               : strstr(call->function, "KernelEx") ? extended
                                               : id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2
                                                   ? allocation
                                                   : copy,
                             .functionReturnValue = has_returned ? &call->result : NULL,
                             .symbolName = call->kernel && symbol ? symbol : call->kernel,
                             .contextUid = 1,
                             .correlationData = &call->correlation};
  calls += has_returned;
  if (has_returned)
    delay(call->function);
  listener(listener_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata) {
  const char *refusal = getenv("DOUBLE_REFUSAL");
  if (refusal)
    return (CUptiResult)strtol(refusal, NULL, 10);
  if (listener)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  double_tracer_fn **tracer = driver ? dlsym(driver, "double_tracer") : NULL;
  if (!tracer)
    return CUPTI_ERROR_NOT_INITIALIZED;
  *tracer = trace;
  listener = callback;
  listener_data = userdata;
  *subscriber = (CUpti_SubscriberHandle)&listener;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name) {
  *name = "cudaLaunchKernelExC_ptsz_v11060";
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && cbid == RUNTIME_LAUNCH)
    return CUPTI_SUCCESS;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE || !names[cbid])
    return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names[cbid];
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  const char *name;
  if (subscriber != (CUpti_SubscriberHandle)&listener || cuptiGetCallbackName(domain, cbid, &name))
    return CUPTI_ERROR_INVALID_PARAMETER;
  size_t at = 0;
  while (at < enabled_count && enabled[at] != cbid)
    at++;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
    watches_runtime = enable;
  else if (enable && at == enabled_count)
    enabled[enabled_count++] = cbid;
  else if (!enable && at < enabled_count)
    enabled[at] = enabled[--enabled_count];
  return CUPTI_SUCCESS;
}

#endif
