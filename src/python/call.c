/* One call of a kernel: read the arguments, choose the target, convert each argument for its
 * parameter, and launch. Nothing is launched until every argument has passed. */
#include "kernel.h"

#include <float.h>
#include <math.h>

#include "streak.h"

/* A call within these sizes allocates nothing. */
enum { QUICK_ARGUMENTS = 32, QUICK_VALUE_BYTES = 512 };

typedef struct call {
  hkpy_kernel *kernel;
  hkpy_batch *batch;
  PyObject *const *args;
  Py_ssize_t count;
  hkpy_argument *arguments;
  void **values;
  hkpy_target *target;
  PyObject *given_stream;
  bool has_sizes, has_buffer;
  hkpy_survey survey;
  hk_launch_config config;
  hkpy_stream stream;
  hk_cuda_cluster cluster;
} call;

/* ---- Keywords ---- */

static bool is_named(PyObject *name, const char *text) {
  return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

static bool read_flag(call *c, PyObject *value, uint64_t flag) {
  int is_set = PyObject_IsTrue(value);
  c->config.flags |= is_set > 0 ? flag : 0;
  return is_set >= 0;
}

static bool read_keyword(call *c, PyObject *name, PyObject *value) {
  bool is_none = value == Py_None;
  if (is_named(name, "stream")) {
    c->given_stream = is_none ? c->given_stream : value;
    return true;
  }
  if (is_named(name, "target"))
    return is_none || (c->target = hkpy_target_from(value));
  if (is_named(name, "shared"))
    return hkpy_size_read(c->kernel, "shared", value, 0, &c->config.shared_bytes);
  if (is_named(name, "cluster")) {
    uint32_t dims;
    c->cluster = (hk_cuda_cluster){.type = HK_EXTENSION_CUDA_CLUSTER, .size = sizeof c->cluster};
    c->config.extension = is_none ? NULL : &c->cluster;
    return is_none || hkpy_sizes_read(c->kernel, "the cluster", value, 1, c->cluster.blocks, &dims);
  }
  if (is_named(name, "cooperative"))
    return read_flag(c, value, HK_LAUNCH_COOPERATIVE);
  if (is_named(name, "programmatic"))
    return read_flag(c, value, HK_LAUNCH_PROGRAMMATIC);
  PyErr_Format(PyExc_TypeError,
               "kernel '%U' takes its arguments by position, and has no keyword '%U'; the keywords "
               "are target, stream, shared, cluster, cooperative and programmatic",
               c->kernel->name, name);
  return false;
}

static __attribute__((noinline)) bool read_keywords(call *c, PyObject *keywords) {
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
    if (!read_keyword(c, PyTuple_GET_ITEM(keywords, i), c->args[c->count + i]))
      return false;
  if (c->given_stream && c->batch) {
    PyErr_Format(PyExc_TypeError,
                 "kernel '%U': a launch in a batch has no stream of its own; pass it to submit()",
                 c->kernel->name);
    return false;
  }
  return !c->given_stream || hkpy_stream_read(c->given_stream, &c->stream);
}

/* ---- The target ---- */

static HKPY_COLD hkpy_target *choose_without_device(const call *c) {
  const hkpy_survey *survey = &c->survey;
  if (survey->places == 1 << HKPY_ANYWHERE)
    return (hkpy_target *)PyErr_Format(
        PyExc_TypeError,
        "kernel '%U': an Address does not tell where to run; pass target=", c->kernel->name);
  if (survey->places & 1 << HKPY_OPENCL)
    return (hkpy_target *)PyErr_Format(
        PyExc_ValueError,
        "kernel '%U': no array has a queue; pass a pyopencl.CommandQueue as stream=",
        c->kernel->name);
  if (survey->places & 1 << HKPY_CUDA) /* such arrays are empty, and have no device */
    return hkpy_target_of_cuda_device(0);
  PyObject *answer = PyObject_CallMethod((PyObject *)c->kernel, "_find_home", "(N)",
                                         hkpy_tuple(c->args, c->count));
  c->kernel->home = answer ? hkpy_target_from(answer) : NULL;
  Py_XDECREF(answer);
  return c->kernel->home;
}

static inline hkpy_target *choose_target(const call *c) {
  const hkpy_survey *survey = &c->survey;
  hkpy_target *target = c->target ? c->target : c->kernel->chosen;
  if (target || (c->batch && (target = hkpy_batch_target(c->batch))))
    return target;
  if (survey->on_device)
    return hkpy_target_of_cuda_device(survey->on_device->device);
  if (c->given_stream && c->stream.target)
    return c->stream.target;
  if (survey->target)
    return survey->target;
  if (c->kernel->home && survey->places <= 1 << HKPY_HOST)
    return c->kernel->home;
  return choose_without_device(c);
}

/* ---- Converting ---- */

static PyObject *parameter_at(const hkpy_binding *binding, Py_ssize_t i) {
  return Py_NewRef(PyTuple_GET_ITEM(binding->parameters, i));
}

/* Parameter._pack knows every way to make a value, and raises the error if there is none. */
static __attribute__((noinline)) bool pack(const call *c, const hkpy_binding *binding, Py_ssize_t i,
                                           void *out) {
  static PyObject *name;
  if (!name && !(name = PyUnicode_InternFromString("_pack")))
    return false;
  PyObject *parameter = parameter_at(binding, i);
  PyObject *bytes = PyObject_CallMethodOneArg(parameter, name, c->args[i]);
  bool ok = bytes && PyBytes_Check(bytes) && PyBytes_GET_SIZE(bytes) == binding->slots[i].size;
  if (ok)
    memcpy(out, PyBytes_AS_STRING(bytes), binding->slots[i].size);
  else if (bytes)
    PyErr_Format(PyExc_SystemError, "%R packed a value of the wrong size", parameter);
  Py_XDECREF(bytes);
  Py_DECREF(parameter);
  return ok;
}

static inline hkpy_flaw flaw_of(const hkpy_argument *array, const hkpy_slot *slot,
                                const hkpy_target *target) {
  bool is_here = array->place == target->place
                     ? array->device == target->device || array->device < 0
                     : array->place == HKPY_ANYWHERE;
  if (!is_here)
    return HKPY_ELSEWHERE;
  if (HKPY_UNLIKELY((uintptr_t)array->address & slot->misaligned) && !array->flaw &&
      array->element != HKPY_UNTYPED)
    return HKPY_MISALIGNED;
  return array->is_read_only && slot->writes ? HKPY_READ_ONLY : (hkpy_flaw)array->flaw;
}

/* It passes an array of structs whose layout fits, and raises for everything else. */
static __attribute__((noinline)) bool examine(const call *c, const hkpy_binding *binding,
                                              Py_ssize_t i, hkpy_flaw flaw) {
  const hkpy_argument *array = &c->arguments[i];
  PyObject *parameter = parameter_at(binding, i);
  PyObject *result = PyObject_CallMethod(parameter, "_examine", "Oiiin", c->args[i], (int)flaw,
                                         array->element, array->place, (Py_ssize_t)array->device);
  Py_DECREF(parameter);
  Py_XDECREF(result);
  return result != NULL;
}

/* False, with no exception, if Parameter._pack has to decide. */
static inline bool convert_number(PyObject *value, hkpy_form form, const hkpy_slot *slot,
                                  void *out) {
  if (slot->way == HKPY_AS_INTEGER) {
    int overflow = 0;
    int64_t number;
    if (HKPY_UNLIKELY(!hkpy_small_int(value, &number))) {
      if (form != HKPY_INTEGER)
        return false;
      number = PyLong_AsLongLongAndOverflow(value, &overflow);
      if (number == -1 && PyErr_Occurred())
        return PyErr_Clear(), false;
    }
    memcpy(out, &number, sizeof number); /* the low bytes come first */
    return !overflow && number >= slot->least && number <= slot->most;
  }
  if (slot->way > HKPY_AS_DOUBLE || (form != HKPY_REAL && form != HKPY_INTEGER))
    return false;
  double number = PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : PyFloat_AsDouble(value);
  if (HKPY_UNLIKELY(number == -1 && PyErr_Occurred()))
    return PyErr_Clear(), false;
  if (HKPY_UNLIKELY(!PyFloat_CheckExact(value) && isinf(number)))
    return false; /* it may be a long double that is too large */
  if (slot->way == HKPY_AS_DOUBLE) {
    memcpy(out, &number, sizeof number);
    return true;
  }
  if (HKPY_UNLIKELY(fabs(number) > FLT_MAX && !isinf(number)))
    return false;
  float narrow = (float)number;
  memcpy(out, &narrow, sizeof narrow);
  return true;
}

static inline bool convert(call *c, const hkpy_binding *binding, char *storage) {
  const hkpy_argument *argument = c->arguments;
  const hkpy_slot *slot = binding->slots;
  void **values = c->values;
  for (Py_ssize_t i = 0, count = c->count; i < count; i++, slot++, argument++) {
    void *out = values[i] = storage + slot->offset;
    if (argument->form == HKPY_ARRAY && slot->way == HKPY_AS_POINTER) {
      hkpy_flaw flaw = flaw_of(argument, slot, c->target);
      if (HKPY_UNLIKELY(flaw || !(slot->elements >> (argument->element & 63) & 1)) &&
          !examine(c, binding, i, flaw))
        return false;
      memcpy(out, &argument->address, sizeof argument->address);
    } else if (HKPY_UNLIKELY(!convert_number(c->args[i], argument->form, slot, out)) &&
               !pack(c, binding, i, out)) {
      return false;
    }
  }
  return true;
}

/* ---- Launching ---- */

static inline bool launch_now(call *c, hk_kernel *handle) {
  hkpy_target *target = c->target;
  if (HKPY_UNLIKELY(c->given_stream)) {
    if (!hkpy_stream_check(&c->stream, target))
      return false;
    c->config.stream = c->stream.handle;
  } else if (target->place != HKPY_HOST &&
             !hkpy_streams_choose(&c->survey.streams, target, c->kernel->name, &c->config.stream)) {
    return false;
  }
  if (target->place == HKPY_CUDA)
    return hkpy_streak_launch(c->kernel, target, handle, &c->config, c->values);
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = hk_launch(handle, c->has_sizes ? &c->config : NULL, c->values);
  PyEval_RestoreThread(thread);
  return HKPY_LIKELY(!status) || hkpy_target_raise(target, status);
}

static HKPY_COLD bool refuse_count(const call *c, const hkpy_binding *binding) {
  Py_XDECREF(PyObject_CallMethod((PyObject *)c->kernel, "_refuse_count", "ON", binding->parameters,
                                 hkpy_tuple(c->args, c->count)));
  return false;
}

static HKPY_COLD bool refuse_no_sizes(const call *c) {
  PyErr_Format(PyExc_TypeError,
               "kernel '%U' runs on %s, so it needs sizes: kernel[grid, block](...)",
               c->kernel->name, hk_target_name(c->target->target));
  return false;
}

static inline bool convert_and_launch(call *c) {
  if (!(c->target = choose_target(c)))
    return false;
  const hkpy_binding *binding = hkpy_binding_find(c->kernel, c->target, c->args, c->count);
  if (!binding)
    return false;
  if (HKPY_UNLIKELY(binding->count != c->count))
    return refuse_count(c, binding);
  _Alignas(HKPY_VALUE_ALIGN) char quick[QUICK_VALUE_BYTES];
  char *storage = quick;
  if (HKPY_UNLIKELY(binding->value_bytes > sizeof quick) &&
      posix_memalign((void **)&storage, HKPY_VALUE_ALIGN, binding->value_bytes) != 0)
    return PyErr_NoMemory();
  bool ok = convert(c, binding, storage);
  if (ok && HKPY_UNLIKELY(!c->config.dims && c->target->place != HKPY_HOST))
    ok = refuse_no_sizes(c);
  if (ok && c->batch)
    ok = hkpy_batch_record(c->batch, &(hkpy_record){c->kernel, c->target, binding->handle,
                                                    &c->config, c->values, c->args, c->arguments,
                                                    c->count, &c->survey.streams});
  else if (ok)
    ok = launch_now(c, binding->handle);
  if (storage != quick)
    free(storage);
  return ok;
}

static inline bool read_and_launch(call *c) {
  bool ok = true;
  Py_ssize_t read = 0;
  for (; ok && read < c->count; read++) {
    PyObject *value = c->args[read];
    hkpy_argument *argument = &c->arguments[read];
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) {
      argument->form = PyLong_CheckExact(value) ? HKPY_INTEGER : HKPY_REAL;
      argument->has_buffer = false;
    } else {
      ok = hkpy_argument_read(value, &c->survey, argument);
      c->has_buffer |= argument->has_buffer;
    }
  }
  ok = ok && convert_and_launch(c);
  while (c->has_buffer && read--)
    if (c->arguments[read].has_buffer)
      PyBuffer_Release(&c->arguments[read].buffer);
  return ok;
}

