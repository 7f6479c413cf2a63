/* The flags and extensions of a recorded launch. They are copied as the backend's hk_extension_info
 * describes them, and end the launch: each extension followed by its array, and then a trailer. */
#include "batch/batch.h"

#define MAX_ARRAY_LENGTH 65536

static size_t padded(size_t size) {
  return (size + 7) / 8 * 8;
}

static void *pointer_at(const void *extension, size_t offset) {
  void *pointer;
  memcpy(&pointer, (const char *)extension + offset, sizeof pointer);
  return pointer;
}

static size_t array_length(const hk_extension_info *info, const void *extension) {
  size_t length = 0;
  if (info->array.name)
    memcpy(&length, (const char *)extension + info->array.count_offset, sizeof length);
  return length;
}

static size_t saved_size(const hk_extension_info *info, const void *extension) {
  return padded(info->size) + padded(array_length(info, extension) * info->array.item_size);
}

/* ---- Recording ---- */

static hk_status check_array(const hk_extension_info *info, const void *extension) {
  size_t length = array_length(info, extension);
  if (length && !pointer_at(extension, info->array.pointer_offset))
    return hk_fail(HK_ERROR_INVALID,
                   "the extension's `%s` is NULL, but its count is %zu; pass the array",
                   info->array.name, length);
  if (length > MAX_ARRAY_LENGTH)
    return hk_fail(HK_ERROR_LIMIT,
                   "the extension's `%s` has %zu elements, and a batch takes %d; pass fewer",
                   info->array.name, length, MAX_ARRAY_LENGTH);
  return HK_OK;
}

hk_status hk_extras_measure(const hk_backend *backend, const hk_extras *extras, size_t *out_bytes,
                            size_t *out_events) {
  *out_bytes = sizeof(hk_batch_trailer);
  *out_events = extras->out_event != NULL;
  for (uint32_t type = 0; type < HK_EXTENSION_TYPE_END; type++) {
    const void *extension = extras->of[type];
    if (!extension)
      continue;
    const hk_extension_info *info = &backend->launch_extensions[type];
    hk_status status = check_array(info, extension);
    if (status)
      return status;
    *out_bytes += saved_size(info, extension);
    *out_events += info->array.holds_events ? array_length(info, extension) : 0;
  }
  return HK_OK;
}

/* An item that an earlier launch's `out_event` points at holds no event until the submit. It is
 * saved as its own address plus 1, which no event has, and resolve_events reads it later. */
static void save_events(hk_batch *batch, const char *events, size_t count, uintptr_t *out) {
  for (size_t i = 0; i < count; i++) {
    const char *place = events + i * sizeof *out;
    if (hk_batch_expects_event(batch, place))
      out[i] = (uintptr_t)place + 1;
    else
      hk_batch_retain_object(batch, HK_KIND_EVENT, place);
  }
}

/* The caller's struct may be a later, longer version, whose tail is not copied. */
static void save_extension(hk_batch *batch, const hk_extension_info *info, const void *extension,
                           unsigned char *out) {
  memcpy(out, extension, info->size);
  size_t length = array_length(info, extension);
  if (!length)
    return;
  const void *items = pointer_at(extension, info->array.pointer_offset);
  void *copy = memcpy(out + padded(info->size), items, length * info->array.item_size);
  if (info->array.holds_events)
    save_events(batch, items, length, copy);
}

void hk_extras_save(hk_batch *batch, uint64_t flags, const hk_extras *extras) {
  const hk_backend *backend = batch->launches.target->backend;
  hk_batch_trailer *end = (hk_batch_trailer *)(void *)batch->launches.at - 1;
  *end = (hk_batch_trailer){.flags = flags};
  for (uint32_t type = 0; type < HK_EXTENSION_TYPE_END; type++) {
    const void *extension = extras->of[type];
    if (!extension)
      continue;
    const hk_extension_info *info = &backend->launch_extensions[type];
    end->extension_bytes += saved_size(info, extension);
    save_extension(batch, info, extension, (unsigned char *)end - end->extension_bytes);
  }
  if (extras->out_event)
    hk_batch_expect_event(batch, extras->out_event);
}

/* ---- Submitting ---- */

static void resolve_events(uintptr_t *events, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (events[i] & 1)
      memcpy(&events[i], (const void *)(events[i] - 1), sizeof *events);
}

void hk_extras_unpack(const hk_backend *backend, hk_batch_launch *launch, hk_launch_config *out) {
  hk_batch_trailer *end = hk_batch_launch_trailer(launch);
  out->flags = end->flags;
  for (char *at = (char *)end - end->extension_bytes; at < (char *)end;) {
    hk_extension head;
    memcpy(&head, at, sizeof head);
    const hk_extension_info *info = &backend->launch_extensions[head.type];
    head = (hk_extension){head.type, (uint32_t)info->size, out->extension};
    out->extension = memcpy(at, &head, sizeof head);

    size_t length = array_length(info, at);
    void *items = length ? at + padded(info->size) : NULL;
    if (info->array.name)
      memcpy(at + info->array.pointer_offset, &items, sizeof items);
    if (info->array.holds_events)
      resolve_events(items, length);
    at += saved_size(info, at);
  }
}
