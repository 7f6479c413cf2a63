/* Turning the end of a general path into an event for the cache's observer. */
#include "kernel/handle.h"

#include "sync/lock.h"

/* A backend without device timers has no device: its kernels run inside the launch. */
static hk_row_key key_of(const char *kernel, const hk_target *target, const hk_options *options) {
  hk_row_key key = {.kernel = kernel, .backend = target->backend->name, .target = target->name};
  key.kind.activity = target->backend->timer ? HK_LAUNCHING : HK_WAITING;
  hk_failure *before = hk_failure_capture();
  if (hk_options_flags(options, &key.flags, &key.flag_count))
    key.flag_count = 0;
  hk_failure_restore(before);
  return key;
}

hk_row *hk_row_of(const hk_def *def, const hk_target *target, const hk_options *options) {
  HK_ASSERT_LOCKED();
  if (!target->cache->observer.is_profiling)
    return NULL;
  const hk_row_key key = key_of(def->declared->name, target, options);
  return hk_row_get(&key);
}

void hk_event_begin(hk_miss_info *miss, const hk_def *def, const hk_target *target) {
  hk_miss_begin(miss, def->declared->name, hk_observer_is_watching(&target->cache->observer));
}

static bool is_worth_reporting(const hk_miss_info *miss, hk_event_kind kind) {
  if (kind == HK_EVENT_REFRESH)
    return miss->tier > HK_TIER_MEMORY || miss->load.ns;
  return kind == HK_EVENT_MISS || miss->tier >= HK_TIER_MEMORY;
}

void hk_event_end(hk_miss_info *miss, hk_event_kind kind, hk_status status, hk_target *target,
                  const hk_options *options) {
  HK_ASSERT_UNLOCKED();
  if (!status)
    hk_miss_explain(HK_TIER_LOADED, HK_REASON_FIRST_USE,
                    "first use of this entry or closure, or another thread was loading it");
  hk_miss_end(miss);
  if (miss->is_watched && is_worth_reporting(miss, kind)) {
    if (!miss->detail.size)
      hk_text_puts(&miss->detail, "the lookup failed before any tier was asked");
    const hk_row_key key = key_of(miss->kernel, target, options);
    hk_failure *before = hk_failure_capture();
    hk_observer_tell(&target->cache->observer, &key, target, kind, status, miss);
    hk_failure_restore(before);
  }
  hk_text_free(&miss->detail);
}
