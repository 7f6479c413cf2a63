#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "foreign.h"

static void *library;
static CUfunction kernel;
static CUstream stream;
static CUdeviceptr memory;

static void check(CUresult result, const char *name) {
  if (result == CUDA_SUCCESS)
    return;
  fprintf(stderr, "foreign: %s failed with %d\n", name, (int)result);
  exit(1);
}

/* cuda.h renames most functions, so the name is expanded before it is quoted. */
#define QUOTE(name) #name
#define CALL(name, ...)                                                                            \
  do {                                                                                             \
    static __typeof__(name) *function;                                                             \
    if (!function)                                                                                 \
      function = (__typeof__(function))dlsym(library, QUOTE(name));                                \
    check(function ? function(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND, #name);                         \
  } while (0)

static void open_device(bool wants_gpu) {
  (void)wants_gpu;
  library = dlopen("libcuda.so.1", RTLD_NOW);
  __typeof__(cuInit) *init = library ? (__typeof__(init))dlsym(library, "cuInit") : NULL;
  if (!init || init(0) != CUDA_SUCCESS)
    exit(FOREIGN_UNAVAILABLE);
  CUcontext context;
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuStreamCreate, &stream, 0);
  CALL(cuMemAlloc, &memory, FOREIGN_BYTES);
}

static void build(const char *name, long spins) {
  (void)spins;
  char text[1024];
  snprintf(text, sizeof text,
           ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry %s(\n.param .u64 "
           "out\n)\n{\nret;\n}\n",
           name);
  CUmodule module;
  CALL(cuModuleLoadData, &module, text);
  CALL(cuModuleGetFunction, &kernel, module, name);
}

static void launch(void) {
  CALL(cuLaunchKernel, kernel, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&memory}, NULL);
}

static void launch_per_thread(void) {
  extern __typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
  const CUlaunchConfig config = {1, 1, 1, 32, 1, 1, .hStream = stream};
  CALL(cuLaunchKernelEx_ptsz, &config, kernel, (void *[]){&memory}, NULL);
}

static void finish(void) {
  CALL(cuStreamSynchronize, stream);
}

static void read_memory(void *to, size_t bytes) {
  CALL(cuMemcpyDtoH, to, memory, bytes);
}

static void write_memory(const void *from, size_t bytes) {
  CALL(cuMemcpyHtoD, memory, from, bytes);
}

static void allocate_and_free(size_t bytes) {
  CUdeviceptr more;
  CALL(cuMemAlloc, &more, bytes);
  CALL(cuMemFree, more);
}

static void launch_graph(long launches) {
  CUgraph graph;
  CUgraphExec executable;
  CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  for (long i = 0; i < launches; i++)
    launch();
  CALL(cuStreamEndCapture, stream, &graph);
  CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 2; i++)
    CALL(cuGraphLaunch, executable, stream);
  finish();
  CALL(cuGraphExecDestroy, executable);
  CALL(cuGraphDestroy, graph);
}

const foreign_driver foreign_cuda = {
    open_device,       build,        launch,           finish, read_memory, write_memory,
    allocate_and_free, launch_graph, launch_per_thread};
