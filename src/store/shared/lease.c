/* The leases that this process holds, and the thread that renews and releases them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "store/shared/client.h"
#include "store/shared/internal.h"
#include "store/store.h"
#include "store/wire.h"
#include "sync/lock.h"

enum { SHORTEST_RENEWAL_MS = 25 };

typedef struct lease {
  hk_lease_terms terms;
  uint64_t serial;
  hk_liveness holder;
  hk_attendance *attendance; /* or NULL */
  /* Guarded by the lock: */
  int64_t due; /* when to renew it */
  bool is_ending;
  hk_list link;
} lease;

/* ---- Requests ---- */

static lease lease_for(const hk_remote *remote, const hk_key *key) {
  lease made = {.terms = {.key = *key, .length_ms = remote->lease},
                .holder = hk_liveness_begin(remote->compile_timeout)};
  snprintf(made.terms.token, sizeof made.terms.token, "%016" PRIx64 "%016" PRIx64, hk_wire_nonce(),
           hk_wire_nonce());
  return made;
}

static hk_status acquire(hk_remote *remote, lease *l, bool *out_granted) {
  *out_granted = false;
  hk_server_call call;
  hk_status status = hk_call_begin(remote, HK_PURPOSE_WRITE, &call);
  if (status)
    return status;
  return hk_call_end(remote, HK_PURPOSE_WRITE, &call,
                     call.server->operations->take_lease(&call, &l->terms, out_granted));
}

static hk_status renew_or_release(hk_remote *remote, lease *l, hk_purpose purpose) {
  hk_server_call call;
  hk_status status = hk_call_begin(remote, purpose, &call);
  if (status)
    return status;
  status = purpose == HK_PURPOSE_RENEW ? call.server->operations->renew_lease(&call, &l->terms)
                                       : call.server->operations->release_lease(&call, &l->terms);
  return hk_call_end(remote, purpose, &call, status);
}

hk_status hk_lease_read(hk_remote *remote, const hk_key *key, hk_lease_value *out) {
  *out = (hk_lease_value){0};
  hk_server_call call;
  hk_status status = hk_call_begin(remote, HK_PURPOSE_READ, &call);
  if (status)
    return status;
  return hk_call_end(remote, HK_PURPOSE_READ, &call,
                     call.server->operations->read_lease(&call, key, out));
}

/* ---- Attended leases. A server's rules may forbid them, so no failure here begins a pause. ----
 */

static void attend(hk_remote *remote, lease *l) {
  const hk_server_operations *operations = remote->server->operations;
  hk_failure *before = hk_failure_capture();
  hk_lease_terms marked = l->terms;
  memcpy(marked.token, HK_ATTENDED_MARK, sizeof HK_ATTENDED_MARK - 1);
  hk_server_call call;
  if (operations->attend && !hk_call_begin(remote, HK_PURPOSE_WRITE, &call) &&
      !operations->attend(&call, marked.token, &l->attendance))
    l->terms = marked;
  hk_failure_restore(before);
}

static void leave(hk_remote *remote, const lease *l) {
  if (l->attendance)
    remote->server->operations->leave(remote->server, l->attendance);
}

bool hk_lease_drop_if_deserted(hk_remote *remote, const hk_key *key, const hk_lease_value *holder) {
  const hk_server_operations *operations = remote->server->operations;
  if (!operations->attend || !hk_starts_with(holder->text, HK_ATTENDED_MARK))
    return false;
  hk_lease_terms terms = {.key = *key};
  memcpy(terms.token, holder->text, HK_TOKEN_DIGITS);
  hk_failure *before = hk_failure_capture();
  hk_server_call call;
  bool has_asked = !hk_call_begin(remote, HK_PURPOSE_WRITE, &call) &&
                   !operations->drop_if_deserted(&call, &terms);
  hk_failure_restore(before);
  return has_asked;
}

/* ---- A trial, for `hkcache doctor` ---- */

hk_status hk_remote_try_lease(hk_store *store, bool *out_is_exclusive) {
  hk_remote *remote = hk_remote_of(store);
  hk_key key = {0};
  const uint64_t nonce = hk_wire_nonce();
  memcpy(key.variant.bytes, &nonce, sizeof nonce);
  lease trial = lease_for(remote, &key), rival = lease_for(remote, &key);
  bool granted, granted_twice = false;
  hk_status status = acquire(remote, &trial, &granted);
  if (!status)
    status = renew_or_release(remote, &trial, HK_PURPOSE_RENEW);
  if (!status)
    status = acquire(remote, &rival, &granted_twice);
  *out_is_exclusive = granted && !granted_twice;
  return status ? status
                : renew_or_release(remote, granted_twice ? &rival : &trial, HK_PURPOSE_RELEASE);
}

