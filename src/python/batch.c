/* The class Batch: an hk_batch, and the objects that its launches use. */
#include "kernel.h"

#include <hkcache/batch.h>

typedef struct references {
  PyObject **items;
  size_t count, room;
} references;

struct hkpy_batch {
  PyObject ob_base;
  hkpy_target *chosen; /* what Batch() was given, or NULL */
  hkpy_target *target; /* of the launches, if there are any */
  hk_batch *batch;     /* NULL until the first launch tells the target */
  hk_target *made_for;
  Py_ssize_t launches;
  uint32_t lane;
  bool is_busy; /* a thread is submitting or emptying it, and may have dropped the GIL */
  hkpy_streams streams;
  references kept;
  const hkpy_kernel *last_kernel; /* it is among the kept */
  /* NULL, or a list of what comes before `batch`: deferred calls, and a Batch for the launches
   * before each. */
  PyObject *earlier;
};

static bool reserve(references *list, size_t more) {
  if (HKPY_LIKELY(list->count + more <= list->room))
    return true;
  size_t room = 2 * (list->count + more);
  PyObject **items = PyMem_Realloc(list->items, room * sizeof *items);
  if (!items)
    return PyErr_NoMemory();
  list->items = items;
  list->room = room;
  return true;
}

static void drop_from(references *list, size_t first) {
  while (list->count > first) {
    PyObject *item = list->items[--list->count];
    Py_DECREF(item);
  }
}

static bool check_idle(const hkpy_batch *self) {
  if (HKPY_UNLIKELY(self->is_busy))
    PyErr_SetString(PyExc_RuntimeError,
                    "the batch is being submitted; give each thread a batch of its own");
  return !self->is_busy;
}

/* For when the hk_batch is empty or gone. */
static void forget_launches(hkpy_batch *self) {
  self->is_busy = true;
  drop_from(&self->kept, 0);
  Py_CLEAR(self->earlier);
  self->launches = self->lane = 0;
  self->streams = (hkpy_streams){0};
  self->last_kernel = NULL;
  self->is_busy = false;
}

/* ---- Recording ---- */

hkpy_target *hkpy_batch_target(const hkpy_batch *batch) {
  return batch->launches ? batch->target : batch->chosen;
}

/* An empty batch moves to the target of its first launch. */
static bool begin(hkpy_batch *self, const hkpy_record *record) {
  hk_target *target = record->target->target;
  const hkpy_target *own = hkpy_batch_target(self);
  if (own && ((self->launches && self->batch) || own->target != target)) {
    PyErr_Format(PyExc_ValueError, "kernel '%U' runs on %s, but the batch is for %s",
                 record->kernel->name, hk_target_name(target), hk_target_name(own->target));
    return false;
  }
  hk_status status = HK_OK;
  if (self->made_for != target) {
    hk_batch_destroy(self->batch);
    status = hk_batch_create(target, &self->batch);
    self->made_for = status ? NULL : target;
    if (!status && self->lane)
      status = hk_batch_lane(self->batch, self->lane);
  }
  self->target = record->target;
  return !status || hkpy_raise(status);
}

/* A memoryview also keeps a buffer such as a bytearray from being resized. */
static inline bool keep_arguments(references *kept, const hkpy_record *record) {
  for (Py_ssize_t i = 0; i < record->count; i++) {
    static const hkpy_argument tensor = {.form = HKPY_ARRAY};
    const hkpy_argument *argument = record->arguments ? &record->arguments[i] : &tensor;
    PyObject *value = record->args[i];
    if (argument->form == HKPY_INTEGER || argument->form == HKPY_REAL)
      continue;
    value = argument->has_buffer ? PyMemoryView_FromObject(value) : Py_NewRef(value);
    if (!value)
      return false;
    kept->items[kept->count++] = value;
  }
  return true;
}

bool hkpy_batch_record(hkpy_batch *batch, const hkpy_record *record) {
  if (!check_idle(batch) || !reserve(&batch->kept, (size_t)record->count + 1) ||
      ((!batch->launches || batch->made_for != record->target->target) && !begin(batch, record)))
    return false;
  size_t before = batch->kept.count;
  batch->is_busy = true; /* making a memoryview may run Python code */
  bool ok = keep_arguments(&batch->kept, record);
  record->config->batch = batch->batch;
  hk_status status = ok ? hk_launch(record->handle, record->config, record->values) : HK_OK;
  if (HKPY_UNLIKELY(status))
    ok = hkpy_target_raise(record->target, status);
  if (HKPY_UNLIKELY(!ok))
    drop_from(&batch->kept, before);
  batch->is_busy = false;
  if (!ok)
    return false;
  if (batch->last_kernel != record->kernel)
    batch->kept.items[batch->kept.count++] = Py_NewRef((PyObject *)record->kernel);
  batch->last_kernel = record->kernel;
  batch->launches++;
  hkpy_streams_merge(&batch->streams, record->streams);
  return true;
}

