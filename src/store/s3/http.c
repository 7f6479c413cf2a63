/* HTTP and HTTPS, which are left to libcurl. The library is opened with dlopen when a bucket is
 * first named.
 *
 * A connection is one multi handle with one transfer at a time. With that interface no call of
 * libcurl waits for the network, so a request keeps its deadline and a fork is not held up. Sockets
 * come from store/shared/socket.c, whose lookup of a name has a deadline too. Only with a proxy
 * does libcurl look up names and connect by itself. */
#include "store/s3/s3.h"

#include "base/error.h"

#if __has_include(<curl/curl.h>)
#include <curl/curlver.h>
#endif

/* The first release that takes certificates from memory. */
#define OLDEST_CURL 0x074d00

#if defined LIBCURL_VERSION_NUM && LIBCURL_VERSION_NUM >= OLDEST_CURL

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include <curl/curl.h>
#include <sodium/utils.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/file.h"
#include "sync/lock.h"

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
  X(easy_cleanup) X(easy_init) X(easy_reset) X(easy_setopt) X(easy_strerror) X(getdate)            \
  X(global_init) X(multi_add_handle) X(multi_cleanup) X(multi_info_read) X(multi_init)             \
  X(multi_perform) X(multi_poll) X(multi_remove_handle) X(multi_setopt) X(slist_append)            \
  X(slist_free_all) X(version_info)
/* clang-format on */
#define MEMBER(name) __typeof__(curl_##name) *(name);
#define SYMBOL(name) {"curl_" #name, offsetof(hk_http, name), false},

/* CURLOPT_QUICK_EXIT, of release 7.87: a late lookup of a proxy's name is left behind. */
#define QUICK_EXIT ((CURLoption)(CURLOPTTYPE_LONG + 322))

enum { MAX_HEADER_BYTES = 64 << 10, MAX_ERROR_BYTES = 64 << 10, MAX_SOCKETS = 8 };

struct hk_http {
  FUNCTIONS(MEMBER)
  const hk_text *authorities;
  char *system_file;       /* from SSL_CERT_FILE, or NULL */
  const char *system_path; /* libcurl's folder of authorities, if that is enough; or NULL */
  bool has_proxy;
  hk_pool pool;
};

typedef struct connection {
  hk_connection pooled;
  const hk_http *http;
  CURLM *multi;
  CURL *easy;
  int sockets[MAX_SOCKETS]; /* those that libcurl has open; the others are 0 */
} connection;

typedef struct transfer {
  connection *connection;
  const hk_s3_route *route;
  const hk_s3_request *request;
  int64_t deadline;
  bool is_direct;
  hk_s3_reply *reply;
  size_t header_bytes;
  hk_status failure; /* of a callback, which has set the message */
  struct curl_slist *headers, *detour;
  char error[CURL_ERROR_SIZE];
} transfer;

/* ---- Sockets ---- */

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address) {
  (void)purpose;
  transfer *t = user;
  int fd = CURL_SOCKET_BAD, *slot = t->connection->sockets, *end = slot + MAX_SOCKETS;
  while (slot < end && *slot)
    slot++;
  if (slot == end || t->failure)
    return CURL_SOCKET_BAD;
  if (t->is_direct) {
    hk_library_suspend();
    t->failure = hk_socket_connect(&t->route->peer, t->deadline, &fd);
    hk_library_resume();
  } else {
    fd = hk_fd_above_streams(
        socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol));
  }
  *slot = fd > 0 ? fd : 0;
  return fd;
}

static int describe_socket(void *user, curl_socket_t fd, curlsocktype purpose) {
  (void)fd, (void)purpose;
  return ((transfer *)user)->is_direct ? CURL_SOCKOPT_ALREADY_CONNECTED : CURL_SOCKOPT_OK;
}

static int close_socket(void *user, curl_socket_t fd) {
  connection *c = user;
  for (size_t i = 0; i < MAX_SOCKETS; i++)
    if (c->sockets[i] == fd)
      c->sockets[i] = 0;
  return close(fd);
}

/* ---- Connections ---- */

static void disown(hk_connection *pooled) {
  connection *c = HK_CONTAINER(pooled, connection, pooled);
  for (size_t i = 0; i < MAX_SOCKETS; i++)
    if (c->sockets[i])
      close(c->sockets[i]);
  hk_library_strand(pooled);
}

