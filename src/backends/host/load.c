/* Loading a shared object from memory, each time with globals of its own. */
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/common/elf.h"
#include "backends/host/host.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "sync/lock.h"

static hk_status fail_to_load(const char *path) {
  const char *reason = dlerror();
  if (!reason)
    reason = "no reason given";
  size_t length = strlen(path);
  bool in_kernel = strncmp(reason, path, length) == 0 && reason[length] == ':';
  if (in_kernel)
    reason += length + 1 + (reason[length + 1] == ' ');

  const char *symbol = strstr(reason, "undefined symbol: ");
  if (symbol && hk_word_matches(strchr(symbol, ':') + 2,
                                "__asan_* __tsan_* __msan_* __hwasan_* __ubsan_* __dfsan_*"))
    return hk_fail(
        HK_ERROR_COMPILE,
        "%s; build the program with the kernel's -fsanitize flag and compiler, or remove "
        "that flag",
        reason);
  if (symbol)
    return hk_fail(HK_ERROR_COMPILE,
                   "%s; define it in the source, or add the -l flag of the library that has it",
                   reason);
  if (!in_kernel)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "cannot load a library that the kernel needs: %s; install it, or name its "
                   "directory with the flag -Wl,-rpath,DIRECTORY",
                   reason);
  return hk_fail(HK_ERROR_IO,
                 "cannot load the compiled kernel: %s; check the process's limits, and that /proc "
                 "is mounted or TMPDIR allows execution",
                 reason);
}

/* dlopen returns a library that is already loaded if the path is the same string, and descriptor
 * numbers recur. No two mapped files share an inode, so the inode's number is encoded in the path
 * to make it unique: "./" for each 1 bit and "/" for each 0 bit. */
static hk_status open_library(const char *directory, const char *name, ino_t inode, void **out) {
  char *path = malloc(strlen(directory) + sizeof inode * CHAR_BIT * 2 + strlen(name) + 2);
  if (!path)
    return hk_fail_memory();
  char *end = stpcpy(stpcpy(path, directory), "/");
  for (; inode; inode >>= 1) {
    *end = '.';
    end += inode & 1;
    *end++ = '/';
  }
  stpcpy(end, name);

  /* -ffast-math links in a constructor that switches the thread to flush-to-zero. */
  fenv_t environment;
  bool saved = fegetenv(&environment) == 0;
  *out = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (saved)
    fesetenv(&environment);
  hk_status status = *out ? HK_OK : fail_to_load(path);
  free(path);
  return status;
}

/* Returns the end. snprintf would be a hundredth of a disk hit. */
static char *put_number(char *to, int number) {
  to = number > 9 ? put_number(to, number / 10) : to;
  *to++ = (char)('0' + number % 10);
  *to = '\0';
  return to;
}

/* A debugger opens the same path, where /proc/self would be the debugger. getpid() is wrong when
 * /proc belongs to another PID namespace. */
static hk_status open_descriptor(int fd, void **out) {
  enum { LONGEST_PID = 24 };
  char name[64] = "proc/", *end = name + strlen("proc/");
  struct stat info;
  ssize_t length = readlink("/proc/self", end, LONGEST_PID);
  if (length < 0 || fstat(fd, &info) != 0)
    return hk_fail_errno(errno, "cannot find the kernel's file in /proc");
  put_number(stpcpy(end + length, "/fd/"), fd);
  /* The encoded inode goes before "proc", where each step of a path costs less. */
  return open_library("", name, info.st_ino, out);
}

static hk_status load_from_memory(const hk_text *code, void **out) {
  int fd;
  hk_status status = hk_file_in_memory("hkcache-kernel", code->data, code->size, &fd);
  if (status)
    return status;
  status = open_descriptor(fd, out);
  close(fd);
  return status;
}

