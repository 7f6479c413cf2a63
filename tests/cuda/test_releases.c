/* Machines with more than one CUDA release. A stand-in for release 12 is built around the installed
 * NVRTC 13, with the faults of the real one. A process keeps the NVRTC that it chose, so each case
 * runs in a child. */
#include <dlfcn.h>
#include <elf.h>
#include <locale.h>
#include <sys/resource.h>

#include "backends/cuda/compiler.h"
#include "backends/cuda/device.h"
#include "cuda/code.h"
#include "module/target.h"
#include "support/key.h"

/* It knows sm_70, leaves the thread in the C locale, and fails with the log in FAKE_LOG. */
static const char older_nvrtc[] =
    "#include <dlfcn.h>\n#include <locale.h>\n#include <stdlib.h>\n#include <string.h>\n"
    "#define REAL(name) ((int (*)(void *, long, const void *))dlsym(RTLD_NEXT, #name))\n"
    "int nvrtcVersion(int *major, int *minor) { *major = 12, *minor = 9; return 0; }\n"
    "int nvrtcGetNumSupportedArchs(int *count) { *count = 3; return 0; }\n"
    "int nvrtcGetSupportedArchs(int *all) { all[0] = 70, all[1] = 80, all[2] = 90; return 0; }\n"
    "int nvrtcCompileProgram(void *program, int count, const char **options) {\n"
    "  const char *changed[32];\n"
    "  for (int i = 0; i < count; i++)\n"
    "    changed[i] = strcmp(options[i], \"-arch=sm_70\") ? options[i] : \"-arch=sm_75\";\n"
    "  changed[count] = \"-DOLDER\";\n"
    "  uselocale(newlocale(LC_ALL_MASK, \"C\", 0));\n"
    "  return getenv(\"FAKE_LOG\") ? 6 : REAL(nvrtcCompileProgram)(program, count + 1, changed);\n"
    "}\n"
    "int nvrtcGetProgramLogSize(void *program, size_t *size) {\n"
    "  *size = getenv(\"FAKE_LOG\") ? strlen(getenv(\"FAKE_LOG\")) + 1 : 1;\n"
    "  return 0;\n"
    "}\n"
    "int nvrtcGetProgramLog(void *program, char *log) { return !strcpy(log, getenv(\"FAKE_LOG\")); "
    "}\n";

/* It fails every link, with a log that tells its version. */
static const char failing_linker[] =
    "#include <stdio.h>\n"
    "#define CALL(name) int __nvJitLink##name##_12_0\n"
    "int nvJitLinkVersion(int *major, int *minor) { *major = 12, *minor = MINOR; return 0; }\n"
    "CALL(Create)(void **link) { *link = link; return 0; }\n"
    "CALL(GetErrorLogSize)(void *link, size_t *size) { *size = 32; return 0; }\n"
    "CALL(GetErrorLog)(void *link, char *log) { return !sprintf(log, \"bad input for %d\", MINOR); "
    "}\n"
    "#define FAILS(name) CALL(name)(void) { return 4; }\n"
    "FAILS(Destroy) FAILS(AddData) FAILS(Complete) FAILS(GetLinkedCubinSize)\n"
    "FAILS(GetLinkedCubin) FAILS(GetInfoLogSize) FAILS(GetInfoLog)\n";

static void build_library(fixture *f, const char *path, const char *text, const char *options) {
  run_shell(text_of("mkdir -p \"$(dirname '%1$s/%2$s')\"; cc -D_GNU_SOURCE -shared -fPIC -w '%3$s' "
                    "-o '%1$s/%2$s' -Wl,-soname,\"$(basename %2$s)\" %4$s -ldl",
                    f->directory, path, write_file(f->directory, "library.c", text), options));
}

/* Installs the stand-in in <directory>/old/lib. CUDA_PATH leads to the real toolkit. */
static fixture *install_both(void **state) {
  USE_DOUBLE;
  const char *real = toolkit_path("lib64/libnvrtc.so.13"), *home = toolkit_path("");
  const char *library_path = getenv("LD_LIBRARY_PATH");
  if (library_path && strstr(library_path, "cuda/lib"))
    skip(); /* that would come before CUDA_HOME */
  build_library(f, "old/lib/libnvrtc.so.12", older_nvrtc,
                text_of("-Wl,--no-as-needed '%s' -Wl,-rpath,'%slib64'", real, home));
  build_library(f, "old/lib/libnvrtc-builtins.so.12.9", "int builtins;\n", "");
  fixture_setenv(f, "CUDA_PATH", home);
  fixture_setenv(f, "CUDA_HOME", text_of("%s/old", f->directory));
  fixture_setenv(f, "HK_TEST_TARGET", "host"); /* so a child's fixture starts no driver */
  return f;
}

static hk_status compile_for(fixture *f, const char *spec, const char *lines) {
  hk_def *def = define_disk_run(f, RUN(text_of("%s\n%s", lines, PLAIN_SOURCE), NULL));
  return hk_def_compile(def, open_target(f, spec), NULL);
}

