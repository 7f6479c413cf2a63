#include "internal.h"

#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* As a host kernel is. The descriptor in such a path may since have gone to another file. */
static bool is_in_memory(const char *path) {
  return *path == '/' && strncmp(path + strspn(path, "/."), "proc/", strlen("proc/")) == 0;
}

/* A result must not depend on what the program's file is called, or on a descriptor's number. */
static const char *name_of(const char *path) {
  if (!*path)
    return "(program)";
  if (is_in_memory(path))
    return "(in memory)";
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static hk_bench_range code_of(const struct dl_phdr_info *info, size_t segment) {
  const ElfW(Phdr) *header = &info->dlpi_phdr[segment];
  bool is_code = header->p_type == PT_LOAD && header->p_flags & PF_X;
  return (hk_bench_range){info->dlpi_addr + header->p_vaddr, is_code ? header->p_memsz : 0};
}

static int take_if_it_holds(struct dl_phdr_info *info, size_t size, void *user) {
  (void)size;
  hk_bench_object *object = user;
  for (size_t i = 0; i < info->dlpi_phnum; i++) {
    hk_bench_range code = code_of(info, i);
    if (object->code.start - code.start >= code.size)
      continue;
    const char *path = is_in_memory(info->dlpi_name) ? "" : info->dlpi_name;
    *object = (hk_bench_object){.name = strdup(name_of(info->dlpi_name)),
                                .path = strdup(*info->dlpi_name ? path : "/proc/self/exe"),
                                .bias = info->dlpi_addr,
                                .code = code};
    return 1;
  }
  return 0;
}

bool hk_bench_object_find(uintptr_t address, hk_bench_object *out) {
  enum { PAGE_BYTES = 4096 };
  *out = (hk_bench_object){.code = {address, 0}};
  if (!dl_iterate_phdr(take_if_it_holds, out)) {
    out->code = (hk_bench_range){address - address % PAGE_BYTES, PAGE_BYTES};
    out->name = strdup("(generated code)");
    return out->name != NULL;
  }
  struct stat file;
  if (out->path && stat(out->path, &file) == 0) {
    out->device = file.st_dev;
    out->inode = file.st_ino;
  }
  return out->name && out->path;
}

void hk_bench_object_free(hk_bench_object *object) {
  free(object->name);
  free(object->path);
}

typedef struct exclusion {
  const json_t *patterns;
  hk_bench_trace *trace;
} exclusion;

static int exclude_if_it_matches(struct dl_phdr_info *info, size_t size, void *user) {
  (void)size;
  const exclusion *e = user;
  bool matches = false;
  for (size_t i = 0; i < json_array_size(e->patterns); i++)
    matches |=
        !fnmatch(json_string_value(json_array_get(e->patterns, i)), name_of(info->dlpi_name), 0);
  for (size_t i = 0; matches && i < info->dlpi_phnum; i++) {
    if (code_of(info, i).size == 0)
      continue;
    if (e->trace->excluded_count == HK_MAX_EXCLUDED)
      return 1;
    e->trace->excluded[e->trace->excluded_count++] = code_of(info, i);
  }
  return 0;
}

hk_bench_status hk_bench_objects_exclude(const json_t *patterns, hk_bench_trace *trace) {
  trace->excluded_count = 0;
  if (dl_iterate_phdr(exclude_if_it_matches, &(exclusion){patterns, trace}))
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "over %d shared objects are excluded; use narrower patterns",
                         HK_MAX_EXCLUDED);
  return HK_BENCH_OK;
}
