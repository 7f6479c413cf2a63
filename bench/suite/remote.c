/* Hits from a Redis server on loopback, and the traffic of a hit, a miss and a wait.
 *
 * A hit is timed as in disk.c, on a connection that is open. It covers the directory's miss and
 * claim, the request, the tag, the write to the directory and the load. "without_dir_us" is for a
 * cache that has no directory. Traffic is what the server itself counts. */
#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../redis/server.h"
#include "shelf.h"

#define HITS 100
#define COMPILES 3
#define WAIT_MICROSECONDS 1000000

typedef struct cluster {
  suite_shelf shelf;
  redis_server server;
  char remote[64];
  uint32_t salt;
} cluster;

static bool begin(const suite_loader *loader, cluster *c) {
  if (!suite_shelf_create(loader, &c->shelf) || !suite_shelf_salt(&c->salt))
    return false;
  redis_start started = redis_server_start(c->shelf.root, &c->server);
  if (started != REDIS_STARTED)
    return started == REDIS_ABSENT ? gb_skip("there is no redis-server; install redis-tools")
                                   : gb_fail("redis-server does not start");
  snprintf(c->remote, sizeof c->remote, "remote=redis://127.0.0.1:%d", c->server.port);
  c->shelf.settings[0] = c->remote;
  c->shelf.settings[1] =
      "remote_key=000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
  char notice[256];
  return suite_shelf_reopen(&c->shelf) &&
         (!hk_cache_notice(c->shelf.cache, notice, sizeof notice) || gb_skip("%s", notice));
}

static void empty_directory(const cluster *c) {
  char pattern[SHELF_PATH_BYTES];
  snprintf(pattern, sizeof pattern, "%s/cache/*/*.hk", c->shelf.root);
  glob_t found = {0};
  for (size_t i = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0; i > 0; i--)
    unlink(found.gl_pathv[i - 1]);
  globfree(&found);
}

static bool take_hit(cluster *c, bool check, double *out) {
  empty_directory(c);
  return suite_shelf_time(&c->shelf, c->salt, HK_STAT_REMOTE_HITS, check, out);
}

/* Closing the cache sees the upload and the lease's release through. */
static bool take_miss(cluster *c, double *out) {
  return suite_shelf_time(&c->shelf, ++c->salt, HK_STAT_COMPILES, false, out) &&
         suite_shelf_reopen(&c->shelf);
}

/* ---- Against compiling ---- */

static bool time_hits(cluster *c, double *out) {
  double times[HITS];
  bool right = take_hit(c, true, out);
  for (size_t i = 0; i < HITS && right; i++)
    right = take_hit(c, false, &times[i]);
  *out = right ? suite_median(times, HITS) : 0;
  return right;
}

static bool measure_hit(gb_state *state, cluster *c) {
  double compiles[COMPILES], hit, without_dir;
  if (!take_miss(c, &hit)) /* a process's first compile also loads the compiler */
    return false;
  for (size_t i = 0; i < COMPILES; i++)
    if (!suite_shelf_time(&c->shelf, ++c->salt, HK_STAT_COMPILES, false, &compiles[i]))
      return false;
  if (!suite_shelf_reopen(&c->shelf))
    return false;
  gb_start(state);
  if (!time_hits(c, &hit))
    return false;
  gb_add_time(state, hit);
  gb_stop(state);
  c->shelf.settings[2] = "dir=";
  if (!suite_shelf_reopen(&c->shelf) || !time_hits(c, &without_dir))
    return false;
  double compile = suite_median(compiles, COMPILES);
  gb_counter(state, "hit_us", hit * 1e6);
  gb_counter(state, "without_dir_us", without_dir * 1e6);
  gb_counter(state, "compile_ms", compile * 1e3);
  gb_counter(state, "speedup", compile / hit);
  return true;
}

/* ---- Traffic ---- */

typedef struct traffic {
  long long requests, received, sent, connections;
} traffic;

static bool reset_traffic(cluster *c) {
  return redis_server_ask(&c->server, "CONFIG", "RESETSTAT") || gb_fail("the server is gone");
}

/* The server also counts the commands that a script runs: a GET, and then a DEL or a PEXPIRE. */
static bool read_traffic(cluster *c, traffic *out) {
  const char *info = redis_server_ask(&c->server, "INFO", "ALL");
  if (!info)
    return gb_fail("the server is gone");
  *out = (traffic){redis_figure(info, "total_commands_processed:") -
                       2 * redis_figure(info, "cmdstat_eval:calls="),
                   redis_figure(info, "total_net_input_bytes:"),
                   redis_figure(info, "total_net_output_bytes:"),
                   redis_figure(info, "total_connections_received:")};
  return true;
}

