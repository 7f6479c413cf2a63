#include "kernel/contract.h"

#include <stdlib.h>

#include "base/containers.h"
#include <string.h>

#include "backends/common/layout.h"
#include "kernel/def.h"
#include "kernel/signature.h"
#include "sync/lock.h"

/* A copy of a signature. All modules of a program share it, so that a variant costs little and no
 * artifact has to outlive its cache. */
typedef struct hk_known_signature {
  struct hk_known_signature *next;
  hk_signature signature;
} hk_known_signature;

typedef enum promise_kind {
  DECLARED, /* a handle has used code with this signature, which fits its declaration */
  REPORTED, /* the caller relies on this very signature: it was inferred or queried */
  CAST      /* the types that the caller gave to hk_kernel_cast */
} promise_kind;

typedef struct hk_promise {
  struct hk_promise *next;
  const hk_signature *signature;
  promise_kind kind;
  uint32_t skipped;
} hk_promise;

const hk_signature *hk_contract_signature(const hk_declared *declared,
                                          const hk_artifact *artifact) {
  const hk_build *build = &artifact->build;
  size_t position = hk_build_position(build, declared->name);
  return position < build->signature_count ? &build->signatures[position] : NULL;
}

static hk_status fail_missing(const hk_declared *declared, const hk_artifact *artifact) {
  hk_text kernels = {0};
  hk_kernels_describe(&artifact->build.names, &kernels);
  hk_error_set(HK_ERROR_SIGNATURE, "the source defines no entry named '%s'; %s", declared->name,
               hk_text_string(&kernels));
  hk_text_free(&kernels);
  return HK_ERROR_SIGNATURE;
}

/* ---- Making promises ---- */

static bool has_same_type_names(const hk_signature *a, const hk_signature *b) {
  for (size_t i = 0; i < a->param_count; i++) {
    const hk_param *x = &a->params[i], *y = &b->params[i];
    if (x->align != y->align || !hk_is_same_string(x->type, y->type))
      return false;
  }
  return true;
}

/* NULL if memory runs out. */
static const hk_signature *intern(const hk_declared *declared, const hk_signature *signature) {
  hk_known_signature **list = &((hk_declared *)declared)->known;
  for (const hk_known_signature *known = *list; known; known = known->next)
    if (hk_signature_equal(&known->signature, signature) &&
        has_same_type_names(&known->signature, signature))
      return &known->signature;
  hk_known_signature *fresh = hk_zeroed(1, sizeof *fresh);
  if (!fresh)
    return NULL;
  if (hk_signature_copy(signature, &fresh->signature)) {
    hk_signature_free(&fresh->signature);
    free(fresh);
    return NULL;
  }
  fresh->next = *list;
  *list = fresh;
  return &fresh->signature;
}

static hk_status promise(const hk_declared *declared, hk_module *module, hk_promise wanted,
                         const hk_signature **out) {
  if (!wanted.signature)
    return fail_missing(declared, module->artifact);
  hk_cell *cell;
  hk_status status = hk_module_cell(module, declared->index, declared->name, &cell);
  if (status)
    return status;
  if (!(wanted.signature = intern(declared, wanted.signature)))
    return hk_fail_memory();
  if (out)
    *out = wanted.signature;
  hk_promise **list = &cell->promises;
  for (const hk_promise *p = *list; p; p = p->next)
    if (p->signature == wanted.signature && p->kind == wanted.kind && p->skipped == wanted.skipped)
      return HK_OK;
  hk_promise *fresh = malloc(sizeof *fresh);
  if (!fresh)
    return hk_fail_memory();
  *fresh = wanted;
  fresh->next = *list;
  *list = fresh;
  return HK_OK;
}

static hk_status promise_code(const hk_declared *declared, hk_module *module,
                              const hk_artifact *artifact, const hk_signature **out) {
  return promise(declared, module,
                 (hk_promise){.signature = hk_contract_signature(declared, artifact),
                              .kind = declared->is_inferred ? REPORTED : DECLARED},
                 out);
}

static hk_status check_params(const hk_declared *declared, const hk_module *module,
                              const hk_artifact *artifact, size_t skipped, const hk_param *params,
                              const hk_layout *layouts, size_t count) {
  hk_status status =
      hk_signature_check_layouts(hk_contract_signature(declared, artifact), module->target->backend,
                                 skipped, params, layouts, count);
  const hk_declaration *loaded_as =
      module->alone ? &module->alone->declaration
                    : hk_snapshot_declaration(module->module_set->snapshot, declared->name);
  return status ? status : hk_signature_check_svm(loaded_as, skipped, params, count);
}

hk_status hk_contract_check(const hk_declared *declared, const hk_module *module,
                            const hk_artifact *artifact) {
  HK_ASSERT_LOCKED();
  const hk_signature *signature = hk_contract_signature(declared, artifact);
  if (!signature)
    return fail_missing(declared, artifact);
  const char *problem = signature->problem;
  if (declared->is_inferred)
    return problem ? hk_fail(HK_ERROR_SIGNATURE, "%s", problem) : HK_OK;
  return check_params(declared, module, artifact, 0, declared->params, declared->layouts,
                      declared->param_count);
}

hk_status hk_contract_add_handle(const hk_declared *declared, hk_module *module,
                                 const hk_signature **out) {
  HK_ASSERT_LOCKED();
  hk_status status = hk_contract_check(declared, module, module->artifact);
  return status ? status : promise_code(declared, module, module->artifact, out);
}

