/* Steps of dependent small kernels, timed until the device has finished: as a batch, with bare
 * cuLaunchKernel calls, and with hand-written graph code.
 *
 * The three take turns in blocks of steps, each going first as often as the others, and a ratio is
 * the median over those rounds. */
#include "batch.h"

#include <hkcache/batch.h>
#include <hkcache/memory.h>

#define ROUNDS 18
#define WARM_UP_STEPS 8 /* enough for a batch to build its graph */
#define MIN_BLOCK_STEPS 4

const char steps_text[] =
    "extern \"C\" __global__ void advance(unsigned *y, unsigned a, unsigned n, unsigned m) {\n"
    "  if (blockIdx.x == 0 && threadIdx.x == 0)\n"
    "    *y = *y * m + a + n * gridDim.x;\n"
    "}\n";

HK_KERNEL(advance, steps_text, (uint32_t *, y), (uint32_t, a), (uint32_t, n), (uint32_t, m));

typedef struct row {
  steps_change change;
  uint32_t length, block_kernels;
  bool waits; /* after each step */
} row;

enum { OURS, DIRECT, GRAPH, SIDES };

typedef struct race {
  row row;
  const suite_device *device;
  hk_batch *batch;
  steps sides[SIDES];
} race;

static bool launch_batch(const race *r, const steps *s) {
  hk_launch_config config = {.block = {SUITE_THREADS}, .batch = r->batch};
  for (uint32_t i = 0; i < s->length; i++) {
    config.grid[0] = steps_grid(s, i);
    if (advance_launch(advance_lookup(r->device->target, NULL), &config, s->y, steps_a(s, i), s->n,
                       s->m))
      return gb_fail("%s", hk_last_error());
  }
  return suite_ok(hk_batch_submit(r->batch, s->stream));
}

static bool time_block(race *r, size_t side, uint32_t count, double *out_ns) {
  steps *s = &r->sides[side];
  double start = suite_now();
  for (uint32_t left = count; left--; s->step++) {
    bool queued = side == OURS     ? launch_batch(r, s)
                  : side == DIRECT ? steps_launch_each(s)
                                   : steps_launch_graph(s);
    if (!queued || ((r->row.waits || !left) && !suite_cuda.finish(s->stream)))
      return false;
  }
  *out_ns = (suite_now() - start) * 1e9 / count / s->length;
  return true;
}

static bool check(const race *r, size_t side) {
  static const char *const names[SIDES] = {"the batch", "direct launches", "the graph"};
  steps s = r->sides[side];
  uint32_t expected = 0, found, count = s.step;
  for (s.step = 0; s.step < count; s.step++)
    for (uint32_t i = 0; i < s.length; i++)
      expected = expected * s.m + steps_a(&s, i) + s.n * steps_grid(&s, i);
  return suite_ok(hk_memory_read(r->device->target, &found, s.y, sizeof found)) &&
         (found == expected ||
          gb_fail("wrong kernel output from %s: %u, not %u", names[side], found, expected));
}

static bool time_rounds(gb_state *state, race *r) {
  double ns[SIDES][ROUNDS], to_direct[ROUNDS], to_graph[ROUNDS];
  uint32_t count = r->row.block_kernels / r->row.length;
  count = count < MIN_BLOCK_STEPS ? MIN_BLOCK_STEPS : count;
  for (size_t side = 0; side < SIDES; side++)
    if (!time_block(r, side, WARM_UP_STEPS, &ns[side][0]))
      return false;
  uint64_t replays = hk_cache_stat(r->device->cache, HK_STAT_GRAPH_REPLAYS);
  gb_start(state);
  for (size_t round = 0; round < ROUNDS; round++) {
    for (size_t turn = round; turn < round + SIDES; turn++)
      if (!time_block(r, turn % SIDES, count, &ns[turn % SIDES][round]))
        return false;
    to_direct[round] = ns[OURS][round] / ns[DIRECT][round];
    to_graph[round] = ns[OURS][round] / ns[GRAPH][round];
    gb_add_time(state, ns[OURS][round] * 1e-9);
  }
  gb_stop(state);
  replays = hk_cache_stat(r->device->cache, HK_STAT_GRAPH_REPLAYS) - replays;
  gb_counter(state, "ns", suite_median(ns[OURS], ROUNDS));
  gb_counter(state, "direct_ns", suite_median(ns[DIRECT], ROUNDS));
  gb_counter(state, "graph_ns", suite_median(ns[GRAPH], ROUNDS));
  gb_counter(state, "to_direct", suite_median(to_direct, ROUNDS));
  gb_counter(state, "to_graph", suite_median(to_graph, ROUNDS));
  gb_counter(state, "replayed", (double)replays / ROUNDS / count);
  return check(r, OURS) && check(r, DIRECT) && check(r, GRAPH);
}

static bool run_steps(gb_state *state, void *arg) {
  static const uint32_t zeros[SIDES];
  race r = {.row = *(const row *)arg, .device = suite_device_get_bare(&suite_cuda)};
  if (!r.device || !suite_cuda.make_current(true))
    return false;
  hk_target *target = r.device->target;
  void *memory;
  if (!suite_ok(hk_memory_alloc(target, sizeof zeros, &memory)))
    return false;
  for (size_t i = 0; i < SIDES; i++)
    r.sides[i] =
        (steps){r.row.change, r.row.length, 0, r.device->stream, (uint32_t *)memory + i, 7, 33};
  bool right = suite_ok(hk_memory_write(target, memory, zeros, sizeof zeros)) &&
               suite_ok(hk_target_sync(target)) && suite_ok(hk_batch_create(target, &r.batch)) &&
               steps_by_hand_open(&r.sides[GRAPH]) && time_rounds(state, &r);
  steps_by_hand_close();
  hk_batch_destroy(r.batch);
  hk_memory_free(target, memory);
  return right;
}

SUITE_GROUP(55) {
  static const char *const changes[] = {"nothing", "arguments", "grids"};
  static const uint32_t lengths[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 100, 300, STEPS_LONGEST};
  gb_options options = {.iterations = ROUNDS, .manual_time = true};
  for (steps_change change = STEPS_NOTHING; change <= STEPS_GRIDS; change++)
    gb_add(run_steps, &(row){change, 100, 5000, false}, sizeof(row), options, "batch/cuda/steps/%s",
           changes[change]);
  options.repetitions = 1;
  for (steps_change change = STEPS_NOTHING; change <= STEPS_GRIDS; change++)
    for (int waits = 0; waits < 2; waits++)
      for (size_t i = 0; i < SUITE_COUNT(lengths); i++)
        gb_add(run_steps, &(row){change, lengths[i], 400, waits}, sizeof(row), options,
               "batch/cuda/sweep/%s/%s/%u", changes[change], waits ? "waited" : "queued",
               lengths[i]);
}
