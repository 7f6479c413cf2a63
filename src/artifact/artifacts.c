#include "artifact/artifacts.h"

#include <stdlib.h>

#include "base/error.h"
#include "observe/miss_info.h"

#include "sync/lock.h"

#define MAX_IDLE_BYTES ((size_t)256 << 20)

static size_t hash_of(const void *node) {
  return hk_digest_hash(&((const hk_artifact *)node)->key);
}

static bool matches(const void *node, const void *key) {
  return hk_digest_equal(&((const hk_artifact *)node)->key, key);
}

void hk_artifacts_init(hk_artifacts *artifacts, const hk_settings *settings,
                       hk_counters *counters) {
  hk_tiers_init(&artifacts->tiers, counters);
  artifacts->table = (hk_table)HK_TABLE_INIT(hash_of, NULL, 2);
  artifacts->max_idle = settings->max_idle;
  artifacts->counters = counters;
  artifacts->users = 1; /* until it is closed */
  hk_list_init(&artifacts->idle);
}

void hk_artifact_unlist(hk_artifact *artifact) {
  HK_ASSERT_LOCKED();
  if (artifact->listed)
    hk_table_remove(&artifact->artifacts->table, artifact);
  artifact->listed = false;
}

static void destroy(hk_artifact *artifact) {
  hk_artifact_unlist(artifact);
  hk_counters_add(artifact->artifacts->counters, HK_STAT_ARTIFACTS, -1);
  hk_build_free(&artifact->build);
  hk_discovered_free(&artifact->discovered);
  free(artifact);
}

static void leave_idle(hk_artifact *artifact) {
  hk_list_remove(&artifact->idle);
  artifact->artifacts->idle_count--;
  artifact->artifacts->idle_bytes -= artifact->build.code.size;
}

static void trim_idle(hk_artifacts *artifacts) {
  HK_LIST_FOR_EACH (link, &artifacts->idle) {
    if (artifacts->idle_count <= artifacts->max_idle && artifacts->idle_bytes <= MAX_IDLE_BYTES)
      break;
    hk_artifact *oldest = HK_CONTAINER(link, hk_artifact, idle);
    leave_idle(oldest);
    destroy(oldest);
  }
}

static void leave_and_unlock(hk_artifacts *artifacts) {
  HK_ASSERT_LOCKED();
  bool last = --artifacts->users == 0;
  hk_unlock();
  if (last)
    hk_tiers_close(&artifacts->tiers);
}

void hk_artifacts_close(hk_artifacts *artifacts) {
  HK_ASSERT_UNLOCKED();
  hk_lock();
  if (artifacts->closed) {
    hk_unlock();
    return;
  }
  artifacts->closed = true;
  artifacts->max_idle = 0;
  trim_idle(artifacts);
  /* The last user closes the stores, which flushes them. But in a forked child that user may be a
   * thread that no longer exists. */
  if (artifacts->users > 1) {
    hk_unlock();
    hk_stores_flush(&artifacts->tiers.stores);
    hk_lock();
  }
  leave_and_unlock(artifacts);
}

hk_artifact *hk_artifact_retain(hk_artifact *artifact) {
  HK_ASSERT_LOCKED();
  if (artifact->references++ == 0)
    leave_idle(artifact);
  return artifact;
}

void hk_artifact_release(hk_artifact *artifact) {
  HK_ASSERT_LOCKED();
  if (!artifact || --artifact->references)
    return;
  if (!artifact->listed) {
    destroy(artifact);
    return;
  }
  hk_artifacts *artifacts = artifact->artifacts;
  hk_list_append(&artifacts->idle, &artifact->idle);
  artifacts->idle_count++;
  artifacts->idle_bytes += artifact->build.code.size;
  trim_idle(artifacts);
}

/* If the request has inputs that its key does not cover, only the modules of one definition may
 * share the artifact. */
static hk_digest key_of(const hk_keyed_request *keyed, uint64_t refreshes) {
  const hk_job *job = &keyed->job;
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_bytes(&hasher, &keyed->key, sizeof keyed->key);
  if (hk_keyed_untracked(keyed)) {
    hk_hasher_number(&hasher, job->snapshot->serial);
    hk_hasher_number(&hasher, refreshes);
    hk_hasher_number(&hasher, (uintptr_t)job->options);
    hk_hasher_string(&hasher, job->device->architecture);
  }
  return hk_hasher_end(&hasher);
}

/* After a fork, the build of a thread that is gone may be in any state, so it cannot even be freed.
 */
static void abandon(hk_flight *flight) {
  hk_artifact_unlist(HK_CONTAINER(flight, hk_artifact, flight));
}

/* Finds the artifact, or else adds an unbuilt one whose flight the caller then owns. */
static hk_status find_or_begin_may_unlock(hk_artifacts *artifacts, const hk_digest *key,
                                          hk_artifact **out) {
  HK_ASSERT_LOCKED();
  hk_artifact *artifact;
  while ((artifact = hk_table_find(&artifacts->table, hk_digest_hash(key), matches, key))) {
    if (!artifact->flight.active) {
      *out = hk_artifact_retain(artifact);
      return HK_OK;
    }
    hk_status status = hk_flight_wait_may_unlock(&artifact->flight);
    if (status)
      return status;
  }
  if (!(artifact = malloc(sizeof *artifact)))
    return hk_fail_memory();
  *artifact = (hk_artifact){.key = *key, .artifacts = artifacts, .listed = true, .references = 1};
  hk_status status = hk_table_insert(&artifacts->table, artifact);
  if (status) {
    free(artifact);
    return status;
  }
  hk_counters_add(artifacts->counters, HK_STAT_ARTIFACTS, 1);
  hk_flight_begin(&artifact->flight, abandon);
  *out = artifact;
  return HK_OK;
}

