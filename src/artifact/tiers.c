/* Walking the list of stores: reading, claiming a key, and writing back what was found or compiled.
 */
#include "artifact/tiers.h"

#include "base/error.h"
#include "key/keyed_request.h"
#include "observe/counters.h"
#include "observe/miss_info.h"
#include "sync/lock.h"
#include "sync/workers.h"

static hk_status read_note(void *owner, const hk_digest *name, hk_text *out, bool *out_found) {
  hk_store *store = owner;
  return HK_UNLOCKED(store->operations)->read_note(store, name, out, out_found);
}

static hk_status write_note(void *owner, const hk_digest *name, const void *bytes, size_t size) {
  hk_store *store = owner;
  return HK_UNLOCKED(store->operations)->write_note(store, name, bytes, size);
}

void hk_tiers_init(hk_tiers *tiers, hk_counters *counters) {
  hk_store *with_notes = tiers->stores.first;
  while (with_notes && !with_notes->operations->read_note)
    with_notes = with_notes->next;
  tiers->counters = counters;
  hk_probe_results_init(&tiers->probes, tiers->stores.first != NULL,
                        (hk_notes){read_note, write_note, with_notes}, &tiers->files);
  hk_files_init(&tiers->files, counters);
  hk_history_init(&tiers->history);
}

void hk_tiers_close(hk_tiers *tiers) {
  hk_probe_results_clear(&tiers->probes);
  hk_files_clear(&tiers->files);
  hk_history_clear(&tiers->history);
  hk_stores_close(&tiers->stores);
  *tiers = (hk_tiers){0};
}

/* ---- Reading ---- */

static bool has_entry_points(const hk_cache_entry *entry, const char *const *names, size_t count) {
  if (entry->entries.count != count)
    return false;
  for (size_t i = 0; i < count; i++)
    if (strcmp(entry->entries.items[i], names[i]) != 0)
      return false;
  return true;
}

static void report_unusable(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                            hk_stat trouble, bool quiet) {
  if (trouble == HK_STAT_DAMAGED)
    hk_miss_suspect(hk_last_error());
  if (!quiet)
    hk_notice_error(tiers->counters, trouble, "cannot use the entry for '%s' in '%s'",
                    keyed->request.name, store->name);
}

static bool decode(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                   const hk_key *key, const hk_text *bytes, bool quiet, hk_cache_entry *out) {
  /* With a compiler the key is exact, and says all that matters of the build's origin. */
  hk_status status = hk_keyed_has_compiler(keyed)
                         ? hk_cache_entry_decode_brief(bytes->data, bytes->size, key, out)
                         : hk_cache_entry_decode(bytes->data, bytes->size, key, out);
  /* An entry for the wanted kernel alone would give that kernel a module that the others cannot
   * share, so it serves only where there is no compiler. */
  bool is_for_wanted = !hk_digest_equal(&key->request, &keyed->key.request);
  if (!status && is_for_wanted && !out->build.is_listing && hk_keyed_has_compiler(keyed)) {
    hk_cache_entry_free(out);
    return false;
  }
  if (!status && !(is_for_wanted ? has_entry_points(out, &keyed->job.wanted, 1)
                                 : has_entry_points(out, keyed->request.entries,
                                                    keyed->request.entry_count))) {
    hk_cache_entry_free(out);
    status = hk_fail(HK_ERROR_IO, "the entry holds other kernels than its key says");
  }
  if (status)
    report_unusable(tiers, store, keyed,
                    status == HK_ERROR_IO ? HK_STAT_DAMAGED : HK_STAT_STORE_ERRORS, quiet);
  return !status;
}

bool hk_tiers_read(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                   const hk_key *key, bool quiet, hk_cache_entry *out) {
  hk_text bytes = {0};
  bool found = false;
  hk_status status = HK_UNLOCKED(store->operations)->read(store, key, &bytes, &found);
  if (status) {
    hk_stat trouble = store->operations->classify_failure
                          ? HK_UNLOCKED(store->operations)->classify_failure(store, status)
                          : HK_STAT_STORE_ERRORS;
    if (trouble != HK_STAT_COUNT)
      report_unusable(tiers, store, keyed, trouble, quiet);
  }
  found = !status && found && decode(tiers, store, keyed, key, &bytes, quiet, out);
  hk_text_free(&bytes);
  return found;
}

bool hk_tiers_check_discovered(hk_keyed_request *keyed, const hk_cache_entry *entry) {
  return hk_keyed_check_discovered(keyed, entry->dependencies, entry->dependency_count,
                                   &entry->discovered_state);
}

