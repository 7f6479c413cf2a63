/* Sorts each process's events, spans and times by thread, and lists the stalls. */
#include <string.h>

#include "base/containers.h"
#include "profile.h"

/* Events, blocks of spans and thread items all begin like this. */
typedef struct thread_part {
  hk_item_head head;
  hk_thread_name thread;
} thread_part;

_Static_assert(offsetof(hk_event_item, thread) == offsetof(thread_part, thread) &&
                   offsetof(hk_spans_item, thread) == offsetof(thread_part, thread) &&
                   offsetof(hk_thread_item, thread) == offsetof(thread_part, thread),
               "one comparison sorts all three");

static uint64_t thread_id(const void *item) {
  uint64_t id;
  memcpy(&id, (const char *)item + offsetof(thread_part, thread.id), sizeof id);
  return id;
}

/* By thread, and then as in the journal. */
static int by_thread(const void *left, const void *right) {
  const void *a, *b;
  memcpy(&a, left, sizeof a);
  memcpy(&b, right, sizeof b);
  int order = PROFILE_ORDER(thread_id(a), thread_id(b));
  return order ? order : PROFILE_ORDER((uintptr_t)a, (uintptr_t)b);
}

static int by_start(const void *left, const void *right) {
  return PROFILE_ORDER(((const hk_span *)left)->start_ns, ((const hk_span *)right)->start_ns);
}

static bool gather_spans(profile_thread *t, const hk_spans_item *const *blocks, size_t count) {
  size_t all = 0;
  for (size_t i = 0; i < count; i++)
    all += blocks[i]->count;
  if (!(t->spans = calloc(all + 1, sizeof *t->spans)))
    return false;
  for (size_t i = 0; i < count; t->span_count += blocks[i++]->count)
    memcpy(t->spans + t->span_count, blocks[i]->spans, blocks[i]->count * sizeof(hk_span));
  for (size_t i = 1; i < all; i++) {
    if (t->spans[i].start_ns < t->spans[i - 1].start_ns) {
      qsort(t->spans, all, sizeof *t->spans, by_start);
      break;
    }
  }
  return true;
}

/* A thread has an item in each of its process's journals. Their calls lie between each other's. */
static void add_times(profile_thread *t, const hk_thread_item *const *items, size_t count) {
  uint64_t last_ns = 0, inside = 0;
  for (size_t i = 0; i < count; i++) {
    t->first_ns = !i || items[i]->first_ns < t->first_ns ? items[i]->first_ns : t->first_ns;
    last_ns = items[i]->last_ns > last_ns ? items[i]->last_ns : last_ns;
    t->time.launches += items[i]->launches;
    for (size_t j = 0; j < HK_ACTIVITIES; j++) {
      t->time.ns[j] += items[i]->ns[j];
      inside += items[i]->ns[j];
    }
  }
  /* The calls can exceed it only where a host kernel calls a driver, or a journal was read in the
   * middle of an update. */
  t->time.wall_ns = last_ns - t->first_ns > inside ? last_ns - t->first_ns : inside;
  t->time.ns[PROFILE_OWN_WORK] = t->time.wall_ns - inside;
}

static bool split_process(profile *p, hk_recording *r) {
  PROFILE_SORT(r->events, r->event_count, by_thread);
  PROFILE_SORT(r->blocks, r->block_count, by_thread);
  PROFILE_SORT(r->threads, r->thread_count, by_thread);
  size_t event = 0, block = 0, item = 0;
  while (event < r->event_count || block < r->block_count || item < r->thread_count) {
    if (!hk_array_grow(p->threads, p->thread_count))
      return false;
    profile_thread *t = &p->threads[p->thread_count++];
    *t = (profile_thread){.process = r};
    uint64_t id = event < r->event_count ? r->events[event]->thread.id : UINT64_MAX;
    if (block < r->block_count && r->blocks[block]->thread.id < id)
      id = r->blocks[block]->thread.id;
    if (item < r->thread_count && r->threads[item]->thread.id < id)
      id = r->threads[item]->thread.id;
    size_t first_block = block, first_item = item;
    for (; item < r->thread_count && r->threads[item]->thread.id == id; item++)
      t->name = &r->threads[item]->thread;
    for (; event < r->event_count && r->events[event]->thread.id == id; event++) {
      t->events = t->event_count++ ? t->events : &r->events[event];
      t->name = &r->events[event]->thread;
    }
    for (; block < r->block_count && r->blocks[block]->thread.id == id; block++)
      t->name = &r->blocks[block]->thread;
    if (item > first_item)
      add_times(t, &r->threads[first_item], item - first_item);
    if (block > first_block && !gather_spans(t, &r->blocks[first_block], block - first_block))
      return false;
  }
  return true;
}

