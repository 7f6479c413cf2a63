/* The digest's tables: threads, launches, other calls, stalls, lookups and misses, each with its
 * costliest lines. */
#include <inttypes.h>
#include <string.h>

#include "../spell.h"
#include "digest.h"

enum { MAX_THREADS = 8, MAX_STALLS = 8 };
enum { MAX_DETAILS = 4, NAME_CHARACTERS = 90, DETAIL_CHARACTERS = 400 };

static const digest_column launch_columns[DIGEST_COLUMNS] = {
    {"", "kernel", true},         {"", "launches", false},   {"", "time", false},
    {"", "max", false},           {"host", "median", false}, {"host", "p99", false},
    {"hkcache", "median", false}, {"hkcache", "p99", false}, {"driver", "median", false},
    {"driver", "p99", false}};

/* A terminal has no room for both the driver's times and the device's. */
static const digest_column timed_columns[DIGEST_COLUMNS] = {
    {"", "kernel", true},         {"", "launches", false},   {"", "time", false},
    {"", "max", false},           {"host", "median", false}, {"host", "p99", false},
    {"hkcache", "median", false}, {"hkcache", "p99", false}, {"device", "median", false},
    {"device", "p99", false}};

/* Without a launch through hkcache, the host's time is all the driver's. */
enum { FOREIGN_COLUMNS = 6 };

static const digest_column thread_columns[] = {
    {"", "thread", true},     {"", "launches", false},   {"", "wall", false},
    {"", "launching", false}, {"", "waiting", false},    {"", "copying", false},
    {"", "compiling", false}, {"", "allocating", false}, {"", "own work", false}};

static const digest_column call_columns[] = {
    {"", "function", true}, {"", "calls", false},   {"", "time", false},  {"", "max", false},
    {"", "median", false},  {"", "waiting", false}, {"", "bytes", false}, {"", "kind", true}};

static const digest_column stall_columns[] = {{"", "where", true},
                                              {"", "time", false},
                                              {"", "at", false},
                                              {"", "thread", false},
                                              {"", "kind", true}};

static const digest_column lookup_columns[] = {
    {"", "kernel", true},   {"", "lookups", false}, {"", "hits", false},    {"", "misses", false},
    {"", "compile", false}, {"", "load", false},    {"", "served by", true}};

static const digest_column miss_columns[] = {
    {"", "kernel", true}, {"", "count", false}, {"", "time", false}, {"", "reason", true}};

/* A candidate for a line: a row, a run of events, a thread or a stall. */
typedef struct item {
  uint64_t ns;
  const profile_row *row;
  const profile_event *events;
  size_t event_count;
  const profile_thread *thread;
  const profile_stall *stall;
} item;

typedef void line_filler(const profile *p, const item *from, digest_line *out);

static void add_count(digest_line *line, uint64_t count) {
  hk_strings_take(&line->cells, hk_format("%" PRIu64, count));
}

static void add_time(digest_line *line, uint64_t ns) {
  hk_strings_add(&line->cells, ns ? spell_duration(ns).text : "-");
}

static void add_percentiles(digest_line *line, const hk_histogram *times) {
  static const double fractions[] = {0.5, 0.99};
  for (size_t i = 0; i < HK_LENGTH(fractions); i++)
    hk_strings_add(&line->cells,
                   times ? spell_duration(hk_histogram_percentile(times, fractions[i])).text : "-");
}

static void note_count(hk_text *note, uint64_t count, const char *what) {
  if (count)
    hk_text_printf(note, "%s%" PRIu64 " %s", note->size ? ", " : "", count, what);
}

static void end_note(digest_line *line, hk_text *note) {
  if (note->size || note->failed)
    digest_take(&line->notes, note);
}

static void fill_launches(const profile *p, const item *from, digest_line *out) {
  const profile_row *row = from->row;
  hk_strings_take(&out->cells, digest_label(p, row));
  add_count(out, row->uses.launches);
  add_time(out, from->ns);
  add_time(out, row->times ? row->times->total.max : 0);
  add_percentiles(out, row->times ? &row->times->total : NULL);
  add_percentiles(out, row->times && !row->kind.is_foreign ? &row->times->own : NULL);
  const hk_histogram *driver = row->times ? &row->times->driver : NULL;
  add_percentiles(out, p->has_device_times ? row->device : driver);
  hk_text note = {0};
  note_count(&note, row->uses.batched, "in batches");
  note_count(&note, row->uses.replayed, "of those replayed in graphs");
  note_count(&note, row->uses.failed_launches, "more failed");
  end_note(out, &note);
}

