/* How the profiler's probes are named. observe/profile/probes.h says what they are. */
#ifndef HK_BASE_PROBE_PATH_H
#define HK_BASE_PROBE_PATH_H

#include "base/strings.h"

#define HK_PROBE_PREFIX "libhkcache-probe-"
/* The variables from which the drivers take them. The second holds a list, with colons. */
#define HK_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define HK_LAYERS_VARIABLE "OPENCL_LAYERS"

static inline bool hk_is_probe(const char *path) {
  return path && hk_starts_with(hk_base_name(path), HK_PROBE_PREFIX);
}

#endif
