/* What goes to a healthy server, and what is accepted from it. */
#include <stdlib.h>
#include <unistd.h>

#include "remote/harness.h"
#include "remote/mock.h"
#include "store/samples.h"

enum { TAG_BYTES = 32 };

static void a_hit_is_one_request_and_fills_the_directory(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  assert_int_equal(count(f, HK_STAT_REMOTE_WRITES), 1);
  assert_string_equal(any_name("lease"), "");
  long long before = kind == S3 ? 0 : figure("total_commands_processed:");
  assert_downloads(f, 1, LIST("miss_log=misses"));
  if (kind != S3) /* the first INFO is one */
    assert_int_equal(figure("total_commands_processed:") - before, 2);
  assert_int_equal(count(f, HK_STAT_DISK_HITS) + count(f, HK_STAT_REMOTE_WRITES), 0);
  assert_true(file_holds("misses", "remote"));

  mock_start(MOCK_CLOSES, "");
  join(f, NULL);
  run_value(f, 1);
  assert_int_equal(count(f, HK_STAT_DISK_HITS), 1);
  assert_int_equal(mock_connections, 0);
}

static void it_works_without_a_directory(void **state) {
  fixture *f = enter_with_server(state);
  size_t files = count_files("cache");
  assert_compiles_afresh(f, 1, LIST("dir="));
  assert_int_equal(count_files("cache"), files);
  assert_downloads(f, 1, NULL);
  assert_compiles_afresh(f, 2, NULL);
  assert_downloads(f, 2, LIST("dir="));
}

static void assert_is_replaced(fixture *f, const char *cause) {
  assert_compiles_afresh(f, 1, NULL);
  assert_notice(f, HK_STAT_DAMAGED, cause);
  assert_int_equal(count(f, HK_STAT_DAMAGED), 1);
  assert_int_equal(count(f, HK_STAT_LOADS), 1);
  assert_downloads(f, 1, NULL);
}

static void altered_entries_are_never_loaded_and_are_replaced(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 2, NULL);
  hk_text other = value_of(any_name("entry"));
  remove_values();
  assert_compiles_afresh(f, 1, NULL);
  const char *name = any_name("entry");
  hk_text value = value_of(name);
  char *entry = value.data + TAG_BYTES;
  size_t size = value.size - TAG_BYTES;

  set_value(name, other.data, other.size);
  assert_is_replaced(f, "tag is wrong");
  set_value(name, entry, size);
  assert_is_replaced(f, "tag is wrong");
  set_value(name, "", 0);
  assert_is_replaced(f, "too short");
  if (kind != S3) {
    ask("DEL", name);
    ask("RPUSH", name, "x");
    assert_is_replaced(f, "not a string");
  }

  /* Another kernel's code under this key, with a right checksum: only the tag tells. */
  memcpy(other.data + TAG_BYTES + 12, entry + 12, sizeof(hk_key));
  reseal(other.data + TAG_BYTES, other.size - TAG_BYTES);
  memcpy(other.data, value.data, TAG_BYTES);
  set_value(name, other.data, other.size);
  join_afresh(f, LIST("remote_key=", "remote_trust=1"));
  check_disk_run(f, &(disk_run){.text = text_for(1)}, 2);
  assert_is_replaced(f, "tag is wrong");
  hk_text_free(&other);
  hk_text_free(&value);
}

static void only_the_same_key_is_believed(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, LIST("remote_key=", "remote_trust=1"));
  assert_downloads(f, 1, LIST("remote_key=", "remote_trust=1"));
  assert_is_replaced(f, "no tag");
  assert_compiles_afresh(f, 1, LIST(text_of("remote_key=%s", OTHER_KEY), "remote_trust=1"));
  assert_is_replaced(f, "another remote_key");
}

static void an_authentic_entry_that_does_not_load_is_replaced(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  hk_text entry = must_read(list_entries(f).paths[0]);
  hk_cache_entry decoded;
  assert_ok(hk_cache_entry_decode(entry.data, entry.size, NULL, &decoded));
  memset(decoded.build.code.data, 'x', decoded.build.code.size);
  hk_text_free(&entry);
  assert_ok(hk_cache_entry_encode(&decoded, &entry));
  hk_store *store = open_store(NULL, NULL);
  assert_ok(store->operations->write(store, &decoded.key, entry.data, entry.size));
  store->operations->close(store);
  hk_cache_entry_free(&decoded);
  hk_text_free(&entry);

  join_afresh(f, NULL);
  run_value(f, 1);
  assert_notice(f, HK_STAT_DAMAGED, "does not load");
  assert_downloads(f, 1, NULL);
}

