#include "batch/plan.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "batch/batch.h"
#include "kernel/config.h"
#include "sync/lock.h"

/* The benchmarks batch/cuda/sweep and batch/cuda/long show what these are worth. */
#define SHORTEST_PIECE 2
#define LONGEST_PIECE 512
/* A node takes half as long as a launch to get new sizes, and makes its graph slow to start. So an
 * idle device gets the first piece directly, and all of a run that is shorter than this. */
#define SHORTEST_RESIZED_RUN 24
/* No wait for the device is as short as this, with the time to record the launches. */
#define PROMPT_NS(launches) (2000 + 50 * (launches))
/* Steps begin to go without a plan once the plans for like steps have found no graph this often. */
#define FRUITLESS_PLANS 256

/* ---- Describing the launches ---- */

static bool reserve(hk_plan *plan, size_t count) {
  if (plan->capacity >= count)
    return true;
  uintptr_t likeness = plan->likeness;
  hk_plan_free(plan);
  plan->likeness = likeness;
  size_t capacity = 2 * count;
  plan->nodes = reallocarray(NULL, capacity, sizeof *plan->nodes);
  plan->launches = reallocarray(NULL, capacity, sizeof(hk_batch_launch *));
  plan->sums = reallocarray(NULL, capacity + 1, sizeof *plan->sums);
  plan->pieces = reallocarray(NULL, capacity, sizeof *plan->pieces);
  plan->capacity = plan->nodes && plan->launches && plan->sums && plan->pieces ? capacity : 0;
  return plan->capacity != 0;
}

void hk_plan_free(hk_plan *plan) {
  free(plan->nodes);
  free(plan->launches);
  free(plan->sums);
  free(plan->pieces);
  *plan = (hk_plan){0};
}

/* False if no graph can hold the launch. */
static bool describe_extras(const hk_target *target, hk_batch_launch *launch, uint64_t *out) {
  hk_launch_config config;
  hk_extras extras = {0};
  hk_batch_launch_config(launch, NULL, &config);
  hk_extras_unpack(target->backend, launch, &config);
  if (config.extension && hk_config_check(&config, target->backend, &extras))
    return false;
  return HK_UNLOCKED(target->backend->graphs)->describe(target->device, &config, &extras, out);
}

/* A node has no function if its launch must be direct, as when its module has been evicted. */
static void describe(hk_batch *batch) {
  hk_plan *plan = &batch->plan;
  hk_target *target = batch->launches.target;
  bool has_device = false;
  hk_batch_launch *launch = hk_batch_first(batch);
  for (size_t i = 0; i < batch->count; i++, launch = hk_batch_launch_next(launch)) {
    hk_graph_node *node = &plan->nodes[i];
    plan->launches[i] = launch;
    *node = (hk_graph_node){
        .function = atomic_load_explicit(&launch->kernel->own_cell->function, memory_order_relaxed),
        .bytes = launch->bytes};
    if (!launch->has_extras)
      continue;
    /* If the target is stale, so is the direct launch, which then reports that. */
    has_device = has_device || hk_target_enter(target) == HK_OK;
    if (!has_device || !describe_extras(target, launch, &node->traits))
      node->function = NULL;
  }
  if (has_device)
    hk_target_leave(target);
  hk_batch_assign_lanes(batch, plan->nodes);
  uint64_t sum = plan->sums[0] = 0;
  for (size_t i = 0; i < batch->count; i++) {
    const hk_graph_node *node = &plan->nodes[i];
    uint64_t shape = (uint64_t)node->bytes << 32 | (uint64_t)node->lane << 16 | node->joins;
    uint64_t hash = hk_hash_word(hk_hash_word(i, shape) ^ node->traits, (uintptr_t)node->function);
    plan->sums[i + 1] = sum += hk_hash_finish(hash);
  }
}

/* ---- Cutting a run into pieces ---- */

typedef struct planner {
  hk_plan *plan;
  hk_graph_cache *cache;
  uintptr_t queue;
  size_t batch_count;
  size_t end;            /* of the run */
  bool run_has_recurred; /* the very same run has been submitted before */
} planner;

static hk_piece piece_of(const planner *p, size_t first, size_t end) {
  const hk_plan *plan = p->plan;
  size_t bytes = (size_t)((char *)hk_batch_launch_next(plan->launches[end - 1]) -
                          (char *)plan->launches[first]);
  uint64_t hash = hk_hash_word(plan->sums[end] - plan->sums[first], p->queue);
  return (hk_piece){.first = first, .count = end - first, .bytes = bytes, .hash = hash | 1};
}

/* Adds the piece to the plan if it has a graph, or should get one. */
static bool take(planner *p, const hk_piece *piece, hk_sighting *sighting) {
  hk_sightings *sightings = &p->cache->sightings;
  if (!hk_graph_exists(p->cache, piece) &&
      !(sighting && hk_sighting_is_ripe(sighting) && hk_graph_has_room(p->cache, piece) &&
        (p->run_has_recurred || hk_sightings_spend(sightings, piece->count))))
    return false;
  p->plan->pieces[p->plan->piece_count++] = *piece;
  return true;
}

static void cover(planner *p, size_t first, size_t size);

