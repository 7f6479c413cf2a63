/* The files that a driver's compiler reads and writes. This program stands between the
 * library and the ICD loader, so that any driver can be given the habits of others. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <link.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <hkcache/query.h>

#include "opencl/between.h"
#include "support/key.h"

#define PASTE "#define PASTE(a, b) a##b\n"

static const char *own_directory; /* an include directory that the driver adds by itself */
static bool uses_own_thread, hides_compiler, loads_compiler, lacks_descriptors;
static int source_builds;

typedef struct build {
  cl_program program;
  const cl_device_id *device;
  char options[4096];
  cl_int error;
} build;

static void *call_driver(void *argument) {
  build *b = argument;
  b->error = REAL(clBuildProgram)(b->program, 1, b->device, b->options, NULL, NULL);
  return NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *user) {
  if (!strstr(options, "hk-std"))
    return REAL(clBuildProgram)(program, count, devices, options, notify, user);
  build b = {program, devices, "", CL_OUT_OF_HOST_MEMORY};
  snprintf(b.options, sizeof b.options, "%s%s%s", options, own_directory ? " -I" : "",
           own_directory ? own_directory : "");
  source_builds++;
  struct rlimit usual;
  getrlimit(RLIMIT_NOFILE, &usual);
  if (lacks_descriptors)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
  pthread_t thread;
  if (!uses_own_thread)
    call_driver(&b);
  else if (pthread_create(&thread, NULL, call_driver, &b) == 0)
    pthread_join(thread, NULL);
  setrlimit(RLIMIT_NOFILE, &usual);
  hides_compiler &= !loads_compiler;
  return b.error;
}

typedef struct visitor {
  int (*visit)(struct dl_phdr_info *, size_t, void *);
  void *user;
} visitor;

static int visit_without_name(struct dl_phdr_info *info, size_t size, void *argument) {
  const visitor *v = argument;
  struct dl_phdr_info nameless = *info;
  nameless.dlpi_name = "";
  return v->visit(&nameless, size, v->user);
}