static void fill_thread(const profile *p, const item *from, digest_line *out) {
  (void)p;
  const profile_thread *t = from->thread;
  hk_strings_take(&out->cells, hk_format("%s %" PRIu64, t->name->name, t->name->id));
  add_count(out, t->time.launches);
  add_time(out, t->time.wall_ns);
  for (size_t i = 0; i < PROFILE_PARTS; i++)
    add_time(out, t->time.ns[i]);
}

static void fill_call(const profile *p, const item *from, digest_line *out) {
  const profile_row *row = from->row;
  hk_strings_take(&out->cells, digest_label(p, row));
  add_count(out, row->uses.launches);
  add_time(out, from->ns);
  add_time(out, row->times ? row->times->total.max : 0);
  add_time(out, row->times ? hk_histogram_percentile(&row->times->total, 0.5) : 0);
  add_time(out, row->uses.waited_ns);
  hk_strings_add(&out->cells, row->uses.bytes ? spell_size(row->uses.bytes).text : "-");
  hk_strings_add(&out->cells, hk_activity_name(row->kind.activity));
}

static void fill_stall(const profile *p, const item *from, digest_line *out) {
  const profile_stall *stall = from->stall;
  char *label = digest_label(p, from->row);
  bool is_pause = stall->part == PROFILE_OWN_WORK;
  hk_strings_take(&out->cells, label ? hk_format("%s%s", is_pause ? "before " : "", label) : NULL);
  free(label);
  add_time(out, stall->ns);
  add_time(out, stall->start_ns > p->start_ns ? stall->start_ns - p->start_ns : 0);
  add_count(out, stall->thread->id);
  hk_strings_add(&out->cells, is_pause ? "own work" : profile_part_name(stall->part));
}

static void fill_lookups(const profile *p, const item *from, digest_line *out) {
  const profile_row *row = from->row;
  hk_strings_take(&out->cells, digest_label(p, row));
  add_count(out, row->uses.hits + row->misses.misses);
  add_count(out, row->uses.hits);
  add_count(out, row->misses.misses);
  add_time(out, row->misses.compile_ns);
  add_time(out, row->misses.load_ns);
  hk_text tiers = {0}, note = {0};
  digest_tiers(&row->misses, &tiers);
  digest_take(&out->cells, &tiers);
  note_count(&note, row->misses.reloads, "reloaded after eviction");
  note_count(&note, row->misses.failures, "failed");
  end_note(out, &note);
}

static bool is_alike(const hk_event_item *a, const hk_event_item *b) {
  return a->status == b->status && strcmp(a->detail, b->detail) == 0;
}

static void note_detail(const hk_event_item *event, size_t count, bool is_all, digest_line *out) {
  /* Such a detail would only repeat the reason. */
  if (is_all && !event->status && strcmp(event->detail, "first use") == 0)
    return;
  hk_text note = {0};
  spell_clipped(event->detail, DETAIL_CHARACTERS, &note);
  if (event->status)
    hk_text_printf(&note, "; failed with %s", hk_status_name(event->status));
  if (count > 1 && !is_all)
    hk_text_printf(&note, " (%zu times)", count);
  end_note(out, &note);
}

static void fill_misses(const profile *p, const item *from, digest_line *out) {
  (void)p;
  hk_text name = {0};
  spell_clipped(from->row->kernel, NAME_CHARACTERS, &name);
  digest_take(&out->cells, &name);
  add_count(out, from->event_count);
  add_time(out, from->ns);
  hk_strings_add(&out->cells, hk_reason_name(from->events->item->reason));

  const hk_event_item *details[MAX_DETAILS];
  size_t counts[MAX_DETAILS] = {0}, kinds = 0, others = 0;
  for (size_t i = 0; i < from->event_count; i++) {
    size_t at = 0;
    while (at < kinds && !is_alike(details[at], from->events[i].item))
      at++;
    if (at == kinds && kinds < MAX_DETAILS)
      details[kinds++] = from->events[i].item;
    if (at < kinds)
      counts[at]++;
    else
      others++;
  }
  for (size_t i = 0; i < kinds; i++)
    note_detail(details[i], counts[i], kinds == 1, out);
  if (others)
    hk_strings_take(&out->notes, hk_format("and %zu more", others));
}

static int by_time(const void *left, const void *right) {
  const item *a = left, *b = right;
  int order = PROFILE_ORDER(b->ns, a->ns);
  return order ? order : PROFILE_ORDER(a->row, b->row);
}

static bool fill(const profile *p, item *items, size_t count, size_t most, line_filler *filler,
                 digest_table *table) {
  PROFILE_SORT(items, count, by_time);
  size_t shown = count < most ? count : most;
  table->left_out = count - shown;
  if (!(table->lines = calloc(shown + 1, sizeof *table->lines)))
    return false;
  while (table->line_count < shown) {
    digest_line *line = &table->lines[table->line_count];
    filler(p, &items[table->line_count++], line);
    if (line->cells.failed || line->notes.failed)
      return false;
  }
  return true;
}

