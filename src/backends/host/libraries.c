/* Checking that a kernel gets the shared libraries that it was linked with; host.h explains why. */
#include "backends/host/host.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/common/fingerprint.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "sync/lock.h"

/* After the ELF file's own bytes, where the loader does not look, the code has a string for each
 * library that it was linked with: this, the library's name, a space, and its fingerprint. */
#define LINKED_WITH "hkcache linked with "

/* The runtimes of the C library and the compilers keep their interfaces, and a process can have
 * only one of each. So whichever is loaded is right, even after an upgrade. */
static bool is_runtime(const char *name) {
  return hk_word_matches(name, "libc.so.* libm.so.* ld-linux* libmvec.so.* libdl.so.* librt.so.* "
                               "libpthread.so.* libgcc_s.so.* libatomic.so.* libstdc++.so.* "
                               "libgomp.so.* libomp.so* libubsan.so.*");
}

/* These end the process unless they were loaded at its start. */
static bool is_sanitizer(const char *name) {
  return hk_word_matches(hk_base_name(name),
                         "libasan.so* libtsan.so* liblsan.so* libhwasan.so* libclang_rt.*") &&
         !strstr(name, "ubsan");
}

/* ---- After a build ---- */

/* Removes from `symbols` those that `library` defines. */
static void drop_defined(const hk_elf *library, hk_strings *symbols) {
  hk_section table = hk_elf_find(library, ".dynsym"), names = hk_elf_section(library, table.link);
  Elf64_Sym symbol;
  for (size_t i = 0; symbols->count && hk_section_get(&table, i, sizeof symbol, &symbol); i++) {
    const char *name = symbol.st_shndx ? hk_section_string(&names, symbol.st_name) : NULL;
    for (size_t j = 0; name && j < symbols->count; j++) {
      if (strcmp(symbols->items[j], name) == 0) {
        free(symbols->items[j]);
        symbols->items[j] = symbols->items[--symbols->count];
      }
    }
  }
}

/* Appends the symbols that the code must be given, and that the program does not have. */
static void list_imports(const hk_elf *code, hk_strings *out) {
  hk_section table = hk_elf_find(code, ".dynsym"), names = hk_elf_section(code, table.link);
  Elf64_Sym symbol;
  hk_loader_enter();
  for (size_t i = 1; hk_section_get(&table, i, sizeof symbol, &symbol); i++) {
    const char *name = hk_section_string(&names, symbol.st_name);
    if (name && !symbol.st_shndx && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
        !dlsym(RTLD_DEFAULT, name))
      hk_strings_add(out, name);
  }
  dlerror();
  hk_loader_leave();
}

static bool needs(const hk_elf *code, const char *name) {
  const char *needed;
  for (size_t i = 0; (needed = hk_elf_next_dynamic(code, DT_NEEDED, &i));)
    if (strcmp(needed, name) == 0)
      return true;
  return false;
}

/* The code names a library by its soname, or else as the linker was given it. */
static void note_library(const hk_elf *code, const hk_library *library, const char *path,
                         hk_text *out) {
  const char *name = hk_elf_next_dynamic(&library->elf, DT_SONAME, &(size_t){0});
  if (!name)
    name = needs(code, path) ? path : hk_base_name(path);
  if (needs(code, name) && !is_runtime(name)) {
    hk_text_printf(out, LINKED_WITH "%s %s", name, hk_library_fingerprint(library).hex);
    hk_text_append(out, "", 1);
  }
}

/* Whether the library needs others, which may define what it does not. */
static bool has_dependencies(const hk_elf *library) {
  const char *name;
  for (size_t i = 0; (name = hk_elf_next_dynamic(library, DT_NEEDED, &i));)
    if (!is_runtime(name))
      return true;
  return false;
}

hk_status hk_libraries_note(const hk_strings *linked, hk_build *build) {
  hk_elf code;
  if (!hk_elf_open(&build->code, ET_DYN, &code))
    return HK_OK;
  hk_strings imports = {0};
  hk_text notes = {0};
  list_imports(&code, &imports);
  bool knows_all = true;
  for (size_t i = 0; i < linked->count; i++) {
    hk_library library;
    if (!hk_library_open(linked->items[i], &library))
      continue;
    drop_defined(&library.elf, &imports);
    size_t before = notes.size;
    note_library(&code, &library, linked->items[i], &notes);
    knows_all &= notes.size == before || !has_dependencies(&library.elf);
    hk_library_close(&library);
  }
  hk_text_append(&build->code, notes.data, notes.size);
  hk_status status =
      imports.failed || notes.failed || build->code.failed ? hk_fail_memory() : HK_OK;
  if (!status && imports.count && knows_all)
    status = hk_untracked_set(&build->untracked,
                              "nothing in this program defines its symbol '%s'; add the -l "
                              "flag of the library that has it",
                              imports.items[0]);
  hk_strings_free(&imports);
  hk_text_free(&notes);
  return status;
}

/* ---- Before a load ---- */

typedef struct walk {
  const hk_elf *code;
  hk_strings names; /* the libraries that have been checked already */
} walk;

/* An object that needs libraries. `directory` is what $ORIGIN means in it, or NULL for the kernel.
 */
typedef struct dependent {
  const hk_elf *elf;
  const char *directory;
  const struct dependent *parent;
} dependent;

