/* Scratch servers besides Redis, for tests and benchmarks. Each listens on a free port of loopback,
 * and dies with the thread that started it. */
#ifndef HK_BENCH_SERVERS_H
#define HK_BENCH_SERVERS_H

#include "redis.h"

/* ---- tls.c ---- */

/* Makes an authority, ca.crt, in `directory`; and public.crt and private.key, which it signs for
 * 127.0.0.1, server.test and the names below that. False if the command `openssl` fails. */
bool certificates_make(const char *directory);
/* Makes a running Redis server serve TLS too, with that certificate of `directory`. Gives the port,
 * or 0 if the server has no TLS. */
int redis_server_add_tls(redis_server *server, const char *directory, const char *certificate);

/* ---- minio.c. HK_TEST_MINIO names the program, which is otherwise `minio` on the PATH. ---- */

#define MINIO_BUCKET "kernels"
#define MINIO_ID "tester"
#define MINIO_SECRET "hunter2/hunter2+"

typedef struct minio_server {
  pid_t pid; /* 0 while none runs */
  int port;
} minio_server;

/* It has the empty MINIO_BUCKET, whose objects become folders of directory/data/MINIO_BUCKET. It
 * serves HTTPS if `directory` has certificates, and takes BUCKET.server.test for a bucket. */
server_start minio_server_start(const char *directory, minio_server *out);
void minio_server_stop(minio_server *server);

/* ---- relay.c: a slow network ---- */

typedef struct relay {
  pid_t pid; /* 0 while none runs */
  int port;
} relay;

/* Passes connections on to a port of loopback. Each round trip takes `latency_ms` longer, and so
 * does connecting. */
bool relay_start(int to_port, int latency_ms, relay *out);
void relay_stop(relay *running);

#endif
