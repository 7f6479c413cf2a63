/* What the tests of the shared tier have in common. */
#ifndef HK_TESTS_REMOTE_HARNESS_H
#define HK_TESTS_REMOTE_HARNESS_H

#include "../../bench/servers/servers.h"
#include "disk/harness.h"
#include "store/shared/internal.h"

#define KEY "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define OTHER_KEY "f00102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Tells a bounded wait from one that would go on for an hour, on any machine. */
enum { PATIENCE_MS = 30000 };
#define wait_until(condition)                                                                      \
  for (int waited_ = 0; !(condition); usleep(2000))                                                \
  require((waited_ += 2) < PATIENCE_MS)

/* ---- The kinds of server ---- */

typedef enum server_kind { REDIS, REDISS, S3 } server_kind;

/* That of the running test. The real S3 server is MinIO, over HTTPS. */
extern server_kind kind;
extern redis_server server;
extern int server_port;
/* What the settings below take for `remote` and `remote_ca`. */
extern const char *server_url, *server_ca;

int setup_redis(void **state), setup_rediss(void **state), setup_s3(void **state);
int remote_teardown(void **state);
#define ON_SERVER(function, name)                                                                  \
  { #function " [" #name "]", function, setup_##name, remote_teardown, NULL }
#define REMOTE_TEST(function) ON_SERVER(function, redis)
#define S3_TEST(function) ON_SERVER(function, s3)
#define ON_TLS_SERVERS(function) ON_SERVER(function, rediss), S3_TEST(function)
#define ON_EACH_SERVER(function) REMOTE_TEST(function), ON_TLS_SERVERS(function)
/* For tests that spend their time compiling or waiting: under a sanitizer, they run only on plain
 * Redis. Other tests take the code of TLS and S3 through the sanitizers. */
void spare_the_sanitizers(void);

/* The hosts that end in "server.test" are loopback, and the lookup of any other name fails. While
 * this is set, they hang first. No real name server is ever asked. */
extern _Atomic bool lookups_hang;
/* A library whose name holds this cannot be loaded; or NULL. */
extern const char *hidden_library;

/* Whether the libraries that the kind needs can be loaded. */
bool has_client(void);
/* The fixture; skips the test without the libraries that its kind needs. */
fixture *enter_with_client(void **state);
/* The same with an empty server; skips the test without one. */
fixture *enter_with_server(void **state);
/* The server alone, which loads no library. */
void start_server(const fixture *f);
void leave_server(void);
pid_t server_pid(void);
/* Points the settings at a port. A bucket is reached by HTTPS if `server_ca` is set. */
void aim_at(const char *host, int port);

/* Leaves no variable or file that says anything of AWS, authorities or proxies. */
void forget_aws(void);
/* Until the next test. NULL unsets it. */
void set_variable(const char *name, const char *value);
/* The path of a file of certificates_make. */
const char *certificates(const char *name);
void run_shell(const char *command);

/* The name of one "entry" or "lease" on the server, or "". */
const char *any_name(const char *what);
const char *lease_name_for(const char *entry);
/* Entries and leases together. */
size_t count_values(void);
hk_text value_of(const char *name);
void set_value(const char *name, const void *bytes, size_t size);
void assert_value(const char *name, const char *expected);
void remove_values(void);

/* For Redis: the reply; an error fails the test. */
#define ask(...) must_send(LIST(__VA_ARGS__), NULL, 0)
const char *must_send(const char *const *words, const void *bytes, size_t size);
long long figure(const char *label);
/* For S3: runs the command `curl` on a path of the bucket, and leaves the body in "reply". */
void ask_minio(const char *path, const char *options);

/* ---- Using a server ---- */

/* Gives the fixture a new cache that uses the server, with long deadlines, the key, a directory and
 * then the `more` settings, which may be NULL. */
void join(fixture *f, const char *const *more);
/* The same as on a machine that has compiled nothing: the directory's entries are removed first. */
void join_afresh(fixture *f, const char *const *more);
/* The store alone, with those settings. */
hk_store *open_store(hk_counters *counters, const char *const *more);
/* The status of reading sample_key(1). */
hk_status try_read(hk_store *store);
/* The same, in a store of its own that has one more setting, which may be NULL. */
#define assert_read_fails(setting, status, ...)                                                    \
  assert_fails(read_once(setting), status, __VA_ARGS__)
hk_status read_once(const char *setting);
bool file_holds(const char *path, const char *word);

const char *text_for(int value);
/* Runs text_for(value) in the fixture's cache. */
void run_value(fixture *f, int value);
uint64_t count(fixture *f, hk_stat stat);
/* On a fresh machine. The upload has landed when the first returns. */
#define assert_compiles_afresh(f, value, more)                                                     \
  check_afresh(__FILE__, __LINE__, true, f, value, more)
#define assert_downloads(f, value, more) check_afresh(__FILE__, __LINE__, false, f, value, more)
void check_afresh(const char *file, int line, bool compiles, fixture *f, int value,
                  const char *const *more);

/* A fork whose child dies with this process, and aborts if an assertion fails. */
pid_t fork_child(void);
/* Its exit status; a signal fails the test. */
int status_of(pid_t child);

#endif
