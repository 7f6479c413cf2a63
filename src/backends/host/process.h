/* Running another program from inside someone else's process. */
#ifndef HK_BACKENDS_HOST_PROCESS_H
#define HK_BACKENDS_HOST_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* ---- The watchdog is a small process that watches over one workspace. The compiler has a process
 * group of its own, so the terminal's Ctrl-C does not reach it, and nothing in a program runs once
 * a signal has killed that program. The watchdog stays in the program's group. It kills the
 * compiler on SIGINT, and if the program ends it also removes the scratch directory. */

/* `{0}` is one that is not running, for which the calls below do nothing. */
typedef struct hk_watchdog {
  pid_t pid;
  int socket;
} hk_watchdog;

/* Returns once the watchdog can catch SIGINT. Gives `{0}` if it cannot be started, since a compile
 * can do without it. */
hk_watchdog hk_watchdog_start(const char *directory);
/* Names the process group to kill, or 0 once that has ended, or -1 while it is being started. */
void hk_watchdog_set_group(hk_watchdog watchdog, pid_t group);
/* Whether the watchdog has had a SIGINT since it started. */
bool hk_watchdog_was_interrupted(hk_watchdog watchdog);
void hk_watchdog_stop(hk_watchdog watchdog);

/* ---- Running a command. */

typedef struct hk_command {
  const char *const *arguments; /* NULL-terminated; the first is looked up in PATH */
  const char *const *variables; /* NULL-terminated "NAME=value"; they override the environment */
  const char *log_path;         /* an existing file, which gets standard output and error */
  int64_t timeout;              /* in milliseconds; 0 for none */
  hk_watchdog watchdog;
} hk_command;

typedef struct hk_ending {
  bool known; /* false if this process ignores SIGCHLD, or another thread reaped the child */
  int code;   /* the exit status, or 0 */
  int signal; /* the one that killed it, or 0 */
  bool late;  /* it ran out of time, and was killed with its whole process group */
} hk_ending;

/* Returns once the program has ended: 0, or the errno value that kept it from starting. */
int hk_process_run(const hk_command *command, hk_ending *out);

#endif
