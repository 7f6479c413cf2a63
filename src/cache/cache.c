/* Creating and destroying caches, the default cache, and the public calls on a whole cache. */
#include "cache/cache.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "kernel/handle.h"
#include "module/module.h"
#include "observe/counters.h"
#include "observe/observer.h"
#include "observe/profile/journal.h"
#include "store/stores.h"
#include "sync/lock.h"
#include "sync/stack.h"

static hk_list live = HK_LIST_INIT(live), destroyed = HK_LIST_INIT(destroyed);
static _Atomic(hk_cache *) default_cache;
static atomic_bool has_files; /* some cache has a trace or metrics to write */
static bool has_write_failed; /* so the journal must stay; guarded by the lock */

/* The constructor is in this file because a static link takes in only the files that the program
 * refers to. */
__attribute__((constructor)) static void start(void) {
  hk_fork_watch();
}

static hk_cache *cache_of(hk_list *link) {
  return HK_CONTAINER(link, hk_cache, link);
}

/* ---- Files ---- */

/* A path that a cache has named for its metrics or its miss log. It outlives the cache, since the
 * metrics go on adding up, and a lookup that raced with the cache's end may still be logging. */
typedef struct hk_named_file {
  char *path;
  hk_counters totals; /* of the destroyed caches that wrote their metrics there */
} hk_named_file;

static size_t hash_of_file(const void *node) {
  const char *path = ((const hk_named_file *)node)->path;
  return hk_hash_finish(hk_hash_bytes(0, path, strlen(path)));
}

static bool is_same_file(const void *node, const void *key) {
  const hk_named_file *a = node, *b = key;
  return a->path && strcmp(a->path, b->path) == 0;
}

/* Finds or adds the struct for a path. `out` is NULL for a NULL path. */
static hk_status name_file(char *path, hk_named_file **out) {
  HK_ASSERT_LOCKED();
  static hk_table files = HK_TABLE_INIT(hash_of_file, NULL, 2);
  const hk_named_file key = {.path = path};
  *out = path ? hk_table_find(&files, hash_of_file(&key), is_same_file, &key) : NULL;
  if (!path || *out)
    return HK_OK;
  if (hk_table_reserve(&files) || !(*out = calloc(1, sizeof **out + strlen(path) + 1)))
    return hk_fail_memory();
  (*out)->path = (char *)(*out + 1);
  stpcpy((*out)->path, path);
  return hk_table_insert(&files, *out);
}

/* A call that raced with the end of this struct's previous cache may still be reading these fields
 * without the lock. Either value serves it, and usually they are equal and need no store. */
static void install_observer(const hk_observer *from, hk_observer *to) {
  bool is_alike = to->is_profiling == from->is_profiling &&
                  to->times_device == from->times_device &&
                  to->logs_to_stderr == from->logs_to_stderr && to->miss_log == from->miss_log;
  if (!is_alike) {
    *to = *from;
    return;
  }
  to->trace = from->trace;
  to->metrics = from->metrics;
  to->creator = from->creator;
  to->listener = NULL;
  to->user = NULL;
}

static hk_status start_observer(hk_cache *cache) {
  hk_observer observer;
  int cancel = hk_cancel_disable();
  hk_status status = hk_observer_init(&observer, &cache->state.settings);
  hk_cancel_restore(cancel);
  if (status)
    return status;
  hk_named_file *miss_log = NULL;
  hk_lock();
  status = name_file(observer.metrics, &cache->metrics);
  if (!status)
    status = name_file(observer.miss_log, &miss_log);
  free(observer.metrics);
  free(observer.miss_log);
  observer.metrics = cache->metrics ? cache->metrics->path : NULL;
  observer.miss_log = miss_log ? miss_log->path : NULL;
  install_observer(&observer, &cache->state.observer);
  hk_unlock();
  if (!status && (observer.trace || observer.metrics))
    has_files = true;
  return status;
}

static void add_counters(const hk_counters *counters, hk_counters *sums) {
  for (hk_stat stat = 0; stat < HK_STAT_COUNT; stat++)
    sums->values[stat] += hk_counters_read(counters, stat);
}

