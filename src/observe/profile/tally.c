#include "observe/profile/tally.h"

#include <stdlib.h>
#include <string.h>

#include "observe/profile/clock.h"
#include "observe/profile/journal.h"
#include "observe/profile/track.h"
#include "sync/lock.h"
#include "sync/thread.h"

HK_THREAD_LOCAL hk_tally_local hk_tally;

static _Atomic(hk_track *) tracks;
static atomic_bool has_lost_thread;
static uint64_t forked_ns; /* 0 unless the process is the child of a fork */

/* Runs when the track's thread ends. The release pairs with the acquire in find_track. */
static void give_up_track(hk_thread_cleanup *cleanup) {
  hk_track *t = HK_CONTAINER(cleanup, hk_track, cleanup);
  if (hk_tally.track == t)
    hk_tally.track = NULL;
  atomic_store_explicit(&t->is_taken, false, memory_order_release);
}

static hk_track *find_track(void) {
  hk_track *t = atomic_load(&tracks);
  while (t && atomic_exchange_explicit(&t->is_taken, true, memory_order_acquire))
    t = t->next;
  if (t || !(t = calloc(1, sizeof *t)))
    return t;
  atomic_init(&t->is_taken, true);
  t->next = atomic_load(&tracks);
  while (!atomic_compare_exchange_weak(&tracks, &t->next, t))
    continue;
  return t;
}

/* The thread's track, which it takes at its first count. NULL if memory runs out. */
static hk_track *own_track(void) {
  if (hk_tally.track)
    return hk_tally.track;
  hk_track *t = find_track();
  if (!t)
    return NULL;
  if (!hk_thread_add_cleanup(&t->cleanup, give_up_track)) {
    give_up_track(&t->cleanup);
    return NULL;
  }
  t->thread = NULL;
  t->room = 0; /* the current block has the name of the track's last thread */
  t->next_room = HK_LEAST_BLOCK_SPANS;
  return hk_tally.track = t;
}

static HK_NOINLINE hk_track *begin_row(hk_row *row) {
  hk_track *t = own_track();
  if (t && !row->item && !row->is_lost) { /* only in the child of a fork */
    int cancel = hk_cancel_disable();
    hk_lock();
    hk_row_write(row);
    hk_unlock();
    hk_cancel_restore(cancel);
  }
  hk_row_items *p = t && row->item ? &t->rows[row->index] : NULL;
  if (p && !p->tally && (p->tally = hk_journal_add(HK_QUOTA_COUNTS, sizeof *p->tally))) {
    hk_journal_publish(&p->tally->head, HK_ITEM_TALLY, row->index);
    t->row_count = row->index < t->row_count ? t->row_count : row->index + 1U;
  }
  if (p && p->tally)
    return t;
  hk_journal_count_lost();
  return NULL;
}

/* This thread's track, with a tally for the row; NULL if there is no room. */
static hk_track *track_for(hk_row *row) {
  hk_track *t = hk_tally.track;
  return HK_LIKELY(t && t->rows[row->index].tally) ? t : begin_row(row);
}

void hk_tally_hit(hk_row *row) {
  hk_track *t = track_for(row);
  if (t)
    t->rows[row->index].tally->counts.hits++;
}

void hk_tally_failed_launch(hk_row *row) {
  hk_track *t = track_for(row);
  if (t)
    t->rows[row->index].tally->counts.failed_launches++;
}

/* ---- The thread's time ---- */

static HK_NOINLINE hk_thread_item *begin_thread(hk_track *t, uint64_t start_ns) {
  hk_thread_item *item = hk_journal_add(HK_QUOTA_THREADS, sizeof *item);
  t->thread = item ? item : &t->unkept;
  t->thread->first_ns = t->thread->last_ns = start_ns;
  if (item) {
    hk_thread_name_read(&item->thread);
    hk_journal_publish(&item->head, HK_ITEM_THREAD, 0);
  } else if (!atomic_exchange(&has_lost_thread, true)) {
    hk_journal_note("A process had too many threads, so the later ones have no split of their time "
                    "and no stalls. Their launches and calls are counted.");
  }
  return t->thread;
}

