/* Builds that no store wants. The program that was built is the one that runs, and on PoCL a later
 * load builds it again from a transcript. */
#include <unistd.h>

#include "opencl/between.h"
#include "opencl/caller.h"
#include "support/key.h"

static int builds, exports;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *user) {
  builds++;
  return REAL(clBuildProgram)(program, count, devices, options, notify, user);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info what, size_t size, void *out,
                        size_t *out_size) {
  exports += what == CL_PROGRAM_BINARY_SIZES;
  return REAL(clGetProgramInfo)(program, what, size, out, out_size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* The kernel stores 42, and still does after a reload when its headers are gone. */
static void assert_outlives_its_files(fixture *f, const char *lines, bool needs_binary) {
  write_file(f->directory, "p/inc/once.h",
             "#pragma once\nenum { ONCE = 30 };\n#include \"b/c.h\"\n");
  write_file(f->directory, "p/inc/b/c.h", "#define STEP 10\n");
  run_shell(
      text_of("cd '%s/p'; mkdir -p src; ln -sf ../inc/once.h src/same.h; ln -sfn ../inc/b src/b",
              f->directory));
  let_files_settle();
  fixture_reopen(f, (const char *[]){NULL});
  const hk_source source = {
      .struct_size = sizeof source,
      .text = text_of("%s\n#include \"../two.h\"\n"
                      "__kernel void value(__global int *out) { *out = ONCE + STEP + TWO; }\n",
                      lines),
      .path = text_of("%s/p/src/k.cl", f->directory),
      .headers = &(hk_part){.name = "../two.h", .data = "#define TWO (1 + ONE)\n"},
      .header_count = 1};
  hk_def *def;
  assert_ok(hk_def_create(&source, &(hk_entry){"value", PARAMS(HK_PARAM(int *)), NULL}, 1, &def));
  builds = exports = 0;
  hk_kernel *kernel = must_lookup(fixture_keep(f, def), f->target,
                                  OPTIONS("-I", text_of("%s/p/inc", f->directory), "-DONE=1"));
  assert_int_equal(run_for_int(f->target, kernel), 42);
  /* A driver may load its compiler unseen in the first build of a process. */
  assert_in_range(builds, 1, is_pocl(f->target) ? 1 : 2);
  assert_int_equal(exports, needs_binary || !is_pocl(f->target));

  run_shell(text_of("rm -r '%s/p'", f->directory));
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  assert_int_equal(run_for_int(f->target, kernel), 42);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_LOADS), 2);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 1);
}

static void a_reload_runs_the_code_that_was_compiled(void **state) {
  USE_FIXTURE;
  assert_outlives_its_files(f, "#define ONCE 30\n#define STEP 10", false);
  assert_outlives_its_files(f, "#include <once.h>", false);
  assert_outlives_its_files(f, "#define NAME \"same.h\"\n#include NAME\n#include <once.h>", false);
  assert_outlives_its_files(f, "#include \"../inc/once.h\"", true);
  assert_outlives_its_files(f, text_of("#include \"%s/p/inc/once.h\"", f->directory), true);
}

static void a_reload_finds_the_same_neighbours(void **state) {
  USE_FIXTURE;
  const char *outer = write_value(f, "inc", "y.h", 2), *inner = text_of("%s/sub", outer);
  write_file(outer, "sub/y.h", "#undef VALUE\n#define VALUE 1\n");
  write_file(outer, "sub/x.h", "#include \"y.h\"\n");
  let_files_settle();
  const char *const paths[] = {NULL, text_of("%s/k.cl", inner)};
  for (size_t i = 0; i < LENGTH(paths); i++) {
    const disk_run run = {.text = VALUE_SOURCE("#include <y.h>\n#include <sub/x.h>"),
                          .path = paths[i],
                          .options = OPTIONS("-I", outer, "-I", inner, "-I", outer)};
    hk_kernel *kernel = must_lookup(define_disk_run(f, &run), f->target, run.options);
    assert_int_equal(run_for_int(f->target, kernel), 1);
    assert_int_equal(hk_cache_trim(f->cache, 0), 1);
    assert_int_equal(run_for_int(f->target, kernel), 1);
    assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  }
}

static void a_second_context_needs_no_compile(void **state) {
  USE_FIXTURE;
  hk_def *def = define(f, SEVEN, "seven", HK_PARAM(int *));
  assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 7);
  cl_device_id device = device_of(f->target);
  cl_context context = make_context(&device, 1);
  hk_target *other;
  assert_ok(hk_target_adopt_opencl(f->cache, context, device, &other));
  assert_int_equal(run_for_int(other, must_lookup(def, other, NULL)), 7);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 1);
  hk_target_close(other);
  assert_cl(clReleaseContext(context));
}

static void typedefs_of_numbers_need_no_second_build(void **state) {
  USE_FIXTURE;
  static const char kernel[] = "__kernel void k(__global whole *out, real x) { *out = x; }\n";
  static const struct {
    const char *lines;
    int builds;
  } cases[] = {
      {"typedef int whole; typedef float real;", 1},
      {"#include <stdint.h>\ntypedef int32_t whole;\n#if 0\ntypedef double real;\n#else\n"
       "typedef float real;\n#endif",
       1},
      {"#define NAME(x) typedef int x;\nNAME(whole) typedef float real;", 2},
      {"typedef int whole; typedef float real;\n"
       "#if 0\ntypedef int gone; __kernel void other(gone x) {}\n#endif",
       3},
  };
  must_lookup(define(f, SEVEN, "seven", HK_PARAM(int *)), f->target, NULL);
  for (size_t i = 0; i < LENGTH(cases); i++) {
    const char *text = text_of("%s\n%s", cases[i].lines, kernel), *log;
    builds = 0;
    hk_kernel *handle =
        must_lookup(define(f, text, "k", HK_PARAM(int *), HK_PARAM(float)), f->target, NULL);
    assert_int_equal(builds, cases[i].builds);
    assert_ok(hk_kernel_log(handle, &log));
    assert_null(strstr(log, "hk_"));
    require(!*log || !is_pocl(f->target));
    assert_null(hk_kernel_cast(handle, PARAMS(HK_PARAM(float *), HK_PARAM(float))));
    assert_null(hk_kernel_cast(handle, PARAMS(HK_PARAM(int *), HK_PARAM(int))));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(a_reload_runs_the_code_that_was_compiled),
      FIXTURE_TEST(typedefs_of_numbers_need_no_second_build),
      FIXTURE_TEST(a_reload_finds_the_same_neighbours),
      FIXTURE_TEST(a_second_context_needs_no_compile),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
