#include "base/strings.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/containers.h"

hk_string_pool *hk_string_pool_create(const void *bytes, size_t size) {
  hk_string_pool *pool = malloc(sizeof *pool + size + 1);
  if (!pool)
    return NULL;
  atomic_init(&pool->references, 1);
  pool->size = size;
  *(char *)mempcpy(pool->bytes, bytes, size) = '\0';
  return pool;
}

hk_string_pool *hk_string_pool_retain(hk_string_pool *pool) {
  if (pool)
    atomic_fetch_add(&pool->references, 1);
  return pool;
}

void hk_string_pool_release(hk_string_pool *pool) {
  if (pool && atomic_fetch_sub(&pool->references, 1) == 1)
    free(pool);
}

static bool lies_in(const hk_string_pool *pool, const char *string) {
  return pool && (uintptr_t)string - (uintptr_t)pool->bytes < pool->size;
}

void hk_strings_take(hk_strings *list, char *string) {
  if (!string || !hk_array_grow(list->items, list->count)) {
    free(string);
    list->failed = true;
    return;
  }
  list->items[list->count++] = string;
}

void hk_strings_add(hk_strings *list, const char *string) {
  hk_strings_take(list, strdup(string));
}

void hk_strings_share(hk_strings *list, const char *string, hk_string_pool *pool) {
  if (!list->pool && lies_in(pool, string))
    list->pool = hk_string_pool_retain(pool);
  if (!lies_in(list->pool, string))
    hk_strings_add(list, string);
  else if (hk_array_grow(list->items, list->count))
    list->items[list->count++] = (char *)string;
  else
    list->failed = true;
}

void hk_strings_add_all(hk_strings *list, const hk_strings *more) {
  for (size_t i = 0; i < more->count; i++)
    hk_strings_share(list, more->items[i], more->pool);
}

bool hk_strings_has(const hk_strings *list, const char *string) {
  for (size_t i = 0; i < list->count; i++)
    if (strcmp(list->items[i], string) == 0)
      return true;
  return false;
}

bool hk_strings_equal(const hk_strings *a, const hk_strings *b) {
  bool same = a->count == b->count;
  for (size_t i = 0; same && i < a->count; i++)
    same = a->items[i] == b->items[i] || strcmp(a->items[i], b->items[i]) == 0;
  return same;
}

static int compare(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void hk_strings_sort(hk_strings *list) {
  if (list->count)
    qsort(list->items, list->count, sizeof *list->items, compare);
}

bool hk_strings_has_sorted(const hk_strings *list, const char *string) {
  return list->count && bsearch(&string, list->items, list->count, sizeof string, compare);
}

void hk_strings_free(hk_strings *list) {
  for (size_t i = 0; i < list->count; i++)
    if (!lies_in(list->pool, list->items[i]))
      free(list->items[i]);
  hk_string_pool_release(list->pool);
  free(list->items);
  *list = (hk_strings){0};
}

bool hk_word_matches(const char *word, const char *patterns) {
  while (*patterns) {
    const char *at = word;
    while (*at && *at == *patterns && *at != ' ') {
      at++;
      patterns++;
    }
    bool is_open = *patterns == '*' && (!patterns[1] || patterns[1] == ' ');
    bool is_end = !*patterns || *patterns == ' ';
    /* A pattern's last '*' may have been compared with a '*' of the word. */
    if (is_open || (is_end && (!*at || (at > word && at[-1] == '*'))))
      return true;
    patterns = strchrnul(patterns, ' ');
    patterns += *patterns == ' ';
  }
  return false;
}