static HK_NOINLINE void keep_stall(hk_thread_item *item, uint64_t start_ns, uint64_t ns,
                                   uint16_t row, hk_activity activity) {
  hk_stall *least = item->stalls;
  for (hk_stall *stall = least + 1; stall < item->stalls + HK_THREAD_STALLS; stall++)
    least = stall->ns < least->ns ? stall : least;
  if (ns > least->ns)
    *least = (hk_stall){start_ns, ns, row, (uint16_t)activity};
}

/* Adds a call that spent `first_ns` on one activity, and then `second_ns` on another. A call may
 * hold others, as a launch holds a reload. Those have been added already, so only the time since
 * the last of them is added here. */
static hk_thread_item *add_time(hk_track *t, const hk_row *row, uint64_t start_ns,
                                hk_activity first, uint64_t first_ns, hk_activity second,
                                uint64_t second_ns) {
  hk_thread_item *item = HK_LIKELY(t->thread) ? t->thread : begin_thread(t, start_ns);
  uint64_t end_ns = start_ns + first_ns + second_ns;
  if (HK_UNLIKELY(start_ns < item->last_ns)) {
    uint64_t left = hk_clock_between(item->last_ns, end_ns);
    start_ns = item->last_ns;
    end_ns = start_ns + left;
    second_ns = second_ns < left ? second_ns : left;
    first_ns = left - second_ns;
  }
  item->last_ns = end_ns;
  item->ns[first] += first_ns;
  item->ns[second] += second_ns;
  if (HK_UNLIKELY(first_ns + second_ns >= HK_STALL_NS))
    keep_stall(item, start_ns, first_ns + second_ns, row->index,
               first_ns > second_ns ? first : second);
  return item;
}

static void add_launch_time(hk_track *t, const hk_row *row, const hk_span *span,
                            uint64_t launches) {
  add_time(t, row, span->start_ns, HK_LAUNCHING, span->own_ns, row->kind.activity, span->driver_ns)
      ->launches += launches;
  hk_track_note_launch(row);
}

void hk_tally_miss(const hk_row *row, hk_phase whole) {
  hk_track *t = whole.start_ns < forked_ns ? NULL : own_track();
  if (t)
    add_time(t, row, whole.start_ns, HK_COMPILING, 0, HK_COMPILING, whole.ns);
}

void hk_tally_queued(void) {
  hk_tally.has_queued = true;
}

bool hk_tally_take_queued(void) {
  bool is_news = hk_tally.has_queued && !hk_tally.has_told;
  hk_tally.has_told = true;
  return is_news;
}

/* ---- Spans ---- */

/* Each of a thread's blocks is larger than the last: a busy one then seldom asks for storage, and a
 * brief one wastes little. */
static HK_NOINLINE bool begin_block(hk_track *t) {
  size_t room = hk_journal_claim_spans(t->next_room);
  if (!room ||
      !(t->block = hk_journal_add(HK_QUOTA_SPANS, sizeof *t->block + room * sizeof(hk_span)))) {
    t->is_past_end = true;
    return false;
  }
  if (t->next_room < HK_MOST_BLOCK_SPANS)
    t->next_room *= 2;
  t->room = room;
  hk_thread_name_read(&t->block->thread);
  hk_journal_publish(&t->block->head, HK_ITEM_SPANS, 0);
  return true;
}

static bool has_room(hk_track *t) {
  return t->room || (!t->is_past_end && begin_block(t));
}

/* A row gets its histograms before its first span, as a disk that refuses a block may refuse them
 * too. */
static const hk_row_items *items_for_launch(hk_track *t, const hk_row *row) {
  hk_row_items *p = &t->rows[row->index];
  if (!p->times && (p->times = hk_journal_add(HK_QUOTA_COUNTS, sizeof *p->times)))
    hk_journal_publish(&p->times->head, HK_ITEM_TIMES, row->index);
  return p;
}

static void put_times(const hk_row_items *p, const hk_span *span) {
  if (p->times)
    hk_times_add(&p->times->times, span);
  else
    hk_journal_count_lost();
}

