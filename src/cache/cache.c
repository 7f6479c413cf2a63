#include "cache/cache.h"

#include <stdlib.h>

#include "base/error.h"
#include "cache/fork.h"
#include "cache/stores.h"
#include "kernel/handle.h"
#include "observe/files.h"
#include "observe/journal.h"
#include "observe/metrics.h"
#include "observe/notice.h"
#include "store/remote/remote.h"
#include "target/evict.h"

static hk_cache *all;
static _Atomic(hk_cache *) default_cache;
static atomic_bool has_files; /* some cache has a trace or metrics to write */
static bool lacks_files; /* one could not, so the journal must stay; guarded by the miss mutex */

/* Here, because a static link takes in only the files that the program refers to. */
__attribute__((constructor)) static void start(void) {
  hk_fork_watch();
}

static hk_status start_observer(hk_home *home) {
  int cancel = hk_cancel_disable();
  hk_status status = hk_observer_init(&home->observer, &home->settings);
  hk_cancel_restore(cancel);
  const hk_observer *observer = &home->observer;
  if (!status && (observer->trace || observer->metrics))
    has_files = true;
  return status;
}

/* Of all caches that share this one's metrics file. Needs the miss mutex. */
static void add_up_metrics(const hk_cache *cache, hk_counters *out) {
  const char *file = cache->home.observer.metrics;
  for (const hk_cache *other = all; file && other; other = other->next)
    if (other->home.observer.metrics && strcmp(other->home.observer.metrics, file) == 0)
      for (hk_stat stat = 0; stat < HK_STAT_COUNT; stat++)
        out->values[stat] += hk_counters_read(&other->home.counters, stat);
}

/* Once for each cache, and one at a time, as two may name the same file. Needs the miss mutex, and
 * gives it up. */
static void write_files(hk_cache *cache) {
  static hk_flight flight;
  while (flight.active)
    hk_flight_wait_for(&flight, -1);
  if (cache->has_written)
    return;
  cache->has_written = true;
  hk_counters totals = {0};
  add_up_metrics(cache, &totals);
  hk_flight_begin(&flight, NULL);
  hk_unlock();
  bool is_written = hk_observer_write_files(&cache->home.observer, &totals, &cache->home.counters);
  hk_lock();
  lacks_files |= !is_written;
  hk_flight_end(&flight, HK_OK);
}

/* After the program's atexit handlers, which may still launch. */
__attribute__((destructor)) static void stop(void) {
  hk_remotes_at_exit();
  if (!has_files) {
    hk_journal_finish(false);
    return;
  }
  hk_lock();
  for (hk_cache *cache = all; cache; cache = cache->next)
    write_files(cache);
  hk_journal_finish(!lacks_files);
  hk_unlock();
}

hk_status hk_cache_create(const char *const *settings, hk_cache **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_cache_create: `out` is NULL");
  *out = NULL;
  hk_cache *cache = calloc(1, sizeof *cache);
  if (!cache)
    return hk_fail_memory();
  hk_home *home = &cache->home;
  hk_status status = hk_settings_read(settings, &home->settings);
  if (!status)
    status = hk_stores_open_remote(home);
  if (!status)
    status = start_observer(home);
  if (status) {
    hk_store *remote = home->pool.tiers.remote;
    if (remote)
      remote->operations->close(remote);
    free(home->counters.notice);
    hk_settings_free(&home->settings);
    free(cache);
    return status;
  }
  hk_stores_open_local(home);
  hk_pool_init(&home->pool, &home->settings, &home->counters);
  hk_workers_init(&home->workers, home->settings.threads);
  hk_list_init(&home->loaded);
  home->drop_handles = hk_handles_drop;

  hk_lock();
  cache->next = all;
  *out = all = cache;
  hk_unlock();
  return HK_OK;
}

void hk_cache_destroy(hk_cache *cache) {
  if (!cache)
    return;
  int cancel = hk_cancel_disable();
  hk_home_close(&cache->home);
  if (has_files) {
    hk_lock();
    write_files(cache);
    hk_unlock();
  }
  hk_cancel_restore(cancel);
}

hk_status hk_cache_or_default(hk_cache *cache, hk_cache **out) {
  if ((*out = cache ? cache : atomic_load(&default_cache)))
    return HK_OK;
  hk_status status = hk_cache_create(NULL, &cache);
  if (status)
    return status;
  if (atomic_compare_exchange_strong(&default_cache, out, cache))
    *out = cache;
  else
    hk_cache_destroy(cache);
  return HK_OK;
}

/* Asking does not make the default cache. */
static const hk_counters *counters_of(const hk_cache *cache) {
  static const hk_counters none;
  if (!cache)
    cache = atomic_load(&default_cache);
  return cache ? &cache->home.counters : &none;
}

uint64_t hk_cache_stat(hk_cache *cache, hk_stat stat) {
  return hk_counters_read(counters_of(cache), stat);
}

size_t hk_cache_notice(hk_cache *cache, char *buffer, size_t size) {
  return hk_notice_copy(counters_of(cache), buffer, size);
}

size_t hk_cache_metrics(hk_cache *cache, char *buffer, size_t size) {
  return hk_metrics_spell(counters_of(cache), buffer, size);
}

hk_status hk_cache_listen(hk_cache *cache, hk_event_fn *listener, void *user) {
  hk_status status = hk_cache_or_default(cache, &cache);
  if (!status) {
    hk_lock();
    cache->home.observer.listener = listener;
    cache->home.observer.user = user;
    hk_unlock();
  }
  return status;
}

size_t hk_cache_trim(hk_cache *cache, size_t keep) {
  if (!cache && !(cache = atomic_load(&default_cache)))
    return 0;
  int cancel = hk_cancel_disable();
  hk_lock();
  size_t evicted = hk_home_evict(&cache->home, keep, NULL);
  hk_unlock();
  hk_images_collect();
  hk_cancel_restore(cancel);
  return evicted;
}

static hk_status set_freeze(hk_cache *cache, hk_freeze freeze) {
  hk_status status = hk_cache_or_default(cache, &cache);
  if (!status) {
    hk_lock();
    cache->home.freeze = freeze;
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
