/* Deciding which launches of a submit go through which graphs.
 *
 * Launches that no graph can hold divide a batch into runs. A run that repeats with much the same
 * arguments is one graph, and so is one that is submitted while the device is still busy. Any other
 * is cut into pieces that grow longer, so that the device works on one piece while the next is
 * updated. The cuts lie at fixed positions, so runs that are much alike share most of their pieces.
 * A piece that is not worth a graph is halved, and what is left over is launched directly.
 *
 * A plan rests on hashes and estimates, and only decides speed. hk_graph_acquire compares keys. */
#ifndef HK_BATCH_PLAN_H
#define HK_BATCH_PLAN_H

#include "batch/graph_cache.h"

typedef struct hk_plan {
  /* One item for each launch, and one more in `sums`. */
  hk_graph_node *nodes;
  hk_batch_launch **launches;
  uint64_t *sums; /* of the hashes of all earlier nodes, so a piece's hash is a difference */
  size_t capacity;

  hk_piece *pieces; /* in order; the launches between them are direct */
  size_t piece_count;
  bool has_changes; /* some run has changed more than a little */

  uintptr_t likeness; /* a hash of the step's first kernel and its length */
  size_t fruitless; /* rises with each of its plans that has no pieces, and falls with the others */
  size_t skips_left; /* like steps that go without a plan before the next gets one */
  unsigned char sizes[HK_BATCH_SIZES_BYTES]; /* of the latest lone launch that went without one */
} hk_plan;

/* Planning costs a short step several percent. So once the plans for like steps have mostly found
 * no graph, this many go without a plan between those that get one. */
#define HK_PLAN_SKIPS 126

/* Whether a step is worth planning. If not, all its launches are direct. A device takes longer to
 * go from one graph to another than a graph saves it on one kernel, so a lone launch gets a graph
 * only while it follows itself. */
static inline bool hk_plan_is_due(hk_plan *plan, const hk_batch_launch *first, size_t count) {
  uintptr_t likeness = (uintptr_t)first->kernel + count;
  if (likeness != plan->likeness) {
    bool is_first = !plan->likeness;
    plan->likeness = likeness;
    plan->fruitless = plan->skips_left = 0;
    return count > 1 || is_first;
  }
  if (plan->skips_left) {
    plan->skips_left--;
    /* New sizes start the count again. Otherwise a plan would now and then meet the sizes of an
     * earlier plan by chance, and build a graph that does not pay. */
    if (count == 1 && memcmp(plan->sizes, first->sizes, sizeof plan->sizes) != 0) {
      memcpy(plan->sizes, first->sizes, sizeof plan->sizes);
      plan->skips_left = HK_PLAN_SKIPS;
    }
    return false;
  }
  return true;
}

/* Fills the batch's plan. Without memory, that has no pieces. */
void hk_plan_make(hk_batch *batch, uintptr_t queue);
/* Call it when the last launch has been queued. */
void hk_plan_end(const hk_plan *plan);
void hk_plan_free(hk_plan *plan);

#endif
