/* Finding the variant for a call's key, or having the package describe a new one.
 *
 * A variant also rests on state that is no argument, such as Triton's hooks and the kernel's
 * globals. Its guards watch that state, and a variant whose guard fails is described again.
 *
 * The struct only borrows its objects. It lies in a bytearray, and a tuple called its holder owns
 * that and the objects, where the garbage collector can see them. */
#include "triton.h"

/* Past this many, a dispatcher starts again. Triton still has their kernels. */
enum { MOST_VARIANTS = 4096 };

/* With a key, the dict must map it to `value`. Without one, the list or dict must have that size.
 */
typedef struct tr_guard {
  PyObject *container, *key, *value;
  Py_ssize_t number; /* the size, or the position from which PyDict_Next gave the item last time */
} tr_guard;

uint64_t tr_misses;

static tr_variant *variant_in(PyObject *holder) {
  return (tr_variant *)(void *)PyByteArray_AS_STRING(PyTuple_GET_ITEM(holder, 0));
}

/* ---- Guards ---- */

static HKPY_COLD bool find_item(tr_guard *guard) {
  PyObject *key, *value;
  for (Py_ssize_t at = 0, before = 0; PyDict_Next(guard->container, &at, &key, &value);
       before = at) {
    if (key == guard->key) {
      guard->number = before;
      return value == guard->value;
    }
  }
  return false;
}

static inline bool holds(tr_guard *guard) {
  if (guard->key == Py_None)
    return guard->number == (PyList_Check(guard->container) ? PyList_GET_SIZE(guard->container)
                                                            : PyDict_GET_SIZE(guard->container));
  Py_ssize_t at = guard->number;
  PyObject *key, *value;
  return PyDict_Next(guard->container, &at, &key, &value) && key == guard->key
             ? value == guard->value
             : find_item(guard);
}

static inline bool is_current(const tr_variant *variant) {
  for (size_t i = 0; i < variant->guard_count; i++)
    if (!holds(&variant->guards[i]))
      return false;
  return true;
}

/* ---- Reading the package's description, which is the Variant of _variant.py ---- */

static bool read_guard(PyObject *item, tr_guard *out) {
  *out = (tr_guard){0};
  if (!PyArg_ParseTuple(item, "OOO", &out->container, &out->key, &out->value))
    return false;
  if (!PyDict_Check(out->container) && !(out->key == Py_None && PyList_Check(out->container)))
    return PyErr_Format(PyExc_SystemError, "cannot guard %R", out->container);
  if (out->key == Py_None)
    out->number = PyLong_AsSsize_t(out->value);
  return !PyErr_Occurred();
}

static bool read_slot(PyObject *item, tr_slot *out) {
  int is_narrowed;
  long long least, most;
  if (!PyArg_ParseTuple(item, "npLL", &out->param, &is_narrowed, &least, &most))
    return false;
  *out = (tr_slot){out->param, is_narrowed, least, most};
  return true;
}

static bool read_code(PyObject *code, tr_variant *out) {
  int is_cooperative, is_programmatic;
  out->config = (hk_launch_config){.grid = {1, 1, 1}, .block = {1, 1, 1}};
  if (!PyArg_ParseTuple(code, "OO!O!nIIpp", &out->compiled, &hkpy_kernel_type, &out->kernel,
                        &hkpy_target_type, &out->target, &out->value_count, &out->config.block[0],
                        &out->config.shared_bytes, &is_cooperative, &is_programmatic))
    return false;
  out->config.flags =
      (is_cooperative ? HK_LAUNCH_COOPERATIVE : 0) | (is_programmatic ? HK_LAUNCH_PROGRAMMATIC : 0);
  /* The package has loaded the kernel, so this is a hit. */
  hk_status status = hk_lookup(out->kernel->def, out->target->target, NULL, &out->handle);
  return !status || hkpy_raise(status);
}

static PyObject *hold(const tr_call *c, PyObject *description) {
  tr_variant v = {.words = c->words};
  PyObject *guards, *slots, *code;
  if (!PyArg_ParseTuple(description, "zO!O!O", &v.refusal, &PyTuple_Type, &guards, &PyTuple_Type,
                        &slots, &code) ||
      (!v.refusal && !read_code(code, &v)))
    return NULL;
  v.guard_count = (size_t)PyTuple_GET_SIZE(guards);
  v.slot_count = (size_t)PyTuple_GET_SIZE(slots);
  size_t size = sizeof v + v.words * sizeof *v.key + v.guard_count * sizeof *v.guards +
                v.slot_count * sizeof *v.slots;
  PyObject *holder = Py_BuildValue("NON", PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size),
                                   description, hkpy_tuple(c->named, (Py_ssize_t)c->named_count));
  if (!holder)
    return NULL;
  v.key = memcpy(variant_in(holder) + 1, c->key, v.words * sizeof *v.key);
  v.guards = (tr_guard *)(v.key + v.words);
  v.slots = (tr_slot *)(v.guards + v.guard_count);
  *variant_in(holder) = v;
  bool ok = true;
  for (size_t i = 0; ok && i < v.guard_count; i++)
    ok = read_guard(PyTuple_GET_ITEM(guards, i), &v.guards[i]);
  for (size_t i = 0; ok && i < v.slot_count; i++)
    ok = read_slot(PyTuple_GET_ITEM(slots, i), &v.slots[i]);
  if (!ok)
    Py_CLEAR(holder);
  return holder;
}

/* ---- Finding ---- */

static HKPY_COLD PyObject *learn(const tr_call *c, PyObject *key) {
  tr_dispatcher *self = c->dispatcher;
  PyObject *description =
      PyObject_CallMethod(self->owner, "describe", "iNN", c->device,
                          hkpy_tuple(c->values, c->positional), tr_keywords(c, c->positional));
  PyObject *holder = description ? hold(c, description) : NULL;
  Py_XDECREF(description);
  if (PyDict_GET_SIZE(self->variants) >= MOST_VARIANTS)
    PyDict_Clear(self->variants);
  if (holder && PyDict_SetItem(self->variants, key, holder) < 0)
    Py_CLEAR(holder);
  tr_misses += holder != NULL;
  return holder;
}

static __attribute__((noinline)) PyObject *look_up(const tr_call *c) {
  tr_dispatcher *self = c->dispatcher;
  PyObject *key =
      PyBytes_FromStringAndSize((char *)c->key, (Py_ssize_t)(c->words * sizeof *c->key));
  PyObject *holder = key ? PyDict_GetItemWithError(self->variants, key) : NULL;
  holder = holder && is_current(variant_in(holder)) ? Py_NewRef(holder)
           : PyErr_Occurred()                       ? NULL
                                                    : learn(c, key);
  Py_XDECREF(key);
  Py_XSETREF(self->last, Py_XNewRef(holder));
  return holder;
}

PyObject *tr_variant_find(tr_call *c, const tr_variant **out) {
  PyObject *holder = c->dispatcher->last;
  const tr_variant *last = holder ? variant_in(holder) : NULL;
  holder = last && last->words == c->words &&
                   memcmp(last->key, c->key, c->words * sizeof *c->key) == 0 && is_current(last)
               ? Py_NewRef(holder)
               : look_up(c);
  *out = holder ? variant_in(holder) : NULL;
  return holder;
}
