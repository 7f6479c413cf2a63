/* Modules, their functions, and launches. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/double/double.h"

/* The number that follows `word` in the function's symbol, or 0. */
static int number_after(const object *function, const char *word) {
  const char *found = strstr(function->bytes, word);
  return found ? (int)strtol(found + strlen(word), NULL, 10) : 0;
}

static CUresult load(CUmodule *out, const void *image) {
  object *context;
  CUresult result = double_current(&context);
  if (result)
    return double_misuse(result, "loaded a module with no live context current");
  object *module = double_create(MODULE, context);
  if (!module)
    return CUDA_ERROR_OUT_OF_MEMORY;
  result = double_read_image(image, module);
  if (result) {
    double_destroy(module);
    return result;
  }
  int stores = 0;
  for (object *f = module->as_module.functions; f; f = f->as_function.sibling)
    if (strncmp(f->bytes, DOUBLE_STORES, strlen(DOUBLE_STORES)) == 0)
      stores = number_after(f, DOUBLE_STORES);
  for (object *f = module->as_module.functions; f; f = f->as_function.sibling) {
    f->as_function.dynamic_shared = DEFAULT_SHARED_BYTES - f->as_function.static_shared;
    int yields = number_after(f, DOUBLE_YIELDS);
    f->as_function.stores = yields ? yields : stores;
  }
  double_control.stalls += double_finish_work();
  double_control.loads++;
  *out = (CUmodule)module;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  LOCKED(load(module, image));
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned numOptions,
                            CUjit_option *options, void **optionValues) {
  LOCKED(numOptions && !(options && optionValues) ? CUDA_ERROR_INVALID_VALUE : load(module, image));
}

static CUresult unload(object *module) {
  object *context;
  if (!double_is(module, MODULE))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "unloaded a dead module");
  if (double_current(&context) || context != module->context)
    return double_misuse(CUDA_ERROR_INVALID_CONTEXT, "unloaded another context's module");
  double_control.stalls += double_finish_work();
  double_control.unloads++;
  double_destroy(module);
  return double_disturb_captures();
}

CUresult cuModuleUnload(CUmodule hmod) {
  LOCKED(unload((object *)hmod));
}

static CUresult find(CUfunction *out, const object *module, const char *name) {
  if (!double_is(module, MODULE))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "searched a dead module");
  for (object *f = module->as_module.functions; f; f = f->as_function.sibling)
    if (strcmp(f->bytes, name) == 0) {
      *out = (CUfunction)f;
      return CUDA_SUCCESS;
    }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
  LOCKED(find(hfunc, (object *)hmod, name));
}

static CUresult refuse_dead_function(void) {
  return double_misuse(CUDA_ERROR_INVALID_HANDLE, "used a dead function");
}

static CUresult finish_loading(object *function) {
  function->as_function.is_loaded = true;
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  LOCKED(double_is(function, FUNCTION) ? finish_loading((object *)function)
                                       : refuse_dead_function());
}

static CUresult get_attribute(int *out, CUfunction_attribute attribute, const object *function) {
  if (!double_is(function, FUNCTION))
    return refuse_dead_function();
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    *out = function->as_function.max_threads;
  else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    *out = function->as_function.static_shared;
  else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    *out = function->as_function.dynamic_shared;
  else if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
    *out = DOUBLE_REGISTERS;
  else if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
    *out = 0;
  else
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "a function attribute that the double lacks");
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
  LOCKED(get_attribute(pi, attrib, (object *)hfunc));
}

static CUresult set_attribute(object *function, CUfunction_attribute attribute, int value) {
  if (!double_is(function, FUNCTION))
    return refuse_dead_function();
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    function->as_function.allows_large_clusters = value;
    return CUDA_SUCCESS;
  }
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "a function attribute that the double lacks");
  if (value > double_shared_limit(function->context->as_context.device) -
                  function->as_function.static_shared)
    return CUDA_ERROR_INVALID_VALUE;
  bool lowered = value < function->as_function.dynamic_shared;
  function->as_function.dynamic_shared = value;
  return lowered ? double_misuse(CUDA_SUCCESS, "lowered the shared memory limit") : CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
  LOCKED(set_attribute((object *)hfunc, attrib, value));
}

