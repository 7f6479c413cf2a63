/* A claim is a lock on the first byte of the key's range in the lock file. It ends if its holder
 * dies. To show that the holder is not stopped or hung either, a thread beside it keeps changing
 * the length of the lock between two and three bytes, which waiters can ask for. That writes
 * nothing, needs no common clock, and passes through no cache of an NFS client. */
#include "store/dir/directory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/stamp.h"
#include "store/store.h"
#include "store/wire.h"
#include "sync/thread.h"

/* The ranges lie past the head, and below 2 GiB for the sake of old lock servers. */
enum { RANGE_BYTES = 4, RANGES = 1 << 28 };
enum { BEAT_MS = 100, LONGEST_PAUSE_US = 25000, LONGEST_GAP_MS = 2 * BEAT_MS };

typedef struct held_claim {
  int fd;
  off_t offset;
  pid_t process;
  hk_liveness holder;
  bool has_thread; /* without the heartbeat, others wait only `lock_timeout` for the claim */
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  bool is_over; /* guarded by `mutex` */
} held_claim;

/* A thread holds more than one when a generator looks up a kernel. */
static _Thread_local int claims_held __attribute__((tls_model("initial-exec")));

/* ---- Holding ---- */

static void *run_heartbeat(void *argument) {
  held_claim *held = argument;
  bool is_long = false;
  pthread_mutex_lock(&held->mutex);
  while (!held->is_over) {
    const struct timespec until = hk_timespec_of(hk_now_ns() + BEAT_MS * HK_NS_PER_MS);
    if (pthread_cond_timedwait(&held->wake, &held->mutex, &until) == 0 ||
        !hk_liveness_holds(&held->holder))
      continue;
    struct flock grow = {.l_type = F_WRLCK, .l_start = held->offset, .l_len = 3};
    struct flock shrink = {.l_type = F_UNLCK, .l_start = held->offset + 2, .l_len = 1};
    fcntl(held->fd, F_OFD_SETLK, is_long ? &shrink : &grow);
    is_long = !is_long;
  }
  pthread_mutex_unlock(&held->mutex);
  return NULL;
}

/* Takes over `fd`, through which the lock is held. NULL if memory runs out. */
static held_claim *hold(const hk_directory *directory, int fd, off_t offset) {
  held_claim *held = malloc(sizeof *held);
  if (!held) {
    hk_locks_close(fd);
    return NULL;
  }
  *held = (held_claim){.fd = fd,
                       .offset = offset,
                       .process = getpid(),
                       .holder = hk_liveness_begin(directory->compile_timeout),
                       .mutex = PTHREAD_MUTEX_INITIALIZER};
  pthread_condattr_t steady;
  pthread_condattr_init(&steady);
  pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
  pthread_cond_init(&held->wake, &steady);
  pthread_condattr_destroy(&steady);
  held->has_thread = hk_thread_start(run_heartbeat, held, &held->thread) == 0;
  claims_held++;
  return held;
}

static void stop_heartbeat(held_claim *held) {
  pthread_mutex_lock(&held->mutex);
  held->is_over = true;
  pthread_cond_signal(&held->wake);
  pthread_mutex_unlock(&held->mutex);
  pthread_join(held->thread, NULL);
}

void hk_directory_release(hk_store *store, hk_claim *claim) {
  (void)store;
  held_claim *held = (held_claim *)claim;
  if (!held)
    return;
  claims_held--;
  if (held->process != getpid()) {
    close(held->fd); /* a generator has forked, and the thread and the lock are the parent's */
  } else {
    if (held->has_thread)
      stop_heartbeat(held);
    pthread_cond_destroy(&held->wake);
    pthread_mutex_destroy(&held->mutex);
    hk_locks_close(held->fd);
  }
  free(held);
}

/* ---- Waiting ---- */

/* 0 if there is no lock, and 1 for a holder that has only just begun. */
static off_t length_of_lock(int fd, off_t offset) {
  struct flock range = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};
  return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK ? range.l_len : 0;
}

/* A thread that holds another claim does not take the heartbeat as progress, because two generators
 * that need each other's output would then wait for ever.
 *
 * A waiter that was itself held up has not watched the holder meanwhile, and may find the lock's
 * length the same by chance. So only the beginning of a long gap between two looks counts. */
static bool wait_for_range(int fd, off_t offset, int64_t timeout_ms) {
  int64_t looked = hk_now_ms(), silence = 0;
  off_t length = 0;
  int holders = 0;
  for (long pause = 0;; pause = hk_locks_pause(pause, LONGEST_PAUSE_US)) {
    off_t before = length;
    length = pause ? length_of_lock(fd, offset) : 0;
    hk_lock_result result = length ? HK_LOCK_BUSY : hk_locks_try(fd, offset, 1);
    if (result != HK_LOCK_BUSY)
      return result == HK_LOCK_TAKEN;
    int64_t now = hk_now_ms();
    silence += now - looked < LONGEST_GAP_MS ? now - looked : LONGEST_GAP_MS;
    looked = now;
    if (length != before && !claims_held)
      silence = 0;
    holders += before > 1 && length <= 1;
    if (holders == HK_MAX_HOLDERS || silence >= timeout_ms)
      return false;
  }
}

/* The miss that led here has left "no such file" in the cache of an NFS client. */
static void forget_miss(const hk_directory *directory, const hk_key *key) {
  hk_file_name name = hk_layout_name(&(hk_file_id){HK_FILE_ENTRY, *key});
  hk_path path;
  hk_directory_path(directory, name.folder, name.file, &path);
  hk_path_revalidate(path.text);
}

hk_claim *hk_directory_claim(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                             void *user) {
  hk_directory *directory = (hk_directory *)store;
  hk_failure *before = hk_failure_capture();
  hk_root root;
  int fd = hk_root_open(directory, true, &root) ? -1 : hk_locks_open(&root, true);
  hk_root_close(&root);
  hk_failure_restore(before);

  hk_digest place = hk_digest_bytes(key, sizeof *key);
  off_t offset = HK_LOCK_HEAD_BYTES + (off_t)(hk_wire_get32(place.bytes) % RANGES) * RANGE_BYTES;
  if (fd >= 0 && !wait_for_range(fd, offset, directory->lock_timeout)) {
    close(fd);
    fd = -1;
  }
  forget_miss(directory, key);
  held_claim *held = fd < 0 ? NULL : hold(directory, fd, offset);
  /* Whoever held the claim before has probably stored the entry. */
  (void)recheck(user);
  return (hk_claim *)held;
}
