/* The Redis protocol, which is left to hiredis: it formats commands and parses replies. The library
 * is opened with dlopen when a server is first named. Its own sockets are not used, because they
 * limit each system call rather than a whole request, and raise SIGPIPE. */
#include "store/redis/redis.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <sodium/utils.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/symbols.h"
#include "sync/lock.h"

#ifndef HK_WITH_HIREDIS
#define HK_WITH_HIREDIS __has_include(<hiredis/hiredis.h>)
#endif

void hk_reply_free(hk_reply *reply) {
  if (reply->object)
    reply->free_object(reply->object);
  *reply = (hk_reply){0};
}

#if HK_WITH_HIREDIS

#include <hiredis/hiredis.h>

/* ---- Loading ---- */

/* The layout of hiredis's structs differs between sonames, so only the header's own is loaded. */
#define QUOTE(words) #words
#define QUOTE_VALUE(macro) QUOTE(macro)
#define ABI QUOTE_VALUE(HIREDIS_SONAME)
#define SONAME "libhiredis.so." ABI
#define ADVICE "install " SONAME ", which Debian has in the package libhiredis" ABI

#define FUNCTIONS(X)                                                                               \
  X(redisFormatCommandArgv)                                                                        \
  X(redisFreeCommand)                                                                              \
  X(redisReaderCreate)                                                                             \
  X(redisReaderFeed) X(redisReaderGetReply) X(redisReaderFree) X(freeReplyObject)
#define MEMBER(name) __typeof__(name) *(name);
#define SYMBOL(name) {#name, offsetof(hk_hiredis, name), false},

struct hk_hiredis {
  FUNCTIONS(MEMBER)
};

static const hk_symbol symbols[] = {FUNCTIONS(SYMBOL)};

/* If the program links a hiredis of another soname, the calls that ours makes to its own functions
 * would bind to the program's. RTLD_DEEPBIND prevents that. It is used only then, because the
 * sanitizers refuse it. */
static void *open_library(void) {
  hk_loader_enter();
  bool program_has_one = dlsym(RTLD_DEFAULT, symbols[0].name) != NULL;
  void *library = program_has_one ? dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD) : NULL;
  hk_loader_leave();
  if (library)
    return library;
  return hk_loader_open(SONAME, RTLD_NOW | RTLD_LOCAL | (program_has_one ? RTLD_DEEPBIND : 0));
}

hk_status hk_hiredis_open(hk_hiredis **out) {
  *out = NULL;
  void *library = open_library();
  if (!library)
    return hk_fail(HK_ERROR_UNAVAILABLE, "libhiredis is not found; " ADVICE);
  hk_hiredis functions;
  const char *missing = hk_symbols_resolve(library, symbols, HK_LENGTH(symbols), &functions);
  if (missing)
    return hk_fail(HK_ERROR_UNAVAILABLE, "libhiredis lacks %s; " ADVICE, missing);
  if (!(*out = malloc(sizeof functions)))
    return hk_fail_memory();
  **out = functions;
  return HK_OK;
}

/* ---- Sending ---- */

static hk_status send_command(const hk_hiredis *hiredis, hk_channel *channel,
                              const hk_command *command, int64_t deadline) {
  size_t sizes[HK_LENGTH(command->words)], count = 0;
  for (; command->words[count]; count++)
    sizes[count] =
        count && count == command->binary_at ? command->binary_size : strlen(command->words[count]);
  char *bytes = NULL;
  long long size =
      hiredis->redisFormatCommandArgv(&bytes, (int)count, (const char **)command->words, sizes);
  if (size < 0)
    return hk_fail_memory();
  hk_status status = channel->tls ? hk_tls_send(channel, bytes, (size_t)size, deadline)
                                  : hk_socket_send(channel->fd, bytes, (size_t)size, deadline);
  if (command->is_secret)
    sodium_memzero(bytes, (size_t)size);
  hiredis->redisFreeCommand(bytes);
  return status;
}

/* ---- Receiving ---- */

enum { CHUNK_BYTES = 16384, START_BYTES = 32, SHORT_STRING_BYTES = 256, LATE_CHUNKS = 16 };

static hk_status fail_malformed(void) {
  return hk_fail(HK_ERROR_IO,
                 "its reply is malformed: it does not answer as Redis does; check the port");
}

/* hiredis has no limits: it allocates whatever an array announces, and buffers a string of any
 * length. So this looks at the start of a reply first. It refuses arrays, which none of our
 * commands gets, and strings over `limit`. `out_size` is the size of a string, or else 0. */
