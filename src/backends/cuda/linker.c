#include "backends/cuda/linker.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/loader.h"
#include "base/symbols.h"

#define INSTALL                                                                                    \
  "install nvJitLink 12 or 13 (part of the CUDA toolkit), and set CUDA_HOME to the toolkit's "     \
  "folder"

#define SYMBOL(field, name)                                                                        \
  { name, offsetof(hk_linker, field), false }
static const hk_symbol symbols[] = {
    SYMBOL(create, "Create"),
    SYMBOL(destroy, "Destroy"),
    SYMBOL(add, "AddData"),
    SYMBOL(complete, "Complete"),
    SYMBOL(cubin.size, "GetLinkedCubinSize"),
    SYMBOL(cubin.get, "GetLinkedCubin"),
    SYMBOL(errors.size, "GetErrorLogSize"),
    SYMBOL(errors.get, "GetErrorLog"),
    SYMBOL(remarks.size, "GetInfoLogSize"),
    SYMBOL(remarks.get, "GetInfoLog"),
};

static void *_Atomic loaded;

/* Every release of a major version keeps the names of its first. */
static hk_status resolve(void *library, hk_linker *out) {
  for (size_t i = 0; i < HK_LENGTH(symbols); i++) {
    char name[64];
    snprintf(name, sizeof name, "__nvJitLink%s_%d_0", symbols[i].name, out->major);
    if (hk_symbols_resolve(library, &(hk_symbol){name, symbols[i].offset, false}, 1, out))
      return hk_fail(HK_ERROR_UNAVAILABLE, "libnvJitLink lacks %s; " INSTALL, name);
  }
  const hk_symbol version = {"nvJitLinkVersion", offsetof(hk_linker, get_version), false};
  unsigned major, minor;
  if (!hk_symbols_resolve(library, &version, 1, out) && out->get_version(&major, &minor) == 0)
    out->minor = (int)minor;
  return HK_OK;
}

static hk_status load(int driver_version, void *table) {
  hk_linker *out = table;
  void *library = NULL;
  for (int rank = 0; rank < 2 && !library; rank++) {
    out->major = hk_cuda_release(driver_version, rank);
    library = hk_cuda_library_open("libnvJitLink", out->major, &out->from_toolkit);
  }
  if (!library)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "libnvJitLink.so.13 and libnvJitLink.so.12 are neither on the library path nor "
                   "under CUDA_HOME, CUDA_PATH or /usr/local/cuda; " INSTALL);
  hk_status status = resolve(library, out);
  hk_cuda_library_note(library, &out->file);
  hk_loader_close(library);
  return status;
}

hk_status hk_linker_open(int driver_version, const hk_linker **out) {
  hk_status status = hk_cuda_library_load_once(&loaded, sizeof **out, load, driver_version);
  *out = hk_linker_loaded();
  return status;
}

const hk_linker *hk_linker_loaded(void) {
  return atomic_load(&loaded);
}
