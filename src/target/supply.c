#include "target/supply.h"

#include "compile/generator.h"
#include "observe/notice.h"
#include "target/evict.h"

/* One flight's work. It holds what it uses, as the target may go stale and the source be replaced
 * whenever the mutex is given up. */
typedef struct errand {
  hk_job job;
  hk_module *module;
  const char *kernel;
  hk_artifact *artifact, *output;
  hk_image *image;
  bool was_reported; /* a generator and its compile are told of once */
} errand;

static hk_status may_compile(void *user) {
  errand *e = user;
  hk_target *target = e->module->target;
  hk_lock();
  hk_freeze freeze = target->home->freeze;
  hk_unlock();
  if (freeze.is_on && !freeze.callback)
    return hk_fail(HK_ERROR_FROZEN, "it would have to be compiled, but the cache is frozen; add it "
                                    "with these options to the warm-up, or call hk_cache_thaw");
  if (freeze.is_on && !e->was_reported)
    freeze.callback(freeze.user, e->kernel, target, e->module->options);
  e->was_reported = true;
  return HK_OK;
}

static void begin(hk_module *module, const char *kernel, errand *out) {
  hk_target *target = module->target;
  *out = (errand){.job = {target->backend, target->device, hk_unit_retain(module->family->unit),
                          module->options, may_compile, out, target},
                  .module = module,
                  .kernel = kernel};
  hk_target_hold(target);
  hk_flight_begin(&module->flight, NULL);
}

/* The steps of an errand: each gives up the mutex. */

static hk_status obtain(errand *e, bool rebuild) {
  hk_pool *pool = &e->module->target->home->pool;
  hk_artifact *old = e->artifact, *old_output = e->output, *rejected = rebuild ? old : NULL;
  hk_unlock();
  hk_status status = e->job.unit->generate
                         ? hk_generator_get(pool, &e->job, rejected, &e->output, &e->artifact)
                         : hk_pool_get(pool, &e->job, rejected, &e->artifact);
  hk_lock();
  hk_artifact_release(old);
  hk_artifact_release(old_output);
  return status ? status : hk_target_check(e->module->target);
}

static hk_status load_once(errand *e) {
  hk_unlock();
  hk_status status = hk_image_load(e->module->target, e->artifact, e->job.unit, &e->image);
  hk_lock();
  return status ? status : hk_target_check(e->module->target);
}

/* Whether a loader's refusal may be the fault of the bytes, rather than of this machine. */
static bool blames_artifact(hk_status status) {
  return status == HK_ERROR_COMPILE || status == HK_ERROR_DRIVER || status == HK_ERROR_IO ||
         status == HK_ERROR_INVALID;
}

static bool is_stored(const hk_artifact *artifact) {
  return artifact && artifact->origin == HK_ORIGIN_STORE;
}

/* Stored code that does not load is built again, once. That is only for code that has never run:
 * handles were checked against it, and the files may have changed since. */
static hk_status load(errand *e, bool may_rebuild) {
  hk_status status = load_once(e);
  if (may_rebuild && blames_artifact(status) && (is_stored(e->artifact) || is_stored(e->output))) {
    hk_unlock();
    hk_inquiry_suspect("its stored code does not load");
    hk_notice_error(e->artifact->pool->counters, HK_STAT_DAMAGED,
                    "the stored code of '%s' does not load", e->job.unit->name);
    hk_lock();
    status = obtain(e, true);
    if (!status)
      status = load_once(e);
  }
  /* The next try asks the generator again. */
  if (e->output && blames_artifact(status))
    hk_artifact_unlist(e->output);
  return status;
}

static void install(errand *e) {
  hk_module *module = e->module;
  hk_artifact *old = module->artifact;
  module->artifact = e->artifact;
  e->artifact = old;
  if (e->output) {
    hk_artifact_release(module->output);
    module->output = e->output;
    e->output = NULL;
  }
  if (!e->image)
    return;
  hk_module_set_image(module, e->image);
  module->has_run = true;
  e->image = NULL;
  hk_home *home = module->target->home;
  if (home->settings.max_loaded)
    hk_home_evict(home, home->settings.max_loaded, module);
}

