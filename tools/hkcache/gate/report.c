/* Prints a comparison for a terminal or as Markdown. No line begins with text from a file, so a
 * name cannot pass for a finding, or for a command to a CI runner. */
#include "gate.h"

#include <math.h>
#include <string.h>

#include "../escape.h"

/* A longer name shifts only its own row. */
#define MAX_NAME_COLUMNS 60

typedef struct printer {
  FILE *to;
  bool markdown;
  size_t name_columns;
  bool has_spreads, has_bytes; /* columns that appear only if a row has something for them */
} printer;

typedef struct cell {
  char text[104];
} cell;

static void print_name(const printer *p, const char *name) {
  if (p->markdown)
    escape_for_markdown(p->to, name);
  else
    escape_for_terminal(p->to, name);
}

/* Markdown joins lines that have no blank one between them. */
static void end_line(const printer *p) {
  fputs(p->markdown ? "\n\n" : "\n", p->to);
}

/* ---- The table ---- */

static cell count_cell(double count) {
  cell c = {"-"};
  if (isfinite(count))
    snprintf(c.text, sizeof c.text, count < 1e12 ? "%.2f" : "%.3g", count);
  return c;
}

static cell change_cell(const gate_row *row) {
  cell c = {"-"};
  if (!row->before || !row->now)
    return c;
  double change = row->now->counts[GATE_INSTRUCTIONS] - row->before->counts[GATE_INSTRUCTIONS];
  double percent = 100 * change / row->before->counts[GATE_INSTRUCTIONS];
  if (change == 0)
    return (cell){"0"};
  if (fabs(percent) < 1e6 && fabs(change) < 1e12)
    snprintf(c.text, sizeof c.text, "%+.2f (%+.1f%%)", change, percent);
  else
    snprintf(c.text, sizeof c.text, "%+.6g", change);
  return c;
}

static cell spread_cell(const gate_row *row) {
  cell c = {"-"};
  if (row->now && row->now->least < row->now->most)
    snprintf(c.text, sizeof c.text, "%.6g to %.6g", row->now->least, row->now->most);
  return c;
}

static cell bytes_cell(const gate_row *row) {
  double before = row->before ? row->before->counts[GATE_BYTES] : NAN;
  double now = row->now ? row->now->counts[GATE_BYTES] : NAN;
  cell c = {"-"};
  if (before < now || before > now)
    snprintf(c.text, sizeof c.text, "%.8g to %.8g", before, now);
  else if (now > 0)
    snprintf(c.text, sizeof c.text, "%.8g", now);
  return c;
}

/* `cells` follow the name: baseline, now, change, budget, spread and bytes. */
static void print_cells(const printer *p, const cell cells[6]) {
  const int widths[] = {10, 10, 18, 10, p->has_spreads ? 16 : 0, p->has_bytes ? 16 : 0};
  for (size_t i = 0; i < 6; i++)
    if (widths[i])
      fprintf(p->to, p->markdown ? " %*s |" : " %*s", p->markdown ? 0 : widths[i], cells[i].text);
  fputc('\n', p->to);
}

static void print_row(const printer *p, const gate_row *row, const char *verdict) {
  if (p->markdown) {
    fprintf(p->to, "| %s | ", verdict);
    escape_for_markdown(p->to, row->name);
    fputs(" |", p->to);
  } else {
    fprintf(p->to, "%-5s ", verdict);
    size_t columns = escape_for_terminal(p->to, row->name);
    fprintf(p->to, "%*s", columns < p->name_columns ? (int)(p->name_columns - columns) : 0, "");
  }
  print_cells(p, (cell[]){count_cell(row->before ? row->before->counts[GATE_INSTRUCTIONS] : NAN),
                          count_cell(row->now ? row->now->counts[GATE_INSTRUCTIONS] : NAN),
                          change_cell(row), count_cell(row->budget), spread_cell(row),
                          bytes_cell(row)});
}

