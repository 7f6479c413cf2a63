/* The operations of store/shared/server.h as requests to a bucket. */
#include "store/s3/s3.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <sodium/utils.h>

#include "base/error.h"
#include "sync/lock.h"

enum { MAX_PAGE_BYTES = 16 << 20, MAX_RECEIPT_BYTES = 4096, MAX_CURSOR_BYTES = 4096 };

/* ---- Entries ---- */

/* Denials are routine in a public bucket, but they are also all that a private one answers. So the
 * first is reported, unless a read has succeeded. */
static hk_status take_denial(hk_server_call *call, const hk_s3_reply *reply) {
  if (atomic_exchange(&hk_s3_of(call->server)->expects_denials, true))
    return HK_OK;
  call->is_routine = true;
  return hk_s3_check(call, reply);
}

/* A bucket does not expire objects by itself, so one that has outlived its time is a miss. */
static hk_status get(hk_server_call *call, const hk_key *key, size_t limit, hk_text *out,
                     bool *out_found) {
  hk_s3 *s3 = hk_s3_of(call->server);
  *out_found = false;
  hk_s3_reply reply;
  hk_status status = hk_s3_ask(call, "entry", key, &(hk_s3_request){"GET", .limit = limit}, &reply);
  if (!status && hk_s3_is_hidden(s3, &reply)) {
    status = take_denial(call, &reply);
  } else if (!status && !hk_s3_is_missing(&reply) && !(status = hk_s3_check(call, &reply))) {
    s3->expects_denials = true;
    *out_found = reply.ttl_ms <= 0 || hk_s3_age_ms(&reply) < reply.ttl_ms;
  }
  if (*out_found)
    hk_text_append(out, hk_text_string(&reply.body), reply.body.size);
  hk_text_free(&reply.body);
  return out->failed ? hk_fail_memory() : status;
}

static hk_status put(hk_server_call *call, const hk_key *key, const hk_text *value,
                     int64_t ttl_ms) {
  const hk_s3_request request = {"PUT", .body = value, .ttl_ms = ttl_ms,
                                 .limit = MAX_RECEIPT_BYTES};
  hk_s3_reply reply;
  hk_status status = hk_s3_ask(call, "entry", key, &request, &reply);
  hk_text_free(&reply.body);
  return status ? status : hk_s3_check(call, &reply);
}

/* It makes no request: this is what the earlier ones have shown. */
static hk_status describe(hk_server_call *call, hk_text *out) {
  const hk_s3 *s3 = hk_s3_of(call->server);
  hk_lock();
  const hk_s3_route route = s3->session.route;
  const int64_t skew = s3->session.skew;
  hk_unlock();
  const char *credentials = !s3->server.is_anonymous   ? "keys"
                            : s3->profile.needs_helper ? "helper"
                                                       : "none";
  hk_text_printf(out,
                 "\nendpoint:%s://%s\nregion:%s\naddressing:%s\nskew:%" PRId64
                 "\ncredentials:%s\nconditions:%d\n",
                 route.is_tls ? "https" : "http", hk_s3_host_of(&route).text, route.region,
                 s3->location.is_virtual ? "virtual" : "path", skew, credentials,
                 !s3->lacks_conditions);
  return out->failed ? hk_fail_memory() : HK_OK;
}

/* ---- Listing ---- */

static bool parse_digest(const char *hex, hk_digest *out) {
  const size_t digits = 2 * sizeof out->bytes;
  return strspn(hex, "0123456789abcdef") == digits &&
         sodium_hex2bin(out->bytes, sizeof out->bytes, hex, digits, NULL, NULL, NULL) == 0;
}

static bool parse_name(const char *name, const char *start, hk_key *out) {
  const size_t digits = 2 * sizeof(hk_digest);
  if (!hk_starts_with(name, start))
    return false;
  name += strlen(start);
  return strlen(name) == 2 * digits + 1 && name[digits] == '-' &&
         parse_digest(name, &out->request) && parse_digest(name + digits + 1, &out->variant);
}

/* A page may be short or empty and yet not the last. */
static hk_status read_cursor(const char *page, hk_text *cursor) {
  hk_text word = {0};
  const char *at = page;
  bool has_more =
      hk_xml_next(&at, "IsTruncated", &word) && strcmp(hk_text_string(&word), "true") == 0;
  bool has_next = has_more && hk_xml_next(&page, "NextContinuationToken", &word) && word.size &&
                  word.size <= MAX_CURSOR_BYTES && strcmp(word.data, hk_text_string(cursor)) != 0;
  hk_text_truncate(cursor, 0);
  if (has_next)
    hk_text_puts(cursor, word.data);
  bool failed = word.failed || cursor->failed;
  hk_text_free(&word);
  if (failed)
    return hk_fail_memory();
  return has_more == has_next ? HK_OK
                              : hk_fail(HK_ERROR_IO, "its list of objects has no next page");
}

