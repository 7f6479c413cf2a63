/* Steps of kernels, timed until the device has finished: as a batch, with bare cuLaunchKernel
 * calls, and with hand-written graph code.
 *
 * The sides take turns in blocks of steps, each going first as often as the others, and a ratio is
 * the median over those rounds. */
#include "batch.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <hkcache/batch.h>
#include <hkcache/cuda.h>
#include <hkcache/memory.h>

#define ROUNDS 18
#define WARM_UP_STEPS 8 /* enough for a batch to build the graphs of a step that repeats */
#define MIN_BLOCK_STEPS 4
#define LONG_STEP_NS                                                                               \
  4000000 /* a row of longer steps has a third of the rounds, and one step a block */

/* With PROGRAMMATIC it is written as for a programmatic launch, by someone who has tuned it. */
const char steps_text[] =
    "extern \"C\" __global__ void advance(unsigned *y, unsigned a, unsigned n, unsigned m) {\n"
    "  if (blockIdx.x == 0 && threadIdx.x == 0)\n"
    "    *y = *y * m + a + n * gridDim.x;\n"
    "}\n"
    "__device__ unsigned now() {\n"
    "  unsigned ns;\n"
    "  asm volatile(\"mov.u32 %0, %%globaltimer_lo;\" : \"=r\"(ns));\n"
    "  return ns;\n"
    "}\n"
    "extern \"C\" __global__ void spread(unsigned *y, unsigned a, unsigned n, unsigned m) {\n"
    "#ifdef PROGRAMMATIC\n"
    "  if (gridDim.x <= 256)\n"
    "    asm volatile(\"griddepcontrol.launch_dependents;\");\n"
    "  asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
    "#endif\n"
    "  if (n)\n"
    "    for (unsigned start = now(); now() - start < n;) {}\n"
    "  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "  y[i] = y[i] * m + a + gridDim.x;\n"
    "}\n";

HK_KERNEL(advance, steps_text, (uint32_t *, y), (uint32_t, a), (uint32_t, n), (uint32_t, m));
HK_KERNEL(spread, steps_text, (uint32_t *, y), (uint32_t, a), (uint32_t, n), (uint32_t, m));

enum { OURS, DIRECT, GRAPH, SIDES };

typedef struct race {
  steps_row row;
  hk_cache *cache;
  hk_target *target;
  const hk_options *options;
  hk_batch *batch;
  void *streams[STEPS_MOST_STREAMS];
  size_t side_count;
  steps sides[SIDES];
} race;

/* ---- Timing ---- */

static hk_status record_spread(const race *r, const steps *s, hk_launch_config *config, uint32_t *y,
                               uint32_t i) {
  static const hk_cuda_cluster pair = {HK_EXTENSION_CUDA_CLUSTER, sizeof pair, NULL, {2}};
  if (r->row.way == STEPS_CLUSTER)
    config->extension = i == r->row.length / 2 ? &pair : NULL;
  hk_status status =
      r->row.way == STEPS_IN_LANES ? hk_batch_lane(r->batch, i % STEPS_LANES) : HK_OK;
  return status ? status
                : spread_launch(spread_lookup(r->target, r->options), config, y, steps_a(s, i),
                                s->n, s->m);
}

static bool launch_batch(const race *r, const steps *s, uint32_t stream) {
  hk_launch_config config = {.block = {steps_threads(&r->row)},
                             .flags = r->row.way == STEPS_PROGRAMMATIC ? HK_LAUNCH_PROGRAMMATIC : 0,
                             .batch = r->batch};
  for (uint32_t i = 0, length = steps_length(s); i < length; i++) {
    uint32_t *y = steps_y(s, stream, i);
    config.grid[0] = steps_grid(s, i);
    if (r->row.blocks ? record_spread(r, s, &config, y, i)
                      : advance_launch(advance_lookup(r->target, NULL), &config, y, steps_a(s, i),
                                       s->n, s->m))
      return gb_fail("%s", hk_last_error());
  }
  return suite_ok(hk_batch_submit(r->batch, s->streams[stream]));
}

