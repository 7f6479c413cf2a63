#include "backends/cuda/compiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/image.h"
#include "base/strings.h"
#include "base/symbols.h"
#include "sync/lock.h"

#define INSTALL                                                                                    \
  "install NVRTC 12 or 13 (part of the CUDA toolkit), and set CUDA_HOME to the toolkit's folder"

#define SYMBOL(field, symbol) {#symbol, offsetof(hk_nvrtc, field), false},
static const hk_symbol symbols[] = {HK_NVRTC_SYMBOLS(SYMBOL)};

/* NVRTC opens libnvrtc-builtins by its bare name, which fails outside the loader's search path
 * unless it is loaded already. */
static hk_status open_builtins(void *library, hk_nvrtc *nvrtc) {
  char name[64], path[PATH_MAX];
  snprintf(name, sizeof name, HK_NVRTC_BUILTINS, nvrtc->major, nvrtc->minor);
  struct link_map *map = NULL;
  const char *home = dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "libnvrtc.so";
  const char *slash = strrchr(home, '/');
  void *builtins = NULL;
  hk_status status = HK_OK;
  if (slash &&
      snprintf(path, sizeof path, "%.*s/%s", (int)(slash - home), home, name) < (int)sizeof path)
    status = hk_cuda_library_open(path, &builtins);
  if (!status && !builtins && realpath(home, path) &&
      hk_base_name(path) - path + strlen(name) < sizeof path) {
    memcpy(strrchr(path, '/') + 1, name, strlen(name) + 1);
    status = hk_cuda_library_open(path, &builtins);
  }
  if (!status && !builtins)
    status = hk_cuda_library_open(name, &builtins);
  if (status)
    return status;
  if (!builtins)
    return hk_fail(HK_ERROR_UNAVAILABLE, "NVRTC needs %s; install it beside %s", name, home);
  /* The bare name means the first copy that was loaded, which need not be this one. */
  void *first = hk_loader_open(name, HK_CUDA_OPEN_FLAGS | RTLD_NOLOAD);
  status = hk_cuda_library_stamp(first ? first : builtins, &nvrtc->files[1]);
  if (first)
    hk_loader_close(first);
  hk_loader_close(builtins);
  return status;
}

hk_status hk_nvrtc_candidates(const hk_cuda_choice *choice, hk_strings *out) {
  if (!choice->named)
    return hk_cuda_library_candidates("libnvrtc", choice->release, NULL, out);
  hk_strings_add(out, choice->named);
  return out->failed ? hk_fail_memory() : HK_OK;
}

/* The copy with that bare name that another part of the program has loaded, or NULL. */
static void *find_loaded(const char *name, bool *out_is_private) {
  void *library = hk_loader_open(name, HK_CUDA_OPEN_FLAGS | RTLD_NOLOAD);
  *out_is_private = library && hk_cuda_choice_is_private(library);
  if (!*out_is_private)
    return library;
  hk_loader_close(library);
  return NULL;
}

/* For a bare name that the loader would answer with another cache's copy. */
static hk_status open_in_system(const char *name, void **out) {
  hk_strings folders = {0};
  hk_status status = hk_cuda_system_folders(&folders);
  for (size_t i = 0; i < folders.count && !status && !*out; i++) {
    char *path = hk_format("%s/%s", folders.items[i], name);
    status = path ? hk_cuda_library_open(path, out) : hk_fail_memory();
    free(path);
  }
  hk_strings_free(&folders);
  return status;
}

/* The first candidate that exists decides the release. If another part of the program has loaded a
 * copy of that release, it is used instead of a second one. */
static hk_status find(const hk_cuda_choice *choice, hk_nvrtc *nvrtc, void **out) {
  hk_strings candidates = {0};
  hk_status status = hk_nvrtc_candidates(choice, &candidates);
  for (size_t i = 0; i < candidates.count && !status && !*out; i++) {
    const char *name = candidates.items[i];
    bool is_bare = !strchr(name, '/'), is_private = false;
    if (!choice->named && (is_bare || access(name, R_OK) == 0))
      *out = find_loaded(hk_base_name(name), &is_private);
    if (!*out)
      status = is_bare && is_private ? open_in_system(name, out) : hk_cuda_library_open(name, out);
    nvrtc->candidates_tried++;
  }
  hk_strings_free(&candidates);
  return status;
}

