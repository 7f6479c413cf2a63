#include "source/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/error.h"

/* An older program may pass a shorter struct, and a newer one a longer struct that asks for nothing
 * unknown. */
static hk_status accept_source(const hk_source *source, hk_source *out) {
  if (!source)
    return hk_fail(HK_ERROR_INVALID, "`source` is NULL");
  if (source->struct_size < offsetof(hk_source, depends) || source->struct_size > 4096)
    return hk_fail(HK_ERROR_INVALID, "source.struct_size is %zu; set it to sizeof(hk_source)",
                   source->struct_size);
  for (size_t i = sizeof *source; i < source->struct_size; i++)
    if (((const char *)source)[i])
      return hk_fail(HK_ERROR_INVALID, "the source sets members that this version of hkcache does "
                                       "not know; zero them, or upgrade the library");
  *out = (hk_source){0};
  memcpy(out, source, source->struct_size < sizeof *out ? source->struct_size : sizeof *out);
  return HK_OK;
}

static hk_status check_source(const hk_source *source) {
  int origins = !!source->text + !!source->data + !!source->generate;
  if (!origins && !source->path)
    return hk_fail(HK_ERROR_INVALID,
                   "the source has neither `text` nor `path`, `data` or `generate`; set one");
  if (origins > 1)
    return hk_fail(HK_ERROR_INVALID,
                   "the source has several of `text`, `data` and `generate`; set one");
  if (source->size && !source->data)
    return hk_fail(HK_ERROR_INVALID,
                   "the source has a `size` but no `data`; give the code as `data`, or make it 0");
  if (source->path && !*source->path)
    return hk_fail(HK_ERROR_INVALID, "the source's `path` is empty; name a file, or make it NULL");
  if (source->compiler && !*source->compiler)
    return hk_fail(HK_ERROR_INVALID, "the source's `compiler` is empty; name one, or make it NULL");
  if (source->generate && (!source->key || !source->key_size))
    return hk_fail(HK_ERROR_INVALID, "a generator needs a `key` and its `key_size`");
  if (source->generate && source->format)
    return hk_fail(HK_ERROR_INVALID, "a generator gives its format to hk_output_code; leave the "
                                     "source's 0");
  if (!source->generate && (source->key || source->release))
    return hk_fail(HK_ERROR_INVALID, "`key` and `release` belong to a generator; set `generate`");
  if (!source->generate && source->generator_version)
    return hk_fail(HK_ERROR_INVALID, "`generator_version` belongs to a generator; set `generate`");
  if (source->generator_version && !*source->generator_version)
    return hk_fail(HK_ERROR_INVALID,
                   "the source's `generator_version` is empty; name one, or make it NULL");
  if (source->is_only_loaded &&
      (source->format != HK_FORMAT_CUBIN || !source->data || source->link_count))
    return hk_fail(HK_ERROR_INVALID, "`is_only_loaded` is for a cubin in `data`, with no `links`");
  if (source->key_size > HK_MAX_METADATA_BYTES)
    return hk_fail(HK_ERROR_LIMIT,
                   "the key is larger than the limit of %d bytes; use a digest of it",
                   HK_MAX_METADATA_BYTES);
  return HK_OK;
}

/* Makes the first `size` bytes of `path` absolute. Symbolic links are not resolved, because a
 * compiler would not resolve them either. NULL if out of memory. */
static char *make_absolute(const char *path, size_t size) {
  if (*path == '/')
    return strndup(path, size ? size : 1);
  char *working = getcwd(NULL, 0);
  if (!working && errno == ENOMEM)
    return NULL;
  if (working && !size)
    return working;
  /* A program whose working directory was deleted can still compile from text. */
  char *absolute = hk_format("%s%s%.*s", working ? working : "/", size ? "/" : "", (int)size, path);
  free(working);
  return absolute;
}

