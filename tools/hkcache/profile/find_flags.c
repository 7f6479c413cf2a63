/* Finds kernels that were compiled for many values of one flag. */
#include <ctype.h>
#include <string.h>

#include "../spell.h"
#include "base/containers.h"
#include "findings.h"

#define MANY_VALUES 5

enum { FLAG_CHARACTERS = 60 };

static const finding_kind many_values = {
    "flag_values", "Recompiled for many values of one flag",
    "Pass the value as a kernel argument, or round it to a few sizes. If each value needs code of "
    "its own, keep that code between runs with HKCACHE_DIR=auto.",
    "one kernel was compiled for " FINDING_NUMBER(MANY_VALUES) " or more values of one flag"};

/* One flag of a row that was compiled. */
typedef struct use {
  const profile_row *row;
  const char *flag;
  size_t name_size, position;
  size_t repeat; /* earlier flags of this name in the row: five -I in one list are no five values */
} use;

/* The name is what precedes '=', as in -DN=4, or else a final number, as in -O3. */
static size_t name_size(const char *flag) {
  size_t size = strcspn(flag, "=");
  /* In --define-macro=N=4, the macro belongs to the name. */
  if (flag[size] && strncmp(flag, "--", 2) == 0 && strchr(flag + size + 1, '='))
    size += 1 + strcspn(flag + size + 1, "=");
  if (!flag[size])
    while (size && isdigit((unsigned char)flag[size - 1]))
      size--;
  return size;
}

static int compare_names(const use *a, const use *b) {
  int order = PROFILE_ORDER(a->name_size, b->name_size);
  return order ? order : memcmp(a->flag, b->flag, a->name_size);
}

static int by_position(const void *left, const void *right) {
  const use *a = left, *b = right;
  int order = compare_names(a, b);
  return order ? order : PROFILE_ORDER(a->position, b->position);
}

static int compare_groups(const use *a, const use *b) {
  int order = strcmp(a->row->kernel, b->row->kernel);
  order = order ? order : strcmp(a->row->target, b->row->target);
  order = order ? order : compare_names(a, b);
  return order ? order : PROFILE_ORDER(a->repeat, b->repeat);
}

static int by_value(const void *left, const void *right) {
  const use *a = left, *b = right;
  int order = compare_groups(a, b);
  return order ? order : strverscmp(a->flag, b->flag);
}

static bool add_uses(const profile_row *row, use **uses, size_t *count) {
  size_t first = *count;
  for (size_t i = 0; i < row->flag_count; i++) {
    if (!hk_array_grow(*uses, *count))
      return false;
    (*uses)[(*count)++] = (use){row, row->flags[i], name_size(row->flags[i]), i, 0};
  }
  if (row->flag_count > 1)
    qsort(*uses + first, row->flag_count, sizeof **uses, by_position);
  for (size_t i = first + 1; i < *count; i++)
    if (compare_names(&(*uses)[i - 1], &(*uses)[i]) == 0)
      (*uses)[i].repeat = (*uses)[i - 1].repeat + 1;
  return true;
}

static bool judge(profile *p, const use *group, size_t count) {
  if (count < MANY_VALUES)
    return true;
  finding f = {.kind = &many_values};
  for (size_t i = 0; i < count; i++) {
    f.ns += group[i].row->misses.compile_ns;
    if (!i || strcmp(group[i - 1].flag, group[i].flag) != 0)
      hk_strings_add(&f.flags, group[i].flag);
  }
  /* An entry point that never caused a compile would only repeat the finding of another. */
  f.count = f.flags.count >= MANY_VALUES && f.ns ? f.flags.count : 0;
  f.saving_ns = f.count ? f.ns - f.ns / f.count : 0;
  finding_add_kernel(&f, group->row);
  finding_list(&f, &f.kernels);
  hk_text_printf(&f.message, " was compiled for %zu values of %.*s, which took %s: ", f.flags.count,
                 (int)(group->name_size < FLAG_CHARACTERS ? group->name_size : FLAG_CHARACTERS),
                 group->flag, spell_duration(f.ns).text);
  finding_list(&f, &f.flags);
  return finding_keep(p, &f);
}

static int by_build(const void *left, const void *right) {
  return profile_compare_builds(*(const profile_row *const *)left,
                                *(const profile_row *const *)right);
}

/* A compile counts for the entry point that was looked up first. The source's other entry points
 * find it loaded. */
static bool add_compiled_uses(const profile *p, use **uses, size_t *count) {
  const profile_row **compiled = calloc(p->row_count + 1, sizeof *compiled);
  size_t compiled_count = 0;
  bool has_room = compiled != NULL;
  for (size_t i = 0; i < p->row_count && has_room; i++)
    if (p->rows[i].misses.tiers[HK_TIER_COMPILER])
      compiled[compiled_count++] = &p->rows[i];
  PROFILE_SORT(compiled, compiled_count, by_build);
  for (const profile_row *row = p->rows; row < p->rows + p->row_count && has_room; row++)
    if (row->misses.tiers[HK_TIER_COMPILER] ||
        (row->misses.tiers[HK_TIER_LOADED] &&
         bsearch(&row, compiled, compiled_count, sizeof *compiled, by_build)))
      has_room = add_uses(row, uses, count);
  free(compiled);
  return has_room;
}

bool findings_of_flags(profile *p) {
  use *uses = NULL;
  size_t count = 0;
  bool has_room = add_compiled_uses(p, &uses, &count);
  PROFILE_SORT(uses, count, by_value);
  for (size_t first = 0, end = 0; first < count && has_room; first = end) {
    while (end < count && compare_groups(&uses[first], &uses[end]) == 0)
      end++;
    has_room = judge(p, &uses[first], end - first);
  }
  free(uses);
  return has_room;
}