static hk_status load_from_scratch(const hk_text *code, void **out) {
  static const char name[] = "hkcache-kernel.so";
  char *directory;
  hk_status status = hk_scratch_create(&directory);
  if (status)
    return status;
  char *path = hk_format("%s/%s", directory, name);
  status = path ? hk_file_write(path, code->data, code->size) : hk_fail_memory();
  struct stat info;
  if (!status && stat(path, &info) != 0)
    status = hk_fail_errno(errno, "cannot examine '%s'", path);
  if (!status)
    status = open_library(directory, name, info.st_ino, out);
  free(path);
  hk_scratch_destroy(directory);
  return status;
}

static hk_status load_code(const hk_text *code, void **out) {
  hk_failure *before = hk_failure_capture();
  hk_status status = load_from_memory(code, out);
  if (status != HK_ERROR_IO) {
    hk_failure_release(before);
    return status;
  }
  hk_failure_restore(before);
  return load_from_scratch(code, out);
}

/* A runtime such as OpenMP's leaves threads running in its code, and would be unmapped along with
 * the last kernel that needs it. */
static hk_status keep_needed_libraries(const hk_elf *elf) {
  const char *name;
  for (size_t i = 0; (name = hk_elf_next_dynamic(elf, DT_NEEDED, &i));) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (!library)
      return hk_fail(HK_ERROR_IO, "cannot keep '%s' loaded for the kernel; try again", name);
    dlclose(library);
  }
  return HK_OK;
}

/* Most kernels need only the C library, which hkcache itself keeps loaded. */
static bool needs_libraries(const hk_elf *elf) {
  const char *name;
  for (size_t i = 0; (name = hk_elf_next_dynamic(elf, DT_NEEDED, &i));)
    if (strcmp(name, LIBC_SO) != 0)
      return true;
  return false;
}

static hk_status load_with_libraries(const hk_text *code, const hk_elf *elf, void **out) {
  hk_status status = hk_libraries_check(elf);
  if (!status)
    status = load_code(code, out);
  /* Another thread may have loaded a different library under one of the same names meanwhile. */
  if (!status)
    status = hk_libraries_check(elf);
  return status ? status : keep_needed_libraries(elf);
}

static hk_status find_launchers(void *library, const hk_build *build, hk_function *functions) {
  for (size_t i = 0; i < build->signature_count; i++) {
    const hk_signature *signature = &build->signatures[i];
    if (signature->problem)
      continue;
    functions[i].launch = (hk_launch_fn *)dlsym(library, signature->symbol);
    if (!functions[i].launch)
      return hk_fail(HK_ERROR_COMPILE,
                     "the launcher %s is not exported; remove the linker flag that hides it",
                     signature->symbol);
  }
  return HK_OK;
}

hk_status hk_host_load(hk_device *device, const hk_build *build, hk_function *functions,
                       void **out_module) {
  (void)device;
  *out_module = NULL;
  hk_elf elf;
  if (!hk_elf_open(&build->code, ET_DYN, &elf))
    return hk_fail(HK_ERROR_DRIVER, "the compiled kernel is not a whole shared object");
  void *library = NULL;
  hk_loader_enter();
  hk_status status = needs_libraries(&elf) ? load_with_libraries(&build->code, &elf, &library)
                                           : load_code(&build->code, &library);
  if (!status)
    status = find_launchers(library, build, functions);
  if (!status)
    *out_module = library;
  else if (library)
    dlclose(library);
  hk_loader_leave();
  return status;
}

void hk_host_unload(hk_device *device, void *module) {
  (void)device;
  hk_loader_close(module);
}

hk_status hk_host_check_libraries(hk_device *device, const hk_build *build) {
  (void)device;
  hk_elf elf;
  if (!hk_elf_open(&build->code, ET_DYN, &elf))
    return HK_OK; /* the load will say what is wrong */
  hk_loader_enter();
  hk_status status = hk_libraries_check(&elf);
  hk_loader_leave();
  return status;
}
