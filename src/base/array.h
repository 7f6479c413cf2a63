/* Arrays that grow. */
#ifndef HK_BASE_ARRAY_H
#define HK_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

/* Makes room for items[count], in an array that only this has allocated. False, with the
 * array as it was, if memory runs out. */
#define hk_array_grow(items, count) hk_array_make_room(&(items), (count), sizeof *(items))

bool hk_array_make_room(void *array_pointer, size_t count, size_t item_size);

#endif
