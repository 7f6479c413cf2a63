/* A cache's counters, indexed by hk_stat. Only general paths touch them. */
#ifndef HK_OBSERVE_COUNTERS_H
#define HK_OBSERVE_COUNTERS_H

#include <stdatomic.h>

#include <hkcache/hk.h>

#define HK_STAT_COUNT (HK_STAT_REMOTE_SKIPS + 1)

typedef struct hk_counters {
  _Atomic uint64_t values[HK_STAT_COUNT];
  char *notice; /* see notice.h; guarded by the miss mutex */
} hk_counters;

static inline void hk_counters_add(hk_counters *counters, hk_stat stat, int64_t change) {
  atomic_fetch_add_explicit(&counters->values[stat], (uint64_t)change, memory_order_relaxed);
}

static inline uint64_t hk_counters_read(const hk_counters *counters, hk_stat stat) {
  if ((unsigned)stat >= HK_STAT_COUNT)
    return 0;
  return atomic_load_explicit(&counters->values[stat], memory_order_relaxed);
}

#endif
