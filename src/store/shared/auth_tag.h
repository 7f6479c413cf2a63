/* The `remote_key` setting, and the tags that are made with it. docs/internals/formats.md has the
 * bytes. */
#ifndef HK_STORE_SHARED_AUTH_TAG_H
#define HK_STORE_SHARED_AUTH_TAG_H

#include "store/shared/server.h"

/* A secret, so wipe it when done. `{0}` has no key: it tags with zeros and accepts any tag. */
typedef struct hk_auth_key {
  bool has_key;
  unsigned char key[32];
} hk_auth_key;

/* `setting` is 64 hex digits, or the path of a file that holds them. No message quotes it, as a
 * mistyped key looks like a path. A bad key or file is HK_ERROR_INVALID. */
hk_status hk_auth_key_read(const char *setting, hk_auth_key *out);

/* Appends a value: the tag, and then the entry. */
void hk_auth_wrap(const hk_auth_key *secret, const hk_key *key, const void *entry, size_t size,
                  hk_text *out);
/* Checks the tag of `value` and removes it, which leaves the entry. A wrong tag is
 * HK_ERROR_INVALID. */
hk_status hk_auth_unwrap(const hk_auth_key *secret, const hk_key *key, hk_text *value);

#endif
