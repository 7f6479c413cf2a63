/* Checking and copying what a caller declares of one entry point. */
#include "kernel/program.h"

#include <stdlib.h>

#include "base/containers.h"
#include <string.h>

#include "backends/common/layout.h"
#include "kernel/def.h"
#include "kernel/signature.h"
#include "module/tagged.h"

/* Names are pasted into generated code, so only what a name expression needs may pass. */
static bool is_name(const char *name) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789$"
                                ":<>, *&()[]+-.|!~=";
  return name[strspn(name, allowed)] == '\0' && !strchr("0123456789<>, *)[]+-.|!~=", *name);
}

hk_status hk_entry_check(const hk_entry *entry) {
  if (!entry->name || !*entry->name)
    return hk_fail(HK_ERROR_INVALID, "it has no name; give that of the kernel's function");
  if (strnlen(entry->name, HK_MAX_NAME_BYTES + 1) > HK_MAX_NAME_BYTES)
    return hk_fail(HK_ERROR_LIMIT, "its name is longer than the limit of %d bytes",
                   HK_MAX_NAME_BYTES);
  if (!is_name(entry->name))
    return hk_fail(HK_ERROR_INVALID, "its name '%s' is not a C identifier or a name expression",
                   entry->name);
  return hk_entry_validate(entry);
}

/* Backends copy structs as bytes, so no value needs more alignment than a scalar. */
static void lay_out_values(hk_declared *declared) {
  size_t offset = 0;
  for (size_t i = 0; i < declared->param_count; i++) {
    size_t size = declared->params[i].size, align = size & -size;
    align = align < HK_VALUE_ALIGN ? align : HK_VALUE_ALIGN;
    declared->offsets[i] = offset = (offset + align - 1) & -align;
    offset += size;
  }
  declared->offsets[declared->param_count] = offset;
}

static void note_words(hk_declared *declared) {
  declared->word_count = UINT32_MAX;
  for (size_t i = 0; i < declared->param_count; i++) {
    uint32_t size = declared->params[i].size;
    if (i == 64 || (size != 4 && size != 8))
      return;
    declared->long_words |= (uint64_t)(size == 8) << i;
  }
  declared->word_count = (uint32_t)declared->param_count;
}

static bool copy_entry(const hk_entry *entry, hk_declared *out) {
  out->name = strdup(entry->name);
  out->is_inferred = entry->param_count == HK_PARAMS_INFERRED;
  size_t count = out->is_inferred ? 0 : entry->param_count;
  out->params = hk_zeroed(count + 1, sizeof *out->params);
  out->offsets = hk_zeroed(count + 1, sizeof *out->offsets);
  if (!out->name || !out->params || !out->offsets)
    return false;
  for (; out->param_count < count; out->param_count++) {
    hk_param *param = &out->params[out->param_count];
    *param = entry->params[out->param_count];
    if (param->type && !(param->type = strdup(param->type)))
      return false;
  }
  if (!hk_entry_copy_layouts(entry, &out->layouts))
    return false;
  lay_out_values(out);
  note_words(out);
  out->alone = (hk_entry_point){out->name, {out->params, out->param_count, out->is_inferred}};
  return (out->def = hk_def_alloc(out, 0)) != NULL;
}

hk_declared *hk_declared_create(const hk_entry *entry) {
  hk_declared *declared = hk_zeroed(1, sizeof *declared);
  if (!declared || copy_entry(entry, declared))
    return declared;
  hk_declared_free(declared);
  return NULL;
}

void hk_declared_free(hk_declared *declared) {
  hk_params_free(declared->params, declared->param_count);
  hk_layouts_free(declared->layouts, declared->param_count);
  free(declared->name);
  free(declared->offsets);
  hk_tagged_free(declared->def);
  free(declared);
}

bool hk_declared_equal(const hk_declared *a, const hk_declared *b) {
  if (strcmp(a->name, b->name) != 0 || a->is_inferred != b->is_inferred ||
      a->param_count != b->param_count || !a->layouts != !b->layouts)
    return false;
  for (size_t i = 0; i < a->param_count; i++) {
    const hk_param *x = &a->params[i], *y = &b->params[i];
    if (x->kind != y->kind || x->size != y->size || x->align != y->align || x->flags != y->flags ||
        !hk_is_same_string(x->type, y->type) ||
        (a->layouts && !hk_layout_equal(&a->layouts[i], &b->layouts[i])))
      return false;
  }
  return true;
}
