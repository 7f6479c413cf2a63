/* The questions that the package asks CUDA's driver itself. They are asked only when the
 * process has loaded the driver already. */
#include "core.h"

#include <dlfcn.h>

/* From cuda.h, which a build may lack. */
enum { POINTER_DEVICE_ORDINAL = 9, ERROR_INVALID_VALUE = 1 };

static void *find(const char *name) {
  static void *driver;
  if (!driver)
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return driver ? dlsym(driver, name) : NULL;
}

bool hkpy_stream_is_capturing(void *stream) {
  static int (*ask)(void *stream, int *out);
  if ((uintptr_t)stream <= 1) /* the legacy stream cannot capture */
    return false;
  if (!ask)
    *(void **)&ask = find("cuStreamIsCapturing");
  int status = 0;
  return ask && ask(stream, &status) == 0 && status != 0;
}

int hkpy_device_of(uint64_t address) {
  static int (*ask)(void *out, int attribute, unsigned long long address);
  if (!ask)
    *(void **)&ask = find("cuPointerGetAttribute");
  int device, result = ask ? ask(&device, POINTER_DEVICE_ORDINAL, address) : -1;
  return !result ? device : result == ERROR_INVALID_VALUE ? HKPY_NO_DEVICE : HKPY_UNKNOWN_DEVICE;
}

int hkpy_current_device(void) {
  static int (*ask)(int *out);
  if (!ask)
    *(void **)&ask = find("cuCtxGetDevice");
  int device;
  return ask && ask(&device) == 0 ? device : HKPY_UNKNOWN_DEVICE;
}

/* Returns None if the address is no device's, and -1 if the driver cannot be asked. */
static PyObject *device_of(PyObject *module, PyObject *number) {
  (void)module;
  unsigned long long address = PyLong_AsUnsignedLongLong(number);
  if (PyErr_Occurred())
    return NULL;
  int device = hkpy_device_of(address);
  return device == HKPY_NO_DEVICE ? Py_NewRef(Py_None) : PyLong_FromLong(device);
}

PyMethodDef hkpy_driver_functions[] = {{"device_of", device_of, METH_O, NULL}, {0}};
