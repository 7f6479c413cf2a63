#include "transfer.h"

#include <inttypes.h>

#include "../progress.h"
#include "../spell.h"
#include "store/shared/remote.h"

void transfer_leave_out(transfer *t, const hk_key *key) {
  command_complain("leaving out the entry %s: %s", entry_id_of(key).text, hk_last_error());
  t->left_out++;
}

bool transfer_fail_server(const transfer *t) {
  return COMMAND_FAIL("the server '%s': %s", t->remote->name, hk_last_error());
}

void transfer_download(hk_store *remote, const hk_key *key, entry *out) {
  *out = (entry){0};
  bool found = false;
  hk_status status = remote->operations->read(remote, key, &out->bytes, &found);
  if (status == HK_ERROR_INVALID || status == HK_ERROR_LIMIT)
    out->state = ENTRY_DAMAGED;
  else
    out->state = status ? ENTRY_UNREADABLE : found ? entry_decode(key, out) : ENTRY_GONE;
}

static bool parse_arguments(int argc, char **argv, store_options *out) {
  static const struct option known[] = {DIR_OPTION, FILTER_OPTIONS, {0}};
  for (int option; (option = command_next_option(argc, argv, ":", known)) != OPTION_END;)
    if (!store_take_option(option, out))
      return false;
  return command_has_operands(argc, argv, 0, 0, "only options");
}

static bool open_remote(transfer *t) {
  if (hk_remote_open(&t->local.settings, NULL, &t->remote))
    return command_fail_library();
  return t->remote || COMMAND_FAIL("no server is named; set HKCACHE_REMOTE to redis://HOST, "
                                   "rediss://HOST or s3://BUCKET");
}

int transfer_run(int argc, char **argv, bool pulls, bool (*move)(transfer *t)) {
  transfer t = {.options = {.needs_directory = true, .may_create = pulls}};
  bool done = parse_arguments(argc, argv, &t.options) && store_open(&t.options, &t.local) &&
              open_remote(&t) && move(&t);
  progress_clear();
  if (done || t.moved)
    command_say("%s %s, %s, %s %s; %" PRIu64 " already there, %" PRIu64 " left out",
                pulls ? "pulled" : "pushed", spell_entries(t.moved).text, spell_size(t.bytes).text,
                pulls ? "from" : "to", t.remote->name, t.present, t.left_out);
  if (t.remote)
    t.remote->operations->close(t.remote);
  store_close(&t.local);
  store_options_free(&t.options);
  return !done ? EXIT_TROUBLE : t.left_out ? EXIT_CHECK_FAILED : EXIT_PASSED;
}