hk_status hk_s3_parse_page(const char *page, const char *start, hk_text *cursor,
                           hk_text *out_keys) {
  if (!strstr(page, "</ListBucketResult>"))
    return hk_fail(HK_ERROR_IO, "its list of objects is malformed: it does not answer as S3 does");
  hk_status status = read_cursor(page, cursor);
  hk_text name = {0};
  for (hk_key key; !status && hk_xml_next(&page, "Key", &name);)
    if (parse_name(hk_text_string(&name), start, &key))
      hk_text_append(out_keys, &key, sizeof key);
  if (name.failed || out_keys->failed)
    status = hk_fail_memory();
  hk_text_free(&name);
  return status;
}

static hk_status list_page(hk_server_call *call, const hk_digest *request, hk_text *cursor,
                           hk_text *out_keys) {
  const hk_s3_location *location = &hk_s3_of(call->server)->location;
  char start[sizeof location->prefix + 8];
  snprintf(start, sizeof start, "%sentry/", location->prefix);
  hk_text query = {0};
  if (cursor->size) {
    hk_text_puts(&query, "continuation-token=");
    hk_s3_escape(&query, cursor->data, false);
    hk_text_puts(&query, "&");
  }
  hk_text_puts(&query, "list-type=2&prefix=");
  hk_s3_escape(&query, start, false);
  if (request)
    hk_text_puts(&query, hk_digest_hex(request).hex);
  const hk_s3_request listing = {"GET", .query = query.data, .limit = MAX_PAGE_BYTES};
  hk_s3_reply reply = {0};
  hk_status status =
      query.failed ? hk_fail_memory() : hk_s3_ask(call, NULL, NULL, &listing, &reply);
  if (!status && !(status = hk_s3_check(call, &reply)))
    status = hk_s3_parse_page(hk_text_string(&reply.body), start, cursor, out_keys);
  hk_text_free(&reply.body);
  hk_text_free(&query);
  return status;
}

/* ---- Opening and closing ---- */

static void s3_close(hk_server *server) {
  hk_s3 *s3 = hk_s3_of(server);
  hk_http_close(s3->http);
  hk_text_free(&s3->authorities);
  sodium_memzero(s3, sizeof *s3);
  free(s3);
}

static hk_status read_authorities(const hk_settings *settings, hk_s3 *s3) {
  if (settings->remote_ca)
    return hk_authorities_read(HK_REMOTE_CA_SETTING, settings->remote_ca, &s3->authorities);
  if (*s3->profile.ca_bundle)
    return hk_authorities_read("AWS_CA_BUNDLE, or the profile's ca_bundle", s3->profile.ca_bundle,
                               &s3->authorities);
  return HK_OK;
}

static hk_status s3_open(const hk_settings *settings, hk_server **out) {
  hk_s3 *s3 = calloc(1, sizeof *s3);
  if (!s3)
    return hk_fail_memory();
  hk_s3_route *route = &s3->session.route;
  hk_status status = hk_s3_profile_read(&s3->profile);
  if (!status)
    status = hk_s3_locate(settings->remote, &s3->profile, &s3->location, route);
  if (!status && route->is_tls)
    status = read_authorities(settings, s3);
  s3->session.credentials = s3->profile.credentials;
  s3->lease_ms = settings->remote_lease;
  s3->server = (hk_server){&hk_s3_operations, s3->location.name,
                           .is_exposed = !route->is_tls && !hk_peer_is_loopback(&route->peer),
                           .is_anonymous = !*s3->profile.credentials.id};
  if (status)
    s3_close(&s3->server);
  else
    *out = &s3->server;
  return status;
}

static hk_status s3_load(hk_server *server) {
  return hk_http_open(&hk_s3_of(server)->authorities, &hk_s3_of(server)->http);
}

static void s3_after_fork(hk_server *server) {
  hk_http_after_fork(hk_s3_of(server)->http);
}

const hk_server_operations hk_s3_operations = {
    .protocol = HK_PROTOCOL_S3,
    .open = s3_open,
    .load = s3_load,
    .after_fork = s3_after_fork,
    .close = s3_close,
    .get = get,
    .put = put,
    .list_page = list_page,
    .describe = describe,
    .take_lease = hk_s3_take_lease,
    .read_lease = hk_s3_read_lease,
    .renew_lease = hk_s3_renew_lease,
    .release_lease = hk_s3_release_lease,
};
