/* When batches build, update, bypass and drop their graphs. */
#include <stdatomic.h>
#include <unistd.h>

#include <hkcache/batch.h>

#include "cuda/shared.h"

enum { STEP = 40, IDLE_SUBMITS = 1024, THREADS = 4 };

/* Launch i of a step stores the kernel's answer in out[i + shift]. */
typedef struct stage {
  fixture *f;
  hk_batch *batch;
  hk_def *def;
  hk_kernel *kernel;
  int32_t *out;
  CUstream stream;
  int shift;
  hk_launch_config config;
} stage;

static stage set_stage_with(fixture *f, hk_def *def) {
  stage s = {.f = f, .def = def, .kernel = must_lookup(def, f->target, NULL)};
  s.out = allocate_ints(f->target, 1024);
  assert_ok(hk_target_sync(f->target));
  assert_ok(hk_batch_create(f->target, &s.batch));
  s.config = (hk_launch_config){.grid = {1}, .block = {1}, .batch = s.batch};
  return s;
}

static stage set_stage(fixture *f) {
  return set_stage_with(f, define_answer(f));
}

static hk_status record(const stage *s, int first, int end) {
  hk_status status = HK_OK;
  for (int i = first; i < end && !status; i++)
    status = hk_launch(s->kernel, &s->config, (void *[]){&(int32_t *){s->out + s->shift + i}});
  return status;
}

/* A step with changes is planned differently if it follows the last one within microseconds. */
static hk_status submit_after_a_pause(const stage *s) {
  usleep(100);
  return hk_batch_submit(s->batch, s->stream);
}

static void submit(const stage *s, int length, int times) {
  while (times--) {
    assert_ok(record(s, 0, length));
    assert_ok(submit_after_a_pause(s));
  }
}

/* Once the stream is idle, only out[first..end) holds the answer. Zeroes it again. */
static void assert_stored(const stage *s, int first, int end, int32_t answer) {
  static const int32_t zeros[1024];
  int32_t values[1024];
  if (s->stream)
    CU(cuStreamSynchronize(s->stream));
  assert_ok(hk_memory_read(s->f->target, values, s->out, sizeof values));
  for (int i = 0; i < 1024; i++)
    assert_int_equal(values[i], i >= first && i < end ? answer : 0);
  assert_ok(hk_memory_write(s->f->target, s->out, zeros, sizeof zeros));
  assert_ok(hk_target_sync(s->f->target));
}

#define STAT(name) hk_cache_stat(f->cache, HK_STAT_##name)
#define assert_graphs(built, replays, updates)                                                     \
  do {                                                                                             \
    assert_int_equal(STAT(GRAPHS_BUILT), built);                                                   \
    assert_int_equal(STAT(GRAPH_REPLAYS), replays);                                                \
    assert_int_equal(STAT(NODE_UPDATES), updates);                                                 \
  } while (0)

/* The double counts a graph and its executable form. */
static void assert_alive(long graphs) {
  if (the_double)
    assert_int_equal(the_double->graphs, 2 * graphs);
}

static void the_second_sighting_builds_and_later_ones_update(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  long updates = the_double ? the_double->node_updates : 0;
  for (int seen = 0; seen < 3; seen++) {
    submit(&s, STEP, 1);
    assert_graphs(seen > 0, seen, 0);
    assert_stored(&s, 0, STEP, 42);
    assert_null(current_context());
  }
  assert_ok(record(&s, STEP, STEP + 2));
  assert_ok(record(&s, 2, STEP - 1));
  s.config.grid[0] = 2;
  assert_ok(record(&s, STEP - 1, STEP));
  assert_ok(hk_batch_submit(s.batch, NULL));
  assert_graphs(1, 3, 3);
  assert_stored(&s, 2, STEP + 2, 42);
  if (the_double)
    assert_int_equal(the_double->node_updates, updates + 3);
  hk_batch_destroy(s.batch);
}

static void closures_and_batches_share_a_graph_but_streams_do_not(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  submit(&s, STEP, 2);
  hk_batch_destroy(s.batch);
  assert_ok(hk_batch_create(f->target, &s.batch));
  s.config.batch = s.batch;
  for (int i = 0; i < STEP; i++) {
    hk_def *closure;
    assert_ok(hk_def_bind(s.def, (void *[]){&(int32_t *){s.out + (i ? i : STEP)}}, 1, &closure));
    assert_ok(hk_launch(must_lookup(closure, f->target, NULL), &s.config, NULL));
    hk_def_release(closure);
  }
  assert_ok(hk_batch_submit(s.batch, NULL));
  assert_graphs(1, 2, 1);
  assert_stored(&s, 0, STEP + 1, 42);
  CU(cuCtxSetCurrent(primary_context()));
  s.stream = create_stream(current_context());
  submit(&s, STEP, 2);
  assert_graphs(2, 3, 1);
  assert_stored(&s, 0, STEP, 42);
  CU(cuStreamDestroy_v2(s.stream));
  hk_batch_destroy(s.batch);
}

