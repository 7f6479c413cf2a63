/* A bucket of Amazon S3 or of a compatible object store, behind the table in store/shared/server.h.
 */
#ifndef HK_STORE_S3_S3_H
#define HK_STORE_S3_S3_H

#include <limits.h>
#include <stdatomic.h>
#include <time.h>

#include "store/shared/client.h"
#include "store/shared/server.h"

extern const hk_server_operations hk_s3_operations;

/* ---- profile.c: the AWS_ variables and the files that the AWS tools share ---- */

/* A secret, so wipe it when done. An empty `id` means anonymous. */
typedef struct hk_s3_credentials {
  char id[256], secret[256], token[8192];
} hk_s3_credentials;

typedef struct hk_s3_profile {
  hk_s3_credentials credentials;
  char region[64], endpoint[512], addressing[16], ca_bundle[PATH_MAX]; /* each may be empty */
  char name[128];
  char credentials_file[PATH_MAX]; /* empty unless the credentials came from there */
  bool is_found;                   /* some file has a section for it */
  bool needs_helper; /* it has no keys, but names a role, a sign-on or a program that gets some */
} hk_s3_profile;

/* Bad variables and files are HK_ERROR_INVALID. No message quotes a value. */
hk_status hk_s3_profile_read(hk_s3_profile *out);
/* Fills the members that are empty from the section for `profile->name` in the text of a file. */
hk_status hk_s3_profile_parse(const char *text, hk_s3_profile *profile);
/* Reads `credentials_file` again, as tools replace temporary credentials there. */
hk_status hk_s3_profile_reread(const hk_s3_profile *profile, hk_s3_credentials *out);

/* ---- location.c: where the bucket is ---- */

/* What a redirect may change. */
typedef struct hk_s3_route {
  hk_peer peer;
  bool is_tls;
  char region[64];
} hk_s3_route;

typedef struct hk_s3_location {
  char bucket[256];
  char prefix[768]; /* of all hkcache's objects; it ends with '/' */
  char root[768];   /* the path of the bucket on the host: empty, or such as "/bucket" */
  char domain[256]; /* redirects are followed only to this host and those below it */
  bool is_aws, is_virtual;
  char name[1024]; /* the URL, for messages */
} hk_s3_location;

typedef struct hk_s3_host {
  char text[272];
} hk_s3_host;

hk_status hk_s3_locate(const char *url, const hk_s3_profile *profile, hk_s3_location *out,
                       hk_s3_route *out_route);
/* As the header Host has it. */
hk_s3_host hk_s3_host_of(const hk_s3_route *route);
/* These two obey the server, and return whether that changed the route. */
bool hk_s3_move_to_region(const hk_s3_location *location, const char *region, hk_s3_route *route);
bool hk_s3_move_to_url(const hk_s3_location *location, const char *url, hk_s3_route *route);

/* ---- sign.c: Signature Version 4 ---- */

typedef struct hk_s3_request {
  const char *method;
  const char *path, *query; /* escaped; the query is sorted by name, and may be "" */
  const hk_text *body;      /* NULL unless it is a PUT */
  const char *condition;    /* a whole If-Match or If-None-Match header, or NULL */
  int64_t ttl_ms;           /* for the object's metadata, unless it is 0 */
  size_t limit;             /* on the body of a successful reply */
} hk_s3_request;

#define HK_S3_TTL_HEADER "x-amz-meta-hkcache-ttl-ms"

/* Appends `text` with the %-escapes that signatures need. */
void hk_s3_escape(hk_text *out, const char *text, bool keeps_slashes);
/* Fills the empty `out` with the headers that authenticate the request, each ended by '\n'. They
 * hold the session token, so wipe them when done. */
void hk_s3_sign(const hk_s3_request *request, const hk_s3_route *route,
                const hk_s3_credentials *credentials, time_t now, hk_text *out);

/* ---- xml.c ---- */

