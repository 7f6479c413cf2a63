#include "compile/directives.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"

/* Where compilers, or the flags of one, read the same bytes differently. A file that has such a
 * spot is read in every way, as one reading may hide an include in a comment or a string. */
enum {
  TRIGRAPHS = 1,
  STRICT_SPLICES = 2, /* a backslash that blanks follow joins no lines */
  NO_RAW_STRINGS = 4,
  NO_SEPARATORS = 8, /* the quote in 1'000 opens a literal */
  RAW_MESSAGES = 16, /* no comment starts in #warning or #error */
  READINGS = 32
};

typedef struct reading {
  unsigned chosen, met;
} reading;

static bool reads_as(reading *r, unsigned choice) {
  r->met |= choice;
  return r->chosen & choice;
}

/* ---- The first phases of translation: line ends, trigraphs and spliced lines ---- */

static bool is_blank(char c) {
  return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

static char trigraph_at(const char *at, const char *end) {
  static const char thirds[] = "=/'()!<>-", meanings[] = "#\\^[]|{}~";
  const char *third =
      end - at >= 3 && at[0] == '?' && at[1] == '?' && at[2] ? strchr(thirds, at[2]) : NULL;
  return (char)(third ? meanings[third - thirds] : '\0');
}

/* Past the line end at `at`, or NULL if there is none. */
static const char *past_line_end(const char *at, const char *end) {
  if (at == end || (*at != '\n' && *at != '\r'))
    return NULL;
  return at + (at[0] == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1);
}

/* The result holds no NUL, and ends in one. */
static void join_lines(const char *at, const char *end, reading *r, char *out) {
  if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
    at += 3;
  while (at < end) {
    char c = *at, meaning = trigraph_at(at, end);
    if (meaning && !reads_as(r, TRIGRAPHS))
      meaning = '\0';
    const char *next = at + (meaning ? 3 : 1);
    if (meaning)
      c = meaning;
    if (c == '\\') {
      const char *after = next;
      while (after < end && is_blank(*after))
        after++;
      const char *line = past_line_end(after, end);
      if (line && (after == next || !reads_as(r, STRICT_SPLICES))) {
        at = line;
        continue;
      }
    }
    *out++ = (char)(c == '\r' ? '\n' : c ? c : ' ');
    at = c == '\r' ? past_line_end(at, end) : next;
  }
  *out = '\0';
}

/* ---- Tokens ---- */

typedef struct word {
  const char *start;
  size_t size;
} word;

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_word_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' ||
         (c & 0x80);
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
    if (w.start && size == w.size && memcmp(at, w.start, size) == 0)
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

/* One that is left open ends with its line, as it does for compilers. */
static const char *skip_literal(const char *at) {
  char quote = *at++;
  while (*at && *at != '\n' && *at != quote)
    at += at[0] == '\\' && at[1] && at[1] != '\n' ? 2 : 1;
  return at + (*at == quote);
}

/* `at` is the quote of R"tag(...)tag". */
static const char *skip_raw_literal(const char *at) {
  char close[20] = ")";
  size_t size = 0;
  while (size < 16 && at[1 + size] && !strchr("( )\\\n", at[1 + size]))
    size++;
  if (at[1 + size] != '(')
    return skip_literal(at);
  memcpy(close + 1, at + 1, size);
  close[size + 1] = '"';
  const char *end = strstr(at + size + 2, close);
  return end ? end + size + 2 : at + strlen(at);
}

static const char *skip_number(const char *at, reading *r) {
  while (is_word_byte(*at) || *at == '.' ||
         (*at == '\'' && is_word_byte(at[1]) && !reads_as(r, NO_SEPARATORS)))
    at++;
  return at;
}

/* ---- Lines ---- */

typedef struct parser {
  hk_directives *out;
  reading *reading;
  size_t repeated; /* how many of the items this reading has found again, in their order */
  bool failed;
  const char *line;
  bool in_directive;
  word macro;     /* the name that this line defines, or an empty word */
  word parameter; /* that macro's first */
  word previous;  /* the word before the current one */
} parser;

static void note_computed(parser *p) {
  if (p->out->computed)
    return;
  const char *line = skip_space(p->line);
  size_t size = strcspn(line, "\n");
  p->failed |= !(p->out->computed = strndup(line, size < 100 ? size : 100));
}

static void add(parser *p, hk_inclusion how, const char *name, size_t size) {
  hk_directives *out = p->out;
  hk_directive *items = out->items;
  const hk_directive *known = p->repeated < out->count ? &items[p->repeated] : NULL;
  if (known && known->how == how && !strncmp(known->name, name, size) && !known->name[size]) {
    p->repeated++;
    return;
  }
  char *copy = hk_array_grow(out->items, out->count) ? strndup(name, size) : NULL;
  if (copy)
    out->items[out->count++] = (hk_directive){how, copy};
  p->repeated += copy && !known;
  p->failed |= !copy;
  out->has_quoted |= how == HK_INCLUSION_QUOTED;
  out->has_next |= how == HK_INCLUSION_NEXT;
}

/* Takes "name" or <name>, and returns what follows; NULL if `at` is neither. */
static const char *take_name(parser *p, const char *at, bool next) {
  if (*at != '"' && *at != '<')
    return NULL;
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

static bool holds_text(word w, const char *text) {
  size_t size = strlen(text);
  for (size_t i = 0; i + size <= w.size; i++) {
    size_t same = 0;
    while (same < size && (w.start[i + same] | 0x20) == (text[same] | 0x20))
      same++;
    if (same == size)
      return true;
  }
  return false;
}

static bool is_sole_argument(const parser *p, const char *argument) {
  word w = word_at(argument);
  return w.size && w.size == p->parameter.size && !memcmp(w.start, p->parameter.start, w.size) &&
         *skip_space(argument + w.size) == ')';
}

/* Libraries wrap __has_include in macros such as LIB_HAS_INCLUDE(x). A wrapper that has those words
 * in its name, and passes its argument on as it is, is followed like the operator itself; any other
 * makes the include computed. */
static const char *take_test(parser *p, word w) {
  const char *after = w.start + w.size, *open = skip_space(after);
  bool next = holds_text(w, "next");
  bool in_wrapper = holds_text(p->macro, "has_include") && (!next || holds_text(p->macro, "next"));
  if (*open != '(') {
    bool is_operator = is_one_of(w, " __has_include __has_include_next ");
    if ((p->macro.size || is_operator) && !in_wrapper && !is_one_of(p->previous, " defined "))
      note_computed(p);
    return after;
  }
  const char *argument = skip_space(open + 1);
  const char *end = take_name(p, argument, next);
  /* In a macro, a quoted name is sought beside whichever file uses the macro, and a parameter may
   * be part of an angled one. */
  if (end ? (*argument == '"' && p->macro.size) || p->parameter.start
          : !in_wrapper || !is_sole_argument(p, argument))
    note_computed(p);
  return end ? end : after;
}

static const char *take_word(parser *p, const char *at) {
  word w = word_at(at);
  const char *after = at + w.size;
  if (*after == '"' && is_one_of(w, " R LR uR UR u8R ") && !reads_as(p->reading, NO_RAW_STRINGS))
    after = skip_raw_literal(after);
  else if (p->in_directive && holds_text(w, "has_include"))
    after = take_test(p, w);
  else if (w.size > 2 && at[0] == '_' && at[1] == '_') {
    p->out->uses_time |= is_one_of(w, " __DATE__ __TIME__ __TIMESTAMP__ ");
    p->out->uses_paths |= is_one_of(
        w, " __FILE__ __BASE_FILE__ __FILE_NAME__ __builtin_FILE __builtin_source_location ");
    if (is_one_of(w, " __has_embed ") && *skip_space(after) == '(')
      note_computed(p);
  }
  p->previous = w;
  return after;
}

/* Inline assembly can read files too, and _Pragma takes a string. */
static void check_literal(parser *p, const char *start, const char *end) {
  word text = {start, (size_t)(end - start)};
  if (holds_text(text, ".incbin") || holds_text(text, ".include ") ||
      holds_text(text, ".include\\"))
    note_computed(p);
  p->out->has_once |= is_one_of(p->previous, " _Pragma ") && holds_text(text, "once");
}

/* `at` follows the '#'. */
static const char *take_directive(parser *p, const char *at) {
  word name = word_at(skip_space(at));
  at = skip_space(name.start + name.size);
  p->in_directive = is_one_of(name, " if elif define ");
  if (is_one_of(name, " define ")) {
    p->macro = word_at(at);
    at += p->macro.size;
    if (*at == '(')
      p->parameter = word_at(skip_space(at + 1));
    return at;
  }
  if (is_one_of(name, " warning error ")) {
    const char *message = name.start + name.size;
    size_t size = strcspn(message, "\n");
    return memmem(message, size, "/*", 2) && reads_as(p->reading, RAW_MESSAGES) ? message + size
                                                                                : at;
  }
  p->out->has_once |= is_one_of(name, " pragma ") && is_one_of(word_at(at), " once ");
  p->out->has_import |= is_one_of(name, " import ");
  if (is_one_of(name, " include include_next import ")) {
    const char *end = take_name(p, at, is_one_of(name, " include_next "));
    if (end)
      return end;
    note_computed(p);
  } else if (is_one_of(name, " embed ")) {
    note_computed(p); /* it has a search path of its own */
  }
  return at;
}

static const char *take_line(parser *p, const char *at) {
  *p = (parser){.out = p->out,
                .reading = p->reading,
                .repeated = p->repeated,
                .failed = p->failed,
                .line = at};
  at = skip_space(at);
  if (at[0] == '#' || (at[0] == '%' && at[1] == ':'))
    at = take_directive(p, at + (at[0] == '#' ? 1 : 2));
  while (*(at = skip_space(at)) && *at != '\n') {
    const char *start = at;
    if (*at == '"' || *at == '\'')
      at = skip_literal(at);
    else if (is_digit(*at))
      at = skip_number(at, p->reading);
    else
      at = is_word_byte(*at) ? take_word(p, at) : at + 1;
    if (at[-1] == '"')
      check_literal(p, start, at);
  }
  return at + (*at == '\n');
}

typedef unsigned char lanes __attribute__((vector_size(16)));

enum { WINDOW = sizeof(lanes) + 2 };

/* Whether "inc", "onc", "imp", "emb", "??", "__" before one of "bdft", a backslash or a byte order
 * mark starts at one of the first 16 of these bytes. Case is ignored. */
static bool has_clue(const char window[WINDOW]) {
  lanes x, y, z;
  memcpy(&x, window, sizeof x);
  memcpy(&y, window + 1, sizeof y);
  memcpy(&z, window + 2, sizeof z);
  lanes a = x | 0x20, b = y | 0x20, c = z | 0x20;
  lanes found =
      (lanes)((x == '\\') | (x >= 0xfe) | (((a == 'i') | (a == 'o')) & (b == 'n') & (c == 'c')) |
              ((a == 'i') & (b == 'm') & (c == 'p')) | ((a == 'e') & (b == 'm') & (c == 'b')) |
              ((x == '?') & (y == '?')) |
              ((x == '_') & (y == '_') & ((c == 'b') | (c == 'd') | (c == 'f') | (c == 't'))));
  uint64_t halves[2];
  memcpy(halves, &found, sizeof halves);
  return halves[0] | halves[1];
}

/* False only for text that lacks every word sought above, and all means of spelling one otherwise.
 * Many kernels are such, and each of their disk hits pays for reading them. */
static bool may_hold_anything(const char *text, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(lanes)) {
    char padded[WINDOW] = {0};
    if (has_clue(size - at >= WINDOW ? text + at : memcpy(padded, text + at, size - at)))
      return true;
  }
  return false;
}

hk_status hk_directives_parse(const char *text, size_t size, hk_directives *out) {
  if (!may_hold_anything(text, size))
    return HK_OK;
  char *joined = calloc(size + 1, 1);
  reading r = {0};
  parser p = {.out = out, .reading = &r, .failed = !joined};
  if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
    p.line = "text in UTF-16"; /* which NVRTC may read, and this does not */
    note_computed(&p);
  }
  /* One reading may meet a choice that those before it did not, so the search starts over. */
  for (uint32_t done = 0; r.chosen < READINGS && !p.failed;) {
    if (r.chosen & ~r.met || done >> r.chosen & 1) {
      r.chosen++;
      continue;
    }
    done |= UINT32_C(1) << r.chosen;
    p.repeated = 0;
    join_lines(text, text + size, &r, joined);
    for (const char *at = joined; *at && !p.failed;)
      at = take_line(&p, at);
    r.chosen = 0;
  }
  free(joined);
  return p.failed ? hk_fail_memory() : HK_OK;
}

void hk_directives_free(hk_directives *directives) {
  for (size_t i = 0; i < directives->count; i++)
    free(directives->items[i].name);
  free(directives->items);
  free(directives->computed);
  *directives = (hk_directives){0};
}
