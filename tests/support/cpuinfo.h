/* Lets a test program stand for another CPU: HK_TEST_CPUINFO names a file to read in place of
 * /proc/cpuinfo. */
#ifndef HK_TESTS_SUPPORT_CPUINFO_H
#define HK_TESTS_SUPPORT_CPUINFO_H

#include <fcntl.h>

#include "support/key.h"

/* Under another name in C, since fortified headers define `open` themselves. */
int open_instead(const char *path, int flags, int mode) __asm__("open");

/* NOLINTNEXTLINE(misc-definitions-in-headers): each program includes this once */
int open_instead(const char *path, int flags, int mode) {
  const char *other = strcmp(path, "/proc/cpuinfo") == 0 ? getenv("HK_TEST_CPUINFO") : NULL;
  return openat(AT_FDCWD, other ? other : path, flags, mode);
}

/* For children. */
static inline void pretend_cpu(fixture *f, const char *features, int megahertz) {
  const char *text = text_of("cpu MHz\t: %d\nflags\t: %s\n", megahertz, features);
  fixture_setenv(f, "HK_TEST_CPUINFO", write_file(f->directory, "cpuinfo", text));
}

#endif
