/* The base of the class Kernel: calling, indexing, and the queries that its methods are made of. */
#include "kernel.h"

#include <structmember.h>

#include <hkcache/query.h>

hk_def *hkpy_kernel_def(hkpy_kernel *kernel) {
  const char *name;
  if (!kernel->def && PyArg_Parse(kernel->name, "s", &name)) {
    hk_status status = hk_program_def(kernel->source->program, name, &kernel->def);
    if (status)
      hkpy_raise(status);
  }
  return kernel->def;
}

void hkpy_kernel_keep_for_graph(hkpy_kernel *kernel) {
  if (!kernel->is_captured)
    Py_INCREF(kernel);
  kernel->is_captured = true;
}

static PyObject *kernel_call(PyObject *self, PyObject *const *args, size_t count,
                             PyObject *keywords) {
  return hkpy_call((hkpy_kernel *)self, NULL, NULL, args, PyVectorcall_NARGS(count), keywords);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  PyObject *source, *name, *where;
  if (!PyArg_ParseTuple(args, "O!UO", &hkpy_source_type, &source, &name, &where))
    return NULL;
  hkpy_target *chosen = where == Py_None ? NULL : hkpy_target_from(where);
  hkpy_kernel *self = PyErr_Occurred() ? NULL : (hkpy_kernel *)type->tp_alloc(type, 0);
  if (!self)
    return NULL;
  /* Before Python 3.12, a subclass does not inherit this flag. */
  if (type->tp_call == PyVectorcall_Call)
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  self->call = kernel_call;
  self->source = (hkpy_source *)Py_NewRef(source);
  self->name = Py_NewRef(name);
  self->chosen = chosen;
  return (PyObject *)self;
}

static void kernel_dealloc(hkpy_kernel *self) {
  hkpy_bindings_free(self->bindings);
  Py_DECREF(self->name);
  Py_DECREF(self->source);
  Py_TYPE(self)->tp_free(self);
}

/* ---- Queries. Each takes a target first. ---- */

static hk_kernel *look_up(hkpy_kernel *self, PyObject *where) {
  hkpy_target *target = hkpy_target_from(where);
  if (!target || !hkpy_kernel_def(self))
    return NULL;
  hk_kernel *handle;
  PyThreadState *thread = hkpy_compile_begin();
  hk_status status = hk_lookup(self->def, target->target, self->source->options, &handle);
  hkpy_compile_end(thread);
  return status ? (hk_kernel *)hkpy_target_raise(target, status) : handle;
}

/* `handle` is NULL if the kernel need not be loaded. */
static PyObject *describe_param(hkpy_kernel *self, hkpy_target *target, hk_kernel *handle,
                                const hk_param *param, size_t index) {
  hk_layout layout;
  PyThreadState *thread = hkpy_compile_begin();
  hk_status status =
      handle ? hk_kernel_layout(handle, index, &layout)
             : hk_def_layout(self->def, target->target, self->source->options, index, &layout);
  hkpy_compile_end(thread);
  if (status)
    return hkpy_raise(status);
  return Py_BuildValue("IIIyy#I", param->kind, param->size, param->flags,
                       param->type ? param->type : "",
                       layout.members ? (const char *)layout.members : "",
                       (Py_ssize_t)(layout.member_count * sizeof(hk_member)), layout.size);
}

static PyObject *describe_params(hkpy_kernel *self, PyObject *where, hk_kernel *handle) {
  hkpy_target *target = hkpy_target_from(where);
  if (!target || !hkpy_kernel_def(self))
    return NULL;
  const hk_param *params;
  size_t count;
  PyThreadState *thread = hkpy_compile_begin();
  hk_status status =
      handle ? hk_kernel_signature(handle, &params, &count)
             : hk_def_signature(self->def, target->target, self->source->options, &params, &count);
  hkpy_compile_end(thread);
  if (status)
    return hkpy_raise(status);
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++) {
    PyObject *item = describe_param(self, target, handle, &params[i], i);
    if (item)
      PyList_SET_ITEM(list, (Py_ssize_t)i, item);
    else
      Py_CLEAR(list);
  }
  return list;
}

static PyObject *signature(hkpy_kernel *self, PyObject *where) {
  return describe_params(self, where, NULL);
}

/* It gives the signature too. */
static PyObject *load(hkpy_kernel *self, PyObject *where) {
  hk_kernel *handle = look_up(self, where);
  return handle ? describe_params(self, where, handle) : NULL;
}

static PyObject *compiler_log(hkpy_kernel *self, PyObject *where) {
  hk_kernel *handle = look_up(self, where);
  if (!handle)
    return NULL;
  const char *text;
  hk_status status = hk_kernel_log(handle, &text);
  return status ? hkpy_raise(status) : PyUnicode_FromFormat("%s", text);
}

static PyObject *describe(hkpy_kernel *self, PyObject *args) {
  PyObject *where, *shared;
  uint32_t shared_bytes, block = 0;
  if (!PyArg_ParseTuple(args, "OO", &where, &shared) ||
      !hkpy_size_read(self, "shared", shared, 0, &shared_bytes))
    return NULL;
  hk_kernel *handle = look_up(self, where);
  if (!handle)
    return NULL;
  hk_kernel_info info = {.struct_size = sizeof info};
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_kernel_describe(handle, &info);
  if (!status)
    status = hk_kernel_suggest_block(handle, shared_bytes, &block);
  PyEval_RestoreThread(thread);
  if (status)
    return hkpy_raise(status);
  return Py_BuildValue("kkkkkI", info.registers, info.private_bytes, info.shared_bytes,
                       info.max_dynamic_shared_bytes, info.max_block, block);
}

static PyObject *find_variable(hkpy_kernel *self, PyObject *args) {
  PyObject *where;
  const char *name;
  hk_kernel *handle = PyArg_ParseTuple(args, "Os", &where, &name) ? look_up(self, where) : NULL;
  if (!handle)
    return NULL;
  void *address;
  size_t bytes;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_kernel_global(handle, name, &address, &bytes);
  PyEval_RestoreThread(thread);
  return status ? hkpy_raise(status) : Py_BuildValue("kk", (uintptr_t)address, bytes);
}

PyTypeObject hkpy_kernel_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache._core.KernelBase",
    .tp_basicsize = sizeof(hkpy_kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = kernel_new,
    .tp_dealloc = (destructor)kernel_dealloc,
    .tp_vectorcall_offset = offsetof(hkpy_kernel, call),
    .tp_call = PyVectorcall_Call,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = hkpy_launch_create},
    .tp_members =
        (PyMemberDef[]){
            {"name", T_OBJECT, offsetof(hkpy_kernel, name), READONLY, "The name in the source."},
            {0},
        },
    .tp_methods =
        (PyMethodDef[]){
            {"_load", HKPY_METHOD(load), METH_O, NULL},
            {"_signature", HKPY_METHOD(signature), METH_O, NULL},
            {"_log", HKPY_METHOD(compiler_log), METH_O, NULL},
            {"_describe", HKPY_METHOD(describe), METH_VARARGS, NULL},
            {"_variable", HKPY_METHOD(find_variable), METH_VARARGS, NULL},
            {0},
        },
};
