/* Lanes and joins. They are marks beside the launches, so recording a launch costs no more for
 * them. Only a graph makes use of them: launching in the recorded order is always right. */
#include <stdlib.h>

#include "batch/batch.h"

static hk_status add_mark(hk_batch *batch, const char *call, uint32_t lane, bool joins) {
  if (!batch)
    return hk_fail(HK_ERROR_INVALID, "%s: the batch is NULL; pass one from hk_batch_create", call);
  if (!batch->accepts)
    return hk_fail(HK_ERROR_INVALID, "%s: the batch is being submitted; use another", call);
  size_t count = batch->mark_count;
  if (count && batch->marks[count - 1].first == batch->count) {
    joins |= batch->marks[--count].joins;
  } else if (count == batch->mark_capacity) {
    size_t capacity = 2 * count + 16;
    hk_lane_mark *marks = reallocarray(batch->marks, capacity, sizeof *marks);
    if (!marks)
      return hk_fail_memory();
    batch->marks = marks;
    batch->mark_capacity = capacity;
  }
  batch->marks[count] = (hk_lane_mark){batch->count, lane, joins};
  batch->mark_count = count + 1;
  return HK_OK;
}

hk_status hk_batch_lane(hk_batch *batch, uint32_t lane) {
  return add_mark(batch, "hk_batch_lane", lane, false);
}

hk_status hk_batch_join(hk_batch *batch) {
  return add_mark(batch, "hk_batch_join", 0, true);
}
