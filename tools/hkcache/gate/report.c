/* Prints a comparison for a terminal or as Markdown. No line begins with text from a file, so a
 * name cannot pass for a finding, or for a command to a CI runner. */
#include "gate.h"

#include <math.h>
#include <string.h>

#include "../escape.h"
#include "base/attributes.h"

/* A longer name shifts only its own row. */
#define MAX_NAME_COLUMNS 60

typedef struct printer {
  FILE *to;
  bool markdown;
  size_t name_columns;
} printer;

typedef struct cell {
  char text[48];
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
  double change = row->now->instructions - row->before->instructions;
  double percent = 100 * change / row->before->instructions;
  if (change == 0)
    return (cell){"0"};
  if (fabs(percent) < 1e6 && fabs(change) < 1e12)
    snprintf(c.text, sizeof c.text, "%+.2f (%+.1f%%)", change, percent);
  else
    snprintf(c.text, sizeof c.text, "%+.6g", change);
  return c;
}

static const char *verdict(const gate_row *row) {
  if (!row->now || row->over_budget || row->rose)
    return "FAIL";
  if (row->fell)
    return "fell";
  return row->before ? "ok" : "new";
}

static void print_row(const printer *p, const gate_row *row, bool has_baseline) {
  cell before = count_cell(row->before ? row->before->instructions : NAN);
  cell now = count_cell(row->now ? row->now->instructions : NAN);
  cell change = change_cell(row), budget = count_cell(row->budget);
  const char *word = has_baseline || row->over_budget ? verdict(row) : "ok";
  if (p->markdown) {
    fprintf(p->to, "| %s | ", word);
    escape_for_markdown(p->to, row->name);
    fprintf(p->to, " | %s | %s | %s | %s |\n", before.text, now.text, change.text, budget.text);
    return;
  }
  fprintf(p->to, "%-5s ", word);
  size_t columns = escape_for_terminal(p->to, row->name);
  int padding = columns < p->name_columns ? (int)(p->name_columns - columns) : 0;
  fprintf(p->to, "%*s %10s %10s %18s %10s\n", padding, "", before.text, now.text, change.text,
          budget.text);
}

static void print_table(const printer *p, const gate_comparison *comparison) {
  if (p->markdown)
    fputs("| | benchmark | baseline | now | change | budget |\n"
          "| --- | --- | ---: | ---: | ---: | ---: |\n",
          p->to);
  else
    fprintf(p->to, "%-5s %-*s %10s %10s %18s %10s\n", "", (int)p->name_columns, "benchmark",
            "baseline", "now", "change", "budget");
  for (size_t i = 0; i < comparison->count; i++)
    print_row(p, &comparison->rows[i], comparison->baseline->document != NULL);
  fputc('\n', p->to);
}

/* ---- What follows it ---- */

static void print_findings(const printer *p, const gate_row *row) {
  if (!row->now) {
    fputs("vanished: ", p->to);
    print_name(p, row->name);
    fputs(" is only in the baseline; restore it, or write a new baseline", p->to);
    end_line(p);
    return;
  }
  if (row->over_budget) {
    fputs("over budget: ", p->to);
    print_name(p, row->name);
    fprintf(p->to, " takes %.10g instructions; its budget is %.10g", row->now->instructions,
            row->budget);
    end_line(p);
  }
  if (row->rose) {
    fputs("regression: ", p->to);
    print_name(p, row->name);
    fprintf(p->to, " rose from %.10g to %.10g instructions; its tolerance allows %.10g",
            row->before->instructions, row->now->instructions, row->allowed);
    end_line(p);
  }
}

static void print_difference(const printer *p, const char *what, const char *before,
                             const char *now) {
  if (!before || !now || strcmp(before, now) == 0)
    return;
  fprintf(p->to, "note: the %s was ", what);
  print_name(p, before);
  fputs(" for the baseline, and is now ", p->to);
  print_name(p, now);
  end_line(p);
}

static const char *counter_of(const gate_results *results) {
  if (results->count > 0 && results->items[0].counter)
    return results->items[0].counter;
  return gate_results_fact(results, "counter");
}

static void print_notes(const printer *p, const gate_comparison *comparison) {
  static const char *const facts[] = {"compiler", "architecture", "libc"};
  const gate_results *baseline = comparison->baseline, *current = comparison->current;
  for (size_t i = 0; i < HK_LENGTH(facts); i++)
    print_difference(p, facts[i], gate_results_fact(baseline, facts[i]),
                     gate_results_fact(current, facts[i]));
  print_difference(p, "counter", counter_of(baseline), counter_of(current));

  bool fell = false;
  for (size_t i = 0; i < comparison->count; i++)
    fell = fell || comparison->rows[i].fell;
  if (fell) {
    fputs("note: counts fell; write a new baseline to keep the gain", p->to);
    end_line(p);
  }
  if (!baseline->document) {
    fputs("note: there is no baseline, so only the budgets were checked", p->to);
    end_line(p);
  }
}

static void print_summary(const printer *p, const gate_comparison *comparison) {
  const char *plural = comparison->count == 1 ? "" : "s";
  const char *counter = counter_of(comparison->current);
  if (comparison->failed)
    fprintf(p->to, "gate failed: %zu of %zu benchmark%s", comparison->failed, comparison->count,
            plural);
  else
    fprintf(p->to, "gate passed: %zu benchmark%s", comparison->count, plural);
  if (counter) {
    fputs(", counted by ", p->to);
    print_name(p, counter);
  }
  fputc('\n', p->to);
}

void gate_report(FILE *to, const gate_comparison *comparison, bool markdown) {
  printer p = {to, markdown, strlen("benchmark")};
  for (size_t i = 0; i < comparison->count; i++) {
    size_t columns = escape_for_terminal(NULL, comparison->rows[i].name);
    if (columns > p.name_columns && columns <= MAX_NAME_COLUMNS)
      p.name_columns = columns;
  }
  if (markdown)
    fputs("### Instructions an iteration\n\n", to);
  print_table(&p, comparison);
  for (size_t i = 0; i < comparison->count; i++)
    print_findings(&p, &comparison->rows[i]);
  print_notes(&p, comparison);
  print_summary(&p, comparison);
}
