#include "probe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "observe/profile/journal.h"
#include "observe/profile/track.h"
#include "sync/lock.h"
#include "sync/table.h"

/* A program may hold several copies of hkcache, such as a shared one and the Python package's. */
enum { MAX_COPIES = 8, MAX_KERNELS = 4 * HK_MAX_ROWS };

static _Atomic(hk_counts_call_fn *) copies[MAX_COPIES];
static const char *backend_name;

PROBE_EXPORT hk_probe_defer_fn hk_probe_defer;

void hk_probe_defer(hk_counts_call_fn *counts_call) {
  for (size_t i = 0; i < MAX_COPIES; i++) {
    hk_counts_call_fn *found = NULL;
    if (atomic_compare_exchange_strong(&copies[i], &found, counts_call) || found == counts_call)
      return;
  }
}

uint64_t probe_begin(void) {
  hk_counts_call_fn *counts_call;
  bool is_counted = false, has_queued = false;
  for (size_t i = 0; i < MAX_COPIES && (counts_call = copies[i]); i++)
    is_counted |= counts_call(&has_queued);
  if (has_queued)
    hk_tally_queued();
  return is_counted ? 0 : hk_clock_now();
}

/* ---- The journal ---- */

static void before_fork_and_lock(void) {
  hk_lock();
  hk_threads_before_fork();
}

static void in_parent_and_unlock(void) {
  hk_threads_after_fork(false);
  hk_unlock();
}

static void in_child_and_unlock(void) {
  hk_threads_after_fork(true);
  hk_journal_after_fork();
  hk_rows_after_fork();
  hk_tallies_after_fork();
  hk_unlock();
}

static uint64_t max_spans(void) {
  const char *text = secure_getenv("HKCACHE_TRACE_EVENTS");
  char *end = NULL;
  uint64_t count = text && *text ? strtoull(text, &end, 10) : 0;
  return end && !*end && count <= HK_MAX_SPANS ? count : HK_DEFAULT_SPANS;
}

bool probe_start(const char *backend) {
  const char *directory = secure_getenv("HKCACHE_PROFILE");
  char *absolute = NULL;
  if (!directory || !*directory || hk_path_absolute(directory, &absolute))
    return false;
  char *prefix = hk_format("%s/", absolute);
  free(absolute);
  backend_name = backend;
  hk_clock_calibrate();
  hk_lock();
  bool is_open = prefix && hk_journal_open(prefix, false, max_spans()) == HK_OK;
  hk_unlock();
  free(prefix);
  if (is_open)
    pthread_atfork(before_fork_and_lock, in_parent_and_unlock, in_child_and_unlock);
  return is_open;
}

__attribute__((destructor)) static void stop(void) {
  hk_journal_finish(false);
}

void probe_note(const char *format, ...) {
  hk_text text = {0};
  va_list arguments;
  va_start(arguments, format);
  hk_text_vprintf(&text, format, arguments);
  va_end(arguments);
  hk_journal_note(hk_text_string(&text));
  hk_text_free(&text);
}

static hk_row *get_row(const hk_row_key *key) {
  int cancel = hk_cancel_disable();
  hk_lock();
  hk_row *row = hk_row_get(key);
  hk_unlock();
  hk_cancel_restore(cancel);
  return row;
}

/* ---- Kernels. They are found by name, because drivers reuse the handles of released ones. ---- */

typedef struct known_kernel {
  size_t hash, length;
  uintptr_t device;
  const char *name;
  hk_row *row;
} known_kernel;

static size_t hash_of(const void *node) {
  return ((const known_kernel *)node)->hash;
}

/* Readers take no lock, so an array that the table has outgrown is kept. */
static void keep_buckets(hk_buckets *buckets) {
  static hk_buckets *outgrown[32];
  static size_t count;
  if (count < HK_LENGTH(outgrown))
    outgrown[count++] = buckets;
}

static hk_table kernels = HK_TABLE_INIT(hash_of, keep_buckets, 2);

static size_t hash_name(const char *name, size_t length, uint64_t hash) {
  for (size_t at = 0; at < length; at += sizeof hash) {
    uint64_t word = 0;
    if (length - at >= sizeof word)
      memcpy(&word, name + at, sizeof word);
    else
      memcpy(&word, name + at, length - at);
    hash = (hash ^ word) * HK_GOLDEN_RATIO;
    hash ^= hash >> 32;
  }
  return (size_t)hash;
}

static bool matches(const void *node, const void *key) {
  const known_kernel *a = node, *b = key;
  return a->hash == b->hash && hk_table_is_node(node) && a->device == b->device &&
         a->length == b->length && memcmp(a->name, b->name, a->length) == 0;
}

static HK_NOINLINE hk_row *add_kernel(const probe_kernel *kernel, known_kernel key) {
  char target[320];
  kernel->describe(kernel->handle, target, sizeof target);
  key.row = get_row(&(hk_row_key){
      .kernel = key.name, .backend = backend_name, .target = target, .kind.is_foreign = true});
  known_kernel *known = key.row->index ? malloc(sizeof *known + key.length) : NULL;
  if (!known)
    return key.row;
  *known = key;
  known->name = memcpy(known + 1, key.name, key.length);
  hk_lock();
  bool is_kept = kernels.count < MAX_KERNELS && !hk_table_find(&kernels, key.hash, matches, &key) &&
                 hk_table_insert(&kernels, known) == HK_OK;
  hk_unlock();
  if (!is_kept)
    free(known);
  return key.row;
}

void probe_launch(const probe_kernel *kernel, uint64_t start_ns, uint64_t end_ns, bool succeeded) {
  int saved = errno;
  known_kernel key = {.device = kernel->device,
                      .name = kernel->name && *kernel->name ? kernel->name : "(unnamed)"};
  key.length = strlen(key.name);
  key.hash = hash_name(key.name, key.length, key.device);
  const known_kernel *known = hk_table_find(&kernels, key.hash, matches, &key);
  hk_row *row = known ? known->row : add_kernel(kernel, key);
  if (succeeded)
    hk_tally_launch(row, start_ns, hk_clock_between(start_ns, end_ns), 0, false);
  else
    hk_tally_failed_launch(row);
  errno = saved;
}

void probe_call(probe_function *function, const hk_call *call) {
  int saved = errno;
  hk_row *row = function->row;
  if (!row || !row->kind.is_call)
    function->row = row = get_row(&(hk_row_key){
        .kernel = function->name,
        .backend = backend_name,
        .target = "",
        .kind = {.activity = function->activity, .is_call = true, .is_foreign = true}});
  hk_tally_call(row, call);
  errno = saved;
}
