/* The report for a terminal. */
#include <string.h>

#include "../command.h"
#include "../escape.h"
#include "../spell.h"
#include "base/escape.h"
#include "digest.h"

enum { WIDTH = 100, GAP = 2, INDENT = 2, NOTE_INDENT = 6, MAX_LINES = 25 };

static void pad(FILE *to, size_t count) {
  fprintf(to, "%*s", (int)count, "");
}

static size_t width_of(const char *text) {
  return escape_for_terminal(NULL, text);
}

static size_t width_of_word(const char *text) {
  size_t width = 0;
  while (*text && *text != ' ' && width <= WIDTH)
    width += hk_show_next(&text).characters;
  return width;
}

/* Breaks lines at spaces, and within a word that no line could hold. */
static void paragraph(FILE *to, size_t indent, const char *lead, const char *text) {
  pad(to, indent);
  fputs(lead, to);
  size_t margin = indent + strlen(lead), column = margin;
  while (*text) {
    size_t word = *text == ' ' ? width_of_word(text + 1) : 0;
    bool breaks_here = word && column + 1 + word > WIDTH && margin + word <= WIDTH;
    hk_shown shown = hk_show_next(&text);
    if (breaks_here || column + shown.characters > WIDTH) {
      fputc('\n', to);
      pad(to, column = margin);
    }
    if (!breaks_here) {
      fputs(shown.text, to);
      column += shown.characters;
    }
  }
  fputc('\n', to);
}

/* Kernels get what the other columns leave; a longer label takes a line of its own. */
static void measure(const digest_table *table, size_t *widths) {
  size_t used = INDENT;
  for (size_t i = 1; i < table->column_count; i++) {
    widths[i] = strlen(table->columns[i].name);
    for (size_t j = 0; j < table->line_count; j++) {
      size_t width = width_of(table->lines[j].cells.items[i]);
      widths[i] = width > widths[i] ? width : widths[i];
    }
    used += GAP + widths[i];
  }
  widths[0] = strlen(table->columns[0].name);
  for (size_t j = 0; j < table->line_count; j++) {
    size_t width = width_of(table->lines[j].cells.items[0]);
    if (width > widths[0] && used + width <= WIDTH)
      widths[0] = width;
  }
}

static void print_cells(FILE *to, const digest_table *table, const size_t *widths,
                        const char *const *cells) {
  size_t owed = INDENT; /* spaces that are printed only if something follows */
  for (size_t i = 0; i < table->column_count; i++) {
    size_t width = width_of(cells[i]);
    if (width > widths[i]) {
      paragraph(to, INDENT, "", cells[i]);
      width = 0;
    }
    size_t spare = widths[i] - width, before = table->columns[i].is_words ? 0 : spare;
    owed += before;
    if (width) {
      pad(to, owed);
      escape_for_terminal(to, cells[i]);
      owed = 0;
    }
    owed += spare - before + GAP;
  }
  fputc('\n', to);
}

/* The title shares its line with the groups, each of which stands over two columns. */
static void print_title(FILE *to, const digest_table *table, const size_t *widths) {
  fprintf(to, "\n%s", table->title);
  size_t column = strlen(table->title), start = INDENT;
  for (size_t i = 0; i < table->column_count; start += widths[i++] + GAP) {
    const char *group = table->columns[i].group;
    if (!*group || column > start)
      continue;
    size_t width = widths[i] + GAP + widths[i + 1], dashes = width - strlen(group) - 2;
    pad(to, start - column);
    for (size_t j = 0; j < dashes; j++) {
      if (j == dashes / 2)
        fprintf(to, " %s ", group);
      fputc('-', to);
    }
    column = start + width;
  }
  fputc('\n', to);
}

void digest_print_table(FILE *to, const digest_table *table) {
  size_t widths[DIGEST_COLUMNS + 1] = {0};
  const char *names[DIGEST_COLUMNS];
  measure(table, widths);
  print_title(to, table, widths);
  for (size_t i = 0; i < table->column_count; i++)
    names[i] = table->columns[i].name;
  print_cells(to, table, widths, names);
  for (const digest_line *line = table->lines; line < table->lines + table->line_count; line++) {
    print_cells(to, table, widths, hk_strings_view(&line->cells));
    for (size_t i = 0; i < line->notes.count; i++)
      paragraph(to, NOTE_INDENT, "", line->notes.items[i]);
  }
  if (table->left_out)
    fprintf(to, "  and %zu more that took less time; --json has all\n", table->left_out);
}

static void print_advice(FILE *to, const digest_advice *advice) {
  fprintf(to, "\nFinding: %s\n", advice->kind->title);
  for (size_t i = 0; i < advice->messages.count; i++)
    paragraph(to, INDENT, "- ", advice->messages.items[i]);
  if (advice->left_out)
    fprintf(to, "  - and %zu more; --json has all\n", advice->left_out);
  fprintf(to, "  Saves:  about %s\n", spell_duration(advice->saving_ns).text);
  paragraph(to, INDENT, "Remedy: ", advice->kind->remedy);
  paragraph(to, INDENT, "Rule:   ", advice->kind->rule);
}

static void print_digest(FILE *to, const digest *d) {
  paragraph(to, 0, "hkcache profile: ", hk_text_string(&d->headline));
  for (size_t i = 0; i < d->facts.count; i++) {
    char topic[16];
    snprintf(topic, sizeof topic, "%-10s", d->topics.items[i]);
    paragraph(to, INDENT, topic, d->facts.items[i]);
  }
  for (size_t i = 0; i < d->warnings.count; i++)
    paragraph(to, INDENT, "note      ", d->warnings.items[i]);
  if (d->facts.count && !d->advice_count)
    fputs("\nNo findings.\n", to);
  for (size_t i = 0; i < d->advice_count; i++)
    print_advice(to, &d->advice[i]);
  for (size_t i = 0; i < DIGEST_TABLES; i++)
    if (d->tables[i].line_count)
      digest_print_table(to, &d->tables[i]);
}

bool report_text(const profile *p, FILE *to) {
  digest d;
  bool made = digest_make(p, MAX_LINES, &d);
  if (made)
    print_digest(to, &d);
  digest_free(&d);
  return made || COMMAND_FAIL("out of memory");
}