/* ---- The renewer ---- */

static lease *lease_at(hk_list *link) {
  return HK_CONTAINER(link, lease, link);
}

/* At a quarter of the time, two renewals in a row may be late or lost before the lease expires or a
 * waiter gives up. */
static int64_t next_renewal(const hk_remote *remote) {
  int64_t pause = (remote->wait && remote->wait < remote->lease ? remote->wait : remote->lease) / 4;
  return hk_now_ms() + (pause > SHORTEST_RENEWAL_MS ? pause : SHORTEST_RENEWAL_MS);
}

static lease *most_urgent(hk_remote *remote) {
  lease *first = NULL;
  HK_LIST_FOR_EACH (link, &remote->leases)
    if (!first || lease_at(link)->due < first->due)
      first = lease_at(link);
  return first;
}

static void *run_renewer(void *argument) {
  hk_remote *remote = argument;
  hk_lock();
  for (lease *l; (l = most_urgent(remote));) {
    if (hk_now_ms() < l->due) {
      hk_remote_sleep_may_unlock(l->due);
      continue;
    }
    bool releases = l->is_ending;
    l->due = next_renewal(remote);
    if (!releases && !hk_liveness_holds(&l->holder))
      continue;
    l->terms.renewals++;
    hk_unlock();
    hk_status status =
        renew_or_release(remote, l, releases ? HK_PURPOSE_RELEASE : HK_PURPOSE_RENEW);
    if (status && status != HK_ERROR_STALE)
      hk_remote_report(remote, status, releases ? "release a lease on" : "renew a lease on");
    if (releases)
      leave(remote, l);
    hk_library_forget_thread();
    hk_lock();
    if (releases) {
      hk_list_remove(&l->link);
      free(l);
      hk_remote_wake();
    }
  }
  hk_remote_leave_and_unlock(remote, &remote->has_renewer);
  return NULL;
}

/* ---- Holding ---- */

static hk_status hand_to_renewer(hk_remote *remote, const lease *granted, uint64_t *out) {
  static uint64_t serials;
  lease *l = malloc(sizeof *l);
  if (!l)
    return hk_fail_memory();
  *l = *granted;
  l->due = next_renewal(remote);
  hk_lock();
  int error = hk_remote_start(remote, run_renewer, &remote->has_renewer);
  if (!error) {
    *out = l->serial = ++serials;
    hk_list_append(&remote->leases, &l->link);
  }
  hk_unlock();
  if (!error)
    return HK_OK;
  free(l);
  return hk_fail_errno(error, "cannot start a thread to renew it");
}

hk_status hk_lease_take(hk_remote *remote, const hk_key *key, const hk_etag *expired, bool attends,
                        uint64_t *out, hk_lease_value *out_holder) {
  *out = 0;
  *out_holder = (hk_lease_value){0};
  lease wanted = lease_for(remote, key);
  wanted.terms.version = *expired;
  if (attends)
    attend(remote, &wanted);
  bool granted;
  hk_status status = acquire(remote, &wanted, &granted);
  /* A request is repeated if its reply is lost, so the lease that it finds may be its own. */
  if (!status && !granted) {
    status = hk_lease_read(remote, key, out_holder);
    granted = strncmp(out_holder->text, wanted.terms.token, HK_TOKEN_DIGITS) == 0;
    wanted.terms.version = out_holder->version;
  }
  if (granted && (status = hand_to_renewer(remote, &wanted, out)))
    (void)renew_or_release(remote, &wanted, HK_PURPOSE_RELEASE);
  if (!*out)
    leave(remote, &wanted);
  return status;
}

static lease *find(hk_remote *remote, uint64_t serial) {
  HK_LIST_FOR_EACH (link, &remote->leases)
    if (lease_at(link)->serial == serial)
      return lease_at(link);
  return NULL;
}

bool hk_lease_is_held(hk_remote *remote, uint64_t serial) {
  HK_ASSERT_LOCKED();
  return find(remote, serial) != NULL;
}

void hk_lease_end(hk_remote *remote, uint64_t serial) {
  HK_ASSERT_LOCKED();
  lease *l = find(remote, serial);
  if (!l)
    return;
  l->is_ending = true;
  l->due = 0;
  hk_remote_wake();
}

bool hk_leases_are_ending(hk_remote *remote) {
  HK_ASSERT_LOCKED();
  HK_LIST_FOR_EACH (link, &remote->leases)
    if (lease_at(link)->is_ending)
      return true;
  return false;
}

void hk_leases_forget(hk_remote *remote) {
  HK_ASSERT_LOCKED();
  HK_LIST_FOR_EACH (link, &remote->leases)
    free(lease_at(link));
  hk_list_init(&remote->leases);
}