static hk_status check_start(const char *start, size_t limit, size_t *out_size) {
  if (!*start || !strchr("+-:$", *start))
    return fail_malformed();
  bool has_size = *start == '$' && start[1] >= '0' && start[1] <= '9';
  unsigned long long size = has_size ? strtoull(start + 1, NULL, 10) : 0;
  if (size > limit && size > SHORT_STRING_BYTES)
    return hk_fail(HK_ERROR_LIMIT, "its reply of %llu bytes is over the limit of %zu", size, limit);
  *out_size = (size_t)size;
  return HK_OK;
}

static hk_status receive_reply(const hk_hiredis *hiredis, redisReader *reader, hk_channel *channel,
                               size_t limit, int64_t deadline, void **out) {
  char chunk[CHUNK_BYTES], start[START_BYTES + 1] = "";
  for (size_t total = 0, late_rounds = 0, got, size; !*out;) {
    /* A read fails only if it has to wait, and a long reply may arrive as fast as it is read. */
    if (hk_now_ms() > deadline && ++late_rounds > LATE_CHUNKS)
      return hk_fail(HK_ERROR_IO, "cannot get a reply within remote_timeout");
    hk_status status = channel->tls
                           ? hk_tls_receive(channel, chunk, sizeof chunk, deadline, &got)
                           : hk_socket_receive(channel->fd, chunk, sizeof chunk, deadline, &got);
    if (status)
      return status;
    if (total < START_BYTES)
      memcpy(start + total, chunk, got < START_BYTES - total ? got : START_BYTES - total);
    total += got;
    if ((status = check_start(start, limit, &size)))
      return status;
    if (total > (size ? size + START_BYTES : CHUNK_BYTES))
      return fail_malformed();
    if (hiredis->redisReaderFeed(reader, chunk, got) != REDIS_OK ||
        (total >= size && hiredis->redisReaderGetReply(reader, out) != REDIS_OK))
      return reader->err == REDIS_ERR_OOM ? hk_fail_memory() : fail_malformed();
  }
  /* Bytes after the reply would be taken for the reply to the next command. */
  return reader->pos == reader->len ? HK_OK : fail_malformed();
}

static hk_status receive_exactly(hk_channel *channel, const char *expected, int64_t deadline) {
  char chunk[SHORT_STRING_BYTES];
  for (size_t got; *expected; expected += got) {
    hk_status status = channel->tls
                           ? hk_tls_receive(channel, chunk, sizeof chunk, deadline, &got)
                           : hk_socket_receive(channel->fd, chunk, sizeof chunk, deadline, &got);
    if (status)
      return status;
    if (got > strlen(expected) || memcmp(chunk, expected, got) != 0)
      return fail_malformed();
  }
  return HK_OK;
}

hk_status hk_hiredis_exchange(const hk_hiredis *hiredis, hk_channel *channel,
                              const hk_command *command, int64_t deadline, hk_reply *out) {
  *out = (hk_reply){0};
  if (command->expected) {
    hk_status status = send_command(hiredis, channel, command, deadline);
    return status ? status : receive_exactly(channel, command->expected, deadline);
  }
  redisReader *reader = hiredis->redisReaderCreate();
  if (!reader)
    return hk_fail_memory();
  out->free_object = hiredis->freeReplyObject;
  hk_status status = send_command(hiredis, channel, command, deadline);
  if (!status)
    status = receive_reply(hiredis, reader, channel, command->limit, deadline, &out->object);
  hiredis->redisReaderFree(reader);
  if (status) {
    hk_reply_free(out);
    return status;
  }
  const redisReply *reply = out->object;
  out->is_nil = reply->type == REDIS_REPLY_NIL;
  out->is_error = reply->type == REDIS_REPLY_ERROR;
  out->text = reply->str ? reply->str : "";
  out->size = reply->len;
  return HK_OK;
}

#else

static hk_status fail_absent(void) {
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "libhiredis is not found, as hkcache was built without its header; install "
                 "libhiredis-dev, and build hkcache again");
}

hk_status hk_hiredis_open(hk_hiredis **out) {
  *out = NULL;
  return fail_absent();
}

hk_status hk_hiredis_exchange(const hk_hiredis *hiredis, hk_channel *channel,
                              const hk_command *command, int64_t deadline, hk_reply *out) {
  (void)hiredis, (void)channel, (void)command, (void)deadline;
  *out = (hk_reply){0};
  return fail_absent();
}

#endif
