/* A keyed request is a request with all that its result depends on, and the key that follows from
 * that. Making one runs no compile, so the key is known before any tier is asked. */
#ifndef HK_KEY_KEYED_REQUEST_H
#define HK_KEY_KEYED_REQUEST_H

#include "key/discovered.h"
#include "key/includes.h"
#include "key/path_use.h"
#include "source/options.h"

/* What is to be compiled, and for what. */
typedef struct hk_job {
  const hk_backend *backend;
  hk_device *device;
  const hk_snapshot *snapshot;
  const hk_options *options;
  /* The next two are for a snapshot with no entry points. `entry` is NULL, or the one entry point
   * to compile in place of a listing. `wanted` is NULL, or the kernel for which a listing is
   * wanted. */
  const char *entry, *wanted;
  const hk_declaration *declared; /* NULL, or that of `entry` */
  /* With one entry point: compile a listing if that has the entry point, to serve programs too. */
  bool prefers_listing;
  bool only_reads;  /* if no store has it, the build stays empty, and nothing is claimed */
  bool is_attended; /* see claim_attended in store/store.h */
  /* NULL, or called before the compiler runs. If it fails, so does the job. */
  hk_status (*may_compile)(void *user);
  void *user;
  hk_target *target; /* only to show to a generator */
  bool lists_looks;  /* as in hk_includes_scan */
} hk_job;

typedef struct hk_keyed_request {
  hk_job job;
  hk_request request;
  hk_inputs inputs;
  hk_includes scan;
  hk_file_note reader; /* it points to `inputs`, so a keyed request must not move */
  hk_key key;

  /* The current state of the discovered inputs of the entry or build that was last checked against
   * this request. */
  hk_discovered discovered;
  hk_dependency *dependencies; /* NULL, or the scan's and then the discovered ones; borrowed */
} hk_keyed_request;

/* The caller frees `out` even on failure. */
hk_status hk_keyed_make(hk_probe_results *probes, hk_files *files, const hk_job *job,
                        hk_keyed_request *out);
void hk_keyed_free(hk_keyed_request *keyed);
/* The key of the same request for the one entry point `job.wanted`. */
hk_key hk_keyed_wanted_key(const hk_keyed_request *keyed);
/* Takes over `discovered`, and leaves it empty. */
hk_status hk_keyed_take_discovered(hk_keyed_request *keyed, hk_discovered *discovered);
/* Resolves the discovered inputs among an entry's dependencies, `items`, into `keyed`. It returns
 * whether they are still in the entry's `state`. A failure counts as a mismatch, and is not
 * recorded. */
bool hk_keyed_check_discovered(hk_keyed_request *keyed, const hk_dependency *items, size_t count,
                               const hk_digest *state);

/* Why the key may not cover all that the result depends on, or NULL. */
static inline const char *hk_keyed_untracked(const hk_keyed_request *keyed) {
  return keyed->inputs.untracked ? keyed->inputs.untracked : keyed->scan.untracked;
}

static inline bool hk_keyed_has_compiler(const hk_keyed_request *keyed) {
  return keyed->inputs.toolchain.count > 0 || keyed->inputs.untracked;
}

/* ---- After a compile ---- */

/* Compares the build's access log with the keyed request, and adds the inputs that the scan did not
 * foresee. It fails, with the reason, if the inputs are not all known or have changed since
 * `started`, a time of hk_stamp_clock. If a discovered input's stamp was merely not settled yet,
 * `out_wait` is how many nanoseconds after `started` a compile would have been safe. */
hk_status hk_keyed_confirm(hk_probe_results *probes, hk_files *files, hk_keyed_request *keyed,
                           const hk_build *build, hk_path_use path_use, int64_t started,
                           int64_t *out_wait);

#endif
