/* Opening devices, and the caller's own contexts and queues. */
#include "opencl/caller.h"

/* A context of the caller's on the fixture's device, with a queue and room for one integer. */
typedef struct own_context {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_mem buffer;
} own_context;

static own_context make_own(fixture *f) {
  cl_device_id device = device_of(f->target);
  cl_context context = make_context(&device, 1);
  return (own_context){device, context, make_queue(context, device), make_buffer(context, 4)};
}

static void release_own(own_context own) {
  assert_cl(clReleaseMemObject(own.buffer));
  assert_cl(clReleaseCommandQueue(own.queue));
  assert_cl(clReleaseContext(own.context));
}

static void opening_by_name(void **state) {
  USE_FIXTURE;
  hk_target *first, *second, *none;
  assert_ok(hk_target_open(f->cache, "opencl", &first));
  assert_ok(hk_target_open(f->cache, "opencl:0", &second));
  assert_ptr_equal(first, second);
  assert_fails(hk_target_open(f->cache, "opencl:999", &none), HK_ERROR_UNAVAILABLE, "999",
               "from 0 to");
  assert_fails(hk_target_open(f->cache, "opencl:0,form=ptx", &none), HK_ERROR_INVALID, "form=ptx");
  hk_target_close(first);
  hk_target_close(second);
}

static void two_contexts_share_a_compile_but_not_a_load(void **state) {
  USE_FIXTURE;
  cl_device_id device = device_of(f->target);
  cl_context context = make_context(&device, 1);
  hk_target *adopted, *again;
  assert_ok(hk_target_adopt_opencl(f->cache, context, device, &adopted));
  assert_ok(hk_target_adopt_opencl(f->cache, context, device, &again));
  assert_ptr_equal(adopted, again);
  assert_ptr_not_equal(adopted, f->target);
  assert_ptr_equal(context_of(adopted), context);
  /* The target's own reference keeps it alive. */
  assert_cl(clReleaseContext(context));

  hk_def *def = define(f, SEVEN, "seven", HK_PARAM(int *));
  hk_kernel *ours = must_lookup(def, f->target, NULL), *theirs = must_lookup(def, adopted, NULL);
  assert_ptr_not_equal(ours, theirs);
  assert_int_equal(run_for_int(f->target, ours), 7);
  assert_int_equal(run_for_int(adopted, theirs), 7);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 1);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_LOADS), 2);
  hk_target_close(again);
  hk_target_close(adopted);
}

static void a_launch_goes_to_the_queue_that_it_names(void **state) {
  USE_FIXTURE;
  cl_context context = context_of(f->target);
  cl_device_id device = device_of(f->target);
  cl_command_queue held = make_queue(context, device);
  cl_mem buffer = make_buffer(context, 4);
  hk_kernel *kernel = must_lookup(define(f, SEVEN, "seven", HK_PARAM(int *)), f->target, NULL);
  int32_t value = 1;
  assert_ok(hk_memory_write(f->target, buffer, &value, sizeof value));

  cl_event gate = close_gate(context, held);
  assert_ok(launch_on(kernel, held, buffer));
  assert_ok(hk_memory_read(f->target, &value, buffer, sizeof value));
  open_gate(gate);
  assert_int_equal(value, 1);
  assert_int_equal(read_int(held, buffer), 7);
  assert_cl(clReleaseMemObject(buffer));
  assert_cl(clReleaseCommandQueue(held));
}

static void a_queue_of_another_context_is_refused(void **state) {
  USE_FIXTURE;
  cl_device_id device = device_of(f->target);
  cl_context other = make_context(&device, 1);
  cl_command_queue queue = make_queue(other, device);
  cl_mem buffer = make_buffer(context_of(f->target), 4);
  hk_kernel *kernel = must_lookup(define(f, SEVEN, "seven", HK_PARAM(int *)), f->target, NULL);
  assert_fails(launch_on(kernel, queue, buffer), HK_ERROR_INVALID, "'seven'",
               hk_target_name(f->target), "another context", "hk_target_adopt_opencl");
  assert_int_equal(run_for_int(f->target, kernel), 7);
  assert_cl(clReleaseMemObject(buffer));
  assert_cl(clReleaseCommandQueue(queue));
  assert_cl(clReleaseContext(other));
}

static void queued_work_outlives_the_definition_and_the_target(void **state) {
  USE_FIXTURE;
  own_context own = make_own(f);
  hk_target *target;
  hk_def *def;
  assert_ok(hk_target_adopt_opencl(f->cache, own.context, own.device, &target));
  assert_ok(hk_def_create(&(hk_source){.struct_size = sizeof(hk_source), .text = SEVEN},
                          &(hk_entry){"seven", PARAMS(HK_PARAM(int *)), NULL}, 1, &def));
  hk_kernel *kernel = must_lookup(def, target, NULL);

  cl_event gate = close_gate(own.context, own.queue);
  for (int i = 0; i < 20; i++)
    assert_ok(launch_on(kernel, own.queue, own.buffer));
  hk_def_release(def);
  hk_target_close(target);
  uint64_t loaded = hk_cache_stat(f->cache, HK_STAT_LOADED);
  open_gate(gate);
  assert_int_equal(loaded, 0);
  assert_int_equal(read_int(own.queue, own.buffer), 7);
  release_own(own);
}

static void closing_finishes_the_targets_queue(void **state) {
  USE_FIXTURE;
  own_context own = make_own(f);
  hk_target *target;
  assert_ok(hk_target_adopt_opencl(f->cache, own.context, own.device, &target));
  hk_kernel *kernel = must_lookup(define(f, SEVEN, "seven", HK_PARAM(int *)), target, NULL);
  for (int i = 0; i < 200; i++)
    assert_ok(launch_on(kernel, NULL, own.buffer));
  hk_target_close(target);
  assert_int_equal(read_int(own.queue, own.buffer), 7);
  release_own(own);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(opening_by_name),
      FIXTURE_TEST(two_contexts_share_a_compile_but_not_a_load),
      FIXTURE_TEST(a_launch_goes_to_the_queue_that_it_names),
      FIXTURE_TEST(a_queue_of_another_context_is_refused),
      FIXTURE_TEST(queued_work_outlives_the_definition_and_the_target),
      FIXTURE_TEST(closing_finishes_the_targets_queue),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
