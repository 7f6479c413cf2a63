/* How a step is cut into graphs, and what those hold: attributes, lanes and joins. */
#include <string.h>
#include <unistd.h>

#include <hkcache/batch.h>

#include "cuda/shared.h"

enum { STEP = 100 };

typedef struct stage {
  fixture *f;
  hk_batch *batch;
  hk_kernel *kernel, *other;
  int32_t *out;
} stage;

static stage set_stage(fixture *f) {
  stage s = {f, NULL, must_lookup(define_answer(f), f->target, NULL),
             must_lookup(define_storing(f, 7), f->target, NULL), allocate_ints(f->target, 1024)};
  assert_ok(hk_batch_create(f->target, &s.batch));
  return s;
}

static void record_as(const stage *s, hk_kernel *kernel, hk_launch_config config, int index) {
  config.grid[0] += !config.grid[0];
  config.block[0] += !config.block[0];
  config.batch = s->batch;
  assert_ok(hk_launch(kernel, &config, (void *[]){&(int32_t *){s->out + index}}));
}

static void record(const stage *s, int first, int end) {
  for (int i = first; i < end; i++)
    record_as(s, s->kernel, (hk_launch_config){0}, i);
}

/* Returns how many launches were direct. It pauses as a program does that waits for each step. */
static long submit(const stage *s) {
  long before = the_double->launches;
  usleep(100);
  assert_ok(hk_batch_submit(s->batch, NULL));
  return the_double->launches - before;
}

#define STAT(name) hk_cache_stat(f->cache, HK_STAT_##name)

/* ---- Pieces ---- */

static void a_step_with_new_arguments_starts_before_all_are_updated(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  for (int step = 0; step < 4; step++) {
    record(&s, step, step + STEP);
    assert_int_equal(submit(&s), step ? 0 : STEP);
  }
  assert_int_equal(STAT(GRAPHS_BUILT), 5); /* of 2, 6, 16, 32 and 44 launches */
  assert_int_equal(STAT(GRAPH_REPLAYS), 3);
  assert_int_equal(STAT(NODE_UPDATES), 2 * STEP);
  assert_int_equal(the_double->last_node_count, 44);
  record(&s, 3, 3 + STEP);
  submit(&s);
  assert_int_equal(the_double->last_node_count, STEP);
  hk_batch_destroy(s.batch);
}

static void steps_of_any_length_share_their_graphs(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  uint64_t seed = 1;
  long direct = 0;
  for (int step = 0; step < 300; step++) {
    record(&s, 0, 50 + (int)(next_random(&seed) % 101));
    long now = submit(&s);
    direct += step < 100 ? 0 : now;
  }
  assert_in_range(direct, 0, 2 * 200);
  assert_in_range(STAT(GRAPHS_BUILT), 5, 80);
  assert_int_equal(STAT(NODE_UPDATES), 0);
  hk_batch_destroy(s.batch);
}

static void steps_that_differ_in_a_few_kernels_share_the_rest(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  uint64_t seed = 1;
  long direct = 0;
  for (int step = 0; step < 200; step++) {
    for (int i = 0; i < STEP; i++) {
      record(&s, i, i + 1);
      if (next_random(&seed) % 33 == 0)
        record_as(&s, s.other, (hk_launch_config){0}, 1000);
    }
    long now = submit(&s);
    direct += step < 100 ? 0 : now;
  }
  assert_in_range(direct, 0, 100 * STEP / 8);
  hk_batch_destroy(s.batch);
}

/* Building a graph costs as much as four times its launches, and some sixteen more. */
static void steps_that_never_repeat_build_few_graphs(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  uint64_t seed = 1, built = 0;
  for (int step = 0; step < 2000; step++) {
    built = step == 1000 ? STAT(GRAPHS_BUILT) : built;
    for (int i = 0; i < 24; i++)
      record_as(&s, next_random(&seed) % 2 ? s.other : s.kernel, (hk_launch_config){0}, i);
    assert_ok(hk_batch_submit(s.batch, NULL));
  }
  assert_in_range(STAT(GRAPHS_BUILT) - built, 0, 1000 * 24 / 128);
  hk_batch_destroy(s.batch);
}

