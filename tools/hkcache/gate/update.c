/* `--update`: makes the current counts the baseline. What people have put there stays: budgets,
 * tolerances, keys of their own, and the benchmarks that --only leaves out. */
#include "gate.h"

#include <math.h>
#include <stdlib.h>

#include "../../../bench/lib/format.h"
#include "../command.h"
#include "../json_out.h"

/* The keys that a count gives, in the order of a file, after the figures. */
static const char *const details[] = {"excluded", "objects", "empty_loop", "functions"};

static bool is_googles(const json_t *entry) {
  return json_object_get(entry, "run_name") || json_object_get(entry, "real_time");
}

static bool set_figure(json_t *entry, const char *key, double value) {
  if (isfinite(value))
    return json_object_set_new(entry, key, json_real(value)) == 0;
  json_object_del(entry, key);
  return true;
}

static bool copy_key(json_t *to, const json_t *from, const char *key) {
  const json_t *value = json_object_get(from, key);
  if (value)
    return json_object_set_new(to, key, json_deep_copy(value)) == 0;
  json_object_del(to, key);
  return true;
}

/* The reader has made every number a real. The lines of calls serve only in a current file. */
static bool tidy_functions(json_t *entry) {
  const json_t *list = json_object_get(entry, "functions");
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *item = json_array_get(list, i);
    json_object_del(item, "called_at");
    json_int_t depth = (json_int_t)json_number_value(json_object_get(item, "depth"));
    if (json_object_set_new(item, "depth", json_integer(depth)) != 0)
      return false;
  }
  return true;
}

static bool has_same_functions(const gate_calls *calls) {
  for (const gate_call *call = calls->items + 1; call < calls->items + calls->count; call++)
    for (int metric = 0; metric < GATE_METRICS; metric++)
      if (!call->is_on[GATE_BEFORE] || !call->is_on[GATE_NOW] ||
          call->self[GATE_BEFORE][metric] != call->self[GATE_NOW][metric])
        return false;
  return true;
}

static json_t *make_entry(const gate_row *row) {
  const gate_result *now = row->now;
  bool keeps_old = row->before && !is_googles(row->before->entry);
  json_t *entry =
      keeps_old ? json_deep_copy(row->before->entry) : json_pack("{ss}", "name", row->name);
  bool varies = now->least < now->most;
  bool made = entry && copy_key(entry, now->entry, "counter") &&
              set_figure(entry, "instructions", now->counts[GATE_INSTRUCTIONS]) &&
              set_figure(entry, "budget", row->budget) &&
              (!row->tolerance->text ||
               json_object_set_new(entry, "tolerance", json_string(row->tolerance->text)) == 0) &&
              set_figure(entry, "rep_bytes", now->counts[GATE_BYTES]) &&
              set_figure(entry, "least", varies ? now->least : NAN) &&
              set_figure(entry, "most", varies ? now->most : NAN);
  /* Lines that have merely moved are no news, and stay out of the diff. */
  size_t keys = HK_LENGTH(details) - (keeps_old && has_same_functions(&row->calls));
  for (size_t i = 0; made && i < keys; i++)
    made = copy_key(entry, now->entry, details[i]);
  if (made && tidy_functions(entry))
    return entry;
  json_decref(entry);
  return NULL;
}

static const char *name_of(const json_t *entry) {
  const char *aggregate = json_string_value(json_object_get(entry, "aggregate_name"));
  return json_string_value(json_object_get(entry, aggregate && *aggregate ? "run_name" : "name"));
}

/* In the baseline's order, and then the new ones. The rows begin with the current benchmarks. */
static json_t *list_entries(const gate_comparison *comparison) {
  const gate_results *baseline = comparison->baseline, *current = comparison->current;
  const json_t *old = json_object_get(baseline->document, "benchmarks");
  json_t *list = json_array();
  for (size_t i = 0; i < json_array_size(old); i++) {
    json_t *entry = json_array_get(old, i);
    const gate_result *before = gate_results_find(baseline, name_of(entry));
    const gate_result *now = gate_results_find(current, name_of(entry));
    if (!before)
      list = json_out_append(list, tidy_functions(entry) ? json_incref(entry) : NULL);
    else if (now && before->entry == entry)
      list = json_out_append(list, make_entry(&comparison->rows[now - current->items]));
  }
  for (size_t i = 0; i < current->count; i++)
    if (!comparison->rows[i].before)
      list = json_out_append(list, make_entry(&comparison->rows[i]));
  return list;
}

/* Google Benchmark's context, with its date and load, would change at every update. */
static json_t *make_context(const gate_comparison *comparison) {
  const gate_results *files[] = {comparison->baseline, comparison->current};
  json_t *context = json_object();
  for (size_t i = 0; i < HK_LENGTH(files); i++) {
    json_t *facts = json_object_get(files[i]->document, "context");
    if (json_is_object(facts) && !json_object_get(facts, "num_cpus"))
      context = json_out_merge(context, json_incref(facts));
  }
  return json_out_merge(context, json_pack("{si}", HK_BENCH_FORMAT_KEY, HK_BENCH_FORMAT_VERSION));
}

bool gate_update(const gate_comparison *comparison) {
  const char *path = comparison->options->baseline_path;
  json_t *old = comparison->baseline->document;
  json_t *document = json_out_merge(old ? json_copy(old) : json_object(),
                                    json_pack("{so so}", "context", make_context(comparison),
                                              "benchmarks", list_entries(comparison)));
  char *text = document ? hk_bench_format(document) : NULL;
  bool is_empty = json_array_size(json_object_get(document, "benchmarks")) == 0;
  bool saved = !text      ? COMMAND_FAIL("out of memory")
               : is_empty ? COMMAND_FAIL("%s would have no benchmark left; remove the file", path)
                          : gate_save(path, text);
  free(text);
  json_decref(document);
  return saved;
}
