/* Matching a call's arguments with the parameters, and showing them to the caller's functions. */
#include "triton.h"

#define MISFIT "arguments that do not fit"

static bool add_option(tr_call *c, PyObject *name, PyObject *value, bool may_replace) {
  Py_ssize_t i = 0;
  while (i < c->option_count && c->option_names[i] != name)
    i++;
  if (i == TR_OPTIONS || (i < c->option_count && !may_replace))
    return tr_refuse(c, MISFIT);
  c->option_count += i == c->option_count;
  c->option_names[i] = name;
  c->options[i] = value;
  return true;
}

bool tr_bind(tr_call *c, PyObject *name, PyObject *value, bool may_replace) {
  if (HKPY_UNLIKELY(!PyUnicode_CheckExact(name)))
    return tr_refuse(c, MISFIT);
  if (HKPY_UNLIKELY(!PyUnicode_CHECK_INTERNED(name))) {
    Py_INCREF(name);
    PyUnicode_InternInPlace(&name);
    if (!tr_own(c, name))
      return false;
  }
  const tr_param *params = c->dispatcher->params;
  Py_ssize_t i = c->dispatcher->count;
  while (i-- && params[i].name != name)
    continue;
  if (i < 0)
    return add_option(c, name, value, may_replace);
  if (c->values[i] && (!may_replace || i < c->positional))
    return tr_refuse(c, MISFIT);
  if (!c->values[i])
    c->order[c->given++] = (uint8_t)i;
  c->values[i] = value;
  return true;
}

PyObject *tr_keywords(const tr_call *c, Py_ssize_t first) {
  PyObject *dict = PyDict_New();
  for (Py_ssize_t i = first; dict && i < c->given; i++)
    if (PyDict_SetItem(dict, c->dispatcher->params[c->order[i]].name, c->values[c->order[i]]) < 0)
      Py_CLEAR(dict);
  for (Py_ssize_t i = 0; dict && i < c->option_count; i++)
    if (PyDict_SetItem(dict, c->option_names[i], c->options[i]) < 0)
      Py_CLEAR(dict);
  return dict;
}

static PyObject *value_of(const tr_call *c, Py_ssize_t i) {
  return c->values[i] ? c->values[i] : c->dispatcher->params[i].fallback;
}

/* Triton launches with what the grid function leaves in the dict. */
static bool has_arguments(const tr_call *c, PyObject *meta) {
  PyObject *value;
  bool is_same = PyDict_GET_SIZE(meta) == c->dispatcher->count;
  for (Py_ssize_t at = 0, i = 0; is_same && PyDict_Next(meta, &at, NULL, &value); i++)
    is_same = value == value_of(c, i);
  return is_same;
}

static PyObject *call_grid(tr_call *c) {
  const tr_param *params = c->dispatcher->params;
  PyObject *meta = PyDict_New();
  for (Py_ssize_t i = 0; meta && i < c->dispatcher->count; i++)
    if (PyDict_SetItem(meta, params[i].name, value_of(c, i)) < 0)
      Py_CLEAR(meta);
  PyObject *grid = meta ? PyObject_CallOneArg(c->grid, meta) : NULL;
  if (grid && !has_arguments(c, meta)) {
    Py_CLEAR(grid);
    tr_refuse(c, "a grid function that changes the arguments");
  }
  Py_XDECREF(meta);
  return grid;
}

static bool read_size(PyObject *value, uint32_t *out) {
  int64_t size;
  if (HKPY_UNLIKELY(!hkpy_small_int(value, &size))) {
    size = PyIndex_Check(value) ? PyNumber_AsSsize_t(value, NULL) : -1;
    PyErr_Clear();
  }
  *out = (uint32_t)size;
  return size >= 0 && size <= INT32_MAX;
}

bool tr_read_grid(tr_call *c, hk_launch_config *out) {
  PyObject *grid = c->grid;
  if (!PyTuple_CheckExact(grid) && PyCallable_Check(grid) && !tr_own(c, grid = call_grid(c)))
    return false;
  if (HKPY_UNLIKELY(PyList_Check(grid)) && !tr_own(c, grid = PyList_AsTuple(grid)))
    return false;
  Py_ssize_t count = PyTuple_Check(grid) ? PyTuple_GET_SIZE(grid) : 0;
  bool is_read = count >= 1 && count <= 3;
  for (Py_ssize_t i = 0; is_read && i < count; i++)
    is_read = read_size(PyTuple_GET_ITEM(grid, i), &out->grid[i]);
  out->dims = out->grid[1] == 1 && out->grid[2] == 1 ? 1 : 3;
  return is_read || tr_refuse(c, "a grid of an unknown kind");
}
