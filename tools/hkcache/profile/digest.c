/* The digest's words: how the run ended, its totals, what is missing from them, and the advice. */
#include "digest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "../spell.h"
#include "base/containers.h"

enum { LABEL_CHARACTERS = 90, MAX_TARGETS = 8, MAX_MESSAGES = 5, MAX_PROCESSES = 3 };
enum { MAX_COMPARED = 200 };

void digest_take(hk_strings *list, hk_text *text) {
  hk_strings_take(list, text->failed ? NULL : strdup(hk_text_string(text)));
  hk_text_free(text);
}

/* The flags in which a row differs from the costliest other rows of its kernel. */
static void find_telling_flags(const profile *p, const profile_row *row, hk_strings *out) {
  hk_strings others[MAX_COMPARED];
  size_t count = 0;
  for (size_t i = 0; i < p->row_count && count < MAX_COMPARED; i++)
    if (strcmp(p->rows[i].kernel, row->kernel) == 0)
      others[count++] = profile_flags(&p->rows[i]);
  for (size_t i = 0; i < row->flag_count; i++) {
    size_t sharing = 0;
    while (sharing < count && hk_strings_has(&others[sharing], row->flags[i]))
      sharing++;
    if (sharing < count)
      hk_strings_add(out, row->flags[i]);
  }
}

/* If the list is too long, the flags that all those rows share are left out. */
static void spell_flags(const profile *p, const profile_row *row, hk_text *out) {
  hk_strings all = profile_flags(row), telling = {0};
  spell_words(&all, out);
  if (out->size > LABEL_CHARACTERS)
    find_telling_flags(p, row, &telling);
  if (telling.count && telling.count < all.count) {
    hk_text_truncate(out, 0);
    hk_text_puts(out, "... ");
    spell_words(&telling, out);
  }
  out->failed |= telling.failed;
  hk_strings_free(&telling);
}

/* Where the list of parameters opens; the length if the name ends in none. */
static size_t end_of_function_name(const char *name) {
  size_t length = strlen(name), depth = 0;
  for (size_t at = length; at && name[length - 1] == ')'; at--) {
    depth += name[at - 1] == ')';
    if (name[at - 1] == '(' && !--depth)
      return at - 1 ? at - 1 : length;
  }
  return length;
}

void digest_kernel_name(const char *name, size_t most, hk_text *out) {
  static const char anonymous[] = "(anonymous namespace)::";
  if (strlen(name) <= most) {
    spell_clipped(name, most, out);
    return;
  }
  const char *end = name + end_of_function_name(name);
  hk_text brief = {0};
  for (const char *at = name + (hk_starts_with(name, "void ") ? 5 : 0); at < end;) {
    size_t word = 0;
    while (isalnum((unsigned char)at[word]) || at[word] == '_')
      word++;
    if (hk_starts_with(at, anonymous)) {
      at += sizeof anonymous - 1;
    } else if (word && hk_starts_with(at + word, "::")) {
      at += word + 2;
    } else {
      hk_text_append(&brief, at, word ? word : 1);
      at += word ? word : 1;
    }
  }
  spell_clipped(hk_text_string(&brief), most, out);
  out->failed |= brief.failed;
  hk_text_free(&brief);
}

char *digest_label(const profile *p, const profile_row *row) {
  hk_text label = {0}, flags = {0};
  digest_kernel_name(row->kernel, LABEL_CHARACTERS, &label);
  /* The summary gives the device's name, which is in brackets. */
  if (p->has_many_targets && *row->target)
    hk_text_printf(&label, " [%.*s]", (int)strcspn(row->target, " "), row->target);
  spell_flags(p, row, &flags);
  hk_text_puts(&label, row->flag_count ? " " : "");
  spell_clipped(hk_text_string(&flags), LABEL_CHARACTERS, &label);
  char *copy = label.failed || flags.failed ? NULL : strdup(hk_text_string(&label));
  hk_text_free(&label);
  hk_text_free(&flags);
  return copy;
}

void digest_tiers(const hk_miss_counts *counts, hk_text *out) {
  const char *comma = "";
  for (hk_tier tier = HK_TIER_COMPILER; tier > HK_TIER_NONE; tier--) {
    if (!counts->tiers[tier])
      continue;
    hk_text_printf(out, "%s%" PRIu64 " %s", comma, counts->tiers[tier], hk_tier_name(tier));
    comma = ", ";
  }
}

static void write_headline(const profile *p, hk_text *out) {
  const run_result *run = &p->run;
  spell_clipped(run->program ? run->program : p->recordings->head.program, LABEL_CHARACTERS, out);
  if (!run->program) {
    hk_text_printf(out, ", recorded for %s", spell_duration(p->end_ns - p->start_ns).text);
    return;
  }
  if (run->signal)
    hk_text_printf(out, " was killed by signal %d (%s)", run->signal, strsignal(run->signal));
  else
    hk_text_printf(out, " exited with status %d", run->status);
  hk_text_printf(out, " after %s", spell_duration(run->ns).text);
}

