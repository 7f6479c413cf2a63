/* `hkcache gate` in three steps: read two files of results, compare them, report. A function that
 * returns false has printed why. */
#ifndef HK_COMMAND_GATE_H
#define HK_COMMAND_GATE_H

#include <stdbool.h>
#include <stdio.h>

#include <jansson.h>

/* What is counted: instructions, and the bytes that `rep` instructions go through. */
typedef enum gate_metric { GATE_INSTRUCTIONS, GATE_BYTES, GATE_METRICS } gate_metric;
typedef enum gate_side { GATE_BEFORE, GATE_NOW, GATE_SIDES } gate_side;

/* ---- tolerance.c ---- */

/* A count may change by percent of its baseline plus instructions; bytes by the percent alone. */
typedef struct gate_tolerance {
  const char *pattern; /* NULL for all benchmarks */
  const char *text;    /* such as "2%+3"; NULL if there is no tolerance */
  double percent, instructions;
} gate_tolerance;

/* Prints nothing. `out` keeps its pattern, and points to `text`. */
bool gate_tolerance_parse(const char *text, gate_tolerance *out);

typedef enum gate_style { GATE_TEXT, GATE_MARKDOWN, GATE_JSON } gate_style;

typedef struct gate_options {
  const char *baseline_path; /* NULL to check only budgets */
  const char *current_path;
  const char *html_path; /* or NULL */
  gate_tolerance general;
  gate_tolerance *tolerances; /* those with a pattern */
  size_t tolerance_count;
  const char **only; /* patterns; none means all benchmarks */
  size_t only_count;
  gate_style style;
  bool update, fail_on_gain;
} gate_options;

/* ---- results.c ---- */

enum { GATE_MAX_FUNCTIONS = 2000 };

/* One benchmark, with its repetitions folded. A figure that the file lacks is NaN. */
typedef struct gate_result {
  const char *name;
  const char *counter; /* NULL if the file does not say */
  double counts[GATE_METRICS];
  double least, most; /* the instructions of single iterations */
  double budget;      /* infinite if there is none */
  gate_tolerance tolerance;
  json_t *entry; /* its element of the file, whose "objects" and "functions" have been checked */
} gate_result;

/* `{0}` is an empty one. */
typedef struct gate_results {
  gate_result *items; /* in the file's order */
  size_t count;
  json_t *document; /* owns the strings */
  json_t *index;    /* from names to positions in `items` */
} gate_results;

bool gate_name_matches(const char *pattern, const char *name);
/* Free `out` after a failure too. */
bool gate_results_read(const char *path, const gate_options *options, gate_results *out);
void gate_results_free(gate_results *results);
const gate_result *gate_results_find(const gate_results *results, const char *name);
/* A string of the file's "context", or NULL. */
const char *gate_results_fact(const gate_results *results, const char *key);

/* ---- calls.c ---- */

/* A function as reached through one chain of calls, on either side. */
typedef struct gate_call {
  const char *function, *object;
  const char *source, *called_at; /* lines, or NULL; the current ones where both sides have it */
  struct gate_call *parent, *first_child, *next_sibling;
  bool is_system, is_on[GATE_SIDES];
  double self[GATE_SIDES][GATE_METRICS], total[GATE_SIDES][GATE_METRICS];
} gate_call;

typedef struct gate_calls {
  gate_call *items; /* the first stands above all others, and parents come before children */
  size_t count;
  bool has_side[GATE_SIDES];
} gate_calls;

/* Merges the functions of two results, either of which may be NULL. The caller frees the items. */
bool gate_calls_merge(const gate_result *before, const gate_result *now, gate_calls *out);

/* ---- suspects.c ---- */

/* A function whose cost has changed, over all its calls. */
typedef struct gate_suspect {
  const char *change; /* rose, appeared, fell or vanished; "takes" if only one side has functions */
  double cost[GATE_SIDES];
  const gate_call *call;    /* the one that changed most */
  const gate_call *through; /* its callee whose share of that change is the largest, or NULL */
  double through_change;
} gate_suspect;

typedef struct gate_suspects {
  gate_suspect *items; /* the largest rise first; the caller frees them */
  size_t count;
  gate_metric metric;
} gate_suspects;

bool gate_suspects_find(const gate_calls *calls, gate_metric metric, gate_suspects *out);

/* ---- compare.c ---- */

typedef struct gate_row {
  const char *name;
  const gate_result *before, *now; /* NULL for a new and for a vanished benchmark */
  double budget;                   /* the tighter of the two; infinite if there is none */
  const gate_tolerance *tolerance; /* its `text` is NULL for the default */
  double allowed[GATE_METRICS];    /* the highest counts within the tolerance */
  bool rose[GATE_METRICS], fell[GATE_METRICS]; /* by more than the tolerance */
  bool over_budget;
  bool gained; /* a count fell, and the other did not rise */
  bool failed;
  gate_calls calls;
  gate_suspects suspects[GATE_METRICS];
} gate_row;

typedef struct gate_comparison {
  const gate_options *options;
  const gate_results *baseline, *current;
  gate_row *rows;
  size_t count, failed;
} gate_comparison;

/* Free `out` after a failure too. */
bool gate_compare(const gate_results *baseline, const gate_results *current,
                  const gate_options *options, gate_comparison *out);
void gate_comparison_free(gate_comparison *comparison);
/* FAIL, ok, new, fell; and in an update, rose or gone. */
const char *gate_verdict(const gate_comparison *comparison, const gate_row *row);
/* The counter's name, or NULL. */
const char *gate_counter_of(const gate_results *results);

/* ---- notes.c ---- */

/* With `before` and `now`, `text` names a fact that differs between the two files. */
typedef struct gate_note {
  const char *text, *before, *now;
} gate_note;

typedef struct gate_notes {
  gate_note items[12];
  size_t count;
} gate_notes;

gate_notes gate_notes_of(const gate_comparison *comparison);

/* ---- The outputs: report.c, explain.c, json.c, html.c and update.c ---- */

void gate_report(FILE *to, const gate_comparison *comparison);
/* Says where the instructions of a row that failed went. */
void gate_explain(FILE *to, const gate_row *row, bool markdown);
bool gate_print_json(const gate_comparison *comparison);
bool gate_write_html(const gate_comparison *comparison);
bool gate_update(const gate_comparison *comparison);

/* save.c: replaces the file with the text, or leaves it as it was. */
bool gate_save(const char *path, const char *text);

#endif
