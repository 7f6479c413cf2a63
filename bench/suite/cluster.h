/* A scratch server of any kind, and a cache that uses it. */
#ifndef HK_BENCH_CLUSTER_H
#define HK_BENCH_CLUSTER_H

#include "../servers/servers.h"
#include "shelf.h"

typedef struct server_kind {
  const char *name;
  bool is_s3, is_tls;
} server_kind;

typedef struct cluster {
  suite_shelf shelf;
  server_kind kind;
  redis_server server;
  minio_server minio;
  int port;
  char remote[64];
  uint32_t salt; /* of the latest kernel that was compiled */
} cluster;

typedef struct cluster_job {
  const suite_loader *loader;
  server_kind kind;
  bool (*measure)(gb_state *state, cluster *c);
} cluster_job;

/* A benchmark whose argument is a cluster_job. */
bool cluster_run(gb_state *state, void *job);
/* Reopens the cache, so that it reaches the server through that port of loopback. */
bool cluster_aim(cluster *c, int port);
void cluster_empty_directory(const cluster *c);
bool cluster_take_hit(cluster *c, bool check, double *out);
bool cluster_take_miss(cluster *c, double *out);
/* Times hits against compiling. */
bool cluster_measure_hit(gb_state *state, cluster *c);

#endif
