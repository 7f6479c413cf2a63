/* A process writes a journal for each copy of hkcache and for each probe in it. This joins them. */
#include "base/containers.h"
#include "profile.h"

#define APPEND(items, count, item)                                                                 \
  (hk_array_grow(items, count) && ((items)[(count)++] = (item), true))

/* The items lie in the recording's own copy of the journal, so they may be changed. */
static void renumber_rows(hk_recording *r, uint16_t first) {
  for (size_t i = 0; i < r->event_count; i++)
    ((hk_event_item *)r->events[i])->head.row += first;
  for (size_t i = 0; i < r->block_count; i++)
    for (size_t j = 0; j < r->blocks[i]->count; j++)
      ((hk_spans_item *)r->blocks[i])->spans[j].row += first;
  for (size_t i = 0; i < r->thread_count; i++)
    for (size_t j = 0; j < HK_THREAD_STALLS; j++)
      ((hk_thread_item *)r->threads[i])->stalls[j].row += first;
}

static bool move_items(hk_recording *into, hk_recording *from) {
  renumber_rows(from, (uint16_t)into->row_count);
  for (size_t i = 0; i < from->row_count; i++) {
    if (!APPEND(into->rows, into->row_count, from->rows[i]))
      return false;
    from->rows[i] = (hk_recorded_row){0};
  }
  bool has_room = true;
  for (size_t i = 0; i < from->event_count && has_room; i++)
    has_room = APPEND(into->events, into->event_count, from->events[i]);
  for (size_t i = 0; i < from->block_count && has_room; i++)
    has_room = APPEND(into->blocks, into->block_count, from->blocks[i]);
  for (size_t i = 0; i < from->thread_count && has_room; i++)
    has_room = APPEND(into->threads, into->thread_count, from->threads[i]);
  return has_room;
}

static void add_head(hk_recording *into, const hk_recording *from) {
  into->head.end_ns = from->head.end_ns > into->head.end_ns ? from->head.end_ns : into->head.end_ns;
  into->last_ns = from->last_ns > into->last_ns ? from->last_ns : into->last_ns;
  into->head.dropped_events += from->head.dropped_events;
  into->head.lost += from->head.lost;
  into->dropped += from->dropped;
}

static bool may_join(const hk_recording *a, const hk_recording *b) {
  return a->head.pid == b->head.pid && a->head.image == b->head.image &&
         a->row_count + b->row_count <= UINT16_MAX;
}

static void gather_notes(profile *p) {
  for (size_t i = 0; i < p->process_count; i++)
    for (size_t j = 0; j < p->recordings[i].note_count; j++)
      if (!hk_strings_has(&p->notes, p->recordings[i].notes[j]))
        hk_strings_add(&p->notes, p->recordings[i].notes[j]);
}

bool profile_join(profile *p) {
  gather_notes(p);
  if (!(p->joined = calloc(p->process_count + 1, sizeof *p->joined)))
    return false;
  size_t kept = 0;
  bool has_room = !p->notes.failed;
  for (size_t i = 0; i < p->process_count; i++) {
    hk_recording r = p->recordings[i];
    size_t at = kept;
    while (at && !may_join(&p->recordings[at - 1], &r))
      at--;
    if (at) {
      add_head(&p->recordings[at - 1], &r);
      has_room = move_items(&p->recordings[at - 1], &r) && has_room;
      p->joined[p->joined_count++] = r;
    } else {
      p->recordings[kept++] = r;
    }
  }
  p->process_count = kept;
  return has_room;
}
