/* One request to a bucket, repeated where S3 asks for that, and the wording of its errors. Every
 * request is safe to repeat, though a repeated conditional write may find its own object. */
#include "store/s3/s3.h"

#include <sodium/utils.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/wire.h"
#include "sync/lock.h"

/* Tries after a passing failure wait up to 50, 100 and 200 ms. */
enum { MAX_RETRIES = 3, FIRST_BACKOFF_MS = 50, MAX_CORRECTIONS = 4 };

static bool has_code(const hk_s3_reply *reply, const char *codes) {
  return *reply->code && hk_word_matches(reply->code, codes);
}

/* ---- Reading a reply ---- */

bool hk_s3_is_missing(const hk_s3_reply *reply) {
  return reply->status == 404 && (!*reply->code || has_code(reply, "NoSuchKey"));
}

bool hk_s3_is_hidden(const hk_s3 *s3, const hk_s3_reply *reply) {
  return s3->server.is_anonymous && reply->status == 403 &&
         (!*reply->code || has_code(reply, "AccessDenied"));
}

/* Both times are cut to whole seconds. */
int64_t hk_s3_age_ms(const hk_s3_reply *reply) {
  return reply->modified && reply->date > reply->modified
             ? 1000 * (int64_t)(reply->date - reply->modified - 1)
             : 0;
}

static bool overlaps(const char *word, const char *secret) {
  return *secret && (strstr(word, secret) || strstr(secret, word));
}

/* The rest of an error may quote the request with its token, so only these two words are kept. */
static void read_error(const hk_s3_credentials *credentials, hk_s3_reply *reply) {
  static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.";
  hk_text word = {0};
  const char *at = hk_text_string(&reply->body);
  if (hk_xml_next(&at, "Code", &word) && word.size && word.size < sizeof reply->code &&
      strspn(word.data, letters) == word.size && !overlaps(word.data, credentials->token) &&
      !(strlen(credentials->secret) >= 8 && strstr(word.data, credentials->secret)))
    stpcpy(reply->code, word.data);
  at = hk_text_string(&reply->body);
  if (!*reply->region && hk_xml_next(&at, "Region", &word) && word.size < sizeof reply->region)
    stpcpy(reply->region, hk_text_string(&word));
  hk_text_free(&word);
}

static const char *advice_for(const hk_s3 *s3, const hk_s3_reply *reply) {
  static const char *const known[][2] = {
      {"NoSuchBucket InvalidBucketName",
       "there is no such bucket; create it, or check its name and AWS_ENDPOINT_URL"},
      {"InvalidAccessKeyId", "it does not know the credentials; check AWS_ACCESS_KEY_ID"},
      {"SignatureDoesNotMatch", "the credentials are wrong; check AWS_SECRET_ACCESS_KEY"},
      {"ExpiredToken TokenRefreshRequired", "the credentials have expired; get new ones"},
      {"InvalidToken*", "the credentials are wrong; check AWS_SESSION_TOKEN"},
      {"RequestTimeTooSkewed", "correct this machine's clock"},
      {"AuthorizationHeaderMalformed InvalidRegion IllegalLocationConstraintException "
       "PermanentRedirect",
       "set AWS_REGION, and any AWS_ENDPOINT_URL, to those of the bucket"},
      {"EntityTooLarge", "lower remote_max_bytes"},
      {"XMinioStorageFull QuotaExceeded XMinioAdminBucketQuotaExceeded", "it is full"},
      {"InvalidObjectState", "the object is archived; let entries expire instead"}};
  for (size_t i = 0; i < HK_LENGTH(known); i++)
    if (has_code(reply, known[i][0]))
      return known[i][1];
  if (hk_s3_is_hidden(s3, reply))
    return "there are no credentials, and the bucket is private or lets nobody list it; for a "
           "private one set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  if (reply->status == 403 || reply->status == 401)
    return "the credentials need s3:GetObject and s3:ListBucket, and unless remote_read_only=1 "
           "also s3:PutObject and s3:DeleteObject";
  if (reply->status / 100 == 3)
    return "this redirect is not followed; set AWS_ENDPOINT_URL to where the bucket is";
  if (reply->status == 429 || reply->status == 503)
    return "it is overloaded, or limits the rate of requests";
  if (reply->status >= 500)
    return "the fault is the server's";
  return *reply->code ? "see its documentation for that code"
                      : "it does not answer as S3 does; check the scheme and port of "
                        "AWS_ENDPOINT_URL";
}

hk_status hk_s3_check(hk_server_call *call, const hk_s3_reply *reply) {
  if (reply->status / 100 == 2)
    return HK_OK;
  call->was_refused = true;
  return hk_fail(HK_ERROR_IO, "it answers %ld%s%s: %s", reply->status, *reply->code ? " " : "",
                 reply->code, advice_for(hk_s3_of(call->server), reply));
}

