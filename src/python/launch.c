/* A kernel with its sizes: kernel[grid, block], or kernel[grid, block, stream, shared]. */
#include "kernel.h"

bool hkpy_size_read(const hkpy_kernel *kernel, const char *what, PyObject *value, uint32_t least,
                    uint32_t *out) {
  int64_t small;
  if (hkpy_small_int(value, &small) && small >= least) {
    *out = (uint32_t)small;
    return true;
  }
  if (!PyIndex_Check(value)) {
    PyErr_Format(PyExc_TypeError, "kernel '%U': %s must be made of ints, not %s", kernel->name,
                 what, Py_TYPE(value)->tp_name);
    return false;
  }
  Py_ssize_t size = PyNumber_AsSsize_t(value, NULL);
  if (size == -1 && PyErr_Occurred())
    return false;
  if (size < (Py_ssize_t)least || size > (Py_ssize_t)UINT32_MAX) {
    PyErr_Format(size > 0 ? PyExc_OverflowError : PyExc_ValueError,
                 "kernel '%U': %s has the size %R, which is not between %u and %u", kernel->name,
                 what, value, least, UINT32_MAX);
    return false;
  }
  *out = (uint32_t)size;
  return true;
}

bool hkpy_sizes_read(const hkpy_kernel *kernel, const char *what, PyObject *value, uint32_t least,
                     uint32_t out[3], uint32_t *out_dims) {
  out[1] = out[2] = *out_dims = 1;
  if (!PyTuple_Check(value) && !PyList_Check(value))
    return hkpy_size_read(kernel, what, value, least, out);
  PyObject *tuple = PySequence_Tuple(value);
  if (!tuple)
    return false;
  Py_ssize_t count = PyTuple_GET_SIZE(tuple);
  bool ok = count >= 1 && count <= 3;
  if (!ok)
    PyErr_Format(PyExc_ValueError, "kernel '%U': %s has %zd sizes, but must have 1, 2 or 3",
                 kernel->name, what, count);
  for (Py_ssize_t i = 0; ok && i < count; i++)
    ok = hkpy_size_read(kernel, what, PyTuple_GET_ITEM(tuple, i), least, &out[i]);
  *out_dims = (uint32_t)count;
  Py_DECREF(tuple);
  return ok;
}

static __attribute__((noinline)) bool read_key(hkpy_launch *self, PyObject *key) {
  const hkpy_kernel *kernel = self->kernel;
  hk_launch_config *config = &self->config;
  *config = (hk_launch_config){0};
  Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 0;
  if (HKPY_UNLIKELY(count < 2 || count > 4)) {
    PyErr_Format(PyExc_TypeError,
                 "kernel '%U': write [grid, block], [threads, None] or [grid, block, stream, "
                 "shared], not [%R]",
                 kernel->name, key);
    return false;
  }
  PyObject *block = PyTuple_GET_ITEM(key, 1);
  uint32_t block_dims = 1;
  if (!hkpy_sizes_read(kernel, "the grid", PyTuple_GET_ITEM(key, 0), 0, config->grid,
                       &config->dims) ||
      (block != Py_None &&
       !hkpy_sizes_read(kernel, "the block", block, 1, config->block, &block_dims)))
    return false;
  if (block_dims > config->dims)
    config->dims = block_dims;
  if (count > 2 && PyTuple_GET_ITEM(key, 2) != Py_None)
    self->stream = PyTuple_GET_ITEM(key, 2);
  return count < 4 ||
         hkpy_size_read(kernel, "shared", PyTuple_GET_ITEM(key, 3), 0, &config->shared_bytes);
}

/* The usual key is two ints. */
static inline bool read_plain_key(PyObject *key, hk_launch_config *out) {
  int64_t grid, block;
  if (!PyTuple_CheckExact(key) || PyTuple_GET_SIZE(key) != 2 ||
      !hkpy_small_int(PyTuple_GET_ITEM(key, 0), &grid) || grid < 0 ||
      !hkpy_small_int(PyTuple_GET_ITEM(key, 1), &block) || block < 1)
    return false;
  *out = (hk_launch_config){
      .dims = 1, .grid = {(uint32_t)grid, 1, 1}, .block = {(uint32_t)block, 1, 1}};
  return true;
}

static PyObject *launch_call(PyObject *object, PyObject *const *args, size_t count,
                             PyObject *keywords) {
  const hkpy_launch *self = (hkpy_launch *)object;
  return hkpy_call(self->kernel, self, NULL, args, PyVectorcall_NARGS(count), keywords);
}

/* kernel[grid, block](...) makes and drops one launch each time, so the last is kept for reuse. */
static hkpy_launch *spare;

PyObject *hkpy_launch_create(PyObject *kernel, PyObject *key) {
  hkpy_launch *self = spare ? (hkpy_launch *)PyObject_Init((PyObject *)spare, &hkpy_launch_type)
                            : PyObject_New(hkpy_launch, &hkpy_launch_type);
  spare = NULL;
  if (!self)
    return NULL;
  self->call = launch_call;
  self->kernel = (hkpy_kernel *)Py_NewRef(kernel);
  self->key = Py_NewRef(key);
  self->stream = NULL;
  if (!read_plain_key(key, &self->config) && !read_key(self, key))
    Py_CLEAR(self);
  return (PyObject *)self;
}

static void launch_dealloc(hkpy_launch *self) {
  Py_DECREF(self->key);
  Py_DECREF(self->kernel);
  if (spare)
    PyObject_Free(self);
  else
    spare = self;
}

static PyObject *launch_repr(hkpy_launch *self) {
  return PyUnicode_FromFormat("<hkcache.Launch of '%U' with %R>", self->kernel->name, self->key);
}

static PyObject *reduce(hkpy_launch *self, PyObject *unused) {
  (void)unused;
  return Py_BuildValue("N(O)", PyObject_GetAttrString((PyObject *)self->kernel, "__getitem__"),
                       self->key);
}

PyTypeObject hkpy_launch_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache.Launch",
    .tp_doc = "A kernel with its sizes, from kernel[grid, block]. Call it, or add it to a Batch.",
    .tp_basicsize = sizeof(hkpy_launch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_dealloc = (destructor)launch_dealloc,
    .tp_repr = (reprfunc)launch_repr,
    .tp_vectorcall_offset = offsetof(hkpy_launch, call),
    .tp_call = PyVectorcall_Call,
    .tp_methods = (PyMethodDef[]){{"__reduce__", HKPY_METHOD(reduce), METH_NOARGS, NULL}, {0}},
};
