/* What a target remembers of the pieces that were submitted lately, to tell which are worth a
 * graph. Building a graph costs about as much as launching its kernels directly four times. All of
 * it is guarded by the lock. */
#ifndef HK_BATCH_SIGHTINGS_H
#define HK_BATCH_SIGHTINGS_H

#include "batch/launches.h"

/* A piece is forgotten after this many submits without it. */
#define HK_SIGHTING_LIFE 256

enum { HK_SIGHTING_SAMPLES = 16, HK_SIGHTING_WAYS = 4, HK_SIGHTING_SETS = 1024 };

typedef struct hk_sighting {
  uint64_t hash; /* 0 for none */
  uint64_t last; /* the clock when it was last seen */
  uint32_t length;
  uint16_t gap;   /* between the last two sightings */
  uint8_t count;  /* of sightings; it saturates */
  uint8_t delay;  /* sightings that must pass after its graph failed */
  uint8_t beats;  /* how many gaps in a row have equalled the one before; it saturates */
  bool is_served; /* graphs of its parts have run it, so a graph of its own gains little */
  uint8_t arguments[HK_SIGHTING_SAMPLES], sizes[HK_SIGHTING_SAMPLES]; /* hashes, of some launches */
} hk_sighting;

typedef struct hk_sightings {
  uint64_t clock; /* counts submits */
  uint64_t debt;  /* for graphs that were built on the chance that their piece recurs */
  hk_sighting sets[HK_SIGHTING_SETS][HK_SIGHTING_WAYS];
} hk_sightings;

/* Begins a submit of so many launches. */
void hk_sightings_tick(hk_sightings *sightings, size_t launches);
/* Counts a sighting. The result lasts until the next call. It is NULL if longer pieces fill the
 * room. */
hk_sighting *hk_sightings_note(hk_sightings *sightings, const hk_piece *piece);
void hk_sightings_mark_served(hk_sightings *sightings, const hk_piece *piece);
void hk_sightings_mark_failed(hk_sightings *sightings, const hk_piece *piece);

/* Whether its piece is worth a graph. The second is for a graph that serves only one set of sizes,
 * and so takes many uses to pay for itself. */
bool hk_sighting_is_ripe(const hk_sighting *sighting);
bool hk_sighting_is_habit(const hk_sighting *sighting);

typedef enum hk_change { HK_CHANGE_LITTLE, HK_CHANGE_ARGUMENTS, HK_CHANGE_SIZES } hk_change;

/* Estimates what has changed in more than an eighth of the launches since the last call. */
hk_change hk_sighting_sample(hk_sighting *sighting, hk_batch_launch *const *launches, size_t count);

/* Among sequences that never repeat, short pieces still recur by chance, and building all their
 * graphs would cost more than they save. So such builds are held to a small share of the launches.
 * Returns whether one of `count` nodes may be built now. */
bool hk_sightings_spend(hk_sightings *sightings, size_t count);
/* Launches that went through a graph pay for more builds. */
void hk_sightings_earn(hk_sightings *sightings, size_t count);

#endif
