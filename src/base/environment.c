#include "base/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"

#define PRELOAD "LD_PRELOAD="

static size_t count_strings(const char *const *strings) {
  size_t count = 0;
  while (strings && strings[count])
    count++;
  return count;
}

static bool is_overridden(const char *variable, const char *const *overrides) {
  for (; *overrides; overrides++)
    if (strncmp(variable, *overrides, strcspn(*overrides, "=") + 1) == 0)
      return true;
  return false;
}

/* Matches by prefix, so that a misspelt secret is withheld too. */
bool hk_environment_is_secret(const char *variable) {
  return hk_starts_with(variable, "HKCACHE_REMOTE") ||
         (hk_starts_with(variable, "AWS_") &&
          hk_word_matches(variable,
                          "AWS_ACCESS_KEY* AWS_SECRET* AWS_SESSION_TOKEN* AWS_SECURITY_TOKEN*"));
}

/* Sanitizers and heap checkers are there to examine this program. In a compiler they would report
 * its leaks, and make it fail. */
static bool is_checker(const char *library) {
  return hk_word_matches(hk_base_name(library),
                         "libasan* libtsan* liblsan* libubsan* libhwasan* libclang_rt.* "
                         "libtcmalloc* libjemalloc* libprofiler* libheaptrack* vgpreload_*");
}

/* Appends the libraries of `list` that are no checkers to the variable that ends at `end`. Returns
 * whether it left any out. */
static bool append_preloads(const char *list, char *end) {
  bool has_checker = false;
  while (*(list += strspn(list, ": "))) {
    size_t length = strcspn(list, ": ");
    char *library = end + (end[-1] != '=');
    *(char *)mempcpy(library, list, length) = '\0';
    list += length;
    if (is_checker(library)) {
      has_checker = true;
      *end = '\0';
    } else {
      if (library > end)
        *end = ':';
      end = library + length;
    }
  }
  return has_checker;
}

static const char *find_preloads(const char *const *variables) {
  for (; variables && *variables; variables++)
    if (hk_starts_with(*variables, PRELOAD))
      return *variables + strlen(PRELOAD);
  return "";
}

const char **hk_environment_for_child(const char *const *overrides) {
  const char *const *inherited = (const char *const *)environ;
  const char *ours = find_preloads(overrides), *theirs = find_preloads(inherited);
  size_t inherited_count = count_strings(inherited), count = 0;
  size_t array_bytes = (inherited_count + count_strings(overrides) + 2) * sizeof(char *);
  const char **merged = calloc(1, array_bytes + sizeof PRELOAD + strlen(ours) + strlen(theirs) + 1);
  if (!merged)
    return NULL;
  char *preload = (char *)merged + array_bytes;
  bool had_checker = append_preloads(theirs, stpcpy(stpcpy(preload, PRELOAD), ours));
  if (preload[strlen(PRELOAD)])
    merged[count++] = preload;
  for (const char *const *at = overrides; *at; at++)
    if (!hk_starts_with(*at, PRELOAD))
      merged[count++] = *at;
  for (size_t i = 0; i < inherited_count; i++) {
    const char *variable = inherited[i];
    bool is_for_checker =
        had_checker && hk_word_matches(variable, "ASAN_OPTIONS=* TSAN_OPTIONS=* LSAN_OPTIONS=* "
                                                 "UBSAN_OPTIONS=* HWASAN_OPTIONS=* MSAN_OPTIONS=*");
    if (!is_overridden(variable, overrides) && !hk_environment_is_secret(variable) &&
        !hk_starts_with(variable, PRELOAD) && !is_for_checker)
      merged[count++] = variable;
  }
  return merged;
}