static void machines_with_other_headers_share_a_server(void **state) {
  fixture *f = enter_with_server(state);
  for (int round = 0; round < 4; round++) {
    const char *folder = text_of("machine%d", round);
    put(text_of("%s/value.h", folder), text_of("#define VALUE %d\n", round % 2));
    join_afresh(f, NULL);
    check_disk_run(f,
                   &(disk_run){.text = "#include <value.h>\n" VALUE_TEXT,
                               .options = OPTIONS(text_of("-I%s", folder))},
                   round % 2);
    assert_int_equal(count(f, HK_STAT_REMOTE_HITS), round >= 2);
  }
  assert_int_equal(count_values(), 2);
}

static void another_toolchain_misses(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  const char *wrapper = write_script(f->directory, "wrapper", "#!/bin/sh\nexec cc \"$@\"\n");
  assert_compiles_afresh(f, 1, LIST(text_of("cc=%s", wrapper)));
  assert_int_equal(count_values(), 2);
}

static void failures_and_untracked_kernels_leave_nothing(void **state) {
  fixture *f = enter_with_server(state);
  join(f, NULL);
  assert_fails(try_lookup(define_disk_run(f, &(disk_run){.text = VALUE_TEXT}), f->target, NULL),
               HK_ERROR_COMPILE, "VALUE");
  wait_until(!*any_name("lease"));
  check_disk_run(f, &(disk_run){.text = "#define VALUE sizeof __TIME__\n" VALUE_TEXT}, 9);
  hk_cache_destroy(f->cache);
  assert_int_equal(count_values(), 0);
  if (kind != S3)
    assert_int_equal(figure("cmdstat_set:calls="), 1);
}

static void logins_databases_sockets_and_names(void **state) {
  fixture *f = enter_with_server(state);
  /* The rights that docs/clusters.md gives, less those that only blobs need. */
  ask("ACL", "SETUSER", "rank", "on", ">p@ss/word", "~hkcache:*", "+select", "+get", "+set", "+del",
      "+eval", "+scan", "+info");
  ask("CONFIG", "SET", "requirepass", "hunter2");
  const char *tcp = text_of("127.0.0.1:%d", server.port);
  server_url = text_of("redis://rank:p%%40ss%%2Fword@%s/3", tcp);
  assert_compiles_afresh(f, 1, NULL);
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 0);
  assert_int_equal(count_values(), 0);
  server_url = text_of("unix://:hunter2@%s?db=3", server.socket);
  assert_downloads(f, 1, NULL);
  server_url = text_of("redis://hunter2@server.test:%d/3", server.port);
  assert_downloads(f, 1, NULL);

  const char *const refusals[][2] = {{text_of("redis://%s", tcp), "USER:PASSWORD@"},
                                     {text_of("redis://rank:hunter2@%s", tcp), "refuses the login"},
                                     {text_of("redis://:hunter2@%s/99", tcp), "out of range"}};
  for (size_t i = 0; i < LENGTH(refusals); i++) {
    server_url = refusals[i][0];
    hk_store *store = open_store(NULL, NULL);
    assert_fails(try_read(store), HK_ERROR_IO, refusals[i][1]);
    store->operations->close(store);
  }
}

static void a_read_only_cache_sends_only_get(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  ask("ACL", "SETUSER", "reader", "on", ">pw", "~hkcache:*", "+get");
  server_url = text_of("redis://reader:pw@127.0.0.1:%d", server.port);
  assert_downloads(f, 1, LIST("remote_read_only=1"));
  assert_compiles_afresh(f, 2, LIST("remote_read_only=1"));
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 0);
  assert_int_equal(count_values(), 1);
}

static void entries_expire(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  if (kind == S3) {
    ask_minio(any_name("entry"), "--head");
    assert_true(file_holds("reply", "hkcache-ttl-ms: 2592000000"));
  } else {
    assert_in_range(strtol(ask("TTL", any_name("entry")), NULL, 10), 29 * 86400, 30 * 86400);
  }
  remove_values();
  assert_compiles_afresh(f, 1, LIST("remote_ttl=0.05"));
  assert_int_equal(count(f, HK_STAT_REMOTE_WRITES), 1);
  if (kind == S3)
    usleep(2050000); /* its times are whole seconds */
  else
    wait_until(!*any_name("entry"));
  assert_compiles_afresh(f, 1, LIST("remote_ttl=0"));
  assert_downloads(f, 1, NULL);
  if (kind != S3)
    assert_string_equal(ask("TTL", any_name("entry")), "-1");
}

