/* Turning a kernel's parameters on one target into the slots that a call reads. */
#include "kernel.h"

PyObject *hkpy_tuple(PyObject *const *items, Py_ssize_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++)
    PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
  return tuple;
}

static bool read_slot(PyObject *parameter, size_t *value_bytes, hkpy_slot *out) {
  PyObject *plan = PyObject_GetAttrString(parameter, "_plan");
  int way, writes;
  long long least, most;
  unsigned long long elements;
  unsigned size, pointee_align;
  bool ok = plan && PyArg_ParseTuple(plan, "iIpLLKI", &way, &size, &writes, &least, &most,
                                     &elements, &pointee_align);
  Py_XDECREF(plan);
  if (!ok)
    return false;
  /* A type's alignment divides its size. */
  size_t align = size & -size;
  align = align < 8 ? 8 : align > HKPY_VALUE_ALIGN ? HKPY_VALUE_ALIGN : align;
  size_t offset = (*value_bytes + align - 1) & -align;
  *value_bytes = offset + (size < 8 ? 8 : size);
  *out = (hkpy_slot){(hkpy_way)way,     writes,  size, (uint32_t)offset, least, most,
                     pointee_align - 1, elements};
  return true;
}

static hkpy_binding *create(PyObject *parameters) {
  Py_ssize_t count = PyTuple_Size(parameters);
  if (count < 0)
    return NULL;
  hkpy_binding *binding = PyMem_Calloc(1, sizeof *binding + (size_t)count * sizeof(hkpy_slot));
  if (!binding)
    return (hkpy_binding *)PyErr_NoMemory();
  binding->parameters = Py_NewRef(parameters);
  binding->count = count;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (!read_slot(PyTuple_GET_ITEM(parameters, i), &binding->value_bytes, &binding->slots[i])) {
      hkpy_bindings_free(binding);
      return NULL;
    }
  }
  return binding;
}

/* Another thread may be reading an earlier binding for the target, so that one is updated. */
static hkpy_binding *publish(hkpy_kernel *kernel, hkpy_binding *fresh) {
  for (hkpy_binding *old = kernel->bindings; old; old = old->next) {
    if (old->target == fresh->target && old->handle == fresh->handle &&
        old->count == fresh->count && old->value_bytes == fresh->value_bytes) {
      PyObject *parameters = old->parameters;
      old->parameters = fresh->parameters;
      fresh->parameters = parameters;
      old->refreshes = fresh->refreshes;
      memcpy(old->slots, fresh->slots, (size_t)old->count * sizeof(hkpy_slot));
      hkpy_bindings_free(fresh);
      return old;
    }
  }
  fresh->next = kernel->bindings;
  return kernel->bindings = fresh;
}

hkpy_binding *hkpy_binding_make(hkpy_kernel *kernel, hkpy_target *target, PyObject *const *args,
                                Py_ssize_t count) {
  unsigned refreshes = hkpy_refreshes;
  PyObject *parameters =
      PyObject_CallMethod((PyObject *)kernel, "_bind", "ON", target, hkpy_tuple(args, count));
  hkpy_binding *binding = parameters ? create(parameters) : NULL;
  Py_XDECREF(parameters);
  if (!binding)
    return NULL;
  binding->target = target->target;
  binding->refreshes = refreshes;
  /* _bind has loaded the kernel, so this is a hit. */
  hk_status status =
      hk_lookup(kernel->def, binding->target, kernel->source->options, &binding->handle);
  if (!status)
    return publish(kernel, binding);
  hkpy_raise(status);
  hkpy_bindings_free(binding);
  return NULL;
}

void hkpy_bindings_free(hkpy_binding *first) {
  for (hkpy_binding *next; first; first = next) {
    next = first->next;
    Py_DECREF(first->parameters);
    PyMem_Free(first);
  }
}
