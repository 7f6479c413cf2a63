/* TLS, which is left to OpenSSL. It reads and writes buffers in memory, and this file moves their
 * bytes through store/shared/socket.c. So no call of OpenSSL waits, and none raises SIGPIPE. */
#include "store/redis/redis.h"

#include "base/error.h"

/* A cross compiler may find the build machine's ssl.h, but not its opensslconf.h. */
#if __has_include(<openssl/ssl.h>) && __has_include(<openssl/opensslconf.h>)
#include <openssl/opensslv.h>
#endif

#if defined OPENSSL_VERSION_MAJOR && OPENSSL_VERSION_MAJOR >= 3

#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "sync/lock.h"

#define QUOTE(words) #words
#define QUOTE_VALUE(macro) QUOTE(macro)
#define ABI QUOTE_VALUE(OPENSSL_SHLIB_VERSION)

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
  X(BIO_free) X(BIO_new) X(BIO_new_mem_buf) X(BIO_read) X(BIO_s_mem) X(BIO_write)                  \
  X(ERR_clear_error) X(ERR_peek_error) X(ERR_peek_last_error) X(ERR_reason_error_string)           \
  X(PEM_read_bio_X509) X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_get_cert_store) X(SSL_CTX_new)    \
  X(SSL_CTX_set_default_verify_paths) X(SSL_CTX_set_options) X(SSL_CTX_set_verify) X(SSL_connect)  \
  X(SSL_ctrl) X(SSL_free) X(SSL_get0_param) X(SSL_get_error) X(SSL_get_rbio)                       \
  X(SSL_get_verify_result) X(SSL_get_wbio) X(SSL_new) X(SSL_read) X(SSL_set_bio) X(SSL_write)      \
  X(TLS_client_method) X(X509_STORE_add_cert) X(X509_VERIFY_PARAM_set1_host)                       \
  X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_VERIFY_PARAM_set_flags)                                  \
  X(X509_VERIFY_PARAM_set_hostflags) X(X509_free) X(X509_verify_cert_error_string)
/* clang-format on */
#define MEMBER(name) __typeof__(name) *(name);
#define SYMBOL(name) {#name, offsetof(hk_tls, name), false},

enum { RECORD_BYTES = 16384, BUFFER_BYTES = RECORD_BYTES + 512 };

struct hk_tls {
  hk_connection stranded; /* used only if it is closed during the exit */
  FUNCTIONS(MEMBER)
  const hk_text *authorities;
  pthread_mutex_t mutex; /* held only inside hk_library_enter, and so never at a fork */
  SSL_CTX *context;      /* made for the first connection, as the authorities are slow to parse */
};

/* ---- Loading ---- */

hk_status hk_tls_open(const hk_text *authorities, hk_tls **out) {
  static const hk_symbol symbols[] = {FUNCTIONS(SYMBOL)};
  hk_tls made = {.authorities = authorities, .mutex = PTHREAD_MUTEX_INITIALIZER};
  hk_status status =
      hk_library_load("libssl.so." ABI, "libssl" ABI, symbols, HK_LENGTH(symbols), &made);
  if (status)
    return status;
  if (!(*out = malloc(sizeof made)))
    return hk_fail_memory();
  **out = made;
  return HK_OK;
}

void hk_tls_close(hk_tls *tls) {
  if (tls && tls->context) {
    if (hk_library_enter()) {
      hk_lock();
      hk_library_strand(&tls->stranded);
      hk_unlock();
      return;
    }
    tls->SSL_CTX_free(tls->context);
    hk_library_leave();
  }
  free(tls);
}

/* ---- Setting up. These run inside hk_library_enter. ---- */

static const char *reason_of(const hk_tls *tls, unsigned long error) {
  const char *reason = tls->ERR_reason_error_string(error);
  return reason ? reason : "OpenSSL gives no reason";
}

static hk_status fail_setup(const hk_tls *tls) {
  return hk_fail(HK_ERROR_IO, "cannot set up TLS: %s", reason_of(tls, tls->ERR_peek_error()));
}

static hk_status trust_authorities(const hk_tls *tls, SSL_CTX *context) {
  if (!tls->authorities->size)
    return tls->SSL_CTX_set_default_verify_paths(context) ? HK_OK : fail_setup(tls);
  BIO *text = tls->BIO_new_mem_buf(tls->authorities->data, (int)tls->authorities->size);
  if (!text)
    return fail_setup(tls);
  bool is_added = true;
  for (X509 *one; is_added && (one = tls->PEM_read_bio_X509(text, NULL, NULL, NULL));) {
    is_added = tls->X509_STORE_add_cert(tls->SSL_CTX_get_cert_store(context), one);
    tls->X509_free(one);
  }
  tls->BIO_free(text);
  unsigned long error = tls->ERR_peek_last_error();
  if (is_added && ERR_GET_LIB(error) == ERR_LIB_PEM && ERR_GET_REASON(error) == PEM_R_NO_START_LINE)
    return HK_OK;
  return hk_fail(HK_ERROR_IO, "a certificate in remote_ca is damaged: %s", reason_of(tls, error));
}