/* Adds up the counters of all caches that share this one's metrics file. */
static void add_up_metrics(const hk_cache *cache, hk_counters *out) {
  HK_ASSERT_LOCKED();
  if (!cache->metrics)
    return;
  add_counters(&cache->metrics->totals, out);
  HK_LIST_FOR_EACH (link, &live)
    if (cache_of(link)->metrics == cache->metrics)
      add_counters(&cache_of(link)->state.counters, out);
}

/* Writes the cache's trace and metrics, once. Caches write one at a time, as two may name the same
 * file. The caller has a hold on the cache. */
static void write_files_may_unlock(hk_cache *cache) {
  HK_ASSERT_LOCKED();
  static hk_flight flight;
  while (flight.active)
    if (hk_flight_wait_for_may_unlock(&flight, -1))
      return;
  if (cache->has_written)
    return;
  cache->has_written = true;
  hk_counters totals = {0};
  add_up_metrics(cache, &totals);
  hk_flight_begin(&flight, NULL);
  hk_unlock();
  bool is_written =
      hk_observer_write_files(&cache->state.observer, &totals, &cache->state.counters);
  hk_lock();
  has_write_failed |= !is_written;
  hk_flight_end(&flight, HK_OK);
}

/* After the program's atexit handlers, which may still launch. */
__attribute__((destructor)) static void stop(void) {
  hk_stores_at_exit();
  if (!has_files) {
    hk_journal_finish(false);
    return;
  }
  hk_lock();
  for (hk_list *link = live.prev; link != &live;) {
    hk_cache *cache = cache_of(link);
    cache->state.holds++;
    write_files_may_unlock(cache);
    link = cache->is_live ? link->prev : live.prev; /* start again if it has left the list */
    cache->state.holds--;
  }
  hk_journal_finish(!has_write_failed);
  hk_unlock();
}

/* ---- Creating and destroying ---- */

/* Frees what a destroyed cache has kept. Stale pointers may still read the other fields. */
static void clear_cache(hk_cache *cache) {
  hk_cache_state *state = &cache->state;
  hk_settings_free(&state->settings);
  free(state->observer.trace);
  free(state->counters.notice);
  state->observer.trace = state->counters.notice = NULL;
  for (hk_stat stat = 0; stat < HK_STAT_COUNT; stat++)
    state->counters.values[stat] = 0;
  state->settings = (hk_settings){0};
  state->artifacts = (hk_artifacts){0};
  cache->metrics = NULL;
}

/* Returns the struct of a cache that was destroyed long enough ago, still marked closed, or NULL.
 */
static hk_cache *reuse_destroyed(void) {
  hk_cache *found = NULL;
  hk_lock();
  for (hk_list *link = destroyed.next; link != &destroyed && !found; link = link->next) {
    const hk_cache_state *state = &cache_of(link)->state;
    if (!state->holds && hk_caches_destroyed - state->last_needed >= HK_REUSE_DELAY)
      found = cache_of(link);
  }
  if (found) {
    hk_list_remove(&found->link);
    clear_cache(found);
    found->state.target_closes += HK_REUSE_DELAY; /* its targets have waited as long */
  }
  hk_unlock();
  return found;
}

static hk_cache *allocate_cache(void) {
  hk_cache *cache = calloc(1, sizeof *cache);
  if (cache)
    hk_list_init(&cache->state.closed_targets);
  return cache;
}

static hk_status set_up(hk_cache *cache, const char *const *settings) {
  hk_cache_state *state = &cache->state;
  hk_status status = hk_settings_read(settings, &state->settings);
  if (!status)
    status = hk_stores_open(&state->settings, &state->counters, &state->artifacts.tiers.stores);
  if (!status)
    status = start_observer(cache);
  if (status) {
    hk_stores_close(&state->artifacts.tiers.stores);
    return status;
  }

  hk_artifacts_init(&state->artifacts, &state->settings, &state->counters);

  hk_lock();
  hk_workers_init(&state->workers, state->settings.threads);
  state->freeze = (hk_freeze){0};
  state->holds++;
  state->closed = cache->has_written = false;
  cache->is_live = true;
  hk_list_append(&live, &cache->link);
  hk_unlock();
  return HK_OK;
}

