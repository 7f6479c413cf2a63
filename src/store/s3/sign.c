/* AWS Signature Version 4, on libsodium's HMAC.
 *
 * libcurl can sign too, but not with a time of the caller's choice in the releases that
 * distributions have, so a machine with a wrong clock could not be served. This way the secret key
 * also stays out of buffers that nobody wipes. */
#include "store/s3/s3.h"

#include <inttypes.h>
#include <stdio.h>

#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

void hk_s3_escape(hk_text *out, const char *text, bool keeps_slashes) {
  static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  for (; *text; text++) {
    if (strchr(plain, *text) || (keeps_slashes && *text == '/'))
      hk_text_append(out, text, 1);
    else
      hk_text_printf(out, "%%%02X", (unsigned char)*text);
  }
}

static hk_digest_text hash_lines(const char *const *lines, size_t count) {
  crypto_hash_sha256_state state;
  crypto_hash_sha256_init(&state);
  for (size_t i = 0; i < count; i++) {
    crypto_hash_sha256_update(&state, (const unsigned char *)"\n", i > 0);
    crypto_hash_sha256_update(&state, (const unsigned char *)lines[i], strlen(lines[i]));
  }
  hk_digest digest;
  crypto_hash_sha256_final(&state, digest.bytes);
  return hk_digest_hex(&digest);
}

static hk_digest_text hash_body(const hk_text *body) {
  hk_digest digest;
  crypto_hash_sha256(digest.bytes, (const unsigned char *)(body ? hk_text_string(body) : ""),
                     body ? body->size : 0);
  return hk_digest_hex(&digest);
}

/* Each message is authenticated with the result of the one before as its key. */
static hk_digest_text chain(const char *secret, const char *const *messages, size_t count) {
  char first[sizeof "AWS4" + sizeof((hk_s3_credentials *)0)->secret];
  size_t first_size = (size_t)(stpcpy(stpcpy(first, "AWS4"), secret) - first);
  crypto_auth_hmacsha256_state state;
  hk_digest key;
  for (size_t i = 0; i < count; i++) {
    crypto_auth_hmacsha256_init(&state, i ? key.bytes : (const unsigned char *)first,
                                i ? sizeof key.bytes : first_size);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)messages[i], strlen(messages[i]));
    crypto_auth_hmacsha256_final(&state, key.bytes);
  }
  sodium_memzero(first, sizeof first);
  sodium_memzero(&state, sizeof state);
  return hk_digest_hex(&key);
}

void hk_s3_sign(const hk_s3_request *request, const hk_s3_route *route,
                const hk_s3_credentials *credentials, time_t now, hk_text *out) {
  /* Room for all of it, so that growing leaves no copy of the token behind. */
  if (!hk_text_extend(out, strlen(credentials->token) + 2048))
    return;
  hk_text_truncate(out, 0);
  hk_text_printf(out, "host:%s\n", hk_s3_host_of(route).text);
  if (!*credentials->id)
    return;

  struct tm parts = {0};
  char stamp[32] = "", day[16], scope[128], names[128], summary[256];
  strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ",
           gmtime_r(&now, &parts) ? &parts : &(struct tm){0});
  snprintf(day, sizeof day, "%.8s", stamp);
  snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, route->region);

  /* The headers are written in their canonical form and order, and are sent as they are signed. */
  const hk_digest_text body = hash_body(request->body);
  hk_text_printf(out, "x-amz-content-sha256:%s\nx-amz-date:%s\n", body.hex, stamp);
  if (request->ttl_ms)
    hk_text_printf(out, HK_S3_TTL_HEADER ":%" PRId64 "\n", request->ttl_ms);
  if (*credentials->token)
    hk_text_printf(out, "x-amz-security-token:%s\n", credentials->token);
  snprintf(names, sizeof names, "host;x-amz-content-sha256;x-amz-date%s%s",
           request->ttl_ms ? ";" HK_S3_TTL_HEADER : "",
           *credentials->token ? ";x-amz-security-token" : "");

  const char *const lines[] = {request->method,     request->path, request->query,
                               hk_text_string(out), names,         body.hex};
  snprintf(summary, sizeof summary, ALGORITHM "\n%s\n%s\n%s", stamp, scope,
           hash_lines(lines, HK_LENGTH(lines)).hex);
  const char *const messages[] = {day, route->region, "s3", "aws4_request", summary};
  hk_text_printf(
      out, "authorization:" ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s\n",
      credentials->id, scope, names, chain(credentials->secret, messages, HK_LENGTH(messages)).hex);
}
