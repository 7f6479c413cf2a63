#include "key/toolchain_cache.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/stamp.h"
#include "observe/counters.h"
#include "sync/lock.h"

/* Past this many answers, the cache in memory is emptied. */
#define MAX_ANSWERS 256

/* An answer has the same bytes in memory and in a note, which only this machine reads. First come
 * the watched paths, each as 'W', a stamp and the path. Then come the lines of toolchain info, each
 * after an 'F'. Strings end in a NUL. */
typedef struct answer {
  bool is_answer; /* false in the table's markers, whose zeros would match an empty question */
  hk_strings question;
  hk_string_pool *bytes;
} answer;

static size_t hash_question(const hk_strings *question) {
  uint64_t hash = 0;
  for (size_t i = 0; i < question->count; i++)
    hash = hk_hash_bytes(hash, question->items[i], strlen(question->items[i]));
  return hk_hash_finish(hash);
}

static size_t hash_of(const void *node) {
  return hash_question(&((const answer *)node)->question);
}

static bool matches(const void *node, const void *key) {
  const answer *known = node;
  return known->is_answer && hk_strings_equal(&known->question, key);
}

static void free_answer(void *node) {
  hk_strings_free(&((answer *)node)->question);
  hk_string_pool_release(((answer *)node)->bytes);
  free(node);
}

/* Appends the toolchain info to `out_info`. It returns false instead if the bytes are malformed or
 * a watched path has changed. */
static bool unpack(hk_string_pool *bytes, hk_strings *out_info) {
  if (!bytes)
    return false;
  const char *at = bytes->bytes, *end = at + bytes->size;
  for (; at < end && *at == 'W' && (size_t)(end - at) > 1 + sizeof(hk_stamp);
       at += strlen(at) + 1) {
    hk_stamp then;
    memcpy(&then, at + 1, sizeof then);
    at += 1 + sizeof then;
    hk_stamp now = hk_stamp_take(at);
    if (!hk_stamp_equal(&then, &now))
      return false;
  }
  for (const char *line = at; line < end; line += strlen(line) + 1)
    if (*line != 'F')
      return false;
  for (; at < end; at += strlen(at) + 1)
    hk_strings_share(out_info, at + 1, bytes);
  return bytes->size > 0;
}

/* False if a path changed so lately that the probe may have seen it as it was before. */
static bool pack(const hk_strings *info, const hk_strings *watched, int64_t started, hk_text *out) {
  bool settled = true;
  for (size_t i = 0; i < watched->count; i++) {
    hk_stamp stamp = hk_stamp_take(watched->items[i]);
    settled &= hk_stamp_was_settled(&stamp, started);
    hk_text_puts(out, "W");
    hk_text_append(out, &stamp, sizeof stamp);
    hk_text_append(out, watched->items[i], strlen(watched->items[i]) + 1);
  }
  for (size_t i = 0; i < info->count; i++) {
    hk_text_puts(out, "F");
    hk_text_append(out, info->items[i], strlen(info->items[i]) + 1);
  }
  return settled && !out->failed;
}

static hk_string_pool *find_in_memory(hk_probe_results *probes, const hk_strings *question) {
  hk_lock();
  const answer *known = hk_table_find(&probes->answers, hash_question(question), matches, question);
  hk_string_pool *bytes = known ? hk_string_pool_retain(known->bytes) : NULL;
  hk_unlock();
  return bytes;
}

/* Takes over `bytes`, which may be NULL. Failing to remember costs only time. */
static void remember(hk_probe_results *probes, const hk_strings *question, hk_string_pool *bytes) {
  answer *fresh = bytes ? malloc(sizeof *fresh) : NULL;
  if (!fresh) {
    hk_string_pool_release(bytes);
    return;
  }
  *fresh = (answer){.is_answer = true, .bytes = bytes};
  hk_strings_add_all(&fresh->question, question);
  if (fresh->question.failed) {
    free_answer(fresh);
    return;
  }
  hk_lock();
  answer *old = hk_table_find(&probes->answers, hash_question(question), matches, question);
  if (old) {
    hk_table_remove(&probes->answers, old);
    free_answer(old);
  }
  if (probes->answers.count >= MAX_ANSWERS)
    hk_table_clear(&probes->answers, free_answer);
  if (hk_table_insert(&probes->answers, fresh))
    free_answer(fresh);
  hk_unlock();
}

hk_digest hk_note_name(const hk_digest *question) {
  struct utsname system = {0};
  uname(&system);
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_string(&hasher, system.nodename);
  hk_hasher_bytes(&hasher, question, sizeof *question);
  return hk_hasher_end(&hasher);
}

static hk_digest note_name_of(const hk_strings *question) {
  hk_digest digest = hk_digest_strings(question);
  return hk_note_name(&digest);
}

