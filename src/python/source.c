/* An hk_program with its options, which a Program and its kernels share. */
#include "core.h"

/* `headers` holds a name and then a text for each header. */
static hk_status create(hkpy_source *self, hk_source *source, const char **headers, hk_part *parts,
                        const char **options, size_t option_count) {
  for (size_t i = 0; i < source->header_count; i++)
    parts[i] = (hk_part){.name = headers[2 * i], .data = headers[2 * i + 1]};
  source->headers = parts;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_options_intern(options, option_count, &self->options);
  if (!status)
    status = hk_program_create(source, &self->program);
  PyEval_RestoreThread(thread);
  return status;
}

static int optional_bytes(PyObject *value, void *out) {
  return value == Py_None || PyArg_Parse(value, "y", out);
}

static PyObject *source_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  hk_source source = {.struct_size = sizeof source};
  PyObject *header_tuple, *option_tuple;
  Py_ssize_t cubin_bytes = 0;
  if (!PyArg_ParseTuple(args, "O&O&O!O!|y#", optional_bytes, &source.text, optional_bytes,
                        &source.path, &PyTuple_Type, &header_tuple, &PyTuple_Type, &option_tuple,
                        &source.data, &cubin_bytes))
    return NULL;
  source.size = (size_t)cubin_bytes;
  source.is_only_loaded = source.data != NULL;
  source.format = source.data ? HK_FORMAT_CUBIN : HK_FORMAT_SOURCE;
  source.header_count = (size_t)PyTuple_GET_SIZE(header_tuple) / 2;
  hk_part *parts = PyMem_Calloc(source.header_count + 1, sizeof *parts);
  if (!parts)
    return PyErr_NoMemory();
  const char **headers = hkpy_strings(header_tuple);
  const char **options = headers ? hkpy_strings(option_tuple) : NULL;
  hkpy_source *self = options ? (hkpy_source *)type->tp_alloc(type, 0) : NULL;
  hk_status status =
      self ? create(self, &source, headers, parts, options, (size_t)PyTuple_GET_SIZE(option_tuple))
           : HK_OK;
  if (status) {
    hkpy_raise(status);
    Py_CLEAR(self);
  }
  PyMem_Free(options);
  PyMem_Free(headers);
  PyMem_Free(parts);
  return (PyObject *)self;
}

static void source_dealloc(hkpy_source *self) {
  if (self->program && !hkpy_is_exiting()) {
    PyThreadState *thread = PyEval_SaveThread();
    hk_program_release(self->program);
    PyEval_RestoreThread(thread);
  }
  Py_TYPE(self)->tp_free(self);
}

static PyObject *list_kernels(hkpy_source *self, PyObject *where) {
  hkpy_target *target = hkpy_target_from(where);
  if (!target)
    return NULL;
  const char *const *names;
  size_t count;
  PyThreadState *thread = hkpy_compile_begin();
  hk_status status =
      hk_program_kernels(self->program, target->target, self->options, &names, &count);
  hkpy_compile_end(thread);
  if (status)
    return hkpy_raise(status);
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++) {
    PyObject *name = PyUnicode_FromFormat("%s", names[i]);
    if (name)
      PyList_SET_ITEM(list, (Py_ssize_t)i, name);
    else
      Py_CLEAR(list);
  }
  return list;
}

PyTypeObject hkpy_source_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache._core.Source",
    .tp_basicsize = sizeof(hkpy_source),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = source_new,
    .tp_dealloc = (destructor)source_dealloc,
    .tp_methods = (PyMethodDef[]){{"kernels", HKPY_METHOD(list_kernels), METH_O, NULL}, {0}},
};
