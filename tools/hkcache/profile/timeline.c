/* The page's timelines, as SVG. What is too narrow to see is added up by pixel, so a picture's size
 * does not grow with the number of launches. */
#include <inttypes.h>
#include <math.h>

#include "../escape.h"
#include "../spell.h"
#include "axis.h"
#include "digest.h"

enum {
  LEFT = 165, /* the threads' names */
  PIXELS = AXIS_PIXELS,
  RIGHT = 30,
  TOP = 20, /* the axis */
  TRACK = 26,
  BAR = 20,
  LETTER = 7,
  LEAST_BOX = 4, /* pixels from which a launch or miss gets a box and a tooltip of its own */
  MAX_BOXES = 1500,
  MAX_TRACKS = 32,
  CLOSE_UP_LAUNCHES = 24,
  TIP_CHARACTERS = 200,
  KEY_CHARACTERS = 64,
  TICK_PIXELS = 125
};

/* The kernels that took longest to launch have colours of their own. Each activity has one too. */
enum { KERNEL_COLOURS = 8, COLOURS = KERNEL_COLOURS + HK_ACTIVITIES };

typedef struct palette {
  const profile_row *kernels[KERNEL_COLOURS];
  size_t count;
} palette;

typedef struct picture {
  const profile *profile;
  FILE *to;
  const palette *palette;
  axis axis;
  size_t boxes;
  bool failed;
  /* Of the track that is being drawn: the share of each pixel that has no box. */
  float shares[COLOURS][PIXELS];
} picture;

static palette make_palette(const profile *p) {
  palette made = {0};
  for (const profile_row *row = p->rows; row < p->rows + p->row_count; row++) {
    size_t at = made.count;
    if (!row->uses.launches)
      continue;
    made.count += made.count < KERNEL_COLOURS;
    for (; at && profile_launch_ns(made.kernels[at - 1]) < profile_launch_ns(row); at--)
      if (at < KERNEL_COLOURS)
        made.kernels[at] = made.kernels[at - 1];
    if (at < KERNEL_COLOURS)
      made.kernels[at] = row;
  }
  return made;
}

static size_t colour_of(const picture *c, const profile_row *row, const hk_span *span) {
  if (row->kind.is_call) {
    bool mostly_waits =
        (span->traits & HK_CALL_DRAINS) && 2 * row->uses.waited_ns > profile_launch_ns(row);
    return KERNEL_COLOURS + (mostly_waits ? HK_WAITING : row->kind.activity);
  }
  for (size_t i = 0; i < c->palette->count && !hk_span_is_graph(row, span); i++)
    if (c->palette->kernels[i] == row)
      return i;
  return KERNEL_COLOURS + HK_LAUNCHING;
}

static const char *class_of(size_t colour) {
  static const char *const kernels[KERNEL_COLOURS] = {"k0", "k1", "k2", "k3",
                                                      "k4", "k5", "k6", "k7"};
  return colour < KERNEL_COLOURS ? kernels[colour]
                                 : hk_activity_name((hk_activity)(colour - KERNEL_COLOURS));
}

static double x_of(const picture *c, uint64_t ns) {
  return axis_x(&c->axis, ns);
}

static void draw_bar(const picture *c, const char *class, uint64_t from_ns, uint64_t to_ns) {
  double x = x_of(c, from_ns), width = x_of(c, to_ns) - x;
  if (width > 0)
    fprintf(c->to, "<rect class=\"paint %s\" x=\"%.1f\" width=\"%.1f\" height=\"%d\"/>", class, x,
            width, BAR);
}

static void draw_clipped(picture *c, const char *text, size_t most) {
  hk_text clipped = {0};
  spell_clipped(text, most, &clipped);
  escape_for_html(c->to, hk_text_string(&clipped));
  c->failed |= clipped.failed;
  hk_text_free(&clipped);
}

static void draw_name(FILE *to, const char *kernel, size_t most, bool *out_failed) {
  hk_text name = {0};
  digest_kernel_name(kernel, most, &name);
  escape_for_html(to, hk_text_string(&name));
  *out_failed |= name.failed;
  hk_text_free(&name);
}

/* False if it is too narrow for a box, and has been added to the pixels' shares. Otherwise the
 * box's tooltip is left open. */
static bool begin_box(picture *c, const profile_row *row, uint64_t from_ns, uint64_t to_ns,
                      size_t colour) {
  double left = x_of(c, from_ns), right = x_of(c, to_ns);
  if (right - left < LEAST_BOX || c->boxes == MAX_BOXES) {
    for (int x = (int)left; x < right && x < PIXELS; x++)
      c->shares[colour][x] += (float)(fmin(right, x + 1) - fmax(left, x));
    return false;
  }
  c->boxes++;
  char *label = digest_label(c->profile, row);
  c->failed |= !label;
  fputs("<g><title>", c->to);
  escape_for_html(c->to, label ? label : "");
  free(label);
  return true;
}

