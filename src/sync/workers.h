/* The library's threads. They start when there is work, with all signals blocked, and end when the
 * work is done.  */
#ifndef HK_SYNC_WORKERS_H
#define HK_SYNC_WORKERS_H

#include "sync/lock.h"

/* One cache's background work. It may be freed after hk_workers_close. */
typedef struct hk_workers {
  size_t limit;
  struct hk_queue *queue; /* NULL while it has no thread */
  bool is_closed;
} hk_workers;

typedef enum hk_task_end {
  HK_TASK_RAN,
  HK_TASK_CANCELLED,
  HK_TASK_ABANDONED /* cancelled at exit or in the child of a fork, where nothing may be unloaded */
} hk_task_end;

typedef struct hk_task {
  /* Called without the lock, inside hk_stack_run. */
  void (*run)(struct hk_task *task);
  /* Called once, under the lock, which it may give up unless the task is abandoned. It may free
   * the task. */
  void (*finish_may_unlock)(struct hk_task *task, hk_task_end end);
  hk_flight flight; /* from the submit until the finish */
  struct hk_queue *queue;
  hk_list link;
} hk_task;

/* A limit of 0 means one thread for each processor that the program may use. */
void hk_workers_init(hk_workers *workers, size_t limit);
/* Fails if the workers are closed, or have no thread and can start none. `finish_may_unlock` is not
 * called then. */
hk_status hk_workers_submit(hk_workers *workers, hk_task *task);
/* Refuses new tasks, cancels those that have not begun, and waits for the others. It does not wait
 * for a task that is waiting for this thread, such as the one whose callback makes this call. Call
 * it without the lock. */
void hk_workers_close(hk_workers *workers);

/* Does nothing to a task that has begun. */
void hk_task_cancel_may_unlock(hk_task *task);
/* Gives up the lock until the task has finished, or for that many milliseconds unless the number
 * is negative. Fails if the wait could never end. */
hk_status hk_task_wait_may_unlock(hk_task *task, int64_t timeout_ms);

/* ---- Fetching from a server. Workers that fetch mostly wait, so while they hit, a queue runs more
 * of them than its limit. The limit then holds for compiles, each of which needs a turn. These
 * functions do nothing on other threads; call them without the lock. ---- */

/* Reports a hit, which adds threads; or a miss, after which the added threads end. */
void hk_worker_report_fetch(bool is_hit);
/* Waits until this thread may compile, and does nothing if it has a turn. It may fail if the cache
 * was destroyed or the process is exiting. */
hk_status hk_worker_begin_turn(void);
bool hk_worker_has_turn(void);
void hk_worker_end_turn(void);

/* In the child of a fork, after hk_flights_after_fork. */
void hk_workers_after_fork(void);

/* These two make exit() wait for running tasks, whose compilers would crash if their libraries were
 * torn down under them. Call them without the lock: the first as the library is loaded, and the
 * second before submitting. */
void hk_workers_watch_main_thread(void);
void hk_workers_guard_exit(void);

#endif
