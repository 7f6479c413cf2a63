#include "compile/tiers.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "compile/replay.h"
#include "observe/inquiry.h"
#include "observe/notice.h"
#include "store/remote/remote.h"

static bool has_stores(const hk_tiers *tiers) {
  return tiers->directory || tiers->bundle_count || tiers->remote;
}

void hk_tiers_init(hk_tiers *tiers, hk_counters *counters) {
  tiers->counters = counters;
  hk_probes_init(&tiers->probes, has_stores(tiers), tiers->directory, counters);
  hk_files_init(&tiers->files, counters);
  hk_history_init(&tiers->history);
}

void hk_tiers_close(hk_tiers *tiers) {
  hk_probes_clear(&tiers->probes);
  hk_files_clear(&tiers->files);
  hk_history_clear(&tiers->history);
  if (tiers->directory)
    tiers->directory->operations->close(tiers->directory);
  for (size_t i = 0; i < tiers->bundle_count; i++)
    tiers->bundles[i]->operations->close(tiers->bundles[i]);
  free(tiers->bundles);
  if (tiers->remote)
    tiers->remote->operations->close(tiers->remote);
  *tiers = (hk_tiers){0};
}

/* ---- Reading ---- */

static bool has_same_entries(const hk_record *record, const hk_request *request) {
  if (record->entries.count != request->entry_count)
    return false;
  for (size_t i = 0; i < request->entry_count; i++)
    if (strcmp(record->entries.items[i], request->entries[i]) != 0)
      return false;
  return true;
}

/* With `quiet`, trouble is not counted: it was a moment ago, on the first look. */
static void pass_over(hk_tiers *tiers, hk_store *store, const hk_plan *plan, hk_stat trouble,
                      bool quiet) {
  if (trouble == HK_STAT_DAMAGED)
    hk_inquiry_suspect(hk_last_error());
  if (!quiet)
    hk_notice_error(tiers->counters, trouble, "cannot use the entry for '%s' in '%s'",
                    plan->request.name, store->name);
}

static bool decode(hk_tiers *tiers, hk_store *store, const hk_plan *plan, const hk_store_key *key,
                   const hk_text *bytes, bool quiet, hk_record *out) {
  /* With a compiler the key is exact, and says all that matters of the build's origin. */
  hk_status status = hk_plan_has_compiler(plan)
                         ? hk_record_decode_brief(bytes->data, bytes->size, key, out)
                         : hk_record_decode(bytes->data, bytes->size, key, out);
  if (!status && !has_same_entries(out, &plan->request)) {
    hk_record_free(out);
    status = hk_fail(HK_ERROR_IO, "the entry holds other kernels than its key says");
  }
  if (status)
    pass_over(tiers, store, plan, status == HK_ERROR_IO ? HK_STAT_DAMAGED : HK_STAT_STORE_ERRORS,
              quiet);
  return !status;
}

static bool read_record(hk_tiers *tiers, hk_store *store, const hk_plan *plan,
                        const hk_store_key *key, bool quiet, hk_record *out) {
  hk_text bytes = {0};
  bool found = false;
  hk_status status = store->operations->read(store, key, &bytes, &found);
  if (status)
    pass_over(tiers, store, plan, HK_STAT_STORE_ERRORS, quiet);
  found = !status && found && decode(tiers, store, plan, key, &bytes, quiet, out);
  hk_text_free(&bytes);
  return found;
}

static void take_build(hk_tiers *tiers, hk_store *store, const hk_plan *plan, hk_record *record,
                       hk_build *out) {
  *out = record->build;
  record->build = (hk_build){0};
  hk_record_free(record);
  hk_tier tier = store == tiers->directory ? HK_TIER_DISK
                 : store == tiers->remote  ? HK_TIER_REMOTE
                                           : HK_TIER_BUNDLE;
  hk_counters_add(tiers->counters, tier == HK_TIER_REMOTE ? HK_STAT_REMOTE_HITS : HK_STAT_DISK_HITS,
                  1);
  if (tier == HK_TIER_BUNDLE)
    hk_counters_add(tiers->counters, HK_STAT_BUNDLE_HITS, 1);
  hk_history_explain(&tiers->history, plan, tier);
}