/* Plays another machine, which holds the lease of the only entry and has not uploaded it yet. */
typedef struct holder {
  redis_server *server;
  char entry[192], lease[192];
  useconds_t delay;
  bool has_landed;
} holder;

static bool begin_holding(cluster *c, useconds_t delay, holder *out) {
  *out = (holder){&c->server, .delay = delay};
  const char *name = redis_server_ask(&c->server, "KEYS", "hkcache:1:entry:*");
  if (!name || !strchr(name, ':'))
    return gb_fail("the server has no entry");
  snprintf(out->entry, sizeof out->entry, "%s", name);
  snprintf(out->lease, sizeof out->lease, "hkcache:1:lease%s", strrchr(name, ':'));
  return (redis_server_ask(&c->server, "RENAME", out->entry, "aside") &&
          redis_server_ask(&c->server, "SET", out->lease, "0123456789abcdef0123456789abcdef")) ||
         gb_fail("the server is gone");
}

static void *end_holding(void *argument) {
  holder *h = argument;
  usleep(h->delay);
  h->has_landed = redis_server_ask(h->server, "RENAME", "aside", h->entry) &&
                  redis_server_ask(h->server, "DEL", h->lease);
  return NULL;
}

static bool take_wait(cluster *c, bool looks_up, traffic *out) {
  holder h;
  pthread_t thread;
  double unused;
  if (!begin_holding(c, looks_up ? WAIT_MICROSECONDS : 0, &h) || !reset_traffic(c))
    return false;
  if (pthread_create(&thread, NULL, end_holding, &h) != 0)
    return gb_fail("cannot start a thread");
  bool right = !looks_up || take_hit(c, false, &unused);
  pthread_join(thread, NULL);
  return right && (h.has_landed || gb_fail("the server is gone")) && read_traffic(c, out);
}

/* `own` is the benchmark's share of it. */
static void report(gb_state *state, const char *kind, const traffic *all, const traffic *own) {
  const char *const names[] = {"requests", "bytes_in", "bytes_out", "connections"};
  const long long values[] = {all->requests - own->requests, all->received - own->received,
                              all->sent - own->sent, all->connections - own->connections};
  for (size_t i = 0; i < SUITE_COUNT(names); i++) {
    char name[32];
    snprintf(name, sizeof name, "%s_%s", kind, names[i]);
    gb_counter(state, name, (double)values[i]);
  }
}

/* Each is the first lookup of a new cache. */
static bool measure_traffic(gb_state *state, cluster *c) {
  traffic idle = {0}, miss = {0}, hit = {0}, holding = {0}, wait = {0};
  double seconds = 0;
  gb_start(state);
  if (!reset_traffic(c) || !read_traffic(c, &idle) || !reset_traffic(c) ||
      !take_miss(c, &seconds) || !read_traffic(c, &miss) || !reset_traffic(c) ||
      !take_hit(c, true, &seconds) || !read_traffic(c, &hit) || !suite_shelf_reopen(&c->shelf) ||
      !take_wait(c, false, &holding) || !take_wait(c, true, &wait))
    return false;
  gb_add_time(state, seconds);
  gb_stop(state);
  report(state, "hit", &hit, &idle);
  report(state, "miss", &miss, &idle);
  report(state, "wait", &wait, &holding);
  return true;
}

typedef struct job {
  const suite_loader *loader;
  bool (*measure)(gb_state *state, cluster *c);
} job;

static bool run(gb_state *state, void *arg) {
  const job *self = arg;
  cluster c = {0};
  bool right = begin(self->loader, &c) && self->measure(state, &c);
  hk_cache_destroy(c.shelf.cache);
  redis_server_stop(&c.server);
  suite_shelf_destroy(&c.shelf);
  return right;
}

SUITE_GROUP(72) {
  for (size_t i = 0; i < SUITE_COUNT(suite_loaders); i++) {
    const char *name = suite_loaders[i].backend->name;
    job arg = {&suite_loaders[i], measure_hit};
    gb_options options = {.iterations = 1, .manual_time = true, .milliseconds = true};
    gb_add(run, &arg, sizeof arg, options, "remote/hit/%s", name);
    arg.measure = measure_traffic;
    options.repetitions = 1;
    gb_add(run, &arg, sizeof arg, options, "remote/traffic/%s", name);
  }
}
