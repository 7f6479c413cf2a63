#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static hk_status fail_too_large(const char *name, size_t limit) {
  return hk_fail(HK_ERROR_LIMIT, "'%s' is larger than the limit of %zu bytes", name, limit);
}

static hk_status read_all(int fd, const char *name, size_t limit, hk_text *out) {
  struct stat info;
  if (fstat(fd, &info) != 0)
    return hk_fail_errno(errno, "cannot read '%s'", name);
  if ((uint64_t)info.st_size > limit)
    return fail_too_large(name, limit);

  /* The size is only a hint: pipes have none, and a file may grow. */
  size_t start = out->size;
  size_t room = info.st_size > 0 ? (size_t)info.st_size + 1 : 4096;
  for (;;) {
    size_t filled = out->size;
    char *space = hk_text_extend(out, room);
    if (!space)
      return hk_fail_memory();
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, space, room));
    hk_text_truncate(out, filled + (got > 0 ? (size_t)got : 0));
    if (got < 0)
      return hk_fail_errno(errno, "cannot read '%s'", name);
    if (got == 0)
      return HK_OK;
    if (out->size - start > limit)
      return fail_too_large(name, limit);
    room = (size_t)got < room ? room - (size_t)got : 65536;
  }
}

hk_status hk_file_read(const char *path, size_t limit, hk_text *out) {
  int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
  if (fd < 0)
    return hk_fail_errno(errno, "cannot open '%s'", path);
  hk_status status = read_all(fd, path, limit, out);
  close(fd);
  return status;
}

ssize_t hk_file_read_at(int fd, void *to, size_t size, uint64_t offset) {
  size_t filled = 0;
  while (filled < size) {
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(fd, (char *)to + filled, size - filled, (off_t)(offset + filled)));
    if (got < 0)
      return -1;
    if (got == 0)
      break;
    filled += (size_t)got;
  }
  return (ssize_t)filled;
}

bool hk_file_may_grow(uint64_t size) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

hk_status hk_file_write_fd(int fd, const char *name, const void *bytes, size_t size) {
  for (const char *at = bytes; size;) {
    ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));
    if (written <= 0)
      return hk_fail_errno(written ? errno : ENOSPC, "cannot write '%s'", name);
    at += written;
    size -= (size_t)written;
  }
  return HK_OK;
}

hk_status hk_file_write_output(int fd, const char *name, const void *bytes, size_t size) {
  sigset_t ours, before, pending;
  sigemptyset(&ours);
  sigaddset(&ours, SIGPIPE);
  sigaddset(&ours, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &ours, &before);
  sigpending(&pending);
  hk_status status = hk_file_write_fd(fd, name, bytes, size);
  /* One that was pending already is the program's. */
  if (sigismember(&pending, SIGPIPE))
    sigdelset(&ours, SIGPIPE);
  if (sigismember(&pending, SIGXFSZ))
    sigdelset(&ours, SIGXFSZ);
  if (status)
    (void)TEMP_FAILURE_RETRY(sigtimedwait(&ours, NULL, &(struct timespec){0}));
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status;
}

hk_status hk_file_write(const char *path, const void *bytes, size_t size) {
  int fd = (int)TEMP_FAILURE_RETRY(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (fd < 0)
    return hk_fail_errno(errno, "cannot create '%s'", path);
  hk_status status = hk_file_write_fd(fd, path, bytes, size);
  if (close(fd) != 0 && !status)
    return hk_fail_errno(errno, "cannot write '%s'", path);
  return status;
}

int hk_fd_above_streams(int fd) {
  if (fd < 0 || fd > STDERR_FILENO)
    return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}

hk_status hk_path_absolute(const char *path, char **out) {
  char *working = *path == '/' ? NULL : getcwd(NULL, 0);
  if (*path != '/' && !working)
    return hk_fail_errno(errno, "cannot find the working directory, for '%s'", path);
  *out = working ? hk_format("%s/%s", working, path) : strdup(path);
  free(working);
  return *out ? HK_OK : hk_fail_memory();
}

char *hk_path_directory(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
}

const char *hk_scratch_parent(void) {
  const char *parent = secure_getenv("TMPDIR");
  return parent && *parent ? parent : "/tmp";
}

hk_status hk_scratch_create(char **out) {
  *out = NULL;
  const char *parent = hk_scratch_parent();
  char *absolute = realpath(parent, NULL);
  char *path = absolute ? hk_format("%s/hkcache-XXXXXX", absolute) : NULL;
  hk_status status = HK_OK;
  if (path && mkdtemp(path)) {
    *out = path;
  } else {
    status = hk_fail_errno(errno, "cannot make a directory in '%s' (set TMPDIR to a writable one)",
                           parent);
    free(path);
  }
  free(absolute);
  return status;
}

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  remove(path);
  return 0;
}

void hk_scratch_destroy(char *path) {
  if (path)
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
  free(path);
}
