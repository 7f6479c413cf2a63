#include "format.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* The document is at level 0, a benchmark at 2, and one of its functions at 4. */
#define ONE_LINE_LEVEL 4

static bool print_on_one_line(FILE *to, const json_t *value) {
  /* In ASCII, a name can hold nothing that a terminal or an editor would act on. */
  size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15);
  return value && json_dumpf(value, to, flags) == 0;
}

static bool print_key(FILE *to, const char *key) {
  json_t *text = json_string(key);
  bool printed = print_on_one_line(to, text);
  json_decref(text);
  fputs(": ", to);
  return printed;
}

static bool print(FILE *to, json_t *value, int level) {
  bool is_object = json_is_object(value);
  size_t count = is_object ? json_object_size(value) : json_array_size(value);
  if (count == 0 || level == ONE_LINE_LEVEL)
    return print_on_one_line(to, value);
  void *member = json_object_iter(value);
  fputc(is_object ? '{' : '[', to);
  for (size_t i = 0; i < count; i++, member = json_object_iter_next(value, member)) {
    fprintf(to, "%s\n%*s", i ? "," : "", 2 * (level + 1), "");
    if ((is_object && !print_key(to, json_object_iter_key(member))) ||
        !print(to, is_object ? json_object_iter_value(member) : json_array_get(value, i),
               level + 1))
      return false;
  }
  fprintf(to, "\n%*s%c", 2 * level, "", is_object ? '}' : ']');
  return true;
}

char *hk_bench_format(json_t *document) {
  char *text = NULL;
  size_t size = 0;
  FILE *to = open_memstream(&text, &size);
  if (!to)
    return NULL;
  bool whole = print(to, document, 0) && fputc('\n', to) != EOF && !ferror(to);
  if (fclose(to) == 0 && whole)
    return text;
  free(text);
  return NULL;
}
