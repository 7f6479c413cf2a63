/* An entry is one stored compile: the build, with everything that it was made from. Its bytes are
 * the same in every store; docs/internals/formats.md gives the layout. */
#ifndef HK_STORE_ENTRY_H
#define HK_STORE_ENTRY_H

#include "backends/backend.h"
#include "key/key.h"

/* `{0}` is an empty one. Everything in it is owned. */
typedef struct hk_cache_entry {
  hk_key key;
  char *backend, *form, *architecture;
  char *name; /* the source's */
  hk_text source;
  hk_strings flags, toolchain;
  hk_strings entries;       /* the entry points that its key names; none for a listing */
  hk_strings system_places; /* where the toolchain keeps its headers */
  hk_dependency *dependencies;
  size_t dependency_count;
  /* A digest of the state of the discovered inputs, which come last among the dependencies. */
  hk_digest discovered_state;
  hk_build build; /* it has `names` only if it is a listing */
} hk_cache_entry;

/* The name of each of the build's signatures. */
static inline const hk_strings *hk_cache_entry_names(const hk_cache_entry *entry) {
  return entry->build.is_listing ? &entry->build.names : &entry->entries;
}

/* The kernels that the entry was stored for: those that its key names, or else all. */
static inline const hk_strings *hk_cache_entry_kernels(const hk_cache_entry *entry) {
  return entry->entries.count ? &entry->entries : hk_cache_entry_names(entry);
}

static inline bool hk_cache_entry_has_discovered(const hk_cache_entry *entry) {
  size_t count = entry->dependency_count;
  return count && entry->dependencies[count - 1].how >= HK_INCLUSION_ANYWHERE;
}

struct hk_keyed_request;

/* The request as an entry, with no system places and no build. It borrows all of its memory, so do
 * not free it. */
hk_cache_entry hk_cache_entry_of(const struct hk_keyed_request *keyed);

/* Appends the entry to `out`. HK_ERROR_LIMIT past HK_MAX_ENTRY_BYTES. */
hk_status hk_cache_entry_encode(const hk_cache_entry *entry, hk_text *out);

/* Checks everything, the checksum first, and then that the entry holds `expected` (unless that is
 * NULL). Damage is HK_ERROR_IO, with a message that says what is wrong. An entry that is whole but
 * in a later format is HK_ERROR_UNAVAILABLE. On failure there is nothing to free. */
hk_status hk_cache_entry_decode(const void *bytes, size_t size, const hk_key *expected,
                                hk_cache_entry *out);
/* Makes the same checks, but leaves `source`, `flags`, `toolchain` and `system_places` empty. That
 * saves about 5% of the instructions of a disk hit. */
hk_status hk_cache_entry_decode_brief(const void *bytes, size_t size, const hk_key *expected,
                                      hk_cache_entry *out);

void hk_cache_entry_free(hk_cache_entry *entry);

/* ---- Entries from which `hkcache bundle` has stripped the source and the builder's paths ---- */

#define HK_OMITTED "(omitted) "

/* The text that a stripped entry holds in place of a string: HK_OMITTED and the string's digest. */
typedef struct hk_stand_in {
  char text[sizeof HK_OMITTED + sizeof(hk_digest_text)];
} hk_stand_in;

hk_stand_in hk_stand_in_for(hk_digest digest);
hk_stand_in hk_stand_in_for_path(const char *path);

bool hk_cache_entry_is_stripped(const hk_cache_entry *entry);
/* Whether the dependency has this name. A stripped entry holds only the digest of a name that is
 * an absolute path, and no search finds a file by that. */
bool hk_dependency_is_named(const hk_dependency *dependency, const char *name);

/* ---- What the encoder and the decoder agree on ---- */

#define HK_ENTRY_MAGIC "HKCENTRY"
/* Stored in place of the length of a string that is NULL. */
#define HK_NO_STRING UINT32_MAX
/* A reader skips an unknown section whose tag has this bit, and refuses the entry for any other. */
#define HK_SECTION_SKIPPABLE UINT32_C(0x80000000)

/* These numbers are stored. Sections come in this order. */
typedef enum hk_section_tag {
  HK_SECTION_NAMES = 1,
  HK_SECTION_SOURCE = 2,
  HK_SECTION_FLAGS = 3,
  HK_SECTION_ENTRIES = 4,
  HK_SECTION_TOOLCHAIN = 5,
  HK_SECTION_SYSTEM_PLACES = 6,
  HK_SECTION_DEPENDENCIES = 7,
  HK_SECTION_SIGNATURES = 8,
  HK_SECTION_GENERATED = 9,
  HK_SECTION_LOG = 10,
  HK_SECTION_CODE = 11,
  /* An entry has each of the rest only if it needs it. */
  HK_SECTION_DISCOVERED_STATE = 12,
  HK_SECTION_LAYOUTS = 13,
  HK_SECTION_LISTING = 14,
  HK_SECTION_LAST = HK_SECTION_LISTING
} hk_section_tag;

/* What is wrong with the entry, or NULL. The encoder checks this too, so nothing is stored that
 * would later be taken for damage. */
const char *hk_cache_entry_flaw(const hk_cache_entry *entry);

#endif
