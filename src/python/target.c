/* Targets. Each is opened once and stays open, so borrowed pointers to them are always safe. */
#include "core.h"

#include <hkcache/memory.h>
#include <hkcache/opencl.h>
#include <hkcache/query.h>

enum { QUICK_DEVICES = 64 };

static PyObject *known; /* a dict, by spec or by (context, device) */
static hkpy_target *cuda_devices[QUICK_DEVICES];

static hkpy_target *find(PyObject *key) {
  if (!known && !(known = PyDict_New()))
    return NULL;
  return (hkpy_target *)PyDict_GetItemWithError(known, key);
}

static hkpy_target *remember(PyObject *key, PyObject *spec, hk_target *opened) {
  hkpy_target *self = PyObject_New(hkpy_target, &hkpy_target_type);
  if (!self)
    return NULL;
  const char *backend = hk_target_backend(opened);
  hk_native_target native = {.struct_size = sizeof native};
  (void)hk_target_native(opened, &native); /* a target that only compiles has no device */
  self->target = opened;
  self->spec = Py_XNewRef(spec);
  self->place = strcmp(backend, "cuda") == 0     ? HKPY_CUDA
                : strcmp(backend, "opencl") == 0 ? HKPY_OPENCL
                                                 : HKPY_HOST;
  self->device = (intptr_t)(self->place == HKPY_OPENCL ? native.context : native.device);
  PyObject *first = PyDict_SetDefault(known, key, (PyObject *)self);
  Py_DECREF(self);
  return (hkpy_target *)first;
}

static hk_status open_without_gil(hk_cache *cache, const char *spec, hk_target **out) {
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_target_open(cache, spec, out);
  PyEval_RestoreThread(thread);
  return status;
}

hkpy_target *hkpy_target_from(PyObject *target_or_spec) {
  if (Py_IS_TYPE(target_or_spec, &hkpy_target_type))
    return (hkpy_target *)target_or_spec;
  if (!PyUnicode_Check(target_or_spec))
    return (hkpy_target *)PyErr_Format(
        PyExc_TypeError, "a target is an hkcache.Target or a str such as 'cuda:0', not %s",
        Py_TYPE(target_or_spec)->tp_name);
  hkpy_target *self = find(target_or_spec);
  if (self || PyErr_Occurred())
    return self;
  const char *spec;
  hk_cache *cache = hkpy_cache();
  if (!cache || !PyArg_Parse(target_or_spec, "s", &spec))
    return NULL;
  hk_target *opened;
  hk_status status = open_without_gil(cache, spec, &opened);
  return status ? (hkpy_target *)hkpy_raise(status)
                : remember(target_or_spec, target_or_spec, opened);
}

hkpy_target *hkpy_target_of_cuda_device(intptr_t device) {
  bool is_quick = device >= 0 && device < QUICK_DEVICES;
  if (HKPY_LIKELY(is_quick && cuda_devices[device]))
    return cuda_devices[device];
  PyObject *spec = PyUnicode_FromFormat("cuda:%zd", (Py_ssize_t)device);
  hkpy_target *self = spec ? hkpy_target_from(spec) : NULL;
  Py_XDECREF(spec);
  if (is_quick)
    cuda_devices[device] = self;
  return self;
}

PyObject *hkpy_target_raise(hkpy_target *target, hk_status status) {
  hkpy_raise(status);
  hk_target *opened;
  if (status == HK_ERROR_STALE && target->spec && target->place == HKPY_CUDA &&
      open_without_gil(hkpy_cache(), PyUnicode_AsUTF8(target->spec), &opened) == HK_OK)
    target->target = opened;
  return NULL;
}

static PyObject *adopt_opencl(PyObject *module, PyObject *args) {
  (void)module;
  unsigned long long context, device;
  if (!PyArg_ParseTuple(args, "KK", &context, &device))
    return NULL;
  hkpy_target *self = find(args);
  hk_cache *cache = self || PyErr_Occurred() ? NULL : hkpy_cache();
  if (!cache)
    return Py_XNewRef((PyObject *)self);
  hk_target *opened;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_target_adopt_opencl(cache, (void *)context, (void *)device, &opened);
  PyEval_RestoreThread(thread);
  return status ? hkpy_raise(status) : Py_XNewRef((PyObject *)remember(args, NULL, opened));
}

