/* A page with a differential flame graph of each benchmark. It loads nothing, and runs no script.
 */
#include "gate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../command.h"
#include "../escape.h"
#include "observe/output.h"

#define PAGE_START "<!DOCTYPE html>\n<html lang=\"en\">\n<title>hkcache gate</title>\n"

static const char head[] = PAGE_START
    "<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:75em;margin:1.5em auto;padding:0 1em;"
    "color:#1c1e21;background:#fff}\n"
    "details{border-top:1px solid #ccc;padding:.6em 0}\n"
    "summary{cursor:pointer;overflow-wrap:anywhere}\n"
    "summary b{display:inline-block;width:3em}.FAIL{color:#b3261e}\n"
    "h2{font-size:1em;margin:1em 0 .4em}\n"
    "table{border-collapse:collapse;margin:.7em 0}\n"
    "td,th{padding:.15em 1em .15em 0;text-align:left;vertical-align:top}\n"
    ".n{text-align:right;font-variant-numeric:tabular-nums}\n"
    "code{font-size:13px;overflow-wrap:anywhere}\n"
    ".row{display:flex}.call{flex:none;min-width:0}\n"
    ".box,.key{font:12px/22px ui-monospace,monospace;box-shadow:inset 0 0 0 .5px #fff}\n"
    ".box{overflow:hidden;white-space:nowrap;text-overflow:ellipsis;text-indent:4px}\n"
    ".box:hover{box-shadow:inset 0 0 0 1.5px #000}.key{padding:3px 8px}\n"
    ".gone{text-decoration:line-through}\n"
    "</style>\n";

static const char legend[] =
    "<p>Each box is a function, and lies beneath its caller. Its width is its cost with all that "
    "it "
    "calls, in the baseline or now, whichever is more. Its colour is the change of that cost: "
    "<span class=key style=\"background:hsl(8,90%,68%)\">more</span> "
    "<span class=key style=\"background:hsl(0,0%,88%)\">same</span> "
    "<span class=key style=\"background:hsl(212,90%,68%)\">less</span>. "
    "Point at a box for its figures and lines.</p>\n";

typedef struct graph {
  FILE *to;
  const gate_calls *calls;
  gate_metric metric;
  double *widths; /* by call: room for the larger side of itself, and for its children */
} graph;

static void print_labelled(FILE *to, const char *label, const char *text) {
  if (!text)
    return;
  fputs(label, to);
  escape_for_html(to, text);
}

static void print_box(const graph *g, const gate_call *call) {
  double now = call->total[GATE_NOW][g->metric], before = call->total[GATE_BEFORE][g->metric];
  bool is_compared = g->calls->has_side[GATE_BEFORE];
  double change = is_compared && fabs(now - before) >= 0.005 ? now - before : 0;
  double strength = change == 0 ? 0 : fabs(change) / fmax(now, before);
  fprintf(g->to, "<div class=\"box%s\" style=\"background:hsl(%d,%d%%,%.0f%%)\" title=\"",
          call->is_on[GATE_NOW] ? "" : " gone", change > 0 ? 8 : 212, change == 0 ? 0 : 90,
          88 - 20 * strength);
  escape_for_html(g->to, call->function);
  fprintf(g->to, "&#10;now %.2f, of which its own %.2f", now, call->self[GATE_NOW][g->metric]);
  if (is_compared)
    fprintf(g->to, "&#10;baseline %.2f, of which its own %.2f", before,
            call->self[GATE_BEFORE][g->metric]);
  print_labelled(g->to, "&#10;at ", call->source);
  print_labelled(g->to, "&#10;called at ", call->called_at);
  print_labelled(g->to, "&#10;in ", call->object);
  fputs("\">", g->to);
  escape_for_html(g->to, call->function);
  if (change != 0)
    fprintf(g->to, " %+.2f", change);
  fputs("</div>", g->to);
}

static void print_children(const graph *g, const gate_call *parent) {
  fputs("<div class=row>\n", g->to);
  for (const gate_call *call = parent->first_child; call; call = call->next_sibling) {
    double width = g->widths[call - g->calls->items];
    if (width <= 0)
      continue;
    fprintf(g->to, "<div class=call style=\"width:%.3f%%\">",
            100 * width / g->widths[parent - g->calls->items]);
    print_box(g, call);
    if (call->first_child)
      print_children(g, call);
    fputs("</div>\n", g->to);
  }
  fputs("</div>", g->to);
}

