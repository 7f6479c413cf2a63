#include "observe/profile/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "observe/profile/journal.h"
#include "sync/lock.h"
#include "sync/table.h"

/* A profile has no use for more of a name or a flag, and all rows stay in memory. */
#define MAX_NAME_BYTES 4096
#define CALL_ROWS 256
#define MAX_ALL_BYTES ((size_t)32 << 20)

typedef struct listed_row {
  hk_row row;
  hk_digest digest;
  struct listed_row *older;
} listed_row;

static size_t hash_of(const void *node) {
  return hk_digest_hash(&((const listed_row *)node)->digest);
}

static bool matches(const void *node, const void *key) {
  return hk_table_is_node(node) && hk_digest_equal(&((const listed_row *)node)->digest, key);
}

static char other_names[] = "(others)\0\0";
static listed_row others = {.row.names = {.data = other_names, .size = sizeof other_names}},
                  *newest = &others;
static hk_table table = HK_TABLE_INIT(hash_of, NULL, 2);
static size_t all_bytes;

static void put_name(hk_text *names, const char *name) {
  hk_text_append(names, name, strnlen(name, MAX_NAME_BYTES));
  hk_text_append(names, "", 1);
}

static listed_row *add(const hk_row_key *key, const hk_digest *digest) {
  /* A call must never be counted among the launches of "(others)", and few functions have rows. */
  bool has_room = key->kind.is_call
                      ? table.count + 1 < HK_MAX_ROWS
                      : table.count + 1 + CALL_ROWS < HK_MAX_ROWS && all_bytes < MAX_ALL_BYTES;
  listed_row *fresh = has_room ? calloc(1, sizeof *fresh) : NULL;
  if (!fresh)
    return &others;
  fresh->digest = *digest;
  fresh->row.index = (uint16_t)(table.count + 1);
  fresh->row.kind = key->kind;
  fresh->row.flag_count = (uint32_t)key->flag_count;
  hk_text *names = &fresh->row.names;
  put_name(names, key->kernel);
  put_name(names, key->backend);
  put_name(names, key->target);
  for (size_t i = 0; i < key->flag_count; i++)
    put_name(names, key->flags[i]);
  hk_failure *before = hk_failure_capture();
  bool failed = names->failed || hk_table_insert(&table, fresh);
  hk_failure_restore(before);
  if (failed) {
    hk_text_free(names);
    free(fresh);
    return &others;
  }
  all_bytes += names->capacity;
  fresh->older = newest;
  return newest = fresh;
}

hk_row *hk_row_get(const hk_row_key *key) {
  HK_ASSERT_LOCKED();
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_string(&hasher, key->kernel);
  hk_hasher_string(&hasher, key->target);
  hk_hasher_strings(&hasher, key->flags, key->flag_count);
  hk_digest digest = hk_hasher_end(&hasher);
  listed_row *found = hk_table_find(&table, hk_digest_hash(&digest), matches, &digest);
  hk_row *row = &(found ? found : add(key, &digest))->row;
  hk_row_write(row); /* now, so that a hit need not take the lock for it */
  return row;
}

hk_row *hk_row_of_call(const char *function, hk_activity activity) {
  HK_ASSERT_LOCKED();
  return hk_row_get(&(hk_row_key){.kernel = function,
                                  .backend = "hkcache",
                                  .target = "",
                                  .kind = {.activity = activity, .is_call = true}});
}

hk_row_item *hk_row_write(hk_row *row) {
  HK_ASSERT_LOCKED();
  if (row->item)
    return row->item;
  hk_row_item *item =
      hk_journal_ready() ? hk_journal_add(HK_QUOTA_COUNTS, sizeof *item + row->names.size) : NULL;
  row->is_lost = !item;
  if (item) {
    item->flag_count = row->flag_count;
    item->kind = row->kind;
    memcpy(item->names, row->names.data, row->names.size);
    hk_journal_publish(&item->head, HK_ITEM_ROW, row->index);
  }
  row->item = item;
  return item;
}

void hk_row_add_device_time(hk_row *row, uint64_t ns) {
  HK_ASSERT_LOCKED();
  if (!row->device && hk_row_write(row) &&
      (row->device = hk_journal_add(HK_QUOTA_COUNTS, sizeof *row->device)))
    hk_journal_publish(&row->device->head, HK_ITEM_DEVICE, row->index);
  if (row->device)
    hk_histogram_add(&row->device->times, ns);
}

void hk_rows_after_fork(void) {
  HK_ASSERT_LOCKED();
  for (listed_row *listed = newest; listed; listed = listed->older) {
    listed->row.item = NULL;
    listed->row.is_lost = false;
    listed->row.device = NULL;
  }
}
