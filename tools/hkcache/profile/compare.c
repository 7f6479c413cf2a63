#include "compare.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "../command.h"
#include "../escape.h"
#include "../json_out.h"
#include "../spell.h"
#include "digest.h"

enum { BEFORE, AFTER, SIDES };
enum { MAX_LINES = 25, NAME_CHARACTERS = 90 };

static const char *const side_names[SIDES] = {"before", "after"};

static json_t *member(const json_t *object, const char *outer, const char *inner) {
  json_t *found = json_object_get(object, outer);
  return inner ? json_object_get(found, inner) : found;
}

/* 0 for anything but a count. The limit keeps sums and differences in range. */
static json_int_t count_of(const json_t *value) {
  json_int_t number = json_integer_value(value);
  return number < 0 ? 0 : number < (json_int_t)1 << 60 ? number : (json_int_t)1 << 60;
}

static const char *text_of(const json_t *value) {
  return json_is_string(value) ? json_string_value(value) : "";
}

/* ---- Comparing ---- */

static json_t *read_report(const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) {
    command_complain("cannot read '%s': %s", path, strerror(errno));
    return NULL;
  }
  json_error_t error;
  json_t *report = json_loadf(file, 0, &error);
  fclose(file);
  if (!report)
    command_complain(
        "'%s' is not JSON: %s, on line %d. Write it with `hkcache profile --json -o FILE`", path,
        error.text, error.line);
  else if (json_is_object(member(report, "totals", "time")) &&
           json_is_array(member(report, "kernels", NULL)) &&
           json_is_array(member(report, "calls", NULL)))
    return report;
  else
    command_complain("'%s' is no report from `hkcache profile --json` of release 1.1 or later",
                     path);
  json_decref(report);
  return NULL;
}

/* Adds to one side of the line with that name. False if memory runs out. */
static bool add(json_t *lines, const char *name, int side, json_int_t count, json_int_t ns) {
  if (!json_object_get(lines, name) &&
      json_object_set_new(lines, name,
                          json_pack("{s:s, s:{s:i, s:i}, s:{s:i, s:i}}", "name", name, "before",
                                    "count", 0, "total_ns", 0, "after", "count", 0, "total_ns",
                                    0)) != 0)
    return false;
  json_t *counted = member(json_object_get(lines, name), side_names[side], "count");
  json_t *timed = member(json_object_get(lines, name), side_names[side], "total_ns");
  json_integer_set(counted, count_of(counted) + count);
  json_integer_set(timed, count_of(timed) + ns);
  return true;
}

static json_int_t change_of(const json_t *line) {
  return count_of(member(line, "after", "total_ns")) - count_of(member(line, "before", "total_ns"));
}

static int by_change(const void *left, const void *right) {
  json_t *const *a = left, *const *b = right;
  int order = PROFILE_ORDER(llabs(change_of(*b)), llabs(change_of(*a)));
  return order ? order
               : strcmp(text_of(member(*a, "name", NULL)), text_of(member(*b, "name", NULL)));
}

/* Takes the object over, and gives its lines as an array. */
static json_t *list_of(json_t *lines, bool is_sorted) {
  json_t **all = lines ? calloc(json_object_size(lines) + 1, sizeof *all) : NULL;
  json_t *list = all ? json_array() : NULL;
  size_t count = 0;
  for (void *at = all ? json_object_iter(lines) : NULL; at; at = json_object_iter_next(lines, at))
    all[count++] = json_object_iter_value(at);
  if (is_sorted)
    PROFILE_SORT(all, count, by_change);
  for (size_t i = 0; i < count; i++)
    list = json_out_append(list, json_out_merge(json_incref(all[i]), json_pack("{s:I}", "change_ns",
                                                                               change_of(all[i]))));
  free(all);
  json_decref(lines);
  return list;
}

/* Where a report keeps a table, and the members of its rows. */
typedef struct source {
  const char *table, *name, *count, *time, *inner_time;
} source;

/* Rows are matched by name alone, since the change may be one of flags, or the move to hkcache. */
static json_t *compare_table(json_t *const *reports, source from) {
  json_t *lines = json_object();
  bool has_room = lines != NULL;
  for (int side = 0; side < SIDES; side++) {
    const json_t *rows = member(reports[side], from.table, NULL);
    for (size_t i = 0; i < json_array_size(rows) && has_room; i++) {
      const json_t *row = json_array_get(rows, i);
      has_room = add(lines, text_of(member(row, from.name, NULL)), side,
                     count_of(member(row, from.count, NULL)),
                     count_of(member(row, from.time, from.inner_time)));
    }
  }
  json_t *list = list_of(lines, true);
  if (has_room)
    return list;
  json_decref(list);
  return NULL;
}

