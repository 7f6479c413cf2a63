/* What the files of this folder share. Times are in milliseconds, by hk_now_ms.
 *
 * A store has up to two threads, which start when there is work and end when it is done. The
 * uploader sends entries. The renewer renews and releases leases, so a slow upload lets no lease
 * expire, and no renewal can overtake a release. A closed store is freed by whichever finishes
 * last: the thread that closed it, or one of those two. */
#ifndef HK_STORE_SHARED_INTERNAL_H
#define HK_STORE_SHARED_INTERNAL_H

#include "base/clock.h"
#include "base/containers.h"
#include "store/shared/auth_tag.h"
#include "store/shared/remote.h"
#include "sync/lock.h"

/* After a failure, requests are skipped for a while. */
typedef struct hk_pause {
  int64_t until;
  unsigned doublings; /* pauses since the last success */
} hk_pause;

typedef struct hk_remote {
  hk_store store;
  hk_server *server;
  hk_auth_key auth_key;
  hk_counters *counters;
  size_t max_bytes;
  int64_t timeout, pause, ttl, lease, wait, flush, compile_timeout; /* the settings */
  /* Guarded by the lock: */
  hk_pause pause_all, pause_writes;
  hk_list among_all, leases, uploads;
  size_t upload_count, upload_bytes;
  bool has_renewer, has_uploader, is_closed;
} hk_remote;

static inline hk_remote *hk_remote_of(hk_store *store) {
  return HK_CONTAINER(store, hk_remote, store);
}

/* ---- backoff.c ---- */

/* Which pauses hold a request back. A server that is full, or a replica, refuses writes and still
 * serves hits, so writes have a pause of their own. */
typedef enum hk_purpose {
  HK_PURPOSE_READ,
  HK_PURPOSE_WRITE,
  HK_PURPOSE_RELEASE, /* of a lease: it goes on while writes are paused */
  HK_PURPOSE_RENEW    /* no caller waits for it, so it ignores all pauses; its success ends one */
} hk_purpose;

bool hk_remote_is_paused(hk_remote *remote, hk_purpose purpose);
/* Every request to the server lies between these two. The first fails with HK_ERROR_STALE during a
 * pause. The second takes the request's status, begins a pause if need be, and returns the status.
 */
hk_status hk_call_begin(hk_remote *remote, hk_purpose purpose, hk_server_call *out);
hk_status hk_call_end(hk_remote *remote, hk_purpose purpose, const hk_server_call *call,
                      hk_status status);
/* Counts this thread's failed request: as a skip if it was paused, and otherwise as an error with
 * the notice "cannot `action` 'the server': the cause". */
void hk_remote_report(hk_remote *remote, hk_status status, const char *action);

/* ---- lifecycle.c ---- */

/* Adds the store to those that exit and fork act on. */
void hk_remote_register(hk_remote *remote);
void hk_remote_flush(hk_store *store);
void hk_remote_close(hk_store *store);
/* Wipes and frees a store that is not registered. */
void hk_remote_free(hk_remote *remote);
/* Starts the thread unless `*is_running`. Gives 0 or an errno. */
int hk_remote_start(hk_remote *remote, void *(*run)(void *remote), bool *is_running);
/* The last call of such a thread. It may free the store. */
void hk_remote_leave_and_unlock(hk_remote *remote, bool *is_running);
/* Sleeps until hk_remote_wake or the deadline. */
void hk_remote_sleep_may_unlock(int64_t deadline);
void hk_remote_wake(void);
/* Once the process is exiting, nobody else will flush. */
void hk_remote_flush_if_exiting_may_unlock(hk_remote *remote);

/* ---- lease.c. A lease that this process holds is known by a serial number, which is never 0. */

/* `out` is 0 if somebody else has the lease, and `out_holder` is then its value. Unless
 * `expired` is empty, a lease of that version is replaced. */
hk_status hk_lease_take(hk_remote *remote, const hk_key *key, const hk_etag *expired, bool attends,
                        uint64_t *out, hk_lease_value *out_holder);
/* Has the server delete an attended lease whose holder has died. False if it cannot be asked, which
 * is no failure, as the lease will expire. */
bool hk_lease_drop_if_deserted(hk_remote *remote, const hk_key *key, const hk_lease_value *holder);
hk_status hk_lease_read(hk_remote *remote, const hk_key *key, hk_lease_value *out);
/* False for a lease that was taken before a fork, and so is the parent's. */
bool hk_lease_is_held(hk_remote *remote, uint64_t serial);
/* Asks the renewer to release the lease. It does nothing for one that is not held. */
void hk_lease_end(hk_remote *remote, uint64_t serial);
bool hk_leases_are_ending(hk_remote *remote);
void hk_leases_forget(hk_remote *remote);

/* ---- lease_wait.c ---- */

/* One miss's wait for the lease of its key. It starts as `{0}`. */
typedef struct hk_lease_wait {
  uint64_t lease; /* the serial number, once it is held */
  int64_t began;
  hk_etag expired;  /* of a lease that has run out, on a server that does not remove it */
  unsigned holders; /* that it has seen come and go */
  bool attends;     /* the lease that it takes is to be attended */
  bool has_waited, is_over;
} hk_lease_wait;

/* After a miss: takes the key's lease, or waits until its holder is done. True means that the entry
 * may be there now, so read again, and after another miss call this again. False means compile. */
bool hk_remote_await(hk_store *store, const hk_key *key, hk_lease_wait *wait);
/* Ends the wait, without waiting for the server. Unless `entry` is empty, this takes it over and
 * uploads it. The lease is released after that. */
void hk_remote_finish(hk_store *store, const hk_key *key, hk_lease_wait *wait, hk_text *entry);

/* The store's operations, which are made of the two calls above. */
hk_claim *hk_remote_claim(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                          void *user);
hk_claim *hk_remote_claim_attended(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                                   void *user);
void hk_remote_write_later(hk_store *store, const hk_key *key, hk_text *entry, hk_claim *claim);
void hk_remote_release(hk_store *store, hk_claim *claim);

/* ---- upload.c ---- */

/* Takes over `entry` on success. The lease, which may be 0, ends when the upload does. */
hk_status hk_uploads_add(hk_remote *remote, const hk_key *key, uint64_t lease, hk_text *entry);
/* Drops all uploads but the one that the uploader is sending, and gives their number. */
size_t hk_uploads_drop(hk_remote *remote);

#endif
