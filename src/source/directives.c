#include "source/directives.h"

#include <stdlib.h>
#include <string.h>

#include "base/containers.h"
#include "base/error.h"

/* ---- Line ends and spliced lines ---- */

/* Past the line end at `at`, or NULL if there is none. */
static const char *past_line_end(const char *at, const char *end) {
  if (at == end || (*at != '\n' && *at != '\r'))
    return NULL;
  return at + (at[0] == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1);
}

/* Copies the text with LF line ends and backslash-continued lines joined. A NUL becomes a space,
 * and the copy ends in a NUL. */
static void join_lines(const char *at, const char *end, char *out) {
  if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
    at += 3;
  /* Most text has no CR and no NUL, and can be copied from one backslash to the next. */
  bool is_plain = !memchr(at, '\r', (size_t)(end - at)) && !memchr(at, 0, (size_t)(end - at));
  while (at < end) {
    if (is_plain && *at != '\\') {
      const char *stop = memchr(at, '\\', (size_t)(end - at));
      size_t size = (size_t)((stop ? stop : end) - at);
      out = mempcpy(out, at, size);
      at += size;
      continue;
    }
    char c = *at;
    const char *spliced = c == '\\' ? past_line_end(at + 1, end) : NULL;
    if (!spliced)
      *out++ = (char)(c == '\r' ? '\n' : c ? c : ' ');
    at = spliced ? spliced : c == '\r' ? past_line_end(at, end) : at + 1;
  }
  *out = '\0';
}

/* ---- Tokens ---- */

typedef struct word {
  const char *start;
  size_t size;
} word;

static bool is_blank(char c) {
  return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

static bool is_word_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || (c & 0x80);
}

static word word_at(const char *at) {
  word found = {at, 0};
  while (is_word_byte(at[found.size]))
    found.size++;
  return found;
}

/* `choices` is like " a b c ". */
static bool is_one_of(word w, const char *choices) {
  for (const char *at = choices + 1; *at;) {
    size_t size = strcspn(at, " ");
    if (size == w.size && memcmp(at, w.start, size) == 0)
      return true;
    at += size + 1;
  }
  return false;
}

/* Skips blanks and comments, but not the end of the line. */
static const char *skip_space(const char *at) {
  for (;;) {
    while (is_blank(*at))
      at++;
    if (at[0] != '/' || (at[1] != '*' && at[1] != '/'))
      return at;
    if (at[1] == '/')
      return at + strcspn(at, "\n");
    const char *close = strstr(at + 2, "*/");
    at = close ? close + 2 : at + strlen(at);
  }
}

/* Skips a string or character literal. An unclosed one ends with its line, as it does for
 * compilers. */
static const char *skip_literal(const char *at) {
  char quote = *at++;
  while (*at && *at != '\n' && *at != quote)
    at += at[0] == '\\' && at[1] && at[1] != '\n' ? 2 : 1;
  return at + (*at == quote);
}

/* ---- Lines ---- */

typedef struct parser {
  hk_directives *out;
  bool failed;
} parser;

bool hk_directives_add(hk_directives *directives, hk_inclusion how, const char *name, size_t size) {
  char *copy = hk_array_grow(directives->items, directives->count) ? strndup(name, size) : NULL;
  if (copy)
    directives->items[directives->count++] = (hk_directive){how, copy};
  directives->has_quoted |= how == HK_INCLUSION_QUOTED;
  directives->has_next |= how == HK_INCLUSION_NEXT;
  return copy;
}

static void add(parser *p, hk_inclusion how, const char *name, size_t size) {
  p->failed |= !hk_directives_add(p->out, how, name, size);
}

/* Takes "name" or <name>, if one is at `at`, and returns what follows. */
static const char *take_name(parser *p, const char *at, bool next) {
  if (*at != '"' && *at != '<') {
    p->out->has_computed = true;
    return at;
  }
  size_t size = strcspn(at + 1, *at == '"' ? "\"\n" : ">\n");
  const char *close = at + 1 + size;
  if (*close == '\n' || !*close)
    return close;
  /* In the main file, #include_next is a plain include. */
  if (size && (!next || *at == '"'))
    add(p, *at == '"' ? HK_INCLUSION_QUOTED : HK_INCLUSION_ANGLED, at + 1, size);
  if (size && next)
    add(p, HK_INCLUSION_NEXT, at + 1, size);
  return close + 1;
}

/* The third letter rules out most words, which matters in headers where all begin with "_". */
static const char *take_word(parser *p, const char *at, bool in_directive) {
  word w = word_at(at);
  const char *after = at + w.size;
  if (*at != '_' || w.size < 7 || !strchr("DThr", at[2]))
    return after;
  p->out->uses_time |= is_one_of(w, " __DATE__ __TIME__ __TIMESTAMP__ ");
  const char *open = skip_space(after);
  if (*open != '(')
    return after;
  const char *argument = skip_space(open + 1);
  p->out->has_once |= is_one_of(w, " _Pragma ") && strncmp(argument, "\"once", 5) == 0;
  if (in_directive && is_one_of(w, " __has_include __has_include_next "))
    return take_name(p, argument, is_one_of(w, " __has_include_next "));
  return after;
}