static void destroy(hk_connection *pooled) {
  connection *c = HK_CONTAINER(pooled, connection, pooled);
  if (hk_library_enter()) {
    hk_lock();
    disown(pooled);
    hk_unlock();
    return;
  }
  hk_write_guard guard;
  hk_write_guard_begin(&guard);
  c->http->easy_cleanup(c->easy);
  if (c->multi)
    c->http->multi_cleanup(c->multi);
  hk_write_guard_end(&guard, true);
  hk_library_leave();
  free(c);
}

static connection *take_connection(hk_http *http) {
  hk_connection *idle = hk_pool_take(&http->pool);
  if (idle)
    return HK_CONTAINER(idle, connection, pooled);
  connection *c = calloc(1, sizeof *c);
  if (c) {
    c->http = http;
    hk_pool_add(&http->pool, &c->pooled);
  }
  return c;
}

/* ---- Loading ---- */

static bool has_proxy(void) {
  static const char *const names[] = {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
                                      "ALL_PROXY"};
  for (size_t i = 0; i < HK_LENGTH(names); i++) {
    const char *value = secure_getenv(names[i]);
    if (value && *value)
      return true;
  }
  return false;
}

/* Each connection would parse the system's whole bundle. From a folder that is indexed by hash,
 * OpenSSL reads only the authority that it needs. */
static const char *find_indexed_authorities(const curl_version_info_data *version) {
  char pattern[PATH_MAX];
  glob_t found = {0};
  bool is_indexed = version->capath && version->ssl_version &&
                    hk_starts_with(version->ssl_version, "OpenSSL") &&
                    snprintf(pattern, sizeof pattern, "%s/*.0", version->capath) < PATH_MAX &&
                    glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
  globfree(&found);
  return is_indexed ? version->capath : NULL;
}

static hk_status start_library(hk_http *http) {
  static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER; /* as `mutex` in redis/tls.c */
  if (hk_library_enter())
    return hk_fail(HK_ERROR_UNAVAILABLE, "the process is exiting");
  pthread_mutex_lock(&starting);
  CURLcode code = http->global_init(CURL_GLOBAL_DEFAULT);
  const curl_version_info_data *version = http->version_info(CURLVERSION_NOW);
  hk_status status = HK_OK;
  if (code)
    status = hk_fail(HK_ERROR_UNAVAILABLE, "libcurl does not start: %s", http->easy_strerror(code));
  else if (version->version_num < OLDEST_CURL)
    status = hk_fail(HK_ERROR_UNAVAILABLE, "libcurl %s is too old; install 7.77 or later",
                     version->version);
  else if (!http->authorities->size && !http->system_file)
    http->system_path = find_indexed_authorities(version);
  pthread_mutex_unlock(&starting);
  hk_library_leave();
  return status;
}

hk_status hk_http_open(const hk_text *authorities, hk_http **out) {
  static const hk_symbol symbols[] = {FUNCTIONS(SYMBOL)};
  hk_http *http = *out = calloc(1, sizeof *http);
  if (!http)
    return hk_fail_memory();
  hk_pool_init(&http->pool, destroy, disown);
  http->authorities = authorities;
  http->has_proxy = has_proxy();
  const char *file = secure_getenv("SSL_CERT_FILE");
  if (file && *file && !(http->system_file = strdup(file)))
    return hk_fail_memory();
  hk_status status = hk_library_load("libcurl.so.4", "libcurl4", symbols, HK_LENGTH(symbols), http);
  return status ? status : start_library(http);
}

void hk_http_close(hk_http *http) {
  if (!http)
    return;
  hk_pool_close(&http->pool);
  free(http->system_file);
  free(http);
}

void hk_http_after_fork(hk_http *http) {
  hk_pool_after_fork(&http->pool);
}

/* ---- The reply ---- */

static bool is_success(const hk_s3_reply *reply) {
  return reply->status / 100 == 2;
}

static hk_status check_size(const transfer *t, unsigned long long size) {
  if (!is_success(t->reply) && size > MAX_ERROR_BYTES)
    return hk_fail(HK_ERROR_IO, "it answers %ld at great length, not as S3 does", t->reply->status);
  if (is_success(t->reply) && size > t->request->limit)
    return hk_fail(HK_ERROR_LIMIT, "its reply of %llu bytes or more is over the limit of %zu", size,
                   t->request->limit);
  return HK_OK;
}

