/* Reading an argument's address, device and type of element, by the quickest means that its type
 * offers. _arrays.py picks the means once for each type. */
#include "arrays.h"

#include "torch.h"

/* _arrays.py has the same numbers. The first three are those of hkpy_form. */
typedef enum means {
  BY_EXCHANGE = 3,
  BY_NUMPY,
  BY_BUFFER,
  BY_CUPY,
  BY_DESCRIPTION,
  BY_ADDRESS
} means;

typedef struct reader {
  PyTypeObject *type; /* a reference, so that no other type gets its address */
  int means;
  const dl_exchange *exchange;
  size_t torch_handle; /* its offset in the object, or 0; see torch.h */
  PyObject *function;  /* borrowed for good: it describes an array, or gives CuPy's stream */
} reader;

enum { READER_BITS = 6, READER_WAYS = 2 };
static reader readers[1 << READER_BITS][READER_WAYS];

static struct { PyObject *address, *data, *ptr, *device_id, *dtype, *contiguous; } names;

bool hkpy_arrays_init(void) {
  return (names.address = PyUnicode_InternFromString("address")) &&
         (names.data = PyUnicode_InternFromString("data")) &&
         (names.ptr = PyUnicode_InternFromString("ptr")) &&
         (names.device_id = PyUnicode_InternFromString("device_id")) &&
         (names.dtype = PyUnicode_InternFromString("dtype")) &&
         (names.contiguous = PyUnicode_InternFromString("_c_contiguous"));
}

/* ---- Choosing the means ---- */

const dl_exchange *hkpy_exchange_in(PyObject *capsule) {
  static const char name[] = "dlpack_exchange_api";
  const dl_exchange *api =
      PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  while (api && api->major != 1)
    api = api->older;
  return api && api->view && api->current_stream ? api : NULL;
}

static HKPY_COLD bool classify(PyObject *value, reader set[READER_WAYS]) {
  PyObject *answer = hkpy_call_package("hkcache._arrays", "classify", "(O)", value), *capsule;
  reader found = {0};
  int is_torch;
  bool ok = answer &&
            PyArg_ParseTuple(answer, "iOOp", &found.means, &found.function, &capsule, &is_torch);
  if (ok) {
    if ((found.exchange = hkpy_exchange_in(capsule)))
      found.means = BY_EXCHANGE;
    if (is_torch)
      found.torch_handle = hkpy_torch_find_handle(value);
    found.type = (PyTypeObject *)Py_NewRef((PyObject *)Py_TYPE(value));
  }
  Py_XDECREF(answer);
  if (!ok)
    return false;
  PyTypeObject *dropped = set[1].type;
  set[1] = set[0];
  set[0] = found;
  Py_XDECREF(dropped);
  return true;
}

/* The result is good until Python code next runs. */
static inline const reader *reader_of(PyObject *value) {
  uint64_t hash = (uintptr_t)Py_TYPE(value) * UINT64_C(0x9e3779b97f4a7c15);
  reader *set = readers[hash >> (64 - READER_BITS)];
  do {
    if (HKPY_LIKELY(set[0].type == Py_TYPE(value)))
      return &set[0];
    if (set[1].type == Py_TYPE(value))
      return &set[1];
  } while (classify(value, set));
  return NULL;
}

bool hkpy_torch_read_any(PyObject *value, hkpy_torch_tensor *out) {
  const reader *how = reader_of(value);
  if (HKPY_UNLIKELY(!how))
    PyErr_Clear();
  return how && how->torch_handle &&
         hkpy_torch_read_on_cuda((char *)value + how->torch_handle, out);
}

/* ---- Elements ---- */

static inline uint8_t element_of(unsigned code, size_t size) {
  enum { ALL = 1 << 1 | 1 << 2 | 1 << 4 | 1 << 8 | 1 << 16 };
  if (HKPY_UNLIKELY(code > DL_BOOL || code == DL_HANDLE || size > 16 || !(ALL >> size & 1)))
    return HKPY_OTHER_ELEMENT;
  return (uint8_t)(5 * code + (unsigned)__builtin_ctzl(size));
}

