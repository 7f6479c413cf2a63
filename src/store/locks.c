#include "store/locks.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "observe/clock.h"
#include "store/wire.h"

/* Claims lie past the head, and below 2 GiB for the sake of old lock servers. */
enum { HEAD_BYTES = 4096, CLAIM_PLACES = 1 << 30 };
/* In microseconds. The head is held for a few system calls, and a claim for a compile. */
enum { FIRST_PAUSE = 100, LONGEST_HEAD_PAUSE = 4000, LONGEST_CLAIM_PAUSE = 25000 };

static int open_with(const hk_root *root, int flags) {
  flags |= O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  return (int)TEMP_FAILURE_RETRY(openat(root->fd, HK_LOCK_FILE, flags, 0600));
}

static bool is_usable(hk_root *root, int fd) {
  hk_path path;
  hk_directory_path(root->directory, NULL, HK_LOCK_FILE, &path);
  struct stat info;
  hk_failure *before = hk_failure_capture();
  bool usable = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
                hk_trust_check(&root->directory->trust, path.text, &info) == HK_OK;
  hk_failure_restore(before);
  return usable;
}

int hk_locks_open(hk_root *root, bool create) {
  /* In a sticky directory Linux may refuse O_CREAT on another user's file, so it comes second. */
  int fd = open_with(root, 0);
  bool made = false;
  if (fd < 0 && create && hk_errno_is_gone(errno)) {
    fd = open_with(root, O_CREAT | O_EXCL);
    made = fd >= 0;
    if (!made && errno == EEXIST)
      fd = open_with(root, 0);
  }
  if (fd < 0)
    return -1;
  if (!is_usable(root, fd)) {
    close(fd);
    errno = EACCES;
    return -1;
  }
  if (made || root->directory->trust.shared)
    hk_root_adopt_file(root, fd);
  return fd;
}

void hk_locks_close(int fd) {
  if (fd < 0)
    return;
  /* Closing is not enough: a child forked meanwhile shares the description, and so its locks. */
  fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
  close(fd);
}

/* It polls, because a blocking lock has no deadline, and the holder may be stopped. */
static hk_lock_result take(int fd, off_t start, off_t length, int64_t patience_ms,
                           long longest_pause) {
  uint64_t began = hk_clock_system();
  for (long pause = FIRST_PAUSE;; pause = 2 * pause < longest_pause ? 2 * pause : longest_pause) {
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = length};
    if (fcntl(fd, F_OFD_SETLK, &range) == 0)
      return HK_LOCK_TAKEN;
    if (errno != EAGAIN && errno != EACCES && errno != EINTR)
      return HK_LOCK_UNSUPPORTED;
    if ((int64_t)((hk_clock_system() - began) / 1000000) >= patience_ms)
      return HK_LOCK_BUSY;
    nanosleep(&(struct timespec){.tv_nsec = pause * 1000}, NULL);
  }
}

hk_lock_result hk_locks_take_head(int fd, int64_t patience_ms) {
  return take(fd, 0, HEAD_BYTES, patience_ms, LONGEST_HEAD_PAUSE);
}

hk_lock_result hk_locks_test_head(int fd) {
  struct flock range = {.l_type = F_RDLCK, .l_len = HEAD_BYTES};
  if (fcntl(fd, F_OFD_GETLK, &range) != 0)
    return HK_LOCK_UNSUPPORTED;
  return range.l_type == F_UNLCK ? HK_LOCK_TAKEN : HK_LOCK_BUSY;
}

hk_claim hk_directory_claim(hk_store *store, const hk_store_key *key) {
  hk_directory *directory = (hk_directory *)store;
  hk_failure *before = hk_failure_capture();
  hk_root root;
  int fd = hk_root_open(directory, true, &root) ? -1 : hk_locks_open(&root, true);
  hk_root_close(&root);
  hk_failure_restore(before);

  hk_digest place = hk_digest_bytes(key, sizeof *key);
  off_t start = HEAD_BYTES + (off_t)(hk_wire_get32(place.bytes) % CLAIM_PLACES);
  if (fd >= 0 &&
      take(fd, start, 1, directory->lock_timeout, LONGEST_CLAIM_PAUSE) != HK_LOCK_TAKEN) {
    close(fd);
    fd = -1;
  }
  return (hk_claim){fd};
}

void hk_directory_release(hk_store *store, hk_claim claim) {
  (void)store;
  hk_locks_close(claim.descriptor);
}