static bool time_block(race *r, size_t side, uint32_t count, double *out_ns) {
  steps *s = &r->sides[side];
  double start = suite_now(), kernels = 0;
  for (uint32_t left = count; left--; s->step++) {
    bool is_right = true;
    for (uint32_t i = 0; i < r->row.streams && is_right; i++)
      is_right = side == OURS     ? launch_batch(r, s, i)
                 : side == DIRECT ? steps_launch_each(s, i)
                                  : steps_launch_graph(s);
    for (uint32_t i = 0; i < r->row.streams && is_right && (r->row.waits || !left); i++)
      is_right = suite_cuda.finish(s->streams[i]);
    if (!is_right)
      return false;
    kernels += steps_length(s) * r->row.streams;
  }
  *out_ns = (suite_now() - start) * 1e9 / kernels;
  return true;
}

/* ---- Checking ---- */

static uint32_t expected_in(steps s, uint32_t array) {
  uint32_t value = 0, count = s.step;
  for (s.step = 0; s.step < count; s.step++)
    for (uint32_t i = array; i < steps_length(&s); i += steps_arrays(s.row))
      value = value * s.m + steps_a(&s, i) + (s.row->blocks ? 1 : s.n) * steps_grid(&s, i);
  return value;
}

static bool check(const race *r, size_t side) {
  static const char *const names[SIDES] = {"the batch", "direct launches", "the graph"};
  const steps *s = &r->sides[side];
  size_t count = r->row.blocks ? (size_t)r->row.blocks * STEPS_WIDE_THREADS : 1;
  uint32_t *found = malloc(count * sizeof *found);
  if (!found)
    return gb_fail("out of memory");
  bool is_right = true;
  for (uint32_t array = 0; array < steps_arrays(&r->row) && is_right; array++) {
    uint32_t expected = expected_in(*s, array);
    for (uint32_t stream = 0; stream < r->row.streams && is_right; stream++) {
      is_right = suite_ok(
          hk_memory_read(r->target, found, steps_y(s, stream, array), count * sizeof *found));
      for (size_t i = 0; i < count && is_right; i++)
        is_right = found[i] == expected || gb_fail("wrong kernel output from %s: %u, not %u",
                                                   names[side], found[i], expected);
    }
  }
  free(found);
  return is_right;
}

/* ---- A row ---- */

static bool is_long(const steps_row *row) {
  return (uint64_t)row->length * row->streams * (row->kernel_ns + 3000) > LONG_STEP_NS;
}

static size_t rounds_of(const steps_row *row) {
  return is_long(row) ? ROUNDS / 3 : ROUNDS;
}

static bool time_rounds(gb_state *state, race *r) {
  double ns[SIDES][ROUNDS] = {0}, ratios[SIDES][ROUNDS];
  size_t rounds = rounds_of(&r->row), sides = r->side_count;
  uint32_t count = r->row.block_kernels / r->row.length / r->row.streams;
  count = is_long(&r->row) ? 1U + !r->row.waits : count < MIN_BLOCK_STEPS ? MIN_BLOCK_STEPS : count;
  for (size_t side = 0; side < sides; side++)
    if (!time_block(r, side, is_long(&r->row) ? WARM_UP_STEPS / 2 : WARM_UP_STEPS, &ns[side][0]))
      return false;
  uint64_t replays = hk_cache_stat(r->cache, HK_STAT_GRAPH_REPLAYS);
  gb_start(state);
  for (size_t round = 0; round < rounds; round++) {
    for (size_t turn = round; turn < round + sides; turn++)
      if (!time_block(r, turn % sides, count, &ns[turn % sides][round]))
        return false;
    for (size_t side = DIRECT; side < sides; side++)
      ratios[side][round] = ns[OURS][round] / ns[side][round];
    gb_add_time(state, ns[OURS][round] * 1e-9);
  }
  gb_stop(state);
  replays = hk_cache_stat(r->cache, HK_STAT_GRAPH_REPLAYS) - replays;
  gb_counter(state, "ns", suite_median(ns[OURS], rounds));
  gb_counter(state, "direct_ns", suite_median(ns[DIRECT], rounds));
  gb_counter(state, "to_direct", suite_median(ratios[DIRECT], rounds));
  if (sides > GRAPH) {
    gb_counter(state, "graph_ns", suite_median(ns[GRAPH], rounds));
    gb_counter(state, "to_graph", suite_median(ratios[GRAPH], rounds));
  }
  gb_counter(state, "replayed", (double)replays / (double)rounds / count / r->row.streams);
  for (size_t side = 0; side < sides; side++)
    if (!check(r, side))
      return false;
  return true;
}

