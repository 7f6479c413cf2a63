/* The report as data. Nothing is left out or clipped, apart from the findings' messages. */
#include "../json_out.h"
#include "digest.h"

typedef struct member {
  const char *name;
  json_t *value;
} member;

/* Takes the values over. */
static json_t *object_of(const member *members) {
  json_t *object = json_object();
  for (; members->name; members++) {
    if (json_object_set_new(object, members->name, members->value) != 0) {
      json_decref(object);
      object = NULL;
    }
  }
  return object;
}
#define OBJECT(...) object_of((const member[]){__VA_ARGS__, {0}})

static json_t *identity_of(const profile_row *row) {
  const hk_strings flags = profile_flags(row);
  return OBJECT({"kernel", json_out_text(row->kernel)}, {"backend", json_out_text(row->backend)},
                {"target", json_out_text(row->target)}, {"flags", json_out_texts(&flags)});
}

static json_t *add_nonzero(json_t *object, const char *name, uint64_t count) {
  return count ? json_out_merge(object, OBJECT({name, json_out_count(count)})) : object;
}

static json_t *counts_of(const hk_miss_counts *misses, const hk_use_counts *uses) {
  json_t *tiers = json_object(), *reasons = json_object();
  for (int i = 0; i < HK_TIER_COUNT; i++)
    tiers = add_nonzero(tiers, hk_tier_name(i), misses->tiers[i]);
  for (int i = 0; i < HK_REASON_COUNT; i++)
    reasons = add_nonzero(reasons, hk_reason_name(i), misses->reasons[i]);
  return OBJECT(
      {"lookups", json_out_count(uses->hits + misses->misses)},
      {"hits", json_out_count(uses->hits)}, {"misses", json_out_count(misses->misses)},
      {"reloads", json_out_count(misses->reloads)}, {"failures", json_out_count(misses->failures)},
      {"compiles", json_out_count(misses->tiers[HK_TIER_COMPILER])}, {"tiers", tiers},
      {"reasons", reasons}, {"compile_ns", json_out_count(misses->compile_ns)},
      {"load_ns", json_out_count(misses->load_ns)}, {"launches", json_out_count(uses->launches)},
      {"failed_launches", json_out_count(uses->failed_launches)},
      {"batched", json_out_count(uses->batched)}, {"replayed", json_out_count(uses->replayed)});
}

static json_t *times_of(const hk_histogram *times) {
  if (!times)
    return json_null();
  return OBJECT({"count", json_out_count(hk_histogram_count(times))},
                {"sum_ns", json_out_count(times->sum)},
                {"median_ns", json_out_count(hk_histogram_percentile(times, 0.5))},
                {"p99_ns", json_out_count(hk_histogram_percentile(times, 0.99))},
                {"max_ns", json_out_count(times->max)});
}

static json_t *row_of(const profile_row *row) {
  const hk_times *times = row->times;
  return json_out_merge(json_out_merge(identity_of(row), counts_of(&row->misses, &row->uses)),
                        OBJECT({"through_hkcache", json_boolean(!row->kind.is_foreign)},
                               {"max_ns", json_out_count(times ? times->total.max : 0)},
                               {"host", times_of(times ? &times->total : NULL)},
                               {"hkcache", times_of(times ? &times->own : NULL)},
                               {"driver", times_of(times ? &times->driver : NULL)},
                               {"device", times_of(row->device)}));
}

static json_t *since_start(const profile *p, uint64_t ns) {
  return json_out_count(ns > p->start_ns ? ns - p->start_ns : 0);
}

static json_t *call_of(const profile_row *row) {
  return OBJECT({"function", json_out_text(row->kernel)},
                {"kind", json_out_text(hk_activity_name(row->kind.activity))},
                {"calls", json_out_count(row->uses.launches)},
                {"bytes", json_out_count(row->uses.bytes)},
                {"waiting_ns", json_out_count(row->uses.waited_ns)},
                {"max_ns", json_out_count(row->times ? row->times->total.max : 0)},
                {"host", times_of(row->times ? &row->times->total : NULL)});
}

static json_t *parts_of(const profile_time *time) {
  json_t *parts = OBJECT({"wall_ns", json_out_count(time->wall_ns)});
  for (size_t i = 0; i < PROFILE_PARTS; i++) {
    char name[32];
    snprintf(name, sizeof name, "%s_ns", profile_part_name(i));
    parts = json_out_merge(parts, OBJECT({name, json_out_count(time->ns[i])}));
  }
  return parts;
}

static json_t *thread_of(const profile *p, const profile_thread *t) {
  return json_out_merge(
      OBJECT({"pid", json_out_count(t->process->head.pid)}, {"thread", json_out_count(t->name->id)},
             {"name", json_out_text(t->name->name)}, {"launches", json_out_count(t->time.launches)},
             {"start_ns", since_start(p, t->first_ns)}),
      parts_of(&t->time));
}

static json_t *stall_of(const profile *p, const profile_stall *stall) {
  return OBJECT({"name", json_out_text(stall->row->kernel)},
                {"kind", json_out_text(profile_part_name(stall->part))},
                {"pid", json_out_count(stall->process->head.pid)},
                {"thread", json_out_count(stall->thread->id)},
                {"start_ns", since_start(p, stall->start_ns)},
                {"total_ns", json_out_count(stall->ns)});
}