static void a_short_step_has_a_graph_for_each_size_that_recurs(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  for (uint32_t step = 0; step < 40; step++) {
    bool recurs = step < 20;
    for (int i = 0; i < 3; i++)
      record_as(&s, s.kernel, (hk_launch_config){.grid = {recurs ? 1 + step % 3 : step}}, i);
    long direct = submit(&s);
    if (step > 10)
      assert_int_equal(direct, recurs ? 0 : 3);
  }
  assert_int_equal(STAT(GRAPHS_BUILT), 3);
  assert_int_equal(STAT(NODE_UPDATES), 0);
  hk_batch_destroy(s.batch);
}

static void planning_resumes_when_a_step_settles(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  long direct = 0;
  for (uint32_t step = 0; step < 600; step++) {
    record_as(&s, s.kernel, (hk_launch_config){.grid = {step < 300 ? 1 + step : 1}}, 0);
    direct = submit(&s);
  }
  assert_int_equal(direct, 0);
  hk_batch_destroy(s.batch);
}

/* ---- Attributes ---- */

static void flags_and_attributes_are_replayed(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  for (int step = 0; step < 6; step++) {
    CUlaunchAttribute priority;
    memset(&priority, step, sizeof priority); /* only an attribute's own bytes count */
    priority.id = CU_LAUNCH_ATTRIBUTE_PRIORITY;
    priority.value.priority = step < 3 ? -1 : -4;
    hk_cuda_attributes given = {HK_EXTENSION_CUDA_ATTRIBUTES, sizeof given, NULL, &priority, 1};
    hk_cuda_cluster pair = {HK_EXTENSION_CUDA_CLUSTER, sizeof pair, NULL, {2}};
    record_as(&s, s.kernel, (hk_launch_config){.extension = &given}, 0);
    record_as(&s, s.kernel, (hk_launch_config){.grid = {4}, .extension = &pair}, 1);
    record_as(&s, s.kernel, (hk_launch_config){.flags = HK_LAUNCH_COOPERATIVE}, 2);
    record_as(&s, s.kernel, (hk_launch_config){.flags = HK_LAUNCH_PROGRAMMATIC}, 3);
    int wanted = priority.value.priority;
    priority.value.priority = 0; /* the batch has a copy */
    long direct = submit(&s);
    if (step % 3 < 2)
      continue;
    const double_node *nodes = the_double->last_nodes;
    assert_int_equal(direct, 0);
    assert_int_equal(the_double->last_node_count, 4);
    assert_int_equal(nodes[0].priority, wanted);
    assert_int_equal(nodes[1].priority, DOUBLE_STREAM_PRIORITY);
    assert_true(nodes[1].attributes >> CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION & 1);
    assert_true(nodes[2].attributes >> CU_LAUNCH_ATTRIBUTE_COOPERATIVE & 1);
  }
  assert_int_equal(STAT(NODE_UPDATES), 0);
  hk_cuda_attributes none = {HK_EXTENSION_CUDA_ATTRIBUTES, sizeof none, NULL, NULL, 1};
  assert_fails(
      hk_launch(s.kernel, ONE_THREAD(.batch = s.batch, .extension = &none), (void *[]){&s.out}),
      HK_ERROR_INVALID, "`attributes` is NULL");
  hk_batch_destroy(s.batch);
}

