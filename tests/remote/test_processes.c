/* Many processes on one server; and fork and exit. */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hkcache/warmup.h>

#include "remote/harness.h"
#include "store/redis/redis.h"
#include "store/samples.h"

enum { PROCESSES = 64, DIRECTORIES = 8, KERNELS = 20 };

/* A machine's directory, with the toolchain info already in it so that the test is brief. */
static const char *machine(int index) {
  glob_t notes;
  require(glob("cache/*/*.note", 0, NULL, &notes) == 0);
  for (size_t i = 0; i < notes.gl_pathc; i++) {
    hk_text note = must_read(notes.gl_pathv[i]);
    write_bytes(".", text_of("machine%d%s", index, strchr(notes.gl_pathv[i], '/')), note.data,
                note.size);
    hk_text_free(&note);
  }
  globfree(&notes);
  return text_of("dir=machine%d", index);
}

/* Runs `kernels` of them from `first` on, and exits with its number of compiles. It does not
 * destroy its cache, so its uploads rely on the flush at exit. */
static pid_t start_rank(fixture *f, const char *const *settings, int first, int kernels) {
  pid_t child = fork_child();
  if (child)
    return child;
  join(f, settings);
  for (int i = 0; i < kernels; i++)
    run_value(f, (first + i) % kernels);
  require(count(f, HK_STAT_REMOTE_ERRORS) == 0);
  exit((int)count(f, HK_STAT_COMPILES));
}

static void a_cluster_compiles_each_kernel_once(void **state) {
  fixture *f = enter_with_server(state);
  probe_toolchain(f);
  const char *directories[DIRECTORIES];
  for (int i = 0; i < DIRECTORIES; i++)
    directories[i] = machine(i);
  /* Half the machines give up on their directory's lock at once, and so meet at the lease. */
  pid_t ranks[PROCESSES];
  for (int i = 0; i < PROCESSES; i++)
    ranks[i] = start_rank(
        f, LIST(directories[i % DIRECTORIES], "remote_lease=", i % 2 ? "lock_timeout=0" : NULL),
        i / 16 * 5, KERNELS);
  int compiles = 0;
  for (int i = 0; i < PROCESSES; i++)
    compiles += status_of(ranks[i]);
  assert_int_equal(compiles, KERNELS);
  assert_int_equal(list_entries(f).count, DIRECTORIES * KERNELS);
  assert_int_equal(count_values(), 20);
}

static void wait_for_go(bool after) {
  if (after)
    return;
  put("compiling", "");
  wait_for_file("go");
}

static pid_t start_holder(fixture *f, const char *lease) {
  probe_toolchain(f);
  around_compile = wait_for_go;
  pid_t holder = start_rank(f, LIST(machine(0), lease), 0, 1);
  around_compile = NULL;
  wait_for_file("compiling");
  return holder;
}

/* The file that a waiter writes as it polls, or NULL. */
static const char *sign_of_waiting;

__typeof__(hk_lease_read) __real_hk_lease_read, __wrap_hk_lease_read;

hk_status __wrap_hk_lease_read(hk_remote *remote, const hk_key *key, hk_lease_value *out) {
  hk_status status = __real_hk_lease_read(remote, key, out);
  const char *renewals = strchr(out->text, ':');
  if (sign_of_waiting)
    put(sign_of_waiting, "");
  if (sign_of_waiting && renewals && strtol(renewals + 1, NULL, 10) >= 5)
    put("renewed five times", "");
  return status;
}

static pid_t start_waiter(fixture *f, int index, const char *setting) {
  const char *sign = sign_of_waiting = text_of("waiting%d", index);
  pid_t waiter = start_rank(f, LIST(machine(index), setting), 0, 1);
  sign_of_waiting = NULL;
  wait_for_file(sign);
  return waiter;
}

