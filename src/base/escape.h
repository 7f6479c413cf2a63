/* Names and paths from outside, written so that they stay text. Invalid UTF-8 is read as Latin-1.
 */
#ifndef HK_BASE_ESCAPE_H
#define HK_BASE_ESCAPE_H

#include "base/text.h"

typedef struct hk_shown {
  char text[16];
  size_t characters;
} hk_shown;

/* The next character for a terminal; moves `text` past it. Control and text-direction characters
 * become \x1b or \u202e. */
hk_shown hk_show_next(const char **text);
/* Appends all of `text` so. */
void hk_text_show(hk_text *out, const char *text);
/* Appends a JSON string in UTF-8, with control and text-direction characters escaped. */
void hk_text_json(hk_text *out, const char *text);

#endif
