#include "redis.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Debian's redis-server is a link to redis-check-rdb, which acts by the name that it is given. */
static void become_server(const char *program, char *const *arguments) {
  execvp(program ? program : "redis-server", arguments);
  if (!program)
    execvp("redis-check-rdb", arguments);
  _exit(SERVER_NOT_FOUND);
}

static bool connect_control(void *argument) {
  redis_server *server = argument;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  memcpy(address.sun_path, server->socket, sizeof address.sun_path);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
    server->control = fdopen(fd, "r");
  if (fd >= 0 && !server->control)
    close(fd);
  return server->control != NULL;
}

static server_start start_once(const char *directory, redis_server *server) {
  if (!server_find_port(&server->port))
    return SERVER_FAILED;
  char port[16];
  snprintf(port, sizeof port, "%d", server->port);
  const char *arguments[] = {"redis-server", "--bind",       "127.0.0.1", "--port",  port,
                             "--unixsocket", server->socket, "--dir",     directory, "--logfile",
                             "redis.log",    "--save",       "",          NULL};
  const char *program = getenv("HK_TEST_REDIS");
  pid_t pid = server_fork();
  if (pid == 0)
    become_server(program, (char *const *)arguments);
  if (pid < 0)
    return SERVER_FAILED;
  server->pid = pid;
  server_start result = server_await(&server->pid, connect_control, server);
  return result == SERVER_STARTED && !redis_server_ask(server, "PING") ? SERVER_FAILED : result;
}

server_start redis_server_start(const char *directory, redis_server *out) {
  *out = (redis_server){0};
  if (snprintf(out->socket, sizeof out->socket, "%s/redis.sock", directory) >=
      (int)sizeof out->socket)
    return SERVER_FAILED;
  server_start result = SERVER_FAILED;
  for (int i = 0; i < SERVER_TRIES && result == SERVER_FAILED; i++)
    if ((result = start_once(directory, out)) != SERVER_STARTED)
      redis_server_stop(out);
  return result;
}

void redis_server_stop(redis_server *server) {
  server_kill(&server->pid);
  if (server->control)
    fclose(server->control);
  free(server->reply);
  server->control = NULL;
  server->reply = NULL;
}

/* ---- Asking ---- */

static bool put(redis_server *server, const void *bytes, size_t size) {
  return send(fileno(server->control), bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool put_count(redis_server *server, char kind, size_t count) {
  char line[32];
  return put(server, line, (size_t)snprintf(line, sizeof line, "%c%zu\r\n", kind, count));
}

static bool put_word(redis_server *server, const void *bytes, size_t size) {
  return put_count(server, '$', size) && put(server, bytes, size) && put(server, "\r\n", 2);
}

/* NULL for an error. */
static char *take_reply(FILE *from, size_t *out_size) {
  char line[1024];
  if (!fgets(line, sizeof line, from) || *line == '-')
    return NULL;
  long count = strtol(line + 1, NULL, 10);
  *out_size = 0;
  if (*line == '+' || *line == ':')
    return strndup(line + 1, *out_size = strcspn(line + 1, "\r"));
  if (count < 0 || (*line == '*' && !count))
    return strdup("");
  if (*line == '*') {
    char *first = take_reply(from, out_size);
    for (size_t unused; --count;)
      free(take_reply(from, &unused));
    return first;
  }
  char *text = malloc((size_t)count + 2);
  if (!text || fread(text, (size_t)count + 2, 1, from) != 1) {
    free(text);
    return NULL;
  }
  text[ *out_size = (size_t)count] = '\0';
  return text;
}

const char *redis_server_send(redis_server *server, const char *const *words, const void *bytes,
                              size_t size) {
  size_t count = 0;
  while (words[count])
    count++;
  bool sent = put_count(server, '*', count + (bytes != NULL));
  for (size_t i = 0; i < count; i++)
    sent = sent && put_word(server, words[i], strlen(words[i]));
  sent = sent && (!bytes || put_word(server, bytes, size));
  free(server->reply);
  return server->reply = sent ? take_reply(server->control, &server->reply_size) : NULL;
}

long long redis_figure(const char *info, const char *label) {
  const char *line = strstr(info, label);
  return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}
