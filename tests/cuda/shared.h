/* What the CUDA tests share: the driver as a caller uses it, be it the real one or the double. */
#ifndef HK_TESTS_CUDA_SHARED_H
#define HK_TESTS_CUDA_SHARED_H

#include <cuda.h>

#include <hkcache/cuda.h>

#include "cuda/double/control.h"
#include "support/support.h"

#define DRIVER_CALLS(X)                                                                            \
  X(cuCtxDestroy_v2)                                                                               \
  X(cuCtxGetCurrent)                                                                               \
  X(cuCtxSetCurrent)                                                                               \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDeviceGetCount)                                                                              \
  X(cuDevicePrimaryCtxGetState)                                                                    \
  X(cuDevicePrimaryCtxRelease_v2)                                                                  \
  X(cuDevicePrimaryCtxReset_v2)                                                                    \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuGraphDestroy)                                                                                \
  X(cuGraphExecDestroy)                                                                            \
  X(cuGraphInstantiateWithFlags)                                                                   \
  X(cuGraphLaunch)                                                                                 \
  X(cuGraphGetNodes)                                                                               \
  X(cuLaunchKernel)                                                                                \
  X(cuStreamBeginCapture_v2)                                                                       \
  X(cuStreamCreate)                                                                                \
  X(cuStreamDestroy_v2)                                                                            \
  X(cuStreamEndCapture)                                                                            \
  X(cuStreamSynchronize)                                                                           \
  X(cuThreadExchangeStreamCaptureMode)

extern struct driver_calls {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator */
#define DRIVER_FIELD(name) __typeof__(name) *name;
  DRIVER_CALLS(DRIVER_FIELD)
  CUresult (*cuCtxCreate_v2)(CUcontext *, unsigned, CUdevice);
} driver;

/* NULL on a real GPU. */
extern double_state *the_double;

/* CU(cuCtxSetCurrent(NULL)) calls the driver, which must succeed. */
#define CU(call) assert_int_equal(driver.call, CUDA_SUCCESS)

/* Like FIXTURE_TEST. On the double, the test also fails if it misused the driver or leaked. */
#define CUDA_TEST(function) cmocka_unit_test_setup_teardown(function, cuda_setup, cuda_teardown)
int cuda_setup(void **state);
int cuda_teardown(void **state);
/* For a test that needs the double's settings or records. */
#define USE_DOUBLE fixture *f = require_double(state)
fixture *require_double(void **state);

/* The kernel `answer(int *out)`, which stores the macro ANSWER, or else 42; on the double too.
 * A GPU first spins for DELAY cycles, if that is defined. */
extern const char answer_source[];
hk_def *define_answer(fixture *f);
/* The same with that ANSWER, which must be above 0. */
hk_def *define_storing(fixture *f, int answer);
/* The same, in a file that each call rewrites. Returns its path. */
const char *write_answer(fixture *f, int answer);
/* Launches one thread of a kernel like it. For others, the double checks only the launch. */
void assert_stores(hk_target *target, hk_kernel *kernel, int32_t expected);
hk_status launch_on(CUstream stream, hk_kernel *kernel, int32_t *out);

/* `answer` on the fixture's device and on a like one. */
typedef struct like_devices {
  hk_target *targets[2];
  hk_kernel *kernels[2];
  CUcontext context; /* stands in for the second device where there is none; otherwise NULL */
} like_devices;
like_devices open_like_devices(fixture *f);
void close_like_devices(const like_devices *pair);
/* Has a new thread for each launch its kernel that many times, both at once. Each must store 42,
 * and leave its thread with no current context. */
void assert_threads_store(const like_devices *pair, int launches);

/* These need the stream's context to be current. The graph must have that many nodes. */
void begin_capture(CUstream stream);
CUgraphExec end_capture(CUstream stream, size_t nodes);
/* Waits for it too. */
void replay(CUgraphExec graph, CUstream stream);

hk_target *open_target(fixture *f, const char *spec);
hk_target *adopt_target(fixture *f, CUcontext context, hk_cuda_form form);
/* A new context on device 0, left current. */
CUcontext create_context(void);
/* Device 0's, which the fixture's target keeps alive. */
CUcontext primary_context(void);
CUcontext current_context(void);
/* A non-blocking one; leaves the current context as it is. */
CUstream create_stream(CUcontext context);
int device_attribute(CUdevice_attribute attribute);
/* Device 0's, such as 90. */
int device_capability(void);

/* A file or folder of the CUDA toolkit; the test is skipped if it is not there. */
const char *toolkit_path(const char *name);

/* `count` zeroed integers on the device. */
int32_t *allocate_ints(hk_target *target, size_t count);
int32_t read_int(hk_target *target, const int32_t *address);

#define ONE_THREAD(...) (&(hk_launch_config){.grid = {1}, .block = {1}, __VA_ARGS__})

#endif
