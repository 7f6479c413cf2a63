/* The same checksum as in wire.c, compiled for processors that have AVX2. It is twice as fast. */
#include "store/wire.h"

#ifdef __x86_64__

#include <immintrin.h>

#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_AVX2
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif
#include <xxhash.h>

void hk_checksum_with_avx2(const void *bytes, size_t size, hk_checksum *out) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes, size));
  memcpy(out->bytes, canonical.digest, sizeof out->bytes);
}

#ifdef __clang__
#pragma clang attribute pop
#endif

#endif
