/* A user's own tool, which is both a CUDA injection and an OpenCL layer. It prints what it sees. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void ignore(void) {}

/* With TOOL_TAKES_CUPTI set, it subscribes to CUPTI. */
int InitializeInjection(void) {
  puts("the injection started");
  void *cupti = getenv("TOOL_TAKES_CUPTI") ? dlopen("libcupti.so.13", RTLD_NOW) : NULL, *handle;
  int (*subscribe)(void **, void (*)(void), void *) = cupti ? dlsym(cupti, "cuptiSubscribe") : NULL;
  if (subscribe && subscribe(&handle, ignore, NULL) == 0)
    puts("the injection has CUPTI");
  return 1;
}

#if HK_WITH_OPENCL && __has_include(<CL/cl_layer.h>)

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

static cl_icd_dispatch next, own;

static cl_int finish(cl_command_queue queue) {
  puts("the layer saw clFinish");
  return next.clFinish(queue);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret) {
  (void)param_value_size_ret;
  if (param_name != CL_LAYER_API_VERSION || param_value_size < sizeof(cl_layer_api_version))
    return CL_INVALID_VALUE;
  *(cl_layer_api_version *)param_value = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret) {
  size_t known = sizeof next / sizeof(void *), count = num_entries < known ? num_entries : known;
  memcpy(&next, target_dispatch, count * sizeof(void *));
  own = next;
  own.clFinish = finish;
  *num_entries_ret = (cl_uint)count;
  *layer_dispatch_ret = &own;
  return CL_SUCCESS;
}

#endif
