/* Warm-ups: a list of kernels that workers compile, one task for each. */
#include <stdlib.h>

#include <hkcache/warmup.h>

#include "base/clock.h"
#include "kernel/handle.h"
#include "sync/stack.h"

#define MAX_ITEMS ((size_t)1 << 24)

typedef struct item_task {
  hk_task task;
  hk_warmup *warmup;
  hk_warmup_item item;
  hk_failure *failure; /* written while it runs */
} item_task;

/* Guarded by the lock. */
struct hk_warmup {
  bool loads, is_profiled;
  bool is_unowned; /* it was destroyed, but could not be waited for: its last item frees it */
  hk_warmup_progress progress;
  size_t first_failed; /* an index, or the total */
  size_t first_open;   /* all items before this one have ended */
  item_task tasks[];
};

static void run_item(hk_task *task) {
  item_task *t = HK_CONTAINER(task, item_task, task);
  hk_warmup_item item = t->item;
  if (t->warmup->loads ? hk_handle_preload(item.def, item.target, item.options, HK_EVENT_PREPARE)
                       : hk_def_compile(item.def, item.target, item.options))
    t->failure = hk_failure_capture();
}

static bool has_ended(const hk_warmup *warmup) {
  const hk_warmup_progress *p = &warmup->progress;
  return p->ready + p->failed + p->cancelled == p->total;
}

/* Without the lock, and inside hk_stack_run. */
static hk_status free_warmup(void *argument) {
  hk_warmup *warmup = argument;
  for (size_t i = 0; i < warmup->progress.total; i++) {
    hk_def_release(warmup->tasks[i].item.def);
    hk_failure_release(warmup->tasks[i].failure);
  }
  free(warmup);
  return HK_OK;
}

static void finish_item_may_unlock(hk_task *task, hk_task_end end) {
  bool ran = end == HK_TASK_RAN;
  item_task *t = HK_CONTAINER(task, item_task, task);
  hk_warmup *warmup = t->warmup;
  size_t index = (size_t)(t - warmup->tasks);
  warmup->progress.cancelled += !ran;
  warmup->progress.ready += ran && !t->failure;
  warmup->progress.failed += ran && t->failure;
  if (ran && t->failure && index < warmup->first_failed)
    warmup->first_failed = index;
  if (warmup->is_unowned && has_ended(warmup) && end != HK_TASK_ABANDONED) {
    hk_unlock();
    (void)free_warmup(warmup);
    hk_lock();
  }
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

/* A stale target fails its own item, not the whole warm-up. */
static hk_status submit_may_unlock(item_task *t) {
  hk_failure *before = hk_failure_capture();
  hk_status status = hk_target_check(t->item.target);
  if (!status) {
    t->warmup->is_profiled |= t->item.target->is_profiling;
    status = hk_workers_submit(&t->item.target->cache->workers, &t->task);
  }
  if (status == HK_ERROR_STALE) {
    hk_error_name_kernel(t->item.def, t->item.target);
    t->failure = hk_failure_capture();
    finish_item_may_unlock(&t->task, HK_TASK_RAN);
    status = HK_OK;
  } else if (status) {
    finish_item_may_unlock(&t->task, HK_TASK_CANCELLED);
  }
  hk_failure_settle(before, status);
  return status;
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
  for (size_t i = 0; i < count; i++) {
    item_task *t = &warmup->tasks[i];
    *t = (item_task){.task = {.run = run_item, .finish_may_unlock = finish_item_may_unlock},
                     .warmup = warmup,
                     .item = items[i]};
    hk_def_retain(t->item.def);
    if (status)
      finish_item_may_unlock(&t->task, HK_TASK_CANCELLED);
    else
      status = submit_may_unlock(t);
  }
  hk_unlock();
  if (status)
    hk_warmup_destroy(warmup);
  else
    *out = warmup;
  return status;
}

/* A negative timeout means no limit. */
static hk_status wait_for_items_may_unlock(hk_warmup *warmup, int64_t timeout_ms) {
  const int64_t start = hk_now_ns();
  hk_status status = HK_OK;
  while (!status && !has_ended(warmup)) {
    while (!warmup->tasks[warmup->first_open].task.flight.active)
      warmup->first_open++;
    int64_t spent_ms = (hk_now_ns() - start) / HK_NS_PER_MS;
    if (timeout_ms >= 0 && spent_ms >= timeout_ms)
      break;
    status = hk_task_wait_may_unlock(&warmup->tasks[warmup->first_open].task,
                                     timeout_ms < 0 ? -1 : timeout_ms - spent_ms);
  }
  return status;
}

hk_status hk_warmup_wait(hk_warmup *warmup, int64_t timeout_ms, hk_warmup_progress *out) {
  if (!warmup)
    return hk_fail(HK_ERROR_INVALID, "hk_warmup_wait: `warmup` is NULL");
  if (out && out->struct_size < sizeof *out)
    return hk_fail(HK_ERROR_INVALID,
                   "hk_warmup_wait: set out->struct_size to sizeof(hk_warmup_progress)");
  int cancel = hk_cancel_disable();
  const int64_t start = hk_now_ns();
  hk_lock();
  bool is_counted = warmup->is_profiled && timeout_ms && !has_ended(warmup);
  hk_status status = wait_for_items_may_unlock(warmup, timeout_ms);
  if (out)
    *out = warmup->progress;
  if (!status && warmup->first_failed < warmup->progress.total)
    status = hk_failure_raise(warmup->tasks[warmup->first_failed].failure);
  hk_unlock();
  if (is_counted)
    hk_observer_count_wait("hk_warmup_wait", (uint64_t)(hk_now_ns() - start));
  hk_cancel_restore(cancel);
  return status;
}

void hk_warmup_cancel(hk_warmup *warmup) {
  if (!warmup)
    return;
  hk_lock();
  for (size_t i = 0; i < warmup->progress.total; i++)
    hk_task_cancel_may_unlock(&warmup->tasks[i].task);
  hk_unlock();
}

static hk_status destroy(void *argument) {
  hk_warmup *warmup = argument;
  hk_failure *before = hk_failure_capture();
  hk_warmup_cancel(warmup);
  hk_lock();
  bool is_unowned = warmup->is_unowned = wait_for_items_may_unlock(warmup, -1) != HK_OK;
  hk_unlock();
  hk_failure_restore(before);
  return is_unowned ? HK_OK : free_warmup(warmup);
}

void hk_warmup_destroy(hk_warmup *warmup) {
  if (warmup)
    (void)hk_stack_run(HK_STACK_CALLS_BACK, destroy, warmup);
}
