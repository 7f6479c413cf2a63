#include "gate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../command.h"
#include "base/file.h"
#include "observe/output.h"

/* Closes the descriptor. Returns an errno value, or 0, as the next two do. */
static int write_and_close(int fd, const char *text) {
  if (fd < 0)
    return errno;
  int error = hk_file_put(fd, text, strlen(text), HK_AT_POSITION);
  return close(fd) != 0 && !error ? errno : error;
}

static int replace(const char *path, const struct stat *old, const char *text) {
  char *draft = hk_format("%s.%ld.tmp", path, (long)getpid());
  if (!draft)
    return ENOMEM;
  int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  int error = write_and_close(fd, text);
  if (!error &&
      ((old && chmod(draft, old->st_mode & ACCESSPERMS) != 0) || rename(draft, path) != 0))
    error = errno;
  if (error && fd >= 0)
    unlink(draft);
  free(draft);
  return error;
}

static int save(const char *path, const char *text) {
  int stream = hk_output_stream(path);
  if (stream >= 0)
    return hk_file_put(stream, text, strlen(text), HK_AT_POSITION);
  struct stat old;
  if (stat(path, &old) != 0)
    return replace(path, NULL, text);
  if (!S_ISREG(old.st_mode))
    return write_and_close(open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY), text);
  char *real = realpath(path, NULL); /* so that a symbolic link stays one */
  int error = real ? replace(real, &old, text) : errno;
  free(real);
  return error;
}

bool gate_save(const char *path, const char *text) {
  int error = save(path, text);
  return !error || COMMAND_FAIL("cannot write '%s': %s", path, strerror(error));
}