hk_status hk_contract_add_cast(const hk_declared *declared, hk_module *module, size_t skipped,
                               const hk_param *params, size_t count) {
  HK_ASSERT_LOCKED();
  hk_status status = check_params(declared, module, module->artifact, skipped, params, NULL, count);
  const hk_signature types = {.params = (hk_param *)params, .param_count = count};
  return status
             ? status
             : promise(declared, module, (hk_promise){NULL, &types, CAST, (uint32_t)skipped}, NULL);
}

hk_status hk_contract_show(const hk_declared *declared, hk_module *module,
                           const hk_signature **out) {
  HK_ASSERT_LOCKED();
  return promise(declared, module,
                 (hk_promise){NULL, hk_contract_signature(declared, module->artifact), REPORTED, 0},
                 out);
}

/* ---- Keeping them ---- */

/* A caller's struct usually has no declared layout, and so would fit any struct of its size. */
static hk_status check_same_layouts(const hk_signature *old, const hk_signature *fresh) {
  for (size_t i = 0; i < old->param_count; i++) {
    const hk_layout *a = hk_signature_layout(old, i), *b = hk_signature_layout(fresh, i);
    if (a->size && b->size && !hk_layout_equal(a, b))
      return hk_signature_check_unchanged(old, fresh);
  }
  return HK_OK;
}

/* A declaration may pass a pointer or a 16-bit float as an integer. But where the old code itself
 * took an integer, the new code must take one too. */
static hk_status check_same_kinds(const hk_signature *old, const hk_signature *fresh) {
  for (size_t i = 0; i < old->param_count; i++) {
    const hk_param *a = &old->params[i], *b = &fresh->params[i];
    bool has_pointees = hk_pointee_size(a) > 1 && hk_pointee_size(b) > 1;
    if (a->kind != b->kind || (has_pointees && hk_pointee_kind(a) != hk_pointee_kind(b)))
      return hk_signature_check_unchanged(old, fresh);
  }
  return HK_OK;
}

static hk_status check_promise(const hk_declared *declared, const hk_promise *p,
                               const hk_module *module, const hk_artifact *artifact) {
  const hk_signature *old = p->signature, *fresh = hk_contract_signature(declared, artifact);
  if (!fresh)
    return fail_missing(declared, artifact);
  const hk_backend *backend = module->target->backend;
  if (p->kind == CAST)
    return hk_signature_check(fresh, backend, p->skipped, old->params, old->param_count);
  hk_status status = hk_contract_check(declared, module, artifact);
  if (!status)
    status = check_same_layouts(old, fresh);
  if (status || p->kind == DECLARED)
    return status;
  hk_layout *layouts = hk_zeroed(old->param_count + 1, sizeof *layouts);
  if (!layouts)
    return hk_fail_memory();
  for (size_t i = 0; i < old->param_count; i++)
    layouts[i] = *hk_signature_layout(old, i);
  status = hk_signature_check_layouts(fresh, backend, 0, old->params, layouts, old->param_count);
  free(layouts);
  return status ? status : check_same_kinds(old, fresh);
}

/* Checks the new artifact against the promises of one definition. A definition without a handle has
 * none, but if it fits the present code it must fit the new code too. */
static hk_status admit_for(const hk_declared *declared, hk_module *module,
                           const hk_artifact *artifact, bool installs) {
  const hk_cell *cell = declared->index < module->count ? module->cells[declared->index] : NULL;
  for (const hk_promise *p = cell ? cell->promises : NULL; p; p = p->next) {
    hk_status status = check_promise(declared, p, module, artifact);
    if (status)
      return status;
  }
  if (cell && cell->promises)
    return installs ? promise_code(declared, module, artifact, NULL) : HK_OK;
  bool fits_now = module->artifact && !hk_contract_check(declared, module, module->artifact);
  return fits_now ? hk_contract_check(declared, module, artifact) : HK_OK;
}

hk_status hk_contract_admit(void *user, hk_module *module, const hk_artifact *artifact,
                            bool installs) {
  HK_ASSERT_LOCKED();
  const hk_program *program = user;
  for (size_t i = 0; i < program->count; i++) {
    const hk_declared *declared = program->declared[i];
    bool may_use_it = module->alone ? module->alone == &declared->alone
                                    : !declared->is_whole && !declared->needs_own_module;
    hk_status status = may_use_it && atomic_load(&declared->def->references)
                           ? admit_for(declared, module, artifact, installs)
                           : HK_OK;
    if (status && program->count > 1)
      hk_error_prefix("entry '%s'", declared->name);
    if (status)
      return status;
  }
  return HK_OK;
}

void hk_contracts_free(hk_program *program) {
  HK_ASSERT_LOCKED();
  for (hk_module *module = program->module_set.modules; module; module = module->sibling) {
    for (size_t i = 0; i < module->count; i++) {
      for (hk_promise *p; module->cells[i] && (p = module->cells[i]->promises); free(p))
        module->cells[i]->promises = p->next;
    }
  }
  for (size_t i = 0; i < program->count; i++) {
    for (hk_known_signature *known; (known = program->declared[i]->known); free(known)) {
      program->declared[i]->known = known->next;
      hk_signature_free(&known->signature);
    }
  }
}
