/* NVIDIA's compiler describes a kernel without parameters in PTX that its own assembler refuses. So
 * with -cl-kernel-arg-info, one such kernel fails its whole source. */
#ifndef HK_BACKENDS_OPENCL_MEND_H
#define HK_BACKENDS_OPENCL_MEND_H

#include "base/text.h"

/* Appends `ptx` to `out` without those descriptions. False if it has none. */
bool hk_opencl_ptx_mend(const char *ptx, hk_text *out);

#endif
