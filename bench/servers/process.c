#include "process.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000 };

int server_bind_loopback(int *out_port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, size) != 0 ||
                  getsockname(fd, (struct sockaddr *)&address, &size) != 0)) {
    close(fd);
    return -1;
  }
  *out_port = ntohs(address.sin_port);
  return fd;
}

bool server_find_port(int *out_port) {
  int holder = server_bind_loopback(out_port);
  if (holder >= 0)
    close(holder);
  return holder >= 0;
}

pid_t server_fork(void) {
  pid_t parent = getpid(), pid = fork();
  if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
    _exit(EXIT_FAILURE);
  return pid;
}

server_start server_await(pid_t *pid, bool (*is_ready)(void *), void *argument) {
  for (int waited = 0, status; waited < PATIENCE_MS; waited++, usleep(1000)) {
    if (is_ready(argument))
      return SERVER_STARTED;
    if (waitpid(*pid, &status, WNOHANG) == *pid) {
      *pid = 0;
      return WIFEXITED(status) && WEXITSTATUS(status) == SERVER_NOT_FOUND ? SERVER_ABSENT
                                                                          : SERVER_FAILED;
    }
  }
  return SERVER_FAILED;
}

void server_kill(pid_t *pid) {
  if (*pid) {
    kill(*pid, SIGKILL);
    waitpid(*pid, NULL, 0);
  }
  *pid = 0;
}
