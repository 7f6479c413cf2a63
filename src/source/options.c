/* Callers may intern before every launch, so this is a hit path too. The flags are always compared
 * by value. Their addresses, or else their last bytes, only suggest which list to compare with. */
#include "source/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "source/flag_match.h"
#include "sync/lock.h"
#include "sync/table.h"
#include "sync/thread.h"

enum { BY_ADDRESSES = 64, BY_ENDINGS = 256 };

typedef struct interned {
  size_t hash, count;
  const hk_options *options;
  const uint32_t *lengths;
  const char **flags;
  size_t short_count; /* `count` if all the flags are short, and otherwise 0 */
  uint64_t bits[];    /* of each short flag; see hk_flag_bits */
} interned;

typedef struct flag_list {
  const char *const *flags;
  const uint32_t *lengths;
  size_t count, hash;
} flag_list;

static size_t hash_of(const void *node) {
  return ((const interned *)node)->hash;
}

static size_t options_of(const void *node) {
  return (uintptr_t)((const interned *)node)->options;
}

/* Outgrown arrays of buckets are never freed, so readers need no read section. Together they are
 * smaller than the current array. */
static void keep(hk_buckets *buckets) {
  static hk_retired *kept;
  buckets->link = (hk_retired){kept, buckets};
  kept = &buckets->link;
}

static hk_table by_flags = HK_TABLE_INIT(hash_of, keep, 4);
static hk_table by_options = HK_TABLE_INIT(options_of, keep, 2);

static bool has_options(const void *node, const void *options) {
  return options_of(node) == (uintptr_t)options;
}

static const interned *find_options(const hk_options *options) {
  return hk_table_find(&by_options, (uintptr_t)options, has_options, options);
}

hk_status hk_options_flags(const hk_options *options, const char *const **out_flags,
                           size_t *out_count) {
  const interned *known = options ? find_options(options) : NULL;
  *out_flags = known ? known->flags : NULL;
  *out_count = known ? known->count : 0;
  if (options && !known)
    return hk_fail(HK_ERROR_INVALID, "the options are not from hk_options_intern; pass its result");
  return HK_OK;
}

static inline bool matches(const void *node, const void *key) {
  const interned *known = node;
  const flag_list *list = key;
  if (known->hash != list->hash || known->count != list->count)
    return false;
  for (size_t i = 0; i < list->count; i++)
    if (known->lengths[i] != list->lengths[i] ||
        !hk_bytes_equal(known->flags[i], list->flags[i], list->lengths[i]))
      return false;
  return true;
}

static interned *copy(const flag_list *list) {
  size_t count = list->count, size = sizeof(interned) + (size_t)2 * HK_FLAG_BLOCK;
  for (size_t i = 0; i < count; i++)
    size += sizeof(uint64_t) + sizeof(char *) + sizeof(uint32_t) + list->lengths[i] + 1;
  interned *fresh = calloc(1, size);
  if (!fresh)
    return NULL;
  fresh->hash = list->hash;
  fresh->count = fresh->short_count = count;
  fresh->flags = (const char **)&fresh->bits[count];
  fresh->lengths = memcpy(&fresh->flags[count], list->lengths, count * sizeof(uint32_t));
  char *text = (char *)&fresh->lengths[count] + HK_FLAG_BLOCK;
  for (size_t i = 0; i < count; i++) {
    fresh->flags[i] = memcpy(text, list->flags[i], list->lengths[i] + 1);
    if (list->lengths[i] < HK_SHORT_FLAG_BYTES)
      fresh->bits[i] = hk_flag_bits(list->lengths[i]);
    else
      fresh->short_count = 0;
    text += list->lengths[i] + 1;
  }
  uintptr_t bits = list->hash;
  while (!bits || find_options((const hk_options *)bits))
    bits++;
  fresh->options = (const hk_options *)bits;
  return fresh;
}

/* A list cannot be taken out of a table again, so both get room before it goes into either. */
static HK_COLD const interned *add(flag_list list) {
  hk_lock();
  interned *known = hk_table_find(&by_flags, list.hash, matches, &list);
  if (!known && !hk_table_reserve(&by_options) && !hk_table_reserve(&by_flags)) {
    known = copy(&list);
    if (known) {
      (void)hk_table_insert(&by_options, known);
      (void)hk_table_insert(&by_flags, known);
    } else {
      (void)hk_fail_memory();
    }
  }
  hk_unlock();
  return known;
}

static HK_COLD hk_status fail_flag(const char *flag, size_t index) {
  if (flag && *flag)
    return hk_fail(HK_ERROR_LIMIT, "flag %zu is longer than the limit of %d bytes", index + 1,
                   HK_MAX_FLAG_BYTES);
  return hk_fail(HK_ERROR_INVALID, "flag %zu is %s; leave it out of the list and the count",
                 index + 1, flag ? "empty" : "NULL");
}

/* ---- The lists that one thread interned last ---- */

typedef struct recent_lists {
  const interned *by_addresses[BY_ADDRESSES], *by_endings[BY_ENDINGS];
  uintptr_t addresses[BY_ADDRESSES];
  /* The list that was last found by its endings, and that again if it was so twice running. A
   * loop that builds the same flags anew then needs no hash. */
  const interned *last, *repeated;
  hk_thread_cleanup cleanup;
} recent_lists;

static const interned none;
static HK_THREAD_LOCAL recent_lists *own_recent;

static void free_recent(hk_thread_cleanup *cleanup) {
  recent_lists *lists = HK_CONTAINER(cleanup, recent_lists, cleanup);
  if (own_recent == lists)
    own_recent = NULL;
  free(lists);
}

