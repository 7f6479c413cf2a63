/* The calls of <hkcache/memory.h>, which each enter the target and call its backend. */
#include <hkcache/memory.h>

#include "base/error.h"
#include "module/target.h"
#include "observe/profile/clock.h"
#include "observe/profile/tally.h"
#include "sync/lock.h"
#include "sync/stack.h"

typedef enum operation { ALLOC, FREE, WRITE, READ, SYNC, OPERATIONS } operation;

static hk_status call_backend(hk_target *target, operation what, void *to, const void *from,
                              size_t bytes) {
  const hk_backend *backend = target->backend;
  switch (what) {
  case ALLOC:
    return HK_UNLOCKED(backend)->alloc(target->device, bytes, to);
  case FREE:
    hk_pending_free(target, to);
    return HK_OK;
  case WRITE:
    return bytes ? HK_UNLOCKED(backend)->write(target->device, to, from, bytes) : HK_OK;
  case READ:
    return bytes ? HK_UNLOCKED(backend)->read(target->device, to, from, bytes) : HK_OK;
  default:
    return HK_UNLOCKED(backend)->sync(target->device);
  }
}

typedef struct memory_call {
  const char *caller;
  hk_target *target;
  operation what;
  void *to;
  const void *from;
  size_t bytes;
} memory_call;

static hk_row *row_of(const memory_call *call) {
  static const hk_activity activities[OPERATIONS] = {[ALLOC] = HK_ALLOCATING,
                                                     [FREE] = HK_ALLOCATING,
                                                     [WRITE] = HK_COPYING,
                                                     [READ] = HK_COPYING,
                                                     [SYNC] = HK_WAITING};
  static _Atomic(hk_row *) rows[OPERATIONS];
  hk_row *row = rows[call->what];
  if (row)
    return row;
  hk_lock();
  row = hk_row_of_call(call->caller, activities[call->what]);
  hk_unlock();
  if (row->kind.is_call)
    rows[call->what] = row;
  return row;
}

static hk_status call_and_profile(const memory_call *call) {
  hk_row *row = row_of(call);
  hk_call timed = {.start_ns = hk_clock_now(),
                   .bytes = call->bytes,
                   .is_blocking = call->what == READ && call->bytes};
  hk_tally.is_in_driver = true;
  hk_status status = call_backend(call->target, call->what, call->to, call->from, call->bytes);
  hk_tally.is_in_driver = false;
  timed.end_ns = hk_clock_now();
  if (!status)
    hk_tally_call(row, &timed);
  return status;
}

static hk_status enter_and_call(void *argument) {
  const memory_call *call = argument;
  hk_status status = hk_target_enter(call->target);
  if (status)
    return status;
  status = call->target->is_profiling
               ? call_and_profile(call)
               : call_backend(call->target, call->what, call->to, call->from, call->bytes);
  if (call->what == READ || call->what == SYNC)
    hk_timers_collect(call->target);
  hk_target_leave(call->target);
  return status;
}

static hk_status perform(const char *caller, hk_target *target, operation what, void *to,
                         const void *from, size_t bytes) {
  if (!target)
    return hk_fail(HK_ERROR_INVALID, "%s: `target` is NULL", caller);
  if ((what == WRITE || what == READ) && bytes && (!to || !from))
    return hk_fail(HK_ERROR_INVALID, "%s: `%s` is NULL", caller, to ? "from" : "to");
  hk_status status = hk_stack_run(HK_STACK_DRIVER | HK_STACK_NO_COLLECT, enter_and_call,
                                  &(memory_call){caller, target, what, to, from, bytes});
  if (status)
    hk_error_prefix("%s on %s", caller, target->name);
  return status;
}

hk_status hk_memory_alloc(hk_target *target, size_t bytes, void **out) {
  if (!out)
    return hk_fail(HK_ERROR_INVALID, "hk_memory_alloc: `out` is NULL");
  *out = NULL;
  if (!bytes)
    return hk_fail(HK_ERROR_INVALID, "hk_memory_alloc: `bytes` is 0; ask for at least 1");
  return perform(__func__, target, ALLOC, out, NULL, bytes);
}

hk_status hk_memory_write(hk_target *target, void *to, const void *from, size_t bytes) {
  return perform(__func__, target, WRITE, to, from, bytes);
}

hk_status hk_memory_read(hk_target *target, void *to, const void *from, size_t bytes) {
  return perform(__func__, target, READ, to, from, bytes);
}

/* It returns no status, so it reports no failure. */
void hk_memory_free(hk_target *target, void *memory) {
  if (!memory)
    return;
  hk_failure *before = hk_failure_capture();
  perform(__func__, target, FREE, memory, NULL, 0);
  hk_failure_restore(before);
}

hk_status hk_target_sync(hk_target *target) {
  return perform(__func__, target, SYNC, NULL, NULL, 0);
}