bool double_fits(const double_launch *launch, const object *function) {
  static const unsigned max_grid[] = {INT32_MAX, 65535, 65535}, max_block[] = {1024, 1024, 64};
  for (int i = 0; i < 3; i++)
    if (launch->grid[i] - 1 >= max_grid[i] || launch->block[i] - 1 >= max_block[i])
      return false;
  return launch->block[0] * launch->block[1] * launch->block[2] <=
             (unsigned)function->as_function.max_threads &&
         launch->shared_bytes <= (unsigned)function->as_function.dynamic_shared;
}

static CUresult run(double_launch *launch, object *function, void **params) {
  if (!double_is(function, FUNCTION))
    return refuse_dead_function();
  object *stream, *context;
  CUresult result = double_find_stream(launch->stream, &stream, &context);
  if (result || context != function->context)
    return result ? result : CUDA_ERROR_INVALID_HANDLE;
  if (!double_fits(launch, function))
    return CUDA_ERROR_INVALID_VALUE;
  if ((result = double_check_attributes(launch, function)))
    return result;
  if (stream && stream->as_stream.capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

  double_control.lazy_loads += !function->as_function.is_loaded;
  function->as_function.is_loaded = true;
  size_t length = strnlen(function->bytes, sizeof launch->name - 1);
  memcpy(launch->name, function->bytes, length);
  launch->device = context->as_context.device;
  launch->from_ptx = function->as_function.module->as_module.is_ptx;
  launch->architecture = function->as_function.module->as_module.architecture;
  if (params && double_control.settings.argument_bytes)
    memcpy(launch->argument, params[0], (size_t)double_control.settings.argument_bytes);
  double_control.last = *launch;
  double_control.launches++;
  if (double_control.settings.launch_delay_us)
    usleep((useconds_t)double_control.settings.launch_delay_us);
  double_leave_trail(double_digest(launch, function, params));
  return double_submit(stream, function, params);
}

static const char *symbol_of(CUfunction function) {
  return double_is(function, FUNCTION) ? ((object *)function)->bytes : NULL;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
  double_launch launch = {.grid = {gridDimX, gridDimY, gridDimZ},
                          .block = {blockDimX, blockDimY, blockDimZ},
                          .shared_bytes = sharedMemBytes,
                          .stream = hStream};
  TRACED(kernelParams && extra ? CUDA_ERROR_INVALID_VALUE : run(&launch, (object *)f, kernelParams),
         .kernel = symbol_of(f), .stream = launch.stream);
}

static CUresult run_extended(const CUlaunchConfig *config, CUstream stream, CUfunction f,
                             void **params, void **extra) {
  double_launch launch = {.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                          .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                          .shared_bytes = config->sharedMemBytes,
                          .stream = stream,
                          .attribute_count = config->numAttrs};
  if (config->numAttrs > sizeof launch.attributes / sizeof *launch.attributes)
    return CUDA_ERROR_NOT_SUPPORTED;
  for (unsigned i = 0; i < config->numAttrs; i++)
    launch.attributes[i] = config->attrs[i];
  return params && extra ? CUDA_ERROR_INVALID_VALUE : run(&launch, (object *)f, params);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra) {
  TRACED(run_extended(config, config->hStream, f, kernelParams, extra), .kernel = symbol_of(f),
         .stream = config->hStream);
}

__typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                               void **extra) {
  CUstream stream = config->hStream ? config->hStream : CU_STREAM_PER_THREAD;
  TRACED(run_extended(config, stream, f, kernelParams, extra), .kernel = symbol_of(f),
         .stream = config->hStream);
}
