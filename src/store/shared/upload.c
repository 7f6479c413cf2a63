/* The queue of entries on their way to the server, and the thread that sends them. */
#include <stdlib.h>

#include "base/error.h"
#include "store/shared/client.h"
#include "store/shared/internal.h"
#include "sync/lock.h"

#define MAX_QUEUED_BYTES ((size_t)256 << 20)
enum { MAX_QUEUED = 1024 };

/* An upload stays first in the queue while it is sent, so that a forked child can free it. */
typedef struct upload {
  hk_key key;
  hk_text entry;
  uint64_t lease;
  hk_list link;
} upload;

static upload *upload_at(hk_list *link) {
  return HK_CONTAINER(link, upload, link);
}

/* The lease is released only after the upload, so that those who waited find the entry. */
static void end_upload(hk_remote *remote, upload *u) {
  hk_lease_end(remote, u->lease);
  hk_list_remove(&u->link);
  remote->upload_count--;
  remote->upload_bytes -= u->entry.size;
  hk_text_free(&u->entry);
  free(u);
}

static void *send_all(void *argument) {
  hk_remote *remote = argument;
  hk_store *store = &remote->store;
  hk_lock();
  while (remote->upload_count) {
    upload *u = upload_at(remote->uploads.next);
    hk_unlock();
    hk_status status =
        HK_UNLOCKED(store->operations)->write(store, &u->key, u->entry.data, u->entry.size);
    if (status)
      hk_remote_report(remote, status, "upload an entry to");
    else
      hk_counters_add(remote->counters, HK_STAT_REMOTE_WRITES, 1);
    hk_library_forget_thread();
    hk_lock();
    end_upload(remote, u);
  }
  hk_remote_leave_and_unlock(remote, &remote->has_uploader);
  return NULL;
}

/* An empty queue takes an entry of any size. */
hk_status hk_uploads_add(hk_remote *remote, const hk_key *key, uint64_t lease, hk_text *entry) {
  HK_ASSERT_LOCKED();
  if (remote->upload_count == MAX_QUEUED ||
      (remote->upload_count && remote->upload_bytes + entry->size > MAX_QUEUED_BYTES))
    return hk_fail(HK_ERROR_LIMIT,
                   "the queue of uploads is full; `hkcache push` can send it later");
  upload *u = malloc(sizeof *u);
  if (!u)
    return hk_fail_memory();
  int error = hk_remote_start(remote, send_all, &remote->has_uploader);
  if (error) {
    free(u);
    return hk_fail_errno(error, "cannot start a thread");
  }
  *u = (upload){.key = *key, .entry = *entry, .lease = lease};
  *entry = (hk_text){0};
  hk_list_append(&remote->uploads, &u->link);
  remote->upload_count++;
  remote->upload_bytes += u->entry.size;
  return HK_OK;
}

size_t hk_uploads_drop(hk_remote *remote) {
  HK_ASSERT_LOCKED();
  size_t dropped = 0;
  for (; remote->upload_count > remote->has_uploader; dropped++)
    end_upload(remote, upload_at(remote->uploads.prev));
  return dropped;
}
