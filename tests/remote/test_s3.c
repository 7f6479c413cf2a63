/* What only a bucket does: against MinIO, and against a mock that gives S3's documented replies. */
#include <stdlib.h>
#include <unistd.h>

#include "remote/harness.h"
#include "remote/mock.h"
#include "store/s3/s3.h"
#include "store/samples.h"

#define ERROR(code) "\n\n<?xml version=\"1.0\"?><Error><Code>" code "</Code></Error>"
#define MISSING "404 Not Found" ERROR("NoSuchKey")
#define SLOW_DOWN "503 Slow Down" ERROR("SlowDown")
#define PAGE(text) "200 OK\n\n<ListBucketResult xmlns=\"x\">" text "</ListBucketResult>"
#define TOKEN "0123456789abcdef0123456789abcdef"

static hk_counters counters;

static void assert_sent(int index, const char *words) {
  if (!strstr(mock_request(index), words))
    test_stop(__FILE__, __LINE__, "request %d lacks '%s': %s", index, words, mock_request(index));
}

static void drop_credentials(void) {
  set_variable("AWS_ACCESS_KEY_ID", NULL);
  set_variable("AWS_SECRET_ACCESS_KEY", NULL);
}

static hk_status count_key(void *user, const hk_key *key) {
  const hk_key first = sample_key(1), second = sample_key(2);
  *(int *)user += !hk_key_compare(key, &first) ? 1 : !hk_key_compare(key, &second) ? 10 : 100;
  return HK_OK;
}

/* ---- MinIO ---- */

static void any_prefix_works_by_path_and_by_virtual_host(void **state) {
  enter_with_server(state);
  aim_at("server.test", server_port);
  const char *url = text_of("%s/a b+c&d=%%41<'\xc3\xa9'>", server_url);
  for (int i = 1; i <= 2; i++) {
    server_url = text_of("%s?addressing=%s", url, i == 1 ? "path" : "virtual");
    hk_store *store = open_store(NULL, NULL);
    const hk_key key = sample_key((uint64_t)i);
    int all = 0, own = 0;
    assert_ok(store->operations->write(store, &key, "x", 1));
    assert_ok(store->operations->list(store, NULL, count_key, &all));
    assert_ok(store->operations->list(store, &key.request, count_key, &own));
    assert_int_equal(all, i == 1 ? 1 : 11);
    assert_true(own >= (i == 1 ? 1 : 10) && own <= all);
    store->operations->close(store);
  }
}

static void a_listing_of_more_than_one_page_is_whole(void **state) {
  enter_with_server(state);
  if (test_is_sanitized())
    skip(); /* it is slow, and the mock's pages take the same path */
  hk_store *store = open_store(NULL, NULL);
  for (uint64_t i = 1; i <= 1001; i++) {
    hk_key key = sample_key(1);
    memcpy(key.variant.bytes, &i, sizeof i);
    assert_ok(store->operations->write(store, &key, "x", 1));
  }
  int sum = 0;
  assert_ok(store->operations->list(store, NULL, count_key, &sum));
  assert_int_equal(sum, 100 * 1001);
  store->operations->close(store);
}

static time_t clock_error;

__typeof__(time) __real_time, __wrap_time;

time_t __wrap_time(time_t *out) {
  time_t now = __real_time(NULL) + clock_error;
  return out ? *out = now : now;
}

static void a_wrong_clock_is_made_up_for(void **state) {
  enter_with_server(state);
  for (time_t error = -3600; error <= 3600; error += 7200) {
    hk_store *store = open_store(NULL, NULL);
    clock_error = error;
    hk_status status = try_read(store);
    clock_error = 0;
    assert_ok(status);
    assert_in_range(hk_s3_of(hk_remote_of(store)->server)->session.skew + error + 60, 0, 120);
    store->operations->close(store);
  }
}

