/* Pairs the benchmarks of two files, and judges each. */
#include "gate.h"

#include <math.h>
#include <stdlib.h>

#include "../command.h"

/* Keeps a rise of exactly the tolerance from failing by a rounding error. */
#define ROUNDING 1e-12

/* The command line comes before the baseline. The current file has no say. */
static const gate_tolerance *tolerance_for(const gate_options *options, const gate_row *row) {
  static const gate_tolerance usual = {.percent = 2};
  for (size_t i = options->tolerance_count; i-- > 0;)
    if (gate_name_matches(options->tolerances[i].pattern, row->name))
      return &options->tolerances[i];
  if (options->general.text)
    return &options->general;
  return row->before && row->before->tolerance.text ? &row->before->tolerance : &usual;
}

/* A count that either side lacks is NaN, and so neither rises nor falls. */
static void judge_change(gate_row *row, gate_metric metric) {
  double before = row->before ? row->before->counts[metric] : NAN;
  double margin = before * (row->tolerance->percent / 100) +
                  (metric == GATE_INSTRUCTIONS ? row->tolerance->instructions : 0);
  double change = row->now->counts[metric] - before;
  bool beyond = fabs(change) > margin + before * ROUNDING;
  row->allowed[metric] = before + margin;
  row->rose[metric] = beyond && change > 0;
  row->fell[metric] = beyond && change < 0;
}

/* Otherwise leaving an object out would pass for a gain, and hide any rise that is smaller. */
static bool check_exclusions(const gate_options *options, const gate_row *row) {
  const json_t *before = json_object_get(row->before->entry, "excluded");
  const json_t *now = json_object_get(row->now->entry, "excluded");
  return before == now || json_equal(before, now) ||
         COMMAND_FAIL("\"%.200s\" has other \"excluded\" objects in %s than in %s; count with the "
                      "same ones, or write a new baseline with --update",
                      row->name, options->current_path, options->baseline_path);
}

static bool judge(const gate_options *options, gate_row *row) {
  row->budget = fmin(row->now->budget, row->before ? row->before->budget : INFINITY);
  row->over_budget = row->now->counts[GATE_INSTRUCTIONS] > row->budget;
  row->tolerance = tolerance_for(options, row);
  judge_change(row, GATE_INSTRUCTIONS);
  judge_change(row, GATE_BYTES);
  bool rose = row->rose[GATE_INSTRUCTIONS] || row->rose[GATE_BYTES];
  row->gained = !rose && (row->fell[GATE_INSTRUCTIONS] || row->fell[GATE_BYTES]);
  row->failed =
      row->over_budget || (!options->update && (rose || (row->gained && options->fail_on_gain)));
  return (!row->before || options->update || check_exclusions(options, row)) &&
         gate_calls_merge(row->before, row->now, &row->calls) &&
         gate_suspects_find(&row->calls, GATE_INSTRUCTIONS, &row->suspects[GATE_INSTRUCTIONS]) &&
         gate_suspects_find(&row->calls, GATE_BYTES, &row->suspects[GATE_BYTES]);
}

/* A misspelt name would otherwise check less than its author believes. */
static bool check_pattern(const gate_comparison *comparison, const char *option,
                          const char *pattern) {
  for (size_t i = 0; i < comparison->count; i++)
    if (gate_name_matches(pattern, comparison->rows[i].name))
      return true;
  return COMMAND_FAIL("%s \"%s\" matches no benchmark; check its spelling", option, pattern);
}

static bool check_something_can_fail(const gate_comparison *comparison,
                                     const gate_options *options) {
  for (size_t i = 0; i < options->only_count; i++)
    if (!check_pattern(comparison, "--only", options->only[i]))
      return false;
  for (size_t i = 0; i < options->tolerance_count; i++)
    if (!check_pattern(comparison, "--tolerance", options->tolerances[i].pattern))
      return false;
  for (size_t i = 0; i < comparison->count; i++)
    if (options->update || comparison->rows[i].before || isfinite(comparison->rows[i].budget))
      return true;
  return COMMAND_FAIL("%s: nothing to check; give its benchmarks a baseline or a budget",
                      options->current_path);
}

bool gate_compare(const gate_results *baseline, const gate_results *current,
                  const gate_options *options, gate_comparison *out) {
  *out = (gate_comparison){.options = options, .baseline = baseline, .current = current};
  out->rows = calloc(baseline->count + current->count + 1, sizeof *out->rows);
  if (!out->rows)
    return COMMAND_FAIL("out of memory");

  for (size_t i = 0; i < current->count; i++) {
    const gate_result *now = &current->items[i];
    gate_row *row = &out->rows[out->count++];
    *row =
        (gate_row){.name = now->name, .before = gate_results_find(baseline, now->name), .now = now};
    if (!judge(options, row))
      return false;
    out->failed += row->failed;
  }
  for (size_t i = 0; i < baseline->count; i++) {
    const gate_result *before = &baseline->items[i];
    if (gate_results_find(current, before->name))
      continue;
    out->rows[out->count++] = (gate_row){.name = before->name,
                                         .before = before,
                                         .budget = before->budget,
                                         .allowed = {NAN, NAN},
                                         .failed = !options->update};
    out->failed += !options->update;
  }
  return check_something_can_fail(out, options);
}

void gate_comparison_free(gate_comparison *comparison) {
  for (size_t i = 0; i < comparison->count; i++) {
    free(comparison->rows[i].calls.items);
    for (int metric = 0; metric < GATE_METRICS; metric++)
      free(comparison->rows[i].suspects[metric].items);
  }
  free(comparison->rows);
}

const char *gate_verdict(const gate_comparison *comparison, const gate_row *row) {
  if (row->failed)
    return "FAIL";
  if (!row->now)
    return "gone";
  if (row->rose[GATE_INSTRUCTIONS] || row->rose[GATE_BYTES])
    return "rose";
  if (row->gained)
    return "fell";
  return row->before || !comparison->options->baseline_path ? "ok" : "new";
}

const char *gate_counter_of(const gate_results *results) {
  if (results->count > 0 && results->items[0].counter)
    return results->items[0].counter;
  return gate_results_fact(results, "counter");
}
