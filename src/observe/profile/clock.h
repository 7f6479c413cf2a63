/* The profiler's clock, in nanoseconds of CLOCK_MONOTONIC. A timed launch reads it at least twice,
 * so where the processor's time-stamp counter is steady it uses that, at half the cost. */
#ifndef HK_OBSERVE_PROFILE_CLOCK_H
#define HK_OBSERVE_PROFILE_CLOCK_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/attributes.h"
#include "base/clock.h"

typedef struct hk_clock_scale {
  uint64_t ticks, ns;      /* one moment, by both clocks */
  _Atomic uint64_t factor; /* nanoseconds in 2^32 ticks; 0 for the system's clock */
} hk_clock_scale;

extern HK_HIDDEN hk_clock_scale hk_clock;

/* Measures the counter's rate. The first call takes two milliseconds, and later ones do nothing. */
void hk_clock_calibrate(void);

static inline uint64_t hk_clock_now(void) {
#ifdef __x86_64__
  /* Pairs with the release in hk_clock_calibrate. */
  uint64_t factor = atomic_load_explicit(&hk_clock.factor, memory_order_acquire);
  if (HK_LIKELY(factor)) {
    __extension__ unsigned __int128 ticks = __builtin_ia32_rdtsc() - hk_clock.ticks;
    return hk_clock.ns + (uint64_t)(ticks * factor >> 32);
  }
#endif
  return (uint64_t)hk_now_ns();
}

/* The counters of two processors may differ by a few ticks. */
static inline uint64_t hk_clock_between(uint64_t start, uint64_t end) {
  return HK_LIKELY(end > start) ? end - start : 0;
}

#endif
