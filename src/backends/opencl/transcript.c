/* A transcript stands in for a binary on PoCL, which compiles every kernel of a program before it
 * gives a binary, where a launch compiles only its own. It holds the source, the flags and a copy
 * of each header that was read, so building it again gives the same program whatever has happened
 * to the files. It stays in memory, and is never stored.
 *
 * It is a list of items. Each is one letter, a name, a NUL, a text and a NUL. */
#include "backends/opencl/staging.h"

#include <stdlib.h>

#include "backends/opencl/pocl_locals.h"
#include "base/file.h"
#include "base/stamp.h"

enum {
  SOURCE = 'S',
  FLAG = 'F',   /* the name is the flag */
  HEADER = 'H', /* from memory */
  COPY = 'C',   /* of a file, under its name in the staging directory */
  FOLDER = 'D', /* a second name of a directory; the text is the first */
  ALIAS = 'A'   /* a second name of a file, which #pragma once notices; the text is the first */
};

/* ---- Writing ---- */

static void put_item(char kind, const char *name, const char *text, hk_text *out) {
  hk_text_append(out, &kind, 1);
  hk_text_append(out, name, strlen(name) + 1);
  hk_text_append(out, text, strlen(text) + 1);
}

/* A refresh compares code to tell whether it may keep a module's variables, and a transcript would
 * differ after the edit of a comment. PoCL 3 has such variables without reporting them. */
static bool may_have_variables(const hk_opencl_staging *staging, cl_program program) {
  size_t bytes = 0;
  hk_cl.GetProgramBuildInfo(program, staging->context->device, HK_CL_PROGRAM_VARIABLE_BYTES,
                            sizeof bytes, &bytes, NULL);
  return bytes || strstr(staging->options.data, "-cl-std=CL2") ||
         strstr(staging->options.data, "-cl-std=CL3");
}

/* The name of the first access that found the same file as `access`. */
static const char *first_name(const hk_access_log *linked, const hk_access *access) {
  hk_access other;
  for (size_t offset = 0; hk_access_log_next(linked, &offset, &other);)
    if (other.device == access->device && other.inode == access->inode)
      return other.path;
  return access->path;
}

/* False if the file may not be what the compiler read. */
static bool put_copy(const hk_opencl_reads *reads, const hk_access *access, hk_text *out) {
  char *path = hk_format("%s/%s", reads->staging->scratch, access->path);
  hk_text text = {0};
  bool is_copied = path && !hk_file_read(path, HK_MAX_SOURCE_BYTES, &text) &&
                   strlen(hk_text_string(&text)) == text.size;
  if (is_copied) {
    hk_stamp now = hk_stamp_take(path);
    is_copied = now.device == access->device && now.inode == access->inode &&
                hk_stamp_was_settled(&now, reads->started);
    put_item(COPY, access->path, hk_text_string(&text), out);
  }
  hk_text_free(&text);
  free(path);
  return is_copied;
}

static void add_folder(const hk_opencl_staging *staging, char *name, hk_strings *names,
                       hk_access_log *folders, hk_text *out) {
  if (name && hk_strings_has(names, name)) {
    free(name);
    return;
  }
  char *path = name ? hk_format("%s/%s", staging->scratch, name) : NULL;
  hk_stamp stamp = path ? hk_stamp_take(path) : (hk_stamp){0};
  if (stamp.inode) {
    const hk_access folder = {name, stamp.device, stamp.inode};
    const char *first = first_name(folders, &folder);
    if (first != name)
      put_item(FOLDER, name, first, out);
    else
      hk_access_log_add(folders, &folder);
  }
  out->failed |= !path;
  hk_strings_take(names, name);
  free(path);
}

/* Clang seeks a header's neighbours under the first name by which it met their directory, so
 * directories that were one must stay one. */
static void put_folders(const hk_opencl_reads *reads, hk_text *out) {
  const hk_opencl_staging *staging = reads->staging;
  hk_strings names = {0};
  hk_access_log folders = {0};
  for (size_t i = 0; i < staging->links.count; i++)
    add_folder(staging, hk_format("hk-%zu", i), &names, &folders, out);
  hk_access access;
  for (size_t offset = 0; hk_access_log_next(&reads->linked, &offset, &access);)
    for (const char *slash = access.path; (slash = strchr(slash + 1, '/'));)
      add_folder(staging, strndup(access.path, (size_t)(slash - access.path)), &names, &folders,
                 out);
  out->failed |= names.failed || folders.log.failed;
  hk_access_log_free(&folders);
  hk_strings_free(&names);
}

