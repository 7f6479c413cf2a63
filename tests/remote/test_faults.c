/* Servers that are down, slow, full, restarted or not Redis at all. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "remote/harness.h"
#include "remote/mock.h"
#include "store/samples.h"

#define BRIEF "remote_timeout=0.1"

static void every_kind_of_silence_is_bounded(void **state) {
  enter_with_client(state);
  mock_start(MOCK_NEVER_ACCEPTS, "");
  assert_read_fails(BRIEF, HK_ERROR_IO, "connect within remote_timeout");
  mock_start(MOCK_STALLS, "");
  assert_read_fails(BRIEF, HK_ERROR_IO, "within remote_timeout");
  const char *const long_starts[] = {[REDIS] = "$1000000\r\n",
                                     [REDISS] = "\x16\x03\x03\x3f\xff",
                                     [S3] = "HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n"};
  mock_start(MOCK_DRIPS, long_starts[kind]);
  assert_read_fails(BRIEF, HK_ERROR_IO, "within remote_timeout");
  mock_start(MOCK_DRIPS, kind == REDIS ? "+" : kind == S3 ? "HTTP/1.1 200 " : long_starts[kind]);
  assert_read_fails(BRIEF, HK_ERROR_IO, "within remote_timeout");
  aim_at("nowhere.test", 1);
  assert_read_fails(NULL, HK_ERROR_IO, "cannot look up");
  lookups_hang = true;
  assert_read_fails(BRIEF, HK_ERROR_IO, "lookup of its name");
}

static atomic_int slow_reads; /* 0 unless each read is made slow */

__typeof__(recv) __real_recv, __wrap_recv;

ssize_t __wrap_recv(int fd, void *to, size_t size, int flags) {
  if (slow_reads && ++slow_reads)
    usleep(5000);
  return __real_recv(fd, to, size, flags);
}

/* No read has to wait, because the server sends faster than the client reads. */
static void a_long_reply_ends_at_the_deadline(void **state) {
  enter_with_client(state);
  mock_start(MOCK_FLOODS, "$8000000\r\n");
  slow_reads = 1;
  hk_status status = read_once(BRIEF);
  int reads = atomic_exchange(&slow_reads, 0);
  assert_fails(status, HK_ERROR_IO, "within remote_timeout");
  require(reads < 100); /* the whole reply would take about 500 */
}

