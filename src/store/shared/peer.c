/* The host and port of a URL. */
#include "store/shared/client.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

#define DIGITS "0123456789"
#define HOST_LETTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

hk_status hk_peer_parse(const char **text, unsigned default_port, hk_peer *out) {
  *out = (hk_peer){.port = default_port};
  bool is_bracketed = **text == '[';
  const char *host = *text + is_bracketed;
  size_t length = strspn(host, is_bracketed ? HOST_LETTERS ":%" : HOST_LETTERS);
  const char *rest = host + length;
  if (!length || length >= sizeof out->host || (is_bracketed && *rest++ != ']') ||
      is_bracketed != (memchr(host, ':', length) != NULL) || !strchr(":/?", *rest))
    return hk_fail(HK_ERROR_INVALID,
                   "its host is missing or malformed; write a name, an IPv4 address or [IPv6]");
  memcpy(out->host, host, length);
  if (*rest == ':') {
    out->port = 0;
    for (rest++; *rest >= '0' && *rest <= '9' && out->port <= UINT16_MAX; rest++)
      out->port = 10 * out->port + (unsigned)(*rest - '0');
    if (!out->port || out->port > UINT16_MAX || !strchr("/?", *rest))
      return hk_fail(HK_ERROR_INVALID, "its port is not a number from 1 to 65535");
  }
  *text = rest;
  return HK_OK;
}

bool hk_host_is_localhost(const char *host) {
  const size_t size = strlen("localhost");
  size_t end = strlen(host);
  end -= end && host[end - 1] == '.';
  return end >= size && strncasecmp(host + end - size, "localhost", size) == 0 &&
         (end == size || host[end - size - 1] == '.');
}

bool hk_peer_is_loopback(const hk_peer *peer) {
  unsigned char address[4];
  return *peer->path || hk_host_is_localhost(peer->host) || strcmp(peer->host, "::1") == 0 ||
         (inet_pton(AF_INET, peer->host, address) == 1 && address[0] == 127);
}