/* `at` follows the '#'. */
static const char *take_directive(parser *p, const char *at) {
  word name = word_at(skip_space(at));
  at = skip_space(name.start + name.size);
  /* Most directives are conditions and definitions, which need no comparisons. */
  if (name.size < strlen("import") || (*name.start != 'i' && *name.start != 'p'))
    return at;
  p->out->has_once |= is_one_of(name, " pragma ") && is_one_of(word_at(at), " once ");
  p->out->has_import |= is_one_of(name, " import ");
  if (is_one_of(name, " include include_next import "))
    return take_name(p, at, is_one_of(name, " include_next "));
  return at;
}

static const char *take_line(parser *p, const char *at) {
  at = skip_space(at);
  bool is_directive = *at == '#';
  if (is_directive)
    at = take_directive(p, at + 1);
  while (*(at = skip_space(at)) && *at != '\n') {
    if (*at == '"' || *at == '\'')
      at = skip_literal(at);
    else
      at = is_word_byte(*at) ? take_word(p, at, is_directive) : at + 1;
  }
  return at + (*at == '\n');
}

hk_status hk_directives_parse(const char *text, size_t size, hk_directives *out) {
  char *joined = hk_zeroed(size + 1, 1);
  if (!joined)
    return hk_fail_memory();
  join_lines(text, text + size, joined);
  parser p = {.out = out};
  for (const char *at = joined; *at && !p.failed;)
    at = take_line(&p, at);
  free(joined);
  return p.failed ? hk_fail_memory() : HK_OK;
}

void hk_directives_free(hk_directives *directives) {
  for (size_t i = 0; i < directives->count; i++)
    free(directives->items[i].name);
  free(directives->items);
  *directives = (hk_directives){0};
}

/* ---- Following names through macros ---- */

static bool is_among(word w, const hk_strings *names) {
  for (size_t i = 0; i < names->count; i++)
    if (strncmp(names->items[i], w.start, w.size) == 0 && !names->items[i][w.size])
      return true;
  return false;
}

static bool word_ends_with(word w, const char *suffix) {
  size_t size = strlen(suffix);
  return w.size >= size && memcmp(w.start + w.size - size, suffix, size) == 0;
}

/* Whether the word is a whole argument after the first. `before` is the last sign before it. */
static bool is_later_argument(word w, char before) {
  char after = *skip_space(w.start + w.size);
  return before == ',' && (after == ',' || after == ')');
}

/* Searches the rest of a line, and returns its end. A pragma makes no code, and the C library's
 * functions for a failed assert take a path only to print it. */
static const char *trace_tokens(const char *at, const hk_strings *names, hk_name_uses *out) {
  size_t depth = 0, assert_depth = 0, pragma_depth = 0; /* in parentheses; 0 outside such a call */
  char before = 0;
  while (*(at = skip_space(at)) && *at != '\n') {
    word w = word_at(at);
    if (w.size && is_among(w, names)) {
      bool is_printed = assert_depth && depth == assert_depth && is_later_argument(w, before);
      out->anywhere = true;
      out->in_code |= !is_printed && !pragma_depth;
    } else if (w.size && *skip_space(at + w.size) == '(') {
      if (strncmp(at, "__assert", 8) == 0)
        assert_depth = depth + 1;
      else if (!pragma_depth && (word_ends_with(w, "_Pragma") || word_ends_with(w, "_PRAGMA")))
        pragma_depth = depth + 1;
    } else if (*at == '(') {
      depth++;
    } else if (*at == ')' && depth) {
      assert_depth = assert_depth == depth ? 0 : assert_depth;
      pragma_depth = pragma_depth == depth ? 0 : pragma_depth;
      depth--;
    }
    before = *at;
    at = w.size ? at + w.size : *at == '"' || *at == '\'' ? skip_literal(at) : at + 1;
  }
  return at;
}

static const char *trace_line(const char *at, hk_strings *names, hk_name_uses *out) {
  at = skip_space(at);
  if (*at != '#')
    return trace_tokens(at, names, out);
  word directive = word_at(skip_space(at + 1));
  at = skip_space(directive.start + directive.size);
  word macro = is_one_of(directive, " define ") ? word_at(at) : (word){at, 0};
  hk_name_uses body = {0};
  at = trace_tokens(at + macro.size, names, &body);
  out->anywhere |= body.anywhere;
  if (macro.size && body.in_code && !is_among(macro, names))
    hk_strings_take(names, strndup(macro.start, macro.size));
  return at;
}

hk_status hk_names_trace(const char *text, size_t size, hk_strings *names, hk_name_uses *out) {
  char *joined = malloc(size + 1);
  if (!joined)
    return hk_fail_memory();
  join_lines(text, text + size, joined);
  bool has_name = false;
  for (size_t i = 0; i < names->count && !has_name; i++)
    has_name = strstr(joined, names->items[i]);
  for (const char *at = joined; has_name && *at; at += *at == '\n')
    at = trace_line(at, names, out);
  free(joined);
  return names->failed ? hk_fail_memory() : HK_OK;
}
