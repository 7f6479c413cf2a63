/* Adds up the processes' rows, and sorts their events by time. */
#include <string.h>

#include "base/containers.h"
#include "findings.h"

static void add_counts(hk_miss_counts *misses, hk_use_counts *uses, const hk_recorded_row *from) {
  misses->misses += from->misses.misses;
  misses->reloads += from->misses.reloads;
  misses->failures += from->misses.failures;
  misses->compile_ns += from->misses.compile_ns;
  misses->load_ns += from->misses.load_ns;
  for (size_t i = 0; i < HK_TIER_COUNT; i++)
    misses->tiers[i] += from->misses.tiers[i];
  for (size_t i = 0; i < HK_REASON_COUNT; i++)
    misses->reasons[i] += from->misses.reasons[i];
  hk_use_counts_merge(uses, &from->uses);
}

/* Histograms are large, so the sum is made in that of the first process that has one. */
static void add_row(profile_row *into, const hk_recorded_row *from) {
  add_counts(&into->misses, &into->uses, from);
  if (!into->times)
    into->times = from->times;
  else if (from->times)
    hk_times_merge(into->times, from->times);
  if (!into->device)
    into->device = from->device;
  else if (from->device)
    hk_histogram_merge(into->device, from->device);
}

int profile_compare_builds(const profile_row *a, const profile_row *b) {
  int order = strcmp(a->target, b->target);
  for (size_t i = 0; !order && i < a->flag_count && i < b->flag_count; i++)
    order = strverscmp(a->flags[i], b->flags[i]);
  return order ? order : PROFILE_ORDER(a->flag_count, b->flag_count);
}

static int by_key(const profile_row *a, const profile_row *b) {
  int order = strverscmp(a->kernel, b->kernel);
  order = order ? order : memcmp(&a->kind, &b->kind, sizeof a->kind);
  return order ? order : profile_compare_builds(a, b);
}

static uint64_t cost(const profile_row *row) {
  return profile_launch_ns(row) + row->misses.compile_ns + row->misses.load_ns;
}

/* A process's row, and its place in `row_of`. */
typedef struct part {
  const hk_recorded_row *row;
  size_t place;
} part;

typedef struct sum {
  profile_row row;
  const part *first, *end;
} sum;

static int parts_by_key(const void *a, const void *b) {
  return by_key(((const part *)a)->row, ((const part *)b)->row);
}

static int sums_by_cost(const void *left, const void *right) {
  const sum *a = left, *b = right;
  int order = PROFILE_ORDER(!!a->row.kind.is_call, !!b->row.kind.is_call);
  order = order ? order : PROFILE_ORDER(cost(&b->row), cost(&a->row));
  return order ? order : by_key(&a->row, &b->row);
}

static size_t list_parts(const profile *p, part *out) {
  size_t count = 0;
  for (size_t i = 0; i < p->process_count; i++)
    for (size_t j = 0; j < p->recordings[i].row_count; j++)
      if (p->recordings[i].rows[j].kernel)
        out[count++] = (part){&p->recordings[i].rows[j], p->first_row_of[i] + j};
  PROFILE_SORT(out, count, parts_by_key);
  return count;
}

static size_t sum_parts(const part *parts, size_t part_count, sum *out) {
  size_t count = 0;
  for (const part *at = parts, *end = parts + part_count; at < end; count++) {
    sum *s = &out[count];
    *s = (sum){*at->row, at, NULL};
    while (++at < end && by_key(at->row, &s->row) == 0)
      add_row(&s->row, at->row);
    s->end = at;
  }
  PROFILE_SORT(out, count, sums_by_cost);
  return count;
}

