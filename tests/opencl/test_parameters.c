/* Local memory, SVM, images and samplers; offsets and events; and which arguments are set again.
 * This program stands between the library and the ICD loader, to count calls and fail them. */
#include <string.h>

#include "opencl/between.h"
#include "opencl/caller.h"

enum { SVM_CAPABILITIES = 0x1053 };

static unsigned set_mask; /* the arguments that were set */
static bool fails_next_set, hides_svm;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
/* A failure leaves zeros behind, which are neither the old value nor the new. */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  static const char zeros[64];
  __typeof__(clSetKernelArg) *real = REAL(clSetKernelArg);
  set_mask |= 1U << index;
  if (!fails_next_set || index == 0)
    return real(kernel, index, size, value);
  fails_next_set = false;
  real(kernel, index, size, zeros);
  return CL_OUT_OF_HOST_MEMORY;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *out,
                       size_t *out_size) {
  __typeof__(clGetDeviceInfo) *real = REAL(clGetDeviceInfo);
  return hides_svm && what == SVM_CAPABILITIES ? CL_INVALID_VALUE
                                               : real(device, what, size, out, out_size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static const char source[] =
    "typedef struct { int a[3]; } trio;\n"
    "__kernel void tiles(__global int *out, __local int *a, __local char *b, int last) {\n"
    "  __local int own[64];\n"
    "  int i = get_local_id(0);\n"
    "  a[last - i] = 100 * i, b[i] = i, own[i] = 10 * i;\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  if (!i) *out = a[last - 1] + own[2] + b[3];\n"
    "}\n"
    "__kernel void pick(__global int *out, __read_only image2d_t picture, sampler_t how) {\n"
    "  *out = read_imagei(picture, how, (int2)(5, 0)).x;\n"
    "}\n"
    "__kernel void sum(__global int *out, int a, long b, trio c, char d) {\n"
    "  *out = a + (b >> 32) + c.a[2] + d;\n"
    "}\n"
    "__kernel void where(__global int *out) { *out = get_global_id(0) * 100 + get_global_id(1); }";

typedef struct trio {
  int32_t a[3];
} trio;

HK_SIGNATURE(tiles, (int *, out), (hk_opencl_local, a), (hk_opencl_local, b), (int, last));
HK_SIGNATURE(pick, (int *, out), (hk_opencl_image, picture), (hk_opencl_sampler, how));
HK_SIGNATURE(sum, (int *, out), (int32_t, a), (int64_t, b), (trio, c), (int8_t, d));

static const hk_launch_config one = {.grid = {1}, .block = {1}};

#define look_up(f, name, ...) must_lookup(define(f, source, name, __VA_ARGS__), (f)->target, NULL)

static int32_t result(fixture *f, void *buffer) {
  int32_t value = 0;
  assert_ok(hk_memory_read(f->target, &value, buffer, sizeof value));
  return value;
}

static void local_memory_is_sized_by_argument_up_to_the_limit(void **state) {
  USE_FIXTURE;
  tiles_kernel k = tiles_cast(look_up(f, "tiles", HK_PARAM(int *), HK_PARAM(hk_opencl_local),
                                      HK_PARAM(hk_opencl_local), HK_PARAM(int)));
  hk_kernel_info info = {.struct_size = sizeof info};
  assert_ok(hk_kernel_describe(k.handle, &info));
  size_t room = info.max_dynamic_shared_bytes, limit = room + info.shared_bytes;
  assert_in_range(info.shared_bytes, 256, 512);
  hk_launch_config config = {.grid = {1}, .block = {4}};
  hk_opencl_local small = {5};
  void *out = make_buffer(context_of(f->target), 4);

  /* A GPU's driver counts the padding between arguments. */
  const size_t sizes[] = {16, is_pocl(f->target) ? room - small.bytes : room - 64, 16};
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    assert_ok(hk_memory_write(f->target, out, &(int32_t){0}, 4));
    assert_ok(
        tiles_launch(k, &config, out, (hk_opencl_local){sizes[i]}, small, (int)(sizes[i] / 4 - 1)));
    assert_int_equal(result(f, out), 123);
  }
  size_t over = is_pocl(f->target) ? room : limit;
  assert_fails(tiles_launch(k, &config, out, (hk_opencl_local){over}, small, 3), HK_ERROR_LIMIT,
               "'tiles'", text_of("needs %zu", (size_t)info.shared_bytes + over + 5),
               text_of("limit is %zu", limit));
  config.extension =
      &(hk_opencl_enqueue){.type = HK_EXTENSION_OPENCL_ENQUEUE, .size = sizeof(hk_opencl_enqueue)};
  assert_fails(tiles_launch(k, &config, out, (hk_opencl_local){SIZE_MAX}, small, 3), HK_ERROR_LIMIT,
               "local memory");
  assert_fails(tiles_launch(k, &config, out, small, (hk_opencl_local){0}, 3), HK_ERROR_INVALID,
               "parameter 3", "at least 1 byte");
  assert_cl(clReleaseMemObject(out));
}

static void images_and_samplers_are_passed_every_time(void **state) {
  USE_FIXTURE;
  cl_context context = context_of(f->target);
  pick_kernel k = pick_cast(
      look_up(f, "pick", HK_PARAM(int *), HK_PARAM(hk_opencl_image), HK_PARAM(hk_opencl_sampler)));
  void *out = make_buffer(context, 4);
  int32_t pixels[2][4] = {{11}, {22}};
  cl_int error;
  hk_opencl_image picture = {clCreateImage(
      context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
      &(cl_image_format){CL_RGBA, CL_SIGNED_INT32},
      &(cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 2, .image_height = 1},
      pixels, &error)};
  assert_cl(error);

  /* The second sampler is likely to get the address of the first. */
  for (int edge = 0; edge < 2; edge++) {
    hk_opencl_sampler how = {clCreateSampler(context, CL_FALSE,
                                             edge ? CL_ADDRESS_CLAMP_TO_EDGE : CL_ADDRESS_CLAMP,
                                             CL_FILTER_NEAREST, &error)};
    assert_cl(error);
    for (int round = 0; round < 2; round++) {
      set_mask = 0;
      assert_ok(pick_launch(k, &one, out, picture, how));
      assert_int_equal(set_mask, 7);
      assert_int_equal(result(f, out), edge ? 22 : 0);
    }
    assert_fails(pick_launch(k, &one, out, (hk_opencl_image){NULL}, how), HK_ERROR_INVALID,
                 "parameter 2", "an image");
    assert_cl(clReleaseSampler(how.sampler));
  }
  assert_fails(pick_launch(k, &one, out, picture, (hk_opencl_sampler){NULL}), HK_ERROR_INVALID,
               "parameter 3", "cl_sampler");
  assert_cl(clReleaseMemObject(picture.image));
  assert_cl(clReleaseMemObject(out));
}

static void svm_pointers_may_point_inside_an_allocation(void **state) {
  USE_FIXTURE;
  cl_bitfield abilities = 0;
  if (clGetDeviceInfo(device_of(f->target), SVM_CAPABILITIES, sizeof abilities, &abilities, NULL) ||
      !abilities)
    skip();
  void *(*allocate)(cl_context, cl_bitfield, size_t, cl_uint) =
      (__typeof__(allocate))dlsym(loader, "clSVMAlloc");
  void (*release)(cl_context, void *) = (__typeof__(release))dlsym(loader, "clSVMFree");
  cl_int (*copy)(cl_command_queue, cl_bool, void *, const void *, size_t, cl_uint, const cl_event *,
                 cl_event *) = (__typeof__(copy))dlsym(loader, "clEnqueueSVMMemcpy");
  hk_native_target native = native_of(f->target);
  int32_t *shared = allocate(native.context, CL_MEM_READ_WRITE, 8, 0), seen[2] = {0};
  require(shared);
  hk_kernel *kernel = look_up(f, "sum", HK_PARAM(hk_opencl_svm), HK_PARAM(int32_t),
                              HK_PARAM(int64_t), HK_PARAM(trio), HK_PARAM(int8_t));
  for (int32_t i = 0; i < 2; i++)
    assert_ok(hk_launch(kernel, &one,
                        (void *[]){&(hk_opencl_svm){shared + i}, &i, &(int64_t){0},
                                   &(trio){{0, 0, 40}}, &(int8_t){1}}));
  assert_cl(copy(native.stream, CL_TRUE, seen, shared, sizeof seen, 0, NULL, NULL));
  release(native.context, shared);
  assert_memory_equal(seen, ((int32_t[]){41, 42}), sizeof seen);
}

static void a_device_without_svm_says_so(void **state) {
  USE_FIXTURE;
  hides_svm = true;
  hk_kernel *kernel = look_up(f, "where", HK_PARAM(hk_opencl_svm));
  hides_svm = false;
  assert_fails(hk_launch(kernel, &one, (void *[]){&(hk_opencl_svm){NULL}}), HK_ERROR_UNAVAILABLE,
               "'where'", "no shared virtual memory");
}

/* Each of the four values is added to the result. Returns the arguments that were set. */
static unsigned add_up(fixture *f, sum_kernel k, void *out, const int32_t values[4]) {
  set_mask = 0;
  hk_status status = sum_launch(k, &one, out, values[0], values[1] * (INT64_C(1) << 32),
                                (trio){{0, 0, values[2]}}, (int8_t)values[3]);
  if (status)
    return 0;
  assert_int_equal(result(f, out), values[0] + values[1] + values[2] + values[3]);
  return set_mask;
}

static void only_changed_values_are_set_even_after_a_failure(void **state) {
  USE_FIXTURE;
  sum_kernel k = sum_cast(look_up(f, "sum", HK_PARAM(int *), HK_PARAM(int32_t), HK_PARAM(int64_t),
                                  HK_PARAM(trio), HK_PARAM(int8_t)));
  void *out = make_buffer(context_of(f->target), 4);
  int32_t values[] = {-1, -1, -1, -1};
  assert_int_equal(add_up(f, k, out, values), 31);
  assert_int_equal(add_up(f, k, out, values), 1);
  for (unsigned i = 0; i < 4; i++) {
    values[i] = 5;
    assert_int_equal(add_up(f, k, out, values), 1 | 2U << i);
    /* The launch after a failure asks for the value before it, or for the one that failed. */
    for (int32_t next = 5; next <= 6; next++) {
      values[i] = 6;
      fails_next_set = true;
      assert_int_equal(add_up(f, k, out, values), 0);
      assert_int_equal(hk_last_status(), HK_ERROR_NO_MEMORY);
      values[i] = next;
      assert_int_equal(add_up(f, k, out, values), 1 | 2U << i);
    }
  }
  assert_cl(clReleaseMemObject(out));
}

static cl_int status_of(cl_event event) {
  cl_int status = 0;
  assert_cl(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  return status;
}

static void a_launch_takes_an_offset_waits_and_gives_an_event(void **state) {
  USE_FIXTURE;
  hk_kernel *kernel = look_up(f, "where", HK_PARAM(int *));
  cl_context context = context_of(f->target);
  cl_command_queue other = make_queue(context, device_of(f->target));
  cl_mem out = make_buffer(context, 4);
  for (uint32_t grid = 0; grid < 2; grid++) {
    assert_ok(hk_memory_write(f->target, out, &(int32_t){-1}, 4));
    cl_int error;
    cl_event gate = clCreateUserEvent(context, &error), event = gate;
    assert_cl(error);
    hk_opencl_enqueue extra = {
        HK_EXTENSION_OPENCL_ENQUEUE, sizeof extra, NULL, {3, 4}, &event, 1, &event};
    assert_ok(hk_launch(kernel,
                        &(hk_launch_config){.dims = 2, .grid = {1, grid}, .extension = &extra},
                        (void *[]){&out}));
    assert_ptr_not_equal(event, gate);
    assert_cl(clFlush(native_of(f->target).stream));
    assert_true(status_of(event) > CL_RUNNING);
    open_gate(gate);
    assert_cl(clWaitForEvents(1, &event));
    assert_int_equal(read_int(other, out), grid ? 304 : -1);
    assert_cl(clReleaseEvent(event));
  }
  assert_cl(clReleaseMemObject(out));
  assert_cl(clReleaseCommandQueue(other));
}

static void a_failed_launch_gives_no_event(void **state) {
  USE_FIXTURE;
  hk_kernel *kernel = look_up(f, "where", HK_PARAM(int *));
  cl_event none = NULL;
  const struct {
    hk_launch_config config;
    hk_opencl_enqueue extra;
    const char *words;
  } cases[] = {
      {one, {.offset = {0, 1}}, "offset[1] is 1"},
      {one, {.wait_count = 2}, "`wait_count` is 2"},
      {{.grid = {0}}, {.wait_list = &none, .wait_count = 1}, "wait_list[0] is NULL"},
      {{.grid = {1}, .shared_bytes = 4}, {0}, "shared_bytes"},
      {{.dims = 4}, {0}, "`dims` is 4"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    cl_event event = (cl_event)&none;
    hk_opencl_enqueue extra = cases[i].extra;
    extra.type = HK_EXTENSION_OPENCL_ENQUEUE;
    extra.size = sizeof extra;
    extra.out_event = &event;
    hk_launch_config config = cases[i].config;
    config.extension = &extra;
    assert_fails(hk_launch(kernel, &config, (void *[]){&(cl_mem){NULL}}), HK_ERROR_INVALID,
                 "'where'", cases[i].words);
    assert_null(event);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(local_memory_is_sized_by_argument_up_to_the_limit),
      FIXTURE_TEST(images_and_samplers_are_passed_every_time),
      FIXTURE_TEST(svm_pointers_may_point_inside_an_allocation),
      FIXTURE_TEST(a_device_without_svm_says_so),
      FIXTURE_TEST(only_changed_values_are_set_even_after_a_failure),
      FIXTURE_TEST(a_launch_takes_an_offset_waits_and_gives_an_event),
      FIXTURE_TEST(a_failed_launch_gives_no_event),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
