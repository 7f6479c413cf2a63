/* The layout of a journal. A journal is a file that one process maps and counts in directly, so it
 * is up to date however the process ends. Only the release that wrote it reads it.
 *
 * After the head come items, at multiples of HK_ITEM_UNIT. A writer sets the size, then the body,
 * and the kind last. So a reader skips an item of kind 0, and where the size is still 0 it moves on
 * by HK_ITEM_UNIT bytes. */
#ifndef HK_OBSERVE_PROFILE_JOURNAL_FORMAT_H
#define HK_OBSERVE_PROFILE_JOURNAL_FORMAT_H

#include <stdbool.h>

#include <hkcache/observe.h>

#include "observe/profile/histogram.h"

/* It changes with the layout or the meaning of any item. */
#define HK_JOURNAL_MAGIC "HKCJRNL3"
#define HK_JOURNAL_SUFFIX ".hkj"

enum {
  HK_ITEM_UNIT = 64, /* a cache line, so that no two threads write to one */
  HK_MAX_ROWS = 16384,
  HK_MAX_THREADS = 1024, /* that get an hk_thread_item */
  HK_TIER_COUNT = HK_TIER_COMPILER + 1,
  HK_REASON_COUNT = HK_REASON_FAILED_BEFORE + 1
};

/* Times are nanoseconds of CLOCK_MONOTONIC, so those of a machine's processes agree. */
typedef struct hk_journal_head {
  char magic[8];
  uint64_t used; /* bytes, with this head */
  uint64_t pid, start_ns;
  uint64_t end_ns;         /* 0 until the process exits in order */
  uint64_t dropped_events; /* misses that are in the rows' counts, but have no item */
  uint64_t lost;           /* hits, misses and launches that found no room for a count or time */
  uint64_t image; /* with `pid`, the same in all journals of a process until it calls exec */
  char program[64];
} hk_journal_head;

typedef enum hk_item_kind {
  HK_ITEM_ROW = 1,
  HK_ITEM_TALLY,
  HK_ITEM_TIMES,
  HK_ITEM_DEVICE,
  HK_ITEM_EVENT,
  HK_ITEM_THREAD,
  HK_ITEM_NOTE,
  HK_ITEM_SPANS
} hk_item_kind;

typedef struct hk_item_head {
  uint32_t size;
  uint16_t kind, row;
} hk_item_head;

/* `misses` and `reloads` count events of those kinds. The other members cover all of a row's
 * events. */
typedef struct hk_miss_counts {
  uint64_t misses, reloads;
  uint64_t failures, compile_ns, load_ns;
  uint64_t tiers[HK_TIER_COUNT], reasons[HK_REASON_COUNT];
} hk_miss_counts;

/* What a thread does inside a call. The rest of its time is the program's own work. */
typedef enum hk_activity {
  HK_LAUNCHING,
  HK_WAITING,
  HK_COPYING,
  HK_COMPILING, /* and loading */
  HK_ALLOCATING,
  HK_ACTIVITIES
} hk_activity;

static inline const char *hk_activity_name(hk_activity activity) {
  static const char *const names[] = {"launching", "waiting", "copying", "compiling", "allocating"};
  return names[activity];
}

typedef struct hk_row_kind {
  uint8_t activity;   /* of the driver's time. A host kernel runs at once, which is waiting. */
  uint8_t is_call;    /* the row is a function such as cuMemAlloc, and its "launches" are calls */
  uint8_t is_foreign; /* a probe saw it, so it did not go through hkcache */
} hk_row_kind;

/* A row is a kernel's name, a target's name and a list of flags. */
typedef struct hk_row_item {
  hk_item_head head;
  hk_miss_counts counts;
  uint32_t flag_count;
  hk_row_kind kind;
  char names[]; /* kernel, backend, target and each flag, each with its NUL */
} hk_row_item;

typedef struct hk_use_counts {
  uint64_t hits;
  uint64_t launches;          /* that succeeded */
  uint64_t batched, replayed; /* those of them that came from a batch, and from its graph */
  uint64_t failed_launches;
  uint64_t dropped_spans; /* launches that are in no span */
  uint64_t bytes;         /* that calls copied or allocated, where that is known */
  uint64_t waited_ns;     /* the part of the calls' time that counts as waiting */
} hk_use_counts;

