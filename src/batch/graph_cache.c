#include "batch/graph_cache.h"

#include <stdlib.h>

#include "backends/common/optional.h"
#include "kernel/handle.h"
#include "sync/lock.h"

/* A graph may be replaced after this many submits without it. It is well above HK_SIGHTING_LIFE,
 * so that a long cycle of sequences cannot thrash the cache: a cycle that leaves its graphs idle
 * for this long is too long for its other sequences to be remembered. */
#define IDLE_SUBMITS 1024

static hk_list retired = HK_LIST_INIT(retired);
static atomic_size_t retired_count; /* lets `collect` skip the lock when there is no work */

static hk_graph *graph_of(hk_list *link) {
  return HK_CONTAINER(link, hk_graph, link);
}

static size_t bucket_of(const hk_piece *piece) {
  return (piece->hash >> 1) % HK_GRAPHS_MAX;
}

/* ---- Retiring and destroying ---- */

static void retire(hk_graph *graph) {
  HK_ASSERT_LOCKED();
  if (graph->is_retired)
    return;
  hk_graph_cache *cache = graph->target->hook_data;
  cache->count--;
  cache->nodes -= graph->piece.count;
  hk_graph **at = &cache->buckets[bucket_of(&graph->piece)];
  while (*at != graph)
    at = &(*at)->next;
  *at = graph->next;
  graph->is_retired = true;
  hk_list_remove(&graph->link);
  hk_list_append(&retired, &graph->link);
  retired_count++;
}

static void retire_users_of(const hk_image *image) {
  HK_ASSERT_LOCKED();
  hk_graph_cache *cache = image->target->hook_data;
  if (!image->holds || !cache)
    return;
  HK_LIST_FOR_EACH (link, &cache->graphs) {
    hk_graph *graph = graph_of(link);
    for (size_t i = 0; i < graph->piece.count && !graph->is_retired; i++)
      if (graph->images[i] == image)
        retire(graph);
  }
}

static void destroy(hk_graph *graph) {
  hk_target *target = graph->target;
  if (graph->native && !target->is_orphan)
    HK_UNLOCKED(target->backend->graphs)->destroy(graph->native);
  hk_lock();
  for (size_t i = 0; i < graph->piece.count; i++)
    graph->images[i]->holds--;
  hk_unlock();
  free(graph->held);
  free(graph);
}

static void collect(void) {
  if (!retired_count)
    return;
  hk_list idle = HK_LIST_INIT(idle);
  hk_lock();
  HK_LIST_FOR_EACH (link, &retired) {
    if (graph_of(link)->is_busy)
      continue;
    hk_list_remove(link);
    hk_list_append(&idle, link);
    retired_count--;
  }
  hk_unlock();
  HK_LIST_FOR_EACH (link, &idle)
    destroy(graph_of(link));
}

static const hk_image_hooks hooks = {.on_retire = retire_users_of, .collect = collect};

/* ---- For plans ---- */

hk_graph_cache *hk_graph_cache_of(hk_target *target) {
  HK_ASSERT_LOCKED();
  hk_graph_cache *cache = target->hook_data;
  if (!cache && !target->stale && (cache = calloc(1, sizeof *cache))) {
    hk_list_init(&cache->graphs);
    hk_images_set_hooks(&hooks);
    target->hook_data = cache;
  }
  return cache;
}

bool hk_graph_exists(const hk_graph_cache *cache, const hk_piece *piece) {
  const hk_graph *graph = cache->buckets[bucket_of(piece)];
  while (graph && graph->piece.hash != piece->hash)
    graph = graph->next;
  return graph != NULL;
}

static bool is_full(const hk_graph_cache *cache, const hk_piece *piece) {
  return cache->count == HK_GRAPHS_MAX || cache->nodes + piece->count > HK_GRAPHS_MAX_NODES;
}

static bool oldest_is_idle(const hk_graph_cache *cache) {
  return cache->sightings.clock - graph_of(cache->graphs.next)->used >= IDLE_SUBMITS;
}

