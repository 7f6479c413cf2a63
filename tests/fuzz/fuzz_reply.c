/* Whatever a Redis server sends, in pieces of any size, a request fails or gives a result within
 * its limits. The first byte picks the request and the size of the pieces. This file takes the
 * place of socket.c, so nothing is connected to. */
#include <string.h>

#include "fuzz.h"
#include "store/redis/redis.h"

enum { LIMIT = 1000 };

static const uint8_t *unread;
static size_t unread_size, piece_size;

hk_status hk_socket_connect(const hk_peer *peer, int64_t deadline, int *out) {
  (void)peer, (void)deadline;
  *out = -1;
  return HK_OK;
}

hk_status hk_socket_send(int fd, const char *bytes, size_t size, int64_t deadline) {
  (void)fd, (void)bytes, (void)size, (void)deadline;
  return HK_OK;
}

hk_status hk_socket_receive(int fd, char *to, size_t room, int64_t deadline, size_t *out_size) {
  (void)fd, (void)deadline;
  size_t size = unread_size < piece_size ? unread_size : piece_size;
  *out_size = size = size < room ? size : room;
  memcpy(to, unread, size);
  unread += size;
  unread_size -= size;
  return size ? HK_OK : HK_ERROR_IO;
}

static hk_status try_request(hk_server_call *call, unsigned which) {
  const hk_server_operations *redis = &hk_redis_operations;
  hk_text text = {0}, cursor = {0};
  hk_lease_value lease;
  bool found, is_string = unread_size && *unread == '$';
  hk_status status;
  if (which == 0) {
    status = redis->get(call, &(hk_key){0}, LIMIT, &text, &found);
    check(found ? !status && (!is_string || text.size <= LIMIT) : !text.size);
  } else if (which == 1) {
    status = redis->read_lease(call, &(hk_key){0}, &lease);
    check(memchr(lease.text, 0, sizeof lease.text) && (!status || !*lease.text));
  } else if (which == 2) {
    status = redis->take_lease(call, &(hk_lease_terms){0}, &found);
    check(!status || !found);
  } else {
    status = redis->list_page(call, NULL, &cursor, &text);
    check(text.size % sizeof(hk_key) == 0);
  }
  hk_text_free(&text);
  hk_text_free(&cursor);
  return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static hk_server *server;
  if (!server) {
    check(hk_redis_operations.open(&(hk_settings){.remote = "unix:/unused"}, &server) == HK_OK);
    check(hk_redis_operations.load(server) == HK_OK);
  }
  if (!size)
    return 0;
  unread = data + 1;
  unread_size = size - 1;
  piece_size = (size_t)1 << (*data >> 2 & 15);
  hk_status status = try_request(&(hk_server_call){.server = server}, *data & 3);
  check(!status || status == HK_ERROR_IO || status == HK_ERROR_LIMIT || status == HK_ERROR_INVALID);
  hk_pool_close(&hk_redis_of(server)->pool);
  return 0;
}
