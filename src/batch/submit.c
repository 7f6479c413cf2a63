/* Submitting a batch: the pieces of its plan go through graphs, and the rest is launched directly.
 */
#include "backends/common/optional.h"
#include "batch/batch.h"
#include "observe/profile/clock.h"
#include "observe/profile/track.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

typedef struct submit {
  hk_batch *batch;
  void *stream;
  hk_batch_launch *next;
  size_t launched;
  bool is_planned;
  hk_status status;
} submit;

/* ---- Directly ---- */

static hk_status launch_one(hk_batch_launch *launch, void *stream) {
  hk_launch_config config;
  void *args[launch->count + 1];
  hk_batch_launch_config(launch, stream, &config);
  hk_batch_launch_args(launch, args);
  if (launch->has_extras)
    hk_extras_unpack(launch->kernel->target->backend, launch, &config);
  /* Skip a closure's captured values, which the launch adds again. */
  return hk_site_launch(launch->kernel, &config, args + launch->kernel->def->bound);
}

static HK_COLD void name_failed_launch(size_t launched, size_t count) {
  hk_error_prefix("launch %zu of %zu in the batch failed (%zu launched before it, %zu dropped "
                  "after it)",
                  launched + 1, count, launched, count - launched - 1);
}

static hk_status launch_until(submit *s, size_t end) {
  for (; s->launched < end; s->launched++, s->next = hk_batch_launch_next(s->next)) {
    hk_status status = launch_one(s->next, s->stream);
    if (status) {
      name_failed_launch(s->launched, s->batch->count);
      return status;
    }
  }
  return HK_OK;
}

/* A lone direct launch has nothing to pay for the batch with. On a device it calls nothing back if
 * its code is loaded, and so needs no guard. False if this has done nothing. */
static inline bool launch_lone(hk_batch *batch, void *stream, hk_status *out) {
  enum { MOST_ARGUMENTS = 32 };
  hk_batch_launch *launch = hk_batch_first(batch);
  if (launch->has_extras || launch->count > MOST_ARGUMENTS)
    return false;
  hk_launch_config config;
  void *args[MOST_ARGUMENTS + 1];
  hk_batch_launch_config(launch, stream, &config);
  hk_batch_launch_args(launch, args);
  if (!hk_launch_if_loaded(launch->kernel, &config, args, out))
    return false;
  if (*out)
    name_failed_launch(0, 1);
  hk_batch_empty(batch);
  return true;
}

/* ---- Through graphs ---- */

_Static_assert(HK_GRAPH_MAX_NODES <= UINT16_MAX, "see hk_span.batched");

static void tally_graph(const hk_batch_launch *launch, size_t count, uint64_t start,
                        uint64_t handed) {
  const hk_span span = {.start_ns = start,
                        .driver_ns = hk_clock_between(handed, hk_clock_now()),
                        .own_ns = hk_span_own_ns(hk_clock_between(start, handed)),
                        .batched = (uint16_t)count};
  /* A span cannot tell a graph of one launch from a direct one. */
  if (count == 1) {
    hk_tally_launch(launch->kernel->row, start, span.driver_ns, span.own_ns, hk_tally.is_batched);
    return;
  }
  const hk_span share = {.driver_ns = span.driver_ns / count, .own_ns = span.own_ns / span.batched};
  bool has_span = hk_tally_graph(launch->kernel->row, span);
  for (size_t i = 0; i < count; i++, launch = hk_batch_launch_next(launch))
    hk_tally_node(launch->kernel->row, share, has_span);
}

/* Moves on past the piece if its graph was launched. A graph is acquired only now, because a direct
 * launch may wait for a refresh, which in turn waits for acquired graphs. */
static hk_status try_graph(submit *s, uintptr_t queue, const hk_piece *piece) {
  hk_target *target = s->batch->launches.target;
  const hk_plan *plan = &s->batch->plan;
  bool is_profiling = target->cache->observer.is_profiling, replaced = false, launched = false;
  uint64_t start = is_profiling ? hk_clock_now() : 0;
  int cancel = hk_cancel_disable();
  hk_lock();
  hk_graph *graph = hk_graph_acquire(target, queue, piece, plan->nodes + piece->first,
                                     plan->launches + piece->first, &replaced);
  hk_unlock();
  uint64_t handed = is_profiling ? hk_clock_now() : 0;
  hk_tally.is_in_driver = is_profiling;
  hk_status status = graph ? hk_graph_launch(graph, s->next, s->stream, &launched) : HK_OK;
  hk_tally.is_in_driver = false;
  if (launched) {
    if (is_profiling)
      tally_graph(s->next, piece->count, start, handed);
    s->launched += piece->count;
    s->next = (hk_batch_launch *)((uintptr_t)s->next + piece->bytes);
  }
  if (status)
    hk_error_prefix("%zu of the batch's %zu launches were queued on %s", s->launched,
                    s->batch->count, target->name);
  if (replaced)
    hk_images_collect();
  hk_cancel_restore(cancel);
  return status;
}

static HK_NOINLINE hk_status launch_by_plan(submit *s) {
  hk_target *target = s->batch->launches.target;
  uintptr_t queue = target->backend->graphs->queue_of(s->stream);
  hk_plan_make(s->batch, queue);
  const hk_plan *plan = &s->batch->plan;
  hk_status status = HK_OK;
  bool has_replayed = false;
  for (size_t i = 0; i < plan->piece_count && !status; i++) {
    const hk_piece *piece = &plan->pieces[i];
    status = launch_until(s, piece->first);
    if (!status)
      status = try_graph(s, queue, piece);
    has_replayed |= s->launched > piece->first;
  }
  if (has_replayed)
    hk_counters_add(&target->cache->counters, HK_STAT_GRAPH_REPLAYS, 1);
  if (!status)
    status = launch_until(s, s->batch->count);
  hk_plan_end(plan);
  return status;
}

/* ---- The whole batch ---- */

static void launch_all(void *argument) {
  submit *s = argument;
  size_t count = s->batch->count;
  /* The profiler takes a lone launch for a direct one. */
  hk_tally.is_batched = s->batch->launches.target->cache->observer.is_profiling && count > 1;
  s->status = s->is_planned ? launch_by_plan(s) : launch_until(s, count);
}

/* Also runs if a host kernel leaves by longjmp or an exception. */
static void end_submit(void *argument) {
  const submit *s = argument;
  hk_tally.is_batched = false;
  hk_batch_empty(s->batch);
}

hk_status hk_batch_submit(hk_batch *batch, void *stream) {
  if (!batch)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_submit: the batch is NULL; pass one from hk_batch_create");
  if (!batch->accepts)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_submit: the batch is being submitted already; use another");
  batch->accepts = 0;
  const hk_target *target = batch->launches.target;
  hk_batch_launch *first = hk_batch_first(batch);
  bool has_graphs = target->backend->graphs;
  /* A launch in a graph cannot be timed, and a lone one has little to lose by being direct. */
  bool is_planned = has_graphs && batch->count > target->cache->observer.times_device &&
                    hk_plan_is_due(&batch->plan, first, batch->count);
  hk_status status;
  if (has_graphs && !is_planned && batch->count == 1 && launch_lone(batch, stream, &status))
    return status;
  submit s = {.batch = batch, .stream = stream, .next = first, .is_planned = is_planned};
  hk_guard_call(launch_all, end_submit, &s);
  end_submit(&s);
  return s.status;
}