static bool merge_rows(profile *p) {
  if (!(p->first_row_of = calloc(p->process_count + 1, sizeof *p->first_row_of)))
    return false;
  for (size_t i = 0; i < p->process_count; i++)
    p->first_row_of[i + 1] = p->first_row_of[i] + p->recordings[i].row_count;
  size_t room = p->first_row_of[p->process_count] + 1;
  part *parts = calloc(room, sizeof *parts);
  sum *sums = calloc(room, sizeof *sums);
  p->rows = calloc(room, sizeof *p->rows);
  p->row_of = calloc(room, sizeof *p->row_of);
  bool has_room = parts && sums && p->rows && p->row_of;
  size_t count = has_room ? sum_parts(parts, list_parts(p, parts), sums) : 0;
  for (size_t i = 0; i < count; i++) {
    p->rows[i] = sums[i].row;
    p->row_count += !p->rows[i].kind.is_call;
    for (const part *at = sums[i].first; at < sums[i].end; at++)
      p->row_of[at->place] = &p->rows[i];
  }
  p->calls = has_room ? p->rows + p->row_count : NULL;
  p->call_count = count - p->row_count;
  free(parts);
  free(sums);
  return has_room;
}

static void add_totals(profile *p) {
  profile_totals *totals = &p->totals;
  const char *target = "";
  for (size_t i = 0; i < p->row_count; i++) {
    const profile_row *row = &p->rows[i];
    add_counts(&totals->misses, &totals->uses, row);
    totals->foreign_launches += row->kind.is_foreign ? row->uses.launches : 0;
    p->has_device_times |= row->device != NULL;
    totals->own_ns += row->times ? row->times->own.sum : 0;
    totals->driver_ns += row->times ? row->times->driver.sum : 0;
    /* The row "(others)", which collects what a full journal has no row for, has no target. */
    target = *target ? target : row->target;
    p->has_many_targets |= *row->target && strcmp(row->target, target) != 0;
  }
  for (size_t i = 0; i < p->call_count; i++) {
    const profile_row *call = &p->calls[i];
    totals->foreign_graphs += call->kind.activity == HK_LAUNCHING ? call->uses.launches : 0;
    totals->dropped_calls += call->uses.dropped_spans;
  }
  p->start_ns = p->process_count ? p->recordings[0].head.start_ns : 0;
  for (size_t i = 0; i < p->process_count; i++) {
    const hk_recording *r = &p->recordings[i];
    totals->dropped += r->dropped;
    totals->lost += r->head.lost;
    totals->unfinished += !r->head.end_ns;
    p->end_ns = r->last_ns > p->end_ns ? r->last_ns : p->end_ns;
  }
}

static int events_by_start(const void *left, const void *right) {
  const profile_event *a = left, *b = right;
  return PROFILE_ORDER(a->item->whole.start_ns, b->item->whole.start_ns);
}

static bool merge_events(profile *p) {
  for (size_t i = 0; i < p->process_count; i++) {
    const hk_recording *r = &p->recordings[i];
    for (size_t j = 0; j < r->event_count; j++) {
      if (!hk_array_grow(p->events, p->event_count))
        return false;
      p->events[p->event_count++] =
          (profile_event){r->events[j], r, profile_row_of(p, r, r->events[j]->head.row)};
    }
  }
  PROFILE_SORT(p->events, p->event_count, events_by_start);
  return true;
}

bool profile_merge(profile *p) {
  bool merged = profile_join(p) && profile_demangle(p) && merge_rows(p) && merge_events(p) &&
                profile_split_threads(p);
  add_totals(p);
  return merged;
}

void profile_free(profile *p) {
  for (size_t i = 0; i < p->finding_count; i++)
    finding_free(&p->findings[i]);
  for (size_t i = 0; i < p->process_count; i++)
    hk_recording_free(&p->recordings[i]);
  for (size_t i = 0; i < p->joined_count; i++)
    hk_recording_free(&p->joined[i]);
  for (size_t i = 0; i < p->thread_count; i++)
    free(p->threads[i].spans);
  hk_strings_free(&p->notes);
  hk_strings_free(&p->names);
  free(p->joined);
  free(p->stalls);
  free(p->findings);
  free(p->threads);
  free(p->events);
  free(p->first_row_of);
  free(p->row_of);
  free(p->rows);
  free(p->recordings);
}