static void print_table(const printer *p, const gate_comparison *comparison) {
  if (p->markdown)
    fputs("| | benchmark |", p->to);
  else
    fprintf(p->to, "%-5s %-*s", "", (int)p->name_columns, "benchmark");
  print_cells(p,
              (cell[]){{"baseline"}, {"now"}, {"change"}, {"budget"}, {"spread"}, {"rep bytes"}});
  if (p->markdown) {
    fputs("| --- | --- |", p->to);
    print_cells(p, (cell[]){{"---:"}, {"---:"}, {"---:"}, {"---:"}, {"---:"}, {"---:"}});
  }
  for (size_t i = 0; i < comparison->count; i++)
    print_row(p, &comparison->rows[i], gate_verdict(comparison, &comparison->rows[i]));
  fputc('\n', p->to);
}

/* ---- What follows it ---- */

static void print_change(const printer *p, const gate_row *row, gate_metric metric) {
  fputs(row->gained ? "unrecorded gain: " : "regression: ", p->to);
  print_name(p, row->name);
  fprintf(p->to, " %s from %.10g to %.10g %s; ", row->gained ? "fell" : "rose",
          row->before->counts[metric], row->now->counts[metric],
          metric == GATE_BYTES ? "bytes in rep instructions" : "instructions");
  if (row->gained)
    fputs("keep the gain with --update", p->to);
  else
    fprintf(p->to, "its tolerance allows %.10g", row->allowed[metric]);
  end_line(p);
}

static void print_findings(const printer *p, const gate_row *row, const gate_options *options) {
  if (!row->now) {
    fputs("vanished: ", p->to);
    print_name(p, row->name);
    fputs(" is only in the baseline; restore it, or write a new baseline with --update", p->to);
    end_line(p);
    return;
  }
  if (row->over_budget) {
    fputs("over budget: ", p->to);
    print_name(p, row->name);
    fprintf(p->to, " takes %.10g instructions; its budget is %.10g",
            row->now->counts[GATE_INSTRUCTIONS], row->budget);
    end_line(p);
  }
  for (int metric = 0; metric < GATE_METRICS && !options->update; metric++)
    if (row->rose[metric] || (options->fail_on_gain && row->gained && row->fell[metric]))
      print_change(p, row, (gate_metric)metric);
  gate_explain(p->to, row, p->markdown);
}

static void print_note(const printer *p, const gate_note *note) {
  if (note->before) {
    fprintf(p->to, "note: the %s was ", note->text);
    print_name(p, note->before);
    fputs(" for the baseline, and is now ", p->to);
    print_name(p, note->now);
  } else {
    fprintf(p->to, "note: %s", note->text);
  }
  end_line(p);
}

static void print_summary(const printer *p, const gate_comparison *comparison) {
  const char *plural = comparison->count == 1 ? "" : "s";
  const char *counter = gate_counter_of(comparison->current);
  bool updates = comparison->options->update;
  if (comparison->failed)
    fprintf(p->to, "gate failed: %zu of %zu benchmark%s", comparison->failed, comparison->count,
            plural);
  else
    fprintf(p->to, "%s: %zu benchmark%s", updates ? "baseline updated" : "gate passed",
            comparison->count, plural);
  if (counter) {
    fputs(", counted by ", p->to);
    print_name(p, counter);
  }
  fputs(updates && comparison->failed ? "; the baseline is unchanged\n" : "\n", p->to);
}

void gate_report(FILE *to, const gate_comparison *comparison) {
  printer p = {to, comparison->options->style == GATE_MARKDOWN, strlen("benchmark"), false, false};
  const gate_row *end = comparison->rows + comparison->count;
  for (const gate_row *row = comparison->rows; row < end; row++) {
    size_t columns = escape_for_terminal(NULL, row->name);
    if (columns > p.name_columns && columns <= MAX_NAME_COLUMNS)
      p.name_columns = columns;
    p.has_spreads |= *spread_cell(row).text != '-';
    p.has_bytes |= *bytes_cell(row).text != '-';
  }
  if (p.markdown)
    fputs("### Instructions an iteration\n\n", to);
  print_table(&p, comparison);
  for (const gate_row *row = comparison->rows; row < end; row++)
    if (row->failed)
      print_findings(&p, row, comparison->options);
  gate_notes notes = gate_notes_of(comparison);
  for (size_t i = 0; i < notes.count; i++)
    print_note(&p, &notes.items[i]);
  print_summary(&p, comparison);
}
