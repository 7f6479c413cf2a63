/* The two types: a dispatcher, and what function[grid] gives. */
#include "triton.h"

struct tr_names tr_names;

/* ---- function[grid] ---- */

typedef struct gridded {
  PyObject ob_base;
  vectorcallfunc call;
  tr_dispatcher *dispatcher;
  PyObject *grid;
} gridded;

static PyObject *gridded_call(PyObject *object, PyObject *const *args, size_t count,
                              PyObject *keywords) {
  const gridded *self = (gridded *)object;
  return tr_launch(self->dispatcher, self->grid, NULL, args, PyVectorcall_NARGS(count), keywords,
                   0);
}

PyObject *hkpy_triton_record(PyObject *launch, hkpy_batch *batch, PyObject *const *args,
                             Py_ssize_t count, PyObject *keywords) {
  const gridded *self = (gridded *)launch;
  return tr_launch(self->dispatcher, self->grid, batch, args, count, keywords, 0);
}

static int gridded_traverse(gridded *self, visitproc visit, void *arg) {
  Py_VISIT(self->dispatcher);
  Py_VISIT(self->grid);
  return 0;
}

static void gridded_dealloc(gridded *self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(self->dispatcher);
  Py_DECREF(self->grid);
  PyObject_GC_Del(self);
}

PyTypeObject hkpy_triton_launch_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache._core.TritonLaunch",
    .tp_doc = "A Triton kernel with its grid. Call it, or add it to a Batch.",
    .tp_basicsize = sizeof(gridded),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)gridded_traverse,
    .tp_dealloc = (destructor)gridded_dealloc,
    .tp_vectorcall_offset = offsetof(gridded, call),
    .tp_call = PyVectorcall_Call,
};

/* ---- The dispatcher ---- */

static PyObject *with_grid(tr_dispatcher *self, PyObject *grid) {
  gridded *made = PyObject_GC_New(gridded, &hkpy_triton_launch_type);
  if (!made)
    return NULL;
  made->call = gridded_call;
  made->dispatcher = (tr_dispatcher *)Py_NewRef((PyObject *)self);
  made->grid = Py_NewRef(grid);
  PyObject_GC_Track(made);
  return (PyObject *)made;
}

/* The way in which an autotuner or heuristics outside of the dispatcher call it. */
static PyObject *run(tr_dispatcher *self, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords) {
  PyObject *grid = NULL, *warmup = NULL;
  uint64_t skipped = 0;
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords) && i < 64; i++) {
    PyObject *name = PyTuple_GET_ITEM(keywords, i);
    if (name == tr_names.grid || name == tr_names.warmup) {
      *(name == tr_names.grid ? &grid : &warmup) = args[count + i];
      skipped |= UINT64_C(1) << i;
    }
  }
  if (grid && warmup == Py_False)
    return tr_launch(self, grid, NULL, args, count, keywords, skipped);
  PyObject *own = PyObject_GetAttrString(self->owner, "triton_run");
  PyObject *result = own ? PyObject_Vectorcall(own, args, (size_t)count, keywords) : NULL;
  Py_XDECREF(own);
  return result;
}

static bool read_params(tr_dispatcher *self, PyObject *params) {
  self->count = PyTuple_GET_SIZE(params);
  if (self->count > TR_PARAMS)
    return PyErr_Format(PyExc_SystemError, "a dispatcher takes at most %d parameters", TR_PARAMS);
  if (!(self->params = PyMem_Calloc((size_t)self->count + 1, sizeof *self->params)))
    return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < self->count; i++) {
    PyObject *name, *fallback = NULL;
    int is_constant, sees_one, sees_alignment;
    if (!PyArg_ParseTuple(PyTuple_GET_ITEM(params, i), "Uppp|O", &name, &is_constant, &sees_one,
                          &sees_alignment, &fallback))
      return false;
    self->params[i] = (tr_param){name, fallback, is_constant, sees_one, sees_alignment};
  }
  return true;
}

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  tr_dispatcher *self = (tr_dispatcher *)type->tp_alloc(type, 0);
  if (!self)
    return NULL;
  PyObject *params;
  self->facts = Py_NewRef(args);
  if (!PyArg_ParseTuple(args, "OOO!O!O!O!O!", &self->owner, &self->refusal, &PyTuple_Type, &params,
                        &PyTuple_Type, &self->layers, &PyTuple_Type, &self->stages, &PyTuple_Type,
                        &self->stable_types, &PyType_Type, &self->constexpr_type) ||
      !read_params(self, params) || !(self->variants = PyDict_New()))
    Py_CLEAR(self);
  return (PyObject *)self;
}

static int dispatcher_traverse(tr_dispatcher *self, visitproc visit, void *arg) {
  Py_VISIT(self->facts);
  Py_VISIT(self->variants);
  Py_VISIT(self->last);
  return 0;
}

static void dispatcher_dealloc(tr_dispatcher *self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(self->last);
  Py_XDECREF(self->variants);
  Py_XDECREF(self->facts);
  PyMem_Free(self->params);
  Py_TYPE(self)->tp_free(self);
}

static PyTypeObject dispatcher_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache._core.TritonDispatcher",
    .tp_basicsize = sizeof(tr_dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = dispatcher_new,
    .tp_traverse = (traverseproc)dispatcher_traverse,
    .tp_dealloc = (destructor)dispatcher_dealloc,
    .tp_methods = (PyMethodDef[]){{"with_grid", HKPY_METHOD(with_grid), METH_O, NULL},
                                  {"run", HKPY_METHOD(run), METH_FASTCALL | METH_KEYWORDS, NULL},
                                  {0}},
};

#define INTERN(name) (tr_names.name = PyUnicode_InternFromString(#name)) &&

bool hkpy_triton_init(PyObject *module) {
  return TR_NAMES(INTERN) PyModule_AddType(module, &dispatcher_type) == 0 &&
         PyModule_AddType(module, &hkpy_triton_launch_type) == 0 &&
         PyModule_AddFunctions(module, tr_launch_functions) == 0;
}