/* The inner svg cuts the name off at the box's edge. */
static void end_box(picture *c, const char *name, uint64_t from_ns, uint64_t to_ns) {
  double x = x_of(c, from_ns), width = x_of(c, to_ns) - x;
  if (width > 4 * LETTER) {
    fprintf(c->to, "<svg x=\"%.1f\" width=\"%.1f\"><text class=\"on\" x=\"3\" y=\"14\">", x,
            width - 2);
    draw_name(c->to, name, (size_t)(width / LETTER), &c->failed);
    fputs("</text></svg>", c->to);
  }
  fprintf(c->to, "<rect class=\"alive\" x=\"%.1f\" width=\"1\" height=\"%d\"/></g>\n",
          x + width - 1, BAR);
}

static void draw_event(picture *c, const profile_row *row, const hk_event_item *event) {
  uint64_t from = event->whole.start_ns, to = from + event->whole.ns;
  if (!begin_box(c, row, from, to, KERNEL_COLOURS + HK_COMPILING))
    return;
  fprintf(c->to, "\n%s, %s, from tier %s; compile %s, load %s\n", hk_event_kind_name(event->kind),
          spell_duration(event->whole.ns).text, hk_tier_name(event->tier),
          spell_duration(event->compile.ns).text, spell_duration(event->load.ns).text);
  draw_clipped(c, event->detail, TIP_CHARACTERS);
  fputs("</title>", c->to);
  draw_bar(c, hk_activity_name(HK_COMPILING), from, to);
  end_box(c, row->kernel, from, to);
}

static void draw_span(picture *c, const profile_row *row, const hk_span *span) {
  uint64_t from = span->start_ns, to = profile_span_end(span);
  size_t colour = colour_of(c, row, span);
  if (!begin_box(c, row, from, to, colour))
    return;
  bool is_graph = hk_span_is_graph(row, span);
  if (is_graph)
    fprintf(c->to, "\nthe first in a graph of %u launches", span->batched);
  if (row->kind.is_call || row->kind.is_foreign)
    fprintf(c->to, "\n%s</title>", spell_duration(span->driver_ns).text);
  else
    fprintf(c->to, "\n%s in hkcache, %s in the driver</title>", spell_duration(span->own_ns).text,
            spell_duration(span->driver_ns).text);
  draw_bar(c, class_of(colour), from, to);
  end_box(c, is_graph ? "graph" : row->kernel, from, to);
}

/* The height of a pixel's colours up to this one. Even very little work is visible. */
static int stacked_height(const picture *c, size_t colour, int x) {
  double below = 0, all = 0;
  for (size_t i = 0; i < COLOURS; i++) {
    all += c->shares[i][x];
    below += i <= colour ? c->shares[i][x] : 0;
  }
  return all > 0 ? (int)lround((4 + fmin(all, 1) * (BAR - 4)) * below / all) : 0;
}

/* Draws an outline for each colour, the highest first, so that the lower ones cover its foot. */
static void draw_shares(picture *c) {
  for (size_t colour = COLOURS; colour--;) {
    int last = 0;
    bool has_begun = false;
    for (int x = 0; x <= PIXELS; x++) {
      int height = x < PIXELS && c->shares[colour][x] > 0 ? stacked_height(c, colour, x) : 0;
      if (height != last && !has_begun)
        fprintf(c->to, "<path class=\"paint %s\" d=\"M0 %d", class_of(colour), BAR);
      if (height != last)
        fprintf(c->to, "H%dV%d", x, BAR - height);
      has_begun |= height != last;
      last = height;
    }
    fputs(has_begun ? "Z\"/>\n" : "", c->to);
  }
  memset(c->shares, 0, sizeof c->shares);
}

static void draw_track(picture *c, const profile_thread *t, size_t place) {
  const hk_recording *r = t->process;
  fprintf(c->to, "<g transform=\"translate(%d %zu)\"><text x=\"-8\" y=\"14\" text-anchor=\"end\">",
          LEFT, TOP + place * TRACK);
  fprintf(c->to, "<title>thread %" PRIu64 " of ", t->name->id);
  escape_for_html(c->to, r->head.program);
  fprintf(c->to, " (%" PRIu64 ")</title>", r->head.pid);
  escape_for_html(c->to, t->name->name);
  fprintf(
      c->to, " %" PRIu64 "</text><rect class=\"alive\" x=\"%.1f\" width=\"%.1f\" height=\"%d\"/>\n",
      t->name->id, x_of(c, r->head.start_ns), x_of(c, r->last_ns) - x_of(c, r->head.start_ns), BAR);
  uint64_t dropped_ns = axis_dropped_from(t);
  if (dropped_ns)
    draw_bar(c, "dropped", dropped_ns, r->last_ns);
  for (size_t i = 0; i < t->span_count; i++)
    draw_span(c, profile_row_of(c->profile, r, t->spans[i].row), &t->spans[i]);
  for (size_t i = 0; i < t->event_count; i++)
    draw_event(c, profile_row_of(c->profile, r, t->events[i]->head.row), t->events[i]);
  draw_shares(c);
  fputs("</g>\n", c->to);
}

