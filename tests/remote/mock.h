/* A server on loopback that misbehaves. Starting one sets `server_url`, and stops the one before.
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
  MOCK_DRIPS /* a byte every few milliseconds, for ever */
} mock_manner;

void mock_start(mock_manner manner, const char *reply);
void mock_stop(void);

/* Since it started. */
extern atomic_int mock_connections;

#endif
