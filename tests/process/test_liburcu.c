/* Forks in a process where others use liburcu-bp too: the program, and a second copy of hkcache. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <urcu/urcu-bp.h>

#include "process/forks.h"
#include "process/plugin.h"
#include "support/child.h"

static fixture *the;
static hk_def *echo;
static const plugin_calls *copy; /* or NULL */
static atomic_bool stop, has_hit;
static atomic_int errors;

/* Enough of these retire so many handles that a grace period is needed. */
static void use_closures(int32_t count) {
  static atomic_int serial;
  for (int32_t i = 0; i < count; i++) {
    int32_t value = serial++, result = -1, *out = &result;
    hk_def *closure;
    errors += hk_def_bind(echo, (void *[]){&value}, 1, &closure) ||
              hk_launch(hk_cached_lookup(closure, the->target, NULL), NULL, (void *[]){&out}) ||
              result != value;
    hk_def_release(closure);
  }
  errors += copy && copy->run(count) != 2 * count;
}

static void *use_one_closure(void *unused) {
  use_closures(1);
  return unused;
}

static void use_a_new_thread(void) {
  pthread_t thread;
  errors += pthread_create(&thread, NULL, use_one_closure, NULL) || pthread_join(thread, NULL);
}

static void *keep_busy(void *role) {
  while (!stop) {
    if (*(char *)role == 'h') {
      errors += !hk_cached_lookup(echo, the->target, NULL);
      has_hit = true;
    } else if (*(char *)role == 'c') {
      use_closures(100);
    } else {
      use_a_new_thread();
    }
  }
  return NULL;
}

static pid_t fork_by_hand(void) {
  urcu_bp_before_fork();
  pid_t child = fork_at_once();
  if (child)
    urcu_bp_after_fork_parent();
  else
    urcu_bp_after_fork_child();
  return child;
}

static void check_signal_mask(void) {
  sigset_t mask;
  require(pthread_sigmask(SIG_SETMASK, NULL, &mask) == 0);
  require(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGTERM));
}

static void fork_beside_lookups(fixture *f, pid_t (*fork_once)(void)) {
  alarm(300); /* a child's alarm comes first, and so shows which process hangs */
  the = f;
  echo = define(f, "void k(int a, int *out) { *out = a; }", "k", HK_PARAM(int), HK_PARAM(int *));
  use_closures(1);
  /* Hits, closures and new threads. A sanitizer's allocator does not survive a fork beside a thread
   * that allocates. Under one there are only hits, which allocate nothing after the first. */
  static char roles[] = "hct";
  pthread_t threads[3];
  const size_t count = test_is_sanitized() ? 1 : LENGTH(threads);
  for (size_t i = 0; i < count; i++)
    require(pthread_create(&threads[i], NULL, keep_busy, &roles[i]) == 0);
  while (test_is_sanitized() && !has_hit)
    usleep(100);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  require(pthread_sigmask(SIG_SETMASK, &blocked, NULL) == 0);

  for (int round = 0; round < (test_is_sanitized() ? 2 : 10); round++) {
    pid_t child = fork_once();
    check_signal_mask();
    if (child == 0) {
      use_closures(1500);
      urcu_bp_synchronize_rcu();
      if (!test_is_sanitized())
        use_a_new_thread();
      _exit(errors != 0);
    }
    expect_success(child);
  }
  stop = true;
  for (size_t i = 0; i < count; i++)
    require(pthread_join(threads[i], NULL) == 0);
  assert_int_equal(errors, 0);
}

static void add_handlers(void) {
  require(
      !pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child));
}

static void load_copy(void) {
  char own[PATH_MAX] = "";
  require(readlink("/proc/self/exe", own, sizeof own - 1) > 0);
  void *library = dlopen(text_of("%.*s/copy.so", (int)(strrchr(own, '/') - own), own), RTLD_NOW);
  require(library && (copy = dlsym(library, "plugin")));
}

static void with_later_handlers(fixture *f) {
  add_handlers();
  fork_beside_lookups(f, fork_at_once);
}

/* The program's handlers are older than the copy's. */
static void with_earlier_handlers(fixture *f) {
  add_handlers();
  load_copy();
  fork_beside_lookups(f, fork_at_once);
}

static void with_handlers_called_by_hand(fixture *f) {
  fork_beside_lookups(f, fork_by_hand);
}

static void with_two_copies(fixture *f) {
  load_copy();
  fork_beside_lookups(f, fork_at_once);
  assert_int_equal(copy->count(HK_STAT_COMPILES), 1);
  assert_int_equal(hk_cache_stat(NULL, HK_STAT_COMPILES), 0);
}

static const child_case cases[] = {
    CHILD_CASE(with_later_handlers), CHILD_CASE(with_earlier_handlers),
    CHILD_CASE(with_handlers_called_by_hand), CHILD_CASE(with_two_copies)};

static void run_case(void **state) {
  assert_string_equal(run_child(*state), "");
}

int main(int argc, char **argv) {
  if (argc > 1)
    return child_main(cases, LENGTH(cases), argv[1]);
  struct CMUnitTest tests[LENGTH(cases)];
  for (size_t i = 0; i < LENGTH(cases); i++)
    tests[i] = (struct CMUnitTest){.name = text_of("fork_%s", cases[i].name),
                                   .test_func = run_case,
                                   .initial_state = (void *)cases[i].name};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
