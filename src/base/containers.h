/* An intrusive circular list, and arrays that grow. */
#ifndef HK_BASE_CONTAINERS_H
#define HK_BASE_CONTAINERS_H

#include <stdbool.h>
#include <stddef.h>

/* A list's head is a link that belongs to no element. */
typedef struct hk_list {
  struct hk_list *next, *prev;
} hk_list;

#define HK_LIST_INIT(head)                                                                         \
  { &(head), &(head) }

/* The body may remove `link`. */
#define HK_LIST_FOR_EACH(link, head)                                                               \
  for (hk_list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);             \
       (link) = link##_next, link##_next = (link)->next)

static inline void hk_list_init(hk_list *head) {
  head->next = head->prev = head;
}

static inline bool hk_list_is_empty(const hk_list *head) {
  return head->next == head;
}

static inline void hk_list_append(hk_list *head, hk_list *link) {
  link->next = head;
  link->prev = head->prev;
  head->prev->next = link;
  head->prev = link;
}

/* Leaves `link` an empty list, so removing it again does nothing. */
static inline void hk_list_remove(hk_list *link) {
  link->prev->next = link->next;
  link->next->prev = link->prev;
  hk_list_init(link);
}

/* ---- Arrays ---- */

/* As calloc, for the small blocks of a disk hit. glibc's calloc passes over the thread's cache of
 * blocks before version 2.41, and so takes five times as long. */
void *hk_zeroed(size_t count, size_t item_size);

/* Makes room for items[count]. The array must be NULL or have been allocated by this macro. If
 * memory runs out it returns false, and leaves the array as it was. */
#define hk_array_grow(items, count) hk_array_make_room(&(items), (count), sizeof *(items))

bool hk_array_make_room(void *array_pointer, size_t count, size_t item_size);

#endif
