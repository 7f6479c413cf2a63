/* Queued kernels, and graphs. Queued work runs only when somebody waits for the device. */
#include <stdlib.h>
#include <string.h>

#include "cuda/double/double.h"

static object queue;

/* The room doubles whenever the size is a power of two. */
CUresult double_append(object *list, work item) {
  work *items = list->bytes;
  if (!(list->size & (list->size - 1)))
    items = reallocarray(items, 2 * list->size + 1, sizeof item);
  if (!items)
    return CUDA_ERROR_OUT_OF_MEMORY;
  list->bytes = items;
  items[list->size++] = item;
  return CUDA_SUCCESS;
}

static bool is_loaded(const work *item) {
  return item->function->live && item->function->serial == item->serial;
}

static CUresult enqueue(work item) {
  bool has_effect = item.function->as_function.stores || strstr(item.function->bytes, DOUBLE_BUMPS);
  return has_effect ? double_append(&queue, item) : CUDA_SUCCESS;
}

work double_work(object *function, void **params) {
  work item = {.function = function, .serial = function->serial};
  if (function->as_function.stores)
    memcpy(&item.out, params[0], sizeof item.out);
  return item;
}

CUresult double_submit(object *stream, object *function, void **params) {
  work item = double_work(function, params);
  return stream && stream->as_stream.capture ? double_append(stream, item) : enqueue(item);
}

static void bump(const object *module) {
  for (object *memory = double_objects(MEMORY); memory; memory = memory->next)
    if (memory->live && memory->as_memory.module == module &&
        strcmp(memory->as_memory.name, "counter") == 0)
      ++*(int *)memory->bytes;
}

/* Work that died with its context stores nothing. */
bool double_finish_work(void) {
  const work *items = queue.bytes;
  bool had_work = false;
  for (size_t i = 0; i < queue.size; i++) {
    if (!is_loaded(&items[i]))
      continue;
    had_work = true;
    if (strstr(items[i].function->bytes, DOUBLE_BUMPS))
      bump(items[i].function->as_function.module);
    if (!items[i].function->as_function.stores)
      continue;
    if (double_find_memory(items[i].out, sizeof(int)))
      *(int *)(uintptr_t)items[i].out = items[i].function->as_function.stores;
    else
      double_misuse(CUDA_SUCCESS, "a kernel stored outside device memory");
  }
  queue.size = 0;
  return had_work;
}

/* ---- Graphs, instantiated or not, are lists of work. They do not keep modules loaded. ---- */

CUresult double_copy_graph(const object *list, object **out) {
  object *context = list->kind == GRAPH ? list->context : NULL;
  CUresult result =
      (*out = double_create(GRAPH, context)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  for (size_t i = 0; !result && i < list->size; i++)
    result = double_append(*out, ((const work *)list->bytes)[i]);
  return result;
}

static CUresult instantiate(const object *graph, bool has_priorities, object **out) {
  if (!double_is(graph, GRAPH) || graph->as_graph.origin)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "instantiated a dead or executable graph");
  CUresult result = double_copy_graph(graph, out);
  if (result)
    return result;
  (*out)->as_graph.origin = graph;
  for (size_t i = 0; !has_priorities && i < graph->size; i++)
    ((work *)(*out)->bytes)[i].node.priority = DOUBLE_STREAM_PRIORITY;
  return graph->context ? double_disturb_captures() : CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
  LOCKED(flags & ~(unsigned long long)CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
             ? CUDA_ERROR_NOT_SUPPORTED
             : instantiate((object *)hGraph, flags, (object **)phGraphExec));
}

static CUresult check_replay(const object *graph, CUstream handle) {
  if (!double_is(graph, GRAPH) || !graph->as_graph.origin)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "launched a graph that is not executable");
  if (!graph->context)
    return CUDA_SUCCESS;
  object *stream, *context;
  CUresult result = double_find_stream(handle, &stream, &context);
  if (!result && (context != graph->context || (stream && stream->as_stream.capture)))
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "replayed on a capturing or foreign stream");
  return result;
}

static CUresult replay(const object *graph, CUstream stream) {
  const work *items = graph->bytes;
  CUresult result = check_replay(graph, stream);
  for (size_t i = 0; !result && graph->context && i < graph->size; i++)
    double_leave_trail(items[i].digest);
  for (size_t i = 0; !result && i < graph->size && i < DOUBLE_NODES; i++)
    double_control.last_nodes[i] = items[i].node;
  double_control.last.stream = stream;
  double_control.last_node_count = result ? 0 : graph->size;
  for (size_t i = 0; !result && i < graph->size; i++)
    result = is_loaded(&items[i])
                 ? enqueue(items[i])
                 : double_misuse(CUDA_ERROR_ILLEGAL_INSTRUCTION, "replayed unloaded code");
  return result;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  LOCKED(replay((object *)hGraphExec, hStream));
}

__typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;

CUresult cuGraphLaunch_ptsz(CUgraphExec hGraphExec, CUstream hStream) {
  LOCKED(replay((object *)hGraphExec, hStream ? hStream : CU_STREAM_PER_THREAD));
}

/* Only counts them. */
CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes) {
  *numNodes = ((object *)hGraph)->size;
  return nodes ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

static CUresult destroy(object *graph) {
  for (size_t i = 0; double_is(graph, GRAPH) && graph->context && i < graph->size; i++)
    if (!is_loaded((const work *)graph->bytes + i))
      double_misuse(CUDA_SUCCESS, "unloaded a module before a graph of its kernels");
  return double_destroy_handle(graph, GRAPH);
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  LOCKED(destroy((object *)hGraph));
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  LOCKED(destroy((object *)hGraphExec));
}
