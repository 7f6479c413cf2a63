#include "escape.h"

#include <ctype.h>
#include <string.h>

#include "base/escape.h"

size_t escape_for_terminal(FILE *to, const char *text) {
  size_t characters = 0;
  while (*text) {
    hk_shown shown = hk_show_next(&text);
    characters += shown.characters;
    if (to)
      fputs(shown.text, to);
  }
  return characters;
}

void escape_lines(FILE *to, const char *indent, const char *text) {
  for (; *text; text += *text == '\n') {
    fputs(indent, to);
    while (*text && *text != '\n') {
      if (*text == '\t')
        fputc(*text++, to);
      else
        fputs(hk_show_next(&text).text, to);
    }
    fputc('\n', to);
  }
}

void escape_for_markdown(FILE *to, const char *text) {
  if (*text && !strpbrk(text, "`|<>&")) {
    fputc('`', to);
    escape_for_terminal(to, text);
    fputc('`', to);
    return;
  }
  /* A backtick would end the span and a bar the cell. Entities mean nothing to any dialect. */
  fputs("<code>", to);
  while (*text) {
    hk_shown shown = hk_show_next(&text);
    for (const char *c = shown.text; *c; c++)
      fprintf(to, ispunct((unsigned char)*c) ? "&#%d;" : "%c", *c);
  }
  fputs("</code>", to);
}

void escape_for_html(FILE *to, const char *text) {
  while (*text) {
    if (strchr("<>&\"'", *text))
      fprintf(to, "&#%d;", *text++);
    else
      fputs(hk_show_next(&text).text, to);
  }
}
