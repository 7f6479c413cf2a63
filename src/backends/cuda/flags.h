/* Reading NVRTC's options among the caller's flags. */
#ifndef HK_BACKENDS_CUDA_FLAGS_H
#define HK_BACKENDS_CUDA_FLAGS_H

#include <string.h>

#include "backends/backend.h"

/* Whether flag `index` is the option `name`. Its value is what follows '=', or else the next flag,
 * or "" if there is none. */
static inline bool hk_cuda_flag_is(const hk_request *request, size_t index, const char *name,
                                   const char **out_value) {
  const char *flag = request->flags[index];
  flag += strspn(flag, " \t"); /* as NVRTC does */
  size_t length = strlen(name);
  if (strncmp(flag, name, length) != 0 || (flag[length] && flag[length] != '='))
    return false;
  if (flag[length])
    *out_value = flag + length + 1;
  else
    *out_value = index + 1 < request->flag_count ? request->flags[index + 1] : "";
  return true;
}

/* The value of the last flag that names an architecture, or NULL. */
static inline const char *hk_cuda_architecture_flag(const hk_request *request) {
  const char *value, *last = NULL;
  for (size_t i = 0; i < request->flag_count; i++)
    if (hk_cuda_flag_is(request, i, "-arch", &value) ||
        hk_cuda_flag_is(request, i, "--gpu-architecture", &value))
      last = value + strspn(value, " \t");
  return last;
}

static inline bool hk_cuda_has_flag(const hk_request *request, const char *name,
                                    const char *short_name) {
  const char *value;
  for (size_t i = 0; i < request->flag_count; i++)
    if (hk_cuda_flag_is(request, i, name, &value) ||
        hk_cuda_flag_is(request, i, short_name, &value))
      return true;
  return false;
}

static inline bool hk_cuda_wants_lto(const hk_request *request) {
  return hk_cuda_has_flag(request, "--dlink-time-opt", "-dlto");
}

static inline bool hk_cuda_needs_linker(const hk_request *request) {
  return request->link_count || (request->format == HK_FORMAT_SOURCE && hk_cuda_wants_lto(request));
}

#endif
