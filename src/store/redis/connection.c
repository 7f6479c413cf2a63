/* The connections to one server: reusing them, logging in, and wording the server's errors. */
#include "store/redis/redis.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/escape.h"
#include "sync/lock.h"

enum { MAX_QUOTED = 200 };

typedef struct connection {
  hk_connection pooled;
  hk_channel channel;
} connection;

/* ---- The server's errors ---- */

static bool starts_with(const hk_reply *reply, const char *start) {
  return strncmp(reply->text, start, strlen(start)) == 0;
}

static const char *advice_for(const hk_reply *error) {
  static const char *const known[][2] = {
      {"NOAUTH", "; put the login in the URL, as USER:PASSWORD@"},
      {"OOM", "; raise its maxmemory, or set its maxmemory-policy to allkeys-lru"},
      {"READONLY", "; name the primary, or set remote_read_only=1"},
      {"NOPERM", "; grant that to the user, or for a refused write set remote_read_only=1"},
      {"MOVED", "; Redis Cluster is not supported"},
      {"CLUSTERDOWN", "; Redis Cluster is not supported"},
      {"ERR max number of clients", "; raise its maxclients"}};
  for (size_t i = 0; i < HK_LENGTH(known); i++)
    if (starts_with(error, known[i][0]))
      return known[i][1];
  return "";
}

static hk_status fail_refused(const hk_redis *redis, const hk_reply *error) {
  if (starts_with(error, "WRONGTYPE"))
    return hk_fail(HK_ERROR_INVALID, "the value is not a string");
  char words[MAX_QUOTED];
  bool is_secret = *redis->address.password && strstr(error->text, redis->address.password);
  snprintf(words, sizeof words, "%s", is_secret ? "(words that hold the password)" : error->text);
  hk_text shown = {0};
  hk_text_show(&shown, words);
  hk_error_set(HK_ERROR_IO, "it answers \"%s\"%s", hk_text_string(&shown), advice_for(error));
  hk_text_free(&shown);
  return HK_ERROR_IO;
}

/* ---- Connections ---- */

/* A server that does not know AUTH quotes its arguments, or a part of them, so what it says
 * of a login is not passed on. */
static hk_status send_setup(const hk_redis *redis, hk_channel *channel, const hk_command *command,
                            int64_t deadline) {
  hk_reply reply;
  hk_status status = hk_hiredis_exchange(redis->hiredis, channel, command, deadline, &reply);
  if (!status && reply.is_error) {
    if (command->is_secret && !starts_with(&reply, "ERR max number of clients"))
      status = hk_fail(HK_ERROR_IO, "it refuses the login; check the URL's user and password");
    else
      status = fail_refused(redis, &reply);
  }
  hk_reply_free(&reply);
  return status ? HK_ERROR_IO : HK_OK;
}

static hk_status log_in(const hk_redis *redis, hk_channel *channel, int64_t deadline) {
  const hk_address *to = &redis->address;
  char database[16];
  snprintf(database, sizeof database, "%u", to->database);
  const hk_command as_user = {{"AUTH", to->user, to->password}, .is_secret = true};
  const hk_command as_default = {{"AUTH", to->password}, .is_secret = true};
  hk_status status = HK_OK;
  if (to->has_login)
    status = send_setup(redis, channel, *to->user ? &as_user : &as_default, deadline);
  if (!status && to->database)
    status = send_setup(redis, channel, &(hk_command){.words = {"SELECT", database}}, deadline);
  return status;
}

static void destroy(hk_connection *pooled) {
  connection *c = HK_CONTAINER(pooled, connection, pooled);
  close(c->channel.fd);
  if (!c->channel.session || hk_tls_end(&c->channel)) {
    free(c);
    return;
  }
  hk_lock();
  hk_library_strand(pooled);
  hk_unlock();
}

static void disown(hk_connection *pooled) {
  connection *c = HK_CONTAINER(pooled, connection, pooled);
  close(c->channel.fd);
  if (c->channel.session)
    hk_library_strand(pooled);
  else
    free(c);
}

void hk_redis_init_pool(hk_redis *redis) {
  hk_pool_init(&redis->pool, destroy, disown);
}

/* With `out_kept`, the connection is not given back after a success. */
static hk_status ask_on_new_connection(hk_redis *redis, const hk_command *command, int64_t deadline,
                                       hk_reply *out, hk_connection **out_kept) {
  const hk_peer *peer = &redis->address.peer;
  connection *c = calloc(1, sizeof *c);
  hk_status status = c ? hk_socket_connect(peer, deadline, &c->channel.fd) : hk_fail_memory();
  if (status) {
    free(c);
    return status;
  }
  c->channel.tls = redis->tls;
  hk_pool_add(&redis->pool, &c->pooled);
  if (redis->tls)
    status = hk_tls_begin(&c->channel, peer->host, deadline);
  if (!status)
    status = log_in(redis, &c->channel, deadline);
  if (!status)
    status = hk_hiredis_exchange(redis->hiredis, &c->channel, command, deadline, out);
  /* That is all that a server with TLS does when it is spoken to without. */
  if (status == HK_ERROR_IO && !redis->tls && *peer->host &&
      (strstr(hk_last_error(), "closed the connection") || strstr(hk_last_error(), "reset by")))
    hk_error_set(status, "%s; if it needs TLS, write rediss://", hk_last_error());
  if (out_kept && !status)
    *out_kept = &c->pooled;
  else
    hk_pool_give_back(&redis->pool, &c->pooled, !status);
  return status;
}

/* An idle connection may turn out to be closed, as after a restart of the server, so the command is
 * then sent again on a new one. Every command is safe to repeat, though a repeated SET NX may find
 * its own lease. */
static hk_status ask(hk_redis *redis, const hk_command *command, int64_t deadline, hk_reply *out) {
  hk_connection *idle = hk_pool_take(&redis->pool);
  if (idle) {
    hk_channel *channel = &HK_CONTAINER(idle, connection, pooled)->channel;
    hk_status status = hk_hiredis_exchange(redis->hiredis, channel, command, deadline, out);
    hk_pool_give_back(&redis->pool, idle, !status);
    if (status != HK_ERROR_IO || hk_now_ms() >= deadline)
      return status;
  }
  return ask_on_new_connection(redis, command, deadline, out, NULL);
}

hk_status hk_redis_ask_and_keep(hk_server_call *call, const hk_command *command,
                                hk_connection **out) {
  HK_ASSERT_UNLOCKED();
  return ask_on_new_connection(hk_redis_of(call->server), command, call->deadline, &(hk_reply){0},
                               out);
}

hk_status hk_redis_ask(hk_server_call *call, const hk_command *command, hk_reply *out) {
  HK_ASSERT_UNLOCKED();
  hk_redis *redis = hk_redis_of(call->server);
  hk_reply reply = {0};
  hk_status status = ask(redis, command, call->deadline, &reply);
  call->was_refused = !status && reply.is_error;
  if (call->was_refused)
    status = fail_refused(redis, &reply);
  if (status || !out)
    hk_reply_free(&reply);
  if (out)
    *out = reply;
  return status;
}
