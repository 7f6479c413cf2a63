/* What a program without hkcache would do. Its graph code knows what changes, and so compares
 * nothing. */
#include <dlfcn.h>

#include <cuda.h>

#include "batch.h"

#define DRIVER_CALLS(X)                                                                            \
  X(cuLaunchKernel)                                                                                \
  X(cuStreamCreate)                                                                                \
  X(cuStreamDestroy_v2)                                                                            \
  X(cuGraphCreate)                                                                                 \
  X(cuGraphAddKernelNode_v2)                                                                       \
  X(cuGraphInstantiateWithFlags)                                                                   \
  X(cuGraphExecKernelNodeSetParams_v2)                                                             \
  X(cuGraphLaunch)                                                                                 \
  X(cuGraphExecDestroy)                                                                            \
  X(cuGraphDestroy)

#define DECLARE(name) __typeof__(name) *(name);
#define RESOLVE(name) &&suite_resolve(library, #name, &api.name)
#define CALL(name, ...) succeeded(api.name(__VA_ARGS__), #name)

static struct { DRIVER_CALLS(DECLARE) } api;

static void *function;
static CUstream streams[STEPS_MOST_STREAMS];
static CUgraph graph;
static CUgraphExec exec;
static CUgraphNode nodes[STEPS_LONGEST];

static bool succeeded(unsigned result, const char *call) {
  return result == 0 || gb_fail("%s failed with %u", call, result);
}

static bool set_nodes(steps *s) {
  uint32_t a, *y;
  void *args[] = {&y, &a, &s->n, &s->m};
  CUDA_KERNEL_NODE_PARAMS node = {
      function, 1, 1, 1, steps_threads(s->row), 1, 1, .kernelParams = args};
  for (uint32_t i = 0; i < s->row->length; i++) {
    y = steps_y(s, 0, i);
    a = steps_a(s, i);
    node.gridDimX = steps_grid(s, i);
    if (!(exec ? CALL(cuGraphExecKernelNodeSetParams_v2, exec, nodes[i], &node)
               : CALL(cuGraphAddKernelNode_v2, &nodes[i], graph, i ? &nodes[i - 1] : NULL, i > 0,
                      &node)))
      return false;
  }
  return true;
}

bool steps_by_hand_open(steps *s, void **out_streams) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  bool is_open =
      (library || gb_fail("%s", dlerror())) DRIVER_CALLS(RESOLVE) &&
      suite_cuda_extra_kernel(steps_text, s->row->blocks ? "spread" : "advance", &function);
  for (uint32_t i = 0; i < s->row->streams && is_open; i++) {
    is_open = CALL(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
    out_streams[i] = streams[i];
  }
  return is_open &&
         (!steps_have_graph(s->row) || (CALL(cuGraphCreate, &graph, 0) && set_nodes(s) &&
                                        CALL(cuGraphInstantiateWithFlags, &exec, graph, 0)));
}

void steps_by_hand_close(void) {
  if (exec)
    api.cuGraphExecDestroy(exec);
  if (graph)
    api.cuGraphDestroy(graph);
  for (size_t i = 0; i < STEPS_MOST_STREAMS && streams[i]; i++) {
    api.cuStreamDestroy_v2(streams[i]);
    streams[i] = NULL;
  }
  exec = NULL;
  graph = NULL;
}

bool steps_launch_each(steps *s, uint32_t stream) {
  uint32_t a, *y;
  void *args[] = {&y, &a, &s->n, &s->m};
  unsigned failed = 0, threads = steps_threads(s->row);
  for (uint32_t i = 0, length = steps_length(s); i < length; i++) {
    y = steps_y(s, stream, i);
    a = steps_a(s, i);
    failed |= api.cuLaunchKernel(function, steps_grid(s, i), 1, 1, threads, 1, 1, 0,
                                 streams[stream], args, NULL);
  }
  return !failed || gb_fail("cuLaunchKernel failed");
}

bool steps_launch_graph(steps *s) {
  return (s->row->change == STEPS_NOTHING || set_nodes(s)) && CALL(cuGraphLaunch, exec, *streams);
}
