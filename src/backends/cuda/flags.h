/* Reading NVRTC's options among the caller's flags. */
#ifndef HK_BACKENDS_CUDA_FLAGS_H
#define HK_BACKENDS_CUDA_FLAGS_H

#include <string.h>

#include "backends/backend.h"

/* Copies the request to `out`, with its flags as NVRTC reads them. The rest of this backend expects
 * such a request. NVRTC strips white space from both ends of each argument, and spaces after "-I".
 * It keeps any after "=", and gives quotes and commas no meaning. A path or a ptxas option that is
 * an argument of its own is joined to its option with an equals sign, so that nothing mistakes it
 * for a flag. For a compile, the toolkit's include directories are added after the caller's, and
 * one HK_CUDA_PCH_FLAG replaces the flags for precompiled headers, which change no code and so are
 * no part of a key. The flags live in `storage`, which the caller frees. */
hk_status hk_cuda_flags_normalise(const hk_request *request, hk_strings *storage, hk_request *out);

/* Whether flag `index` is the option `name`. Its value is what follows '=', or else the next flag,
 * or "" if there is none. */
static inline bool hk_cuda_flag_is(const hk_request *request, size_t index, const char *name,
                                   const char **out_value) {
  const char *flag = request->flags[index];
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

bool hk_cuda_is_relocatable(const hk_request *request);

struct hk_cuda_device;
bool hk_cuda_makes_ptx(const struct hk_cuda_device *device, const hk_request *request);
/* The device's, unless a flag names another architecture. */
int hk_cuda_capability_for(const struct hk_cuda_device *device, const hk_request *request);
bool hk_cuda_needs_linker(const struct hk_cuda_device *device, const hk_request *request);

static inline bool hk_cuda_has_source(const hk_request *request) {
  bool found = request->format == HK_FORMAT_SOURCE;
  for (size_t i = 0; i < request->link_count; i++)
    found |= request->links[i].format == HK_FORMAT_SOURCE;
  return found;
}

#endif
