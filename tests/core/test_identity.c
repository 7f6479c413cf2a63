/* What is the same and what is not: options, targets, closures, call sites and artifacts. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/support.h"

static const char value_text[] = "void value(int *out) { *out = VALUE; }";
HK_KERNEL(value, value_text, (int *, out));

static const char count_text[] = "void count(int *out) { static int n; *out = ++n; }";
HK_KERNEL(count, count_text, (int *, out));

static const char echo_text[] = "void echo(long a, char b, long *out) { *out = a + b; }";

static void equal_lists_give_the_same_options(void **state) {
  (void)state;
  assert_ptr_equal(OPTIONS("-a", "-b"), OPTIONS(text_of("-a"), text_of("-b")));
  const hk_options *distinct[] = {OPTIONS("-a", "-b"), OPTIONS("-b", "-a"), OPTIONS("-a-b"),
                                  OPTIONS("-a -b"),    OPTIONS("-a"),       OPTIONS("-a", "-a"),
                                  OPTIONS("-a-", "b")};
  for (size_t i = 0; i < LENGTH(distinct); i++)
    for (size_t j = 0; j < i; j++)
      assert_ptr_not_equal(distinct[i], distinct[j]);
  const hk_options *none = distinct[0];
  assert_ok(hk_options_intern(NULL, 0, &none));
  assert_null(none);
}

static void every_byte_of_a_reused_buffer_counts(void **state) {
  (void)state;
  char flag[70] = {0};
  for (size_t length = 1; length < sizeof flag; length++) {
    memset(flag, 'x', length);
    const hk_options *plain = OPTIONS("-a", flag);
    for (size_t at = 0; at < length; at++) {
      flag[at] = 'y';
      assert_ptr_not_equal(OPTIONS("-a", flag), plain);
      assert_ptr_equal(OPTIONS("-a", flag), OPTIONS("-a", text_of("%s", flag)));
      flag[at] = 'x';
      assert_ptr_equal(OPTIONS("-a", flag), plain);
    }
  }
}

/* Each flag ends at a page that cannot be read, or is followed by other bytes, at any alignment. */
static void a_flag_is_its_bytes_wherever_it_lies(void **state) {
  (void)state;
  size_t page = (size_t)getpagesize();
  char *room = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(room != MAP_FAILED && mprotect(room + page, page, PROT_NONE) == 0);
  enum { LONGEST = 66, KINDS = 3 };
  const hk_options *known[LONGEST][KINDS] = {{0}};
  uint64_t seed = 1;
  for (int round = 0; round < 20000; round++) {
    size_t length = 1 + next_random(&seed) % LONGEST, kind = next_random(&seed) % KINDS;
    char *flag = room + page - 1 - length - (round % 2 ? next_random(&seed) % 32 : 0);
    memset(flag, 'x', (size_t)(room + page - flag));
    flag[length / 2] = (char)('a' + kind);
    flag[length] = '\0';
    for (uint64_t times = 1 + next_random(&seed) % 3; times--;) {
      const hk_options *options = OPTIONS("-DFIRST", flag);
      if (!known[length - 1][kind])
        known[length - 1][kind] = options;
      assert_ptr_equal(options, known[length - 1][kind]);
    }
  }
  const hk_options **all = &known[0][0];
  for (size_t i = 0; i < (size_t)LONGEST * KINDS; i++)
    for (size_t j = 0; j < i; j++)
      assert_ptr_not_equal(all[i], all[j]);
  munmap(room, 2 * page);
}

enum { LISTS = 2000 };

static void intern_many(int index, void *shared) {
  const hk_options *(*seen)[LISTS] = shared;
  for (int i = 0; i < LISTS; i++) {
    char flag[32];
    snprintf(flag, sizeof flag, "-DRACE=%d", i);
    hk_options_intern((const char *[]){flag}, 1, &seen[index][i]);
  }
}

static void racing_threads_intern_the_same_options(void **state) {
  (void)state;
  static const hk_options *seen[8][LISTS];
  run_threads(8, intern_many, seen);
  for (int i = 0; i < LISTS; i++)
    for (int thread = 0; thread < 8; thread++)
      assert_ptr_equal(seen[thread][i], OPTIONS(text_of("-DRACE=%d", i)));
}

static void a_call_site_serves_more_keys_than_it_has_ways(void **state) {
  USE_FIXTURE;
  for (int round = 0; round < 12; round++) {
    int got = 0, wanted = round % 4;
    const hk_options *options = OPTIONS(text_of("-DVALUE=%d", wanted));
    value_kernel kernel = value_lookup(f->target, options);
    assert_ptr_equal(kernel.handle, hk_cached_lookup(value_def(), f->target, options));
    assert_ok(value_launch(kernel, NULL, &got));
    assert_int_equal(got, wanted);
  }
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_MISSES), 4);
  assert_null(value_lookup(NULL, NULL).handle);
  assert_fails(hk_last_status(), HK_ERROR_INVALID, "target is NULL");
}

static bool site_holds(hk_target *target, const hk_kernel *kernel) {
  const hk_site_key *key = (const void *)kernel;
  return count_site_.site.ways[0] == key || count_site_.site.ways[1] == key ||
         *hk_site_slot_(&count_site_, target, NULL) == key;
}

