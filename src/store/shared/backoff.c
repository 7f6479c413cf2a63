/* Leaving a server alone after it has failed, so that it costs one timeout and not one a lookup. */
#include "base/error.h"
#include "store/shared/internal.h"

enum { MAX_DOUBLINGS = 4 };

bool hk_remote_is_paused(hk_remote *remote, hk_purpose purpose) {
  int64_t now = hk_now_ms();
  hk_lock();
  bool is_paused = now < remote->pause_all.until ||
                   (purpose == HK_PURPOSE_WRITE && now < remote->pause_writes.until);
  hk_unlock();
  return is_paused;
}

/* Requests that fail together double the pause only once. */
static void begin_pause(const hk_remote *remote, hk_pause *pause) {
  int64_t now = hk_now_ms();
  if (now < pause->until)
    return;
  pause->until = now + (remote->pause << pause->doublings);
  pause->doublings += pause->doublings < MAX_DOUBLINGS;
}

hk_status hk_call_begin(hk_remote *remote, hk_purpose purpose, hk_server_call *out) {
  HK_ASSERT_UNLOCKED();
  *out = (hk_server_call){.server = remote->server, .deadline = hk_now_ms() + remote->timeout};
  if (purpose != HK_PURPOSE_RENEW && hk_remote_is_paused(remote, purpose))
    return hk_fail(HK_ERROR_STALE, "it failed a moment ago, and is left alone for remote_pause");
  return HK_OK;
}

hk_status hk_call_end(hk_remote *remote, hk_purpose purpose, const hk_server_call *call,
                      hk_status status) {
  hk_lock();
  if (!status) {
    remote->pause_all.doublings = 0;
    if (purpose == HK_PURPOSE_WRITE)
      remote->pause_writes.doublings = 0;
    if (purpose == HK_PURPOSE_RENEW)
      remote->pause_all.until = 0;
  } else if (status != HK_ERROR_LIMIT && status != HK_ERROR_INVALID && !call->is_routine) {
    bool only_writes = call->was_refused && purpose != HK_PURPOSE_READ;
    begin_pause(remote, only_writes ? &remote->pause_writes : &remote->pause_all);
  }
  hk_unlock();
  return status;
}

void hk_remote_report(hk_remote *remote, hk_status status, const char *action) {
  if (status == HK_ERROR_STALE)
    hk_counters_add(remote->counters, HK_STAT_REMOTE_SKIPS, 1);
  else
    hk_notice_error(remote->counters, HK_STAT_REMOTE_ERRORS, "cannot %s '%s'", action,
                    remote->store.name);
}
