/* Memory for the objects that a lookup takes by pointer: definitions and targets.
 *
 * Each lies 8 bytes past a multiple of 16. Any two of them therefore have bit 3 in common, and the
 * hit path learns that neither is NULL from a single `test`. */
#ifndef HK_MODULE_TAGGED_H
#define HK_MODULE_TAGGED_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/containers.h"

#define HK_TAGGED_OFFSET 8

_Static_assert(alignof(max_align_t) >= 16, "malloc must align to 16 bytes");

/* Zeroed; NULL if out of memory. */
static inline void *hk_tagged_alloc(size_t size) {
  char *block = hk_zeroed(1, HK_TAGGED_OFFSET + size);
  return block ? block + HK_TAGGED_OFFSET : NULL;
}

/* A call site chooses a slot by the low bits of a target's address. */
#define HK_TAGGED_SPREAD 4096

/* The same, for an object that is never freed. Objects with consecutive numbers lie at different
 * addresses modulo HK_TAGGED_SPREAD, and at the same ones in every run. */
static inline void *hk_tagged_alloc_spread(size_t size, uint64_t number) {
  char *block = calloc(1, HK_TAGGED_SPREAD + size);
  uintptr_t wanted = number * 16 + HK_TAGGED_OFFSET;
  return block ? block + (wanted - (uintptr_t)block) % HK_TAGGED_SPREAD : NULL;
}

static inline void hk_tagged_free(void *object) {
  if (object)
    free((char *)object - HK_TAGGED_OFFSET);
}

static inline bool hk_tagged_both(const void *a, const void *b) {
  return ((uintptr_t)a & (uintptr_t)b) != 0;
}

#endif
