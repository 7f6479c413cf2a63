/* A profile is all processes of a run, added up. Strings and histograms point into the recordings.
 */
#ifndef HK_COMMAND_PROFILE_H
#define HK_COMMAND_PROFILE_H

#include <stdio.h>
#include <stdlib.h>

#include "base/strings.h"
#include "observe/profile/journal_reader.h"
#include "percentiles.h"
#include "run.h"

/* One kernel, target and list of flags, or one function that was called, in all processes. */
typedef hk_recorded_row profile_row;

typedef struct profile_event {
  const hk_event_item *item;
  const hk_recording *process;
  const profile_row *row;
} profile_event;

/* A thread's time has a part for each activity, and one for the program's own work. */
enum { PROFILE_OWN_WORK = HK_ACTIVITIES, PROFILE_PARTS };

typedef struct profile_time {
  uint64_t wall_ns, ns[PROFILE_PARTS]; /* the parts add up to the wall time */
  uint64_t launches;
} profile_time;

/* Its spans and events are in the order of time. */
typedef struct profile_thread {
  const hk_recording *process;
  const hk_thread_name *name;
  hk_span *spans;
  const hk_event_item **events;
  size_t event_count, span_count;
  uint64_t first_ns; /* where `time` begins */
  profile_time time; /* all 0 for one of the library's own threads */
} profile_thread;

/* One long call; or, with the part PROFILE_OWN_WORK, a long time before the call in `row`. */
typedef struct profile_stall {
  uint64_t start_ns, ns;
  size_t part;
  const hk_recording *process;
  const hk_thread_name *thread;
  const profile_row *row;
} profile_stall;

typedef struct profile_totals {
  hk_miss_counts misses;
  hk_use_counts uses; /* of kernels */
  uint64_t foreign_launches, foreign_graphs, dropped_calls;
  profile_time time; /* of all threads */
  uint64_t own_ns, driver_ns, dropped, lost;
  size_t unfinished; /* processes with no orderly exit */
} profile_totals;

typedef struct profile {
  run_result run;
  hk_recording *recordings; /* by their start */
  size_t process_count, unreadable;
  hk_recording *joined; /* they hold the bytes of journals that were joined to another */
  size_t joined_count;
  hk_strings notes; /* why less was seen than should have been */
  hk_strings names; /* demangled ones, which rows point at */

  profile_row *rows, *calls; /* of kernels and of functions, the costliest first, in one array */
  const profile_row **row_of;
  size_t *first_row_of;  /* for each process, where its rows start in `row_of` */
  profile_event *events; /* by their start */
  profile_thread *threads;
  const profile_thread *main; /* the launching thread that spent longest in calls, or NULL */
  profile_stall *stalls;      /* the longest first */
  size_t row_count, call_count, event_count, thread_count, stall_count;
  profile_totals totals;
  uint64_t start_ns, end_ns;
  bool has_device_times, has_many_targets;

  struct finding *findings; /* the one that would save most first */
  size_t finding_count;
} profile;

/* Reads a journal, or all those of a directory. Complains on failure. */
bool profile_read(const char *path, profile *out);
/* Makes one recording of the journals that one process wrote. False if memory runs out. */
bool profile_join(profile *p);
/* Demangles the C++ names of foreign kernels. False if memory runs out. */
bool profile_demangle(profile *p);
/* Fills in all from `rows` to `has_many_targets`. False if memory runs out. */
bool profile_merge(profile *p);
/* The part of profile_merge that fills in threads and stalls. */
bool profile_split_threads(profile *p);
void profile_free(profile *p);
/* Orders rows by target and flags. */
int profile_compare_builds(const profile_row *a, const profile_row *b);

/* The row that a process's span or event belongs to. */
static inline const profile_row *profile_row_of(const profile *p, const hk_recording *process,
                                                size_t index) {
  return p->row_of[p->first_row_of[process - p->recordings] + index];
}

/* A view, which is not to be freed. */
static inline hk_strings profile_flags(const profile_row *row) {
  return (hk_strings){.items = (char **)row->flags, .count = row->flag_count};
}

static inline uint64_t profile_launch_ns(const profile_row *row) {
  return row->times ? row->times->total.sum : 0;
}

static inline uint64_t profile_span_end(const hk_span *span) {
  return span->start_ns + span->own_ns + span->driver_ns;
}

/* Programs parse it. */
static inline const char *profile_part_name(size_t part) {
  return part == PROFILE_OWN_WORK ? "own_work" : hk_activity_name((hk_activity)part);
}

/* The part that took longest. */
static inline size_t profile_bound(const profile_time *time) {
  size_t most = 0;
  for (size_t i = 1; i < PROFILE_PARTS; i++)
    most = time->ns[i] > time->ns[most] ? i : most;
  return most;
}

/* These write a report. Each prints a message if memory runs out; the caller checks the stream. */
bool report_text(const profile *p, FILE *to);
bool report_json(const profile *p, FILE *to);
bool report_html(const profile *p, FILE *to);

/* The page's pictures. False if memory runs out. */
bool report_timelines(const profile *p, FILE *to);
bool report_histograms(const profile *p, FILE *to);

#define PROFILE_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
/* qsort takes no NULL, even for no items. */
#define PROFILE_SORT(items, count, compare)                                                        \
  ((items) ? qsort(items, count, sizeof *(items), compare) : (void)0)

#endif
