/* A peer's time over hkcache's. A virtual CPU's speed drifts, so the two take turns on one. */
#include <string.h>

#include "subject.h"

#define TURNS 101
#define LOOKUPS ((size_t)4 * SUITE_WINDOW)

typedef struct duel {
  const suite_subject *peer;
  size_t key_count;
} duel;

/* The other side has just pushed this one's table out of the processor's caches. */
static double time_turn(suite_reader *reader) {
  suite_reader_run(reader, SUITE_WINDOW);
  double start = suite_now();
  suite_reader_run(reader, LOOKUPS);
  return suite_now() - start;
}

static bool run_duel(gb_state *state, void *arg) {
  const duel *self = arg;
  const suite_fixture *fixture = suite_fixture_get(self->peer, self->key_count);
  if (!fixture || !suite_pin(0))
    return false;
  /* Half a round apart, so that neither finds the keys where the other has fetched them. */
  suite_reader ours = suite_reader_begin(&suite_lookup, fixture, 0, 2);
  suite_reader theirs = suite_reader_begin(self->peer, fixture, 1, 2);
  double ratios[TURNS];
  gb_start(state);
  for (size_t i = 0; i < TURNS; i++) {
    double seconds = time_turn(&ours);
    ratios[i] = time_turn(&theirs) / seconds;
  }
  gb_stop(state);
  gb_counter(state, "ratio", suite_median(ratios, TURNS));
  bool right = suite_reader_end(&theirs);
  return suite_reader_end(&ours) && suite_unpin() && right;
}

void suite_add_duel(const suite_subject *peer, size_t key_count) {
  gb_add(run_duel, &(duel){peer, key_count}, sizeof(duel), (gb_options){.iterations = 1},
         "duel%s/%zu", strchr(peer->name, '/'), key_count);
}
