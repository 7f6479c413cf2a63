/* nvJitLink, opened with dlopen by the first link and never closed. Its header is not needed: it
 * would tie the library to one release, through the version in each function's name. */
#ifndef HK_BACKENDS_CUDA_LINKER_H
#define HK_BACKENDS_CUDA_LINKER_H

#include "backends/cuda/library.h"
#include "base/error.h"

typedef struct nvJitLink *hk_linker_handle;

typedef enum hk_linker_input {
  HK_LINKER_CUBIN = 1,
  HK_LINKER_PTX = 2,
  HK_LINKER_LTO_IR = 3,
  HK_LINKER_FATBIN = 4
} hk_linker_input;

/* One of a link's results. */
typedef struct hk_linker_output {
  int (*size)(hk_linker_handle, size_t *out);
  int (*get)(hk_linker_handle, char *out);
} hk_linker_output;

/* Each function returns 0 for success. */
typedef struct hk_linker {
  int (*create)(hk_linker_handle *out, uint32_t option_count, const char *const *options);
  int (*destroy)(hk_linker_handle *);
  int (*add)(hk_linker_handle, hk_linker_input, const void *data, size_t size, const char *name);
  int (*complete)(hk_linker_handle);
  hk_linker_output cubin, errors, remarks;
  int (*get_version)(unsigned *out_major, unsigned *out_minor); /* NULL before CUDA 12.3 */
  int major, minor;
  hk_cuda_file file;
  bool from_toolkit;
} hk_linker;

/* Prefers the same release as hk_nvrtc_open. Failures are not remembered. */
hk_status hk_linker_open(int driver_version, const hk_linker **out);
/* NULL until hk_linker_open has succeeded. */
const hk_linker *hk_linker_loaded(void);

#endif
