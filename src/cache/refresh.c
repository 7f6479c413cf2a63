/* hk_cache_refresh. Each module's key is made again from the files as they are now. If it is the
 * same, the pool hands back the artifact that the module has, and nothing else happens. */
#include "cache/cache.h"
#include "kernel/events.h"
#include "kernel/handle.h"
#include "kernel/signature.h"
#include "target/supply.h"

typedef struct refresh {
  hk_home *home;
  hk_failure *failure; /* the first */
} refresh;

static hk_program *program_of(const hk_module *module) {
  return HK_CONTAINER(module->family, hk_program, family);
}

/* Handles stay as they are, so each definition that fits the old code must fit the new. */
static hk_status accept(const hk_module *module, const hk_artifact *fresh) {
  const hk_program *program = program_of(module);
  for (size_t i = 0; i < program->count; i++) {
    const hk_declared *declared = &program->declared[i];
    if (!atomic_load(&declared->def->references) ||
        hk_handle_check(declared, module, module->artifact))
      continue;
    const hk_signature *old = &module->artifact->build.signatures[declared->index];
    hk_status status = hk_handle_check(declared, module, fresh);
    if (!status && module->was_cast)
      status = hk_signature_check(&fresh->build.signatures[declared->index],
                                  module->target->backend, 0, old->params, old->param_count);
    if (status && program->count > 1)
      hk_error_prefix("entry '%s'", declared->name);
    if (status)
      return status;
  }
  return HK_OK;
}

static void note_failure(refresh *r, const hk_module *module) {
  if (r->failure)
    return;
  hk_handle_blame(program_of(module)->declared[0].def, module->target);
  hk_error_prefix("refresh kept the old code");
  r->failure = hk_failure_capture();
}

static hk_status refresh_module(const hk_def *def, hk_module *module) {
  hk_inquiry inquiry;
  hk_event_begin(&inquiry, def, module->target);
  inquiry.is_refresh = true;
  hk_status status = hk_module_refresh(module, def->declared->name, accept);
  hk_unlock();
  hk_event_end(&inquiry, HK_EVENT_REFRESH, status, module->target, module->options);
  hk_lock();
  return status;
}

static void refresh_program(hk_program *program, void *user) {
  refresh *r = user;
  /* Also for a program that has no module here yet, whose first lookup must see the edit. */
  hk_status unreadable = hk_program_reread(program);
  for (hk_module *module = program->family.modules; module; module = module->sibling) {
    if (module->target->home != r->home || module->target->stale)
      continue;
    if (unreadable || refresh_module(program->declared[0].def, module))
      note_failure(r, module);
  }
}

/* One at a time, or a slow one could put back a text that a later one has replaced. */
static hk_status refresh_alone(refresh *r) {
  static hk_flight flight;
  while (flight.active)
    hk_flight_wait_for(&flight, -1);
  if (r->home->closed)
    return hk_fail(HK_ERROR_STALE, "the cache was destroyed; create another");
  hk_flight_begin(&flight, NULL);
  r->home->pool.refreshes++;
  hk_probes_doubt(&r->home->pool.tiers.probes);
  hk_programs_visit(refresh_program, r);
  hk_flight_end(&flight, HK_OK);
  return r->failure ? hk_failure_raise(r->failure) : HK_OK;
}

hk_status hk_cache_refresh(hk_cache *cache) {
  hk_status status = hk_cache_or_default(cache, &cache);
  if (status)
    return status;
  int cancel = hk_cancel_disable();
  hk_failure *before = hk_failure_capture();
  refresh r = {.home = &cache->home};
  hk_lock();
  status = refresh_alone(&r);
  hk_unlock();
  hk_images_collect();
  hk_failure_release(r.failure);
  hk_failure_settle(before, status);
  hk_cancel_restore(cancel);
  return status;
}