PyObject *hkpy_call(hkpy_kernel *kernel, const hkpy_launch *launch, hkpy_batch *batch,
                    PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  hkpy_argument arguments[QUICK_ARGUMENTS];
  void *values[QUICK_ARGUMENTS];
  call c; /* not cleared as a whole: `stream` and `cluster` are filled when they are used */
  c.kernel = kernel;
  c.batch = batch;
  c.args = args;
  c.count = count;
  c.arguments = arguments;
  c.values = values;
  c.target = NULL;
  c.given_stream = launch ? launch->stream : NULL;
  c.has_sizes = launch || keywords;
  c.has_buffer = false;
  c.survey = (hkpy_survey){0};
  c.config = launch ? launch->config : (hk_launch_config){0};
  if ((keywords || c.given_stream) && !read_keywords(&c, keywords))
    return NULL;
  void *large = NULL;
  if (HKPY_UNLIKELY(count > QUICK_ARGUMENTS)) {
    if (!(large = PyMem_Malloc((size_t)count * (sizeof *arguments + sizeof *values))))
      return PyErr_NoMemory();
    c.arguments = large;
    c.values = (void **)(c.arguments + count);
  }
  bool ok = read_and_launch(&c);
  if (large)
    PyMem_Free(large);
  return ok ? Py_NewRef(Py_None) : NULL;
}
