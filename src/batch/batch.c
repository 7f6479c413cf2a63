/* Creating and submitting batches. A submit launches one graph, or else each launch directly. */
#include "batch/batch.h"

#include <stdlib.h>

#include "backends/common/optional.h"
#include "batch/graph_cache.h"
#include "observe/profile/clock.h"
#include "observe/profile/tally.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

static void accept_launches(hk_batch *batch) {
  batch->accepts = (uintptr_t)batch->launches.target + (batch->driver != NULL);
}

hk_status hk_batch_create(hk_target *target, hk_batch **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_batch_create: `out` is NULL");
  *out = NULL;
  if (!target)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_create: the target is NULL; pass one from hk_target_open");
  hk_batch *batch = malloc(sizeof *batch);
  if (!batch)
    return hk_fail_memory();
  *batch = (hk_batch){.launches.target = target, .arguments = target->backend->arguments};
  hk_lock();
  hk_launch_set_recorder(hk_batch_record);
  hk_status status = hk_target_check(target);
  if (!status && batch->arguments)
    batch->driver = batch->arguments->driver_of(target->device);
  if (!status)
    hk_pending_add(&batch->launches);
  hk_unlock();
  if (status) {
    free(batch);
    return status;
  }
  accept_launches(batch);
  *out = batch;
  return HK_OK;
}

static hk_batch_launch *first_launch(const hk_batch *batch) {
  return (hk_batch_launch *)(void *)batch->launches.start;
}

typedef struct emptying {
  hk_batch *batch;
  const hk_batch_launch *next;
  bool destroys;
} emptying;

static void release_definitions(void *argument) {
  emptying *e = argument;
  while (e->batch->count) {
    hk_def *def = e->next->kernel->def;
    e->next = hk_batch_launch_next(e->next);
    e->batch->count--;
    hk_def_release(def);
  }
}

/* Drops all launches. If a definition's `release` callback leaves by longjmp or an exception, the
 * guard calls this function again for the remaining launches. */
static void empty(void *argument) {
  const emptying *e = argument;
  hk_batch *batch = e->batch;
  hk_guard_call(release_definitions, empty, argument);
  hk_batch_release_objects(batch);
  hk_pending_clear(&batch->launches);
  batch->has_extras = false;
  batch->mark_count = 0;
  accept_launches(batch);
  if (!e->destroys)
    return;
  hk_pending_remove(&batch->launches);
  free(batch->launches.start);
  free(batch->objects);
  free(batch->nodes);
  free(batch->marks);
  free(batch);
}

void hk_batch_destroy(hk_batch *batch) {
  if (!batch)
    return;
  batch->accepts = 0;
  empty(&(emptying){batch, first_launch(batch), true});
}

/* ---- Through a graph ---- */

static bool may_have_graph(const hk_batch *batch) {
  return batch->launches.target->backend->graphs && batch->count >= HK_GRAPH_MIN_NODES &&
         !batch->has_extras && batch->count <= HK_GRAPH_MAX_NODES &&
         (size_t)(batch->launches.at - batch->launches.start) <= HK_GRAPH_MAX_BYTES;
}

static bool reserve_nodes(hk_batch *batch) {
  if (batch->node_capacity >= batch->count)
    return true;
  hk_graph_node *nodes = reallocarray(batch->nodes, 2 * batch->count, sizeof *nodes);
  if (!nodes)
    return false;
  batch->nodes = nodes;
  batch->node_capacity = 2 * batch->count;
  return true;
}

/* Fills `nodes`. False if a module is not loaded, as when it was evicted or the target is stale. */
static bool make_graph_key(hk_batch *batch) {
  HK_ASSERT_LOCKED(); /* or an image could be freed, and its address given to another */
  const hk_batch_launch *launch = first_launch(batch);
  for (size_t i = 0; i < batch->count; i++, launch = hk_batch_launch_next(launch)) {
    hk_image *image = launch->kernel->module->image;
    const hk_function *function = atomic_load(&launch->kernel->own_cell->function);
    if (!function)
      return false;
    batch->nodes[i] = (hk_graph_node){image, function, launch->bytes};
  }
  return true;
}

