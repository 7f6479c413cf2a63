/* The report as one page. It has no script, and its policy lets it run and fetch nothing. */
#include "../command.h"
#include "../escape.h"
#include "../spell.h"
#include "digest.h"

enum { MAX_LINES = 200, TALL_LINES = 16 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root { color-scheme: light dark; --paper: #fff; --ink: #1c2330; --faint: #5d6778;\n"
    "  --rule: #d9dee6; --shade: #f3f5f8; --warm: #fff6e5 }\n"
    "@media (prefers-color-scheme: dark) { :root { --paper: #14181f; --ink: #e3e7ee;\n"
    "  --faint: #9aa4b5; --rule: #333b49; --shade: #1d232d; --warm: #2e2718 } }\n"
    "body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);\n"
    "  max-width: 1200px; margin: 24px auto; padding: 0 20px; overflow-wrap: anywhere }\n"
    "h1 { font-size: 21px } h2 { font-size: 17px; margin: 30px 0 8px }\n"
    "h3 { font-size: 14px; margin: 14px 0 4px } p, ul { margin: 4px 0 }\n"
    "dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 16px } dd { margin: 0 }\n"
    "dt, .faint, th, .note td { color: var(--faint) }\n"
    ".warning, .finding { padding: 8px 14px; margin: 8px 0; background: var(--shade) }\n"
    ".finding { background: var(--warm); border-left: 4px solid #e08a00 }\n"
    ".finding h3 { margin-top: 0 }\n"
    ".scroll { overflow: auto } .tall { max-height: 560px; border-bottom: 1px solid var(--rule) }\n"
    "table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }\n"
    "thead { position: sticky; top: 0; background: var(--shade) }\n"
    "th, td { padding: 3px 10px; text-align: right; white-space: nowrap; vertical-align: top }\n"
    "td { border-top: 1px solid var(--rule) } .words { text-align: left }\n"
    "th[colspan=\"2\"] { text-align: center; border-bottom: 1px solid var(--rule) }\n"
    "td:first-child { white-space: normal; min-width: 12em; width: 30% }\n"
    "td:first-child, figcaption { font-family: ui-monospace, monospace; font-size: 13px }\n"
    ".note td { border: 0; padding: 0 10px 3px 30px; font-family: inherit; text-align: left }\n"
    "svg[role] { width: 100%; display: block; font: 11px ui-monospace, monospace }\n"
    "text { fill: var(--faint) } text.on { fill: #fff; pointer-events: none }\n"
    ".grid { stroke: var(--rule) } .mark { stroke: var(--ink) } .alive { fill: var(--shade) }\n"
    ".host { --c: #66748c } .own { --c: #0f9174 } .driver { --c: #3474d4 }\n"
    ".device { --c: #9157c9 } .k0 { --c: #2f6fd0 } .k1 { --c: #12926f } .k2 { --c: #9157c9 }\n"
    ".k3 { --c: #d0468f } .k4 { --c: #1d9db8 } .k5 { --c: #73921b } .k6 { --c: #3b3f9e }\n"
    ".k7 { --c: #8a5a44 } .launching { --c: #6f93b5 } .waiting { --c: #8b909a }\n"
    ".copying { --c: #c2a010 } .compiling { --c: #dd6a10 } .allocating { --c: #c43c35 }\n"
    ".skipped { fill: var(--paper); stroke: var(--faint); stroke-dasharray: 2 3 }\n"
    ".dropped { --c: #8884 } .paint { fill: var(--c) }\n"
    ".key { margin-right: 16px; display: inline-block }\n"
    ".key::before { content: ''; display: inline-block; width: 10px; height: 10px;\n"
    "  margin-right: 5px; background: var(--c) }\n"
    ".figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(340px, 1fr));\n"
    "  gap: 16px 28px; align-items: end; margin-top: 12px } figure { margin: 0 }\n"
    "</style>\n";

static void element(FILE *to, const char *open, const char *text, const char *close) {
  fputs(open, to);
  escape_for_html(to, text);
  fputs(close, to);
}

static void print_advice(FILE *to, const digest_advice *advice) {
  element(to, "<div class=\"finding\"><h3>", advice->kind->title, "</h3><ul>\n");
  for (size_t i = 0; i < advice->messages.count; i++)
    element(to, "<li>", advice->messages.items[i], "</li>\n");
  if (advice->left_out)
    fprintf(to, "<li>and %zu more; --json has all</li>\n", advice->left_out);
  element(to, "</ul><p><b>Saves:</b> about ", spell_duration(advice->saving_ns).text, "</p>\n");
  element(to, "<p><b>Remedy:</b> ", advice->kind->remedy, "</p>\n");
  element(to, "<p class=\"faint\">Rule: ", advice->kind->rule, ".</p></div>\n");
}

static void print_headings(FILE *to, const digest_table *table) {
  fputs("<thead>", to);
  if (*table->columns[table->column_count - 1].group) {
    fputs("<tr>", to);
    for (size_t i = 0; i < table->column_count; i++) {
      const char *group = table->columns[i].group;
      element(to, *group ? "<th colspan=\"2\">" : "<th>", group, "</th>");
      i += *group != 0;
    }
    fputs("</tr>", to);
  }
  fputs("<tr>", to);
  for (const digest_column *c = table->columns; c < table->columns + table->column_count; c++)
    element(to, c->is_words ? "<th class=\"words\">" : "<th>", c->name, "</th>");
  fputs("</tr></thead>\n", to);
}

static void print_line(FILE *to, const digest_table *table, const digest_line *line) {
  fputs("<tr>", to);
  for (size_t i = 0; i < table->column_count; i++)
    element(to, table->columns[i].is_words ? "<td class=\"words\">" : "<td>", line->cells.items[i],
            "</td>");
  fputs("</tr>\n", to);
  for (size_t i = 0; i < line->notes.count; i++) {
    fprintf(to, "<tr class=\"note\"><td colspan=\"%zu\">", table->column_count);
    element(to, "", line->notes.items[i], "</td></tr>\n");
  }
}

static void print_table(FILE *to, const digest_table *table) {
  fprintf(to, "<h2>%s</h2>\n<div class=\"scroll%s\"><table>\n", table->title,
          table->line_count > TALL_LINES ? " tall" : "");
  print_headings(to, table);
  for (size_t i = 0; i < table->line_count; i++)
    print_line(to, table, &table->lines[i]);
  fputs("</table></div>\n", to);
  if (table->left_out)
    fprintf(to, "<p class=\"faint\">And %zu more that took less time; --json has all.</p>\n",
            table->left_out);
}

static void print_summary(FILE *to, const digest *d) {
  const char *headline = hk_text_string(&d->headline);
  element(to, "<title>hkcache profile: ", headline, "</title>\n</head>\n<body>\n");
  element(to, "<h1>", headline, "</h1>\n<dl>\n");
  for (size_t i = 0; i < d->facts.count; i++) {
    element(to, "<dt>", d->topics.items[i], "</dt>");
    element(to, "<dd>", d->facts.items[i], "</dd>\n");
  }
  fputs("</dl>\n", to);
  for (size_t i = 0; i < d->warnings.count; i++)
    element(to, "<p class=\"warning\">", d->warnings.items[i], "</p>\n");
  if (d->facts.count)
    fputs(d->advice_count ? "<h2>Findings</h2>\n" : "<h2>No findings</h2>\n", to);
  for (size_t i = 0; i < d->advice_count; i++)
    print_advice(to, &d->advice[i]);
}

static bool print_page(FILE *to, const profile *p, const digest *d) {
  fputs(head, to);
  print_summary(to, d);
  if (!report_timelines(p, to))
    return false;
  for (size_t i = 0; i < DIGEST_TABLES; i++)
    if (d->tables[i].line_count)
      print_table(to, &d->tables[i]);
  if (!report_histograms(p, to))
    return false;
  fputs("</body>\n</html>\n", to);
  return true;
}

bool report_html(const profile *p, FILE *to) {
  digest d;
  bool made = digest_make(p, MAX_LINES, &d) && print_page(to, p, &d);
  digest_free(&d);
  return made || COMMAND_FAIL("out of memory");
}