static char directory[PATH_MAX];

static void remove_directory(void) {
  suite_remove_tree(directory);
}

/* Each row has a cache of its own, so that it finds no graphs of another row. They share a
 * directory, which saves each row a compile. */
static bool open_cache(race *r) {
  if (!*directory) {
    const char *parent = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/hk-bench-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(directory) || atexit(remove_directory) != 0)
      return gb_fail("cannot make a scratch directory; check TMPDIR");
  }
  char dir[sizeof directory + 8];
  snprintf(dir, sizeof dir, "dir=%s", directory);
  const char *settings[] = {dir, r->row.way == STEPS_OVERLAP ? "overlap=1" : NULL, NULL};
  return suite_ok(hk_cache_create(settings, &r->cache)) &&
         suite_ok(hk_target_open(r->cache, "cuda", &r->target)) &&
         suite_ok(hk_batch_create(r->target, &r->batch)) &&
         (r->row.way != STEPS_PROGRAMMATIC ||
          suite_ok(hk_options_split("-DPROGRAMMATIC", &r->options)));
}

static bool open_sides(race *r, void **out_memory) {
  size_t elements = steps_elements(&r->row) * steps_arrays(&r->row) * r->row.streams;
  size_t bytes = SIDES * elements * sizeof(uint32_t);
  void *zeros = calloc(1, bytes);
  bool is_open = (zeros || gb_fail("out of memory")) &&
                 suite_ok(hk_memory_alloc(r->target, bytes, out_memory)) &&
                 suite_ok(hk_memory_write(r->target, *out_memory, zeros, bytes)) &&
                 suite_ok(hk_target_sync(r->target));
  free(zeros);
  r->side_count = steps_have_graph(&r->row) ? SIDES : GRAPH;
  for (size_t i = 0; i < SIDES && is_open; i++)
    r->sides[i] = (steps){&r->row,
                          0,
                          r->row.blocks ? r->row.kernel_ns : 7,
                          33,
                          (uint32_t *)*out_memory + i * elements,
                          r->streams};
  return is_open && steps_by_hand_open(&r->sides[GRAPH], r->streams);
}

static bool run_steps(gb_state *state, void *arg) {
  race r = {.row = *(const steps_row *)arg};
  if (!suite_device_get_bare(&suite_cuda) || !suite_cuda.make_current(true))
    return false;
  void *memory = NULL;
  bool right = open_cache(&r) && open_sides(&r, &memory) && time_rounds(state, &r);
  steps_by_hand_close();
  hk_batch_destroy(r.batch);
  if (memory)
    hk_memory_free(r.target, memory);
  hk_cache_destroy(r.cache);
  return right;
}

/* ---- The rows ---- */

static const char *const changes[] = {"nothing", "arguments", "grids", "random_grids"};

static void add_row(steps_row row, int repetitions, const char *family, const char *name) {
  gb_options options = {
      .iterations = rounds_of(&row), .repetitions = repetitions, .manual_time = true};
  gb_add(run_steps, &row, sizeof row, options, "batch/cuda/%s/%s", family, name);
}

