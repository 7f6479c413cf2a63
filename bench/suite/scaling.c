/* How much of its speed a thread keeps when all CPUs look up at once.
 *
 * A virtual CPU's speed depends on its neighbours, and changes by a third within a second. So each
 * is compared with itself a moment before, over many rounds. */
#include <pthread.h>

#include "subject.h"

#define ROUNDS 15
#define WARM_UP_LOOKUPS 100000 /* a CPU that slept takes a while to reach its speed */
#define LOOKUPS 500000

typedef struct contest {
  const suite_subject *subject;
  int threads;
  pthread_barrier_t barrier;
  pthread_mutex_t mutex;
  double alone[ROUNDS], together[ROUNDS]; /* sums over the threads */
} contest;

/* The lookups after the timed ones keep this CPU busy until the slowest has finished too. */
static void add_time(contest *c, suite_reader *reader, size_t margin, double *sum) {
  suite_reader_run(reader, WARM_UP_LOOKUPS + margin);
  double start = suite_now();
  suite_reader_run(reader, LOOKUPS);
  double seconds = suite_now() - start;
  suite_reader_run(reader, margin);
  pthread_mutex_lock(&c->mutex);
  *sum += seconds;
  pthread_mutex_unlock(&c->mutex);
}

static void report(gb_state *state, const contest *c) {
  double kept[ROUNDS];
  for (size_t round = 0; round < ROUNDS; round++)
    kept[round] = c->alone[round] / c->together[round];
  gb_counter(state, "kept", suite_median(kept, ROUNDS));
}

/* Every thread passes every barrier, even after a failure. */
static bool run_rounds(gb_state *state, void *arg) {
  contest *c = *(contest **)arg;
  const suite_fixture *fixture = suite_fixture_get(c->subject, SUITE_FEW_KEYS);
  if (!fixture)
    return false;
  int index = gb_thread_index(state);
  bool pinned = suite_pin(index);
  suite_reader reader = suite_reader_begin(c->subject, fixture, index, c->threads);
  gb_start(state);
  for (size_t round = 0; round < ROUNDS; round++) {
    for (int turn = 0; turn < c->threads; turn++) {
      if (turn == index)
        add_time(c, &reader, 0, &c->alone[round]);
      pthread_barrier_wait(&c->barrier);
    }
    add_time(c, &reader, LOOKUPS, &c->together[round]);
    pthread_barrier_wait(&c->barrier);
  }
  gb_stop(state);
  report(state, c);
  return suite_reader_end(&reader) && suite_unpin() && pinned;
}

SUITE_GROUP(11) {
  static contest contests[] = {{.subject = &suite_lookup}, {.subject = &suite_control}};
  const gb_options once = {.threads = suite_cpu_count(), .repetitions = 1, .iterations = 1};
  for (size_t i = 0; i < SUITE_COUNT(contests) && once.threads > 1; i++) {
    contest *c = &contests[i];
    c->threads = once.threads;
    pthread_mutex_init(&c->mutex, NULL);
    pthread_barrier_init(&c->barrier, NULL, (unsigned)c->threads);
    gb_add(run_rounds, &c, sizeof(contest *), once, "scaling/%s", c->subject->name);
  }
}
