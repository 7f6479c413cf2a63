#include "observe/observer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/escape.h"
#include "base/file.h"
#include "observe/output.h"
#include "observe/profile/clock.h"
#include "observe/profile/journal.h"
#include "observe/profile/probes.h"
#include "observe/profile/tally.h"
#include "sync/lock.h"
#include "sync/stack.h"
#include "sync/thread.h"

#define MAX_DETAIL_BYTES 4096

/* ---- Setting up ---- */

/* The program may change its directory before the file is written. */
static hk_status take_path(const char *setting, const char *path, hk_output_kind kind, char **out) {
  if (!path)
    return HK_OK;
  hk_status status = hk_path_absolute(path, out);
  if (status)
    return status;
  struct stat info;
  char *slash = strrchr(*out, '/');
  int error = stat(*out, &info) != 0 ? errno : S_ISDIR(info.st_mode) ? EISDIR : 0;
  if (!error && access(*out, W_OK) != 0)
    error = errno;
  if (error == ENOENT) {
    *slash = '\0';
    error = access(slash == *out ? "/" : *out, W_OK | X_OK) == 0 ? 0 : errno;
    *slash = '/';
  }
  if (error)
    return hk_fail_errno(error, "setting %s: cannot write '%s'", setting, *out);
  if ((status = hk_output_check(*out, kind)))
    hk_error_prefix("setting %s", setting);
  return status;
}

static hk_status open_journal_at(const char *path, char separator, const hk_settings *settings) {
  char *absolute = NULL;
  hk_status status = hk_path_absolute(path, &absolute);
  if (status)
    return status;
  char *prefix = hk_format("%s%c", absolute, separator);
  free(absolute);
  if (!prefix)
    return hk_fail_memory();
  hk_clock_calibrate();
  hk_lock();
  status = hk_journal_open(prefix, !settings->profile, settings->trace_events);
  hk_unlock();
  free(prefix);
  return status;
}

/* Whether the path is a device, pipe or link, such as /dev/stdout. No journal belongs beside one.
 */
static bool is_special(const char *path) {
  struct stat info;
  return lstat(path, &info) == 0 && !S_ISREG(info.st_mode);
}

static hk_status open_journal(const hk_observer *observer, const hk_settings *settings) {
  if (settings->trace_events > HK_MAX_SPANS)
    return hk_fail(HK_ERROR_LIMIT, "setting trace_events: the limit is %d", HK_MAX_SPANS);
  hk_status status;
  if (settings->profile)
    status = open_journal_at(settings->profile, '/', settings);
  else if (is_special(observer->trace))
    status = open_journal_at(hk_scratch_parent(), '/', settings);
  else
    status = open_journal_at(observer->trace, '.', settings);
  if (status)
    hk_error_prefix("setting %s", settings->profile ? "profile" : "trace");
  return status;
}

/* A program that `hkcache profile` started may outlive the command, which removes the directory. */
static bool has_profile(const hk_settings *settings) {
  const char *transient = secure_getenv(HK_TRANSIENT_VARIABLE);
  bool may_be_gone = settings->profile && transient && strcmp(settings->profile, transient) == 0;
  return settings->profile &&
         !(may_be_gone && access(settings->profile, F_OK) != 0 && errno == ENOENT);
}

hk_status hk_observer_init(hk_observer *observer, const hk_settings *settings) {
  hk_settings wanted = *settings;
  if (!has_profile(settings))
    wanted.profile = NULL;
  *observer = (hk_observer){.is_profiling = wanted.profile || wanted.trace, .creator = getpid()};
  observer->times_device = observer->is_profiling && wanted.device_time;
  observer->logs_to_stderr = wanted.miss_log && !strcmp(wanted.miss_log, "stderr");
  hk_status status = take_path("trace", wanted.trace, HK_OUTPUT_TRACE, &observer->trace);
  if (!status)
    status = take_path("metrics", wanted.metrics, HK_OUTPUT_METRICS, &observer->metrics);
  if (!status && !observer->logs_to_stderr)
    status = take_path("miss_log", wanted.miss_log, HK_OUTPUT_MISS_LOG, &observer->miss_log);
  if (!status && observer->is_profiling)
    status = open_journal(observer, &wanted);
  if (!status && wanted.profile)
    hk_probes_introduce();
  if (status) {
    free(observer->trace);
    free(observer->metrics);
    free(observer->miss_log);
  }
  return status;
}

char *hk_observer_path(const hk_observer *observer, const char *path) {
  const char *mark = strstr(strrchr(path, '/'), "%p");
  if (mark)
    return hk_format("%.*s%d%s", (int)(mark - path), path, (int)getpid(), mark + 2);
  return getpid() == observer->creator ? strdup(path) : hk_format("%s.%d", path, (int)getpid());
}

/* ---- Reporting an event ---- */

static void count(hk_row *row, const hk_event *event) {
  HK_ASSERT_LOCKED();
  hk_miss_counts *counts = &row->item->counts;
  counts->misses += event->kind == HK_EVENT_MISS;
  counts->reloads += event->kind == HK_EVENT_RELOAD;
  counts->failures += event->status != HK_OK;
  counts->compile_ns += event->compile_ns;
  counts->load_ns += event->load_ns;
  counts->tiers[event->tier]++;
  counts->reasons[event->reason]++;
}