/* `format` is as in the struct module. Both supported processors are little-endian. */
static inline uint8_t element_of_format(const char *format, size_t size) {
  if (!format)
    return element_of(DL_UINT, 1);
  format += *format == '@' || *format == '=' || *format == '<';
  if (*format == 'Z')
    return (format[1] == 'f' || format[1] == 'd') && !format[2] ? element_of(DL_COMPLEX, size)
                                                                : HKPY_OTHER_ELEMENT;
  switch (*format && !format[1] ? *format : 0) {
  case 'e':
  case 'f':
  case 'd':
  case 'g':
    return element_of(DL_FLOAT, size);
  case 'b':
  case 'h':
  case 'i':
  case 'l':
  case 'q':
  case 'n':
    return element_of(DL_INT, size);
  case 'c':
  case 'B':
  case 'H':
  case 'I':
  case 'L':
  case 'Q':
  case 'N':
    return element_of(DL_UINT, size);
  case '?':
    return element_of(DL_BOOL, size);
  default:
    return HKPY_OTHER_ELEMENT;
  }
}

static inline void check_alignment(hkpy_argument *array) {
  if (HKPY_LIKELY((uintptr_t)array->address % 16 == 0))
    return;
  unsigned log2 = array->element % 5U - (array->element / 5 == DL_COMPLEX);
  if (array->element < HKPY_UNTYPED &&
      HKPY_UNLIKELY((uintptr_t)array->address & ((UINT64_C(1) << (log2 & 7)) - 1)) && !array->flaw)
    array->flaw = HKPY_MISALIGNED;
}

/* ---- The means ---- */

static inline hkpy_flaw flaw_of_tensor(const dl_tensor *tensor) {
  if (tensor->ndim == 1 && tensor->data && tensor->strides && tensor->strides[0] == 1)
    return HKPY_SOUND;
  int64_t count = 1;
  bool is_compact = true;
  for (int32_t axis = tensor->ndim; axis--; count *= tensor->shape[axis])
    is_compact &= !tensor->strides || tensor->strides[axis] == count || tensor->shape[axis] == 1;
  if (!count)
    return HKPY_SOUND;
  return !tensor->data ? HKPY_UNREADABLE : is_compact ? HKPY_SOUND : HKPY_STRIDED;
}

static HKPY_COLD bool find_hidden_flaw(PyObject *value, hkpy_argument *out) {
  PyObject *answer = hkpy_call_package("hkcache._arrays", "hidden_flaw", "(O)", value);
  bool ok = answer && PyArg_Parse(answer, "b", &out->flaw);
  Py_XDECREF(answer);
  return ok;
}

static inline bool may_hide_flaw(const dl_tensor *tensor, const void *address) {
  if (tensor->code == DL_COMPLEX || hkpy_torch_may_be_freed(address))
    return true;
  bool is_single = hkpy_torch_may_be_negated(address);
  for (int32_t axis = 0; is_single && axis < tensor->ndim; axis++)
    is_single = tensor->shape[axis] == 1;
  return is_single;
}

/* The message comes later, when the parameter is known. */
static HKPY_COLD bool mark_unreadable(hkpy_argument *out) {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
    return false;
  PyErr_Clear();
  *out = (hkpy_argument){.form = HKPY_ARRAY, .place = HKPY_ANYWHERE, .flaw = HKPY_UNREADABLE};
  return true;
}

static inline bool view_tensor(PyObject *value, const dl_exchange *api, hkpy_argument *out) {
  dl_tensor tensor;
  if (HKPY_UNLIKELY(api->view(value, &tensor)))
    return mark_unreadable(out);
  if (tensor.device_type == DL_CUDA || tensor.device_type == DL_CUDA_MANAGED) {
    out->place = HKPY_CUDA;
    out->device = tensor.device_id;
  } else if (tensor.device_type != DL_CPU && tensor.device_type != DL_CUDA_HOST) {
    return mark_unreadable(out);
  }
  out->address = (void *)((uintptr_t)tensor.data + tensor.byte_offset);
  out->element = tensor.lanes == 1 && tensor.bits % 8 == 0
                     ? element_of(tensor.code, tensor.bits / 8)
                     : HKPY_OTHER_ELEMENT;
  out->flaw = flaw_of_tensor(&tensor);
  return HKPY_LIKELY(!may_hide_flaw(&tensor, out->address)) || out->flaw ||
         find_hidden_flaw(value, out);
}