/* A launch's times go into a span while there is room, and otherwise into the histograms. */
static void put_one(hk_track *t, const hk_row_items *p, hk_span span) {
  if (t->room) {
    hk_track_put_span(t, span);
  } else {
    put_times(p, &span);
    p->tally->counts.dropped_spans++;
  }
  p->tally->counts.launches++;
}

void hk_tally_any_launch(hk_row *row, uint64_t start_ns, uint64_t driver_ns, uint32_t own_ns,
                         bool is_batched) {
  /* A host kernel that forks returns twice, and its launch is the parent's. */
  hk_track *t = start_ns < forked_ns ? NULL : track_for(row);
  if (!t)
    return;
  const hk_row_items *p = items_for_launch(t, row);
  const hk_span span = {start_ns, driver_ns, own_ns, row->index, {is_batched}};
  (void)has_room(t);
  put_one(t, p, span);
  add_launch_time(t, row, &span, 1);
  p->tally->counts.batched += is_batched;
}

bool hk_tally_graph(hk_row *first, hk_span span) {
  hk_track *t = track_for(first);
  if (t)
    add_launch_time(t, first, &span, span.batched);
  if (!t || !has_room(t))
    return false;
  span.row = first->index;
  hk_track_put_span(t, span);
  return true;
}

void hk_tally_node(hk_row *row, hk_span share, bool has_span) {
  hk_track *t = track_for(row);
  if (!t)
    return;
  const hk_row_items *p = items_for_launch(t, row);
  put_times(p, &share);
  hk_use_counts *counts = &p->tally->counts;
  counts->launches++;
  counts->batched++;
  counts->replayed++;
  counts->dropped_spans += !has_span;
}

static uint64_t waited_in(hk_activity activity, const hk_call *call, uint64_t ns) {
  if (activity == HK_COPYING && hk_tally.has_queued && call->bytes)
    return hk_clock_between(hk_copy_allowance_ns(call->bytes), ns);
  return activity == HK_WAITING ? ns : 0;
}

void hk_tally_call(hk_row *row, const hk_call *call) {
  hk_track *t = call->start_ns < forked_ns || !row->kind.is_call ? NULL : track_for(row);
  if (!t)
    return;
  hk_activity activity = row->kind.activity;
  uint64_t ns = hk_clock_between(call->start_ns, call->end_ns);
  uint64_t waited = waited_in(activity, call, ns);
  hk_span span = {.start_ns = call->start_ns, .driver_ns = ns, .row = row->index};
  if (hk_tally.has_queued && (activity == HK_WAITING || call->is_blocking || waited))
    span.traits |= HK_CALL_DRAINS;
  if (activity == HK_COPYING && call->bytes && call->bytes <= HK_SMALL_COPY_BYTES)
    span.traits |= HK_CALL_IS_SMALL;
  /* A copy that does not block may have been slow for another reason, so the work stays queued. */
  if (activity == HK_WAITING || call->is_blocking)
    hk_tally.has_queued = false;
  hk_tally.has_queued |= activity == HK_LAUNCHING;

  const hk_row_items *p = items_for_launch(t, row);
  (void)has_room(t);
  put_one(t, p, span);
  p->tally->counts.bytes += call->bytes;
  p->tally->counts.waited_ns += waited;
  add_time(t, row, call->start_ns, HK_WAITING, waited, activity, ns - waited)->launches +=
      activity == HK_LAUNCHING;
}

/* The threads that did not survive the fork may have left their tracks half updated, so those are
 * never used again. */
void hk_tallies_after_fork(void) {
  for (hk_track *any = atomic_load(&tracks); any; any = any->next)
    any->is_taken = true;
  forked_ns = hk_clock_now();
  has_lost_thread = false;
  hk_track *t = hk_tally.track;
  if (t) {
    memset(t->rows, 0, t->row_count * sizeof *t->rows);
    t->room = t->row_count = 0;
    t->thread = NULL;
    t->next_room = HK_LEAST_BLOCK_SPANS;
    t->is_past_end = false;
  }
}
