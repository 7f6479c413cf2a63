/* Measuring and comparing short flags without a call, which would cost more than the work.
 *
 * On x86-64 a flag is read in aligned blocks, and only in those that hold one of its bytes. Such a
 * read cannot fault, and Valgrind accepts it. No result depends on the block's other bytes. */
#ifndef HK_SOURCE_FLAG_MATCH_H
#define HK_SOURCE_FLAG_MATCH_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/attributes.h"

enum { HK_FLAG_BLOCK = 16, HK_SHORT_FLAG_BYTES = 64 - HK_FLAG_BLOCK };

/* A known flag has at most HK_SHORT_FLAG_BYTES with its NUL, and comes with this bit for each of
 * them. HK_FLAG_BLOCK bytes before and after it must be readable too. */
static inline uint64_t hk_flag_bits(size_t length) {
  return (UINT64_C(2) << length) - 1;
}

#ifdef __x86_64__

#include <emmintrin.h>

/* Sanitizers do not see into assembly. They would report the bytes of the block that are not the
 * flag's. The result has a bit for each byte of the block that equals its byte of `other`. */
static inline __attribute__((always_inline)) unsigned hk_block_equals(uintptr_t block,
                                                                      __m128i other) {
  __asm__("pcmpeqb %1, %0" : "+x"(other) : "m"(*(const __m128i *)block));
  return (unsigned)_mm_movemask_epi8(other);
}

static inline __attribute__((always_inline)) size_t hk_flag_length(const char *flag) {
  uintptr_t start = (uintptr_t)flag, block = start & -(uintptr_t)HK_FLAG_BLOCK;
  unsigned nuls = hk_block_equals(block, _mm_setzero_si128()) >> (start % HK_FLAG_BLOCK);
  if (HK_LIKELY(nuls))
    return (unsigned)__builtin_ctz(nuls);
  do
    nuls = hk_block_equals(block += HK_FLAG_BLOCK, _mm_setzero_si128());
  while (!nuls);
  return block - start + (unsigned)__builtin_ctz(nuls);
}

/* A further block is read only if the flag has matched so far, and so has not ended. */
static inline __attribute__((always_inline)) bool hk_flag_equals(const char *flag,
                                                                 const char *known, uint64_t bits) {
  uintptr_t offset = (uintptr_t)flag % HK_FLAG_BLOCK, block = (uintptr_t)flag - offset;
  uintptr_t distance = (uintptr_t)known - (uintptr_t)flag;
  uint64_t bytes = bits << offset;
  uint16_t differing =
      (uint16_t)(bytes &
                 ~hk_block_equals(block, _mm_loadu_si128((const void *)(block + distance))));
  while (HK_LIKELY(!differing) && HK_UNLIKELY(bytes >>= HK_FLAG_BLOCK)) {
    block += HK_FLAG_BLOCK;
    __m128i expected = _mm_loadu_si128((const void *)(block + distance));
    differing = (uint16_t)(bytes & ~hk_block_equals(block, expected));
  }
  return !differing;
}

#else

static inline size_t hk_flag_length(const char *flag) {
  return strlen(flag);
}

static inline bool hk_flag_equals(const char *flag, const char *known, uint64_t bits) {
  (void)bits;
  return strcmp(flag, known) == 0;
}

#endif

#endif
