#include "axis.h"

/* A gap is skipped if it is longer than this share of the time that is left without it. */
enum { GAP_DIVISOR = 25 };

static void scale(axis *a) {
  uint64_t shown_ns = a->to_ns - a->from_ns;
  for (size_t i = 0; i < a->gap_count; i++)
    shown_ns -= a->gaps[i].to_ns - a->gaps[i].from_ns;
  a->pixels_per_ns =
      (double)(AXIS_PIXELS - a->gap_count * AXIS_GAP_PIXELS) / (double)(shown_ns ? shown_ns : 1);
}

axis axis_make(uint64_t from_ns, uint64_t to_ns) {
  axis a = {.from_ns = from_ns, .to_ns = to_ns};
  scale(&a);
  return a;
}

/* Threads take room for spans a block at a time, so no launch was dropped before the last block
 * began. */
uint64_t axis_dropped_from(const profile_thread *t) {
  const hk_recording *r = t->process;
  if (r->dropped <= r->head.dropped_events)
    return 0;
  uint64_t ns = t->span_count ? profile_span_end(&t->spans[t->span_count - 1]) : r->head.start_ns;
  for (size_t i = 0; i < r->block_count; i++)
    if (r->blocks[i]->count && r->blocks[i]->spans[0].start_ns > ns)
      ns = r->blocks[i]->spans[0].start_ns;
  return ns;
}

static int by_start(const void *left, const void *right) {
  return PROFILE_ORDER(((const axis_gap *)left)->from_ns, ((const axis_gap *)right)->from_ns);
}

static uint64_t length_of(const axis_gap *gap) {
  return gap->to_ns - gap->from_ns;
}

/* Keeps the longest gaps, in that order. */
static void offer(axis *a, axis_gap gap) {
  size_t at = a->gap_count;
  a->gap_count += a->gap_count < AXIS_MAX_GAPS;
  for (; at && length_of(&a->gaps[at - 1]) < length_of(&gap); at--)
    if (at < AXIS_MAX_GAPS)
      a->gaps[at] = a->gaps[at - 1];
  if (at < AXIS_MAX_GAPS)
    a->gaps[at] = gap;
}

static size_t list_busy_times(const profile_thread *t, axis_gap *out) {
  size_t count = 0;
  for (size_t i = 0; i < t->span_count; i++)
    out[count++] = (axis_gap){t->spans[i].start_ns, profile_span_end(&t->spans[i])};
  for (size_t i = 0; i < t->event_count; i++) {
    const hk_phase *whole = &t->events[i]->whole;
    out[count++] = (axis_gap){whole->start_ns, whole->start_ns + whole->ns};
  }
  uint64_t dropped_ns = axis_dropped_from(t);
  if (dropped_ns)
    out[count++] = (axis_gap){dropped_ns, t->process->last_ns};
  return count;
}

bool axis_skip_gaps(axis *a, const profile_thread *threads, size_t count) {
  size_t room = 1, busy_count = 0;
  for (size_t i = 0; i < count; i++)
    room += threads[i].span_count + threads[i].event_count + 1;
  axis_gap *busy = calloc(room, sizeof *busy);
  if (!busy)
    return false;
  for (size_t i = 0; i < count; i++)
    busy_count += list_busy_times(&threads[i], busy + busy_count);
  busy[busy_count++] = (axis_gap){a->to_ns, a->to_ns};
  qsort(busy, busy_count, sizeof *busy, by_start);
  uint64_t idle_ns = a->from_ns;
  for (size_t i = 0; i < busy_count && busy[i].from_ns <= a->to_ns; i++) {
    if (busy[i].from_ns > idle_ns)
      offer(a, (axis_gap){idle_ns, busy[i].from_ns});
    idle_ns = busy[i].to_ns > idle_ns ? busy[i].to_ns : idle_ns;
  }
  free(busy);

  uint64_t left_ns = a->to_ns - a->from_ns;
  size_t skipped = 0;
  for (size_t i = 0; i < a->gap_count; i++) {
    left_ns -= length_of(&a->gaps[i]);
    skipped = length_of(&a->gaps[i]) > left_ns / GAP_DIVISOR ? i + 1 : skipped;
  }
  a->gap_count = skipped;
  qsort(a->gaps, a->gap_count, sizeof *a->gaps, by_start);
  scale(a);
  return true;
}

double axis_x(const axis *a, uint64_t ns) {
  ns = ns < a->from_ns ? a->from_ns : ns > a->to_ns ? a->to_ns : ns;
  uint64_t shown_ns = ns - a->from_ns;
  double gaps = 0;
  for (const axis_gap *gap = a->gaps; gap < a->gaps + a->gap_count && gap->from_ns < ns; gap++) {
    uint64_t passed = (ns < gap->to_ns ? ns : gap->to_ns) - gap->from_ns;
    shown_ns -= passed;
    gaps += (double)passed / (double)length_of(gap);
  }
  return (double)shown_ns * a->pixels_per_ns + gaps * AXIS_GAP_PIXELS;
}

uint64_t axis_time(const axis *a, double x) {
  uint64_t low = a->from_ns, high = a->to_ns;
  while (low < high) {
    uint64_t middle = low + (high - low) / 2;
    if (axis_x(a, middle) < x)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}