static void write_event_item(const hk_row *row, const hk_event *event, const hk_miss_info *miss) {
  size_t length = strnlen(event->detail, MAX_DETAIL_BYTES);
  hk_event_item *item = hk_journal_add(HK_QUOTA_EVENTS, sizeof *item + length + 1);
  if (!item) {
    hk_journal_count_dropped_event();
    return;
  }
  hk_thread_name_read(&item->thread);
  item->kind = event->kind;
  item->status = event->status;
  item->tier = event->tier;
  item->reason = event->reason;
  item->is_background = hk_local.is_worker;
  item->whole = miss->whole;
  item->compile = miss->compile;
  item->load = miss->load;
  memcpy(item->detail, event->detail, length);
  hk_journal_publish(&item->head, HK_ITEM_EVENT, row->index);
}

static void add_to_journal(const hk_row_key *key, const hk_event *event, const hk_miss_info *miss) {
  hk_lock();
  hk_row *row = hk_row_get(key);
  bool has_room = row->item != NULL;
  if (has_room)
    count(row, event);
  hk_unlock();
  if (has_room)
    write_event_item(row, event, miss);
  else
    hk_journal_count_lost();
  if (has_room && !hk_local.is_worker)
    hk_tally_miss(row, miss->whole);
}

void hk_observer_count_wait(const char *caller, uint64_t ns) {
  uint64_t end_ns = hk_clock_now();
  int cancel = hk_cancel_disable();
  hk_lock();
  hk_row *row = hk_row_of_call(caller, HK_COMPILING);
  hk_unlock();
  hk_tally_call(row, &(hk_call){.start_ns = hk_clock_between(ns, end_ns), .end_ns = end_ns});
  hk_cancel_restore(cancel);
}

static void format_line(const hk_row_key *key, const hk_event *event, hk_text *out) {
  hk_text_printf(out, HK_MISS_LOG_START "%d]: %s of '", (int)getpid(),
                 hk_event_kind_name(event->kind));
  hk_text_show(out, key->kernel);
  hk_text_puts(out, "' on ");
  hk_text_show(out, key->target);
  for (size_t i = 0; i < key->flag_count; i++) {
    hk_text_puts(out, i ? " " : " with ");
    hk_text_show(out, key->flags[i]);
  }
  hk_text_printf(out, ": %s, %" PRIu64 ".%03u ms%s%s: ", hk_tier_name(event->tier),
                 event->total_ns / 1000000, (unsigned)(event->total_ns / 1000 % 1000),
                 event->status ? ", " : "", event->status ? hk_status_name(event->status) : "");
  hk_text_show(out, event->detail);
  hk_text_puts(out, "\n");
}

/* One appending write, so that the lines of threads and processes do not mix. The file is opened
 * each time, so it may be rotated. A line that cannot be written is no reason to fail a lookup. */
static void log_line(const hk_observer *observer, const hk_row_key *key, const hk_event *event) {
  hk_text line = {0};
  format_line(key, event, &line);
  int fd = STDERR_FILENO;
  if (observer->miss_log)
    (void)hk_output_open(observer->miss_log, HK_OUTPUT_MISS_LOG, &fd);
  if (fd >= 0 && !line.failed)
    (void)hk_file_write_fd(fd, "the miss log", line.data, line.size);
  if (fd >= 0 && observer->miss_log)
    close(fd);
  hk_text_free(&line);
}

static HK_THREAD_LOCAL bool is_listening; /* this thread is inside a cache's listener */

typedef struct listener_call {
  hk_event_fn *listener;
  void *user;
  const hk_event *event;
} listener_call;

static void call_listener(void *argument) {
  const listener_call *call = argument;
  call->listener(call->user, call->event);
}

void hk_observer_tell(hk_observer *observer, const hk_row_key *key, hk_target *target,
                      hk_event_kind kind, hk_status status, const hk_miss_info *miss) {
  HK_ASSERT_UNLOCKED();
  const hk_event event = {.struct_size = sizeof event,
                          .kind = kind,
                          .status = status,
                          .tier = miss->tier,
                          .reason = miss->reason,
                          .detail = hk_text_string(&miss->detail),
                          .kernel = key->kernel,
                          .target = target,
                          .flags = key->flags,
                          .flag_count = key->flag_count,
                          .total_ns = miss->whole.ns,
                          .compile_ns = miss->compile.ns,
                          .load_ns = miss->load.ns};
  if (observer->is_profiling)
    add_to_journal(key, &event, miss);
  if (observer->miss_log || observer->logs_to_stderr)
    log_line(observer, key, &event);
  hk_lock();
  listener_call call = {observer->listener, observer->user, &event};
  hk_unlock();
  /* A listener whose own lookup fails would otherwise be called without end. */
  if (!call.listener || is_listening)
    return;
  bool was_batched = hk_tally.is_batched;
  is_listening = true;
  hk_tally.is_batched = false;
  (void)hk_callback_run(call_listener, &call);
  is_listening = false;
  hk_tally.is_batched = was_batched;
}