static hk_status find_directories(const hk_source *source, hk_snapshot *snapshot) {
  const char *path = source->path ? source->path : "", *slash = strrchr(path, '/');
  snapshot->directory = make_absolute(path, slash ? (size_t)(slash - path) : 0);
  snapshot->has_path = source->path != NULL;
  bool is_file = !source->text && !source->data && !source->generate;
  if (is_file && !(snapshot->file = make_absolute(path, strlen(path))))
    return hk_fail_memory();
  for (const char *const *at = source->depends; at && *at; at++) {
    if (!**at)
      return hk_fail(HK_ERROR_INVALID, "one of the source's `depends` is empty; name a directory");
    hk_strings_take(&snapshot->depends, make_absolute(*at, strlen(*at)));
  }
  return snapshot->directory && !snapshot->depends.failed ? HK_OK : hk_fail_memory();
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The entry count if `name` is not among the entry points. */
static size_t index_of(const hk_snapshot *snapshot, const char *name) {
  char **found =
      bsearch(&name, snapshot->entries, snapshot->entry_count, sizeof name, compare_names);
  return found ? (size_t)(found - snapshot->entries) : snapshot->entry_count;
}

static hk_status copy_entries(const hk_entry *entries, size_t count, hk_snapshot *snapshot) {
  char **names = snapshot->entries = hk_zeroed(count + 1, sizeof *names);
  if (!names)
    return hk_fail_memory();
  for (size_t i = 0; i < count; i++)
    names[i] = (char *)entries[i].name;
  qsort(names, count, sizeof *names, compare_names);
  for (size_t i = 0; i < count; i++) {
    if (snapshot->entry_count && strcmp(names[snapshot->entry_count - 1], names[i]) == 0)
      continue;
    if (!(names[snapshot->entry_count] = strdup(names[i])))
      return hk_fail_memory();
    snapshot->entry_count++;
  }
  return HK_OK;
}

static hk_status declare(const hk_entry *entry, hk_declaration *out) {
  hk_signature copy = {0};
  out->is_inferred = entry->param_count == HK_PARAMS_INFERRED;
  hk_status status = HK_OK;
  for (size_t i = 0; !out->is_inferred && i < entry->param_count && !status; i++)
    status = hk_signature_add(&copy, &entry->params[i]);
  out->params = copy.params;
  out->param_count = copy.param_count;
  return status;
}

/* This goes backwards, so that the first declaration of a name is the one that stays. */
static hk_status copy_declarations(const hk_entry *entries, size_t count, hk_snapshot *snapshot) {
  if (!(snapshot->declared = hk_zeroed(count + 1, sizeof *snapshot->declared)))
    return hk_fail_memory();
  hk_status status = HK_OK;
  while (count-- && !status) {
    hk_declaration *declaration = &snapshot->declared[index_of(snapshot, entries[count].name)];
    hk_params_free(declaration->params, declaration->param_count);
    status = declare(&entries[count], declaration);
  }
  return status;
}

static void identify_generator(const hk_source *source, hk_snapshot *snapshot) {
  const char *version = source->generator_version;
  if (version)
    snapshot->generator = hk_digest_bytes(version, strlen(version));
  else
    snapshot->is_anonymous =
        !hk_callback_identify((const void *)source->generate, source->user, &snapshot->generator);
}

static hk_status copy_code(const hk_source *source, hk_snapshot *snapshot) {
  snapshot->format = (hk_code_format)source->format;
  snapshot->is_only_loaded = source->is_only_loaded != 0;
  snapshot->generate = source->generate;
  snapshot->user = source->user;
  if (source->compiler && !(snapshot->compiler = strdup(source->compiler)))
    return hk_fail_memory();
  hk_status status = hk_parts_copy(source->headers, source->header_count, true, &snapshot->headers);
  if (!status)
    status = hk_parts_copy(source->links, source->link_count, false, &snapshot->links);
  if (status)
    return status;
  if (source->generate) {
    identify_generator(source, snapshot);
    hk_text_append(&snapshot->key, source->key, source->key_size);
    hk_text_puts(&snapshot->text, "");
    return snapshot->key.failed || snapshot->text.failed ? hk_fail_memory() : HK_OK;
  }
  if (snapshot->file)
    return hk_code_read(source->format, source->path, snapshot->name, &snapshot->text);
  return hk_code_copy(source->format, source->text ? source->text : source->data, source->size,
                      snapshot->name, &snapshot->text);
}

static void hash_declarations(const hk_declaration *declared, size_t count, hk_hasher *hasher) {
  for (size_t i = 0; i < count; i++) {
    const hk_declaration *declaration = &declared[i];
    hk_hasher_number(hasher, declaration->is_inferred ? UINT64_MAX : declaration->param_count);
    for (size_t j = 0; j < declaration->param_count; j++) {
      const hk_param *param = &declaration->params[j];
      hk_hasher_number(hasher, (uint64_t)param->kind << 32 | param->size);
      hk_hasher_number(hasher, (uint64_t)param->align << 32 | param->flags);
    }
  }
}

/* Stored entries are found by this, so what goes into it is part of the format. */
static hk_digest digest_of(const hk_snapshot *snapshot, const char *const *entries,
                           const hk_declaration *declared, size_t count) {
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  hk_hasher_bytes(&hasher, snapshot->text.data, snapshot->text.size);
  hk_hasher_strings(&hasher, entries, count);
  if (snapshot->generate) {
    hk_hasher_bytes(&hasher, snapshot->key.data, snapshot->key.size);
    hk_hasher_bytes(&hasher, &snapshot->generator, sizeof snapshot->generator);
  } else if (snapshot->format || snapshot->headers.count || snapshot->links.count) {
    hk_hasher_number(&hasher, snapshot->format);
    hk_parts_hash(&snapshot->headers, &hasher);
    hk_parts_hash(&snapshot->links, &hasher);
    if (snapshot->format)
      hash_declarations(declared, count, &hasher);
  }
  return hk_hasher_end(&hasher);
}

static hk_status parse_parts(const hk_parts *parts, hk_directives *out) {
  hk_status status = HK_OK;
  for (size_t i = 0; i < parts->count && !status; i++)
    if (parts->items[i].format == HK_FORMAT_SOURCE)
      status = hk_directives_parse(parts->items[i].data, parts->items[i].size, out);
  return status;
}

/* Gives the snapshot its digest and its directives. The includes of a header in memory count as the
 * source's own, whether or not that header is used. */
static hk_status examine(hk_snapshot *snapshot) {
  static _Atomic uint64_t serial;
  snapshot->serial = ++serial;
  atomic_init(&snapshot->references, 1);
  snapshot->digest = digest_of(snapshot, (const char *const *)snapshot->entries, snapshot->declared,
                               snapshot->entry_count);
  if (snapshot->generate)
    return HK_OK;
  hk_status status = parse_parts(&snapshot->headers, &snapshot->directives);
  if (!status)
    status = parse_parts(&snapshot->links, &snapshot->directives);
  if (!status && snapshot->format == HK_FORMAT_SOURCE)
    status = hk_directives_parse(snapshot->text.data, snapshot->text.size, &snapshot->directives);
  return status;
}

static hk_status init(const hk_source *source, const hk_entry *entries, size_t count,
                      const char *name, hk_snapshot *out) {
  *out = (hk_snapshot){0};
  hk_source known;
  hk_status status = accept_source(source, &known);
  source = &known;
  if (!status)
    status = check_source(source);
  if (!status)
    status = copy_entries(entries, count, out);
  if (!status)
    status = copy_declarations(entries, count, out);
  if (!status && !(out->name = strdup(source->path ? source->path
                                      : count      ? out->entries[0]
                                                   : name)))
    status = hk_fail_memory();
  if (!status)
    status = find_directories(source, out);
  if (!status)
    status = copy_code(source, out);
  if (!status)
    status = examine(out);
  if (status)
    hk_snapshot_free(out);
  return status;
}

hk_status hk_snapshot_init(const hk_source *source, const hk_entry *entries, size_t count,
                           hk_snapshot *out) {
  return init(source, entries, count, "source", out);
}

static void free_shared(hk_snapshot *snapshot) {
  for (size_t i = 0; i < snapshot->entry_count; i++) {
    free(snapshot->entries[i]);
    if (snapshot->declared)
      hk_params_free(snapshot->declared[i].params, snapshot->declared[i].param_count);
  }
  free(snapshot->entries);
  free(snapshot->declared);
  free(snapshot->name);
  free(snapshot->directory);
  free(snapshot->file);
  free(snapshot->compiler);
  hk_strings_free(&snapshot->depends);
  hk_parts_free(&snapshot->headers);
  hk_parts_free(&snapshot->links);
  hk_text_free(&snapshot->key);
}

void hk_snapshot_free(hk_snapshot *snapshot) {
  hk_text_free(&snapshot->text);
  hk_directives_free(&snapshot->directives);
  if (snapshot->base)
    hk_snapshot_release(snapshot->base);
  else
    free_shared(snapshot);
  *snapshot = (hk_snapshot){0};
}

hk_status hk_snapshot_create(const hk_source *source, const hk_entry *entries, size_t count,
                             const char *name, hk_snapshot **out) {
  hk_snapshot *snapshot = malloc(sizeof *snapshot);
  hk_status status = snapshot ? init(source, entries, count, name, snapshot) : hk_fail_memory();
  if (status)
    free(snapshot);
  *out = status ? NULL : snapshot;
  return status;
}

hk_snapshot *hk_snapshot_retain(hk_snapshot *snapshot) {
  atomic_fetch_add(&snapshot->references, 1);
  return snapshot;
}

void hk_snapshot_release(hk_snapshot *snapshot) {
  if (snapshot && atomic_fetch_sub(&snapshot->references, 1) == 1) {
    hk_snapshot_free(snapshot);
    free(snapshot);
  }
}

hk_status hk_snapshot_derive(hk_snapshot *snapshot, hk_code_format format, const hk_text *code,
                             hk_snapshot **out) {
  hk_snapshot *fresh = *out = malloc(sizeof *fresh);
  if (!fresh)
    return hk_fail_memory();
  *fresh = (hk_snapshot){.format = format,
                         .base = hk_snapshot_retain(snapshot->base ? snapshot->base : snapshot),
                         .name = snapshot->name,
                         .directory = snapshot->directory,
                         .has_path = snapshot->has_path,
                         .file = snapshot->file,
                         .entries = snapshot->entries,
                         .declared = snapshot->declared,
                         .entry_count = snapshot->entry_count,
                         .depends = snapshot->depends,
                         .headers = snapshot->headers,
                         .links = snapshot->links,
                         .compiler = snapshot->compiler};
  hk_text_append(&fresh->text, code->data, code->size);
  hk_status status = fresh->text.failed ? hk_fail_memory() : examine(fresh);
  if (status) {
    hk_snapshot_free(fresh);
    free(fresh);
    *out = NULL;
  }
  return status;
}

hk_status hk_snapshot_reread(hk_snapshot *snapshot, hk_snapshot **out) {
  *out = NULL;
  /* A pipe gave all that it had the first time, and opening it again could block. */
  struct stat info;
  if (!snapshot->file || (stat(snapshot->file, &info) == 0 && !S_ISREG(info.st_mode)))
    return HK_OK;
  hk_text code = {0};
  hk_status status = hk_code_read(snapshot->format, snapshot->file, snapshot->name, &code);
  if (!status &&
      (code.size != snapshot->text.size || memcmp(code.data, snapshot->text.data, code.size) != 0))
    status = hk_snapshot_derive(snapshot, snapshot->format, &code, out);
  hk_text_free(&code);
  return status;
}

static const hk_declaration inferred = {.is_inferred = true};

const hk_declaration *hk_snapshot_declaration(const hk_snapshot *snapshot, const char *name) {
  size_t index = index_of(snapshot, name);
  return index < snapshot->entry_count ? &snapshot->declared[index] : &inferred;
}

hk_digest hk_snapshot_digest_for(const hk_snapshot *snapshot, const char *entry,
                                 const hk_declaration *declared) {
  return digest_of(snapshot, &entry, declared ? declared : &inferred, 1);
}

/* Without a path the directory is the working one, and counts only if the source seeks an include
 * there. */
bool hk_snapshot_is_same_source(const hk_snapshot *a, const hk_snapshot *b) {
  bool uses_directory =
      a->has_path || a->directives.has_quoted || a->directives.has_computed || a->generate;
  return hk_digest_equal(&a->digest, &b->digest) && hk_is_same_string(a->file, b->file) &&
         hk_is_same_string(a->compiler, b->compiler) &&
         hk_strings_equal(&a->depends, &b->depends) && a->has_path == b->has_path &&
         (!a->has_path || strcmp(hk_base_name(a->name), hk_base_name(b->name)) == 0) &&
         a->generate == b->generate && a->user == b->user &&
         (!uses_directory || strcmp(a->directory, b->directory) == 0);
}
