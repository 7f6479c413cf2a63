/* Sizes, times and lists, as people read them. */
#ifndef HK_COMMAND_SPELL_H
#define HK_COMMAND_SPELL_H

#include <stdint.h>

#include "base/strings.h"
#include "base/text.h"

typedef struct spelled {
  char text[48];
} spelled;

/* "312 B", "15.2 KiB" */
spelled spell_size(uint64_t bytes);
/* "2026-03-01 14:05", in local time */
spelled spell_time(int64_t seconds);
/* "85 ns", "1.25 us", "310 ms" */
spelled spell_duration(uint64_t ns);
/* "1 entry", "2 entries" */
spelled spell_count(uint64_t count, const char *one, const char *many);

static inline spelled spell_entries(uint64_t count) {
  return spell_count(count, "entry", "entries");
}

/* Appends the words with spaces between them, quoted where a shell would need it. */
void spell_words(const hk_strings *words, hk_text *out);
/* Appends at most `most` characters of the text, and then "..." if there are more. */
void spell_clipped(const char *text, size_t most, hk_text *out);

#endif
