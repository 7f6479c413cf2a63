/* The shell process that kills the compiler on Ctrl-C, or when the program ends. */
#include "backends/host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { MAX_START_MS = 10000, POLL_MS = 100 };

/* The watchdog's shell script. It writes a line once its traps are set, and one more for each
 * SIGINT. It reads a line with the compiler's process group whenever that changes. Its input ends
 * without a "done" only if the program has ended. A trap makes `read` fail too, which `trapped`
 * tells from the end of input. A killed compiler may still create a file, so the removal is tried
 * twice.
 *
 * If the program ended after starting a compiler but before naming its group, that compiler is
 * found by its standard output, which is a file in the directory. */
static const char script[] =
    "stop() { [ \"${group:-0}\" -le 0 ] || kill -s KILL -- \"-$group\"; }\n"
    "trap '' HUP QUIT TERM PIPE TSTP USR1 USR2\n"
    "trap 'trapped=1 interrupted=1; echo >&0; stop' INT\n"
    "echo >&0\n"
    "while trapped=; read -r line || [ \"$trapped\" ]; do\n"
    "  [ \"$line\" != done ] || exit 0\n"
    "  group=${line:-$group}\n"
    "  [ -z \"$interrupted\" ] || stop\n"
    "done\n"
    "stop\n"
    "[ \"$group\" != -1 ] || for at in /proc/[0-9]*; do\n"
    "  for file in \"$1\"/*; do\n"
    "    [ \"$at/fd/1\" -ef \"$file\" ] && group=${at##*/} && stop\n"
    "  done\n"
    "done\n"
    "rm -rf -- \"$1\" || { sleep 1; rm -rf -- \"$1\"; }\n";

static int set_descriptors(posix_spawn_file_actions_t *actions, int socket) {
  int error = posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
  if (!error)
    error = posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (!error)
    error = posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
#if __GLIBC_PREREQ(2, 34)
  if (!error)
    error = posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
#endif
  return error;
}

/* If the program ignores SIGINT then so does the shell, which sets no trap for such a signal. */
static int set_signals(posix_spawnattr_t *attributes) {
  sigset_t others, none;
  sigfillset(&others);
  sigdelset(&others, SIGINT);
  sigemptyset(&none);
  int error = posix_spawnattr_setsigdefault(attributes, &others);
  if (!error)
    error = posix_spawnattr_setsigmask(attributes, &none);
  if (!error)
    error = posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  return error;
}

static bool spawn(const char *directory, int socket, pid_t *out) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  if (posix_spawn_file_actions_init(&actions) != 0)
    return false;
  const char *inherited = getenv("PATH");
  char *path = hk_format("PATH=/usr/bin:/bin:%s", inherited ? inherited : "/bin");
  bool started = false;
  if (path && posix_spawnattr_init(&attributes) == 0) {
    const char *arguments[] = {"sh", "-c", script, "hkcache-watchdog", directory, NULL};
    started = !set_descriptors(&actions, socket) && !set_signals(&attributes) &&
              !posix_spawn(out, "/bin/sh", &actions, &attributes, (char *const *)arguments,
                           (char *const[]){path, NULL});
    posix_spawnattr_destroy(&attributes);
  }
  posix_spawn_file_actions_destroy(&actions);
  free(path);
  return started;
}

static hk_watchdog start_shell(const char *directory) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return (hk_watchdog){0};
  hk_watchdog watchdog = {.socket = hk_fd_above_streams(ends[0])};
  int theirs = hk_fd_above_streams(ends[1]);
  bool started = watchdog.socket >= 0 && theirs >= 0 && spawn(directory, theirs, &watchdog.pid);
  if (theirs >= 0)
    close(theirs);
  if (!started && watchdog.socket >= 0)
    close(watchdog.socket);
  return started ? watchdog : (hk_watchdog){0};
}

/* A signal kills the shell until it has set its traps, so no compiler may start before then. The
 * wait is bounded because a forked child may hold the other end of a dead shell's socket. */
static bool is_ready(hk_watchdog watchdog) {
  struct pollfd watch = {.fd = watchdog.socket, .events = POLLIN};
  int64_t deadline = hk_now_ms() + MAX_START_MS;
  while (poll(&watch, 1, POLL_MS) <= 0 && hk_now_ms() < deadline)
    continue;
  char byte;
  return recv(watchdog.socket, &byte, 1, MSG_DONTWAIT) == 1;
}

/* A program that handles SIGINT outlives a shell which that signal killed, so there is a retry. */
hk_watchdog hk_watchdog_start(const char *directory) {
  for (int tries = 0; tries < 2; tries++) {
    hk_watchdog watchdog = start_shell(directory);
    if (!watchdog.pid || is_ready(watchdog))
      return watchdog;
    hk_watchdog_stop(watchdog);
  }
  return (hk_watchdog){0};
}

static void say(hk_watchdog watchdog, const char *line) {
  if (watchdog.pid)
    (void)TEMP_FAILURE_RETRY(send(watchdog.socket, line, strlen(line), MSG_NOSIGNAL));
}

void hk_watchdog_set_group(hk_watchdog watchdog, pid_t group) {
  char line[24];
  snprintf(line, sizeof line, "%ld\n", (long)group);
  say(watchdog, line);
}

bool hk_watchdog_was_interrupted(hk_watchdog watchdog) {
  char byte;
  return watchdog.pid && recv(watchdog.socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

void hk_watchdog_stop(hk_watchdog watchdog) {
  if (!watchdog.pid)
    return;
  say(watchdog, "done\n");
  shutdown(watchdog.socket, SHUT_WR); /* a forked child may hold the socket too */
  (void)TEMP_FAILURE_RETRY(waitpid(watchdog.pid, NULL, 0));
  close(watchdog.socket);
}
