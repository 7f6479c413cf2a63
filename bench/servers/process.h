/* The process of a scratch server, whichever program it runs. */
#ifndef HK_BENCH_SERVERS_PROCESS_H
#define HK_BENCH_SERVERS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

typedef enum server_start { SERVER_STARTED, SERVER_ABSENT, SERVER_FAILED } server_start;

enum {
  SERVER_NOT_FOUND = 127, /* the exit status of a child whose program is not installed */
  SERVER_TRIES = 5        /* another process may take the port before the server does */
};

/* As fork, but the child dies with the calling thread. */
pid_t server_fork(void);
/* Waits until `is_ready` says so. If the process ends first, *pid becomes 0. */
server_start server_await(pid_t *pid, bool (*is_ready)(void *), void *argument);
/* Kills it unless *pid is 0, and leaves 0 there. */
void server_kill(pid_t *pid);

/* A socket that is bound to a free port of loopback, or -1. */
int server_bind_loopback(int *out_port);
/* Gives a port of loopback that was free just now, for a server that binds its own socket. */
bool server_find_port(int *out_port);

#endif
