/* Prints a comparison as JSON. docs/internals/counters.md describes it. */
#include "gate.h"

#include <math.h>

#include "../json_out.h"

static json_t *number(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

static json_t *describe_result(const gate_result *result) {
  if (!result)
    return json_null();
  return json_pack("{so so so so sO?}", "instructions", number(result->counts[GATE_INSTRUCTIONS]),
                   "rep_bytes", number(result->counts[GATE_BYTES]), "least", number(result->least),
                   "most", number(result->most), "objects",
                   json_object_get(result->entry, "objects"));
}

static json_t *describe_call(const gate_call *call) {
  if (!call)
    return json_null();
  return json_pack("{ss ss? ss? ss?}", "function", call->function, "object", call->object, "source",
                   call->source, "called_at", call->called_at);
}

static json_t *describe_path(const gate_call *call) {
  return call->parent ? json_out_append(describe_path(call->parent), describe_call(call))
                      : json_array();
}

static json_t *describe_suspects(const gate_suspects *suspects) {
  json_t *list = json_array();
  for (size_t i = 0; i < suspects->count; i++) {
    const gate_suspect *s = &suspects->items[i];
    json_t *item = json_pack("{ss so so so so}", "change", s->change, "baseline",
                             number(s->cost[GATE_BEFORE]), "now", number(s->cost[GATE_NOW]),
                             "through", describe_call(s->through), "path", describe_path(s->call));
    list = json_out_append(list, json_out_merge(describe_call(s->call), item));
  }
  return list;
}

static json_t *describe_row(const gate_comparison *comparison, const gate_row *row) {
  return json_pack("{ss ss so so so so sb sb sb sb so so}", "name", row->name, "verdict",
                   gate_verdict(comparison, row), "baseline", describe_result(row->before), "now",
                   describe_result(row->now), "budget", number(row->budget), "allowed",
                   number(row->allowed[GATE_INSTRUCTIONS]), "over_budget", row->over_budget, "rose",
                   row->rose[GATE_INSTRUCTIONS], "rep_bytes_rose", row->rose[GATE_BYTES], "fell",
                   row->gained, "functions", describe_suspects(&row->suspects[GATE_INSTRUCTIONS]),
                   "functions_by_rep_bytes", describe_suspects(&row->suspects[GATE_BYTES]));
}

bool gate_print_json(const gate_comparison *comparison) {
  json_t *rows = json_array(), *texts = json_array();
  for (size_t i = 0; i < comparison->count; i++)
    rows = json_out_append(rows, describe_row(comparison, &comparison->rows[i]));
  gate_notes notes = gate_notes_of(comparison);
  for (const gate_note *note = notes.items; note < notes.items + notes.count; note++)
    texts = json_out_append(
        texts, note->before ? json_sprintf("the %s was %s for the baseline, and is now %s",
                                           note->text, note->before, note->now)
                            : json_string(note->text));
  return json_out_print(json_pack("{sb sb ss? so so}", "passed", !comparison->failed, "updated",
                                  comparison->options->update && !comparison->failed, "counter",
                                  gate_counter_of(comparison->current), "benchmarks", rows, "notes",
                                  texts));
}
