/* A batch collects launches (record.c) and submits them together (submit.c). Where the backend has
 * graphs, a plan (plan.h) sends the pieces that have been seen before through them. */
#ifndef HK_BATCH_BATCH_H
#define HK_BATCH_BATCH_H

#include <hkcache/batch.h>

#include "backends/common/optional.h"
#include "batch/plan.h"
#include "kernel/handle.h"
#include "module/target.h"

/* In `objects`, marks a variable in which the submit will store a launch's event. */
#define HK_KIND_EVENT_TO_COME UINT32_MAX

typedef struct hk_batch_object {
  void *object;
  uint32_t kind;
} hk_batch_object;

/* Says where the launches from number `first` on belong, up to the next mark. */
typedef struct hk_lane_mark {
  size_t first;
  uint32_t lane;
  bool joins; /* they follow all earlier launches */
} hk_lane_mark;

struct hk_batch {
  /* hk_batch_record takes its fast path only if a handle's `site.target` equals this. Usually it is
   * the target's address. It is that plus 1 if launches must retain objects, which only the general
   * path does. It is 0 during a submit, because a host kernel that recorded into this batch could
   * move the launches that are being read. */
  uintptr_t accepts;
  hk_pending launches;
  unsigned char *end;  /* of the room for more launches */
  size_t count;        /* of launches; each holds a reference to its definition */
  hk_lane_mark *marks; /* in order, and at most one for a launch; see lanes.c */
  size_t mark_count, mark_capacity;
  hk_plan plan; /* of the latest submit; it is kept for its room */

  const hk_argument_ops *arguments;
  const void *driver; /* both are NULL if the backend counts no objects */
  hk_batch_object *objects;
  size_t object_count, object_capacity;
};

static inline hk_batch_launch *hk_batch_first(const hk_batch *batch) {
  return (hk_batch_launch *)(void *)batch->launches.start;
}

/* batch.c: drops all launches, and accepts new ones. */
void hk_batch_empty(hk_batch *batch);

/* lanes.c: sets `lane` and `joins` in each launch's node, where they must be 0. */
void hk_batch_assign_lanes(const hk_batch *batch, hk_graph_node *nodes);

/* record.c: hk_site_launch for a config that names a batch. */
hk_recorder_fn hk_batch_record;

/* ---- objects.c: the driver's objects that launches keep alive ---- */

/* Makes room for `count` more calls of the next two. */
hk_status hk_batch_reserve_objects(hk_batch *batch, size_t count);
/* `value` points at an argument or an event. Does nothing for a kind that is not counted. */
void hk_batch_retain_object(hk_batch *batch, uint32_t kind, const void *value);
/* Notes that the submit will store an event at `place`. */
void hk_batch_expect_event(hk_batch *batch, void *place);
bool hk_batch_expects_event(const hk_batch *batch, const void *place);
void hk_batch_release_objects(hk_batch *batch);

/* ---- extensions.c: the flags and extensions at the end of a launch ---- */

/* Gives the bytes that their copy needs, a multiple of 8, and how many events they name. */
hk_status hk_extras_measure(const hk_backend *backend, const hk_extras *extras, size_t *out_bytes,
                            size_t *out_events);
/* Copies them into the end of the last launch, and retains their events. */
void hk_extras_save(hk_batch *batch, uint64_t flags, const hk_extras *extras);
/* Gives `out` the flags, and a chain of extensions that points into `launch`. */
void hk_extras_unpack(const hk_backend *backend, hk_batch_launch *launch, hk_launch_config *out);

#endif
