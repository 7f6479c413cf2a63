/* What triton.autotune and triton.heuristics do to a call once they are tuned. Their attributes are
 * read at each call, so a change to a config or a choice takes effect as it does in Triton. */
#include "triton.h"

#include "../torch.h"

enum { STAGE, STAGE_FN, STAGE_KEYS, STAGE_INDEXES, STAGE_CONFIG_TYPE }; /* the items of a Stage */

static PyObject *attribute(tr_call *c, PyObject *owner, PyObject *name) {
  PyObject *value = PyObject_GetAttr(owner, name);
  return tr_own(c, value) ? value : NULL;
}

/* Binds what `name` and `value` borrow, which other code may drop during the call. */
static bool bind_borrowed(tr_call *c, PyObject *name, PyObject *value, bool may_replace) {
  return tr_own(c, Py_NewRef(name)) && tr_own(c, Py_NewRef(value)) &&
         tr_bind(c, name, value, may_replace);
}

/* ---- Heuristics ---- */

static bool apply_heuristics(tr_call *c, PyObject *stage) {
  PyObject *functions = attribute(c, stage, tr_names.values), *name, *function, *seen;
  if (!functions)
    return false;
  if (!PyDict_Check(functions))
    return tr_refuse(c, "heuristics of an unknown kind");
  if (!tr_own(c, seen = tr_keywords(c, 0)) || PyDict_SetItem(seen, tr_names.grid, c->grid) < 0 ||
      PyDict_SetItem(seen, tr_names.warmup, Py_False) < 0)
    return false;
  for (Py_ssize_t at = 0; PyDict_Next(functions, &at, &name, &function);) {
    PyObject *value;
    if (!tr_own(c, Py_NewRef(name)) || !tr_own(c, Py_NewRef(function)) ||
        !tr_own(c, value = PyObject_CallOneArg(function, seen)) ||
        PyDict_SetItem(seen, name, value) < 0 || !tr_bind(c, name, value, true))
      return false;
  }
  return true;
}

/* ---- Autotuners ---- */

/* A new reference to str(value.dtype), or to None if it has no dtype. */
static PyObject *name_of_dtype(PyObject *value) {
  static PyObject *known[HKPY_TORCH_DTYPES];
  if (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
      value == Py_None)
    Py_RETURN_NONE;
  hkpy_torch_tensor tensor;
  bool is_torch = hkpy_torch_read_any(value, &tensor);
  if (is_torch && known[tensor.dtype])
    return Py_NewRef(known[tensor.dtype]);
  if (!PyObject_HasAttr(value, tr_names.dtype))
    Py_RETURN_NONE;
  PyObject *dtype = PyObject_GetAttr(value, tr_names.dtype);
  PyObject *name = dtype ? PyObject_Str(dtype) : NULL;
  Py_XDECREF(dtype);
  if (is_torch && name)
    known[tensor.dtype] = Py_NewRef(name);
  return name;
}

/* The tuple under which the autotuner keeps its choice. */
static PyObject *make_tuning_key(const tr_call *c, PyObject *indexes) {
  PyObject *items[2 * TR_PARAMS];
  Py_ssize_t count = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(indexes); i++) {
    PyObject *value = c->values[PyLong_AsSsize_t(PyTuple_GET_ITEM(indexes, i))];
    if (value)
      items[count++] = Py_NewRef(value);
  }
  PyObject *name = Py_None;
  for (Py_ssize_t i = 0; name && i < c->given; i++) {
    name = name_of_dtype(c->values[c->order[i]]);
    if (name && name != Py_None)
      items[count++] = name;
    else
      Py_XDECREF(name);
  }
  PyObject *key = name ? hkpy_tuple(items, count) : NULL;
  while (count--)
    Py_DECREF(items[count]);
  return key;
}

static PyObject *choose_config(tr_call *c, PyObject *stage, PyObject *indexes) {
  PyObject *configs = attribute(c, stage, tr_names.configs), *key;
  Py_ssize_t count = configs ? PyObject_Size(configs) : -1;
  if (count < 0)
    return NULL;
  if (count <= 1)
    return PySequence_GetItem(configs, 0);
  PyObject *cache = attribute(c, stage, tr_names.cache);
  if (!cache || !tr_own(c, key = make_tuning_key(c, indexes)))
    return NULL;
  PyObject *config = PyDict_CheckExact(cache) ? PyDict_GetItemWithError(cache, key) : NULL;
  if (!config && !PyErr_Occurred())
    tr_refuse(c, "tuning");
  return Py_XNewRef(config);
}

static bool apply_config(tr_call *c, PyObject *stage, PyObject *facts) {
  PyObject *config = choose_config(c, stage, PyTuple_GET_ITEM(facts, STAGE_INDEXES));
  PyObject *hook, *constants, *name, *value;
  if (!tr_own(c, config) || !(hook = attribute(c, config, tr_names.pre_hook)) ||
      !(constants = attribute(c, config, tr_names.kwargs)) ||
      PyObject_SetAttr(stage, tr_names.best_config, config) < 0)
    return false;
  if ((PyObject *)Py_TYPE(config) != PyTuple_GET_ITEM(facts, STAGE_CONFIG_TYPE))
    return tr_refuse(c, "a config of an unknown kind");
  if (hook != Py_None || !PyDict_Check(constants))
    return tr_refuse(c, "a config with a pre_hook");
  for (Py_ssize_t at = 0; PyDict_Next(constants, &at, &name, &value);)
    if (!bind_borrowed(c, name, value, false))
      return false;
  PyObject *const options[] = {tr_names.num_warps, tr_names.num_ctas, tr_names.num_stages,
                               tr_names.maxnreg, tr_names.ir_override};
  for (size_t i = 0; i < sizeof options / sizeof(PyObject *); i++)
    if (!(value = attribute(c, config, options[i])) ||
        (value != Py_None && !tr_bind(c, options[i], value, false)))
      return false;
  return true;
}

static bool is_unchanged(tr_call *c, PyObject *stage, PyObject *name, PyObject *first) {
  PyObject *now = attribute(c, stage, name);
  int is_equal = !now                  ? -1
                 : name == tr_names.fn ? now == first
                                       : PyObject_RichCompareBool(now, first, Py_EQ);
  return is_equal > 0 || (is_equal == 0 && tr_refuse(c, TR_CHANGED));
}

static bool apply_stage(tr_call *c, PyObject *facts) {
  PyObject *stage = PyTuple_GET_ITEM(facts, STAGE), *keys = PyTuple_GET_ITEM(facts, STAGE_KEYS);
  if (!is_unchanged(c, stage, tr_names.fn, PyTuple_GET_ITEM(facts, STAGE_FN)))
    return false;
  if (keys == Py_None)
    return apply_heuristics(c, stage);
  return is_unchanged(c, stage, tr_names.keys, keys) && apply_config(c, stage, facts);
}

bool tr_pass_stages(tr_call *c) {
  PyObject *stages = c->dispatcher->stages;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(stages); i++)
    if (!apply_stage(c, PyTuple_GET_ITEM(stages, i)))
      return false;
  return true;
}
