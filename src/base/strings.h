/* A growing list of owned strings. `{0}` is an empty one. As in hk_text, running out of memory is
 * remembered in `failed`. */
#ifndef HK_BASE_STRINGS_H
#define HK_BASE_STRINGS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* A block of strings that never change, which several lists can point into. */
typedef struct hk_string_pool {
  atomic_size_t references;
  size_t size;
  char bytes[]; /* a NUL follows them */
} hk_string_pool;

/* The result has one reference. It is NULL if memory runs out. */
hk_string_pool *hk_string_pool_create(const void *bytes, size_t size);
/* Both accept NULL. */
hk_string_pool *hk_string_pool_retain(hk_string_pool *pool);
void hk_string_pool_release(hk_string_pool *pool);

typedef struct hk_strings {
  char **items;
  size_t count;
  bool failed;
  hk_string_pool
      *pool; /* a reference, or NULL; items that lie in it must not be changed or freed */
} hk_strings;

/* Takes over a string from malloc. NULL counts as having run out of memory. */
void hk_strings_take(hk_strings *list, char *string);
void hk_strings_add(hk_strings *list, const char *string);
/* As hk_strings_add, but it avoids the copy if the string lies in `pool`, which may be NULL. */
void hk_strings_share(hk_strings *list, const char *string, hk_string_pool *pool);
void hk_strings_add_all(hk_strings *list, const hk_strings *more);
bool hk_strings_has(const hk_strings *list, const char *string);
/* Whether they hold the same strings in the same order. */
bool hk_strings_equal(const hk_strings *a, const hk_strings *b);
void hk_strings_sort(hk_strings *list);
/* As hk_strings_has, for a list that is sorted. */
bool hk_strings_has_sorted(const hk_strings *list, const char *string);
void hk_strings_free(hk_strings *list);

static inline const char *const *hk_strings_view(const hk_strings *list) {
  return (const char *const *)list->items;
}

/* ---- Tests on single strings ---- */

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

/* Either may be NULL, which equals only NULL. */
static inline bool hk_is_same_string(const char *a, const char *b) {
  return a && b ? strcmp(a, b) == 0 : a == b;
}

#endif
