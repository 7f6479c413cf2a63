/* Reads a journal into a recording, which says what one process did. */
#ifndef HK_OBSERVE_PROFILE_JOURNAL_READER_H
#define HK_OBSERVE_PROFILE_JOURNAL_READER_H

#include "base/text.h"
#include "observe/profile/journal_format.h"

typedef struct hk_recorded_row {
  const char *kernel, *backend, *target; /* NULL in a row that the process never wrote */
  const char **flags;
  size_t flag_count;
  hk_row_kind kind;
  hk_miss_counts misses;
  hk_use_counts uses;   /* of all threads */
  hk_times *times;      /* NULL without launches */
  hk_histogram *device; /* NULL unless some were timed on the device */
} hk_recorded_row;

static inline bool hk_span_is_graph(const hk_recorded_row *row, const hk_span *span) {
  return !row->kind.is_call && span->batched > 1;
}

/* Everything in it has been checked: strings end, enums are in range, and each `row` of an event or
 * a span names a whole row. One thread's events and spans are in the order in which they ended. */
typedef struct hk_recording {
  hk_journal_head head;
  uint64_t last_ns; /* the end of the process, or else the latest time that was recorded */
  hk_recorded_row *rows;
  const hk_event_item **events;
  const hk_spans_item **blocks;
  const hk_thread_item **threads; /* a stall without a whole row has no time */
  const char **notes;
  size_t row_count, event_count, block_count, thread_count, note_count;
  uint64_t dropped; /* events, launches and calls that are counted, but have no item of their own */
  hk_text bytes;
} hk_recording;

/* The process may still be running. The caller frees `out` even on failure. */
hk_status hk_recording_read(const char *path, hk_recording *out);
void hk_recording_free(hk_recording *recording);

#endif
