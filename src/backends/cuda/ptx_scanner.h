/* The tokens of PTX: a word, a string, or one other character. */
#ifndef HK_BACKENDS_CUDA_PTX_SCANNER_H
#define HK_BACKENDS_CUDA_PTX_SCANNER_H

#include <string.h>

#include "backends/cuda/image.h"

typedef struct hk_ptx_scanner {
  const char *at, *end;
  hk_cuda_span token; /* empty at the end */
} hk_ptx_scanner;

static inline bool hk_ptx_is_digit(char c) {
  return c >= '0' && c <= '9';
}

static inline bool hk_ptx_is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

static inline bool hk_ptx_comes_next(const hk_ptx_scanner *s, const char *text) {
  return (size_t)(s->end - s->at) >= strlen(text) && memcmp(s->at, text, strlen(text)) == 0;
}

static inline void hk_ptx_skip_past(hk_ptx_scanner *s, const char *text) {
  const char *found = memmem(s->at, (size_t)(s->end - s->at), text, strlen(text));
  s->at = found ? found + strlen(text) : s->end;
}

static inline void hk_ptx_skip_blanks(hk_ptx_scanner *s) {
  while (s->at < s->end) {
    if ((unsigned char)*s->at <= ' ') {
      s->at++;
    } else if (*s->at == '#' || hk_ptx_comes_next(s, "//")) {
      hk_ptx_skip_past(s, "\n");
    } else if (hk_ptx_comes_next(s, "/*")) {
      s->at += 2;
      hk_ptx_skip_past(s, "*/");
    } else {
      return;
    }
  }
}

/* A dot starts a new word, as in ".ptr.global". False at the end. */
static inline bool hk_ptx_advance(hk_ptx_scanner *s) {
  hk_ptx_skip_blanks(s);
  const char *start = s->at;
  char first = (char)(s->at < s->end ? *s->at++ : 0);
  if (first == '"')
    hk_ptx_skip_past(s, "\"");
  else if (first == '.' || hk_ptx_is_letter(first) || hk_ptx_is_digit(first))
    while (s->at < s->end && (hk_ptx_is_letter(*s->at) || hk_ptx_is_digit(*s->at)))
      s->at++;
  s->token = (hk_cuda_span){start, (size_t)(s->at - start)};
  return s->token.size != 0;
}

static inline bool hk_ptx_is(const hk_ptx_scanner *s, const char *word) {
  return s->token.size == strlen(word) && memcmp(s->token.data, word, s->token.size) == 0;
}

#endif
