/* Finds repeating runs of short CUDA launches, which a batch would replay as a graph. */
#include <inttypes.h>
#include <string.h>

#include "../spell.h"
#include "base/containers.h"
#include "base/hash.h"
#include "findings.h"

#define RUN_LAUNCHES 100
#define RUN_REPEATS 4

enum {
  WINDOW = 4096, /* launches that a period is sought in */
  STRIDE = 32,   /* launches that are passed over when none is found */
  SLICES = 16,
  BLOCKED_NS = 50000, /* a launch this long waited for room in the queue: the device is behind */
  BACK_TO_BACK_NS = 1000,
  FOREIGN_GAP_NS = 250000, /* a framework's own work for each launch, which a graph skips too */
  IDLE_WAIT_NS = 25000,    /* a wait takes up to this long even if the device has kept up */
  GRAPH_LAUNCH_NS = 5000,
  START_REPEATS = 5 /* the first goes directly, and building the graph takes as long as four */
};

static const finding_kind batchable = {
    "batchable", "Short launches that a batch would speed up",
    "Record the launches between two waits for the device in a batch (hk_batch_create), and submit "
    "them together. A sequence that repeats is replayed as one CUDA graph. A framework can capture "
    "such a graph too, as with torch.cuda.graph.",
    "a thread repeats a sequence of short CUDA launches " FINDING_NUMBER(
        RUN_REPEATS) " times or more, for " FINDING_NUMBER(RUN_LAUNCHES) " or more launches "
                                                                         "outside batches"};

typedef struct launch {
  const profile_row *row;
  uint64_t start_ns, ns;
  uint64_t waited_ns; /* for the device, between this launch and the next */
  bool ends_step;     /* there was such a wait */
} launch;

/* The runs of one sequence, wherever in it they began. */
typedef struct sequence {
  uint64_t digest;
  size_t period;
  uint64_t between_ns; /* the program's time between launches of one step */
  uint64_t waited_ns;
  bool is_foreign;
  finding found;
} sequence;

typedef struct search {
  profile *profile;
  launch *launches; /* one thread's since its last batch, on one target */
  sequence *sequences;
  size_t launch_count, sequence_count;
} search;

/* The period of the longest start of `at` that is a run, or 0. A prefix's shortest period is its
 * length less its longest border, as in Knuth, Morris and Pratt's search. */
static size_t find_period(const launch *at, size_t count) {
  uint16_t borders[WINDOW] = {0};
  size_t found = 0;
  for (size_t i = 1, border = 0; i < count && i < WINDOW; i++) {
    while (border && at[i].row != at[border].row)
      border = borders[border - 1];
    border += at[i].row == at[border].row;
    borders[i] = (uint16_t)border;
    size_t length = i + 1, period = length - border;
    if (length >= RUN_LAUNCHES && length >= RUN_REPEATS * period)
      found = period;
  }
  return found;
}

static uint64_t time_inside(const launch *at, size_t count) {
  uint64_t ns = 0;
  for (size_t i = 0; i < count; i++)
    ns += at[i].ns;
  return ns;
}

/* The run is judged in slices, by majority, so that one compile or pause does not decide for all of
 * it. */
static bool host_is_busy(const launch *run, size_t count, size_t period) {
  size_t periods = (count - 1) / period, slices = periods < SLICES ? periods : SLICES, votes = 0;
  uint64_t gap_ns = run->row->kind.is_foreign ? FOREIGN_GAP_NS : BACK_TO_BACK_NS;
  size_t length = slices ? periods / slices * period : 0;
  for (size_t i = 0; i < slices; i++, run += length) {
    uint64_t inside = time_inside(run, length), all = run[length].start_ns - run->start_ns;
    votes +=
        inside < length * BLOCKED_NS && (inside >= all / 5 * 2 || all - inside < length * gap_ns);
  }
  return 2 * votes > slices;
}

/* Device times, where there are any, are the better evidence. */
static bool is_short(const launch *run, size_t count, size_t period) {
  size_t timed = 0, bound = 0;
  for (size_t i = 0; i < period; i++) {
    timed += run[i].row->device != NULL;
    bound += finding_is_launch_bound(run[i].row);
  }
  return timed == period ? 2 * bound > period : host_is_busy(run, count, period);
}

static uint64_t less(uint64_t ns, uint64_t by) {
  return ns > by ? ns - by : 0;
}

/* A step is the launches between two waits, and becomes one graph. That saves their time, less what
 * the graph takes. Where the step ended in a long wait, the device was behind, and that much of the
 * launches' time was hidden already. */
