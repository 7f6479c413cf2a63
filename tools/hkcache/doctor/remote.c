/* The server: the connection, the key, leases, and its configuration. */
#include "store/shared/remote.h"

#include <stdio.h>
#include <sys/stat.h>

#include "../progress.h"
#include "../remote/transfer.h"
#include "../spell.h"
#include "doctor.h"

enum { SAMPLE = 16 };

/* ---- The key ---- */

typedef struct sample {
  hk_store *store;
  size_t sound, unusable;
  hk_text cause; /* of the latest that is unusable */
} sample;

static hk_status try_entry(void *user, const hk_key *key) {
  sample *s = user;
  entry theirs;
  transfer_download(s->store, key, &theirs);
  entry_state state = theirs.state;
  entry_free(&theirs);
  s->sound += state == ENTRY_SOUND || state == ENTRY_NEWER;
  if (state == ENTRY_DAMAGED) {
    s->unusable++;
    hk_text_truncate(&s->cause, 0);
    hk_text_puts(&s->cause, hk_last_error());
  }
  if (state == ENTRY_UNREADABLE)
    return HK_ERROR_IO;
  return s->sound + s->unusable == SAMPLE ? HK_ERROR_LIMIT : HK_OK;
}

static bool check_entries(doctor *d, hk_store *store, const hk_settings *settings) {
  sample s = {.store = store};
  hk_status status = store->operations->list(store, NULL, try_entry, &s);
  size_t tried = s.sound + s.unusable;
  if (status && tried < SAMPLE) {
    doctor_report(d, VERDICT_PROBLEM, "server", "'%s': %s", store->name, hk_last_error());
    hk_text_free(&s.cause);
    return false;
  }
  doctor_report(d, VERDICT_OK, "server", "'%s' answers", store->name);
  if (s.unusable)
    doctor_report(d, s.sound ? VERDICT_NOTE : VERDICT_PROBLEM, "key",
                  "%zu of %s tried cannot be used: %s", s.unusable, spell_entries(tried).text,
                  hk_text_string(&s.cause));
  else if (settings->remote_key && tried)
    doctor_report(d, VERDICT_OK, "key", "it fits the %s tried", spell_entries(tried).text);
  else if (settings->remote_key)
    doctor_report(d, VERDICT_OK, "key", "it is well formed; the server has no entry to try it on");
  hk_text_free(&s.cause);
  return true;
}

static void check_secrecy(doctor *d, const hk_settings *settings) {
  struct stat info;
  if (!settings->remote_key)
    doctor_report(d, VERDICT_NOTE, "key",
                  "there is none, so whoever can write to the server can run code here; `hkcache "
                  "keygen` makes one for HKCACHE_REMOTE_KEY");
  else if (stat(settings->remote_key, &info) == 0 && S_ISREG(info.st_mode) &&
           info.st_mode & (S_IROTH | S_IWOTH))
    doctor_report(d, VERDICT_NOTE, "key", "its file is open to all users; `chmod o-rw` it");
}

/* ---- The server's configuration ---- */

typedef struct field {
  char text[288];
} field;

/* Empty if the description has no such line. Only a plain word is taken, as it will be printed. */
static field field_of(const hk_text *info, const char *name) {
  field found = {""};
  char start[48];
  snprintf(start, sizeof start, "\n%s:", name);
  const char *line = strstr(hk_text_string(info), start);
  if (line)
    (void)sscanf(line + strlen(start), "%287[][:/_.0-9a-zA-Z-]", found.text);
  return found;
}

static bool is(const hk_text *info, const char *name, const char *value) {
  return strcmp(field_of(info, name).text, value) == 0;
}

static void check_redis(doctor *d, const hk_text *info) {
  const field valkey = field_of(info, "valkey_version"),
              policy = field_of(info, "maxmemory_policy");
  doctor_report(d, VERDICT_OK, "server", "it is %s %s, with room for %s clients",
                *valkey.text ? "Valkey" : "Redis",
                *valkey.text ? valkey.text : field_of(info, "redis_version").text,
                *field_of(info, "maxclients").text ? field_of(info, "maxclients").text : "some");
  if (is(info, "cluster_enabled", "1"))
    doctor_report(d, VERDICT_PROBLEM, "server",
                  "it is a node of a Redis Cluster, which is not supported; name a plain server");
  if (is(info, "maxmemory", "0"))
    doctor_report(d, VERDICT_NOTE, "server",
                  "it has no memory limit; set maxmemory, and maxmemory-policy to allkeys-lru");
  else if (*policy.text && strcmp(policy.text, "allkeys-lru") != 0)
    doctor_report(d, VERDICT_NOTE, "server",
                  "its maxmemory-policy is %s, so when full it may refuse uploads or evict leases; "
                  "allkeys-lru suits a cache of kernels",
                  policy.text);
}

