/* Reading figures from a histogram. These are inline so that tests of the library can use them. */
#ifndef HK_COMMAND_PERCENTILES_H
#define HK_COMMAND_PERCENTILES_H

#include "observe/profile/histogram.h"

/* The least value in a bucket. HK_BUCKETS itself is allowed. */
static inline uint64_t hk_bucket_start(size_t bucket) {
  size_t shift = bucket < HK_OCTAVE ? 0 : bucket / HK_OCTAVE - 1;
  return (uint64_t)(bucket - shift * HK_OCTAVE) << shift;
}

static inline uint64_t hk_histogram_count(const hk_histogram *histogram) {
  uint64_t count = 0;
  for (size_t i = 0; i < HK_BUCKETS; i++)
    count += histogram->buckets[i];
  return count;
}

/* The middle of the bucket that holds the percentile, and so within 3.2% of it; 0 if empty. It
 * is never above the maximum. */
static inline uint64_t hk_histogram_percentile(const hk_histogram *histogram, double fraction) {
  double wanted = fraction * (double)hk_histogram_count(histogram), seen = 0;
  for (size_t i = 0; i < HK_BUCKETS; i++) {
    seen += (double)histogram->buckets[i];
    uint64_t middle = (hk_bucket_start(i) + hk_bucket_start(i + 1) - 1) / 2;
    if (seen >= wanted && seen > 0)
      return middle < histogram->max ? middle : histogram->max;
  }
  return 0;
}

#endif
