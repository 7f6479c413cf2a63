/* A backend as a program that knows its driver sees it: contexts and streams of its own, and a
 * kernel that it builds and launches without hkcache. */
#ifndef HK_BENCH_DEVICE_H
#define HK_BENCH_DEVICE_H

#include "suite.h"

#define SUITE_ELEMENTS 4
#define SUITE_THREADS 32 /* of a launch's one block */

/* One kernel for every backend: y[i] += a * x[i] + SALT for i < n. SALT is 0 unless defined. */
extern const char suite_axpy_text[];

typedef struct suite_device {
  const struct suite_backend *backend;
  hk_cache *cache;
  hk_target *target, *second; /* on two contexts; one and the same on the host */
  void *stream;               /* of the first context; NULL on the host */
} suite_device;

/* The user of a loop of launches: the kernel's arguments, and how it went. */
typedef struct suite_call {
  hk_target *target;
  hk_launch_config config;
  int32_t n;
  uint32_t a, *x, *y;
  size_t launches;
  bool failed;
} suite_call;

/* At most one device is open at a time, so a backend keeps the rest of its state to itself. */
typedef struct suite_backend {
  const char *name;
  bool (*open)(suite_device *device);        /* opens `target` in the cache, and makes `stream` */
  bool (*open_second)(suite_device *device); /* always on the same second context */
  bool (*build)(void);                       /* the kernel of the bare loops */
  bool (*finish)(void *stream);
  bool (*compile)(const char *text);     /* after `build`, on any thread; drops the code */
  bool (*make_current)(bool is_current); /* the first context, or none */
  /* NULL, or switches launches on the streams to stop short of the driver's enqueue, and back. */
  bool (*mute)(hk_target *target, bool on);
  void (*close)(void); /* after the targets are closed, and after a failed open too */
  /* The driver's usual launch call, and another where it has one. */
  hk_bench_loop_fn *bare, *bare_other;
} suite_backend;

extern const suite_backend suite_host, suite_cuda, suite_opencl_cpu, suite_opencl_gpu;

/* Kept open for as long as the same one is asked for. NULL after a skip or a failure. */
const suite_device *suite_device_get(const suite_backend *backend);
/* The same, with the bare loops' kernel built. */
const suite_device *suite_device_get_bare(const suite_backend *backend);
/* Gives the open device a new `second`, in which nothing is loaded. */
bool suite_device_renew_second(void);

/* Allocates and fills x and y. Destroy `out` after a failure too. */
bool suite_call_create(hk_target *target, void *stream, suite_call *out);
void suite_call_destroy(suite_call *call);
/* Checks that y is what call->launches launches make of it. They must be on the NULL stream, or
 * have finished. */
bool suite_call_check(const suite_call *call, uint32_t salt);

/* Sets the function pointer at `out`, or fails. */
bool suite_resolve(void *library, const char *name, void *out);

#endif
