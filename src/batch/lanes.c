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

/* The lanes that have been used since the last join. */
typedef struct lane_names {
  uint32_t names[HK_GRAPH_LANES];
  uint16_t count;
} lane_names;

/* Any further lane shares the place of another, which only adds order. */
static uint16_t place_of(lane_names *lanes, uint32_t name) {
  for (uint16_t i = 0; i < lanes->count; i++)
    if (lanes->names[i] == name)
      return i;
  if (lanes->count == HK_GRAPH_LANES)
    return name % HK_GRAPH_LANES;
  lanes->names[lanes->count] = name;
  return lanes->count++;
}

void hk_batch_assign_lanes(const hk_batch *batch, hk_graph_node *nodes) {
  if (!batch->mark_count)
    return;
  lane_names lanes = {.count = batch->marks[0].first > 0}; /* a batch begins in lane 0 */
  for (size_t i = 0; i < batch->mark_count && batch->marks[i].first < batch->count; i++) {
    const hk_lane_mark *mark = &batch->marks[i];
    if (mark->joins)
      lanes.count = 0;
    nodes[mark->first].joins = mark->joins;
    uint16_t place = place_of(&lanes, mark->lane);
    size_t end = i + 1 < batch->mark_count ? mark[1].first : batch->count;
    for (size_t j = mark->first; j < end; j++)
      nodes[j].lane = place;
  }
}
