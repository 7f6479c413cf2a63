/* A hit is timed as in disk.c, on a connection that is open. It covers the directory's miss and
 * claim, the request, the tag, the write to the directory and the load. "without_dir_us" is for a
 * cache that has no directory. */
#include "cluster.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#define HITS 100
#define COMPILES 3

/* ---- The server ---- */

static bool start_server(cluster *c) {
  const char *root = c->shelf.root;
  if (c->kind.is_tls && !certificates_make(root))
    return gb_skip("the command openssl makes no certificates; install openssl");
  if (c->kind.is_s3) {
    server_start started = minio_server_start(root, &c->minio);
    c->port = c->minio.port;
    return started == SERVER_STARTED ||
           (started == SERVER_ABSENT ? gb_skip("there is no minio; run tools/minio.sh")
                                     : gb_fail("minio does not start"));
  }
  server_start started = redis_server_start(root, &c->server);
  if (started != SERVER_STARTED)
    return started == SERVER_ABSENT ? gb_skip("there is no redis-server; install redis-tools")
                                    : gb_fail("redis-server does not start");
  c->port = c->kind.is_tls ? redis_server_add_tls(&c->server, root, "public.crt") : c->server.port;
  return c->port || gb_skip("this redis-server has no TLS");
}

/* The caller's own AWS settings stay out of it. */
static bool set_variables(const cluster *c, int port) {
  char authority[SHELF_PATH_BYTES], endpoint[64];
  snprintf(authority, sizeof authority, "%s/ca.crt", c->shelf.root);
  snprintf(endpoint, sizeof endpoint, "http%s://127.0.0.1:%d", c->kind.is_tls ? "s" : "", port);
  const char *const variables[][2] = {{"HKCACHE_REMOTE_CA", c->kind.is_tls ? authority : ""},
                                      {"AWS_ENDPOINT_URL_S3", endpoint},
                                      {"AWS_ACCESS_KEY_ID", MINIO_ID},
                                      {"AWS_SECRET_ACCESS_KEY", MINIO_SECRET},
                                      {"AWS_SESSION_TOKEN", ""},
                                      {"AWS_CONFIG_FILE", "/dev/null"}};
  for (size_t i = 0; i < SUITE_COUNT(variables); i++)
    if (setenv(variables[i][0], variables[i][1], 1) != 0)
      return gb_fail("out of memory");
  return true;
}

bool cluster_aim(cluster *c, int port) {
  if (c->kind.is_s3)
    snprintf(c->remote, sizeof c->remote, "remote=s3://" MINIO_BUCKET);
  else
    snprintf(c->remote, sizeof c->remote, "remote=redis%s://127.0.0.1:%d",
             c->kind.is_tls ? "s" : "", port);
  c->shelf.settings[0] = c->remote;
  c->shelf.settings[1] =
      "remote_key=000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
  char notice[256];
  return set_variables(c, port) && suite_shelf_reopen(&c->shelf) &&
         (!hk_cache_notice(c->shelf.cache, notice, sizeof notice) || gb_skip("%s", notice));
}

bool cluster_run(gb_state *state, void *job) {
  const cluster_job *self = job;
  cluster c = {.kind = self->kind};
  bool right = suite_shelf_create(self->loader, &c.shelf) && suite_shelf_salt(&c.salt) &&
               start_server(&c) && cluster_aim(&c, c.port) && self->measure(state, &c);
  hk_cache_destroy(c.shelf.cache);
  redis_server_stop(&c.server);
  minio_server_stop(&c.minio);
  suite_shelf_destroy(&c.shelf);
  return right;
}

/* ---- Lookups ---- */

void cluster_empty_directory(const cluster *c) {
  char pattern[SHELF_PATH_BYTES];
  snprintf(pattern, sizeof pattern, "%s/cache/*/*.hk", c->shelf.root);
  glob_t found = {0};
  for (size_t i = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0; i > 0; i--)
    unlink(found.gl_pathv[i - 1]);
  globfree(&found);
}

bool cluster_take_hit(cluster *c, bool check, double *out) {
  cluster_empty_directory(c);
  return suite_shelf_time(&c->shelf, c->salt, HK_STAT_REMOTE_HITS, check, out);
}

/* Closing the cache sees the upload and the lease's release through. */
bool cluster_take_miss(cluster *c, double *out) {
  return suite_shelf_time(&c->shelf, ++c->salt, HK_STAT_COMPILES, false, out) &&
         suite_shelf_reopen(&c->shelf);
}

/* ---- Against compiling ---- */

static bool time_hits(cluster *c, double *out) {
  double times[HITS];
  bool right = cluster_take_hit(c, true, out);
  for (size_t i = 0; i < HITS && right; i++)
    right = cluster_take_hit(c, false, &times[i]);
  *out = right ? suite_median(times, HITS) : 0;
  return right;
}

bool cluster_measure_hit(gb_state *state, cluster *c) {
  double compiles[COMPILES], hit, without_dir;
  if (!cluster_take_miss(c, &hit)) /* a process's first compile also loads the compiler */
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
