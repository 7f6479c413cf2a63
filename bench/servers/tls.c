#include "servers.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

bool certificates_make(const char *directory) {
  static const char script[] =
      "cd \"$1\" && exec 2>openssl.log && "
      "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2' && "
      "$new -subj /CN=authority -keyout ca.key -out ca.crt && "
      "$new -subj /CN=server -keyout private.key -out public.crt -CA ca.crt -CAkey ca.key "
      "-addext basicConstraints=CA:FALSE "
      "-addext 'subjectAltName=IP:127.0.0.1,DNS:server.test,DNS:*.server.test'";
  const char *arguments[] = {"sh", "-c", script, "sh", directory, NULL};
  pid_t pid;
  int status;
  return posix_spawnp(&pid, "sh", NULL, NULL, (char *const *)arguments, environ) == 0 &&
         waitpid(pid, &status, 0) == pid && status == 0;
}

/* Another process may take the port between our choice and the server's. */
int redis_server_add_tls(redis_server *server, const char *directory, const char *certificate) {
  char public[1024], private[1024], port[16];
  snprintf(public, sizeof public, "%s/%s", directory, certificate);
  snprintf(private, sizeof private, "%s/private.key", directory);
  for (int tries = 0, number = 0; tries < 5; tries++) {
    if (!server_find_port(&number))
      return 0;
    snprintf(port, sizeof port, "%d", number);
    if (redis_server_ask(server, "CONFIG", "SET", "tls-auth-clients", "no", "tls-cert-file", public,
                         "tls-key-file", private, "tls-port", port))
      return number;
  }
  return 0;
}