/* Dropping a stale target's last hold calls the driver, and so gives up the mutex. */
static hk_status end(errand *e, hk_status status, hk_status for_waiters) {
  hk_target *target = e->module->target;
  if (e->image)
    hk_image_retire(e->image);
  hk_artifact_release(e->artifact);
  hk_artifact_release(e->output);
  hk_unit_release((hk_unit *)e->job.unit);
  hk_flight_end(&e->module->flight, for_waiters);
  if (!target->stale) {
    hk_target_drop(target);
  } else {
    hk_unlock();
    hk_target_drop(target);
    hk_lock();
  }
  return status;
}

static hk_status fly(hk_module *module, const char *kernel, bool wants_image) {
  errand e;
  begin(module, kernel, &e);
  hk_status status = HK_OK;
  if (!module->artifact) {
    status = obtain(&e, false);
  } else {
    e.artifact = hk_artifact_retain(module->artifact);
    if (module->has_run)
      hk_inquiry_explain(HK_TIER_MEMORY, HK_REASON_EVICTED,
                         "its module was unloaded by max_loaded or a trim");
    else
      hk_inquiry_explain(HK_TIER_MEMORY, HK_REASON_FIRST_USE,
                         "first use of code that was prepared");
  }
  if (!status && wants_image)
    status = load(&e, !module->has_run);

  if (module->target->stale)
    status = hk_target_check(module->target);
  else if (status == HK_ERROR_COMPILE)
    module->failure = hk_failure_capture();
  else if (!status)
    install(&e);
  return end(&e, status, status);
}

hk_status hk_module_ready(hk_module *module, const char *kernel, bool wants_image) {
  hk_status status = hk_target_check(module->target);
  while (!status && (wants_image ? !module->image : !module->artifact)) {
    if (module->failure) {
      hk_inquiry_repeat_failure();
      return hk_failure_raise(module->failure);
    }
    status =
        module->flight.active ? hk_flight_wait(&module->flight) : fly(module, kernel, wants_image);
    if (!status)
      status = hk_target_check(module->target);
  }
  return status;
}

/* ---- Refreshing ---- */

static bool has_same_code(const hk_artifact *a, const hk_artifact *b) {
  const hk_text *x = &a->build.code, *y = &b->build.code;
  return a == b || (x->size == y->size && memcmp(x->data, y->data, x->size) == 0);
}

/* The module was evicted, and stays so. */
static void install_unloaded(errand *e) {
  hk_image_retire(e->image);
  e->image = NULL;
  install(e);
  hk_unlock();
  hk_images_collect();
  hk_lock();
}

static hk_status replace(errand *e, hk_accept_fn *accept) {
  hk_module *module = e->module;
  hk_status status = obtain(e, false);
  if (status || e->artifact == module->artifact)
    return status;
  status = accept(module, e->artifact);
  /* An edit that leaves the code as it was, such as of a comment, keeps the module's globals.
   * An evicted module is tried too: only that shows whether its handles can do without the old. */
  if (!status && module->has_run && !has_same_code(e->artifact, module->artifact)) {
    status = load(e, true);
    if (!status)
      status = accept(module, e->artifact); /* it may have been rebuilt, or a handle cast */
  }
  if (!status && e->image && !module->image)
    install_unloaded(e);
  else if (!status)
    install(e);
  return status;
}

hk_status hk_module_refresh(hk_module *module, const char *kernel, hk_accept_fn *accept) {
  /* A flight that is under way may have read the files before they were edited. */
  while (module->flight.active)
    (void)hk_flight_wait(&module->flight);
  hk_failure_release(module->failure);
  hk_failure_release(module->late_failure);
  module->failure = module->late_failure = NULL;
  if (!module->artifact)
    return HK_OK;

  errand e;
  begin(module, kernel, &e);
  hk_status status = replace(&e, accept);
  /* Whoever waits for this flight wants the module loaded, and the old code will do. */
  return end(&e, module->target->stale ? HK_OK : status, HK_OK);
}