/* Copies the header's value if the line is that header. */
static bool take_header(const char *line, size_t size, const char *name, char *out, size_t room) {
  size_t start = strlen(name) + 1;
  if (size < start || strncasecmp(line, name, start - 1) != 0 || line[start - 1] != ':')
    return false;
  while (start < size && (line[start] == ' ' || line[start] == '\t'))
    start++;
  while (size > start && (unsigned char)line[size - 1] <= ' ')
    size--;
  *out = '\0';
  for (size_t i = start; i < size; i++)
    if (line[i] < ' ' || line[i] > '~')
      return true;
  if (size - start < room)
    *(char *)mempcpy(out, line + start, size - start) = '\0';
  return true;
}

static time_t parse_time(const transfer *t, const char *text) {
  time_t when = t->connection->http->getdate(text, NULL);
  return when > 0 && when < (time_t)1 << 36 ? when : 0;
}

static size_t on_header(char *line, size_t unit, size_t size, void *user) {
  (void)unit;
  transfer *t = user;
  hk_s3_reply *reply = t->reply;
  char value[64];
  if ((t->header_bytes += size) > MAX_HEADER_BYTES) {
    t->failure = hk_fail(HK_ERROR_IO, "its headers do not end; it does not answer as S3 does");
  } else if (size > strlen("HTTP/1.1 200") && memcmp(line, "HTTP/1.", strlen("HTTP/1.")) == 0) {
    *(char *)mempcpy(value, line + strlen("HTTP/1.1 "), 3) = '\0';
    *reply = (hk_s3_reply){.status = strtol(value, NULL, 10), .body = reply->body};
  } else if (take_header(line, size, "content-length", value, sizeof value)) {
    t->failure = check_size(t, strtoull(value, NULL, 10));
  } else if (take_header(line, size, "date", value, sizeof value)) {
    reply->date = parse_time(t, value);
  } else if (take_header(line, size, "last-modified", value, sizeof value)) {
    reply->modified = parse_time(t, value);
  } else if (take_header(line, size, HK_S3_TTL_HEADER, value, sizeof value)) {
    reply->ttl_ms = strtoll(value, NULL, 10);
  } else {
    take_header(line, size, "etag", reply->etag.text, sizeof reply->etag.text);
    take_header(line, size, "x-amz-bucket-region", reply->region, sizeof reply->region);
    take_header(line, size, "location", reply->location, sizeof reply->location);
  }
  return t->failure ? 0 : size;
}

static size_t on_body(char *bytes, size_t unit, size_t size, void *user) {
  (void)unit;
  transfer *t = user;
  hk_text *body = &t->reply->body;
  if (!(t->failure = check_size(t, body->size + size)))
    hk_text_append(body, bytes, size);
  if (body->failed)
    t->failure = hk_fail_memory();
  return t->failure ? 0 : size;
}

/* ---- The request. These run inside hk_library_enter. ---- */

static bool add_line(const hk_http *http, struct curl_slist **list, const char *line) {
  struct curl_slist *longer = http->slist_append(*list, line);
  if (longer)
    *list = longer;
  return longer != NULL;
}

static bool add_headers(transfer *t, const char *lines) {
  const hk_http *http = t->connection->http;
  const hk_s3_request *request = t->request;
  char line[sizeof((hk_s3_credentials *)0)->token + 64];
  bool is_added = true;
  for (size_t length; *lines && is_added; lines += length + 1) {
    size_t name = strcspn(lines, ":") + 1;
    length = strcspn(lines, "\n");
    snprintf(line, sizeof line, "%.*s %.*s", (int)name, lines, (int)(length - name), lines + name);
    is_added = add_line(http, &t->headers, line);
  }
  sodium_memzero(line, sizeof line);
  /* An empty Expect saves the round trip in which libcurl would ask before it uploads. */
  return is_added && (!request->condition || add_line(http, &t->headers, request->condition)) &&
         (!request->body ||
          (add_line(http, &t->headers, "Expect:") &&
           add_line(http, &t->headers, "Content-Type: application/octet-stream")));
}

#define SET(option, value) (code = code ? code : http->easy_setopt(easy, option, value))