static hk_status make_context(hk_tls *tls) {
  SSL_CTX *context = tls->SSL_CTX_new(tls->TLS_client_method());
  if (!context)
    return fail_setup(tls);
  tls->SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  tls->SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  /* The system's configuration may ask for more. */
  bool is_recent =
      tls->SSL_CTX_ctrl(context, SSL_CTRL_GET_MIN_PROTO_VERSION, 0, NULL) >= TLS1_2_VERSION ||
      tls->SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL);
  hk_status status = is_recent ? trust_authorities(tls, context) : fail_setup(tls);
  if (status)
    tls->SSL_CTX_free(context);
  else
    tls->context = context;
  return status;
}

/* An address must be among the certificate's addresses, and is not announced as a name. As with
 * libcurl, any certificate in remote_ca is trusted, whether or not it is a root. */
static bool expect_host(const hk_tls *tls, SSL *session, const char *host) {
  X509_VERIFY_PARAM *checks = tls->SSL_get0_param(session);
  tls->X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  tls->X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
  char bare[sizeof((hk_peer *)0)->host] = "";
  size_t length = strcspn(host, "%"); /* without an IPv6 zone, or the dot that ends a name */
  memcpy(bare, host, length - (length > 1 && host[length - 1] == '.'));
  if (strchr(bare, ':') || inet_pton(AF_INET, bare, &(struct in_addr){0}) == 1)
    return tls->X509_VERIFY_PARAM_set1_ip_asc(checks, bare);
  return *bare && tls->X509_VERIFY_PARAM_set1_host(checks, bare, 0) &&
         tls->SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, bare);
}

static hk_status make_session(hk_channel *channel, const char *host) {
  hk_tls *tls = channel->tls;
  pthread_mutex_lock(&tls->mutex);
  hk_status status = tls->context ? HK_OK : make_context(tls);
  pthread_mutex_unlock(&tls->mutex);
  if (status)
    return status;
  if (!(channel->session = tls->SSL_new(tls->context)))
    return fail_setup(tls);
  BIO *in = tls->BIO_new(tls->BIO_s_mem()), *out = tls->BIO_new(tls->BIO_s_mem());
  tls->SSL_set_bio(channel->session, in, out);
  return in && out && expect_host(tls, channel->session, host) ? HK_OK : fail_setup(tls);
}

/* ---- Moving bytes ---- */

static hk_status fail_certificate(const hk_tls *tls, long verdict) {
  const char *advice = "";
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
    advice = "; write the host in the URL as the certificate does";
  else if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
    advice = "; renew it, or correct this machine's clock";
  else
    advice = "; set remote_ca to the certificate of its authority";
  return hk_fail(HK_ERROR_IO, "its certificate is not trusted: %s%s",
                 tls->X509_verify_cert_error_string(verdict), advice);
}

static hk_status fail_session(const hk_channel *channel, int kind) {
  const hk_tls *tls = channel->tls;
  long verdict = tls->SSL_get_verify_result(channel->session);
  if (verdict != X509_V_OK)
    return fail_certificate(tls, verdict);
  if (kind == SSL_ERROR_ZERO_RETURN)
    return hk_fail(HK_ERROR_IO, "it closed the connection");
  unsigned long error = tls->ERR_peek_error();
  const char *advice = "";
  if (ERR_GET_REASON(error) == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED)
    advice = "; hkcache has no client certificate, so set the server's tls-auth-clients to no";
  else if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER)
    advice = "; check the port, or write redis:// for a server without TLS";
  return hk_fail(HK_ERROR_IO, "TLS fails: %s%s", reason_of(tls, error), advice);
}

/* One call of OpenSSL: a read if it has `to`, a write if it has `from`, and else the handshake. */
typedef struct step {
  char *to;
  const char *from;
  int size, done;
} step;

/* A handshake writes to the context's authorities, which OpenSSL loads and decodes at their first
 * use, and some releases do that without enough locking. So handshakes take turns, though not while
 * they wait for the network. */
static int continue_handshake(hk_channel *channel) {
  pthread_mutex_lock(&channel->tls->mutex);
  int result = channel->tls->SSL_connect(channel->session);
  pthread_mutex_unlock(&channel->tls->mutex);
  return result;
}

