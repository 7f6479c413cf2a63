/* A typed lookup and launch beside the bare driver call, on the same kernel and the same stream.
 *
 * A driver's speed drifts by more than hkcache costs. So the two take turns in short blocks, each
 * going first every other time, and the ratio is the median over those pairs. The stream is drained
 * between blocks, off the clock, so that no launch waits for room in the queue. */
#include "device.h"

#define PAIRS 200
#define DRIVER_BLOCK 64
#define HOST_BLOCK 4096 /* a block must outlast reading the clock many times over */
/* Now and then a launch does the driver's housekeeping too, so a count is a median as well. */
#define COUNTS 5
/* One CUDA launch differs from the next by hundreds of instructions, more than hkcache adds. */
#define CUDA_LAUNCHES 12

HK_KERNEL(axpy, suite_axpy_text, (int32_t, n), (uint32_t, a), (const uint32_t *, x),
          (uint32_t *, y));

typedef struct row {
  const char *name;
  const suite_backend *backend;
  bool own_stream, other_call;
  bool no_context; /* is current for our launches; the bare ones need theirs */
  bool changing;
} row;

enum { OURS, BARE, SIDES };

typedef struct job {
  row row;
  bool counted;
  double instructions[SIDES], before_enqueue[SIDES];
} job;

typedef struct side {
  suite_call call; /* first, so that a loop's user is the side too */
  const suite_backend *backend;
  hk_bench_loop_fn *loop;
  bool no_context, changing, idles;
} side;

static void look_up_and_launch(void *user, size_t iterations) {
  suite_call *call = user;
  unsigned failed = 0;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    failed |= axpy_launch(axpy_lookup(call->target, NULL), &call->config, call->n, call->a, call->x,
                          call->y);
  call->launches += iterations;
  call->failed |= failed != 0;
}

/* Every other launch has zeros for its scalars, so each differs from the last in all of them. */
static void alternate(void *user, size_t iterations) {
  side *s = user;
  const int32_t n = s->call.n;
  const uint32_t a = s->call.a;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    s->idles = !s->idles;
    s->call.n = s->idles ? 0 : n;
    s->call.a = s->idles ? 0 : a;
    s->loop(&s->call, 1);
    s->call.launches -= s->idles;
  }
  s->call.n = n;
  s->call.a = a;
}

static hk_bench_loop_fn *loop_of(const side *s) {
  return s->changing ? alternate : s->loop;
}

static bool get_ready(const side *s) {
  return !s->no_context || s->backend->make_current(false);
}

static bool drain(const side *s) {
  if (s->no_context && !s->backend->make_current(true))
    return false;
  if (s->call.failed)
    return gb_fail("%s", s->loop == look_up_and_launch ? hk_last_error() : "a bare launch failed");
  return s->backend->finish(s->call.config.stream);
}

static bool time_block(side *s, double *out_ns) {
  size_t launches = s->backend == &suite_host ? HOST_BLOCK : DRIVER_BLOCK;
  if (!get_ready(s))
    return false;
  double start = suite_now();
  loop_of(s)(&s->call, launches);
  *out_ns = (suite_now() - start) * 1e9 / (double)launches;
  return drain(s);
}

static bool count_side(side *s, double *out) {
  double counts[COUNTS];
  size_t launches = s->backend == &suite_cuda ? CUDA_LAUNCHES : 1;
  for (size_t i = 0; i < COUNTS; i++)
    if (!get_ready(s) ||
        !suite_count(loop_of(s), hk_bench_empty_loop, &s->call, launches, &counts[i]) || !drain(s))
      return false;
  *out = suite_median(counts, COUNTS);
  return true;
}

/* An OpenCL enqueue varies by more instructions than the two sides differ. All before it is exact.
 */
static bool count_muted(side *s, double *out) {
  if (!s->backend->mute)
    return true;
  if (!s->backend->mute(s->call.target, true))
    return false;
  size_t launches = s->call.launches;
  bool counted = suite_count(loop_of(s), hk_bench_empty_loop, &s->call, 2, out);
  s->call.launches = launches;
  return s->backend->mute(s->call.target, false) && counted && drain(s);
}