static hk_status load(const void *argument, void *table) {
  const hk_cuda_choice *choice = argument;
  hk_nvrtc *out = table;
  void *library = NULL;
  hk_status status = find(choice, out, &library);
  if (status)
    return status;
  /* dlerror has been read already, so only another attempt gives its message. */
  if (!library && choice->named && !(library = hk_loader_open(choice->named, HK_CUDA_OPEN_FLAGS)))
    return hk_fail(HK_ERROR_UNAVAILABLE, "%s", dlerror());
  if (!library)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "libnvrtc.so.13 and libnvrtc.so.12 are neither on the library path nor under "
                   "CUDA_HOME, CUDA_PATH or /usr/local/cuda; " INSTALL);
  const char *missing = hk_symbols_resolve(library, symbols, HK_LENGTH(symbols), out);
  status =
      missing ? hk_fail(HK_ERROR_UNAVAILABLE, "libnvrtc lacks %s; " INSTALL, missing)
              : hk_nvrtc_check(out, out->get_version(&out->major, &out->minor), "give its version");
  if (!status)
    status = open_builtins(library, out);
  if (!status)
    status = hk_cuda_library_stamp(library, &out->files[0]);
  hk_loader_close(library);
  return status;
}

/* A named NVRTC that cannot be used is a mistake, and not a machine that has no compiler. */
hk_status hk_nvrtc_open(hk_cuda_choice *choice, const hk_nvrtc **out) {
  hk_status status =
      hk_cuda_library_load_once(&choice->loaded[HK_CUDA_NVRTC], sizeof **out, load, choice);
  *out = hk_nvrtc_loaded(choice);
  if (status == HK_ERROR_UNAVAILABLE && choice->named)
    return hk_fail(HK_ERROR_INVALID, "the setting nvrtc leads to '%s', which cannot be used: %s",
                   choice->named, hk_last_error());
  return status;
}

const hk_nvrtc *hk_nvrtc_loaded(const hk_cuda_choice *choice) {
  return atomic_load(&choice->loaded[HK_CUDA_NVRTC]);
}

static atomic_int users;
static _Atomic pid_t users_process; /* set before `users` rises */

void hk_nvrtc_enter(void) {
  users_process = getpid();
  atomic_fetch_add(&users, 1);
}

bool hk_nvrtc_enter_alone(void) {
  users_process = getpid();
  return atomic_compare_exchange_strong(&users, &(int){0}, 1);
}

void hk_nvrtc_leave(void) {
  atomic_fetch_sub(&users, 1);
}

hk_status hk_nvrtc_check_fork(void) {
  if (!users || users_process == getpid())
    return HK_OK;
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "NVRTC or nvJitLink was busy on another thread when this process was forked, and "
                 "would hang here; let compiles finish before the fork, or exec");
}

hk_status hk_nvrtc_architecture(const hk_nvrtc *nvrtc, int capability, int *out) {
  int count = 0;
  hk_status status = hk_nvrtc_check(nvrtc, nvrtc->architecture_count(&count), "count its targets");
  if (status)
    return status;
  int *known = calloc((size_t)count + 1, sizeof *known);
  if (!known)
    return hk_fail_memory();
  status = hk_nvrtc_check(nvrtc, nvrtc->architectures(known), "list its targets");
  *out = 0;
  for (int i = 0; i < count; i++)
    if (known[i] > *out &&
        (known[i] == capability || (known[i] < capability && !hk_cuda_is_tegra(known[i]))))
      *out = known[i];
  if (!status && !*out)
    status = hk_fail(HK_ERROR_UNAVAILABLE,
                     "the target is sm_%d, and NVRTC %d.%d starts at sm_%d; install an older NVRTC",
                     capability, nvrtc->major, nvrtc->minor, known[0]);
  free(known);
  return status;
}

hk_status hk_nvrtc_check(const hk_nvrtc *nvrtc, nvrtcResult result, const char *action) {
  if (!result)
    return HK_OK;
  hk_status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? HK_ERROR_NO_MEMORY : HK_ERROR_DRIVER;
  return hk_fail(status, "NVRTC failed to %s: %s", action, nvrtc->error_string(result));
}
