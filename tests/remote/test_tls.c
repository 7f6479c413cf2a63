/* Which certificates are believed, and what TLS does to fork and exit. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "remote/harness.h"
#include "remote/mock.h"
#include "store/samples.h"

static void assert_is_a_miss(fixture *f, const char *cause, const char *advice) {
  assert_compiles_afresh(f, 1, NULL);
  assert_notice(f, HK_STAT_REMOTE_ERRORS, cause, advice);
  assert_int_equal(count(f, HK_STAT_REMOTE_WRITES), 0);
}

static void a_wrong_certificate_is_a_miss(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  aim_at("server.test", server_port);
  assert_downloads(f, 1, NULL);
  aim_at("another-server.test", server_port);
  assert_is_a_miss(f, "certificate is not trusted", "as the certificate does");

  aim_at("127.0.0.1", server_port);
  require(certificates_make("."));
  server_ca = "ca.crt";
  assert_is_a_miss(f, "certificate is not trusted", "remote_ca");
}

static void the_systems_authorities_count_unless_there_is_remote_ca(void **state) {
  enter_with_server(state);
  assert_read_fails("remote_ca=", HK_ERROR_IO, "certificate is not trusted", "remote_ca");
  set_variable("SSL_CERT_FILE", server_ca);
  assert_ok(read_once("remote_ca="));
  require(certificates_make("."));
  assert_read_fails("remote_ca=ca.crt", HK_ERROR_IO, "certificate is not trusted");
}

static void an_expired_or_foreign_certificate_is_refused(void **state) {
  enter_with_server(state);
  static const char *const cases[][3] = {{"-1", "IP:127.0.0.1", "renew it"},
                                         {"1", "IP:127.0.0.2", "as the certificate does"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    put("names", text_of("subjectAltName=%s\n", cases[i][1]));
    run_shell(text_of("cp '%s' . && openssl req -new -subj /CN=server -key private.key | "
                      "openssl x509 -req -CA '%s' -CAkey '%s' -days %s -extfile names -out bad.crt",
                      certificates("private.key"), server_ca, certificates("ca.key"), cases[i][0]));
    aim_at("127.0.0.1", redis_server_add_tls(&server, ".", "bad.crt"));
    assert_read_fails(NULL, HK_ERROR_IO, "certificate is not trusted", cases[i][2]);
  }
}

static void the_authority_is_read_as_people_save_it(void **state) {
  enter_with_server(state);
  require(certificates_make("."));
  const char *const edits[] = {
      "sed 's/$/\\r/'",  "sed '1s/^/\\xef\\xbb\\xbf/'",
      "iconv -t UTF-16", "sed 's/^/    /'",
      "tr '\\n' ' '",    "{ head -c -1 ca.crt; printf '\\357\\273\\277'; cat; echo notes; }"};
  for (size_t i = 0; i < LENGTH(edits); i++) {
    run_shell(text_of("%s <'%s' >saved", edits[i], server_ca));
    assert_ok(read_once("remote_ca=saved"));
  }
}

static void a_bad_remote_ca_is_named(void **state) {
  enter_with_server(state);
  run_shell(text_of("openssl x509 -in '%s' -outform der -out binary && sed 3d '%s' >cut", server_ca,
                    server_ca));
  static const char *const cases[][2] = {
      {"none", "No such file"}, {".", "directory"}, {"binary", "PEM"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    hk_cache *cache;
    assert_fails(hk_cache_create(LIST(text_of("remote=%s", server_url), "remote_trust=1",
                                      text_of("remote_ca=%s", cases[i][0])),
                                 &cache),
                 HK_ERROR_INVALID, "remote_ca", cases[i][1]);
  }
  assert_read_fails("remote_ca=cut", HK_ERROR_IO, "remote_ca is damaged");
}

static void the_wrong_scheme_is_named(void **state) {
  enter_with_server(state);
  if (kind == S3) {
    set_variable("AWS_ENDPOINT_URL", text_of("http://127.0.0.1:%d", server_port));
    assert_read_fails(NULL, HK_ERROR_IO, "scheme");
  } else {
    server_url = text_of("redis://127.0.0.1:%d", server_port);
    assert_read_fails(NULL, HK_ERROR_IO, "write rediss://");
    aim_at("127.0.0.1", server_port);
    ask("CONFIG", "SET", "tls-ca-cert-file", server_ca, "tls-auth-clients", "yes");
    assert_int_equal(read_once(NULL), HK_ERROR_IO);
  }
  mock_start(MOCK_STALLS, "-ERR no such command\r\n");
  assert_read_fails(NULL, HK_ERROR_IO, "TLS fails", "port");
}

static void large_values_arrive_whole(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(NULL, NULL);
  const hk_key key = sample_key(1);
  hk_text entry = sample_entry(1, 3 << 20, 'x'), back = {0};
  bool found;
  assert_ok(store->operations->write(store, &key, entry.data, entry.size));
  assert_ok(store->operations->read(store, &key, &back, &found));
  require(found && back.size == entry.size && memcmp(back.data, entry.data, back.size) == 0);
  store->operations->close(store);
  hk_text_free(&entry);
  hk_text_free(&back);
}

static atomic_bool checks_are_slow;
static atomic_int checks, checks_in_progress, overlapping_checks, failed_reads;

/* libssl finds this function before libcrypto's, which checks the server's certificate. */
__attribute__((visibility("default"))) int X509_verify_cert(void *context) {
  void *library = dlopen("libcrypto.so.3", RTLD_NOW);
  int (*check)(void *);
  *(void **)&check = dlsym(library, "X509_verify_cert");
  checks++;
  overlapping_checks += checks_in_progress++ > 0;
  if (checks_are_slow)
    usleep(30000);
  int verdict = check(context);
  checks_in_progress--;
  dlclose(library);
  return verdict;
}

