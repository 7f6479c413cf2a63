#include "module/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "module/image.h"
#include "module/module.h"
#include "module/tagged.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

/* Every target is in one of these lists: `live` until its last close, even if it is stale. */
static hk_list live = HK_LIST_INIT(live), closed = HK_LIST_INIT(closed);

uint64_t hk_caches_destroyed;

/* The program evidently still holds a stale target that it asks about, so its reuse is put off. */
hk_status hk_target_check(const hk_target *target) {
  HK_ASSERT_LOCKED();
  if (!target->stale)
    return HK_OK;
  ((hk_target *)target)->last_needed = target->cache->target_closes;
  target->cache->last_needed = hk_caches_destroyed;
  return hk_fail(HK_ERROR_STALE, "%s", target->stale);
}

void hk_target_drop(hk_target *target) {
  if (atomic_fetch_sub(&target->holds, 1) == 1) {
    if (!target->is_orphan)
      HK_UNLOCKED(target->backend)->close(target->device);
    target->device = NULL;
    target->has_device = false;
    target->cache->holds--;
  }
}

hk_status hk_target_enter(hk_target *target) {
  hk_lock();
  hk_status status = hk_target_check(target);
  if (!status) {
    hk_target_hold(target);
    target->users++;
  }
  hk_unlock();
  return status;
}

void hk_target_leave(hk_target *target) {
  hk_lock();
  target->users--;
  hk_unlock();
  hk_target_drop(target);
}

/* ---- Going stale ---- */

static void make_stale(hk_target *target, const char *reason) {
  HK_ASSERT_LOCKED();
  if (target->stale)
    return;
  target->stale = reason;
  if (target->hooks)
    target->hooks->on_stale(target);
  HK_LIST_FOR_EACH (link, &target->modules)
    hk_module_end(HK_CONTAINER(link, hk_module, in_target));
  free(target->hook_data);
  target->hook_data = NULL;
}

static void lose_context(void *target) {
  hk_lock();
  make_stale(target, "the target's context was destroyed or reset; open the target again");
  hk_unlock();
}

/* The caller must go on to finish_close. */
static void begin_close(hk_target *target, const char *reason) {
  HK_ASSERT_LOCKED();
  target->opens = 0;
  make_stale(target, reason);
  hk_list_remove(&target->link);
  hk_list_append(&closed, &target->link);
  hk_list_append(&target->cache->closed_targets, &target->in_cache);
  target->last_needed = ++target->cache->target_closes;
}

/* The caller may destroy the context next, so no call into it may be left. A host kernel may run
 * for hours and has no context: its image is unloaded by a later collection. */
static void wait_for_users(hk_target *target) {
  for (bool waits = true; waits;) {
    hk_images_collect();
    hk_lock();
    waits =
        target->stale && target->users && !target->backend->runs_in_caller && !target->is_orphan;
    if (waits)
      hk_pause_may_unlock();
    hk_unlock();
  }
}

static void finish_close(hk_target *target) {
  wait_for_users(target);
  hk_timers_finish(target);
  hk_pending_finish(target);
  hk_target_drop(target);
}

static hk_status close_once(void *argument) {
  hk_target *target = argument;
  hk_lock();
  bool last = target->opens == 1, was_closed = target->opens == 0;
  if (last)
    begin_close(target, "the target was closed; open it again");
  else if (target->opens)
    target->opens--;
  hk_unlock();
  if (last)
    finish_close(target);
  else if (was_closed) /* hk_cache_destroy has closed it, and may not be done yet */
    wait_for_users(target);
  return HK_OK;
}

void hk_target_close(hk_target *target) {
  if (target)
    (void)hk_stack_run(HK_STACK_DRIVER, close_once, target);
}

static hk_target *begin_closing_one(hk_cache_state *cache) {
  hk_target *found = NULL;
  hk_lock();
  for (hk_list *link = live.next; link != &live && !found; link = link->next)
    if (HK_CONTAINER(link, hk_target, link)->cache == cache)
      found = HK_CONTAINER(link, hk_target, link);
  if (found)
    begin_close(found, "the target's cache was destroyed; open the target in another");
  hk_unlock();
  return found;
}

void hk_cache_close_targets(hk_cache_state *cache) {
  for (hk_target *target; (target = begin_closing_one(cache));)
    finish_close(target);
  hk_artifacts_close(&cache->artifacts);
}

static void orphan_all(hk_list *targets) {
  HK_LIST_FOR_EACH (link, targets) {
    hk_target *target = HK_CONTAINER(link, hk_target, link);
    if (!target->backend->runs_in_caller) {
      target->is_orphan = true;
      make_stale(target, "the target belongs to the parent of a fork; use \"host\" here, or start "
                         "this process with exec");
    }
  }
}

/* A closed target may have been closing on another thread, with images left to unload. */
void hk_targets_after_fork(void) {
  HK_ASSERT_LOCKED();
  orphan_all(&live);
  orphan_all(&closed);
}

/* ---- Opening ---- */

/* A new context may get the addresses of a destroyed one and of its functions. So before a context
 * is used, the targets of destroyed contexts are made stale, in every cache. */
