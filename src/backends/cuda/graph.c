/* The graphs of batches. They are built node by node, because a stream
 * capture would disturb the stream. */
#include "backends/common/optional.h"

#include <stdlib.h>

#include "backends/cuda/attributes.h"
#include "sync/thread.h"

typedef struct node {
  CUgraphNode handle;
  hk_cuda_node_kind kind;
  bool waits_first;
} node;

typedef struct graph_state {
  hk_cuda_device *device;
  CUgraph graph; /* kept, because an update of `exec` names one of its nodes */
  CUgraphExec exec;
  bool is_chain, has_priorities;
  int stream_priority; /* that its other nodes were given, if it has priorities */
  size_t count;
  node nodes[];
} graph_state;

static uintptr_t queue_of(void *stream) {
  return stream == CU_STREAM_PER_THREAD ? (uintptr_t)&hk_local : (uintptr_t)stream;
}

/* A direct launch on another context's stream fails, but the driver would accept a graph there. */
static bool takes_graphs(const hk_cuda_device *device, CUstream stream) {
  CUstreamCaptureStatus capture;
  CUcontext context;
  if (device->driver->stream_is_capturing(stream, &capture) ||
      capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return false;
  return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD ||
         (!device->driver->stream_context(stream, &context) && context == device->context);
}

/* It is saved with the capture mode if the context was current already, and so was not pushed. */
enum { WAS_CURRENT = 1 << 8 };

static CUresult enter(const hk_cuda_device *device, int *out_saved) {
  CUcontext current;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_current = !device->driver->context_current(&current) && current == device->context;
  CUresult result = is_current ? hk_cuda_context_status(device) : hk_cuda_enter(device, &mode);
  if (!result && is_current)
    result = device->driver->exchange_capture_mode(&mode);
  *out_saved = (int)mode | (is_current ? WAS_CURRENT : 0);
  return result;
}

static CUresult leave(const hk_cuda_device *device, int saved) {
  CUstreamCaptureMode mode = (CUstreamCaptureMode)(saved & ~WAS_CURRENT);
  return saved & WAS_CURRENT ? HK_CUDA_RETRY(device->driver->exchange_capture_mode(&mode))
                             : hk_cuda_leave(device, mode, CUDA_SUCCESS);
}

static bool begin(hk_device *base, void *stream, int *out_saved) {
  const hk_cuda_device *device = hk_cuda_device_of(base);
  if (enter(device, out_saved))
    return false;
  if (takes_graphs(device, stream))
    return true;
  (void)leave(device, *out_saved); /* the answer is no either way */
  return false;
}

static hk_status end(hk_device *base, int saved) {
  hk_cuda_device *device = hk_cuda_device_of(base);
  return hk_cuda_check(device, leave(device, saved), "restore the caller's context");
}

static bool create(hk_device *base, size_t count, bool is_chain, void **out) {
  graph_state *self = *out = calloc(1, sizeof *self + count * sizeof(node));
  if (!self)
    return false;
  self->device = hk_cuda_device_of(base);
  self->is_chain = is_chain;
  CUgraph graph;
  if (self->device->driver->graph_create(&graph, 0))
    return false;
  self->graph = graph;
  return true;
}

static CUDA_KERNEL_NODE_PARAMS params_of(const hk_function *function, const CUlaunchConfig *shape,
                                         void *const *args) {
  return (CUDA_KERNEL_NODE_PARAMS){
      .func = ((const hk_cuda_kernel *)function->state)->function,
      .gridDimX = shape->gridDimX,
      .gridDimY = shape->gridDimY,
      .gridDimZ = shape->gridDimZ,
      .blockDimX = shape->blockDimX,
      .blockDimY = shape->blockDimY,
      .blockDimZ = shape->blockDimZ,
      .sharedMemBytes = shape->sharedMemBytes,
      .kernelParams = (void **)args,
  };
}

/* Whether `to` may start before `from` has ended. A plain edge is always right.
 *
 * A kernel that the caller has flagged may rely on all but its predecessor having ended, and need
 * not wait at all. A kernel that waits first lets its successor start at once, and waits only for
 * its predecessor. So the two kinds never overlap with each other. Among lanes, blocks that only
 * wait would take the room of blocks that could run. */
static bool may_overlap(const graph_state *self, const node *from, const node *to) {
  if (!self->device->driver->graph_add_edges || from->kind.is_cooperative ||
      to->kind.is_cooperative)
    return false;
  if (!to->waits_first)
    return to->kind.is_programmatic && !from->waits_first;
  return (to->kind.is_programmatic || self->is_chain) &&
         (from->waits_first || !from->kind.is_programmatic);
}

static bool add(void *graph, const hk_function *function, const hk_launch_config *config,
                const hk_extras *extras, void *const *args, const size_t *after,
                size_t after_count) {
  graph_state *self = graph;
  const hk_cuda_driver *driver = self->device->driver;
  hk_cuda_kernel *kernel = function->state;
  CUlaunchConfig shape;
  hk_cuda_attribute_list attributes;
  if (hk_cuda_shape(function, config, &shape) ||
      hk_cuda_attributes_gather(self->device, config->flags, extras, &attributes) ||
      !hk_cuda_node_can_launch(kernel, &shape, &attributes))
    return false;
  node *added = &self->nodes[self->count++];
  *added = (node){.kind = hk_cuda_node_kind_of(&attributes), .waits_first = kernel->waits_first};
  self->has_priorities |= added->kind.has_priority;

  CUgraphNode earlier[after_count + 1];
  for (size_t i = 0; i < after_count; i++)
    earlier[i] = self->nodes[after[i]].handle;
  bool overlaps = after_count == 1 && may_overlap(self, &self->nodes[*after], added);
  size_t plain = overlaps ? 0 : after_count;
  const CUDA_KERNEL_NODE_PARAMS params = params_of(function, &shape, args);
  static const hk_cuda_edge programmatic = {.from_port = 1, .type = 1};
  return !driver->graph_add_kernel(&added->handle, self->graph, plain ? earlier : NULL, plain,
                                   &params) &&
         hk_cuda_node_set_attributes(driver, added->handle, &attributes) &&
         (!overlaps ||
          !driver->graph_add_edges(self->graph, earlier, &added->handle, &programmatic, 1));
}

static bool set(void *graph, size_t index, const hk_function *function,
                const hk_launch_config *config, void *const *args) {
  graph_state *self = graph;
  CUlaunchConfig shape;
  if (hk_cuda_shape(function, config, &shape))
    return false;
  const CUDA_KERNEL_NODE_PARAMS params = params_of(function, &shape, args);
  return !self->device->driver->graph_set_kernel(self->exec, self->nodes[index].handle, &params);
}

/* A graph runs either all nodes at the stream's priority, or each at its own. */
static bool inherit_priority(graph_state *self, int priority) {
  const CUlaunchAttributeValue value = {.priority = self->stream_priority = priority};
  for (size_t i = 0; i < self->count; i++)
    if (!self->nodes[i].kind.has_priority &&
        self->device->driver->graph_set_attribute(self->nodes[i].handle,
                                                  CU_LAUNCH_ATTRIBUTE_PRIORITY, &value))
      return false;
  return true;
}

static bool instantiate(graph_state *self, int priority) {
  CUgraphExec exec;
  if ((self->has_priorities && !inherit_priority(self, priority)) ||
      self->device->driver->graph_instantiate(
          &exec, self->graph,
          self->has_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0))
    return false;
  self->exec = exec;
  return true;
}

/* A new stream with another priority may have the address of the one that the graph was made for.
 */
static bool launch(void *graph, void *stream) {
  graph_state *self = graph;
  int priority = 0;
  if (self->has_priorities && self->device->driver->stream_priority(stream, &priority))
    return false;
  return (self->exec || instantiate(self, priority)) && priority == self->stream_priority &&
         !self->device->driver->graph_launch(self->exec, stream);
}

/* The driver lets queued launches finish. A dead context's graphs are not touched, since their
 * addresses may be another's by now. Nobody could act on a failure here. */
static void destroy(void *graph) {
  graph_state *self = graph;
  const hk_cuda_driver *driver = self->device->driver;
  CUstreamCaptureMode mode;
  if (self->graph && !hk_cuda_enter(self->device, &mode)) {
    CUresult first =
        self->exec ? HK_CUDA_RETRY(driver->graph_exec_destroy(self->exec)) : CUDA_SUCCESS;
    CUresult second = HK_CUDA_RETRY(driver->graph_destroy(self->graph));
    if (hk_cuda_leave(self->device, mode, first ? first : second))
      hk_cuda_report_if_lost(self->device);
  }
  free(self);
}

const hk_graph_ops hk_cuda_graphs = {.queue_of = queue_of,
                                     .describe = hk_cuda_node_describe,
                                     .begin = begin,
                                     .end = end,
                                     .create = create,
                                     .add = add,
                                     .set = set,
                                     .launch = launch,
                                     .destroy = destroy};