hk_status hk_cache_create(const char *const *settings, hk_cache **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_cache_create: `out` is NULL");
  *out = NULL;
  hk_cache *reused = reuse_destroyed(), *cache = reused ? reused : allocate_cache();
  if (!cache)
    return hk_fail_memory();
  hk_status status = set_up(cache, settings);
  if (!status) {
    *out = cache;
    return HK_OK;
  }
  hk_lock();
  clear_cache(cache);
  if (reused)
    hk_list_append(destroyed.next, &cache->link);
  else
    free(cache);
  hk_unlock();
  return status;
}

static hk_status destroy(void *argument) {
  hk_cache *cache = argument;
  hk_cache_state *state = &cache->state;
  hk_lock();
  bool was_closed = state->closed;
  state->closed = true;
  hk_unlock();
  if (was_closed)
    return HK_OK;
  hk_cache_close_targets(state);
  hk_workers_close(&state->workers);

  hk_lock();
  if (has_files)
    write_files_may_unlock(cache);
  if (cache->metrics)
    add_counters(&state->counters, &cache->metrics->totals);
  cache->is_live = false;
  hk_list_remove(&cache->link);
  hk_list_append(&destroyed, &cache->link);
  state->last_needed = ++hk_caches_destroyed;
  state->holds--;
  hk_unlock();
  return HK_OK;
}

void hk_cache_destroy(hk_cache *cache) {
  if (cache)
    (void)hk_stack_run(HK_STACK_CALLS_BACK, destroy, cache);
}

hk_status hk_cache_or_default(hk_cache *cache, hk_cache **out) {
  if ((*out = cache ? cache : atomic_load(&default_cache)))
    return HK_OK;
  hk_status status = hk_cache_create(NULL, &cache);
  if (!status)
    *out = HK_PUBLISH_ONCE(&default_cache, cache, hk_cache_destroy);
  return status;
}

/* Asking does not make the default cache. */
static const hk_counters *counters_of(const hk_cache *cache) {
  static const hk_counters none;
  if (!cache)
    cache = atomic_load(&default_cache);
  return cache ? &cache->state.counters : &none;
}

uint64_t hk_cache_stat(hk_cache *cache, hk_stat stat) {
  return hk_counters_read(counters_of(cache), stat);
}

size_t hk_cache_notice(hk_cache *cache, char *buffer, size_t size) {
  return hk_notice_copy(counters_of(cache), buffer, size);
}

size_t hk_cache_metrics(hk_cache *cache, char *buffer, size_t size) {
  return hk_metrics_format(counters_of(cache), buffer, size);
}

hk_status hk_cache_listen(hk_cache *cache, hk_event_fn *listener, void *user) {
  hk_status status = hk_cache_or_default(cache, &cache);
  if (!status) {
    hk_lock();
    cache->state.observer.listener = listener;
    cache->state.observer.user = user;
    hk_unlock();
  }
  return status;
}

void hk_cache_count_wait(hk_cache *cache, uint64_t ns) {
  if (!hk_cache_or_default(cache, &cache) && cache->state.observer.is_profiling)
    hk_observer_count_wait("waiting for a compile", ns);
}

hk_status hk_cache_refresh(hk_cache *cache) {
  hk_status status = hk_cache_or_default(cache, &cache);
  return status ? status : hk_programs_refresh(&cache->state);
}

typedef struct trim_call {
  hk_cache_state *state;
  size_t keep, evicted;
} trim_call;

static hk_status trim(void *argument) {
  trim_call *t = argument;
  hk_lock();
  t->evicted = hk_evict_down_to(t->state, t->keep, NULL);
  hk_unlock();
  return HK_OK;
}

size_t hk_cache_trim(hk_cache *cache, size_t keep) {
  if (!cache && !(cache = atomic_load(&default_cache)))
    return 0;
  trim_call t = {&cache->state, keep, 0};
  (void)hk_stack_run(HK_STACK_DRIVER, trim, &t);
  return t.evicted;
}

static hk_status set_freeze(hk_cache *cache, hk_freeze freeze) {
  hk_status status = hk_cache_or_default(cache, &cache);
  if (!status) {
    hk_lock();
    cache->state.freeze = freeze;
    hk_unlock();
  }
  return status;
}

hk_status hk_cache_freeze(hk_cache *cache, hk_compile_fn *callback, void *user) {
  return set_freeze(cache, (hk_freeze){true, callback, user});
}

hk_status hk_cache_thaw(hk_cache *cache) {
  return set_freeze(cache, (hk_freeze){0});
}