/* Not instrumented, because the sanitizers call this function before they are ready. */
__attribute__((no_sanitize("address", "thread"))) int
dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *user) {
  __typeof__(dl_iterate_phdr) *real = (__typeof__(real))dlsym(RTLD_NEXT, "dl_iterate_phdr");
  Dl_info caller;
  if (hides_compiler && dladdr(__builtin_return_address(0), &caller) &&
      strstr(caller.dli_fname, "libhkcache"))
    return real(visit_without_name, &(visitor){visit, user});
  return real(visit, user);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* This test must run first, because the library's hooks stay in a compiler once they are set. */
static void code_is_stored_only_once_the_compiler_is_seen(void **state) {
  USE_FIXTURE;
  hides_compiler = true;
  assert_untracked(f, RUN(PLAIN_SOURCE, NULL), 1, "cannot be seen");
  assert_int_equal(source_builds, 1);
  loads_compiler = true;
  assert_compiles(f, RUN(PLAIN_SOURCE, NULL), 1);
  assert_int_equal(source_builds, 3);
  assert_hits(f, RUN(PLAIN_SOURCE, NULL), 1);
}

static void check_edit_is_seen(fixture *f, const disk_run *run, const char *folder) {
  for (int value = 1; value <= 2; value++) {
    write_value(f, folder, "x.h", value);
    assert_compiles(f, run, value);
    assert_hits(f, run, value);
  }
}

static void a_header_in_the_drivers_own_directory_is_an_input(void **state) {
  USE_FIXTURE;
  own_directory = text_of("%s/system", f->directory);
  check_edit_is_seen(f, RUN(VALUE_SOURCE("#include <x.h>"), NULL), "system");
  uses_own_thread = true;
  check_edit_is_seen(f, RUN(VALUE_SOURCE("#include <x.h>"), "-DTHREAD"), "system");
  uses_own_thread = false;
  own_directory = NULL;
}

static void a_directory_of_the_drivers_that_appears_later_is_noticed(void **state) {
  USE_FIXTURE;
  const disk_run *run = RUN(VALUE_SOURCE("#if __has_include(<x.h>)\n#include <x.h>\n"
                                         "#else\n#define VALUE 1\n#endif"),
                            NULL);
  own_directory = text_of("%s/local/include", f->directory);
  assert_compiles(f, run, 1);
  assert_hits(f, run, 1);
  write_value(f, "local/include", "x.h", 2);
  assert_compiles(f, run, 2);
  own_directory = NULL;
}

static void a_computed_include_outside_depends_is_an_input(void **state) {
  USE_FIXTURE;
  const disk_run run = {.path = write_file(f->directory, "k.cl", VALUE_SOURCE("#include NAME")),
                        .depends = (const char *[]){write_value(f, "models", "other.h", 9), NULL},
                        .options = OPTIONS("-DNAME=\"extra/x.h\"")};
  check_edit_is_seen(f, &run, "extra");
}

static void a_file_that_a_pasted_question_missed_is_an_input(void **state) {
  USE_FIXTURE;
  const disk_run *run = RUN(VALUE_SOURCE(PASTE "#if PASTE(__has_, include)(<x.h>)\n"
                                               "#define VALUE 2\n#else\n#define VALUE 1\n#endif"),
                            "-I", write_value(f, "include", "other.h", 9));
  assert_compiles(f, run, 1);
  assert_hits(f, run, 1);
  write_value(f, "include", "x.h", 9);
  assert_compiles(f, run, 2);
}

static void a_pasted_time_is_not_stored(void **state) {
  USE_FIXTURE;
  static const char text[] = VALUE_SOURCE(PASTE "#define VALUE sizeof NOW");
  assert_untracked(f, RUN(text, "-DNOW=PASTE(__TI, ME__)"), 9, "__TIME__");
  assert_untracked(f, RUN(text, "-DNOW=PASTE(__DA, TE__)"), 12, "__DATE__");
  assert_untracked(f, RUN(text, "-DNOW=PASTE(__TIMES, TAMP__)"), 25, "__TIMESTAMP__");
}

static void assembly_for_a_cpu_is_not_stored(void **state) {
  USE_FIXTURE;
  if (!strstr(hk_target_architecture(f->target), "Portable Computing Language"))
    skip();
  /* PoCL 5 aborts on assembly that reaches its own passes. */
  static const char text[] = "kernel void value(global int *out) { if (0) ASM(\"\"); *out = 1; }";
  assert_untracked(f, RUN(text, "-DASM=__asm__ volatile", "-Werror"), 1, "assembly");
  assert_untracked(f, RUN(text, "-DASM=__asm"), 1, "assembly");
}

static void a_directory_after_a_space_is_refused(void **state) {
  USE_FIXTURE;
  hk_def *def = define(f, PLAIN_SOURCE, "value", HK_PARAM(int *));
  assert_fails(try_lookup(def, f->target, OPTIONS("-I /tmp")), HK_ERROR_COMPILE, "own string");
}

static void a_limit_on_the_size_of_files_is_an_error_that_passes(void **state) {
  USE_FIXTURE;
  if (!strstr(hk_target_architecture(f->target), "Portable Computing Language"))
    skip();
  hk_def *def = define(f, PLAIN_SOURCE, "value", HK_PARAM(int *));
  const hk_options *options = OPTIONS("-DVALUE=59");
  struct rlimit usual;
  require(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  /* The first round compiles, and the second only loads. */
  for (int round = 0; round < 2; round++) {
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8192, usual.rlim_max}) == 0);
    hk_status status = try_lookup(def, f->target, options);
    require(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    assert_fails(status, HK_ERROR_LIMIT, "ulimit -f");
    if (round == 0)
      assert_ok(hk_def_compile(def, f->target, options));
  }
  assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, options)), 59);
}

static void a_compiler_without_descriptors_is_tried_again(void **state) {
  USE_FIXTURE;
  hk_def *def = define(f, PLAIN_SOURCE, "value", HK_PARAM(int *));
  lacks_descriptors = true;
  hk_status status = try_lookup(def, f->target, NULL);
  lacks_descriptors = false;
  assert_true(status != HK_OK && status != HK_ERROR_COMPILE);
  /* NVIDIA's compiler may never recover, so this test comes last. */
  if (strstr(hk_target_architecture(f->target), "NVIDIA") &&
      (status = try_lookup(def, f->target, NULL)))
    assert_fails(status, HK_ERROR_DRIVER, "start the program again");
  else
    assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 1);
}

int main(void) {
  setenv("HK_TEST_TARGET", "opencl", 0);
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(code_is_stored_only_once_the_compiler_is_seen),
      FIXTURE_TEST(a_header_in_the_drivers_own_directory_is_an_input),
      FIXTURE_TEST(a_directory_of_the_drivers_that_appears_later_is_noticed),
      FIXTURE_TEST(a_computed_include_outside_depends_is_an_input),
      FIXTURE_TEST(a_file_that_a_pasted_question_missed_is_an_input),
      FIXTURE_TEST(a_pasted_time_is_not_stored),
      FIXTURE_TEST(assembly_for_a_cpu_is_not_stored),
      FIXTURE_TEST(a_directory_after_a_space_is_refused),
      FIXTURE_TEST(a_limit_on_the_size_of_files_is_an_error_that_passes),
      FIXTURE_TEST(a_compiler_without_descriptors_is_tried_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
