/* Creating, emptying and destroying batches. */
#include "batch/batch.h"

#include <stdlib.h>

#include "backends/common/optional.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

static void accept_launches(hk_batch *batch) {
  batch->accepts = (uintptr_t)batch->launches.target + (batch->driver != NULL);
}

hk_status hk_batch_create(hk_target *target, hk_batch **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_batch_create: `out` is NULL");
  *out = NULL;
  if (!target)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_batch_create: the target is NULL; pass one from hk_target_open");
  hk_batch *batch = malloc(sizeof *batch);
  if (!batch)
    return hk_fail_memory();
  *batch = (hk_batch){.launches.target = target, .arguments = target->backend->arguments};
  hk_lock();
  hk_launch_set_recorder(hk_batch_record);
  hk_status status = hk_target_check(target);
  if (!status && batch->arguments)
    batch->driver = batch->arguments->driver_of(target->device);
  if (!status)
    hk_pending_add(&batch->launches);
  hk_unlock();
  if (status) {
    free(batch);
    return status;
  }
  accept_launches(batch);
  *out = batch;
  return HK_OK;
}

typedef struct emptying {
  hk_batch *batch;
  const hk_batch_launch *next;
  bool destroys;
} emptying;

/* The definitions of call sites need no release, and so call nothing back. Returns the first launch
 * of another definition. */
static const hk_batch_launch *pass_permanent_definitions(hk_batch *batch) {
  const hk_batch_launch *next = hk_batch_first(batch);
  size_t count = batch->count;
  for (; count && hk_def_is_permanent(next->kernel->def); count--)
    next = hk_batch_launch_next(next);
  batch->count = count;
  return next;
}

static void release_definitions(void *argument) {
  emptying *e = argument;
  while (e->batch->count) {
    hk_def *def = e->next->kernel->def;
    size_t run = 0;
    for (; run < e->batch->count && e->next->kernel->def == def; run++)
      e->next = hk_batch_launch_next(e->next);
    e->batch->count -= run;
    if (run > 1)
      atomic_fetch_sub(&def->references, run - 1);
    hk_def_release(def);
  }
}

static void start_anew(hk_batch *batch) {
  hk_pending_clear(&batch->launches);
  batch->mark_count = 0;
  accept_launches(batch);
}

/* Drops the launches from `next` on. If a definition's `release` callback leaves by longjmp or an
 * exception, the guard calls this function again for the remaining launches. */
static void empty(void *argument) {
  emptying *e = argument;
  hk_batch *batch = e->batch;
  if (batch->count)
    hk_guard_call(release_definitions, empty, argument);
  hk_batch_release_objects(batch);
  start_anew(batch);
  if (!e->destroys)
    return;
  hk_pending_remove(&batch->launches);
  free(batch->launches.start);
  free(batch->objects);
  hk_plan_free(&batch->plan);
  free(batch->marks);
  free(batch);
}

void hk_batch_empty(hk_batch *batch) {
  const hk_batch_launch *next = pass_permanent_definitions(batch);
  if (batch->count || batch->object_count)
    empty(&(emptying){batch, next, false});
  else
    start_anew(batch);
}

void hk_batch_destroy(hk_batch *batch) {
  if (!batch)
    return;
  batch->accepts = 0;
  empty(&(emptying){batch, pass_permanent_definitions(batch), true});
}
