/* Running the program that is profiled. */
#ifndef HK_COMMAND_PROFILE_RUN_H
#define HK_COMMAND_PROFILE_RUN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct run_result {
  const char *program; /* NULL if none was run */
  int status;          /* as a shell gives it */
  int signal;          /* that killed it, or 0 */
  uint64_t ns;
} run_result;

/* Between these two, the signals that end a job are for the program, and never end the command. */
void run_hold_signals(void);
void run_release_signals(void);

/* Needs the signals held. Complains if the program cannot be started; `status` is then 126 or 127.
 */
bool run_program(char **argv, run_result *out);

#endif