bool hk_graph_has_room(const hk_graph_cache *cache, const hk_piece *piece) {
  return piece->count <= HK_GRAPH_MAX_NODES && piece->bytes <= HK_GRAPH_MAX_BYTES &&
         (!is_full(cache, piece) || oldest_is_idle(cache));
}

/* ---- Acquiring and releasing ---- */

/* The nodes were read without the lock, so their functions may have been replaced since. */
static bool is_current(const hk_graph_node *nodes, hk_batch_launch *const *launches, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const hk_kernel *kernel = launches[i]->kernel;
    if (atomic_load(&kernel->own_cell->function) != nodes[i].function ||
        kernel->module->image->is_paused)
      return false;
  }
  return true;
}

static hk_graph *find(hk_graph_cache *cache, uintptr_t queue, const hk_piece *piece,
                      const hk_graph_node *nodes) {
  hk_graph *graph = cache->buckets[bucket_of(piece)];
  while (graph && (graph->queue != queue || memcmp(&graph->piece, piece, sizeof *piece) != 0 ||
                   memcmp(graph->nodes, nodes, piece->count * sizeof *nodes) != 0))
    graph = graph->next;
  return graph;
}

static bool make_room(hk_graph_cache *cache, const hk_piece *piece, bool *out_replaced) {
  while (is_full(cache, piece) && hk_graph_has_room(cache, piece)) {
    retire(graph_of(cache->graphs.next));
    *out_replaced = true;
  }
  return hk_graph_has_room(cache, piece);
}

static hk_graph *add(hk_target *target, uintptr_t queue, const hk_piece *piece,
                     const hk_graph_node *nodes, hk_batch_launch *const *launches) {
  hk_graph_cache *cache = target->hook_data;
  hk_graph *graph = malloc(sizeof *graph + piece->count * (sizeof *nodes + sizeof(hk_image *)));
  if (!graph)
    return NULL;
  hk_graph **bucket = &cache->buckets[bucket_of(piece)];
  *graph = (hk_graph){.target = target,
                      .queue = queue,
                      .piece = *piece,
                      .images = (hk_image **)(void *)(graph->nodes + piece->count),
                      .next = *bucket};
  *bucket = graph;
  for (size_t i = 0; i < piece->count; i++) {
    graph->nodes[i] = nodes[i];
    graph->images[i] = launches[i]->kernel->module->image;
    graph->images[i]->holds++;
  }
  hk_list_init(&graph->link);
  cache->count++;
  cache->nodes += piece->count;
  return graph;
}

hk_graph *hk_graph_acquire(hk_target *target, uintptr_t queue, const hk_piece *piece,
                           const hk_graph_node *nodes, hk_batch_launch *const *launches,
                           bool *out_replaced) {
  HK_ASSERT_LOCKED();
  hk_graph_cache *cache = target->hook_data;
  if (!cache || !is_current(nodes, launches, piece->count))
    return NULL;
  hk_graph *graph = find(cache, queue, piece, nodes);
  if (!graph && make_room(cache, piece, out_replaced))
    graph = add(target, queue, piece, nodes, launches);
  if (!graph || graph->is_busy)
    return NULL;
  graph->is_busy = true;
  graph->used = cache->sightings.clock;
  hk_list_remove(&graph->link);
  hk_list_append(&cache->graphs, &graph->link);
  return graph;
}

bool hk_graph_release(hk_graph *graph, hk_graph_outcome outcome) {
  HK_ASSERT_LOCKED();
  graph->is_busy = false;
  if (graph->is_retired)
    return true;
  hk_graph_cache *cache = graph->target->hook_data;
  if (outcome == HK_GRAPH_LAUNCHED)
    hk_sightings_earn(&cache->sightings, graph->piece.count);
  if (outcome == HK_GRAPH_FAILED)
    hk_sightings_mark_failed(&cache->sightings, &graph->piece);
  if (outcome == HK_GRAPH_FAILED || !graph->native)
    retire(graph);
  return graph->is_retired;
}
