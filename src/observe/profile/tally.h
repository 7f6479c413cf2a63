/* Counting hits, launches and calls. Each thread has items of its own in the journal, so after its
 * first call these take no lock and write nothing that another thread writes. */
#ifndef HK_OBSERVE_PROFILE_TALLY_H
#define HK_OBSERVE_PROFILE_TALLY_H

#include "observe/profile/own_time.h"
#include "observe/profile/rows.h"
#include "sync/thread.h"

/* What the profiler keeps for each thread. It is one variable, so that a launch finds all of it in
 * one cache line. */
typedef struct hk_tally_local {
  struct hk_track *track; /* NULL until the thread's first count */
  hk_own_time own_time;
  /* The thread is submitting a batch of a profiled cache, so its launches count as batched. A
   * parameter would cost every launch of a closure some instructions. */
  bool is_batched;
  bool is_in_driver; /* it is in a driver call that it will count itself; see probes.h */
  bool has_queued;   /* it has launched since it last waited */
  bool has_told;     /* a probe has asked since its last launch */
} hk_tally_local;

extern HK_HIDDEN HK_THREAD_LOCAL hk_tally_local hk_tally;

/* The caller must not hold the lock. */

void hk_tally_hit(hk_row *row);
/* The general path of hk_tally_launch, which is in track.h. */
void hk_tally_any_launch(hk_row *row, uint64_t start_ns, uint64_t driver_ns, uint32_t own_ns,
                         bool is_batched);
void hk_tally_failed_launch(hk_row *row);
/* hk_tally_graph records one span for a whole graph, and returns whether there was room. Then call
 * hk_tally_node for each of its launches, with a share of the times and that result. */
bool hk_tally_graph(hk_row *first, hk_span span);
void hk_tally_node(hk_row *row, hk_span share, bool has_span);

typedef struct hk_call {
  uint64_t start_ns, end_ns;
  uint64_t bytes;   /* 0 if they are not known */
  bool is_blocking; /* a copy that returns only when the work before it is done */
} hk_call;

/* For a row whose kind has `is_call`. */
void hk_tally_call(hk_row *row, const hk_call *call);
/* Adds a miss to the thread's time. Its counts are the row's. */
void hk_tally_miss(const hk_row *row, hk_phase whole);
/* Notes that the thread has queued work which another journal counts. */
void hk_tally_queued(void);
/* Whether the thread has queued work that this function has not reported yet. */
bool hk_tally_take_queued(void);

void hk_tallies_after_fork(void);

#endif
