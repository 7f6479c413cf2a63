#include "remote/harness.h"

#include <glob.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "remote/mock.h"
#include "store/samples.h"
#include "sync/lock.h"

_Atomic bool lookups_hang;
const char *hidden_library;

__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(hk_loader_open) __real_hk_loader_open, __wrap_hk_loader_open;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **out) {
  if (hints->ai_flags & AI_NUMERICHOST)
    return __real_getaddrinfo(host, service, hints, out);
  while (lookups_hang)
    usleep(1000);
  bool is_known = hk_ends_with(host, "server.test") || strcmp(host, "localhost") == 0;
  return is_known ? __real_getaddrinfo("127.0.0.1", service, hints, out) : EAI_NONAME;
}

void *__wrap_hk_loader_open(const char *path, int flags) {
  return hidden_library && strstr(path, hidden_library) ? NULL : __real_hk_loader_open(path, flags);
}

static int setup(void **state, server_kind wanted) {
  kind = wanted;
  forget_aws();
  return fixture_setup(state);
}

int setup_redis(void **state) {
  return setup(state, REDIS);
}

int setup_rediss(void **state) {
  return setup(state, REDISS);
}

int setup_s3(void **state) {
  return setup(state, S3);
}

void spare_the_sanitizers(void) {
  if (test_is_sanitized())
    cmocka_set_test_filter("*[redis]");
}

/* The toolchain info that one test worked out is handed on to the later ones, to keep them brief.
 */
static struct {
  const char *path;
  hk_text bytes;
} notes[64];
static size_t note_count;

static void keep_notes(const fixture *f) {
  glob_t found = {0};
  if (!note_count && glob(text_of("%s/cache/*/*.note", f->directory), 0, NULL, &found) == 0) {
    for (; note_count < found.gl_pathc && note_count < LENGTH(notes); note_count++) {
      notes[note_count].path = text_of("%s", found.gl_pathv[note_count] + strlen(f->directory) + 1);
      notes[note_count].bytes = must_read(found.gl_pathv[note_count]);
    }
  }
  globfree(&found);
}

int remote_teardown(void **state) {
  keep_notes(*state);
  lookups_hang = false;
  hidden_library = NULL;
  leave_server();
  mock_stop();
  return harness_teardown(state);
}

/* Opening a store connects to nothing. */
bool has_client(void) {
  hk_settings settings;
  hk_store *store;
  assert_ok(hk_settings_read(LIST(text_of("remote=%s", server_url), "remote_trust=1"), &settings));
  hk_status status = hk_remote_open(&settings, NULL, &store);
  hk_settings_free(&settings);
  if (status && strstr(hk_last_error(), "is not found"))
    return false;
  assert_ok(status);
  store->operations->close(store);
  return true;
}

fixture *enter_with_client(void **state) {
  aim_at("127.0.0.1", 1);
  if (!has_client())
    skip();
  fixture *f = enter(state);
  for (size_t i = 0; i < note_count; i++)
    write_bytes(".", notes[i].path, notes[i].bytes.data, notes[i].bytes.size);
  return f;
}

typedef struct setting_list {
  const char *items[16];
} setting_list;

static setting_list settings_with(const char *const *more) {
  setting_list list = {{text_of("remote=%s", server_url), text_of("remote_key=%s", KEY),
                        "dir=cache", "remote_timeout=60", "remote_flush=60", "remote_pause=3600",
                        "remote_lease=3600", text_of("remote_ca=%s", server_ca ? server_ca : "")}};
  for (size_t at = 8; more && *more; at++) {
    require(at + 1 < LENGTH(list.items));
    list.items[at] = *more++;
  }
  return list;
}

void join(fixture *f, const char *const *more) {
  const setting_list list = settings_with(more);
  fixture_reopen(f, list.items);
}

void join_afresh(fixture *f, const char *const *more) {
  while (list_entries(f).count)
    assert_int_equal(unlink(list_entries(f).paths[0]), 0);
  join(f, more);
}

hk_store *open_store(hk_counters *counters, const char *const *more) {
  const setting_list list = settings_with(more);
  hk_settings settings;
  hk_store *store;
  assert_ok(hk_settings_read(list.items, &settings));
  assert_ok(hk_remote_open(&settings, counters, &store));
  hk_settings_free(&settings);
  return store;
}

hk_status try_read(hk_store *store) {
  const hk_key key = sample_key(1);
  hk_text bytes = {0};
  bool found;
  hk_status status = store->operations->read(store, &key, &bytes, &found);
  hk_text_free(&bytes);
  return status;
}

hk_status read_once(const char *setting) {
  hk_store *store = open_store(NULL, LIST(setting));
  int64_t began = hk_now_ms();
  hk_status status = try_read(store);
  assert_true(hk_now_ms() - began < PATIENCE_MS);
  store->operations->close(store);
  return status;
}

bool file_holds(const char *path, const char *word) {
  hk_text text = must_read(path);
  bool holds = memmem(hk_text_string(&text), text.size, word, strlen(word)) != NULL;
  hk_text_free(&text);
  return holds;
}

const char *text_for(int value) {
  return text_of("#define VALUE %d\n" VALUE_TEXT, value);
}

void run_value(fixture *f, int value) {
  check_disk_run(f, &(disk_run){.text = text_for(value)}, value);
}

uint64_t count(fixture *f, hk_stat stat) {
  return hk_cache_stat(f->cache, stat);
}

void check_afresh(const char *file, int line, bool compiles, fixture *f, int value,
                  const char *const *more) {
  join_afresh(f, more);
  run_value(f, value);
  hk_cache_destroy(f->cache);
  char notice[1024];
  hk_cache_notice(f->cache, notice, sizeof notice);
  if (count(f, HK_STAT_COMPILES) != compiles || count(f, HK_STAT_REMOTE_HITS) != !compiles)
    test_stop(file, line, "expected %s; the notice is: %s", compiles ? "a compile" : "a remote hit",
              notice);
}

pid_t fork_child(void) {
  fflush(NULL);
  pid_t child = fork_when_quiet();
  require(child >= 0);
  if (!child && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || setenv("CMOCKA_TEST_ABORT", "1", 1) != 0))
    abort();
  return child;
}

int status_of(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}
