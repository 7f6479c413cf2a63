#include "target/module.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"

static size_t hash_of(const void *node) {
  const hk_module *module = node;
  uint64_t hash = hk_hash_word(module->target->hash, (uintptr_t)module->family);
  return hk_hash_finish(hk_hash_word(hash, (uintptr_t)module->options));
}

static bool matches(const void *node, const void *key) {
  const hk_module *a = node, *b = key;
  return a->family == b->family && a->target == b->target && a->options == b->options;
}

static hk_table table = HK_TABLE_INIT(hash_of, NULL, 2);

/* The stores pair with the loads of a cell in launch.c; in_use.h says why they are seq_cst. */
void hk_module_set_image(hk_module *module, hk_image *image) {
  for (size_t i = 0; i < module->count; i++) {
    const hk_function *function = image ? &image->functions[i] : NULL;
    atomic_store(&module->cells[i].current, function ? (uintptr_t)function : HK_CELL_EMPTY);
    atomic_store(&module->cells[i].function, function);
  }
  hk_home *home = module->target->home;
  if (module->image) {
    hk_image_retire(module->image);
    hk_list_remove(&module->in_loaded);
    home->loaded_count--;
  }
  if (image) {
    hk_list_append(&module->images, &image->in_module);
    hk_list_append(&home->loaded, &module->in_loaded);
    home->loaded_count++;
    module->used = ++home->clock;
  }
  module->image = image;
}

hk_status hk_module_get(hk_family *family, hk_target *target, const hk_options *options,
                        hk_module **out) {
  const hk_module key = {.family = family, .target = target, .options = options};
  if ((*out = hk_table_find(&table, hash_of(&key), matches, &key)))
    return HK_OK;
  size_t count = family->unit->entry_count;
  hk_module *module = calloc(1, sizeof *module + count * sizeof(hk_cell));
  if (!module)
    return hk_fail_memory();
  *module = key;
  module->count = count;
  hk_list_init(&module->images);
  hk_module_set_image(module, NULL);
  hk_status status = hk_table_insert(&table, module);
  if (status) {
    free(module);
    return status;
  }
  hk_list_append(&target->modules, &module->in_target);
  module->sibling = family->modules;
  *out = family->modules = module;
  return HK_OK;
}

hk_status hk_module_keep(hk_module *module, hk_artifact *artifact) {
  for (size_t i = 0; i < module->kept_count; i++)
    if (module->kept[i] == artifact)
      return HK_OK;
  if (!hk_array_grow(module->kept, module->kept_count))
    return hk_fail_memory();
  module->kept[module->kept_count++] = hk_artifact_retain(artifact);
  return HK_OK;
}

void hk_module_end(hk_module *module) {
  if (hk_list_is_empty(&module->in_target))
    return;
  hk_list_remove(&module->in_target);
  hk_table_remove(&table, module);
  hk_module_set_image(module, NULL);
  HK_LIST_FOR_EACH (link, &module->images)
    hk_image_disown(HK_CONTAINER(link, hk_image, in_module));
  hk_artifact_release(module->artifact);
  hk_artifact_release(module->output);
  hk_failure_release(module->failure);
  hk_failure_release(module->late_failure);
  module->artifact = module->output = NULL;
  module->failure = module->late_failure = NULL;
}

void hk_family_destroy(hk_family *family) {
  while (family->modules) {
    hk_module *module = family->modules;
    family->modules = module->sibling;
    hk_module_end(module);
    for (size_t i = 0; i < module->kept_count; i++)
      hk_artifact_release(module->kept[i]);
    free(module->kept);
    free(module);
  }
}