/* Running out of memory here costs only time. */
static HK_NOINLINE void make_recent(void) {
  recent_lists *lists = calloc(1, sizeof *lists);
  if (!lists || !hk_thread_add_cleanup(&lists->cleanup, free_recent)) {
    free(lists);
    return;
  }
  for (size_t i = 0; i < BY_ENDINGS; i++)
    lists->by_addresses[i % BY_ADDRESSES] = lists->by_endings[i] = &none;
  lists->repeated = &none;
  own_recent = lists;
}

/* ---- Interning: by addresses, by endings, and then in the table ---- */

/* The two items get the result. They may be NULL. */
static HK_NOINLINE hk_status intern_by_value(const char *const *flags, size_t count,
                                             const hk_options **out, const interned **by_addresses,
                                             const interned **by_endings) {
  *out = NULL;
  uint32_t lengths[count];
  uint64_t hash = 0;
  for (size_t i = 0; i < count; i++) {
    size_t length = flags[i] ? strlen(flags[i]) : 0;
    if (HK_UNLIKELY(length == 0 || length > HK_MAX_FLAG_BYTES))
      return fail_flag(flags[i], i);
    lengths[i] = (uint32_t)length;
    hash = hk_hash_bytes(hash, flags[i], length);
  }
  const flag_list list = {flags, lengths, count, hk_hash_finish(hash)};
  const interned *known = hk_table_find(&by_flags, list.hash, matches, &list);
  if (HK_UNLIKELY(!known) && !(known = add(list)))
    return HK_ERROR_NO_MEMORY;
  if (by_endings) {
    *by_addresses = *by_endings = known;
    own_recent->repeated = &none;
  } else if (!own_recent) {
    make_recent();
  }
  *out = known->options;
  return HK_OK;
}

static inline __attribute__((always_inline)) bool
are_short_flags_of(const interned *known, const char *const *flags, size_t count) {
  if (HK_UNLIKELY(known->short_count != count))
    return false;
  const char **expected = known->flags;
  do {
    if (HK_UNLIKELY(!flags[count - 1] ||
                    !hk_flag_equals(flags[count - 1], expected[count - 1], known->bits[count - 1])))
      return false;
  } while (--count);
  return true;
}

/* Lists of one program mostly differ in the values of their macros, with which flags end. */
static HK_NOINLINE hk_status intern_by_endings(const char *const *flags, size_t count,
                                               const hk_options **out,
                                               const interned **by_addresses) {
  uint32_t hash = 0;
  size_t i = count;
  do {
    const char *flag = flags[i - 1];
    if (HK_UNLIKELY(!flag))
      return intern_by_value(flags, count, out, NULL, NULL);
    size_t length = hk_flag_length(flag);
    uint32_t ending;
    if (HK_LIKELY(length >= sizeof ending))
      memcpy(&ending, flag + length - sizeof ending, sizeof ending);
    else
      ending = (unsigned char)flag[length - (length != 0)];
    hash = __builtin_bswap32((hash + ending) * 0x9e3779b1U);
  } while (--i);
  const interned **item = &own_recent->by_endings[hash % BY_ENDINGS], *known = *item;
  if (HK_UNLIKELY(!are_short_flags_of(known, flags, count)))
    return intern_by_value(flags, count, out, by_addresses, item);
  own_recent->repeated = known == own_recent->last ? known : &none;
  *by_addresses = own_recent->last = known;
  *out = known->options;
  return HK_OK;
}

/* For a list with a long flag, such as a path. */
static HK_NOINLINE hk_status intern_if_equal(const char *const *flags, size_t count,
                                             const hk_options **out,
                                             const interned **by_addresses) {
  const interned *known = *by_addresses;
  for (size_t i = count; i--;)
    if (HK_UNLIKELY(!flags[i] || strcmp(flags[i], known->flags[i]) != 0))
      return intern_by_endings(flags, count, out, by_addresses);
  *out = known->options;
  return HK_OK;
}

static HK_COLD hk_status intern_unusual(size_t count, const hk_options **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_options_intern: `out` is NULL");
  *out = NULL;
  if (count > HK_MAX_FLAGS)
    return hk_fail(HK_ERROR_LIMIT, "%zu flags are more than the limit of %d", count, HK_MAX_FLAGS);
  if (count)
    return hk_fail(HK_ERROR_INVALID, "hk_options_intern: `flags` is NULL, but `count` is %zu",
                   count);
  return HK_OK;
}

hk_status hk_options_intern(const char *const *flags, size_t count, const hk_options **out) {
  if (HK_UNLIKELY(!flags || !out || count - 1 >= HK_MAX_FLAGS))
    return intern_unusual(count, out);
  recent_lists *lists = own_recent;
  if (HK_UNLIKELY(!lists))
    return intern_by_value(flags, count, out, NULL, NULL);
  /* Only the address bits within a page choose the item, because those are the same in every run.
   */
  uintptr_t addresses = (uintptr_t)flags[0] * 4 + (uintptr_t)flags[count - 1];
  size_t index = (addresses ^ addresses >> 6) % BY_ADDRESSES;
  const interned **item = &lists->by_addresses[index];
  if (HK_UNLIKELY(lists->addresses[index] != addresses)) {
    lists->addresses[index] = addresses;
    *item = lists->repeated;
  }
  const interned *known = *item;
  if (HK_LIKELY(are_short_flags_of(known, flags, count))) {
    *out = known->options;
    return HK_OK;
  }
  if (known->count == count && !known->short_count)
    return intern_if_equal(flags, count, out, item);
  return intern_by_endings(flags, count, out, item);
}
