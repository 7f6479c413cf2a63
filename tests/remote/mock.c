#include "remote/mock.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "remote/harness.h"

atomic_int mock_connections;

static struct {
  int listener, filler;
  mock_manner manner;
  const char *reply;
  pthread_t thread;
  bool has_thread;
  atomic_bool stops;
} mock = {.listener = -1, .filler = -1};

static bool await(int fd, short events) {
  while (!mock.stops)
    if (poll(&(struct pollfd){fd, events, 0}, 1, 5) > 0)
      return true;
  return false;
}

static void converse(int fd) {
  char request[4096];
  if (!await(fd, POLLIN) || recv(fd, request, sizeof request, 0) <= 0 ||
      send(fd, mock.reply, strlen(mock.reply), MSG_NOSIGNAL) < 0)
    return;
  if (mock.manner == MOCK_STALLS)
    await(fd, POLLRDHUP);
  while (mock.manner == MOCK_DRIPS && !mock.stops && send(fd, "x", 1, MSG_NOSIGNAL) == 1)
    usleep(5000);
  /* An orderly end before the reset makes the writer's next call the one that raises SIGPIPE. */
  shutdown(fd, SHUT_RDWR);
}

static void *serve(void *unused) {
  for (int fd; await(mock.listener, POLLIN) && (fd = accept(mock.listener, NULL, NULL)) >= 0;) {
    mock_connections++;
    converse(fd);
    close(fd);
  }
  return unused;
}

static void fill_backlog(void) {
  struct sockaddr_in address;
  socklen_t size = sizeof address;
  mock.filler = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  require(listen(mock.listener, 0) == 0 &&
          getsockname(mock.listener, (struct sockaddr *)&address, &size) == 0 &&
          connect(mock.filler, (struct sockaddr *)&address, size) == 0);
}

void mock_start(mock_manner manner, const char *reply) {
  mock_stop();
  int port = 0;
  require((mock.listener = redis_bind_loopback(&port)) >= 0);
  server_url = text_of("redis://127.0.0.1:%d", port);
  mock.manner = manner;
  mock.reply = reply;
  mock.stops = false;
  mock_connections = 0;
  if (manner == MOCK_NEVER_ACCEPTS)
    fill_backlog();
  else if (manner != MOCK_REFUSES)
    require(mock.has_thread = listen(mock.listener, 16) == 0 &&
                              pthread_create(&mock.thread, NULL, serve, NULL) == 0);
}

void mock_stop(void) {
  mock.stops = true;
  if (mock.has_thread)
    pthread_join(mock.thread, NULL);
  if (mock.listener >= 0)
    close(mock.listener);
  if (mock.filler >= 0)
    close(mock.filler);
  mock.has_thread = false;
  mock.listener = mock.filler = -1;
}
