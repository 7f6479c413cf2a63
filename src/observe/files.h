/* The files that the settings `trace` and `metrics` ask for. */
#ifndef HK_OBSERVE_FILES_H
#define HK_OBSERVE_FILES_H

#include "observe/counters.h"
#include "observe/observer.h"

/* The metrics are `totals`. A failure becomes a notice in `counters`, and the result is then false.
 * Call it without the miss mutex. */
bool hk_observer_write_files(const hk_observer *observer, const hk_counters *totals,
                             hk_counters *counters);

#endif
