#include "sync/workers.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

/* One cache's tasks that have not begun. The last of its threads frees it. */
typedef struct hk_queue {
  hk_workers *owner; /* NULL once that is closed */
  size_t threads;
  size_t surplus;  /* how many of the threads were added for fetching */
  bool has_missed; /* the latest fetch did, so the surplus threads end after their tasks */
  bool was_widened;
  hk_list tasks;
  hk_list link;
} hk_queue;

/* On the stack of a thread that has begun to work. */
typedef struct worker {
  hk_queue *queue;
  hk_task *task;    /* the one that is running, or NULL */
  hk_flight flight; /* lasts until the thread has done its last task */
  clockid_t clock;  /* of its processor time */
  bool has_turn, wants_turn;
  hk_list link;
} worker;

/* The threads of a queue that is fetching, and how often a wait for a turn looks for a holder that
 * has begun to wait itself. */
enum { FETCHING_THREADS = 16, THREADS_FOR_A_HIT = 3, TURN_POLL_MS = 20 };

static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;

static hk_list queues = HK_LIST_INIT(queues), at_work = HK_LIST_INIT(at_work);
static atomic_bool is_exiting, was_used;

void hk_workers_init(hk_workers *workers, size_t limit) {
  HK_ASSERT_LOCKED();
  cpu_set_t cpus;
  if (!limit)
    limit =
        sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : CPU_SETSIZE / 16;
  *workers = (hk_workers){.limit = limit};
}

static hk_task *first_task(const hk_queue *queue) {
  return hk_list_is_empty(&queue->tasks) ? NULL : HK_CONTAINER(queue->tasks.next, hk_task, link);
}

static void unqueue(hk_task *task) {
  hk_list_remove(&task->link);
  task->queue = NULL;
  if (task->flight.active)
    hk_flight_end(&task->flight, HK_OK);
}

static void finish_may_unlock(hk_task *task, hk_task_end end) {
  unqueue(task);
  task->finish_may_unlock(task, end);
}

/* For HK_TASK_ABANDONED, the task's callback does not give up the lock. */
static void abandon(hk_task *task) {
  unqueue(task);
  (*task->finish_may_unlock)(task, HK_TASK_ABANDONED);
}

static void abandon_queued(hk_queue *queue) {
  for (hk_task *task; (task = first_task(queue));)
    abandon(task);
}

static void free_queue(hk_queue *queue) {
  abandon_queued(queue);
  if (queue->owner)
    queue->owner->queue = NULL;
  hk_list_remove(&queue->link);
  free(queue);
}

/* ---- A worker thread ---- */

static int add_thread(hk_queue *queue);

static void run_task_may_unlock(worker *self, hk_task *task) {
  hk_list_remove(&task->link);
  task->queue = NULL;
  task->flight.owner = &hk_local;
  self->task = task;
  hk_unlock();
  task->run(task);
  hk_lock();
  self->task = NULL;
  self->has_turn = false;
  finish_may_unlock(task, HK_TASK_RAN);
}

/* A callback that escapes ends this thread, so another takes over the queue. */
static hk_status serve(void *argument) {
  worker self = {.queue = argument};
  hk_queue *queue = self.queue;
  (void)pthread_getcpuclockid(pthread_self(), &self.clock);
  hk_lock();
  hk_flight_begin(&self.flight, NULL);
  hk_list_append(&at_work, &self.link);
  bool is_spare = false;
  for (hk_task *task; !is_spare && (task = first_task(queue)) && !hk_callback_has_escaped();) {
    if (is_exiting)
      abandon(task);
    else if (!queue->owner)
      finish_may_unlock(task, HK_TASK_CANCELLED);
    else
      run_task_may_unlock(&self, task);
    is_spare = queue->surplus && queue->has_missed;
  }
  if (queue->surplus)
    queue->surplus--;
  else if (first_task(queue))
    (void)add_thread(queue);
  if (--queue->threads == 0)
    free_queue(queue);
  hk_list_remove(&self.link);
  hk_flight_end(&self.flight, HK_OK);
  hk_unlock();
  return HK_OK;
}

/* Once serve returns, exit no longer waits for this thread, so it must not call a driver. */
static void serve_on_own_stack(void *queue) {
  (void)hk_stack_run(HK_STACK_CALLS_BACK | HK_STACK_NO_COLLECT, serve, queue);
}

static void *work(void *queue) {
  hk_local.is_worker = true;
  hk_guard_thread(serve_on_own_stack, queue);
  return NULL;
}

static int add_thread(hk_queue *queue) {
  int error = hk_thread_start(work, queue, NULL);
  queue->threads += !error;
  return error;
}

/* ---- Tasks ---- */

