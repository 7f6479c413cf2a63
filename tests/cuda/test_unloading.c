/* Unloading and reloading, with work in flight and with contexts that die. */
#include "cuda/shared.h"

static void load_at_most(fixture *f, int count) {
  fixture_reopen(f, (const char *[]){text_of("max_loaded=%d", count), NULL});
}

static void assert_stat(fixture *f, hk_stat stat, uint64_t expected) {
  assert_int_equal(hk_cache_stat(f->cache, stat), expected);
}

/* ---- Work in flight ---- */

typedef enum ending { TRIM, EVICT, REFRESH, RELEASE, CLOSE, ENDINGS } ending;

static void queued_and_running_kernels_finish(void **state) {
  USE_FIXTURE;
  CUcontext primary = primary_context();
  const CUstream streams[] = {create_stream(primary), NULL, CU_STREAM_PER_THREAD};
  hk_def *other = define_storing(f, 3);
  for (ending how = TRIM; how < ENDINGS; how++) {
    /* The fixture's target keeps the context alive when this one closes. */
    hk_cache *cache;
    hk_target *target;
    assert_ok(hk_cache_create((const char *[]){"max_loaded=1", NULL}, &cache));
    assert_ok(hk_target_open(cache, "cuda", &target));
    assert_ok(hk_def_compile(other, target, NULL));
    hk_def *def = define_from(f, NULL, write_answer(f, 1), "answer", PARAMS(HK_PARAM(int *)));
    hk_kernel *kernel = must_lookup(def, target, OPTIONS("-DDELAY=150000000"));
    write_answer(f, 2);
    int32_t *out = allocate_ints(f->target, 2 * LENGTH(streams));
    for (size_t i = 0; i < 2 * LENGTH(streams); i++)
      assert_ok(launch_on(streams[i / 2], kernel, out + i));

    if (how == TRIM)
      assert_int_equal(hk_cache_trim(cache, 0), 1);
    else if (how == EVICT)
      must_lookup(other, target, NULL);
    else if (how == REFRESH)
      assert_ok(hk_cache_refresh(cache));
    else if (how == RELEASE)
      fixture_release(f, def);
    else
      hk_target_close(target);
    assert_int_equal(hk_cache_stat(cache, HK_STAT_LOADS) - hk_cache_stat(cache, HK_STAT_LOADED), 1);

    CU(cuCtxSetCurrent(primary));
    for (size_t i = 0; i < 2 * LENGTH(streams); i++) {
      CU(cuStreamSynchronize(streams[i / 2]));
      assert_int_equal(read_int(f->target, out + i), 1);
    }
    CU(cuCtxSetCurrent(NULL));
    hk_cache_destroy(cache);
  }
}

/* ---- Kernels that wait for each other ---- */

static hk_def *define_spin(fixture *f) {
  return define(f,
                "extern \"C\" __global__ void " DOUBLE_STORES "2() {}\n"
                "__global__ void spin(int *out, volatile int *flag) {\n"
                "  for (long long start = clock64(); clock64() - start < 20000000000LL;)\n"
                "    if (*flag) { *out = 2; return; }\n"
                "}\n",
                "spin", HK_PARAM(int *), HK_PARAM(int *));
}

/* A load or an unload would wait for `spin`, which would give up after some seconds. */
static void assert_both_finish(fixture *f, hk_kernel *spin, hk_kernel *answer) {
  CUstream streams[] = {create_stream(primary_context()), create_stream(primary_context())};
  int32_t *out = allocate_ints(f->target, 2), *flag = out + 1;
  long stalls = the_double ? the_double->stalls : 0;
  assert_ok(hk_launch(spin, ONE_THREAD(.stream = streams[0]), (void *[]){&out, &flag}));
  assert_ok(hk_launch(answer, ONE_THREAD(.stream = streams[1], .shared_bytes = 60 * 1024),
                      (void *[]){&flag}));
  for (int i = 0; i < 2; i++) {
    CU(cuStreamSynchronize(streams[i]));
    CU(cuStreamDestroy_v2(streams[i]));
  }
  assert_int_equal(read_int(f->target, out), 2);
  assert_int_equal(the_double ? the_double->stalls : 0, stalls);
  hk_memory_free(f->target, out);
}