static bool search_list(const char *list, const char *origin, const char *name, char *out_path) {
  for (size_t length; list && *list; list += length + (list[length] == ':')) {
    length = strcspn(list, ":");
    size_t token = hk_starts_with(list, "$ORIGIN") ? 7 : hk_starts_with(list, "${ORIGIN}") ? 9 : 0;
    if (token && !origin)
      continue;
    int size = snprintf(out_path, PATH_MAX, "%s%.*s/%s",
                        token    ? origin
                        : length ? ""
                                 : ".",
                        (int)(length - token), list + token, name);
    hk_library library;
    if (size < PATH_MAX && hk_library_open(out_path, &library)) {
      hk_library_close(&library);
      return true;
    }
  }
  return false;
}

/* Searches for a library as the loader does, up to the point where it would turn to the system's
 * directories. */
static bool search(const dependent *d, const char *name, char *out_path) {
  if (strchr(name, '/'))
    return snprintf(out_path, PATH_MAX, "%s", name) < PATH_MAX && access(name, F_OK) == 0;
  const char *runpath = hk_elf_next_dynamic(d->elf, DT_RUNPATH, &(size_t){0});
  for (const dependent *at = d; at && !runpath; at = at->parent)
    if (search_list(hk_elf_next_dynamic(at->elf, DT_RPATH, &(size_t){0}), at->directory, name,
                    out_path))
      return true;
  return search_list(secure_getenv("LD_LIBRARY_PATH"), NULL, name, out_path) ||
         search_list(runpath, d->directory, name, out_path);
}

/* The fingerprint of the library that the kernel was linked with under that name, or NULL. */
static const char *linked_with(const hk_elf *code, const char *name) {
  const char *end = code->bytes + code->size, *at = code->bytes;
  size_t length = strlen(name);
  while ((at = memmem(at, (size_t)(end - at), LINKED_WITH, strlen(LINKED_WITH)))) {
    at += strlen(LINKED_WITH);
    if (strncmp(at, name, length) == 0 && at[length] == ' ')
      return at + length + 1;
  }
  return NULL;
}

/* Whether the loader finds that file unaided, or the user has chosen it for the whole process. */
static bool is_installed(const char *path) {
  const char *preloads = secure_getenv("LD_PRELOAD");
  if (hk_word_matches(path, "/lib/* /lib64/* /usr/lib/* /usr/lib64/*") ||
      (preloads && strstr(preloads, path)))
    return true;
  hk_text cache = {0};
  hk_failure *before = hk_failure_capture();
  bool is_listed = !hk_file_read("/etc/ld.so.cache", HK_MAX_PROC_BYTES, &cache) &&
                   memmem(cache.data, cache.size, path, strlen(path) + 1);
  hk_failure_restore(before);
  hk_text_free(&cache);
  return is_listed;
}

static hk_status refuse(const char *name, const char *loaded_path) {
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "it needs the library '%s', but this process has loaded another library of that "
                 "name, or an earlier build of it, from '%s'; restart the program, or give the "
                 "libraries different names",
                 name, loaded_path);
}

static hk_status check_needed_by(walk *w, const dependent *d);

/* Checks the libraries that the library at `path` itself needs. */
static hk_status check_dependencies(walk *w, const dependent *parent, const hk_library *library,
                                    const char *path) {
  char *directory = hk_path_directory(path);
  hk_status status = directory ? check_needed_by(w, &(dependent){&library->elf, directory, parent})
                               : hk_fail_memory();
  free(directory);
  return status;
}

/* `loaded` is the library that has that name in this process, or NULL. */
static hk_status check_name(walk *w, const dependent *d, const char *name,
                            const struct link_map *loaded) {
  char *path = malloc(PATH_MAX);
  if (!path)
    return hk_fail_memory();
  bool is_found = search(d, name, path);
  /* With no path of its own, a kernel may rely on the program to have loaded its library. */
  if (!is_found && loaded)
    snprintf(path, PATH_MAX, "%s", loaded->l_name);
  hk_library library;
  bool is_open = (is_found || loaded) && hk_library_open(path, &library);
  hk_status status = HK_OK;
  if (loaded) {
    const char *linked = is_found || d->parent ? NULL : linked_with(w->code, name);
    bool is_right = linked && hk_loaded_has_fingerprint(loaded, linked);
    if (!is_right && (!linked || is_installed(path)))
      is_right = !is_open || hk_loaded_is(loaded, &library);
    if (!is_right)
      status = refuse(name, loaded->l_name);
  }
  if (!status && is_open)
    status = check_dependencies(w, d, &library, path);
  if (is_open)
    hk_library_close(&library);
  free(path);
  return status;
}

static hk_status check_needed_by(walk *w, const dependent *d) {
  hk_status status = HK_OK;
  const char *name;
  for (size_t i = 0; !status && (name = hk_elf_next_dynamic(d->elf, DT_NEEDED, &i));) {
    if (is_runtime(name) || hk_strings_has(&w->names, name))
      continue;
    hk_strings_add(&w->names, name);
    if (w->names.failed)
      return hk_fail_memory();
    struct link_map *loaded = NULL;
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &loaded) != 0)
      dlerror();
    if (!is_sanitizer(name))
      status = check_name(w, d, name, loaded);
    else if (!handle)
      status = hk_fail(HK_ERROR_UNAVAILABLE,
                       "it needs the sanitizer's runtime '%s', which cannot be loaded into a "
                       "running program; build the program with the same -fsanitize flag, or start "
                       "it with that library in LD_PRELOAD",
                       name);
    if (handle)
      dlclose(handle);
  }
  return status;
}

hk_status hk_libraries_check(const hk_elf *elf) {
  walk w = {.code = elf};
  hk_status status = check_needed_by(&w, &(dependent){.elf = elf});
  hk_strings_free(&w.names);
  return status;
}
