/* A server's claims: taking a key's lease, or waiting for the machine that holds it. */
#include <stdlib.h>

#include "base/error.h"
#include "store/shared/internal.h"
#include "store/store.h"
#include "store/wire.h"

enum { SHORTEST_SLEEP_MS = 20, LONGEST_SLEEP_MS = 1000 };

/* A thread holds more than one when a generator looks up a kernel. */
static _Thread_local int leases_held __attribute__((tls_model("initial-exec")));

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* What a waiter knows of the lease's latest renewal, by its own clock. */
typedef struct renewal {
  hk_lease_value value;
  int64_t earliest; /* it came after this time, unless it is the first that the waiter saw */
  int64_t seen;     /* it came before this one */
} renewal;

/* Redis does not say how long a lease is, so it is taken to be as long as this process's own. */
static int64_t length_of(const hk_remote *remote, const renewal *latest) {
  return latest->value.length_ms ? latest->value.length_ms : remote->lease;
}

/* Sleeps grow with the wait, so a long compile draws few requests and a short one is not overslept.
 * They vary at random, so that processes that started together drift apart. They are short while
 * the lease may be expiring, and never much over a quarter of it, so `earliest` is off by no more.
 */
static int64_t next_sleep(const hk_remote *remote, const renewal *latest, int64_t waited) {
  int64_t now = hk_now_ms(), lease = length_of(remote, latest);
  int64_t length = least(SHORTEST_SLEEP_MS + waited / 4, least(LONGEST_SLEEP_MS, lease / 5));
  length = length * (int64_t)(75 + hk_wire_nonce() % 51) / 100;
  if (now < latest->earliest + lease)
    return least(length, latest->earliest + lease - now);
  return now < latest->seen + lease ? SHORTEST_SLEEP_MS : length;
}

/* Only differences of one clock are used, the server's or the waiter's, so skew does not matter.
 * `asked` is when the latest poll began. */
static bool has_expired(const renewal *latest, int64_t asked) {
  int64_t length = latest->value.length_ms;
  return length && (latest->value.age_ms >= length || asked - latest->earliest >= length);
}

/* Returns when the lease is free, has expired or has a new holder. This polls the lease rather than
 * the entry, because the entry's key may meanwhile hold a large value with a wrong tag.
 *
 * A thread that holds another lease does not take renewals as progress, because two generators that
 * need each other's output would then wait for ever. No thread does so after `compile_timeout`,
 * because a server could make them up. */
static hk_status wait_for_holder(hk_remote *remote, const hk_key *key, hk_lease_wait *wait,
                                 const hk_lease_value *first) {
  const int64_t start = hk_now_ms();
  int64_t last_progress = start, asked = start;
  renewal latest = {*first, start, start};
  bool may_drop = remote->store.operations->write != NULL;
  while (!has_expired(&latest, asked)) {
    if (!wait->has_waited)
      hk_counters_add(remote->counters, HK_STAT_REMOTE_WAITS, 1);
    wait->has_waited = true;
    int64_t now = hk_now_ms(), left = remote->wait - (now - last_progress), asked_before = asked;
    if (left <= 0)
      return hk_fail(HK_ERROR_LIMIT, "its holder has shown no progress for remote_wait");
    hk_sleep_ms(least(next_sleep(remote, &latest, now - wait->began), left));
    may_drop = may_drop && hk_lease_drop_if_deserted(remote, key, first);
    asked = hk_now_ms();
    hk_lease_value value;
    hk_status status = hk_lease_read(remote, key, &value);
    if (status || strncmp(value.text, first->text, HK_TOKEN_DIGITS) != 0)
      return status;
    if (strcmp(value.text, latest.value.text) != 0) {
      latest.seen = hk_now_ms();
      /* A waiter that was held up must not take a fresh renewal for an old one. */
      latest.earliest =
          latest.seen - least(latest.seen - asked_before, length_of(remote, &latest) / 4);
      if (!leases_held && (!remote->compile_timeout || now - start < remote->compile_timeout))
        last_progress = latest.seen;
    }
    latest.value = value;
  }
  wait->expired = latest.value.version;
  return HK_OK;
}

