#include "module/module.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/containers.h"
#include <string.h>

#include "base/hash.h"
#include "sync/lock.h"

typedef struct hk_kept_text {
  struct hk_kept_text *next;
  size_t size;
  alignas(max_align_t) char bytes[];
} hk_kept_text;

hk_list hk_loaded_modules = HK_LIST_INIT(hk_loaded_modules);
_Atomic uint64_t hk_module_clock;

static size_t hash_of(const void *node) {
  const hk_module *module = node;
  uint64_t hash = hk_hash_word(module->target->hash, (uintptr_t)module->module_set);
  hash = hk_hash_word(hash, (uintptr_t)module->alone);
  return hk_hash_finish(hk_hash_word(hash, (uintptr_t)module->options));
}

static bool matches(const void *node, const void *key) {
  const hk_module *a = node, *b = key;
  return a->module_set == b->module_set && a->target == b->target && a->options == b->options &&
         a->alone == b->alone;
}

static hk_table table = HK_TABLE_INIT(hash_of, NULL, 2);

/* The stores pair with the loads of a cell in launch.c; in_use.h says why they are seq_cst. New
 * code may lack the entry point of a definition that has been released. */
static void point_cell(hk_cell *cell, const hk_image *image) {
  const hk_build *build = image ? &image->artifact->build : NULL;
  size_t position = build ? hk_build_position(build, cell->name) : 0;
  const hk_function *function =
      build && position < build->signature_count ? &image->functions[position] : NULL;
  atomic_store(&cell->current, function ? (uintptr_t)function : HK_CELL_EMPTY);
  atomic_store(&cell->function, function);
}

static void point_cells(hk_module *module, const hk_image *image) {
  for (size_t i = 0; i < module->count; i++)
    if (module->cells[i])
      point_cell(module->cells[i], image);
}

hk_status hk_module_cell(hk_module *module, size_t number, const char *name, hk_cell **out) {
  HK_ASSERT_LOCKED();
  for (; module->count <= number; module->cells[module->count++] = NULL)
    if (!hk_array_grow(module->cells, module->count))
      return hk_fail_memory();
  if (!module->cells[number]) {
    hk_cell *cell = hk_zeroed(1, sizeof *cell);
    if (!cell)
      return hk_fail_memory();
    cell->name = name;
    point_cell(cell, module->paused ? NULL : module->image);
    module->cells[number] = cell;
  }
  *out = module->cells[number];
  return HK_OK;
}

void hk_module_replace_image(hk_module *module, hk_image *image) {
  HK_ASSERT_LOCKED();
  point_cells(module, image);
  hk_cache_state *cache = module->target->cache;
  hk_list_remove(&module->in_loaded);
  if (module->image) {
    hk_image_retire(module->image);
    cache->loaded_count--;
  }
  if (image) {
    hk_list_append(&module->images, &image->in_module);
    hk_list_append(&hk_loaded_modules, &module->in_loaded);
    cache->loaded_count++;
    module->used = ++hk_module_clock;
  }
  module->image = image;
}

/* The hold keeps the image loaded even if the target is closed meanwhile. */
void hk_module_pause(hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_image *image = module->paused = module->image;
  point_cells(module, NULL);
  hk_image_notify_retire(image);
  image->is_paused = true;
  image->holds++;
}

void hk_module_resume(hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_image *image = module->paused;
  if (!image)
    return;
  image->is_paused = false;
  image->holds--;
  module->paused = NULL;
  if (image == module->image)
    point_cells(module, image);
}

void hk_module_forget_failures(hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_failure_release(module->failure);
  hk_failure_release(module->late_failure);
  module->failure = module->late_failure = NULL;
}

static hk_status add(const hk_module *key, hk_module **out) {
  hk_module *module = malloc(sizeof *module);
  if (!module)
    return hk_fail_memory();
  *module = *key;
  hk_list_init(&module->in_target);
  hk_list_init(&module->images);
  hk_list_init(&module->in_loaded);
  hk_status status = hk_table_insert(&table, module);
  if (status) {
    free(module);
    return status;
  }
  module->sibling = key->module_set->modules;
  *out = key->module_set->modules = module;
  return HK_OK;
}

hk_status hk_module_get(hk_module_set *module_set, hk_target *target, const hk_options *options,
                        const hk_entry_point *alone, hk_module **out) {
  HK_ASSERT_LOCKED();
  const hk_module key = {
      .module_set = module_set, .target = target, .options = options, .alone = alone};
  *out = hk_table_find(&table, hash_of(&key), matches, &key);
  hk_status status = *out ? HK_OK : add(&key, out);
  if (!status && hk_module_has_ended(*out)) {
    hk_module_forget_failures(*out); /* a background task may have left one since the end */
    hk_list_append(&target->modules, &(*out)->in_target);
  }
  return status;
}

static hk_status fail_closed(void) {
  return hk_fail(HK_ERROR_STALE, "the handle's target was closed; look the kernel up again");
}

hk_status hk_module_check(const hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_status status = hk_target_check(module->target);
  return status || !hk_module_has_ended(module) ? status : fail_closed();
}

hk_status hk_module_check_code(const hk_module *module) {
  hk_status status = hk_module_check(module);
  return status || module->artifact ? status : fail_closed();
}

hk_status hk_module_keep(hk_module *module, const hk_text *text, const char **out) {
  HK_ASSERT_LOCKED();
  hk_kept_text *kept = module->kept;
  while (kept && (kept->size != text->size || memcmp(kept->bytes, text->data, text->size) != 0))
    kept = kept->next;
  if (!kept) {
    if (!(kept = malloc(sizeof *kept + text->size + 1)))
      return hk_fail_memory();
    *kept = (hk_kept_text){module->kept, text->size};
    *(char *)mempcpy(kept->bytes, text->data, text->size) = '\0';
    module->kept = kept;
  }
  *out = kept->bytes;
  return HK_OK;
}

void hk_module_end(hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_module_forget_failures(module);
  if (hk_module_has_ended(module))
    return;
  hk_list_remove(&module->in_target);
  hk_module_replace_image(module, NULL);
  HK_LIST_FOR_EACH (link, &module->images)
    hk_image_disown(HK_CONTAINER(link, hk_image, in_module));
  hk_artifact_release(module->artifact);
  hk_artifact_release(module->output);
  module->artifact = module->output = NULL;
  module->has_run = module->went_cold = false;
}

void hk_module_abandon(hk_module *module) {
  HK_ASSERT_LOCKED();
  hk_module_end(module);
  if (!module->is_abandoned)
    hk_table_remove(&table, module);
  module->is_abandoned = true;
}

void hk_module_set_destroy(hk_module_set *module_set) {
  HK_ASSERT_LOCKED();
  while (module_set->modules) {
    hk_module *module = module_set->modules;
    module_set->modules = module->sibling;
    hk_module_abandon(module);
    for (hk_kept_text *kept; (kept = module->kept); free(kept))
      module->kept = kept->next;
    for (size_t i = 0; i < module->count; i++)
      free(module->cells[i]);
    free(module->cells);
    free(module);
  }
}