static void estimate(const launch *run, size_t count, sequence *out) {
  uint64_t inside = 0, graph = GRAPH_LAUNCH_NS;
  for (size_t i = 0; i < count; i++) {
    /* A launch that stalls is loading its kernel or waiting for room, which no graph spares. */
    inside += run[i].ns < HK_STALL_NS ? run[i].ns : 0;
    graph += FINDING_NODE_NS;
    if (run[i].ends_step || i + 1 == count) {
      out->found.saving_ns += less(inside, graph + less(run[i].waited_ns, IDLE_WAIT_NS));
      out->waited_ns += less(run[i].waited_ns, IDLE_WAIT_NS);
      inside = 0;
      graph = GRAPH_LAUNCH_NS;
    } else {
      uint64_t gap = less(run[i + 1].start_ns, run[i].start_ns + run[i].ns);
      out->between_ns += gap < HK_STALL_NS ? gap : 0;
    }
  }
}

static bool add_run(search *s, const launch *run, size_t count, size_t period) {
  uint64_t digest = 0;
  for (size_t i = 0; i < period; i++) {
    uint64_t mixed = (uint64_t)(run[i].row - s->profile->rows + 1) * HK_GOLDEN_RATIO;
    digest += mixed ^ mixed >> 29;
  }
  size_t at = 0;
  while (at < s->sequence_count && s->sequences[at].digest != digest)
    at++;
  if (at == s->sequence_count) {
    if (!hk_array_grow(s->sequences, s->sequence_count))
      return false;
    s->sequences[s->sequence_count++] = (sequence){.digest = digest,
                                                   .period = period,
                                                   .is_foreign = run->row->kind.is_foreign,
                                                   .found.kind = &batchable};
    for (size_t i = 0; i < period; i++)
      finding_add_kernel(&s->sequences[at].found, run[i].row);
  }
  s->sequences[at].found.count += count;
  s->sequences[at].found.ns += time_inside(run, count);
  estimate(run, count, &s->sequences[at]);
  return true;
}

/* Searches the gathered launches for repeats, and then discards them. */
static bool find_runs(search *s) {
  size_t count = s->launch_count;
  s->launch_count = 0;
  for (size_t first = 0; first + RUN_LAUNCHES <= count;) {
    const launch *run = s->launches + first;
    size_t period = find_period(run, count - first), length = period;
    while (period && first + length < count && run[length].row == run[length - period].row)
      length++;
    if (period && is_short(run, length, period) && !add_run(s, run, length, period))
      return false;
    first += period ? length : STRIDE;
  }
  return true;
}

static bool add_span(search *s, const profile_row *row, const hk_span *span) {
  if (row->kind.is_call && (span->traits & HK_CALL_DRAINS) && s->launch_count) {
    s->launches[s->launch_count - 1].ends_step = true;
    s->launches[s->launch_count - 1].waited_ns += span->driver_ns;
  }
  if (row->kind.is_call || strcmp(row->backend, "cuda") != 0)
    return true;
  /* A batch is for one target. */
  if (span->batched || (s->launch_count && strcmp(row->target, s->launches->row->target) != 0))
    if (!find_runs(s))
      return false;
  if (span->batched)
    return true;
  if (!hk_array_grow(s->launches, s->launch_count))
    return false;
  s->launches[s->launch_count++] =
      (launch){.row = row, .start_ns = span->start_ns, .ns = span->own_ns + span->driver_ns};
  return true;
}

static bool search_thread(search *s, const profile_thread *thread) {
  for (size_t i = 0; i < thread->span_count; i++) {
    const hk_span *span = &thread->spans[i];
    if (!add_span(s, profile_row_of(s->profile, thread->process, span->row), span))
      return false;
  }
  return find_runs(s);
}

static bool keep(profile *p, sequence *s) {
  finding *f = &s->found;
  f->saving_ns = less(f->saving_ns, f->ns / f->count * s->period * START_REPEATS);
  if (s->waited_ns > f->ns && f->saving_ns < f->ns / 10) /* the device was behind */
    f->count = 0;
  hk_text_printf(&f->message, "%s%" PRIu64 " launches took %s of host time, repeating ",
                 p->totals.uses.dropped_spans ? "at least " : "", f->count,
                 spell_duration(f->ns).text);
  if (s->period > 1)
    hk_text_printf(&f->message, "a sequence of %zu: ", s->period);
  else
    hk_text_puts(&f->message, "one kernel: ");
  finding_list(f, &f->kernels);
  if (s->is_foreign)
    hk_text_printf(&f->message, ". A captured graph would also skip up to %s between them",
                   spell_duration(s->between_ns).text);
  return finding_keep(p, f);
}

bool findings_of_repeats(profile *p) {
  search s = {.profile = p};
  bool has_room = true;
  for (size_t i = 0; i < p->thread_count && has_room; i++)
    has_room = search_thread(&s, &p->threads[i]);
  for (size_t i = 0; i < s.sequence_count; i++)
    has_room = keep(p, &s.sequences[i]) && has_room;
  free(s.launches);
  free(s.sequences);
  return has_room;
}