static bool fetch(hk_tiers *tiers, hk_store *store, const hk_plan *plan, bool quiet,
                  hk_build *out) {
  hk_record record;
  if (!store || !read_record(tiers, store, plan, &plan->key, quiet, &record))
    return false;
  take_build(tiers, store, plan, &record, out);
  return true;
}

static bool fetch_exact(hk_tiers *tiers, const hk_plan *plan, hk_build *out) {
  bool found = fetch(tiers, tiers->directory, plan, false, out);
  for (size_t i = 0; i < tiers->bundle_count && !found; i++)
    found = fetch(tiers, tiers->bundles[i], plan, false, out);
  return found;
}

/* ---- The server ---- */

static void keep_on_disk(hk_tiers *tiers, const hk_plan *plan, const hk_text *entry) {
  hk_store *directory = tiers->directory;
  if (!directory)
    return;
  if (directory->operations->write(directory, &plan->key, entry->data, entry->size))
    hk_notice_error(tiers->counters, HK_STAT_STORE_ERRORS, "cannot store '%s' in '%s'",
                    plan->request.name, directory->name);
  else
    hk_counters_add(tiers->counters, HK_STAT_DISK_WRITES, 1);
}

static bool download(hk_tiers *tiers, const hk_plan *plan, bool quiet, hk_build *out) {
  hk_store *remote = tiers->remote;
  hk_text bytes = {0};
  hk_record record;
  bool found = false;
  hk_status status = remote->operations->read(remote, &plan->key, &bytes, &found);
  if (status == HK_ERROR_INVALID || status == HK_ERROR_LIMIT)
    pass_over(tiers, remote, plan,
              status == HK_ERROR_LIMIT ? HK_STAT_REMOTE_ERRORS : HK_STAT_DAMAGED, quiet);
  else if (status)
    hk_remote_note(remote, status, "read from");
  found = found && decode(tiers, remote, plan, &plan->key, &bytes, quiet, &record);
  if (found) {
    take_build(tiers, remote, plan, &record, out);
    keep_on_disk(tiers, plan, &bytes);
  }
  hk_text_free(&bytes);
  return found;
}

/* False means that it is for this thread to compile. */
static bool download_in_turn(hk_tiers *tiers, const hk_plan *plan, hk_turn *turn, hk_build *out) {
  bool found = download(tiers, plan, false, out);
  while (!found && hk_remote_await(tiers->remote, &plan->key, turn))
    found = download(tiers, plan, true, out);
  return found;
}

/* ---- Bundles, where there is no compiler ---- */

typedef struct choice {
  hk_tiers *tiers;
  const hk_plan *plan;
  hk_store *store;
  hk_record best;
  bool found;
  hk_text refusal; /* why the last candidate was passed over */
} choice;

static hk_status consider(void *user, const hk_store_key *key) {
  choice *c = user;
  hk_record record;
  if (!read_record(c->tiers, c->store, c->plan, key, false, &record))
    return HK_OK;
  const char *differing;
  hk_status status = hk_replay(&c->tiers->files, c->plan, &record, &differing);
  if (!status && differing) {
    hk_text_truncate(&c->refusal, 0);
    hk_text_printf(&c->refusal, "'%s' has it only for another version of '%s'", c->store->name,
                   differing);
  } else if (!status && !c->found) {
    c->best = record;
    c->found = true;
    return HK_OK;
  } else if (!status && !hk_replay_same_inputs(&c->best, &record)) {
    status = hk_fail(HK_ERROR_INVALID, "it has several, made from versions of a header that is not "
                                       "here; supply the header, or bundle only one version");
  }
  hk_record_free(&record);
  return status;
}

