/* A server on loopback that misbehaves. Starting one aims the settings at it, and stops the one
 * before.
 */
#ifndef HK_TESTS_REMOTE_MOCK_H
#define HK_TESTS_REMOTE_MOCK_H

#include <stdatomic.h>

typedef enum mock_manner {
  MOCK_REFUSES,       /* its port is bound, and not listened on */
  MOCK_NEVER_ACCEPTS, /* its backlog is full, so a connect hangs */
  /* The others read the start of a request, and send the reply. Then: */
  MOCK_STALLS,
  MOCK_CLOSES,
  MOCK_DRIPS,  /* a byte every few milliseconds, for ever */
  MOCK_FLOODS, /* bytes as fast as they are read, for ever */
  MOCK_HTTP    /* see mock_start_http */
} mock_manner;

void mock_start(mock_manner manner, const char *reply);
/* Speaks HTTP: each request gets the next of the replies, which end with a NULL; the last is
 * repeated. A reply is its status line and headers, an empty line and a body, with plain line ends.
 * "PORT" in it stands for the mock's port. */
void mock_start_http(const char *const *replies);
void mock_stop(void);

extern int mock_port;
/* The start of a request that the HTTP mock has answered, counted from 0. */
const char *mock_request(int index);
/* Since it started. */
extern atomic_int mock_connections;

#endif
