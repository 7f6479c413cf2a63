/* Parsing the URL of a Redis server. */
#include "store/redis/redis.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <sodium/utils.h>

#include "base/error.h"

#define DIGITS "0123456789"

enum { DEFAULT_PORT = 6379 };

static bool skip(const char **text, const char *prefix) {
  bool matches = strncasecmp(*text, prefix, strlen(prefix)) == 0;
  *text += matches ? strlen(prefix) : 0;
  return matches;
}

/* Undoes percent-encoding. */
static hk_status decode(const char *from, const char *end, const char *what, char *to,
                        size_t room) {
  for (size_t size = 0; from < end; size++) {
    unsigned char byte = (unsigned char)*from++;
    if (byte == '%') {
      if (end - from < 2 || sodium_hex2bin(&byte, 1, from, 2, NULL, NULL, NULL) != 0 || !byte)
        return hk_fail(HK_ERROR_INVALID, "its %s has a bad %%-escape; write a %% itself as %%25",
                       what);
      from += 2;
    }
    if (size + 1 == room)
      return hk_fail(HK_ERROR_INVALID, "its %s is longer than %zu bytes", what, room - 1);
    to[size] = (char)byte;
  }
  return HK_OK;
}

/* A lone word is a password, as it is to redis-cli. */
static hk_status parse_login(const char *from, const char *end, hk_address *out) {
  const char *colon = memchr(from, ':', (size_t)(end - from));
  hk_status status = colon ? decode(from, colon, "user", out->user, sizeof out->user) : HK_OK;
  if (!status)
    status = decode(colon ? colon + 1 : from, end, "password", out->password, sizeof out->password);
  out->has_login = *out->user || *out->password;
  return status;
}

static bool take_number(const char **text, unsigned most, unsigned *out) {
  size_t length = strspn(*text, DIGITS);
  uint64_t number = 0;
  for (size_t i = 0; i < length && number <= most; i++)
    number = 10 * number + (uint64_t)((*text)[i] - '0');
  *text += length;
  *out = (unsigned)number;
  return length && number <= most;
}

static hk_status parse_database(const char *rest, hk_address *out) {
  (void)skip(&rest, "/");
  bool is_query = skip(&rest, "?db=");
  if ((!*rest && !is_query) || (take_number(&rest, INT_MAX, &out->database) && !*rest))
    return HK_OK;
  return hk_fail(HK_ERROR_INVALID,
                 "only a database's number may follow the server, as in %s; a login goes before "
                 "it, as USER:PASSWORD@",
                 *out->peer.path ? "?db=2" : "/2");
}

/* The login ends at the last '@', so no part of a password that holds one is taken for the host. */
static hk_status parse_tcp(const char *rest, hk_address *out) {
  const char *at = strrchr(rest, '@');
  hk_status status = at ? parse_login(rest, at, out) : HK_OK;
  if (status)
    return status;
  rest = at ? at + 1 : rest;
  if ((status = hk_peer_parse(&rest, DEFAULT_PORT, &out->peer)) ||
      (status = parse_database(rest, out)))
    return status;
  snprintf(out->name, sizeof out->name,
           strchr(out->peer.host, ':') ? "%s://[%s]:%u/%u" : "%s://%s:%u/%u",
           out->is_tls ? "rediss" : "redis", out->peer.host, out->peer.port, out->database);
  return HK_OK;
}

static hk_status parse_unix(const char *rest, hk_address *out) {
  const char *at = NULL;
  if (skip(&rest, "//") && *rest != '/')
    for (const char *next = rest; (next = strstr(next, "@/")); next++)
      at = next;
  hk_status status = at ? parse_login(rest, at, out) : HK_OK;
  if (status)
    return status;
  rest = at ? at + 1 : rest;
  if (*rest != '/')
    return hk_fail(HK_ERROR_INVALID, "its socket's path is not absolute; write unix:///PATH");
  const char *end = rest + strcspn(rest, "?");
  if ((status = decode(rest, end, "socket's path", out->peer.path, sizeof out->peer.path)) ||
      (status = parse_database(end, out)))
    return status;
  snprintf(out->name, sizeof out->name, "unix://%.*s?db=%u", (int)(end - rest), rest,
           out->database);
  return HK_OK;
}

static hk_status parse(const char *url, hk_address *out) {
  for (const char *at = url; *at; at++)
    if ((unsigned char)*at < ' ' || *at == '\x7f')
      return hk_fail(HK_ERROR_INVALID, "it holds a line end or another control character");
  out->is_tls = skip(&url, "rediss://") || skip(&url, "valkeys://");
  if (out->is_tls || skip(&url, "redis://") || skip(&url, "valkey://"))
    return parse_tcp(url, out);
  if (skip(&url, "unix:"))
    return parse_unix(url, out);
  return hk_fail(HK_ERROR_INVALID, "it is not a server's URL; write "
                                   "redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], the same with "
                                   "rediss:// for TLS, unix://[USER:PASSWORD@]/PATH[?db=DATABASE] "
                                   "or s3://BUCKET[/PREFIX]");
}

hk_status hk_address_parse(const char *url, hk_address *out) {
  memset(out, 0, sizeof *out);
  hk_status status = parse(url, out);
  if (status)
    sodium_memzero(out, sizeof *out);
  return status;
}
