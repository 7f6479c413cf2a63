/* The one list of the kinds of store. To add a kind, give it a folder and a row in `kinds`. */
#include "store/stores.h"

#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "store/bundle/bundle.h"
#include "store/dir/directory.h"
#include "store/redis/redis.h"
#include "store/s3/s3.h"
#include "store/shared/remote.h"
#include "sync/lock.h"

static void append(hk_stores *stores, hk_store *store) {
  hk_store **end = &stores->first;
  while (*end)
    end = &(*end)->next;
  *end = store;
}

static hk_status open_directory(const hk_settings *settings, hk_counters *counters,
                                hk_stores *stores) {
  hk_store *store = NULL;
  if (settings->dir && hk_directory_open(settings, counters, &store))
    hk_notice_error(counters, HK_STAT_STORE_ERRORS, "cannot use the cache directory");
  append(stores, store);
  return HK_OK;
}

static hk_status open_bundle(const hk_settings *settings, const char *path, size_t size,
                             hk_stores *stores) {
  hk_store *store = NULL;
  char *copy = strndup(path, size);
  hk_status status = copy ? hk_bundle_open_trusted(settings, copy, &store) : hk_fail_memory();
  append(stores, store);
  free(copy);
  return status;
}

static hk_status open_bundles(const hk_settings *settings, hk_counters *counters,
                              hk_stores *stores) {
  hk_text *errors = &stores->bundle_errors;
  for (const char *at = settings->bundle; at && *at; at += *at == ':') {
    size_t size = strcspn(at, ":");
    if (size && open_bundle(settings, at, size, stores)) {
      hk_text_printf(errors, "%s%s", errors->size ? "; " : "", hk_last_error());
      hk_notice_error(counters, HK_STAT_STORE_ERRORS, "cannot use a bundle");
    }
    at += size;
  }
  return HK_OK;
}

/* Redis has several schemes, so it is the one to complain of an unknown scheme. */
hk_status hk_remote_open(const hk_settings *settings, hk_counters *counters, hk_store **out) {
  bool is_s3 = settings->remote && strncasecmp(settings->remote, "s3:", strlen("s3:")) == 0;
  return hk_remote_create(is_s3 ? &hk_s3_operations : &hk_redis_operations, settings, counters,
                          out);
}

static hk_status open_server(const hk_settings *settings, hk_counters *counters,
                             hk_stores *stores) {
  hk_store *store;
  hk_status status = hk_remote_open(settings, counters, &store);
  append(stores, store);
  if (status != HK_ERROR_UNAVAILABLE)
    return status;
  hk_notice_error(counters, HK_STAT_REMOTE_ERRORS, "cannot use the server");
  return HK_OK;
}

/* Claims are taken in this order too. The directory's comes first, so one process speaks to the
 * server for all that share the directory, and the holder of a lease waits for nothing more. */
static const struct {
  hk_status (*open)(const hk_settings *settings, hk_counters *counters, hk_stores *stores);
  void (*after_fork)(void), (*at_exit)(void); /* or NULL */
} kinds[] = {
    {.open = open_directory},
    {.open = open_bundles},
    {.open = open_server, .after_fork = hk_remotes_after_fork, .at_exit = hk_remotes_at_exit},
};

hk_status hk_stores_open(hk_settings *settings, hk_counters *counters, hk_stores *out) {
  HK_ASSERT_UNLOCKED();
  *out = (hk_stores){0};
  int cancel = hk_cancel_disable();
  hk_failure *before = hk_failure_capture();
  hk_status status = HK_OK;
  for (size_t i = 0; i < HK_LENGTH(kinds) && !status; i++)
    status = kinds[i].open(settings, counters, out);
  hk_settings_forget_secrets(settings);
  hk_failure_settle(before, status);
  hk_cancel_restore(cancel);
  return status;
}

void hk_stores_flush(const hk_stores *stores) {
  for (hk_store *store = stores->first; store; store = store->next)
    if (store->operations->flush)
      HK_UNLOCKED(store->operations)->flush(store);
}

void hk_stores_close(hk_stores *stores) {
  int cancel = hk_cancel_disable();
  for (hk_store *store = stores->first, *next; store; store = next) {
    next = store->next;
    HK_UNLOCKED(store->operations)->close(store);
  }
  hk_text_free(&stores->bundle_errors);
  stores->first = NULL;
  hk_cancel_restore(cancel);
}

void hk_stores_after_fork(void) {
  HK_ASSERT_LOCKED();
  for (size_t i = 0; i < HK_LENGTH(kinds); i++)
    if (kinds[i].after_fork)
      kinds[i].after_fork();
}

void hk_stores_at_exit(void) {
  for (size_t i = 0; i < HK_LENGTH(kinds); i++)
    if (kinds[i].at_exit)
      kinds[i].at_exit();
}
