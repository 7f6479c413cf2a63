#include "kernel/handle.h"

#include <stdlib.h>

#include "base/error.h"
#include "kernel/events.h"
#include "kernel/signature.h"

_Static_assert(offsetof(hk_kernel, cell) <= sizeof(hk_no_node), "markers must cover the key");

static size_t hash_of(const void *node) {
  const hk_kernel *kernel = node;
  return hk_key_hash((hk_key){kernel->def, kernel->target, kernel->site.options});
}

/* At most one slot in eight is taken, so 15 of 16 hits need one probe. */
hk_table hk_handles = HK_TABLE_INIT(hash_of, hk_table_retire, 8);
hk_table hk_recorded_handles = HK_TABLE_INIT(hash_of, hk_table_retire, 8);

void hk_handle_blame(const hk_def *def, const hk_target *target) {
  hk_error_prefix("kernel '%s' on %s", def->declared->name, target->name);
}

static hk_status add(hk_def *def, hk_module *module, hk_kernel **out) {
  static const hk_cell no_function = {NULL, HK_CELL_EMPTY};
  hk_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel)
    return hk_fail_memory();
  hk_row *row = hk_row_of(def, module->target, module->options);
  *kernel =
      (hk_kernel){.site = {(uintptr_t)module->target, module->options},
                  .def = def,
                  .target = module->target,
                  .cell = def->bound || row ? &no_function : &module->cells[def->declared->index],
                  .module = module,
                  .row = row,
                  .next_of_def = def->handles};
  kernel->arity =
      (uint32_t)module->artifact->build.signatures[def->declared->index].param_count - def->bound;
  module->was_cast |= def->declared->is_inferred;
  hk_status status = hk_table_insert(hk_handles_of(module->target), kernel);
  if (status) {
    free(kernel);
    return status;
  }
  hk_list_append(&module->target->handles, &kernel->in_target);
  *out = def->handles = kernel;
  return HK_OK;
}

hk_status hk_handle_check_params(const hk_declared *declared, const hk_module *module,
                                 const hk_artifact *artifact, size_t skipped,
                                 const hk_param *params, size_t count) {
  hk_status status = hk_signature_check(&artifact->build.signatures[declared->index],
                                        module->target->backend, skipped, params, count);
  return status ? status
                : hk_signature_check_svm(&module->family->unit->declared[declared->index], skipped,
                                         params, count);
}

hk_status hk_handle_check(const hk_declared *declared, const hk_module *module,
                          const hk_artifact *artifact) {
  const char *problem = artifact->build.signatures[declared->index].problem;
  if (declared->is_inferred)
    return problem ? hk_fail(HK_ERROR_SIGNATURE, "%s", problem) : HK_OK;
  return hk_handle_check_params(declared, module, artifact, 0, declared->params,
                                declared->param_count);
}

hk_status hk_handle_get(hk_def *def, hk_module *module, hk_kernel **out) {
  if ((*out = hk_handle_find((hk_key){def, module->target, module->options})))
    return HK_OK;
  hk_status status = hk_handle_check(def->declared, module, module->artifact);
  return status ? status : add(def, module, out);
}

static void withdraw(hk_kernel *kernel) {
  __atomic_store_n(&kernel->site.target, HK_SITE_VACANT, __ATOMIC_RELAXED);
  hk_list_remove(&kernel->in_target);
  hk_table_remove(hk_handles_of(kernel->target), kernel);
}

void hk_handles_drop(hk_target *target) {
  HK_LIST_FOR_EACH (link, &target->handles)
    withdraw(HK_CONTAINER(link, hk_kernel, in_target));
}

/* Nobody looks for these any more, but a lookup of another key may be probing past them. */
void hk_handles_destroy(hk_def *def) {
  while (def->handles) {
    hk_kernel *kernel = def->handles;
    def->handles = kernel->next_of_def;
    kernel->module->pins -= kernel->pins;
    if (!hk_list_is_empty(&kernel->in_target))
      withdraw(kernel);
    hk_retire(kernel, sizeof *kernel, &kernel->retired);
  }
}
