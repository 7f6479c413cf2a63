/* A timeline's axis. It runs evenly, except that it skips long gaps in which no thread made a call.
 */
#ifndef HK_COMMAND_PROFILE_AXIS_H
#define HK_COMMAND_PROFILE_AXIS_H

#include "profile.h"

enum { AXIS_PIXELS = 1005, AXIS_GAP_PIXELS = 8, AXIS_MAX_GAPS = 16 };

typedef struct axis_gap {
  uint64_t from_ns, to_ns;
} axis_gap;

typedef struct axis {
  uint64_t from_ns, to_ns;
  double pixels_per_ns;
  axis_gap gaps[AXIS_MAX_GAPS]; /* in the order of time */
  size_t gap_count;
} axis;

/* An axis that skips nothing. */
axis axis_make(uint64_t from_ns, uint64_t to_ns);
/* Makes it skip the longest gaps of these threads. False if memory runs out. */
bool axis_skip_gaps(axis *a, const profile_thread *threads, size_t count);
/* From 0 to AXIS_PIXELS. */
double axis_x(const axis *a, uint64_t ns);
uint64_t axis_time(const axis *a, double x);

/* From when on the journal may have had no room for the thread's launches; 0 if it kept all. */
uint64_t axis_dropped_from(const profile_thread *t);

#endif
