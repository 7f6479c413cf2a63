/* One call of a Triton kernel, from its arguments to its launch or its hand-over. */
#include "triton.h"

#include "../streak.h"

/* Triton appends pointers to scratch memory, which stay NULL for a kernel that needs none. */
enum { MOST_SCRATCH_POINTERS = 4 };

uint64_t tr_launches;

/* ---- The current stream ---- */

static PyObject *ask_triton; /* its driver's get_current_stream */

static int current_stream_by_triton(int32_t device_type, int32_t device, void **out) {
  (void)device_type;
  PyObject *stream = PyObject_CallFunction(ask_triton, "i", device);
  *out = stream ? PyLong_AsVoidPtr(stream) : NULL;
  Py_XDECREF(stream);
  return PyErr_Occurred() ? -1 : 0;
}

static const dl_exchange by_triton = {.current_stream = current_stream_by_triton};
static hkpy_streams streams = {.exchange = &by_triton};

/* PyTorch's exchange API gives the same stream faster, and a batch then knows that its other
 * launches on tensors share that stream. */
static PyObject *use_streams(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *function, *capsule;
  if (!PyArg_ParseTuple(args, "OO", &function, &capsule))
    return NULL;
  const dl_exchange *exchange = hkpy_exchange_in(capsule);
  streams.exchange = exchange ? exchange : &by_triton;
  Py_XSETREF(ask_triton, Py_NewRef(function));
  Py_RETURN_NONE;
}

static PyObject *counts(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  return Py_BuildValue("KK", (unsigned long long)tr_launches, (unsigned long long)tr_misses);
}

PyMethodDef tr_launch_functions[] = {{"triton_use_streams", use_streams, METH_VARARGS, NULL},
                                     {"triton_counts", counts, METH_NOARGS, NULL},
                                     {0}};

/* ---- Launching ---- */

static inline bool convert(tr_call *c, const tr_variant *variant, void **out) {
  static uint64_t no_scratch;
  for (size_t i = 0; i < variant->slot_count; i++) {
    const tr_slot *slot = &variant->slots[i];
    tr_value *value = out[i] = &c->raw[slot->param];
    if (HKPY_UNLIKELY(value->integer < slot->least || value->integer > slot->most))
      return tr_refuse(c, "an integer out of range");
    if (slot->is_narrowed)
      memcpy(value, &(float){(float)value->real}, sizeof(float)); /* the low bytes come first */
  }
  for (size_t i = variant->slot_count; i < variant->value_count; i++)
    out[i] = &no_scratch;
  return true;
}

static inline bool launch_variant(tr_call *c, const tr_variant *variant, hkpy_batch *batch) {
  void *values[TR_PARAMS + MOST_SCRATCH_POINTERS];
  hk_launch_config config = variant->config;
  if (HKPY_UNLIKELY(variant->refusal))
    return tr_refuse(c, variant->refusal);
  if (!convert(c, variant, values) || !tr_read_grid(c, &config))
    return false;
  if (batch)
    return hkpy_batch_record(batch, &(hkpy_record){variant->kernel, variant->target,
                                                   variant->handle, &config, values, c->tensors,
                                                   NULL, (Py_ssize_t)c->tensor_count, &streams});
  return streams.exchange->current_stream(DL_CUDA, c->device, &config.stream) == 0 &&
         hkpy_streak_launch(variant->kernel, variant->target, variant->handle, &config, values);
}

/* A thread has no current context before its first launch. */
static HKPY_COLD bool ask_for_device(tr_call *c) {
  PyObject *number = PyObject_CallMethod(c->dispatcher->owner, "current_device", NULL);
  bool ok = number && PyArg_Parse(number, "i", &c->device);
  Py_XDECREF(number);
  return ok;
}

/* A replacement for the outermost `run` may call the dispatcher's, and is then not called again. */
static inline bool has_replaced_run(const tr_dispatcher *self, bool is_run) {
  for (Py_ssize_t i = is_run; i < PyTuple_GET_SIZE(self->layers); i++)
    if (PyDict_GetItemWithError(PyTuple_GET_ITEM(self->layers, i), tr_names.run))
      return true;
  return false;
}

static inline bool read_call(tr_call *c, PyObject *const *args, PyObject *keywords,
                             uint64_t skipped) {
  const tr_dispatcher *self = c->dispatcher;
  if (HKPY_UNLIKELY(self->refusal != Py_None))
    return tr_refuse(c, PyUnicode_AsUTF8(self->refusal));
  if (HKPY_UNLIKELY(has_replaced_run(self, skipped)))
    return tr_refuse(c, TR_CHANGED);
  if (HKPY_UNLIKELY(c->positional > self->count))
    return tr_refuse(c, "arguments that do not fit");
  for (Py_ssize_t i = 0; i < self->count; i++) {
    c->values[i] = i < c->positional ? args[i] : NULL;
    c->order[i] = (uint8_t)i;
  }
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++, skipped >>= 1)
    if (!(skipped & 1) &&
        !tr_bind(c, PyTuple_GET_ITEM(keywords, i), args[c->positional + i], false))
      return false;
  return ((c->device = hkpy_current_device()) >= 0 || ask_for_device(c)) &&
         (!PyTuple_GET_SIZE(self->stages) || tr_pass_stages(c)) && tr_make_key(c);
}

/* ---- Handing over ---- */

/* A batch makes the call when it is submitted. */
static HKPY_COLD PyObject *hand_over(const tr_call *c, hkpy_batch *batch, PyObject *const *args,
                                     PyObject *keywords, uint64_t skipped) {
  const char *method = batch ? "defer" : skipped ? "hand_run_over" : "hand_over";
  PyObject *named = PyDict_New();
  for (Py_ssize_t i = 0; named && keywords && i < PyTuple_GET_SIZE(keywords); i++, skipped >>= 1)
    if (!(skipped & 1) &&
        PyDict_SetItem(named, PyTuple_GET_ITEM(keywords, i), args[c->positional + i]) < 0)
      Py_CLEAR(named);
  PyObject *result = PyObject_CallMethod(c->dispatcher->owner, method, "sONN", c->refusal, c->grid,
                                         hkpy_tuple(args, c->positional), named);
  if (!result || !batch)
    return result;
  PyObject *target, *call;
  bool ok = PyArg_ParseTuple(result, "O!O", &hkpy_target_type, &target, &call) &&
            hkpy_batch_defer(batch, (hkpy_target *)target, &streams, call);
  Py_DECREF(result);
  return ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *tr_launch(tr_dispatcher *dispatcher, PyObject *grid, hkpy_batch *batch,
                    PyObject *const *args, Py_ssize_t count, PyObject *keywords, uint64_t skipped) {
  tr_call c; /* its arrays are filled as they are used */
  c.dispatcher = dispatcher;
  c.grid = grid;
  c.refusal = NULL;
  c.positional = c.given = count;
  c.option_count = 0;
  c.words = c.tensor_count = c.owned_count = c.named_count = 0;
  const tr_variant *variant = NULL;
  PyObject *holder = read_call(&c, args, keywords, skipped) ? tr_variant_find(&c, &variant) : NULL;
  PyObject *result = NULL;
  if (HKPY_LIKELY(holder && launch_variant(&c, variant, batch))) {
    tr_launches++;
    result = Py_NewRef(batch ? Py_None : variant->compiled);
  } else if (c.refusal) {
    result = hand_over(&c, batch, args, keywords, skipped);
  }
  Py_XDECREF(holder);
  while (c.owned_count--)
    Py_DECREF(c.owned[c.owned_count]);
  return result;
}
