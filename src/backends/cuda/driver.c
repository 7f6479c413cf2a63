#include "backends/cuda/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "backends/cuda/library.h"
#include "base/symbols.h"
#include "sync/lock.h"

#define OLDEST_VERSION 12000
#define INSTALL "install the NVIDIA driver, release 525 (CUDA 12.0) or later"

#define SYMBOL(field, symbol) {#symbol, offsetof(hk_cuda_driver, field), false},
#define OPTIONAL_SYMBOL(field, name, type) {name, offsetof(hk_cuda_driver, field), true},
static const hk_symbol symbols[] = {HK_CUDA_OPTIONAL_SYMBOLS(OPTIONAL_SYMBOL)
                                        HK_CUDA_DRIVER_SYMBOLS(SYMBOL)};

static void *_Atomic loaded;

static hk_status load(const void *unused, void *out) {
  (void)unused;
  void *library;
  hk_status status = hk_cuda_library_open("libcuda.so.1", &library);
  if (status)
    return status;
  /* dlerror has been read already, so only another attempt gives its message. */
  if (!library && !(library = hk_loader_open("libcuda.so.1", HK_CUDA_OPEN_FLAGS)))
    return hk_fail(HK_ERROR_UNAVAILABLE, "the CUDA driver is missing (%s); " INSTALL, dlerror());
  const char *missing = hk_symbols_resolve(library, symbols, HK_LENGTH(symbols), out);
  if (!missing)
    hk_cuda_bypass_probe(library, out);
  hk_loader_close(library);
  return missing ? hk_fail(HK_ERROR_UNAVAILABLE, "libcuda.so.1 lacks %s; " INSTALL, missing)
                 : HK_OK;
}

static const char *name_of(const hk_cuda_driver *driver, CUresult result) {
  const char *name = NULL;
  return driver->error_name(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

static hk_status fail_start(const hk_cuda_driver *driver, CUresult result) {
  hk_status status = hk_cuda_check_descriptors("the CUDA driver");
  if (status)
    return status;
  switch (result) {
  case CUDA_ERROR_STUB_LIBRARY:
    return hk_fail(HK_ERROR_UNAVAILABLE, "libcuda.so.1 is the toolkit's stub; take its folder out "
                                         "of LD_LIBRARY_PATH, and " INSTALL);
  case CUDA_ERROR_NO_DEVICE:
    return hk_fail(HK_ERROR_UNAVAILABLE, "the CUDA driver finds no device; install an NVIDIA GPU, "
                                         "or check CUDA_VISIBLE_DEVICES");
  case CUDA_ERROR_NOT_INITIALIZED:
    return hk_fail(HK_ERROR_UNAVAILABLE, "the CUDA driver does not start, as happens in the forked "
                                         "child of a process that used it; fork first, or exec");
  default:
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "the CUDA driver does not start (%s, %d); check it with nvidia-smi, or " INSTALL,
                   name_of(driver, result), (int)result);
  }
}

hk_status hk_cuda_driver_open(int *out_version, const hk_cuda_driver **out) {
  hk_status status = hk_cuda_library_load_once(&loaded, sizeof **out, load, NULL);
  if (status)
    return status;
  const hk_cuda_driver *driver = atomic_load(&loaded);
  CUresult result = driver->init(0);
  if (!result)
    result = driver->get_version(out_version);
  if (result)
    return hk_cuda_reported(result, fail_start(driver, result));
  if (*out_version < OLDEST_VERSION)
    return hk_fail(HK_ERROR_UNAVAILABLE, "the driver supports only CUDA %d.%d; " INSTALL,
                   *out_version / 1000, *out_version % 1000 / 10);
  *out = driver;
  return HK_OK;
}

static const char *advice_for(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    return "; free some device memory, or ask for less";
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
    return "; an earlier kernel crashed and left the context unusable: find it with "
           "compute-sanitizer";
  case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
    return "; the NULL stream cannot be used while a blocking stream captures: create that stream "
           "with CU_STREAM_NON_BLOCKING";
  default:
    return "";
  }
}

hk_status hk_cuda_fail(const hk_cuda_driver *driver, CUresult result, const char *action) {
  const char *words = NULL;
  if (driver->error_string(result, &words) != CUDA_SUCCESS || !words)
    words = "no description";
  hk_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? HK_ERROR_NO_MEMORY : HK_ERROR_DRIVER;
  return hk_cuda_reported(result, hk_fail(status, "cannot %s: %s (%s)%s", action, words,
                                          name_of(driver, result), advice_for(result)));
}
