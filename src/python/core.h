/* The extension module hkcache._core: everything that a launch runs through, and thin wrappers of
 * the library's other calls. The rules for types, and all messages about arguments, are in the
 * Python package, which this code calls when its own short paths do not apply.
 *
 * A function that returns bool or a pointer has set a Python exception if that is false or NULL. */
#ifndef HK_PYTHON_CORE_H
#define HK_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

#include <hkcache/cuda.h>
#include <hkcache/program.h>

#define HKPY_COLD __attribute__((cold, noinline))
#define HKPY_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HKPY_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For a PyMethodDef whose function takes other parameters than a PyCFunction. */
#define HKPY_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define HKPY_TYPE_HEAD .ob_base = {PyObject_HEAD_INIT(NULL) 0}

/* Reads an int of up to 30 bits with no call. False for all else, with no exception. */
static inline bool hkpy_small_int(PyObject *value, int64_t *out) {
  const PyLongObject *number = (PyLongObject *)value;
#if PY_VERSION_HEX >= 0x030c0000
  if (!PyLong_CheckExact(value) || !PyUnstable_Long_IsCompact(number))
    return false;
  *out = PyUnstable_Long_CompactValue(number);
#else
  if (!PyLong_CheckExact(value) || (size_t)(Py_SIZE(value) + 1) > 2)
    return false;
  *out = Py_SIZE(value) ? Py_SIZE(value) * (int64_t)number->ob_digit[0] : 0;
#endif
  return true;
}

/* ---- module.c ---- */

PyObject *hkpy_find_in_package(const char *module, const char *name);
/* Calls a function of one of the package's modules. `format` is as for Py_BuildValue, in ( ). */
PyObject *hkpy_call_package(const char *module, const char *function, const char *format, ...);
/* Raises this thread's latest failure in the library, and returns NULL. */
HKPY_COLD PyObject *hkpy_raise(hk_status status);
/* Returns None, or raises. */
PyObject *hkpy_none_or_raise(hk_status status);
/* The strings of a tuple, followed by NULL. They belong to the tuple; PyMem_Free the list. */
const char **hkpy_strings(PyObject *tuple);

/* ---- exit.c ---- */

/* These drop and retake the GIL around a call that may compile. */
PyThreadState *hkpy_compile_begin(void);
void hkpy_compile_end(PyThreadState *thread);
bool hkpy_exit_watch(void);
/* Whether the interpreter is shutting down. Nothing is unloaded then, as that waits for kernels. */
bool hkpy_is_exiting(void);

/* ---- cache.c ---- */

extern PyMethodDef hkpy_cache_functions[];
/* The process's one cache, which is created at its first use. */
hk_cache *hkpy_cache(void);
/* Rises with each refresh, which may change what a kernel's parameters accept. */
extern unsigned hkpy_refreshes;

/* ---- target.c ---- */

/* Where a kernel runs, or an array lies. _elements.py has the same numbers. */
typedef enum hkpy_place { HKPY_HOST, HKPY_CUDA, HKPY_OPENCL, HKPY_ANYWHERE } hkpy_place;

typedef struct hkpy_target {
  PyObject ob_base;
  hk_target *target; /* never closed */
  PyObject *spec;    /* NULL for an adopted context */
  hkpy_place place;
  intptr_t device; /* a CUDA device's number, or an OpenCL context */
} hkpy_target;

extern PyTypeObject hkpy_target_type;
extern PyMethodDef hkpy_target_functions[];
/* These two return borrowed targets, which last as long as the process. */
hkpy_target *hkpy_target_from(PyObject *target_or_spec);
hkpy_target *hkpy_target_of_cuda_device(intptr_t device);
/* hkpy_raise for a launch. If the context was reset, the next launch uses the new one. */
HKPY_COLD PyObject *hkpy_target_raise(hkpy_target *target, hk_status status);

/* ---- driver.c ---- */

extern PyMethodDef hkpy_driver_functions[];
bool hkpy_stream_is_capturing(void *stream);
/* Both give the number of a CUDA device, or one of these. They set no exception. */
enum { HKPY_UNKNOWN_DEVICE = -1, HKPY_NO_DEVICE = -2 };
int hkpy_device_of(uint64_t address);
int hkpy_current_device(void);

/* ---- source.c ---- */

typedef struct hkpy_source {
  PyObject ob_base;
  hk_program *program;
  const hk_options *options;
} hkpy_source;

extern PyTypeObject hkpy_source_type;

/* ---- The other types and functions ---- */

extern PyTypeObject hkpy_warmup_type;
extern PyMethodDef hkpy_blob_functions[];

#endif
