/* Leases as objects, on conditional writes. docs/internals/formats.md has their text.
 *
 * If-None-Match creates a lease only where there is none. A bucket cannot expire one, so the
 * waiters judge that, in store/shared/lease_wait.c. Of those that find it expired, If-Match lets
 * one replace it. Every write has another text, and so another ETag. */
#include "store/s3/s3.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

enum { MAX_LEASE_BYTES = 4096 };

/* ---- Reading ---- */

/* Anything else under a lease's name counts as a lease, so that it expires and is replaced. */
static void parse_lease(const hk_s3 *s3, const hk_s3_reply *reply, hk_lease_value *out) {
  const char *text = hk_text_string(&reply->body), *length = strrchr(text, ':');
  *out = (hk_lease_value){"unreadable", s3->lease_ms, hk_s3_age_ms(reply), reply->etag};
  if (reply->body.size >= sizeof out->text || strspn(text, "0123456789abcdef") != HK_TOKEN_DIGITS ||
      !length)
    return;
  stpcpy(out->text, text);
  long long number = strtoll(length + 1, NULL, 10);
  if (number > 0 && number < 1LL << 40)
    out->length_ms = number;
}

hk_status hk_s3_read_lease(hk_server_call *call, const hk_key *key, hk_lease_value *out) {
  const hk_s3 *s3 = hk_s3_of(call->server);
  *out = (hk_lease_value){0};
  hk_s3_reply reply;
  hk_status status =
      hk_s3_ask(call, "lease", key, &(hk_s3_request){"GET", .limit = MAX_LEASE_BYTES}, &reply);
  if (!status && !hk_s3_is_missing(&reply) && !hk_s3_is_hidden(s3, &reply) &&
      !(status = hk_s3_check(call, &reply)))
    parse_lease(s3, &reply, out);
  hk_text_free(&reply.body);
  return status;
}

static bool is_own(const hk_lease_value *value, const hk_lease_terms *terms) {
  return strncmp(value->text, terms->token, HK_TOKEN_DIGITS) == 0;
}

/* ---- Writing ---- */

typedef struct condition {
  char text[sizeof(hk_etag) + 16];
} condition;

/* That the object has this version, or for an empty one that it does not exist. */
static condition condition_for(const hk_etag *version) {
  condition made = {"If-None-Match: *"};
  if (*version->text)
    snprintf(made.text, sizeof made.text, "If-Match: %s", version->text);
  return made;
}

static bool rejects_condition(const hk_s3_reply *reply) {
  return reply->status == 501 ||
         (reply->status == 400 && *reply->code &&
          hk_word_matches(reply->code, "NotImplemented InvalidArgument UnsupportedHeader"));
}

/* S3 answers an If-Match with 404 if the object has gone. */
static bool fails_condition(const hk_s3_reply *reply) {
  return reply->status == 412 || reply->status == 409 || hk_s3_is_missing(reply);
}

static hk_status put_lease(hk_server_call *call, const hk_lease_terms *terms, const char *header,
                           hk_s3_reply *out) {
  char text[sizeof((hk_lease_value *)0)->text];
  int size = snprintf(text, sizeof text, "%s:%" PRIu64 ":%" PRId64, terms->token, terms->renewals,
                      terms->length_ms);
  const hk_s3_request request = {"PUT", .body = &(hk_text){.data = text, .size = (size_t)size},
                                 .condition = header, .limit = MAX_LEASE_BYTES};
  hk_status status = hk_s3_ask(call, "lease", &terms->key, &request, out);
  hk_text_free(&out->body);
  return status;
}

/* Writes the lease if the object has `terms->version`. A store that rejects conditions is read
 * first instead, so two machines that ask at the same moment may both compile. */
hk_status hk_s3_take_lease(hk_server_call *call, hk_lease_terms *terms, bool *out_granted) {
  hk_s3 *s3 = hk_s3_of(call->server);
  *out_granted = false;
  hk_s3_reply reply = {0};
  hk_status status = HK_OK;
  if (!s3->lacks_conditions &&
      ((status = put_lease(call, terms, condition_for(&terms->version).text, &reply)) ||
       fails_condition(&reply)))
    return status;
  if (!reply.status || rejects_condition(&reply)) {
    hk_lease_value present;
    if ((status = hk_s3_read_lease(call, &terms->key, &present)) ||
        (*present.text && strcmp(present.version.text, terms->version.text) != 0) ||
        (status = put_lease(call, terms, NULL, &reply)))
      return status;
    if (reply.status / 100 == 2)
      s3->lacks_conditions = true;
  }
  if (!(status = hk_s3_check(call, &reply)))
    terms->version = reply.etag;
  *out_granted = !status;
  return status;
}

/* The version is out of date if a reply was lost. A lease that was deleted is taken again. */
hk_status hk_s3_renew_lease(hk_server_call *call, hk_lease_terms *terms) {
  bool is_written;
  hk_lease_value present;
  hk_status status = hk_s3_take_lease(call, terms, &is_written);
  if (status || is_written || (status = hk_s3_read_lease(call, &terms->key, &present)) ||
      (*present.text && !is_own(&present, terms)))
    return status;
  terms->version = present.version;
  return hk_s3_take_lease(call, terms, &is_written);
}

static hk_status delete_lease(hk_server_call *call, const hk_key *key, const char *header,
                              hk_s3_reply *out) {
  const hk_s3_request request = {"DELETE", .condition = header, .limit = MAX_LEASE_BYTES};
  hk_status status = hk_s3_ask(call, "lease", key, &request, out);
  hk_text_free(&out->body);
  return status;
}

/* Many stores ignore the condition of a DELETE, so the lease is read first. */
hk_status hk_s3_release_lease(hk_server_call *call, const hk_lease_terms *terms) {
  hk_s3 *s3 = hk_s3_of(call->server);
  hk_lease_value present;
  hk_status status = hk_s3_read_lease(call, &terms->key, &present);
  if (status || !is_own(&present, terms))
    return status;
  bool has_condition =
      *present.version.text && !s3->lacks_conditions && !s3->lacks_conditional_delete;
  const condition same = condition_for(&present.version);
  hk_s3_reply reply;
  status = delete_lease(call, &terms->key, has_condition ? same.text : NULL, &reply);
  if (!status && has_condition && rejects_condition(&reply)) {
    s3->lacks_conditional_delete = true;
    status = delete_lease(call, &terms->key, NULL, &reply);
  }
  return status || fails_condition(&reply) ? status : hk_s3_check(call, &reply);
}
