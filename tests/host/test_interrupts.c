/* Ctrl-C, and the death of the program, during a compile. The program is a forked child with a
 * process group of its own, as under a shell. */
#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "host/compilers.h"
#include "support/child.h"

static bool hides_groups, delays_watchdog;

/* The watchdog can be kept from hearing of a compiler's group, as if the program had ended first.
 */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t send(int fd, const void *bytes, size_t size, int flags) {
  char first = *(const char *)bytes;
  return hides_groups && first >= '1' && first <= '9' ? (ssize_t)size
                                                      : sendto(fd, bytes, size, flags, NULL, 0);
}

/* The watchdog's shell can be made as slow to start as it is on a busy machine. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int posix_spawn(pid_t *out, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const *arguments,
                char *const *environment) {
  __typeof__(posix_spawn) *real = (__typeof__(posix_spawn) *)dlsym(RTLD_NEXT, "posix_spawn");
  if (!delays_watchdog || strcmp(path, "/bin/sh") != 0)
    return real(out, path, actions, attributes, arguments, environment);
  const char *slow[] = {arguments[0], arguments[1], text_of("sleep 0.5\n%s", arguments[2]),
                        arguments[3], arguments[4], NULL};
  return real(out, path, actions, attributes, (char *const *)slow, environment);
}

static void handle(int signal) {
  (void)signal;
}

/* Exits with the status of its lookup. */
static _Noreturn void run_program(const char *cc, void (*on_interrupt)(int)) {
  hk_cache *cache;
  hk_target *target;
  hk_def *def;
  hk_kernel *kernel;
  const hk_entry entry = {"k", PARAMS(HK_PARAM(int *)), NULL};
  if (setpgid(0, 0) != 0 || signal(SIGINT, on_interrupt) == SIG_ERR ||
      hk_cache_create((const char *const[]){cc, NULL}, &cache) ||
      hk_target_open(cache, "host", &target) ||
      hk_def_create(TEXT_SOURCE("void k(int *out) {}"), &entry, 1, &def))
    _exit(100);
  _exit((int)hk_lookup(def, target, NULL, &kernel));
}

/* The compiler writes its number to the file "pid" again and again, until the file "go" appears. */
static int interrupt(fixture *f, void (*on_interrupt)(int), int signal, bool to_group) {
  const char *scratch = use_scratch_directory(f);
  const char *cc = write_script(f->directory, "cc",
                                "#!/bin/sh\nhere=${0%/*}\n"
                                "case \"$*\" in *-###*) ;; *-DHK_HOST*)\n"
                                "  until [ -e \"$here/go\" ]; do\n"
                                "    echo $$ >\"$here/new\"; mv \"$here/new\" \"$here/pid\"\n"
                                "    sleep 0.05\n"
                                "  done ;;\nesac\nexec cc \"$@\"\n");
  const char *setting = text_of("cc=%s", cc), *pid_file = text_of("%s/pid", f->directory);
  pid_t program = fork();
  require(program >= 0);
  if (!program)
    run_program(setting, on_interrupt);
  hides_groups = delays_watchdog = false;
  wait_for_file(pid_file);
  require(kill(to_group ? -program : program, signal) == 0);
  if (on_interrupt == SIG_IGN)
    write_file(f->directory, "go", "");
  int status;
  require(waitpid(program, &status, 0) == program);
  for (int i = 0; i < 6000 && count_entries(scratch); i++)
    usleep(10000);
  assert_int_equal(count_entries(scratch), 0);

  /* A compiler that still ran would write the file again. */
  require(unlink(pid_file) == 0);
  usleep(200000);
  assert_int_not_equal(access(pid_file, F_OK), 0);
  return status;
}

static void ctrl_c_leaves_no_compiler_and_no_files(void **state) {
  USE_FIXTURE;
  assert_int_equal(WTERMSIG(interrupt(f, SIG_DFL, SIGINT, true)), SIGINT);
}

static void nor_does_it_if_the_watchdog_starts_slowly(void **state) {
  USE_FIXTURE;
  delays_watchdog = true;
  assert_int_equal(WTERMSIG(interrupt(f, SIG_DFL, SIGINT, true)), SIGINT);
}

static void a_killed_program_leaves_none_either(void **state) {
  USE_FIXTURE;
  assert_int_equal(WTERMSIG(interrupt(f, SIG_DFL, SIGKILL, false)), SIGKILL);
}

static void nor_one_that_has_only_just_started_its_compiler(void **state) {
  USE_FIXTURE;
  hides_groups = true;
  assert_int_equal(WTERMSIG(interrupt(f, SIG_DFL, SIGKILL, false)), SIGKILL);
}

static void a_program_that_handles_ctrl_c_gets_a_passing_error(void **state) {
  USE_FIXTURE;
  assert_int_equal(WEXITSTATUS(interrupt(f, handle, SIGINT, true)), HK_ERROR_DRIVER);
}

static void a_program_that_ignores_ctrl_c_gets_its_kernel(void **state) {
  USE_FIXTURE;
  assert_int_equal(interrupt(f, SIG_IGN, SIGINT, true), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(ctrl_c_leaves_no_compiler_and_no_files),
      FIXTURE_TEST(nor_does_it_if_the_watchdog_starts_slowly),
      FIXTURE_TEST(a_killed_program_leaves_none_either),
      FIXTURE_TEST(nor_one_that_has_only_just_started_its_compiler),
      FIXTURE_TEST(a_program_that_handles_ctrl_c_gets_a_passing_error),
      FIXTURE_TEST(a_program_that_ignores_ctrl_c_gets_its_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
