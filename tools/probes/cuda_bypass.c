#include "cuda_bypass.h"

#ifdef PROBE_HAS_CUPTI

#include <pthread.h>

#include "base/strings.h"
#include "probe.h"

enum { CALLS_BEFORE_BYPASS = 256 };

static const CUpti_CallbackId bypassed[] = {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
                                            CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz};

static cupti library;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* CUPTI takes one change at a time */
static atomic_bool has_ended;
static atomic_uint calls;

void bypass_start(const cupti *c) {
  library = *c;
}

static void watch_driver(bool watches) {
  for (size_t i = 0; i < HK_LENGTH(bypassed); i++)
    (void)library.enable(watches, library.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, bypassed[i]);
}

static bool watch_runtime(bool watches) {
  bool is_done = true;
  for (uint32_t id = 1; id < CUPTI_MAX_FUNCTIONS; id++) {
    const char *name = NULL;
    if (library.name_of(CUPTI_CB_DOMAIN_RUNTIME_API, id, &name) == CUPTI_SUCCESS && name &&
        strstr(name, "Launch") && strstr(name, "_ptsz"))
      is_done &= library.enable(watches, library.subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, id) ==
                 CUPTI_SUCCESS;
  }
  return is_done;
}

/* Another thread that comes here meanwhile waits, so that its launch is seen too. */
void bypass_end(void) {
  if (has_ended)
    return;
  pthread_mutex_lock(&mutex);
  if (!has_ended) {
    watch_driver(true);
    watch_runtime(false);
  }
  has_ended = true;
  pthread_mutex_unlock(&mutex);
}

void bypass_note_call(CUpti_CallbackId id, bool is_from_hkcache) {
  if ((id != bypassed[0] && id != bypassed[1]) || has_ended)
    return;
  if (!is_from_hkcache) {
    bypass_end();
  } else if (++calls == CALLS_BEFORE_BYPASS) {
    pthread_mutex_lock(&mutex);
    if (!has_ended && watch_runtime(true))
      watch_driver(false);
    pthread_mutex_unlock(&mutex);
  }
}

#endif