static void nodes_get_shared_memory_and_blocks_as_launches_do(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  submit(&s, STEP, 2);
  assert_stored(&s, 0, STEP, 42);
  assert_ok(record(&s, 0, STEP - 1));
  s.config = (hk_launch_config){.grid = {1000}, .shared_bytes = 60 << 10, .batch = s.batch};
  assert_ok(record(&s, STEP - 1, STEP));
  assert_ok(hk_batch_submit(s.batch, NULL));
  assert_graphs(1, 2, 1);
  assert_stored(&s, 0, STEP, 42);
  hk_batch_destroy(s.batch);
}

static void a_lone_launch_keeps_one_graph_while_it_follows_itself(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  for (int step = 0; step < 20; step++) {
    s.shift = step % 2;
    submit(&s, 1, 1);
  }
  assert_graphs(1, 19, 18);
  assert_stored(&s, 0, 2, 42);
  for (s.shift = 0; s.shift < 1000; s.shift++) {
    s.config.grid[0] = 2 + s.shift % 4;
    assert_ok(record(&s, 0, 1));
    assert_ok(hk_batch_submit(s.batch, NULL));
  }
  assert_graphs(1, 19, 18);
  assert_stored(&s, 0, 1000, 42);
  s.shift = 0;
  for (int step = 0; step < 10; step++) {
    submit(&s, STEP, 1);
    uint64_t replays = STAT(GRAPH_REPLAYS);
    submit(&s, 1, 1);
    assert_int_equal(STAT(GRAPH_REPLAYS), replays);
  }
  assert_stored(&s, 0, STEP, 42);
  hk_batch_destroy(s.batch);
}

/* All streams get one size in turn, so most launches have the sizes of the one before them. */
static void lone_launches_stay_direct_until_their_sizes_settle(void **state) {
  USE_FIXTURE;
  enum { STREAMS = 16, SIZES = 4, STEPS = 1000 };
  stage s = set_stage(f);
  CU(cuCtxSetCurrent(primary_context()));
  CUstream streams[STREAMS];
  for (size_t i = 0; i < STREAMS; i++)
    streams[i] = create_stream(current_context());
  s.config.block[0] = 256;
  for (int turn = 0; turn < STEPS * STREAMS; turn++) {
    s.shift = turn / STREAMS;
    s.config.grid[0] = 128 + s.shift % SIZES;
    assert_ok(record(&s, 0, 1));
    assert_ok(hk_batch_submit(s.batch, streams[turn % STREAMS]));
  }
  assert_graphs(0, 0, 0);
  s.stream = streams[0];
  submit(&s, 1, 1000);
  uint64_t replays = STAT(GRAPH_REPLAYS);
  submit(&s, 1, 10);
  assert_int_equal(STAT(GRAPH_REPLAYS), replays + 10);
  for (size_t i = 0; i < STREAMS; i++)
    CU(cuStreamSynchronize(streams[i]));
  assert_stored(&s, 0, STEPS, 42);
  for (size_t i = 0; i < STREAMS; i++)
    CU(cuStreamDestroy_v2(streams[i]));
  hk_batch_destroy(s.batch);
}

/* Eight graphs of the greatest length hold all the nodes that a target may have. */
static void a_full_cache_replaces_only_idle_graphs(void **state) {
  USE_DOUBLE;
  enum { LONGEST = 8192, FULL = 8 };
  stage s = set_stage(f);
  CU(cuCtxSetCurrent(primary_context()));
  CUstream streams[FULL + 1];
  for (size_t i = 0; i < LENGTH(streams); i++) {
    s.stream = streams[i] = create_stream(current_context());
    for (int launch = 0; launch < 2 * LONGEST; launch++) {
      assert_ok(record(&s, 0, 1));
      if (launch % LONGEST == LONGEST - 1)
        assert_ok(hk_batch_submit(s.batch, s.stream));
    }
    assert_stored(&s, 0, 1, 42);
  }
  assert_graphs(FULL, FULL, 0);
  submit(&s, STEP, IDLE_SUBMITS / 64);
  assert_graphs(FULL, FULL, 0);
  for (int i = 0; i < IDLE_SUBMITS; i++)
    submit(&s, 2 + i % 2, 1);
  assert_graphs(FULL + 2, STAT(GRAPH_REPLAYS), 0);
  assert_alive(FULL + 1);
  for (size_t i = 0; i < LENGTH(streams); i++)
    CU(cuStreamDestroy_v2(streams[i]));
  hk_batch_destroy(s.batch);
}

