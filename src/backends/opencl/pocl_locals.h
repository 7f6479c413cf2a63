/* The sizes of kernels' __local arrays on PoCL 5 and 6, which answer 0 when they are asked.
 *
 * A program's binary has the sizes, but PoCL compiles every kernel before it gives one. The bitcode
 * in PoCL's cache has them too, and is there as soon as the program is built. It is read with the C
 * interface of the LLVM that PoCL has loaded. */
#ifndef HK_BACKENDS_OPENCL_POCL_LOCALS_H
#define HK_BACKENDS_OPENCL_POCL_LOCALS_H

#include "backends/opencl/opencl.h"

typedef struct hk_pocl_locals {
  hk_text arrays; /* for each, its size as a uint64_t, and then "kernel.array" and a NUL */
} hk_pocl_locals;

/* Whether the driver is one of those releases. */
bool hk_pocl_hides_locals(const hk_opencl_context *context);
/* Whether hk_pocl_locals_read can work, which it cannot if LLVM was linked into PoCL statically. */
bool hk_pocl_locals_can_read(const hk_opencl_context *context, cl_program program);
/* `program` was built from source, for the context's device alone. */
hk_status hk_pocl_locals_read(const hk_opencl_context *context, cl_program program,
                              hk_pocl_locals *out);
uint64_t hk_pocl_locals_bytes(const hk_pocl_locals *locals, const char *symbol);
void hk_pocl_locals_free(hk_pocl_locals *locals);

#endif