static void what_no_graph_holds_is_launched_between_graphs(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  CUlaunchAttribute event = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT};
  hk_cuda_attributes given = {HK_EXTENSION_CUDA_ATTRIBUTES, sizeof given, NULL, &event, 1};
  the_double->settings.traced_params = 1;
  unsigned long long trails[3];
  for (int step = 0; step < 3; step++) {
    the_double->trail = 0;
    record(&s, 0, 60);
    record_as(&s, s.kernel, (hk_launch_config){.extension = &given}, 60);
    record(&s, 61, STEP);
    assert_int_equal(submit(&s), step ? 1 : STEP);
    trails[step] = the_double->trail;
    assert_int_equal(trails[step], trails[0]);
  }
  assert_int_equal(the_double->last.attributes[0].id, event.id);
  assert_int_equal(STAT(GRAPHS_BUILT), 2);
  hk_batch_destroy(s.batch);
}

static void sizes_that_a_launch_would_refuse_are_refused_in_a_graph(void **state) {
  USE_FIXTURE;
  if (device_capability() < 90)
    skip();
  stage s = set_stage(f);
  hk_cuda_cluster pair = {HK_EXTENSION_CUDA_CLUSTER, sizeof pair, NULL, {2}};
  const hk_launch_config configs[] = {{.extension = &pair}, {.flags = HK_LAUNCH_COOPERATIVE}};
  for (size_t i = 0; i < LENGTH(configs); i++) {
    for (int step = 0; step < 8; step++) {
      hk_launch_config config = configs[i];
      config.grid[0] = step < 3 ? 2 : 1000001;
      record(&s, 0, 20);
      record_as(&s, s.kernel, config, 20);
      hk_status status = hk_batch_submit(s.batch, NULL);
      if (step < 3)
        assert_ok(status);
      else
        assert_fails(status, i ? HK_ERROR_LIMIT : HK_ERROR_INVALID, "launch 21 of 21", "1000001");
    }
  }
  assert_true(STAT(GRAPH_REPLAYS) >= 4);
  hk_batch_destroy(s.batch);
}

static void a_kernels_own_cluster_size_is_checked_in_a_graph(void **state) {
  USE_FIXTURE;
  if (the_double || device_capability() < 90)
    skip();
  stage s = set_stage(f);
  const char *text = "__global__ void __cluster_dims__(2) pairs(int *out) { *out = 1; }";
  hk_kernel *pairs = must_lookup(define(f, text, "pairs", HK_PARAM(int *)), f->target, NULL);
  for (int step = 0; step < 6; step++) {
    record(&s, 0, 20);
    record_as(&s, pairs, (hk_launch_config){.grid = {step < 3 ? 2 : 3}}, 20);
    hk_status status = hk_batch_submit(s.batch, NULL);
    if (step < 3)
      assert_ok(status);
    else
      assert_fails(status, HK_ERROR_INVALID, "launch 21 of 21", "__cluster_dims__");
    assert_ok(hk_target_sync(f->target));
  }
  hk_batch_destroy(s.batch);
}

/* The middle kernel may start early and never waits, so it ends long before the first. */
static void a_plain_launch_follows_all_that_came_before(void **state) {
  USE_FIXTURE;
  if (the_double || device_capability() < 90)
    skip();
  stage s = set_stage(f);
  const char *text = "__global__ void slow(int *out) {\n"
                     "  asm volatile(\"griddepcontrol.launch_dependents;\");\n"
                     "  for (long long start = clock64(); clock64() - start < 500000;) {}\n"
                     "  ++*out;\n"
                     "}\n"
                     "__global__ void add(int *out) { out[1] += out[0]; }\n";
  hk_kernel *slow = must_lookup(define(f, text, "slow", HK_PARAM(int *)), f->target, NULL);
  hk_kernel *add = must_lookup(define(f, text, "add", HK_PARAM(int *)), f->target, NULL);
  for (int step = 1; step <= 20; step++) {
    record_as(&s, slow, (hk_launch_config){0}, 0);
    record_as(&s, s.kernel, (hk_launch_config){.flags = HK_LAUNCH_PROGRAMMATIC}, 2);
    /* In half of the steps, it follows through a join. */
    if (step > 10) {
      assert_ok(hk_batch_lane(s.batch, 1));
      record(&s, 3, 4);
      assert_ok(hk_batch_join(s.batch));
    }
    record_as(&s, add, (hk_launch_config){0}, 0);
    assert_ok(hk_batch_submit(s.batch, NULL));
    assert_int_equal(read_int(f->target, s.out + 1), step * (step + 1) / 2);
  }
  assert_true(STAT(GRAPH_REPLAYS) >= 16);
  hk_batch_destroy(s.batch);
}

