/* A profile counts by rows. A row is a kernel's name, a target and a list of flags. Definitions
 * with the same name share one, so a program that keeps making and releasing kernels does not fill
 * the journal. Rows are never freed. */
#ifndef HK_OBSERVE_PROFILE_ROWS_H
#define HK_OBSERVE_PROFILE_ROWS_H

#include <stdatomic.h>

#include "base/text.h"
#include "observe/profile/journal_format.h"

typedef struct hk_row {
  uint16_t index;
  hk_row_kind kind;
  uint32_t flag_count;
  hk_text names;               /* as in hk_row_item */
  _Atomic(hk_row_item *) item; /* NULL until needed, and again in the child of a fork */
  atomic_bool is_lost;         /* the journal had no room for it */
  hk_device_item *device;      /* guarded by the lock */
} hk_row;

typedef struct hk_row_key {
  const char *kernel, *backend, *target;
  const char *const *flags;
  size_t flag_count;
  hk_row_kind kind;
} hk_row_key;

/* Finds or makes the row. Past HK_MAX_ROWS, or without memory, it gives the row "(others)", whose
 * index is 0. */
hk_row *hk_row_get(const hk_row_key *key);
/* The same for a call of one of hkcache's own functions. */
hk_row *hk_row_of_call(const char *function, hk_activity activity);
/* Puts the row into the journal, unless it is there. NULL if the journal has no room. */
hk_row_item *hk_row_write(hk_row *row);
void hk_row_add_device_time(hk_row *row, uint64_t ns);
void hk_rows_after_fork(void);

#endif
