/* Kernels, and the path from a call's arguments to hk_launch. */
#ifndef HK_PYTHON_KERNEL_H
#define HK_PYTHON_KERNEL_H

#include "arrays.h"

/* How a parameter's value is made. _parameters.py has the same numbers. */
typedef enum hkpy_way {
  HKPY_AS_INTEGER,
  HKPY_AS_FLOAT,
  HKPY_AS_DOUBLE,
  HKPY_AS_POINTER,
  HKPY_AS_PACKED /* only by Parameter._pack */
} hkpy_way;

typedef struct hkpy_slot {
  hkpy_way way;
  bool writes;           /* a pointer to something that is not const */
  uint32_t size, offset; /* among a call's values; there is room for at least 8 bytes */
  int64_t least, most;
  uintptr_t misaligned; /* the bits that an array's address must not have */
  uint64_t elements;    /* a bit for each type of element that a pointer takes */
} hkpy_slot;

/* A kernel on one target. It lasts as long as the kernel, and a refresh changes no size in it. */
typedef struct hkpy_binding {
  struct hkpy_binding *next;
  hk_target *target;
  hk_kernel *handle;
  unsigned refreshes;   /* hkpy_refreshes when the slots were filled */
  PyObject *parameters; /* a tuple of Parameter */
  Py_ssize_t count;
  size_t value_bytes;
  hkpy_slot slots[];
} hkpy_binding;

enum { HKPY_VALUE_ALIGN = 128 };

typedef struct hkpy_kernel {
  PyObject ob_base;
  vectorcallfunc call;
  hkpy_source *source;
  PyObject *name;
  hk_def *def;         /* NULL until it is needed */
  hkpy_target *chosen; /* the program's `target`, or NULL */
  hkpy_target *home;   /* for launches with no array on a device; NULL until it is needed */
  hkpy_binding *bindings;
  bool is_captured;
} hkpy_kernel;

/* What kernel[grid, block] gives. */
typedef struct hkpy_launch {
  PyObject ob_base;
  vectorcallfunc call;
  hkpy_kernel *kernel;
  PyObject *key;    /* what stood in the brackets */
  PyObject *stream; /* an item of the key, or NULL */
  hk_launch_config config;
} hkpy_launch;

typedef struct hkpy_batch hkpy_batch;

extern PyTypeObject hkpy_kernel_type, hkpy_launch_type, hkpy_batch_type;

/* ---- kernel.c ---- */

hk_def *hkpy_kernel_def(hkpy_kernel *kernel);
/* A CUDA graph runs the kernel's code for an unknown time, so the kernel is never freed. */
void hkpy_kernel_keep_for_graph(hkpy_kernel *kernel);

/* ---- binding.c ---- */

/* Compiles and loads if need be. The arguments serve only to explain a failure. */
HKPY_COLD hkpy_binding *hkpy_binding_make(hkpy_kernel *kernel, hkpy_target *target,
                                          PyObject *const *args, Py_ssize_t count);
void hkpy_bindings_free(hkpy_binding *first);
HKPY_COLD PyObject *hkpy_tuple(PyObject *const *items, Py_ssize_t count);

static inline hkpy_binding *hkpy_binding_find(hkpy_kernel *kernel, hkpy_target *target,
                                              PyObject *const *args, Py_ssize_t count) {
  for (hkpy_binding *binding = kernel->bindings; binding; binding = binding->next)
    if (HKPY_LIKELY(binding->target == target->target && binding->refreshes == hkpy_refreshes))
      return binding;
  return hkpy_binding_make(kernel, target, args, count);
}

/* ---- launch.c ---- */

PyObject *hkpy_launch_create(PyObject *kernel, PyObject *key);
/* Reads an int, or a tuple or list of up to three. Sizes that are not given become 1. */
bool hkpy_sizes_read(const hkpy_kernel *kernel, const char *what, PyObject *value, uint32_t least,
                     uint32_t out[3], uint32_t *out_dims);
bool hkpy_size_read(const hkpy_kernel *kernel, const char *what, PyObject *value, uint32_t least,
                    uint32_t *out);

/* ---- call.c ---- */

/* Checks and converts the arguments of a vectorcall, and launches; or records, if there is a
 * `batch`. `launch` is NULL if the kernel was called with no sizes. */
PyObject *hkpy_call(hkpy_kernel *kernel, const hkpy_launch *launch, hkpy_batch *batch,
                    PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* ---- batch.c ---- */

/* The target that a launch with no array on a device should use, or NULL. */
hkpy_target *hkpy_batch_target(const hkpy_batch *batch);

/* A launch whose arguments have been converted. */
typedef struct hkpy_record {
  hkpy_kernel *kernel;
  hkpy_target *target;
  hk_kernel *handle;
  hk_launch_config *config;
  void *const *values;
  PyObject *const *args;
  const hkpy_argument *arguments; /* NULL if `args` are only the tensors */
  Py_ssize_t count;
  const hkpy_streams *streams;
} hkpy_record;

/* Records it, and keeps the kernel and the arrays until the batch is submitted. */
bool hkpy_batch_record(hkpy_batch *batch, const hkpy_record *record);
/* Adds a launch that cannot be recorded. The submit calls `call.submit(stream)` in its turn. */
bool hkpy_batch_defer(hkpy_batch *batch, hkpy_target *target, const hkpy_streams *streams,
                      PyObject *call);

/* ---- triton/dispatcher.c ---- */

extern PyTypeObject hkpy_triton_launch_type;
bool hkpy_triton_init(PyObject *module);
/* Batch.add for an object of that type. */
PyObject *hkpy_triton_record(PyObject *launch, hkpy_batch *batch, PyObject *const *args,
                             Py_ssize_t count, PyObject *keywords);

#endif
