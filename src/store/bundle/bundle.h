/* A bundle: entries in one relocatable, read-only file. docs/internals/formats.md gives the layout.
 */
#ifndef HK_STORE_BUNDLE_BUNDLE_H
#define HK_STORE_BUNDLE_BUNDLE_H

#include "base/settings.h"
#include "store/store.h"
#include "store/wire.h"

/* Checks the header and the index; entries are checked by whoever decodes them. Damage is
 * HK_ERROR_IO, and a later format HK_ERROR_UNAVAILABLE. `list` goes in the order of the keys. */
hk_status hk_bundle_open(const char *path, hk_store **out);
/* The same for a bundle whose code will run. It refuses one that other users could have written,
 * unless the settings allow that. */
hk_status hk_bundle_open_trusted(const hk_settings *settings, const char *path, hk_store **out);

/* Fails with HK_ERROR_IO if another user could have chosen the code in the bundle, which is open as
 * `fd`. docs/internals/formats.md gives the rules. */
hk_status hk_bundle_check_trust(int fd, const char *path);

/* ---- The format, which the command's writer shares ---- */

#define HK_BUNDLE_MAGIC "HKBUNDLE"

/* Offsets in the header, which is a frame. */
enum {
  HK_BUNDLE_COUNT = HK_FRAME_HEAD,
  HK_BUNDLE_INDEX_OFFSET = HK_BUNDLE_COUNT + 4,
  HK_BUNDLE_INDEX_CHECKSUM = HK_BUNDLE_INDEX_OFFSET + 8,
  HK_BUNDLE_HEADER_BYTES = HK_BUNDLE_INDEX_CHECKSUM + 2 * sizeof(hk_checksum)
};

/* This bounds the index, which is held in memory. */
enum { HK_BUNDLE_MAX_ENTRIES = 1 << 22 };

/* One row of the index, as it is stored. */
typedef struct hk_bundle_row {
  hk_key key;
  unsigned char offset[8], size[8];
} hk_bundle_row;

_Static_assert(HK_BUNDLE_HEADER_BYTES == 56 && sizeof(hk_bundle_row) == 80, "these are stored");

#endif
