/* Starting each kind of server, and looking into it with other code than the library's. */
#include <glob.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "remote/harness.h"
#include "store/samples.h"

server_kind kind;
redis_server server;
int server_port;
const char *server_url, *server_ca;

/* One MinIO and one set of certificates serve a whole program. Each test has its own prefix. */
static char *shared;
static pid_t owner;
static minio_server minio;
static const char *prefix;

static void stop_shared(void) {
  if (getpid() != owner)
    return;
  minio_server_stop(&minio);
  remove_directory(shared);
}

const char *certificates(const char *name) {
  if (!shared) {
    shared = make_directory();
    owner = getpid();
    require(atexit(stop_shared) == 0 && certificates_make(shared));
  }
  return text_of("%s/%s", shared, name);
}

void run_shell(const char *command) {
  pid_t pid;
  require(posix_spawnp(&pid, "sh", NULL, NULL, (char *const *)LIST("sh", "-c", command), environ) ==
          0);
  if (status_of(pid) != 0)
    test_stop(__FILE__, __LINE__, "this fails: %s", command);
}

/* ---- The environment ---- */

void forget_aws(void) {
  for (size_t i = 0; environ[i];) {
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
    if (hk_word_matches(name, "AWS_* SSL_CERT_*") || strcasestr(name, "_proxy"))
      require(unsetenv(name) == 0);
    else
      i++;
  }
  set_variable("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
  set_variable("AWS_CONFIG_FILE", "/dev/null");
}

void set_variable(const char *name, const char *value) {
  require((value ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

void aim_at(const char *host, int port) {
  if (kind != S3) {
    server_url = text_of("%s://%s:%d", kind == REDISS ? "rediss" : "redis", host, port);
    return;
  }
  server_url = text_of("s3://" MINIO_BUCKET "/%s", prefix ? prefix : "p");
  set_variable("AWS_ENDPOINT_URL", text_of("%s://%s:%d", server_ca ? "https" : "http", host, port));
  set_variable("AWS_ACCESS_KEY_ID", MINIO_ID);
  set_variable("AWS_SECRET_ACCESS_KEY", MINIO_SECRET);
}

/* ---- Starting ---- */

static void start_minio(void) {
  static int tests;
  static server_start result = SERVER_FAILED;
  if (result == SERVER_FAILED)
    result = minio_server_start(certificates(""), &minio);
  if (result == SERVER_ABSENT)
    skip();
  require(result == SERVER_STARTED);
  server_port = minio.port;
  prefix = text_of("test%d", ++tests);
}

static void start_redis(const fixture *f) {
  server_start result = redis_server_start(f->directory, &server);
  if (result == SERVER_ABSENT)
    skip();
  require(result == SERVER_STARTED);
  server_port =
      kind == REDIS ? server.port : redis_server_add_tls(&server, certificates(""), "public.crt");
  require(server_port);
}

void start_server(const fixture *f) {
  if (kind == S3)
    start_minio();
  else
    start_redis(f);
  server_ca = kind == REDIS ? NULL : certificates("ca.crt");
  aim_at("127.0.0.1", server_port);
}

fixture *enter_with_server(void **state) {
  fixture *f = enter_with_client(state);
  start_server(f);
  return f;
}

void leave_server(void) {
  redis_server_stop(&server);
  server_ca = prefix = NULL;
}

pid_t server_pid(void) {
  return kind == S3 ? minio.pid : server.pid;
}

/* ---- Looking in ---- */

const char *must_send(const char *const *words, const void *bytes, size_t size) {
  const char *reply = redis_server_send(&server, words, bytes, size);
  if (!reply)
    test_stop(__FILE__, __LINE__, "the server refuses %s", *words);
  return text_of("%s", reply);
}

long long figure(const char *label) {
  const char *info = redis_server_ask(&server, "INFO", "ALL");
  require(info);
  return redis_figure(info, label);
}

void ask_minio(const char *path, const char *options) {
  run_shell(text_of("curl -q -sS --fail -o reply --cacert '%s' --aws-sigv4 aws:amz:us-east-1:s3 "
                    "-u '" MINIO_ID ":" MINIO_SECRET
                    "' -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "
                    "%s 'https://127.0.0.1:%d/" MINIO_BUCKET "%s'",
                    certificates("ca.crt"), options, minio.port, path));
}

/* Gives their number, and the name of the first. */
static size_t find_objects(const char *what, const char **out_name) {
  const char *bucket = certificates("data/" MINIO_BUCKET);
  glob_t found = {0};
  (void)glob(text_of("%s/%s/hkcache-1/%s/*/xl.meta", bucket, prefix, what), 0, NULL, &found);
  size_t count = found.gl_pathc;
  const char *path = count ? *found.gl_pathv + strlen(bucket) : "/xl.meta";
  *out_name = text_of("%.*s", (int)(strlen(path) - strlen("/xl.meta")), path);
  globfree(&found);
  return count;
}

const char *any_name(const char *what) {
  const char *name;
  if (kind != S3)
    return ask("KEYS", text_of("hkcache:1:%s:*", what));
  (void)find_objects(what, &name);
  return name;
}

const char *lease_name_for(const char *entry) {
  const char *word = strstr(entry, "entry");
  require(word);
  return text_of("%.*slease%s", (int)(word - entry), entry, word + strlen("entry"));
}

size_t count_values(void) {
  const char *name;
  return kind == S3 ? find_objects("*", &name) : strtoul(ask("DBSIZE"), NULL, 10);
}

hk_text value_of(const char *name) {
  hk_text value = {0};
  if (kind == S3) {
    ask_minio(name, "");
    return must_read("reply");
  }
  ask("GET", name);
  hk_text_append(&value, server.reply, server.reply_size);
  return value;
}

void set_value(const char *name, const void *bytes, size_t size) {
  if (kind == S3)
    ask_minio(name, text_of("-T '%s'", write_bytes(".", "upload", bytes, size)));
  else
    must_send(LIST("SET", name), bytes, size);
}

void assert_value(const char *name, const char *expected) {
  hk_text value = value_of(name);
  const char *text = text_of("%s", hk_text_string(&value));
  hk_text_free(&value);
  assert_string_equal(text, expected);
}

void remove_values(void) {
  if (kind != S3)
    ask("FLUSHALL");
  else
    for (const char *name; find_objects("*", &name);)
      ask_minio(name, "-X DELETE");
}