hk_status hk_workers_submit(hk_workers *workers, hk_task *task) {
  HK_ASSERT_LOCKED();
  if (workers->is_closed)
    return hk_fail(HK_ERROR_STALE, "the cache was destroyed; create another");
  hk_queue *queue = workers->queue;
  if (!queue) {
    if (!(queue = workers->queue = calloc(1, sizeof *queue)))
      return hk_fail_memory();
    queue->owner = workers;
    hk_list_init(&queue->tasks);
    hk_list_append(&queues, &queue->link);
  }
  int error = queue->threads - queue->surplus < workers->limit ? add_thread(queue) : 0;
  if (!queue->threads) {
    free_queue(queue);
    return hk_fail(HK_ERROR_LIMIT, "cannot start a thread (error %d); raise the process's limits",
                   error);
  }
  hk_flight_begin(&task->flight, NULL);
  task->flight.owner = NULL;
  task->queue = queue;
  hk_list_append(&queue->tasks, &task->link);
  return HK_OK;
}

void hk_task_cancel_may_unlock(hk_task *task) {
  HK_ASSERT_LOCKED();
  if (task->queue)
    finish_may_unlock(task, HK_TASK_CANCELLED);
}

hk_status hk_task_wait_may_unlock(hk_task *task, int64_t timeout_ms) {
  HK_ASSERT_LOCKED();
  if (!task->flight.active)
    return HK_OK;
  if (is_exiting && !task->queue)
    return hk_fail(HK_ERROR_STALE, "the process is exiting, and has given up its background work");
  /* All the queue's threads may be waiting for the callback that makes this call. */
  if (task->queue && hk_local.callback_depth && timeout_ms < 0)
    (void)add_thread(task->queue);
  return hk_flight_wait_for_may_unlock(&task->flight, timeout_ms);
}

/* Waits for one of the queue's threads to end, or to begin. Returns false if none is left that can
 * be waited for without a deadlock. */
static bool wait_for_one_may_unlock(const hk_queue *queue) {
  size_t begun = 0;
  HK_LIST_FOR_EACH (link, &at_work) {
    worker *w = HK_CONTAINER(link, worker, link);
    begun += w->queue == queue;
    if (w->queue == queue && hk_flight_wait_for_may_unlock(&w->flight, -1) == HK_OK)
      return true;
  }
  if (queue->threads == begun + 1)
    return false;
  hk_pause_may_unlock();
  return true;
}

/* The closing thread counts as one of the queue's, which keeps the queue alive. */
static hk_status close_queue(void *argument) {
  hk_queue *queue = argument;
  hk_failure *before = hk_failure_capture();
  hk_lock();
  for (hk_task *task; (task = first_task(queue));)
    finish_may_unlock(task, HK_TASK_CANCELLED);
  while (!is_exiting && wait_for_one_may_unlock(queue)) {
  }
  if (--queue->threads == 0)
    free_queue(queue);
  hk_unlock();
  hk_failure_restore(before);
  return HK_OK;
}

void hk_workers_close(hk_workers *workers) {
  hk_lock();
  hk_queue *queue = workers->queue;
  workers->queue = NULL;
  workers->is_closed = true;
  if (queue) {
    queue->owner = NULL;
    queue->threads++;
  }
  hk_unlock();
  if (queue)
    (void)hk_stack_run(HK_STACK_CALLS_BACK, close_queue, queue);
}

/* ---- Fetching, and turns to compile ---- */

/* NULL on any other thread. */
static worker *own_worker(void) {
  HK_ASSERT_LOCKED();
  HK_LIST_FOR_EACH (link, &at_work)
    if (HK_CONTAINER(link, worker, link)->flight.owner == &hk_local)
      return HK_CONTAINER(link, worker, link);
  return NULL;
}

typedef struct turns {
  size_t taken, wanted;
} turns;

/* A holder that waits for a flight does not count, because the flight's owner may need a turn. */
static turns count_turns(const hk_queue *queue) {
  turns count = {0};
  HK_LIST_FOR_EACH (link, &at_work) {
    const worker *w = HK_CONTAINER(link, worker, link);
    count.taken += w->queue == queue && w->has_turn && !w->flight.owner->awaited;
    count.wanted += w->queue == queue && w->wants_turn;
  }
  return count;
}

/* A lone hit among misses adds few threads, and a run of hits adds all in two round trips. None is
 * added while compiles are behind. */
void hk_worker_report_fetch(bool is_hit) {
  if (!hk_local.is_worker)
    return;
  hk_lock();
  worker *self = own_worker();
  hk_queue *queue = self ? self->queue : NULL;
  if (queue)
    queue->has_missed = !is_hit;
  bool widens = queue && is_hit && first_task(queue) && !count_turns(queue).wanted;
  for (int i = 0; widens && i < THREADS_FOR_A_HIT && queue->threads < FETCHING_THREADS; i++) {
    queue->was_widened = true;
    queue->surplus += add_thread(queue) == 0;
  }
  hk_unlock();
}

static hk_status wait_for_turn_may_unlock(worker *self) {
  const hk_queue *queue = self->queue;
  for (bool has_waited = false; queue->was_widened; has_waited = true) {
    if (!queue->owner || (is_exiting && has_waited))
      return hk_fail(HK_ERROR_STALE, "%s",
                     queue->owner ? "the process is exiting, and has given up its background work"
                                  : "the cache was destroyed; create another");
    if (count_turns(queue).taken < queue->owner->limit)
      break;
    const struct timespec until = hk_timespec_of(hk_now_ns() + TURN_POLL_MS * HK_NS_PER_MS);
    hk_wait_may_unlock(&turn_ended, &until);
  }
  return HK_OK;
}

