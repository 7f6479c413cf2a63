/* Loading libssl and libcurl, and keeping forks and the exit away from their calls.
 *
 * OpenSSL has locks of its own, which a fork would leave held in the child. So a call counts as one
 * of the dynamic loader, for which a fork waits.
 *
 * OpenSSL also frees its state in an exit handler, while uploads may still be running. Its first
 * user can turn that off, but the first may have been the program. So a handler of ours, which runs
 * earlier because it is registered later, flushes the uploads and then refuses all calls. */
#include "store/shared/client.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/shared/remote.h"
#include "sync/lock.h"

/* OPENSSL_INIT_NO_ATEXIT. It is spelt out because libcurl needs no header of OpenSSL. */
enum { NO_EXIT_HANDLER = 0x80000, LONGEST_CALL_MS = 2000 };

typedef void thread_stop_fn(void);

static _Atomic(thread_stop_fn *) stop_thread;
/* A call increments `inside` and then reads `is_sealed`; the exit does the reverse. Both are
 * sequentially consistent, so one of them sees the other. */
static atomic_size_t inside;
static atomic_bool is_sealed;
static hk_list stranded = HK_LIST_INIT(stranded); /* guarded by the lock */

static void seal(void) {
  hk_remotes_at_exit();
  is_sealed = true;
  for (int waited = 0; inside && waited < LONGEST_CALL_MS; waited++)
    hk_sleep_ms(1);
}

/* `library` is libssl, or a libcurl that may or may not use OpenSSL. */
static hk_status guard_exit(void *library) {
  static _Atomic(void *) guarded[2];
  if (library == guarded[0] || library == guarded[1])
    return HK_OK;
  struct openssl {
    int (*start)(uint64_t options, const void *settings);
    thread_stop_fn *stop_thread;
  } openssl;
  static const hk_symbol symbols[] = {
      {"OPENSSL_init_crypto", offsetof(struct openssl, start), false},
      {"OPENSSL_thread_stop", offsetof(struct openssl, stop_thread), false}};
  if (!hk_symbols_resolve(library, symbols, HK_LENGTH(symbols), &openssl)) {
    (void)openssl.start(NO_EXIT_HANDLER, NULL);
    stop_thread = openssl.stop_thread;
  }
  if (atexit(seal) != 0)
    return hk_fail_memory();
  guarded[guarded[0] != NULL] = library;
  return HK_OK;
}

hk_status hk_library_load(const char *soname, const char *package, const hk_symbol *symbols,
                          size_t count, void *out) {
  void *library = hk_loader_open(soname, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "%s is not found; install it, which on Debian is the package %s", soname,
                   package);
  const char *missing = hk_symbols_resolve(library, symbols, count, out);
  if (missing)
    return hk_fail(HK_ERROR_UNAVAILABLE, "%s lacks %s; install a later release", soname, missing);
  if (hk_library_enter())
    return hk_fail(HK_ERROR_UNAVAILABLE, "the process is exiting");
  hk_status status = guard_exit(library);
  hk_library_leave();
  return status;
}

hk_status hk_library_enter(void) {
  hk_loader_enter();
  inside++;
  if (!is_sealed)
    return HK_OK;
  hk_library_leave();
  return hk_fail(HK_ERROR_STALE, "the process is exiting");
}

void hk_library_leave(void) {
  inside--;
  hk_loader_leave();
}

void hk_library_suspend(void) {
  hk_loader_leave();
}

void hk_library_resume(void) {
  hk_loader_enter();
}

bool hk_library_is_closing(void) {
  return is_sealed;
}

void hk_library_strand(hk_connection *connection) {
  HK_ASSERT_LOCKED();
  hk_list_append(&stranded, &connection->link);
}

void hk_library_forget_thread(void) {
  thread_stop_fn *stop = stop_thread;
  if (stop && !hk_library_enter()) {
    stop();
    hk_library_leave();
  }
}

void hk_library_after_fork(void) {
  HK_ASSERT_LOCKED();
  inside = 0;
}
