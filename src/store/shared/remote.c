/* A server as a store: its settings, and reading, listing and writing entries. */
#include <stdlib.h>

#include "base/error.h"
#include "store/shared/internal.h"

enum { MAX_PAGES = 100000, SHORTEST_LEASE_MS = 100 };

/* ---- Operations ---- */

static hk_status remote_read(hk_store *store, const hk_key *key, hk_text *out, bool *out_found) {
  hk_remote *remote = hk_remote_of(store);
  bool found = false;
  hk_server_call call;
  hk_status status = hk_call_begin(remote, HK_PURPOSE_READ, &call);
  if (!status)
    status = hk_call_end(remote, HK_PURPOSE_READ, &call,
                         call.server->operations->get(&call, key, remote->max_bytes, out, &found));
  if (status == HK_ERROR_LIMIT)
    hk_error_prefix("the value is larger than remote_max_bytes");
  if (!status && found)
    status = hk_auth_unwrap(&remote->auth_key, key, out);
  if (status)
    hk_text_free(out);
  *out_found = found && !status;
  return status;
}

static hk_stat classify_failure(hk_store *store, hk_status status) {
  if (status == HK_ERROR_INVALID)
    return HK_STAT_DAMAGED;
  if (status == HK_ERROR_LIMIT)
    return HK_STAT_REMOTE_ERRORS;
  hk_remote_report(hk_remote_of(store), status, "read from");
  return HK_STAT_COUNT;
}

static void count_hit(hk_counters *counters) {
  hk_counters_add(counters, HK_STAT_REMOTE_HITS, 1);
}

static hk_status remote_write(hk_store *store, const hk_key *key, const void *bytes, size_t size) {
  hk_remote *remote = hk_remote_of(store);
  if (sizeof(hk_digest) + size > remote->max_bytes)
    return hk_fail(HK_ERROR_LIMIT, "its %zu bytes are more than remote_max_bytes, which is %zu",
                   sizeof(hk_digest) + size, remote->max_bytes);
  hk_text value = {0};
  hk_auth_wrap(&remote->auth_key, key, bytes, size, &value);
  hk_server_call call;
  hk_status status =
      value.failed ? hk_fail_memory() : hk_call_begin(remote, HK_PURPOSE_WRITE, &call);
  if (!status)
    status = hk_call_end(remote, HK_PURPOSE_WRITE, &call,
                         call.server->operations->put(&call, key, &value, remote->ttl));
  hk_text_free(&value);
  return status;
}

static hk_status list_page(hk_remote *remote, const hk_digest *request, hk_text *cursor,
                           hk_store_key_fn *each, void *user) {
  hk_text keys = {0};
  hk_server_call call;
  hk_status status = hk_call_begin(remote, HK_PURPOSE_READ, &call);
  if (!status)
    status = hk_call_end(remote, HK_PURPOSE_READ, &call,
                         call.server->operations->list_page(&call, request, cursor, &keys));
  for (size_t at = 0; at < keys.size && !status; at += sizeof(hk_key))
    status = each(user, (const hk_key *)(keys.data + at));
  hk_text_free(&keys);
  return status;
}

/* A key may be listed twice, if the server changes meanwhile. */
static hk_status remote_list(hk_store *store, const hk_digest *request, hk_store_key_fn *each,
                             void *user) {
  hk_text cursor = {0};
  hk_status status;
  int pages = 0;
  do
    status = list_page(hk_remote_of(store), request, &cursor, each, user);
  while (!status && cursor.size && ++pages < MAX_PAGES);
  if (!status && cursor.size)
    status = hk_fail(HK_ERROR_IO,
                     "its list of keys does not end; give hkcache a database or prefix of its own");
  hk_text_free(&cursor);
  return status;
}

const hk_server *hk_remote_server(hk_store *store) {
  return hk_remote_of(store)->server;
}

hk_status hk_remote_describe(hk_store *store, hk_text *out) {
  hk_remote *remote = hk_remote_of(store);
  hk_server_call call;
  hk_status status = hk_call_begin(remote, HK_PURPOSE_READ, &call);
  if (status)
    return status;
  return hk_call_end(remote, HK_PURPOSE_READ, &call, call.server->operations->describe(&call, out));
}

/* A read-only store still waits for the leases of others. */
#define READING_OPERATIONS                                                                         \
  .tier = HK_TIER_REMOTE, .read = remote_read, .list = remote_list, .count_hit = count_hit,        \
  .close = hk_remote_close, .classify_failure = classify_failure, .claim = hk_remote_claim,        \
  .claim_attended = hk_remote_claim_attended, .release = hk_remote_release

static const hk_store_operations read_only = {READING_OPERATIONS};
static const hk_store_operations writable = {READING_OPERATIONS, .write = remote_write,
                                             .write_later = hk_remote_write_later,
                                             .flush = hk_remote_flush};

/* ---- Opening ---- */

static hk_status name_setting(const char *setting, hk_status status) {
  if (status)
    hk_error_prefix("setting %s", setting);
  return status;
}

static hk_status read_settings(const hk_server_operations *kind, const hk_settings *settings,
                               hk_remote *remote) {
  hk_status status = HK_OK;
  if (settings->remote)
    status = kind->open(settings, &remote->server);
  if (!status && settings->remote_key)
    status = name_setting("remote_key (HKCACHE_REMOTE_KEY)",
                          hk_auth_key_read(settings->remote_key, &remote->auth_key));
  if (status || !settings->remote)
    return status;
  if (!settings->remote_key && !settings->remote_trust)
    return hk_fail(HK_ERROR_INVALID,
                   "a server's entries are code that will run, so remote needs remote_key "
                   "(HKCACHE_REMOTE_KEY), which `hkcache keygen` makes; or set remote_trust=1 to "
                   "run whatever the server sends");
  if (!settings->remote_timeout)
    return hk_fail(HK_ERROR_INVALID, "setting remote_timeout: it must be more than 0");
  if (settings->remote_lease < SHORTEST_LEASE_MS)
    return hk_fail(HK_ERROR_INVALID, "setting remote_lease: it must be at least 0.1 seconds");

  const uint64_t most = HK_MAX_ENTRY_BYTES + sizeof(hk_digest);
  remote->max_bytes = settings->remote_max_bytes < most ? settings->remote_max_bytes : most;
  remote->timeout = settings->remote_timeout;
  remote->pause = settings->remote_pause;
  remote->ttl = settings->remote_ttl;
  remote->lease = settings->remote_lease;
  remote->wait = settings->remote_wait;
  remote->compile_timeout = settings->compile_timeout;
  remote->flush = settings->remote_flush;
  return HK_OK;
}

hk_status hk_remote_create(const hk_server_operations *kind, const hk_settings *settings,
                           hk_counters *counters, hk_store **out) {
  *out = NULL;
  if (!settings->remote && !settings->remote_key)
    return HK_OK;
  hk_remote *remote = calloc(1, sizeof *remote);
  if (!remote)
    return hk_fail_memory();
  hk_status status = read_settings(kind, settings, remote);
  if (status || !remote->server || (status = kind->load(remote->server))) {
    hk_remote_free(remote);
    return status;
  }
  remote->store.operations =
      settings->remote_read_only || remote->server->is_anonymous ? &read_only : &writable;
  remote->store.name = remote->server->name;
  remote->counters = counters;
  hk_remote_register(remote);
  *out = &remote->store;
  return HK_OK;
}
