/* The operations of store/shared/server.h as Redis commands. */
#include "store/redis/redis.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sodium/utils.h>

#include "base/error.h"

enum { MAX_PAGE_BYTES = 16 << 20, MAX_INFO_BYTES = 1 << 20, MAX_CURSOR_DIGITS = 23 };

/* ---- The names of keys, which are part of the format ---- */

enum { DIGITS = 2 * sizeof(hk_digest) };

typedef struct key_name {
  char text[160];
} key_name;

static key_name format_name(const char *kind, const char *request, const char *variant) {
  key_name name;
  snprintf(name.text, sizeof name.text, "hkcache:%d:%s:%s-%s", HK_REMOTE_FORMAT, kind, request,
           variant);
  return name;
}

static key_name name_of(const char *kind, const hk_key *key) {
  return format_name(kind, hk_digest_hex(&key->request).hex, hk_digest_hex(&key->variant).hex);
}

static bool parse_digest(const char *hex, hk_digest *out) {
  return sodium_hex2bin(out->bytes, sizeof out->bytes, hex, DIGITS, NULL, NULL, NULL) == 0;
}

/* Whether this is exactly the name of some key's entry. */
static bool parse_name(const char *name, size_t size, hk_key *out) {
  if (size <= DIGITS + 1 + DIGITS || !parse_digest(name + size - DIGITS, &out->variant) ||
      !parse_digest(name + size - DIGITS - 1 - DIGITS, &out->request))
    return false;
  const key_name proper = name_of("entry", out);
  return strlen(proper.text) == size && memcmp(proper.text, name, size) == 0;
}

/* ---- Entries ---- */

typedef struct decimal {
  char text[24];
} decimal;

static decimal format_decimal(uint64_t number) {
  decimal made;
  snprintf(made.text, sizeof made.text, "%" PRIu64, number);
  return made;
}

static hk_status ask_for_text(hk_server_call *call, const hk_command *command, hk_text *out,
                              bool *out_found) {
  hk_reply reply;
  hk_status status = hk_redis_ask(call, command, &reply);
  *out_found = !status && !reply.is_nil;
  if (*out_found)
    hk_text_append(out, reply.text, reply.size);
  hk_reply_free(&reply);
  return out->failed ? hk_fail_memory() : status;
}

static hk_status get(hk_server_call *call, const hk_key *key, size_t limit, hk_text *out,
                     bool *out_found) {
  const key_name name = name_of("entry", key);
  return ask_for_text(call, &(hk_command){{"GET", name.text}, .limit = limit}, out, out_found);
}

static hk_status put(hk_server_call *call, const hk_key *key, const hk_text *value,
                     int64_t ttl_ms) {
  const key_name name = name_of("entry", key);
  const decimal ttl = format_decimal((uint64_t)ttl_ms);
  const hk_command command = {{"SET", name.text, value->data, ttl_ms ? "PX" : NULL, ttl.text},
                              .binary_at = 2,
                              .binary_size = value->size};
  return hk_redis_ask(call, &command, NULL);
}

static hk_status describe(hk_server_call *call, hk_text *out) {
  bool found;
  return ask_for_text(call, &(hk_command){{"INFO"}, .limit = MAX_INFO_BYTES}, out, &found);
}

/* ---- Listing ---- */

/* SCAN, with its array made into lines, because hiredis.c refuses arrays. */
static const char scan_script[] =
    "local page=redis.call('SCAN',ARGV[1],'MATCH',ARGV[2],'COUNT',1000) "
    "return page[1]..'\\n'..table.concat(page[2],'\\n')";

hk_status hk_redis_parse_page(const hk_reply *page, hk_text *out_cursor, hk_text *out_keys) {
  size_t length = strspn(page->text, "0123456789");
  if (!length || length > MAX_CURSOR_DIGITS || page->text[length] != '\n')
    return hk_fail(HK_ERROR_IO, "its list of keys is malformed");
  hk_text_truncate(out_cursor, 0);
  if (strncmp(page->text, "0\n", 2) != 0)
    hk_text_append(out_cursor, page->text, length);
  for (size_t at = length + 1; at < page->size; at += length + 1) {
    length = strcspn(page->text + at, "\n");
    hk_key key;
    if (parse_name(page->text + at, length, &key))
      hk_text_append(out_keys, &key, sizeof key);
  }
  return out_cursor->failed || out_keys->failed ? hk_fail_memory() : HK_OK;
}

static hk_status list_page(hk_server_call *call, const hk_digest *request, hk_text *cursor,
                           hk_text *out_keys) {
  const key_name pattern = request ? format_name("entry", hk_digest_hex(request).hex, "*")
                                   : format_name("entry", "*", "*");
  const hk_command command = {
      {"EVAL", scan_script, "0", cursor->size ? cursor->data : "0", pattern.text},
      .limit = MAX_PAGE_BYTES};
  hk_reply page;
  hk_status status = hk_redis_ask(call, &command, &page);
  if (!status)
    status = hk_redis_parse_page(&page, cursor, out_keys);
  hk_reply_free(&page);
  return status;
}

/* ---- Leases ---- */

/* A lease that was evicted, or lost in a restart, is taken again if nobody else has. */
static const char renew_script[] =
    "local v=redis.call('GET',KEYS[1]) if v and v:sub(1,32)~=ARGV[1] then return 0 end "
    "return redis.call('SET',KEYS[1],ARGV[1]..':'..ARGV[3],'PX',ARGV[2])";