/* Moves the hk_batch to a Batch of its own among the earlier parts. Its objects stay here. */
static bool end_part(hkpy_batch *self) {
  hkpy_batch *part = (hkpy_batch *)hkpy_batch_type.tp_alloc(&hkpy_batch_type, 0);
  bool ok = part && PyList_Append(self->earlier, (PyObject *)part) == 0;
  if (ok) {
    part->target = self->target;
    part->batch = self->batch;
    part->launches = 1;
    self->batch = NULL;
    self->made_for = NULL;
  }
  Py_XDECREF(part);
  return ok;
}

bool hkpy_batch_defer(hkpy_batch *batch, hkpy_target *target, const hkpy_streams *streams,
                      PyObject *call) {
  const hkpy_target *own = hkpy_batch_target(batch);
  if (own && own->target != target->target)
    return PyErr_Format(PyExc_ValueError, "the kernel runs on %s, but the batch is for %s",
                        hk_target_name(target->target), hk_target_name(own->target));
  if (!check_idle(batch) || (!batch->earlier && !(batch->earlier = PyList_New(0))))
    return false;
  if (!batch->launches) { /* it may have been made for another target */
    hk_batch_destroy(batch->batch);
    batch->batch = NULL;
    batch->made_for = NULL;
  }
  if ((batch->batch && !end_part(batch)) || PyList_Append(batch->earlier, call) < 0)
    return false;
  batch->target = target;
  batch->launches++;
  hkpy_streams_merge(&batch->streams, streams);
  return true;
}

static PyObject *add(hkpy_batch *self, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords) {
  if (HKPY_LIKELY(count && Py_IS_TYPE(args[0], &hkpy_launch_type))) {
    const hkpy_launch *launch = (hkpy_launch *)args[0];
    return hkpy_call(launch->kernel, launch, self, args + 1, count - 1, keywords);
  }
  if (count && Py_IS_TYPE(args[0], &hkpy_triton_launch_type))
    return hkpy_triton_record(args[0], self, args + 1, count - 1, keywords);
  if (count && PyObject_TypeCheck(args[0], &hkpy_kernel_type))
    return hkpy_call((hkpy_kernel *)args[0], NULL, self, args + 1, count - 1, keywords);
  return PyErr_Format(
      PyExc_TypeError,
      "add() takes kernel[grid, block], a host kernel or a cached Triton kernel[grid] "
      "first, and then its arguments; it got %s",
      count ? Py_TYPE(args[0])->tp_name : "nothing");
}

static PyObject *lane(hkpy_batch *self, PyObject *value) {
  Py_ssize_t number = PyNumber_AsSsize_t(value, NULL);
  if ((number == -1 && PyErr_Occurred()) || !check_idle(self))
    return NULL;
  if (number < 0 || number > (Py_ssize_t)UINT32_MAX)
    return PyErr_Format(PyExc_OverflowError, "a lane is between 0 and %u, not %R", UINT32_MAX,
                        value);
  self->lane = (uint32_t)number;
  return hkpy_none_or_raise(self->batch ? hk_batch_lane(self->batch, self->lane) : HK_OK);
}

static PyObject *join(hkpy_batch *self, PyObject *unused) {
  (void)unused;
  if (!check_idle(self))
    return NULL;
  self->lane = 0;
  return hkpy_none_or_raise(self->batch ? hk_batch_join(self->batch) : HK_OK);
}

/* ---- Submitting ---- */

static bool choose_stream(const hkpy_batch *self, PyObject *given, void **out) {
  if (given == Py_None)
    return hkpy_streams_choose(&self->streams, self->target, NULL, out);
  hkpy_stream stream;
  if (!hkpy_stream_read(given, &stream) || !hkpy_stream_check(&stream, self->target))
    return false;
  *out = stream.handle;
  return true;
}

static HKPY_COLD bool submit_earlier(hkpy_batch *self, void *stream) {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->earlier); i++) {
    PyObject *result = PyObject_CallMethod(PyList_GET_ITEM(self->earlier, i), "submit", "N",
                                           PyLong_FromVoidPtr(stream));
    Py_XDECREF(result);
    if (!result) {
      hk_batch_destroy(self->batch);
      self->batch = NULL;
      self->made_for = NULL;
      return false;
    }
  }
  return true;
}

