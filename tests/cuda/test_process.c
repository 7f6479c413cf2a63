/* Exit and fork. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hkcache/warmup.h>

#include "cuda/shared.h"
#include "support/child.h"

/* ---- Exit: these run as programs of their own ---- */

static fixture *at_exit;

static void destroy_cache(void) {
  hk_cache_destroy(at_exit->cache);
}

static void start_warm_up(fixture *f) {
  hk_warmup_item items[64];
  for (size_t i = 0; i < LENGTH(items); i++)
    items[i] = (hk_warmup_item){define_storing(f, (int)i + 1), f->target, NULL};
  static hk_warmup *warmup;
  assert_ok(hk_warmup_start(items, LENGTH(items), HK_WARMUP_LOAD, &warmup));
  hk_warmup_progress progress = {.struct_size = sizeof progress};
  while (progress.ready < 2)
    assert_ok(hk_warmup_wait(warmup, 1, &progress));
}

/* A handler that is registered before the driver starts runs after the driver's own. */
static int exit_busy(const char *mode) {
  static fixture f;
  at_exit = &f;
  if (strstr(mode, "early"))
    require(atexit(destroy_cache) == 0);
  assert_ok(hk_cache_create((const char *[]){"threads=4", "max_loaded=4", NULL}, &f.cache));
  f.target = open_target(&f, "cuda");
  if (strstr(mode, "late"))
    require(atexit(destroy_cache) == 0);
  if (strstr(mode, "warm"))
    start_warm_up(&f);
  hk_kernel *kernel = must_lookup(define_answer(&f), f.target, OPTIONS("-DDELAY=100000000"));
  assert_ok(launch_on(NULL, kernel, allocate_ints(f.target, 1)));
  return EXIT_SUCCESS;
}

static void assert_exits_quietly(void **state, const char *mode) {
  fixture_require(state);
  assert_string_equal(run_child(mode), "");
}

static void exit_with_live_handles(void **state) {
  assert_exits_quietly(state, "plain");
}

static void exit_during_a_warm_up(void **state) {
  assert_exits_quietly(state, "warm");
}

static void destroy_the_cache_from_atexit(void **state) {
  assert_exits_quietly(state, "early");
  assert_exits_quietly(state, "late");
  assert_exits_quietly(state, "early warm");
}

/* ---- Fork ---- */

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition))                                                                              \
      return __LINE__;                                                                             \
  } while (0)

typedef struct inheritance {
  hk_def *def, *host_def;
  hk_kernel *loaded, *evicted;
  hk_warmup *warmup;
  int32_t *out;
} inheritance;

/* 0, or the line of the check that failed. */
static int use_in_child(fixture *f, const inheritance *i) {
  int32_t value = 0, *address = &value;
  void *memory;
  hk_target *target;
  CHECK(launch_on(NULL, i->loaded, i->out) == HK_ERROR_STALE && strstr(hk_last_error(), "fork"));
  CHECK(launch_on(NULL, i->evicted, i->out) == HK_ERROR_STALE);
  CHECK(try_lookup(i->def, f->target, NULL) == HK_ERROR_STALE);
  CHECK(hk_kernel_pin(i->evicted) == HK_ERROR_STALE);
  CHECK(hk_memory_alloc(f->target, 4, &memory) == HK_ERROR_STALE);
  CHECK(hk_memory_read(f->target, &value, i->out, 4) == HK_ERROR_STALE);
  CHECK(hk_target_sync(f->target) == HK_ERROR_STALE);
  CHECK(hk_target_open(f->cache, "cuda", &target) == HK_ERROR_UNAVAILABLE);
  CHECK(strstr(hk_last_error(), "fork"));

  CHECK(hk_target_open(f->cache, "host", &target) == HK_OK);
  CHECK(hk_launch(hk_cached_lookup(i->host_def, target, NULL), NULL, (void *[]){&address}) ==
        HK_OK);
  CHECK(value == 7);

  hk_warmup_destroy(i->warmup);
  hk_memory_free(f->target, i->out);
  hk_cache_trim(f->cache, 0);
  CHECK(hk_cache_refresh(f->cache) == HK_OK);
  hk_def_release(i->def);
  hk_target_close(f->target);
  hk_cache_destroy(f->cache);
  CHECK(!the_double || the_double->calls_after_fork == 0);
  return 0;
}

static void a_forked_child_leaves_the_driver_alone(void **state) {
  USE_FIXTURE;
  fixture_reopen(f, (const char *[]){"threads=3", NULL});
  inheritance i = {.def = define_answer(f), .out = allocate_ints(f->target, 1)};
  i.host_def = define(f, "void seven(int *out) { *out = 7; }", "seven", HK_PARAM(int *));
  i.evicted = must_lookup(define_storing(f, 1), f->target, NULL);
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  i.loaded = must_lookup(i.def, f->target, NULL);
  hk_warmup_item items[9];
  for (size_t k = 0; k < LENGTH(items); k++)
    items[k] = (hk_warmup_item){define_storing(f, (int)k + 2), f->target, NULL};
  /* A sanitizer's allocator may be locked at a fork, so there the warm-up ends first. */
  assert_ok(hk_warmup_start(items, LENGTH(items), HK_WARMUP_LOAD, &i.warmup));
  hk_warmup_progress progress = {.struct_size = sizeof progress};
  while (progress.ready == 0)
    assert_ok(hk_warmup_wait(i.warmup, test_is_sanitized() ? -1 : 1, &progress));

  pid_t child = fork_when_quiet();
  if (child == 0)
    _exit(use_in_child(f, &i));
  int status;
  require(child > 0 && waitpid(child, &status, 0) == child);
  if (status != 0)
    fail_msg("the child's status is %#x, line %d", status, WEXITSTATUS(status));

  assert_ok(hk_warmup_wait(i.warmup, -1, NULL));
  hk_warmup_destroy(i.warmup);
  assert_stores(f->target, i.evicted, 1);
  for (size_t k = 0; k < LENGTH(items); k++)
    assert_stores(f->target, must_lookup(items[k].def, f->target, NULL), (int)k + 2);
}

int main(int argc, char **argv) {
  if (argc > 1)
    return exit_busy(argv[1]);
  const struct CMUnitTest tests[] = {
      CUDA_TEST(exit_with_live_handles),
      CUDA_TEST(exit_during_a_warm_up),
      CUDA_TEST(destroy_the_cache_from_atexit),
      CUDA_TEST(a_forked_child_leaves_the_driver_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
