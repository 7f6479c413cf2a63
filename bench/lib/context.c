/* The facts that explain why two machines count one program differently. */
#include "internal.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool read_at(int file, void *to, size_t size, uint64_t offset) {
  return pread(file, to, size, (off_t)offset) == (ssize_t)size;
}

/* Each compiler that had a part in the program has left a string in its section .comment. That
 * tells the program's compiler, which need not be this library's. Returns the size read. */
static size_t read_comments(int file, char *out, size_t capacity) {
  ElfW(Ehdr) header;
  ElfW(Shdr) names, section;
  if (!read_at(file, &header, sizeof header, 0) ||
      !read_at(file, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names))
    return 0;
  for (size_t i = 0; i < header.e_shnum; i++) {
    char name[sizeof ".comment"];
    if (!read_at(file, &section, sizeof section, header.e_shoff + i * sizeof section) ||
        !read_at(file, name, sizeof name, names.sh_offset + section.sh_name) ||
        memcmp(name, ".comment", sizeof name) != 0)
      continue;
    size_t size = section.sh_size < capacity ? section.sh_size : capacity;
    return read_at(file, out, size, section.sh_offset) ? size : 0;
  }
  return 0;
}

/* The start-up files come first and from gcc, whichever compiler made the rest. */
static json_t *compiler_in(const char *comments, size_t size) {
  static const char clang[] = "clang version ", gcc[] = "GCC: (";
  const char *family = NULL, *version = NULL;
  for (const char *comment = comments; comment < comments + size; comment += strlen(comment) + 1) {
    if (strstr(comment, clang)) {
      family = "clang";
      version = strstr(comment, clang) + strlen(clang);
      break;
    }
    if (strncmp(comment, gcc, strlen(gcc)) == 0 && strstr(comment, ") ")) {
      family = "gcc";
      version = strstr(comment, ") ") + 2;
    }
  }
  return family ? json_sprintf("%s %.*s", family, (int)strspn(version, "0123456789."), version)
                : json_string("unknown");
}

bool hk_bench_context_fill(json_t *context) {
  char comments[4096] = "";
  int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  size_t size = file < 0 ? 0 : read_comments(file, comments, sizeof comments - 1);
  if (file >= 0)
    close(file);
  struct utsname system = {.machine = "unknown"};
  uname(&system);
  return !json_object_set_new(context, "compiler", compiler_in(comments, size)) &&
         !json_object_set_new(context, "architecture", json_string(system.machine)) &&
         !json_object_set_new(context, "libc", json_sprintf("glibc %s", gnu_get_libc_version()));
}
