/* Starting the driver, its devices and its error names. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/double/double.h"

int double_capability(int device) {
  int forced = double_control.settings.capability;
  return forced ? forced : device == 2 ? 80 : 90;
}

int double_shared_limit(int device) {
  return (device == 2 ? 163 : 227) * 1024;
}

static CUresult give(int *out, int value) {
  *out = value;
  return CUDA_SUCCESS;
}

static void start_injection(void) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
  if (initialize)
    initialize();
}

CUresult cuInit(unsigned Flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_injection);
  LOCKED(Flags ? CUDA_ERROR_INVALID_VALUE : (CUresult)double_control.settings.init_result);
}

CUresult cuDriverGetVersion(int *driverVersion) {
  int forced = double_control.settings.version;
  LOCKED(give(driverVersion, forced ? forced : 13000));
}

CUresult cuDeviceGetCount(int *count) {
  LOCKED(give(count, DOUBLE_DEVICES));
}

static bool is_device(int device) {
  return device >= 0 && device < DOUBLE_DEVICES;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  LOCKED(is_device(ordinal) ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  snprintf(name, (size_t)len, "Test Double %s", dev == 2 ? "B" : "A");
  LOCKED(is_device(dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE);
}

static CUresult get_attribute(int *out, CUdevice_attribute attribute, int device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return give(out, double_capability(device) / 10);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return give(out, double_capability(device) % 10);
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    return give(out, 1024);
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return give(out, 64);
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return give(out, INT32_MAX);
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return give(out, 65535);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return give(out, double_shared_limit(device));
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return give(out, DOUBLE_PROCESSORS);
  default:
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "a device attribute that the double lacks");
  }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  LOCKED(is_device(dev) ? get_attribute(pi, attrib, dev) : CUDA_ERROR_INVALID_DEVICE);
}

#define NAME(suffix)                                                                               \
  case CUDA_ERROR_##suffix:                                                                        \
    *pStr = "CUDA_ERROR_" #suffix;                                                                 \
    return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult error, const char **pStr) {
  switch (error) {
    NAME(CONTEXT_IS_DESTROYED);
    NAME(INVALID_CONTEXT);
    NAME(INVALID_DEVICE);
    NAME(INVALID_HANDLE);
    NAME(INVALID_IMAGE);
    NAME(INVALID_PTX);
    NAME(INVALID_VALUE);
    NAME(NO_BINARY_FOR_GPU);
    NAME(NOT_FOUND);
    NAME(OUT_OF_MEMORY);
    NAME(STREAM_CAPTURE_INVALIDATED);
    NAME(STREAM_CAPTURE_UNSUPPORTED);
    NAME(SYSTEM_DRIVER_MISMATCH);
  default:
    *pStr = NULL;
    return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  (void)error;
  *pStr = "refused by the test double";
  return CUDA_SUCCESS;
}
