/* Recording results, and the file that they make. */
#include <gnu/libc-version.h>
#include <math.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include <jansson.h>

#include "counting.h"

static const char *scratch_file(void **state) {
  return text_of("%s/results.json", (const char *)*state);
}

static int make_scratch(void **state) {
  *state = make_directory();
  return 0;
}

static int remove_scratch(void **state) {
  remove_directory(*state);
  return 0;
}

/* Two results that no count of this bench gave, and which so have no functions. */
static hk_bench_status write_example(const char *path) {
  hk_bench *bench = NULL;
  hk_bench_status status = hk_bench_create(NULL, &bench);
  if (!status)
    status = hk_bench_describe(bench, "compiler", "gcc 12.2.0");
  if (!status)
    status = hk_bench_record(bench, "lookup", 100, 120);
  if (!status)
    status = hk_bench_record(bench, "größe/64", 29.65625, HK_BENCH_NO_BUDGET);
  if (!status)
    status = hk_bench_write(bench, path);
  hk_bench_destroy(bench);
  return status;
}

static const char *fact(const json_t *root, const char *key) {
  const char *value = json_string_value(json_object_get(json_object_get(root, "context"), key));
  require(value);
  return value;
}

static void assert_is_the_example(const char *path) {
  json_t *root = json_load_file(path, 0, NULL);
  const char *names[2] = {0}, *counter = NULL;
  double counts[2] = {0}, budget = 0;
  int format = 0;
  require(json_unpack(root, "{s{si} s[{ss ss sf sf!} {ss ss sf!}!]!}", "context", "hk_bench_format",
                      &format, "benchmarks", "name", &names[0], "counter", &counter, "instructions",
                      &counts[0], "budget", &budget, "name", &names[1], "counter", &counter,
                      "instructions", &counts[1]) == 0);
  assert_true(format == 2 && counts[0] == 100 && budget == 120 && counts[1] == 29.65625);
  assert_string_equal(names[0], "lookup");
  assert_string_equal(names[1], "größe/64");
  assert_string_equal(fact(root, "compiler"), "gcc 12.2.0");
  assert_string_equal(fact(root, "libc"), text_of("glibc %s", gnu_get_libc_version()));
  json_decref(root);
}

static void writes_format_2(void **state) {
  hk_bench_destroy(open_counter("ptrace"));
  assert_bench_ok(write_example(scratch_file(state)));
  assert_is_the_example(scratch_file(state));
}

/* Destroys the bench. */
static json_t *written(hk_bench *bench, void **state) {
  assert_bench_ok(hk_bench_write(bench, scratch_file(state)));
  hk_bench_destroy(bench);
  json_t *root = json_load_file(scratch_file(state), 0, NULL);
  require(root);
  return root;
}

static json_t *member_of(const json_t *root, size_t benchmark, const char *key) {
  return json_object_get(json_array_get(json_object_get(root, "benchmarks"), benchmark), key);
}

static void records_the_toolchain_itself(void **state) {
  hk_bench *bench = open_counter("ptrace");
  assert_bench_ok(hk_bench_record(bench, "a", 1, HK_BENCH_NO_BUDGET));
  json_t *root = written(bench, state);
  struct utsname system;
  require(uname(&system) == 0);
  assert_string_equal(fact(root, "architecture"), system.machine);
#ifdef __clang__
  assert_string_equal(fact(root, "compiler"), text_of("clang %d.%d.%d", __clang_major__,
                                                      __clang_minor__, __clang_patchlevel__));
#else
  assert_string_equal(fact(root, "compiler"),
                      text_of("gcc %d.%d.%d", __GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__));
#endif
  json_decref(root);
}

static void other_loop_of_37(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    __asm__ __volatile__(".rept 37\n\tnop\n\t.endr\n"); /* unlike NOPS, or it would be merged */
}