static void a_closed_target_refuses_launches_with_flags(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  record_as(&s, s.kernel, (hk_launch_config){.flags = HK_LAUNCH_PROGRAMMATIC}, 0);
  hk_target_close(f->target);
  assert_fails(hk_batch_submit(s.batch, NULL), HK_ERROR_STALE, "launch 1 of 1", "closed");
  hk_batch_destroy(s.batch);
  assert_ok(hk_target_open(f->cache, "cuda", &f->target));
}

/* ---- Lanes ---- */

/* With at most 16 lanes a graph has exactly the order that was asked for, and with more, at least
 * that. */
static void a_graph_orders_what_lanes_and_joins_order(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  for (uint64_t round = 1; round <= 40; round++) {
    uint32_t lane_count = round % 8 ? 1 + round % 16 : 40, lanes[DOUBLE_NODES], joins[DOUBLE_NODES];
    for (int step = 0; step < 3; step++) {
      uint64_t seed = round;
      for (uint32_t i = 0, lane = 0, joined = 0; i < DOUBLE_NODES; i++) {
        for (uint64_t call; (call = next_random(&seed) % 64) < 40;) {
          bool joins_now = call < 1 + round % 3;
          lane = joins_now ? 0 : (uint32_t)(next_random(&seed) % lane_count) * 1000003;
          joined += joins_now;
          assert_ok(joins_now ? hk_batch_join(s.batch) : hk_batch_lane(s.batch, lane));
        }
        lanes[i] = lane;
        joins[i] = joined;
        record(&s, (int)i, (int)i + 1);
      }
      assert_ok(hk_batch_lane(s.batch, 5)); /* a submit ends it */
      submit(&s);
    }
    assert_int_equal(the_double->last_node_count, DOUBLE_NODES);
    for (int i = 0; i < DOUBLE_NODES; i++) {
      unsigned long long wanted = 0, found = the_double->last_nodes[i].follows;
      for (int j = 0; j < i; j++)
        wanted |= (unsigned long long)(joins[j] != joins[i] || lanes[j] == lanes[i]) << j;
      assert_int_equal(lane_count > 16 ? found & wanted : found, wanted);
    }
  }
  assert_fails(hk_batch_lane(NULL, 0), HK_ERROR_INVALID, "hk_batch_lane", "NULL");
  assert_fails(hk_batch_join(NULL), HK_ERROR_INVALID, "hk_batch_join", "NULL");
  hk_batch_destroy(s.batch);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(a_step_with_new_arguments_starts_before_all_are_updated),
      CUDA_TEST(steps_of_any_length_share_their_graphs),
      CUDA_TEST(steps_that_differ_in_a_few_kernels_share_the_rest),
      CUDA_TEST(steps_that_never_repeat_build_few_graphs),
      CUDA_TEST(a_short_step_has_a_graph_for_each_size_that_recurs),
      CUDA_TEST(planning_resumes_when_a_step_settles),
      CUDA_TEST(flags_and_attributes_are_replayed),
      CUDA_TEST(what_no_graph_holds_is_launched_between_graphs),
      CUDA_TEST(sizes_that_a_launch_would_refuse_are_refused_in_a_graph),
      CUDA_TEST(a_kernels_own_cluster_size_is_checked_in_a_graph),
      CUDA_TEST(a_plain_launch_follows_all_that_came_before),
      CUDA_TEST(a_closed_target_refuses_launches_with_flags),
      CUDA_TEST(a_graph_orders_what_lanes_and_joins_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
