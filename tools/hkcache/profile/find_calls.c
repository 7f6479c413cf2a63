/* Finds time that went into other calls than launches: waits, small copies and compiles. */
#include <inttypes.h>

#include "../spell.h"
#include "digest.h"

#define LOOP_CALLS 10
#define LOOP_PERCENT 5
#define DOMINANT_MS 100

static const finding_kind wait_in_loop = {
    "wait_in_loop", "A wait inside a launch loop",
    "Wait less often: keep results on the device and read them once after the loop, or read the "
    "previous step's while the next one runs. The host and the device then work at the same time.",
    "a thread waited for its launches and then launched again " FINDING_NUMBER(
        LOOP_CALLS) " times or more, for " FINDING_NUMBER(LOOP_PERCENT) "% of that loop's time or "
                                                                        "more"};

static const finding_kind small_copies = {
    "small_copies", "Small copies inside a launch loop",
    "Pass small inputs as kernel arguments, gather small results in a buffer on the device, and "
    "make one large copy in place of many.",
    "a thread made " FINDING_NUMBER(LOOP_CALLS) " or more copies of up to 64 KiB between launches, "
                                                "for " FINDING_NUMBER(
                                                    LOOP_PERCENT) "% of that loop's time or more"};

static const finding_kind compile_bound = {
    "compile_bound", "Compiles dominate the run",
    "Keep compiled code between runs: with hkcache, set HKCACHE_DIR=auto. Compile several kernels "
    "at once with a warm-up (hk_warmup_start), and build each program only once.",
    "compiling and loading took half of the busiest thread's time or more, and " FINDING_NUMBER(
        DOMINANT_MS) " ms"};

static const finding_kind device_bound = {
    "device_bound", "The device is the limit",
    "Cheaper launches would gain little. Make the kernels faster; the estimate is for kernels that "
    "take half as long.",
    "waiting for the device took half of the busiest thread's time or more, and " FINDING_NUMBER(
        DOMINANT_MS) " ms"};

/* The calls of one kind that a thread made between two launches. */
typedef struct tally {
  uint64_t count, ns, saving_ns;
  uint64_t first_ns, last_ns;
  const profile_row *costliest;
} tally;

/* A call is `pending` until a launch follows it. */
typedef struct loop {
  tally pending, found;
} loop;

static const profile_row *costlier(const profile_row *a, const profile_row *b) {
  return !a || (b && profile_launch_ns(b) > profile_launch_ns(a)) ? b : a;
}

static void add_tally(tally *into, const tally *from) {
  if (!from->count)
    return;
  into->first_ns = into->count ? into->first_ns : from->first_ns;
  into->last_ns = from->last_ns;
  into->count += from->count;
  into->ns += from->ns;
  into->saving_ns += from->saving_ns;
  into->costliest = costlier(into->costliest, from->costliest);
}

static void add_call(loop *l, const profile_row *row, const hk_span *span, uint64_t ns,
                     uint64_t saving_ns) {
  add_tally(&l->pending, &(tally){1, ns, saving_ns, span->start_ns, profile_span_end(span), row});
}

static void see_launch(loop *l) {
  add_tally(&l->found, &l->pending);
  l->pending = (tally){0};
}

static void end_loop(const loop *l, tally *total) {
  const tally *t = &l->found;
  if (t->count >= LOOP_CALLS && t->ns * 100 >= (t->last_ns - t->first_ns) * LOOP_PERCENT)
    add_tally(total, t);
}