static void a_call_site_holds_many_targets_until_they_close(void **state) {
  USE_FIXTURE;
  hk_cache *caches[8];
  hk_target *targets[LENGTH(caches)];
  const char *settings[] = {text_of("dir=%s/cache", f->directory), NULL};
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < LENGTH(caches); i++) {
      assert_ok(hk_cache_create(settings, &caches[i]));
      assert_ok(hk_target_open(caches[i], "host", &targets[i]));
    }
    for (size_t i = 0; i < 2 * LENGTH(caches); i++) {
      hk_target *target = targets[i % LENGTH(caches)];
      hk_kernel *kernel = count_lookup(target, NULL).handle;
      assert_true(site_holds(target, kernel));
      assert_int_equal(run_for_int(target, kernel), 1 + i / LENGTH(caches));
    }
    for (size_t i = 0; i < LENGTH(caches); i++) {
      hk_target_close(targets[i]);
      assert_null(count_lookup(targets[i], NULL).handle);
      assert_fails(hk_last_status(), HK_ERROR_STALE, "closed");
      hk_cache_destroy(caches[i]);
    }
  }
}

HK_SIGNATURE(whole, (long, a), (char, b), (long *, out));
HK_SIGNATURE(rest, (char, b), (long *, out));
HK_SIGNATURE(unfit, (double, a), (char, b), (long *, out));

static void a_repeated_cast_answers_as_the_first_did(void **state) {
  USE_FIXTURE;
  hk_def *declared = define(f, echo_text, "echo", HK_PARAM(long), HK_PARAM(char), HK_PARAM(long *));
  hk_def *inferred, *closure;
  assert_ok(hk_def_create(TEXT_SOURCE(echo_text),
                          &(hk_entry){"echo", NULL, HK_PARAMS_INFERRED, NULL}, 1, &inferred));
  assert_ok(hk_def_bind(declared, (void *[]){&(long){1}}, 1, &closure));
  hk_kernel *kernels[] = {must_lookup(inferred, f->target, NULL),
                          must_lookup(declared, f->target, NULL),
                          must_lookup(closure, f->target, NULL)};
  for (size_t i = 0; i < 3 * LENGTH(kernels); i++) {
    hk_kernel *kernel = kernels[i % LENGTH(kernels)];
    bool is_closure = kernel == kernels[2];
    for (int times = 0; times < 2; times++)
      assert_ptr_equal(whole_cast(kernel).handle, is_closure ? NULL : kernel);
    assert_null(unfit_cast(kernel).handle);
    assert_ptr_equal(rest_cast(kernel).handle, is_closure ? kernel : NULL);
  }
  hk_target_close(f->target);
  assert_null(whole_cast(kernels[0]).handle);
  assert_ok(hk_target_open(f->cache, "host", &f->target));
  hk_def_release(closure);
  hk_def_release(inferred);
}

static void a_call_site_reuses_the_ways_of_closed_targets(void **state) {
  USE_FIXTURE;
  for (int round = 0; round < 4; round++) {
    hk_kernel *kernel = count_lookup(f->target, NULL).handle;
    assert_ptr_equal(count_site_.site.ways[0], kernel);
    assert_int_equal(run_for_int(f->target, kernel), 1);
    hk_target_close(f->target);
    assert_ok(hk_target_open(f->cache, "host", &f->target));
  }
}

static void a_stray_release_cannot_end_a_static_kernel(void **state) {
  USE_FIXTURE;
  count_kernel kernel = count_lookup(f->target, NULL);
  hk_def_release(count_def());
  assert_int_equal(run_for_int(f->target, kernel.handle), 1);
}

typedef struct trio {
  hk_target *targets[3];
  atomic_int wrong;
} trio;

/* Each target's module has its own counter, and only one thread runs it. */
static void count_on_own_target(int index, void *shared) {
  trio *t = shared;
  t->wrong += hk_target_current() != NULL;
  t->wrong += hk_target_set_current(t->targets[index]) != NULL;
  for (int i = 1; i <= 10000; i++) {
    int got = 0;
    t->wrong += count_launch(count_lookup(hk_target_current(), NULL), NULL, &got) || got != i;
  }
}

static void the_current_target_belongs_to_one_thread(void **state) {
  USE_FIXTURE;
  trio t = {0};
  hk_cache *caches[3];
  for (int i = 0; i < 3; i++) {
    assert_ok(hk_cache_create(NULL, &caches[i]));
    assert_ok(hk_target_open(caches[i], "host", &t.targets[i]));
  }
  hk_target_set_current(f->target);
  run_threads(3, count_on_own_target, &t);
  assert_int_equal(t.wrong, 0);
  assert_ptr_equal(hk_target_set_current(NULL), f->target);
  for (int i = 0; i < 3; i++)
    hk_cache_destroy(caches[i]);
}