/* A failure to read is not reported here, because the search for the entry will report it. */
static hk_string_pool *read_note(hk_probe_results *probes, const hk_strings *question) {
  hk_digest name = note_name_of(question);
  hk_text note = {0};
  bool found = false;
  found = probes->notes.owner &&
          !HK_UNLOCKED(&probes->notes)->read(probes->notes.owner, &name, &note, &found) && found;
  hk_string_pool *bytes = found ? hk_string_pool_create(hk_text_string(&note), note.size) : NULL;
  hk_text_free(&note);
  return bytes;
}

static hk_status run_probe(hk_probe_results *probes, const hk_strings *question, bool is_persistent,
                           hk_probe_fn *probe, void *user, hk_strings *out_info) {
  hk_strings info = {0}, watched = {0};
  hk_text bytes = {0};
  int64_t started = hk_stamp_clock();
  hk_counters_add(probes->files->counters, HK_STAT_PROBES, 1);
  hk_status status = probe(user, &info, &watched);
  if (!status && (info.failed || watched.failed))
    status = hk_fail_memory();
  if (!status && (is_persistent || watched.count) && pack(&info, &watched, started, &bytes)) {
    hk_digest name = note_name_of(question);
    if (is_persistent && probes->notes.owner &&
        HK_UNLOCKED(&probes->notes)->write(probes->notes.owner, &name, bytes.data, bytes.size))
      hk_notice_error(probes->files->counters, HK_STAT_STORE_ERRORS,
                      "cannot keep the toolchain's probe");
    remember(probes, question, hk_string_pool_create(hk_text_string(&bytes), bytes.size));
  }
  if (!status)
    hk_strings_add_all(out_info, &info);
  hk_text_free(&bytes);
  hk_strings_free(&info);
  hk_strings_free(&watched);
  return status;
}

/* With `is_persistent`, the answer is also kept as a note. */
static hk_status find_answer(hk_toolchain_cache *self, const hk_strings *question,
                             bool is_persistent, hk_probe_fn *probe, void *user,
                             hk_strings *out_info) {
  hk_probe_results *probes = HK_CONTAINER(self, hk_probe_results, toolchains);
  if (question->failed)
    return hk_fail_memory();
  hk_status status = HK_OK;
  hk_string_pool *bytes = find_in_memory(probes, question);
  if (!unpack(bytes, out_info)) {
    hk_string_pool_release(bytes);
    bytes = is_persistent ? read_note(probes, question) : NULL;
    if (unpack(bytes, out_info))
      remember(probes, question, hk_string_pool_retain(bytes));
    else
      status = run_probe(probes, question, is_persistent, probe, user, out_info);
  }
  hk_string_pool_release(bytes);
  return !status && out_info->failed ? hk_fail_memory() : status;
}

static hk_status ask(hk_toolchain_cache *self, const hk_strings *words, hk_probe_fn *probe,
                     void *user, hk_strings *out_info) {
  return find_answer(self, words, true, probe, user, out_info);
}

static hk_status ask_in_process(hk_toolchain_cache *self, const hk_strings *words,
                                hk_probe_fn *probe, void *user, hk_strings *out_info) {
  return find_answer(self, words, false, probe, user, out_info);
}

static hk_status digest_file(hk_toolchain_cache *self, const char *path, const hk_stamp *stamp,
                             hk_digest *out) {
  return hk_files_digest(HK_CONTAINER(self, hk_probe_results, toolchains)->files, path, stamp, out);
}

void hk_probe_results_hash(hk_probe_results *probes, uint64_t revision, const hk_strings *identity,
                           hk_hasher *out) {
  hk_hashed_identity *last = &probes->last;
  hk_lock();
  if (last->lines.count && !last->lines.failed && last->revision == revision &&
      hk_strings_equal(&last->lines, identity)) {
    memcpy(out, last->hasher, sizeof *out);
  } else {
    hk_hasher_begin(out);
    hk_hasher_number(out, revision);
    hk_hasher_strings(out, hk_strings_view(identity), identity->count);
    hk_strings_free(&last->lines);
    hk_strings_add_all(&last->lines, identity);
    last->revision = revision;
    memcpy(last->hasher, out, sizeof *out);
  }
  hk_unlock();
}

void hk_probe_results_init(hk_probe_results *probes, bool persistent, hk_notes notes,
                           hk_files *files) {
  *probes = (hk_probe_results){.toolchains = {.persistent = persistent,
                                              .ask = ask,
                                              .ask_in_process = ask_in_process,
                                              .digest_file = digest_file},
                               .answers = HK_TABLE_INIT(hash_of, NULL, 2),
                               .notes = notes,
                               .files = files};
}

void hk_probe_results_clear(hk_probe_results *probes) {
  hk_lock();
  hk_table_clear(&probes->answers, free_answer);
  hk_strings_free(&probes->last.lines);
  hk_unlock();
}
