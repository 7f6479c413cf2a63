/* Graphs that are built node by node, and the trail by which tests compare orders of launches. */
#include <string.h>

#include "cuda/double/double.h"

/* A node's handle is its graph's serial number and its own, so no other graph accepts it. */
#define NODE_BITS 20

static unsigned long long mix(unsigned long long hash, unsigned long long word) {
  return (hash ^ word) * 0x100000001b3ULL + (hash >> 32);
}

unsigned long long double_digest(const double_launch *launch, const object *function,
                                 void **params) {
  bool by_symbol = double_control.settings.trails_symbols;
  unsigned long long hash = mix(by_symbol ? 0 : function->serial, launch->shared_bytes);
  for (const char *at = function->bytes; by_symbol && *at; at++)
    hash = mix(hash, (unsigned char)*at);
  for (int i = 0; i < 3; i++)
    hash = mix(mix(hash, launch->grid[i]), launch->block[i]);
  for (int i = 0; i < double_control.settings.traced_params; i++) {
    unsigned word;
    memcpy(&word, params[i], sizeof word);
    hash = mix(hash, word);
  }
  return hash;
}

void double_leave_trail(unsigned long long digest) {
  double_control.trail = mix(double_control.trail, digest);
}

static CUresult create(object **out) {
  object *context;
  CUresult result = double_current(&context);
  if (result)
    return double_misuse(result, "created a graph with no live context current");
  return (*out = double_create(GRAPH, context)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags) {
  LOCKED(flags ? CUDA_ERROR_INVALID_VALUE : create((object **)phGraph));
}

static CUresult describe(const object *graph, const CUDA_KERNEL_NODE_PARAMS *node, work *out) {
  object *function = (object *)node->func, *context;
  if (!double_is(function, FUNCTION))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "put a dead function into a graph");
  if (double_current(&context) || context != function->context || context != graph->context)
    return double_misuse(CUDA_ERROR_INVALID_CONTEXT, "set a node from another context");
  const double_launch launch = {.grid = {node->gridDimX, node->gridDimY, node->gridDimZ},
                                .block = {node->blockDimX, node->blockDimY, node->blockDimZ},
                                .shared_bytes = node->sharedMemBytes};
  if (!double_fits(&launch, function) || node->extra || !node->kernelParams)
    return CUDA_ERROR_INVALID_VALUE;
  double_node notes = out->node;
  *out = double_work(function, node->kernelParams);
  out->node = notes;
  out->digest = double_digest(&launch, function, node->kernelParams);
  return CUDA_SUCCESS;
}

static CUgraphNode handle_of(unsigned long serial, size_t index) {
  return (CUgraphNode)(serial << NODE_BITS | index);
}

/* NULL unless it is a node of a live graph that is not executable. */
static work *find_node(CUgraphNode handle) {
  size_t index = (uintptr_t)handle & ((1U << NODE_BITS) - 1);
  for (object *graph = double_objects(GRAPH); graph; graph = graph->next)
    if (graph->live && handle == handle_of(graph->serial, index) && index < graph->size)
      return graph->as_graph.origin ? NULL : (work *)graph->bytes + index;
  return NULL;
}

static CUresult follow(const object *graph, CUgraphNode handle, work *item) {
  size_t index = (uintptr_t)handle & ((1U << NODE_BITS) - 1);
  if (handle != handle_of(graph->serial, index) || index >= graph->size)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "a node follows one of another graph");
  if (index < DOUBLE_NODES)
    item->node.follows |= 1ULL << index | ((const work *)graph->bytes)[index].node.follows;
  return CUDA_SUCCESS;
}

static CUresult add(object *graph, const CUgraphNode *after, size_t count,
                    const CUDA_KERNEL_NODE_PARAMS *node, CUgraphNode *out) {
  if (!double_is(graph, GRAPH) || graph->as_graph.origin)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "added a node to a dead or executable graph");
  work item = {0};
  CUresult result = describe(graph, node, &item);
  for (size_t i = 0; i < count && !result; i++)
    result = follow(graph, after[i], &item);
  *out = handle_of(graph->serial, graph->size);
  return result ? result : double_append(graph, item);
}

static CUresult add_programmatic_edge(const object *graph, CUgraphNode from, CUgraphNode to,
                                      const unsigned char *edge) {
  work *item = find_node(to);
  if (!item || memcmp(edge, (const unsigned char[8]){1, 0, 1}, 8) != 0)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "added an edge that is not programmatic");
  item->node.has_programmatic_edge = true;
  return follow(graph, from, item);
}

/* Headers before CUDA 12.3 lack it, so it gets its name here. */
CUresult double_add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                          const void *edges, size_t count) __asm__("cuGraphAddDependencies_v2");
CUresult double_add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                          const void *edges, size_t count) {
  LOCKED(count == 1 ? add_programmatic_edge((object *)graph, *from, *to, edges)
                    : CUDA_ERROR_NOT_SUPPORTED);
}

static CUresult set_attribute(work *item, unsigned id, const CUkernelNodeAttrValue *value) {
  if (!item || id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION || id >= 32)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "set an attribute that no node has");
  item->node.attributes |= 1U << id;
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
    item->node.priority = value->priority;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
                                       const CUkernelNodeAttrValue *value) {
  LOCKED(set_attribute(find_node(hNode), attr, value));
}

CUresult cuStreamGetPriority(CUstream hStream, int *priority) {
  object *stream, *context;
  *priority = DOUBLE_STREAM_PRIORITY;
  LOCKED(double_find_stream(hStream, &stream, &context));
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  LOCKED(add((object *)hGraph, dependencies, numDependencies, nodeParams, phGraphNode));
}

static CUresult update(object *exec, CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS *node) {
  const object *origin = double_is(exec, GRAPH) ? exec->as_graph.origin : NULL;
  size_t index = (uintptr_t)handle & ((1U << NODE_BITS) - 1);
  if (!origin || !double_is(origin, GRAPH) || index >= exec->size ||
      handle != handle_of(origin->serial, index))
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "updated a dead node, or another graph's");
  CUresult result = describe(exec, node, (work *)exec->bytes + index);
  double_control.node_updates += !result;
  return result;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  LOCKED(update((object *)hGraphExec, hNode, nodeParams));
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
  object *stream;
  LOCKED(double_find_stream(hStream, &stream, (object **)pctx));
}
