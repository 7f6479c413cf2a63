/* A call's key. Two calls have the same key only if Triton would run the same kernel for both. The
 * key may tell more calls apart than Triton does, which only costs a miss.
 *
 * Each argument adds a word with a tag, and the tag says how many words follow. */
#include "triton.h"

#include "../torch.h"

enum {
  TAG_NONE = 1,
  TAG_FALSE,
  TAG_TRUE,
  TAG_INTEGER, /* one more word: the value */
  TAG_REAL,    /* one more word: the bits */
  TAG_OBJECT,  /* one more word: the address */
  TAG_TUPLE,   /* two more words, its type and length, and then its items */
  TAG_WRAPPED, /* the value of a tl.constexpr follows */
  TAG_BOOL,    /* from here on, arguments that are read when the kernel runs */
  TAG_I32,
  TAG_I64,
  TAG_U64,
  TAG_FLOAT,
  TAG_TORCH,  /* the upper half has the dtype */
  TAG_POINTER /* a TAG_OBJECT for the dtype follows */
};

/* A keyword may be an option too, so it matters how an argument was given. */
enum { IS_ONE = 1 << 8, IS_ALIGNED = 1 << 9, IS_DEFAULT = 1 << 10 };
enum { DEEPEST = 8, MOST_WORDS_AT_ONCE = 4 };

static inline bool put(tr_call *c, uint64_t word) {
  c->key[c->words++] = word;
  return true;
}

static inline bool has_room(tr_call *c) {
  return c->words + MOST_WORDS_AT_ONCE <= TR_WORDS || tr_refuse(c, "too many arguments");
}

/* Takes over the reference. A variant keeps the object, so no other can get its address. */
static bool put_address(tr_call *c, PyObject *value) {
  if (!tr_own(c, value))
    return false;
  c->named[c->named_count++] = value;
  return put(c, (uintptr_t)value);
}

/* ---- Constants ---- */

static bool is_stable(const tr_call *c, PyObject *value) {
  PyObject *types = c->dispatcher->stable_types;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++)
    if (PyObject_TypeCheck(value, (PyTypeObject *)PyTuple_GET_ITEM(types, i)))
      return true;
  return false;
}

static bool put_constant(tr_call *c, PyObject *value, uint64_t marks, int depth);

static __attribute__((noinline)) bool put_rare_constant(tr_call *c, PyObject *value, uint64_t marks,
                                                        int depth) {
  if (PyLong_CheckExact(value)) {
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
      return put(c, marks | TAG_INTEGER) && put(c, (uint64_t)number);
  } else if (PyFloat_CheckExact(value)) {
    return put(c, marks | TAG_REAL) && put(c, (tr_value){.real = PyFloat_AS_DOUBLE(value)}.bits);
  } else if (PyUnicode_CheckExact(value) || is_stable(c, value)) {
    Py_INCREF(value);
    if (PyUnicode_CheckExact(value))
      PyUnicode_InternInPlace(&value);
    return put(c, marks | TAG_OBJECT) && put_address(c, value);
  } else if (depth < DEEPEST && Py_IS_TYPE(value, c->dispatcher->constexpr_type)) {
    PyObject *inner = PyObject_GetAttr(value, tr_names.value);
    return tr_own(c, inner) && put(c, marks | TAG_WRAPPED) && put_constant(c, inner, 0, depth + 1);
  } else if (depth < DEEPEST && PyTuple_Check(value)) {
    bool ok = put(c, marks | TAG_TUPLE) && put_address(c, Py_NewRef((PyObject *)Py_TYPE(value))) &&
              put(c, (uint64_t)PyTuple_GET_SIZE(value));
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(value); i++)
      ok = put_constant(c, PyTuple_GET_ITEM(value, i), 0, depth + 1);
    return ok;
  }
  return tr_refuse(c, "a constant of an unknown type");
}

static inline bool put_constant(tr_call *c, PyObject *value, uint64_t marks, int depth) {
  int64_t number;
  if (!has_room(c))
    return false;
  if (hkpy_small_int(value, &number))
    return put(c, marks | TAG_INTEGER) && put(c, (uint64_t)number);
  if (value == Py_None || PyBool_Check(value))
    return put(c, marks | (value == Py_None ? TAG_NONE : value == Py_True ? TAG_TRUE : TAG_FALSE));
  return put_rare_constant(c, value, marks, depth);
}

/* ---- Other arguments ---- */

