#include "key/keyed_request.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "sync/lock.h"

/* Stored entries are found by these two digests, so what goes into them is part of the format. */

/* Raise it when a release finds that earlier keys missed an input, so that their entries miss. It
 * is not in the request, by which a bundle serves a machine that has no compiler. */
#define KEY_REVISION 1

static hk_digest digest_request(const hk_keyed_request *keyed, const char *entry) {
  const hk_job *job = &keyed->job;
  hk_digest source =
      entry ? hk_snapshot_digest_for(job->snapshot, entry, job->declared) : job->snapshot->digest;
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_string(&hasher, job->backend->name);
  hk_hasher_string(&hasher, job->device->form);
  hk_hasher_bytes(&hasher, &source, sizeof source);
  hk_hasher_number(&hasher, job->snapshot->depends.count);
  hk_hasher_strings(&hasher, hk_strings_view(&keyed->inputs.recipe), keyed->inputs.recipe.count);
  return hk_hasher_end(&hasher);
}

static hk_digest digest_variant(hk_probe_results *probes, const hk_keyed_request *keyed) {
  const hk_inputs *inputs = &keyed->inputs;
  hk_hasher hasher;
  hk_probe_results_hash(probes, (uint64_t)KEY_REVISION << 32 | keyed->job.backend->revision,
                        &inputs->toolchain, &hasher);
  hk_hasher_bytes(&hasher, &keyed->scan.digest, sizeof(hk_digest));
  if (inputs->embeds_paths) {
    char working[PATH_MAX];
    hk_hasher_string(&hasher, keyed->request.name);
    hk_includes_hash_paths(&keyed->scan, &hasher);
    hk_hasher_string(&hasher, keyed->request.directory);
    hk_hasher_string(&hasher, getcwd(working, sizeof working));
  }
  return hk_hasher_end(&hasher);
}

hk_status hk_keyed_make(hk_probe_results *probes, hk_files *files, const hk_job *job,
                        hk_keyed_request *out) {
  HK_ASSERT_UNLOCKED();
  const hk_snapshot *snapshot = job->snapshot;
  *out = (hk_keyed_request){
      .job = *job,
      .request = {.text = snapshot->text.data,
                  .size = snapshot->text.size,
                  .name = snapshot->name,
                  .directory = snapshot->directory,
                  .entries = (const char *const *)snapshot->entries,
                  .entry_count = snapshot->entry_count,
                  .format = snapshot->format,
                  .declared = snapshot->format && snapshot->entry_count ? snapshot->declared : NULL,
                  .headers = snapshot->headers.items,
                  .header_count = snapshot->headers.count,
                  .links = snapshot->links.items,
                  .link_count = snapshot->links.count,
                  .compiler = snapshot->compiler}};
  hk_file_note_init(&out->reader, files, probes->notes, snapshot, &out->inputs);
  if (job->entry) {
    out->request.entries = &out->job.entry;
    out->request.entry_count = 1;
    out->request.declared = snapshot->format ? job->declared : NULL;
  }
  hk_status status = hk_options_flags(job->options, &out->request.flags, &out->request.flag_count);
  if (!status)
    status = hk_request_check(job->backend, &out->request);
  if (!status)
    status = hk_options_check(&out->request);
  if (!status)
    status = HK_UNLOCKED(job->backend)
                 ->list_inputs(job->device, &out->request, &probes->toolchains, &out->inputs);
  if (!status)
    status = hk_inputs_status(&out->inputs);
  if (!status)
    status = hk_includes_scan(&out->reader, &out->inputs, snapshot, job->lists_looks, &out->scan);
  if (!status)
    out->key = (hk_key){digest_request(out, job->entry), digest_variant(probes, out)};
  return status;
}

hk_key hk_keyed_wanted_key(const hk_keyed_request *keyed) {
  return (hk_key){digest_request(keyed, keyed->job.wanted), keyed->key.variant};
}

void hk_keyed_free(hk_keyed_request *keyed) {
  hk_inputs_free(&keyed->inputs);
  hk_includes_free(&keyed->scan);
  hk_file_note_free(&keyed->reader);
  hk_discovered_free(&keyed->discovered);
  free(keyed->dependencies);
}

hk_status hk_keyed_take_discovered(hk_keyed_request *keyed, hk_discovered *discovered) {
  size_t scanned = keyed->scan.count;
  hk_dependency *all = discovered->count ? calloc(scanned + discovered->count, sizeof *all) : NULL;
  if (discovered->count && !all)
    return hk_fail_memory();
  for (size_t i = 0; all && i < scanned + discovered->count; i++)
    all[i] = i < scanned ? keyed->scan.dependencies[i] : discovered->items[i - scanned];
  hk_discovered_free(&keyed->discovered);
  free(keyed->dependencies);
  keyed->discovered = *discovered;
  keyed->dependencies = all;
  *discovered = (hk_discovered){0};
  return HK_OK;
}

bool hk_keyed_check_discovered(hk_keyed_request *keyed, const hk_dependency *items, size_t count,
                               const hk_digest *state) {
  hk_failure *before = hk_failure_capture();
  hk_discovered now;
  hk_status status = hk_discovered_resolve(keyed, items, count, false, &now);
  if (!status)
    status = hk_keyed_take_discovered(keyed, &now);
  hk_discovered_free(&now);
  hk_failure_restore(before);
  return !status && hk_digest_equal(&keyed->discovered.state, state);
}