static void add_tiny_kernels(void) {
  static const uint32_t lengths[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 100, 300, STEPS_LONGEST};
  for (steps_change change = STEPS_NOTHING; change <= STEPS_GRIDS; change++)
    add_row((steps_row){change, 100, 5000, .streams = 1}, 0, "steps", changes[change]);
  for (steps_change change = STEPS_NOTHING; change <= STEPS_GRIDS; change++) {
    for (size_t i = 0; i < 2 * SUITE_COUNT(lengths); i++) {
      bool waits = i >= SUITE_COUNT(lengths);
      uint32_t length = lengths[i % SUITE_COUNT(lengths)];
      char name[64];
      snprintf(name, sizeof name, "%s/%s/%u", changes[change], waits ? "waited" : "queued", length);
      add_row((steps_row){change, length, 400, waits, .streams = 1}, 1, "sweep", name);
    }
  }
}

static void add_mechanisms(void) {
  static const struct {
    const char *name;
    steps_way way;
    uint32_t blocks;
    steps_change change;
  } rows[] = {{"plain", STEPS_PLAIN, 128, STEPS_NOTHING},
              {"overlap", STEPS_OVERLAP, 128, STEPS_NOTHING},
              {"overlap_4096", STEPS_OVERLAP, 4096, STEPS_NOTHING},
              {"programmatic", STEPS_PROGRAMMATIC, 128, STEPS_NOTHING},
              {"programmatic_4096", STEPS_PROGRAMMATIC, 4096, STEPS_NOTHING},
              {"lanes", STEPS_IN_LANES, 128, STEPS_NOTHING},
              {"one_cluster", STEPS_CLUSTER, 128, STEPS_NOTHING},
              {"arguments_waited", STEPS_PLAIN, 128, STEPS_ARGUMENTS},
              {"new_length", STEPS_PLAIN, 128, STEPS_LENGTH}};
  for (size_t i = 0; i < SUITE_COUNT(rows); i++)
    add_row((steps_row){rows[i].change, 100, 5000, rows[i].change == STEPS_ARGUMENTS,
                        rows[i].blocks, 0, 1, rows[i].way},
            0, "wide", rows[i].name);
}

/* Where a graph has the least to offer: kernels that run longer than a launch takes. */
static void add_long_kernels(uint32_t streams, uint32_t microseconds, uint32_t length) {
  for (int i = 0; i < 8; i++) {
    steps_row row = {(steps_change)(i / 2),
                     length,
                     3000 / (microseconds + 3),
                     i % 2,
                     128,
                     1000 * microseconds,
                     streams,
                     STEPS_PLAIN};
    char name[64];
    snprintf(name, sizeof name, "%s/%s/%uus/%u/%u", changes[row.change],
             row.waits ? "waited" : "queued", microseconds, length, streams);
    add_row(row, 1, "long", name);
  }
}

SUITE_GROUP(55) {
  static const uint32_t microseconds[] = {1, 3, 5, 15, 50}, lengths[] = {1, 2, 3, 5, 8, 16, 100};
  add_tiny_kernels();
  add_mechanisms();
  for (size_t i = 0; i < SUITE_COUNT(microseconds); i++) {
    for (size_t j = 0; j < SUITE_COUNT(lengths); j++)
      add_long_kernels(1, microseconds[i], lengths[j]);
    if (i % 2)
      continue;
    add_long_kernels(1, microseconds[i], STEPS_LONGEST);
    for (uint32_t streams = 4; streams <= STEPS_MOST_STREAMS; streams *= 4)
      for (size_t j = 0; j < SUITE_COUNT(lengths); j += 2)
        add_long_kernels(streams, microseconds[i], lengths[j]);
  }
  add_long_kernels(STEPS_MOST_STREAMS, 5, STEPS_LONGEST);
}