const char *digest_part_words(size_t part) {
  static const char *const words[PROFILE_PARTS] = {"launching",  "waiting for the device",
                                                   "copying",    "compiling and loading",
                                                   "allocating", "the program's own work"};
  return words[part];
}

static double percent(const profile_time *time, size_t part) {
  return time->wall_ns ? 100 * (double)time->ns[part] / (double)time->wall_ns : 0;
}

void digest_verdict(const profile *p, hk_text *out) {
  enum { QUEUE_FULL_NS = 50000, MANY_LAUNCHES = 1000 };
  const profile_time *time = &p->main->time;
  size_t bound = profile_bound(time);
  hk_text_printf(out, "%s: %s (%.0f%%) of the %s from the %sthread's first call to its last",
                 digest_part_words(bound), spell_duration(time->ns[bound]).text,
                 percent(time, bound), spell_duration(time->wall_ns).text,
                 p->thread_count > 1 ? "busiest " : "");
  if (bound == HK_LAUNCHING && time->launches >= MANY_LAUNCHES &&
      time->ns[bound] / time->launches >= QUEUE_FULL_NS)
    hk_text_puts(out, ". Launches this slow are mostly waiting for room in the device's queue");
  if (bound == PROFILE_OWN_WORK && p->totals.foreign_launches)
    hk_text_puts(out, ". That includes a framework's dispatch, and compilers outside the driver");
}

static void add_fact(digest *d, const char *topic, hk_text *fact) {
  hk_strings_add(&d->topics, topic);
  digest_take(&d->facts, fact);
}

static void add_targets(const profile *p, digest *d) {
  hk_strings targets = {0};
  hk_text fact = {0};
  for (size_t i = 0; i < p->row_count && targets.count <= MAX_TARGETS; i++) {
    if (!*p->rows[i].target || hk_strings_has(&targets, p->rows[i].target))
      continue;
    hk_strings_add(&targets, p->rows[i].target);
    hk_text_puts(&fact, targets.count > 1 ? ", " : "");
    spell_clipped(targets.count > MAX_TARGETS ? "..." : p->rows[i].target, LABEL_CHARACTERS, &fact);
  }
  hk_text_printf(&fact, "%s%s in %s", fact.size ? "; " : "",
                 spell_count(p->thread_count, "thread", "threads").text,
                 spell_count(p->process_count, "process", "processes").text);
  fact.failed |= targets.failed;
  hk_strings_free(&targets);
  add_fact(d, "ran on", &fact);
}

static void add_facts(const profile *p, digest *d) {
  const profile_totals *t = &p->totals;
  hk_text fact = {0};
  if (p->main) {
    digest_verdict(p, &fact);
    add_fact(d, "bound by", &fact);
    for (size_t i = 0; i < PROFILE_PARTS; i++)
      hk_text_printf(&fact, "%s%s %.0f%%", i ? ", " : "",
                     i == PROFILE_OWN_WORK ? "own work" : profile_part_name(i),
                     percent(&p->main->time, i));
    add_fact(d, "time", &fact);
  }
  add_targets(p, d);
  bool has_lookups =
      t->uses.hits || t->misses.misses || t->uses.launches > t->foreign_launches || p->event_count;
  hk_text_printf(&fact, "%" PRIu64 " in %s of host time", t->uses.launches,
                 spell_duration(t->own_ns + t->driver_ns).text);
  if (has_lookups)
    hk_text_printf(&fact, ": %s in hkcache, %s in the driver", spell_duration(t->own_ns).text,
                   spell_duration(t->driver_ns).text);
  if (has_lookups && t->foreign_launches)
    hk_text_printf(&fact, "; %" PRIu64 " did not go through hkcache", t->foreign_launches);
  if (t->foreign_graphs)
    hk_text_printf(&fact, "; also %s, whose kernels are not counted",
                   spell_count(t->foreign_graphs, "graph launch", "graph launches").text);
  if (t->uses.failed_launches)
    hk_text_printf(&fact, "; %" PRIu64 " more failed", t->uses.failed_launches);
  add_fact(d, "launches", &fact);
  if (!has_lookups)
    return;
  hk_text_printf(&fact, "%" PRIu64 ": %s, %s", t->uses.hits + t->misses.misses,
                 spell_count(t->uses.hits, "hit", "hits").text,
                 spell_count(t->misses.misses, "miss", "misses").text);
  add_fact(d, "lookups", &fact);
  hk_text_printf(&fact, "%" PRIu64 " in %s; loading took %s", t->misses.tiers[HK_TIER_COMPILER],
                 spell_duration(t->misses.compile_ns).text, spell_duration(t->misses.load_ns).text);
  if (t->misses.reloads)
    hk_text_printf(&fact, ", with %s", spell_count(t->misses.reloads, "reload", "reloads").text);
  add_fact(d, "compiles", &fact);
}

