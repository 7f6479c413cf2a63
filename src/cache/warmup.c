#include <stdlib.h>

#include <hkcache/warmup.h>

#include "kernel/resolve.h"

#define MAX_ITEMS ((size_t)1 << 24)

typedef struct item_task {
  hk_task task;
  hk_warmup *warmup;
  hk_warmup_item item;
  hk_failure *failure; /* written while it runs */
} item_task;

/* Guarded by the miss mutex. */
struct hk_warmup {
  bool loads;
  hk_warmup_progress progress;
  size_t first_failed; /* an index, or the total */
  hk_flight flight;    /* active until every item has ended */
  item_task tasks[];
};

static void run_item(hk_task *task) {
  item_task *t = HK_CONTAINER(task, item_task, task);
  hk_warmup_item item = t->item;
  if (t->warmup->loads ? hk_handle_preload(item.def, item.target, item.options)
                       : hk_def_compile(item.def, item.target, item.options))
    t->failure = hk_failure_capture();
}

static void end_if_done(hk_warmup *warmup) {
  const hk_warmup_progress *p = &warmup->progress;
  if (warmup->flight.active && p->ready + p->failed + p->cancelled == p->total)
    hk_flight_end(&warmup->flight, HK_OK);
}

static void finish_item(hk_task *task, bool ran) {
  item_task *t = HK_CONTAINER(task, item_task, task);
  hk_warmup *warmup = t->warmup;
  size_t index = (size_t)(t - warmup->tasks);
  warmup->progress.cancelled += !ran;
  warmup->progress.ready += ran && !t->failure;
  warmup->progress.failed += ran && t->failure;
  if (ran && t->failure && index < warmup->first_failed)
    warmup->first_failed = index;
  end_if_done(warmup);
}

static hk_status check_request(const hk_warmup_item *items, size_t count, uint64_t flags) {
  if (flags & ~(uint64_t)HK_WARMUP_LOAD)
    return hk_fail(HK_ERROR_INVALID, "hk_warmup_start: unknown flags; pass 0 or HK_WARMUP_LOAD");
  if (count > MAX_ITEMS)
    return hk_fail(HK_ERROR_LIMIT, "hk_warmup_start: %zu items are more than the limit of %zu",
                   count, MAX_ITEMS);
  if (count && !items)
    return hk_fail(HK_ERROR_INVALID, "hk_warmup_start: `items` is NULL");
  for (size_t i = 0; i < count; i++)
    if (!items[i].def || !items[i].target)
      return hk_fail(HK_ERROR_INVALID, "hk_warmup_start: the `%s` of item %zu is NULL",
                     items[i].def ? "target" : "def", i + 1);
  return HK_OK;
}

hk_status hk_warmup_start(const hk_warmup_item *items, size_t count, uint64_t flags,
                          hk_warmup **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_warmup_start: `out` is NULL");
  *out = NULL;
  hk_status status = check_request(items, count, flags);
  if (status)
    return status;
  hk_warmup *warmup = calloc(1, sizeof *warmup + count * sizeof(item_task));
  if (!warmup)
    return hk_fail_memory();
  warmup->loads = flags & HK_WARMUP_LOAD;
  warmup->progress =
      (hk_warmup_progress){.struct_size = sizeof(hk_warmup_progress), .total = count};
  warmup->first_failed = count;

  hk_workers_guard_exit();
  hk_lock();
  hk_flight_begin(&warmup->flight, NULL);
  end_if_done(warmup);
  for (size_t i = 0; i < count; i++) {
    item_task *t = &warmup->tasks[i];
    *t = (item_task){
        .task = {.run = run_item, .finish = finish_item}, .warmup = warmup, .item = items[i]};
    hk_def_retain(t->item.def);
    if (status || (status = hk_workers_submit(&t->item.target->home->workers, &t->task)))
      finish_item(&t->task, false);
  }
  hk_unlock();
  if (status)
    hk_warmup_destroy(warmup);
  else
    *out = warmup;
  return status;
}

hk_status hk_warmup_wait(hk_warmup *warmup, int64_t timeout_ms, hk_warmup_progress *out) {
  if (!warmup)
    return hk_fail(HK_ERROR_INVALID, "hk_warmup_wait: `warmup` is NULL");
  if (out && out->struct_size < sizeof *out)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_warmup_wait: set out->struct_size to sizeof(hk_warmup_progress)");
  int cancel = hk_cancel_disable();
  hk_lock();
  if (warmup->flight.active && timeout_ms)
    hk_flight_wait_for(&warmup->flight, timeout_ms);
  if (out)
    *out = warmup->progress;
  hk_status status = warmup->first_failed < warmup->progress.total
                         ? hk_failure_raise(warmup->tasks[warmup->first_failed].failure)
                         : HK_OK;
  hk_unlock();
  hk_cancel_restore(cancel);
  return status;
}

void hk_warmup_cancel(hk_warmup *warmup) {
  if (!warmup)
    return;
  hk_lock();
  for (size_t i = 0; i < warmup->progress.total; i++)
    hk_task_cancel(&warmup->tasks[i].task);
  hk_unlock();
}

void hk_warmup_destroy(hk_warmup *warmup) {
  if (!warmup)
    return;
  int cancel = hk_cancel_disable();
  hk_warmup_cancel(warmup);
  hk_lock();
  if (warmup->flight.active)
    hk_flight_wait_for(&warmup->flight, -1);
  hk_unlock();
  for (size_t i = 0; i < warmup->progress.total; i++) {
    hk_def_release(warmup->tasks[i].item.def);
    hk_failure_release(warmup->tasks[i].failure);
  }
  free(warmup);
  hk_cancel_restore(cancel);
}
