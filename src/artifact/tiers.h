/* Where an artifact comes from when it is not in memory: one of the stores, or the compiler.
 * Trouble with a store is a miss, a counter and a notice, and never a failure. Call everything here
 * without the lock. */
#ifndef HK_ARTIFACT_TIERS_H
#define HK_ARTIFACT_TIERS_H

#include "artifact/history.h"
#include "store/stores.h"

typedef struct hk_tiers {
  hk_stores stores; /* opened before hk_tiers_init, and closed by hk_tiers_close */
  hk_probe_results probes;
  hk_files files;
  hk_history history;
  hk_counters *counters;
} hk_tiers;

typedef enum hk_origin {
  HK_ORIGIN_STORE,
  HK_ORIGIN_COMPILER,
  HK_ORIGIN_UNSURE /* the compiler, but from inputs that may not be those of the key */
} hk_origin;

void hk_tiers_init(hk_tiers *tiers, hk_counters *counters);
/* Closes the stores, and frees the caches and the history. Nobody may be using them. */
void hk_tiers_close(hk_tiers *tiers);

/* `rebuild` ignores what is stored, and replaces it. The keyed request is left with the discovered
 * inputs of `out`. The caller frees `out` even on failure. */
hk_status hk_tiers_obtain(hk_tiers *tiers, hk_keyed_request *keyed, bool rebuild, hk_build *out,
                          hk_origin *out_origin);

/* ---- For the other files of this folder ---- */

/* tiers.c: reads and decodes one entry. Trouble is counted, unless `quiet` says that an earlier
 * read has done so. */
bool hk_tiers_read(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                   const hk_key *key, bool quiet, hk_cache_entry *out);
/* Whether the entry's discovered inputs are unchanged. It leaves their present state in `keyed`. */
bool hk_tiers_check_discovered(hk_keyed_request *keyed, const hk_cache_entry *entry);
/* Moves the entry's build to `out`, frees the rest, and counts a hit in `store`. */
void hk_tiers_take_hit(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                       hk_cache_entry *entry, hk_build *out);

/* compile.c: counts and explains the miss, and runs the compiler once. */
hk_status hk_tiers_compile(hk_tiers *tiers, const hk_keyed_request *keyed, hk_build *out);
/* The same, and then confirms that the compiler read the inputs that the key describes. */
hk_status hk_tiers_compile_and_confirm(hk_tiers *tiers, hk_keyed_request *keyed, hk_build *out,
                                       hk_origin *out_origin);
/* Runs the backend's compile, and neither counts nor explains it. */
hk_status hk_tiers_run_backend(hk_tiers *tiers, const hk_keyed_request *keyed, hk_build *out);

/* bundle_match.c: hk_tiers_obtain on a machine that has no compiler. */
hk_status hk_tiers_obtain_without_compiler(hk_tiers *tiers, hk_keyed_request *keyed, bool rebuild,
                                           hk_build *out, hk_origin *out_origin);

#endif
