/* hk_blob_get for the package. */
#include "core.h"

#include <hkcache/blob.h>

typedef struct maker {
  PyObject *function, *result;
  PyThreadState *thread; /* while the GIL is dropped */
} maker;

/* It runs on the thread that called `get_blob`, where an exception stays set for that to raise. */
static hk_status make(void *user, const void **out_bytes, size_t *out_size) {
  maker *m = user;
  PyEval_RestoreThread(m->thread);
  Py_XSETREF(m->result, PyObject_CallNoArgs(m->function));
  Py_ssize_t size = 0;
  bool is_made = m->result && PyBytes_AsStringAndSize(m->result, (char **)out_bytes, &size) == 0;
  *out_size = (size_t)size;
  m->thread = PyEval_SaveThread();
  return is_made ? HK_OK : HK_ERROR_COMPILE;
}

static PyObject *get_blob(PyObject *module, PyObject *args) {
  (void)module;
  maker m = {0};
  hk_blob_request request = {.struct_size = sizeof request, .user = &m};
  int replaces;
  if (!PyArg_ParseTuple(args, "sssOp", &request.tool, &request.name, &request.key, &m.function,
                        &replaces))
    return NULL;
  hk_cache *cache = hkpy_cache();
  if (!cache)
    return NULL;
  request.make = m.function == Py_None ? NULL : make;
  request.replaces = (uint64_t)replaces;
  void *bytes;
  size_t size;
  m.thread = PyEval_SaveThread();
  hk_status status = hk_blob_get(cache, &request, &bytes, &size);
  PyEval_RestoreThread(m.thread);
  PyObject *blob = PyErr_Occurred() ? NULL
                   : status         ? hkpy_raise(status)
                                    : Py_BuildValue("y#", bytes, (Py_ssize_t)size);
  hk_blob_free(bytes);
  Py_XDECREF(m.result);
  return blob;
}

PyMethodDef hkpy_blob_functions[] = {{"get_blob", get_blob, METH_VARARGS, NULL}, {0}};
