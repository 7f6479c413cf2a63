#include "observe/profile/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "observe/profile/clock.h"
#include "sync/lock.h"
#include "sync/thread.h"

#define COUNT_BYTES ((uint64_t)256 << 20)
#define PREPARED_BYTES ((uint64_t)2 << 20)
#define EVENT_BYTES ((uint64_t)16 << 20)
#define THREAD_BYTES                                                                               \
  ((sizeof(hk_thread_item) + HK_ITEM_UNIT - 1) / HK_ITEM_UNIT * HK_ITEM_UNIT * HK_MAX_THREADS)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

_Static_assert(sizeof(hk_journal_head) % HK_ITEM_UNIT == 0, "items follow it");

/* The arguments of hk_journal_open, which a forked child inherits. Guarded by the lock. */
static struct {
  char *prefix;
  bool is_temporary, is_pending;
  uint64_t max_spans;
} config;

/* The file is sparse, and the mapping lasts as long as the process. */
static struct {
  _Atomic(hk_journal_head *) head;
  hk_journal_head *parent_head; /* after a fork: the first page of the nearest ancestor's journal */
  size_t size;
  char *path;
  _Atomic uint64_t quotas[HK_QUOTAS], spans;
  _Atomic uint64_t prepared; /* the end of what has been given to `prepare` */
} journal;

/* Reserves disk space for the pages. On a full disk this returns false, where a write to them would
 * raise SIGBUS. Kernels before 5.14 do not know the call. */
