/* Times in nanoseconds, counted in buckets that are a sixteenth of an octave wide. */
#ifndef HK_OBSERVE_PROFILE_HISTOGRAM_H
#define HK_OBSERVE_PROFILE_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

/* The last bucket takes all from about two minutes up. */
enum { HK_OCTAVE_LOG2 = 4, HK_OCTAVE = 1 << HK_OCTAVE_LOG2, HK_BUCKETS = 34 * HK_OCTAVE };

typedef struct hk_histogram {
  uint64_t sum, max, buckets[HK_BUCKETS];
} hk_histogram;

/* Each value below 32 has a bucket of its own. The xor is a subtraction from 63 that gcc folds into
 * the bit scan. */
static inline size_t hk_bucket_of(uint64_t ns) {
  size_t shift = ((unsigned)__builtin_clzll(ns | HK_OCTAVE) ^ 63U) - HK_OCTAVE_LOG2;
  size_t bucket = shift * HK_OCTAVE + (ns >> shift);
  return bucket < HK_BUCKETS ? bucket : HK_BUCKETS - 1;
}

static inline void hk_histogram_add(hk_histogram *histogram, uint64_t ns) {
  histogram->sum += ns;
  histogram->max = ns > histogram->max ? ns : histogram->max;
  histogram->buckets[hk_bucket_of(ns)]++;
}

static inline void hk_histogram_merge(hk_histogram *into, const hk_histogram *from) {
  into->sum += from->sum;
  into->max = from->max > into->max ? from->max : into->max;
  for (size_t i = 0; i < HK_BUCKETS; i++)
    into->buckets[i] += from->buckets[i];
}

#endif