/* Ticks are evenly spaced on the page, and give the time since the picture's start. */
static void draw_axis(const picture *c, size_t height) {
  for (int x = 0; x <= PIXELS; x += TICK_PIXELS)
    fprintf(c->to,
            "<path class=\"grid\" d=\"M%d 15V%zu\"/>"
            "<text x=\"%d\" y=\"11\" text-anchor=\"middle\">%s</text>\n",
            LEFT + x, height, LEFT + x,
            x ? spell_duration(axis_time(&c->axis, x) - c->axis.from_ns).text : "0");
}

static void draw_gaps(const picture *c, size_t height) {
  for (const axis_gap *gap = c->axis.gaps; gap < c->axis.gaps + c->axis.gap_count; gap++)
    fprintf(c->to,
            "<rect class=\"skipped\" x=\"%.1f\" y=\"%d\" width=\"%d\" height=\"%zu\">"
            "<title>%s without a call, skipped</title></rect>\n",
            LEFT + x_of(c, gap->from_ns) + 1, TOP - 3, AXIS_GAP_PIXELS - 2, height - TOP,
            spell_duration(gap->to_ns - gap->from_ns).text);
}

static bool draw(const profile *p, FILE *to, const palette *colours, const axis *along,
                 const profile_thread *threads, size_t count) {
  if (along->to_ns <= along->from_ns)
    return true;
  picture c = {.profile = p, .to = to, .palette = colours, .axis = *along};
  size_t height = TOP + count * TRACK;
  fprintf(to, "<svg role=\"img\" aria-label=\"timeline\" viewBox=\"0 0 %d %zu\">\n",
          LEFT + PIXELS + RIGHT, height);
  draw_axis(&c, height);
  for (size_t i = 0; i < count; i++)
    draw_track(&c, &threads[i], i);
  draw_gaps(&c, height);
  fputs("</svg>\n", to);
  return !c.failed;
}

/* At the scale of a whole run, single launches are far narrower than a pixel. */
static bool draw_close_up(const profile *p, FILE *to, const palette *colours,
                          const profile_thread *t) {
  if (t->span_count < (size_t)2 * CLOSE_UP_LAUNCHES)
    return true;
  const hk_span *first = &t->spans[t->span_count / 2];
  fprintf(to, "<h3>Close-up: %d calls of the busiest thread, %s into the run</h3>\n",
          CLOSE_UP_LAUNCHES, spell_duration(first->start_ns - p->start_ns).text);
  const axis along = axis_make(first->start_ns, profile_span_end(&first[CLOSE_UP_LAUNCHES - 1]));
  return draw(p, to, colours, &along, t, 1);
}

static int by_activity(const void *left, const void *right) {
  const profile_thread *a = left, *b = right;
  return PROFILE_ORDER(b->span_count + b->event_count, a->span_count + a->event_count);
}

static int by_identity(const void *left, const void *right) {
  const profile_thread *a = left, *b = right;
  int order = PROFILE_ORDER(a->process, b->process);
  return order ? order : PROFILE_ORDER(a->name->id, b->name->id);
}

static bool print_key(const profile *p, FILE *to, const palette *colours) {
  bool failed = false;
  fputs("<h2>Timeline</h2>\n<p>", to);
  for (size_t i = 0; i < colours->count; i++) {
    fprintf(to, "<span class=\"key %s\">", class_of(i));
    draw_name(to, colours->kernels[i]->kernel, KEY_CHARACTERS, &failed);
    fputs("</span> ", to);
  }
  fputs("</p>\n<p>", to);
  for (hk_activity i = 0; i < HK_ACTIVITIES; i++)
    fprintf(to, "<span class=\"key %s\">%s</span> ", hk_activity_name(i),
            i == HK_LAUNCHING ? "other kernels, and graphs" : digest_part_words(i));
  if (p->totals.uses.dropped_spans)
    fputs("<span class=\"key dropped\">launches not kept</span>", to);
  fputs("</p>\n<p class=\"faint\">Point at a box for its details. Where calls are too short for "
        "boxes, the height is their share of the time. A dashed bar stands for a long time without "
        "any call. A trace can be zoomed.</p>\n",
        to);
  return !failed;
}

bool report_timelines(const profile *p, FILE *to) {
  if (!p->thread_count)
    return true;
  profile_thread *threads = calloc(p->thread_count, sizeof *threads);
  if (!threads)
    return false;
  for (size_t i = 0; i < p->thread_count; i++)
    threads[i] = p->threads[i];
  PROFILE_SORT(threads, p->thread_count, by_activity);
  profile_thread busiest = threads[0];
  size_t shown = p->thread_count < MAX_TRACKS ? p->thread_count : MAX_TRACKS;
  PROFILE_SORT(threads, shown, by_identity);
  const palette colours = make_palette(p);
  axis along = axis_make(p->start_ns, p->end_ns);
  bool drawn = print_key(p, to, &colours) && axis_skip_gaps(&along, threads, shown) &&
               draw(p, to, &colours, &along, threads, shown);
  if (shown < p->thread_count)
    fprintf(to, "<p class=\"faint\">And %zu threads that did less; --trace has all.</p>\n",
            p->thread_count - shown);
  free(threads);
  return drawn && draw_close_up(p, to, &colours, &busiest);
}
