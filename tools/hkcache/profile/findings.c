/* What the rules share, and the rules that need only the rows' counts. */
#include "findings.h"

#include <inttypes.h>

#include "../spell.h"
#include "base/containers.h"
#include "digest.h"

#define ROW_RELOADS 5
#define ALL_RELOADS 20
#define REDEFINITIONS 5
#define BOUND_LAUNCHES 100
#define BOUND_FACTOR 3

enum { MAX_KERNELS = 1000, LISTED = 8, NAME_CHARACTERS = 60, DETAIL_CHARACTERS = 300 };

static const finding_kind eviction_thrash = {
    "eviction_thrash", "Eviction thrash",
    "Raise the setting max_loaded above the number of modules in use, trim less, or keep these "
    "loaded with hk_kernel_pin.",
    "one kernel was reloaded " FINDING_NUMBER(
        ROW_RELOADS) " times or more, or all together " FINDING_NUMBER(ALL_RELOADS) " times"};

static const finding_kind launch_bound = {
    "launch_bound", "Launch-bound kernels",
    "Give each launch more work, or fuse these kernels with their neighbours. On CUDA, a batch "
    "makes the launches cheaper.",
    FINDING_NUMBER(BOUND_LAUNCHES) " or more launches outside batches, with a median device time "
                                   "under " FINDING_NUMBER(
                                       BOUND_FACTOR) " times the median host time"};

static const finding_kind redefined = {
    "redefined", "One source, defined again and again",
    "Call hk_def_create or hk_program_create once and keep the result, or use HK_KERNEL. Each of "
    "those calls hashes the source, and its kernels get a module of their own.",
    "one kernel missed " FINDING_NUMBER(REDEFINITIONS) " times or more for a new definition"};

static const finding_kind not_stored = {"not_stored", "Kernels that cannot be stored",
                                        "Every run compiles these again. Remove the cause that "
                                        "each miss names, such as __TIME__ in the "
                                        "source, or a flag whose inputs are not known.",
                                        "a miss had the reason untracked"};

void finding_free(finding *f) {
  hk_text_free(&f->message);
  hk_strings_free(&f->kernels);
  hk_strings_free(&f->flags);
}

bool finding_keep(profile *p, finding *f) {
  bool is_whole = !f->message.failed && !f->kernels.failed && !f->flags.failed;
  if (f->count && is_whole && hk_array_grow(p->findings, p->finding_count)) {
    p->findings[p->finding_count++] = *f;
    return true;
  }
  finding_free(f);
  return !f->count;
}

void finding_add_kernel(finding *f, const profile_row *row) {
  if (f->kernels.count < MAX_KERNELS && !hk_strings_has(&f->kernels, row->kernel))
    hk_strings_add(&f->kernels, row->kernel);
}

void finding_list(finding *f, const hk_strings *names) {
  for (size_t i = 0; i < names->count && i < LISTED; i++) {
    hk_text_puts(&f->message, i ? ", " : "");
    if (names == &f->kernels)
      digest_kernel_name(names->items[i], NAME_CHARACTERS, &f->message);
    else
      spell_clipped(names->items[i], NAME_CHARACTERS, &f->message);
  }
  if (names == &f->kernels && names->count == MAX_KERNELS)
    hk_text_puts(&f->message, " and many more");
  else if (names->count > LISTED)
    hk_text_printf(&f->message, " and %zu more", names->count - LISTED);
}

static uint64_t median(const hk_histogram *times) {
  return hk_histogram_percentile(times, 0.5);
}

bool finding_is_launch_bound(const profile_row *row) {
  return row->device && row->times &&
         median(row->device) < BOUND_FACTOR * median(&row->times->total);
}

/* Adds the time of the events that have this reason, and gives the first of them. */
static const hk_event_item *add_events(const profile *p, hk_reason reason, finding *f) {
  const hk_event_item *first = NULL;
  for (size_t i = 0; i < p->event_count; i++) {
    if (p->events[i].item->reason != reason)
      continue;
    first = first ? first : p->events[i].item;
    f->ns += p->events[i].item->whole.ns;
  }
  return first;
}