static void waiters_outlast_a_compile_that_is_longer_than_its_lease(void **state) {
  fixture *f = enter_with_server(state);
  pid_t holder = start_holder(f, "remote_lease=2"), waiter = start_waiter(f, 1, NULL);
  pid_t reader = start_waiter(f, 2, "remote_read_only=1");
  wait_for_file("renewed five times");
  put("go", "");
  assert_int_equal(status_of(holder), 1);
  assert_int_equal(status_of(waiter) + status_of(reader), 0);
}

static void one_waiter_takes_over_when_the_holder_is_killed(void **state) {
  fixture *f = enter_with_server(state);
  pid_t holder = start_holder(f, "remote_lease=3");
  pid_t first = start_waiter(f, 1, NULL), second = start_waiter(f, 2, NULL);
  kill(holder, SIGKILL);
  require(waitpid(holder, NULL, 0) == holder);
  assert_int_equal(status_of(first) + status_of(second), 1);
  assert_downloads(f, 0, NULL);
}

static void delay_writes(bool after) {
  if (after && kind != S3)
    ask("CLIENT", "PAUSE", "300", "WRITE");
}

static void exit_waits_for_uploads(void **state) {
  fixture *f = enter_with_server(state);
  around_compile = delay_writes;
  assert_int_equal(status_of(start_rank(f, NULL, 0, 1)), 1);
  assert_string_not_equal(any_name("entry"), "");
  assert_string_equal(any_name("lease"), "");
}

static void hold_writes(bool after) {
  if (after && kind == S3)
    kill(server_pid(), SIGSTOP);
  else if (after)
    ask("CLIENT", "PAUSE", "3600000", "WRITE");
}

static void exit_does_not_wait_past_its_deadline(void **state) {
  fixture *f = enter_with_server(state);
  around_compile = hold_writes;
  pid_t rank = start_rank(f, LIST("remote_timeout=3600", "remote_flush=0.1"), 0, 1);
  int status = 0;
  wait_until(waitpid(rank, &status, WNOHANG) == rank);
  kill(server_pid(), SIGCONT);
  assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

/* Those to the server's port. Each must be closed by exec. */
static int count_connections(void) {
  int found = 0;
  for (int fd = STDERR_FILENO + 1; fd < 1024; fd++) {
    struct sockaddr_storage peer = {0};
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.ss_family == AF_INET) {
      require(fcntl(fd, F_GETFD) & FD_CLOEXEC);
      found++;
    }
  }
  return found;
}

static void a_forked_child_makes_its_own_connection(void **state) {
  fixture *f = enter_with_server(state);
  assert_compiles_afresh(f, 1, NULL);
  join_afresh(f, NULL);
  run_value(f, 1);
  require(count_connections() == 1);
  pid_t child = fork_child();
  if (!child) {
    require(count_connections() == 0);
    run_value(f, 2);
    exit(EXIT_SUCCESS);
  }
  assert_int_equal(status_of(child), 0);
  long long connections = kind == S3 ? 0 : figure("total_connections_received:");
  while (list_entries(f).count)
    require(unlink(list_entries(f).paths[0]) == 0);
  run_value(f, 2);
  assert_int_equal(count(f, HK_STAT_REMOTE_HITS), 2);
  assert_int_equal(count(f, HK_STAT_REMOTE_ERRORS), 0);
  if (kind != S3)
    assert_int_equal(figure("total_connections_received:"), connections);
}