static void a_first_launch_loads_nothing(void **state) {
  USE_FIXTURE;
  for (int limit = 0; limit <= 2; limit += 2) {
    load_at_most(f, limit);
    must_lookup(define_storing(f, 1), f->target, NULL);
    hk_kernel *spin = must_lookup(define_spin(f), f->target, NULL);
    assert_both_finish(f, spin, must_lookup(define_answer(f), f->target, NULL));
  }
}

static void a_pin_reloads_so_that_the_launch_need_not(void **state) {
  USE_FIXTURE;
  load_at_most(f, 1);
  hk_kernel *kernels[] = {must_lookup(define_spin(f), f->target, NULL),
                          must_lookup(define_answer(f), f->target, NULL)};
  for (int round = 0; round < 2; round++) {
    hk_cache_trim(f->cache, 0);
    assert_stat(f, HK_STAT_LOADED, 0);
    for (int i = 0; i < 2; i++)
      assert_ok(hk_kernel_pin(kernels[i]));
    assert_both_finish(f, kernels[0], kernels[1]);
    for (int i = 0; i < 2; i++)
      assert_ok(hk_kernel_unpin(kernels[i]));
  }
}

/* ---- Contexts ---- */

/* Leaves the second one reloaded, and the first evicted. */
static void reload_pair(hk_def *const *defs, hk_target *target, hk_kernel **out) {
  for (int i = 0; i < 2; i++)
    out[i] = must_lookup(defs[i], target, NULL);
  for (int i = 0; i < 2; i++)
    assert_stores(target, out[i], i + 1);
}

static void a_reset_makes_evicted_and_reloaded_handles_stale(void **state) {
  USE_FIXTURE;
  load_at_most(f, 1);
  hk_def *defs[] = {define_storing(f, 1), define_storing(f, 2)};
  hk_kernel *old[2];
  for (int first = 0; first < 2; first++) {
    reload_pair(defs, f->target, old);
    CU(cuDevicePrimaryCtxReset_v2(0));
    for (int i = 0; i < 2; i++)
      assert_fails(launch_on(NULL, old[first ^ i], NULL), HK_ERROR_STALE, "open the target again");
    f->target = open_target(f, "cuda");
  }
  reload_pair(defs, f->target, old);
  assert_stat(f, HK_STAT_COMPILES, 2);
  assert_stat(f, HK_STAT_LOADS, 12);
  assert_stat(f, HK_STAT_LOADED, 1);
}

static void a_dead_contexts_module_is_neither_launched_nor_unloaded(void **state) {
  USE_FIXTURE;
  load_at_most(f, 1);
  hk_def *defs[] = {define_storing(f, 1), define_storing(f, 2)};
  hk_kernel *old[2], *fresh[2];
  CUcontext dead = create_context();
  reload_pair(defs, adopt_target(f, dead, HK_CUDA_FORM_CUBIN), old);
  CU(cuCtxDestroy_v2(dead));
  CUcontext context = create_context();
  long unloads = the_double ? the_double->unloads : 0;

  /* This evicts the dead one's module before anything has told the library of the death. */
  assert_stores(f->target, must_lookup(defs[0], f->target, NULL), 1);
  if (the_double) {
    assert_ptr_equal(context, dead);
    assert_int_equal(the_double->unloads, unloads);
  }
  hk_target *target = adopt_target(f, context, HK_CUDA_FORM_CUBIN);
  reload_pair(defs, target, fresh);
  for (int i = 0; i < 2; i++)
    assert_fails(launch_on(NULL, old[i], NULL), HK_ERROR_STALE, "destroyed");
  assert_stat(f, HK_STAT_COMPILES, 2);
  hk_target_close(target);
  CU(cuCtxDestroy_v2(context));
}

static void like_devices_evict_each_other_without_compiling(void **state) {
  USE_FIXTURE;
  load_at_most(f, 1);
  like_devices pair = open_like_devices(f);
  assert_threads_store(&pair, 50);
  assert_stat(f, HK_STAT_COMPILES, 1);
  require(hk_cache_stat(f->cache, HK_STAT_LOADS) > 2);
  close_like_devices(&pair);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(queued_and_running_kernels_finish),
      CUDA_TEST(a_first_launch_loads_nothing),
      CUDA_TEST(a_pin_reloads_so_that_the_launch_need_not),
      CUDA_TEST(a_reset_makes_evicted_and_reloaded_handles_stale),
      CUDA_TEST(a_dead_contexts_module_is_neither_launched_nor_unloaded),
      CUDA_TEST(like_devices_evict_each_other_without_compiling),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