#define BY_12 "#ifndef OLDER\n#error compiled by 13\n#endif"
#define BY_13 "#ifdef OLDER\n#error compiled by 12\n#endif"

/* ---- The choice ---- */

static void use_older_driver(void) {
  double_state *control = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "double_control");
  require(control);
  control->settings.version = 12090;
}

static void takes_12(fixture *f) {
  assert_ok(compile_for(f, "cuda,arch=sm_90", BY_12));
  assert_ok(compile_for(f, "cuda,arch=sm_110", BY_13));
  assert_int_equal(count_mappings("libcuda.so"), 0);
}

static void the_named_release_is_taken(void **state) {
  fixture *f = install_both(state);
  run_child("takes_12");
  fixture_setenv(f, "CUDA_HOME", getenv("CUDA_PATH"));
  fixture_setenv(f, "LD_LIBRARY_PATH", text_of("%s/old/lib", f->directory));
  run_child("takes_12");
}

static void takes_each_as_needed(fixture *f) {
  reopen_on_disk(f, NULL);
  assert_ok(compile_for(f, "cuda,arch=sm_90", BY_13));
  assert_ok(compile_for(f, "cuda,arch=sm_70", BY_12));
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_DISK_WRITES), 2);
  assert_fails(compile_for(f, "cuda,arch=sm_250", ""), HK_ERROR_UNAVAILABLE,
               "does not know sm_250");
  use_older_driver();
  assert_ok(compile_for(f, "cuda", BY_12));
}

static void each_target_gets_the_release_that_it_needs(void **state) {
  fixture *f = install_both(state);
  fixture_setenv(f, "CUDA_HOME", text_of("%s", getenv("CUDA_PATH")));
  fixture_setenv(f, "CUDA_PATH", text_of("%s/old", f->directory));
  run_child("takes_each_as_needed");
}

static hk_status link_two(fixture *f, const char *spec) {
  const hk_part part = {.name = "part.cu", .data = "__device__ int y;"};
  const hk_source source = {
      .struct_size = sizeof source, .text = PLAIN_SOURCE, .links = &part, .link_count = 1};
  return hk_def_compile(define_entry(f, source, STORING("value")), open_target(f, spec), NULL);
}

static void links_with_the_older(fixture *f) {
  use_older_driver();
  assert_fails(link_two(f, "cuda"), HK_ERROR_UNAVAILABLE,
               "nvJitLink 12.4 is older than NVRTC 12.9");
}

static void links_with_the_equal(fixture *f) {
  assert_fails(link_two(f, "cuda"), HK_ERROR_COMPILE, "bad input for 9");
}

static void links_with_13(fixture *f) {
  assert_ok(link_two(f, "cuda,arch=sm_90"));
}

static void the_linker_is_no_older_than_nvrtc(void **state) {
  fixture *f = install_both(state);
  build_library(f, "first/libnvJitLink.so.12", failing_linker, "-DMINOR=4");
  fixture_setenv(f, "LD_LIBRARY_PATH",
                 text_of("%s/first:%s", f->directory, getenv("LD_LIBRARY_PATH")));
  run_child("links_with_the_older");
  build_library(f, "old/lib/libnvJitLink.so.12", failing_linker, "-DMINOR=9");
  run_child("links_with_the_equal");
  fixture_setenv(f, "CUDA_HOME", NULL);
  run_child("links_with_13");
}

static void a_driver_loads_what_its_release_made(void **state) {
  USE_DOUBLE;
  the_double->settings.version = 12040;
  hk_device *device = open_target(f, "cuda:1")->device;
  static const struct {
    char *tool, *code;
    bool loads;
  } cases[] = {{"NVRTC 12.9", "\177ELF", true},
               {"NVRTC 13.0", "\177ELF", false},
               {"nvJitLink 13.0", "\177ELF", false},
               {"NVRTC 12.4", "// PTX", true},
               {"NVRTC 12.9", "// PTX", false}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    const hk_strings toolchain = {.items = (char *[]){cases[i].tool}, .count = 1};
    const hk_build build = {.code = {.data = cases[i].code, .size = strlen(cases[i].code)}};
    assert_int_equal(hk_cuda_can_load(device, &toolchain, &build), cases[i].loads);
  }
}

/* ---- NVRTC's faults ---- */

static void keeps_the_locale(fixture *f) {
  assert_ok(compile_for(f, "cuda,arch=sm_90", BY_12));
  assert_ptr_equal(uselocale((locale_t)0), LC_GLOBAL_LOCALE);
}

static void the_threads_locale_is_kept(void **state) {
  install_both(state);
  run_child("keeps_the_locale");
}

static void assert_child_answers(fixture *f, hk_status expected) {
  pid_t child = fork_when_quiet();
  if (child == 0)
    _exit(compile_for(f, "cuda,arch=sm_80", "") != expected);
  int status = -1;
  require(waitpid(child, &status, 0) == child);
  assert_int_equal(status, 0);
}

