/* Seeded random steps on a real GPU, with flags, clusters, lanes and `overlap`, against a model
 * that runs each launch in order. HK_TEST_LAUNCHES sets how many launches each thread makes, and
 * HK_TEST_SEED which.
 *
 * Every block reads what other blocks of earlier kernels wrote, and some dawdle before they read or
 * write. So a kernel that starts too early gives a wrong result. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hkcache/batch.h>

#include "cuda/shared.h"

enum { CELLS = 512, LANES = 20, ARRAYS = 2 * LANES, LONGEST = 200, PLANS = 6, THREADS = 8 };
enum { MIX, RETURNS, RESTRICTED, OWN_WAIT, KERNELS };

#define PRELUDE                                                                                    \
  "__device__ void dawdle(bool is_slow) {\n"                                                       \
  "  for (long long start = clock64(); is_slow && clock64() - start < 1500;) {}\n"                 \
  "}\n"                                                                                            \
  "__device__ void update(unsigned *to, unsigned seen, unsigned a) {\n"                            \
  "  dawdle((blockIdx.x + a) % 16 == 0);\n"                                                        \
  "  if (threadIdx.x == blockDim.x - 1) to[blockIdx.x] = to[blockIdx.x] * 33 + seen + a;\n"        \
  "}\n"                                                                                            \
  "#define KERNEL(name, qualifier) extern \"C\" __global__ void \\\n"                              \
  "  name(unsigned *qualifier to, const unsigned *qualifier from, unsigned a)\n"

static const char unedited[] = PRELUDE "KERNEL(mix, ) {\n"
                                       "  dawdle((blockIdx.x + a) % 16 == 8);\n"
                                       "  update(to, from[(blockIdx.x * 7 + a) % 512], a);\n"
                                       "}\n"
                                       "KERNEL(returns, ) {\n"
                                       "  if (a % 4 == 0 || (blockIdx.x + a) % 3 == 0) return;\n"
                                       "  update(to, from[(blockIdx.x * 7 + a) % 512], a);\n"
                                       "}\n"
                                       "KERNEL(restricted, __restrict__) {\n"
                                       "  update(to, from[blockIdx.x ^ 1] + __ldg(from), a);\n"
                                       "}\n";
static const char with_own_wait[] =
    PRELUDE "KERNEL(own_wait, ) {\n"
            "  asm volatile(\"griddepcontrol.launch_dependents;\");\n"
            "  asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
            "  update(to, from[(blockIdx.x * 7 + a) % 512], a);\n"
            "}\n";

/* A cooperative launch in clusters is one that no graph holds. */
enum { COOPERATIVE = 1, CLUSTER = 2, PRIORITY = 4, PROGRAMMATIC = 8 };

typedef struct planned {
  uint32_t kernel, a, blocks, extras, lane, to, from;
  bool joins;
} planned;

typedef struct run {
  hk_target *target;
  hk_kernel *kernels[KERNELS];
  CUstream streams[THREADS];
  uint32_t *cells[THREADS];
  bool overlaps;
  uint64_t launches_each, seed;
  atomic_int failures, wrong;
} run;

/* ---- Plans ---- */

static uint32_t below(uint64_t *seed, uint32_t limit) {
  return (uint32_t)(next_random(seed) % limit);
}

static uint32_t any_blocks(const planned *p, uint64_t *seed) {
  uint32_t most = p->extras & COOPERATIVE ? 8 : below(seed, 8) ? 64 : CELLS / 2;
  return 2 + 2 * below(seed, most);
}

static void choose_kernel(const run *r, uint32_t one_in, uint64_t *seed, planned *p) {
  p->kernel = below(seed, KERNELS + 2) % KERNELS;
  p->extras = below(seed, one_in) ? 0 : below(seed, PROGRAMMATIC);
  if ((p->kernel == OWN_WAIT || r->overlaps) && !(p->extras & COOPERATIVE) && below(seed, 2))
    p->extras |= PROGRAMMATIC;
  p->blocks = any_blocks(p, seed);
}