static bool add_stalls(profile *p, const hk_recording *r) {
  for (size_t i = 0; i < r->thread_count; i++) {
    const hk_thread_item *item = r->threads[i];
    for (const hk_stall *stall = item->stalls; stall < item->stalls + HK_THREAD_STALLS; stall++) {
      if (!stall->ns)
        continue;
      if (!hk_array_grow(p->stalls, p->stall_count))
        return false;
      p->stalls[p->stall_count++] =
          (profile_stall){stall->start_ns, stall->ns,
                          stall->activity, r,
                          &item->thread,   profile_row_of(p, r, stall->row)};
    }
  }
  return true;
}

/* The longest times between two of a thread's calls. It needs all of their spans. */
static bool add_pauses(profile *p, const profile_thread *t) {
  enum { PAUSES = 3, PAUSE_NS = 10000000 };
  profile_stall longest[PAUSES] = {0};
  uint64_t idle_ns = t->first_ns;
  for (size_t span = 0, event = 0; span < t->span_count;) {
    const hk_span *s = &t->spans[span];
    const hk_event_item *e = event < t->event_count ? t->events[event] : NULL;
    bool is_event = e && e->whole.start_ns < s->start_ns;
    uint64_t start_ns = is_event ? e->whole.start_ns : s->start_ns;
    uint64_t end_ns = is_event ? start_ns + e->whole.ns : profile_span_end(s);
    profile_stall *least = longest;
    for (size_t i = 1; i < PAUSES; i++)
      least = longest[i].ns < least->ns ? &longest[i] : least;
    if (start_ns > idle_ns && start_ns - idle_ns > least->ns)
      *least = (profile_stall){
          idle_ns,          start_ns - idle_ns,
          PROFILE_OWN_WORK, t->process,
          t->name,          profile_row_of(p, t->process, is_event ? e->head.row : s->row)};
    idle_ns = end_ns > idle_ns ? end_ns : idle_ns;
    event += is_event;
    span += !is_event;
  }
  for (size_t i = 0; i < PAUSES; i++) {
    if (longest[i].ns < PAUSE_NS)
      continue;
    if (!hk_array_grow(p->stalls, p->stall_count))
      return false;
    p->stalls[p->stall_count++] = longest[i];
  }
  return true;
}

static int by_length(const void *left, const void *right) {
  const profile_stall *a = left, *b = right;
  return PROFILE_ORDER(b->ns, a->ns);
}

static bool is_busier(const profile_time *a, const profile_time *b) {
  if (!a->launches != !b->launches)
    return a->launches != 0;
  return a->wall_ns - a->ns[PROFILE_OWN_WORK] > b->wall_ns - b->ns[PROFILE_OWN_WORK];
}

bool profile_split_threads(profile *p) {
  for (size_t i = 0; i < p->process_count; i++)
    if (!split_process(p, &p->recordings[i]) || !add_stalls(p, &p->recordings[i]))
      return false;
  for (size_t i = 0; i < p->thread_count; i++) {
    const profile_time *time = &p->threads[i].time;
    if (time->wall_ns && (!p->main || is_busier(time, &p->main->time)))
      p->main = &p->threads[i];
    p->totals.time.wall_ns += time->wall_ns;
    p->totals.time.launches += time->launches;
    for (size_t j = 0; j < PROFILE_PARTS; j++)
      p->totals.time.ns[j] += time->ns[j];
  }
  /* Other threads are idle for much of their time, as a rule. */
  if (p->main && !p->main->process->dropped && !add_pauses(p, p->main))
    return false;
  PROFILE_SORT(p->stalls, p->stall_count, by_length);
  return true;
}
