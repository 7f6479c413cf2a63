/* The prefix tree after a fork, and when memory runs out. */
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"
#include "tree/tree.h"

/* Counts down to the allocation that fails; 0 means none. */
static _Thread_local int fails_in;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */
#define WRAP(name, params, ...)                                                                    \
  void *__real_##name params;                                                                      \
  void *__wrap_##name params {                                                                     \
    return fails_in && !--fails_in ? NULL : __real_##name(__VA_ARGS__);                            \
  }
WRAP(malloc, (size_t size), size)
WRAP(calloc, (size_t count, size_t size), count, size)
WRAP(realloc, (void *block, size_t size), block, size)
WRAP(reallocarray, (void *block, size_t count, size_t size), block, count, size)
WRAP(aligned_alloc, (size_t alignment, size_t size), alignment, size)
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

static hk_def *new_def(fixture *f) {
  return define(f, "void k(int a) {}", "k", HK_PARAM(int));
}

static hk_status share(void *user, hk_def **out) {
  hk_def_retain(*out = user);
  return HK_OK;
}

static hk_def *walk(hk_cursor *cursor, uint64_t number, hk_define_fn *define, void *user) {
  for (uint64_t i = 1; i <= number; i++)
    hk_cursor_step(cursor, &i, sizeof i);
  return hk_cursor_finish(cursor, define, user);
}

static sem_t defining, forked;

static hk_status outlast_the_fork(void *user, hk_def **out) {
  (void)user, (void)out;
  sem_post(&defining);
  sem_wait(&forked);
  return HK_ERROR_IO;
}

static void *walk_slowly(void *cursor) {
  return walk(cursor, 3, outlast_the_fork, NULL);
}

/* The number of the check that fails, or 0. */
static int check_child(hk_tree *tree, hk_cursor *cursor, hk_def *def) {
  alarm(60);
  if (hk_cursor_has_child(cursor, &(uint64_t){1}, 8))
    return 1;
  for (uint64_t i = 0; i < 10; i++)
    if (walk(cursor, i, share, def) != def)
      return 2;
  return tree->indexes_taken == 1 ? 0 : 3;
}

static void a_child_forgets_what_other_threads_were_doing(void **state) {
  USE_FIXTURE;
  hk_def *def = new_def(f);
  hk_tree *tree;
  hk_cursor *own, *slow, *busy;
  assert_ok(hk_tree_create(1, &tree));
  assert_ok(hk_cursor_create(tree, &own));
  assert_ok(hk_cursor_create(tree, &slow));
  assert_ok(hk_cursor_create(tree, &busy));
  sem_init(&defining, 0, 0);
  sem_init(&forked, 0, 0);
  pthread_t thread;
  require(pthread_create(&thread, NULL, walk_slowly, slow) == 0);
  sem_wait(&defining);
  busy->busy = 1; /* as in the middle of a step */
  pid_t child = fork_when_quiet();
  if (child == 0)
    _exit(check_child(tree, own, def));
  busy->busy = 0;
  sem_post(&forked);
  pthread_join(thread, NULL);
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  hk_cursor_destroy(own);
  hk_cursor_destroy(slow);
  hk_cursor_destroy(busy);
  hk_tree_destroy(tree);
}

/* Each sequence is a prefix of the next, so a lost record would end at another's definition. */
static void any_allocation_may_fail(void **state) {
  USE_FIXTURE;
  hk_def *defs[24];
  for (size_t i = 0; i < LENGTH(defs); i++)
    defs[i] = new_def(f);
  for (int nth = 1, spare = 0; !spare; nth++) {
    hk_tree *tree;
    hk_cursor *cursor;
    fails_in = nth;
    while (hk_tree_create(12, &tree))
      continue;
    while (hk_cursor_create(tree, &cursor))
      continue;
    for (size_t i = 0; i < LENGTH(defs); i++) {
      hk_def *def = walk(cursor, i, share, defs[i]);
      require(def ? def == defs[i] : hk_last_status() == HK_ERROR_NO_MEMORY);
    }
    hk_tree_reset(tree);
    spare = fails_in;
    fails_in = 0;
    assert_int_equal(tree->edges.count + tree->pending, 0);
    hk_cursor_destroy(cursor);
    hk_tree_destroy(tree);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(a_child_forgets_what_other_threads_were_doing),
      FIXTURE_TEST(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