static json_t *compare_times(json_t *const *reports) {
  json_t *lines = json_object();
  bool has_room = lines != NULL;
  for (int side = 0; side < SIDES; side++) {
    const json_t *time = member(reports[side], "totals", "time");
    if (json_is_object(member(reports[BEFORE], "run", NULL)) &&
        json_is_object(member(reports[AFTER], "run", NULL)))
      has_room = has_room &&
                 add(lines, "run", side, 0, count_of(member(reports[side], "run", "total_ns")));
    has_room = has_room && add(lines, "wall", side, 0, count_of(member(time, "wall_ns", NULL)));
    for (size_t i = 0; i < PROFILE_PARTS && has_room; i++) {
      char key[32];
      snprintf(key, sizeof key, "%s_ns", profile_part_name(i));
      json_int_t count =
          i == HK_LAUNCHING ? count_of(member(reports[side], "totals", "launches")) : 0;
      has_room = add(lines, profile_part_name(i), side, count, count_of(member(time, key, NULL)));
    }
  }
  json_t *list = list_of(lines, false);
  if (has_room)
    return list;
  json_decref(list);
  return NULL;
}

json_t *compare_read(const char *before_path, const char *after_path) {
  json_t *reports[SIDES] = {read_report(before_path)}, *comparison = NULL;
  if (reports[BEFORE] && (reports[AFTER] = read_report(after_path))) {
    comparison = json_pack(
        "{s:[o, o], s:[s, s], s:o, s:o, s:o, s:o}", "compared_reports", json_out_text(before_path),
        json_out_text(after_path), "bound_by", text_of(member(reports[BEFORE], "bound", "by")),
        text_of(member(reports[AFTER], "bound", "by")), "time", compare_times(reports), "kernels",
        compare_table(reports, (source){"kernels", "kernel", "launches", "host", "sum_ns"}),
        "calls", compare_table(reports, (source){"calls", "function", "calls", "host", "sum_ns"}),
        "findings",
        compare_table(reports, (source){"findings", "kind", "count", "saving_ns", NULL}));
    if (!comparison)
      command_complain("out of memory");
  }
  json_decref(reports[BEFORE]);
  json_decref(reports[AFTER]);
  return comparison;
}

/* ---- Printing ---- */

static void fill_line(const json_t *line, digest_line *out) {
  hk_text text = {0};
  digest_kernel_name(text_of(member(line, "name", NULL)), NAME_CHARACTERS, &text);
  digest_take(&out->cells, &text);
  json_int_t counts[SIDES], times[SIDES], change = change_of(line);
  for (int side = 0; side < SIDES; side++) {
    counts[side] = count_of(member(line, side_names[side], "count"));
    times[side] = count_of(member(line, side_names[side], "total_ns"));
  }
  for (int side = 0; side < SIDES; side++)
    hk_strings_take(&out->cells, counts[BEFORE] || counts[AFTER]
                                     ? hk_format("%" PRId64, (int64_t)counts[side])
                                     : strdup(""));
  for (int side = 0; side < SIDES; side++)
    hk_strings_add(&out->cells, times[side] ? spell_duration((uint64_t)times[side]).text : "-");
  if (change)
    hk_text_printf(&text, "%c%s", change < 0 ? '-' : '+',
                   spell_duration((uint64_t)llabs(change)).text);
  digest_take(&out->cells, &text);
  if (change && times[BEFORE] && times[AFTER])
    hk_text_printf(&text, "%+.0f%%", 100 * (double)change / (double)times[BEFORE]);
  else if (change)
    hk_text_puts(&text, change < 0 ? "gone" : "new");
  digest_take(&out->cells, &text);
}

static bool print_table(FILE *to, const char *title, const char *what, const json_t *list) {
  const char *time = strcmp(what, "finding") == 0 ? "saving" : "time";
  const digest_column columns[] = {
      {"", what, true},        {"count", "before", false}, {"count", "after", false},
      {time, "before", false}, {time, "after", false},     {"", "change", false},
      {"", "", false}};
  digest_line lines[MAX_LINES] = {0};
  size_t all = json_array_size(list), shown = all < MAX_LINES ? all : MAX_LINES;
  bool has_room = true;
  for (size_t i = 0; i < shown; i++) {
    fill_line(json_array_get(list, i), &lines[i]);
    has_room &= !lines[i].cells.failed;
  }
  if (has_room && shown)
    digest_print_table(to, &(digest_table){title, columns, lines, HK_LENGTH(columns), shown, 0});
  if (all > shown)
    fprintf(to, "  and %zu more that changed less; --json has all\n", all - shown);
  for (size_t i = 0; i < shown; i++)
    hk_strings_free(&lines[i].cells);
  return has_room;
}

static void print_pair(FILE *to, const char *lead, const json_t *pair) {
  for (int side = 0; side < SIDES; side++) {
    const char *text = text_of(json_array_get(pair, (size_t)side));
    fputs(side == BEFORE ? lead : " before, ", to);
    escape_for_terminal(to, *text ? text : "nothing");
  }
  fputs(" after\n", to);
}

bool compare_print(const json_t *comparison, FILE *to) {
  print_pair(to, "hkcache profile: ", member(comparison, "compared_reports", NULL));
  print_pair(to, "  bound by  ", member(comparison, "bound_by", NULL));
  return (print_table(to, "Threads", "part", member(comparison, "time", NULL)) &&
          print_table(to, "Launches", "kernel", member(comparison, "kernels", NULL)) &&
          print_table(to, "Calls", "function", member(comparison, "calls", NULL)) &&
          print_table(to, "Findings", "finding", member(comparison, "findings", NULL))) ||
         COMMAND_FAIL("out of memory");
}
