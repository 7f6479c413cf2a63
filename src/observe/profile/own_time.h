/* The library's part of a plain launch's time. It is a few instructions that never vary, and timing
 * them takes longer than running them. So a thread times that part in its first launches, and then
 * in a sample. The other launches are given the least time that it has measured. */
#ifndef HK_OBSERVE_PROFILE_OWN_TIME_H
#define HK_OBSERVE_PROFILE_OWN_TIME_H

#include "observe/profile/clock.h"
#include "observe/profile/journal_format.h"

enum { HK_OWN_TIME_FIRST = 256, HK_OWN_TIME_PERIOD = 16 };

typedef struct hk_own_time {
  uint32_t least_ns;
  uint16_t measured; /* launches, up to HK_OWN_TIME_FIRST */
  uint16_t to_skip;  /* launches before the next one that is timed */
} hk_own_time;

/* The library's time in a launch that began at `start_ns` and is about to reach the backend. */
static inline uint32_t hk_own_time_take(hk_own_time *time, uint64_t start_ns) {
  if (HK_LIKELY(time->to_skip)) {
    time->to_skip--;
    return time->least_ns;
  }
  uint32_t ns = hk_span_own_ns(hk_clock_between(start_ns, hk_clock_now()));
  if (!time->measured || ns < time->least_ns)
    time->least_ns = ns;
  if (time->measured < HK_OWN_TIME_FIRST)
    time->measured++;
  if (time->measured == HK_OWN_TIME_FIRST)
    time->to_skip = HK_OWN_TIME_PERIOD - 1;
  return ns;
}

#endif
