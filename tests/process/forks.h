/* Checking things in the child of a fork. */
#ifndef HK_TESTS_PROCESS_FORKS_H
#define HK_TESTS_PROCESS_FORKS_H

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

/* Takes and returns the result of a fork. In the child, an assertion that fails then prints and
 * aborts. The child ends with _exit: what the lost threads held would count as leaked. */
static inline pid_t check_fork(pid_t pid) {
  require(pid >= 0);
  if (pid == 0) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    alarm(120);
  }
  return pid;
}

static inline pid_t fork_at_once(void) {
  return check_fork(fork());
}

static inline pid_t fork_checked(void) {
  return check_fork(fork_when_quiet());
}

static inline void expect_success(pid_t pid) {
  int status = -1;
  require(waitpid(pid, &status, 0) == pid);
  assert_int_equal(status, 0);
}

/* A kernel `k` that stores the number. */
static inline hk_def *define_constant(fixture *f, int number) {
  return define(f, text_of(PORTABLE "KERNEL void k(GLOBAL int *out) { *out = %d; }", number), "k",
                HK_PARAM(int *));
}

static inline int32_t run_def(fixture *f, hk_def *def, const hk_options *options) {
  return run_for_int(f->target, must_lookup(def, f->target, options));
}

#endif
