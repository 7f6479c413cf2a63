/* The hit path of a lookup.
 *
 * The read section keeps alive the bucket array and the other keys' handles that the search passes.
 * The handle that it returns needs no protection: it lives as long as the caller's definition. */
#include "kernel/handle.h"
#include "module/tagged.h"
#include "observe/profile/track.h"
#include "sync/rcu.h"

static HK_NOINLINE hk_kernel *miss(hk_def *def, hk_target *target, const hk_options *options) {
  hk_kernel *kernel = NULL;
  if (!def)
    hk_error_set(HK_ERROR_INVALID, "lookup: the definition is NULL; pass one from hk_def_create");
  else if (!target)
    hk_error_set(HK_ERROR_INVALID,
                 "kernel '%s': the target is NULL; pass one from hk_target_open (a thread has no "
                 "current target until it calls hk_target_set_current)",
                 def->declared->name);
  else
    kernel = hk_handle_resolve(def, target, options);
  if (!kernel)
    hk_error_note_lookup();
  return kernel;
}

hk_kernel *hk_handle_peek(hk_handle_key key) {
  unsigned long *reader = hk_local.reader;
  bool is_outermost = hk_rcu_try_enter(reader);
  if (!is_outermost)
    hk_rcu_enter();
  hk_kernel *kernel = hk_handle_find(key);
  if (is_outermost)
    hk_rcu_leave_entered(reader);
  else
    hk_rcu_leave();
  if (kernel && kernel->row)
    hk_tally_hit(kernel->row);
  return kernel;
}

/* For a thread's first call, a caller inside a read section, and a kernel without membarrier. */
static HK_NOINLINE hk_kernel *lookup_general(hk_def *def, hk_target *target,
                                             const hk_options *options) {
  hk_kernel *kernel = def && target ? hk_handle_peek((hk_handle_key){def, target, options}) : NULL;
  return kernel ? kernel : miss(def, target, options);
}

static HK_NOINLINE hk_kernel *count_first_hit(hk_kernel *kernel) {
  hk_tally_hit(kernel->row);
  return kernel;
}

HK_NOINLINE hk_kernel *hk_profiled_lookup(hk_def *def, hk_target *target,
                                          const hk_options *options) {
  unsigned long *reader = hk_local.reader;
  if (HK_UNLIKELY(!def || !hk_rcu_try_enter(reader)))
    return lookup_general(def, target, options);
  const hk_handle_key key = {def, target, options};
  hk_kernel *kernel =
      hk_table_find(&hk_profiled_handles, hk_handle_key_hash(key), hk_handle_key_matches, &key);
  hk_rcu_leave_entered(reader);
  if (HK_UNLIKELY(!kernel))
    return miss(def, target, options);
  return hk_track_try_hit(kernel->row) ? kernel : count_first_hit(kernel);
}

/* Goes on after the first bucket did not match, inside the read section. */
static HK_NOINLINE hk_kernel *search_on(hk_def *def, hk_target *target, const hk_options *options,
                                        size_t hash, unsigned long *reader,
                                        const hk_buckets *buckets) {
  hk_kernel *kernel;
  do {
    kernel = hk_buckets_at(buckets, ++hash);
    if (HK_LIKELY(hk_handle_key_matches(kernel, &(hk_handle_key){def, target, options}))) {
      hk_rcu_leave_entered(reader);
      return kernel;
    }
  } while (kernel != (void *)&hk_table_empty);
  hk_rcu_leave_entered(reader);
  return target->cache->observer.is_profiling ? hk_profiled_lookup(def, target, options)
                                              : miss(def, target, options);
}

/* Budget: 29 instructions with the caller's. Every way out but the hit is a tail call. */
hk_kernel *hk_cached_lookup(hk_def *def, hk_target *target, const hk_options *options) {
  unsigned long *reader = hk_local.reader;
  if (HK_UNLIKELY(!hk_tagged_both(def, target) || !hk_rcu_try_enter(reader)))
    return lookup_general(def, target, options);
  const hk_handle_key key = {def, target, options};
  const hk_buckets *buckets = hk_table_buckets(&hk_handles);
  size_t hash = hk_handle_key_hash(key) & buckets->mask;
  hk_kernel *kernel = hk_buckets_at(buckets, hash);
  if (HK_UNLIKELY(!hk_handle_key_matches(kernel, &key)))
    return search_on(def, target, options, hash, reader, buckets);
  hk_rcu_leave_entered(reader);
  return kernel;
}

hk_status hk_lookup(hk_def *def, hk_target *target, const hk_options *options, hk_kernel **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_lookup: `out` is NULL");
  *out = hk_cached_lookup(def, target, options);
  return *out ? HK_OK : hk_last_status();
}
