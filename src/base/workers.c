#include "base/workers.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/thread.h"

static hk_list busy = HK_LIST_INIT(busy), running = HK_LIST_INIT(running);
static size_t at_work; /* threads inside a task's `run` or `finish` */
static bool is_exiting;

void hk_workers_init(hk_workers *workers, size_t limit) {
  cpu_set_t cpus;
  if (!limit)
    limit =
        sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : CPU_SETSIZE / 16;
  workers->limit = limit;
  hk_list_init(&workers->queued);
  hk_list_init(&workers->link);
}

static void finish(hk_task *task, bool ran) {
  hk_list_remove(&task->link);
  task->is_queued = false;
  task->finish(task, ran);
}

static void *work(void *argument) {
  hk_workers *workers = argument;
  hk_local.is_worker = true;
  hk_lock();
  while (!hk_list_is_empty(&workers->queued)) {
    hk_task *task = HK_CONTAINER(workers->queued.next, hk_task, link);
    if (is_exiting) {
      finish(task, false);
      continue;
    }
    at_work++;
    hk_list_remove(&task->link);
    hk_list_append(&running, &task->link);
    task->is_queued = false;
    hk_unlock();
    task->run(task);
    hk_lock();
    finish(task, true);
    at_work--;
  }
  if (--workers->threads == 0)
    hk_list_remove(&workers->link);
  hk_unlock();
  return NULL;
}

hk_status hk_workers_submit(hk_workers *workers, hk_task *task) {
  if (workers->threads < workers->limit) {
    int error = hk_thread_start(work, workers, NULL);
    if (error && !workers->threads)
      return hk_fail(HK_ERROR_LIMIT, "cannot start a thread (error %d); raise the process's limits",
                     error);
    if (!error && workers->threads++ == 0)
      hk_list_append(&busy, &workers->link);
  }
  task->is_queued = true;
  hk_list_append(&workers->queued, &task->link);
  return HK_OK;
}

void hk_task_cancel(hk_task *task) {
  if (task->is_queued)
    finish(task, false);
}

static void cancel_queued(void) {
  HK_LIST_FOR_EACH (link, &busy) {
    hk_list *queued = &HK_CONTAINER(link, hk_workers, link)->queued;
    while (!hk_list_is_empty(queued))
      finish(HK_CONTAINER(queued->next, hk_task, link), false);
  }
}

void hk_workers_after_fork(void) {
  at_work = 0;
  is_exiting = false;
  cancel_queued();
  while (!hk_list_is_empty(&running))
    finish(HK_CONTAINER(running.next, hk_task, link), false);
  HK_LIST_FOR_EACH (link, &busy) {
    HK_CONTAINER(link, hk_workers, link)->threads = 0;
    hk_list_remove(link);
  }
}

/* No task begins from now on: other threads could otherwise keep the exit waiting for ever, or
 * start a compile after the wait. */
static void wait_at_exit(void) {
  if (hk_local.is_worker)
    return;
  hk_lock();
  is_exiting = true;
  cancel_queued();
  while (at_work) {
    hk_flights_dismiss_workers();
    hk_lock_pause();
  }
  hk_unlock();
}

static void wait_at_main_thread_end(void *unused) {
  (void)unused;
  wait_at_exit();
}

/* exit() runs its handlers last in, first out, so ours would come after those of a compiler that is
 * loaded later. But before any of them it runs the exiting thread's own destructors. */
void hk_workers_guard_exit(void) {
  static atomic_bool has_handler, has_destructor;
  if (!atomic_exchange(&has_handler, true) && atexit(wait_at_exit) != 0)
    has_handler = false;
  if (!has_destructor && gettid() == getpid())
    has_destructor = hk_thread_at_end(wait_at_main_thread_end);
}
