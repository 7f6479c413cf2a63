/* What the subcommands of `hkcache` share. Each defines one `command`, which main.c lists. */
#ifndef HK_COMMAND_H
#define HK_COMMAND_H

#include <getopt.h>
#include <stdbool.h>

#include "base/attributes.h"

enum {
  EXIT_PASSED = 0,
  EXIT_CHECK_FAILED = 1, /* the command ran, and what it checks does not hold */
  EXIT_TROUBLE = 2       /* bad arguments, unreadable input or unwritable output */
};

typedef struct command {
  const char *name;
  const char *summary; /* one line of `hkcache --help` */
  const char *help;    /* all of `hkcache NAME --help` */
  /* argv[0] is the subcommand's name. Returns the exit status. */
  int (*run)(int argc, char **argv);
} command;

extern const command stats_command, list_command, show_command, extract_command, verify_command,
    prune_command, clear_command, compile_command, bundle_command, doctor_command, gate_command,
    profile_command, push_command, pull_command, keygen_command;

/* getopt_long for a subcommand. `letters` begins with ':' or "+:", and options that have no letter
 * count from OPTION_FIRST. A bad option is complained of, and gives OPTION_BAD. */
enum { OPTION_END = -1, OPTION_BAD = '?', OPTION_FIRST = 256 };
int command_next_option(int argc, char **argv, const char *letters, const struct option *known);
/* Complains unless `least` to `most` arguments follow the options. `wanted` describes them. */
bool command_has_operands(int argc, char **argv, int least, int most, const char *wanted);

/* Prints one line on standard output, with control characters escaped. */
void command_say(const char *format, ...) HK_PRINTF(1);
/* The same on standard error. */
void command_complain(const char *format, ...) HK_PRINTF(1);
/* The same, as an expression that is false. */
#define COMMAND_FAIL(...) (command_complain(__VA_ARGS__), false)
/* Complains of the library's last failure, which may have many lines, and returns false. */
bool command_fail_library(void);

/* Whether a line was lost for want of memory. */
bool command_lost_output(void);

#endif
