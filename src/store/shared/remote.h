/* A server of any kind as a store; docs/clusters.md says how it behaves.
 *
 * Its `read`, `list` and `write` wait for the server. They fail as server.h describes, or with
 * HK_ERROR_STALE if nothing was sent because of a pause. `read` gives only entries whose tag is
 * right, and HK_ERROR_INVALID for any other value. Its claims are leases. */
#ifndef HK_STORE_SHARED_REMOTE_H
#define HK_STORE_SHARED_REMOTE_H

#include "store/shared/server.h"
#include "store/stores.h"

/* As hk_remote_open, for one kind of server. */
hk_status hk_remote_create(const hk_server_operations *kind, const hk_settings *settings,
                           hk_counters *counters, hk_store **out);

/* Flushes the uploads of all servers, each within its deadline. Later uploads are flushed at once.
 */
void hk_remotes_at_exit(void);
/* In the child: drops the parent's connections, leases and uploads. */
void hk_remotes_after_fork(void);

/* ---- For `hkcache doctor` ---- */

const hk_server *hk_remote_server(hk_store *store);
/* Appends what is known of the server. */
hk_status hk_remote_describe(hk_store *store, hk_text *out);
/* Takes, renews and releases a lease that nobody else wants. `out_is_exclusive` says whether a
 * rival was refused meanwhile. */
hk_status hk_remote_try_lease(hk_store *store, bool *out_is_exclusive);

#endif
