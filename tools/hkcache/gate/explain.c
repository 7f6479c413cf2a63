/* Prints the functions and the shared objects behind a failure, for a terminal or as Markdown. */
#include "gate.h"

#include <math.h>
#include <string.h>

#include "../escape.h"
#include "../spell.h"

enum { MOST_RISEN = 5, MOST_VANISHED = 3, MOST_NAME_CHARACTERS = 160 };

typedef struct printer {
  FILE *to;
  bool markdown;
} printer;

/* The name of a C++ template can fill a screen. */
static void print_text(const printer *p, const char *text) {
  hk_text clipped = {0};
  spell_clipped(text, MOST_NAME_CHARACTERS, &clipped);
  if (p->markdown)
    escape_for_markdown(p->to, clipped.failed ? text : hk_text_string(&clipped));
  else
    escape_for_terminal(p->to, clipped.failed ? text : hk_text_string(&clipped));
  hk_text_free(&clipped);
}

static void print_at(const printer *p, const char *function, const char *word, const char *line) {
  print_text(p, function);
  if (line) {
    fputs(word, p->to);
    print_text(p, line);
  }
}

/* Each caller comes with the line of its call. */
static void print_callers(const printer *p, const gate_call *call) {
  if (!call->parent->parent)
    return;
  print_callers(p, call->parent);
  print_at(p, call->parent->function, " at ", call->called_at);
  fputs(p->markdown ? " &gt; " : " > ", p->to);
}

static void print_suspect(const printer *p, const gate_suspect *suspect) {
  const gate_call *call = suspect->call;
  double change = suspect->cost[GATE_NOW] - suspect->cost[GATE_BEFORE];
  char amount[32];
  snprintf(amount, sizeof amount, strcmp(suspect->change, "takes") ? "%+.2f" : "%.2f", change);
  fprintf(p->to, p->markdown ? "| %s | %s | " : "  %-8s %10s  ", suspect->change, amount);
  print_at(p, call->function, " at ", call->source);
  fputs(p->markdown ? " | " : "\n", p->to);
  if (suspect->through) {
    fprintf(p->to, "%*s%.2f in ", p->markdown ? 0 : 23, "", fabs(suspect->through_change));
    print_at(p, suspect->through->function, ", called at ", suspect->through->called_at);
    fputs(p->markdown ? "" : "\n", p->to);
  }
  if (p->markdown || call->parent->parent) {
    fprintf(p->to, p->markdown ? " | " : "%23spath: ", "");
    print_callers(p, call);
    print_text(p, call->function);
    fputs(p->markdown ? " |\n" : "\n", p->to);
  }
}

static void print_suspects(const printer *p, const gate_suspects *suspects, bool shows_falls) {
  if (suspects->count == 0)
    return;
  const char *unit = suspects->metric == GATE_BYTES ? "rep bytes" : "instructions";
  fprintf(p->to,
          p->markdown
              ? "| | %s | function | of which | call path |\n| --- | ---: | --- | --- | --- |\n"
              : "  %s by function:\n",
          unit);
  size_t risen = 0, fallen = 0;
  for (const gate_suspect *s = suspects->items; s < suspects->items + suspects->count; s++)
    if (s->cost[GATE_NOW] > s->cost[GATE_BEFORE] && risen++ < MOST_RISEN)
      print_suspect(p, s);
  for (const gate_suspect *s = suspects->items + suspects->count; s-- > suspects->items;)
    if (s->cost[GATE_NOW] < s->cost[GATE_BEFORE] &&
        (shows_falls || strcmp(s->change, "vanished") == 0) && fallen++ < MOST_VANISHED)
      print_suspect(p, s);
  if (p->markdown)
    fputc('\n', p->to);
  if (risen > MOST_RISEN)
    fprintf(p->to, "  and %zu more; --json and --html have them all\n%s", risen - MOST_RISEN,
            p->markdown ? "\n" : "");
}

static void print_object(const printer *p, const char *name, double change, size_t *printed) {
  if (fabs(change) < 0.005)
    return;
  fputs((*printed)++ ? ", " : "  by shared object: ", p->to);
  print_text(p, name);
  fprintf(p->to, " %+.2f", change);
}

static void print_objects(const printer *p, const gate_row *row) {
  json_t *before = json_object_get(row->before->entry, "objects");
  json_t *now = json_object_get(row->now->entry, "objects"), *count;
  const char *name;
  size_t printed = 0;
  if (!before || !now || (json_object_size(before) < 2 && json_object_size(now) < 2))
    return;
  json_object_foreach(now, name, count) {
    print_object(p, name,
                 json_number_value(count) - json_number_value(json_object_get(before, name)),
                 &printed);
  }
  json_object_foreach(before, name, count) {
    if (!json_object_get(now, name))
      print_object(p, name, -json_number_value(count), &printed);
  }
  if (printed)
    fputs(p->markdown ? "\n\n" : "\n", p->to);
}

void gate_explain(FILE *to, const gate_row *row, bool markdown) {
  const printer p = {to, markdown};
  for (int metric = 0; metric < GATE_METRICS; metric++)
    if (row->rose[metric] || (row->gained && row->fell[metric]) ||
        (metric == GATE_INSTRUCTIONS && row->over_budget))
      print_suspects(&p, &row->suspects[metric], row->gained);
  if (row->before)
    print_objects(&p, row);
}
