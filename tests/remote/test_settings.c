/* URLs, keys and the other settings. Nothing here connects. */
#include <stdlib.h>

#include "remote/harness.h"
#include "store/redis/redis.h"
#include "store/shared/auth_tag.h"
#include "support/child.h"

static void urls_are_taken_apart(void **state) {
  (void)state;
  static const char *const cases[][4] = {
      {"redis://h", "redis://h:6379/0", "", ""},
      {"REDIS://h.a-b_c:1/", "redis://h.a-b_c:1/0", "", ""},
      {"valkey://10.0.0.1:65535/15", "redis://10.0.0.1:65535/15", "", ""},
      {"redis://[fe80::1%eth0]:7?db=2", "redis://[fe80::1%eth0]:7/2", "", ""},
      {"rediss://u:pw@h/1", "rediss://h:6379/1", "u", "pw"},
      {"valkeys://[::1]:6380", "rediss://[::1]:6380/0", "", ""},
      {"redis://:pw@h", "redis://h:6379/0", "", "pw"},
      {"redis://pw@h", "redis://h:6379/0", "", "pw"},
      {"redis://u%3A:p@/:?#%25%2f@h/3", "redis://h:6379/3", "u:", "p@/:?#%/"},
      {"unix:/a/b", "unix:///a/b?db=0", "", ""},
      {"unix:///a@/b?db=4", "unix:///a@/b?db=4", "", ""},
      {"unix://u:p@/q@/a%20b", "unix:///a%20b?db=0", "u", "p@/q"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    hk_address address;
    assert_ok(hk_address_parse(cases[i][0], &address));
    assert_string_equal(address.name, cases[i][1]);
    assert_string_equal(address.user, cases[i][2]);
    assert_string_equal(address.password, cases[i][3]);
  }
}

static void assert_refused(const char *const *settings, const char *cause) {
  hk_cache *cache;
  assert_fails(hk_cache_create(settings, &cache), HK_ERROR_INVALID, cause);
  assert_null(cache);
  assert_null(strstr(hk_last_error(), "hunter"));
  assert_null(strstr(hk_last_error(), "0405060708"));
}

static void bad_urls_name_their_flaw_and_no_secret(void **state) {
  (void)state;
  const char *const cases[][2] = {{"hunter2:6379", "redis://"},
                                  {"http://:hunter2@h", "redis://"},
                                  {"rediss://:hunter2@", "host"},
                                  {"redis://", "host"},
                                  {"redis://:hunter2", "host"},
                                  {"redis://:hunter2@", "host"},
                                  {"redis://:hunter2@[::1", "host"},
                                  {"redis://:hunter2@a b", "host"},
                                  {text_of("redis://%0256d", 1), "host"},
                                  {"redis://user:hunter2", "port"},
                                  {"redis://h:0", "port"},
                                  {"redis://h:65536", "port"},
                                  {"redis://h:18446744073709551617", "port"},
                                  {"redis://h/-1", "database"},
                                  {"redis://h/2147483648", "database"},
                                  {"redis://h?db=", "database"},
                                  {"redis://h?password=hunter2", "USER:PASSWORD@"},
                                  {"redis://:hunter%2@h", "%25"},
                                  {"redis://:hunter%00@h", "%25"},
                                  {text_of("redis://:hunter%01024d@h", 2), "longer"},
                                  {"redis://:hunter2@h\n", "line end"},
                                  {"unix://:hunter2@relative", "absolute"},
                                  {text_of("unix:///%0107d", 1), "longer"}};
  for (size_t i = 0; i < LENGTH(cases); i++)
    assert_refused(LIST(text_of("remote=%s", cases[i][0]), "remote_trust=1"), cases[i][1]);
}

static void any_password_survives_and_stays_out_of_the_name(void **state) {
  (void)state;
  uint64_t seed = 1;
  for (int round = 0; round < 20000; round++) {
    char password[24] = "";
    hk_text url = {0};
    hk_text_puts(&url, round % 2 ? "redis://user:" : "unix://user:");
    for (size_t i = 0, size = next_random(&seed) % sizeof password; i < size; i++) {
      uint64_t bits = next_random(&seed);
      unsigned byte = bits & 1 ? (unsigned)"@/:?#%[]"[bits >> 8 & 7] : 1 + (bits >> 8) % 255;
      password[i] = (char)byte;
      hk_text_printf(&url, bits & 2 || byte < ' ' || byte == 127 || byte == '%' ? "%%%02x" : "%c",
                     byte);
    }
    hk_text_puts(&url, round % 2 ? "@h:1/2" : "@/s?db=2");
    hk_address address;
    assert_ok(hk_address_parse(url.data, &address));
    assert_string_equal(address.password, password);
    assert_string_equal(address.name, round % 2 ? "redis://h:1/2" : "unix:///s?db=2");
    hk_text_free(&url);
  }
}

static void assert_is_the_key(const char *setting) {
  hk_auth_key secret;
  assert_ok(hk_auth_key_read(setting, &secret));
  for (size_t i = 0; i < sizeof secret.key; i++)
    assert_int_equal(secret.key[i], i);
}

static void keys_are_read_as_people_save_them(void **state) {
  enter(state);
  const char *const texts[] = {KEY,
                               KEY "\n",
                               KEY "\r\n",
                               "\xef\xbb\xbf" KEY "\r\n",
                               " " KEY "\n\n",
                               "000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F"};
  for (size_t i = 0; i < LENGTH(texts); i++)
    assert_is_the_key(write_file(".", "key", texts[i]));
  assert_is_the_key(KEY);
  assert_is_the_key(KEY "\n");
  char wide[2 + 2 * 66] = "\xff\xfe";
  for (size_t i = 0; i < 66; i++)
    wide[2 + 2 * i] = (KEY "\r\n")[i];
  assert_is_the_key(write_bytes(".", "key", wide, sizeof wide));
}

static void bad_keys_are_refused_and_not_shown(void **state) {
  enter(state);
  const char *const flawed[] = {text_of("%.63s", KEY),
                                KEY "0",
                                text_of("%.63sg", KEY),
                                KEY " " KEY,
                                text_of("%s%2000sx", KEY, ""),
                                "hunter2",
                                "\n"};
  for (size_t i = 0; i < LENGTH(flawed); i++) {
    assert_refused(LIST("remote=unix:/none", text_of("remote_key=%s", flawed[i])), "remote_key");
    put("key", flawed[i]);
    assert_refused(LIST("remote=unix:/none", "remote_key=key", "remote_trust=1"), "64 hex digits");
  }
  assert_refused(LIST("remote_key=."), "Is a directory");
}

static void other_mistakes_are_refused(void **state) {
  (void)state;
  assert_refused(LIST("remote=unix://:hunter2@/none"), "remote_trust=1");
  assert_refused(LIST("redis://:hunter2@h"), "NAME=VALUE");
  assert_refused(LIST(KEY), "NAME=VALUE");
  const char *const times[] = {"remote_timeout=0",     "remote_lease=0.099", "remote_wait=-1",
                               "remote_ttl=1d",        "remote_pause=.",     "remote_flush=0.0001",
                               "remote_ttl=1000000000"};
  for (size_t i = 0; i < LENGTH(times); i++)
    assert_refused(LIST("remote=unix:/none", "remote_trust=1", times[i]),
                   text_of("%.*s", (int)strcspn(times[i], "="), times[i]));
  hk_settings settings;
  assert_ok(hk_settings_read(LIST("remote_wait=1.5", "remote_pause=.025"), &settings));
  assert_int_equal(settings.remote_wait, 1500);
  assert_int_equal(settings.remote_pause, 25);
  hk_settings_free(&settings);
}

static const char *const libraries[] = {
    [REDIS] = "libhiredis", [REDISS] = "libssl", [S3] = "libcurl"};

/* The kinds run in the order of that list. */
static void a_library_is_loaded_only_for_its_server(void **state) {
  fixture *f = enter(state);
  run_value(f, 1);
  assert_int_equal(count_mappings(libraries[kind]), 0);
  enter_with_client(state);
  assert_true(count_mappings(libraries[kind]) > 0);
}

static void without_its_library_lookups_work_and_a_notice_names_the_package(void **state) {
  fixture *f = enter_with_client(state);
  hidden_library = libraries[kind];
  assert_compiles_afresh(f, 1, NULL);
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "install", text_of("package %s", libraries[kind]));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(a_library_is_loaded_only_for_its_server),
      cmocka_unit_test(urls_are_taken_apart),
      cmocka_unit_test(bad_urls_name_their_flaw_and_no_secret),
      cmocka_unit_test(any_password_survives_and_stays_out_of_the_name),
      REMOTE_TEST(keys_are_read_as_people_save_them),
      REMOTE_TEST(bad_keys_are_refused_and_not_shown),
      cmocka_unit_test(other_mistakes_are_refused),
      ON_EACH_SERVER(without_its_library_lookups_work_and_a_notice_names_the_package),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
