/* Decoding an entry. A right checksum proves nothing about the writer, so every count and length
 * is checked against the bytes that are left before anything is allocated for it. */
#include <stdlib.h>

#include "base/containers.h"
#include "base/error.h"
#include "store/entry.h"
#include "store/wire.h"

/* The fewest bytes that one item of each list takes. */
enum { LEAST_STRING = 4, LEAST_DEPENDENCY = 52, LEAST_SIGNATURE = 12, LEAST_PARAM = 20 };
enum { LEAST_LAYOUT = 8, LEAST_MEMBER = 16 };

/* The first failure sticks, and reads after it give zeros and NULLs. */
typedef struct decoder {
  const char *at, *end;
  hk_status status;
  bool is_brief; /* the sections that a hit does not need are checked, but not copied */
  bool has_layouts;
} decoder;

static void refuse(decoder *d, const char *flaw) {
  if (!d->status)
    d->status = hk_fail(HK_ERROR_IO, "the entry is damaged: %s", flaw);
}

static void check_memory(decoder *d, bool enough) {
  if (!enough && !d->status)
    d->status = hk_fail_memory();
}

static size_t left(const decoder *d) {
  return (size_t)(d->end - d->at);
}

static const char *take(decoder *d, size_t size) {
  if (size > left(d))
    refuse(d, "a field runs past its end");
  if (d->status)
    return NULL;
  d->at += size;
  return d->at - size;
}

static void take_copy(decoder *d, void *to, size_t size) {
  const char *bytes = take(d, size);
  if (bytes)
    memcpy(to, bytes, size);
}

static uint32_t take_number(decoder *d) {
  const char *bytes = take(d, 4);
  return bytes ? hk_wire_get32(bytes) : 0;
}

static size_t take_count(decoder *d, size_t least_bytes, size_t limit) {
  size_t count = take_number(d);
  if (count > left(d) / least_bytes || count > limit)
    refuse(d, "a list is too long");
  return d->status ? 0 : count;
}

/* A zeroed array for the list that follows. */
static void *take_array(decoder *d, size_t least_bytes, size_t limit, size_t item_size,
                        size_t *out_count) {
  size_t count = take_count(d, least_bytes, limit);
  void *items = count ? hk_zeroed(count, item_size) : NULL;
  check_memory(d, items || !count);
  *out_count = items ? count : 0;
  return items;
}

/* The result lies in the entry, and does not end in a NUL. */
static const char *pass_string(decoder *d, uint32_t *out_length) {
  *out_length = take_number(d);
  const char *bytes = *out_length == HK_NO_STRING ? NULL : take(d, *out_length);
  if (!bytes || !memchr(bytes, 0, *out_length))
    return bytes;
  refuse(d, "a string holds a NUL");
  return NULL;
}

static char *take_string(decoder *d) {
  uint32_t length;
  const char *bytes = pass_string(d, &length);
  if (!bytes)
    return NULL;
  char *string = strndup(bytes, length);
  check_memory(d, string);
  return string;
}

/* With a NULL `out`, the strings are only checked. */
static void take_strings(decoder *d, size_t limit, hk_strings *out) {
  for (size_t count = take_count(d, LEAST_STRING, limit); count && !d->status; count--) {
    uint32_t length;
    const char *bytes = pass_string(d, &length);
    if (!bytes) {
      refuse(d, "a list lacks a string");
    } else if (out) {
      hk_strings_take(out, strndup(bytes, length));
      check_memory(d, !out->failed);
    }
  }
}

static void take_text(decoder *d, hk_text *out) {
  if (left(d))
    hk_text_append(out, d->at, left(d));
  d->at = d->end;
  check_memory(d, !out->failed);
}