/* Gives OpenSSL `*size` bytes of `buffer` and tries the step. Then `buffer` holds what to send. */
static hk_status try_step(hk_channel *channel, step *s, char *buffer, size_t *size) {
  const hk_tls *tls = channel->tls;
  SSL *session = channel->session;
  hk_status status = hk_library_enter();
  if (status)
    return status;
  tls->ERR_clear_error();
  if (*size && tls->BIO_write(tls->SSL_get_rbio(session), buffer, (int)*size) != (int)*size)
    status = hk_fail_memory();
  if (!status && s->done <= 0) {
    s->done = s->to     ? tls->SSL_read(session, s->to, s->size)
              : s->from ? tls->SSL_write(session, s->from, s->size)
                        : continue_handshake(channel);
    int kind = tls->SSL_get_error(session, s->done);
    if (kind != SSL_ERROR_NONE && kind != SSL_ERROR_WANT_READ)
      status = fail_session(channel, kind);
  }
  int pending = tls->BIO_read(tls->SSL_get_wbio(session), buffer, BUFFER_BYTES);
  *size = pending > 0 ? (size_t)pending : 0;
  tls->ERR_clear_error(); /* the program may use OpenSSL on this thread too */
  hk_library_leave();
  return status;
}

static hk_status run_step(hk_channel *channel, step *s, int64_t deadline) {
  char buffer[BUFFER_BYTES];
  size_t size = 0;
  for (size_t received = 0;; received += size) {
    hk_status status = try_step(channel, s, buffer, &size);
    bool has_more = size == BUFFER_BYTES;
    if (!status)
      status = hk_socket_send(channel->fd, buffer, size, deadline);
    size = 0;
    if (status || (s->done > 0 && !has_more))
      return status;
    /* A socket that is always ready would never meet the deadline. */
    if (received > (size_t)64 * BUFFER_BYTES)
      return hk_fail(HK_ERROR_IO, "TLS fails: it sends records that hold nothing");
    if (!has_more &&
        (status = hk_socket_receive(channel->fd, buffer, sizeof buffer, deadline, &size)))
      return status;
  }
}

hk_status hk_tls_begin(hk_channel *channel, const char *host, int64_t deadline) {
  hk_status status = hk_library_enter();
  if (status)
    return status;
  channel->tls->ERR_clear_error();
  status = make_session(channel, host);
  channel->tls->ERR_clear_error();
  hk_library_leave();
  if (!status && (status = run_step(channel, &(step){0}, deadline)) == HK_ERROR_IO &&
      strstr(hk_last_error(), "a reply"))
    hk_error_set(status, "%s; if it has no TLS on that port, write redis://", hk_last_error());
  return status;
}

hk_status hk_tls_send(hk_channel *channel, const char *bytes, size_t size, int64_t deadline) {
  hk_status status = HK_OK;
  for (size_t at = 0; at < size && !status; at += RECORD_BYTES) {
    step s = {.from = bytes + at,
              .size = size - at < RECORD_BYTES ? (int)(size - at) : RECORD_BYTES};
    status = run_step(channel, &s, deadline);
  }
  return status;
}

hk_status hk_tls_receive(hk_channel *channel, char *to, size_t room, int64_t deadline,
                         size_t *out_size) {
  step s = {.to = to, .size = room < RECORD_BYTES ? (int)room : RECORD_BYTES};
  hk_status status = run_step(channel, &s, deadline);
  *out_size = status ? 0 : (size_t)s.done;
  return status;
}

bool hk_tls_end(hk_channel *channel) {
  if (hk_library_enter())
    return false;
  channel->tls->SSL_free(channel->session);
  hk_library_leave();
  return true;
}

#else

static hk_status fail_absent(void) {
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "libssl is not found, as hkcache was built without the headers of OpenSSL 3; "
                 "install libssl-dev, and build hkcache again");
}

hk_status hk_tls_open(const hk_text *authorities, hk_tls **out) {
  (void)authorities, (void)out;
  return fail_absent();
}

void hk_tls_close(hk_tls *tls) {
  (void)tls;
}

hk_status hk_tls_begin(hk_channel *channel, const char *host, int64_t deadline) {
  (void)channel, (void)host, (void)deadline;
  return fail_absent();
}

hk_status hk_tls_send(hk_channel *channel, const char *bytes, size_t size, int64_t deadline) {
  (void)channel, (void)bytes, (void)size, (void)deadline;
  return fail_absent();
}

hk_status hk_tls_receive(hk_channel *channel, char *to, size_t room, int64_t deadline,
                         size_t *out_size) {
  (void)channel, (void)to, (void)room, (void)deadline, (void)out_size;
  return fail_absent();
}

bool hk_tls_end(hk_channel *channel) {
  (void)channel;
  return true;
}

#endif
