/* Picking values out of S3's replies. Their elements hold plain text in which '<' is always
 * escaped, so a search for a tag is enough, and no entity is ever defined or fetched. */
#include "store/s3/s3.h"

#include <stdio.h>
#include <stdlib.h>

/* The length of the entity at `text`; 0 if it is none, or stands for more than ASCII. */
static size_t read_entity(const char *text, char *out) {
  static const char *const named[] = {"&&amp;", "<&lt;", ">&gt;", "\"&quot;", "'&apos;"};
  for (size_t i = 0; i < HK_LENGTH(named); i++) {
    if (hk_starts_with(text, named[i] + 1)) {
      *out = *named[i];
      return strlen(named[i] + 1);
    }
  }
  if (!hk_starts_with(text, "&#"))
    return 0;
  char *end;
  bool is_hex = text[2] == 'x';
  unsigned long code = strtoul(text + 2 + is_hex, &end, is_hex ? 16 : 10);
  if (*end != ';' || !code || code > 0x7f)
    return 0;
  *out = (char)code;
  return (size_t)(end + 1 - text);
}

bool hk_xml_next(const char **at, const char *name, hk_text *out) {
  char tag[64];
  snprintf(tag, sizeof tag, "<%s>", name);
  hk_text_truncate(out, 0);
  const char *text = strstr(*at, tag);
  if (!text)
    return false;
  for (text += strlen(tag); *text && *text != '<';) {
    char letter = *text;
    size_t length = letter == '&' ? read_entity(text, &letter) : 0;
    hk_text_append(out, &letter, 1);
    text += length ? length : 1;
  }
  *at = text;
  return hk_starts_with(text, "</");
}