PyMethodDef hkpy_target_functions[] = {{"adopt_opencl", adopt_opencl, METH_VARARGS, NULL}, {0}};

/* ---- The type ---- */

static PyObject *target_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)type;
  PyObject *spec;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Target", (char *[]){"spec", NULL}, &spec))
    return NULL;
  return Py_XNewRef((PyObject *)hkpy_target_from(spec));
}

static void target_dealloc(hkpy_target *self) {
  Py_XDECREF(self->spec);
  PyObject_Free(self);
}

static PyObject *target_repr(hkpy_target *self) {
  return PyUnicode_FromFormat("<hkcache.Target %s>", hk_target_name(self->target));
}

static PyObject *get_name(hkpy_target *self, void *unused) {
  (void)unused;
  return PyUnicode_FromFormat("%s", hk_target_name(self->target));
}

static PyObject *get_backend(hkpy_target *self, void *unused) {
  (void)unused;
  return PyUnicode_FromString(hk_target_backend(self->target));
}

static PyObject *get_architecture(hkpy_target *self, void *unused) {
  (void)unused;
  return PyUnicode_FromFormat("%s", hk_target_architecture(self->target));
}

static PyObject *synchronize(hkpy_target *self, PyObject *unused) {
  (void)unused;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_target_sync(self->target);
  PyEval_RestoreThread(thread);
  return hkpy_none_or_raise(status);
}

static PyObject *copy(hkpy_target *self, PyObject *args, bool is_write) {
  unsigned long long address;
  Py_buffer data;
  if (!PyArg_ParseTuple(args, is_write ? "Ky*" : "Kw*", &address, &data))
    return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  size_t size = (size_t)data.len;
  hk_status status = is_write ? hk_memory_write(self->target, (void *)address, data.buf, size)
                              : hk_memory_read(self->target, data.buf, (void *)address, size);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&data);
  return hkpy_none_or_raise(status);
}

static PyObject *read_memory(hkpy_target *self, PyObject *args) {
  return copy(self, args, false);
}

static PyObject *write_memory(hkpy_target *self, PyObject *args) {
  return copy(self, args, true);
}

static PyObject *reduce(hkpy_target *self, PyObject *unused) {
  (void)unused;
  if (!self->spec)
    return PyErr_Format(PyExc_TypeError, "cannot pickle the target of a pyopencl context");
  return Py_BuildValue("O(O)", &hkpy_target_type, self->spec);
}

PyTypeObject hkpy_target_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache.Target",
    .tp_doc = "Target(spec)\n--\n\n"
              "A place to run kernels, such as 'host', 'cuda:1' or 'opencl'.\n\n"
              "'cuda,arch=sm_90' needs no GPU, and only compiles.",
    .tp_basicsize = sizeof(hkpy_target),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = target_new,
    .tp_dealloc = (destructor)target_dealloc,
    .tp_repr = (reprfunc)target_repr,
    .tp_getset =
        (PyGetSetDef[]){
            {"name", (getter)get_name, NULL, "Such as 'cuda:0 (NVIDIA H200)'.", NULL},
            {"backend", (getter)get_backend, NULL, "'host', 'cuda' or 'opencl'.", NULL},
            {"architecture", (getter)get_architecture, NULL, "Such as 'sm_90'.", NULL},
            {0},
        },
    .tp_methods =
        (PyMethodDef[]){
            {"synchronize", HKPY_METHOD(synchronize), METH_NOARGS,
             "synchronize($self, /)\n--\n\nWaits for the launches on the default stream."},
            {"_read", HKPY_METHOD(read_memory), METH_VARARGS, NULL},
            {"_write", HKPY_METHOD(write_memory), METH_VARARGS, NULL},
            {"__reduce__", HKPY_METHOD(reduce), METH_NOARGS, NULL},
            {0},
        },
};
