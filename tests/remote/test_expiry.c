/* When a waiter takes over from a holder that has died. The clock and the server are simulated, so
 * the times are exact. */
#include <inttypes.h>

#include "remote/harness.h"
#include "store/samples.h"

enum { LEASE_MS = 10000, RENEWAL_MS = LEASE_MS / 4, START_MS = 1000000, POLL_MS = 20 };

static struct world {
  int64_t now;
  int64_t taken, dies; /* the holder renews from the first until the second */
  int64_t replaced;    /* when the waiter was granted the lease */
  bool expires;        /* the server removes a lease, as Redis does */
  int polls;
} world;

int64_t __wrap_hk_now_ms(void);
void __wrap_hk_sleep_ms(int64_t length);

int64_t __wrap_hk_now_ms(void) {
  return world.now;
}

void __wrap_hk_sleep_ms(int64_t length) {
  world.now += length > 0 ? length : 0;
}

static int64_t last_renewal(void) {
  int64_t end = world.now < world.dies ? world.now : world.dies;
  return end - (end - world.taken) % RENEWAL_MS;
}

static hk_status read_lease(hk_server_call *call, const hk_key *key, hk_lease_value *out) {
  (void)call, (void)key;
  int64_t written = last_renewal();
  world.polls++;
  *out = (hk_lease_value){0};
  if (!world.expires || world.now < written + LEASE_MS)
    snprintf(out->text, sizeof out->text, "%032d:%" PRId64, 0, written);
  if (!world.expires) {
    out->length_ms = LEASE_MS;
    out->age_ms = 1000 * (world.now / 1000 - written / 1000 - 1);
    snprintf(out->version.text, sizeof out->version.text, "%" PRId64, written);
  }
  return HK_OK;
}

/* The grant fails afterwards, which ends the wait and leaves nothing to renew. */
static hk_status take_lease(hk_server_call *call, hk_lease_terms *terms, bool *out_granted) {
  hk_lease_value present;
  (void)read_lease(call, &terms->key, &present);
  *out_granted = false;
  if (world.expires ? *present.text : strcmp(terms->version.text, present.version.text) != 0)
    return HK_OK;
  world.replaced = world.now;
  return HK_ERROR_IO;
}

static hk_status refuse_write(hk_store *store, const hk_key *key, const void *bytes, size_t size) {
  (void)store, (void)key, (void)bytes, (void)size;
  return HK_ERROR_IO;
}

/* Gives how long it waited. */
static int64_t wait_in(struct world wanted, bool is_read_only) {
  static const hk_server_operations operations = {.take_lease = take_lease,
                                                  .read_lease = read_lease};
  static hk_counters counters;
  const hk_store_operations store = {.write = is_read_only ? NULL : refuse_write};
  hk_remote remote = {.store = {&store, "simulated"},
                      .server = &(hk_server){.operations = &operations},
                      .counters = &counters,
                      .pause = 1,
                      .lease = LEASE_MS,
                      .wait = 300000,
                      .compile_timeout = 600000};
  world = wanted;
  world.now = START_MS;
  const hk_key key = sample_key(1);
  for (hk_lease_wait wait = {0}; hk_remote_await(&remote.store, &key, &wait);)
    continue;
  return world.now - START_MS;
}

static void a_dead_holder_delays_others_no_longer_than_its_lease(void **state) {
  (void)state;
  uint64_t seed = 1;
  for (int round = 0; round < 4000; round++) {
    int64_t taken = START_MS - (int64_t)(next_random(&seed) % 30000);
    int64_t dies = taken + (int64_t)(next_random(&seed) % 90000);
    bool expires = round % 2, is_read_only = round / 2 % 2;
    int64_t waited =
        wait_in((struct world){.taken = taken, .dies = dies, .expires = expires}, is_read_only);
    int64_t renewed = last_renewal(), ended = START_MS + waited;
    assert_true(is_read_only || world.replaced == ended);
    assert_true(ended >= renewed + LEASE_MS * 3 / 4);
    if (renewed >= START_MS)
      assert_true(ended <= renewed + LEASE_MS + (expires ? POLL_MS : 0));
    else
      assert_true(waited <= (renewed + LEASE_MS + 2000 <= START_MS ? 0 : LEASE_MS));
  }
}

static void a_server_that_makes_up_renewals_costs_a_bounded_wait(void **state) {
  (void)state;
  for (int expires = 0; expires < 2; expires++) {
    int64_t waited = wait_in((struct world){.dies = INT64_MAX, .expires = expires}, false);
    assert_in_range(waited, 600000, 600000 + 300000 + 2 * RENEWAL_MS);
    assert_in_range(world.polls, waited / 1300, waited / 700);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_dead_holder_delays_others_no_longer_than_its_lease),
      cmocka_unit_test(a_server_that_makes_up_renewals_costs_a_bounded_wait),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
