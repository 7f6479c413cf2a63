/* Handles (hk_kernel), and the process's tables of them. A handle is one definition on one target
 * with one list of options. It points at a cell of a module. */
#ifndef HK_KERNEL_HANDLE_H
#define HK_KERNEL_HANDLE_H

#include "kernel/contract.h"
#include "kernel/def.h"
#include "sync/thread.h"

/* All but `site.target` and the links is immutable once the handle is in the table. */
struct hk_kernel {
  hk_site_key site; /* read by call sites; its `options` is also part of the table's key */
  hk_def *def;
  hk_target *target;
  const hk_cell *cell; /* for a closure, or with a `row`, a dummy that stays empty */
  hk_module *module;
  hk_row *row;                   /* where the profiler counts it; NULL unless profiling */
  hk_cell *own_cell;             /* the module's, even where `cell` is the dummy */
  const hk_signature *signature; /* when it was made; later code has parameters of the same sizes */

  /* Guarded by the lock. */
  hk_kernel *next_of_def;
  uint32_t pins;
  uint32_t arity; /* immutable */
  union {
    hk_list in_target;
    hk_retired retired;
  };
};

typedef struct hk_handle_key {
  const hk_def *def;
  const hk_target *target;
  const hk_options *options;
} hk_handle_key;

/* Handles with a `row` are in the second table. The hit path searches only the first, and so need
 * not ask whether the cache is profiling. */
extern HK_HIDDEN hk_table hk_handles, hk_profiled_handles;

static inline hk_table *hk_handles_of(const hk_target *target) {
  return target->cache->observer.is_profiling ? &hk_profiled_handles : &hk_handles;
}

/* Each part of the key brings its hash along, so there is nothing to mix. */
static inline size_t hk_handle_key_hash(hk_handle_key key) {
  return key.def->hash ^ key.target->hash ^ (uintptr_t)key.options;
}

static inline bool hk_handle_key_matches(const void *node, const void *wanted) {
  const hk_kernel *kernel = node;
  const hk_handle_key *key = wanted;
  return HK_LIKELY(kernel->def == key->def) && HK_LIKELY(kernel->target == key->target) &&
         HK_LIKELY(kernel->site.options == key->options);
}

/* Needs a read section or the lock. The definition and the target must not be NULL. */
static inline __attribute__((always_inline)) hk_kernel *hk_handle_find(hk_handle_key key) {
  return hk_table_find(hk_handles_of(key.target), hk_handle_key_hash(key), hk_handle_key_matches,
                       &key);
}

/* Searches the table from any thread, without the lock, and counts a hit if it finds the handle.
 * Returns NULL otherwise. */
hk_kernel *hk_handle_peek(hk_handle_key key);
/* hk_cached_lookup for a target whose cache is profiling. */
hk_kernel *hk_profiled_lookup(hk_def *def, hk_target *target, const hk_options *options);

/* Puts the kernel's and the target's names before this thread's message. */
void hk_error_name_kernel(const hk_def *def, const hk_target *target);

/* Finds or adds the handle. The module must be ready. */
hk_status hk_handle_get(hk_def *def, hk_module *module, hk_kernel **out);

/* For a definition that has lost its last reference. */
void hk_handles_destroy(hk_def *def);

/* ---- resolve.c: the general paths. Call them without the lock. ---- */

/* Finds or adds the module that serves the definition, as far as that is known without a compile.
 * Unlike the rest, it needs the lock. */
hk_status hk_module_choose(hk_def *def, hk_target *target, const hk_options *options,
                           hk_module **out);
/* Compiles, loads and checks as needed, and adds the handle. NULL on failure. */
hk_kernel *hk_handle_resolve(hk_def *def, hk_target *target, const hk_options *options);
/* The same for a warm-up or a reload in the background, neither of which counts as a miss. */
hk_status hk_handle_preload(hk_def *def, hk_target *target, const hk_options *options,
                            hk_event_kind kind);

/* Compiles as needed, and gives the compiler's signature, which lasts as long as the program. */
hk_status hk_def_resolve_signature(hk_def *def, hk_target *target, const hk_options *options,
                                   const hk_signature **out);

/* Loads the handle's module again if need be, and names its function in `slot` before any eviction
 * can come between. On failure the slot is free. */
hk_status hk_handle_reload(hk_kernel *kernel, hk_in_use_slot *slot, const hk_function **out);

/* ---- Launches that go into a batch ---- */

/* Takes a launch whose config names a batch. Nothing has been checked, not even that `kernel` is
 * not NULL. */
typedef hk_status hk_recorder_fn(hk_kernel *kernel, const hk_launch_config *config,
                                 void *const *args);

/* Call it before the first batch is handed to the program. */
void hk_launch_set_recorder(hk_recorder_fn *record);
/* Launches with a plain config that has been checked, and gives the status in `out`. It returns
 * false instead for a closure, under the profiler, and if the code might have to be loaded. */
bool hk_launch_if_loaded(hk_kernel *kernel, const hk_launch_config *config, void *const *args,
                         hk_status *out);

/* ---- events.c: telling a cache's observer of a miss ---- */

/* The profiler's row for a handle's hits and launches; NULL unless the cache is profiling. */
hk_row *hk_row_of(const hk_def *def, const hk_target *target, const hk_options *options);

void hk_event_begin(hk_miss_info *miss, const hk_def *def, const hk_target *target);
/* Reports the event, and leaves the thread's last error alone. An event that did no work is
 * reported only if it is a lookup's miss. */
void hk_event_end(hk_miss_info *miss, hk_event_kind kind, hk_status status, hk_target *target,
                  const hk_options *options);

#endif
