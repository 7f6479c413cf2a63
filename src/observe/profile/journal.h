/* The process's journal: creating its file, and handing out room in it. journal_format.h describes
 * the contents. */
#ifndef HK_OBSERVE_PROFILE_JOURNAL_H
#define HK_OBSERVE_PROFILE_JOURNAL_H

#include <stdbool.h>

#include "observe/profile/journal_format.h"

/* Each kind of item has a quota, so that a flood of one leaves room for the others. */
typedef enum hk_quota {
  HK_QUOTA_COUNTS,
  HK_QUOTA_EVENTS,
  HK_QUOTA_THREADS,
  HK_QUOTA_SPANS,
  HK_QUOTAS
} hk_quota;

enum { HK_LEAST_BLOCK_SPANS = 16, HK_MOST_BLOCK_SPANS = 2048, HK_MAX_SPANS = 100000000 };
/* The default of the setting trace_events, for the probes, which read no other. */
enum { HK_DEFAULT_SPANS = 500000 };

/* `hkcache profile` repeats its directory in this variable, to say that it will remove it. */
#define HK_TRANSIENT_VARIABLE "HKCACHE_PROFILE_TRANSIENT"

/* Creates the journal, unless there is one already. Its name is `prefix`, the process's id and
 * HK_JOURNAL_SUFFIX. hk_journal_finish removes a temporary one. */
hk_status hk_journal_open(const char *prefix, bool is_temporary, uint64_t max_spans);
/* Whether there is a journal. In the child of a fork, this creates the child's own. */
bool hk_journal_ready(void);
/* NULL if the process has recorded nothing. */
const char *hk_journal_path(void);
/* In the child of a fork. Every pointer into the parent's journal is void after it. */
void hk_journal_after_fork(void);

/* The functions below take no lock. They do nothing unless hk_journal_ready has returned true. */

/* Zeroed room for an item of at least `size` bytes; NULL if the quota or the disk is used up. */
void *hk_journal_add(hk_quota quota, size_t size);
/* Makes an item visible to readers, once its body is written. */
void hk_journal_publish(hk_item_head *head, hk_item_kind kind, uint16_t row);
/* How many spans a new block may hold; 0 once the process has had its share. */
size_t hk_journal_claim_spans(size_t wanted);
void hk_journal_note(const char *text);
void hk_journal_count_lost(void);
void hk_journal_count_dropped_event(void);
/* Notes the end of the process. Other threads may go on recording. */
void hk_journal_finish(bool may_remove);

void hk_thread_name_read(hk_thread_name *out);

#endif