static uint64_t least(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

/* Without a wait, the host's next step runs while the device finishes this one. So the wait saves
 * the shorter of the two, and the shorter of the host's last two steps stands for its next. */
static void search_thread(const profile *p, const profile_thread *t, tally *all_waits,
                          tally *all_copies) {
  loop waits = {0}, copies = {0};
  uint64_t last_host_ns = 0, overlap_ns = 0;
  uint64_t step_start_ns = 0; /* 0 until the first launch */
  for (size_t i = 0; i < t->span_count; i++) {
    const hk_span *span = &t->spans[i];
    const profile_row *row = profile_row_of(p, t->process, span->row);
    if (row->kind.activity == HK_LAUNCHING) {
      step_start_ns = step_start_ns ? step_start_ns : span->start_ns;
      see_launch(&waits);
      see_launch(&copies);
    }
    if (!row->kind.is_call || !step_start_ns)
      continue;
    bool is_small = span->traits & HK_CALL_IS_SMALL, drains = span->traits & HK_CALL_DRAINS;
    uint64_t copy_ns = !is_small ? 0
                       : drains  ? least(span->driver_ns, hk_copy_allowance_ns(0))
                                 : span->driver_ns;
    if (is_small)
      add_call(&copies, row, span, copy_ns, copy_ns);
    if (!drains)
      continue;
    if (!waits.pending.count) {
      uint64_t host_ns = span->start_ns > step_start_ns ? span->start_ns - step_start_ns : 0;
      overlap_ns = least(host_ns, last_host_ns);
      last_host_ns = host_ns;
    }
    uint64_t wait_ns = span->driver_ns - copy_ns, saving_ns = least(wait_ns, overlap_ns);
    overlap_ns -= saving_ns;
    add_call(&waits, row, span, wait_ns, saving_ns);
    waits.pending.count = 1; /* a copy and the wait for it are one wait */
    step_start_ns = profile_span_end(span);
  }
  end_loop(&waits, all_waits);
  end_loop(&copies, all_copies);
}

static bool keep_loop(profile *p, const finding_kind *kind, const tally *t, const char *what) {
  if (!t->count)
    return true;
  finding f = {.kind = kind, .count = t->count, .ns = t->ns, .saving_ns = t->saving_ns};
  hk_text_printf(&f.message, "%s%" PRIu64 " %s between launches took %s, mostly in ",
                 p->totals.dropped_calls ? "at least " : "", t->count, what,
                 spell_duration(t->ns).text);
  spell_clipped(t->costliest->kernel, 60, &f.message);
  return finding_keep(p, &f);
}

static bool dominates(const profile *p, hk_activity activity, uint64_t ns) {
  return p->main && 2 * p->main->time.ns[activity] >= p->main->time.wall_ns &&
         ns >= (uint64_t)DOMINANT_MS * 1000000;
}

static bool find_compiles(profile *p) {
  if (!p->main || !dominates(p, HK_COMPILING, p->main->time.ns[HK_COMPILING]))
    return true;
  finding f = {.kind = &compile_bound, .ns = p->main->time.ns[HK_COMPILING]};
  uint64_t avoidable_ns = 0;
  for (size_t i = 0; i < p->row_count; i++) {
    if (!p->rows[i].misses.compile_ns)
      continue;
    f.count += p->rows[i].misses.tiers[HK_TIER_COMPILER];
    avoidable_ns += p->rows[i].misses.compile_ns;
    finding_add_kernel(&f, &p->rows[i]);
  }
  hk_strings names = {0};
  hk_strings_add_all(&names, &f.kernels);
  for (const profile_row *call = p->calls; call < p->calls + p->call_count; call++) {
    /* Functions that take no time worth naming would only inflate the count. hkcache's own calls
     * only wait for the compiles that were counted above. */
    if (call->kind.activity != HK_COMPILING || profile_launch_ns(call) < f.ns / 100 ||
        strcmp(call->backend, "hkcache") == 0)
      continue;
    f.count += call->uses.launches;
    avoidable_ns += profile_launch_ns(call);
    hk_strings_add(&names, call->kernel);
  }
  f.saving_ns = least(avoidable_ns, f.ns);
  hk_text_printf(&f.message, "%s took %s of %s: ",
                 spell_count(f.count, "compile or load", "compiles and loads").text,
                 spell_duration(f.ns).text, spell_duration(p->main->time.wall_ns).text);
  finding_list(&f, &names);
  f.message.failed |= names.failed;
  hk_strings_free(&names);
  return finding_keep(p, &f);
}

/* Host kernels count as waiting too, but are in no call. */
static bool find_device_bound(profile *p) {
  finding f = {.kind = &device_bound};
  const profile_row *longest = NULL;
  for (const profile_row *call = p->calls; call < p->calls + p->call_count; call++) {
    f.count += call->uses.waited_ns ? call->uses.launches : 0;
    f.ns += call->uses.waited_ns;
    longest = !longest || call->uses.waited_ns > longest->uses.waited_ns ? call : longest;
  }
  if (!longest || !dominates(p, HK_WAITING, f.ns))
    return true;
  f.ns = least(f.ns, p->main->time.ns[HK_WAITING]);
  f.saving_ns = f.ns / 2;
  hk_text_printf(&f.message, "waiting took %s of %s, mostly in ", spell_duration(f.ns).text,
                 spell_duration(p->main->time.wall_ns).text);
  spell_clipped(longest->kernel, 60, &f.message);
  return finding_keep(p, &f);
}

bool findings_of_calls(profile *p) {
  tally waits = {0}, copies = {0};
  for (size_t i = 0; i < p->thread_count; i++)
    search_thread(p, &p->threads[i], &waits, &copies);
  return keep_loop(p, &wait_in_loop, &waits, "waits") &&
         keep_loop(p, &small_copies, &copies, "small copies") && find_compiles(p) &&
         find_device_bound(p);
}
