/* Each kind of server with a host kernel: a hit on loopback, a warm-up behind a slow network, and
 * the wait for a lease whose holder was killed.
 *
 * The warm-up and the loop that it is compared with each begin with a new cache and an empty
 * directory, so making connections is on both clocks. Loading the kernels is on neither. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hkcache/warmup.h>

#include "cluster.h"

enum { KERNELS = 200, LATENCY_MS = 20, ROUNDS = 3, LEASE_MS = 2000 };

/* ---- A warm-up ---- */

static bool obtain_all(const cluster *c, hk_def *const *defs, bool at_once) {
  hk_warmup_item items[KERNELS];
  for (size_t i = 0; i < KERNELS; i++) {
    items[i] = (hk_warmup_item){defs[i], c->shelf.target, NULL};
    if (!at_once && !suite_ok(hk_def_compile(defs[i], c->shelf.target, NULL)))
      return false;
  }
  hk_warmup *warmup = NULL;
  bool done = !at_once || (suite_ok(hk_warmup_start(items, KERNELS, 0, &warmup)) &&
                           suite_ok(hk_warmup_wait(warmup, -1, NULL)));
  hk_warmup_destroy(warmup);
  return done;
}

static bool time_fetches(cluster *c, hk_def *const *defs, int port, bool at_once, double *out) {
  if (!cluster_aim(c, port))
    return false;
  cluster_empty_directory(c);
  double start = suite_now();
  bool right = obtain_all(c, defs, at_once);
  *out = suite_now() - start;
  right = right && (hk_cache_stat(c->shelf.cache, HK_STAT_REMOTE_HITS) == KERNELS ||
                    gb_fail("the server did not serve every kernel"));
  for (uint32_t i = 0; right && i < KERNELS; i++)
    right = suite_shelf_check(&c->shelf, defs[i], c->salt + i);
  return right;
}

static bool compare_fetches(gb_state *state, cluster *c, hk_def *const *defs, int port) {
  double one_by_one[ROUNDS], at_once[ROUNDS];
  gb_start(state);
  for (size_t i = 0; i < ROUNDS; i++)
    if (!time_fetches(c, defs, port, false, &one_by_one[i]) ||
        !time_fetches(c, defs, port, true, &at_once[i]))
      return false;
  double slow = suite_median(one_by_one, ROUNDS), fast = suite_median(at_once, ROUNDS);
  gb_add_time(state, fast);
  gb_stop(state);
  gb_counter(state, "one_by_one_ms", slow * 1e3);
  gb_counter(state, "warmup_ms", fast * 1e3);
  gb_counter(state, "speedup", slow / fast);
  gb_counter(state, "cpus", suite_cpu_count());
  return true;
}

static bool measure_warm_up(gb_state *state, cluster *c) {
  hk_def *defs[KERNELS] = {0};
  relay slow = {0};
  bool right = suite_unpin() &&
               (relay_start(c->port, LATENCY_MS, &slow) || gb_fail("the relay does not start"));
  for (uint32_t i = 0; right && i < KERNELS; i++) {
    char text[SHELF_TEXT_BYTES];
    suite_shelf_spell(c->salt + i, false, text);
    right = suite_shelf_define(&c->shelf, text, &defs[i]);
  }
  right = right && obtain_all(c, defs, true) && compare_fetches(state, c, defs, slow.port);
  relay_stop(&slow);
  for (size_t i = 0; i < KERNELS; i++)
    if (defs[i])
      hk_def_release(defs[i]);
  return right;
}

/* ---- A killed holder ---- */

typedef struct takeover {
  pid_t holder;
  int pipe[2];
  useconds_t delay;
  double killed, compiled;
} takeover;

static void hold_for_ever(void *user, const char *kernel, hk_target *target,
                          const hk_options *options) {
  (void)kernel, (void)target, (void)options;
  if (write(((takeover *)user)->pipe[1], "", 1) == 1)
    for (;;)
      pause();
}