static void a_refresh_reaches_records_and_graphs(void **state) {
  USE_FIXTURE;
  stage s = set_stage_with(
      f, define_from(f, NULL, write_answer(f, 1), "answer", PARAMS(HK_PARAM(int *))));
  submit(&s, STEP, 3);
  assert_ok(record(&s, 0, STEP));
  write_answer(f, 2);
  assert_ok(hk_cache_refresh(f->cache));
  assert_alive(0);
  assert_int_equal(STAT(LOADED), 1);
  assert_stored(&s, 0, STEP, 1);
  assert_ok(hk_batch_submit(s.batch, NULL));
  assert_stored(&s, 0, STEP, 2);
  submit(&s, STEP, 2);
  assert_int_equal(STAT(GRAPHS_BUILT), 2);
  assert_stored(&s, 0, STEP, 2);
  hk_batch_destroy(s.batch);
}

static void a_graph_outlasts_trim_but_not_release(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  submit(&s, STEP, 1);
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  submit(&s, STEP, 3);
  assert_int_equal(hk_cache_trim(f->cache, 0), 0);
  assert_stored(&s, 0, STEP, 42);
  submit(&s, STEP, 1);
  assert_alive(1);
  fixture_release(f, s.def);
  assert_alive(0);
  assert_int_equal(STAT(LOADED), 0);
  assert_stored(&s, 0, STEP, 42);
  hk_batch_destroy(s.batch);
}

static void graphs_end_with_their_target_or_context(void **state) {
  USE_FIXTURE;
  for (int dies_first = 0; dies_first < 2; dies_first++) {
    CUcontext context = create_context();
    hk_def *def = define_answer(f);
    fixture own = {.cache = f->cache, .target = adopt_target(f, context, HK_CUDA_FORM_CUBIN)};
    stage s = set_stage_with(&own, def);
    submit(&s, STEP, 3);
    assert_stored(&s, 0, STEP, 42);
    assert_alive(1);
    assert_ok(record(&s, 0, STEP));
    if (dies_first)
      CU(cuCtxDestroy_v2(context));
    else
      hk_target_close(own.target);
    assert_alive(0);
    assert_fails(hk_batch_submit(s.batch, NULL), HK_ERROR_STALE, "launch 1 of 40");
    if (dies_first)
      hk_target_close(own.target);
    else
      CU(cuCtxDestroy_v2(context));
    assert_int_equal(STAT(LOADED), 0);
    hk_batch_destroy(s.batch);
  }
}

static void a_capture_gets_plain_launches_and_survives_other_graphs(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f), beside = set_stage(f);
  CU(cuCtxSetCurrent(primary_context()));
  s.stream = create_stream(current_context());
  beside.stream = create_stream(current_context());
  submit(&s, STEP, 2);
  assert_stored(&s, 0, STEP, 42);
  begin_capture(s.stream);
  submit(&s, STEP, 2);
  assert_graphs(1, 1, 0);
  submit(&beside, STEP, 2);
  assert_ok(record(&beside, STEP, STEP + 1));
  assert_ok(record(&beside, 1, STEP));
  assert_ok(hk_batch_submit(beside.batch, beside.stream));
  assert_graphs(2, 3, 1);
  fixture_release(f, beside.def);
  CUgraphExec graph = end_capture(s.stream, (size_t)2 * STEP);
  assert_stored(&beside, 0, STEP + 1, 42);
  assert_stored(&s, 0, 0, 0);
  replay(graph, s.stream);
  assert_stored(&s, 0, STEP, 42);
  CU(cuGraphExecDestroy(graph));
  CU(cuStreamDestroy_v2(s.stream));
  CU(cuStreamDestroy_v2(beside.stream));
  hk_batch_destroy(s.batch);
  hk_batch_destroy(beside.batch);
}

static void a_failure_names_its_launch_at_every_sighting(void **state) {
  USE_FIXTURE;
  stage s = set_stage(f);
  for (int round = 0; round < 8; round++) {
    /* After a failure, a graph is not tried again for a while. */
    if (round == 4) {
      submit(&s, STEP, 100);
      assert_stored(&s, 0, STEP, 42);
      assert_true(!the_double || the_double->last_node_count == STEP);
    }
    assert_ok(record(&s, 0, 6));
    s.config.block[0] = 2048;
    assert_ok(record(&s, 6, 7));
    s.config.block[0] = 1;
    assert_ok(record(&s, 7, STEP));
    assert_fails(hk_batch_submit(s.batch, NULL), HK_ERROR_LIMIT, "launch 7 of 40", "6 launched",
                 "33 dropped", "answer", "2048");
    assert_ok(hk_batch_submit(s.batch, NULL));
    assert_stored(&s, 0, 6, 42);
  }
  hk_batch_destroy(s.batch);
}