static void cover_halves(planner *p, size_t first, size_t size) {
  if (size / 2 < SHORTEST_PIECE)
    return;
  if (first + size / 2 >= p->end) {
    cover_halves(p, first, size / 2);
  } else {
    cover(p, first, size / 2);
    cover(p, first + size / 2, size - size / 2);
  }
}

/* The run may end before `size` launches from `first`. */
static void cover(planner *p, size_t first, size_t size) {
  size_t end = first + size < p->end ? first + size : p->end, before = p->plan->piece_count;
  if (end < first + SHORTEST_PIECE)
    return;
  hk_piece piece = piece_of(p, first, end);
  hk_sightings *sightings = &p->cache->sightings;
  if (take(p, &piece, NULL) || take(p, &piece, hk_sightings_note(sightings, &piece)))
    return;
  cover_halves(p, first, size);
  if (p->plan->piece_count > before)
    hk_sightings_mark_served(sightings, &piece);
}

/* The pieces have 2, 6, 16, 32, 64 and so on launches. */
static void cover_in_pieces(planner *p, size_t first, bool leads_directly) {
  for (size_t size = SHORTEST_PIECE; first < p->end;) {
    if (size > SHORTEST_PIECE || !leads_directly)
      cover(p, first, size);
    first += size;
    size = size == SHORTEST_PIECE ? 6 : size == 6 ? 16 : size < LONGEST_PIECE ? 2 * size : size;
  }
}

/* When this thread's last submit with changes ended. */
static HK_THREAD_LOCAL int64_t last_end_ns;

/* Whether the device is still at work on that submit, so that nothing waits for an update. Asking
 * the driver would take as long as a launch. */
static bool follows_at_once(planner *p) {
  p->plan->has_changes = true;
  return hk_now_ns() - last_end_ns < (int64_t)PROMPT_NS(p->batch_count);
}

void hk_plan_end(const hk_plan *plan) {
  if (plan->has_changes)
    last_end_ns = hk_now_ns();
}

/* Sizes often come from a small set. A graph for each then needs no slow update. */
static bool take_with_sizes(planner *p, hk_piece piece) {
  hk_plan *plan = p->plan;
  uint64_t hash = 0;
  for (size_t i = piece.first; i < p->end; i++)
    hash = hk_hash_bytes(hash, plan->launches[i]->sizes, HK_BATCH_SIZES_BYTES);
  piece.hash = hk_hash_word(hash, piece.hash) | 1;
  p->run_has_recurred = false;
  hk_sighting *sighting = hk_sightings_note(&p->cache->sightings, &piece);
  return take(p, &piece, sighting && hk_sighting_is_habit(sighting) ? sighting : NULL);
}

static void plan_run(planner *p, size_t first) {
  hk_sightings *sightings = &p->cache->sightings;
  hk_piece whole = piece_of(p, first, p->end);
  hk_sighting *sighting = hk_sightings_note(sightings, &whole);
  hk_change change = sighting ? hk_sighting_sample(sighting, p->plan->launches + first, whole.count)
                              : HK_CHANGE_LITTLE;
  bool is_resized = change == HK_CHANGE_SIZES, is_short = whole.count < SHORTEST_RESIZED_RUN;
  bool may_be_whole = change == HK_CHANGE_LITTLE ||
                      (!is_resized && whole.count <= SHORTEST_PIECE + 1) ||
                      (whole.count > 1 && follows_at_once(p));
  hk_sighting seen = sighting ? *sighting : (hk_sighting){0};
  if (is_resized && is_short && p->batch_count > 1 && take_with_sizes(p, whole))
    return;
  p->run_has_recurred = seen.count > 1;
  if ((may_be_whole && take(p, &whole, &seen)) || (is_resized && is_short))
    return;
  size_t before = p->plan->piece_count;
  cover_in_pieces(p, first, is_resized);
  if (p->plan->piece_count > before)
    hk_sightings_mark_served(sightings, &whole);
}

/* ---- The whole batch ---- */

static void make(hk_batch *batch, uintptr_t queue) {
  hk_plan *plan = &batch->plan;
  if (!reserve(plan, batch->count))
    return;
  describe(batch);
  hk_lock();
  planner p = {.plan = plan,
               .cache = hk_graph_cache_of(batch->launches.target),
               .queue = queue,
               .batch_count = batch->count};
  if (p.cache)
    hk_sightings_tick(&p.cache->sightings, batch->count);
  for (size_t first = 0; p.cache && first < batch->count; first = p.end + 1) {
    for (p.end = first; p.end < batch->count && plan->nodes[p.end].function;)
      p.end++;
    if (p.end > first)
      plan_run(&p, first);
  }
  hk_unlock();
}

void hk_plan_make(hk_batch *batch, uintptr_t queue) {
  hk_plan *plan = &batch->plan;
  plan->piece_count = 0;
  plan->has_changes = false;
  make(batch, queue);
  if (plan->piece_count)
    plan->fruitless -= plan->fruitless < 4 ? plan->fruitless : 4;
  else
    plan->fruitless += plan->fruitless < FRUITLESS_PLANS + 4;
  plan->skips_left = plan->fruitless < FRUITLESS_PLANS ? 0 : HK_PLAN_SKIPS;
}
