#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

/* Most lists are short, and so need one allocation. A power of two. */
enum { FIRST_ROOM = 8 };

void hk_strings_take(hk_strings *list, char *string) {
  char **items = list->items;
  /* From there the array doubles whenever the count reaches a power of two. */
  if (string && !items)
    items = malloc(FIRST_ROOM * sizeof *items);
  else if (string && list->count >= FIRST_ROOM && (list->count & (list->count - 1)) == 0)
    items = reallocarray(items, 2 * list->count, sizeof *items);
  if (!string || !items) {
    free(string);
    list->failed = true;
    return;
  }
  list->items = items;
  items[list->count++] = string;
}

void hk_strings_add(hk_strings *list, const char *string) {
  hk_strings_take(list, strdup(string));
}

bool hk_strings_has(const hk_strings *list, const char *string) {
  for (size_t i = 0; i < list->count; i++)
    if (strcmp(list->items[i], string) == 0)
      return true;
  return false;
}

static int compare(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void hk_strings_sort(hk_strings *list) {
  if (list->count)
    qsort(list->items, list->count, sizeof *list->items, compare);
}

void hk_strings_free(hk_strings *list) {
  for (size_t i = 0; i < list->count; i++)
    free(list->items[i]);
  free(list->items);
  *list = (hk_strings){0};
}