static void read_in_thread(int index, void *store) {
  (void)index;
  failed_reads += try_read(store) != HK_OK;
}

/* OpenSSL writes to a store's authorities while it checks a certificate against them. */
static void a_store_checks_one_certificate_at_a_time(void **state) {
  enter_with_server(state);
  hk_store *store = open_store(NULL, NULL);
  checks = overlapping_checks = 0;
  checks_are_slow = true;
  run_threads(4, read_in_thread, store);
  checks_are_slow = false;
  store->operations->close(store);
  assert_int_equal(failed_reads, 0);
  assert_in_range(checks, 1, 4);
  assert_int_equal(overlapping_checks, 0);
}

static atomic_bool stops;

static void *keep_reading(void *store) {
  bool is_right = true;
  while (!stops)
    is_right &= try_read(store) == HK_OK;
  return is_right ? store : NULL;
}

/* The child would hang on a lock of OpenSSL, or garble the parent's session. */
static void a_fork_during_requests_harms_neither_side(void **state) {
  enter_with_server(state);
  if (test_is_sanitized())
    skip(); /* their allocators may be locked in the child of a threaded program */
  hk_store *store = open_store(NULL, NULL);
  pthread_t thread;
  stops = false;
  require(pthread_create(&thread, NULL, keep_reading, store) == 0);
  int failures = 0;
  for (int i = 0; i < 20; i++) {
    pid_t child = fork_child();
    if (!child) {
      alarm(PATIENCE_MS / 1000);
      _exit(try_read(store));
    }
    failures += status_of(child) != 0;
  }
  stops = true;
  void *result;
  require(pthread_join(thread, &result) == 0 && result);
  assert_int_equal(failures, 0);
  store->operations->close(store);
}

static hk_store *late_store;

static void use_store_late(void) {
  if (try_read(late_store) != HK_ERROR_STALE)
    _exit(EXIT_FAILURE);
  late_store->operations->close(late_store);
}

/* A program that starts OpenSSL itself has it torn down by an exit handler. This runs first, so
 * that each kind's library is loaded only in the child. */
static void uploads_land_before_the_programs_openssl_ends(void **state) {
  start_server(enter(state));
  pid_t child = fork_child();
  if (!child) {
    static hk_counters counters;
    void *library = dlopen("libssl.so.3", RTLD_NOW);
    int (*start)(uint64_t, void *) = NULL;
    if (library)
      *(void **)&start = dlsym(library, "OPENSSL_init_ssl");
    if (!start || atexit(use_store_late) != 0 || !start(0, NULL) || !has_client())
      _exit(77);
    late_store = open_store(&counters, NULL);
    for (uint64_t i = 0; i < 8; i++) {
      const hk_key key = sample_key(i);
      hk_text entry = sample_entry(i, 1000, 'x');
      hk_remote_finish(late_store, &key, &(hk_lease_wait){0}, &entry);
    }
    exit(EXIT_SUCCESS);
  }
  int status = status_of(child);
  if (status == 77)
    skip();
  assert_int_equal(status, 0);
  assert_int_equal(count_values(), 8);
}

static hk_store *unconnected_store;

/* This runs after the library's exit handler, and before the leak check. */
__attribute__((destructor)) static void close_unconnected_store(void) {
  if (unconnected_store)
    unconnected_store->operations->close(unconnected_store);
  unconnected_store = NULL;
}

/* The failed handshake leaves TLS set up, with no connection that refers to it. */
static void a_store_that_is_closed_during_the_exit_leaks_nothing(void **state) {
  enter_with_client(state);
  if (!dlsym(RTLD_DEFAULT, "__lsan_do_leak_check"))
    skip();
  mock_start(MOCK_STALLS, "-ERR no such command\r\n");
  pid_t child = fork_child();
  if (!child) {
    unconnected_store = open_store(NULL, NULL);
    exit(try_read(unconnected_store) != HK_ERROR_IO);
  }
  assert_int_equal(status_of(child), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_TLS_SERVERS(uploads_land_before_the_programs_openssl_ends),
      ON_TLS_SERVERS(a_wrong_certificate_is_a_miss),
      ON_TLS_SERVERS(the_systems_authorities_count_unless_there_is_remote_ca),
      ON_SERVER(an_expired_or_foreign_certificate_is_refused, rediss),
      ON_TLS_SERVERS(the_authority_is_read_as_people_save_it),
      ON_TLS_SERVERS(a_bad_remote_ca_is_named),
      ON_TLS_SERVERS(the_wrong_scheme_is_named),
      ON_SERVER(a_store_that_is_closed_during_the_exit_leaks_nothing, rediss),
      ON_EACH_SERVER(large_values_arrive_whole),
      ON_SERVER(a_store_checks_one_certificate_at_a_time, rediss),
      ON_EACH_SERVER(a_fork_during_requests_harms_neither_side),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
