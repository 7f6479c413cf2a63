/* Any text is a sound listing, credentials file, URL or redirect of S3, or is refused. */
#include <string.h>

#include "fuzz.h"
#include "store/s3/s3.h"

static void try_page(const char *text) {
  hk_text cursor = {0}, keys = {0};
  hk_status status = hk_s3_parse_page(text, "p/", &cursor, &keys);
  check(status == HK_OK || (status == HK_ERROR_IO && !keys.size && !cursor.size));
  check(keys.size % sizeof(hk_key) == 0 && keys.size / sizeof(hk_key) <= strlen(text) / 129);
  hk_text_free(&keys);
  hk_text_free(&cursor);
}

static void try_location(const char *url, const hk_s3_profile *profile, const char *redirect) {
  hk_s3_location location;
  hk_s3_route route;
  hk_status status = hk_s3_locate(url, profile, &location, &route);
  check(status == HK_OK || status == HK_ERROR_INVALID);
  if (status)
    return;
  bool was_tls = route.is_tls;
  (void)hk_s3_move_to_url(&location, redirect, &route);
  check(route.is_tls == was_tls && strcasestr(route.peer.host, location.domain));
  check(!strpbrk(hk_s3_host_of(&route).text, "/@?# \r\n") && !strpbrk(location.root, "?# \r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  check(text);
  try_page(text);
  hk_s3_profile profile = {.name = "default"};
  try_location(text, &profile, "");
  hk_status status = hk_s3_profile_parse(text, &profile);
  const hk_s3_credentials *found = &profile.credentials;
  check(status == HK_OK || (status == HK_ERROR_INVALID && !*found->id));
  check(!*found->id == !*found->secret && !strpbrk(found->id, " \r\n") &&
        !strpbrk(found->token, " \r\n"));
  try_location("s3://abc", &profile, text);
  free(text);
  return 0;
}
