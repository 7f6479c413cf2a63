/* The background threads of the server stores, and what closing, exit and fork do to them. */
#include <stdlib.h>

#include <sodium/utils.h>

#include "base/error.h"
#include "store/shared/client.h"
#include "store/shared/internal.h"
#include "sync/lock.h"
#include "sync/thread.h"

static hk_list all = HK_LIST_INIT(all);
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_exiting;
static int64_t exit_began;
static atomic_bool was_used;

static hk_remote *remote_at(hk_list *link) {
  return HK_CONTAINER(link, hk_remote, among_all);
}

void hk_remote_register(hk_remote *remote) {
  hk_list_init(&remote->leases);
  hk_list_init(&remote->uploads);
  was_used = true;
  hk_lock();
  hk_list_append(&all, &remote->among_all);
  hk_unlock();
}

/* ---- Threads ---- */

void hk_remote_sleep_may_unlock(int64_t deadline) {
  HK_ASSERT_LOCKED();
  const struct timespec until = {deadline / 1000, deadline % 1000 * HK_NS_PER_MS};
  hk_wait_may_unlock(&changed, &until);
}

void hk_remote_wake(void) {
  HK_ASSERT_LOCKED();
  pthread_cond_broadcast(&changed);
}

int hk_remote_start(hk_remote *remote, void *(*run)(void *remote), bool *is_running) {
  HK_ASSERT_LOCKED();
  int error = *is_running ? 0 : hk_thread_start(run, remote, NULL);
  *is_running = !error;
  hk_remote_wake();
  return error;
}

void hk_remote_free(hk_remote *remote) {
  if (remote->server)
    remote->server->operations->close(remote->server);
  sodium_memzero(remote, sizeof *remote);
  free(remote);
}

static void free_if_unused_and_unlock(hk_remote *remote) {
  bool is_unused = remote->is_closed && !remote->has_renewer && !remote->has_uploader;
  if (is_unused)
    hk_list_remove(&remote->among_all);
  hk_unlock();
  if (is_unused)
    hk_remote_free(remote);
}

void hk_remote_leave_and_unlock(hk_remote *remote, bool *is_running) {
  HK_ASSERT_LOCKED();
  *is_running = false;
  hk_remote_wake();
  free_if_unused_and_unlock(remote);
}

/* ---- Flushing ---- */

/* A lease that a compile still holds is not waited for. It ends with the process. */
static bool has_work(hk_remote *remote) {
  return remote->has_uploader || hk_leases_are_ending(remote);
}

static void flush_may_unlock(hk_remote *remote) {
  HK_ASSERT_LOCKED();
  int64_t deadline = hk_now_ms() + remote->flush;
  while (has_work(remote) && hk_now_ms() < deadline)
    hk_remote_sleep_may_unlock(deadline);
}

void hk_remote_flush(hk_store *store) {
  hk_lock();
  flush_may_unlock(hk_remote_of(store));
  hk_unlock();
}

void hk_remote_close(hk_store *store) {
  hk_remote *remote = hk_remote_of(store);
  hk_lock();
  flush_may_unlock(remote);
  size_t dropped = hk_uploads_drop(remote);
  if (dropped)
    hk_counters_add(remote->counters, HK_STAT_REMOTE_SKIPS, (int64_t)dropped);
  remote->is_closed = true;
  free_if_unused_and_unlock(remote);
}

void hk_remote_flush_if_exiting_may_unlock(hk_remote *remote) {
  HK_ASSERT_LOCKED();
  if (is_exiting)
    flush_may_unlock(remote);
}

/* Any store may be freed while this sleeps, so each round starts from the head of the list. The
 * exit may call this more than once, and all the calls share one deadline. */
void hk_remotes_at_exit(void) {
  if (!was_used)
    return;
  int cancel = hk_cancel_disable();
  hk_lock();
  if (!is_exiting)
    exit_began = hk_now_ms();
  is_exiting = true;
  const int64_t began = exit_began;
  for (hk_list *link = all.next; link != &all;) {
    hk_remote *remote = remote_at(link);
    if (!remote->is_closed && has_work(remote) && hk_now_ms() < began + remote->flush) {
      hk_remote_sleep_may_unlock(began + remote->flush);
      link = &all;
    }
    link = link->next;
  }
  hk_unlock();
  hk_cancel_restore(cancel);
}

/* ---- Fork ---- */

void hk_remotes_after_fork(void) {
  HK_ASSERT_LOCKED();
  changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER; /* its waiters are gone */
  is_exiting = false;
  hk_library_after_fork();
  HK_LIST_FOR_EACH (link, &all) {
    hk_remote *remote = remote_at(link);
    remote->has_renewer = remote->has_uploader = false;
    hk_leases_forget(remote);
    (void)hk_uploads_drop(remote);
    remote->server->operations->after_fork(remote->server);
  }
}
