/* Waiting for a child, for a limited time.
 *
 * The program may ignore SIGCHLD or reap its own children. The child's number is then free for
 * another process from the instant it ends, so it is named by a pidfd where the kernel has them. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backends/host/process.h"

/* Older headers lack these. They are the same on every architecture that the backend runs on. */
enum { CALL_PIDFD_SEND_SIGNAL = 424, CALL_PIDFD_OPEN = 434, BY_PIDFD = 3, TO_PROCESS_GROUP = 4 };

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define GROUP_PATIENCE (2 * SECOND)

typedef struct child {
  pid_t pid;
  int fd; /* or -1 */
} child;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * SECOND + time.tv_nsec;
}

/* Short beside what has been waited already, so that polling adds little to it. */
static void nap(int64_t waited) {
  int64_t least = MILLISECOND / 20, most = 10 * MILLISECOND, share = waited / 64;
  nanosleep(&(struct timespec){.tv_nsec = share < least  ? least
                                          : share > most ? most
                                                         : share},
            NULL);
}

static int wait_on(child c, int flags, siginfo_t *out) {
  out->si_pid = 0;
  idtype_t type = c.fd < 0 ? P_PID : (idtype_t)BY_PIDFD;
  return (int)TEMP_FAILURE_RETRY(
      waitid(type, (id_t)(c.fd < 0 ? c.pid : c.fd), out, WEXITED | flags));
}

/* Linux 5.3 opens a pidfd but cannot wait on one. The trial also refuses a stranger who got the
 * number before the open, as it is no child of ours. */
static child identify(pid_t pid) {
  child c = {pid, (int)syscall(CALL_PIDFD_OPEN, pid, 0)};
  siginfo_t info;
  if (c.fd >= 0 && wait_on(c, WNOHANG | WNOWAIT, &info) != 0) {
    close(c.fd);
    c.fd = -1;
  }
  return c;
}

/* Whether it has ended. The only failure is ECHILD, which comes once someone else has reaped it. */
static bool reap(child c, int flags, hk_ending *out) {
  siginfo_t info;
  if (wait_on(c, flags, &info) != 0)
    return true;
  if (!info.si_pid)
    return false;
  out->known = true;
  if (info.si_code == CLD_EXITED)
    out->code = info.si_status;
  else
    out->signal = info.si_status;
  return true;
}

/* The child is asked before the clock, so a program that was itself stopped meanwhile loses no
 * finished compile. */
static bool reap_within(child c, int64_t limit, hk_ending *out) {
  for (int64_t start = now(); !reap(c, WNOHANG, out);) {
    int64_t waited = now() - start, left = (limit - waited) / MILLISECOND + 1;
    if (waited >= limit)
      return false;
    struct pollfd watch = {.fd = c.fd, .events = POLLIN};
    if (c.fd >= 0 && poll(&watch, 1, left < INT_MAX ? (int)left : INT_MAX) > 0)
      return reap(c, 0, out);
    nap(waited);
  }
  return true;
}

/* Whether the group has a member. Before Linux 6.9 only its number can name it, which stays taken
 * for as long as it has one. */
static bool signal_group(child c, int signal) {
  if (c.fd >= 0 && syscall(CALL_PIDFD_SEND_SIGNAL, c.fd, signal, NULL, TO_PROCESS_GROUP) == 0)
    return true;
  return (c.fd < 0 || errno != ESRCH) && kill(-c.pid, signal) == 0;
}

/* A dying pass may still make a file, so the scratch directory has to wait for all of them. They
 * become this process's children if it is init or a subreaper. The wait is bounded, since another
 * init may never reap them, and a process that is stuck in the kernel does not die. */
static void kill_group(child c) {
  signal_group(c, SIGKILL);
  for (int64_t start = now(); signal_group(c, 0) && now() - start < GROUP_PATIENCE;)
    if (waitpid(-c.pid, NULL, WNOHANG) <= 0)
      nap(now() - start);
}

hk_ending hk_process_wait(pid_t pid, int64_t timeout) {
  hk_ending ending = {0};
  child c = identify(pid);
  if (!timeout) {
    reap(c, 0, &ending);
  } else if (!reap_within(c, timeout * MILLISECOND, &ending)) {
    kill_group(c);
    ending.late = true;
  }
  if (c.fd >= 0)
    close(c.fd);
  return ending;
}
