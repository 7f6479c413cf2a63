#include "base/containers.h"

#include <stdlib.h>
#include <string.h>

void *hk_zeroed(size_t count, size_t item_size) {
  enum { LARGEST_CACHED = 1024 };
  size_t size;
  if (__builtin_mul_overflow(count, item_size, &size) || size > LARGEST_CACHED)
    return calloc(count, item_size);
  void *block = malloc(size);
  if (block)
    explicit_bzero(block, size); /* the compiler would turn a memset back into calloc */
  return block;
}

/* A power of two. Most arrays are shorter, and so need only one allocation. */
enum { FIRST_ROOM = 8 };

/* The capacity doubles whenever the count reaches a power of two, so callers need not store it. */
bool hk_array_make_room(void *array_pointer, size_t count, size_t item_size) {
  void *items;
  memcpy(&items, array_pointer, sizeof items);
  if (items && (count < FIRST_ROOM || (count & (count - 1))))
    return true;
  if (!(items = reallocarray(items, count ? 2 * count : FIRST_ROOM, item_size)))
    return false;
  memcpy(array_pointer, &items, sizeof items);
  return true;
}
