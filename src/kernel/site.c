/* The library's half of the typed handles in <hkcache/typed.h>. */
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "kernel/handle.h"
#include "kernel/signature.h"
#include "module/tagged.h"

/* Call sites point at handles with no protection, so their programs are never freed. Threads that
 * race to define one site get the same definition, unless the source has changed between them. */
hk_def *hk_site_define_from(hk_site *site, const hk_source *source, const hk_entry *entry) {
  hk_program *program;
  hk_def *def, *first = NULL;
  if (hk_program_share(source, entry->name, &program)) {
    hk_error_prefix("defining kernel '%.200s'", entry->name);
  } else if (!hk_program_declare(program, entry, &def)) {
    atomic_store(&def->references, HK_DEF_PERMANENT);
    return __atomic_compare_exchange_n(&site->def, &first, def, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE)
               ? def
               : first;
  }
  hk_error_note_lookup();
  return NULL;
}

hk_def *hk_site_define(hk_site *site, const char *text, const hk_entry *entry) {
  return hk_site_define_from(site, &(hk_source){.struct_size = sizeof(hk_source), .text = text},
                             entry);
}

static inline const hk_site_key *way_of(const hk_site *site, size_t index) {
  return __atomic_load_n(&site->ways[index], __ATOMIC_ACQUIRE);
}

static inline bool is_vacant(const hk_site_key *way) {
  return __atomic_load_n(&way->target, __ATOMIC_RELAXED) == HK_SITE_VACANT;
}

