/* Loading cubins, PTX and fatbins into a context, and unloading them. */
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/device.h"
#include "backends/cuda/image.h"
#include "backends/cuda/overlap.h"
#include "base/file.h"
#include "base/strings.h"

/* 256 threads a block let a multiprocessor fill up, and still spread a small grid over many. */
#define PREFERRED_THREADS_LOG2 8
#define WARP_LOG2 5

/* Rows are a warp wide where they can be, so that neighbours in x read neighbouring memory. */
static void choose_blocks(hk_cuda_kernel *kernel) {
  uint8_t all = PREFERRED_THREADS_LOG2;
  while (all > 0 && 1 << all > kernel->max_threads)
    all--;
  uint8_t row = all < WARP_LOG2 ? all : WARP_LOG2, rest = all - row;
  const uint8_t shapes[4][3] = {{all}, {all}, {row, rest}, {row, rest - rest / 2, rest / 2}};
  memcpy(kernel->block_log2, shapes, sizeof shapes);
}

static CUresult load_kernel(hk_cuda_device *device, CUmodule module, const char *symbol,
                            hk_cuda_kernel *out) {
  const hk_cuda_driver *driver = device->driver;
  int shared_allowed = 0;
  CUresult result = driver->module_function(&out->function, module, symbol);
  /* A load waits for running kernels, so one left to the first launch could deadlock with a kernel
   * that waits for this one. Drivers that lack the call load in cuModuleGetFunction. */
  if (!result && driver->function_load)
    result = driver->function_load(out->function);
  if (!result)
    result = driver->function_attribute(&out->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                        out->function);
  if (!result)
    result = driver->function_attribute(&out->static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                        out->function);
  if (!result)
    result = driver->function_attribute(
        &shared_allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, out->function);
  if (result)
    return result;
  out->get_context_id = device->get_context_id;
  out->id_argument = device->id_argument;
  out->get_current = driver->context_current;
  out->is_capturing = driver->stream_is_capturing;
  out->launch = driver->launch;
  out->context = device->context;
  out->context_id = device->base.context_id;
  out->device = device;
  atomic_init(&out->shared_allowed, (unsigned)shared_allowed);
  choose_blocks(out);
  return CUDA_SUCCESS;
}

/* The declarations for a compressed fatbin could not be checked at compile time, but once it is
 * loaded the driver knows the parameters' sizes. It answers CUDA_ERROR_INVALID_VALUE past the last
 * parameter. */
static CUresult check_trusted(const hk_cuda_kernel *kernel, const hk_signature *signature,
                              hk_status *out_status) {
  const hk_cuda_driver *driver = kernel->device->driver;
  for (size_t i = 0; driver->function_param && i <= signature->param_count && !*out_status; i++) {
    size_t offset, size, declared = i < signature->param_count ? signature->params[i].size : 0;
    CUresult result = driver->function_param(kernel->function, i, &offset, &size);
    if (result && result != CUDA_ERROR_INVALID_VALUE)
      return result;
    if ((result ? 0 : size) != declared)
      *out_status = hk_fail(HK_ERROR_SIGNATURE,
                            "parameter %zu of '%s' is declared with %zu bytes, but has %zu in the "
                            "fatbin; make the declaration and the code agree",
                            i + 1, signature->symbol, declared, result ? 0 : size);
  }
  return CUDA_SUCCESS;
}

/* Returns the driver's failures, and puts any other in `out_status`. */
static CUresult load_code(hk_cuda_device *device, const hk_build *build, char *log, size_t log_size,
                          hk_cuda_module *out, hk_status *out_status) {
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(uintptr_t)log_size};
  hk_code_format format = hk_cuda_format_of((hk_cuda_span){build->code.data, build->code.size});
  CUmodule handle;
  CUresult result;
  /* Anything but a cubin may run the driver's own compiler, which writes a cache of files. */
  if (format == HK_FORMAT_CUBIN) {
    result = device->driver->module_load(&handle, build->code.data, 0, NULL, NULL);
  } else {
    hk_write_guard guard;
    hk_write_guard_begin(&guard);
    result =
        device->driver->module_load(&handle, build->code.data, HK_LENGTH(options), options, values);
    hk_write_guard_end(&guard, true);
  }
  if (result)
    return result;
  out->handle = handle;
  bool is_trusted = format == HK_FORMAT_FATBIN;
  for (size_t i = 0; i < build->signature_count && !result && !*out_status; i++) {
    const hk_signature *signature = &build->signatures[i];
    if (signature->problem)
      continue;
    result = load_kernel(device, handle, signature->symbol, &out->kernels[i]);
    if (is_trusted && !result)
      result = check_trusted(&out->kernels[i], signature, out_status);
    else if (is_trusted && result == CUDA_ERROR_NOT_FOUND)
      *out_status = hk_fail(HK_ERROR_SIGNATURE,
                            "the fatbin has no kernel named '%s'; as it is compressed, give a C++ "
                            "kernel's mangled name",
                            signature->symbol);
  }
  return result;
}