static const char release_script[] =
    "local v=redis.call('GET',KEYS[1]) if not v or v:sub(1,32)~=ARGV[1] then return 0 end "
    "return redis.call('DEL',KEYS[1])";

static hk_status take_lease(hk_server_call *call, hk_lease_terms *terms, bool *out_granted) {
  const key_name name = name_of("lease", &terms->key);
  const decimal length = format_decimal((uint64_t)terms->length_ms);
  const hk_command command = {.words = {"SET", name.text, terms->token, "NX", "PX", length.text}};
  hk_reply reply;
  hk_status status = hk_redis_ask(call, &command, &reply);
  *out_granted = !status && !reply.is_nil;
  hk_reply_free(&reply);
  return status;
}

static hk_status read_lease(hk_server_call *call, const hk_key *key, hk_lease_value *out) {
  const key_name name = name_of("lease", key);
  hk_reply reply;
  hk_status status = hk_redis_ask(call, &(hk_command){.words = {"GET", name.text}}, &reply);
  snprintf(out->text, sizeof out->text, "%s", status ? "" : reply.text);
  hk_reply_free(&reply);
  return status;
}

static hk_status run_script(hk_server_call *call, const char *script, const hk_lease_terms *terms) {
  const key_name name = name_of("lease", &terms->key);
  const decimal length = format_decimal((uint64_t)terms->length_ms);
  const decimal count = format_decimal(terms->renewals);
  const hk_command command = {
      .words = {"EVAL", script, "1", name.text, terms->token, length.text, count.text}};
  return hk_redis_ask(call, &command, NULL);
}

static hk_status renew_lease(hk_server_call *call, hk_lease_terms *terms) {
  return run_script(call, renew_script, terms);
}

static hk_status release_lease(hk_server_call *call, const hk_lease_terms *terms) {
  return run_script(call, release_script, terms);
}

/* ---- Attended leases, whose holder subscribes to a channel on which nothing is sent ---- */

#define CHANNEL_PREFIX "hkcache:1:holder:"

static const char desertion_script[] =
    "local v=redis.call('GET',KEYS[1]) if not v or v:sub(1,32)~=ARGV[1] or "
    "redis.call('PUBSUB','NUMSUB','" CHANNEL_PREFIX "'..ARGV[1])[2]>0 then return 0 end "
    "return redis.call('DEL',KEYS[1])";

static hk_status attend(hk_server_call *call, const char *token, hk_attendance **out) {
  char channel[sizeof CHANNEL_PREFIX + HK_TOKEN_DIGITS], reply[sizeof channel + 48];
  snprintf(channel, sizeof channel, CHANNEL_PREFIX "%s", token);
  snprintf(reply, sizeof reply, "*3\r\n$9\r\nsubscribe\r\n$%zu\r\n%s\r\n:1\r\n", strlen(channel),
           channel);
  hk_connection *kept = NULL;
  hk_status status =
      hk_redis_ask_and_keep(call, &(hk_command){{"SUBSCRIBE", channel}, .expected = reply}, &kept);
  *out = (hk_attendance *)kept;
  return status;
}

static void leave(hk_server *server, hk_attendance *attendance) {
  hk_pool_give_back(&hk_redis_of(server)->pool, (hk_connection *)attendance, false);
}

static hk_status drop_if_deserted(hk_server_call *call, const hk_lease_terms *terms) {
  return run_script(call, desertion_script, terms);
}

/* ---- Opening and closing ---- */

static void redis_close(hk_server *server) {
  hk_redis *redis = hk_redis_of(server);
  hk_pool_close(&redis->pool);
  hk_tls_close(redis->tls);
  hk_text_free(&redis->authorities);
  free(redis->hiredis);
  sodium_memzero(redis, sizeof *redis);
  free(redis);
}

static hk_status redis_open(const hk_settings *settings, hk_server **out) {
  hk_redis *redis = calloc(1, sizeof *redis);
  if (!redis)
    return hk_fail_memory();
  hk_redis_init_pool(redis);
  const hk_address *address = &redis->address;
  hk_status status = hk_address_parse(settings->remote, &redis->address);
  if (status)
    hk_error_prefix(HK_REMOTE_SETTING);
  else if (address->is_tls && settings->remote_ca)
    status = hk_authorities_read(HK_REMOTE_CA_SETTING, settings->remote_ca, &redis->authorities);
  redis->server =
      (hk_server){&hk_redis_operations, address->name,
                  .is_exposed = !address->is_tls && !hk_peer_is_loopback(&address->peer)};
  if (status)
    redis_close(&redis->server);
  else
    *out = &redis->server;
  return status;
}

static hk_status redis_load(hk_server *server) {
  hk_redis *redis = hk_redis_of(server);
  hk_status status = hk_hiredis_open(&redis->hiredis);
  return status || !redis->address.is_tls ? status : hk_tls_open(&redis->authorities, &redis->tls);
}

static void redis_after_fork(hk_server *server) {
  hk_pool_after_fork(&hk_redis_of(server)->pool);
}

const hk_server_operations hk_redis_operations = {
    .protocol = HK_PROTOCOL_REDIS,
    .open = redis_open,
    .load = redis_load,
    .after_fork = redis_after_fork,
    .close = redis_close,
    .get = get,
    .put = put,
    .list_page = list_page,
    .describe = describe,
    .take_lease = take_lease,
    .read_lease = read_lease,
    .renew_lease = renew_lease,
    .release_lease = release_lease,
    .attend = attend,
    .leave = leave,
    .drop_if_deserted = drop_if_deserted,
};
