#include "base/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* By their start, so that a misspelt name counts too. */
bool hk_environment_is_secret(const char *variable) {
  static const char start[] = "HKCACHE_REMOTE";
  return strncmp(variable, start, strlen(start)) == 0;
}

const char **hk_environment_for_child(const char *const *overrides) {
  const char *const *inherited = (const char *const *)environ;
  size_t inherited_count = count_strings(inherited), count = count_strings(overrides);
  const char **merged = calloc(inherited_count + count + 1, sizeof *merged);
  if (!merged)
    return NULL;
  memcpy(merged, overrides, count * sizeof *merged);
  for (size_t i = 0; i < inherited_count; i++)
    if (!is_overridden(inherited[i], overrides) && !hk_environment_is_secret(inherited[i]))
      merged[count++] = inherited[i];
  return merged;
}