static CURLcode set_trust(const hk_http *http, CURL *easy) {
  CURLcode code = CURLE_OK;
  SET(CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
  if (http->authorities->size) {
    struct curl_blob blob = {http->authorities->data, http->authorities->size, CURL_BLOB_NOCOPY};
    SET(CURLOPT_CAINFO_BLOB, &blob);
    SET(CURLOPT_CAINFO, (char *)NULL);
    /* A libcurl that refuses this has no folder of authorities. */
    (void)http->easy_setopt(easy, CURLOPT_CAPATH, (char *)NULL);
  } else if (http->system_file || http->system_path) {
    SET(CURLOPT_CAINFO, http->system_file);
  }
  return code;
}

static CURLcode set_options(transfer *t, const char *url) {
  const hk_http *http = t->connection->http;
  const hk_text *body = t->request->body;
  CURL *easy = t->connection->easy;
  CURLcode code = t->route->is_tls ? set_trust(http, easy) : CURLE_OK;
  SET(CURLOPT_URL, url);
  SET(CURLOPT_CUSTOMREQUEST, t->request->method);
  SET(CURLOPT_HTTPHEADER, t->headers);
  SET(CURLOPT_USERAGENT, "hkcache");
  SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  SET(CURLOPT_PATH_AS_IS, 1L);
  SET(CURLOPT_NOSIGNAL, 1L);
  SET(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  SET(CURLOPT_ERRORBUFFER, t->error);
  SET(CURLOPT_HEADERFUNCTION, on_header);
  SET(CURLOPT_HEADERDATA, t);
  SET(CURLOPT_WRITEFUNCTION, on_body);
  SET(CURLOPT_WRITEDATA, t);
  SET(CURLOPT_OPENSOCKETFUNCTION, open_socket);
  SET(CURLOPT_OPENSOCKETDATA, t);
  SET(CURLOPT_SOCKOPTFUNCTION, describe_socket);
  SET(CURLOPT_SOCKOPTDATA, t);
  SET(CURLOPT_CLOSESOCKETFUNCTION, close_socket);
  SET(CURLOPT_CLOSESOCKETDATA, t->connection);
  if (body) {
    SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
    SET(CURLOPT_POSTFIELDS, hk_text_string(body));
  }
  if (t->is_direct) {
    SET(CURLOPT_PROXY, "");
    SET(CURLOPT_CONNECT_TO, t->detour);
  } else {
    (void)http->easy_setopt(easy, QUICK_EXIT, 1L);
  }
  return code;
}

/* libcurl's words may quote a certificate. */
static hk_status fail_transfer(const transfer *t, CURLcode code) {
  if (t->failure)
    return t->failure;
  if (code == CURLE_OUT_OF_MEMORY)
    return hk_fail_memory();
  const char *what = "the request fails", *advice = "";
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    what = "its certificate is not trusted";
    advice = strstr(t->error, "subject name") ? "; write the host as the certificate does"
             : strstr(t->error, "expired") || strstr(t->error, "not yet valid")
                 ? "; renew it, or correct this machine's clock"
                 : "; set remote_ca to the certificate of its authority";
  } else if (code == CURLE_SSL_CACERT_BADFILE) {
    what = t->connection->http->authorities->size ? "a certificate in remote_ca is damaged"
                                                  : "the system's certificates cannot be read";
  } else if (code == CURLE_SSL_CONNECT_ERROR) {
    what = "TLS fails";
    advice = "; check the scheme and port of AWS_ENDPOINT_URL";
  } else if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY) {
    what = "it does not answer as S3 does";
    advice = "; check the port of AWS_ENDPOINT_URL";
  }
  /* libcurl quotes a proxy's URL that it cannot use, with the password in it. */
  bool quotes_proxy = strstr(t->error, "Unsupported proxy") || strchr(t->error, '@');
  if (quotes_proxy)
    advice = "; check the URL in https_proxy, http_proxy or all_proxy";
  hk_text words = {0};
  hk_text_show(&words,
               *t->error && !quotes_proxy ? t->error : t->connection->http->easy_strerror(code));
  hk_error_set(HK_ERROR_IO, "%s: %s%s", what, hk_text_string(&words), advice);
  hk_text_free(&words);
  return HK_ERROR_IO;
}

/* The detour gives libcurl an address that needs no lookup. It is never connected to, because
 * open_socket hands over a socket that is connected already. */