static void strange_replies_are_refused(void **state) {
  enter_with_client(state);
  const struct {
    const char *reply;
    hk_status status;
    const char *cause;
  } cases[] = {{"$67108865\r\n", HK_ERROR_LIMIT, "remote_max_bytes"},
               {"$99999999999999999999999\r\n", HK_ERROR_LIMIT, "remote_max_bytes"},
               {"*2000000000\r\n", HK_ERROR_IO, "as Redis does"},
               {"$-2\r\n", HK_ERROR_IO, "as Redis does"},
               {"$-1\r\n*2000000000\r\n", HK_ERROR_IO, "as Redis does"},
               {"\r\n", HK_ERROR_IO, "as Redis does"},
               {"HTTP/1.1 400 Bad Request\r\n\r\n", HK_ERROR_IO, "check the port"},
               {text_of("+%020000d", 0), HK_ERROR_IO, "as Redis does"},
               {text_of("$%020000d", 0), HK_ERROR_IO, "as Redis does"},
               {text_of("$1\r\nx\r\n%0100d", 0), HK_ERROR_IO, "as Redis does"},
               {":x\r\n", HK_ERROR_IO, "malformed"},
               {":1\r\n", HK_ERROR_INVALID, "too short"},
               {"$100\r\nshort", HK_ERROR_IO, "closed"},
               {"-MOVED 1 elsewhere:1\r\n", HK_ERROR_IO, "Cluster is not supported"},
               {"-ERR \x1b[2J\r\n", HK_ERROR_IO, "\\x1b[2J"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    mock_start(MOCK_CLOSES, cases[i].reply);
    assert_read_fails(NULL, cases[i].status, cases[i].cause);
  }
}

static void a_server_that_quotes_the_password_is_not_quoted(void **state) {
  enter_with_client(state);
  const char *const replies[] = {"-ERR unknown command 'AUTH', with args beginning with: 'hunt\r\n",
                                 "-ERR max number of clients reached, hunter2\r\n"};
  for (size_t i = 0; i < LENGTH(replies); i++) {
    mock_start(MOCK_CLOSES, replies[i]);
    server_url = text_of("redis://:hunter2@%s", server_url + strlen("redis://"));
    assert_read_fails(NULL, HK_ERROR_IO, i ? "maxclients" : "refuses the login");
    assert_null(strstr(hk_last_error(), "hunt"));
  }
}

/* On this thread, where the signal is not blocked. */
static void a_close_in_mid_upload_raises_no_signal(void **state) {
  enter_with_client(state);
  require(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
  const hk_key key = sample_key(1);
  hk_text entry = sample_entry(1, 16 << 20, 'x');
  for (int stalls = 0; stalls < 2; stalls++) {
    mock_start(stalls ? MOCK_STALLS : MOCK_CLOSES, "");
    hk_store *store = open_store(NULL, LIST(stalls ? BRIEF : NULL));
    assert_fails(store->operations->write(store, &key, entry.data, entry.size), HK_ERROR_IO,
                 kind == REDIS ? "cannot send" : "");
    store->operations->close(store);
  }
  hk_text_free(&entry);
}

static void trouble_costs_one_try_and_no_lookup(void **state) {
  fixture *f = enter_with_client(state);
  const mock_manner manners[] = {MOCK_REFUSES, MOCK_STALLS, MOCK_CLOSES};
  for (size_t i = 0; i < LENGTH(manners); i++) {
    mock_start(manners[i], "");
    join_afresh(f, LIST(BRIEF));
    hk_error_set(HK_ERROR_FROZEN, "an earlier failure");
    run_value(f, 1);
    run_value(f, 2);
    hk_cache_destroy(f->cache);
    assert_string_equal(hk_last_error(), "an earlier failure");
    assert_notice(f, HK_STAT_REMOTE_ERRORS, server_url);
    assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 1);
    assert_int_equal(count(f, HK_STAT_REMOTE_SKIPS), 3); /* a read and two uploads */
    assert_int_equal(count(f, HK_STAT_DISK_WRITES), 2);
    wait_until(mock_connections >= (manners[i] != MOCK_REFUSES));
    assert_int_equal(mock_connections, manners[i] != MOCK_REFUSES);
  }
}

/* The test ends each pause itself, and reads its length from the store. */
static void pauses_double_up_to_a_limit_and_start_again_after_a_success(void **state) {
  fixture *f = enter_with_server(state);
  server_url = text_of("unix:%s/later.sock", f->directory);
  hk_store *store = open_store(NULL, NULL);
  hk_pause *pause = &hk_remote_of(store)->pause_all;
  const int64_t hour = 3600000, hours[] = {1, 2, 4, 8, 16, 16, 1};
  for (size_t i = 0; i < LENGTH(hours); i++) {
    if (i + 1 == LENGTH(hours)) {
      require(rename(server.socket, "later.sock") == 0);
      assert_ok(try_read(store));
      redis_server_stop(&server);
    }
    assert_fails(try_read(store), HK_ERROR_IO, "cannot connect");
    assert_fails(try_read(store), HK_ERROR_STALE, "remote_pause");
    assert_int_equal((pause->until - hk_now_ms() + hour / 2) / hour, hours[i]);
    pause->until = 0;
  }
  store->operations->close(store);
}

static void any_allocation_may_fail(void **state) {
  enter_with_server(state);
  aim_at("server.test", server_port);
  server_url = text_of("%s/1", server_url);
  const hk_key key = sample_key(1);
  hk_text entry = sample_entry(1, 100, 'x');
  long nth = 0;
  for (bool was_hit = true; was_hit;) {
    hk_store *store = open_store(NULL, NULL);
    fault_begin((fault){.calls = CALL_ALLOCATE, .number = ENOMEM, .nth = ++nth});
    hk_status status = store->operations->write(store, &key, entry.data, entry.size);
    if (!status)
      status = try_read(store);
    was_hit = fault_end();
    assert_int_equal(status, was_hit ? HK_ERROR_NO_MEMORY : HK_OK);
    store->operations->close(store);
  }
  assert_true(nth > 4);
  hk_text_free(&entry);
}

static void a_restarted_server_is_used_again(void **state) {
  fixture *f = enter_with_server(state);
  server_url = text_of("unix:%s", server.socket);
  hk_store *store = open_store(NULL, LIST("remote_pause=0.05"));
  assert_ok(try_read(store));
  redis_server_stop(&server);
  require(redis_server_start(f->directory, &server) == SERVER_STARTED);
  assert_ok(try_read(store));

  redis_server_stop(&server);
  assert_fails(try_read(store), HK_ERROR_IO, "cannot connect");
  require(redis_server_start(f->directory, &server) == SERVER_STARTED);
  wait_until(try_read(store) == HK_OK);
  store->operations->close(store);
}

static void a_full_server_still_serves_hits(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  ask("CONFIG", "SET", "maxmemory", "1");
  join_afresh(f, NULL);
  run_value(f, 2);
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "OOM", "allkeys-lru");
  run_value(f, 3);
  run_value(f, 1);
  assert_int_equal(count(f, HK_STAT_REMOTE_HITS), 1);
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 1);
}

