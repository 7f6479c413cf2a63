/* What profiling adds to a typed lookup and launch. It is the same on every backend, and shows best
 * beside a host kernel that takes no time. A cache that records and one that does not take turns.
 */
#include <stdio.h>
#include <stdlib.h>

#include "suite.h"

#define PAIRS 200
#define BLOCK 2048 /* the pairs together must fit into the trace */
#define TRACE_EVENTS 500000

HK_KERNEL(count, "void count(long *n) { ++*n; }", (long *, n));

enum { OFF, ON, SIDES };

static hk_target *targets[SIDES];
static long launches;

/* The journal belongs to the process, so the targets stay open. Its file need not stay. */
static bool open_targets(void) {
  if (targets[ON])
    return true;
  char directory[] = "/tmp/hk-bench-XXXXXX", setting[64];
  if (!mkdtemp(directory))
    return gb_fail("cannot make a directory");
  snprintf(setting, sizeof setting, "profile=%s", directory);
  bool opened = true;
  for (size_t side = 0; side < SIDES && opened; side++) {
    hk_cache *cache;
    opened =
        suite_ok(hk_cache_create((const char *[]){side == ON ? setting : NULL, NULL}, &cache)) &&
        suite_ok(hk_target_open(cache, "host", &targets[side]));
  }
  suite_remove_tree(directory);
  return opened;
}

static bool launch_many(size_t side, size_t times, double *out_ns) {
  long expected = launches + (long)times;
  double start = suite_now();
  for (size_t i = 0; i < times; i++)
    count_launch(count_lookup(targets[side], NULL), NULL, &launches);
  *out_ns = (suite_now() - start) * 1e9 / (double)times;
  return launches == expected || gb_fail("a launch failed: %s", hk_last_error());
}

static bool run_pairs(gb_state *state, void *arg) {
  double ns[SIDES], added[PAIRS];
  suite_claim(NULL);
  if (!open_targets() || !launch_many(OFF, 1, &ns[OFF]) ||
      !launch_many(ON, *(size_t *)arg, &ns[ON]))
    return false;
  gb_start(state);
  for (size_t pair = 0; pair < PAIRS; pair++) {
    if (!launch_many(OFF, BLOCK, &ns[OFF]) || !launch_many(ON, BLOCK, &ns[ON]))
      return false;
    added[pair] = ns[ON] - ns[OFF];
  }
  gb_stop(state);
  gb_counter(state, "added_ns", suite_median(added, PAIRS));
  return true;
}

static bool run_long(gb_state *state, void *arg) {
  size_t total = *(size_t *)arg;
  double ns, early, late = 0;
  if (!open_targets() || !launch_many(ON, TRACE_EVENTS, &ns) || !suite_resident_bytes(&early))
    return false;
  gb_start(state);
  bool right = launch_many(ON, total, &ns) && suite_resident_bytes(&late);
  gb_stop(state);
  gb_counter(state, "resident_trace_full", early);
  gb_counter(state, "resident_end", late);
  return right;
}

SUITE_GROUP(90) {
  const gb_options once = {.repetitions = 1, .iterations = 1};
  gb_add(run_pairs, &(size_t){1}, sizeof(size_t), once, "profile/kept");
  gb_add(run_pairs, &(size_t){TRACE_EVENTS}, sizeof(size_t), once, "profile/counted");
  size_t total = getenv("BENCH_LONG") ? 100000000 : 5000000;
  gb_add(run_long, &total, sizeof total, once, "profile/long/%zu", total);
}