static void check_bucket(doctor *d, const hk_text *info) {
  doctor_report(d, VERDICT_OK, "server", "the bucket is at %s, in the region %s, addressed by %s",
                field_of(info, "endpoint").text, field_of(info, "region").text,
                is(info, "addressing", "path") ? "path" : "virtual host");
  if (!is(info, "skew", "0"))
    doctor_report(d, VERDICT_NOTE, "server",
                  "its clock differs from this machine's by %s s, which costs each process one "
                  "more request; correct the clock",
                  field_of(info, "skew").text);
  if (is(info, "conditions", "0"))
    doctor_report(d, VERDICT_NOTE, "server",
                  "it has no conditional writes, so machines that miss at the same moment may each "
                  "compile");
}

static void check_transport(doctor *d, const hk_server *server, const hk_text *info) {
  if (server->is_exposed)
    doctor_report(d, VERDICT_NOTE, "server",
                  "the connection is not encrypted, so the network sees source text and logins; %s",
                  server->operations->protocol == HK_PROTOCOL_S3
                      ? "put https:// in AWS_ENDPOINT_URL"
                      : "write rediss:// for TLS");
  if (is(info, "credentials", "helper"))
    doctor_report(
        d, VERDICT_NOTE, "server",
        "the AWS profile gets its credentials from a role, a sign-on or a program, which "
        "hkcache does not use; `aws configure export-credentials --format env` prints them");
}

static void check_writes(doctor *d, hk_store *store) {
  bool is_exclusive;
  if (hk_remote_server(store)->is_anonymous)
    doctor_report(d, VERDICT_NOTE, "server",
                  "there are no credentials, so it is read as a public bucket and gets no uploads");
  else if (!store->operations->write)
    doctor_report(d, VERDICT_NOTE, "server", "HKCACHE_REMOTE_READ_ONLY keeps uploads from it");
  else if (hk_remote_try_lease(store, &is_exclusive))
    doctor_report(d, VERDICT_PROBLEM, "server", "it grants no lease: %s", hk_last_error());
  else if (is_exclusive)
    doctor_report(d, VERDICT_OK, "server", "it grants leases");
  else
    doctor_report(d, VERDICT_NOTE, "server",
                  "it ignores conditional writes, so machines that miss together each compile");
}

static void check_server(doctor *d, hk_store *store, const hk_settings *settings) {
  const hk_server *server = hk_remote_server(store);
  bool is_bucket = server->operations->protocol == HK_PROTOCOL_S3;
  hk_text info = {0};
  progress_announce("asking", store->name);
  /* A bucket is described without a request, so this works even if all requests fail. */
  if (is_bucket)
    (void)hk_remote_describe(store, &info);
  check_transport(d, server, &info);
  hk_text_free(&info);
  if (!check_entries(d, store, settings))
    return;
  check_writes(d, store);
  /* This comes last, because the user may lack the right to ask, and a refused request begins a
   * pause. */
  if (!hk_remote_describe(store, &info))
    (is_bucket ? check_bucket : check_redis)(d, &info);
  else if (!is_bucket)
    doctor_report(d, VERDICT_NOTE, "server",
                  "it does not answer INFO, so its memory limit and policy are not checked");
  hk_text_free(&info);
}

void doctor_check_remote(doctor *d, const hk_settings *settings) {
  hk_store *store;
  if (hk_remote_open(settings, NULL, &store)) {
    doctor_report(d, VERDICT_PROBLEM, "server", "%s", hk_last_error());
  } else if (store) {
    check_secrecy(d, settings);
    check_server(d, store, settings);
    store->operations->close(store);
  } else if (settings->remote_key) {
    doctor_report(d, VERDICT_NOTE, "server", "there is a key, but HKCACHE_REMOTE names no server");
  }
}