static inline uint64_t alignment_of(const tr_param *param, uint64_t bits) {
  return param->sees_alignment && bits % 16 == 0 ? IS_ALIGNED : 0;
}

static inline bool put_integer(tr_call *c, const tr_param *param, PyObject *value, uint64_t marks,
                               tr_value *out) {
  int overflow = 0;
  if (HKPY_UNLIKELY(!hkpy_small_int(value, &out->integer)))
    out->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (HKPY_UNLIKELY(overflow)) {
    out->bits = PyLong_AsUnsignedLongLong(value);
    if (PyErr_Occurred())
      return PyErr_Clear(), tr_refuse(c, "an integer out of range");
  }
  marks |= overflow ? TAG_U64 : out->integer == (int32_t)out->integer ? TAG_I32 : TAG_I64;
  return put(c, marks | (param->sees_one && out->bits == 1 ? IS_ONE : 0) |
                    alignment_of(param, out->bits));
}

/* For whatever else has a data_ptr() and a dtype, such as the result of triton.reinterpret. */
static __attribute__((noinline)) bool put_other(tr_call *c, const tr_param *param, PyObject *value,
                                                uint64_t marks, tr_value *out) {
  if (value == Py_None || PyUnicode_CheckExact(value) || is_stable(c, value) ||
      Py_IS_TYPE(value, c->dispatcher->constexpr_type))
    return put_constant(c, value, marks, 0);
  if (PyTuple_Check(value) || !PyObject_HasAttr(value, tr_names.data_ptr))
    return tr_refuse(c, "a descriptor, a tuple or an unknown type");
  PyObject *address = PyObject_CallMethodNoArgs(value, tr_names.data_ptr);
  out->bits = address ? PyLong_AsUnsignedLongLong(address) : 0;
  Py_XDECREF(address);
  PyObject *dtype = PyErr_Occurred() ? NULL : PyObject_GetAttr(value, tr_names.dtype);
  if (!dtype && !PyErr_ExceptionMatches(PyExc_Exception))
    return false;
  PyErr_Clear();
  int device = dtype && out->bits ? hkpy_device_of(out->bits) : HKPY_NO_DEVICE;
  if (device != c->device && device != HKPY_UNKNOWN_DEVICE) {
    Py_XDECREF(dtype);
    return tr_refuse(c, "a tensor that is empty or not on the current device");
  }
  c->tensors[c->tensor_count++] = value;
  return put(c, marks | TAG_POINTER | alignment_of(param, out->bits)) && put_address(c, dtype);
}

static inline bool put_argument(tr_call *c, const tr_param *param, PyObject *value, uint64_t marks,
                                tr_value *out) {
  if (!has_room(c))
    return false;
  if (PyLong_CheckExact(value))
    return put_integer(c, param, value, marks, out);
  if (PyFloat_CheckExact(value)) {
    out->real = PyFloat_AS_DOUBLE(value);
    return put(c, marks | TAG_FLOAT);
  }
  if (PyBool_Check(value)) {
    out->bits = value == Py_True;
    return put(c, marks | TAG_BOOL);
  }
  hkpy_torch_tensor tensor;
  if (HKPY_UNLIKELY(!hkpy_torch_read_any(value, &tensor) || tensor.device != c->device))
    return put_other(c, param, value, marks, out);
  out->bits = (uintptr_t)tensor.address;
  c->tensors[c->tensor_count++] = value;
  return put(c, marks | TAG_TORCH | (uint64_t)tensor.dtype << 32 | alignment_of(param, out->bits));
}

bool tr_make_key(tr_call *c) {
  const tr_param *param = c->dispatcher->params;
  put(c, (uint64_t)c->device << 32 | (uint64_t)c->positional);
  for (Py_ssize_t i = 0, count = c->dispatcher->count; i < count; i++, param++) {
    PyObject *value = c->values[i] ? c->values[i] : param->fallback;
    uint64_t marks = c->values[i] ? 0 : IS_DEFAULT;
    if (HKPY_UNLIKELY(!value))
      return tr_refuse(c, "arguments that do not fit");
    if (!(param->is_constant ? put_constant(c, value, marks, 0)
                             : put_argument(c, param, value, marks, &c->raw[i])))
      return false;
  }
  for (Py_ssize_t i = 0; i < c->option_count; i++)
    if (!has_room(c) || !put_address(c, Py_NewRef(c->option_names[i])) ||
        !put_constant(c, c->options[i], 0, 0))
      return false;
  return true;
}
