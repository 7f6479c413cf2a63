/* Hits from a Redis server on loopback for each backend, and the traffic of a hit, a miss and a
 * wait. Traffic is what the server itself counts. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "cluster.h"

#define WAIT_MICROSECONDS 1000000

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
  bool right = !looks_up || cluster_take_hit(c, false, &unused);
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
      !cluster_take_miss(c, &seconds) || !read_traffic(c, &miss) || !reset_traffic(c) ||
      !cluster_take_hit(c, true, &seconds) || !read_traffic(c, &hit) ||
      !suite_shelf_reopen(&c->shelf) || !take_wait(c, false, &holding) ||
      !take_wait(c, true, &wait))
    return false;
  gb_add_time(state, seconds);
  gb_stop(state);
  report(state, "hit", &hit, &idle);
  report(state, "miss", &miss, &idle);
  report(state, "wait", &wait, &holding);
  return true;
}

SUITE_GROUP(72) {
  for (size_t i = 0; i < SUITE_COUNT(suite_loaders); i++) {
    const char *name = suite_loaders[i].backend->name;
    cluster_job arg = {&suite_loaders[i], .measure = cluster_measure_hit};
    gb_options options = {.iterations = 1, .manual_time = true, .milliseconds = true};
    gb_add(cluster_run, &arg, sizeof arg, options, "remote/hit/%s", name);
    arg.measure = measure_traffic;
    options.repetitions = 1;
    gb_add(cluster_run, &arg, sizeof arg, options, "remote/traffic/%s", name);
  }
}
