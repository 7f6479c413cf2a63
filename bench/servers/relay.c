/* The relay is a process of its own. It holds what a client sends for the whole latency, and passes
 * replies on at once. */
#include "servers.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PAIRS = 64, MAX_PARCELS = 256, PARCEL_BYTES = 32768 };

typedef struct pair {
  int client, server; /* both 0 in a free slot */
  int64_t connected;  /* when the client's handshake would have ended */
} pair;

typedef struct parcel {
  pair *to; /* NULL if that has closed */
  int64_t due;
  ssize_t size;
  char bytes[PARCEL_BYTES];
} parcel;

static pair pairs[MAX_PAIRS];
static parcel parcels[MAX_PARCELS]; /* a ring, in the order of arrival */
static size_t first, last;

static int64_t now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void accept_client(int listener, int to_port, int64_t latency) {
  const struct sockaddr_in address = {
      AF_INET, htons((uint16_t)to_port), {htonl(INADDR_LOOPBACK)}, {0}};
  pair *p = pairs;
  while (p->client)
    if (++p == pairs + MAX_PAIRS)
      _exit(EXIT_FAILURE);
  *p = (pair){accept(listener, NULL, NULL), socket(AF_INET, SOCK_STREAM, 0), now_us() + latency};
  if (p->client < 0 || connect(p->server, (const struct sockaddr *)&address, sizeof address) != 0)
    _exit(EXIT_FAILURE);
  (void)setsockopt(p->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  (void)setsockopt(p->server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void close_pair(pair *p) {
  for (size_t i = first; i < last; i++)
    if (parcels[i % MAX_PARCELS].to == p)
      parcels[i % MAX_PARCELS].to = NULL;
  close(p->client);
  close(p->server);
  *p = (pair){0};
}

static bool hold_request(pair *p, int64_t latency) {
  if (last - first == MAX_PARCELS)
    return true;
  parcel *held = &parcels[last % MAX_PARCELS];
  int64_t now = now_us();
  held->to = p;
  held->due = (now > p->connected ? now : p->connected) + latency;
  held->size = recv(p->client, held->bytes, sizeof held->bytes, 0);
  last += held->size > 0;
  return held->size > 0;
}

static bool pass_reply(const pair *p) {
  char bytes[65536];
  ssize_t size = recv(p->server, bytes, sizeof bytes, 0);
  return size > 0 && send(p->client, bytes, (size_t)size, MSG_NOSIGNAL) == size;
}

/* Gives the microseconds until the next one is due. */
static int64_t deliver(void) {
  int64_t now = now_us(), next = 1000000;
  for (size_t i = first; i < last; i++) {
    parcel *held = &parcels[i % MAX_PARCELS];
    if (held->to && held->due <= now) {
      (void)send(held->to->server, held->bytes, (size_t)held->size, MSG_NOSIGNAL);
      held->to = NULL;
    }
    if (held->to && held->due - now < next)
      next = held->due - now;
    first += i == first && !held->to;
  }
  return next;
}

static void serve(int listener, int to_port, int64_t latency) {
  for (;;) {
    struct pollfd fds[2 * MAX_PAIRS + 1] = {[2 * MAX_PAIRS] = {listener, POLLIN, 0}};
    for (size_t i = 0; i < MAX_PAIRS; i++) {
      fds[2 * i] = (struct pollfd){pairs[i].client ? pairs[i].client : -1, POLLIN, 0};
      fds[2 * i + 1] = (struct pollfd){pairs[i].client ? pairs[i].server : -1, POLLIN, 0};
    }
    const size_t count = sizeof fds / sizeof *fds;
    int64_t wait = deliver();
    (void)ppoll(fds, count, &(struct timespec){wait / 1000000, wait % 1000000 * 1000}, NULL);
    for (size_t i = 0; i < MAX_PAIRS; i++)
      if ((fds[2 * i].revents && !hold_request(&pairs[i], latency)) ||
          (fds[2 * i + 1].revents && !pass_reply(&pairs[i])))
        close_pair(&pairs[i]);
    if (fds[count - 1].revents)
      accept_client(listener, to_port, latency);
  }
}

bool relay_start(int to_port, int latency_ms, relay *out) {
  *out = (relay){0};
  int listener = server_bind_loopback(&out->port);
  if (listener < 0)
    return false;
  pid_t parent = getpid(), pid = listen(listener, MAX_PAIRS) == 0 ? fork() : -1;
  if (pid == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
      serve(listener, to_port, (int64_t)latency_ms * 1000);
    _exit(EXIT_FAILURE);
  }
  close(listener);
  out->pid = pid > 0 ? pid : 0;
  return pid > 0;
}

void relay_stop(relay *running) {
  if (running->pid) {
    kill(running->pid, SIGKILL);
    waitpid(running->pid, NULL, 0);
  }
  running->pid = 0;
}