static void note_compile(void *user, const char *kernel, hk_target *target,
                         const hk_options *options) {
  (void)kernel, (void)target, (void)options;
  ((takeover *)user)->compiled = suite_now();
}

static void *kill_holder(void *argument) {
  takeover *t = argument;
  usleep(t->delay);
  t->killed = suite_now();
  kill(t->holder, SIGKILL);
  waitpid(t->holder, NULL, 0);
  return NULL;
}

/* From the kill until the process that was waiting begins its own compile. */
static bool time_takeover(cluster *c, useconds_t delay, double *out) {
  takeover t = {.delay = delay};
  c->salt++;
  if (pipe(t.pipe) != 0)
    return gb_fail("cannot make a pipe");
  if ((t.holder = fork()) == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        !hk_cache_freeze(c->shelf.cache, hold_for_ever, &t))
      (void)suite_shelf_time(&c->shelf, c->salt, HK_STAT_COMPILES, false, out);
    _exit(EXIT_FAILURE);
  }
  close(t.pipe[1]);
  pthread_t killer;
  bool holds = t.holder > 0 && read(t.pipe[0], &(char){0}, 1) == 1 &&
               pthread_create(&killer, NULL, kill_holder, &t) == 0;
  close(t.pipe[0]);
  if (!holds)
    return gb_fail("the holder does not start");
  bool right = suite_ok(hk_cache_freeze(c->shelf.cache, note_compile, &t)) &&
               suite_shelf_time(&c->shelf, c->salt, HK_STAT_COMPILES, true, out);
  pthread_join(killer, NULL);
  *out = t.compiled - t.killed;
  return right && (*out > 0 || gb_fail("the lease did not hold")) && suite_shelf_reopen(&c->shelf);
}

/* The kills are spread over the time between two renewals, which is a quarter of the lease. */
static bool measure_takeover(gb_state *state, cluster *c) {
  enum { KILLS = 5 };
  char lease[16];
  snprintf(lease, sizeof lease, "%d", LEASE_MS / 1000);
  c->shelf.settings[2] = "dir=";
  bool right = setenv("HKCACHE_REMOTE_LEASE", lease, 1) == 0;
  double longest = 0, one;
  gb_start(state);
  right = right && cluster_take_miss(c, &one);
  for (useconds_t i = 0; right && i < KILLS; i++) {
    right =
        time_takeover(c, 1000 * (LEASE_MS / 4 + LEASE_MS / 4 * (2 * i + 1) / (2 * KILLS)), &one);
    longest = one > longest ? one : longest;
  }
  unsetenv("HKCACHE_REMOTE_LEASE");
  gb_add_time(state, longest);
  gb_stop(state);
  gb_counter(state, "longest_ms", longest * 1e3);
  gb_counter(state, "of_lease", longest * 1e3 / LEASE_MS);
  return right;
}

SUITE_GROUP(73) {
  static const server_kind kinds[] = {{"redis", false, false},
                                      {"rediss", false, true},
                                      {"s3", true, false},
                                      {"s3_https", true, true}};
  const suite_loader *host = suite_loaders;
  while (strcmp(host->backend->name, "host") != 0)
    host++;
  for (size_t i = 0; i < SUITE_COUNT(kinds); i++) {
    cluster_job job = {host, kinds[i], cluster_measure_hit};
    gb_options options = {.iterations = 1, .manual_time = true, .milliseconds = true};
    gb_add(cluster_run, &job, sizeof job, options, "server/hit/%s", kinds[i].name);
    options.repetitions = 1;
    job.measure = measure_warm_up;
    gb_add(cluster_run, &job, sizeof job, options, "server/warmup/%s", kinds[i].name);
    job.measure = measure_takeover;
    gb_add(cluster_run, &job, sizeof job, options, "server/takeover/%s", kinds[i].name);
  }
}
