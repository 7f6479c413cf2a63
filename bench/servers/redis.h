/* A scratch Redis server for tests and benchmarks, on a free port of loopback and a Unix socket. It
 * saves nothing, and dies with the thread that started it. HK_TEST_REDIS names another program,
 * such as valkey-server. */
#ifndef HK_BENCH_SERVERS_REDIS_H
#define HK_BENCH_SERVERS_REDIS_H

#include <stdbool.h>
#include <stdio.h>

#include "process.h"

typedef struct redis_server {
  pid_t pid; /* 0 while none runs */
  int port;
  char socket[108];
  FILE *control; /* our own connection */
  char *reply;   /* the latest */
  size_t reply_size;
} redis_server;

/* Its socket and log go in `directory`. */
server_start redis_server_start(const char *directory, redis_server *out);
/* Kills it, if it runs. */
void redis_server_stop(redis_server *server);

/* Sends the words, which end with a NULL, and then `bytes` as one more unless that is NULL. Gives
 * the reply's text: "" for nil, the first item of an array, and NULL for an error. This shares no
 * code with the library, so that it can check it. */
const char *redis_server_send(redis_server *server, const char *const *words, const void *bytes,
                              size_t size);
#define redis_server_ask(server, ...)                                                              \
  redis_server_send(server, (const char *const[]){__VA_ARGS__, NULL}, NULL, 0)

/* The number that follows `label` in an answer to INFO, or 0. */
long long redis_figure(const char *info, const char *label);

#endif
