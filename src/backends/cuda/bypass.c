/* Under the profiler's probe, launches go through the driver's variants for per-thread streams.
 * The probe can then leave them unwatched, as tools/probes/cuda_bypass.h explains. The variants
 * differ only in what a NULL stream means. */
#include "backends/cuda/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/probe_path.h"

static _Atomic(__typeof__(cuLaunchKernelEx) *) per_thread_launch;
static _Atomic(__typeof__(cuGraphLaunch) *) per_thread_graph_launch;

static CUresult launch(const CUlaunchConfig *config, CUfunction function, void **args,
                       void **extra) {
  CUlaunchConfig named = *config;
  if (!named.hStream)
    named.hStream = CU_STREAM_LEGACY;
  return atomic_load(&per_thread_launch)(&named, function, args, extra);
}

static CUresult graph_launch(CUgraphExec graph, CUstream stream) {
  return atomic_load(&per_thread_graph_launch)(graph, stream ? stream : CU_STREAM_LEGACY);
}

void hk_cuda_bypass_probe(void *library, hk_cuda_driver *driver) {
  if (!hk_is_probe(secure_getenv(HK_INJECTION_VARIABLE)))
    return;
  per_thread_launch = (__typeof__(cuLaunchKernelEx) *)dlsym(library, "cuLaunchKernelEx_ptsz");
  per_thread_graph_launch = (__typeof__(cuGraphLaunch) *)dlsym(library, "cuGraphLaunch_ptsz");
  if (per_thread_launch && per_thread_graph_launch) {
    driver->launch = launch;
    driver->graph_launch = graph_launch;
  }
}
