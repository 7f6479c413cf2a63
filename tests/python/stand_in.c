/* A stand-in for a tensor library with DLPack's exchange API, so that the tests and the gate need
 * no PyTorch. A tensor is an instance of a subclass of bytes that holds a dl_tensor. The module
 * also reads the state of the CUDA driver's test double. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cuda/double/control.h"
#include "python/dlpack.h"

static void *streams[8]; /* the current one of each device */

static int view(void *object, dl_tensor *out) {
  if (PyBytes_GET_SIZE(object) != sizeof *out) {
    PyErr_SetString(PyExc_RuntimeError, "this tensor has no storage");
    return -1;
  }
  memcpy(out, PyBytes_AS_STRING(object), sizeof *out);
  return 0;
}

static int current_stream(int32_t device_type, int32_t device_id, void **out) {
  *out = device_type == DL_CUDA ? streams[device_id & 7] : NULL;
  return 0;
}

static PyObject *set_stream(PyObject *module, PyObject *args) {
  (void)module;
  int device;
  unsigned long long stream;
  if (!PyArg_ParseTuple(args, "iK", &device, &stream))
    return NULL;
  streams[device & 7] = (void *)stream;
  Py_RETURN_NONE;
}

/* Takes the address of `double_control`. Later launches record `bytes` of their first argument. */
static PyObject *read_double(PyObject *module, PyObject *args) {
  (void)module;
  unsigned long long address;
  int bytes;
  if (!PyArg_ParseTuple(args, "Ki", &address, &bytes))
    return NULL;
  double_state *state = (double_state *)address;
  const double_launch *last = &state->last;
  state->settings.argument_bytes = bytes;
  return Py_BuildValue("{sl sl sl s(III) s(III) sI si sK sI sy#}", "launches", state->launches,
                       "modules", state->modules, "misuses", state->misuses, "grid", last->grid[0],
                       last->grid[1], last->grid[2], "block", last->block[0], last->block[1],
                       last->block[2], "shared", last->shared_bytes, "device", last->device,
                       "stream", (unsigned long long)last->stream, "attributes",
                       last->attribute_count, "argument", last->argument,
                       (Py_ssize_t)sizeof last->argument);
}

/* Gives the double's trail, and begins a new one with so many arguments of each launch. */
static PyObject *take_trail(PyObject *module, PyObject *args) {
  (void)module;
  unsigned long long address;
  int params;
  if (!PyArg_ParseTuple(args, "Ki", &address, &params))
    return NULL;
  double_state *state = (double_state *)address;
  unsigned long long trail = state->trail;
  state->trail = 0;
  state->settings.trails_symbols = true;
  state->settings.traced_params = params;
  return PyLong_FromUnsignedLongLong(trail);
}

PyMODINIT_FUNC PyInit_stand_in(void) {
  static dl_exchange api = {.major = 1, .minor = 2, .view = view, .current_stream = current_stream};
  static PyMethodDef functions[] = {{"set_stream", set_stream, METH_VARARGS, NULL},
                                    {"read_double", read_double, METH_VARARGS, NULL},
                                    {"take_trail", take_trail, METH_VARARGS, NULL},
                                    {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stand_in", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  PyObject *capsule = PyCapsule_New(&api, "dlpack_exchange_api", NULL);
  if (module && PyModule_AddObjectRef(module, "exchange_api", capsule) < 0)
    Py_CLEAR(module);
  Py_XDECREF(capsule);
  return module;
}
