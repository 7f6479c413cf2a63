/* Launching a piece through its graph: building the graph, or updating the nodes that changed. */
#include "batch/graph_cache.h"

#include <stdlib.h>

#include "backends/common/optional.h"
#include "base/error.h"
#include "batch/batch.h"
#include "kernel/config.h"
#include "sync/lock.h"

/* ---- Building ---- */

#define NO_NODE SIZE_MAX

/* What the next node of each lane must follow. */
typedef struct lanes {
  size_t last[HK_GRAPH_LANES];   /* of each lane since the last join, or NO_NODE */
  size_t joined[HK_GRAPH_LANES]; /* the nodes that ended their lanes at that join */
  size_t joined_count;
} lanes;

static void join(lanes *l) {
  l->joined_count = 0;
  for (size_t i = 0; i < HK_GRAPH_LANES; i++) {
    if (l->last[i] != NO_NODE)
      l->joined[l->joined_count++] = l->last[i];
    l->last[i] = NO_NODE;
  }
}

static bool add_node(hk_graph *graph, size_t index, hk_batch_launch *launch, lanes *l) {
  const hk_backend *backend = graph->target->backend;
  const hk_graph_node *node = &graph->nodes[index];
  hk_launch_config config;
  hk_extras extras = {0};
  void *args[launch->count + 1];
  hk_batch_launch_config(launch, NULL, &config);
  hk_batch_launch_args(launch, args);
  if (launch->has_extras)
    hk_extras_unpack(backend, launch, &config);
  if (node->joins)
    join(l);
  size_t last = l->last[node->lane];
  l->last[node->lane] = index;
  return !hk_config_check(&config, backend, &extras) &&
         HK_UNLOCKED(backend->graphs)
             ->add(graph->native, node->function, &config, &extras, args,
                   last == NO_NODE ? l->joined : &last, last == NO_NODE ? l->joined_count : 1);
}

static bool is_chain(const hk_graph *graph) {
  for (size_t i = 1; i < graph->piece.count; i++)
    if (graph->nodes[i].lane != graph->nodes[i - 1].lane && !graph->nodes[i].joins)
      return false;
  return true;
}

static bool build(hk_graph *graph, hk_batch_launch *launch) {
  hk_target *target = graph->target;
  graph->held = malloc(graph->piece.bytes);
  if (!graph->held ||
      !HK_UNLOCKED(target->backend->graphs)
           ->create(target->device, graph->piece.count, is_chain(graph), &graph->native))
    return false;
  memcpy(graph->held, launch, graph->piece.bytes);
  lanes l = {0};
  for (size_t i = 0; i < HK_GRAPH_LANES; i++)
    l.last[i] = NO_NODE;
  for (size_t i = 0; i < graph->piece.count; i++, launch = hk_batch_launch_next(launch))
    if (!add_node(graph, i, launch, &l))
      return false;
  return true;
}

/* ---- Updating ---- */

/* Flags and extensions are part of the key, so they are the same already. */
static bool is_same(const hk_batch_launch *a, const hk_batch_launch *b) {
  return memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0 &&
         memcmp(a->words, b->words, hk_batch_launch_value_bytes(b)) == 0;
}

static bool set_node(hk_graph *graph, size_t index, hk_batch_launch *launch) {
  hk_launch_config config;
  void *args[launch->count + 1];
  hk_batch_launch_config(launch, NULL, &config);
  hk_batch_launch_args(launch, args);
  return HK_UNLOCKED(graph->target->backend->graphs)
      ->set(graph->native, index, graph->nodes[index].function, &config, args);
}

static bool update(hk_graph *graph, hk_batch_launch *launches, size_t *out_updates) {
  const hk_batch_launch *old = graph->held;
  if (memcmp(old, launches, graph->piece.bytes) == 0)
    return true;
  hk_batch_launch *launch = launches;
  for (size_t i = 0; i < graph->piece.count; i++) {
    bool has_changed = !is_same(old, launch);
    if (has_changed && !set_node(graph, i, launch))
      return false;
    *out_updates += has_changed;
    old = hk_batch_launch_next(old);
    launch = hk_batch_launch_next(launch);
  }
  memcpy(graph->held, launches, graph->piece.bytes);
  return true;
}

/* ---- Launching ---- */

static bool prepare_and_launch(hk_graph *graph, hk_batch_launch *launches, void *stream) {
  bool is_new = !graph->native;
  size_t updates = 0;
  bool is_ready = is_new ? build(graph, launches) : update(graph, launches, &updates);
  if (!is_ready || !HK_UNLOCKED(graph->target->backend->graphs)->launch(graph->native, stream))
    return false;
  hk_counters *counters = &graph->target->cache->counters;
  if (is_new)
    hk_counters_add(counters, HK_STAT_GRAPHS_BUILT, 1);
  if (updates)
    hk_counters_add(counters, HK_STAT_NODE_UPDATES, (int64_t)updates);
  return true;
}

hk_status hk_graph_launch(hk_graph *graph, hk_batch_launch *launches, void *stream,
                          bool *out_launched) {
  HK_ASSERT_UNLOCKED();
  const hk_graph_ops *ops = graph->target->backend->graphs;
  hk_device *device = graph->target->device;
  hk_failure *before = hk_failure_capture();
  hk_status status = HK_OK;
  hk_graph_outcome outcome = HK_GRAPH_UNUSED;
  int saved;
  *out_launched = false;
  if (HK_UNLOCKED(ops)->begin(device, stream, &saved)) {
    *out_launched = prepare_and_launch(graph, launches, stream);
    outcome = *out_launched ? HK_GRAPH_LAUNCHED : HK_GRAPH_FAILED;
    status = HK_UNLOCKED(ops)->end(device, saved);
  }
  if (!*out_launched)
    status = HK_OK; /* the direct launches report their own failures */
  hk_failure_settle(before, status);

  hk_lock();
  bool is_retired = hk_graph_release(graph, outcome);
  hk_unlock();
  if (is_retired)
    hk_images_collect();
  return status;
}
