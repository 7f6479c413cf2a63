#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "../command.h"
#include "observe/output.h"

static bool fail(const output *file) {
  return COMMAND_FAIL("cannot write '%s': %s", file->path, strerror(errno));
}

static bool is_same(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool begins_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* Any of the three outputs may replace any other. */
static bool may_replace(const output *file) {
  char start[8192];
  return !hk_output_peek(file->path, start, sizeof start) || begins_with(start, HK_TRACE_START) ||
         begins_with(start, "hkcache profile: ") ||
         begins_with(start, "{\n  \"compared_reports\": ") ||
         (begins_with(start, "<!DOCTYPE html>") && strstr(start, "<title>hkcache profile: ")) ||
         (begins_with(start, "{\n  \"run\": ") && strstr(start, "\"unreadable_journals\": "));
}

static bool check(const output *file) {
  return may_replace(file) ||
         COMMAND_FAIL(
             "'%s' exists, and is not a report or a trace that hkcache wrote; name another "
             "file, or remove it",
             file->path);
}

static int open_descriptor(output *file) {
  int stream = hk_output_stream(file->path);
  if (stream >= 0)
    return fcntl(stream, F_DUPFD_CLOEXEC, 0);
  int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
  int fd = open(file->path, flags | O_EXCL, 0666);
  file->is_new = fd >= 0;
  if (fd < 0 && errno == EEXIST)
    fd = open(file->path, flags, 0666);
  file->needs_emptying = fd >= 0 && fstat(fd, &file->info) == 0 && S_ISREG(file->info.st_mode);
  return fd;
}

static bool open_stream(output *file) {
  int fd = open_descriptor(file);
  if (fd >= 0 && (file->stream = fdopen(fd, "w")))
    return true;
  fail(file);
  if (fd >= 0)
    close(fd);
  return false;
}

bool outputs_open(output *files, size_t count) {
  for (output *file = files; file < files + count; file++) {
    if (file->path && !(check(file) && open_stream(file)))
      return false;
    for (const output *other = files; other < file; other++)
      if (file->needs_emptying && is_same(&file->info, &other->info))
        return COMMAND_FAIL("'%s' is named for two outputs; give each a file", file->path);
  }
  return true;
}

FILE *output_begin(output *file) {
  /* The program may have put results of its own there. */
  if (!check(file))
    return NULL;
  if (!file->needs_emptying || ftruncate(fileno(file->stream), 0) == 0)
    return file->stream;
  fail(file);
  return NULL;
}

bool output_finish(output *file) {
  if (!file->stream)
    return true;
  bool lost = ferror(file->stream), closed = fclose(file->stream) == 0;
  file->stream = NULL;
  file->is_new = false;
  if (!closed)
    return fail(file);
  return !lost || COMMAND_FAIL("cannot write all of '%s'; is the disk full?", file->path);
}

void outputs_abandon(output *files, size_t count) {
  for (output *file = files; file < files + count; file++) {
    if (file->stream)
      fclose(file->stream);
    if (file->is_new && may_replace(file))
      unlink(file->path);
  }
}
