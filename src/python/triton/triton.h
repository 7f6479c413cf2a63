/* Launching a Triton kernel without Triton's Python code.
 *
 * A dispatcher stands for one function with its autotuners and heuristics. A call binds its
 * arguments (binding.c), passes through those stages (stages.c), and makes a key that separates at
 * least what Triton specialises on (key.c). The key leads to a variant (variant.c), which the
 * package has described after asking Triton for its kernel. Whatever is not understood on the way
 * is handed over to Triton's own launch. */
#ifndef HK_PYTHON_TRITON_H
#define HK_PYTHON_TRITON_H

#include "../kernel.h"

/* A call that is past one of these is handed over. */
enum { TR_PARAMS = 128, TR_OPTIONS = 16, TR_WORDS = 512, TR_OWNED = 256 };

typedef struct tr_param {
  PyObject *name;     /* interned */
  PyObject *fallback; /* its default, or NULL */
  bool is_constant;   /* a constexpr */
  bool sees_one, sees_alignment;
} tr_param;

typedef struct tr_variant tr_variant;

/* All that its members borrow belongs to `facts`. */
typedef struct tr_dispatcher {
  PyObject ob_base;
  PyObject *facts;
  PyObject *owner;        /* the Launcher of _launcher.py */
  PyObject *refusal;      /* why every call is handed over, or None */
  PyObject *layers;       /* a tuple of the __dict__ of each stage, and then of the function */
  PyObject *stages;       /* a tuple of the Stage of _launcher.py */
  PyObject *stable_types; /* of constants that can be told apart by their addresses */
  PyTypeObject *constexpr_type;
  PyObject *variants; /* by key; the values are the holders of variant.c */
  PyObject *last;     /* the holder that was used last, or NULL */
  Py_ssize_t count;
  tr_param *params;
} tr_dispatcher;

typedef union tr_value {
  uint64_t bits;
  int64_t integer;
  double real;
} tr_value;

typedef struct tr_call {
  tr_dispatcher *dispatcher;
  PyObject *grid;
  const char *refusal; /* why it must be handed over */
  int device;

  Py_ssize_t positional, given, option_count;
  PyObject *values[TR_PARAMS]; /* NULL if not given */
  uint8_t order[TR_PARAMS];    /* in which the parameters were given */
  PyObject *option_names[TR_OPTIONS], *options[TR_OPTIONS];

  size_t words, tensor_count;
  uint64_t key[TR_WORDS];
  tr_value raw[TR_PARAMS]; /* of the arguments that are no constants */
  PyObject *tensors[TR_PARAMS];

  /* References that end with the call. The key holds the addresses of the `named`. */
  size_t owned_count, named_count;
  PyObject *owned[TR_OWNED], *named[TR_OWNED];
} tr_call;

#define TR_CHANGED "a function that was changed after it was wrapped"

/* A function on a call that returns false has set either `refusal` or a Python exception. */
static inline bool tr_refuse(tr_call *c, const char *refusal) {
  c->refusal = refusal;
  return false;
}

/* Takes over a reference, which may be NULL after an exception. */
static inline bool tr_own(tr_call *c, PyObject *value) {
  if (value && c->owned_count == TR_OWNED) {
    Py_DECREF(value);
    return tr_refuse(c, "too many arguments");
  }
  if (value)
    c->owned[c->owned_count++] = value;
  return value != NULL;
}

/* clang-format off */
#define TR_NAMES(X) \
  X(best_config) X(cache) X(configs) X(data_ptr) X(dtype) X(fn) X(grid) X(ir_override) X(keys) \
  X(kwargs) X(maxnreg) X(num_ctas) X(num_stages) X(num_warps) X(pre_hook) X(run) X(value) \
  X(values) X(warmup)
/* clang-format on */
#define TR_MEMBER(name) PyObject *(name);
extern struct tr_names { TR_NAMES(TR_MEMBER) } tr_names;

/* ---- binding.c ---- */

/* Binds a keyword to its parameter, or else adds it to the options. */
bool tr_bind(tr_call *c, PyObject *name, PyObject *value, bool may_replace);
/* A dict of the parameters that were given from number `first` on, and of the options. */
PyObject *tr_keywords(const tr_call *c, Py_ssize_t first);
/* Calls the grid if it is a function, and fills in the config's grid. */
bool tr_read_grid(tr_call *c, hk_launch_config *out);

/* ---- stages.c ---- */

bool tr_pass_stages(tr_call *c);

/* ---- key.c ---- */

bool tr_make_key(tr_call *c);

/* ---- variant.c ---- */

typedef struct tr_slot {
  Py_ssize_t param;
  bool is_narrowed;    /* from double to float */
  int64_t least, most; /* of its bits */
} tr_slot;

struct tr_variant {
  const char *refusal; /* if not NULL, only the key and the guards follow */
  size_t words, guard_count, slot_count, value_count;
  uint64_t *key;
  struct tr_guard *guards;
  tr_slot *slots;
  PyObject *compiled; /* Triton's CompiledKernel */
  hkpy_kernel *kernel;
  hkpy_target *target;
  hk_kernel *handle;
  hk_launch_config config; /* but for the grid and the stream */
};

/* Returns a new reference to the holder, which keeps the variant and all that it points at. */
PyObject *tr_variant_find(tr_call *c, const tr_variant **out);
extern uint64_t tr_misses;

/* ---- launch.c ---- */

extern uint64_t tr_launches;
extern PyMethodDef tr_launch_functions[];
/* Launches, or records if there is a `batch`. It skips the keywords that `skipped` has a bit for.
 * Only a call through `run` has such keywords. */
PyObject *tr_launch(tr_dispatcher *dispatcher, PyObject *grid, hkpy_batch *batch,
                    PyObject *const *args, Py_ssize_t count, PyObject *keywords, uint64_t skipped);

#endif