static PyObject *submit_rest(hkpy_batch *self, void *stream) {
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status = self->batch ? hk_batch_submit(self->batch, stream) : HK_OK;
  PyEval_RestoreThread(thread);
  return status ? hkpy_target_raise(self->target, status) : Py_NewRef(Py_None);
}

static PyObject *submit(hkpy_batch *self, PyObject *args, PyObject *keywords) {
  PyObject *given = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:submit", (char *[]){"stream", NULL},
                                   &given) ||
      !check_idle(self))
    return NULL;
  if (!self->launches)
    return join(self, NULL);
  void *stream;
  self->is_busy = true;
  if (!choose_stream(self, given, &stream)) {
    self->is_busy = false;
    return NULL;
  }
  PyObject *result =
      !self->earlier || submit_earlier(self, stream) ? submit_rest(self, stream) : NULL;
  if (self->target->place == HKPY_CUDA && hkpy_stream_is_capturing(stream))
    for (size_t i = 0; i < self->kept.count; i++)
      if (PyObject_TypeCheck(self->kept.items[i], &hkpy_kernel_type))
        hkpy_kernel_keep_for_graph((hkpy_kernel *)self->kept.items[i]);
  forget_launches(self);
  return result;
}

/* ---- The type ---- */

static int discard(hkpy_batch *self) {
  if (!hkpy_is_exiting())
    hk_batch_destroy(self->batch);
  self->batch = NULL;
  self->made_for = NULL;
  forget_launches(self);
  return 0;
}

static PyObject *clear(hkpy_batch *self, PyObject *unused) {
  (void)unused;
  if (!check_idle(self))
    return NULL;
  discard(self);
  Py_RETURN_NONE;
}

static PyObject *batch_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *where = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:Batch", (char *[]){"target", NULL}, &where))
    return NULL;
  hkpy_target *chosen = where == Py_None ? NULL : hkpy_target_from(where);
  hkpy_batch *self = PyErr_Occurred() ? NULL : (hkpy_batch *)type->tp_alloc(type, 0);
  if (self)
    self->chosen = chosen;
  return (PyObject *)self;
}

static int batch_traverse(hkpy_batch *self, visitproc visit, void *arg) {
  for (size_t i = 0; i < self->kept.count; i++)
    Py_VISIT(self->kept.items[i]);
  Py_VISIT(self->earlier);
  return 0;
}

static void batch_dealloc(hkpy_batch *self) {
  PyObject_GC_UnTrack(self);
  discard(self);
  PyMem_Free(self->kept.items);
  Py_TYPE(self)->tp_free(self);
}

static Py_ssize_t batch_length(hkpy_batch *self) {
  return self->launches;
}

PyTypeObject hkpy_batch_type = {
    HKPY_TYPE_HEAD,
    .tp_name = "hkcache.Batch",
    .tp_doc = "Batch(target=None)\n--\n\n"
              "Launches that are recorded, and then submitted together.\n\n"
              "On CUDA a sequence that has been seen before runs as a graph, also with new\n"
              "arguments. The batch keeps its arrays alive until it is submitted, and can then be\n"
              "filled again. It belongs to one thread at a time.",
    .tp_basicsize = sizeof(hkpy_batch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = batch_new,
    .tp_dealloc = (destructor)batch_dealloc,
    .tp_traverse = (traverseproc)batch_traverse,
    .tp_clear = (inquiry)discard,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)batch_length},
    .tp_methods =
        (PyMethodDef[]){
            {"add", HKPY_METHOD(add), METH_FASTCALL | METH_KEYWORDS,
             "add($self, launch, /, *args, target=None, shared=0, cluster=None, "
             "cooperative=False, programmatic=False, **keywords)\n--\n\n"
             "Checks and records a launch, as in add(saxpy[grid, block], n, 2.0, x, y)."},
            {"lane", HKPY_METHOD(lane), METH_O,
             "lane($self, number, /)\n--\n\n"
             "Sends later launches to that lane. Between two joins, launches of different lanes\n"
             "may run at the same time, so they must be independent."},
            {"join", HKPY_METHOD(join), METH_NOARGS,
             "join($self, /)\n--\n\nMakes later launches follow all earlier ones, in lane 0."},
            {"submit", HKPY_METHOD(submit), METH_VARARGS | METH_KEYWORDS,
             "submit($self, /, stream=None)\n--\n\n"
             "Launches everything, by default on the arrays' current stream, and empties the "
             "batch."},
            {"clear", HKPY_METHOD(clear), METH_NOARGS,
             "clear($self, /)\n--\n\nDrops the launches that have not been submitted."},
            {0},
        },
};
