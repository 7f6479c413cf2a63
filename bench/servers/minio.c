#include "servers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* With its update check and console off, it talks to nobody but its clients. */
static void become_server(const char *directory, const char *address, int log) {
  const char *arguments[] = {"minio",       "server", "--address", address,
                             "--certs-dir", ".",      "data",      NULL};
  const char *variables[] = {"MINIO_ROOT_USER=" MINIO_ID,
                             "MINIO_ROOT_PASSWORD=" MINIO_SECRET,
                             "MINIO_UPDATE=off",
                             "MINIO_BROWSER=off",
                             "MINIO_CALLHOME_ENABLE=off",
                             "MINIO_DOMAIN=server.test",
                             "MINIO_CI_CD=on",
                             "HOME=.",
                             NULL};
  const char *program = getenv("HK_TEST_MINIO");
  if (chdir(directory) != 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
    _exit(EXIT_FAILURE);
  (void)mkdir("data", 0700);
  (void)mkdir("data/" MINIO_BUCKET, 0700);
  bool is_named = program && *program;
  execvpe(is_named ? program : "minio", (char *const *)arguments, (char *const *)variables);
  _exit(is_named ? EXIT_FAILURE : SERVER_NOT_FOUND);
}

/* It prints its address once it serves buckets. */
static bool is_ready(void *log) {
  char text[4096] = "";
  return pread(*(int *)log, text, sizeof text - 1, 0) > 0 && strstr(text, "API: ");
}

static server_start start_once(const char *directory, int log, minio_server *server) {
  if (!server_find_port(&server->port))
    return SERVER_FAILED;
  char address[32];
  snprintf(address, sizeof address, "127.0.0.1:%d", server->port);
  pid_t pid = server_fork();
  if (pid == 0)
    become_server(directory, address, log);
  if (pid < 0)
    return SERVER_FAILED;
  server->pid = pid;
  return server_await(&server->pid, is_ready, &log);
}

server_start minio_server_start(const char *directory, minio_server *out) {
  *out = (minio_server){0};
  char path[1024];
  snprintf(path, sizeof path, "%s/minio.log", directory);
  server_start result = SERVER_FAILED;
  for (int i = 0; i < SERVER_TRIES && result == SERVER_FAILED; i++) {
    int log = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (log < 0)
      return SERVER_FAILED;
    if ((result = start_once(directory, log, out)) != SERVER_STARTED)
      minio_server_stop(out);
    close(log);
  }
  return result;
}

void minio_server_stop(minio_server *server) {
  server_kill(&server->pid);
}