static void print_suspects(FILE *to, const gate_suspects *suspects) {
  if (suspects->count == 0)
    return;
  fputs("<table><tr><th><th class=n>baseline<th class=n>now<th>function<th>line<th>mostly in\n",
        to);
  for (const gate_suspect *s = suspects->items; s < suspects->items + suspects->count; s++) {
    fprintf(to, "<tr><td>%s<td class=n>%.2f<td class=n>%.2f", s->change, s->cost[GATE_BEFORE],
            s->cost[GATE_NOW]);
    const char *cells[] = {s->call->function, s->call->source,
                           s->through ? s->through->function : NULL};
    for (size_t i = 0; i < HK_LENGTH(cells); i++) {
      print_labelled(to, "<td><code>", cells[i] ? cells[i] : "");
      fputs("</code>", to);
    }
    fputc('\n', to);
  }
  fputs("</table>\n", to);
}

static bool print_graph(FILE *to, const gate_row *row, gate_metric metric) {
  const gate_calls *calls = &row->calls;
  graph g = {to, calls, metric, calloc(calls->count, sizeof(double))};
  if (!g.widths)
    return false;
  for (size_t i = calls->count - 1; i > 0; i--) {
    const gate_call *call = &calls->items[i];
    g.widths[i] += fmax(call->self[GATE_BEFORE][metric], call->self[GATE_NOW][metric]);
    g.widths[call->parent - calls->items] += g.widths[i];
  }
  if (g.widths[0] > 0) {
    fprintf(to, "<h2>%s an iteration</h2>\n",
            metric == GATE_BYTES ? "Bytes of rep instructions" : "Instructions");
    print_children(&g, calls->items);
    print_suspects(to, &row->suspects[metric]);
  }
  free(g.widths);
  return true;
}

static void print_count(FILE *to, const gate_row *row, gate_metric metric, const char *unit) {
  if (row->before && !isnan(row->before->counts[metric]))
    fprintf(to, "%.2f &rarr; ", row->before->counts[metric]);
  fprintf(to, "%.2f %s", row->now->counts[metric], unit);
}

static void print_figures(FILE *to, const gate_row *row) {
  print_count(to, row, GATE_INSTRUCTIONS, "instructions");
  if (row->now->least < row->now->most)
    fprintf(to, " (%.0f to %.0f)", row->now->least, row->now->most);
  if (isfinite(row->budget))
    fprintf(to, ", budget %.10g", row->budget);
  if (row->now->counts[GATE_BYTES] > 0 || row->fell[GATE_BYTES]) {
    fputs("; ", to);
    print_count(to, row, GATE_BYTES, "rep bytes");
  }
}

static bool print_row(FILE *to, const gate_comparison *comparison, const gate_row *row) {
  const char *verdict = gate_verdict(comparison, row);
  fprintf(to, "<details%s><summary><b class=%s>%s</b> ",
          row->failed || comparison->count == 1 ? " open" : "", verdict, verdict);
  print_labelled(to, "<code>", row->name);
  fputs("</code>: ", to);
  if (row->now)
    print_figures(to, row);
  else
    fputs("only in the baseline", to);
  fputs("</summary>\n", to);
  bool printed = true;
  if (row->calls.has_side[GATE_NOW])
    printed = print_graph(to, row, GATE_INSTRUCTIONS) && print_graph(to, row, GATE_BYTES);
  else
    fputs("<p>The current file has no functions for it.</p>\n", to);
  fputs("</details>\n", to);
  return printed;
}

static bool print_page(FILE *to, const gate_comparison *comparison) {
  fputs(head, to);
  if (comparison->failed)
    fprintf(to, "<h1>Gate failed: %zu of %zu</h1>\n", comparison->failed, comparison->count);
  else
    fputs(comparison->options->update ? "<h1>New baseline</h1>\n" : "<h1>Gate passed</h1>\n", to);
  gate_notes notes = gate_notes_of(comparison);
  for (const gate_note *note = notes.items; note < notes.items + notes.count; note++) {
    fprintf(to, "<p>Note: %s%s", note->before ? "the " : "", note->text);
    print_labelled(to, " was ", note->before);
    print_labelled(to, " for the baseline, and is now ", note->now);
    fputs(".</p>\n", to);
  }
  fputs(legend, to);
  for (int failed = 1; failed >= 0; failed--)
    for (size_t i = 0; i < comparison->count; i++)
      if (comparison->rows[i].failed == failed && !print_row(to, comparison, &comparison->rows[i]))
        return false;
  fputs("</html>\n", to);
  return !ferror(to);
}

bool gate_write_html(const gate_comparison *comparison) {
  const char *path = comparison->options->html_path;
  char start[sizeof PAGE_START];
  if (hk_output_peek(path, start, sizeof start) && strcmp(start, PAGE_START) != 0)
    return COMMAND_FAIL("'%s' exists, and is not a page that `hkcache gate` wrote; name another "
                        "file after --html, or remove it",
                        path);
  char *page = NULL;
  size_t size = 0;
  FILE *to = open_memstream(&page, &size);
  bool printed = to && print_page(to, comparison);
  printed = to && fclose(to) == 0 && printed;
  bool saved = printed ? gate_save(path, page) : COMMAND_FAIL("out of memory");
  free(page);
  return saved;
}
