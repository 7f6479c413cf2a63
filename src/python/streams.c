/* Choosing the stream of a launch or a batch. */
#include "arrays.h"

/* CUDA's legacy stream goes by 0 and by 1. */
static bool is_same(const void *a, const void *b) {
  return a == b || ((uintptr_t)a | (uintptr_t)b) == 1;
}

void hkpy_streams_name(hkpy_streams *streams, void *stream) {
  streams->differ |= streams->has_named && !is_same(streams->named, stream);
  streams->named = stream;
  streams->has_named = true;
}

void hkpy_streams_merge(hkpy_streams *into, const hkpy_streams *from) {
  if (from->exchange) {
    into->differ |= into->exchange && into->exchange != from->exchange;
    into->exchange = from->exchange;
  }
  if (from->ask_cupy)
    into->ask_cupy = from->ask_cupy;
  if (from->has_named)
    hkpy_streams_name(into, from->named);
  into->differ |= from->differ;
}

static bool name_cupy_stream(hkpy_streams *streams, intptr_t device) {
  static PyObject *ptr;
  if (!ptr && !(ptr = PyUnicode_InternFromString("ptr")))
    return false;
  PyObject *number = PyLong_FromSsize_t(device);
  PyObject *stream = number ? PyObject_CallOneArg(streams->ask_cupy, number) : NULL;
  PyObject *handle = stream ? PyObject_GetAttr(stream, ptr) : NULL;
  if (handle)
    hkpy_streams_name(streams, PyLong_AsVoidPtr(handle));
  Py_XDECREF(handle);
  Py_XDECREF(stream);
  Py_XDECREF(number);
  return !PyErr_Occurred();
}

static HKPY_COLD bool refuse(PyObject *who, const char *cause) {
  if (who)
    PyErr_Format(PyExc_ValueError, "kernel '%U': %s", who, cause);
  else
    PyErr_Format(PyExc_ValueError, "submitting a batch: %s", cause);
  return false;
}

bool hkpy_streams_reconcile(const hkpy_streams *streams, const hkpy_target *target, PyObject *who,
                            void **out) {
  hkpy_streams all = *streams;
  if (all.exchange) {
    if (HKPY_UNLIKELY(all.exchange->current_stream(DL_CUDA, (int32_t)target->device, out)))
      return false;
    hkpy_streams_name(&all, *out);
  }
  if (all.ask_cupy && !name_cupy_stream(&all, target->device))
    return false;
  if (HKPY_UNLIKELY(all.differ))
    return refuse(who, "the arrays belong to different streams or queues; order their work, and "
                       "choose one with stream=");
  /* The target's own queue is not ordered with any of the caller's. */
  if (HKPY_UNLIKELY(!target->spec && !all.has_named))
    return refuse(who, "no array has a queue; pass a pyopencl.CommandQueue as stream=");
  *out = all.named;
  return true;
}

bool hkpy_stream_read(PyObject *value, hkpy_stream *out) {
  static PyObject *describe;
  if (!describe && !(describe = hkpy_find_in_package("hkcache._streams", "describe")))
    return false;
  PyObject *description = PyObject_CallOneArg(describe, value), *target;
  unsigned long long handle;
  int place;
  bool ok = description && PyArg_ParseTuple(description, "KiO", &handle, &place, &target);
  if (ok)
    *out = (hkpy_stream){(void *)handle, (hkpy_place)place,
                         Py_IS_TYPE(target, &hkpy_target_type) ? (hkpy_target *)target : NULL};
  Py_XDECREF(description);
  return ok;
}

bool hkpy_stream_check(const hkpy_stream *stream, const hkpy_target *target) {
  if ((stream->place == target->place &&
       (!stream->target || stream->target->device == target->device)) ||
      (stream->place == HKPY_ANYWHERE && (target->place == HKPY_CUDA || !stream->handle)))
    return true;
  PyErr_Format(PyExc_ValueError, "the stream does not belong to %s, where the launch runs",
               hk_target_name(target->target));
  return false;
}