static void a_destroyed_cache_answers_stale(void **state) {
  USE_FIXTURE;
  count_kernel kernel = count_lookup(f->target, NULL);
  hk_cache_destroy(f->cache);
  assert_fails(count_launch(kernel, NULL, NULL), HK_ERROR_STALE, "cache was destroyed");
  assert_fails(try_lookup(count_def(), f->target, NULL), HK_ERROR_STALE, "cache was destroyed");
  hk_target *target;
  assert_fails(hk_target_open(f->cache, "host", &target), HK_ERROR_STALE, "cache was destroyed");
  hk_target_close(f->target);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_ARTIFACTS), 0);
}

static void the_default_cache_is_its_own(void **state) {
  USE_FIXTURE;
  hk_target *first, *second;
  assert_ok(hk_target_open(NULL, "host", &first));
  assert_ok(hk_target_open(NULL, "host:0", &second));
  assert_ptr_equal(first, second);
  assert_ptr_not_equal(first, f->target);
  assert_string_equal(hk_target_backend(first), "host");
  assert_non_null(count_lookup(first, NULL).handle);
  assert_int_equal(hk_cache_stat(NULL, HK_STAT_COMPILES), 1);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 0);
}

static hk_def *bind_echo(hk_def *def, long a, const char *b) {
  hk_def *closure;
  assert_ok(hk_def_bind(def, (void *[]){&a, (void *)b}, b ? 2 : 1, &closure));
  return closure;
}

static void equal_bytes_give_the_same_counted_closure(void **state) {
  USE_FIXTURE;
  hk_def *def = define(f, echo_text, "echo", HK_PARAM(long), HK_PARAM(char), HK_PARAM(long *));
  hk_def *twin = define(f, echo_text, "echo", HK_PARAM(long), HK_PARAM(char), HK_PARAM(long *));
  hk_def *half = fixture_keep(f, bind_echo(def, 40, NULL)), *whole, *same;
  assert_ok(hk_def_bind(half, (void *[]){"\2"}, 1, &whole));
  assert_ptr_equal(fixture_keep(f, bind_echo(def, 40, "\2")), whole);
  assert_ptr_not_equal(fixture_keep(f, bind_echo(def, 40, "\0")), half);
  assert_ptr_not_equal(fixture_keep(f, bind_echo(twin, 40, "\2")), whole);
  assert_ok(hk_def_bind(def, NULL, 0, &same));
  assert_ptr_equal(same, def);
  hk_def_release(same);

  hk_kernel *kernel = must_lookup(whole, f->target, NULL);
  hk_def_release(whole);
  fixture_release(f, def);
  long got = 0, *out = &got;
  assert_ok(hk_launch(kernel, NULL, (void *[]){&out}));
  assert_int_equal(got, 42);
}

static void idle_artifacts_are_bounded(void **state) {
  USE_FIXTURE;
  fixture_reopen(f, (const char *[]){"max_idle=2", NULL});
  const int values[] = {1, 2, 1, 3, 1, 2};
  const int compiles[] = {1, 2, 2, 3, 3, 4};
  for (size_t i = 0; i < LENGTH(values); i++) {
    hk_def *def = define(f, value_text, "value", HK_PARAM(int *));
    hk_kernel *kernel = must_lookup(def, f->target, OPTIONS(text_of("-DVALUE=%d", values[i])));
    assert_int_equal(run_for_int(f->target, kernel), values[i]);
    fixture_release(f, def);
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), compiles[i]);
  }
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_ARTIFACTS), 2);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_MEMORY_HITS), 2);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_LOADED), 0);
}

static void relative_include_paths_follow_the_working_directory(void **state) {
  USE_FIXTURE;
  const char *path = write_file(f->directory, "value.c", text_of("#include <v.h>\n%s", value_text));
  for (int i = 1; i <= 2; i++) {
    write_file(f->directory, text_of("%d/include/v.h", i), text_of("#define VALUE %d\n", i));
    fixture_chdir(f, text_of("%s/%d", f->directory, i));
    hk_def *def = define_from(f, NULL, path, "value", PARAMS(HK_PARAM(int *)));
    assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, OPTIONS("-Iinclude"))), i);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_lists_give_the_same_options),
      cmocka_unit_test(every_byte_of_a_reused_buffer_counts),
      cmocka_unit_test(a_flag_is_its_bytes_wherever_it_lies),
      cmocka_unit_test(racing_threads_intern_the_same_options),
      FIXTURE_TEST(a_call_site_serves_more_keys_than_it_has_ways),
      FIXTURE_TEST(a_call_site_holds_many_targets_until_they_close),
      FIXTURE_TEST(a_repeated_cast_answers_as_the_first_did),
      FIXTURE_TEST(a_call_site_reuses_the_ways_of_closed_targets),
      FIXTURE_TEST(a_stray_release_cannot_end_a_static_kernel),
      FIXTURE_TEST(the_current_target_belongs_to_one_thread),
      FIXTURE_TEST(a_destroyed_cache_answers_stale),
      FIXTURE_TEST(the_default_cache_is_its_own),
      FIXTURE_TEST(equal_bytes_give_the_same_counted_closure),
      FIXTURE_TEST(idle_artifacts_are_bounded),
      FIXTURE_TEST(relative_include_paths_follow_the_working_directory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