static bool find_thrash(profile *p) {
  finding f = {.kind = &eviction_thrash};
  uint64_t all = p->totals.misses.reloads;
  for (size_t i = 0; i < p->row_count; i++)
    if (p->rows[i].misses.reloads >= (all >= ALL_RELOADS ? 1 : ROW_RELOADS))
      finding_add_kernel(&f, &p->rows[i]);
  f.count = f.kernels.count ? all : 0;
  add_events(p, HK_REASON_EVICTED, &f);
  f.saving_ns = f.ns;
  hk_text_printf(&f.message, "%" PRIu64 " reloads of evicted modules took %s: ", all,
                 spell_duration(f.ns).text);
  finding_list(&f, &f.kernels);
  return finding_keep(p, &f);
}

static bool find_launch_bound(profile *p) {
  for (size_t i = 0; i < p->row_count; i++) {
    const profile_row *row = &p->rows[i];
    if (row->uses.launches - row->uses.batched < BOUND_LAUNCHES || !finding_is_launch_bound(row))
      continue;
    finding f = {.kind = &launch_bound, .count = row->uses.launches, .ns = profile_launch_ns(row)};
    f.saving_ns = f.ns / 2; /* by half as many launches, each with twice the work */
    finding_add_kernel(&f, row);
    char *label = digest_label(p, row);
    f.message.failed = !label;
    hk_text_puts(&f.message, label ? label : "");
    free(label);
    hk_text_printf(&f.message, " takes at most %s on the device, and %s to launch (medians)",
                   spell_duration(median(row->device)).text,
                   spell_duration(median(&row->times->total)).text);
    if (!finding_keep(p, &f))
      return false;
  }
  return true;
}

static void add_rows(const profile *p, hk_reason reason, uint64_t least, finding *f) {
  for (size_t i = 0; i < p->row_count; i++) {
    if (p->rows[i].misses.reasons[reason] < least)
      continue;
    f->count += p->rows[i].misses.reasons[reason];
    finding_add_kernel(f, &p->rows[i]);
  }
}

static bool find_redefinitions(profile *p) {
  finding f = {.kind = &redefined};
  add_rows(p, HK_REASON_NEW_DEFINITION, REDEFINITIONS, &f);
  add_events(p, HK_REASON_NEW_DEFINITION, &f);
  f.saving_ns = f.ns;
  hk_text_printf(&f.message,
                 "%" PRIu64 " misses were for a source that had been defined before: ", f.count);
  finding_list(&f, &f.kernels);
  return finding_keep(p, &f);
}

static bool find_not_stored(profile *p) {
  finding f = {.kind = &not_stored};
  add_rows(p, HK_REASON_UNTRACKED, 1, &f);
  const hk_event_item *first = add_events(p, HK_REASON_UNTRACKED, &f);
  f.saving_ns = f.ns;
  finding_list(&f, &f.kernels);
  if (first) {
    hk_text_puts(&f.message, f.kernels.count > 1 ? "; for example: " : ": ");
    spell_clipped(first->detail, DETAIL_CHARACTERS, &f.message);
  }
  return finding_keep(p, &f);
}

static int by_saving(const void *left, const void *right) {
  const finding *a = left, *b = right;
  int order = PROFILE_ORDER(b->saving_ns, a->saving_ns);
  return order ? order : PROFILE_ORDER(b->ns, a->ns);
}

bool findings_make(profile *p) {
  bool made = findings_of_flags(p) && findings_of_lateness(p) && findings_of_repeats(p) &&
              findings_of_calls(p) && find_thrash(p) && find_launch_bound(p) &&
              find_redefinitions(p) && find_not_stored(p);
  PROFILE_SORT(p->findings, p->finding_count, by_saving);
  return made;
}
