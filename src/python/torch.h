/* A short cut for PyTorch's own tensors.
 *
 * PyTorch's DLPack view copies the tensor's handle, and that costs more than the rest of a launch's
 * checks together. Its stable C interface reads the same facts in place. DLPack stays the judge:
 * the short cut only repeats, for a compact tensor, what DLPack has said of another tensor with the
 * same dtype and kind of device. Any other tensor goes through DLPack. */
#ifndef HK_PYTHON_TORCH_H
#define HK_PYTHON_TORCH_H

#include "arrays.h"

/* Asking every tensor would be slow, so only those with these addresses are asked. A view of freed
 * storage has its offset for an address. A negated view is the imaginary part of a conjugated one,
 * which lies in the middle of a number, and is compact only if it has one element. */
static inline bool hkpy_torch_may_be_freed(const void *address) {
  return (uintptr_t)address >> 38 == 0;
}

static inline bool hkpy_torch_may_be_negated(const void *address) {
  return (uintptr_t)address % 16 != 0;
}

/* For a torch.Tensor or Parameter, and none of their subclasses. Returns the offset of the handle
 * in such objects, or 0 if this PyTorch offers no short cut. It sets no exception. */
size_t hkpy_torch_find_handle(PyObject *tensor);
/* Fills in the address, element, place and device. False, with no exception, if DLPack must. */
bool hkpy_torch_read(void *handle, hkpy_argument *out);
/* Takes note of what DLPack said of that tensor. */
void hkpy_torch_learn(void *handle, const hkpy_argument *view);

/* ---- For Triton, which takes any strides and has its own names for types ---- */

enum { HKPY_TORCH_DTYPES = 64 };

typedef struct hkpy_torch_tensor {
  void *address;
  int32_t dtype, device; /* PyTorch's own numbers */
} hkpy_torch_tensor;

/* Both are false, with no exception, unless it is a dense tensor on a CUDA device. The first is in
 * arrays.c, and takes any object. */
bool hkpy_torch_read_any(PyObject *value, hkpy_torch_tensor *out);
bool hkpy_torch_read_on_cuda(void *handle, hkpy_torch_tensor *out);

#endif
