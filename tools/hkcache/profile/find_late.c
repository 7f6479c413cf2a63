/* Finds compiles that held up a process which was already at work. */
#include <string.h>

#include "../spell.h"
#include "findings.h"

#define BUSY_LAUNCHES 100
#define LONG_RUN_NS 1000000000

static const finding_kind late_compile = {
    "late_compile", "Compiles late in the run",
    "Compile these at the start with a warm-up (hk_warmup_start), and keep them between runs with "
    "HKCACHE_DIR=auto. hk_cache_freeze then catches any that is left.",
    "a miss compiled after " FINDING_NUMBER(
        BUSY_LAUNCHES) " launches and a tenth of the run, or "
                       "after any launch and two thirds of a run of a second or more"};

/* When a process made its first launches, in order. */
typedef struct opening {
  uint64_t start_ns[BUSY_LAUNCHES];
  size_t count;
} opening;

/* False if the launch is not among the first. */
static bool add_launch(opening *o, uint64_t start_ns) {
  size_t at = o->count;
  while (at && o->start_ns[at - 1] > start_ns)
    at--;
  if (at == BUSY_LAUNCHES)
    return false;
  o->count += o->count < BUSY_LAUNCHES;
  memmove(&o->start_ns[at + 1], &o->start_ns[at], (o->count - 1 - at) * sizeof start_ns);
  o->start_ns[at] = start_ns;
  return true;
}

static void read_opening(const hk_recording *r, opening *out) {
  for (size_t i = 0; i < r->block_count; i++) {
    for (size_t j = 0; j < r->blocks[i]->count; j++) {
      const hk_span *span = &r->blocks[i]->spans[j];
      if (r->rows[span->row].kind.is_call)
        continue;
      for (size_t left = span->batched ? span->batched : 1; left; left--)
        if (!add_launch(out, span->start_ns))
          break;
    }
  }
}

static bool is_late(const hk_recording *r, const opening *o, const hk_event_item *event) {
  uint64_t start = event->whole.start_ns;
  if (event->kind != HK_EVENT_MISS || event->tier != HK_TIER_COMPILER || event->is_background ||
      !o->count || start <= o->start_ns[0])
    return false;
  uint64_t run = r->last_ns - r->head.start_ns, into = start - r->head.start_ns;
  bool was_busy = o->count == BUSY_LAUNCHES && start > o->start_ns[BUSY_LAUNCHES - 1];
  return (was_busy && into > run / 10) || (run >= LONG_RUN_NS && into > run / 3 * 2);
}

bool findings_of_lateness(profile *p) {
  finding f = {.kind = &late_compile};
  uint64_t last_ns = p->start_ns;
  for (size_t i = 0; i < p->process_count; i++) {
    const hk_recording *r = &p->recordings[i];
    opening o = {0};
    read_opening(r, &o);
    for (size_t j = 0; j < r->event_count; j++) {
      const hk_event_item *event = r->events[j];
      if (!is_late(r, &o, event))
        continue;
      f.count++;
      f.ns += event->whole.ns;
      last_ns = event->whole.start_ns > last_ns ? event->whole.start_ns : last_ns;
      finding_add_kernel(&f, profile_row_of(p, r, event->head.row));
    }
  }
  f.saving_ns = f.ns;
  hk_text_printf(&f.message, "%s took %s after launches had begun, %s%s into the run: ",
                 spell_count(f.count, "compile", "compiles").text, spell_duration(f.ns).text,
                 f.count > 1 ? "the last " : "", spell_duration(last_ns - p->start_ns).text);
  finding_list(&f, &f.kernels);
  return finding_keep(p, &f);
}
