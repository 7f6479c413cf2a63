/* Letting hkcache's own launches bypass CUPTI, which would cost them more than hkcache's profiling.
 *
 * CUPTI costs time only in the functions that it is asked to watch. So under this probe, hkcache
 * launches through the variants for per-thread streams, which few other programs call. Once many
 * calls of them have all been hkcache's, the probe stops watching them. It then watches the
 * runtime's functions that lead to them, and the first call of one ends the bypass for good. */
#ifndef HK_PROBE_CUDA_BYPASS_H
#define HK_PROBE_CUDA_BYPASS_H

#include "cuda_cupti.h"

#ifdef PROBE_HAS_CUPTI

void bypass_start(const cupti *c);
/* Call it at the end of each watched call of the driver. */
void bypass_note_call(CUpti_CallbackId id, bool is_from_hkcache);
/* Call it when a watched function of the runtime is called. */
void bypass_end(void);

#endif
#endif
