#include "cuda_cupti.h"

#ifdef PROBE_HAS_CUPTI

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "base/strings.h"
#include "probe.h"

#define UNSEEN "CUDA calls that did not go through hkcache are not seen"

static const char *const sonames[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};

static void add_folder(hk_strings *paths, const char *root, size_t length, const char *folder) {
  for (size_t i = 0; i < HK_LENGTH(sonames); i++)
    hk_strings_take(paths, hk_format("%.*s/%s%s", (int)length, root, folder, sonames[i]));
}

static int add_loaded(struct dl_phdr_info *info, size_t size, void *paths) {
  (void)size;
  if (hk_starts_with(hk_base_name(info->dlpi_name), "libcupti"))
    hk_strings_add(paths, info->dlpi_name);
  return 0;
}

/* Toolkits and pip's packages keep CUPTI near the runtime and NVRTC. */
static int add_neighbours(struct dl_phdr_info *info, size_t size, void *paths) {
  (void)size;
  const char *path = info->dlpi_name, *name = hk_base_name(path);
  if (name > path && hk_word_matches(name, "libcudart.so* libnvrtc.so*")) {
    add_folder(paths, path, (size_t)(name - 1 - path), "");
    add_folder(paths, path, (size_t)(name - 1 - path), "../../cuda_cupti/lib/");
  }
  return 0;
}

/* One that the program has loaded comes first, as two in one process would disturb each other. */
static void list_candidates(hk_strings *out) {
  dl_iterate_phdr(add_loaded, out);
  if (out->count)
    return;
  for (size_t i = 0; i < HK_LENGTH(sonames); i++)
    hk_strings_add(out, sonames[i]);
  dl_iterate_phdr(add_neighbours, out);
  const char *roots[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), "/usr/local/cuda"};
  static const char *const folders[] = {"lib64/", "lib/", "extras/CUPTI/lib64/"};
  for (size_t i = 0; i < HK_LENGTH(roots); i++)
    for (size_t j = 0; roots[i] && *roots[i] && j < HK_LENGTH(folders); j++)
      add_folder(out, roots[i], strlen(roots[i]), folders[j]);
}

/* False if the file is no CUPTI. */
static bool try_library(const char *path, CUpti_CallbackFunc callback, CUptiResult *out_result,
                        cupti *out) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return false;
  __typeof__(cuptiSubscribe) *subscribe = (__typeof__(subscribe))dlsym(library, "cuptiSubscribe");
  out->enable = (__typeof__(out->enable))dlsym(library, "cuptiEnableCallback");
  out->name_of = (__typeof__(out->name_of))dlsym(library, "cuptiGetCallbackName");
  if (!subscribe || !out->enable || !out->name_of)
    return false;
  *out_result = subscribe(&out->subscriber, callback, NULL);
  return true;
}

bool cupti_subscribe(CUpti_CallbackFunc callback, cupti *out) {
  hk_strings paths = {0};
  const char *named = secure_getenv(HK_CUPTI_VARIABLE), *found = NULL;
  if (named && *named)
    hk_strings_add(&paths, named);
  else
    list_candidates(&paths);
  CUptiResult result = CUPTI_ERROR_UNKNOWN;
  bool is_held = false;
  /* One that is too new for the driver refuses, and an older one may follow. */
  for (size_t i = 0; i < paths.count && result != CUPTI_SUCCESS && !is_held; i++) {
    if (try_library(paths.items[i], callback, &result, out))
      found = paths.items[i];
    is_held = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  if (is_held)
    probe_note("Another tool holds CUPTI, so " UNSEEN ". Run the program without that tool.");
  else if (!found && named && *named)
    probe_note("CUPTI was not found in '%s', which " HK_CUPTI_VARIABLE " names, so " UNSEEN ".",
               named);
  else if (!found)
    probe_note("CUPTI was not found, so " UNSEEN
               ". Install it, or name its libcupti.so in " HK_CUPTI_VARIABLE ".");
  else if (result != CUPTI_SUCCESS)
    probe_note("CUPTI ('%s') refused with error %d, so " UNSEEN
               ". Name one that suits the driver in " HK_CUPTI_VARIABLE ".",
               found, (int)result);
  hk_strings_free(&paths);
  (void)dlerror(); /* the program must not find the failures of this search */
  return result == CUPTI_SUCCESS;
}

#endif
