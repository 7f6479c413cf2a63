/* How long a process waits for a lease. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "remote/harness.h"
#include "store/samples.h"

static hk_counters counters;
static atomic_bool loses_a_reply;

__typeof__(recv) __real_recv, __wrap_recv;

ssize_t __wrap_recv(int fd, void *to, size_t size, int flags) {
  ssize_t got = __real_recv(fd, to, size, flags);
  if (got <= 0 || !atomic_exchange(&loses_a_reply, false))
    return got;
  errno = ECONNRESET;
  return -1;
}

static hk_lease_wait await_lease(hk_store *store, uint64_t number) {
  const hk_key key = sample_key(number);
  hk_lease_wait wait = {0};
  while (hk_remote_await(store, &key, &wait))
    continue;
  return wait;
}

static void finish(hk_store *store, uint64_t number, hk_lease_wait wait) {
  const hk_key key = sample_key(number);
  hk_remote_finish(store, &key, &wait, &(hk_text){0});
}

static void a_request_whose_reply_is_lost_recognises_its_own_lease(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(&counters, LIST("remote_wait=0.2"));
  assert_ok(try_read(store));
  loses_a_reply = true;
  hk_lease_wait wait = await_lease(store, 1);
  require(!loses_a_reply && wait.lease && !wait.has_waited);
  finish(store, 1, wait);
  store->operations->close(store);
  assert_string_equal(any_name("lease"), "");
}

typedef struct pair {
  hk_store *store;
  atomic_int holders, successes;
  pthread_barrier_t done;
} pair;

static void wait_for_holders(pair *p, int count) {
  while (p->holders < count)
    usleep(1000);
}

/* Thread 0 holds the lease, and thread 1 wants it. */
static void hold_for_long(int index, void *shared) {
  pair *p = shared;
  wait_for_holders(p, index);
  hk_lease_wait wait = await_lease(p->store, 1);
  p->holders++;
  p->successes += wait.lease != 0;
  if (index == 0)
    usleep(3000000);
  finish(p->store, 1, wait);
}

/* The same, but the holder sleeps until the other has got the lease. */
static void hang(int index, void *shared) {
  pair *p = shared;
  wait_for_holders(p, index);
  hk_lease_wait wait = await_lease(p->store, 1);
  p->holders++;
  p->successes += wait.lease != 0;
  pthread_barrier_wait(&p->done);
  finish(p->store, 1, wait);
}

static void hold_crosswise(int index, void *shared) {
  pair *p = shared;
  hk_lease_wait outer = await_lease(p->store, (uint64_t)index);
  p->holders++;
  wait_for_holders(p, 2);
  hk_lease_wait inner = await_lease(p->store, (uint64_t)!index);
  p->successes += !inner.lease;
  pthread_barrier_wait(&p->done);
  finish(p->store, (uint64_t)!index, inner);
  finish(p->store, (uint64_t)index, outer);
}

static void assert_both_succeed(void (*body)(int, void *), const char *const *settings) {
  pair p = {.store = open_store(&counters, settings)};
  require(pthread_barrier_init(&p.done, NULL, 2) == 0);
  run_threads(2, body, &p);
  pthread_barrier_destroy(&p.done);
  p.store->operations->close(p.store);
  assert_int_equal(p.successes, 2);
}

static void a_waiter_outlasts_a_compile_that_is_longer_than_remote_wait(void **state) {
  enter_with_server(state);
  assert_both_succeed(hold_for_long, LIST("remote_wait=1.5"));
}

static void the_lease_of_a_holder_that_hangs_expires(void **state) {
  enter_with_server(state);
  assert_both_succeed(hang, LIST("remote_lease=0.2", "compile_timeout=0.2"));
}

static void two_holders_that_need_each_other_do_not_wait_for_ever(void **state) {
  enter_with_server(state);
  assert_both_succeed(hold_crosswise, LIST("remote_wait=0.3"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      REMOTE_TEST(a_request_whose_reply_is_lost_recognises_its_own_lease),
      ON_SERVER(a_request_whose_reply_is_lost_recognises_its_own_lease, rediss),
      REMOTE_TEST(a_waiter_outlasts_a_compile_that_is_longer_than_remote_wait),
      S3_TEST(a_waiter_outlasts_a_compile_that_is_longer_than_remote_wait),
      ON_EACH_SERVER(the_lease_of_a_holder_that_hangs_expires),
      ON_EACH_SERVER(two_holders_that_need_each_other_do_not_wait_for_ever),
  };
  spare_the_sanitizers();
  return cmocka_run_group_tests(tests, NULL, NULL);
}