/* Between two joins, each lane has a pair of arrays of its own. */
static void make_plan(const run *r, uint64_t *seed, planned *plan) {
  static const uint32_t lane_counts[] = {1, 1, 1, 2, 4, LANES};
  uint32_t lanes = lane_counts[below(seed, LENGTH(lane_counts))];
  uint32_t one_in = below(seed, 2) ? 10 : 200, turn = 0;
  for (planned *p = plan; p < plan + LONGEST; p++) {
    *p = (planned){.a = (uint32_t)next_random(seed), .joins = !below(seed, 25)};
    turn += p->joins;
    p->lane = below(seed, lanes);
    p->to = 2 * ((p->lane + turn) % lanes) + below(seed, 2);
    p->from = p->to ^ 1;
    choose_kernel(r, one_in, seed, p);
  }
}

/* Changes nothing, a few launches or all; in their arguments, their sizes or their kernels. */
static void disturb(const run *r, uint64_t *seed, planned *plan) {
  uint32_t what = below(seed, 16), one_in = below(seed, 4) ? 40 : 1;
  for (planned *p = plan; what < 4 && p < plan + LONGEST; p++) {
    if (below(seed, one_in))
      continue;
    p->a = (uint32_t)next_random(seed);
    if (what == 1 && !(p->extras & (COOPERATIVE | CLUSTER)))
      p->blocks = any_blocks(p, seed);
  }
  if (!below(seed, 100))
    choose_kernel(r, 10, seed, &plan[below(seed, LONGEST)]);
}

/* ---- The model and the device ---- */

static void model(const planned *p, uint32_t (*cells)[CELLS]) {
  const uint32_t *from = cells[p->from];
  for (uint32_t b = 0, a = p->a; b < p->blocks; b++) {
    if (p->kernel == RETURNS && (a % 4 == 0 || (b + a) % 3 == 0))
      continue;
    uint32_t seen = p->kernel == RESTRICTED ? from[b ^ 1] + from[0] : from[(b * 7 + a) % CELLS];
    cells[p->to][b] = cells[p->to][b] * 33 + seen + a;
  }
}

static hk_status launch(const run *r, int thread, hk_batch *batch, const planned *p) {
  CUlaunchAttribute priority = {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value.priority = -1};
  hk_cuda_attributes given = {HK_EXTENSION_CUDA_ATTRIBUTES, sizeof given, NULL, &priority, 1};
  const void *extension = p->extras & PRIORITY ? &given : NULL;
  hk_cuda_cluster pair = {HK_EXTENSION_CUDA_CLUSTER, sizeof pair, extension, {2}};
  const hk_launch_config config = {.grid = {p->blocks},
                                   .block = {64},
                                   .flags = (p->extras & COOPERATIVE ? HK_LAUNCH_COOPERATIVE : 0) |
                                            (p->extras & PROGRAMMATIC ? HK_LAUNCH_PROGRAMMATIC : 0),
                                   .stream = r->streams[thread],
                                   .batch = batch,
                                   .extension = p->extras & CLUSTER ? &pair : extension};
  uint32_t *to = r->cells[thread] + (size_t)p->to * CELLS;
  uint32_t *from = r->cells[thread] + (size_t)p->from * CELLS, a = p->a;
  hk_status status = batch && p->joins ? hk_batch_join(batch) : HK_OK;
  if (!status && batch)
    status = hk_batch_lane(batch, p->lane);
  return status ? status : hk_launch(r->kernels[p->kernel], &config, (void *[]){&to, &from, &a});
}

static bool agrees(const run *r, int thread, uint32_t (*cells)[CELLS]) {
  static _Thread_local uint32_t found[ARRAYS][CELLS];
  return !driver.cuStreamSynchronize(r->streams[thread]) &&
         !hk_memory_read(r->target, found, r->cells[thread], sizeof found) &&
         memcmp(found, cells, sizeof found) == 0;
}