static bool make_launches(const profile *p, item *items, size_t most, digest_table *out) {
  *out = (digest_table){"Launches", p->has_device_times ? timed_columns : launch_columns,
                        .column_count = FOREIGN_COLUMNS};
  size_t count = 0;
  for (const profile_row *row = p->rows; row < p->rows + p->row_count; row++) {
    if (row->uses.launches || row->uses.failed_launches)
      items[count++] = (item){.ns = profile_launch_ns(row), .row = row};
    if (row->times && !row->kind.is_foreign)
      out->column_count = DIGEST_COLUMNS;
  }
  return fill(p, items, count, most, fill_launches, out);
}

static bool make_lookups(const profile *p, item *items, size_t most, digest_table *out) {
  *out = (digest_table){"Lookups", lookup_columns, .column_count = HK_LENGTH(lookup_columns)};
  size_t count = 0;
  for (const profile_row *row = p->rows; row < p->rows + p->row_count; row++)
    if (!row->kind.is_foreign)
      items[count++] = (item){.ns = row->misses.compile_ns + row->misses.load_ns, .row = row};
  return fill(p, items, count, most, fill_lookups, out);
}

static bool make_threads(const profile *p, item *items, digest_table *out) {
  *out = (digest_table){"Threads", thread_columns, .column_count = HK_LENGTH(thread_columns)};
  size_t count = 0;
  for (size_t i = 0; i < p->thread_count; i++) {
    const profile_time *time = &p->threads[i].time;
    if (time->wall_ns)
      items[count++] =
          (item){.ns = time->wall_ns - time->ns[PROFILE_OWN_WORK], .thread = &p->threads[i]};
  }
  return fill(p, items, count, MAX_THREADS, fill_thread, out);
}

static bool make_calls(const profile *p, item *items, size_t most, digest_table *out) {
  *out = (digest_table){"Other calls", call_columns, .column_count = HK_LENGTH(call_columns)};
  for (size_t i = 0; i < p->call_count; i++)
    items[i] = (item){.ns = profile_launch_ns(&p->calls[i]), .row = &p->calls[i]};
  return fill(p, items, p->call_count, most, fill_call, out);
}

static bool make_stalls(const profile *p, item *items, digest_table *out) {
  *out = (digest_table){"Stalls", stall_columns, .column_count = HK_LENGTH(stall_columns)};
  for (size_t i = 0; i < p->stall_count; i++)
    items[i] = (item){.ns = p->stalls[i].ns, .row = p->stalls[i].row, .stall = &p->stalls[i]};
  return fill(p, items, p->stall_count, MAX_STALLS, fill_stall, out);
}

static int compare_causes(const profile_event *a, const profile_event *b) {
  int order = strcmp(a->row->kernel, b->row->kernel);
  return order ? order : PROFILE_ORDER(a->item->reason, b->item->reason);
}

static int by_cause(const void *left, const void *right) {
  const profile_event *a = left, *b = right;
  int order = compare_causes(a, b);
  return order ? order : PROFILE_ORDER(a->item->whole.start_ns, b->item->whole.start_ns);
}

static bool make_misses(const profile *p, item *items, size_t most, digest_table *out) {
  *out = (digest_table){"Misses", miss_columns, .column_count = HK_LENGTH(miss_columns)};
  profile_event *events = calloc(p->event_count + 1, sizeof *events);
  if (!events)
    return false;
  for (size_t i = 0; i < p->event_count; i++)
    events[i] = p->events[i];
  PROFILE_SORT(events, p->event_count, by_cause);
  size_t count = 0;
  for (size_t i = 0; i < p->event_count; i++) {
    if (!i || compare_causes(&events[i - 1], &events[i]) != 0)
      items[count++] = (item){.row = events[i].row, .events = &events[i]};
    items[count - 1].ns += events[i].item->whole.ns;
    items[count - 1].event_count++;
  }
  bool made = fill(p, items, count, most, fill_misses, out);
  free(events);
  return made;
}

bool digest_make_tables(const profile *p, size_t most, digest_table *out) {
  item *items =
      calloc(p->row_count + p->call_count + p->event_count + p->thread_count + p->stall_count + 1,
             sizeof *items);
  bool made = items && make_threads(p, items, &out[0]) && make_launches(p, items, most, &out[1]) &&
              make_calls(p, items, most, &out[2]) && make_stalls(p, items, &out[3]) &&
              make_lookups(p, items, most, &out[4]) && make_misses(p, items, most, &out[5]);
  free(items);
  return made;
}