static HK_NOINLINE hk_kernel *look_up_and_fill(hk_def *def, hk_target *target,
                                               const hk_options *options, hk_site *site) {
  hk_kernel *kernel = hk_cached_lookup(def, target, options);
  /* A reused handle may still be in the second way. */
  if (!kernel || way_of(site, 1) == &kernel->site)
    return kernel;
  for (size_t i = 0; i < HK_LENGTH(site->ways); i++) {
    const hk_site_key *way = way_of(site, i);
    if (is_vacant(way) && __atomic_compare_exchange_n(&site->ways[i], &way, &kernel->site, false,
                                                      __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
      break;
    if (way == &kernel->site)
      break;
  }
  return kernel;
}

/* A way remembers one handle, and is filled only while it is vacant. A site with too many keys thus
 * stops writing, and the rest cost one table lookup, where refilling would make all threads fight
 * over the cache line. A cache that is profiling fills none, so that its
 * hits come here to be counted. */
hk_kernel *hk_site_lookup(hk_site *site, hk_target *target, const hk_options *options) {
  hk_def *def = __atomic_load_n(&site->def, __ATOMIC_ACQUIRE);
  if (!is_vacant(way_of(site, 0)) && !is_vacant(way_of(site, 1)))
    return hk_cached_lookup(def, target, options);
  if (target && target->cache->observer.is_profiling)
    return hk_profiled_lookup(def, target, options);
  return look_up_and_fill(def, target, options, site);
}

/* ---- The third way ---- */

enum { SLOTS = HK_TAGGED_SPREAD / sizeof(void *) };

/* Gives the site its definition's table. If memory runs out, that only costs time. */
static bool widen(hk_wide_site *wide) {
  static const hk_site_key vacant = {HK_SITE_VACANT, NULL};
  hk_declared *declared = (hk_declared *)wide->site.def->declared;
  const hk_site_key **slots = atomic_load(&declared->slots), **first = NULL;
  if (!slots) {
    if (!(slots = malloc(SLOTS * sizeof(const hk_site_key *))))
      return false;
    for (size_t i = 0; i < SLOTS; i++)
      slots[i] = &vacant;
    if (!atomic_compare_exchange_strong(&declared->slots, &first, slots)) {
      free(slots);
      slots = first;
    }
  }
  __atomic_store_n(&wide->slots, slots, __ATOMIC_RELEASE);
  __atomic_store_n(&wide->mask, (SLOTS - 1) * sizeof(void *), __ATOMIC_RELEASE);
  return true;
}

static HK_NOINLINE hk_kernel *look_up_and_keep(hk_wide_site *wide, hk_target *target,
                                               const hk_options *options) {
  hk_kernel *kernel = hk_site_lookup(&wide->site, target, options);
  if (!kernel || way_of(&wide->site, 0) == &kernel->site ||
      way_of(&wide->site, 1) == &kernel->site ||
      !(__atomic_load_n(&wide->mask, __ATOMIC_ACQUIRE) || widen(wide)))
    return kernel;
  const hk_site_key **slot = (const hk_site_key **)hk_site_slot_(wide, target, options);
  const hk_site_key *old = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (is_vacant(old))
    __atomic_compare_exchange_n(slot, &old, &kernel->site, false, __ATOMIC_ACQ_REL,
                                __ATOMIC_ACQUIRE);
  return kernel;
}

hk_kernel *hk_wide_site_lookup(hk_wide_site *wide, hk_target *target, const hk_options *options) {
  if (__atomic_load_n(&wide->mask, __ATOMIC_ACQUIRE) &&
      !is_vacant(__atomic_load_n(hk_site_slot_(wide, target, options), __ATOMIC_ACQUIRE)))
    return hk_cached_lookup(wide->site.def, target, options);
  if (target && target->is_profiling)
    return hk_profiled_lookup(__atomic_load_n(&wide->site.def, __ATOMIC_ACQUIRE), target, options);
  return look_up_and_keep(wide, target, options);
}

/* ---- Casts ---- */

static bool is_as_declared(const hk_def *def, const hk_param *params, size_t count) {
  if (def->declared->is_inferred || count != def->arity || (count && !params))
    return false;
  const hk_param *declared = def->declared->params + def->bound;
  for (size_t i = 0; i < count; i++)
    if (params[i].kind != declared[i].kind || params[i].size != declared[i].size ||
        params[i].flags != declared[i].flags)
      return false;
  return true;
}

static hk_status check_against_code(const hk_kernel *kernel, const hk_param *params, size_t count) {
  const hk_def *def = kernel->def;
  hk_status status = hk_params_validate(params, count);
  hk_lock();
  if (!status)
    status = hk_module_check_code(kernel->module);
  if (!status)
    status = hk_contract_add_cast(def->declared, kernel->module, def->bound, params, count);
  hk_unlock();
  return status;
}

hk_kernel *hk_kernel_cast(hk_kernel *kernel, const hk_param *params, size_t count) {
  if (!kernel) {
    hk_error_raise_lookup();
    return NULL;
  }
  if (is_as_declared(kernel->def, params, count) || !check_against_code(kernel, params, count))
    return kernel;
  hk_error_name_kernel(kernel->def, kernel->target);
  hk_error_note_lookup();
  return NULL;
}

/* It is never 0. */
static uint64_t digest_of(const hk_param *params, size_t count) {
  uint64_t hash = count;
  for (const hk_param *p = params; p < params + count; p++) {
    hash = hk_hash_word(hash, (uint64_t)p->kind << 32 | p->size);
    hash = hk_hash_word(hash, (uint64_t)p->flags << 32 | p->align);
  }
  return hk_hash_finish(hash) | 1;
}

static HK_NOINLINE hk_kernel *cast_and_note(hk_kernel *kernel, const hk_param *params, size_t count,
                                            uint64_t *digest) {
  if (!hk_kernel_cast(kernel, params, count))
    return NULL;
  uint64_t made = digest_of(params, count);
  __atomic_store_n(digest, made, __ATOMIC_RELAXED);
  atomic_store_explicit(&kernel->own_cell->cast, made, memory_order_release);
  return kernel;
}

/* A cast that has succeeded equals the declaration or is among the cell's promises, so it holds for
 * any later code too. */
hk_kernel *hk_site_cast(hk_kernel *kernel, const hk_param *params, size_t count, uint64_t *digest) {
  uint64_t known = __atomic_load_n(digest, __ATOMIC_RELAXED);
  if (HK_LIKELY(kernel && known && kernel->arity == count && !is_vacant(&kernel->site) &&
                atomic_load_explicit(&kernel->own_cell->cast, memory_order_acquire) == known))
    return kernel;
  return cast_and_note(kernel, params, count, digest);
}