static bool fetch_without_compiler(hk_tiers *tiers, const hk_plan *plan, hk_text *out_refusal,
                                   hk_build *out) {
  choice c = {.tiers = tiers, .plan = plan};
  for (size_t i = 0; i < tiers->bundle_count && !c.found; i++) {
    c.store = tiers->bundles[i];
    if (c.store->operations->list(c.store, &plan->key.request, consider, &c)) {
      hk_notice_error(tiers->counters, HK_STAT_STORE_ERRORS,
                      "cannot choose an entry for '%s' in '%s'", plan->request.name, c.store->name);
      hk_text_truncate(&c.refusal, 0);
      hk_text_printf(&c.refusal, "'%s': %s", c.store->name, hk_last_error());
      hk_record_free(&c.best);
      c.found = false;
    }
  }
  if (c.found)
    take_build(tiers, c.store, plan, &c.best, out);
  *out_refusal = c.refusal;
  return c.found;
}

/* ---- Compiling and storing ---- */

static void explain_compile(hk_tiers *tiers, const hk_plan *plan) {
  if (hk_plan_untracked(plan) && has_stores(tiers)) {
    hk_inquiry_explain(HK_TIER_COMPILER, HK_REASON_UNTRACKED, hk_plan_untracked(plan));
    return;
  }
  hk_history_learn(&tiers->history, plan, tiers->directory, tiers->bundles, tiers->bundle_count);
  hk_history_explain(&tiers->history, plan, HK_TIER_COMPILER);
}

static hk_status compile(hk_tiers *tiers, const hk_plan *plan, hk_build *out) {
  hk_status refusal = plan->job.may_compile ? plan->job.may_compile(plan->job.user) : HK_OK;
  explain_compile(tiers, plan);
  if (refusal) {
    hk_inquiry_refuse();
    return refusal;
  }
  hk_counters_add(tiers->counters, plan->job.unit->generate ? HK_STAT_GENERATED : HK_STAT_COMPILES,
                  1);
  if (!(out->signatures = calloc(plan->request.entry_count, sizeof *out->signatures)))
    return hk_fail_memory();
  out->signature_count = plan->request.entry_count;
  hk_stopwatch watch = hk_work_begin(HK_WORK_COMPILE);
  hk_status status = plan->job.backend->compile(plan->job.device, &plan->request, out);
  hk_work_end(watch);
  return status;
}

/* Fails unless the compiler saw just what the plan says, from start to end. */
static hk_status confirm(hk_tiers *tiers, const hk_plan *plan, const hk_build *build) {
  hk_plan after;
  hk_probes_doubt(&tiers->probes);
  hk_status status = hk_plan_make(&tiers->probes, &tiers->files, &plan->job, &after);
  if (!status &&
      (hk_plan_untracked(&after) || memcmp(&after.key, &plan->key, sizeof after.key) != 0 ||
       !hk_digest_equal(&after.scan.stamps, &plan->scan.stamps)))
    status = hk_fail(HK_ERROR_STALE, "a header or the toolchain changed while it was compiled");
  const char *missed = status ? NULL : hk_includes_first_missed(&plan->scan, &build->files_read);
  if (missed)
    status = hk_fail(HK_ERROR_INVALID,
                     "the compiler read '%s', which no include leads to; list its directory in "
                     "hk_source.depends",
                     missed);
  hk_plan_free(&after);
  return status;
}

static hk_status encode(const hk_plan *plan, const hk_build *build, hk_text *out) {
  hk_strings places = {0};
  for (size_t i = 0; i < plan->survey.place_count; i++)
    if (plan->survey.places[i].kind & HK_PLACE_SYSTEM)
      hk_strings_add(&places, plan->survey.places[i].path);
  hk_record record = hk_plan_record(plan);
  record.system_places = places;
  record.build = *build;
  hk_status status = places.failed ? hk_fail_memory() : hk_record_encode(&record, out);
  hk_strings_free(&places);
  return status;
}

