/* Reads a file of results. Google Benchmark lists each repetition and then aggregates of them;
 * a benchmark's count is the median of its repetitions, or else the file's median or mean.
 * Whatever could hide a regression is an error. */
#include "gate.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../../../bench/lib/format.h"
#include "../command.h"
#include "../json.h"

#define MAX_FILE_BYTES ((size_t)32 << 20)

/* The better source of a count comes first. */
typedef enum source { REPETITION, MEDIAN, MEAN, UNUSED } source;

/* One element of "benchmarks". */
typedef struct entry {
  gate_result result;
  size_t benchmark; /* its position among the distinct names */
  source source;
  double repetition; /* -1 if it has no index */
} entry;

static const char *string_at(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

bool gate_name_matches(const char *pattern, const char *name) {
  return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

static bool is_selected(const gate_options *options, const char *name) {
  for (size_t i = 0; i < options->only_count; i++)
    if (gate_name_matches(options->only[i], name))
      return true;
  return options->only_count == 0;
}

static source source_of(const json_t *object) {
  const char *aggregate = string_at(object, "aggregate_name");
  if (!aggregate || !*aggregate)
    return REPETITION;
  if (strcmp(aggregate, "median") == 0)
    return MEDIAN;
  return strcmp(aggregate, "mean") == 0 ? MEAN : UNUSED;
}

static bool read_count(const char *path, const char *name, const char *key, const json_t *value,
                       double *out) {
  if (!json_is_number(value))
    return COMMAND_FAIL("%s: \"%s\" of \"%.200s\" is %s; it must be a finite number", path, key,
                        name, json_is_string(value) ? "in quotes" : "NaN, infinite or no number");
  *out = json_number_value(value);
  if (*out < 0)
    return COMMAND_FAIL("%s: \"%s\" of \"%.200s\" is negative (%g); it must be 0 or more", path,
                        key, name, *out);
  return true;
}

/* Gives `absent` for a key that the object lacks. */
static bool read_optional(const char *path, const char *name, const json_t *object, const char *key,
                          double absent, double *out) {
  const json_t *value = json_object_get(object, key);
  *out = absent;
  return !value || read_count(path, name, key, value, out);
}

static bool read_tolerance(const char *path, const json_t *object, gate_result *out) {
  const json_t *value = json_object_get(object, "tolerance");
  return !value ||
         (json_is_string(value) &&
          gate_tolerance_parse(json_string_value(value), &out->tolerance)) ||
         COMMAND_FAIL("%s: \"tolerance\" of \"%.200s\" is not a tolerance; write \"2%%\", \"3\" "
                      "(instructions) or \"2%%+3\", in quotes",
                      path, out->name);
}

static bool check_functions(const char *path, const char *name, const json_t *list) {
  if (list && (!json_is_array(list) || json_array_size(list) > GATE_MAX_FUNCTIONS))
    return COMMAND_FAIL("%s: \"functions\" of \"%.200s\" must be a list of at most %d", path, name,
                        GATE_MAX_FUNCTIONS);
  double deepest = 0, self;
  for (size_t i = 0; i < json_array_size(list); i++) {
    const json_t *item = json_array_get(list, i);
    double depth;
    if (!read_count(path, name, "depth", json_object_get(item, "depth"), &depth) ||
        !read_count(path, name, "self", json_object_get(item, "self"), &self) ||
        !read_optional(path, name, item, "self_bytes", 0, &self))
      return false;
    if (!string_at(item, "function") || depth > deepest || depth != floor(depth))
      return COMMAND_FAIL("%s: function number %zu of \"%.200s\" needs a \"function\", and a whole "
                          "\"depth\" at most one more than the one before it",
                          path, i + 1, name);
    deepest = depth + 1;
  }
  return true;
}

static bool check_objects(const char *path, const char *name, json_t *objects) {
  const char *object;
  json_t *value;
  double count;
  json_object_foreach(objects, object, value) {
    if (!read_count(path, name, object, value, &count))
      return false;
  }
  return true;
}

static bool read_result(const char *path, json_t *object, const char *name, gate_result *out) {
  if (json_is_true(json_object_get(object, "error_occurred")) ||
      json_is_true(json_object_get(object, "skipped"))) {
    const char *reason = string_at(object, "error_message");
    return COMMAND_FAIL("%s: \"%.200s\" did not run (%.200s); fix it, or leave it out with --only",
                        path, name, reason ? reason : "skipped");
  }
  const json_t *count = json_object_get(object, "instructions");
  if (!count) /* as --benchmark_perf_counters spells it */
    count = json_object_get(object, "INSTRUCTIONS");
  if (!count)
    return COMMAND_FAIL("%s: \"%.200s\" has no \"instructions\"; add that counter, or leave the "
                        "benchmark out with --only",
                        path, name);
  *out = (gate_result){.name = name, .counter = string_at(object, "counter"), .entry = object};
  return read_count(path, name, "instructions", count, &out->counts[GATE_INSTRUCTIONS]) &&
         read_optional(path, name, object, "rep_bytes", NAN, &out->counts[GATE_BYTES]) &&
         read_optional(path, name, object, "budget", INFINITY, &out->budget) &&
         read_optional(path, name, object, "least", NAN, &out->least) &&
         read_optional(path, name, object, "most", NAN, &out->most) &&
         read_tolerance(path, object, out) &&
         check_objects(path, name, json_object_get(object, "objects")) &&
         check_functions(path, name, json_object_get(object, "functions"));
}

/* The name's position in `results`; a new name gets the next. */
static bool enrol(gate_results *results, const char *name, size_t *out) {
  const json_t *known = json_object_get(results->index, name);
  *out = known ? (size_t)json_integer_value(known) : results->count++;
  return known || json_object_set_new(results->index, name, json_integer((json_int_t)*out)) == 0 ||
         COMMAND_FAIL("out of memory");
}

static bool read_entries(const char *path, const json_t *list, const gate_options *options,
                         gate_results *results, entry *out, size_t *out_count) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *object = json_array_get(list, i);
    source from = source_of(object);
    const char *name = string_at(object, from == REPETITION ? "name" : "run_name");
    if (!name || !*name)
      return COMMAND_FAIL("%s: benchmark number %zu has no \"%s\"; each needs one, as a string",
                          path, i + 1, from == REPETITION ? "name" : "run_name");
    if (from == UNUSED || !is_selected(options, name))
      continue;
    const json_t *index = from == REPETITION ? json_object_get(object, "repetition_index") : NULL;
    if (index && !json_is_number(index))
      return COMMAND_FAIL("%s: \"repetition_index\" of \"%.200s\" must be a number, without quotes",
                          path, name);
    entry *next = &out[(*out_count)++];
    next->source = from;
    next->repetition = index ? json_number_value(index) : -1;
    if (!read_result(path, object, name, &next->result) || !enrol(results, name, &next->benchmark))
      return false;
  }
  return true;
}

