/* Looking up a server, connecting, sending and receiving, each within a deadline. */
#include "store/shared/client.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "sync/thread.h"

/* ---- Looking up a name. getaddrinfo has no deadline and cannot be interrupted, so it runs on a
 * thread of its own, which is left behind if it is late. ---- */

typedef struct endpoint {
  struct sockaddr_storage address;
  socklen_t size;
} endpoint;

typedef struct endpoint_list {
  endpoint items[8];
  size_t count;
} endpoint_list;

typedef struct name_lookup {
  char host[sizeof((hk_peer *)0)->host];
  unsigned port;
  int error;
  endpoint_list found;
  atomic_bool one_has_left; /* of its two threads, the second to leave frees it */
} name_lookup;

static int look_up(const char *host, unsigned port, int flags, endpoint_list *out) {
  char service[16];
  snprintf(service, sizeof service, "%u", port);
  const struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  struct addrinfo *list;
  int error = getaddrinfo(hk_host_is_localhost(host) ? "localhost" : host, service, &hints, &list);
  if (error)
    return error;
  for (struct addrinfo *at = list; at && out->count < HK_LENGTH(out->items); at = at->ai_next) {
    memcpy(&out->items[out->count].address, at->ai_addr, at->ai_addrlen);
    out->items[out->count++].size = at->ai_addrlen;
  }
  freeaddrinfo(list);
  return 0;
}

static void *run_lookup(void *argument) {
  name_lookup *q = argument;
  q->error = look_up(q->host, q->port, 0, &q->found);
  if (atomic_exchange(&q->one_has_left, true))
    free(q);
  return NULL;
}

static hk_status look_up_name(const hk_peer *peer, int64_t deadline, endpoint_list *out) {
  name_lookup *q = calloc(1, sizeof *q);
  if (!q)
    return hk_fail_memory();
  memcpy(q->host, peer->host, sizeof q->host);
  q->port = peer->port;
  int error = hk_thread_start(run_lookup, q, NULL);
  if (error) {
    free(q);
    return hk_fail_errno(error, "cannot start a thread to look up its name");
  }
  while (!atomic_load(&q->one_has_left) && hk_now_ms() < deadline)
    hk_sleep_ms(1);
  if (!atomic_exchange(&q->one_has_left, true))
    return hk_fail(HK_ERROR_IO, "the lookup of its name took longer than remote_timeout");
  *out = q->found;
  error = q->error;
  free(q);
  return error ? hk_fail(HK_ERROR_IO, "cannot look up its name: %s", gai_strerror(error)) : HK_OK;
}

static hk_status resolve(const hk_peer *peer, int64_t deadline, endpoint_list *out) {
  out->count = 0;
  if (*peer->host)
    return look_up(peer->host, peer->port, AI_NUMERICHOST, out) == 0
               ? HK_OK
               : look_up_name(peer, deadline, out);
  struct sockaddr_un local = {.sun_family = AF_UNIX};
  _Static_assert(sizeof local.sun_path == sizeof peer->path, "the parser checks the length");
  memcpy(local.sun_path, peer->path, sizeof local.sun_path);
  memcpy(&out->items[0].address, &local, sizeof local);
  out->items[out->count++].size = sizeof local;
  return HK_OK;
}

/* ---- Sockets ---- */

/* Gives 0 or an errno. A socket that is ready counts even after the deadline, because then this
 * process was slow, and not the server. */
static int await(int fd, short events, int64_t deadline) {
  for (;;) {
    int64_t left = deadline - hk_now_ms();
    int ready = poll(&(struct pollfd){fd, events, 0}, 1,
                     left < 0         ? 0
                     : left > INT_MAX ? INT_MAX
                                      : (int)left);
    if (ready > 0)
      return 0;
    if (ready < 0 && errno != EINTR)
      return errno;
    if (left <= 0)
      return ETIMEDOUT;
  }
}

static hk_status fail(int error, const char *action) {
  if (error == ETIMEDOUT)
    return hk_fail(HK_ERROR_IO, "cannot %s within remote_timeout", action);
  return hk_fail_errno(error, "cannot %s", action);
}

static int connect_to(int fd, const endpoint *to, int64_t deadline) {
  while (connect(fd, (const struct sockaddr *)&to->address, to->size) != 0) {
    int error = errno;
    if (error == EINPROGRESS) {
      socklen_t size = sizeof error;
      if (!(error = await(fd, POLLOUT, deadline)) &&
          getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0)
        error = errno;
      return error;
    }
    if (error != EAGAIN)
      return error;
    /* A Unix socket's backlog is full, and poll cannot tell when there is room. */
    if (hk_now_ms() >= deadline)
      return ETIMEDOUT;
    hk_sleep_ms(5);
  }
  return 0;
}

static int open_one(const endpoint *to, int64_t deadline, int *out) {
  int family = to->address.ss_family;
  int fd = hk_fd_above_streams(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd < 0)
    return errno;
  if (family != AF_UNIX)
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  int error = connect_to(fd, to, deadline);
  if (error)
    close(fd);
  else
    *out = fd;
  return error;
}

hk_status hk_socket_connect(const hk_peer *peer, int64_t deadline, int *out) {
  endpoint_list endpoints;
  hk_status status = resolve(peer, deadline, &endpoints);
  if (status)
    return status;
  int error = EADDRNOTAVAIL;
  /* Each address gets a share of the time, so that a silent one does not hide the next. */
  for (size_t i = 0; i < endpoints.count && error; i++) {
    int64_t now = hk_now_ms();
    error =
        open_one(&endpoints.items[i], now + (deadline - now) / (int64_t)(endpoints.count - i), out);
  }
  return error ? fail(error, "connect") : HK_OK;
}

hk_status hk_socket_send(int fd, const char *bytes, size_t size, int64_t deadline) {
  while (size) {
    ssize_t sent = send(fd, bytes, size, MSG_NOSIGNAL);
    int error = sent >= 0 ? 0 : errno == EAGAIN ? await(fd, POLLOUT, deadline) : errno;
    if (error)
      return fail(error, "send a request");
    bytes += sent > 0 ? sent : 0;
    size -= sent > 0 ? (size_t)sent : 0;
  }
  return HK_OK;
}

hk_status hk_socket_receive(int fd, char *to, size_t room, int64_t deadline, size_t *out_size) {
  ssize_t got;
  while ((got = recv(fd, to, room, 0)) < 0) {
    int error = errno == EAGAIN ? await(fd, POLLIN, deadline) : errno;
    if (error)
      return fail(error, "get a reply");
  }
  *out_size = (size_t)got;
  return got ? HK_OK : hk_fail(HK_ERROR_IO, "it closed the connection");
}
