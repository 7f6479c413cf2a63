/* What the kinds of server have in common as clients: sockets, a pool of connections, certificate
 * authorities, and libraries that are loaded on demand. */
#ifndef HK_STORE_SHARED_CLIENT_H
#define HK_STORE_SHARED_CLIENT_H

#include "base/containers.h"
#include "base/symbols.h"
#include "base/text.h"

/* ---- socket.c: sockets that never wait past a deadline, raise no signal, and close on exec ----
 */

typedef struct hk_peer {
  char host[256]; /* a name, or an address without brackets; empty for a Unix socket */
  char path[108]; /* empty for TCP */
  unsigned port;
} hk_peer;

hk_status hk_socket_connect(const hk_peer *peer, int64_t deadline, int *out);
hk_status hk_socket_send(int fd, const char *bytes, size_t size, int64_t deadline);
/* Gives at least one byte. */
hk_status hk_socket_receive(int fd, char *to, size_t room, int64_t deadline, size_t *out_size);

/* ---- peer.c ---- */

/* Parses HOST[:PORT] at the start of `text`, and moves past it to a '/', a '?' or the end. No
 * message quotes the text, which may be a misplaced password. */
hk_status hk_peer_parse(const char **text, unsigned default_port, hk_peer *out);
bool hk_peer_is_loopback(const hk_peer *peer);
/* Whether it is "localhost" or a name under it, such as that of a bucket. RFC 6761 reserves them
 * all for loopback, so neither a name server nor a proxy is asked about them. */
bool hk_host_is_localhost(const char *host);

/* ---- pool.c: the connections to one server ---- */

/* The first member of each kind's own struct. */
typedef struct hk_connection {
  hk_list link;
} hk_connection;

typedef struct hk_pool {
  /* Closes the connection and frees it. It is called without the lock. */
  void (*destroy)(hk_connection *connection);
  /* In the child of a fork: closes its descriptors, and calls no library. */
  void (*disown)(hk_connection *connection);
  hk_list idle, busy; /* guarded by the lock */
} hk_pool;

void hk_pool_init(hk_pool *pool, void (*destroy)(hk_connection *), void (*disown)(hk_connection *));
/* An idle connection, which is busy from now on; or NULL. */
hk_connection *hk_pool_take(hk_pool *pool);
/* Adds a new connection, as busy. */
void hk_pool_add(hk_pool *pool, hk_connection *connection);
void hk_pool_give_back(hk_pool *pool, hk_connection *connection, bool is_usable);
/* No request may be under way. */
void hk_pool_close(hk_pool *pool);
/* In the child, under the lock. Nothing is sent, because the connections are still the parent's. */
void hk_pool_after_fork(hk_pool *pool);

/* ---- authorities.c ---- */

/* Reads a file of certificates into the empty `out`, as PEM. Any flaw is HK_ERROR_INVALID, with a
 * message that names `origin`, the setting or variable that gave the path. */
hk_status hk_authorities_read(const char *origin, const char *path, hk_text *out);

/* ---- library.c: libssl and libcurl ---- */

/* Loads the library for good, and fills `out` with its functions. HK_ERROR_UNAVAILABLE names the
 * Debian `package` to install. */
hk_status hk_library_load(const char *soname, const char *package, const hk_symbol *symbols,
                          size_t count, void *out);
/* Every call of such a library lies between these two. A fork
 * and the exit wait until no thread is inside. The first fails once the process is exiting; do not
 * call the second then. */
hk_status hk_library_enter(void);
void hk_library_leave(void);
/* Round a wait between those two, during which the library holds no lock. A fork need not wait for
 * it. */
void hk_library_suspend(void);
void hk_library_resume(void);
/* Whether the exit is waiting for this thread to leave. */
bool hk_library_is_closing(void);
/* Keeps a connection that can no longer be freed reachable, for the sake of leak checkers. Call it
 * under the lock. */
void hk_library_strand(hk_connection *connection);
/* Frees what the libraries keep for this thread. A store's own threads call it after each request,
 * because a flush does not wait for their destructors, which could then race with the exit. */
void hk_library_forget_thread(void);
void hk_library_after_fork(void);

#endif