_Static_assert(HK_GRAPH_MIN_NODES > 1 && HK_GRAPH_MAX_NODES <= UINT16_MAX, "see hk_span.batched");

static void tally_graph(const hk_batch *batch, uint64_t start, uint64_t handed) {
  const hk_batch_launch *launch = first_launch(batch);
  const hk_span span = {.start_ns = start,
                        .driver_ns = hk_clock_between(handed, hk_clock_now()),
                        .own_ns = hk_span_own_ns(hk_clock_between(start, handed)),
                        .batched = (uint16_t)batch->count};
  const hk_span share = {.driver_ns = span.driver_ns / batch->count,
                         .own_ns = span.own_ns / span.batched};
  bool has_span = hk_tally_graph(launch->kernel->row, span);
  for (size_t i = 0; i < batch->count; i++, launch = hk_batch_launch_next(launch))
    hk_tally_node(launch->kernel->row, share, has_span);
}

static hk_status try_graph(hk_batch *batch, void *stream, bool *out_launched) {
  hk_target *target = batch->launches.target;
  bool is_profiling = target->cache->observer.is_profiling;
  uint64_t start = is_profiling ? hk_clock_now() : 0;
  uintptr_t queue = target->backend->graphs->queue_of(stream);
  bool replaced = false;
  int cancel = hk_cancel_disable();
  hk_lock();
  hk_graph *graph = make_graph_key(batch)
                        ? hk_graph_acquire(target, queue, batch->nodes, batch->count, &replaced)
                        : NULL;
  hk_unlock();
  uint64_t handed = is_profiling ? hk_clock_now() : 0;
  hk_status status =
      graph ? hk_graph_launch(graph, first_launch(batch), stream, out_launched) : HK_OK;
  if (is_profiling && *out_launched)
    tally_graph(batch, start, handed);
  if (status)
    hk_error_prefix("all %zu launches of the batch were queued on %s", batch->count, target->name);
  if (replaced)
    hk_images_collect();
  hk_cancel_restore(cancel);
  return status;
}

/* ---- Directly ---- */

static hk_status launch_one(hk_batch_launch *launch, void *stream) {
  hk_launch_config config;
  void *args[launch->count + 1];
  args[launch->count] = NULL;
  hk_batch_launch_unpack(launch, stream, &config, args);
  if (launch->has_extras)
    hk_extras_unpack(launch->kernel->target->backend, launch, &config);
  /* Skip a closure's captured values, which the launch adds again. */
  return hk_site_launch(launch->kernel, &config, args + launch->kernel->def->bound);
}

static hk_status launch_each(const hk_batch *batch, void *stream) {
  hk_batch_launch *launch = first_launch(batch);
  for (size_t i = 0; i < batch->count; i++, launch = hk_batch_launch_next(launch)) {
    hk_status status = launch_one(launch, stream);
    if (status) {
      hk_error_prefix("launch %zu of %zu in the batch failed (%zu launched before it, %zu dropped "
                      "after it)",
                      i + 1, batch->count, i, batch->count - i - 1);
      return status;
    }
  }
  return HK_OK;
}

typedef struct submit {
  hk_batch *batch;
  void *stream;
  hk_status status;
} submit;

static void launch_directly(void *argument) {
  submit *s = argument;
  hk_tally_is_batched = s->batch->launches.target->cache->observer.is_profiling;
  s->status = launch_each(s->batch, s->stream);
}

/* Also runs if a host kernel leaves by longjmp or an exception. */
static void end_submit(void *argument) {
  const submit *s = argument;
  hk_tally_is_batched = false;
  empty(&(emptying){s->batch, first_launch(s->batch), false});
}

hk_status hk_batch_submit(hk_batch *batch, void *stream) {
  if (!batch)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_submit: the batch is NULL; pass one from hk_batch_create");
  if (!batch->accepts)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_submit: the batch is being submitted already; use another");
  batch->accepts = 0;
  submit s = {batch, stream, HK_OK};
  bool launched = false;
  if (may_have_graph(batch) && reserve_nodes(batch))
    s.status = try_graph(batch, stream, &launched);
  if (!launched)
    hk_guard_call(launch_directly, end_submit, &s);
  end_submit(&s);
  return s.status;
}
