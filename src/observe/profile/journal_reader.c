#include "observe/profile/journal_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"

static hk_status read_bytes(int fd, const char *path, hk_recording *out) {
  struct stat info;
  ssize_t got = fstat(fd, &info) == 0 ? hk_file_read_at(fd, &out->head, sizeof out->head, 0) : -1;
  if (got < 0)
    return hk_fail_errno(errno, "cannot read '%s'", path);
  if ((size_t)got < sizeof out->head ||
      memcmp(out->head.magic, HK_JOURNAL_MAGIC, sizeof out->head.magic) != 0)
    return hk_fail(HK_ERROR_IO, "'%s' is no journal of this release of hkcache", path);
  out->head.program[sizeof out->head.program - 1] = 0;
  size_t size = out->head.used < (uint64_t)info.st_size ? out->head.used : (size_t)info.st_size;
  if (size > UINT32_MAX)
    return hk_fail(HK_ERROR_LIMIT, "'%s' is larger than any journal", path);
  if (!hk_text_extend(&out->bytes, size))
    return hk_fail_memory();
  if ((got = hk_file_read_at(fd, out->bytes.data, size, 0)) < 0)
    return hk_fail_errno(errno, "cannot read '%s'", path);
  hk_text_truncate(&out->bytes, (size_t)got);
  return HK_OK;
}

static hk_recorded_row *row_at(const hk_recording *r, size_t index) {
  return index < r->row_count && r->rows[index].kernel ? &r->rows[index] : NULL;
}

static bool has_names(const hk_row_item *item) {
  if (item->head.size < sizeof *item)
    return false;
  size_t count = 0;
  for (const char *at = item->names; at < (const char *)item + item->head.size; at++)
    count += !*at;
  return count >= 3 + (size_t)item->flag_count;
}

static const char *take_name(const char **at) {
  const char *name = *at;
  *at += strlen(name) + 1;
  return name;
}

/* Each add_ function skips a damaged item, and returns false only if memory runs out. */

static bool add_row(hk_recording *r, const hk_row_item *item) {
  if (!has_names(item) || item->kind.activity >= HK_ACTIVITIES || row_at(r, item->head.row))
    return true;
  while (r->row_count <= item->head.row) {
    if (!hk_array_grow(r->rows, r->row_count))
      return false;
    r->rows[r->row_count++] = (hk_recorded_row){0};
  }
  hk_recorded_row *row = &r->rows[item->head.row];
  if (!(row->flags = calloc(item->flag_count + 1, sizeof *row->flags)))
    return false;
  const char *at = item->names;
  row->kernel = take_name(&at);
  row->backend = take_name(&at);
  row->target = take_name(&at);
  while (row->flag_count < item->flag_count)
    row->flags[row->flag_count++] = take_name(&at);
  row->kind = item->kind;
  row->misses = item->counts;
  return true;
}

static void add_tally(hk_recording *r, hk_recorded_row *row, const hk_use_counts *counts) {
  hk_use_counts_merge(&row->uses, counts);
  r->dropped += counts->dropped_spans;
}

static bool has_times(hk_recorded_row *row) {
  return row->times || (row->times = calloc(1, sizeof *row->times));
}

static bool add_times(hk_recorded_row *row, const hk_times *times) {
  if (!has_times(row))
    return false;
  hk_times_merge(row->times, times);
  return true;
}

static void see_time(hk_recording *r, uint64_t ns) {
  r->last_ns = ns > r->last_ns ? ns : r->last_ns;
}

static bool add_event(hk_recording *r, hk_event_item *event) {
  if (event->head.size <= sizeof *event || !*hk_event_kind_name(event->kind) ||
      event->tier >= HK_TIER_COUNT || event->reason >= HK_REASON_COUNT ||
      event->status > HK_ERROR_NO_MEMORY)
    return true;
  ((char *)event)[event->head.size - 1] = event->thread.name[sizeof event->thread.name - 1] = 0;
  if (!hk_array_grow(r->events, r->event_count))
    return false;
  r->events[r->event_count++] = event;
  see_time(r, event->whole.start_ns + event->whole.ns);
  return true;
}

/* Spans without a row are left out. If the process is still running, their row may have been
 * written after the file was read. */
