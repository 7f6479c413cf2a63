#include "backends/common/toolchain_info.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/stamp.h"

static void take_once(hk_strings *list, char *string) {
  if (string && hk_strings_has(list, string))
    free(string);
  else
    hk_strings_take(list, string);
}

void hk_toolchain_info_add(hk_toolchain_info *toolchain_info, char kind, const char *text) {
  take_once(toolchain_info->lines, hk_format("%c%s", kind, text));
}

void hk_toolchain_info_watch(hk_toolchain_info *toolchain_info, const char *path) {
  take_once(toolchain_info->watched, strdup(path));
}

static bool is_watched(const hk_toolchain_info *toolchain_info, const struct stat *file) {
  struct stat info;
  for (size_t i = 0; i < toolchain_info->watched->count; i++)
    if (stat(toolchain_info->watched->items[i], &info) == 0 && info.st_dev == file->st_dev &&
        info.st_ino == file->st_ino)
      return true;
  return false;
}

hk_status hk_toolchain_info_identify(hk_toolchain_info *toolchain_info, const char *label,
                                     const char *path) {
  hk_toolchain_info_watch(toolchain_info, path);
  struct stat info;
  if (stat(path, &info) != 0)
    return hk_fail_errno(errno, "cannot find '%s'", path);
  hk_stamp stamp = hk_stamp_of(&info);
  hk_digest digest = hk_digest_bytes(&stamp, sizeof stamp);
  hk_toolchain_cache *cache = toolchain_info->toolchains;
  hk_status status = cache->persistent ? cache->digest_file(cache, path, &stamp, &digest) : HK_OK;
  if (!status)
    take_once(toolchain_info->lines,
              hk_format("%c%s %s", HK_INFO_IDENTITY, label, hk_digest_hex(&digest).hex));
  return status;
}

/* Each watched path costs every disk hit a stat. So a directory is watched only once, whatever
 * names the compiler has for it, and of a missing path only the first missing component is
 * watched. */
void hk_toolchain_info_watch_directory(hk_toolchain_info *toolchain_info, const char *directory) {
  struct stat info;
  if (stat(directory, &info) == 0) {
    if (!is_watched(toolchain_info, &info))
      hk_toolchain_info_watch(toolchain_info, directory);
    return;
  }
  char *path = strdup(directory);
  for (char *slash; path && (slash = strrchr(path, '/')) && slash > path;) {
    *slash = 0;
    if (stat(path, &info) != 0)
      continue;
    *slash = '/';
    if (is_watched(toolchain_info, &info) && lstat(path, &info) != 0) {
      free(path);
      return;
    }
    break;
  }
  take_once(toolchain_info->watched, path);
}

void hk_toolchain_info_watch_absent(hk_toolchain_info *toolchain_info, const char *directory,
                                    const char *name) {
  char *path = hk_format("%s/%s", directory, name);
  struct stat info;
  /* A dangling link, or a file that may not be run, can change without its directory. And the
   * working directory, or one like /tmp, changes all the time. */
  if (!path || lstat(path, &info) == 0 || *directory != '/' ||
      (stat(directory, &info) == 0 && info.st_mode & S_IWOTH)) {
    take_once(toolchain_info->watched, path);
    return;
  }
  free(path);
  hk_toolchain_info_watch_directory(toolchain_info, directory);
}

hk_status hk_toolchain_info_status(const hk_toolchain_info *toolchain_info) {
  return toolchain_info->lines->failed || toolchain_info->watched->failed ? hk_fail_memory()
                                                                          : HK_OK;
}

void hk_info_select(const hk_strings *info_lines, char kind, hk_strings *out) {
  for (size_t i = 0; i < info_lines->count; i++)
    if (info_lines->items[i][0] == kind)
      hk_strings_share(out, info_lines->items[i] + 1, info_lines->pool);
}

void hk_directories_split(const char *list, hk_strings *out) {
  if (!list || !*list)
    return;
  do {
    size_t length = strcspn(list, ":");
    hk_strings_take(out, length ? strndup(list, length) : strdup("."));
    list += length;
  } while (*list++);
}

bool hk_directories_are_absolute(const char *list) {
  if (!list || !*list)
    return true;
  while (*list == '/') {
    if (!(list = strchr(list, ':')))
      return true;
    list++;
  }
  return false;
}

/* A hash of a name's first two characters. Most variables are ruled out by it alone. */
static uint8_t initials(const char *name) {
  return (uint8_t)((unsigned)name[0] * 29 + (unsigned)name[1]);
}

void hk_variables_find(const char *const *names, size_t count, const char **out) {
  uint32_t candidates[UINT8_MAX + 1] = {0}; /* a bit for each name with that hash */
  for (size_t i = 0; i < count; i++) {
    candidates[initials(names[i])] |= UINT32_C(1) << i;
    out[i] = NULL;
  }
  for (char **at = environ; at && *at; at++) {
    const char *variable = *at;
    for (uint32_t bits = *variable ? candidates[initials(variable)] : 0; bits; bits &= bits - 1) {
      const char *name = names[__builtin_ctz(bits)], *rest = variable;
      for (; *name && *name == *rest; name++)
        rest++;
      if (!*name && *rest == '=' && !out[__builtin_ctz(bits)])
        out[__builtin_ctz(bits)] = variable;
    }
  }
}

const char *hk_variable_value(const char *variable) {
  return variable ? strchr(variable, '=') + 1 : NULL;
}

void hk_variables_add(const char *const *names, size_t count, hk_strings *out) {
  const char *found[HK_MAX_VARIABLES];
  hk_variables_find(names, count, found);
  for (size_t i = 0; i < count; i++)
    if (found[i])
      hk_strings_add(out, found[i]);
}

void hk_working_directory_add(hk_strings *out) {
  char *here = getcwd(NULL, 0);
  /* In a directory that was removed, no relative path finds anything. */
  hk_strings_take(out, here || errno == ENOMEM ? here : strdup("nowhere"));
}