static void bad_credentials_and_buckets_are_named(void **state) {
  enter_with_server(state);
  static const char *const cases[][2] = {{"AWS_ACCESS_KEY_ID", "InvalidAccessKeyId"},
                                         {"AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"},
                                         {"AWS_SESSION_TOKEN", "InvalidToken"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    set_variable(cases[i][0], "hunter3");
    assert_read_fails(NULL, HK_ERROR_IO, cases[i][0], cases[i][1]);
    assert_null(strstr(hk_last_error(), "hunter"));
    forget_aws();
    aim_at("127.0.0.1", server_port);
  }
  server_url = "s3://absent";
  assert_read_fails(NULL, HK_ERROR_IO, "no such bucket");
}

static void a_public_bucket_is_read_and_never_written(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  drop_credentials();
  assert_compiles_afresh(f, 1, NULL);
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "private", "AWS_ACCESS_KEY_ID");

  /* Anybody may write too, so that an upload would show. Nobody may list. */
  put("policy", text_of("{\"Version\":\"2012-10-17\",\"Statement\":[{\"Effect\":\"Allow\","
                        "\"Principal\":\"*\",\"Action\":[\"s3:GetObject\",\"s3:PutObject\"],"
                        "\"Resource\":\"arn:aws:s3:::%s/*\"}]}",
                        server_url + strlen("s3://")));
  ask_minio("?policy=", "-X PUT --data-binary @policy");
  join_afresh(f, NULL);
  run_value(f, 2);
  run_value(f, 1);
  hk_cache_destroy(f->cache);
  assert_int_equal(count(f, HK_STAT_REMOTE_HITS), 1);
  assert_int_equal(count(f, HK_STAT_REMOTE_SKIPS), 0);
  assert_int_equal(count_values(), 1);
}

static void rubbish_under_a_leases_name_is_replaced(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  const char *name = lease_name_for(any_name("entry"));
  remove_values();
  set_value(name, "", 0);
  assert_compiles_afresh(f, 1, LIST("remote_lease=0.2"));
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 0);
  assert_string_equal(any_name("lease"), "");
}

/* ---- Errors ---- */

