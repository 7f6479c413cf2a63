/* Definitions: the entry points of a source as the caller declared them, and closures over them. */
#ifndef HK_KERNEL_DEF_H
#define HK_KERNEL_DEF_H

#include <stdatomic.h>

#include "kernel/program.h"

#define HK_VALUE_ALIGN 16

/* Allocated with hk_tagged_alloc, which leaves `values` aligned to HK_VALUE_ALIGN. */
struct hk_def {
  size_t hash; /* from a serial number, for the table of handles */
  atomic_size_t references;
  const hk_declared *declared;
  hk_kernel *handles;    /* guarded by the lock */
  uint32_t bound, arity; /* how many arguments are captured, and how many are left */
  unsigned char values[];
};

/* A call site's definition gets this many references, so that no number of releases can end it. */
#define HK_DEF_PERMANENT (SIZE_MAX / 2)

static inline bool hk_def_is_permanent(hk_def *def) {
  return atomic_load_explicit(&def->references, memory_order_relaxed) > HK_DEF_PERMANENT / 2;
}

/* A definition with one reference and room for `bound` values, in no table yet. */
hk_def *hk_def_alloc(const hk_declared *declared, size_t bound);
/* Gives the definition its hash. */
void hk_def_number(hk_def *def);

#endif
