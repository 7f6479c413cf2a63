/* A probe is a library that a driver loads into any program, and that writes a journal of the
 * program's driver calls. tools/probes/ has them. A probe would also see the calls that hkcache
 * makes and counts itself. So each copy of hkcache in the process gives each probe a function that
 * tells those calls apart. */
#ifndef HK_OBSERVE_PROFILE_PROBES_H
#define HK_OBSERVE_PROFILE_PROBES_H

#include "base/probe_path.h"

/* `hkcache profile` moves the user's own injection here, and the probe starts it. */
#define HK_NEXT_INJECTION_VARIABLE "HKCACHE_PROFILE_INJECTION"
/* Names the CUPTI that the probe is to use. */
#define HK_CUPTI_VARIABLE "HKCACHE_PROFILE_CUPTI"

/* Whether hkcache counts the driver call that this thread is making. It sets `*out_has_queued` if
 * the thread has launched through hkcache since it was last asked, and has not waited since. */
typedef bool hk_counts_call_fn(bool *out_has_queued);
/* A probe exports such a function under this name. */
typedef void hk_probe_defer_fn(hk_counts_call_fn *counts_call);
#define HK_PROBE_DEFER "hk_probe_defer"

/* Loads the probes that those variables name, and gives them this copy's function. Call it without
 * the lock. */
void hk_probes_introduce(void);

#endif