static bool put_files(const hk_opencl_reads *reads, hk_text *out) {
  hk_strings done = {0};
  hk_access access;
  bool is_whole = true;
  for (size_t offset = 0; is_whole && hk_access_log_next(&reads->linked, &offset, &access);) {
    if (hk_strings_has(&done, access.path))
      continue;
    hk_strings_add(&done, access.path);
    const char *first = first_name(&reads->linked, &access);
    if (strcmp(first, access.path) == 0)
      is_whole = put_copy(reads, &access, out);
    else
      put_item(ALIAS, access.path, first, out);
  }
  is_whole &= !done.failed;
  hk_strings_free(&done);
  return is_whole;
}

bool hk_opencl_transcript_write(const hk_opencl_reads *reads, const hk_request *request,
                                cl_program program, hk_text *out) {
  const hk_opencl_staging *staging = reads->staging;
  if (!staging->context->is_pocl || reads->has_left_staging || reads->linked.log.failed ||
      may_have_variables(staging, program) ||
      (hk_pocl_hides_locals(staging->context) &&
       !hk_pocl_locals_can_read(staging->context, program)))
    return false;
  put_item(SOURCE, request->name, request->text, out);
  for (size_t i = 0; i < request->flag_count; i++)
    put_item(FLAG, request->flags[i], "", out);
  for (size_t i = 0; i < request->header_count; i++)
    put_item(HEADER, request->headers[i].name, request->headers[i].data, out);
  put_folders(reads, out);
  hk_failure *before = hk_failure_capture();
  bool is_whole = put_files(reads, out) && !out->failed;
  hk_failure_restore(before);
  if (!is_whole)
    hk_text_free(out);
  return is_whole;
}

/* ---- Building ---- */

typedef struct item {
  char kind;
  hk_part part;
} item;

static bool next_item(const hk_text *transcript, size_t *offset, item *out) {
  if (*offset == transcript->size)
    return false;
  const char *start = transcript->data + *offset, *text = start + strlen(start) + 1;
  *out = (item){*start, {start + 1, text, strlen(text), HK_FORMAT_SOURCE}};
  *offset = (size_t)(text - transcript->data) + out->part.size + 1;
  return true;
}

static hk_status stage(const hk_opencl_context *context, const hk_text *transcript,
                       hk_opencl_staging *out) {
  hk_request request = {.directory = "/"};
  hk_strings flags = {0};
  hk_part *headers = NULL;
  item next;
  for (size_t offset = 0; next_item(transcript, &offset, &next);) {
    if (next.kind == SOURCE) {
      request.name = next.part.name;
      request.text = next.part.data;
      request.size = next.part.size;
    } else if (next.kind == FLAG) {
      hk_strings_add(&flags, next.part.name);
    } else if (next.kind == HEADER && hk_array_grow(headers, request.header_count)) {
      headers[request.header_count++] = next.part;
    } else if (next.kind == HEADER) {
      flags.failed = true;
    }
  }
  request.flags = hk_strings_view(&flags);
  request.flag_count = flags.count;
  request.headers = headers;
  *out = (hk_opencl_staging){.descriptor = -1};
  hk_status status =
      flags.failed ? hk_fail_memory() : hk_opencl_staging_create_unlinked(context, &request, out);
  hk_strings_free(&flags);
  free(headers);
  return status;
}

hk_status hk_opencl_transcript_build(const hk_opencl_context *context, const hk_text *transcript,
                                     cl_program *out) {
  hk_opencl_staging staging;
  hk_status status = stage(context, transcript, &staging);
  item next;
  for (size_t offset = 0; !status && next_item(transcript, &offset, &next);) {
    if (next.kind == FOLDER)
      status = hk_opencl_staging_alias_folder(&staging, next.part.name, next.part.data);
    else if (next.kind == COPY)
      status = hk_opencl_staging_put(&staging, next.part.name, next.part.data, next.part.size);
    else if (next.kind == ALIAS)
      status = hk_opencl_staging_alias(&staging, next.part.name, next.part.data);
  }
  hk_text log = {0};
  if (!status)
    status = hk_opencl_staging_build(&staging, NULL, &log, out);
  hk_text_free(&log);
  hk_opencl_staging_destroy(&staging);
  return status;
}
