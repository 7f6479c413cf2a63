/* Hits: every path and every peer, at each number of keys, on one thread and on all CPUs. */
#include "subject.h"

/* Stepping is slow, so the count of a large set is the mean over this many of its shuffled keys. */
#define COUNTED_KEYS 256

typedef struct hits {
  const suite_subject *subject;
  size_t key_count;
  int threads;
  double instructions; /* 0 until counted */
} hits;

static bool count_instructions(hits *self, const suite_fixture *fixture) {
  const bench_path *path = self->subject->path;
  suite_reader reader = suite_reader_begin(self->subject, fixture, 0, 1);
  bench_run run = {reader.keys, false};
  /* Whole rounds of a small set, and of the copies of the flags. */
  size_t iterations = reader.keys->count > BENCH_FLAG_COPIES ? COUNTED_KEYS : BENCH_FLAG_COPIES;
  bool counted = suite_count(path->loop, path->empty ? path->empty : bench_lookup.empty, &run,
                             iterations, &self->instructions);
  reader.wrong = run.wrong;
  return suite_reader_end(&reader) && counted;
}

static bool time_lookups(gb_state *state, const hits *self, const suite_fixture *fixture) {
  uint64_t misses = bench_keys_misses(&fixture->visited);
  suite_reader reader =
      suite_reader_begin(self->subject, fixture, gb_thread_index(state), self->threads);
  suite_reader_run(&reader, 1); /* a thread's first call registers it */

  size_t lookups = gb_start(state);
  double start = suite_now();
  suite_reader_run(&reader, lookups);
  double seconds = suite_now() - start;
  gb_stop(state);

  /* What a lookup takes on each thread. Google Benchmark's own time is divided by their number. */
  gb_counter(state, "ns", seconds * 1e9 / (double)lookups);
  return suite_reader_end(&reader) &&
         (bench_keys_misses(&fixture->visited) == misses || gb_fail("a warm key missed"));
}

static bool run_hits(gb_state *state, void *arg) {
  hits *self = arg;
  const suite_fixture *fixture = suite_fixture_get(self->subject, self->key_count);
  if (!fixture)
    return false;
  if (self->threads == 1) {
    if (self->instructions == 0 && !count_instructions(self, fixture))
      return false;
    suite_report_instructions(state, self->instructions);
  }
  if (!suite_pin(gb_thread_index(state)))
    return false;
  bool timed = time_lookups(state, self, fixture);
  return suite_unpin() && timed;
}

void suite_add_hits(const suite_subject *subject, size_t key_count, int threads) {
  const hits arg = {subject, key_count, threads, 0};
  gb_add(run_hits, &arg, sizeof arg, (gb_options){.threads = threads}, "%s/%zu", subject->name,
         key_count);
}

/* On one thread and on all CPUs; for a curve, on the powers of two between them as well. */
static void add_threads(const suite_subject *subject, size_t key_count, bool curve) {
  int cpus = suite_cpu_count();
  for (int threads = 1; threads < cpus; threads = curve ? threads * 2 : cpus)
    suite_add_hits(subject, key_count, threads);
  suite_add_hits(subject, key_count, cpus);
}

SUITE_GROUP(10) {
  for (size_t i = 0; i < SUITE_COUNT(suite_sizes); i++) {
    size_t keys = suite_sizes[i];
    bool is_headline = keys == SUITE_FEW_KEYS;
    for (const suite_subject *const *peer = suite_peers(); *peer; peer++) {
      add_threads(*peer, keys, is_headline);
      if (keys > 1)
        suite_add_duel(*peer, keys);
    }
    if (is_headline)
      add_threads(&suite_control, keys, true);
    for (const suite_subject *const *path = suite_paths; *path; path++)
      add_threads(*path, keys, is_headline && *path == &suite_lookup);
  }
}