bool hk_remote_await(hk_store *store, const hk_key *key, hk_lease_wait *wait) {
  hk_remote *remote = hk_remote_of(store);
  if (wait->is_over)
    return false;
  if (!wait->began)
    wait->began = hk_now_ms();

  bool is_contested = false;
  hk_lease_value holder = {0};
  if (store->operations->write && !hk_remote_is_paused(remote, HK_PURPOSE_WRITE)) {
    hk_status status =
        hk_lease_take(remote, key, &wait->expired, wait->attends, &wait->lease, &holder);
    if (status)
      hk_remote_report(remote, status, "take a lease on");
    is_contested = !status;
  }
  /* Even a new holder reads again, because the previous holder may have finished since the miss. */
  if (wait->lease) {
    leases_held++;
    return wait->is_over = true;
  }
  if (hk_remote_is_paused(remote, HK_PURPOSE_READ))
    return false;

  hk_status status = is_contested ? HK_OK : hk_lease_read(remote, key, &holder);
  /* Nobody has taken over the lease that expired, and this process cannot. */
  if (*wait->expired.text && strcmp(holder.version.text, wait->expired.text) == 0)
    *holder.text = '\0';
  wait->expired = (hk_etag){""};
  if (*holder.text)
    status = wait_for_holder(remote, key, wait, &holder);
  if (status)
    hk_remote_report(remote, status, "wait for a lease on");
  wait->is_over = status || !(is_contested || *holder.text) || ++wait->holders == HK_MAX_HOLDERS;
  return !hk_remote_is_paused(remote, HK_PURPOSE_READ);
}

void hk_remote_finish(hk_store *store, const hk_key *key, hk_lease_wait *wait, hk_text *entry) {
  hk_remote *remote = hk_remote_of(store);
  hk_lock();
  /* A generator may fork, and return in both processes. The upload is then left to the parent. */
  bool is_parents = wait->lease && !hk_lease_is_held(remote, wait->lease);
  bool uploads = entry->size && !is_parents;
  hk_status status = uploads ? hk_uploads_add(remote, key, wait->lease, entry) : HK_OK;
  if (!uploads || status)
    hk_lease_end(remote, wait->lease);
  hk_remote_flush_if_exiting_may_unlock(remote);
  hk_unlock();
  if (status)
    hk_remote_report(remote, status, "upload an entry to");
  hk_text_free(entry);
  leases_held -= wait->lease != 0;
  *wait = (hk_lease_wait){0};
}

/* If `recheck` moves on to another key, the lease is exchanged for that key's. */
static hk_claim *take_claim(hk_store *store, const hk_key *key, bool attends,
                            hk_store_recheck_fn *recheck, void *user) {
  hk_lease_wait *wait = calloc(1, sizeof *wait);
  if (wait)
    wait->attends = attends;
  for (bool found = false; wait && !found && hk_remote_await(store, key, wait);) {
    const hk_key awaited = *key;
    found = recheck(user);
    if (hk_key_compare(&awaited, key) != 0)
      hk_remote_finish(store, &awaited, wait, &(hk_text){0});
  }
  return (hk_claim *)wait;
}

hk_claim *hk_remote_claim(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                          void *user) {
  return take_claim(store, key, false, recheck, user);
}

hk_claim *hk_remote_claim_attended(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                                   void *user) {
  return take_claim(store, key, true, recheck, user);
}

void hk_remote_write_later(hk_store *store, const hk_key *key, hk_text *entry, hk_claim *claim) {
  hk_remote_finish(store, key, claim ? (hk_lease_wait *)claim : &(hk_lease_wait){0}, entry);
  free(claim);
}

void hk_remote_release(hk_store *store, hk_claim *claim) {
  if (claim)
    hk_remote_write_later(store, NULL, &(hk_text){0}, claim);
}