static void warn_of_unfinished(const profile *p, hk_strings *warnings) {
  hk_text text = {0};
  hk_text_printf(&text, "No orderly exit was recorded for %s:",
                 spell_count(p->totals.unfinished, "process", "processes").text);
  for (size_t i = 0, named = 0; i < p->process_count && named < MAX_PROCESSES; i++) {
    const hk_journal_head *head = &p->recordings[i].head;
    if (!head->end_ns)
      hk_text_printf(&text, "%s %s (%" PRIu64 ")", named++ ? "," : "", head->program, head->pid);
  }
  hk_text_printf(&text,
                 "%s. That follows a signal, _exit or exec, or the process still runs. All that it "
                 "had finished is counted.",
                 p->totals.unfinished > MAX_PROCESSES ? " and others" : "");
  digest_take(warnings, &text);
}

static void add_warnings(const profile *p, hk_strings *warnings) {
  const profile_totals *t = &p->totals;
  hk_strings_add_all(warnings, &p->notes);
  if (!p->process_count && !p->unreadable)
    hk_strings_add(warnings, "No process was seen to use hkcache, CUDA or OpenCL. A process is "
                             "seen only if it inherits the "
                             "environment, and OpenCL only through a loader that has layers.");
  else if (!p->row_count)
    hk_strings_add(warnings, "No kernel was looked up or launched.");
  if (t->misses.failures)
    hk_strings_take(
        warnings,
        hk_format(
            "%s failed. The table of misses says how.",
            spell_count(t->misses.failures, "request for a kernel", "requests for kernels").text));
  if (t->unfinished)
    warn_of_unfinished(p, warnings);
  if (t->dropped)
    hk_strings_take(
        warnings,
        hk_format(
            "%s dropped (%s, %s, %s). Counts and times include them; timelines and the list of "
            "misses do not.%s",
            spell_count(t->dropped, "trace event was", "trace events were").text,
            spell_count(t->uses.dropped_spans, "launch", "launches").text,
            spell_count(t->dropped_calls, "other call", "other calls").text,
            spell_count(t->dropped - t->uses.dropped_spans - t->dropped_calls, "miss", "misses")
                .text,
            t->uses.dropped_spans ? " --trace-events keeps more launches." : ""));
  if (t->lost)
    hk_strings_take(warnings, hk_format("Counts or times are incomplete: %" PRIu64
                                        " lookups and launches found no room in a journal, or were "
                                        "a forked child's that could not make one.",
                                        t->lost));
  if (p->unreadable)
    hk_strings_take(warnings, hk_format("The counts are incomplete: %s could not be read.",
                                        spell_count(p->unreadable, "journal", "journals").text));
}

static bool add_advice(const finding *f, digest *d) {
  size_t at = 0;
  while (at < d->advice_count && d->advice[at].kind != f->kind)
    at++;
  if (at == d->advice_count) {
    if (!hk_array_grow(d->advice, d->advice_count))
      return false;
    d->advice[d->advice_count++] = (digest_advice){.kind = f->kind};
  }
  digest_advice *advice = &d->advice[at];
  advice->saving_ns += f->saving_ns;
  if (advice->messages.count < MAX_MESSAGES)
    hk_strings_add(&advice->messages, hk_text_string(&f->message));
  else
    advice->left_out++;
  return !advice->messages.failed;
}

static int by_saving(const void *left, const void *right) {
  const digest_advice *a = left, *b = right;
  int order = PROFILE_ORDER(b->saving_ns, a->saving_ns);
  return order ? order : strcmp(a->kind->name, b->kind->name);
}

bool digest_make(const profile *p, size_t most, digest *out) {
  *out = (digest){0};
  write_headline(p, &out->headline);
  if (p->row_count || p->call_count)
    add_facts(p, out);
  add_warnings(p, &out->warnings);
  for (size_t i = 0; i < p->finding_count; i++)
    if (!add_advice(&p->findings[i], out))
      return false;
  PROFILE_SORT(out->advice, out->advice_count, by_saving);
  return digest_make_tables(p, most, out->tables) && !out->headline.failed && !out->topics.failed &&
         !out->facts.failed && !out->warnings.failed;
}

void digest_free(digest *d) {
  for (digest_table *table = d->tables; table < d->tables + DIGEST_TABLES; table++) {
    for (size_t i = 0; i < table->line_count; i++) {
      hk_strings_free(&table->lines[i].cells);
      hk_strings_free(&table->lines[i].notes);
    }
    free(table->lines);
  }
  for (size_t i = 0; i < d->advice_count; i++)
    hk_strings_free(&d->advice[i].messages);
  free(d->advice);
  hk_text_free(&d->headline);
  hk_strings_free(&d->topics);
  hk_strings_free(&d->facts);
  hk_strings_free(&d->warnings);
}
