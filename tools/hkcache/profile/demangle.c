/* Turns the symbols of foreign kernels into C++ names. The C++ runtime does it, and is opened only
 * if there is such a symbol. */
#include <dlfcn.h>

#include "profile.h"

typedef char *demangle_fn(const char *symbol, char *buffer, size_t *size, int *status);

static demangle_fn *find_demangler(profile *p) {
  static const char *const runtimes[] = {"libstdc++.so.6", "libc++abi.so.1"};
  for (size_t i = 0; i < HK_LENGTH(runtimes); i++) {
    void *library = dlopen(runtimes[i], RTLD_NOW | RTLD_LOCAL);
    demangle_fn *demangle = library ? (demangle_fn *)dlsym(library, "__cxa_demangle") : NULL;
    if (demangle)
      return demangle;
  }
  hk_strings_add(&p->notes, "C++ names are left mangled, because libstdc++.so.6 was not found.");
  return NULL;
}

bool profile_demangle(profile *p) {
  demangle_fn *demangle = NULL;
  for (size_t i = 0; i < p->process_count; i++) {
    for (size_t j = 0; j < p->recordings[i].row_count; j++) {
      hk_recorded_row *row = &p->recordings[i].rows[j];
      if (!row->kernel || !row->kind.is_foreign || !hk_starts_with(row->kernel, "_Z"))
        continue;
      if (!demangle && !(demangle = find_demangler(p)))
        return !p->notes.failed;
      int status;
      char *name = demangle(row->kernel, NULL, NULL, &status);
      if (!name)
        continue;
      hk_strings_take(&p->names, name);
      if (p->names.failed)
        return false;
      row->kernel = name;
    }
  }
  return true;
}
