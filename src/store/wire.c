#include "store/wire.h"

#include <stdatomic.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"

hk_checksum hk_checksum_of(const void *bytes, size_t size) {
  hk_checksum checksum;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    hk_checksum_with_avx2(bytes, size, &checksum);
    return checksum;
  }
#endif
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes, size));
  memcpy(checksum.bytes, canonical.digest, sizeof checksum.bytes);
  return checksum;
}

void hk_wire_put32(hk_text *out, uint32_t number) {
  number = htole32(number);
  hk_text_append(out, &number, sizeof number);
}

void hk_wire_put64(hk_text *out, uint64_t number) {
  number = htole64(number);
  hk_text_append(out, &number, sizeof number);
}

void hk_frame_begin(hk_text *out, const char *magic) {
  hk_text_append(out, magic, HK_MAGIC_BYTES);
  hk_wire_put32(out, HK_FORMAT_VERSION);
}

hk_status hk_frame_end(hk_text *out, size_t start) {
  if (!out->failed) {
    hk_checksum checksum = hk_checksum_of(out->data + start, out->size - start);
    hk_text_append(out, &checksum, sizeof checksum);
  }
  return out->failed ? hk_fail_memory() : HK_OK;
}

hk_status hk_frame_check(const void *bytes, size_t size, const char *magic, const char *what) {
  const char *frame = bytes;
  if (size < HK_FRAME_BYTES)
    return hk_fail(HK_ERROR_IO, "the %s is damaged: it has only %zu bytes", what, size);
  if (memcmp(frame, magic, HK_MAGIC_BYTES) != 0)
    return hk_fail(HK_ERROR_IO, "the %s is damaged, or not hkcache's: it begins wrongly", what);
  size_t covered = size - sizeof(hk_checksum);
  hk_checksum checksum = hk_checksum_of(frame, covered);
  if (memcmp(&checksum, frame + covered, sizeof checksum) != 0)
    return hk_fail(HK_ERROR_IO, "the %s is damaged: its checksum does not match", what);
  uint32_t version = hk_wire_get32(frame + HK_MAGIC_BYTES);
  if (version == 0)
    return hk_fail(HK_ERROR_IO, "the %s is damaged: its format is 0", what);
  if (version > HK_FORMAT_VERSION)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "the %s has format %u, and this release reads up to %d; upgrade hkcache", what,
                   version, HK_FORMAT_VERSION);
  return HK_OK;
}

uint64_t hk_wire_nonce(void) {
  uint64_t nonce;
  if (getrandom(&nonce, sizeof nonce, GRND_NONBLOCK) == sizeof nonce)
    return nonce;
  /* Some sandboxes refuse that call. A clash costs only one write, as creation is exclusive. */
  static atomic_uint count;
  struct timespec now = {0};
  clock_gettime(CLOCK_REALTIME, &now);
  return ((uint64_t)getpid() << 42) ^ ((uint64_t)atomic_fetch_add(&count, 1) << 30) ^
         (uint64_t)now.tv_nsec;
}
