#include "batch/sightings.h"

#include "base/hash.h"

#define REGULAR_GAP 32
/* After this many sightings, the boundaries between its parts have cost a piece about as much as a
 * graph of its own. */
#define MANY_SIGHTINGS 64
#define DELAY_AFTER_FAILURE 64
#define SAMPLED_BYTES 512

/* Debt is counted in these parts of a direct launch. Any launch repays one. */
#define LAUNCH UINT64_C(128)
#define MOST_DEBT (4096 * LAUNCH)

static void repay(hk_sightings *sightings, uint64_t amount) {
  sightings->debt -= amount < sightings->debt ? amount : sightings->debt;
}

void hk_sightings_tick(hk_sightings *sightings, size_t launches) {
  sightings->clock++;
  repay(sightings, launches);
}

void hk_sightings_earn(hk_sightings *sightings, size_t count) {
  repay(sightings, count * LAUNCH / 8);
}

bool hk_sightings_spend(hk_sightings *sightings, size_t count) {
  if (sightings->debt > MOST_DEBT)
    return false;
  sightings->debt += (4 * count + 16) * LAUNCH;
  return true;
}

static hk_sighting *set_of(hk_sightings *sightings, const hk_piece *piece) {
  return sightings->sets[(piece->hash >> 1) % HK_SIGHTING_SETS];
}

static hk_sighting *find(hk_sightings *sightings, const hk_piece *piece) {
  hk_sighting *set = set_of(sightings, piece);
  for (size_t i = 0; i < HK_SIGHTING_WAYS; i++)
    if (set[i].hash == piece->hash && sightings->clock - set[i].last <= HK_SIGHTING_LIFE)
      return &set[i];
  return NULL;
}

/* What is lost by forgetting it. Long pieces matter most, and then those seen last. */
static uint64_t worth(const hk_sightings *sightings, const hk_sighting *sighting) {
  uint64_t age = sightings->clock - sighting->last;
  return age > HK_SIGHTING_LIFE ? 0 : (uint64_t)sighting->length * (HK_SIGHTING_LIFE + 1) - age;
}

static hk_sighting *add(hk_sightings *sightings, const hk_piece *piece) {
  hk_sighting *set = set_of(sightings, piece), *least = set;
  for (size_t i = 0; i < HK_SIGHTING_WAYS && least->hash; i++)
    if (!set[i].hash || worth(sightings, &set[i]) < worth(sightings, least))
      least = &set[i];
  hk_sighting fresh = {piece->hash, sightings->clock, (uint32_t)piece->count, .count = 1};
  if (least->hash && worth(sightings, least) > worth(sightings, &fresh))
    return NULL;
  *least = fresh;
  return least;
}

hk_sighting *hk_sightings_note(hk_sightings *sightings, const hk_piece *piece) {
  hk_sighting *sighting = find(sightings, piece);
  if (!sighting)
    return add(sightings, piece);
  uint16_t gap = (uint16_t)(sightings->clock - sighting->last);
  if (!gap)
    return sighting; /* a run that is also its own first piece */
  sighting->beats = gap == sighting->gap ? sighting->beats + (sighting->beats < UINT8_MAX) : 0;
  sighting->gap = gap;
  sighting->last = sightings->clock;
  sighting->count += sighting->count < UINT8_MAX;
  sighting->delay -= sighting->delay > 0;
  return sighting;
}

void hk_sightings_mark_served(hk_sightings *sightings, const hk_piece *piece) {
  hk_sighting *sighting = find(sightings, piece);
  if (sighting)
    sighting->is_served = true;
}

void hk_sightings_mark_failed(hk_sightings *sightings, const hk_piece *piece) {
  hk_sighting *sighting = hk_sightings_note(sightings, piece);
  if (sighting)
    sighting->delay = DELAY_AFTER_FAILURE;
}

bool hk_sighting_is_habit(const hk_sighting *sighting) {
  return !sighting->delay && (sighting->beats >= 2 || sighting->count >= MANY_SIGHTINGS);
}

bool hk_sighting_is_ripe(const hk_sighting *sighting) {
  return !sighting->delay && sighting->count >= 2 &&
         (!sighting->is_served || (sighting->beats && sighting->gap <= REGULAR_GAP) ||
          sighting->count >= MANY_SIGHTINGS);
}

/* Returns whether the bytes have another hash than `sample` had. */
static bool replace(uint8_t *sample, const void *bytes, size_t size) {
  uint8_t old = *sample;
  *sample = (uint8_t)(hk_hash_bytes(0, bytes, size) >> 56);
  return *sample != old;
}

/* In a long piece the samples lie at multiples of the golden ratio, so that they fall in step with
 * no pattern of kernels. */
hk_change hk_sighting_sample(hk_sighting *sighting, hk_batch_launch *const *launches,
                             size_t count) {
  size_t samples = count < HK_SIGHTING_SAMPLES ? count : HK_SIGHTING_SAMPLES;
  size_t changed = 0, resized = 0;
  for (size_t i = 0; i < samples; i++) {
    const hk_batch_launch *launch =
        launches[samples == count ? i : (i * HK_GOLDEN_RATIO >> 32) * count >> 32];
    size_t bytes = hk_batch_launch_value_bytes(launch);
    bool has_new_sizes = replace(&sighting->sizes[i], launch->sizes, sizeof launch->sizes);
    bool has_new_arguments = replace(&sighting->arguments[i], launch->words,
                                     bytes < SAMPLED_BYTES ? bytes : SAMPLED_BYTES);
    resized += has_new_sizes;
    changed += has_new_sizes || has_new_arguments;
  }
  if (sighting->count == 1 || 8 * changed <= samples)
    return HK_CHANGE_LITTLE;
  return 8 * resized > samples ? HK_CHANGE_SIZES : HK_CHANGE_ARGUMENTS;
}
