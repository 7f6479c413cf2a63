/* One reading of bytes as text, so that a name means the same in every output. */
#ifndef HK_BASE_UTF8_H
#define HK_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Decodes the character at `text`, which ends in a NUL, and returns its length. A byte that starts
 * no valid UTF-8 sequence is read as Latin-1. */
static inline size_t hk_utf8_decode(const char *text, uint32_t *out) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  *out = bytes[0];
  if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
    return 1;

  size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
  uint32_t code = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80)
      return 1;
    code = code << 6 | (bytes[i] & 0x3fU);
  }
  if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
    return 1;
  *out = code;
  return length;
}

/* Writes one to four bytes, and returns how many. */
static inline size_t hk_utf8_encode(uint32_t code, char *out) {
  static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
  size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = length - 1; i > 0; i--, code >>= 6)
    out[i] = (char)(0x80 | (code & 0x3f));
  out[0] = (char)(lead[length] | code);
  return length;
}

#endif
