/* The counters that see each instruction, on loops of known length and among signals, threads and
 * drivers. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counting.h"

static int close_counter(void **state) {
  hk_bench_destroy(*state);
  return 0;
}

/* A test's state is its counter's name at first, and the counter from here on. */
static hk_bench *counter_of(void **state) {
  const char *name = *state;
  *state = NULL;
  *state = open_counter(name);
  assert_string_equal(hk_bench_counter(*state), name);
  return *state;
}

static void loop_of_1(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    NOPS(1);
}

static void known_lengths(void **state) {
  hk_bench *bench = counter_of(state);
  static const size_t lengths[] = {1, 2, 3, 50};
  for (size_t i = 0; i < LENGTH(lengths); i++) {
    assert_count(count_loop(bench, loop_of_37, NULL, lengths[i]), 37);
    assert_count(count_loop(bench, loop_of_1, NULL, lengths[i]), 1);
    assert_count(count_loop(bench, hk_bench_empty_loop, NULL, lengths[i]), 0);
  }
  double empty = 0, whole = 0;
  assert_bench_ok(hk_bench_count(bench, hk_bench_empty_loop, NULL, NULL, 10, &empty));
  assert_bench_ok(hk_bench_count(bench, loop_of_37, NULL, NULL, 10, &whole));
  assert_true(empty >= 2);
  assert_count(whole, empty + 37);
}

static void loop_with_set_up(void *user, size_t iterations) {
  bool *warm = user;
  if (!*warm)
    NOPS(500);
  *warm = true;
  NOPS(300);
  loop_of_37(NULL, iterations);
  NOPS(200);
}

static void fixed_costs_cancel(void **state) {
  bool warm = false;
  assert_count(count_loop(counter_of(state), loop_with_set_up, &warm, 7), 37);
}

static void loop_that_ignores_its_length(void *user, size_t iterations) {
  (void)iterations;
  loop_of_37(user, 3);
}

static void loops_that_cannot_be_right_are_refused(void **state) {
  hk_bench *bench = counter_of(state);
  double count = 1;
  assert_bench_fails(hk_bench_count(bench, loop_that_ignores_its_length, NULL, NULL, 8, &count),
                     HK_BENCH_ERROR_COUNT, "as often as it is told");
  assert_count(count, 0);
  assert_bench_fails(hk_bench_count(bench, loop_of_1, loop_of_37, NULL, 8, &count),
                     HK_BENCH_ERROR_COUNT, "fewer instructions than the empty loop");
}

#ifdef __x86_64__
static void loop_of_2_with_a_system_call(void *user, size_t iterations) {
  (void)user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    __asm__ __volatile__("mov %0, %%eax\n\tsyscall" : : "i"(SYS_getppid) : "rax", "rcx", "r11");
}

static void loop_of_3_with_a_rep(void *user, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    __asm__ __volatile__("mov %0, %%rdi\n\tmov $50, %%ecx\n\trep stosb"
                         :
                         : "m"(user)
                         : "rdi", "rcx", "memory");
}

static void syscall_and_rep_count_once(void **state) {
  hk_bench *bench = counter_of(state);
  char bytes[50];
  assert_count(count_loop(bench, loop_of_2_with_a_system_call, NULL, 10), 2);
  assert_count(count_loop(bench, loop_of_3_with_a_rep, bytes, 10), 3);
}

/* Stepping through each round of these would take minutes. */
#define BLOCK_BYTES ((size_t)4 << 20)

static void loop_of_reps(void *user, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    char *from = user, *to = from + BLOCK_BYTES;
    size_t left = BLOCK_BYTES / 4;
    __asm__ __volatile__("rep stosl" : "+D"(from), "+c"(left) : "a"(0x07070707) : "memory");
    from = user;
    left = BLOCK_BYTES / 8;
    /* The second of these has no rounds left. */
    __asm__ __volatile__("rep movsq\n\trep movsw" : "+S"(from), "+D"(to), "+c"(left) : : "memory");
    from = user;
    from[99] = 0;
    left = SIZE_MAX;
    __asm__ __volatile__("repne scasb" : "+D"(from), "+c"(left) : "a"(0) : "cc", "memory");
    /* With a segment, it has no copy. */
    from = NULL;
    left = 5;
    __asm__ __volatile__("rep lodsb %%fs:(%%rsi), %%al" : "+S"(from), "+c"(left) : : "rax");
  }
}

static void reps_report_their_bytes(void **state) {
  hk_bench *bench = counter_of(state);
  char *blocks = calloc(2, BLOCK_BYTES);
  require(blocks);
  hk_bench_figures figures = figures_of(bench, loop_of_reps, blocks, 2);
  assert_count(figures.rep_bytes, 2 * BLOCK_BYTES + 100 + 5);
  assert_true(figures.instructions < 200);
  assert_int_equal(blocks[2 * BLOCK_BYTES - 1], 7);
  free(blocks);
}
#endif

/* ---- Signals ---- */

static atomic_int traps_seen;

static void see_trap(int number) {
  (void)number;
  traps_seen++;
}

static void loop_that_raises(void *user, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    *(int *)user += raise(SIGTRAP) == 0;
}

