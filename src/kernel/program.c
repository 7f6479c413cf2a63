#include "kernel/program.h"

#include <stdlib.h>

#include "base/containers.h"
#include <string.h>

#include "kernel/contract.h"
#include "kernel/def.h"
#include "sync/lock.h"
#include "sync/stack.h"

static hk_list programs = HK_LIST_INIT(programs);
static _Atomic uint64_t refreshes; /* how many have begun */

static hk_status check_entries(const hk_entry *entries, size_t count) {
  if (!entries || !count)
    return hk_fail(HK_ERROR_INVALID, "`entries` is %s; name at least one entry of the source",
                   entries ? "empty" : "NULL");
  for (size_t i = 0; i < count; i++) {
    hk_status status = hk_entry_check(&entries[i]);
    if (status) {
      hk_error_prefix("entry %zu", i + 1);
      return status;
    }
  }
  return HK_OK;
}

void hk_program_discard(hk_program *program) {
  for (size_t i = 0; i < program->count; i++)
    hk_declared_free(program->declared[i]);
  free(program->declared);
  hk_program_free_names(program);
  hk_snapshot_release(program->module_set.snapshot);
  free(program);
}

/* ---- Rereading its file ---- */

/* Returns false if another thread finished rereading the file meanwhile. Nobody knows which text is
 * newer, so the other thread's is kept. */
static bool try_reread_may_unlock(hk_program *program, hk_status *out_status) {
  hk_snapshot *snapshot = hk_snapshot_retain(program->module_set.snapshot), *fresh;
  uint64_t rereads = program->rereads;
  hk_unlock();
  *out_status = hk_snapshot_reread(snapshot, &fresh);
  hk_snapshot_release(snapshot);
  hk_lock();
  bool is_first = program->rereads == rereads;
  program->rereads += is_first && !*out_status;
  if (fresh) {
    hk_snapshot_release(is_first ? program->module_set.snapshot : fresh);
    if (is_first)
      program->module_set.snapshot = fresh;
  }
  return is_first;
}

/* Refreshes run one at a time, so only catch_up_may_unlock can come between, and only once. */
hk_status hk_program_reread_may_unlock(hk_program *program) {
  HK_ASSERT_LOCKED();
  hk_status status = HK_OK;
  while (program->module_set.snapshot->file && !try_reread_may_unlock(program, &status)) {
  }
  return status;
}

/* For a new program that a refresh has missed, because the refresh began after the file was read
 * and before the program was listed. If the file cannot be read again, the text stays, as it would
 * have in that refresh. */
static void catch_up_may_unlock(hk_program *program) {
  hk_status status;
  hk_failure *before = hk_failure_capture();
  try_reread_may_unlock(program, &status);
  hk_failure_restore(before);
}

/* ---- Making and ending ---- */

static hk_status append(hk_program *program, hk_declared *declared) {
  if (!hk_array_grow(program->declared, program->count))
    return hk_fail_memory();
  declared->program = program;
  declared->index = program->count;
  program->declared[program->count++] = declared;
  program->references++;
  return HK_OK;
}

hk_status hk_program_add(hk_program *program, hk_declared *declared) {
  HK_ASSERT_LOCKED();
  if (program->count > HK_MAX_ENTRIES)
    return hk_fail(HK_ERROR_LIMIT, "the program has the limit of %d definitions; make another",
                   HK_MAX_ENTRIES);
  hk_status status = append(program, declared);
  if (!status)
    hk_def_number(declared->def);
  return status;
}

static hk_status append_copy(hk_program *program, const hk_entry *entry) {
  hk_declared *declared = hk_declared_create(entry);
  hk_status status = declared ? append(program, declared) : hk_fail_memory();
  if (status && declared)
    hk_declared_free(declared);
  return status;
}

hk_status hk_program_make(const hk_source *source, const hk_entry *entries, size_t count,
                          const char *name, hk_program **out) {
  hk_program *program = *out = hk_zeroed(1, sizeof *program);
  if (!program)
    return hk_fail_memory();
  hk_module_set *set = &program->module_set;
  set->admit = hk_contract_admit;
  set->admit_user = program;
  program->refreshes_before = refreshes;
  hk_status status = hk_snapshot_create(source, entries, count, name, &set->snapshot);
  for (size_t i = 0; i < count && !status; i++)
    status = append_copy(program, &entries[i]);
  if (!status && !count) {
    status = append_copy(program, &(hk_entry){set->snapshot->name, NULL, HK_PARAMS_INFERRED, NULL});
    if (!status)
      program->declared[0]->is_whole = true;
  }
  if (status) {
    hk_program_discard(program);
    *out = NULL;
  } else if (source->struct_size >= offsetof(hk_source, release) + sizeof source->release) {
    program->release = source->release;
  }
  return status;
}

void hk_program_publish_may_unlock(hk_program *program) {
  HK_ASSERT_LOCKED();
  for (size_t i = 0; i < program->count; i++)
    hk_def_number(program->declared[i]->def);
  hk_list_append(&programs, &program->link);
  if (program->module_set.snapshot->file && refreshes != program->refreshes_before)
    catch_up_may_unlock(program);
}

static hk_status create(const hk_source *source, const hk_entry *entries, size_t count,
                        hk_def **out_defs) {
  if (!out_defs)
    return hk_fail(HK_ERROR_INVALID, "`out_defs` is NULL");
  if (count > HK_MAX_ENTRIES)
    return hk_fail(HK_ERROR_LIMIT, "%zu entries are more than the limit of %d; split the source",
                   count, HK_MAX_ENTRIES);
  memset(out_defs, 0, count * sizeof *out_defs);
  hk_program *program;
  hk_status status = check_entries(entries, count);
  if (status || (status = hk_program_make(source, entries, count, NULL, &program)))
    return status;
  for (size_t i = 0; i < count; i++)
    out_defs[i] = program->declared[i]->def;
  hk_lock();
  hk_program_publish_may_unlock(program);
  hk_unlock();
  return HK_OK;
}

hk_status hk_def_create(const hk_source *source, const hk_entry *entries, size_t count,
                        hk_def **out_defs) {
  int cancel = hk_cancel_disable();
  hk_status status = create(source, entries, count, out_defs);
  hk_cancel_restore(cancel);
  if (status && entries && count && entries->name)
    hk_error_prefix("defining kernel '%.200s'", entries->name);
  else if (status)
    hk_error_prefix("hk_def_create");
  return status;
}

void hk_program_release_may_unlock(hk_program *program) {
  HK_ASSERT_LOCKED();
  if (--program->references)
    return;
  hk_list_remove(&program->link);
  hk_contracts_free(program);
  hk_module_set_destroy(&program->module_set);
  if (program->declared[0]->is_whole)
    hk_table_clear(&program->by_name, NULL);
  hk_unlock();
  if (program->release)
    hk_callback_release(program->release, program->module_set.snapshot->user);
  hk_program_discard(program);
  hk_lock();
}

static hk_program *hold(hk_list *link) {
  hk_program *program = link == &programs ? NULL : HK_CONTAINER(link, hk_program, link);
  if (program)
    program->references++;
  return program;
}

/* From the newest back, so that programs which are made meanwhile cannot keep it going. */
void hk_programs_for_each_may_unlock(void (*action)(hk_program *program, void *user), void *user) {
  HK_ASSERT_LOCKED();
  refreshes++;
  for (hk_program *program = hold(programs.prev), *older; program; program = older) {
    action(program, user);
    older = hold(program->link.prev);
    hk_program_release_may_unlock(program);
  }
}
