/* A stand-in for libcuda.so.1. It keeps the driver's books and checks its rules, but only mimics
 * kernels. One mutex guards everything. */
#ifndef HK_TESTS_CUDA_DOUBLE_H
#define HK_TESTS_CUDA_DOUBLE_H

#include <stddef.h>

#include <cuda.h>

#include "cuda/double/control.h"

#define DEFAULT_SHARED_BYTES 49152

typedef enum object_kind {
  CONTEXT,
  MODULE,
  FUNCTION,
  STREAM,
  GRAPH,
  MEMORY,
  EVENT,
  KINDS
} object_kind;

/* Every handle points at one. They are never freed, and a new one takes the address of the latest
 * dead one of its kind, as in the real driver. */
typedef struct object {
  struct object *next, *next_dead;
  object_kind kind;
  bool live;
  unsigned long serial;   /* tells it from others that had its address */
  struct object *context; /* what it dies with; NULL for contexts and captured graphs */
  void *bytes;            /* freed with it: a function's name, the memory, or an array of work */
  size_t size;            /* of the memory; or the work in a capture or graph */

  struct {
    unsigned long long id;
    int device;
    bool is_primary;
  } as_context;
  struct {
    struct object *functions;
    bool is_ptx;
    int architecture;
  } as_module;
  struct {
    struct object *module, *sibling;
    int max_threads, static_shared, dynamic_shared;
    int stores; /* what it stores through its first argument; 0 for nothing */
    bool is_loaded, allows_large_clusters;
    unsigned param_count, param_sizes[16]; /* known only from a cubin */
  } as_function;
  struct {
    const struct object *origin; /* what it was instantiated from */
  } as_graph;
  struct {
    CUstreamCaptureStatus capture;
    bool is_blocking; /* it is ordered with the NULL stream */
  } as_stream;
  struct {
    struct object *module; /* not NULL: it is a variable of that module, and dies with it */
    char name[256];
  } as_memory;
  struct {
    long launches; /* before it */
  } as_event;
} object;

/* One launch, queued or captured. */
typedef struct work {
  object *function;
  unsigned long serial;
  CUdeviceptr out;
  unsigned long long digest; /* of a node, for the trail */
  double_node node;
} work;

extern double_state double_control;

/* Gives the failure that a test asked for, if its turn has come, or that of a forked child. */
CUresult double_lock(void);
CUresult double_unlock(CUresult result);
extern double_tracer_fn *double_tracer;
/* The body of an entry point. TRACED takes further members of its double_call. */
#define LOCKED(call) TRACED(call, )
#define TRACED(call, ...)                                                                          \
  double_call traced;                                                                              \
  if (double_tracer) {                                                                             \
    traced = (double_call){.function = __func__, __VA_ARGS__};                                     \
    double_tracer(&traced, false);                                                                 \
  }                                                                                                \
  bool is_traced = double_tracer != NULL;                                                          \
  CUresult injected = double_lock();                                                               \
  traced.result = (int)double_unlock(injected ? injected : (call));                                \
  if (is_traced)                                                                                   \
    double_tracer(&traced, true);                                                                  \
  return (CUresult)traced.result

CUresult double_misuse(CUresult result, const char *what);

/* NULL if out of memory. */
object *double_create(object_kind kind, object *context);
void double_destroy(object *dead);
CUresult double_destroy_handle(void *handle, object_kind kind);
object *double_objects(object_kind kind);
bool double_is(const void *handle, object_kind kind);

/* This thread's current context, if it is alive. */
CUresult double_current(object **out);
int double_capability(int device);
int double_shared_limit(int device);

/* For calls that ruin every capture, unless this thread is in relaxed mode. */
CUresult double_disturb_captures(void);
/* For calls that ruin captures in any mode: all of them, or those of blocking streams. */
CUresult double_ruin_captures(bool of_all_streams);

/* A created stream brings its context along; the default ones belong to the current context, and
 * give a NULL stream unless they capture. */
CUresult double_find_stream(CUstream handle, object **out_stream, object **out_context);
/* The allocation that holds those bytes, or NULL. */
object *double_find_memory(CUdeviceptr address, size_t size);

/* Queues a launch, or records it if the stream captures. */
CUresult double_submit(object *stream, object *function, void **params);
work double_work(object *function, void **params);
CUresult double_append(object *list, work item);
/* Whether the device and the function allow those sizes. */
bool double_fits(const double_launch *launch, const object *function);
unsigned long long double_digest(const double_launch *launch, const object *function,
                                 void **params);
void double_leave_trail(unsigned long long digest);
/* Runs all that is queued, and returns whether there was any. */
bool double_finish_work(void);
CUresult double_copy_graph(const object *list, object **out);

/* The driver's answer to the launch's attributes. */
CUresult double_check_attributes(const double_launch *launch, const object *function);

/* Fills a module from a cubin, PTX or a fatbin. */
CUresult double_read_image(const char *image, object *module);

#endif
