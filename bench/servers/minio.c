#include "servers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_FOUND = 127, TRIES = 5, PATIENCE_MS = 60000 };

/* With its update check and console off, it talks to nobody but its clients. */
static void become_server(pid_t parent, const char *directory, const char *address, int log) {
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
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent || chdir(directory) != 0 ||
      dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
    _exit(EXIT_FAILURE);
  (void)mkdir("data", 0700);
  (void)mkdir("data/" MINIO_BUCKET, 0700);
  bool is_named = program && *program;
  execvpe(is_named ? program : "minio", (char *const *)arguments, (char *const *)variables);
  _exit(is_named ? EXIT_FAILURE : NOT_FOUND);
}

/* It prints its address once it serves buckets. */
static bool is_ready(int log) {
  char text[4096] = "";
  return pread(log, text, sizeof text - 1, 0) > 0 && strstr(text, "API: ");
}

static minio_start start_once(const char *directory, int log, minio_server *server) {
  int holder = redis_bind_loopback(&server->port);
  if (holder < 0)
    return MINIO_FAILED;
  close(holder);
  char address[32];
  snprintf(address, sizeof address, "127.0.0.1:%d", server->port);
  pid_t parent = getpid(), pid = fork();
  if (pid == 0)
    become_server(parent, directory, address, log);
  if (pid < 0)
    return MINIO_FAILED;
  server->pid = pid;
  for (int waited = 0, status; waited < PATIENCE_MS; waited += 5, usleep(5000)) {
    if (is_ready(log))
      return MINIO_STARTED;
    if (waitpid(pid, &status, WNOHANG) == pid) {
      server->pid = 0;
      return WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND ? MINIO_ABSENT : MINIO_FAILED;
    }
  }
  return MINIO_FAILED;
}

/* Another process may take the port between our choice and the server's start. */
minio_start minio_server_start(const char *directory, minio_server *out) {
  *out = (minio_server){0};
  char path[1024];
  snprintf(path, sizeof path, "%s/minio.log", directory);
  minio_start result = MINIO_FAILED;
  for (int i = 0; i < TRIES && result == MINIO_FAILED; i++) {
    int log = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (log < 0)
      return MINIO_FAILED;
    if ((result = start_once(directory, log, out)) != MINIO_STARTED)
      minio_server_stop(out);
    close(log);
  }
  return result;
}

void minio_server_stop(minio_server *server) {
  if (server->pid) {
    kill(server->pid, SIGKILL);
    waitpid(server->pid, NULL, 0);
  }
  server->pid = 0;
}