static void take_dependencies(decoder *d, hk_cache_entry *out) {
  out->dependencies = take_array(d, LEAST_DEPENDENCY, HK_MAX_DEPENDENCIES,
                                 sizeof *out->dependencies, &out->dependency_count);
  for (size_t i = 0; i < out->dependency_count; i++) {
    hk_dependency *dependency = &out->dependencies[i];
    dependency->parent = take_number(d);
    dependency->how = (hk_inclusion)take_number(d);
    dependency->rank = take_number(d);
    take_copy(d, &dependency->digest, sizeof dependency->digest);
    dependency->name = take_string(d);
    dependency->path = take_string(d);
  }
}

static void take_signatures(decoder *d, hk_build *out) {
  out->signatures = take_array(d, LEAST_SIGNATURE, HK_MAX_ENTRIES, sizeof *out->signatures,
                               &out->signature_count);
  for (size_t i = 0; i < out->signature_count; i++) {
    hk_signature *signature = &out->signatures[i];
    signature->problem = take_string(d);
    signature->symbol = take_string(d);
    signature->params =
        take_array(d, LEAST_PARAM, SIZE_MAX, sizeof *signature->params, &signature->param_count);
    for (size_t j = 0; j < signature->param_count; j++) {
      hk_param *param = &signature->params[j];
      param->kind = take_number(d);
      param->size = take_number(d);
      param->align = take_number(d);
      param->flags = take_number(d);
      param->type = take_string(d);
    }
  }
}

static void take_layout(decoder *d, hk_layout *out) {
  size_t count;
  out->size = take_number(d);
  hk_member *members = take_array(d, LEAST_MEMBER, HK_MAX_MEMBERS, sizeof *members, &count);
  for (size_t i = 0; i < count; i++) {
    members[i].kind = take_number(d);
    members[i].size = take_number(d);
    members[i].offset = take_number(d);
    members[i].count = take_number(d);
  }
  out->members = members;
  out->member_count = (uint32_t)count;
}

static void take_layouts(decoder *d, hk_build *out) {
  for (size_t i = 0; i < out->signature_count; i++) {
    hk_signature *signature = &out->signatures[i];
    signature->layouts = take_array(d, LEAST_LAYOUT, signature->param_count,
                                    sizeof *signature->layouts, &signature->layout_count);
    for (size_t j = 0; j < signature->layout_count; j++)
      take_layout(d, &signature->layouts[j]);
  }
}

/* Release 1.0 stored a __float128 as a long double, so only the type's name tells them apart. */
static void recognise_float128(hk_build *build) {
  for (size_t i = 0; i < build->signature_count; i++) {
    for (size_t j = 0; j < build->signatures[i].param_count; j++) {
      hk_param *param = &build->signatures[i].params[j];
      if (param->kind == HK_KIND_FLOAT && param->size == 16 && param->type &&
          strstr(param->type, "loat128"))
        param->kind = HK_KIND_FLOAT128;
      if (param->flags == HK_POINTEE(HK_KIND_FLOAT, 16) && param->type &&
          strstr(param->type, "loat128"))
        param->flags = HK_POINTEE(HK_KIND_FLOAT128, 16);
    }
  }
}

static void take_body(decoder *d, hk_section_tag tag, hk_cache_entry *out) {
  switch (tag) {
  case HK_SECTION_NAMES:
    out->backend = take_string(d);
    out->form = take_string(d);
    out->architecture = take_string(d);
    out->name = take_string(d);
    break;
  case HK_SECTION_SOURCE:
    if (d->is_brief)
      take(d, left(d));
    else
      take_text(d, &out->source);
    break;
  case HK_SECTION_FLAGS:
    take_strings(d, SIZE_MAX, d->is_brief ? NULL : &out->flags);
    break;
  case HK_SECTION_ENTRIES:
    take_strings(d, HK_MAX_ENTRIES, &out->entries);
    break;
  case HK_SECTION_TOOLCHAIN:
    take_strings(d, SIZE_MAX, d->is_brief ? NULL : &out->toolchain);
    break;
  case HK_SECTION_SYSTEM_PLACES:
    take_strings(d, SIZE_MAX, d->is_brief ? NULL : &out->system_places);
    break;
  case HK_SECTION_DEPENDENCIES:
    take_dependencies(d, out);
    break;
  case HK_SECTION_SIGNATURES:
    take_signatures(d, &out->build);
    break;
  case HK_SECTION_GENERATED:
    take_text(d, &out->build.generated);
    break;
  case HK_SECTION_LOG:
    take_text(d, &out->build.log);
    break;
  case HK_SECTION_CODE:
    take_text(d, &out->build.code);
    break;
  case HK_SECTION_DISCOVERED_STATE:
    take_copy(d, &out->discovered_state, sizeof out->discovered_state);
    break;
  case HK_SECTION_LAYOUTS:
    take_layouts(d, &out->build);
    break;
  case HK_SECTION_LISTING:
    take_strings(d, HK_MAX_ENTRIES, &out->build.names);
    out->build.is_listing = true;
    break;
  }
}