hk_status hk_worker_begin_turn(void) {
  if (!hk_local.is_worker)
    return HK_OK;
  hk_lock();
  worker *self = own_worker();
  hk_status status = HK_OK;
  if (self && !self->has_turn) {
    self->wants_turn = true;
    status = wait_for_turn_may_unlock(self);
    self->wants_turn = false;
    self->has_turn = !status;
  }
  hk_unlock();
  return status;
}

bool hk_worker_has_turn(void) {
  if (!hk_local.is_worker)
    return false;
  hk_lock();
  const worker *self = own_worker();
  bool has_turn = self && self->has_turn;
  hk_unlock();
  return has_turn;
}

void hk_worker_end_turn(void) {
  if (!hk_local.is_worker)
    return;
  hk_lock();
  worker *self = own_worker();
  if (self)
    self->has_turn = false;
  pthread_cond_broadcast(&turn_ended);
  hk_unlock();
}

/* ---- Fork and exit ---- */

/* A callback on a worker may have made the fork, and then that worker goes on. A closed queue is
 * kept, since the thread that is closing it may be this one. */
void hk_workers_after_fork(void) {
  HK_ASSERT_LOCKED();
  const hk_queue *own = NULL;
  is_exiting = false;
  turn_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER; /* its waiters are gone */
  hk_callbacks_set_abandoned(false);
  HK_LIST_FOR_EACH (link, &at_work) {
    worker *w = HK_CONTAINER(link, worker, link);
    if (w->flight.active) {
      own = w->queue;
      continue;
    }
    hk_list_remove(link);
    if (w->task)
      abandon(w->task);
  }
  HK_LIST_FOR_EACH (link, &queues) {
    hk_queue *queue = HK_CONTAINER(link, hk_queue, link);
    abandon_queued(queue);
    queue->surplus = 0;
    queue->threads = (size_t)(queue == own) + !queue->owner;
    if (!queue->threads)
      free_queue(queue);
  }
}

/* How long exit waits. A callback may never come back: Python, for one, stops other threads as it
 * shuts down. A compiler in this process is given longest, because exit handlers can crash it. */
enum { CALLBACK_MS = 2000, WAITING_MS = 10000, COMPUTING_MS = 60000, IDLE_MS = 1000 };

typedef struct exit_wait {
  int64_t start, used, last_busy; /* `used` is the workers' processor time, in tenths of a second */
} exit_wait;

static bool is_worth_waiting(exit_wait *wait) {
  int64_t now = hk_now_ms(), limit = 0, used = 0;
  HK_LIST_FOR_EACH (link, &at_work) {
    const worker *w = HK_CONTAINER(link, worker, link);
    const hk_local_state *thread = w->flight.owner;
    while (thread->awaited && thread->awaited->owner)
      thread = thread->awaited->owner;
    int64_t own = thread == &hk_local ? 0 : thread->callback_depth ? CALLBACK_MS : WAITING_MS;
    limit = own > limit ? own : limit;
    used += own == WAITING_MS ? hk_clock_read_ns(w->clock) / (100 * HK_NS_PER_MS) : 0;
  }
  if (used != wait->used)
    wait->last_busy = now;
  wait->used = used;
  if (limit == WAITING_MS && now - wait->last_busy < IDLE_MS)
    limit = COMPUTING_MS;
  return now - wait->start < limit;
}

/* No task begins from now on: other threads could otherwise keep the exit waiting, or start a
 * compile after the wait. */
static void wait_at_exit(void) {
  if (!was_used || atomic_exchange(&is_exiting, true))
    return;
  exit_wait wait = {.start = hk_now_ms()};
  hk_lock();
  HK_LIST_FOR_EACH (link, &queues)
    abandon_queued(HK_CONTAINER(link, hk_queue, link));
  for (hk_flights_dismiss_workers(); is_worth_waiting(&wait); hk_flights_dismiss_workers())
    hk_pause_may_unlock();
  hk_callbacks_set_abandoned(true);
  hk_unlock();
}

static void wait_at_main_thread_end(void *unused) {
  (void)unused;
  wait_at_exit();
}

/* exit() runs its handlers last in, first out, so ours would come after those of a compiler that is
 * loaded later. But before any of them it runs the exiting thread's own destructors. */
void hk_workers_watch_main_thread(void) {
  static atomic_bool has_destructor;
  if (!has_destructor && gettid() == getpid())
    has_destructor = hk_thread_at_end(wait_at_main_thread_end);
}

void hk_workers_guard_exit(void) {
  static atomic_bool has_handler;
  was_used = true;
  if (!atomic_exchange(&has_handler, true) && atexit(wait_at_exit) != 0)
    has_handler = false;
  hk_workers_watch_main_thread();
}
