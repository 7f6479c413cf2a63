/* Making, checking and freeing entries. encode.c and decode.c convert them to and from bytes. */
#include "store/entry.h"

#include <stdio.h>
#include <stdlib.h>

#include "backends/common/layout.h"
#include "key/keyed_request.h"

static const char *flaw_of_signature(const hk_signature *signature) {
  for (size_t i = 0; i < signature->layout_count; i++)
    if (i == signature->param_count || hk_layout_flaw(&signature->layouts[i]))
      return "a parameter's layout is impossible";
  /* An entry point with a problem is never launched, and its parameters may be half described. */
  if (signature->problem)
    return NULL;
  for (size_t i = 0; i < signature->param_count; i++) {
    const hk_param *param = &signature->params[i];
    if (param->kind < HK_KIND_INTEGER || param->kind > HK_KIND_FLOAT128)
      return "a parameter is of an unknown kind";
    if (param->align & (param->align - 1))
      return "a parameter's alignment is no power of two";
    bool may_have_flags = param->kind == HK_KIND_POINTER ||
                          (param->kind == HK_KIND_STRUCT && hk_param_has_elements(param));
    if (param->flags && (!may_have_flags || param->flags >> 17 || !hk_pointee_kind(param)))
      return "a parameter has unknown flags";
  }
  return NULL;
}

static const char *flaw_of_dependency(const hk_dependency *dependency, size_t index) {
  if (dependency->parent > index)
    return "a dependency comes before its parent";
  if (dependency->how < HK_INCLUSION_QUOTED || dependency->how > HK_INCLUSION_SPELLING)
    return "a dependency is of an unknown kind";
  return dependency->name ? NULL : "a dependency has no name";
}

const char *hk_cache_entry_flaw(const hk_cache_entry *entry) {
  if (!entry->backend || !entry->form || !entry->architecture || !entry->name)
    return "its backend, form, architecture or name is missing";
  if (entry->build.signature_count != hk_cache_entry_names(entry)->count)
    return "it does not have one signature for each entry";
  const char *flaw = NULL;
  for (size_t i = 0; i < entry->build.signature_count && !flaw; i++)
    flaw = flaw_of_signature(&entry->build.signatures[i]);
  for (size_t i = 0; i < entry->dependency_count && !flaw; i++)
    flaw = flaw_of_dependency(&entry->dependencies[i], i);
  return flaw;
}

void hk_cache_entry_free(hk_cache_entry *entry) {
  free(entry->backend);
  free(entry->form);
  free(entry->architecture);
  free(entry->name);
  hk_text_free(&entry->source);
  hk_strings_free(&entry->flags);
  hk_strings_free(&entry->entries);
  hk_strings_free(&entry->toolchain);
  hk_strings_free(&entry->system_places);
  for (size_t i = 0; i < entry->dependency_count; i++) {
    free(entry->dependencies[i].name);
    free(entry->dependencies[i].path);
  }
  free(entry->dependencies);
  hk_build_free(&entry->build);
  *entry = (hk_cache_entry){0};
}

hk_cache_entry hk_cache_entry_of(const hk_keyed_request *keyed) {
  const hk_request *request = &keyed->request;
  return (hk_cache_entry){
      .key = keyed->key,
      .backend = (char *)keyed->job.backend->name,
      .form = (char *)keyed->job.device->form,
      .architecture = keyed->job.device->architecture,
      .name = (char *)request->name,
      .source = keyed->job.snapshot->text,
      .flags = {.items = (char **)request->flags, .count = request->flag_count},
      .entries = {.items = (char **)request->entries, .count = request->entry_count},
      .toolchain = keyed->inputs.toolchain,
      .dependencies = keyed->discovered.count ? keyed->dependencies : keyed->scan.dependencies,
      .dependency_count = keyed->scan.count + keyed->discovered.count,
      .discovered_state = keyed->discovered.state};
}

hk_stand_in hk_stand_in_for(hk_digest digest) {
  hk_stand_in made;
  snprintf(made.text, sizeof made.text, HK_OMITTED "%s", hk_digest_hex(&digest).hex);
  return made;
}

hk_stand_in hk_stand_in_for_path(const char *path) {
  return hk_stand_in_for(hk_digest_bytes(path, strlen(path)));
}

bool hk_cache_entry_is_stripped(const hk_cache_entry *entry) {
  return entry->toolchain.count == 1 &&
         strncmp(entry->toolchain.items[0], HK_OMITTED, strlen(HK_OMITTED)) == 0;
}

bool hk_dependency_is_named(const hk_dependency *dependency, const char *name) {
  return strcmp(dependency->name, name) == 0 ||
         (*name == '/' && strcmp(dependency->name, hk_stand_in_for_path(name).text) == 0);
}