static void a_forked_child_leaves_leases_and_uploads_to_its_parent(void **state) {
  enter_with_server(state);
  static hk_counters counters;
  hk_store *store = open_store(&counters, NULL);
  const hk_key keys[] = {sample_key(0), sample_key(1), sample_key(2)};
  hk_lease_wait wait = {0};
  require(hk_remote_await(store, &keys[0], &wait) && wait.lease);
  ask("CLIENT", "PAUSE", "3600000", "WRITE");
  for (uint64_t i = 1; i < 3; i++) {
    hk_text entry = sample_entry(i, 1, 'x');
    hk_remote_finish(store, &keys[i], &(hk_lease_wait){0}, &entry);
  }
  wait_until(figure("blocked_clients:") == 1);
  long long connections = figure("total_connections_received:");
  pid_t child = fork_child();
  if (!child) {
    require(count_connections() == 0);
    hk_text entry = sample_entry(0, 1, 'x');
    hk_remote_finish(store, &keys[0], &wait, &entry);
    store->operations->close(store);
    _exit(EXIT_SUCCESS); /* a leak checker would report what the parent's uploader held */
  }
  assert_int_equal(status_of(child), 0);
  assert_int_equal(figure("total_connections_received:"), connections);
  ask("CLIENT", "UNPAUSE");
  wait_until(hk_counters_read(&counters, HK_STAT_REMOTE_WRITES) == 2);
  assert_string_not_equal(any_name("lease"), "");
  hk_remote_finish(store, &keys[0], &wait, &(hk_text){0});
  store->operations->close(store);
  assert_int_equal(count_values(), 2);
}

static void *look_up_at_gate(void *shared) {
  const fixture *f = shared;
  return hk_cached_lookup(f->defs[0], f->target, OPTIONS("-DGATE=held"));
}

static void pause_writes(void *user, const char *kernel, hk_target *target,
                         const hk_options *options) {
  (void)user, (void)kernel, (void)target, (void)options;
  ask("CLIENT", "PAUSE", "1000", "WRITE");
}

static void a_child_forked_during_a_lookup_flushes_with_its_cache(void **state) {
  fixture *f = enter_with_server(state);
  if (test_is_sanitized())
    skip(); /* they allow the child of a threaded program no threads */
  join(f, LIST(gated_compiler(f)));
  define_disk_run(f, &(disk_run){.text = text_for(1)});
  pthread_t thread;
  require(pthread_create(&thread, NULL, look_up_at_gate, f) == 0);
  wait_at_gate(f, "held");
  pid_t child = fork_child();
  if (!child) {
    assert_ok(hk_cache_freeze(f->cache, pause_writes, NULL));
    run_value(f, 2);
    hk_cache_destroy(f->cache);
    _exit(count(f, HK_STAT_REMOTE_WRITES) != 1);
  }
  int status = status_of(child);
  release_gate(f);
  pthread_join(thread, NULL);
  assert_int_equal(status, 0);
}

static int find_hiredis(struct dl_phdr_info *object, size_t size, void *out_path) {
  (void)size;
  if (strstr(object->dlpi_name, "libhiredis"))
    *(const char **)out_path = object->dlpi_name;
  return 0;
}

static const char *hiredis_path(void) {
  const char *path = NULL;
  dl_iterate_phdr(find_hiredis, &path);
  require(path);
  return path;
}

static void the_programs_own_hiredis_is_used(void **state) {
  enter_with_client(state);
  pid_t child = fork_child();
  if (!child) {
    hk_hiredis *hiredis;
    assert_ok(hk_hiredis_open(&hiredis));
    require(dlopen(hiredis_path(), RTLD_NOW | RTLD_GLOBAL));
    hidden_library = "hiredis";
    _exit(hk_hiredis_open(&hiredis));
  }
  assert_int_equal(status_of(child), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_SERVER(a_cluster_compiles_each_kernel_once),
      ON_EACH_SERVER(waiters_outlast_a_compile_that_is_longer_than_its_lease),
      ON_EACH_SERVER(one_waiter_takes_over_when_the_holder_is_killed),
      ON_EACH_SERVER(exit_waits_for_uploads),
      ON_EACH_SERVER(exit_does_not_wait_past_its_deadline),
      ON_EACH_SERVER(a_forked_child_makes_its_own_connection),
      REMOTE_TEST(a_forked_child_leaves_leases_and_uploads_to_its_parent),
      REMOTE_TEST(a_child_forked_during_a_lookup_flushes_with_its_cache),
      REMOTE_TEST(the_programs_own_hiredis_is_used),
  };
  spare_the_sanitizers();
  return cmocka_run_group_tests(tests, NULL, NULL);
}
