/* A warm-up fetches more kernels at once than it may compile. */
#include <unistd.h>

#include <hkcache/warmup.h>

#include "remote/harness.h"

enum { STORED = 12, NEW = 4, ALL = STORED + NEW };

typedef struct gauge {
  atomic_int now, most;
} gauge;

static gauge fetches, compiles;
static atomic_int fetches_begun;
static atomic_bool holds_compiles;
static const hk_server_operations *real;

static void raise_gauge(gauge *g) {
  for (int now = ++g->now, most = g->most; now > most;)
    if (atomic_compare_exchange_weak(&g->most, &most, now))
      break;
}

/* Each hit adds threads. So once half the hits are in, the others and the first misses can all be
 * under way together, and are held until they are. */
static hk_status get_together(hk_server_call *call, const hk_key *key, size_t limit, hk_text *out,
                              bool *out_found) {
  raise_gauge(&fetches);
  bool is_held = ++fetches_begun > ALL / 2;
  for (int waited = 0; is_held && fetches_begun < ALL && waited < PATIENCE_MS; waited++)
    usleep(1000);
  fetches.now--;
  return real->get(call, key, limit, out, out_found);
}

static void watch_compile(bool after) {
  if (after)
    compiles.now--;
  else
    raise_gauge(&compiles);
  for (int waited = 0; holds_compiles && waited < PATIENCE_MS; waited++)
    usleep(1000);
}

hk_status __real_hk_remote_create(const hk_server_operations *, const hk_settings *, hk_counters *,
                                  hk_store **);
__typeof__(hk_remote_create) __wrap_hk_remote_create;

static bool is_watched;

hk_status __wrap_hk_remote_create(const hk_server_operations *operations,
                                  const hk_settings *settings, hk_counters *counters,
                                  hk_store **out) {
  static hk_server_operations watched;
  hk_status status = __real_hk_remote_create(operations, settings, counters, out);
  if (!status && *out && is_watched) {
    watched = *(real = operations);
    watched.get = get_together;
    hk_remote_of(*out)->server->operations = &watched;
  }
  return status;
}

static hk_warmup *start_warmup(fixture *f) {
  is_watched = false;
  join(f, NULL);
  hk_def *def = define_disk_run(f, &(disk_run){.text = VALUE_TEXT});
  hk_warmup_item items[ALL];
  for (int i = 0; i < ALL; i++) {
    items[i] = (hk_warmup_item){def, f->target, OPTIONS(text_of("-DVALUE=%d", i))};
    if (i < STORED)
      assert_ok(hk_def_compile(def, f->target, items[i].options));
  }
  hk_cache_destroy(f->cache);
  is_watched = true;
  fetches.most = compiles.most = fetches_begun = 0;
  join_afresh(f, LIST("threads=1"));
  around_compile = watch_compile;
  for (int i = 0; i < ALL; i++)
    items[i].target = f->target;
  hk_warmup *warmup;
  assert_ok(hk_warmup_start(items, ALL, 0, &warmup));
  return warmup;
}

static void fetches_overlap_and_compiles_keep_their_limit(void **state) {
  fixture *f = enter_with_server(state);
  hk_warmup *warmup = start_warmup(f);
  assert_ok(hk_warmup_wait(warmup, -1, NULL));
  hk_warmup_destroy(warmup);
  assert_true(fetches.most >= ALL / 2);
  assert_int_equal(compiles.most, 1);
  assert_int_equal(count(f, HK_STAT_REMOTE_HITS), STORED);
  assert_int_equal(count(f, HK_STAT_COMPILES), NEW);
  for (int i = 0; i < ALL; i++)
    check_disk_run(f, &(disk_run){.text = VALUE_TEXT, .options = OPTIONS(text_of("-DVALUE=%d", i))},
                   i);
}

/* Thread 0 destroys the cache, and thread 1 lets the compile go on once the waiters have failed. */
typedef struct ending {
  hk_cache *cache;
  hk_warmup *warmup;
} ending;

static void end_warmup(int index, void *shared) {
  ending *e = shared;
  hk_warmup_progress progress = {.struct_size = sizeof progress};
  if (index == 0)
    hk_cache_destroy(e->cache);
  for (int i = 0; index == 1 && progress.failed < NEW - 1 && i < PATIENCE_MS; i++)
    (void)hk_warmup_wait(e->warmup, 1, &progress);
  holds_compiles = false;
}

static void those_who_wait_for_a_turn_hold_no_lease_and_end_with_the_cache(void **state) {
  fixture *f = enter_with_server(state);
  holds_compiles = true;
  hk_warmup *warmup = start_warmup(f);
  wait_until(compiles.now == 1 && count(f, HK_STAT_REMOTE_HITS) == STORED);
  usleep(50000); /* so that a lease that should not be taken is likely to show */
  assert_int_equal(count_values(), STORED + 1);
  run_threads(2, end_warmup, &(ending){f->cache, warmup});
  hk_warmup_destroy(warmup);
  assert_int_equal(count(f, HK_STAT_COMPILES), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(fetches_overlap_and_compiles_keep_their_limit),
      REMOTE_TEST(those_who_wait_for_a_turn_hold_no_lease_and_end_with_the_cache),
  };
  spare_the_sanitizers();
  return cmocka_run_group_tests(tests, NULL, NULL);
}
