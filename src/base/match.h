/* Questions about names, flags and paths as strings. */
#ifndef HK_BASE_MATCH_H
#define HK_BASE_MATCH_H

#include <stdbool.h>
#include <string.h>

static inline bool hk_starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool hk_ends_with(const char *text, const char *suffix) {
  size_t length = strlen(text), size = strlen(suffix);
  return length >= size && strcmp(text + length - size, suffix) == 0;
}

static inline const char *hk_base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* Whether `word` is among the space-separated `patterns`. A final '*' stands for any rest. */
bool hk_word_matches(const char *word, const char *patterns);

#endif