static json_t *bound_of(const profile *p) {
  if (!p->main)
    return json_null();
  hk_text message = {0};
  digest_verdict(p, &message);
  json_t *bound =
      OBJECT({"by", json_out_text(profile_part_name(profile_bound(&p->main->time)))},
             {"thread", json_out_count(p->main->name->id)},
             {"message", message.failed ? NULL : json_out_text(hk_text_string(&message))});
  hk_text_free(&message);
  return bound;
}

static json_t *event_of(const profile *p, const profile_event *event) {
  const hk_event_item *item = event->item;
  return json_out_merge(identity_of(event->row),
                        OBJECT({"kind", json_out_text(hk_event_kind_name(item->kind))},
                               {"reason", json_out_text(hk_reason_name(item->reason))},
                               {"detail", json_out_text(item->detail)},
                               {"tier", json_out_text(hk_tier_name(item->tier))},
                               {"status", json_out_text(hk_status_name(item->status))},
                               {"pid", json_out_count(event->process->head.pid)},
                               {"thread", json_out_count(item->thread.id)},
                               {"start_ns", since_start(p, item->whole.start_ns)},
                               {"total_ns", json_out_count(item->whole.ns)},
                               {"compile_ns", json_out_count(item->compile.ns)},
                               {"load_ns", json_out_count(item->load.ns)}));
}

static json_t *process_of(const profile *p, const hk_recording *r) {
  return OBJECT(
      {"pid", json_out_count(r->head.pid)}, {"program", json_out_text(r->head.program)},
      {"start_ns", since_start(p, r->head.start_ns)}, {"end_ns", since_start(p, r->last_ns)},
      {"orderly_exit", json_boolean(r->head.end_ns)},
      {"dropped_events", json_out_count(r->dropped)}, {"lost", json_out_count(r->head.lost)});
}

static json_t *finding_of(const finding *f) {
  return OBJECT({"kind", json_out_text(f->kind->name)},
                {"message", json_out_text(hk_text_string(&f->message))},
                {"remedy", json_out_text(f->kind->remedy)}, {"rule", json_out_text(f->kind->rule)},
                {"kernels", json_out_texts(&f->kernels)}, {"flags", json_out_texts(&f->flags)},
                {"count", json_out_count(f->count)}, {"total_ns", json_out_count(f->ns)},
                {"saving_ns", json_out_count(f->saving_ns)});
}

static json_t *run_of(const run_result *run) {
  if (!run->program)
    return json_null();
  return OBJECT({"program", json_out_text(run->program)}, {"status", json_integer(run->status)},
                {"signal", run->signal ? json_integer(run->signal) : json_null()},
                {"total_ns", json_out_count(run->ns)});
}

static json_t *totals_of(const profile *p) {
  const profile_totals *t = &p->totals;
  return json_out_merge(
      counts_of(&t->misses, &t->uses),
      OBJECT({"hkcache_ns", json_out_count(t->own_ns)}, {"driver_ns", json_out_count(t->driver_ns)},
             {"dropped_events", json_out_count(t->dropped)}, {"lost", json_out_count(t->lost)},
             {"unreadable_journals", json_out_count(p->unreadable)},
             {"foreign_launches", json_out_count(t->foreign_launches)},
             {"foreign_graphs", json_out_count(t->foreign_graphs)}, {"time", parts_of(&t->time)}));
}

bool report_json(const profile *p, FILE *to) {
  json_t *findings = json_array(), *rows = json_array(), *events = json_array(),
         *processes = json_array(), *calls = json_array(), *threads = json_array(),
         *stalls = json_array();
  for (size_t i = 0; i < p->call_count; i++)
    calls = json_out_append(calls, call_of(&p->calls[i]));
  for (size_t i = 0; i < p->thread_count; i++)
    if (p->threads[i].time.wall_ns)
      threads = json_out_append(threads, thread_of(p, &p->threads[i]));
  for (size_t i = 0; i < p->stall_count; i++)
    stalls = json_out_append(stalls, stall_of(p, &p->stalls[i]));
  for (size_t i = 0; i < p->finding_count; i++)
    findings = json_out_append(findings, finding_of(&p->findings[i]));
  for (size_t i = 0; i < p->row_count; i++)
    rows = json_out_append(rows, row_of(&p->rows[i]));
  for (size_t i = 0; i < p->event_count; i++)
    events = json_out_append(events, event_of(p, &p->events[i]));
  for (size_t i = 0; i < p->process_count; i++)
    processes = json_out_append(processes, process_of(p, &p->recordings[i]));
  return json_out_write(to, OBJECT({"run", run_of(&p->run)}, {"totals", totals_of(p)},
                                   {"bound", bound_of(p)}, {"notes", json_out_texts(&p->notes)},
                                   {"findings", findings}, {"threads", threads}, {"stalls", stalls},
                                   {"kernels", rows}, {"calls", calls}, {"misses", events},
                                   {"processes", processes}));
}