static void fill_server(bool after) {
  if (after)
    ask("CONFIG", "SET", "maxmemory", "1");
}

static void a_refused_upload_releases_its_lease(void **state) {
  fixture *f = enter_with_server(state);
  around_compile = fill_server;
  assert_compiles_afresh(f, 1, NULL);
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "upload", "OOM");
  assert_int_equal(count_values(), 0);
}

static void a_server_with_no_room_for_clients_says_so(void **state) {
  enter_with_server(state);
  ask("CONFIG", "SET", "maxclients", "1");
  assert_read_fails(NULL, HK_ERROR_IO, "maxclients");
}

static void freeze_server(bool after) {
  if (after)
    kill(server_pid(), SIGSTOP);
}

static void a_frozen_server_costs_one_timeout_and_is_used_again(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(NULL, NULL);
  hk_remote *remote = hk_remote_of(store);
  assert_ok(try_read(store));
  freeze_server(true);
  remote->timeout = 100;
  hk_status status;
  for (int i = 0; !(status = try_read(store)) && i < 1000; i++)
    continue; /* the signal may be on its way */
  kill(server_pid(), SIGCONT);
  assert_fails(status, HK_ERROR_IO, "within remote_timeout");
  assert_fails(try_read(store), HK_ERROR_STALE, "remote_pause");
  remote->timeout = PATIENCE_MS;
  remote->pause_all.until = 0;
  assert_ok(try_read(store));
  store->operations->close(store);
}

/* The entry is larger than a socket's buffers, and the lookup returns while it is stuck there. */
static void the_server_is_killed_in_mid_upload(void **state) {
  fixture *f = enter_with_server(state);
  server_url = text_of("unix:%s", server.socket);
  join(f, LIST("remote_timeout=3600"));
  around_compile = freeze_server;
  check_disk_run(
      f, &(disk_run){.text = "char big[4 << 20] = {7};\n#define VALUE *big\n" VALUE_TEXT}, 7);
  around_compile = NULL;
  usleep(50000); /* so that it is likely to be under way */
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 0);
  redis_server_stop(&server);
  wait_until(count(f, HK_STAT_REMOTE_ERRORS));
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "upload");
  run_value(f, 1);
  assert_int_equal(count(f, HK_STAT_REMOTE_WRITES), 0);
}

static void the_queue_and_its_flush_are_bounded(void **state) {
  enter_with_client(state);
  static hk_counters all[S3 + 1];
  hk_counters *counters = &all[kind];
  mock_start(MOCK_STALLS, "");
  hk_store *store = open_store(counters, LIST("remote_timeout=3600", "remote_flush=0.1"));
  for (uint64_t i = 0; i < 1030; i++) {
    const hk_key key = sample_key(i);
    hk_text entry = sample_entry(i, 1, 'x');
    hk_remote_finish(store, &key, &(hk_lease_wait){0}, &entry);
  }
  assert_int_equal(hk_counters_read(counters, HK_STAT_REMOTE_ERRORS), 6);
  int64_t began = hk_now_ms();
  store->operations->close(store);
  assert_true(hk_now_ms() - began < PATIENCE_MS);
  assert_int_equal(hk_counters_read(counters, HK_STAT_REMOTE_SKIPS), 1023);
  mock_stop();
  wait_until(hk_counters_read(counters, HK_STAT_REMOTE_ERRORS) == 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(every_kind_of_silence_is_bounded),
      REMOTE_TEST(a_long_reply_ends_at_the_deadline),
      REMOTE_TEST(strange_replies_are_refused),
      REMOTE_TEST(a_server_that_quotes_the_password_is_not_quoted),
      ON_EACH_SERVER(a_close_in_mid_upload_raises_no_signal),
      ON_EACH_SERVER(trouble_costs_one_try_and_no_lookup),
      REMOTE_TEST(pauses_double_up_to_a_limit_and_start_again_after_a_success),
      ON_EACH_SERVER(any_allocation_may_fail),
      REMOTE_TEST(a_restarted_server_is_used_again),
      ON_EACH_SERVER(a_frozen_server_costs_one_timeout_and_is_used_again),
      REMOTE_TEST(a_full_server_still_serves_hits),
      REMOTE_TEST(a_refused_upload_releases_its_lease),
      REMOTE_TEST(a_server_with_no_room_for_clients_says_so),
      REMOTE_TEST(the_server_is_killed_in_mid_upload),
      ON_EACH_SERVER(the_queue_and_its_flush_are_bounded),
  };
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
  spare_the_sanitizers();
#endif
#endif
  return cmocka_run_group_tests(tests, NULL, NULL);
}
