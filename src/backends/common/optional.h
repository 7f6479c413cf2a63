/* The tables of operations that a backend may leave out: graphs, device timers, the state of
 * modules, and counted arguments. */
#ifndef HK_BACKENDS_COMMON_OPTIONAL_H
#define HK_BACKENDS_COMMON_OPTIONAL_H

#include "backends/backend.h"

/* ---- Graphs: launches that can be changed and replayed ---- */

/* One thread at a time uses a graph, and its functions stay loaded until it is destroyed. A call
 * that returns false need not record a failure: the library then launches directly, which reports
 * any fault that is not the graph's own. */
typedef struct hk_graph_ops {
  /* Identifies the queue that `stream` means on this thread. A per-thread default stream has one
   * handle but a queue for each thread. Calls no driver. */
  uintptr_t (*queue_of)(void *stream);
  /* For a launch with flags or extensions: false if no node can hold them. Otherwise gives a digest
   * of all that `set` cannot change. Calls no driver. */
  bool (*describe)(hk_device *device, const hk_launch_config *config, const hk_extras *extras,
                   uint64_t *out_traits);

  /* `create`, `add`, `set` and `launch` are called between these two. `begin` is false if the
   * stream cannot take a graph now. */
  bool (*begin)(hk_device *device, void *stream, int *out_saved);
  hk_status (*end)(hk_device *device, int saved);

  /* In a chain, no two nodes are independent. Destroy `out` after a failure too, unless it is NULL.
   */
  bool (*create)(hk_device *device, size_t count, bool is_chain, void **out);
  /* Before the first launch, adds the next node, which follows the nodes numbered in `after`. */
  bool (*add)(void *graph, const hk_function *function, const hk_launch_config *config,
              const hk_extras *extras, void *const *args, const size_t *after, size_t after_count);
  /* After it, changes a node's sizes and arguments for later launches. */
  bool (*set)(void *graph, size_t index, const hk_function *function,
              const hk_launch_config *config, void *const *args);
  /* False if nothing was queued. */
  bool (*launch)(void *graph, void *stream);

  /* Launches may still be queued, and the context may be dead. */
  void (*destroy)(void *graph);
} hk_graph_ops;

/* ---- Device timers: the profiler puts marks in a stream, and reads the time between two ---- */

typedef enum hk_reading { HK_READING_PENDING, HK_READING_DONE, HK_READING_LOST } hk_reading;

/* None of these records a failure, because a launch that cannot be timed still runs. */
typedef struct hk_timer_ops {
  /* Queues a mark; NULL if the stream takes none, as while it is capturing. */
  void *(*mark)(hk_device *device, void *stream);
  /* Never waits. */
  hk_reading (*read)(hk_device *device, void *start, void *end, uint64_t *out_ns);
  /* The mark may still be queued, and the context may be dead. */
  void (*drop)(hk_device *device, void *mark);
} hk_timer_ops;

/* ---- State: a module whose variables have changed would lose them if it were unloaded ---- */

/* The loaded module that the calls below examine. */
typedef struct hk_loaded {
  hk_device *device;
  const hk_build *build;
  void *module; /* from the backend's `load`, as are the functions */
  const hk_function *functions;
} hk_loaded;

typedef struct hk_state_ops {
  /* Called after `load`, before any launch. `out_baseline` is NULL if the module has no variable
   * that a kernel can write. Otherwise it is one block from malloc, for the other two calls. */
  hk_status (*record)(const hk_loaded *loaded, void **out_baseline);
  /* True only if loading the module again would surely give the same. It is called with the lock
   * held, while no launch runs, so it calls no driver. NULL if that cannot be told without one. */
  bool (*is_pristine)(const void *baseline);
  /* Waits for queued launches. If a variable has changed or may have, it appends a clause such as
   * "the variable 'n' has changed since it was loaded" to `out_change`. */
  hk_status (*find_change)(const hk_loaded *loaded, const void *baseline, hk_text *out_change);
} hk_state_ops;

/* ---- Counted arguments, such as OpenCL's buffers ---- */

/* The kind of an event that a launch waits for. No hk_kind has this value. */
enum { HK_KIND_EVENT = 0 };

/* A queued launch keeps such an object alive, so a batch does the same until it has submitted.
 * `kind` is HK_KIND_POINTER, HK_KIND_IMAGE, HK_KIND_SAMPLER or HK_KIND_EVENT. None of these calls
 * sets an error, and the last two may outlast the device. */
typedef struct hk_argument_ops {
  /* What `retain` recognises the objects of this device's driver by. It calls no driver, and is
   * called with the lock held, which keeps the device open. */
  const void *(*driver_of)(const hk_device *device);
  /* False if it is no such object of that driver, which the launch will then report. */
  bool (*retain)(const void *driver, uint32_t kind, void *object);
  void (*release)(uint32_t kind, void *object);
} hk_argument_ops;

#endif