static void the_callers_handler_and_mask_survive(void **state) {
  hk_bench *bench = counter_of(state);
  struct sigaction ours = {.sa_handler = see_trap}, original, after;
  assert_int_equal(sigaction(SIGTRAP, &ours, &original), 0);

  int raised = 0;
  traps_seen = 0;
  assert_true(count_loop(bench, loop_that_raises, &raised, 2) > 0);
  assert_int_not_equal(raised, 0);
  assert_int_equal(traps_seen, raised);

  sigset_t blocked, original_mask, mask;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTRAP);
  sigaddset(&blocked, SIGUSR1);
  assert_int_equal(pthread_sigmask(SIG_SETMASK, &blocked, &original_mask), 0);
  assert_count(count_loop(bench, loop_of_37, NULL, 4), 37);
  assert_int_equal(pthread_sigmask(SIG_SETMASK, &original_mask, &mask), 0);
  assert_int_equal(sigaction(SIGTRAP, &original, &after), 0);
  assert_true(sigismember(&mask, SIGTRAP) && sigismember(&mask, SIGUSR1));
  assert_false(sigismember(&mask, SIGUSR2));
  assert_true(after.sa_handler == see_trap);
  assert_int_equal(traps_seen, raised);
}

static void loop_that_blocks_signals(void *user, size_t iterations) {
  /* Static, because the length of AddressSanitizer's checks depends on an object's address. */
  static sigset_t all, before, during;
  sigfillset(&all);
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    bool right = pthread_sigmask(SIG_BLOCK, &all, &before) == 0 &&
                 pthread_sigmask(SIG_SETMASK, &before, &during) == 0 &&
                 !sigismember(&before, SIGUSR1) && sigismember(&during, SIGUSR1);
    *(int *)user += !right;
  }
}

static void a_loop_may_block_all_signals(void **state) {
  int wrong = 0;
  hk_bench *bench = counter_of(state), *other = open_counter("ptrace");
  double expected = count_loop(other, loop_that_blocks_signals, &wrong, 2);
  hk_bench_destroy(other);
  assert_count(count_loop(bench, loop_that_blocks_signals, &wrong, 2), expected);
  assert_int_equal(wrong, 0);
}

/* ---- Threads ---- */

typedef struct crowd {
  const hk_bench *bench;
  atomic_int counting;
  double counts[2];
} crowd;

static void count_or_spin(int index, void *shared) {
  crowd *c = shared;
  if (index < 2) {
    hk_bench_count(c->bench, loop_of_37, hk_bench_empty_loop, NULL, 40, &c->counts[index]);
    c->counting--;
  }
  while (index == 2 && c->counting > 0)
    loop_of_37(NULL, 1000);
}

static void threads_count_only_themselves(void **state) {
  crowd c = {.bench = counter_of(state), .counting = 2};
  run_threads(3, count_or_spin, &c);
  assert_count(c.counts[0], 37);
  assert_count(c.counts[1], 37);
}

static void *do_nothing(void *unused) {
  return unused;
}

static void loop_that_starts_a_thread(void *user, size_t iterations) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
    *(bool *)user = true;
  loop_of_37(NULL, 100 * iterations);
}

static void only_trap_refuses_a_loop_that_starts_threads(void **state) {
  hk_bench *bench = counter_of(state);
  bool failed = false;
  double count = 0;
  hk_bench_status status =
      hk_bench_count(bench, loop_that_starts_a_thread, NULL, &failed, 2, &count);
  assert_false(failed);
  if (strcmp(hk_bench_counter(bench), "trap") == 0)
    assert_bench_fails(status, HK_BENCH_ERROR_COUNT, "HKCACHE_COUNTER=ptrace");
  else
    assert_bench_ok(status);
  assert_count(count_loop(bench, loop_of_37, NULL, 4), 37);
}

/* ---- Drivers ---- */

HK_KERNEL(increment, PORTABLE "KERNEL void increment(GLOBAL int *total) { ++*total; }",
          (int *, total));

typedef struct launches {
  hk_target *target;
  void *total;
  int succeeded;
} launches;

static void loop_of_launches(void *user, size_t iterations) {
  static const hk_launch_config one = {.grid = {1}, .block = {1}};
  launches *l = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    l->succeeded += increment_launch(increment_lookup(l->target, NULL), &one, l->total) == HK_OK;
}

static void count_launches(const hk_bench *bench, const char *spec) {
  launches l = {0};
  if (hk_target_open(NULL, spec, &l.target) == HK_ERROR_UNAVAILABLE) {
    print_message("%s\n", hk_last_error());
    skip();
  }
  int total = 0;
  assert_ok(hk_memory_alloc(l.target, sizeof total, &l.total));
  assert_ok(hk_memory_write(l.target, l.total, &total, sizeof total));
  loop_of_launches(&l, 1);
  assert_ok(hk_target_sync(l.target));
  /* Far more than the library's own part, so the driver's was counted. */
  assert_true(count_loop(bench, loop_of_launches, &l, 1) > 500);
  assert_ok(hk_memory_read(l.target, &total, l.total, sizeof total));
  assert_true(total > 4);
  assert_int_equal(total, l.succeeded);
  hk_memory_free(l.target, l.total);
  hk_target_close(l.target);
}

static void steps_through_opencl(void **state) {
  count_launches(counter_of(state), "opencl");
}

static void steps_through_cuda(void **state) {
  count_launches(counter_of(state), "cuda");
}

#define WITH(counter, test)                                                                        \
  { #test " [" counter "]", test, NULL, close_counter, counter }
#define WITH_EACH(test) WITH("translate", test), WITH("trap", test), WITH("ptrace", test)

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_EACH(known_lengths),
      WITH_EACH(fixed_costs_cancel),
      WITH_EACH(loops_that_cannot_be_right_are_refused),
#ifdef __x86_64__
      WITH_EACH(syscall_and_rep_count_once),
      WITH_EACH(reps_report_their_bytes),
#endif
      WITH_EACH(the_callers_handler_and_mask_survive),
      WITH("translate", a_loop_may_block_all_signals),
      WITH("trap", a_loop_may_block_all_signals),
      WITH_EACH(threads_count_only_themselves),
      WITH_EACH(only_trap_refuses_a_loop_that_starts_threads),
      WITH_EACH(steps_through_opencl),
      WITH_EACH(steps_through_cuda),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
