/* Leases, and the threads behind them, within one process. */
#include <stdlib.h>
#include <unistd.h>

#include "remote/harness.h"
#include "store/samples.h"

enum { THREADS = 8, STORES = 4, KEYS = 24 };

static hk_counters counters;

static hk_lease_wait take_lease(hk_store *store) {
  const hk_key key = sample_key(1);
  hk_lease_wait wait = {0};
  assert_true(hk_remote_await(store, &key, &wait));
  assert_true(wait.lease);
  return wait;
}

static void finish_and_close(hk_store *store, hk_lease_wait *wait) {
  const hk_key key = sample_key(1);
  hk_remote_finish(store, &key, wait, &(hk_text){0});
  store->operations->close(store);
}

/* The value of a lease has the number of its renewals after the token. */
static long count_renewals(void) {
  hk_text value = value_of(any_name("lease"));
  long count =
      value.size > HK_TOKEN_DIGITS ? strtol(value.data + HK_TOKEN_DIGITS + 1, NULL, 10) : 0;
  hk_text_free(&value);
  return count;
}

static void a_lease_is_renewed_and_taken_again_if_it_is_lost(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(&counters, LIST("remote_lease=0.4"));
  hk_lease_wait wait = take_lease(store);
  usleep(500000);
  wait_until(*any_name("lease") && count_renewals() >= 5);
  if (kind == S3)
    ask_minio(any_name("lease"), "-X DELETE");
  else
    remove_values();
  wait_until(*any_name("lease"));
  finish_and_close(store, &wait);
  assert_string_equal(any_name("lease"), "");
}

static void only_its_owner_renews_or_releases_a_lease(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(&counters, LIST("remote_lease=0.4"));
  hk_lease_wait wait = take_lease(store);
  const char *name;
  wait_until(*(name = any_name("lease")));
  set_value(name, "a successor's", strlen("a successor's"));
  long long scripts = kind == S3 ? 0 : figure("cmdstat_eval:calls=");
  if (kind == S3)
    usleep(300000); /* three renewals fall due */
  else
    wait_until(figure("cmdstat_eval:calls=") > scripts);
  finish_and_close(store, &wait);
  assert_value(name, "a successor's");
  if (kind != S3)
    assert_string_equal(ask("TTL", name), "-1");
}

static void a_waiter_gives_up_at_its_deadline(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  const char *name = lease_name_for(any_name("entry"));
  remove_values();
  set_value(name, "somebody's", strlen("somebody's"));
  assert_compiles_afresh(f, 1, LIST("remote_wait=0.1"));
  assert_notice(f, HK_STAT_REMOTE_WAITS, "remote_wait");
  assert_value(name, "somebody's");
  assert_downloads(f, 1, NULL);
}

typedef struct crowd {
  hk_store *stores[STORES];
  atomic_int builds[KEYS], failures, holders;
} crowd;

static bool has_entry(crowd *h, hk_store *store, uint64_t number) {
  const hk_key key = sample_key(number);
  hk_text bytes = {0};
  bool found = false;
  h->failures += store->operations->read(store, &key, &bytes, &found) != HK_OK ||
                 (found && !is_sample_entry(number, &bytes));
  hk_text_free(&bytes);
  return found;
}

static void want_all_keys(int index, void *shared) {
  crowd *h = shared;
  hk_store *store = h->stores[index % STORES];
  for (int i = 0; i < KEYS; i++) {
    uint64_t number = (uint64_t)(i + index / 2) % KEYS;
    const hk_key key = sample_key(number);
    hk_lease_wait wait = {0};
    bool found = has_entry(h, store, number);
    while (!found && hk_remote_await(store, &key, &wait))
      found = has_entry(h, store, number);
    h->builds[number] += !found;
    hk_text entry = found ? (hk_text){0} : sample_entry(number, 200000, 'x');
    hk_remote_finish(store, &key, &wait, &entry);
  }
}

static void threads_on_several_stores_build_each_key_once(void **state) {
  enter_with_server(state);
  crowd h = {0};
  for (int i = 0; i < STORES; i++)
    h.stores[i] = open_store(&counters, NULL);
  run_threads(THREADS, want_all_keys, &h);
  for (int i = 0; i < STORES; i++)
    h.stores[i]->operations->close(h.stores[i]);
  assert_int_equal(h.failures, 0);
  for (int i = 0; i < KEYS; i++)
    assert_int_equal(h.builds[i], 1);
  assert_string_equal(any_name("lease"), "");
  if (kind != S3)
    wait_until(figure("connected_clients:") == 1);
}

/* Each holder fails, but only once all the others have had time to see its lease. */
static void fail_as_holder(int index, void *shared) {
  (void)index;
  crowd *h = shared;
  const hk_key key = sample_key(1);
  hk_lease_wait wait = {0};
  while (hk_remote_await(h->stores[0], &key, &wait))
    continue;
  h->holders += wait.lease != 0;
  if (wait.lease)
    usleep(100000);
  hk_remote_finish(h->stores[0], &key, &wait, &(hk_text){0});
}

static void a_herd_does_not_fail_one_by_one(void **state) {
  enter_with_server(state);
  crowd h = {.stores = {open_store(&counters, NULL)}};
  run_threads(4 * THREADS, fail_as_holder, &h);
  h.stores[0]->operations->close(h.stores[0]);
  assert_in_range(h.holders, 2, 4 * THREADS - 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(a_lease_is_renewed_and_taken_again_if_it_is_lost),
      ON_EACH_SERVER(only_its_owner_renews_or_releases_a_lease),
      ON_EACH_SERVER(a_waiter_gives_up_at_its_deadline),
      ON_EACH_SERVER(a_herd_does_not_fail_one_by_one),
  };
  const struct CMUnitTest races[] = {ON_EACH_SERVER(threads_on_several_stores_build_each_key_once)};
  int failed = cmocka_run_group_tests(races, NULL, NULL);
  spare_the_sanitizers();
  return failed + cmocka_run_group_tests(tests, NULL, NULL);
}
