/* Whether a graph beats direct launches.
 *
 * The model takes the case that is worst for a graph: the caller waits after each step, so updates
 * do not overlap the step before; and the host is one that launches quickly. A graph that wins then
 * also wins when steps are queued. Times are in nanoseconds, and only their ratios matter. They are
 * those of batch/cuda/sweep on an H200, rounded against the graph. */
#ifndef HK_TARGET_GRAPH_COST_H
#define HK_TARGET_GRAPH_COST_H

#include <stdbool.h>
#include <stddef.h>

enum {
  HK_COST_DIRECT = 3500,   /* a launch, on the quickest hosts; others take up to 5400 */
  HK_COST_REPLAY = 3000,   /* cuGraphLaunch, and the submit's own work */
  HK_COST_NODE = 800,      /* from one small kernel of a graph to the next, on the device */
  HK_COST_UPLOAD = 1500,   /* sending a changed graph to the device again */
  HK_COST_ARGUMENTS = 500, /* giving a node new arguments */
  HK_COST_SIZES = 1900,    /* new sizes make the driver prepare the node's launch afresh */
};

/* How many nodes differ in their sizes, and how many only in their arguments. */
typedef struct hk_changes {
  size_t sizes, arguments;
} hk_changes;

static inline bool hk_graph_pays(size_t count, hk_changes changes) {
  size_t updates = changes.sizes * HK_COST_SIZES + changes.arguments * HK_COST_ARGUMENTS;
  return HK_COST_REPLAY + count * HK_COST_NODE + (updates ? HK_COST_UPLOAD + updates : 0) <
         count * HK_COST_DIRECT;
}

#endif