static int order(double a, double b) {
  return (a > b) - (a < b);
}

static int by_identity(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->benchmark != b->benchmark)
    return a->benchmark < b->benchmark ? -1 : 1;
  if (a->source != b->source)
    return a->source < b->source ? -1 : 1;
  return order(a->repetition, b->repetition);
}

static int by_instructions(const void *left, const void *right) {
  const entry *a = left, *b = right;
  return order(a->result.counts[GATE_INSTRUCTIONS], b->result.counts[GATE_INSTRUCTIONS]);
}

static int by_bytes(const void *left, const void *right) {
  const entry *a = left, *b = right;
  return order(fmax(a->result.counts[GATE_BYTES], -1), fmax(b->result.counts[GATE_BYTES], -1));
}

static double median(entry *entries, size_t count, gate_metric metric) {
  qsort(entries, count, sizeof *entries, metric == GATE_BYTES ? by_bytes : by_instructions);
  double low = entries[(count - 1) / 2].result.counts[metric];
  return low + (entries[count / 2].result.counts[metric] - low) / 2;
}

/* Folds the entries of one benchmark, which are sorted by identity. */
static bool fold(const char *path, entry *entries, size_t count, gate_result *out) {
  size_t best = 1;
  for (size_t i = 1; i < count; i++) {
    const entry *previous = &entries[i - 1];
    if (previous->source == entries[i].source &&
        (previous->repetition < 0 || previous->repetition == entries[i].repetition))
      return COMMAND_FAIL("%s: \"%.200s\" is a duplicate; give each benchmark its own name", path,
                          previous->result.name);
    best += entries[i].source == entries[0].source;
  }
  double bytes = median(entries, best, GATE_BYTES);
  double instructions = median(entries, best, GATE_INSTRUCTIONS);
  *out = entries[best / 2].result;
  out->counts[GATE_INSTRUCTIONS] = instructions;
  out->counts[GATE_BYTES] = bytes;
  for (size_t i = 0; i < best; i++)
    out->budget = fmin(out->budget, entries[i].result.budget);
  return true;
}