static hk_status begin(transfer *t, const char *headers) {
  connection *c = t->connection;
  const hk_http *http = c->http;
  if (!c->multi && (c->multi = http->multi_init()))
    (void)http->multi_setopt(c->multi, CURLMOPT_MAXCONNECTS, 1L);
  if (!c->easy)
    c->easy = http->easy_init();
  char *url =
      hk_format("%s://%s%s%s%s", t->route->is_tls ? "https" : "http", hk_s3_host_of(t->route).text,
                t->request->path, *t->request->query ? "?" : "", t->request->query);
  CURLcode code = CURLE_OUT_OF_MEMORY;
  if (url && c->multi && c->easy && add_headers(t, headers) &&
      add_line(http, &t->detour, "::127.0.0.1:"))
    code = set_options(t, url);
  free(url);
  if (code)
    return fail_transfer(t, code);
  return http->multi_add_handle(c->multi, c->easy) ? hk_fail_memory() : HK_OK;
}

/* What has arrived is taken even after the deadline, because then this process was slow, and not
 * the server. The poll takes none of the library's locks. */
static hk_status run(transfer *t) {
  const hk_http *http = t->connection->http;
  CURLM *multi = t->connection->multi;
  for (int late_rounds = 0;;) {
    int running, queued, ready = 0;
    if (http->multi_perform(multi, &running))
      return hk_fail_memory();
    const CURLMsg *done = running ? NULL : http->multi_info_read(multi, &queued);
    if (done)
      return done->data.result ? fail_transfer(t, done->data.result) : HK_OK;
    int64_t left = t->deadline - hk_now_ms();
    hk_library_suspend();
    CURLMcode code = http->multi_poll(multi, NULL, 0,
                                      left < 0     ? 0
                                      : left < 100 ? (int)left
                                                   : 100,
                                      &ready);
    hk_library_resume();
    if (code)
      return hk_fail(HK_ERROR_IO, "cannot wait for a reply");
    if (left <= 0 && (!ready || ++late_rounds > 16))
      return hk_fail(HK_ERROR_IO, "cannot get a reply within remote_timeout");
    if (hk_library_is_closing())
      return hk_fail(HK_ERROR_STALE, "the process is exiting");
  }
}

static void end(transfer *t) {
  const connection *c = t->connection;
  const hk_http *http = c->http;
  if (c->multi && c->easy) {
    (void)http->multi_remove_handle(c->multi, c->easy);
    http->easy_reset(c->easy);
  }
  for (const struct curl_slist *header = t->headers; header; header = header->next)
    sodium_memzero(header->data, strlen(header->data));
  http->slist_free_all(t->headers);
  http->slist_free_all(t->detour);
}

hk_status hk_http_exchange(hk_http *http, const hk_s3_route *route, const hk_s3_request *request,
                           const char *headers, int64_t deadline, hk_s3_reply *out) {
  *out = (hk_s3_reply){0};
  transfer t = {take_connection(http),
                route,
                request,
                deadline,
                .is_direct = !http->has_proxy || hk_peer_is_loopback(&route->peer),
                .reply = out};
  if (!t.connection)
    return hk_fail_memory();
  hk_status status = hk_library_enter();
  if (!status) {
    hk_write_guard guard;
    hk_write_guard_begin(&guard);
    if (!(status = begin(&t, headers)))
      status = run(&t);
    end(&t);
    hk_write_guard_end(&guard, true);
    hk_library_leave();
  }
  hk_pool_give_back(&http->pool, &t.connection->pooled, !status);
  return status;
}

#else

static hk_status fail_absent(void) {
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "libcurl is not found, as hkcache was built without the header of 7.77 or later; "
                 "install libcurl4-openssl-dev, and build hkcache again");
}

hk_status hk_http_open(const hk_text *authorities, hk_http **out) {
  (void)authorities, (void)out;
  return fail_absent();
}

void hk_http_close(hk_http *http) {
  (void)http;
}

void hk_http_after_fork(hk_http *http) {
  (void)http;
}

hk_status hk_http_exchange(hk_http *http, const hk_s3_route *route, const hk_s3_request *request,
                           const char *headers, int64_t deadline, hk_s3_reply *out) {
  (void)http, (void)route, (void)request, (void)headers, (void)deadline;
  *out = (hk_s3_reply){0};
  return fail_absent();
}

#endif
