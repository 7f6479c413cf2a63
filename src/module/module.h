/* A module is one program on one target with one list of options. It keeps its address while its
 * image is loaded, unloaded and replaced, so handles can point into it. */
#ifndef HK_MODULE_MODULE_H
#define HK_MODULE_MODULE_H

#include "base/error.h"
#include "module/image.h"

/* What a launch reads: a module has one cell for each declaration that has been checked against it.
 * `function` is NULL while the module has no image. `current` is the same address, but with its
 * lowest bit set while the cell is empty or cold (not launched since eviction last looked; see
 * evict.c). So one comparison sends a launch down the general path if the cell is empty, is cold,
 * or has changed under it. */
typedef struct hk_cell {
  _Atomic(const hk_function *) function;
  _Atomic uintptr_t current;
  _Atomic uint64_t cast; /* the digest of the last cast that succeeded; see hk_site_cast */

  /* Guarded by the lock. */
  const char *name;            /* of its entry point; it lasts as long as the module set */
  struct hk_promise *promises; /* see kernel/contract.h */
} hk_cell;

#define HK_CELL_COLD ((uintptr_t)1)
#define HK_CELL_EMPTY HK_CELL_COLD

struct hk_module;

/* Decides whether `artifact` may run under the module's handles. `installs` is true if the artifact
 * becomes the module's on success. */
typedef hk_status hk_admit_fn(void *user, struct hk_module *module, const hk_artifact *artifact,
                              bool installs);

/* All the modules of one program, on any target and with any options. */
typedef struct hk_module_set {
  hk_snapshot *snapshot; /* its source as last read; one reference */
  struct hk_module *modules;
  hk_admit_fn *admit; /* set by the owner of the set */
  void *admit_user;
} hk_module_set;

typedef struct hk_module {
  hk_module_set *module_set;
  hk_target *target;
  const hk_options *options;
  const hk_entry_point *alone; /* NULL, or the only entry point that it is compiled for */
  struct hk_module *sibling;
  hk_list in_target; /* unless it has ended */

  hk_artifact *artifact;
  hk_artifact *output;       /* what a generator made for `artifact`, or NULL */
  struct hk_kept_text *kept; /* see hk_module_keep */
  hk_failure *failure;       /* a compile error, remembered */
  hk_flight flight;
  bool has_run;      /* it has had an image since its target was opened */
  bool is_abandoned; /* no lookup finds it any more */
  bool went_cold;    /* it was last unloaded by the default limit */

  bool is_queued;           /* hk_lookup_nowait has a task for it */
  hk_failure *late_failure; /* that task's failure, until a caller gets it */

  hk_image *image;
  hk_list images;    /* `image`, and earlier ones that are not unloaded yet */
  hk_image *paused;  /* see hk_module_pause */
  hk_list in_loaded; /* in hk_loaded_modules, or in evict.c's `to_pack` */
  size_t pins;
  _Atomic uint64_t used; /* on hk_module_clock: when it was last loaded or warmed */

  size_t count;
  hk_cell **cells; /* by the number of a declaration; NULL where there is none yet */
} hk_module;

/* ---- Finding, changing and ending modules ---- */

/* The modules of all caches that have an image, least recently launched first. */
extern HK_HIDDEN hk_list hk_loaded_modules;
extern HK_HIDDEN _Atomic uint64_t hk_module_clock; /* orders their uses */

/* Finds the set's module for an open target, or adds an empty one. If the target's struct has been
 * reused, so is the module that it had before, with its handles and their promises. */
hk_status hk_module_get(hk_module_set *module_set, hk_target *target, const hk_options *options,
                        const hk_entry_point *alone, hk_module **out);
/* Finds or adds the cell of a declaration. It keeps its address until the module is freed. */
hk_status hk_module_cell(hk_module *module, size_t number, const char *name, hk_cell **out);
/* Fails with HK_ERROR_STALE if the module has ended, even if its target's struct is open again. */
hk_status hk_module_check(const hk_module *module);
/* The same for a caller that goes on to read the artifact. A handle from before its target's struct
 * was reused may have a module that has none yet. */
hk_status hk_module_check_code(const hk_module *module);
/* Points the cells at `image`, which may be NULL, and retires the one before. */
void hk_module_replace_image(hk_module *module, hk_image *image);
/* Empties the cells but keeps the image, so that new launches wait for the module's flight. */
void hk_module_pause(hk_module *module);
/* Ends a pause, if there is one. The flight must not end before that. */
void hk_module_resume(hk_module *module);
/* A copy of the text, with a NUL after it, that lasts until the module set is destroyed. */
hk_status hk_module_keep(hk_module *module, const hk_text *text, const char **out);
void hk_module_forget_failures(hk_module *module);
/* Gives up the images and the artifact, as when the target goes stale. */
void hk_module_end(hk_module *module);
/* Ends the module for good: its handles stay stale, and the next lookup makes another module. */
void hk_module_abandon(hk_module *module);
/* Ends and frees the modules of a module set that nobody uses any more. */
void hk_module_set_destroy(hk_module_set *module_set);

static inline bool hk_module_has_ended(const hk_module *module) {
  return hk_list_is_empty(&module->in_target);
}

/* Whether `function`, which the caller's in-use slot names already, is still the cell's. If so the
 * cell is warm, and the function stays loaded until the slot is cleared. */
static inline bool hk_cell_warm(hk_module *module, hk_cell *cell, const hk_function *function) {
  _Atomic uintptr_t *current = &cell->current;
  uintptr_t seen = atomic_load(current);
  if (seen == ((uintptr_t)function | HK_CELL_COLD) &&
      atomic_compare_exchange_strong(current, &seen, (uintptr_t)function)) {
    module->used = ++hk_module_clock;
    return true;
  }
  return seen == (uintptr_t)function;
}

/* ---- module_load.c: getting a module its code, at first, after an eviction and after an edit.
 * Each load is one flight. `kernel` is the name that a frozen cache reports. */

/* On success the target is open, and the module has its artifact and if wanted its image. */
hk_status hk_module_ready_may_unlock(hk_module *module, const char *kernel, bool wants_image);

/* Forgets the module's failure, and gives it the code of its files as they are now. On failure it
 * keeps the code that it has. A module whose target is stale is left alone. */
hk_status hk_module_refresh_may_unlock(hk_module *module, const char *kernel);

/* ---- evict.c: unloading modules that have not been launched for a while ---- */

/* Retires the images of the cache's least recently launched modules, until `keep` are left or the
 * rest are pinned, running or `spared`. Returns how many. */
size_t hk_evict_down_to(hk_cache_state *cache, size_t keep, const hk_module *spared);
/* Call it after `module` has been given an image. It enforces the cache's max_loaded. Without that
 * setting it unloads cold modules that hold no state, once the process has a great many. */
void hk_evict_after_load(hk_module *module);
/* For a load that ran out of memory: unloads the colder half of the modules, if there are
 * many, as far as they hold no state. Returns how many. */
size_t hk_evict_for_memory(void);

/* ---- variables.c ---- */

/* Checks that a refresh may replace the module's image with `successor`. It fails if a variable has
 * changed since the load, or if the program has the address of one. The caller owns the module's
 * flight. On success no launch begins until hk_module_replace_image or hk_module_resume. */
hk_status hk_variables_check_unused_may_unlock(hk_module *module, const hk_image *successor);

#endif
