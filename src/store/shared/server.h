/* What a kind of server must implement. A server only carries single requests. The rest of this
 * folder builds a store on top of them: tags, pauses after trouble, background uploads, and waiting
 * for and renewing leases.
 *
 * Any thread may make a request, without the lock. Two failures of a request say nothing about the
 * server's health, and any other one begins a pause:
 *
 *   HK_ERROR_LIMIT    the reply is too large
 *   HK_ERROR_INVALID  the key holds something that is not a value
 */
#ifndef HK_STORE_SHARED_SERVER_H
#define HK_STORE_SHARED_SERVER_H

#include "base/settings.h"
#include "base/text.h"
#include "key/key.h"

/* The version of the names and values on a server. */
enum { HK_REMOTE_FORMAT = 1 };

/* How messages begin that are about these two settings. */
#define HK_REMOTE_SETTING "setting remote (HKCACHE_REMOTE)"
#define HK_REMOTE_CA_SETTING "setting remote_ca (HKCACHE_REMOTE_CA)"

typedef struct hk_server_operations hk_server_operations;

/* The first member of each kind's own struct. */
typedef struct hk_server {
  const hk_server_operations *operations;
  const char *name;  /* its address without any secret, for messages */
  bool is_exposed;   /* requests cross a network unencrypted */
  bool is_anonymous; /* it has no credentials, so nothing is written */
} hk_server;

/* One request. */
typedef struct hk_server_call {
  hk_server *server;
  int64_t deadline; /* by hk_now_ms; it covers connecting, logging in and the reply */
  bool was_refused; /* set by a request that the server answered with an error of its own */
  bool is_routine;  /* set by a failed request that should be counted, but begin no pause */
} hk_server_call;

enum { HK_TOKEN_DIGITS = 32 };

/* How the token of an attended lease begins. Its holder keeps a connection open for it, which the
 * server sees end if the holder dies. */
#define HK_ATTENDED_MARK "a77e9ded"
typedef struct hk_attendance hk_attendance;

/* Tells one write of a value from the next, for a server with conditional writes. */
typedef struct hk_etag {
  char text[96];
} hk_etag;

/* A lease is a value on the server that names its holder by a random token, and expires. */
typedef struct hk_lease_terms {
  hk_key key;
  char token[HK_TOKEN_DIGITS + 1];
  int64_t length_ms;
  uint64_t renewals;
  hk_etag version; /* of the expired lease to replace, or empty; once granted, of this one */
} hk_lease_terms;

typedef struct hk_lease_value {
  /* The holder's token, followed by text that changes with each renewal. Empty if there is no
   * lease. */
  char text[80];
  /* A server that cannot expire a lease sets the rest, and the waiters judge it. */
  int64_t length_ms;
  int64_t age_ms; /* at least this long has passed since it was written */
  hk_etag version;
} hk_lease_value;

typedef enum hk_protocol { HK_PROTOCOL_REDIS, HK_PROTOCOL_S3 } hk_protocol;

struct hk_server_operations {
  hk_protocol protocol;
  /* Parses `settings->remote`, and connects to nothing. A bad address, credential or file of
   * authorities is HK_ERROR_INVALID, with a message that names its setting. */
  hk_status (*open)(const hk_settings *settings, hk_server **out);
  /* Loads the client library, once all settings are known to be good. HK_ERROR_UNAVAILABLE says
   * what to install. */
  hk_status (*load)(hk_server *server);
  /* In the child, under the lock: closes the parent's connections without sending anything. */
  void (*after_fork)(hk_server *server);
  /* Wipes its secrets and frees it. No request may be under way. */
  void (*close)(hk_server *server);

  /* Appends the value to `out`. A value over `limit` bytes is not downloaded. */
  hk_status (*get)(hk_server_call *call, const hk_key *key, size_t limit, hk_text *out,
                   bool *out_found);
  /* The value expires after `ttl_ms`, unless that is 0. */
  hk_status (*put)(hk_server_call *call, const hk_key *key, const hk_text *value, int64_t ttl_ms);
  /* Appends one page of a listing to `out_keys`, as an array of hk_key. `cursor` is empty for the
   * first page. It is replaced by the next page's cursor, which is empty after the last page. */
  hk_status (*list_page)(hk_server_call *call, const hk_digest *request, hk_text *cursor,
                         hk_text *out_keys);
  /* Appends what is known of the server, as lines of NAME:VALUE, for `hkcache doctor`. */
  hk_status (*describe)(hk_server_call *call, hk_text *out);

  /* Creates the lease, with the token as its value, unless the key has one. A server that cannot do
   * this atomically may always grant it, which costs at worst a duplicate compile. */
  hk_status (*take_lease)(hk_server_call *call, hk_lease_terms *terms, bool *out_granted);
  hk_status (*read_lease)(hk_server_call *call, const hk_key *key, hk_lease_value *out);
  /* These two leave the lease alone if it has another holder's token. */
  hk_status (*renew_lease)(hk_server_call *call, hk_lease_terms *terms);
  hk_status (*release_lease)(hk_server_call *call, const hk_lease_terms *terms);

  /* A server has these three or none. The first opens the connection of an attended lease, and the
   * second closes it without a request. The third deletes the lease if that connection is gone. */
  hk_status (*attend)(hk_server_call *call, const char *token, hk_attendance **out);
  void (*leave)(hk_server *server, hk_attendance *attendance);
  hk_status (*drop_if_deserted)(hk_server_call *call, const hk_lease_terms *terms);
};

#endif
