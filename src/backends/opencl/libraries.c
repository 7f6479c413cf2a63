/* Hooking and identifying the shared libraries of a driver and its compiler. */
#include "backends/opencl/opencl.h"

#include <dlfcn.h>
#include <link.h>
#include <time.h>

#include "backends/common/access/hooks.h"
#include "backends/common/fingerprint.h"
#include "backends/opencl/staging.h"
#include "base/strings.h"
#include "sync/lock.h"

/* The accesses of a compiler that is neither among these nor inside the driver's own library are
 * not logged, so its code is not stored. */
#define COMPILERS                                                                                  \
  "libLLVM* libclang* libcommon_clang* libopencl-clang* liboclgrind* libamd_comgr* "               \
  "libnvidia-nvvm* libnvidia-compiler* libnvidia-gpucomp*"

typedef struct search {
  const char *driver;
  hk_strings paths;
} search;

static int list_library(struct dl_phdr_info *info, size_t size, void *argument) {
  (void)size;
  search *s = argument;
  const char *path = info->dlpi_name;
  if (*path && (strcmp(path, s->driver) == 0 || hk_word_matches(hk_base_name(path), COMPILERS)))
    hk_strings_add(&s->paths, path);
  return 0;
}

static bool is_same_path(const char *path, void *wanted) {
  return strcmp(path, wanted) == 0;
}

/* Clang calls it only to expand __DATE__, __TIME__ or __TIMESTAMP__. */
static struct tm *watch_localtime(const time_t *time) {
  hk_opencl_reads_note_time();
  return localtime(time);
}

/* The loader lists a library before it has filled the library's tables. Opening the library again
 * waits for that. */
static bool hook(char *path) {
  void *library = hk_loader_open(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  if (!library)
    return false;
  bool is_hooked =
      hk_hooks_replace(is_same_path, path, "localtime", (void (*)(void))watch_localtime) &&
      hk_hooks_install(is_same_path, path);
  hk_loader_close(library);
  return is_hooked;
}

static size_t hook_all(const char *driver) {
  search s = {.driver = driver};
  size_t count = 0;
  hk_loader_enter();
  dl_iterate_phdr(list_library, &s);
  for (size_t i = 0; i < s.paths.count && !s.paths.failed; i++)
    count += hook(s.paths.items[i]);
  hk_loader_leave();
  hk_strings_free(&s.paths);
  return count;
}

/* NVIDIA's driver loads its compiler in the middle of the first build, whose reads would go unseen.
 * So it is loaded here first. If a driver has another name for it, the build is repeated instead.
 */
static void load_nvidia_compiler(void) {
  void *library = hk_loader_open("libnvidia-nvvm.so.4", RTLD_LAZY | RTLD_NODELETE);
  if (library)
    hk_loader_close(library);
}

size_t hk_opencl_libraries_hook(const hk_opencl_context *context) {
  if (context->is_nvidia)
    load_nvidia_compiler();
  return hook_all(context->library);
}

/* The id is read from memory, because the file may have been replaced since it was loaded. */
static void add_build_id(const char *label, const char *name, hk_strings *out) {
  struct link_map *loaded;
  hk_loader_enter();
  void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (library && dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0) {
    hk_digest_text id = hk_loaded_build_id(loaded);
    if (*id.hex)
      hk_strings_take(out, hk_format("%s %s", label, id.hex));
  }
  if (library)
    dlclose(library);
  hk_loader_leave();
}

/* A compiler that the driver loads later is left out, or keys would change with the first build. */
hk_status hk_opencl_libraries_identify(const char *driver, hk_strings *out) {
  add_build_id("driver", driver, out);
  hk_library file;
  if (hk_library_open(driver, &file)) {
    const char *name;
    for (size_t i = 0; (name = hk_elf_next_dynamic(&file.elf, DT_NEEDED, &i));)
      if (hk_word_matches(name, COMPILERS))
        add_build_id(name, name, out);
    hk_library_close(&file);
  }
  return out->failed ? hk_fail_memory() : HK_OK;
}