static void forks(fixture *f) {
  assert_ok(compile_for(f, "cuda,arch=sm_90", ""));
  assert_child_answers(f, HK_OK);
  hk_nvrtc_enter();
  assert_child_answers(f, HK_ERROR_UNAVAILABLE);
  hk_nvrtc_leave();
}

static void a_forked_child_compiles_unless_nvrtc_was_busy(void **state) {
  USE_DOUBLE;
  fixture_setenv(f, "HK_TEST_TARGET", "host");
  run_child("forks");
}

static void runs_short(fixture *f) {
  hk_target *target = open_target(f, "cuda,arch=sm_90");
  hk_def *def = define_disk_run(f, RUN(PLAIN_SOURCE, NULL));
  struct rlimit limit;
  require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
  hk_status status = hk_def_compile(def, target, NULL);
  require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  assert_fails(status, HK_ERROR_IO, "open files");
  static const char *const logs[] = {"Catastrophic error: out of memory\n",
                                     "k.cu(1): catastrophic error: out of memory\n",
                                     "ptxas fatal   : Memory allocation failure\n",
                                     "ptxas fatal   : Ptx assembly aborted due to errors\n"};
  for (size_t i = 0; i < LENGTH(logs); i++) {
    fixture_setenv(f, "FAKE_LOG", logs[i]);
    assert_fails(hk_def_compile(def, target, NULL), HK_ERROR_NO_MEMORY, logs[i]);
  }
  fixture_setenv(f, "FAKE_LOG", NULL);
  assert_ok(hk_def_compile(def, target, NULL));
  assert_int_equal(compile_for(f, "cuda,arch=sm_90", "__global__ void bad() { asm(\"bad;\"); }"),
                   HK_ERROR_COMPILE);
}

static void shortages_are_not_remembered(void **state) {
  install_both(state);
  run_child("runs_short");
}

/* ---- Compiled code ---- */

static hk_status take(fixture *f, hk_part part, int capability) {
  return hk_def_compile(define_entry(f, source_of(part), STORING("k")),
                        open_target(f, text_of("cuda,arch=sm_%d", capability)), NULL);
}

#define KERNEL_PTX PTX_HEAD ".visible .entry k(.param .u64 out) { ret; }\n"

static void tegra_code_serves_only_its_chip(void **state) {
  USE_FIXTURE;
  hk_part ptx = ptx_part(f, "k.ptx", KERNEL_PTX), tegra = assemble(f, ptx, 87, "");
  assert_ok(take(f, tegra, 87));
  assert_fails(take(f, tegra, 89), HK_ERROR_COMPILE, "for sm_87");
  /* The desktop member has another kernel, so the error tells which one was chosen. */
  hk_part other =
      assemble(f, ptx_part(f, "other.ptx", PTX_HEAD ".visible .entry other() { ret; }\n"), 86, "");
  hk_part fatbin = make_fatbin(
      f, "both.fatbin", text_of("%s %s", fatbin_member(other, 86), fatbin_member(tegra, 87)));
  assert_ok(take(f, fatbin, 87));
  assert_fails(take(f, fatbin, 89), HK_ERROR_SIGNATURE, "other");
}

/* CUDA 12.8 and 12.9 set bit 3 of the ELF header's flags for sm_100a. */
static void an_older_cubin_for_a_variant_is_not_portable(void **state) {
  USE_FIXTURE;
  toolkit_path("lib64/libnvrtc.so.13");
  hk_part cubin = assemble(f, ptx_part(f, "k.ptx", KERNEL_PTX), 100, "");
  assert_ok(take(f, cubin, 103));
  ((char *)cubin.data)[offsetof(Elf64_Ehdr, e_flags)] |= 8;
  assert_ok(take(f, cubin, 100));
  assert_fails(take(f, cubin, 103), HK_ERROR_COMPILE, "for sm_100a");
}

int main(int count, char **arguments) {
  static const child_case children[] = {CHILD_CASE(takes_12),
                                        CHILD_CASE(takes_each_as_needed),
                                        CHILD_CASE(links_with_the_older),
                                        CHILD_CASE(links_with_the_equal),
                                        CHILD_CASE(links_with_13),
                                        CHILD_CASE(keeps_the_locale),
                                        CHILD_CASE(forks),
                                        CHILD_CASE(runs_short)};
  if (count > 1)
    return child_main(children, LENGTH(children), arguments[1]);
  const struct CMUnitTest tests[] = {
      CUDA_TEST(the_named_release_is_taken),
      CUDA_TEST(each_target_gets_the_release_that_it_needs),
      CUDA_TEST(the_linker_is_no_older_than_nvrtc),
      CUDA_TEST(a_driver_loads_what_its_release_made),
      CUDA_TEST(the_threads_locale_is_kept),
      CUDA_TEST(a_forked_child_compiles_unless_nvrtc_was_busy),
      CUDA_TEST(shortages_are_not_remembered),
      CUDA_TEST(tegra_code_serves_only_its_chip),
      CUDA_TEST(an_older_cubin_for_a_variant_is_not_portable),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