/* PTX opens with a comment that holds "release 13.0, V13.0.88". */
static hk_status fail_ptx_version(const hk_cuda_device *device, const char *ptx) {
  const char *release = strstr(ptx, "release ");
  release = release ? release + strlen("release ") : "?";
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "the PTX comes from NVRTC %.*s, but the driver supports only CUDA %d.%d; update "
                 "the driver, install an NVRTC no newer than it, or use form=cubin",
                 (int)strcspn(release, ",\n"), release, device->driver_version / 1000,
                 device->driver_version % 1000 / 10);
}

static hk_status fail_load(hk_cuda_device *device, const hk_build *build, CUresult result,
                           const char *log) {
  bool is_precompiled = !build->generated.size; /* nothing is appended to compiled code */
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && is_precompiled)
    return hk_fail(
        HK_ERROR_UNAVAILABLE,
        "the PTX is newer than the driver, which supports CUDA %d.%d; update the driver, "
        "or pass a cubin%s%s",
        device->driver_version / 1000, device->driver_version % 1000 / 10, *log ? "\n" : "", log);
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    return fail_ptx_version(device, build->code.data);
  hk_status status = hk_cuda_check(device, result, "load the module");
  if (result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_INVALID_PTX &&
      result != CUDA_ERROR_INVALID_IMAGE && result != CUDA_ERROR_INVALID_SOURCE)
    return status;
  if (is_precompiled && status == HK_ERROR_DRIVER)
    return hk_fail(HK_ERROR_COMPILE,
                   "%s; correct the code, and build it for sm_%d and CUDA %d.%d or older%s%s",
                   hk_last_error(), device->capability, device->driver_version / 1000,
                   device->driver_version % 1000 / 10, *log ? "\n" : "", log);
  return hk_fail(status,
                 "%s; the device is sm_%d and its driver supports CUDA %d.%d: check any -arch "
                 "flag, and that NVRTC is no newer than the driver%s%s",
                 hk_last_error(), device->capability, device->driver_version / 1000,
                 device->driver_version % 1000 / 10, *log ? "\n" : "", log);
}

hk_status hk_cuda_load(hk_device *base, const hk_build *build, hk_function *functions,
                       void **out_module) {
  hk_cuda_device *device = hk_cuda_device_of(base);
  hk_cuda_module *module =
      calloc(1, sizeof *module + build->signature_count * sizeof(hk_cuda_kernel));
  if (!module)
    return hk_fail_memory();
  char log[4096] = "";
  hk_status status = HK_OK;
  CUstreamCaptureMode mode;
  CUresult result = hk_cuda_enter(device, &mode);
  if (!result)
    result =
        hk_cuda_leave(device, mode, load_code(device, build, log, sizeof log - 1, module, &status));
  if (result || status) {
    hk_cuda_unload(base, module);
    return status ? status : hk_cuda_reported(result, fail_load(device, build, result, log));
  }
  for (size_t i = 0; i < build->signature_count; i++) {
    if (build->signatures[i].problem)
      continue;
    module->kernels[i].waits_first =
        hk_ends_with(hk_text_string(&build->generated), HK_CUDA_OVERLAP_MARK);
    functions[i].launch = hk_cuda_launch;
    functions[i].state = &module->kernels[i];
  }
  *out_module = module;
  return HK_OK;
}

/* A driver loads the cubins of its whole major release, but PTX only up to its own version. */
bool hk_cuda_can_load(hk_device *base, const hk_strings *toolchain, const hk_build *build) {
  bool is_ptx =
      hk_cuda_format_of((hk_cuda_span){build->code.data, build->code.size}) == HK_FORMAT_PTX;
  for (size_t i = 0; i < toolchain->count; i++) {
    const char *line = toolchain->items[i];
    if (!hk_starts_with(line, "NVRTC ") && !hk_starts_with(line, "nvJitLink "))
      continue;
    char *rest;
    int major = (int)strtol(strchr(line, ' '), &rest, 10);
    int minor = is_ptx && *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    if (1000L * major + 10L * minor > hk_cuda_device_of(base)->driver_version)
      return false;
  }
  return true;
}

/* The driver waits for queued launches. A dead context took its modules with it. */
void hk_cuda_unload(hk_device *base, void *module) {
  hk_cuda_device *device = hk_cuda_device_of(base);
  CUmodule handle = ((hk_cuda_module *)module)->handle;
  free(module);
  if (!handle)
    return;
  CUstreamCaptureMode mode;
  CUresult result = HK_CUDA_RETRY(hk_cuda_enter(device, &mode));
  if (!result)
    result = hk_cuda_leave(device, mode, HK_CUDA_RETRY(device->driver->module_unload(handle)));
  if (result)
    hk_cuda_report_if_lost(device);
}
