#include "observe/profile/trace.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/escape.h"
#include "base/file.h"
#include "observe/output.h"

#define FLUSH_BYTES 65536

typedef struct writer {
  int fd;
  const char *name;
  hk_text text;
  hk_status status;
  bool has_events;
  uint64_t origin_ns; /* the start of the first process */
  const hk_recording *recording;
  hk_thread_name thread;
} writer;

static void flush(writer *w) {
  if (!w->status)
    w->status = w->text.failed ? hk_fail_memory()
                               : hk_file_write_fd(w->fd, w->name, w->text.data, w->text.size);
  hk_text_truncate(&w->text, 0);
}

/* Leaves the object open. */
static void begin(writer *w, const char *phase, const char *name) {
  if (w->text.size > FLUSH_BYTES)
    flush(w);
  hk_text_printf(&w->text, "%s\n{\"ph\":\"%s\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"name\":",
                 w->has_events ? "," : "", phase, w->recording->head.pid, w->thread.id);
  hk_text_json(&w->text, name);
  w->has_events = true;
}

/* Not through %f, which follows the program's locale. */
static void put_microseconds(writer *w, const char *key, uint64_t ns) {
  hk_text_printf(&w->text, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

static void put_string(writer *w, const char *key, const char *value) {
  hk_text_printf(&w->text, ",\"%s\":", key);
  hk_text_json(&w->text, value);
}

static void begin_slice(writer *w, const char *category, const char *name, hk_phase phase) {
  begin(w, "X", name);
  put_string(w, "cat", category);
  put_microseconds(w, "ts", phase.start_ns > w->origin_ns ? phase.start_ns - w->origin_ns : 0);
  put_microseconds(w, "dur", phase.ns);
}

static void begin_arguments(writer *w, const hk_recorded_row *row) {
  hk_text_puts(&w->text, ",\"args\":{\"target\":");
  hk_text_json(&w->text, row->target);
  hk_text_puts(&w->text, ",\"flags\":[");
  for (size_t i = 0; i < row->flag_count; i++) {
    hk_text_puts(&w->text, i ? "," : "");
    hk_text_json(&w->text, row->flags[i]);
  }
  hk_text_puts(&w->text, "]");
}

static void put_name(writer *w, const char *what, const char *name) {
  begin(w, "M", what);
  hk_text_puts(&w->text, ",\"args\":{\"name\":");
  hk_text_json(&w->text, name);
  hk_text_puts(&w->text, "}}");
}

/* A name that is given again changes nothing. */
static void switch_thread(writer *w, const hk_thread_name *thread) {
  if (w->thread.id == thread->id)
    return;
  w->thread = *thread;
  put_name(w, "thread_name", thread->name);
}

static void put_phase(writer *w, const char *name, hk_phase phase) {
  if (!phase.ns)
    return;
  begin_slice(w, name, name, phase);
  hk_text_puts(&w->text, "}");
}

static void put_event(writer *w, const hk_event_item *event) {
  const hk_recorded_row *row = &w->recording->rows[event->head.row];
  switch_thread(w, &event->thread);
  begin_slice(w, hk_event_kind_name(event->kind), row->kernel, event->whole);
  begin_arguments(w, row);
  put_string(w, "tier", hk_tier_name(event->tier));
  put_string(w, "reason", hk_reason_name(event->reason));
  put_string(w, "detail", event->detail);
  put_string(w, "status", hk_status_name(event->status));
  hk_text_puts(&w->text, "}}");
  put_phase(w, "compile", event->compile);
  put_phase(w, "load", event->load);
}

static void put_span(writer *w, const hk_span *span) {
  const hk_recorded_row *row = &w->recording->rows[span->row];
  if (row->kind.is_call) {
    begin_slice(w, hk_activity_name(row->kind.activity), row->kernel,
                (hk_phase){span->start_ns, span->driver_ns});
    hk_text_puts(&w->text, "}");
    return;
  }
  bool is_graph = hk_span_is_graph(row, span);
  begin_slice(w, is_graph ? "graph" : "launch", is_graph ? "graph" : row->kernel,
              (hk_phase){span->start_ns, span->own_ns + span->driver_ns});
  begin_arguments(w, row);
  hk_text_printf(&w->text, ",\"hkcache_ns\":%" PRIu32 ",\"driver_ns\":%" PRIu64, span->own_ns,
                 span->driver_ns);
  if (is_graph) {
    hk_text_printf(&w->text, ",\"launches\":%u", span->batched);
    put_string(w, "first", row->kernel);
  }
  hk_text_puts(&w->text, "}}");
}

static void put_process(writer *w, const hk_recording *r) {
  w->recording = r;
  w->thread.id = 0;
  put_name(w, "process_name", r->head.program);
  for (size_t i = 0; i < r->event_count; i++)
    put_event(w, r->events[i]);
  for (size_t i = 0; i < r->block_count && !w->status; i++) {
    switch_thread(w, &r->blocks[i]->thread);
    for (size_t j = 0; j < r->blocks[i]->count; j++)
      put_span(w, &r->blocks[i]->spans[j]);
  }
}

hk_status hk_trace_write(int fd, const char *name, const hk_recording *recordings, size_t count) {
  writer w = {.fd = fd, .name = name, .origin_ns = UINT64_MAX};
  uint64_t dropped = 0;
  for (const hk_recording *r = recordings; r < recordings + count; r++) {
    w.origin_ns = r->head.start_ns < w.origin_ns ? r->head.start_ns : w.origin_ns;
    dropped += r->dropped;
  }
  hk_text_printf(&w.text, HK_TRACE_START "%" PRIu64 "},\"traceEvents\":[", dropped);
  for (size_t i = 0; i < count; i++)
    put_process(&w, &recordings[i]);
  hk_text_puts(&w.text, "\n]}\n");
  flush(&w);
  hk_text_free(&w.text);
  return w.status;
}
