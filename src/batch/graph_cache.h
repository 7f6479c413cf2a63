/* Each target's cache of graphs. A graph's key is a queue, a position in the batch, and the nodes
 * from there on.
 *
 * A graph holds the images of its functions, which keeps them from being evicted or unloaded. When
 * one of those images is retired, the graph is retired before the lock is dropped, so a graph that
 * can be found runs only current code. A retired graph is destroyed once no submit is using it, and
 * only then does it let go of its images. Closing a target waits for its images, and so for its
 * graphs too. */
#ifndef HK_BATCH_GRAPH_CACHE_H
#define HK_BATCH_GRAPH_CACHE_H

#include "batch/sightings.h"
#include "module/image.h"

/* The limits for one target. */
#define HK_GRAPHS_MAX 1024
#define HK_GRAPHS_MAX_NODES 65536
/* The limits for one graph. */
#define HK_GRAPH_MAX_NODES 8192
#define HK_GRAPH_MAX_BYTES (2U << 20)
#define HK_GRAPH_LANES 16

/* One launch of a piece, as far as it is part of the key. Keys are compared with memcmp, so it must
 * have no padding. */
typedef struct hk_graph_node {
  const hk_function *function;
  uint64_t traits; /* the backend's digest of the flags and extensions */
  uint32_t bytes;  /* of the launch, so that equal keys mean equal offsets */
  uint16_t lane;   /* below HK_GRAPH_LANES */
  uint16_t joins;  /* 1 if this and later launches follow all earlier ones */
} hk_graph_node;

typedef struct hk_graph {
  hk_target *target;
  uintptr_t queue;
  hk_piece piece;
  hk_image **images; /* one for each node */

  /* Guarded by the lock. */
  hk_list link;          /* in its target's cache, or in the list of retired graphs */
  struct hk_graph *next; /* in its bucket */
  uint64_t used;         /* the clock of the sightings at its last use */
  bool is_busy, is_retired;

  /* These belong to the submit that has acquired it. */
  void *native;          /* the backend's; NULL until it is built */
  hk_batch_launch *held; /* a copy of the launches as `native` has them */

  hk_graph_node nodes[];
} hk_graph;

/* Guarded by the lock, which the functions that take one need. */
typedef struct hk_graph_cache {
  hk_list graphs; /* least recently used first */
  size_t count, nodes;
  hk_graph *buckets[HK_GRAPHS_MAX];
  hk_sightings sightings;
} hk_graph_cache;

/* NULL if there is no memory for it. */
hk_graph_cache *hk_graph_cache_of(hk_target *target);
/* Whether a graph has the piece's hash. */
bool hk_graph_exists(const hk_graph_cache *cache, const hk_piece *piece);
/* Whether the piece is within the limits, or an idle graph could be replaced. */
bool hk_graph_has_room(const hk_graph_cache *cache, const hk_piece *piece);

/* Finds or adds the piece's graph and marks it busy; it may still have to be built. `nodes` and
 * `launches` are the piece's own. NULL means that the caller should launch directly. If
 * `out_replaced` is set, an idle graph was retired: call hk_images_collect after unlocking. */
hk_graph *hk_graph_acquire(hk_target *target, uintptr_t queue, const hk_piece *piece,
                           const hk_graph_node *nodes, hk_batch_launch *const *launches,
                           bool *out_replaced);

typedef enum hk_graph_outcome {
  HK_GRAPH_LAUNCHED,
  HK_GRAPH_UNUSED, /* the stream could not take a graph */
  HK_GRAPH_FAILED  /* it may be half updated */
} hk_graph_outcome;

/* If it returns true, the graph is retired: call hk_images_collect after unlocking. */
bool hk_graph_release(hk_graph *graph, hk_graph_outcome outcome);

/* graph_launch.c: builds or updates an acquired graph, launches it, and releases it. If it leaves
 * `out_launched` false, nothing was queued and no failure is recorded, and the caller should launch
 * directly. */
hk_status hk_graph_launch(hk_graph *graph, hk_batch_launch *launches, void *stream,
                          bool *out_launched);

#endif