/* For a second library among one launch's tensors, which is asked for its stream at once. */
static HKPY_COLD bool name_stream(const dl_exchange *api, intptr_t device, hkpy_streams *streams) {
  void *stream;
  if (api->current_stream(DL_CUDA, (int32_t)device, &stream))
    return false;
  hkpy_streams_name(streams, stream);
  return true;
}

static inline bool read_tensor(PyObject *value, const reader *how, hkpy_streams *streams,
                               hkpy_argument *out) {
  const dl_exchange *api = how->exchange;
  void *handle = how->torch_handle ? (char *)value + how->torch_handle : NULL;
  if (!handle || !hkpy_torch_read(handle, out)) {
    if (!view_tensor(value, api, out))
      return false;
    if (handle)
      hkpy_torch_learn(handle, out);
  }
  if (out->place != HKPY_CUDA)
    return true;
  if (HKPY_UNLIKELY(streams->exchange && streams->exchange != api))
    return name_stream(api, out->device, streams);
  streams->exchange = api;
  return true;
}

static inline bool read_buffer(PyObject *value, hkpy_argument *out) {
  Py_buffer *buffer = &out->buffer;
  if (HKPY_UNLIKELY(PyObject_GetBuffer(value, buffer, PyBUF_RECORDS_RO) < 0))
    return false;
  out->has_buffer = true;
  out->address = buffer->buf;
  out->is_read_only = buffer->readonly;
  out->element = element_of_format(buffer->format, (size_t)buffer->itemsize);
  bool is_row = buffer->ndim == 1 && buffer->strides && buffer->strides[0] == buffer->itemsize;
  if (!is_row && buffer->len && !PyBuffer_IsContiguous(buffer, 'C'))
    out->flaw = HKPY_STRIDED;
  return true;
}

static bool read_number(PyObject *owner, PyObject *name, intptr_t *out) {
  PyObject *number = PyObject_GetAttr(owner, name);
  *out = number ? (intptr_t)PyLong_AsVoidPtr(number) : 0;
  Py_XDECREF(number);
  return *out || !PyErr_Occurred();
}

/* NumPy has one dtype object for each plain type, so a program uses few. */
enum { DTYPES_KEPT = 32 };
static struct {
  PyObject *dtype;
  uint8_t element;
} dtypes[DTYPES_KEPT];

static HKPY_COLD bool learn_dtype(PyObject *dtype, uint8_t *out) {
  static size_t learnt;
  Py_INCREF(dtype);
  PyObject *element = hkpy_call_package("hkcache._elements", "of_dtype", "(O)", dtype);
  bool ok = element && PyArg_Parse(element, "b", out);
  Py_XDECREF(element);
  PyObject *dropped = dtype;
  if (ok) {
    size_t i = learnt++ % DTYPES_KEPT;
    dropped = dtypes[i].dtype;
    dtypes[i].dtype = dtype;
    dtypes[i].element = *out;
  }
  Py_XDECREF(dropped);
  return ok;
}

static inline bool read_dtype(PyObject *dtype, uint8_t *out) {
  for (size_t i = 0; i < DTYPES_KEPT; i++) {
    if (dtypes[i].dtype == dtype) {
      *out = dtypes[i].element;
      return true;
    }
  }
  return learn_dtype(dtype, out);
}

/* How an ndarray begins in NumPy 1 and 2, whose own headers compile these offsets into every
 * extension. A buffer costs several times as much, and NumPy gives none for bfloat16. */
typedef struct numpy_array {
  PyObject ob_base;
  void *data;
  int ndim;
  Py_ssize_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;
} numpy_array;

enum { NUMPY_C_CONTIGUOUS = 0x1, NUMPY_WRITEABLE = 0x400 };

static inline bool read_numpy(PyObject *value, hkpy_argument *out) {
  const numpy_array *array = (numpy_array *)value;
  out->address = array->data;
  out->is_read_only = !(array->flags & NUMPY_WRITEABLE);
  out->flaw = array->flags & NUMPY_C_CONTIGUOUS ? HKPY_SOUND : HKPY_STRIDED;
  return read_dtype(array->dtype, &out->element);
}

