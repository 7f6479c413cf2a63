/* Targets: one open device of a backend, in one cache.
 *
 * A target is open, then stale for good: after its last close, its cache's end, or the death of its
 * context. Its header is never freed, so no other target can get its address. */
#ifndef HK_TARGET_TARGET_H
#define HK_TARGET_TARGET_H

#include <hkcache/warmup.h>

#include "backends/backend.h"
#include "base/workers.h"
#include "compile/pool.h"
#include "observe/observer.h"

typedef struct hk_freeze {
  bool is_on;
  hk_compile_fn *callback;
  void *user;
} hk_freeze;

/* What the targets of one cache share. It lies in the cache's header, which is never freed. */
typedef struct hk_home {
  hk_settings settings;
  hk_counters counters;
  hk_observer observer;
  hk_pool pool;
  void (*drop_handles)(hk_target *target); /* called under the miss mutex as a target goes stale */
  _Atomic uint64_t clock;                  /* orders the uses of modules */

  /* The rest is guarded by the miss mutex. */
  hk_workers workers;
  hk_freeze freeze;
  hk_list loaded; /* of hk_module, least recently launched first */
  size_t loaded_count;
  bool closed;
} hk_home;

struct hk_target {
  size_t hash; /* random bits, for the table of handles */
  hk_home *home;
  const hk_backend *backend;
  char *name, *architecture;

  /* `device` lives while there is a hold: the openers have one, each loaded image has one, and so
   * has each operation in progress. */
  hk_device *device;
  atomic_size_t holds;
  atomic_size_t timer_count;

  /* The rest is guarded by the miss mutex. */
  const char *stale; /* NULL while it is open; then the reason, and the remedy */
  bool is_orphan;    /* it belongs to the parent of a fork, so its driver must not be called */
  size_t opens;
  size_t users;    /* driver calls in progress and loaded images: the last close waits for them */
  hk_list link;    /* among all live targets, or all closed ones */
  hk_list modules; /* of hk_module */
  hk_list handles; /* of hk_kernel */
  hk_list timers;  /* see timers.h */
  struct hk_graph_cache *graphs; /* NULL until a batch wants one, and once it is stale */
};

/* Opens the device, or counts one more open of the home's target that is the same. */
hk_status hk_home_open(hk_home *home, const hk_backend *backend, hk_device_spec spec,
                       hk_target **out);
/* Closes all its targets, and refuses new ones. */
void hk_home_close(hk_home *home);

/* In the child of a fork, under the miss mutex: makes the targets of drivers stale. */
void hk_targets_after_fork(void);

/* HK_ERROR_STALE unless the target is open. Needs the miss mutex. */
hk_status hk_target_check(const hk_target *target);

/* Keeps `device` alive without holding up a close. Needs the miss mutex, and an open target. */
static inline void hk_target_hold(hk_target *target) {
  atomic_fetch_add(&target->holds, 1);
}

/* The other calls must be made without the miss mutex; so must this, if the target is stale. */
void hk_target_drop(hk_target *target);
/* Brackets a use of the context, which the last close waits for. Fails if the target is stale. */
hk_status hk_target_enter(hk_target *target);
void hk_target_leave(hk_target *target);

#endif
