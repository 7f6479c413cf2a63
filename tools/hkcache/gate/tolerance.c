#include "gate.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

/* Reads a number without a sign, and moves `text` past it. */
static bool parse_number(const char **text, double *out) {
  if (!isdigit((unsigned char)**text) && **text != '.')
    return false;
  char *end = NULL;
  *out = strtod(*text, &end);
  bool parsed = end != *text && isfinite(*out);
  *text = end;
  return parsed;
}

bool gate_tolerance_parse(const char *text, gate_tolerance *out) {
  *out = (gate_tolerance){.pattern = out->pattern, .text = text};
  double first = 0;
  if (!parse_number(&text, &first))
    return false;
  if (*text != '%') {
    out->instructions = first;
    return !*text;
  }
  out->percent = first;
  if (!*++text)
    return true;
  return *text++ == '+' && parse_number(&text, &out->instructions) && !*text;
}