static bool time_pairs(gb_state *state, side *sides) {
  double ns[SIDES][PAIRS], ratios[PAIRS];
  gb_start(state);
  for (size_t pair = 0; pair < PAIRS; pair++) {
    for (size_t turn = pair; turn < pair + SIDES; turn++)
      if (!time_block(&sides[turn % SIDES], &ns[turn % SIDES][pair]))
        return false;
    ratios[pair] = ns[OURS][pair] / ns[BARE][pair];
    gb_add_time(state, ns[OURS][pair] * 1e-9);
  }
  gb_stop(state);
  gb_counter(state, "ns", suite_median(ns[OURS], PAIRS));
  gb_counter(state, "bare_ns", suite_median(ns[BARE], PAIRS));
  gb_counter(state, "ratio", suite_median(ratios, PAIRS));
  return true;
}

static bool compare(gb_state *state, job *self, side *sides) {
  double warm_up = 0;
  for (size_t i = 0; i < SIDES; i++)
    if (!time_block(&sides[i], &warm_up))
      return false;
  if (!time_pairs(state, sides))
    return false;
  for (size_t i = 0; i < SIDES; i++)
    if ((!self->counted && (!count_side(&sides[i], &self->instructions[i]) ||
                            !count_muted(&sides[i], &self->before_enqueue[i]))) ||
        !suite_call_check(&sides[i].call, 0))
      return false;
  self->counted = true;
  suite_report_instructions(state, self->instructions[OURS]);
  gb_counter(state, "bare_instructions", self->instructions[BARE]);
  if (self->row.backend->mute) {
    gb_counter(state, "before_enqueue", self->before_enqueue[OURS]);
    gb_counter(state, "bare_before_enqueue", self->before_enqueue[BARE]);
  }
  return true;
}

static bool run_launches(gb_state *state, void *arg) {
  job *self = arg;
  const suite_backend *backend = self->row.backend;
  const suite_device *device = suite_device_get_bare(backend);
  if (!device)
    return false;
  side sides[SIDES] = {
      [OURS] = {.backend = backend, .loop = look_up_and_launch, .no_context = self->row.no_context},
      [BARE] = {.backend = backend,
                .loop = self->row.other_call ? backend->bare_other : backend->bare},
  };
  sides[OURS].changing = sides[BARE].changing = self->row.changing;
  void *stream = self->row.own_stream ? device->stream : NULL;
  bool right = suite_call_create(device->target, stream, &sides[OURS].call) &&
               suite_call_create(device->target, stream, &sides[BARE].call) &&
               compare(state, self, sides);
  for (size_t i = 0; i < SIDES; i++)
    suite_call_destroy(&sides[i].call);
  return right;
}

SUITE_GROUP(50) {
  static const row rows[] = {
      {"host", &suite_host, false, false, false, false},
      {"cuda/null_stream", &suite_cuda, false, false, false, false},
      {"cuda/own_stream", &suite_cuda, true, false, false, false},
      {"cuda/own_stream_ex", &suite_cuda, true, true, false, false},
      {"cuda/null_stream_no_context", &suite_cuda, false, false, true, false},
      {"cuda/own_stream_no_context", &suite_cuda, true, false, true, false},
      {"opencl_gpu", &suite_opencl_gpu, true, false, false, false},
      {"opencl_gpu/changing", &suite_opencl_gpu, true, false, false, true},
      {"opencl_cpu", &suite_opencl_cpu, true, false, false, false},
      {"opencl_cpu/changing", &suite_opencl_cpu, true, false, false, true},
  };
  for (size_t i = 0; i < SUITE_COUNT(rows); i++)
    gb_add(run_launches, &(job){.row = rows[i]}, sizeof(job),
           (gb_options){.iterations = PAIRS, .manual_time = true}, "launch/%s", rows[i].name);
}
