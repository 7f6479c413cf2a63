/* Working out the host and the paths of a bucket, from its URL and the profile. A message quotes no
 * part of a URL that is malformed, as that part may be a secret. */
#include "store/s3/s3.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"

#define SMALL "abcdefghijklmnopqrstuvwxyz0123456789-"
#define PLAIN SMALL "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

enum { MAX_PREFIX = 700, MAX_LABEL = 63 };

static bool skip(const char **text, const char *prefix) {
  bool matches = strncasecmp(*text, prefix, strlen(prefix)) == 0;
  *text += matches ? strlen(prefix) : 0;
  return matches;
}

static bool is_made_of(const char *text, const char *letters) {
  return *text && !text[strspn(text, letters)];
}

static bool is_address(const char *host) {
  return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

/* ---- The URL ---- */

/* As in the AWS command, the prefix has no escapes. Doubled slashes count as one. */
static hk_status parse_prefix(const char *from, const char *end, char *out) {
  if (end - from > MAX_PREFIX)
    return hk_fail(HK_ERROR_INVALID, "its prefix is longer than %d bytes", MAX_PREFIX);
  for (size_t length; (from += strspn(from, "/")) < end; from += length) {
    length = strcspn(from, "/?");
    if (length <= 2 && strspn(from, ".") == length)
      return hk_fail(HK_ERROR_INVALID, "its prefix has '.' or '..' as a folder; leave that out");
    out = mempcpy(out, from, length);
    *out++ = '/';
  }
  *out = '\0';
  return HK_OK;
}

static hk_status parse_url(const char *url, hk_s3_location *out, const char **addressing) {
  for (const char *at = url; *at; at++)
    if ((unsigned char)*at < ' ' || *at == '\x7f')
      return hk_fail(HK_ERROR_INVALID, "it holds a line end or another control character");
  if (!skip(&url, "s3://"))
    return hk_fail(HK_ERROR_INVALID, "it is not a bucket's URL; write s3://BUCKET[/PREFIX]");
  size_t length = strspn(url, PLAIN);
  if (!strchr("/?", url[length]) && strchr(url, '@'))
    return hk_fail(HK_ERROR_INVALID, "it holds a login; put that in AWS_ACCESS_KEY_ID and "
                                     "AWS_SECRET_ACCESS_KEY");
  if (length < 3 || length >= sizeof out->bucket || !strchr("/?", url[length]) || *url == '.')
    return hk_fail(HK_ERROR_INVALID, "its bucket's name is missing or malformed; write "
                                     "s3://BUCKET[/PREFIX], and put a host in AWS_ENDPOINT_URL");
  memcpy(out->bucket, url, length);
  const char *query = url + strcspn(url, "?");
  char folders[MAX_PREFIX + 2];
  hk_status status = parse_prefix(url + length, query, folders);
  if (status)
    return status;
  if (skip(&query, "?addressing=") && *query)
    *addressing = query;
  else if (strchr(url, '?'))
    return hk_fail(HK_ERROR_INVALID,
                   "only ?addressing=path or ?addressing=virtual may follow the prefix");
  snprintf(out->prefix, sizeof out->prefix, "%shkcache-%d/", folders, HK_REMOTE_FORMAT);
  snprintf(out->name, sizeof out->name, "s3://%s/%s", out->bucket, folders);
  out->name[strlen(out->name) - 1] = '\0';
  return HK_OK;
}

/* ---- The endpoint ---- */

/* Leaves `url` at the path. */
static hk_status parse_origin(const char **url, hk_s3_route *out) {
  out->is_tls = skip(url, "https://");
  if (!out->is_tls && !skip(url, "http://"))
    return hk_fail(HK_ERROR_INVALID, "it must begin with https:// or http://");
  return hk_peer_parse(url, out->is_tls ? 443 : 80, &out->peer);
}

static hk_status parse_endpoint(const char *url, hk_s3_location *location, hk_s3_route *route) {
  if (strchr(url, '@'))
    return hk_fail(HK_ERROR_INVALID, "it holds a login; put that in AWS_ACCESS_KEY_ID and "
                                     "AWS_SECRET_ACCESS_KEY");
  hk_status status = parse_origin(&url, route);
  if (status)
    return status;
  if (*url && !is_made_of(url, PLAIN "/~"))
    return hk_fail(HK_ERROR_INVALID, "only a plain path may follow its host and port");
  size_t length = strlen(url);
  while (length && url[length - 1] == '/')
    length--;
  snprintf(location->root, sizeof location->root, "%.*s", (int)length, url);
  memcpy(location->domain, route->peer.host, sizeof location->domain);
  return HK_OK;
}

static bool set_host(hk_s3_route *route, const char *bucket, const char *host) {
  char joined[2 * sizeof route->peer.host];
  int length = snprintf(joined, sizeof joined, "%s%s%s", bucket, *bucket ? "." : "", host);
  if (length < (int)sizeof route->peer.host)
    memcpy(route->peer.host, joined, (size_t)length + 1);
  return length < (int)sizeof route->peer.host;
}

static const char *aws_domain(const char *region) {
  return hk_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

static bool aim_at_aws(const hk_s3_location *location, hk_s3_route *route) {
  char host[128];
  snprintf(host, sizeof host, "s3.%s.%s", route->region, aws_domain(route->region));
  route->is_tls = true;
  route->peer.port = 443;
  return set_host(route, location->is_virtual ? location->bucket : "", host);
}

/* AWS's certificates cover one label, so a name with a dot goes in the path. */
static hk_status choose_addressing(const char *style, hk_s3_location *location) {
  const char *bucket = location->bucket;
  bool is_automatic = !*style || strcmp(style, "auto") == 0;
  if (!is_automatic && strcmp(style, "path") != 0 && strcmp(style, "virtual") != 0)
    return hk_fail(HK_ERROR_INVALID, "its addressing must be path, virtual or auto");
  location->is_virtual =
      is_automatic ? location->is_aws && is_made_of(bucket, SMALL) && strlen(bucket) <= MAX_LABEL
                   : *style == 'v';
  if (location->is_virtual && (!is_made_of(bucket, SMALL ".") || is_address(location->domain)))
    return hk_fail(HK_ERROR_INVALID, "its bucket and the endpoint's host do not make a host name; "
                                     "write ?addressing=path");
  return HK_OK;
}

static hk_status blame(const char *origin, hk_status status) {
  hk_error_prefix("%s", origin);
  return status;
}

hk_status hk_s3_locate(const char *url, const hk_s3_profile *profile, hk_s3_location *out,
                       hk_s3_route *out_route) {
  *out = (hk_s3_location){.is_aws = !*profile->endpoint};
  *out_route = (hk_s3_route){.region = "us-east-1"};
  const char *addressing = profile->addressing;
  hk_status status = parse_url(url, out, &addressing);
  if (status)
    return blame(HK_REMOTE_SETTING, status);
  if (*profile->region && !is_made_of(profile->region, out->is_aws ? SMALL : PLAIN))
    return hk_fail(HK_ERROR_INVALID, "AWS_REGION, or the profile's region: it is malformed; write "
                                     "it like eu-west-1");
  if (*profile->region)
    memcpy(out_route->region, profile->region, sizeof out_route->region);
  if (out->is_aws)
    snprintf(out->domain, sizeof out->domain, "%s", aws_domain(out_route->region));
  else if ((status = parse_endpoint(profile->endpoint, out, out_route)))
    return blame("AWS_ENDPOINT_URL, or the profile's endpoint_url", status);
  if ((status = choose_addressing(addressing, out)))
    return blame(HK_REMOTE_SETTING, status);
  if (!out->is_virtual)
    stpcpy(stpcpy(out->root + strlen(out->root), "/"), out->bucket);
  if (out->is_aws ? aim_at_aws(out, out_route)
                  : set_host(out_route, out->is_virtual ? out->bucket : "", out->domain))
    return HK_OK;
  return hk_fail(HK_ERROR_INVALID, HK_REMOTE_SETTING ": its bucket's name is too long for a host");
}

hk_s3_host hk_s3_host_of(const hk_s3_route *route) {
  hk_s3_host host;
  const hk_peer *peer = &route->peer;
  int length = snprintf(host.text, sizeof host.text, strchr(peer->host, ':') ? "[%.*s]" : "%.*s",
                        (int)strcspn(peer->host, "%"), peer->host);
  if (peer->port != (route->is_tls ? 443 : 80))
    snprintf(host.text + length, sizeof host.text - (size_t)length, ":%u", peer->port);
  return host;
}

/* ---- Redirects ---- */

bool hk_s3_move_to_region(const hk_s3_location *location, const char *region, hk_s3_route *route) {
  if (!is_made_of(region, location->is_aws ? SMALL : PLAIN) ||
      strlen(region) >= sizeof route->region || strcmp(region, route->region) == 0)
    return false;
  stpcpy(route->region, region);
  return !location->is_aws || aim_at_aws(location, route);
}

static bool is_within(const char *host, const char *domain) {
  size_t length = strlen(host), size = strlen(domain);
  if (length < size || strcasecmp(host + length - size, domain) != 0)
    return false;
  return length == size || (host[length - size - 1] == '.' && !is_address(domain));
}

/* A request carries the session token and source text, so it goes to no other site, and never from
 * HTTPS to HTTP. */
bool hk_s3_move_to_url(const hk_s3_location *location, const char *url, hk_s3_route *route) {
  hk_s3_route moved = *route;
  if (parse_origin(&url, &moved) || moved.is_tls != route->is_tls ||
      !is_within(moved.peer.host, location->domain) || !hk_starts_with(url, location->root) ||
      strcmp(hk_s3_host_of(&moved).text, hk_s3_host_of(route).text) == 0)
    return false;
  *route = moved;
  return true;
}