static bool fold_all(const char *path, entry *entries, size_t count, gate_results *results) {
  qsort(entries, count, sizeof *entries, by_identity);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && entries[end].benchmark == entries[first].benchmark)
      end++;
    if (!fold(path, entries + first, end - first, &results->items[entries[first].benchmark]))
      return false;
  }
  return true;
}

static bool check_layout(const char *path, const json_t *document, const json_t *list) {
  const json_t *version =
      json_object_get(json_object_get(document, "context"), HK_BENCH_FORMAT_KEY);
  if (version && !json_is_number(version))
    return COMMAND_FAIL("%s: \"hk_bench_format\" must be a number, without quotes", path);
  double number = version ? json_number_value(version) : 1;
  if (number < 1 || number > HK_BENCH_FORMAT_VERSION || number != floor(number))
    return COMMAND_FAIL("%s: its \"hk_bench_format\" is not 1 to %d; use a newer hkcache", path,
                        HK_BENCH_FORMAT_VERSION);
  if (!json_is_array(list))
    return COMMAND_FAIL("%s: has no \"benchmarks\" list; expected the JSON that hk_bench_write or "
                        "Google Benchmark writes",
                        path);
  if (json_array_size(list) == 0)
    return COMMAND_FAIL("%s: the \"benchmarks\" list is empty; check that any ran", path);
  return true;
}

bool gate_results_read(const char *path, const gate_options *options, gate_results *out) {
  out->document = command_read_json(path, MAX_FILE_BYTES);
  const json_t *list = json_object_get(out->document, "benchmarks");
  if (!out->document || !check_layout(path, out->document, list))
    return false;

  size_t count = 0;
  entry *entries = calloc(json_array_size(list), sizeof *entries);
  out->items = calloc(json_array_size(list), sizeof *out->items);
  out->index = json_object();
  bool read = ((entries && out->items && out->index) || COMMAND_FAIL("out of memory")) &&
              read_entries(path, list, options, out, entries, &count) &&
              fold_all(path, entries, count, out);
  free(entries);
  /* Whether --only leaves any benchmark is checked after both files are read. */
  if (read && count == 0 && options->only_count == 0)
    return COMMAND_FAIL("%s: has no repetition, median or mean of any benchmark", path);
  return read;
}

void gate_results_free(gate_results *results) {
  free(results->items);
  json_decref(results->document);
  json_decref(results->index);
}

const gate_result *gate_results_find(const gate_results *results, const char *name) {
  const json_t *position = json_object_get(results->index, name);
  return position ? &results->items[json_integer_value(position)] : NULL;
}

const char *gate_results_fact(const gate_results *results, const char *key) {
  return string_at(json_object_get(results->document, "context"), key);
}
