#include "remote/mock.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "remote/harness.h"

atomic_int mock_connections;
int mock_port;

enum { MAX_REQUESTS = 32, REQUEST_BYTES = 4096 };

static char requests[MAX_REQUESTS][REQUEST_BYTES];
static atomic_int answered;

static struct {
  int listener, filler;
  mock_manner manner;
  const char *reply, *script[MAX_REQUESTS];
  int script_length;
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
  static const char flood[1 << 16];
  while (mock.manner == MOCK_FLOODS && await(fd, POLLOUT) &&
         (send(fd, flood, sizeof flood, MSG_NOSIGNAL | MSG_DONTWAIT) > 0 || errno == EAGAIN))
    continue;
  /* An orderly end before the reset makes the writer's next call the one that raises SIGPIPE. */
  shutdown(fd, SHUT_RDWR);
}

static void converse_in_http(int fd) {
  char request[REQUEST_BYTES] = "";
  for (size_t size = 0; !strstr(request, "\r\n\r\n");) {
    ssize_t got = await(fd, POLLIN) ? recv(fd, request + size, sizeof request - 1 - size, 0) : 0;
    if (got <= 0)
      return;
    size += (size_t)got;
  }
  int index = answered;
  if (index < MAX_REQUESTS)
    memcpy(requests[index], request, sizeof request);
  answered++;
  const char *reply = mock.script[index < mock.script_length ? index : mock.script_length - 1];
  (void)send(fd, reply, strlen(reply), MSG_NOSIGNAL);
  shutdown(fd, SHUT_WR);
  while (await(fd, POLLIN) && recv(fd, request, sizeof request, 0) > 0)
    continue;
}

const char *mock_request(int index) {
  require(index < answered && index < MAX_REQUESTS);
  return requests[index];
}

static void *serve(void *unused) {
  for (int fd; await(mock.listener, POLLIN) && (fd = accept(mock.listener, NULL, NULL)) >= 0;) {
    mock_connections++;
    (mock.manner == MOCK_HTTP ? converse_in_http : converse)(fd);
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

static void bind_port(void) {
  mock_stop();
  require((mock.listener = server_bind_loopback(&mock_port)) >= 0);
  aim_at("127.0.0.1", mock_port);
}

static void begin(mock_manner manner) {
  mock.manner = manner;
  answered = 0;
  mock.stops = false;
  mock_connections = 0;
  if (manner == MOCK_NEVER_ACCEPTS)
    fill_backlog();
  else if (manner != MOCK_REFUSES)
    require(mock.has_thread = listen(mock.listener, 16) == 0 &&
                              pthread_create(&mock.thread, NULL, serve, NULL) == 0);
}

void mock_start(mock_manner manner, const char *reply) {
  bind_port();
  mock.reply = reply;
  begin(manner);
}

static const char *spell_reply(const char *reply) {
  const char *gap = strstr(reply, "\n\n"), *end = gap ? gap : reply + strlen(reply);
  hk_text head = {0};
  for (const char *at = reply; at < end; at++) {
    if (hk_starts_with(at, "PORT")) {
      hk_text_printf(&head, "%d", mock_port);
      at += strlen("PORT") - 1;
    } else {
      hk_text_printf(&head, "%s%c", *at == '\n' ? "\r" : "", *at);
    }
  }
  const char *whole = text_of("HTTP/1.1 %s\r\nConnection: close\r\n\r\n%s", hk_text_string(&head),
                              gap ? gap + 2 : "");
  hk_text_free(&head);
  return whole;
}

void mock_start_http(const char *const *replies) {
  bind_port();
  for (mock.script_length = 0; *replies; replies++) {
    require(mock.script_length < MAX_REQUESTS);
    mock.script[mock.script_length++] = spell_reply(*replies);
  }
  begin(MOCK_HTTP);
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