static bool has_storage(void *start, size_t size) {
  size_t lead = (uintptr_t)start % (size_t)getpagesize();
  int saved = errno;
  bool has =
      madvise((char *)start - lead, lead + size, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
  errno = saved;
  return has;
}

static hk_status map(int fd, const char *path, size_t size, hk_journal_head **out) {
  int number = hk_file_resize(fd, size);
  if (number)
    return hk_fail_errno(number, "'%s' must be able to grow to %zu bytes%s", path, size,
                         number == EFBIG ? " (raise `ulimit -f`)" : "");
  if ((*out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
    return hk_fail_errno(errno, "cannot map '%s'", path);
  if (has_storage(*out, sizeof **out))
    return HK_OK;
  munmap(*out, size);
  return hk_fail_errno(ENOSPC, "cannot write '%s'", path);
}

/* The kernel draws these bytes at each exec. The C library makes secrets of them, so only their
 * digest is written. */
static uint64_t image_of_process(void) {
  char drawn[33] = "";
  const unsigned char *bytes = (const unsigned char *)getauxval(AT_RANDOM);
  for (size_t i = 0; bytes && i < 16; i++)
    snprintf(drawn + 2 * i, 3, "%02x", bytes[i]);
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_string(&hasher, drawn);
  hk_digest digest = hk_hasher_end(&hasher);
  return hk_digest_hash(&digest);
}

static hk_status start(void) {
  uint64_t span_bytes = (config.max_spans / HK_LEAST_BLOCK_SPANS + 1) *
                        (HK_LEAST_BLOCK_SPANS * sizeof(hk_span) + HK_ITEM_UNIT);
  size_t size = sizeof(hk_journal_head) + COUNT_BYTES + EVENT_BYTES + THREAD_BYTES + span_bytes;
  /* A process keeps its id through exec. */
  char *path = hk_format("%s%d-XXXXXX" HK_JOURNAL_SUFFIX, config.prefix, (int)getpid());
  if (!path)
    return hk_fail_memory();
  hk_journal_head *head = NULL;
  int fd = mkostemps(path, sizeof HK_JOURNAL_SUFFIX - 1, O_CLOEXEC);
  hk_status status =
      fd < 0 ? hk_fail_errno(errno, "cannot create '%s'", path) : map(fd, path, size, &head);
  if (fd >= 0)
    close(fd);
  if (status) {
    if (fd >= 0)
      unlink(path);
    free(path);
    return status;
  }
  *head = (hk_journal_head){.used = sizeof *head,
                            .pid = (uint64_t)getpid(),
                            .start_ns = hk_clock_now(),
                            .image = image_of_process()};
  snprintf(head->program, sizeof head->program, "%s", program_invocation_short_name);
  memcpy(head->magic, HK_JOURNAL_MAGIC, sizeof head->magic);
  journal.size = size;
  journal.path = path;
  journal.quotas[HK_QUOTA_COUNTS] = COUNT_BYTES;
  journal.quotas[HK_QUOTA_EVENTS] = EVENT_BYTES;
  journal.quotas[HK_QUOTA_THREADS] = THREAD_BYTES;
  journal.quotas[HK_QUOTA_SPANS] = span_bytes;
  journal.spans = config.max_spans;
  journal.prepared = 0;
  journal.head = head;
  return HK_OK;
}

hk_status hk_journal_open(const char *prefix, bool is_temporary, uint64_t max_spans) {
  HK_ASSERT_LOCKED();
  if (journal.head)
    return HK_OK;
  char *copy = strdup(prefix);
  if (!copy)
    return hk_fail_memory();
  free(config.prefix);
  config.prefix = copy;
  config.is_temporary = is_temporary;
  config.is_pending = false;
  config.max_spans = max_spans;
  return start();
}

bool hk_journal_ready(void) {
  HK_ASSERT_LOCKED();
  if (config.is_pending) {
    config.is_pending = false;
    hk_failure *before = hk_failure_capture();
    (void)start(); /* the child runs on unrecorded: its caller asked for no journal */
    hk_failure_restore(before);
  }
  return journal.head != NULL;
}

const char *hk_journal_path(void) {
  HK_ASSERT_LOCKED();
  return journal.path;
}

void hk_journal_finish(bool may_remove) {
  hk_journal_head *head = journal.head;
  if (!head)
    return;
  head->end_ns = hk_clock_now();
  if (may_remove && config.is_temporary)
    unlink(journal.path);
}

/* Most children only call exec, so a child's journal is created only when there is something to
 * record. A child that cannot create it, perhaps because it has changed its user, counts its losses
 * in its parent's journal. */
void hk_journal_after_fork(void) {
  HK_ASSERT_LOCKED();
  if (!journal.head)
    return;
  size_t page = (size_t)getpagesize();
  if (journal.parent_head)
    munmap(journal.parent_head, page);
  journal.parent_head = journal.head;
  munmap((char *)journal.parent_head + page, journal.size - page);
  free(journal.path);
  journal.head = NULL;
  journal.path = NULL;
  config.is_pending = true;
}

/* Takes `most`, or else what is left if that is at least `least`. */
static uint64_t take(_Atomic uint64_t *quota, uint64_t least, uint64_t most) {
  uint64_t left = atomic_load_explicit(quota, memory_order_relaxed), taken;
  do {
    if (left < least)
      return 0;
    taken = left < most ? left : most;
  } while (!atomic_compare_exchange_weak(quota, &left, left - taken));
  return taken;
}

void *hk_journal_add(hk_quota quota, size_t size) {
  hk_journal_head *head = journal.head;
  size = (size + HK_ITEM_UNIT - 1) / HK_ITEM_UNIT * HK_ITEM_UNIT;
  if (!head || !take(&journal.quotas[quota], size, size))
    return NULL;
  hk_item_head *item =
      (void *)((char *)head + __atomic_fetch_add(&head->used, size, __ATOMIC_RELAXED));
  if (!has_storage(item, size)) {
    journal.quotas[quota] = 0;
    return NULL;
  }
  item->size = (uint32_t)size;
  atomic_signal_fence(memory_order_seq_cst); /* a kill must not find a body without its size */
  return item;
}

void hk_journal_publish(hk_item_head *head, hk_item_kind kind, uint16_t row) {
  head->row = row;
  __atomic_store_n(&head->kind, (uint16_t)kind, __ATOMIC_RELEASE);
}

static void *prepare(void *start) {
  has_storage(start, PREPARED_BYTES);
  return NULL;
}

/* In a virtual machine, faulting in a page of the file costs as much as the launches that fill it.
 * So for a process that launches much, a short-lived thread faults pages in ahead of time. */
static void prepare_ahead(void) {
  hk_journal_head *head = journal.head;
  uint64_t used = __atomic_load_n(&head->used, __ATOMIC_RELAXED), before = journal.prepared;
  uint64_t start = before > used ? before : used;
  if (before < used + PREPARED_BYTES && start + PREPARED_BYTES <= journal.size &&
      atomic_compare_exchange_strong(&journal.prepared, &before, start + PREPARED_BYTES))
    (void)hk_thread_start(prepare, (char *)head + start, NULL);
}

size_t hk_journal_claim_spans(size_t wanted) {
  if (wanted == HK_MOST_BLOCK_SPANS && journal.spans)
    prepare_ahead();
  return take(&journal.spans, 1, wanted);
}

void hk_journal_note(const char *text) {
  size_t size = strlen(text) + 1;
  hk_note_item *item = hk_journal_add(HK_QUOTA_EVENTS, sizeof *item + size);
  if (!item)
    return;
  memcpy(item->text, text, size);
  hk_journal_publish(&item->head, HK_ITEM_NOTE, 0);
}

void hk_journal_count_lost(void) {
  hk_journal_head *head = journal.head ? journal.head : journal.parent_head;
  if (head)
    __atomic_fetch_add(&head->lost, 1, __ATOMIC_RELAXED);
}

void hk_journal_count_dropped_event(void) {
  hk_journal_head *head = journal.head;
  if (head)
    __atomic_fetch_add(&head->dropped_events, 1, __ATOMIC_RELAXED);
}

void hk_thread_name_read(hk_thread_name *out) {
  *out = (hk_thread_name){.id = (uint64_t)gettid()};
  prctl(PR_GET_NAME, out->name);
}