/* Leaves `out_entry` empty if it cannot be made. */
static void store(hk_tiers *tiers, const hk_plan *plan, const hk_build *build, hk_text *out_entry) {
  if (encode(plan, build, out_entry) == HK_OK) {
    keep_on_disk(tiers, plan, out_entry);
    return;
  }
  hk_text_free(out_entry);
  hk_notice_error(tiers->counters, HK_STAT_STORE_ERRORS, "cannot store '%s' in '%s'",
                  plan->request.name, (tiers->directory ? tiers->directory : tiers->remote)->name);
}

/* A header that was written a moment ago could be edited and restored under the same stamp. */
static void let_headers_settle(const hk_includes *scan) {
  struct timespec left = {scan->wait / 1000000000, scan->wait % 1000000000};
  while (scan->wait && nanosleep(&left, &left) != 0 && errno == EINTR)
    continue;
}

static hk_status compile_and_store(hk_tiers *tiers, const hk_plan *plan, hk_build *out,
                                   hk_origin *out_origin, hk_text *out_entry) {
  const char *untracked = hk_plan_untracked(plan);
  bool stores = tiers->directory || tiers->remote;
  if (stores && !untracked)
    let_headers_settle(&plan->scan);
  hk_status status = compile(tiers, plan, out);
  if (status)
    return status;
  if (untracked ? hk_fail(HK_ERROR_INVALID, "%s", untracked) : confirm(tiers, plan, out)) {
    hk_notice_error(tiers->counters, HK_STAT_UNTRACKED, "'%s' cannot be stored",
                    plan->request.name);
    *out_origin = HK_ORIGIN_UNSURE;
  } else if (stores) {
    store(tiers, plan, out, out_entry);
  }
  hk_strings_free(&out->files_read);
  return HK_OK;
}

static hk_status obtain_without_compiler(hk_tiers *tiers, const hk_plan *plan, hk_build *out,
                                         hk_origin *out_origin) {
  hk_text refusal = {0};
  hk_status status = HK_OK;
  if (fetch_without_compiler(tiers, plan, &refusal, out))
    *out_origin = HK_ORIGIN_STORE;
  else if ((status = compile(tiers, plan, out)) && tiers->bundle_count)
    hk_error_prefix("no bundle can serve it (%s)",
                    refusal.size ? refusal.data : "none has this source, flags and architecture");
  hk_text_free(&refusal);
  return status;
}

hk_status hk_tiers_obtain(hk_tiers *tiers, const hk_plan *plan, bool rebuild, hk_build *out,
                          hk_origin *out_origin) {
  *out_origin = HK_ORIGIN_UNSURE;
  if (!hk_plan_has_compiler(plan))
    return rebuild ? compile(tiers, plan, out)
                   : obtain_without_compiler(tiers, plan, out, out_origin);

  bool tracked = !hk_plan_untracked(plan);
  *out_origin = HK_ORIGIN_STORE;
  if (tracked && !rebuild && fetch_exact(tiers, plan, out))
    return HK_OK;

  /* The claim comes before the lease, so one process speaks to the server for all that share its
   * directory, and a lease's holder waits for neither. Whoever held the claim before us has
   * probably stored the entry. */
  hk_store *directory = tracked ? tiers->directory : NULL, *remote = tracked ? tiers->remote : NULL;
  hk_claim claim = directory ? directory->operations->claim(directory, &plan->key) : (hk_claim){0};
  hk_turn turn = {0};
  hk_text entry = {0};
  hk_status status = HK_OK;
  if (rebuild || !(fetch(tiers, directory, plan, true, out) ||
                   (remote && download_in_turn(tiers, plan, &turn, out)))) {
    *out_origin = HK_ORIGIN_COMPILER;
    status = compile_and_store(tiers, plan, out, out_origin, &entry);
    hk_probes_doubt(&tiers->probes); /* a compile is no part of a burst of hits */
  }
  if (remote)
    hk_remote_finish(remote, &plan->key, &turn, &entry);
  hk_text_free(&entry);
  if (directory)
    directory->operations->release(directory, claim);
  return status;
}
