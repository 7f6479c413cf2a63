/* The caller's flags, sorted by how they bear on a compile. */
#ifndef HK_BACKENDS_HOST_FLAGS_H
#define HK_BACKENDS_HOST_FLAGS_H

#include "backends/backend.h"
#include "backends/host/environment.h"

/* The compiler's lists of include directories, in the order in which it searches them. */
typedef enum hk_chain {
  HK_CHAIN_QUOTE,
  HK_CHAIN_BRACKET,
  HK_CHAIN_SYSTEM,
  HK_CHAIN_BUILTIN,
  HK_CHAIN_AFTER,
  HK_CHAIN_COUNT
} hk_chain;

/* `{0}` is an empty one. */
typedef struct hk_host_flags {
  hk_strings chains[HK_CHAIN_COUNT];
  hk_strings library_directories;
  hk_strings libraries; /* what follows -l; ":libname.a" where only an archive will do */
  hk_strings probed;    /* flags that change which programs and files the toolchain uses */
  bool relative;        /* one of those holds a relative path */
  hk_host_environment environment; /* hk_host_flags_read leaves it alone */
} hk_host_flags;

/* Sorts the request's flags into `out`. Also adds to `inputs` what follows from the flags alone:
 * the recipe, forced headers, files that are named outright, and any reason why the code cannot be
 * stored. The caller frees `out` even on failure. */
hk_status hk_host_flags_read(const hk_request *request, hk_inputs *inputs, hk_host_flags *out);
void hk_host_flags_free(hk_host_flags *flags);

/* Whether that flag is a -D or a -U, or the value that follows one. */
bool hk_host_flag_is_macro(const hk_request *request, size_t index);
/* Whether the code will write a profile, or the compiler read one. */
bool hk_host_uses_profile(const hk_request *request);

/* Adds a file that the linker will read, and marks the compile untracked if that file may name
 * further files. */
hk_status hk_host_input_add(hk_inputs *inputs, const char *path);
/* Adds the libraries that -L and LIBRARY_PATH lead to, and leaves the others to the probe. */
hk_status hk_host_libraries_find(hk_host_flags *flags, hk_inputs *inputs);
/* Whether hk_host_libraries_find, which runs on every disk hit, would notice a library appearing at
 * `path`. */
bool hk_host_libraries_cover(const hk_host_flags *flags, const char *path);

/* Adds the include directories to `inputs`, in the order in which the compiler searches them.
 * `info_lines` is the toolchain info. */
hk_status hk_host_places_add(const hk_request *request, const hk_strings *info_lines,
                             hk_host_flags *flags, hk_inputs *inputs);

#endif