/* Finds the next element of this name from `*at` on, and moves past it. Its text replaces `out`,
 * with the entities decoded. */
bool hk_xml_next(const char **at, const char *name, hk_text *out);

/* ---- http.c: one request and its reply ---- */

/* The functions of the loaded library, and one store's connections. */
typedef struct hk_http hk_http;

/* `{0}` is an empty one. A header that is missing, too long or not plain text is "" or 0. */
typedef struct hk_s3_reply {
  long status;
  hk_text body;
  hk_etag etag;
  char region[64], location[2048];
  time_t date, modified;
  int64_t ttl_ms;
  char code[64]; /* of an error, such as "NoSuchKey"; set by request.c */
} hk_s3_reply;

/* HK_ERROR_UNAVAILABLE says what to install. `authorities` must outlive the result. */
hk_status hk_http_open(const hk_text *authorities, hk_http **out);
/* Does nothing for NULL. */
void hk_http_close(hk_http *http);
void hk_http_after_fork(hk_http *http);
/* An error from the server is a reply like any other. A body over the limit is HK_ERROR_LIMIT, and
 * is not read. The caller frees the body even after a failure. */
hk_status hk_http_exchange(hk_http *http, const hk_s3_route *route, const hk_s3_request *request,
                           const char *headers, int64_t deadline, hk_s3_reply *out);

/* ---- request.c: signing, retries and redirects, and the wording of errors ---- */

/* What the store has learnt from the server. */
typedef struct hk_s3_session {
  hk_s3_route route;
  hk_s3_credentials credentials;
  int64_t skew; /* seconds that the server's clock is ahead */
} hk_s3_session;

typedef struct hk_s3 {
  hk_server server;
  hk_s3_profile profile;
  hk_s3_location location;
  hk_text authorities; /* empty for the system's */
  hk_http *http;
  int64_t lease_ms;      /* the length of a lease that does not give its own */
  hk_s3_session session; /* guarded by the lock */
  atomic_bool lacks_conditions, lacks_conditional_delete;
  atomic_bool expects_denials; /* an anonymous read has succeeded, or a denial was reported */
} hk_s3;

static inline hk_s3 *hk_s3_of(hk_server *member) {
  return HK_CONTAINER(member, hk_s3, server);
}

/* Sends the request about the object of this kind and key, or about the bucket if `kind` is NULL.
 * `request->path` is ignored. The last reply is in `out` even if it is an error, and the caller
 * frees its body. */
hk_status hk_s3_ask(hk_server_call *call, const char *kind, const hk_key *key,
                    const hk_s3_request *request, hk_s3_reply *out);
/* HK_OK for a reply of success. Any other is a failure that names the cause and what to change. */
hk_status hk_s3_check(hk_server_call *call, const hk_s3_reply *reply);
/* Whether the reply says that there is no such object. */
bool hk_s3_is_missing(const hk_s3_reply *reply);
/* Whether it refuses an anonymous reader, as S3 does for a missing object too unless anybody may
 * list the bucket. */
bool hk_s3_is_hidden(const hk_s3 *s3, const hk_s3_reply *reply);
/* At least this long has passed since the object was written, by the server's clock. */
int64_t hk_s3_age_ms(const hk_s3_reply *reply);

/* ---- lease.c: operations of the table ---- */

hk_status hk_s3_take_lease(hk_server_call *call, hk_lease_terms *terms, bool *out_granted);
hk_status hk_s3_read_lease(hk_server_call *call, const hk_key *key, hk_lease_value *out);
hk_status hk_s3_renew_lease(hk_server_call *call, hk_lease_terms *terms);
hk_status hk_s3_release_lease(hk_server_call *call, const hk_lease_terms *terms);

/* ---- s3.c ---- */

/* Parses a page of a listing, as `list_page` returns it. Objects whose names are not `start` and
 * then a key are skipped. */
hk_status hk_s3_parse_page(const char *page, const char *start, hk_text *cursor, hk_text *out_keys);

#endif
