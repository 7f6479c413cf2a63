/* What a reader should know of a comparison, although it fails nothing. */
#include "gate.h"

#include <math.h>
#include <string.h>

#include "base/attributes.h"

static void add(gate_notes *notes, bool applies, const char *text) {
  if (applies)
    notes->items[notes->count++] = (gate_note){.text = text};
}

static void add_difference(gate_notes *notes, const char *fact, const char *before,
                           const char *now) {
  if (before && now && strcmp(before, now) != 0)
    notes->items[notes->count++] = (gate_note){fact, before, now};
}

static bool has_bytes_on_one_side(const gate_row *row) {
  if (!row->before || !row->now)
    return false;
  double before = row->before->counts[GATE_BYTES], now = row->now->counts[GATE_BYTES];
  return isnan(before) ? now > 0 : isnan(now);
}

gate_notes gate_notes_of(const gate_comparison *comparison) {
  static const char *const facts[] = {"compiler", "architecture", "libc"};
  const gate_results *baseline = comparison->baseline, *current = comparison->current;
  const gate_options *options = comparison->options;
  gate_notes notes = {0};
  for (size_t i = 0; i < HK_LENGTH(facts); i++)
    add_difference(&notes, facts[i], gate_results_fact(baseline, facts[i]),
                   gate_results_fact(current, facts[i]));
  add_difference(&notes, "counter", gate_counter_of(baseline), gate_counter_of(current));
  if (options->update)
    return notes;

  bool gained = false, unchecked_bytes = false, uncompared_functions = false;
  for (const gate_row *row = comparison->rows; row < comparison->rows + comparison->count; row++) {
    gained |= row->gained;
    unchecked_bytes |= has_bytes_on_one_side(row);
    uncompared_functions |= row->failed && row->before && row->calls.has_side[GATE_NOW] &&
                            !row->calls.has_side[GATE_BEFORE];
  }
  add(&notes, gained && !options->fail_on_gain,
      "counts fell; write a new baseline with --update to keep the gain");
  add(&notes, unchecked_bytes,
      "only one of the files has the bytes of rep instructions, so those were not checked");
  add(&notes, uncompared_functions,
      "the baseline has no functions to compare; write it again with --update, from unchanged "
      "code");
  add(&notes, !baseline->document, "there is no baseline, so only the budgets were checked");
  return notes;
}
