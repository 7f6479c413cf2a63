/* A Redis or Valkey server, behind the table in store/shared/server.h. */
#ifndef HK_STORE_REDIS_REDIS_H
#define HK_STORE_REDIS_REDIS_H

#include "store/shared/client.h"
#include "store/shared/server.h"

extern const hk_server_operations hk_redis_operations;

/* ---- address.c: the `remote` setting. No message quotes it, as any part may be a password. ----
 */

/* It holds a secret: wipe it when done. */
typedef struct hk_address {
  hk_peer peer;
  unsigned database;
  bool is_tls, has_login;
  char user[256], password[1024]; /* no user means the server's default one */
  char name[384];                 /* the URL without its login, for messages */
} hk_address;

/* HK_ERROR_INVALID leaves `out` zeroed. */
hk_status hk_address_parse(const char *url, hk_address *out);

/* ---- tls.c: a channel to the server, which is encrypted or not ---- */

/* The functions of the loaded library, and the authorities that one store trusts. */
typedef struct hk_tls hk_tls;

typedef struct hk_channel {
  int fd;
  hk_tls *tls;            /* NULL if it is not encrypted */
  struct ssl_st *session; /* OpenSSL's */
} hk_channel;

/* HK_ERROR_UNAVAILABLE says what to install. `authorities` must outlive the result. */
hk_status hk_tls_open(const hk_text *authorities, hk_tls **out);
/* Does nothing for NULL. */
void hk_tls_close(hk_tls *tls);
/* Shakes hands on a connected channel, and verifies that the server is `host`. */
hk_status hk_tls_begin(hk_channel *channel, const char *host, int64_t deadline);
/* As hk_socket_send and hk_socket_receive. */
hk_status hk_tls_send(hk_channel *channel, const char *bytes, size_t size, int64_t deadline);
hk_status hk_tls_receive(hk_channel *channel, char *to, size_t room, int64_t deadline,
                         size_t *out_size);
/* Frees the session, and sends nothing. False if that cannot be done, as the process is exiting. */
bool hk_tls_end(hk_channel *channel);

/* ---- hiredis.c: one command and its reply ---- */

/* The functions of the loaded library. */
typedef struct hk_hiredis hk_hiredis;

typedef struct hk_command {
  const char *words[8]; /* ended by a NULL */
  size_t binary_at;     /* the word that is bytes rather than a string, unless this is 0 */
  size_t binary_size;
  size_t limit; /* on the size of a string in reply; a short one is always allowed */
  bool is_secret;
  const char *expected; /* NULL, or the only bytes that may come back; they are not parsed */
} hk_command;

/* `{0}` is an empty one. */
typedef struct hk_reply {
  bool is_nil, is_error;
  const char *text; /* "" if it has none; a NUL follows it */
  size_t size;
  void *object; /* hiredis's, which holds the text */
  void (*free_object)(void *object);
} hk_reply;

/* HK_ERROR_UNAVAILABLE says what to install. The caller frees `out`; the library stays loaded. */
hk_status hk_hiredis_open(hk_hiredis **out);
/* An error from the server is a reply like any other. A reply over the limit is HK_ERROR_LIMIT, and
 * is not read. After a failure the channel is of no more use. */
hk_status hk_hiredis_exchange(const hk_hiredis *hiredis, hk_channel *channel,
                              const hk_command *command, int64_t deadline, hk_reply *out);
void hk_reply_free(hk_reply *reply);

/* ---- connection.c ---- */

typedef struct hk_redis {
  hk_server server;
  hk_address address;
  hk_hiredis *hiredis;
  hk_text authorities; /* from remote_ca; empty for the system's */
  hk_tls *tls;         /* NULL for a server without TLS */
  hk_pool pool;
} hk_redis;

static inline hk_redis *hk_redis_of(hk_server *member) {
  return HK_CONTAINER(member, hk_redis, server);
}

/* Sends the command on an idle connection, or else connects and logs in first. An error from the
 * server is a failure. `out` may be NULL. */
hk_status hk_redis_ask(hk_server_call *call, const hk_command *command, hk_reply *out);
/* Sends a command that has an `expected` reply on a new connection. That stays busy until the
 * caller gives it back to the pool. */
hk_status hk_redis_ask_and_keep(hk_server_call *call, const hk_command *command,
                                hk_connection **out);
void hk_redis_init_pool(hk_redis *redis);

/* ---- redis.c ---- */

/* Parses a page of a listing, which is the next cursor and then one name a line, as `list_page`
 * returns it. Names that are not an entry's are skipped. */
hk_status hk_redis_parse_page(const hk_reply *page, hk_text *out_cursor, hk_text *out_keys);

#endif
