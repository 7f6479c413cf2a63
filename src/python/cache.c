/* The process's cache, and the calls that concern it as a whole. */
#include "core.h"

#include <hkcache/observe.h>
#include <hkcache/warmup.h>

static hk_cache *the_cache;
unsigned hkpy_refreshes;

/* Returns False if there is a cache already. */
static PyObject *create_cache(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *tuple;
  if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple))
    return NULL;
  if (the_cache)
    Py_RETURN_FALSE;
  const char **settings = hkpy_strings(tuple);
  if (!settings)
    return NULL;
  hk_cache *cache;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_cache_create(settings, &cache);
  PyEval_RestoreThread(thread);
  PyMem_Free(settings);
  if (status)
    return hkpy_raise(status);
  if (the_cache) { /* another thread came first */
    hk_cache_destroy(cache);
    Py_RETURN_FALSE;
  }
  the_cache = cache;
  Py_RETURN_TRUE;
}

hk_cache *hkpy_cache(void) {
  if (the_cache)
    return the_cache;
  PyObject *result = hkpy_call_package("hkcache._settings", "create_cache", "()");
  Py_XDECREF(result);
  return result ? the_cache : NULL;
}

static PyObject *refresh(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  hk_cache *cache = hkpy_cache();
  if (!cache)
    return NULL;
  PyThreadState *thread = hkpy_compile_begin();
  hk_status status = hk_cache_refresh(cache);
  hkpy_compile_end(thread);
  hkpy_refreshes++;
  return hkpy_none_or_raise(status);
}

static PyObject *trim(PyObject *module, PyObject *count) {
  (void)module;
  size_t keep = PyLong_AsSize_t(count);
  hk_cache *cache = PyErr_Occurred() ? NULL : hkpy_cache();
  if (!cache)
    return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  size_t unloaded = hk_cache_trim(cache, keep);
  PyEval_RestoreThread(thread);
  return PyLong_FromSize_t(unloaded);
}

static PyObject *set_frozen(PyObject *module, PyObject *is_frozen) {
  (void)module;
  hk_cache *cache = hkpy_cache();
  if (!cache)
    return NULL;
  return hkpy_none_or_raise(is_frozen == Py_True ? hk_cache_freeze(cache, NULL, NULL)
                                                 : hk_cache_thaw(cache));
}

static PyObject *count_wait(PyObject *module, PyObject *number) {
  (void)module;
  uint64_t ns = PyLong_AsUnsignedLongLong(number);
  if (PyErr_Occurred())
    return NULL;
  if (the_cache) {
    PyThreadState *thread = PyEval_SaveThread();
    hk_cache_count_wait(the_cache, ns);
    PyEval_RestoreThread(thread);
  }
  Py_RETURN_NONE;
}

/* The text may grow between two calls of `print`. */
static PyObject *text_of(size_t (*print)(hk_cache *, char *, size_t)) {
  hk_cache *cache = hkpy_cache();
  PyObject *text = NULL;
  for (size_t room = 8192; cache && !text && !PyErr_Occurred();) {
    char *buffer = PyMem_Malloc(room);
    if (!buffer)
      return PyErr_NoMemory();
    size_t size = print(cache, buffer, room);
    if (size < room)
      text = PyUnicode_DecodeUTF8(buffer, (Py_ssize_t)size, "replace");
    room = size + 1;
    PyMem_Free(buffer);
  }
  return text;
}

static PyObject *metrics(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  return text_of(hk_cache_metrics);
}

static PyObject *notice(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  return text_of(hk_cache_notice);
}

/* Each layout comes as the bytes of its hk_members, and its size. */
static PyObject *compare_layouts(PyObject *module, PyObject *args) {
  (void)module;
  hk_layout given, wanted;
  Py_ssize_t given_bytes, wanted_bytes;
  if (!PyArg_ParseTuple(args, "y#Iy#I", &given.members, &given_bytes, &given.size, &wanted.members,
                        &wanted_bytes, &wanted.size))
    return NULL;
  given.member_count = (uint32_t)((size_t)given_bytes / sizeof(hk_member));
  wanted.member_count = (uint32_t)((size_t)wanted_bytes / sizeof(hk_member));
  return PyUnicode_FromString(hk_layout_check(&given, &wanted) ? hk_last_error() : "");
}

PyMethodDef hkpy_cache_functions[] = {
    {"create_cache", create_cache, METH_VARARGS, NULL},
    {"refresh", refresh, METH_NOARGS, NULL},
    {"trim", trim, METH_O, NULL},
    {"set_frozen", set_frozen, METH_O, NULL},
    {"count_wait", count_wait, METH_O, NULL},
    {"metrics", metrics, METH_NOARGS, NULL},
    {"notice", notice, METH_NOARGS, NULL},
    {"compare_layouts", compare_layouts, METH_VARARGS, NULL},
    {0},
};
