#include "module/image.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/containers.h"
#include <string.h>
#include <unistd.h>

#include "module/target.h"
#include "sync/in_use.h"
#include "sync/lock.h"
#include "sync/stack.h"

static hk_list retired = HK_LIST_INIT(retired);
static atomic_bool has_retired; /* spares most collections the lock */

static _Atomic(const hk_image_hooks *) registered_hooks;

static atomic_size_t mapped_images; /* those of backends that run in the caller */

/* A process that has used up its memory mappings cannot even start a thread, so an eighth of them
 * are left for the program. Only modules that cannot be evicted take a process that far. */
static hk_status check_mappings(const hk_target *target) {
  enum { MAPPINGS_PER_IMAGE = 5, UNCHECKED_IMAGES = 4096 };
  size_t count = mapped_images;
  if (!target->backend->runs_in_caller || count < UNCHECKED_IMAGES)
    return HK_OK;
  char text[24] = "";
  int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
  size_t limit = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strtoul(text, NULL, 10) : 0;
  if (fd >= 0)
    close(fd);
  if (!limit || count * MAPPINGS_PER_IMAGE < limit - limit / 8)
    return HK_OK;
  return hk_fail(HK_ERROR_LIMIT,
                 "%zu host modules are loaded, which is all that the process can map; release "
                 "definitions, call hk_cache_trim, set max_loaded, or raise vm.max_map_count",
                 count);
}

static size_t function_bytes(const hk_artifact *artifact) {
  return artifact->build.signature_count * sizeof(hk_function);
}

static hk_image *allocate(hk_target *target, hk_artifact *artifact, const hk_snapshot *snapshot,
                          const hk_entry_point *alone) {
  hk_image *image = hk_zeroed(1, sizeof(hk_image) + function_bytes(artifact));
  if (!image)
    return NULL;
  image->target = target;
  image->artifact = artifact;
  hk_list_init(&image->in_module);
  hk_list_init(&image->retired);
  for (size_t i = 0; i < artifact->build.signature_count; i++) {
    hk_function *function = &image->functions[i];
    function->name = artifact->build.names.items[i];
    function->declared = alone && strcmp(alone->name, function->name) == 0
                             ? &alone->declaration
                             : hk_snapshot_declaration(snapshot, function->name);
    function->captured = &image->captured;
  }
  return image;
}

static hk_status load_into(hk_image *image) {
  hk_target *target = image->target;
  const hk_backend *backend = target->backend;
  hk_status status = HK_UNLOCKED(backend)->load(target->device, &image->artifact->build,
                                                image->functions, &image->loaded);
  if (status || !backend->state)
    return status;
  const hk_loaded loaded = hk_image_loaded(image);
  if ((status = HK_UNLOCKED(backend->state)->record(&loaded, &image->baseline))) {
    hk_failure *failure = hk_failure_capture();
    HK_UNLOCKED(backend)->unload(target->device, image->loaded);
    hk_failure_restore(failure);
  }
  return status;
}

hk_status hk_image_load(hk_target *target, hk_artifact *artifact, const hk_snapshot *snapshot,
                        const hk_entry_point *alone, hk_image **out) {
  hk_status status = check_mappings(target);
  if (status || (status = hk_target_enter(target)))
    return status;
  hk_image *image = allocate(target, artifact, snapshot, alone);
  hk_stopwatch watch = hk_work_begin(HK_WORK_LOAD);
  status = image ? load_into(image) : hk_fail_memory();
  hk_work_end(watch);
  if (status) {
    free(image);
    hk_target_leave(target);
    return status;
  }
  hk_counters_add(&target->cache->counters, HK_STAT_LOADS, 1);
  hk_counters_add(&target->cache->counters, HK_STAT_LOADED, 1);
  mapped_images += target->backend->runs_in_caller;
  hk_lock();
  hk_artifact_retain(artifact);
  hk_unlock();
  *out = image;
  return HK_OK;
}

void hk_images_set_hooks(const hk_image_hooks *hooks) {
  registered_hooks = hooks;
}

void hk_image_notify_retire(const hk_image *image) {
  HK_ASSERT_LOCKED();
  const hk_image_hooks *hooks = registered_hooks;
  if (hooks)
    hooks->on_retire(image);
}

void hk_images_collect_holders(void) {
  HK_ASSERT_UNLOCKED();
  const hk_image_hooks *hooks = registered_hooks;
  if (hooks)
    hooks->collect();
}

void hk_image_retire(hk_image *image) {
  HK_ASSERT_LOCKED();
  hk_image_notify_retire(image);
  hk_list_append(&retired, &image->retired);
  has_retired = true;
  hk_set_collector(hk_images_collect);
}

void hk_image_disown(hk_image *image) {
  HK_ASSERT_LOCKED();
  hk_list_remove(&image->in_module);
  hk_list_remove(&image->retired);
  hk_image_retire(image);
}

bool hk_image_is_running(const hk_image *image) {
  HK_ASSERT_LOCKED();
  return hk_in_use_within(image->functions, function_bytes(image->artifact));
}

static void unload(hk_image *image) {
  hk_target *target = image->target;
  hk_failure *before = hk_failure_capture();
  if (!target->is_orphan)
    HK_UNLOCKED(target->backend)->unload(target->device, image->loaded);
  hk_timers_collect(target);
  hk_failure_restore(before);
  hk_counters_add(&target->cache->counters, HK_STAT_LOADED, -1);
  hk_lock();
  hk_artifact_release(image->artifact);
  hk_unlock();
  mapped_images -= target->backend->runs_in_caller;
  free(image->baseline);
  free(image);
  hk_target_leave(target);
}

void hk_images_collect(void) {
  hk_list idle = HK_LIST_INIT(idle);
  hk_images_collect_holders();
  if (!has_retired)
    return;
  hk_lock();
  if (!hk_list_is_empty(&retired) && hk_in_use_fence()) {
    HK_LIST_FOR_EACH (link, &retired) {
      hk_image *image = HK_CONTAINER(link, hk_image, retired);
      if (image->holds || hk_image_is_running(image))
        continue;
      hk_list_remove(link);
      /* The last launch may have been captured into a caller's graph, so `captured` is read after
       * the slots. A captured image stays loaded until its module ends. */
      if (!atomic_load(&image->captured) || hk_list_is_empty(&image->in_module)) {
        hk_list_remove(&image->in_module);
        hk_list_append(&idle, link);
      }
    }
  }
  has_retired = !hk_list_is_empty(&retired);
  hk_unlock();
  HK_LIST_FOR_EACH (link, &idle)
    unload(HK_CONTAINER(link, hk_image, retired));
}