static bool add_spans(hk_recording *r, hk_spans_item *block) {
  size_t room = (block->head.size - sizeof *block) / sizeof(hk_span), count = 0;
  for (size_t i = 0; i < block->count && i < room; i++) {
    const hk_span span = block->spans[i];
    hk_recorded_row *row = row_at(r, span.row);
    if (!row)
      continue;
    block->spans[count++] = span;
    see_time(r, span.start_ns + span.own_ns + span.driver_ns);
    if (hk_span_is_graph(row, &span)) /* its launches are in the histograms already */
      continue;
    if (!has_times(row))
      return false;
    hk_times_add(row->times, &span);
  }
  block->count = count;
  block->thread.name[sizeof block->thread.name - 1] = 0;
  return true;
}

static bool add_thread(hk_recording *r, hk_thread_item *item) {
  if (item->head.size < sizeof *item || item->last_ns < item->first_ns)
    return true;
  item->thread.name[sizeof item->thread.name - 1] = 0;
  if (!hk_array_grow(r->threads, r->thread_count))
    return false;
  r->threads[r->thread_count++] = item;
  see_time(r, item->last_ns);
  return true;
}

static void check_stalls(const hk_recording *r, hk_thread_item *item) {
  for (hk_stall *stall = item->stalls; stall < item->stalls + HK_THREAD_STALLS; stall++)
    if (!row_at(r, stall->row) || stall->activity >= HK_ACTIVITIES)
      *stall = (hk_stall){0};
}

static bool add_note(hk_recording *r, hk_note_item *item) {
  ((char *)item)[item->head.size - 1] = 0;
  if (!hk_array_grow(r->notes, r->note_count))
    return false;
  r->notes[r->note_count++] = item->text;
  return true;
}

static bool add_item(hk_recording *r, void *item) {
  const hk_item_head *head = item;
  hk_recorded_row *row = row_at(r, head->row);
  switch (head->kind) {
  case HK_ITEM_ROW:
    return add_row(r, item);
  case HK_ITEM_TALLY:
    if (row && head->size >= sizeof(hk_tally_item))
      add_tally(r, row, &((hk_tally_item *)item)->counts);
    return true;
  case HK_ITEM_TIMES:
    return !row || head->size < sizeof(hk_times_item) ||
           add_times(row, &((hk_times_item *)item)->times);
  case HK_ITEM_DEVICE:
    if (row && head->size >= sizeof(hk_device_item))
      row->device = &((hk_device_item *)item)->times;
    return true;
  case HK_ITEM_EVENT:
    return !row || add_event(r, item);
  case HK_ITEM_THREAD:
    return add_thread(r, item);
  case HK_ITEM_NOTE:
    return add_note(r, item);
  case HK_ITEM_SPANS:
    if (!hk_array_grow(r->blocks, r->block_count))
      return false;
    r->blocks[r->block_count++] = item;
    return true;
  default:
    return true;
  }
}

_Static_assert(sizeof(hk_spans_item) <= HK_ITEM_UNIT, "its size is not checked");

static hk_status parse(hk_recording *r) {
  r->dropped = r->head.dropped_events;
  r->last_ns = r->head.start_ns;
  see_time(r, r->head.end_ns);
  for (size_t at = sizeof r->head; at + HK_ITEM_UNIT <= r->bytes.size;) {
    hk_item_head *head = (void *)(r->bytes.data + at);
    bool is_whole =
        head->size && head->size % HK_ITEM_UNIT == 0 && head->size <= r->bytes.size - at;
    if (is_whole && !add_item(r, head))
      return hk_fail_memory();
    at += is_whole ? head->size : HK_ITEM_UNIT;
  }
  for (size_t i = 0; i < r->block_count; i++)
    if (!add_spans(r, (hk_spans_item *)r->blocks[i]))
      return hk_fail_memory();
  for (size_t i = 0; i < r->thread_count; i++)
    check_stalls(r, (hk_thread_item *)r->threads[i]);
  return HK_OK;
}

hk_status hk_recording_read(const char *path, hk_recording *out) {
  *out = (hk_recording){0};
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0)
    return hk_fail_errno(errno, "cannot open '%s'", path);
  hk_status status = read_bytes(fd, path, out);
  close(fd);
  return status ? status : parse(out);
}

void hk_recording_free(hk_recording *recording) {
  for (size_t i = 0; i < recording->row_count; i++) {
    free(recording->rows[i].flags);
    free(recording->rows[i].times);
  }
  free(recording->rows);
  free(recording->events);
  free(recording->blocks);
  free(recording->threads);
  free(recording->notes);
  hk_text_free(&recording->bytes);
  *recording = (hk_recording){0};
}