static void each_count_keeps_its_own_functions(void **state) {
  hk_bench *bench = open_counter("translate");
  double first = count_loop(bench, loop_of_37, NULL, 4);
  double second = count_loop(bench, other_loop_of_37, NULL, 4);
  assert_bench_ok(hk_bench_record(bench, "derived", first / 2, HK_BENCH_NO_BUDGET));
  assert_bench_ok(hk_bench_record(bench, "first", first, HK_BENCH_NO_BUDGET));
  assert_bench_ok(hk_bench_record(bench, "second", second, HK_BENCH_NO_BUDGET));
  json_t *root = written(bench, state);
  assert_null(member_of(root, 0, "functions"));
  for (size_t i = 1; i <= 2; i++) {
    const json_t *top = json_array_get(member_of(root, i, "functions"), 0);
    assert_string_equal(json_string_value(json_object_get(top, "function")),
                        i == 1 ? "loop_of_37" : "other_loop_of_37");
    assert_count(json_real_value(json_object_get(member_of(root, i, "objects"), "(program)")), 37);
  }
  json_decref(root);
}

/* Each of its 2,046 calls has a chain of callers of its own. */
#define FAN(name, next)                                                                            \
  __attribute__((noinline)) static void name##_a(void) {                                           \
    next##_a();                                                                                    \
    next##_b();                                                                                    \
    NOPS(1);                                                                                       \
  }                                                                                                \
  __attribute__((noinline)) static void name##_b(void) {                                           \
    next##_a();                                                                                    \
    next##_b();                                                                                    \
    NOPS(2);                                                                                       \
  }
#define fan0_a() NOPS(3)
#define fan0_b() NOPS(4)
/* clang-format off */
FAN(fan1, fan0) FAN(fan2, fan1) FAN(fan3, fan2) FAN(fan4, fan3) FAN(fan5, fan4) FAN(fan6, fan5)
FAN(fan7, fan6) FAN(fan8, fan7) FAN(fan9, fan8) FAN(fan10, fan9)

static void loop_of_many_calls(void *user, size_t iterations) {
  /* clang-format on */
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    fan10_a();
    fan10_b();
  }
}

static void a_large_tree_is_folded_and_still_adds_up(void **state) {
  hk_bench *bench = open_counter("translate");
  double count = count_loop(bench, loop_of_many_calls, NULL, 1);
  assert_bench_ok(hk_bench_record(bench, "calls", count, HK_BENCH_NO_BUDGET));
  json_t *root = written(bench, state), *functions = member_of(root, 0, "functions");
  assert_in_range(json_array_size(functions), 100, 250);
  double sum = 0;
  for (size_t i = 0; i < json_array_size(functions); i++)
    sum += json_real_value(json_object_get(json_array_get(functions, i), "self"));
  assert_count(sum - json_real_value(member_of(root, 0, "empty_loop")), count);
  json_decref(root);
}

static void reads_the_results_of_another_process(void **state) {
  static const char format_2[] = "tests/bench/fixtures/format-2.json";
  hk_bench *bench = open_counter("ptrace");
  assert_bench_fails(hk_bench_read(bench, "absent.json"), HK_BENCH_ERROR_IO, "absent.json");
  assert_bench_fails(hk_bench_read(bench, "tests/bench/fixtures/format-1.json"),
                     HK_BENCH_ERROR_INVALID, "this release");
  assert_bench_ok(hk_bench_read(bench, format_2));
  assert_bench_fails(hk_bench_read(bench, format_2), HK_BENCH_ERROR_INVALID, "recorded already");
  json_t *root = written(bench, state), *expected = json_load_file(format_2, 0, NULL);
  assert_true(
      json_equal(json_object_get(root, "benchmarks"), json_object_get(expected, "benchmarks")));
  json_decref(root);
  json_decref(expected);
}

static size_t allocations_left;

static void *scarce_malloc(size_t size) {
  return allocations_left-- == 0 ? NULL : malloc(size);
}

static void a_failed_allocation_never_gives_a_partial_file(void **state) {
  hk_bench_destroy(open_counter("ptrace"));
  size_t failures = 0;
  for (size_t nth = 0;; nth++) {
    allocations_left = nth;
    json_set_alloc_funcs(scarce_malloc, free);
    hk_bench_status status = write_example(scratch_file(state));
    json_set_alloc_funcs(malloc, free);
    if (status == HK_BENCH_OK)
      assert_is_the_example(scratch_file(state));
    else
      assert_bench_fails(status, HK_BENCH_ERROR_NO_MEMORY, "out of memory");
    failures += status != HK_BENCH_OK;
    if (allocations_left <= nth)
      break;
  }
  assert_true(failures > 10);
}