static bool has_current_inputs_may_unlock(hk_keyed_request *keyed, const hk_artifact *artifact) {
  HK_ASSERT_LOCKED();
  const hk_discovered *discovered = &artifact->discovered;
  if (!discovered->count && !keyed->discovered.count)
    return true;
  hk_unlock();
  bool is_current =
      hk_keyed_check_discovered(keyed, discovered->items, discovered->count, &discovered->state);
  hk_lock();
  return is_current;
}

/* As find_or_begin_may_unlock, but it goes on to the next key while an artifact's discovered inputs
 * have changed.
 */
static hk_status find_current_or_begin_may_unlock(hk_artifacts *artifacts, hk_keyed_request *keyed,
                                                  hk_digest key, hk_artifact **out) {
  HK_ASSERT_LOCKED();
  for (int tried = 1;; tried++) {
    hk_status status = find_or_begin_may_unlock(artifacts, &key, out);
    if (status || (*out)->flight.active || has_current_inputs_may_unlock(keyed, *out))
      return status;
    if (tried < HK_DISCOVERED_MAX_KEYS)
      key = hk_discovered_next_key(&key, &keyed->discovered);
    else
      hk_artifact_unlist(*out);
    hk_artifact_release(*out);
  }
}

static hk_status find_or_obtain_may_unlock(hk_artifacts *artifacts, hk_keyed_request *keyed,
                                           const hk_digest *key, hk_artifact *rejected,
                                           hk_artifact **out) {
  HK_ASSERT_LOCKED();
  if (rejected)
    hk_artifact_unlist(rejected);
  hk_artifact *artifact;
  hk_status status = find_current_or_begin_may_unlock(artifacts, keyed, *key, &artifact);
  bool obtains = !status && artifact->flight.active;
  if (obtains) {
    hk_unlock();
    status =
        hk_tiers_obtain(&artifacts->tiers, keyed, rejected, &artifact->build, &artifact->origin);
    if (!status) /* before the waiters explain their own misses */
      hk_history_add(&artifacts->tiers.history, keyed);
    artifact->discovered = keyed->discovered;
    keyed->discovered = (hk_discovered){0};
    hk_lock();
    hk_flight_end(&artifact->flight, status);
    if (status)
      destroy(artifact);
    else if (artifact->origin == HK_ORIGIN_UNSURE && !hk_keyed_untracked(keyed))
      hk_artifact_unlist(artifact);
  }
  if (!status && !obtains)
    hk_counters_add(artifacts->counters, HK_STAT_MEMORY_HITS, 1);
  if (!status && !obtains && hk_miss_is_watched()) {
    hk_unlock();
    hk_history_explain(&artifacts->tiers.history, keyed, HK_TIER_MEMORY);
    hk_history_add(&artifacts->tiers.history, keyed);
    hk_lock();
  }
  *out = status ? NULL : artifact;
  return status;
}

static hk_status enter(hk_artifacts *artifacts, uint64_t *out_refreshes) {
  hk_lock();
  bool closed = artifacts->closed;
  artifacts->users += !closed;
  *out_refreshes = artifacts->refreshes;
  hk_unlock();
  return closed ? hk_fail(HK_ERROR_STALE, "the cache was destroyed; create another") : HK_OK;
}

hk_status hk_artifacts_obtain_own(hk_artifacts *artifacts, const hk_job *job, bool rebuild,
                                  hk_build *out) {
  hk_status status = enter(artifacts, &(uint64_t){0});
  if (status)
    return status;
  hk_keyed_request keyed;
  hk_origin origin;
  status = hk_keyed_make(&artifacts->tiers.probes, &artifacts->tiers.files, job, &keyed);
  if (!status)
    status = hk_tiers_obtain(&artifacts->tiers, &keyed, rebuild, out, &origin);
  /* The workers of other compilers often end with _exit, which would lose the upload. */
  if (!status && origin == HK_ORIGIN_COMPILER)
    hk_stores_flush(&artifacts->tiers.stores);
  hk_lock();
  leave_and_unlock(artifacts);
  hk_keyed_free(&keyed);
  return status;
}

hk_status hk_artifacts_get(hk_artifacts *artifacts, const hk_job *job, hk_artifact *rejected,
                           hk_artifact **out) {
  HK_ASSERT_UNLOCKED();
  *out = NULL;
  uint64_t refreshes;
  hk_status status = enter(artifacts, &refreshes);
  if (status)
    return status;

  hk_keyed_request keyed;
  status = hk_keyed_make(&artifacts->tiers.probes, &artifacts->tiers.files, job, &keyed);
  hk_digest key = key_of(&keyed, refreshes);
  hk_lock();
  if (!status)
    status = find_or_obtain_may_unlock(artifacts, &keyed, &key, rejected, out);
  leave_and_unlock(artifacts);
  hk_keyed_free(&keyed);
  return status;
}