/* Reads the entry at `key`. While an entry's discovered inputs have changed, it follows the chain
 * to the next key. It leaves `key` at the entry that it found, or else where a new entry belongs.
 */
static bool find_entry(hk_tiers *tiers, hk_store *store, hk_keyed_request *keyed, hk_key *key,
                       bool quiet, hk_cache_entry *out) {
  for (int tried = 1; hk_tiers_read(tiers, store, keyed, key, quiet, out); tried++) {
    if (hk_tiers_check_discovered(keyed, out))
      return true;
    hk_cache_entry_free(out);
    if (tried == HK_DISCOVERED_MAX_KEYS)
      break;
    key->variant = hk_discovered_next_key(&key->variant, &keyed->discovered);
  }
  return false;
}

void hk_tiers_take_hit(hk_tiers *tiers, hk_store *store, const hk_keyed_request *keyed,
                       hk_cache_entry *entry, hk_build *out) {
  *out = entry->build;
  entry->build = (hk_build){0};
  if (!out->is_listing) {
    out->names = entry->entries;
    entry->entries = (hk_strings){0};
  }
  hk_cache_entry_free(entry);
  store->operations->count_hit(tiers->counters);
  hk_history_explain(&tiers->history, keyed, store->operations->tier);
}

/* One miss's search of one store. */
typedef struct search {
  hk_tiers *tiers;
  hk_store *store;
  hk_keyed_request *keyed;
  hk_build *build; /* gets the hit */
  hk_key key;      /* how far along the chain of keys the search has come */
  bool found;
} search;

static bool fetch(search *s, bool quiet) {
  hk_cache_entry entry;
  s->found = find_entry(s->tiers, s->store, s->keyed, &s->key, quiet, &entry);
  if (s->found)
    hk_tiers_take_hit(s->tiers, s->store, s->keyed, &entry, s->build);
  return s->found;
}

static bool fetch_again(void *user) {
  return fetch(user, true);
}

/* Reads the local stores, or else the others. */
static bool fetch_from_any(hk_tiers *tiers, bool is_local, hk_keyed_request *keyed, hk_key key,
                           bool quiet, hk_build *out) {
  for (hk_store *store = tiers->stores.first; store; store = store->next)
    if (store->operations->is_local == is_local &&
        fetch(&(search){tiers, store, keyed, out, key, false}, quiet))
      return true;
  return false;
}

/* `hkcache compile FILE KERNEL` stores a listing under the key of that one kernel. */
static bool fetch_for_wanted(hk_tiers *tiers, bool is_local, hk_keyed_request *keyed,
                             hk_build *out) {
  return keyed->job.wanted && tiers->stores.first &&
         fetch_from_any(tiers, is_local, keyed, hk_keyed_wanted_key(keyed), true, out);
}

/* For a rebuild: moves the key to the entry that is to be replaced, and never reports a hit. */
static bool find_rejected(void *user) {
  search *s = user;
  hk_cache_entry entry;
  if (find_entry(s->tiers, s->store, s->keyed, &s->key, true, &entry))
    hk_cache_entry_free(&entry);
  return false;
}

/* A rebuild compiles whatever other machines do, so it waits only for a local claim. A worker waits
 * for its turn before it takes a server's claim, so that other machines do not wait for that too.
 */
static hk_status fetch_or_claim(search *s, bool rebuild, hk_claim **out) {
  const hk_store_operations *operations = s->store->operations;
  *out = NULL;
  if (rebuild && !(operations->is_local && operations->claim)) {
    (void)find_rejected(s);
    return HK_OK;
  }
  hk_status status = HK_OK;
  if (!operations->is_local) {
    hk_worker_report_fetch(fetch(s, false));
    status = s->found ? HK_OK : hk_worker_begin_turn();
  }
  const hk_job *job = &s->keyed->job;
  if (status || s->found || !operations->claim || job->only_reads)
    return status;
  hk_store_recheck_fn *recheck = rebuild ? find_rejected : fetch_again;
  *out = job->is_attended && operations->claim_attended
             ? HK_UNLOCKED(operations)->claim_attended(s->store, &s->key, recheck, s)
             : HK_UNLOCKED(operations)->claim(s->store, &s->key, recheck, s);
  return status;
}

/* ---- Writing ---- */

static void report_not_stored(const search *s) {
  hk_notice_error(s->tiers->counters, HK_STAT_STORE_ERRORS, "cannot store '%s' in '%s'",
                  s->keyed->request.name, s->store->name);
}