/* CuPy builds __cuda_array_interface__ anew at each use, which takes longer than these do. */
static bool read_cupy(PyObject *value, hkpy_argument *out) {
  PyObject *data = PyObject_GetAttr(value, names.data);
  intptr_t address = 0;
  bool ok = data && read_number(data, names.ptr, &address) &&
            read_number(data, names.device_id, &out->device);
  Py_XDECREF(data);
  PyObject *dtype = ok ? PyObject_GetAttr(value, names.dtype) : NULL;
  ok = dtype && read_dtype(dtype, &out->element);
  Py_XDECREF(dtype);
  PyObject *is_contiguous = ok ? PyObject_GetAttr(value, names.contiguous) : NULL;
  out->place = HKPY_CUDA;
  out->address = (void *)address;
  out->flaw = is_contiguous == Py_True ? HKPY_SOUND : HKPY_STRIDED;
  Py_XDECREF(is_contiguous);
  return is_contiguous != NULL;
}

static bool take_description(PyObject *description, hkpy_survey *survey, hkpy_argument *out) {
  unsigned long long address;
  Py_ssize_t device;
  int is_read_only;
  PyObject *stream, *target;
  if (!PyArg_ParseTuple(description, "KbbnpbOO", &address, &out->element, &out->place, &device,
                        &is_read_only, &out->flaw, &stream, &target))
    return false;
  out->address = (void *)address;
  out->device = device;
  out->is_read_only = is_read_only;
  if (stream != Py_None)
    hkpy_streams_name(&survey->streams, PyLong_AsVoidPtr(stream));
  if (!survey->target && Py_IS_TYPE(target, &hkpy_target_type))
    survey->target = (hkpy_target *)target;
  return !PyErr_Occurred();
}

/* `describe` gives None for what is no array, or has only a buffer. */
static __attribute__((noinline)) bool read_description(PyObject *value, PyObject *describe,
                                                       hkpy_survey *survey, hkpy_argument *out) {
  PyObject *description = PyObject_CallOneArg(describe, value);
  if (!description)
    return false;
  bool ok = true;
  if (description != Py_None)
    ok = take_description(description, survey, out);
  else if (PyObject_CheckBuffer(value))
    ok = read_buffer(value, out) || mark_unreadable(out);
  else
    out->form = HKPY_PLAIN;
  Py_DECREF(description);
  return ok;
}

static bool read_address(PyObject *value, hkpy_argument *out) {
  intptr_t address;
  bool ok = read_number(value, names.address, &address);
  out->address = (void *)address;
  out->place = HKPY_ANYWHERE;
  out->element = HKPY_UNTYPED;
  return ok;
}

static inline void count_array(hkpy_argument *array, hkpy_survey *survey) {
  check_alignment(array);
  survey->places |= 1 << (array->place == HKPY_ANYWHERE ? HKPY_HOST : array->place);
  if (array->place == HKPY_CUDA && !survey->on_device && array->device >= 0)
    survey->on_device = array;
}

static __attribute__((noinline)) bool read_by_other_means(PyObject *value, const reader *how,
                                                          hkpy_survey *survey, hkpy_argument *out) {
  bool ok;
  switch (how->means) {
  case BY_BUFFER:
    ok = read_buffer(value, out) || mark_unreadable(out);
    break;
  case BY_CUPY:
    survey->streams.ask_cupy = how->function;
    ok = read_cupy(value, out);
    break;
  case BY_DESCRIPTION:
    ok = read_description(value, how->function, survey, out);
    break;
  case BY_ADDRESS:
    survey->places |= 1 << HKPY_ANYWHERE;
    return read_address(value, out);
  default:
    out->form = (uint8_t)how->means;
    return true;
  }
  if (ok && out->form == HKPY_ARRAY)
    count_array(out, survey);
  return ok;
}

bool hkpy_argument_read(PyObject *value, hkpy_survey *survey, hkpy_argument *out) {
  memset(out, 0, offsetof(hkpy_argument, address));
  const reader *how = reader_of(value);
  if (!how)
    return false;
  out->form = HKPY_ARRAY;
  if (how->means != BY_EXCHANGE && how->means != BY_NUMPY)
    return read_by_other_means(value, how, survey, out);
  if (how->means == BY_EXCHANGE ? !read_tensor(value, how, &survey->streams, out)
                                : !read_numpy(value, out))
    return false;
  count_array(out, survey);
  return true;
}
