/* NVTX ranges, for Nsight and other tools that inject themselves. Without one they cost a getenv.
 */
#ifndef HK_OBSERVE_NVTX_H
#define HK_OBSERVE_NVTX_H

#include <stdbool.h>

/* Opens the range "`verb` `kernel`" on this thread. Pass the result to hk_range_end. */
bool hk_range_begin(const char *verb, const char *kernel);
void hk_range_end(bool was_begun);

#endif