static void any_bytes_make_a_name(void **state) {
  static const struct {
    const char *given, *read;
  } names[] = {
      {"\"q\" \\ <b>|`\n\x1b[31m", "\"q\" \\ <b>|`\n\x1b[31m"},
      {"caf\xe9", "caf\\xe9"},
      {"\xf0\x9f\x9a\x80", "\xf0\x9f\x9a\x80"},
      {"cut \xe2\x82", "cut \\xe2\\x82"},
      {"long \xc0\xaf", "long \\xc0\\xaf"},
      {"half \xed\xa0\x80", "half \\xed\\xa0\\x80"},
  };
  hk_bench *bench = open_counter("ptrace");
  for (size_t i = 0; i < LENGTH(names); i++)
    assert_bench_ok(hk_bench_record(bench, names[i].given, 1, HK_BENCH_NO_BUDGET));
  assert_bench_ok(hk_bench_write(bench, scratch_file(state)));
  hk_bench_destroy(bench);

  json_t *root = json_load_file(scratch_file(state), 0, NULL);
  for (size_t i = 0; i < LENGTH(names); i++) {
    json_t *result = json_array_get(json_object_get(root, "benchmarks"), i);
    require(result);
    assert_string_equal(json_string_value(json_object_get(result, "name")), names[i].read);
  }
  json_decref(root);
}

#define assert_invalid(call, words) assert_bench_fails(call, HK_BENCH_ERROR_INVALID, words)

static void bad_arguments_are_named(void **state) {
  hk_bench *bench = open_counter("ptrace");
  double count = 0;
  assert_invalid(hk_bench_create(NULL, NULL), "out");
  assert_invalid(hk_bench_count(NULL, loop_of_37, NULL, NULL, 1, &count), "NULL");
  assert_invalid(hk_bench_count(bench, NULL, NULL, NULL, 1, &count), "NULL");
  assert_invalid(hk_bench_count(bench, loop_of_37, NULL, NULL, 0, &count), "0 iterations");
  assert_invalid(hk_bench_count(bench, loop_of_37, NULL, NULL, SIZE_MAX, &count), "iterations");
  assert_invalid(hk_bench_exclude(bench, " ,"), "a pattern");
  assert_invalid(hk_bench_begin(NULL, 1, &(hk_bench_session *){NULL}), "NULL");
  assert_invalid(hk_bench_end(NULL, NULL), "NULL");
  assert_invalid(hk_bench_read(bench, NULL), "NULL");
  assert_invalid(hk_bench_write(bench, scratch_file(state)), "no results");
  assert_invalid(hk_bench_describe(bench, "hk_bench_format", "2"), "other than");
  assert_invalid(hk_bench_record(bench, "", 1, 1), "name");
  assert_invalid(hk_bench_record(bench, "a", NAN, 1), "not a count");
  assert_invalid(hk_bench_record(bench, "a", -1, 1), "not a count");
  assert_invalid(hk_bench_record(bench, "a", 1, NAN), "not a budget");
  assert_invalid(hk_bench_record(bench, "a", 1, -2), "not a budget");
  assert_bench_ok(hk_bench_record(bench, "a", 0, 0));
  assert_invalid(hk_bench_record(bench, "a", 1, 1), "recorded already");
  assert_bench_fails(hk_bench_write(bench, *state), HK_BENCH_ERROR_IO, *state);
  assert_bench_fails(hk_bench_write(bench, "/dev/full"), HK_BENCH_ERROR_IO, "No space");
  hk_bench_destroy(bench);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(writes_format_2),
      cmocka_unit_test(records_the_toolchain_itself),
      cmocka_unit_test(each_count_keeps_its_own_functions),
      cmocka_unit_test(a_large_tree_is_folded_and_still_adds_up),
      cmocka_unit_test(reads_the_results_of_another_process),
      cmocka_unit_test(a_failed_allocation_never_gives_a_partial_file),
      cmocka_unit_test(any_bytes_make_a_name),
      cmocka_unit_test(bad_arguments_are_named),
  };
  return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
