/* What the probes share: the journal, and the rows of kernels and calls. observe/profile/probes.h
 * says what a probe is. It runs in other people's programs, so it never prints, and never makes a
 * call fail. */
#ifndef HK_PROBE_H
#define HK_PROBE_H

#include "observe/profile/clock.h"
#include "observe/profile/probes.h"
#include "observe/profile/tally.h"

#define PROBE_EXPORT __attribute__((visibility("default")))

/* Opens the journal. False if the process is not being profiled, or the journal cannot be made. */
bool probe_start(const char *backend);
/* Tells the report why something is missing from it. */
void probe_note(const char *format, ...) HK_PRINTF(1);

/* The time at which a call starts, or 0 if hkcache counts that call itself. */
uint64_t probe_begin(void);

/* Writes the name of a device's target, such as "cuda:0 (NVIDIA H200)". */
typedef void probe_describe_fn(const void *handle, char *out, size_t size);

typedef struct probe_kernel {
  const char *name;
  uintptr_t device;            /* never the same for two devices */
  probe_describe_fn *describe; /* called with `handle` when the kernel is new on that device */
  const void *handle;
} probe_kernel;

void probe_launch(const probe_kernel *kernel, uint64_t start_ns, uint64_t end_ns, bool succeeded);

/* One of the driver's functions. */
typedef struct probe_function {
  const char *name;
  hk_activity activity;
  _Atomic(hk_row *) row;
} probe_function;

void probe_call(probe_function *function, const hk_call *call);

#endif
