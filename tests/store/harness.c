#include "harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

int store_setup(void **state) {
  test_store *s = calloc(1, sizeof *s);
  require(s);
  *state = s;
  umask(022);
  s->scratch = make_directory();
  s->path = text_of("%s/cache", s->scratch);
  s->descriptors = count_descriptors();
  s->user = geteuid();
  s->group = getegid();
  REOPEN(s, NULL);
  return 0;
}

int store_teardown(void **state) {
  test_store *s = *state;
  faults_reset();
  require(seteuid(s->user) == 0 && setegid(s->group) == 0);
  s->store->operations->close(s->store);
  remove_directory(s->scratch);
  int leaked = count_descriptors() - s->descriptors;
  free(s);
  return leaked;
}

void store_reopen(test_store *s, const char *const *settings) {
  const char *list[8] = {text_of("dir=%s", s->path)};
  for (size_t i = 0; settings[i]; i++)
    list[i + 1] = settings[i];
  hk_settings parsed;
  assert_ok(hk_settings_read(list, &parsed));
  hk_store *store;
  assert_ok(hk_directory_open(&parsed, &s->counters, &store));
  hk_settings_free(&parsed);
  if (s->store)
    s->store->operations->close(s->store);
  s->store = store;
}

void store_become(test_store *s, uid_t user, gid_t group) {
  if (s->user != 0)
    skip();
  require(seteuid(0) == 0 && chmod(s->scratch, 0777) == 0);
  if (setegid(group) != 0 || seteuid(user) != 0 ||
      faccessat(AT_FDCWD, s->scratch, W_OK, AT_EACCESS) != 0)
    skip();
}

hk_status put(hk_store *store, uint64_t number, size_t code_size) {
  hk_key key = sample_key(number);
  hk_text entry = sample_entry(number, code_size, (char)code_size);
  hk_status status = store->operations->write(store, &key, entry.data, entry.size);
  hk_text_free(&entry);
  return status;
}

outcome get(hk_store *store, uint64_t number) {
  hk_key key = sample_key(number);
  hk_text bytes = {0};
  bool found;
  hk_status status = store->operations->read(store, &key, &bytes, &found);
  outcome result = status ? FAILED : !found ? MISS : is_sample_entry(number, &bytes) ? HIT : WRONG;
  hk_text_free(&bytes);
  return result;
}

const char *entry_path(const test_store *s, uint64_t number) {
  hk_key key = sample_key(number);
  hk_digest_text request = hk_digest_hex(&key.request), variant = hk_digest_hex(&key.variant);
  return text_of("%s/%.2s/%s-%s.hk", s->path, request.hex, request.hex, variant.hex);
}

const char *inside(const test_store *s, const char *name) {
  return text_of("%s/%s", s->path, name);
}

void backdate(const char *path, long seconds) {
  struct timespec then = {.tv_sec = time(NULL) - seconds};
  require(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0) == 0);
}

mode_t mode_of(const char *path) {
  struct stat info;
  require(stat(path, &info) == 0);
  return info.st_mode & 07777;
}

static tally running;

static int count_one(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)path, (void)walk;
  if (type == FTW_F && S_ISREG(info->st_mode)) {
    running.files++;
    running.bytes += (uint64_t)info->st_size;
  }
  return 0;
}

tally tally_of(const char *path) {
  running = (tally){0};
  require(nftw(path, count_one, 8, FTW_PHYS) == 0 || errno == ENOENT);
  return running;
}

pid_t start_child(test_store *s, int index, bool (*body)(test_store *s, int index)) {
  pid_t child = fork_when_quiet();
  require(child >= 0);
  if (child == 0) {
    /* A test that fails must leave no child behind. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(!body(s, index));
  }
  return child;
}

void assert_child_succeeds(pid_t child) {
  int status;
  require(waitpid(child, &status, 0) == child);
  assert_int_equal(status, 0);
}

void kill_child(pid_t child) {
  int status;
  require(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
  require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void *shared_memory(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED);
  return memory;
}
