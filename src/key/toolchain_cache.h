/* The toolchain cache keeps the results of probes, in memory and in the cache directory.
 * backends/common/inputs.h describes its operations. */
#ifndef HK_KEY_TOOLCHAIN_CACHE_H
#define HK_KEY_TOOLCHAIN_CACHE_H

#include "backends/common/inputs.h"
#include "key/files.h"
#include "sync/table.h"

/* A note is the result of one probe or of reading some headers, kept in a store for later
 * processes. `{0}` keeps none. */
typedef struct hk_notes {
  hk_status (*read)(void *owner, const hk_digest *name, hk_text *out, bool *out_found);
  hk_status (*write)(void *owner, const hk_digest *name, const void *bytes, size_t size);
  void *owner;
} hk_notes;

/* The name includes the host's, because stamps differ between machines that share a directory. */
hk_digest hk_note_name(const hk_digest *question);

typedef struct hk_hashed_identity {
  uint64_t revision;
  hk_strings lines;
  unsigned char hasher[sizeof(hk_hasher)]; /* as bytes, which need no alignment */
} hk_hashed_identity;

typedef struct hk_probe_results {
  hk_toolchain_cache toolchains; /* what backends are given */
  hk_table answers;              /* by the digest of their question; guarded by the lock */
  hk_notes notes;
  hk_files *files;         /* the cache's file digests, and its counters */
  hk_hashed_identity last; /* guarded by the lock */
} hk_probe_results;

void hk_probe_results_init(hk_probe_results *probes, bool persistent, hk_notes notes,
                           hk_files *files);
void hk_probe_results_clear(hk_probe_results *probes);
/* Begins `out` with the revision and a toolchain's identity. Most keys begin as the last one did,
 * and then nothing is hashed. */
void hk_probe_results_hash(hk_probe_results *probes, uint64_t revision, const hk_strings *identity,
                           hk_hasher *out);

#endif
