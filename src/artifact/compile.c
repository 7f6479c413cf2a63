/* The last tier: running the compiler, and confirming that its result may be stored. */
#include "artifact/tiers.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "key/forecast.h"
#include "observe/miss_info.h"
#include "sync/lock.h"

static void explain_compile(hk_tiers *tiers, const hk_keyed_request *keyed) {
  if (hk_keyed_untracked(keyed) && tiers->stores.first) {
    hk_miss_explain(HK_TIER_COMPILER, HK_REASON_UNTRACKED, hk_keyed_untracked(keyed));
    return;
  }
  hk_history_learn(&tiers->history, keyed, tiers->stores.first);
  hk_history_explain(&tiers->history, keyed, HK_TIER_COMPILER);
}

/* Whether some store takes part in compiles, as all but a bundle do. */
static bool shares_results(const hk_tiers *tiers) {
  for (const hk_store *store = tiers->stores.first; store; store = store->next)
    if (store->operations->write || store->operations->claim)
      return true;
  return false;
}

static hk_status call_backend(const hk_keyed_request *keyed, const hk_request *request,
                              hk_build *out) {
  if (!(out->signatures = calloc(request->entry_count + 1, sizeof *out->signatures)))
    return hk_fail_memory();
  out->signature_count = request->entry_count;
  hk_status status = HK_UNLOCKED(keyed->job.backend)->compile(keyed->job.device, request, out);
  if (status || out->is_listing)
    return status;
  out->is_listing = !request->entry_count; /* a generator's output has no kernels to list */
  for (size_t i = 0; i < request->entry_count; i++)
    hk_strings_add(&out->names, request->entries[i]);
  return out->names.failed ? hk_fail_memory() : HK_OK;
}

hk_status hk_tiers_run_backend(hk_tiers *tiers, const hk_keyed_request *keyed, hk_build *out) {
  hk_stopwatch watch = hk_work_begin(HK_WORK_COMPILE);
  hk_request request = keyed->request;
  request.inputs = &keyed->inputs;
  request.is_stored = shares_results(tiers) && !hk_keyed_untracked(keyed);
  hk_forecast forecast = {0};
  if (keyed->job.device->takes_forecasts && !request.is_stored &&
      hk_keyed_forecast(&tiers->probes, &tiers->files, keyed, &forecast))
    request.forecast = &forecast;
  if (keyed->job.prefers_listing)
    request.entry_count = 0;
  hk_status status = call_backend(keyed, &request, out);
  if (!status && keyed->job.prefers_listing &&
      hk_build_position(out, request.entries[0]) == out->signature_count) {
    hk_build_free(out);
    request.entry_count = 1;
    status = call_backend(keyed, &request, out);
  }
  hk_access_log_free(&forecast.accesses);
  hk_work_end(watch);
  return status;
}

static hk_status begin_compile(hk_tiers *tiers, const hk_keyed_request *keyed) {
  hk_status status = keyed->job.may_compile ? keyed->job.may_compile(keyed->job.user) : HK_OK;
  explain_compile(tiers, keyed);
  if (status)
    hk_miss_refuse();
  else
    hk_counters_add(tiers->counters,
                    keyed->job.snapshot->generate ? HK_STAT_GENERATED : HK_STAT_COMPILES, 1);
  return status;
}

hk_status hk_tiers_compile(hk_tiers *tiers, const hk_keyed_request *keyed, hk_build *out) {
  hk_status status = begin_compile(tiers, keyed);
  return status ? status : hk_tiers_run_backend(tiers, keyed, out);
}

static bool has_same_kernels(const hk_backend *backend, const hk_text *a, const hk_text *b) {
  hk_digest first, second;
  if (backend->digest_kernels && HK_UNLOCKED(backend)->digest_kernels(a, &first) &&
      HK_UNLOCKED(backend)->digest_kernels(b, &second))
    return hk_digest_equal(&first, &second);
  return a->size == b->size && memcmp(hk_text_string(a), hk_text_string(b), a->size) == 0;
}

/* Whether the source gives the same code when the compiler cannot know any path. */
static bool is_same_without_paths(const hk_keyed_request *keyed, const hk_build *build) {
  hk_failure *before = hk_failure_capture();
  hk_stopwatch watch = hk_work_begin(HK_WORK_COMPILE);
  hk_request request = keyed->request;
  hk_strings flags = {0};
  for (size_t i = 0; i < request.flag_count; i++)
    hk_strings_add(&flags, request.flags[i]);
  for (const char *const *flag = keyed->job.backend->path_hiding_flags; *flag; flag++)
    hk_strings_add(&flags, *flag);
  request.flags = hk_strings_view(&flags);
  request.flag_count = flags.count;
  request.inputs = &keyed->inputs;
  request.is_stored = request.hides_paths = true;
  if (build->is_listing)
    request.entry_count = 0;
  hk_build other = {0};
  bool is_same = !flags.failed && !call_backend(keyed, &request, &other) &&
                 other.accesses.is_complete &&
                 has_same_kernels(keyed->job.backend, &build->code, &other.code);
  hk_build_free(&other);
  hk_strings_free(&flags);
  hk_work_end(watch);
  hk_failure_restore(before);
  return is_same;
}

/* Only a stored build is worth a second compile, which may free it from its paths. */
static hk_path_use find_path_use(const hk_keyed_request *keyed, const hk_build *build,
                                 bool stores) {
  if (keyed->job.snapshot->generate || keyed->inputs.embeds_paths || hk_keyed_untracked(keyed) ||
      build->untracked)
    return HK_PATHS_UNMENTIONED; /* there is no text, or the paths make no difference to the key */
  hk_path_use use = hk_path_use_find(&keyed->request, &keyed->inputs, &build->accesses);
  return use == HK_PATHS_USED && stores && is_same_without_paths(keyed, build) ? HK_PATHS_MENTIONED
                                                                               : use;
}

/* A header that was written a moment ago could be edited and restored under the same stamp, so a
 * compile whose result is to be stored waits until an edit would change the stamp. A discovered
 * input is known only after the compile. If one was that new, the compiler runs once more. */
hk_status hk_tiers_compile_and_confirm(hk_tiers *tiers, hk_keyed_request *keyed, hk_build *out,
                                       hk_origin *out_origin) {
  bool stores = shares_results(tiers) && !hk_keyed_untracked(keyed);
  hk_sleep_ns(stores ? keyed->scan.wait : 0);
  hk_status status = begin_compile(tiers, keyed), unconfirmed = HK_OK;
  for (bool is_first = true; !status; is_first = false) {
    int64_t started = hk_stamp_clock(), wait = 0;
    if (!(status = hk_tiers_run_backend(tiers, keyed, out)))
      unconfirmed = hk_keyed_confirm(&tiers->probes, &tiers->files, keyed, out,
                                     find_path_use(keyed, out, stores), started, &wait);
    if (!stores || !wait || !is_first)
      break;
    hk_build_free(out);
    hk_sleep_ns(started + wait - hk_stamp_clock());
  }
  hk_access_log_free(&out->accesses);
  if (!status && unconfirmed)
    hk_notice_error(tiers->counters, HK_STAT_UNTRACKED, "'%s' cannot be stored",
                    keyed->request.name);
  *out_origin = unconfirmed ? HK_ORIGIN_UNSURE : HK_ORIGIN_COMPILER;
  return status;
}