static void take_section(decoder *d, hk_section_tag tag, hk_cache_entry *out) {
  if (take_number(d) != tag)
    refuse(d, "a section is missing");
  uint32_t size = take_number(d);
  const char *bytes = take(d, size);
  if (!bytes)
    return;
  decoder body = {.at = bytes, .end = bytes + size, .is_brief = d->is_brief};
  take_body(&body, tag, out);
  if (left(&body))
    refuse(&body, "a section is longer than its contents");
  d->status = body.status;
  d->has_layouts |= tag == HK_SECTION_LAYOUTS;
}

static void skip_later_sections(decoder *d) {
  for (uint32_t last = HK_SECTION_LAST; left(d) && !d->status;) {
    uint32_t tag = take_number(d);
    take(d, take_number(d));
    if (tag <= last)
      refuse(d, "its sections are out of order");
    if (!d->status && !(tag & HK_SECTION_SKIPPABLE))
      d->status = hk_fail(HK_ERROR_UNAVAILABLE,
                          "the entry has section %u, from a later release; upgrade hkcache", tag);
    last = tag;
  }
}

static hk_status decode(const void *bytes, size_t size, const hk_key *expected, bool is_brief,
                        hk_cache_entry *out) {
  *out = (hk_cache_entry){0};
  if (size > HK_MAX_ENTRY_BYTES)
    return hk_fail(HK_ERROR_IO, "the entry is damaged: it is larger than the limit of %d bytes",
                   HK_MAX_ENTRY_BYTES);
  hk_status status = hk_frame_check(bytes, size, HK_ENTRY_MAGIC, "entry");
  if (status)
    return status;

  const char *frame = bytes;
  decoder d = {
      .at = frame + HK_FRAME_HEAD, .end = frame + size - sizeof(hk_checksum), .is_brief = is_brief};
  take_copy(&d, &out->key, sizeof out->key);
  if (expected && hk_key_compare(expected, &out->key) != 0)
    refuse(&d, "it holds another key");
  for (hk_section_tag tag = HK_SECTION_NAMES; tag <= HK_SECTION_LAST; tag++)
    if (tag <= HK_SECTION_CODE || (left(&d) >= 4 && hk_wire_get32(d.at) == tag))
      take_section(&d, tag, out);
  skip_later_sections(&d);
  if (!d.has_layouts)
    recognise_float128(&out->build);
  const char *flaw = d.status ? NULL : hk_cache_entry_flaw(out);
  if (flaw)
    refuse(&d, flaw);
  if (d.status)
    hk_cache_entry_free(out);
  return d.status;
}

hk_status hk_cache_entry_decode(const void *bytes, size_t size, const hk_key *expected,
                                hk_cache_entry *out) {
  return decode(bytes, size, expected, false, out);
}

hk_status hk_cache_entry_decode_brief(const void *bytes, size_t size, const hk_key *expected,
                                      hk_cache_entry *out) {
  return decode(bytes, size, expected, true, out);
}
