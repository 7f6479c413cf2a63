/* `hkcache push` */
#include "store/shared/remote.h"
#include "transfer.h"

static const char help[] = "Usage: hkcache push [OPTION...]\n"
                           "\n"
                           "Uploads the directory's entries that the server lacks, or has only "
                           "damaged or with a wrong tag.\n"
                           "They go whole, as a program's own uploads do, so whoever may read the "
                           "server sees their source.\n"
                           "\n" TRANSFER_HELP "\n"
                           "Example: hkcache push --dir stage --arch sm_90\n";

static bool upload(transfer *t, const entry *ours) {
  const hk_key *key = &ours->item->key;
  hk_status status =
      t->remote->operations->write(t->remote, key, ours->bytes.data, ours->bytes.size);
  if (status == HK_ERROR_LIMIT) {
    transfer_leave_out(t, key);
  } else if (status) {
    return transfer_fail_server(t);
  } else {
    t->moved++;
    t->bytes += ours->bytes.size;
  }
  return true;
}

static bool push_entry(void *user, const entry *ours) {
  transfer *t = user;
  if (ours->state != ENTRY_SOUND) {
    transfer_leave_out(t, &ours->item->key);
    return true;
  }
  if (!store_selects(&t->options, &ours->decoded))
    return true;
  entry theirs;
  transfer_download(t->remote, &ours->item->key, &theirs);
  entry_state state = theirs.state;
  entry_free(&theirs);
  if (state == ENTRY_UNREADABLE)
    return transfer_fail_server(t);
  t->present += state == ENTRY_SOUND;
  return state == ENTRY_SOUND || upload(t, ours);
}

static bool push(transfer *t) {
  if (hk_remote_server(t->remote)->is_anonymous)
    return COMMAND_FAIL(
        "uploads need credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "or put them in ~/.aws/credentials");
  if (!t->remote->operations->write)
    return COMMAND_FAIL("HKCACHE_REMOTE_READ_ONLY forbids uploads; unset it to push");
  return store_index(&t->local) && store_walk(&t->local, "pushing", push_entry, t);
}

static int run(int argc, char **argv) {
  return transfer_run(argc, argv, false, push);
}

const command push_command = {"push", "upload a directory's entries to the server", help, run};
