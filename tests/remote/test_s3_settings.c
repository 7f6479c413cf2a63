/* A bucket's URL, credentials and signatures, as strings. Nothing here connects. */
#include <stdlib.h>

#include "remote/harness.h"
#include "store/s3/s3.h"

static hk_s3_profile profile;
static hk_s3_location location;
static hk_s3_route route;

static hk_status locate(const char *url, const char *endpoint, const char *region) {
  set_variable("AWS_ENDPOINT_URL", endpoint);
  set_variable("AWS_REGION", region);
  hk_status status = hk_s3_profile_read(&profile);
  return status ? status : hk_s3_locate(url, &profile, &location, &route);
}

static const char *place(void) {
  return text_of("%s://%s%s/%s", route.is_tls ? "https" : "http", hk_s3_host_of(&route).text,
                 location.root, location.prefix);
}

static void urls_lead_to_a_host_and_a_path(void **state) {
  (void)state;
  static const char *const cases[][4] = {
      {"s3://abc", NULL, NULL, "https://abc.s3.us-east-1.amazonaws.com/hkcache-1/"},
      {"S3://abc//x y//z/", "", "eu-west-1",
       "https://abc.s3.eu-west-1.amazonaws.com/x y/z/hkcache-1/"},
      {"s3://a.b/x", NULL, "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/a.b/x/hkcache-1/"},
      {"s3://abc?addressing=path", NULL, NULL, "https://s3.us-east-1.amazonaws.com/abc/hkcache-1/"},
      {"s3://abc/x", "http://h:9000/", NULL, "http://h:9000/abc/x/hkcache-1/"},
      {"s3://abc", "https://[::1]:443/s3/\n", "auto", "https://[::1]/s3/abc/hkcache-1/"},
      {"s3://abc/x?addressing=virtual", "https://h.test", NULL, "https://abc.h.test/x/hkcache-1/"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    assert_ok(locate(cases[i][0], cases[i][1], cases[i][2]));
    assert_string_equal(place(), cases[i][3]);
  }
  assert_string_equal(location.name, "s3://abc/x");
}

static void mistakes_are_named_without_secrets(void **state) {
  (void)state;
  const char *const cases[][4] = {
      {"s3:abc", NULL, NULL, "s3://BUCKET"},
      {"s3://", NULL, NULL, "bucket's name"},
      {"s3://host:9000/abc", NULL, NULL, "AWS_ENDPOINT_URL"},
      {"s3://id:hunter2/x@abc", NULL, NULL, "AWS_SECRET_ACCESS_KEY"},
      {"s3://abc/x/../y", NULL, NULL, "'..'"},
      {"s3://abc/x\r", NULL, NULL, "line end"},
      {text_of("s3://abc/%0800d", 1), NULL, NULL, "longer"},
      {"s3://abc?key=hunter2", NULL, NULL, "addressing"},
      {"s3://abc?addressing=hunter2", NULL, NULL, "path, virtual"},
      {"s3://abc?addressing=virtual", "http://127.0.0.1", NULL, "=path"},
      {"s3://abc", "h:9000", NULL, "https://"},
      {"s3://abc", "ftp://h", NULL, "https://"},
      {"s3://abc", "http://id:hunter2@h", NULL, "login"},
      {"s3://abc", "http://h:0", NULL, "port"},
      {"s3://abc", "http://h/?hunter2", NULL, "path"},
      {"s3://abc", NULL, "elsewhere.test/", "AWS_REGION"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    assert_fails(locate(cases[i][0], cases[i][1], cases[i][2]), HK_ERROR_INVALID, cases[i][3]);
    assert_null(strstr(hk_last_error(), "hunter"));
  }
}

static void redirects_stay_on_the_same_site(void **state) {
  (void)state;
  assert_ok(locate("s3://abc", NULL, NULL));
  assert_false(hk_s3_move_to_region(&location, "elsewhere.test/", &route));
  assert_true(hk_s3_move_to_region(&location, "eu-west-1", &route));
  assert_string_equal(place(), "https://abc.s3.eu-west-1.amazonaws.com/hkcache-1/");
  static const char *const refused[] = {"http://abc.s3.amazonaws.com/",
                                        "https://notamazonaws.com/",
                                        "https://amazonaws.com.test/",
                                        "https://amazonaws.com@h/",
                                        "https://192.0.2.1/",
                                        "/x",
                                        "file:///x"};
  for (size_t i = 0; i < LENGTH(refused); i++)
    assert_false(hk_s3_move_to_url(&location, refused[i], &route));
  assert_true(hk_s3_move_to_url(&location, "https://abc.s3-eu-west-1.amazonaws.com/x", &route));
  assert_string_equal(place(), "https://abc.s3-eu-west-1.amazonaws.com/hkcache-1/");
}

/* The inputs and the result are those of the listing in AWS's guide to signing S3 requests. */
static void the_signature_is_the_documented_one(void **state) {
  (void)state;
  static const hk_s3_credentials example = {"AKIAIOSFODNN7EXAMPLE",
                                            "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", ""};
  const hk_s3_route to = {{"examplebucket.s3.amazonaws.com", "", 443}, true, "us-east-1"};
  hk_text headers = {0};
  hk_s3_sign(&(hk_s3_request){"GET", "/", .query = "max-keys=2&prefix=J"}, &to, &example,
             1369353600, &headers);
  assert_non_null(
      strstr(headers.data, "=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7\n"));
  hk_text_free(&headers);
}

#define KEYS "aws_access_key_id = id\naws_secret_access_key = hunter2/+=\n"

static void assert_credentials(const char *id, const char *secret, const char *token) {
  assert_ok(hk_s3_profile_read(&profile));
  assert_string_equal(profile.credentials.id, id);
  assert_string_equal(profile.credentials.secret, secret);
  assert_string_equal(profile.credentials.token, token);
}

static void the_file_is_read_as_people_save_it(void **state) {
  enter(state);
  set_variable("AWS_SHARED_CREDENTIALS_FILE", "file");
  static const char *const texts[] = {
      "[default]\n" KEYS,
      "\xef\xbb\xbf[default]\r\naws_access_key_id=id\r\naws_secret_access_key=hunter2/+=",
      "[default]\naws_access_key_id\xc2\xa0=\xc2\xa0id\xc2\xa0\naws_secret_access_key=hunter2/+=\n",
      "[default]\raws_access_key_id=id\raws_secret_access_key=hunter2/+=\r",
      "# mine\n\n[other]\naws_session_token = x\nrubbish\n [ default ] ; this one\n; old\n" KEYS,
      "[profile default]\n\tAWS_ACCESS_KEY_ID : 'id' # new\n\tAWS_SECRET_ACCESS_KEY=\"hunter2/+=\" "
      "\n",
      "[default]\naws_session_token =\n" KEYS "sts =\n  aws_access_key_id = nested\n[default2]\n"};
  for (size_t i = 0; i < LENGTH(texts); i++) {
    put("file", texts[i]);
    assert_credentials("id", "hunter2/+=", "");
  }
  run_shell("iconv -t UTF-16 file >wide && mv wide file");
  assert_credentials("id", "hunter2/+=", "");
}

static void the_environment_comes_before_the_files(void **state) {
  fixture *f = enter(state);
  assert_credentials("", "", "");
  fixture_setenv(f, "HOME", f->directory);
  set_variable("AWS_SHARED_CREDENTIALS_FILE", NULL);
  set_variable("AWS_CONFIG_FILE", NULL);
  assert_credentials("", "", "");
  put(".aws/credentials", "[default]\n" KEYS "aws_session_token = t\n[ci]\n" KEYS);
  put(".aws/config", "[profile ci]\nregion = r1\nendpoint_url = http://h.test\ns3 =\n"
                     "  addressing_style = virtual\n[profile sso]\nsso_session = x\n");
  assert_credentials("id", "hunter2/+=", "t");
  set_variable("AWS_PROFILE", "ci");
  assert_credentials("id", "hunter2/+=", "");
  assert_ok(locate("s3://abc", NULL, NULL));
  assert_string_equal(text_of("%s %s", place(), route.region), "http://abc.h.test/hkcache-1/ r1");
  set_variable("AWS_ENDPOINT_URL_S3", "https://s3.test");
  assert_ok(locate("s3://abc", "http://all.test", "r2"));
  assert_string_equal(text_of("%s %s", place(), route.region), "https://abc.s3.test/hkcache-1/ r2");
  set_variable("AWS_PROFILE", "sso");
  assert_credentials("", "", "");
  assert_true(profile.needs_helper);
  set_variable("AWS_PROFILE", NULL);
  set_variable("AWS_ACCESS_KEY_ID", "mine\n");
  set_variable("AWS_SECRET_ACCESS_KEY", "secret\r\n");
  assert_credentials("mine", "secret", "");
}

static void flawed_credentials_are_named_and_not_shown(void **state) {
  enter(state);
  set_variable("AWS_SHARED_CREDENTIALS_FILE", "file");
  const char *const cases[][2] = {
      {KEYS, "line 1: it comes before any profile"},
      {"[default\n" KEYS, "line 1"},
      {"[default]\r\n\r\nhunter2\r\n", "line 3"},
      {"[default]\naws_secret_access_key = hunter2\n", "aws_access_key_id is not"},
      {"[default]\n" KEYS "aws_session_token = hunter 2\n", "line 4"},
      {text_of("[default]\naws_access_key_id = %0300d", 1), "longer"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    put("file", cases[i][0]);
    assert_fails(hk_s3_profile_read(&profile), HK_ERROR_INVALID, "'file'", cases[i][1]);
    assert_null(strstr(hk_last_error(), "hunter"));
  }
  put("file", "[default]\n" KEYS);
  set_variable("AWS_PROFILE", "typo");
  assert_fails(hk_s3_profile_read(&profile), HK_ERROR_INVALID, "AWS_PROFILE");
  set_variable("AWS_ACCESS_KEY_ID", "id");
  assert_fails(hk_s3_profile_read(&profile), HK_ERROR_INVALID, "AWS_SECRET_ACCESS_KEY is not");
  set_variable("AWS_SESSION_TOKEN", "a\r\nx-header: b");
  assert_fails(hk_s3_profile_read(&profile), HK_ERROR_INVALID, "AWS_SESSION_TOKEN");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      S3_TEST(urls_lead_to_a_host_and_a_path),
      S3_TEST(mistakes_are_named_without_secrets),
      S3_TEST(redirects_stay_on_the_same_site),
      S3_TEST(the_signature_is_the_documented_one),
      S3_TEST(the_file_is_read_as_people_save_it),
      S3_TEST(the_environment_comes_before_the_files),
      S3_TEST(flawed_credentials_are_named_and_not_shown),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