static void the_cap_holds_both_ways_and_pauses_nothing(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, LIST("remote_max_bytes=1K"));
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "upload", "remote_max_bytes");
  assert_int_equal(count_values(), 0);
  assert_compiles_afresh(f, 1, NULL);
  const char *name = any_name("entry");
  hk_text value = value_of(name);
  const char *exact = text_of("remote_max_bytes=%zu", value.size);
  hk_text_free(&value);
  assert_downloads(f, 1, LIST(exact));
  set_value(name, text_of("%2000001s", ""), 2000001);
  assert_compiles_afresh(f, 1, LIST("remote_max_bytes=1M"));
  assert_notice(f, HK_STAT_REMOTE_ERRORS, "remote_max_bytes", "2000001");
  assert_downloads(f, 1, LIST("remote_max_bytes=1M"));
}

/* The fixture was made from docs/internals/formats.md, by other code than the library's. */
static void a_value_of_format_1_is_read_and_written(void **state) {
  hk_text value = must_read(fixture_path("value-1.bin")), entry = {0};
  hk_text line = must_read(fixture_path("value-1.name"));
  const char *name = text_of("%.*s", (int)line.size - 1, line.data);
  const char *bytes = memcpy((char *)text_of("%*s", (int)value.size, ""), value.data, value.size);
  size_t size = value.size;
  hk_text_free(&line);
  hk_text_free(&value);
  enter_with_server(state);
  set_value(name, bytes, size);

  hk_store *store = open_store(NULL, NULL);
  const hk_key key = sample_key(1);
  bool found = false;
  assert_ok(store->operations->read(store, &key, &entry, &found));
  require(found);
  hk_cache_entry decoded, expected = sample_record(&key);
  assert_ok(hk_cache_entry_decode(entry.data, entry.size, &key, &decoded));
  assert_same_record(&decoded, &expected);
  remove_values();
  assert_ok(store->operations->write(store, &key, entry.data, entry.size));
  ask("GET", name);
  assert_int_equal(server.reply_size, size);
  assert_memory_equal(server.reply, bytes, size);
  store->operations->close(store);
  hk_cache_entry_free(&decoded);
  hk_cache_entry_free(&expected);
  hk_text_free(&entry);
}

static void secrets_reach_no_compiler_and_no_file(void **state) {
  fixture *f = enter_with_server(state);
  if (kind != S3) {
    ask("CONFIG", "SET", "requirepass", "hunter2");
    aim_at(":hunter2@127.0.0.1", server_port);
    set_variable("AWS_SESSION_TOKEN", "hunter2");
  }
  fixture_setenv(f, "HKCACHE_REMOTE", server_url);
  fixture_setenv(f, "HKCACHE_REMOTE_CA", server_ca);
  fixture_setenv(f, "HKCACHE_REMOTE_KEY", KEY);
  fixture_setenv(f, "HK_TEST_BYSTANDER", "passed on");
  const char *spy = write_script(
      f->directory, "spy", text_of("#!/bin/sh\nenv >>'%s/seen'\nexec cc \"$@\"\n", f->directory));
  pid_t child = fork_child(); /* a process has only one trace */
  if (!child) {
    fixture_reopen(f, LIST(text_of("cc=%s", spy), "dir=cache", "trace=trace", "miss_log=misses",
                           "metrics=metrics", "remote_timeout=60", "remote_flush=60"));
    run_value(f, 1);
    hk_cache_destroy(f->cache);
    require(count(f, HK_STAT_REMOTE_WRITES) == 1);
    assert_string_equal(getenv("HKCACHE_REMOTE_KEY"), KEY);
    exit(EXIT_SUCCESS);
  }
  assert_int_equal(status_of(child), 0);
  assert_true(file_holds("seen", "passed on"));
  const char *const files[] = {"seen", "trace", "misses", "metrics", list_entries(f).paths[0]};
  for (size_t i = 0; i < LENGTH(files); i++)
    assert_false(file_holds(files[i], "hunter2") || file_holds(files[i], KEY));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(a_hit_is_one_request_and_fills_the_directory),
      ON_EACH_SERVER(it_works_without_a_directory),
      ON_EACH_SERVER(altered_entries_are_never_loaded_and_are_replaced),
      ON_EACH_SERVER(only_the_same_key_is_believed),
      ON_EACH_SERVER(an_authentic_entry_that_does_not_load_is_replaced),
      ON_EACH_SERVER(machines_with_other_headers_share_a_server),
      REMOTE_TEST(another_toolchain_misses),
      ON_EACH_SERVER(failures_and_untracked_kernels_leave_nothing),
      REMOTE_TEST(logins_databases_sockets_and_names),
      REMOTE_TEST(a_read_only_cache_sends_only_get),
      ON_EACH_SERVER(entries_expire),
      ON_EACH_SERVER(the_cap_holds_both_ways_and_pauses_nothing),
      REMOTE_TEST(a_value_of_format_1_is_read_and_written),
      ON_EACH_SERVER(secrets_reach_no_compiler_and_no_file),
  };
  spare_the_sanitizers();
  return cmocka_run_group_tests(tests, NULL, NULL);
}
