/* An hk_warmup, which _warmup.py polls. */
#include "kernel.h"

#include <hkcache/warmup.h>

typedef struct warmup_object {
  PyObject ob_base;
  hk_warmup *warmup;
} warmup_object;

static bool read_item(PyObject *pair, hk_warmup_item *out) {
  hkpy_kernel *kernel;
  hkpy_target *target;
  if (!PyArg_Parse(pair, "(O!O!)", &hkpy_kernel_type, &kernel, &hkpy_target_type, &target))
    return false;
  *out = (hk_warmup_item){hkpy_kernel_def(kernel), target->target, kernel->source->options};
  return out->def != NULL;
}

static PyObject *warmup_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  PyObject *pairs;
  int loads;
  if (!PyArg_ParseTuple(args, "O!p", &PyTuple_Type, &pairs, &loads))
    return NULL;
  Py_ssize_t count = PyTuple_GET_SIZE(pairs), read = 0;
  hk_warmup_item *items = PyMem_Calloc((size_t)count + 1, sizeof *items);
  if (!items)
    return PyErr_NoMemory();
  while (read < count && read_item(PyTuple_GET_ITEM(pairs, read), &items[read]))
    read++;
  warmup_object *self = read == count ? (warmup_object *)type->tp_alloc(type, 0) : NULL;
  hk_status status =
      self ? hk_warmup_start(items, (size_t)count, loads ? HK_WARMUP_LOAD : 0, &self->warmup)
           : HK_OK;
  if (status) {
    hkpy_raise(status);
    Py_CLEAR(self);
  }
  PyMem_Free(items);
  return (PyObject *)self;
}

/* It waits for the items that have begun. */
static void warmup_dealloc(warmup_object *self) {
  if (self->warmup && !hkpy_is_exiting()) {
    PyThreadState *thread = PyEval_SaveThread();
    hk_warmup_destroy(self->warmup);
    PyEval_RestoreThread(thread);
  }
  Py_TYPE(self)->tp_free(self);
}

/* Returns how many items have ended. */
static PyObject *wait_for(warmup_object *self, PyObject *milliseconds) {
  long timeout = PyLong_AsLong(milliseconds);
  if (PyErr_Occurred())
    return NULL;
  hk_warmup_progress progress = {.struct_size = sizeof progress};
  PyThreadState *thread = PyEval_SaveThread();
  (void)hk_warmup_wait(self->warmup, timeout, &progress); /* `check` reports failures */
  PyEval_RestoreThread(thread);
  return PyLong_FromSize_t(progress.ready + progress.failed + progress.cancelled);
}

static PyObject *check(warmup_object *self, PyObject *unused) {
  (void)unused;
  return hkpy_none_or_raise(hk_warmup_wait(self->warmup, 0, NULL));
}

static PyObject *cancel(warmup_object *self, PyObject *unused) {
  (void)unused;
  hk_warmup_cancel(self->warmup);
  Py_RETURN_NONE;
}

PyTypeObject hkpy_warmup_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache._core.Warmup",
    .tp_basicsize = sizeof(warmup_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = warmup_new,
    .tp_dealloc = (destructor)warmup_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"wait", HKPY_METHOD(wait_for), METH_O, NULL},
            {"check", HKPY_METHOD(check), METH_NOARGS, NULL},
            {"cancel", HKPY_METHOD(cancel), METH_NOARGS, NULL},
            {0},
        },
};
