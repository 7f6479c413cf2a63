/* A track holds the pointers to one thread's items in the journal. When the thread ends, the next
 * new thread takes the track over and counts on in the same items, so short-lived threads use no
 * more room.
 *
 * The usual hit and the usual launch are counted here, inline. A driver's launch pushes other code
 * and data out of the processor's first cache, so each call and each cache line costs time. */
#ifndef HK_OBSERVE_PROFILE_TRACK_H
#define HK_OBSERVE_PROFILE_TRACK_H

#include "observe/profile/tally.h"

typedef struct hk_row_items {
  hk_tally_item *tally;
  hk_times_item *times; /* only beside a tally */
} hk_row_items;

typedef struct hk_track {
  hk_thread_item *thread; /* NULL until the thread's first call */
  hk_spans_item *block;
  size_t room;      /* spans that `block` may still take */
  bool is_past_end; /* the journal has given its last block */
  atomic_bool is_taken;
  size_t next_room;
  size_t row_count; /* no row from this index on has been used */
  struct hk_track *next;
  hk_thread_cleanup cleanup;
  hk_thread_item unkept; /* stands in for `thread` once the journal has no room for more threads */
  hk_row_items rows[HK_MAX_ROWS];
} hk_track;

/* Returns false if the caller must use hk_tally_hit. */
static inline bool hk_track_try_hit(const hk_row *row) {
  hk_track *t = hk_tally.track;
  if (HK_UNLIKELY(!t || !t->rows[row->index].tally))
    return false;
  t->rows[row->index].tally->counts.hits++;
  return true;
}

/* A block's memory is new to this processor, and the driver's next atomic instruction would wait
 * for a store to it. So it is fetched a few spans ahead. */
static inline void hk_track_put_span(hk_track *t, hk_span span) {
  enum { AHEAD_BYTES = 256 };
  hk_spans_item *block = t->block;
  uint64_t count = block->count;
  t->room--;
  block->spans[count] = span;
  __atomic_store_n(&block->count, count + 1, __ATOMIC_RELEASE);
  __builtin_prefetch((const void *)((uintptr_t)&block->spans[count] + AHEAD_BYTES), 1);
}

/* Notes that the thread has launched, for the probes and for the estimate of a copy's wait. */
static inline void hk_track_note_launch(const hk_row *row) {
  hk_tally.has_queued |= row->kind.activity == HK_LAUNCHING;
  hk_tally.has_told = false;
}

/* Counts a launch that needs no new item, holds no other call and is no stall. Returns false for
 * any other. */
static inline __attribute__((always_inline)) bool hk_track_try_launch(const hk_row *row,
                                                                      hk_span span) {
  hk_track *t = hk_tally.track;
  if (HK_UNLIKELY(!t))
    return false;
  const hk_row_items items = t->rows[row->index];
  hk_thread_item *thread = t->thread;
  uint64_t ns = span.own_ns + span.driver_ns;
  if (HK_UNLIKELY(!items.times || !thread || span.start_ns < thread->last_ns || ns >= HK_STALL_NS))
    return false;
  hk_use_counts *counts = &items.tally->counts;
  if (HK_LIKELY(t->room)) {
    hk_track_put_span(t, span);
  } else if (HK_LIKELY(t->is_past_end)) {
    hk_times_add(&items.times->times, &span);
    counts->dropped_spans++;
  } else {
    return false;
  }
  counts->launches++;
  counts->batched += span.batched;
  thread->last_ns = span.start_ns + ns;
  thread->launches++;
  thread->ns[HK_LAUNCHING] += span.own_ns;
  thread->ns[row->kind.activity] += span.driver_ns;
  hk_track_note_launch(row);
  return true;
}

/* The caller must not hold the lock. */
static inline __attribute__((always_inline)) void hk_tally_launch(hk_row *row, uint64_t start_ns,
                                                                  uint64_t driver_ns,
                                                                  uint32_t own_ns,
                                                                  bool is_batched) {
  if (!hk_track_try_launch(row, (hk_span){start_ns, driver_ns, own_ns, row->index, {is_batched}}))
    hk_tally_any_launch(row, start_ns, driver_ns, own_ns, is_batched);
}

#endif