static void errors_are_named_and_not_repeated(void **state) {
  enter_with_client(state);
  set_variable("AWS_SESSION_TOKEN", "hunter3token");
  const char *const cases[][2] = {
      {"403 Forbidden" ERROR("AccessDenied"), "s3:ListBucket"},
      {"400 Bad Request" ERROR("ExpiredToken"), "expired"},
      {"403 Forbidden" ERROR("InvalidObjectState"), "archived"},
      {"301 Moved" ERROR("PermanentRedirect"), "AWS_REGION"},
      {"307 Moved\nLocation: http://nowhere.test/" MINIO_BUCKET "/", "not followed"},
      {"400 Bad Request" ERROR("SomethingNew"), "SomethingNew"},
      {"400 Bad Request" ERROR("hunter3token"), "400:"},
      {"400 Bad Request" ERROR("hunter2/hunter2+"), "400:"},
      {"400 Bad Request" ERROR("\x1b[2J"), "400:"},
      {"418 Teapot\n\n<html>", "as S3 does"},
      {"400 Bad Request\nContent-Length: 100000", "at great length"},
      {text_of("200 OK\nA: %040000d\nB: %040000d", 0, 0), "headers do not end"},
      {"200 OK\nContent-Length: 100\n\nshort", "request fails"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    mock_start_http(LIST(cases[i][0]));
    assert_read_fails(NULL, HK_ERROR_IO, cases[i][1]);
    assert_null(strstr(hk_last_error(), "hunter"));
    assert_int_equal(mock_connections, 1);
  }
  assert_sent(0, "x-amz-security-token: hunter3token\r\n");
  assert_sent(0, "x-amz-date;x-amz-security-token, Signature=");
  mock_start(MOCK_CLOSES, "-ERR unknown command\r\n");
  assert_read_fails(NULL, HK_ERROR_IO, "check the port");
  mock_start_http(LIST(text_of("200 OK\n\n%02000d", 0)));
  assert_read_fails("remote_max_bytes=1K", HK_ERROR_LIMIT, "remote_max_bytes");
  mock_start_http(LIST("200 OK\n\n<html>Please sign in to use this network.</html>"));
  assert_read_fails(NULL, HK_ERROR_INVALID, "tag is wrong");
}

static void throttling_is_retried_a_few_times(void **state) {
  enter_with_client(state);
  mock_start_http(LIST("500 Internal" ERROR("InternalError"), "400 Bad" ERROR("RequestTimeout"),
                       "429 Too Many", MISSING));
  assert_ok(read_once(NULL));
  assert_int_equal(mock_connections, 4);
  mock_start_http(LIST(SLOW_DOWN));
  assert_read_fails(NULL, HK_ERROR_IO, "503 SlowDown", "rate");
  assert_int_equal(mock_connections, 4);
  /* A correction after the last retry gives no more retries. */
  mock_start_http(LIST(SLOW_DOWN, SLOW_DOWN, SLOW_DOWN,
                       "400 Bad\nx-amz-bucket-region: eu-west-3" ERROR("RequestTimeout"),
                       SLOW_DOWN));
  assert_read_fails(NULL, HK_ERROR_IO, "503 SlowDown", "rate");
  assert_int_equal(mock_connections, 5);
}

static void a_refused_upload_pauses_only_writes(void **state) {
  enter_with_client(state);
  mock_start_http(LIST("403 Forbidden" ERROR("AccessDenied"), MISSING));
  hk_store *store = open_store(NULL, NULL);
  const hk_key key = sample_key(1);
  assert_fails(store->operations->write(store, &key, "x", 1), HK_ERROR_IO, "s3:PutObject");
  assert_fails(store->operations->write(store, &key, "x", 1), HK_ERROR_STALE, "remote_pause");
  assert_ok(try_read(store));
  store->operations->close(store);
}

/* The first read is corrected, and the second shows what the store has kept. */
static void read_twice(const char *correction) {
  mock_start_http(LIST(correction, MISSING));
  aim_at("server.test", mock_port);
  hk_store *store = open_store(NULL, NULL);
  assert_ok(try_read(store));
  assert_ok(try_read(store));
  store->operations->close(store);
  assert_int_equal(mock_connections, 3);
}

static void the_region_the_clock_and_redirects_are_followed(void **state) {
  enter_with_client(state);
  read_twice("301 Moved\nx-amz-bucket-region: eu-west-1" ERROR("PermanentRedirect"));
  assert_sent(0, "/us-east-1/s3/");
  assert_sent(2, "/eu-west-1/s3/");
  read_twice(
      "400 Bad\n\n<Error><Code>AuthorizationHeaderMalformed</Code><Region>r2</Region></Error>");
  assert_sent(2, "/r2/s3/");
  read_twice("403 Forbidden\nDate: Sat, 03 Feb 2001 04:00:00 GMT" ERROR("RequestTimeTooSkewed"));
  assert_sent(2, "x-amz-date: 20010203T04");
  read_twice("307 Moved\nLocation: http://new.server.test:PORT/" MINIO_BUCKET
             "/x" ERROR("TemporaryRedirect"));
  assert_sent(1, "Host: new.server.test:");
  assert_sent(2, "Host: server.test:");

  const char *to_a = "301 Moved\nx-amz-bucket-region: a",
             *to_b = "301 Moved\nx-amz-bucket-region: b";
  mock_start_http(LIST(to_a, to_b, to_a, to_b, to_a, to_b));
  assert_read_fails(NULL, HK_ERROR_IO, "301");
  assert_int_equal(mock_connections, 5);
}

static void expired_credentials_are_read_again_from_their_file(void **state) {
  enter_with_client(state);
  mock_start_http(LIST("400 Bad Request" ERROR("ExpiredToken"), MISSING));
  drop_credentials();
  set_variable("AWS_SHARED_CREDENTIALS_FILE", "link");
  put("old", "[default]\naws_access_key_id=old\naws_secret_access_key=x\n");
  assert_int_equal(symlink("old", "link"), 0);
  hk_store *store = open_store(NULL, NULL);
  put("new", "[default]\naws_access_key_id=new\naws_secret_access_key=y\n");
  assert_int_equal(unlink("link") || symlink("new", "link"), 0);
  assert_ok(try_read(store));
  store->operations->close(store);
  assert_sent(0, "Credential=old/");
  assert_sent(1, "Credential=new/");
}

static void an_anonymous_readers_denials_are_misses(void **state) {
  enter_with_client(state);
  mock_start_http(LIST("403 Forbidden" ERROR("AccessDenied")));
  drop_credentials();
  hk_store *store = open_store(NULL, NULL);
  assert_fails(try_read(store), HK_ERROR_IO, "no credentials");
  assert_ok(try_read(store));
  store->operations->close(store);
  assert_null(strcasestr(mock_request(0), "authorization"));
}

static void a_proxy_is_used_except_for_loopback(void **state) {
  enter_with_client(state);
  mock_start_http(LIST(MISSING));
  set_variable("http_proxy", text_of("http://127.0.0.1:%d", mock_port));
  assert_ok(read_once(NULL));
  assert_sent(0, "GET /" MINIO_BUCKET);
  aim_at("behind.test", 9000);
  assert_ok(read_once(NULL));
  assert_sent(1, "GET http://behind.test:9000/" MINIO_BUCKET);
  aim_at("bucket.LocalHost.", mock_port);
  assert_ok(read_once(NULL));
  assert_sent(2, "GET /" MINIO_BUCKET);
  aim_at("notlocalhost", 9000);
  assert_ok(read_once(NULL));
  assert_sent(3, "GET http://notlocalhost:9000/" MINIO_BUCKET);

  const char *unusable[] = {"socks9://me:hunter2@127.0.0.1:1", "http://me:hunter2@127.0.0.1:port"};
  for (size_t i = 0; i < HK_LENGTH(unusable); i++) {
    set_variable("http_proxy", unusable[i]);
    assert_read_fails(NULL, HK_ERROR_IO, "http_proxy");
    assert_null(strstr(hk_last_error(), "hunter"));
  }
}

/* ---- Listings ---- */

static const char *listed(uint64_t number) {
  const hk_key key = sample_key(number);
  return text_of("<Contents><Key>p/hkcache-1/entry/%s-%s</Key></Contents>",
                 hk_digest_hex(&key.request).hex, hk_digest_hex(&key.variant).hex);
}

static hk_status list_all(int *out) {
  hk_store *store = open_store(NULL, NULL);
  *out = 0;
  hk_status status = store->operations->list(store, NULL, count_key, out);
  store->operations->close(store);
  return status;
}

#define MORE(token)                                                                                \
  "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"

static void listings_follow_their_pages_and_end(void **state) {
  enter_with_client(state);
  int sum;
  mock_start_http(
      LIST(text_of(PAGE(MORE("1/+=&amp;&#x41;") "%s<Key>p/hkcache-1/entry/x</Key>"), listed(1)),
           PAGE(MORE("2")), text_of(PAGE("%s<IsTruncated>false</IsTruncated>"), listed(2))));
  assert_ok(list_all(&sum));
  assert_int_equal(sum, 11);
  assert_sent(0, "GET /" MINIO_BUCKET "?list-type=2&prefix=p%2Fhkcache-1%2Fentry%2F ");
  assert_sent(1, "?continuation-token=1%2F%2B%3D%26A&list-type=2&");
  const char *const flawed[] = {PAGE(MORE("same")), PAGE("<IsTruncated>true</IsTruncated>"),
                                "200 OK\n\n<ListBucketResult><Key>", "200 OK\n\n<html></html>"};
  for (size_t i = 0; i < LENGTH(flawed); i++) {
    mock_start_http(LIST(flawed[i]));
    assert_fails(list_all(&sum), HK_ERROR_IO, "its list of objects");
  }
}

/* ---- Leases ---- */

typedef enum step { TAKE, RENEW, RELEASE } step;

/* Gives whether the lease was granted. */
static bool do_step(step what, const char *const *replies, int requests) {
  mock_start_http(replies);
  hk_store *store = open_store(NULL, NULL);
  hk_server_call call = {hk_remote_of(store)->server, .deadline = hk_now_ms() + PATIENCE_MS};
  const hk_server_operations *s3 = call.server->operations;
  hk_lease_terms terms = {.token = TOKEN, .length_ms = 10000};
  if (what != TAKE)
    terms.version = (hk_etag){"\"1\""};
  bool granted = false;
  assert_ok(what == TAKE    ? s3->take_lease(&call, &terms, &granted)
            : what == RENEW ? s3->renew_lease(&call, &terms)
                            : s3->release_lease(&call, &terms));
  store->operations->close(store);
  assert_int_equal(mock_connections, requests);
  return granted;
}

#define OURS "200 OK\nETag: \"2\"\n\n" TOKEN ":1:10000"
#define THEIRS "200 OK\nETag: \"3\"\n\nffffffffffffffffffffffffffffffff:1:10000"
#define FAILED "412 Failed" ERROR("PreconditionFailed")
#define UNKNOWN "501 Not Implemented" ERROR("NotImplemented")

static void leases_use_conditions_where_there_are_any(void **state) {
  enter_with_client(state);
  assert_false(do_step(TAKE, LIST("409 Conflict" ERROR("ConditionalRequestConflict"), FAILED), 2));
  assert_sent(1, "If-None-Match: *");
  assert_true(do_step(TAKE, LIST(UNKNOWN, MISSING, "200 OK"), 3));
  assert_null(strstr(mock_request(2), "If-"));
  assert_false(do_step(TAKE, LIST(UNKNOWN, THEIRS), 2));

  do_step(RENEW, LIST(FAILED, OURS, "200 OK"), 3);
  assert_sent(0, "If-Match: \"1\"");
  assert_sent(2, "If-Match: \"2\"");
  do_step(RENEW, LIST(MISSING, MISSING, "200 OK"), 3);
  assert_sent(2, "If-None-Match: *");
  do_step(RENEW, LIST(FAILED, THEIRS), 2);

  do_step(RELEASE, LIST(THEIRS), 1);
  do_step(RELEASE, LIST(OURS, UNKNOWN, "204 No Content"), 3);
  assert_sent(1, "If-Match: \"2\"");
  assert_sent(2, "DELETE ");
}

static void an_old_lease_is_taken_over_without_a_wait(void **state) {
  enter_with_client(state);
  mock_start_http(LIST(FAILED,
                       "200 OK\nETag: \"3\"\nDate: Sat, 03 Feb 2001 04:00:11 GMT\n"
                       "Last-Modified: Sat, 03 Feb 2001 04:00:00 GMT\n\n" TOKEN ":1:10000",
                       "200 OK", MISSING));
  hk_store *store = open_store(&counters, NULL);
  const hk_key key = sample_key(1);
  hk_lease_wait wait = {0};
  while (hk_remote_await(store, &key, &wait))
    continue;
  assert_true(wait.lease && !wait.has_waited);
  assert_sent(2, "If-Match: \"3\"");
  hk_remote_finish(store, &key, &wait, &(hk_text){0});
  store->operations->close(store);
}

static void doctors_trial_finds_a_store_that_ignores_conditions(void **state) {
  enter_with_client(state);
  mock_start_http(LIST("200 OK"));
  hk_store *store = open_store(NULL, NULL);
  bool is_exclusive;
  assert_ok(hk_remote_try_lease(store, &is_exclusive));
  assert_false(is_exclusive);
  store->operations->close(store);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      S3_TEST(any_prefix_works_by_path_and_by_virtual_host),
      S3_TEST(a_listing_of_more_than_one_page_is_whole),
      S3_TEST(a_wrong_clock_is_made_up_for),
      S3_TEST(bad_credentials_and_buckets_are_named),
      S3_TEST(a_public_bucket_is_read_and_never_written),
      S3_TEST(rubbish_under_a_leases_name_is_replaced),
      S3_TEST(errors_are_named_and_not_repeated),
      S3_TEST(throttling_is_retried_a_few_times),
      S3_TEST(a_refused_upload_pauses_only_writes),
      S3_TEST(the_region_the_clock_and_redirects_are_followed),
      S3_TEST(expired_credentials_are_read_again_from_their_file),
      S3_TEST(an_anonymous_readers_denials_are_misses),
      S3_TEST(a_proxy_is_used_except_for_loopback),
      S3_TEST(listings_follow_their_pages_and_end),
      S3_TEST(leases_use_conditions_where_there_are_any),
      S3_TEST(an_old_lease_is_taken_over_without_a_wait),
      S3_TEST(doctors_trial_finds_a_store_that_ignores_conditions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
