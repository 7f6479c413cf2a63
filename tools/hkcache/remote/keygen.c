/* `hkcache keygen` */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include <sodium/utils.h>

#include "../command.h"
#include "base/file.h"

static const char help[] =
    "Usage: hkcache keygen [FILE]\n"
    "\n"
    "Makes a random key for HKCACHE_REMOTE_KEY. It is printed, or else written to FILE, which "
    "only\n"
    "you may read and which must not exist. Whoever has the key, and can write to the server, can\n"
    "run code on every machine that uses it.\n"
    "\n"
    "Example: hkcache keygen ~/.config/hkcache.key\n";

static int run(int argc, char **argv) {
  static const struct option known[] = {{0}};
  if (command_next_option(argc, argv, ":", known) != OPTION_END ||
      !command_has_operands(argc, argv, 0, 1, "at most one path"))
    return EXIT_TROUBLE;
  unsigned char key[32];
  char line[2 * sizeof key + 1];
  if (getrandom(key, sizeof key, 0) != sizeof key) {
    command_complain("the system gives no random numbers: %s", strerror(errno));
    return EXIT_TROUBLE;
  }
  sodium_bin2hex(line, sizeof line, key, sizeof key);
  line[sizeof line - 1] = '\n';
  bool done = true;
  if (optind == argc)
    fwrite(line, 1, sizeof line, stdout);
  else if (hk_file_write(argv[optind], line, sizeof line))
    done = command_fail_library();
  sodium_memzero(key, sizeof key);
  sodium_memzero(line, sizeof line);
  return done ? EXIT_PASSED : EXIT_TROUBLE;
}

const command keygen_command = {"keygen", "make a key that authenticates the server's entries",
                                help, run};
