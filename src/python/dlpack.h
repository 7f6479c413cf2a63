/* The part of DLPack 1's binary interface that reads a tensor without allocating. Distributions
 * ship headers from before the exchange API, so the layouts are declared here. */
#ifndef HK_PYTHON_DLPACK_H
#define HK_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_HANDLE, DL_BFLOAT, DL_COMPLEX, DL_BOOL };

typedef struct dl_tensor {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides; /* in elements; NULL strides are those of a compact array */
  uint64_t byte_offset;
} dl_tensor;

/* The functions return 0, or else set a Python exception. */
typedef struct dl_exchange {
  uint32_t major, minor;
  const struct dl_exchange *older; /* the same for an earlier version, or NULL */
  void *allocate, *export_managed, *import_managed;
  int (*view)(void *object, dl_tensor *out); /* may be NULL */
  int (*current_stream)(int32_t device_type, int32_t device_id, void **out);
} dl_exchange;

#endif
