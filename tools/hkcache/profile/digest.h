/* A digest is a profile reduced to sentences and tables of bounded size. The text report and the
 * HTML page each lay it out. No string in it is escaped yet. */
#ifndef HK_COMMAND_PROFILE_DIGEST_H
#define HK_COMMAND_PROFILE_DIGEST_H

#include "findings.h"

enum { DIGEST_COLUMNS = 10, DIGEST_TABLES = 6 };

typedef struct digest_column {
  const char *group, *name; /* a heading of two lines; neighbours may share the first */
  bool is_words;            /* rather than a number */
} digest_column;

typedef struct digest_line {
  hk_strings cells; /* the first names the kernel, and may be long */
  hk_strings notes; /* what no column holds */
} digest_line;

typedef struct digest_table {
  const char *title;
  const digest_column *columns;
  digest_line *lines;
  size_t column_count, line_count, left_out;
} digest_table;

/* The findings of one kind. They are in the order of their joint savings. */
typedef struct digest_advice {
  const finding_kind *kind;
  hk_strings messages;
  size_t left_out;
  uint64_t saving_ns;
} digest_advice;

typedef struct digest {
  hk_text headline;
  hk_strings topics, facts; /* in pairs */
  hk_strings warnings;
  digest_advice *advice;
  size_t advice_count;
  digest_table tables[DIGEST_TABLES];
} digest;

/* A table has at most `most` lines. False if memory runs out; the caller frees `out` even then. */
bool digest_make(const profile *p, size_t most, digest *out);
bool digest_make_tables(const profile *p, size_t most, digest_table *out);
/* Appends the sentence that says what bounds the run. It needs `p->main`. */
void digest_verdict(const profile *p, hk_text *out);
/* "waiting for the device" */
const char *digest_part_words(size_t part);
/* Appends a kernel's name. One that is too long loses its namespaces and parameters first. */
void digest_kernel_name(const char *name, size_t most, hk_text *out);
/* Lays a table out for a terminal. */
void digest_print_table(FILE *to, const digest_table *table);
void digest_free(digest *d);

/* The kernel, its target if there are several, and its flags. The caller frees it; NULL if memory
 * runs out. */
char *digest_label(const profile *p, const profile_row *row);
/* Appends "2 compiler, 1 disk". */
void digest_tiers(const hk_miss_counts *counts, hk_text *out);
/* Moves the text to the list. */
void digest_take(hk_strings *list, hk_text *text);

#endif