static void find_dead_contexts(const hk_backend *backend) {
  hk_lock();
  for (hk_list *link = live.next; link != &live;) {
    hk_target *target = HK_CONTAINER(link, hk_target, link);
    if (target->backend == backend && !target->stale) {
      hk_unlock();
      if (hk_target_enter(target) == HK_OK) {
        if (!HK_UNLOCKED(backend)->is_alive(target->device))
          lose_context(target);
        hk_target_leave(target);
      }
      hk_lock();
    }
    link = target->opens ? link->next : live.next; /* start again if it has left the list */
  }
  hk_unlock();
}

static hk_target *find_open(const hk_cache_state *cache, const hk_backend *backend,
                            const hk_device *device) {
  HK_LIST_FOR_EACH (link, &live) {
    hk_target *target = HK_CONTAINER(link, hk_target, link);
    if (!target->stale && target->cache == cache && target->backend == backend &&
        target->device->context_id == device->context_id &&
        target->device->device_id == device->device_id && strcmp(target->form, device->form) == 0)
      return target;
  }
  return NULL;
}

/* Only a target of the same kind is reused, because stale pointers read these fields without the
 * lock. */
static hk_target *reuse_closed(hk_cache_state *cache, const hk_backend *backend,
                               const hk_device *device) {
  HK_LIST_FOR_EACH (link, &cache->closed_targets) {
    hk_target *target = HK_CONTAINER(link, hk_target, in_cache);
    if (cache->target_closes - target->last_needed < HK_REUSE_DELAY || target->has_device ||
        target->reuse_blocks || target->is_orphan || target->backend != backend ||
        target->is_profiling != cache->observer.is_profiling ||
        strcmp(target->form, device->form) != 0 || strcmp(target->name, device->name) != 0 ||
        strcmp(target->architecture, device->architecture) != 0)
      continue;
    hk_list_remove(&target->in_cache);
    hk_list_remove(&target->link);
    if (target->hooks)
      target->hooks->on_reuse(target);
    return target;
  }
  return NULL;
}

static hk_target *create(hk_cache_state *cache, const hk_backend *backend,
                         const hk_device *device) {
  static uint64_t serial;
  hk_target *target = hk_tagged_alloc_spread(
      sizeof *target + strlen(device->name) + strlen(device->architecture) + 2, serial);
  if (!target)
    return NULL;
  *target = (hk_target){.hash = hk_hash_finish(hk_hash_word(HK_GOLDEN_RATIO, ++serial)),
                        .cache = cache,
                        .backend = backend,
                        .name = (char *)(target + 1),
                        .form = device->form,
                        .is_profiling = cache->observer.is_profiling};
  target->architecture = stpcpy(target->name, device->name) + 1;
  stpcpy(target->architecture, device->architecture);
  hk_list_init(&target->modules);
  hk_list_init(&target->handles);
  hk_list_init(&target->timers);
  return target;
}

static void begin_open(hk_target *target, hk_device *device) {
  device->lost = lose_context;
  device->owner = target;
  target->device = device;
  target->has_device = true;
  target->holds = 1;
  target->cache->holds++;
  target->stale = NULL;
  hk_list_append(&live, &target->link);
}

/* Gives the device to a target, or closes it. */
static hk_status attach_device(hk_cache_state *cache, const hk_backend *backend, hk_device *device,
                               hk_target **out) {
  hk_lock();
  hk_status status = hk_cache_check_open(cache);
  hk_target *same = status ? NULL : find_open(cache, backend, device);
  *out = same;
  if (!status && !same) {
    if ((*out = reuse_closed(cache, backend, device)) || (*out = create(cache, backend, device)))
      begin_open(*out, device);
    else
      status = hk_fail_memory();
  }
  if (!status)
    (*out)->opens++;
  hk_unlock();
  if (status || same)
    HK_UNLOCKED(backend)->close(device);
  return status;
}

hk_status hk_target_open_device(hk_cache_state *cache, const hk_backend *backend,
                                hk_device_spec spec, hk_target **out) {
  *out = NULL;
  hk_lock();
  hk_status status = hk_cache_check_open(cache);
  cache->holds += !status;
  hk_unlock();
  if (status)
    return status;
  hk_device *device;
  spec.settings = &cache->settings;
  status = HK_UNLOCKED(backend)->open(&spec, &device);
  if (!status && backend->is_alive)
    find_dead_contexts(backend);
  if (!status)
    status = attach_device(cache, backend, device, out);
  cache->holds--;
  return status;
}

/* ---- Accessors ---- */

hk_target *hk_target_current(void) {
  return hk_local.current;
}

hk_target *hk_target_set_current(hk_target *target) {
  hk_target *previous = hk_local.current;
  hk_local.current = target;
  return previous;
}

const char *hk_target_backend(const hk_target *target) {
  return target ? target->backend->name : "";
}

const char *hk_target_name(const hk_target *target) {
  return target ? target->name : "";
}

const char *hk_target_architecture(const hk_target *target) {
  return target ? target->architecture : "";
}

hk_status hk_target_native(hk_target *target, hk_native_target *out) {
  if (!target || !out)
    return hk_fail(HK_ERROR_INVALID, "hk_target_native: `%s` is NULL", out ? "target" : "out");
  if (out->struct_size < sizeof *out)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_target_native: set out->struct_size to sizeof(hk_native_target)");
  hk_lock();
  hk_status status = hk_target_check(target);
  *out = status ? (hk_native_target){0} : target->device->native;
  out->struct_size = sizeof *out;
  hk_unlock();
  return status;
}