/* Leaves `out` empty if the entry cannot be made. */
static void encode(const search *s, hk_text *out) {
  const hk_keyed_request *keyed = s->keyed;
  hk_strings places = {0};
  for (size_t i = 0; i < keyed->inputs.place_count; i++)
    if (keyed->inputs.places[i].kind & HK_PLACE_SYSTEM)
      hk_strings_add(&places, keyed->inputs.places[i].path);
  hk_cache_entry entry = hk_cache_entry_of(keyed);
  entry.key = s->key;
  entry.system_places = places;
  entry.build = *s->build;
  if (places.failed ? hk_fail_memory() : hk_cache_entry_encode(&entry, out)) {
    hk_text_free(out);
    report_not_stored(s);
  }
  hk_strings_free(&places);
}

static void write_and_release(const search *s, bool writes, hk_claim *claim) {
  const hk_store_operations *operations = s->store->operations;
  hk_text bytes = {0};
  if (writes && operations->write)
    encode(s, &bytes);
  if (bytes.size && operations->write_later) {
    HK_UNLOCKED(operations)->write_later(s->store, &s->key, &bytes, claim);
    return;
  }
  if (bytes.size && HK_UNLOCKED(operations)->write(s->store, &s->key, bytes.data, bytes.size))
    report_not_stored(s);
  else if (bytes.size)
    hk_counters_add(s->tiers->counters, HK_STAT_DISK_WRITES, 1);
  hk_text_free(&bytes);
  if (claim)
    HK_UNLOCKED(operations)->release(s->store, claim);
}

/* ---- The walk ---- */

static hk_status compile_in_turn(hk_tiers *tiers, hk_keyed_request *keyed, hk_build *out,
                                 hk_origin *out_origin) {
  hk_status status = hk_worker_begin_turn();
  return status ? status : hk_tiers_compile_and_confirm(tiers, keyed, out, out_origin);
}

/* Gets the build from `store`, from a later store or from the compiler. Each store that lacks it is
 * claimed on the way there and written on the way back, so a server's hit is copied to the
 * directory. */
static hk_status obtain_from(hk_tiers *tiers, hk_store *store, hk_keyed_request *keyed,
                             bool rebuild, hk_build *out, hk_origin *out_origin) {
  /* A local store that nobody writes has been read already, and cannot have changed. */
  while (store && store->operations->is_local && !store->operations->write)
    store = store->next;
  if (!store && !rebuild && fetch_for_wanted(tiers, false, keyed, out))
    return HK_OK;
  if (!store && keyed->job.only_reads) {
    *out_origin = HK_ORIGIN_UNSURE; /* so that nothing is written */
    return HK_OK;
  }
  if (!store)
    return compile_in_turn(tiers, keyed, out, out_origin);
  search s = {tiers, store, keyed, out, keyed->key, false};
  hk_claim *claim;
  hk_status status = fetch_or_claim(&s, rebuild, &claim);
  if (!status && !s.found)
    status = obtain_from(tiers, store->next, keyed, rebuild, out, out_origin);
  write_and_release(&s, !s.found && !status && *out_origin != HK_ORIGIN_UNSURE, claim);
  return status;
}

static hk_status obtain(hk_tiers *tiers, hk_keyed_request *keyed, bool rebuild, hk_build *out,
                        hk_origin *out_origin) {
  if (keyed->job.snapshot->is_only_loaded) {
    *out_origin = HK_ORIGIN_COMPILER;
    return hk_tiers_run_backend(tiers, keyed, out);
  }
  if (!hk_keyed_has_compiler(keyed))
    return hk_tiers_obtain_without_compiler(tiers, keyed, rebuild, out, out_origin);
  if (hk_keyed_untracked(keyed))
    return compile_in_turn(tiers, keyed, out, out_origin);
  if (!rebuild && (fetch_from_any(tiers, true, keyed, keyed->key, false, out) ||
                   fetch_for_wanted(tiers, true, keyed, out)))
    return HK_OK;
  return obtain_from(tiers, tiers->stores.first, keyed, rebuild, out, out_origin);
}

/* A lookup by a generator leaves the turn to the lookup that called the generator. */
hk_status hk_tiers_obtain(hk_tiers *tiers, hk_keyed_request *keyed, bool rebuild, hk_build *out,
                          hk_origin *out_origin) {
  HK_ASSERT_UNLOCKED();
  *out_origin = HK_ORIGIN_STORE;
  bool is_nested = hk_worker_has_turn();
  hk_status status = obtain(tiers, keyed, rebuild, out, out_origin);
  if (!is_nested)
    hk_worker_end_turn();
  return status;
}
