/* The module's set-up, and its calls back into the package. */
#include "kernel.h"

PyObject *hkpy_find_in_package(const char *module, const char *name) {
  PyObject *imported = PyImport_ImportModule(module);
  PyObject *found = imported ? PyObject_GetAttrString(imported, name) : NULL;
  Py_XDECREF(imported);
  return found;
}

PyObject *hkpy_call_package(const char *module, const char *function, const char *format, ...) {
  va_list list;
  va_start(list, format);
  PyObject *args = Py_VaBuildValue(format, list);
  va_end(list);
  PyObject *callable = args ? hkpy_find_in_package(module, function) : NULL;
  PyObject *result = callable ? PyObject_Call(callable, args, NULL) : NULL;
  Py_XDECREF(callable);
  Py_XDECREF(args);
  return result;
}

PyObject *hkpy_raise(hk_status status) {
  PyObject *error = hkpy_call_package("hkcache._errors", "from_status", "(iyi)", (int)status,
                                      hk_last_error(), hk_last_driver_code());
  if (error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
  }
  return NULL;
}

PyObject *hkpy_none_or_raise(hk_status status) {
  return status ? hkpy_raise(status) : Py_NewRef(Py_None);
}

const char **hkpy_strings(PyObject *tuple) {
  Py_ssize_t count = PyTuple_GET_SIZE(tuple);
  const char **strings = PyMem_Calloc((size_t)count + 1, sizeof *strings);
  if (!strings)
    PyErr_NoMemory();
  for (Py_ssize_t i = 0; strings && i < count; i++) {
    if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "y", &strings[i])) {
      PyMem_Free(strings);
      return NULL;
    }
  }
  return strings;
}

static bool fill(PyObject *module) {
  PyTypeObject *types[] = {&hkpy_target_type, &hkpy_source_type, &hkpy_kernel_type,
                           &hkpy_launch_type, &hkpy_batch_type,  &hkpy_warmup_type};
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (PyModule_AddType(module, types[i]) < 0)
      return false;
  return PyModule_AddFunctions(module, hkpy_target_functions) == 0 &&
         PyModule_AddFunctions(module, hkpy_driver_functions) == 0 &&
         PyModule_AddStringConstant(module, "version", hk_version_string()) == 0 &&
         PyModule_AddFunctions(module, hkpy_blob_functions) == 0 && hkpy_triton_init(module) &&
         hkpy_arrays_init() && hkpy_exit_watch();
}

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hkcache._core",
                                   .m_doc = "The compiled part of hkcache.", .m_size = -1,
                                   .m_methods = hkpy_cache_functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && !fill(module))
    Py_CLEAR(module);
  return module;
}
