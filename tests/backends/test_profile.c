/* What the journal says of launches on each backend. */
#include <dlfcn.h>

#include <hkcache/batch.h>

#include "cuda/double/control.h"
#include "observe/journals.h"

static hk_kernel *look_up(fixture *f, const char *name) {
  const char *text = text_of(PORTABLE "KERNEL void %s(GLOBAL int *out, int rounds) {\n"
                                      "  unsigned x = 1;\n"
                                      "  for (int i = 0; i < rounds; i++) x = x * x + i;\n"
                                      "  *out = x;\n"
                                      "}",
                             name);
  return must_lookup(define(f, text, name, HK_PARAM(int *), HK_PARAM(int)), f->target, NULL);
}

static void launch_times(fixture *f, hk_kernel *kernel, int times, int rounds, hk_batch *batch) {
  void *out;
  assert_ok(hk_memory_alloc(f->target, 4, &out));
  for (int i = 0; i < times; i++)
    assert_ok(hk_launch(kernel, &(hk_launch_config){.grid = {1}, .block = {1}, .batch = batch},
                        (void *[]){&out, &rounds}));
  if (batch)
    assert_ok(hk_batch_submit(batch, NULL));
  assert_ok(hk_target_sync(f->target));
  hk_memory_free(f->target, out);
}

static double_state *find_double(void) {
  return test_driver_is_double() ? dlsym(dlopen("libcuda.so.1", RTLD_NOW), "double_control") : NULL;
}

static void launches_count_whichever_way_they_go(void **state) {
  USE_FIXTURE;
  record_with(f, "device_time=1");
  hk_kernel *kernel = look_up(f, "ways");
  hk_batch *batch;
  assert_ok(hk_batch_create(f->target, &batch));
  launch_times(f, kernel, 7, 1, NULL);
  for (int step = 0; step < 3; step++)
    launch_times(f, kernel, 10, 1, batch);
  hk_batch_destroy(batch);
  assert_fails(hk_launch(kernel, &(hk_launch_config){.dims = 4}, (void *[]){&batch, &(int){0}}),
               HK_ERROR_INVALID, "dims");

  assert_fails(hk_launch(kernel, NULL, NULL), HK_ERROR_INVALID, "missing");

  const hk_recorded_row *row = own_row("ways");
  assert_string_equal(row->backend, hk_target_backend(f->target));
  assert_int_equal(row->uses.launches, 37);
  assert_int_equal(row->uses.batched, 30);
  assert_int_equal(row->uses.replayed, test_backend_is("cuda") ? 20 : 0);
  assert_int_equal(row->uses.failed_launches, 2);
  assert_int_equal(hk_histogram_count(&row->times->total), 37);
  assert_int_equal(row->times->total.sum, row->times->own.sum + row->times->driver.sum);
}

static void a_long_kernel_shows_in_device_time(void **state) {
  USE_FIXTURE;
  if (test_backend_is("host"))
    skip();
  record_with(f, "device_time=1");
  double_state *the_double = find_double();
  if (the_double)
    the_double->settings.kernel_us = 3000;
  /* Four million dependent multiplications take more than two milliseconds on anything. */
  launch_times(f, look_up(f, "slow"), 5, 4000000, NULL);
  const hk_histogram *device = own_row("slow")->device;
  require(device);
  assert_int_equal(hk_histogram_count(device), 5);
  assert_true(hk_histogram_percentile(device, 0.5) > 2000000);
  if (!the_double)
    return;
  assert_int_equal(device->sum, 15000000);
  hk_kernel *kernel = look_up(f, "unread");
  assert_ok(hk_launch(kernel, &(hk_launch_config){.grid = {1}}, (void *[]){&kernel, &(int){0}}));
  assert_int_equal(the_double->events, 2);
  record_with(f, NULL);
  assert_int_equal(the_double->events, 0);
  assert_int_equal(the_double->misuses, 0);
}

static void a_delay_in_the_driver_is_the_drivers(void **state) {
  USE_FIXTURE;
  double_state *the_double = find_double();
  if (!the_double) {
    skip();
    return;
  }
  record_with(f, NULL);
  hk_kernel *kernel = look_up(f, "delayed");
  the_double->settings.launch_delay_us = 20000;
  launch_times(f, kernel, 5, 1, NULL);
  the_double->settings.launch_delay_us = 0;
  const hk_recorded_row *row = own_row("delayed");
  assert_true(row->times->driver.sum >= 99000000);
  assert_true(hk_histogram_percentile(&row->times->own, 0.5) < 10000000);
  assert_null(row->device);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(launches_count_whichever_way_they_go),
      FIXTURE_TEST(a_long_kernel_shows_in_device_time),
      FIXTURE_TEST(a_delay_in_the_driver_is_the_drivers),
  };
  journals = make_directory();
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  remove_directory(journals);
  return failures;
}
