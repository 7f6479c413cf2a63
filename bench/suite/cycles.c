/* A definition's whole life, over and over: create, bind, look up, launch and release. The artifact
 * stays in memory, so a cycle loads and unloads but does not compile. */
#include <malloc.h>
#include <stdlib.h>

#include "suite.h"

static bool run_cycle(hk_target *target, int32_t value) {
  static const hk_source source = {.struct_size = sizeof source,
                                   .text = "void k(int a, int *out) { *out = a; }"};
  const hk_param params[] = {HK_PARAM(int32_t), HK_PARAM(int32_t *)};
  hk_def *def = NULL, *closure = NULL;
  int32_t result = -1, *out = &result;
  bool right =
      suite_ok(hk_def_create(&source, &(hk_entry){"k", params, 2, NULL}, 1, &def)) &&
      suite_ok(hk_def_bind(def, (void *const[]){&value}, 1, &closure)) &&
      suite_ok(hk_launch(hk_cached_lookup(closure, target, NULL), NULL, (void *const[]){&out})) &&
      (result == value || gb_fail("a closure ran with another's value"));
  hk_def_release(closure);
  hk_def_release(def);
  return right;
}

static bool report_memory(gb_state *state, const char *heap_name, const char *resident_name) {
  double resident;
  if (!suite_resident_bytes(&resident))
    return false;
  struct mallinfo2 heap = mallinfo2();
  gb_counter(state, heap_name, (double)(heap.uordblks + heap.hblkhd));
  gb_counter(state, resident_name, resident);
  return true;
}

static bool measure(gb_state *state, hk_target *target) {
  size_t count = gb_start(state);
  bool right = true;
  for (size_t i = 1; right && i <= count; i++)
    right = run_cycle(target, (int32_t)i) &&
            (i != count / 10 || report_memory(state, "heap_tenth", "resident_tenth"));
  gb_stop(state);
  return right && report_memory(state, "heap_end", "resident_end");
}

static bool run_cycles(gb_state *state, void *arg) {
  (void)arg;
  suite_claim(NULL);
  hk_cache *cache = NULL;
  hk_target *target;
  bool right = suite_ok(hk_cache_create(NULL, &cache)) &&
               suite_ok(hk_target_open(cache, "host", &target)) && run_cycle(target, 0) &&
               measure(state, target);
  hk_cache_destroy(cache);
  return right;
}

/* A million take minutes, so they run only when BENCH_LONG is set. */
SUITE_GROUP(45) {
  size_t count = getenv("BENCH_LONG") ? 1000000 : 20000;
  gb_add(run_cycles, &count, sizeof count, (gb_options){.iterations = count, .repetitions = 1},
         "cycles/%zu", count);
}
