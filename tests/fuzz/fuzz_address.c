/* Any text is refused, or gives a name that leads to the same server and holds no login. */
#include "fuzz.h"
#include "store/redis/redis.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *url = strndup((const char *)data, size);
  check(url);
  hk_address first, again;
  hk_status status = hk_address_parse(url, &first);
  check(status == HK_OK || status == HK_ERROR_INVALID);
  if (!status) {
    check(!*first.peer.host != !*first.peer.path);
    check(hk_address_parse(first.name, &again) == HK_OK && !again.has_login);
    check(!strcmp(first.peer.host, again.peer.host) && !strcmp(first.peer.path, again.peer.path));
    check(first.peer.port == again.peer.port && first.database == again.database &&
          first.is_tls == again.is_tls);
  }
  free(url);
  return 0;
}
