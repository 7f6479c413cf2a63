/* What the stored formats share: little-endian numbers, and a frame of magic, version, body and
 * checksum. Every version keeps the frame, so a later format can be told from damage. */
#ifndef HK_STORE_WIRE_H
#define HK_STORE_WIRE_H

#include <endian.h>

#include "base/digest.h"
#include "base/file.h"

/* XXH3, because BLAKE2b would take half the time of a disk hit. It finds damage, but does not show
 * who wrote the bytes. */
typedef struct hk_checksum {
  unsigned char bytes[16];
} hk_checksum;

hk_checksum hk_checksum_of(const void *bytes, size_t size);
/* Only on x86-64, and only for hk_checksum_of. */
void hk_checksum_with_avx2(const void *bytes, size_t size, hk_checksum *out);

enum {
  HK_FORMAT_VERSION = 1,
  HK_MAGIC_BYTES = 8,
  HK_FRAME_HEAD = HK_MAGIC_BYTES + 4,
  HK_FRAME_BYTES = HK_FRAME_HEAD + sizeof(hk_checksum)
};

static inline uint32_t hk_wire_get32(const void *at) {
  uint32_t number;
  memcpy(&number, at, sizeof number);
  return le32toh(number);
}

static inline uint64_t hk_wire_get64(const void *at) {
  uint64_t number;
  memcpy(&number, at, sizeof number);
  return le64toh(number);
}

static inline void hk_wire_set32(void *at, uint32_t number) {
  number = htole32(number);
  memcpy(at, &number, sizeof number);
}

static inline void hk_wire_set64(void *at, uint64_t number) {
  number = htole64(number);
  memcpy(at, &number, sizeof number);
}

void hk_wire_put32(hk_text *out, uint32_t number);
void hk_wire_put64(hk_text *out, uint64_t number);

/* The body is appended between these two. `start` is the size that `out` had before the first. */
void hk_frame_begin(hk_text *out, const char *magic);
hk_status hk_frame_end(hk_text *out, size_t start);
/* HK_ERROR_IO for damage, HK_ERROR_UNAVAILABLE for a later version. `what` is for messages. */
hk_status hk_frame_check(const void *bytes, size_t size, const char *magic, const char *what);

/* A random number, for temporary files' names and leases' tokens. It differs between threads,
 * processes and machines. */
uint64_t hk_wire_nonce(void);

#endif
