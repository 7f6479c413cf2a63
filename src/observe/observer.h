/* A cache's observer passes each event to the journal, the miss log and the listener. */
#ifndef HK_OBSERVE_OBSERVER_H
#define HK_OBSERVE_OBSERVER_H

#include "base/settings.h"
#include "observe/counters.h"
#include "observe/miss_info.h"
#include "observe/profile/rows.h"

/* It is part of struct hk_cache, which is never freed. */
typedef struct hk_observer {
  /* Constant. The paths are absolute, or NULL. */
  bool is_profiling; /* hits and launches take a slower path, to the journal */
  bool times_device, logs_to_stderr;
  char *miss_log, *trace, *metrics;
  int creator; /* the process's id */

  /* Written under the lock. */
  _Atomic(hk_event_fn *) listener;
  void *user;
} hk_observer;

/* Fails if a file that the settings name cannot be written. There is then nothing to free. */
hk_status hk_observer_init(hk_observer *observer, const hk_settings *settings);

static inline bool hk_observer_is_watching(const hk_observer *observer) {
  return observer->is_profiling || observer->logs_to_stderr || observer->miss_log ||
         observer->listener;
}

/* The name under which this process writes `path`; NULL if out of memory. */
char *hk_observer_path(const hk_observer *observer, const char *path);

/* Reports a miss, after hk_miss_end. */
void hk_observer_tell(hk_observer *observer, const hk_row_key *key, hk_target *target,
                      hk_event_kind kind, hk_status status, const hk_miss_info *miss);

/* Counts the last `ns` of this thread as a wait for another thread's compile. Only for a process
 * that is profiling. */
void hk_observer_count_wait(const char *caller, uint64_t ns);

/* ---- The files that the settings `trace` and `metrics` name ---- */

/* Writes `totals` as the metrics. On failure it leaves a notice in `counters` and returns false. */
bool hk_observer_write_files(const hk_observer *observer, const hk_counters *totals,
                             hk_counters *counters);

#endif
