/* What the test programs share. */
#ifndef HK_TESTS_SUPPORT_H
#define HK_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include <hkcache/hk.h>
#include <hkcache/memory.h>

/* Each HK_PARAM holds a _Generic with two hundred cases, and walking them would be most of
 * clang-tidy's work on the tests. It checks that macro in the examples and in tests/typed. */
#if defined(__clang_analyzer__) && !defined(__cplusplus)
#undef HK_FLAGS_OF_
#define HK_FLAGS_OF_(type) 0
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Assertions. cmocka's work only on the main thread. ---- */

/* Unlike cmocka's own, these tell the static analyser that a failure does not return. */
_Noreturn void test_stop(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define require(condition)                                                                         \
  ((condition) ? (void)0 : test_stop(__FILE__, __LINE__, "%s is false", #condition))

/* The call succeeds; otherwise its message is printed. */
#define assert_ok(call) check_status((call), HK_OK, (const char *const[]){NULL}, __FILE__, __LINE__)
/* The call fails with `status`, and its message holds each of the strings that follow. */
#define assert_fails(call, status, ...)                                                            \
  check_status((call), (status), (const char *const[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)
void check_status(hk_status got, hk_status expected, const char *const *words, const char *file,
                  int line);

/* ---- A fresh cache, target and scratch directory for each test ---- */

typedef struct fixture {
  hk_cache *cache;
  hk_target *target; /* opened from test_target_spec() */
  char *directory;
  hk_def **defs; /* released when the test ends */
  size_t def_count;
  const char *variables[8][2], *working; /* what to put back when the test ends */
} fixture;

/* HK_TEST_TARGET, or "host". */
const char *test_target_spec(void);
bool test_backend_is(const char *name);
/* Whether the CUDA driver is the test double, which takes launches but runs no kernel. */
bool test_driver_is_double(void);
bool test_is_sanitized(void);

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(function)                                                                     \
  cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)
/* Starts a test's body: declares `f`, and skips the test if the target is not on this machine. */
#define USE_FIXTURE fixture *f = fixture_require(state)
fixture *fixture_require(void **state);
/* The same for a test that checks what a kernel computed. */
#define USE_RUNNING_FIXTURE fixture *f = fixture_require_running(state)
fixture *fixture_require_running(void **state);

/* A definition that the fixture releases: define(f, text, "name", HK_PARAM(int), ...). */
#define PARAMS(...)                                                                                \
  (const hk_param[]){__VA_ARGS__}, sizeof((const hk_param[]){__VA_ARGS__}) / sizeof(hk_param)
#define define(f, text, name, ...) define_from(f, text, NULL, name, PARAMS(__VA_ARGS__))
hk_def *define_from(fixture *f, const char *text, const char *path, const char *name,
                    const hk_param *params, size_t count);
hk_def *fixture_keep(fixture *f, hk_def *def);
/* Releases a kept definition now. */
void fixture_release(fixture *f, hk_def *def);
#define TEXT_SOURCE(code) (&(hk_source){.struct_size = sizeof(hk_source), .text = (code)})

/* Replaces the cache and the target with ones that have these settings. */
void fixture_reopen(fixture *f, const char *const *settings);
/* Both last until the test ends. A NULL value unsets the variable. */
void fixture_setenv(fixture *f, const char *name, const char *value);
void fixture_chdir(fixture *f, const char *directory);

#define OPTIONS(...) intern_options((const char *const[]){__VA_ARGS__, NULL})
const hk_options *intern_options(const char *const *flags);

/* The handle; a failed lookup fails the test. */
hk_kernel *must_lookup(hk_def *def, hk_target *target, const hk_options *options);
hk_status try_lookup(hk_def *def, hk_target *target, const hk_options *options);
/* Launches one thread of a kernel whose only parameter is `int *`, and returns what it stored. */
int32_t run_for_int(hk_target *target, hk_kernel *kernel);

/* Source that makes a kernel portable: PORTABLE "KERNEL void name(GLOBAL int *out) { ... }".
 * FOR_EACH(i, n) runs its statement for each i below n, given n threads on a device. */
#define PORTABLE                                                                                   \
  "#if defined(HK_CUDA)\n"                                                                         \
  "#define KERNEL extern \"C\" __global__\n"                                                       \
  "#define GLOBAL\n"                                                                               \
  "#define FOR_EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i = (n))\n" \
  "#elif defined(HK_OPENCL)\n"                                                                     \
  "#define KERNEL __kernel\n"                                                                      \
  "#define GLOBAL __global\n"                                                                      \
  "#define FOR_EACH(i, n) for (int i = get_global_id(0); i < (n); i = (n))\n"                      \
  "#elif defined(HK_HOST)\n"                                                                       \
  "#define KERNEL\n"                                                                               \
  "#define GLOBAL\n"                                                                               \
  "#define FOR_EACH(i, n) for (int i = 0; i < (n); i++)\n"                                         \
  "#endif\n"
#define PORTABLE_LINES 13

/* ---- Files and threads ---- */

/* A formatted string that lives until the program ends. */
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *make_directory(void);
/* Removes it with all in it, and frees the path. */
void remove_directory(char *path);
/* Writes directory/name, making the folders in `name`, and returns its path. */
const char *write_file(const char *directory, const char *name, const char *text);
const char *write_bytes(const char *directory, const char *name, const void *bytes, size_t size);
/* The same, executable. */
const char *write_script(const char *directory, const char *name, const char *text);

/* Fails the test if the file has not appeared after a minute. */
void wait_for_file(const char *path);

/* The setting for a host compiler that, given -DGATE=name, waits until the gate is released. It
 * then kills itself if the fixture's directory has a file named "crash". */
const char *gated_compiler(fixture *f);
void wait_at_gate(fixture *f, const char *name);
void release_gate(fixture *f);

/* A seeded generator (splitmix64). */
static inline uint64_t next_random(uint64_t *seed) {
  uint64_t x = *seed += UINT64_C(0x9e3779b97f4a7c15);
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

/* Runs body(index, shared) on `count` threads that start together, and waits for them. */
void run_threads(int count, void (*body)(int index, void *shared), void *shared);

/* Use this to fork beside other threads. The sanitizers of gcc 12 and clang 14 have no fork
 * handlers, so a child hangs if a thread held the lock of their allocator, as one that starts or
 * ends may do. Under a sanitizer this first waits until the other threads sleep. */
pid_t fork_when_quiet(void);

#endif