static void another_contexts_stream_is_refused_every_time(void **state) {
  USE_DOUBLE;
  stage s = set_stage(f);
  CUcontext context = create_context();
  CUstream stream = create_stream(context);
  for (int i = 0; i < 3; i++) {
    assert_ok(record(&s, 0, STEP));
    assert_fails(hk_batch_submit(s.batch, stream), HK_ERROR_INVALID, "launch 1 of 40", "stream");
  }
  CU(cuCtxDestroy_v2(context));
  hk_batch_destroy(s.batch);
}

/* Each try has a stream of its own, so that its second step builds a graph and its third updates
 * that. With all arguments new, the third builds the graphs of pieces instead. */
static void whichever_driver_call_fails_the_step_runs_once(void **state) {
  USE_DOUBLE;
  enum { SHORT = 8 };
  stage s = set_stage(f);
  the_double->settings.traced_params = 1;
  for (int kind = 0; kind < 3; kind++) {
    for (int nth = 1, unused = 0; !unused; nth++) {
      s.stream = create_stream(primary_context());
      s.shift = kind == 2;
      submit(&s, SHORT, 1 + (kind > 0));
      s.shift = 0;
      unsigned long long trails[2];
      for (int is_batched = 0; is_batched < 2; is_batched++) {
        s.config.batch = is_batched ? s.batch : NULL;
        the_double->trail = 0;
        assert_ok(record(&s, kind == 1, 1 + (kind == 1)));
        assert_ok(record(&s, 1, SHORT));
        the_double->settings.fail_in = is_batched ? nth : 0;
        assert_ok(submit_after_a_pause(&s));
        trails[is_batched] = the_double->trail;
      }
      unused = the_double->settings.fail_in;
      the_double->settings.fail_in = 0;
      assert_int_equal(trails[0], trails[1]);
      assert_null(current_context());
    }
  }
  assert_true(STAT(GRAPHS_BUILT) > 2);
  hk_batch_destroy(s.batch);
}

typedef struct race {
  stage stages[THREADS];
  atomic_int failures, running;
} race;

/* All share one sequence on one stream, and so compete for one graph. */
static void submit_or_disturb(int index, void *shared) {
  race *r = shared;
  if (index == THREADS) {
    for (int i = 0; i < 3 && r->running; i++) {
      write_answer(r->stages[0].f, 1 + i % 2);
      r->failures += hk_cache_refresh(r->stages[0].f->cache) != HK_OK;
      hk_cache_trim(r->stages[0].f->cache, 0);
    }
    return;
  }
  for (int i = 0; i < 300; i++)
    r->failures +=
        record(&r->stages[index], 0, STEP) || hk_batch_submit(r->stages[index].batch, NULL);
  r->running--;
}

static void threads_share_a_graph_beside_refreshes(void **state) {
  USE_FIXTURE;
  hk_def *def = define_from(f, NULL, write_answer(f, 2), "answer", PARAMS(HK_PARAM(int *)));
  race r = {.running = THREADS};
  for (int i = 0; i < THREADS; i++)
    r.stages[i] = set_stage_with(f, def);
  run_threads(THREADS + 1, submit_or_disturb, &r);
  assert_int_equal(r.failures, 0);
  assert_true(STAT(GRAPH_REPLAYS) > 0);
  write_answer(f, 3);
  assert_ok(hk_cache_refresh(f->cache));
  for (int i = 0; i < THREADS; i++) {
    int32_t last = read_int(f->target, r.stages[i].out + STEP - 1);
    assert_in_range(last, 1, 2);
    submit(&r.stages[i], STEP, 1);
    assert_stored(&r.stages[i], 0, STEP, 3);
    hk_batch_destroy(r.stages[i].batch);
  }
  assert_int_equal(STAT(LOADED), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(the_second_sighting_builds_and_later_ones_update),
      CUDA_TEST(closures_and_batches_share_a_graph_but_streams_do_not),
      CUDA_TEST(nodes_get_shared_memory_and_blocks_as_launches_do),
      CUDA_TEST(a_lone_launch_keeps_one_graph_while_it_follows_itself),
      CUDA_TEST(lone_launches_stay_direct_until_their_sizes_settle),
      CUDA_TEST(a_full_cache_replaces_only_idle_graphs),
      CUDA_TEST(a_refresh_reaches_records_and_graphs),
      CUDA_TEST(a_graph_outlasts_trim_but_not_release),
      CUDA_TEST(a_capture_gets_plain_launches_and_survives_other_graphs),
      CUDA_TEST(a_failure_names_its_launch_at_every_sighting),
      CUDA_TEST(another_contexts_stream_is_refused_every_time),
      CUDA_TEST(whichever_driver_call_fails_the_step_runs_once),
      CUDA_TEST(threads_share_a_graph_beside_refreshes),
      CUDA_TEST(graphs_end_with_their_target_or_context),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