static inline void hk_use_counts_merge(hk_use_counts *into, const hk_use_counts *from) {
  into->hits += from->hits;
  into->launches += from->launches;
  into->batched += from->batched;
  into->replayed += from->replayed;
  into->failed_launches += from->failed_launches;
  into->dropped_spans += from->dropped_spans;
  into->bytes += from->bytes;
  into->waited_ns += from->waited_ns;
}

/* Each thread has its own tally item and times item for each row that it uses. */
typedef struct hk_tally_item {
  hk_item_head head;
  hk_use_counts counts;
} hk_tally_item;

/* The host's time in a launch: all of it, the library's, and the rest. */
typedef struct hk_times {
  hk_histogram total, own, driver;
} hk_times;

static inline void hk_times_merge(hk_times *into, const hk_times *from) {
  hk_histogram_merge(&into->total, &from->total);
  hk_histogram_merge(&into->own, &from->own);
  hk_histogram_merge(&into->driver, &from->driver);
}

/* Only launches without a span of their own are in these. A reader adds the others. */
typedef struct hk_times_item {
  hk_item_head head;
  hk_times times;
} hk_times_item;

typedef struct hk_device_item {
  hk_item_head head;
  hk_histogram times;
} hk_device_item;

typedef struct hk_thread_name {
  uint64_t id;
  char name[16];
} hk_thread_name;

/* A part of an event; all zeros if it had none. */
typedef struct hk_phase {
  uint64_t start_ns, ns;
} hk_phase;

typedef struct hk_event_item {
  hk_item_head head;
  hk_thread_name thread;
  uint32_t kind, status, tier, reason;
  uint64_t is_background; /* on one of the library's threads */
  hk_phase whole, compile, load;
  char detail[];
} hk_event_item;

enum { HK_THREAD_STALLS = 8, HK_STALL_NS = 1000000 };

/* A single call of HK_STALL_NS or more. */
typedef struct hk_stall {
  uint64_t start_ns, ns;
  uint16_t row, activity;
} hk_stall;

/* Where one thread's time went, from the start of its first call to the end of its last. No moment
 * is counted twice. */
typedef struct hk_thread_item {
  hk_item_head head;
  hk_thread_name thread;
  uint64_t first_ns, last_ns, launches;
  uint64_t ns[HK_ACTIVITIES];
  hk_stall stalls[HK_THREAD_STALLS]; /* its longest, in no order */
} hk_thread_item;

/* Says why a probe saw less than it should. */
typedef struct hk_note_item {
  hk_item_head head;
  char text[];
} hk_note_item;

enum { HK_SMALL_COPY_BYTES = 65536 };

/* One launch, one graph or one call. A graph is listed under the row of its first launch. */
typedef struct hk_span {
  uint64_t start_ns, driver_ns;
  uint32_t own_ns; /* the library's time, which comes before the driver's */
  uint16_t row;
  union {
    uint16_t batched; /* 0 for a launch of the program's, 1 for a batch's, else a graph's length */
    uint16_t traits;  /* of a call */
  };
} hk_span;

enum {
  HK_CALL_DRAINS = 1,  /* it waited for work that the thread had queued */
  HK_CALL_IS_SMALL = 2 /* it copied at most HK_SMALL_COPY_BYTES */
};

/* A driver does not say how long a copy stood behind queued kernels. So a copy is allowed this long
 * for itself, at 4 GB/s, and the rest counts as waiting. */
static inline uint64_t hk_copy_allowance_ns(uint64_t bytes) {
  return 20000 + bytes / 4;
}

static inline uint32_t hk_span_own_ns(uint64_t ns) {
  return ns < UINT32_MAX ? (uint32_t)ns : UINT32_MAX;
}

static inline void hk_times_add(hk_times *times, const hk_span *launch) {
  hk_histogram_add(&times->total, launch->own_ns + launch->driver_ns);
  hk_histogram_add(&times->own, launch->own_ns);
  hk_histogram_add(&times->driver, launch->driver_ns);
}

typedef struct hk_spans_item {
  hk_item_head head;
  hk_thread_name thread;
  uint64_t count;
  hk_span spans[];
} hk_spans_item;

#endif
