#include "backends/cuda/library.h"

#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/loader.h"

int hk_cuda_release(int driver_version, int rank) {
  return (driver_version < 13000) == (rank == 0) ? 12 : 13;
}

bool hk_cuda_toolkit_path(const char *stem, int major, size_t index, char out[PATH_MAX]) {
  const char *roots[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), "/usr/local/cuda"};
  const char *root = roots[index / 2], *folder = index % 2 ? "lib" : "lib64";
  return root && *root &&
         snprintf(out, PATH_MAX, "%s/%s/%s.so.%d", root, folder, stem, major) < PATH_MAX;
}

void *hk_cuda_library_open(const char *stem, int major, bool *out_from_toolkit) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.so.%d", stem, major);
  void *library = hk_loader_open(path, HK_CUDA_OPEN_FLAGS);
  *out_from_toolkit = !library;
  for (size_t i = 0; i < HK_CUDA_TOOLKIT_PATHS && !library; i++)
    if (hk_cuda_toolkit_path(stem, major, i, path))
      library = hk_loader_open(path, HK_CUDA_OPEN_FLAGS);
  return library;
}

/* Whether `address` is mapped from that file. Another part of the program may have loaded the
 * library long ago. Layered file systems may show another inode, so the path will do too. */
static bool is_mapped_from(const void *address, const char *path, ino_t inode) {
  hk_text maps = {0};
  hk_failure *before = hk_failure_capture();
  char *rest = hk_file_read("/proc/self/maps", HK_MAX_PROC_BYTES, &maps) ? NULL : maps.data, *at;
  hk_failure_restore(before);
  bool same = false;
  for (char *line; (line = strsep(&rest, "\n")) && *line;) {
    uintptr_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
    if ((uintptr_t)address < start || (uintptr_t)address >= end)
      continue;
    for (int field = 0; field < 3 && *at; field++) /* permissions, offset, device */
      at += 1 + strcspn(at + 1, " ");
    same = strtoull(at, &at, 10) == inode || strcmp(at + strspn(at, " "), path) == 0;
    break;
  }
  hk_text_free(&maps);
  return same;
}

void hk_cuda_library_note(void *library, hk_cuda_file *out) {
  struct link_map *map;
  struct stat info;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 &&
      snprintf(out->path, sizeof out->path, "%s", map->l_name) < (int)sizeof out->path &&
      realpath(out->path, out->real_path) && stat(out->real_path, &info) == 0 &&
      is_mapped_from(map->l_ld, out->real_path, info.st_ino))
    out->stamp = hk_stamp_of(&info);
}

hk_status hk_cuda_library_load_once(void *_Atomic *table, size_t size,
                                    hk_status (*load)(int driver_version, void *out),
                                    int driver_version) {
  if (atomic_load(table))
    return HK_OK;
  void *fresh = calloc(1, size);
  if (!fresh)
    return hk_fail_memory();
  hk_loader_enter();
  hk_status status = load(driver_version, fresh);
  hk_loader_leave();
  if (status || !atomic_compare_exchange_strong(table, &(void *){NULL}, fresh))
    free(fresh);
  return status;
}
