#include "torch.h"

#include <dlfcn.h>

/* From torch/csrc/inductor/aoti_torch/c/shim.h. Each returns 0 on success. */
static struct {
  int32_t (*layout)(void *handle, int32_t *out);
  int32_t (*dtype)(void *handle, int32_t *out);
  int32_t (*device_type)(void *handle, int32_t *out);
  int32_t (*device_index)(void *handle, int32_t *out);
  int32_t (*is_contiguous)(void *handle, bool *out);
  int32_t (*elements)(void *handle, int64_t *out);
  int32_t (*storage_bytes)(void *handle, int64_t *out);
  int32_t (*data)(void *handle, void **out);
} torch;
static int32_t strided_layout;

typedef struct verdict {
  bool is_known;
  uint8_t place, element;
} verdict;

enum { DEVICE_TYPES = 2, ON_CUDA = 1, DTYPES = HKPY_TORCH_DTYPES };
static verdict verdicts[DEVICE_TYPES][DTYPES];

static bool find(void *library, const char *name, void *out_function) {
  void *found = dlsym(library, name);
  memcpy(out_function, &found, sizeof found);
  return found != NULL;
}

static bool find_functions(void) {
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  int32_t (*strided)(void);
  if (!library || !find(library, "aoti_torch_layout_strided", &strided))
    return false;
  strided_layout = strided();
  return find(library, "aoti_torch_get_layout", &torch.layout) &&
         find(library, "aoti_torch_get_dtype", &torch.dtype) &&
         find(library, "aoti_torch_get_device_type", &torch.device_type) &&
         find(library, "aoti_torch_get_device_index", &torch.device_index) &&
         find(library, "aoti_torch_is_contiguous", &torch.is_contiguous) &&
         find(library, "aoti_torch_get_numel", &torch.elements) &&
         find(library, "aoti_torch_get_storage_size", &torch.storage_bytes) &&
         find(library, "aoti_torch_get_data_ptr", &torch.data);
}

/* A handle is the address of an at::Tensor, which is one pointer, and `_cdata` tells that pointer.
 * So the place of the at::Tensor in the Python object is found, not assumed. */
size_t hkpy_torch_find_handle(PyObject *tensor) {
  PyObject *number = PyObject_GetAttrString(tensor, "_cdata");
  void *wanted = number ? PyLong_AsVoidPtr(number) : NULL;
  Py_XDECREF(number);
  PyErr_Clear();
  size_t size = wanted && find_functions() ? (size_t)Py_TYPE(tensor)->tp_basicsize : 0;
  for (size_t at = sizeof(PyObject); at + sizeof wanted <= size; at += sizeof wanted)
    if (memcmp((char *)tensor + at, &wanted, sizeof wanted) == 0)
      return at;
  return 0;
}

static inline verdict *verdict_for(void *handle) {
  int32_t layout, device_type, dtype;
  if (torch.layout(handle, &layout) || layout != strided_layout ||
      torch.device_type(handle, &device_type) || (uint32_t)device_type >= DEVICE_TYPES ||
      torch.dtype(handle, &dtype) || (uint32_t)dtype >= DTYPES)
    return NULL;
  return &verdicts[device_type][dtype];
}

static __attribute__((noinline)) bool is_ordinary(void *handle, const void *address) {
  int64_t elements = 0, bytes = 0;
  return !torch.elements(handle, &elements) && !torch.storage_bytes(handle, &bytes) && bytes &&
         address && (elements > 1 || !hkpy_torch_may_be_negated(address));
}

bool hkpy_torch_read(void *handle, hkpy_argument *out) {
  const verdict *known = verdict_for(handle);
  bool is_contiguous;
  int32_t device = 0;
  if (!known || !known->is_known || torch.is_contiguous(handle, &is_contiguous) || !is_contiguous ||
      torch.data(handle, &out->address) ||
      (HKPY_UNLIKELY(hkpy_torch_may_be_freed(out->address) ||
                     hkpy_torch_may_be_negated(out->address)) &&
       !is_ordinary(handle, out->address)) ||
      (known->place == HKPY_CUDA && torch.device_index(handle, &device)))
    return false;
  out->place = known->place;
  out->element = known->element;
  out->device = device;
  return true;
}

/* An empty tensor has no address either, but is fit to launch. */
bool hkpy_torch_read_on_cuda(void *handle, hkpy_torch_tensor *out) {
  int32_t layout, device_type;
  int64_t elements;
  return !torch.layout(handle, &layout) && layout == strided_layout &&
         !torch.device_type(handle, &device_type) && device_type == ON_CUDA &&
         !torch.dtype(handle, &out->dtype) && (uint32_t)out->dtype < DTYPES &&
         !torch.device_index(handle, &out->device) && !torch.data(handle, &out->address) &&
         (out->address || (!torch.elements(handle, &elements) && !elements));
}

/* A complex tensor has to be asked whether it is conjugated. */
void hkpy_torch_learn(void *handle, const hkpy_argument *view) {
  verdict *known = view->flaw || view->element / 5 == DL_COMPLEX ? NULL : verdict_for(handle);
  if (known)
    *known = (verdict){true, view->place, view->element};
}
