/* Finding the toolkit's libraries, NVRTC and nvJitLink. `stem` is a name such as "libnvrtc". */
#ifndef HK_BACKENDS_CUDA_LIBRARY_H
#define HK_BACKENDS_CUDA_LIBRARY_H

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>

#include <hkcache/hk.h>

#include "base/stamp.h"

#define HK_CUDA_OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

typedef struct hk_cuda_file {
  char path[PATH_MAX], real_path[PATH_MAX]; /* as the loader found it, and without links */
  hk_stamp stamp; /* when it was loaded; zeros if the path led to another file by then */
} hk_cuda_file;

/* The major version that is tried first, for `rank` 0, or second. */
int hk_cuda_release(int driver_version, int rank);
/* The paths that are tried, in order, when the loader does not find a release. Some may be unset.
 */
enum { HK_CUDA_TOOLKIT_PATHS = 6 };
bool hk_cuda_toolkit_path(const char *stem, int major, size_t index, char out[PATH_MAX]);

/* dlopen's handle, or NULL. `*out_from_toolkit` tells that the bare name did not find it. */
void *hk_cuda_library_open(const char *stem, int major, bool *out_from_toolkit);
void hk_cuda_library_note(void *library, hk_cuda_file *out);

/* Unless `*table` is set, has `load` fill `size` zeroed bytes and publishes them there. That takes
 * a compare-and-swap: a lock could be inherited, held, by a forked child. */
hk_status hk_cuda_library_load_once(void *_Atomic *table, size_t size,
                                    hk_status (*load)(int driver_version, void *out),
                                    int driver_version);

#endif
