#include "kernel/handle.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "sync/lock.h"

_Static_assert(offsetof(hk_kernel, row) <= sizeof(hk_no_node), "markers must cover the key");

static size_t hash_of(const void *node) {
  const hk_kernel *kernel = node;
  return hk_handle_key_hash((hk_handle_key){kernel->def, kernel->target, kernel->site.options});
}

/* At most one bucket in eight is taken, so 15 of 16 hits look at only one. */
hk_table hk_handles = HK_TABLE_INIT(hash_of, hk_table_retire, 8);
hk_table hk_profiled_handles = HK_TABLE_INIT(hash_of, hk_table_retire, 8);

/* The handles of stale targets, by definition and module. A lookup on a reused target takes its
 * handle from here, so opening and closing in a loop leaves nothing behind. */
static size_t hash_of_stale(const void *node) {
  const hk_kernel *kernel = node;
  return hk_hash_finish(hk_hash_word(kernel->def->hash, (uintptr_t)kernel->module));
}

static bool matches_stale(const void *node, const void *key) {
  const hk_kernel *a = node, *b = key;
  return a->def == b->def && a->module == b->module;
}

static hk_table stale_handles = HK_TABLE_INIT(hash_of_stale, NULL, 2);

static hk_kernel *find_stale(const hk_kernel *key) {
  return hk_table_find(&stale_handles, hash_of_stale(key), matches_stale, key);
}

static bool is_stale(const hk_kernel *kernel) {
  return __atomic_load_n(&kernel->site.target, __ATOMIC_RELAXED) == HK_SITE_VACANT;
}

void hk_error_name_kernel(const hk_def *def, const hk_target *target) {
  hk_error_prefix("%s '%s' on %s", def->declared->is_whole ? "program" : "kernel",
                  def->declared->name, target->name);
}

static void withdraw(hk_kernel *kernel) {
  __atomic_store_n(&kernel->site.target, HK_SITE_VACANT, __ATOMIC_RELAXED);
  hk_table_remove(hk_handles_of(kernel->target), kernel);
}

static void end_pins(hk_kernel *kernel) {
  kernel->module->pins -= kernel->pins;
  kernel->pins = 0;
}

/* Takes the handles out of the table and out of call sites. They stay safe to pass, and to unpin.
 */
static void withdraw_all(hk_target *target) {
  HK_ASSERT_LOCKED();
  hk_failure *before = hk_failure_capture();
  HK_LIST_FOR_EACH (link, &target->handles) {
    hk_kernel *kernel = HK_CONTAINER(link, hk_kernel, in_target);
    if (is_stale(kernel)) {
      end_pins(kernel);
      continue;
    }
    withdraw(kernel);
    /* If memory runs out, the handle is only not reused. */
    (void)hk_table_insert(&stale_handles, kernel);
  }
  hk_failure_restore(before);
}

static void end_all_pins(hk_target *target) {
  HK_LIST_FOR_EACH (link, &target->handles)
    end_pins(HK_CONTAINER(link, hk_kernel, in_target));
}

static const hk_target_hooks target_hooks = {.on_stale = withdraw_all, .on_reuse = end_all_pins};

static hk_status add(hk_def *def, hk_module *module, const hk_signature *signature,
                     hk_kernel **out) {
  static const hk_cell no_function = {.current = HK_CELL_EMPTY};
  hk_cell *cell = module->cells[def->declared->index];
  hk_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel)
    return hk_fail_memory();
  hk_row *row = hk_row_of(def, module->target, module->options);
  *kernel = (hk_kernel){.site = {(uintptr_t)module->target, module->options},
                        .def = def,
                        .target = module->target,
                        .cell = def->bound || row ? &no_function : cell,
                        .module = module,
                        .row = row,
                        .own_cell = cell,
                        .signature = signature,
                        .next_of_def = def->handles,
                        .arity = (uint32_t)signature->param_count - def->bound};
  hk_status status = hk_table_insert(hk_handles_of(module->target), kernel);
  if (status) {
    free(kernel);
    return status;
  }
  module->target->hooks = &target_hooks;
  hk_list_append(&module->target->handles, &kernel->in_target);
  *out = def->handles = kernel;
  return HK_OK;
}

static hk_status reuse(hk_kernel *kernel, hk_kernel **out) {
  hk_status status = hk_table_reserve(hk_handles_of(kernel->target));
  if (status)
    return status;
  hk_table_remove(&stale_handles, kernel);
  __atomic_store_n(&kernel->site.target, (uintptr_t)kernel->target, __ATOMIC_RELAXED);
  return hk_table_insert(hk_handles_of(kernel->target), *out = kernel);
}

hk_status hk_handle_get(hk_def *def, hk_module *module, hk_kernel **out) {
  HK_ASSERT_LOCKED();
  if ((*out = hk_handle_find((hk_handle_key){def, module->target, module->options})))
    return HK_OK;
  const hk_signature *signature;
  hk_status status = hk_contract_add_handle(def->declared, module, &signature);
  if (status)
    return status;
  hk_kernel *stale = find_stale(&(hk_kernel){.def = def, .module = module});
  return stale ? reuse(stale, out) : add(def, module, signature, out);
}

/* Nobody looks for these handles any more, but a search for another key may be passing them. */
void hk_handles_destroy(hk_def *def) {
  HK_ASSERT_LOCKED();
  /* Each call site holds a reference, so none is left to read its table. */
  if (!def->bound)
    free(atomic_exchange(&((hk_declared *)def->declared)->slots, NULL));
  while (def->handles) {
    hk_kernel *kernel = def->handles;
    def->handles = kernel->next_of_def;
    end_pins(kernel);
    hk_list_remove(&kernel->in_target);
    if (!is_stale(kernel))
      withdraw(kernel);
    else if (find_stale(kernel) == kernel)
      hk_table_remove(&stale_handles, kernel);
    hk_retire(kernel, sizeof *kernel, &kernel->retired);
  }
}
