/* Ending the process while a compile is running, as after Ctrl-C or on a daemon thread.
 *
 * NVRTC and OpenCL drivers cannot be interrupted, and their exit handlers free what a running
 * compile uses. Waiting could take minutes, so once Python has shut down, such a process flushes
 * its files and ends without running those handlers. */
#include "core.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_int compiles;

PyThreadState *hkpy_compile_begin(void) {
  compiles++;
  return PyEval_SaveThread();
}

void hkpy_compile_end(PyThreadState *thread) {
  compiles--;
  PyEval_RestoreThread(thread);
}

static void leave_if_compiling(int status, void *unused) {
  (void)unused;
  if (compiles > 0) {
    fflush(NULL);
    _exit(status);
  }
}

/* Handlers run last in, first out, so this one is registered as late as possible. */
static void after_python(void) {
  if (compiles > 0)
    (void)on_exit(leave_if_compiling, NULL);
}

static void in_child(void) {
  compiles = 0;
}

bool hkpy_exit_watch(void) {
  /* Python has room for 32 such functions. The package works without this one. */
  (void)Py_AtExit(after_python);
  return pthread_atfork(NULL, NULL, in_child) == 0 || PyErr_NoMemory();
}

bool hkpy_is_exiting(void) {
  return !Py_IsInitialized();
}
