/* Deciding who compiles a key, and waiting for whoever does. */
#include <stdio.h>

#include "base/error.h"
#include "store/remote/deadline.h"
#include "store/remote/state.h"
#include "store/wire.h"

/* Failures are not stored, so without a limit a herd would try a broken kernel one by one. */
enum { MAX_HOLDERS = 3 };
enum { SHORTEST_NAP = 20, LONGEST_NAP = 1000 };

/* Naps grow with the wait: a long compile draws few requests, and a short one is not overslept.
 * They vary, so that ranks that started together drift apart. */
static void nap(int64_t waited, int64_t left) {
  int64_t length = SHORTEST_NAP + waited / 4;
  length = length < LONGEST_NAP ? length : LONGEST_NAP;
  length = length * (int64_t)(75 + hk_wire_nonce() % 51) / 100;
  hk_sleep_ms(length < left ? length : left);
}

typedef struct holder {
  char token[64]; /* empty if there is none */
} holder;

static hk_status find_holder(hk_remote *remote, const hk_remote_name *lease, holder *out) {
  hk_reply reply;
  hk_status status = hk_link_ask(&remote->link, HK_PURPOSE_READ,
                                 &(hk_query){.words = {"GET", lease->text}}, &reply);
  snprintf(out->token, sizeof out->token, "%s", status ? "" : reply.text);
  hk_reply_free(&reply);
  return status;
}

/* Returns when the lease is free or has changed hands. It is the lease that is watched, and not the
 * entry, whose place a large value with a wrong tag may hold meanwhile. */
static hk_status outlast_holder(hk_remote *remote, const hk_store_key *key, hk_turn *turn,
                                bool *out_was_held) {
  const hk_remote_name lease = hk_name_of_lease(key);
  holder first;
  hk_status status = find_holder(remote, &lease, &first);
  *out_was_held = *first.token;
  if (*out_was_held && !turn->has_waited)
    hk_counters_add(remote->counters, HK_STAT_REMOTE_WAITS, 1);
  turn->has_waited |= *out_was_held;
  for (holder now = first; *now.token && strcmp(now.token, first.token) == 0;) {
    int64_t waited = hk_now_ms() - turn->began;
    if (waited >= remote->wait)
      return hk_fail(HK_ERROR_LIMIT, "its holder is taking longer than remote_wait");
    nap(waited, remote->wait - waited);
    status = find_holder(remote, &lease, &now);
  }
  return status;
}

bool hk_remote_await(hk_store *store, const hk_store_key *key, hk_turn *turn) {
  hk_remote *remote = hk_remote_of(store);
  if (turn->is_over)
    return false;
  if (!turn->began)
    turn->began = hk_now_ms();

  bool is_contested = false, was_held = false;
  if (store->operations->write && !hk_link_is_paused(&remote->link, HK_PURPOSE_WRITE)) {
    hk_status status = hk_lease_take(remote, key, &turn->lease);
    if (status)
      hk_remote_note(store, status, "take a lease on");
    is_contested = !status;
  }
  /* Even a new holder reads again: the one before may have finished since the miss. */
  if (turn->lease)
    return turn->is_over = true;
  if (hk_link_is_paused(&remote->link, HK_PURPOSE_READ))
    return false;

  hk_status status = outlast_holder(remote, key, turn, &was_held);
  if (status)
    hk_remote_note(store, status, "wait for a lease on");
  turn->is_over = status || !(is_contested || was_held) || ++turn->holders == MAX_HOLDERS;
  return !hk_link_is_paused(&remote->link, HK_PURPOSE_READ);
}
