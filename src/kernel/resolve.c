#include "kernel/resolve.h"

#include "base/in_use.h"
#include "kernel/events.h"
#include "target/supply.h"

/* A general path's stay under the miss mutex. */
typedef struct visit {
  const hk_def *def;
  hk_target *target;
  const hk_options *options;
  hk_failure *before; /* backends may recover from failures of their own */
  int cancel;
  hk_inquiry inquiry;
} visit;

static void begin_visit(const hk_def *def, hk_target *target, const hk_options *options,
                        visit *out) {
  *out = (visit){def, target, options, hk_failure_capture(), .cancel = hk_cancel_disable()};
  hk_event_begin(&out->inquiry, def, target);
  hk_lock();
}

static void begin_handles_visit(const hk_kernel *kernel, visit *out) {
  begin_visit(kernel->def, kernel->target, kernel->site.options, out);
}

static hk_status end_visit(visit *v, hk_event_kind kind, hk_status status) {
  hk_unlock();
  if (status)
    hk_handle_blame(v->def, v->target);
  hk_failure_settle(v->before, status);
  hk_images_collect();
  hk_retired_collect();
  hk_event_end(&v->inquiry, kind, status, v->target, v->options);
  hk_cancel_restore(v->cancel);
  return status;
}

static hk_status prepare(hk_def *def, hk_target *target, const hk_options *options, bool load,
                         hk_module **out) {
  hk_status status = hk_target_check(target);
  if (!status)
    status = hk_module_get(&def->declared->program->family, target, options, out);
  return status ? status : hk_module_ready(*out, def->declared->name, load);
}

static hk_status resolve(hk_def *def, hk_target *target, const hk_options *options,
                         hk_event_kind kind, hk_kernel **out) {
  hk_module *module;
  visit v;
  begin_visit(def, target, options, &v);
  hk_status status = prepare(def, target, options, true, &module);
  return end_visit(&v, kind, status ? status : hk_handle_get(def, module, out));
}

hk_kernel *hk_handle_resolve(hk_def *def, hk_target *target, const hk_options *options) {
  hk_counters_add(&target->home->counters, HK_STAT_MISSES, 1);
  hk_kernel *kernel = NULL;
  resolve(def, target, options, HK_EVENT_MISS, &kernel);
  return kernel;
}

hk_status hk_handle_preload(hk_def *def, hk_target *target, const hk_options *options) {
  hk_kernel *kernel;
  return resolve(def, target, options, HK_EVENT_PREPARE, &kernel);
}

hk_status hk_def_compile(hk_def *def, hk_target *target, const hk_options *options) {
  if (!def || !target)
    return hk_fail(HK_ERROR_INVALID, "hk_def_compile: `%s` is NULL", def ? "target" : "def");
  hk_module *module;
  visit v;
  begin_visit(def, target, options, &v);
  hk_status status = prepare(def, target, options, false, &module);
  if (!status)
    status = hk_handle_check(def->declared, module, module->artifact);
  return end_visit(&v, HK_EVENT_PREPARE, status);
}

static hk_status revive(hk_kernel *kernel, hk_slot *slot, const hk_function **out) {
  const hk_declared *declared = kernel->def->declared;
  hk_module *module = kernel->module;
  visit v;
  begin_handles_visit(kernel, &v);
  hk_status status = hk_module_ready(module, declared->name, true);
  if (!status) {
    hk_in_use_set(slot, *out = &module->image->functions[declared->index]);
    hk_cell_warm(module, declared->index, *out);
  }
  return end_visit(&v, HK_EVENT_RELOAD, status);
}

/* A close waits for a filled slot, so a listener is told of the reload first, under a pin. */
hk_status hk_handle_revive(hk_kernel *kernel, hk_slot *slot, const hk_function **out) {
  if (!kernel->target->home->observer.listener)
    return revive(kernel, slot, out);
  hk_status status = hk_kernel_pin(kernel);
  if (status)
    return status;
  status = revive(kernel, slot, out);
  (void)hk_kernel_unpin(kernel);
  return status;
}

hk_status hk_kernel_pin(hk_kernel *kernel) {
  if (!kernel)
    return hk_error_raise_lookup();
  visit v;
  begin_handles_visit(kernel, &v);
  hk_status status = hk_module_ready(kernel->module, kernel->def->declared->name, true);
  kernel->pins += !status;
  kernel->module->pins += !status;
  return end_visit(&v, HK_EVENT_RELOAD, status);
}

hk_status hk_kernel_unpin(hk_kernel *kernel) {
  if (!kernel)
    return hk_error_raise_lookup();
  visit v;
  begin_handles_visit(kernel, &v);
  hk_status status =
      kernel->pins ? HK_OK : hk_fail(HK_ERROR_INVALID, "it is not pinned; unpin once for each pin");
  kernel->pins -= !status;
  kernel->module->pins -= !status;
  return end_visit(&v, HK_EVENT_RELOAD, status);
}
