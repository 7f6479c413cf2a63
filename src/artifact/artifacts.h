/* The artifact cache: compiled code in memory, which all modules on devices of one kind share. */
#ifndef HK_ARTIFACT_ARTIFACTS_H
#define HK_ARTIFACT_ARTIFACTS_H

#include "artifact/tiers.h"
#include "base/containers.h"
#include "sync/lock.h"

/* Guarded by the lock. It is part of the cache state, which is never freed. */
typedef struct hk_artifacts {
  hk_tiers tiers; /* open until the artifact cache is closed and has no users */
  size_t users;
  bool closed;
  uint64_t refreshes; /* a refresh outdates the artifacts whose inputs are not all known */

  hk_table table;
  hk_list idle; /* those without a reference, least recently used first */
  size_t idle_count, idle_bytes, max_idle;
  hk_counters *counters;
} hk_artifacts;

typedef struct hk_artifact {
  hk_digest key;
  hk_artifacts *artifacts;
  hk_build build; /* immutable once the flight has ended, as are `origin` and `discovered` */
  hk_origin origin;
  hk_discovered discovered;
  bool is_packed; /* `build.code.data` cannot be read until hk_artifact_unpack */
  bool listed;    /* it is in the table */
  hk_flight flight;
  size_t references;
  hk_list idle;
} hk_artifact;

/* Call it after opening `artifacts->tiers.stores`. */
void hk_artifacts_init(hk_artifacts *artifacts, const hk_settings *settings, hk_counters *counters);

/* Frees the idle artifacts, and from now on frees each other artifact when its last reference goes.
 */
void hk_artifacts_close(hk_artifacts *artifacts);
/* Gives a reference to the artifact for the job's files as they are now. Threads that ask for the
 * same artifact share one flight and its result. `rejected` is NULL, or a stored artifact that
 * would not load, which is then built again and replaced. */
hk_status hk_artifacts_get(hk_artifacts *artifacts, const hk_job *job, hk_artifact *rejected,
                           hk_artifact **out);

/* Gives a build from the tiers, and keeps nothing in memory. The caller frees `out` even on
 * failure. */
hk_status hk_artifacts_obtain_own(hk_artifacts *artifacts, const hk_job *job, bool rebuild,
                                  hk_build *out);

hk_artifact *hk_artifact_retain(hk_artifact *artifact);
void hk_artifact_release(hk_artifact *artifact);
/* Takes the artifact out of the table, so that nobody else finds it. The caller holds a reference.
 */
void hk_artifact_unlist(hk_artifact *artifact);

/* ---- Code from a caller's generator, in two steps. What the generator makes is itself an
 * artifact, keyed on the caller's key and the generator's identity, so it has flights, claims and
 * every tier like any other. It is then compiled as if the caller had written it, so its headers
 * are tracked like any others. */

/* As hk_artifacts_get, for a job whose snapshot has a generator. `out_output` is a reference to the
 * generator's output. Both outputs are NULL on failure. */
hk_status hk_generator_get(hk_artifacts *artifacts, const hk_job *job, hk_artifact *rejected,
                           hk_artifact **out_output, hk_artifact **out);

/* In an output's build, `code` is the code, `log` names its format, and this is the metadata. */
static inline const hk_text *hk_generator_metadata(const hk_artifact *output) {
  return &output->build.generated;
}

/* ---- Squeezing the runs of zeros out of an artifact's code while no module has it loaded. Most of
 * a small shared object is padding, and an autotuner leaves thousands behind.  */

/* Nobody may be reading the code. It stays as it is if memory runs out. */
void hk_artifact_pack(hk_artifact *artifact);
/* Makes `build.code` readable, as it then stays while the caller holds its reference. */
hk_status hk_artifact_unpack(hk_artifact *artifact);

#endif