/* One step in 64 is launched directly, which checks the model too. */
static void run_steps(int thread, void *shared) {
  run *r = shared;
  static _Thread_local uint32_t cells[ARRAYS][CELLS];
  static _Thread_local planned plans[PLANS][LONGEST];
  uint64_t seed = r->seed << 32 | (uint64_t)thread << 1 | r->overlaps;
  uint32_t lengths[PLANS];
  hk_batch *batch;
  hk_status status = hk_batch_create(r->target, &batch);
  for (uint64_t step = 0, done = 0; !status && !r->wrong && done < r->launches_each; step++) {
    for (size_t i = 0; i < PLANS; i++) {
      if (!step || !below(&seed, 2000)) {
        make_plan(r, &seed, plans[i]);
        lengths[i] = 1 + below(&seed, below(&seed, 4) ? LONGEST : 8);
      }
    }
    uint32_t which = below(&seed, PLANS);
    uint32_t length = below(&seed, 16) ? lengths[which] : below(&seed, LONGEST);
    hk_batch *way = below(&seed, 64) ? batch : NULL;
    disturb(r, &seed, plans[which]);
    for (uint32_t i = 0; i < length && !status; i++) {
      model(&plans[which][i], cells);
      status = launch(r, thread, way, &plans[which][i]);
    }
    if (!status && way)
      status = hk_batch_submit(batch, r->streams[thread]);
    done += length;
    if (!status && (!below(&seed, 100) || done >= r->launches_each))
      r->wrong += !agrees(r, thread, cells);
  }
  if (status)
    fprintf(stderr, "%s\n", hk_last_error());
  r->failures += status != HK_OK;
  hk_batch_destroy(batch);
}

static uint64_t number_from(const char *variable, uint64_t otherwise) {
  const char *text = getenv(variable);
  return text ? strtoull(text, NULL, 10) : otherwise;
}

static void assert_sequences_agree(fixture *f, bool overlaps, int threads) {
  static const char *const names[KERNELS] = {"mix", "returns", "restricted", "own_wait"};
  if (the_double || device_capability() < 90)
    skip();
  fixture_reopen(f, (const char *[]){overlaps ? "overlap=1" : NULL, NULL});
  run r = {f->target, .overlaps = overlaps,
           .launches_each = number_from("HK_TEST_LAUNCHES", 100000),
           .seed = number_from("HK_TEST_SEED", 1) * THREADS + (uint64_t)threads};
  for (int i = 0; i < KERNELS; i++)
    r.kernels[i] =
        must_lookup(define(f, i == OWN_WAIT ? with_own_wait : unedited, names[i],
                           HK_PARAM(uint32_t *), HK_PARAM(const uint32_t *), HK_PARAM(uint32_t)),
                    f->target, NULL);
  for (int i = 0; i < threads; i++) {
    r.streams[i] = create_stream(primary_context());
    r.cells[i] = (uint32_t *)allocate_ints(f->target, (size_t)ARRAYS * CELLS);
  }
  assert_ok(hk_target_sync(f->target));
  run_threads(threads, run_steps, &r);
  assert_int_equal(r.failures, 0);
  assert_int_equal(r.wrong, 0);
  uint64_t replays = hk_cache_stat(f->cache, HK_STAT_GRAPH_REPLAYS);
  print_message("%llu launches, %llu graphs, %llu submits through graphs\n",
                (unsigned long long)r.launches_each * (unsigned)threads,
                (unsigned long long)hk_cache_stat(f->cache, HK_STAT_GRAPHS_BUILT),
                (unsigned long long)replays);
  assert_true(replays > r.launches_each * (unsigned)threads / LONGEST);
  for (int i = 0; i < threads; i++)
    CU(cuStreamDestroy_v2(r.streams[i]));
}

static void steps_give_what_launches_in_order_give(void **state) {
  USE_FIXTURE;
  assert_sequences_agree(f, false, THREADS);
}

static void so_they_do_with_overlap(void **state) {
  USE_FIXTURE;
  assert_sequences_agree(f, true, 1);
}

static void so_they_do_with_overlap_on_several_streams(void **state) {
  USE_FIXTURE;
  assert_sequences_agree(f, true, THREADS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(steps_give_what_launches_in_order_give),
      CUDA_TEST(so_they_do_with_overlap),
      CUDA_TEST(so_they_do_with_overlap_on_several_streams),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