/* ---- Trying again ---- */

static bool is_passing(const hk_s3_reply *reply) {
  long status = reply->status;
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504) ||
         has_code(reply, "RequestTimeout SlowDown* ConditionalRequestConflict OperationAborted");
}

static bool back_off(int retries, int64_t deadline) {
  int64_t most = (int64_t)FIRST_BACKOFF_MS << retries;
  int64_t length = most / 2 + (int64_t)(hk_wire_nonce() % (uint64_t)(most / 2));
  if (retries >= MAX_RETRIES || hk_now_ms() + length >= deadline)
    return false;
  hk_sleep_ms(length);
  return true;
}

static bool renew_credentials(const hk_s3 *s3, hk_s3_credentials *credentials) {
  hk_s3_credentials now;
  bool is_new =
      !hk_s3_profile_reread(&s3->profile, &now) && *now.id &&
      (strcmp(now.id, credentials->id) != 0 || strcmp(now.secret, credentials->secret) != 0 ||
       strcmp(now.token, credentials->token) != 0);
  if (is_new)
    *credentials = now;
  sodium_memzero(&now, sizeof now);
  return is_new;
}

/* Changes the session as the reply suggests, and returns whether it did. */
static bool correct(const hk_s3 *s3, const hk_s3_reply *reply, hk_s3_session *session) {
  bool is_redirect = reply->status / 100 == 3;
  if (has_code(reply, "RequestTimeTooSkewed") && reply->date) {
    int64_t before = session->skew;
    session->skew = reply->date - time(NULL);
    return session->skew != before;
  }
  if (has_code(reply, "ExpiredToken TokenRefreshRequired InvalidToken* InvalidAccessKeyId"))
    return renew_credentials(s3, &session->credentials);
  bool has_moved = (is_redirect || reply->status == 400) &&
                   hk_s3_move_to_region(&s3->location, reply->region, &session->route);
  if (is_redirect && *reply->location && !(has_moved && s3->location.is_aws))
    has_moved |= hk_s3_move_to_url(&s3->location, reply->location, &session->route);
  return has_moved;
}

static hk_status send_once(hk_s3 *s3, const hk_s3_session *session, const hk_s3_request *request,
                           int64_t deadline, hk_s3_reply *out) {
  hk_text headers = {0};
  hk_s3_sign(request, &session->route, &session->credentials, time(NULL) + session->skew, &headers);
  hk_text_free(&out->body);
  hk_status status = headers.failed ? hk_fail_memory()
                                    : hk_http_exchange(s3->http, &session->route, request,
                                                       headers.data, deadline, out);
  if (headers.data)
    sodium_memzero(headers.data, headers.capacity);
  hk_text_free(&headers);
  if (!status && out->status / 100 != 2)
    read_error(&session->credentials, out);
  return status;
}

/* A correction is kept for later requests, but the target of a temporary redirect is not. */
static hk_status send_until_settled(hk_s3 *s3, const hk_s3_request *request, int64_t deadline,
                                    hk_s3_reply *out) {
  hk_lock();
  hk_s3_session session = s3->session;
  hk_unlock();
  hk_status status;
  bool is_temporary = false;
  for (int retries = 0, corrections = 0;
       !(status = send_once(s3, &session, request, deadline, out));) {
    if (is_passing(out) && back_off(retries++, deadline))
      continue;
    if (out->status / 100 == 2 || corrections++ == MAX_CORRECTIONS || hk_now_ms() >= deadline ||
        !correct(s3, out, &session))
      break;
    is_temporary |= out->status == 302 || out->status == 307;
    hk_lock();
    const hk_s3_route lasting = is_temporary ? s3->session.route : session.route;
    s3->session = session;
    s3->session.route = lasting;
    hk_unlock();
  }
  sodium_memzero(&session, sizeof session);
  return status;
}

hk_status hk_s3_ask(hk_server_call *call, const char *kind, const hk_key *key,
                    const hk_s3_request *request, hk_s3_reply *out) {
  HK_ASSERT_UNLOCKED();
  hk_s3 *s3 = hk_s3_of(call->server);
  *out = (hk_s3_reply){0};
  hk_text path = {0};
  hk_text_printf(&path, "%s%s", s3->location.root, kind || s3->location.is_virtual ? "/" : "");
  if (kind) {
    hk_s3_escape(&path, s3->location.prefix, true);
    hk_text_printf(&path, "%s/%s-%s", kind, hk_digest_hex(&key->request).hex,
                   hk_digest_hex(&key->variant).hex);
  }
  hk_s3_request whole = *request;
  whole.path = path.data;
  whole.query = request->query ? request->query : "";
  hk_status status =
      path.failed ? hk_fail_memory() : send_until_settled(s3, &whole, call->deadline, out);
  hk_text_free(&path);
  return status;
}
