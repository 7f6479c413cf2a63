/* Helpers for a backend's probe of its toolchain. A probe gives toolchain info, as a list of lines,
 * and a list of paths to watch: the info is reused until stat shows a change to one of them.
 * Running out of memory is remembered in the lists, as hk_strings does. */
#ifndef HK_BACKENDS_COMMON_TOOLCHAIN_INFO_H
#define HK_BACKENDS_COMMON_TOOLCHAIN_INFO_H

#include "backends/common/inputs.h"

/* Each line starts with a letter that says its kind. Lines of this kind go into
 * hk_inputs.toolchain; a backend may define other kinds. */
enum { HK_INFO_IDENTITY = 'T' };

typedef struct hk_toolchain_info {
  hk_toolchain_cache *toolchains; /* the cache that runs the probe */
  hk_strings *lines, *watched;
} hk_toolchain_info;

/* Adds a line, unless it is there. */
void hk_toolchain_info_add(hk_toolchain_info *toolchain_info, char kind, const char *text);
void hk_toolchain_info_watch(hk_toolchain_info *toolchain_info, const char *path);
/* Watches the file, and adds `label` with its digest, or its stamp, to the identity. */
hk_status hk_toolchain_info_identify(hk_toolchain_info *toolchain_info, const char *label,
                                     const char *path);
/* Watches for anything appearing in the directory, or for the directory itself appearing. */
void hk_toolchain_info_watch_directory(hk_toolchain_info *toolchain_info, const char *directory);
/* Watches for `name` appearing in the directory. Where the directory seldom changes, one stat of it
 * serves for all its names. */
void hk_toolchain_info_watch_absent(hk_toolchain_info *toolchain_info, const char *directory,
                                    const char *name);
hk_status hk_toolchain_info_status(const hk_toolchain_info *toolchain_info);

/* Appends the text of each line of that kind. */
void hk_info_select(const hk_strings *info_lines, char kind, hk_strings *out);

/* Appends the elements of a list such as PATH. An empty element is ".", but an empty list or NULL
 * has none. */
void hk_directories_split(const char *list, hk_strings *out);
bool hk_directories_are_absolute(const char *list);

/* Every disk hit reads some twenty variables, and getenv would walk the environment for each. These
 * walk it once for at most HK_MAX_VARIABLES names. A variable is "NAME=value", or NULL if unset. */
enum { HK_MAX_VARIABLES = 32 };
void hk_variables_find(const char *const *names, size_t count, const char **out);
const char *hk_variable_value(const char *variable);
/* Appends those that are set, in the order of `names`. */
void hk_variables_add(const char *const *names, size_t count, hk_strings *out);
/* Appends the working directory, on which a probe with relative paths depends. */
void hk_working_directory_add(hk_strings *out);

/* Appends what tells this kind of CPU from others, or marks the compile untracked if that is
 * unknown. `cause` names what depends on the CPU. */
hk_status hk_inputs_add_cpu(hk_inputs *inputs, const char *cause);

#endif
