/* The page's histograms of the time a launch takes, as SVG. All share one logarithmic axis. */
#include <math.h>

#include "../escape.h"
#include "../spell.h"
#include "digest.h"

enum {
  LEFT = 56,
  PIXELS = 300,
  RIGHT = 20,
  STRIP = 32,
  BAR = 26,
  AXIS = 18,
  BIN = HK_OCTAVE / 4, /* buckets in a bar */
  MAX_FIGURES = 24
};

/* Powers of ten of nanoseconds. */
typedef struct scale {
  int low, high;
} scale;

typedef struct strip {
  const char *name, *class;
  const hk_histogram *times;
} strip;

static size_t strips_of(const profile_row *row, strip out[4]) {
  out[0] = (strip){"host", "host", &row->times->total};
  if (row->kind.is_foreign)
    return 1;
  out[1] = (strip){"hkcache", "own", &row->times->own};
  out[2] = (strip){"driver", "driver", &row->times->driver};
  out[3] = (strip){"device", "device", row->device};
  return row->device ? 4 : 3;
}

static double decades(uint64_t ns) {
  return ns ? log10((double)ns) : 0;
}

static void widen(scale *s, const profile_row *row) {
  strip strips[4];
  for (size_t i = 0, count = strips_of(row, strips); i < count; i++) {
    for (size_t j = 0; j < HK_BUCKETS; j++) {
      if (!strips[i].times->buckets[j])
        continue;
      s->low = (int)fmin(s->low, floor(decades(hk_bucket_start(j))));
      s->high = (int)fmax(s->high, floor(decades(hk_bucket_start(j + 1))) + 1);
    }
  }
}

static double x_of(scale s, uint64_t ns) {
  return LEFT + fmax(decades(ns) - s.low, 0) / (s.high - s.low) * PIXELS;
}

static void draw_strip(FILE *to, scale s, const strip *from, size_t base) {
  uint64_t bins[HK_BUCKETS / BIN] = {0}, most = 1;
  for (size_t i = 0; i < HK_BUCKETS; i++) {
    bins[i / BIN] += from->times->buckets[i];
    most = bins[i / BIN] > most ? bins[i / BIN] : most;
  }
  uint64_t median = hk_histogram_percentile(from->times, 0.5);
  uint64_t p99 = hk_histogram_percentile(from->times, 0.99);
  fprintf(to, "<g><title>median %s, p99 %s</title><text y=\"%zu\">%s</text>",
          spell_duration(median).text, spell_duration(p99).text, base - 4, from->name);
  fprintf(to, "<path class=\"grid\" d=\"M%d %zuh%d\"/><path class=\"paint %s\" d=\"", LEFT, base,
          PIXELS, from->class);
  for (size_t i = 0; i < HK_LENGTH(bins); i++)
    if (bins[i]) /* a single slow launch must show too */
      fprintf(to, "M%.1f %zuv-%.1fH%.1fV%zuZ", x_of(s, hk_bucket_start(i * BIN)), base,
              fmax(2, (double)bins[i] / (double)most * BAR),
              x_of(s, hk_bucket_start((i + 1) * BIN)), base);
  fprintf(to, "\"/><path class=\"mark\" d=\"M%.1f %zuv4M%.1f %zuv4\"/></g>\n", x_of(s, median),
          base, x_of(s, p99), base);
}

static void draw_axis(FILE *to, scale s, size_t base) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  for (int power = s.low; power <= s.high; power++) {
    double x = LEFT + (double)(power - s.low) / (s.high - s.low) * PIXELS;
    fprintf(to, "<path class=\"grid\" d=\"M%.1f 4V%zu\"/>", x, base);
    if (power / 3 < (int)HK_LENGTH(units) && (s.high - s.low <= 6 || power % 3 == 0))
      fprintf(to, "<text x=\"%.1f\" y=\"%zu\" text-anchor=\"middle\">%.0f %s</text>\n", x,
              base + AXIS - 2, pow(10, power % 3), units[power / 3]);
  }
}

static bool draw_figure(const profile *p, FILE *to, scale s, const profile_row *row) {
  char *label = digest_label(p, row);
  if (!label)
    return false;
  fputs("<figure><figcaption>", to);
  escape_for_html(to, label);
  free(label);
  strip strips[4];
  size_t count = strips_of(row, strips);
  fprintf(to,
          " <span class=\"faint\">%s</span></figcaption>\n"
          "<svg role=\"img\" aria-label=\"histogram\" viewBox=\"0 0 %d %zu\">\n",
          spell_count(row->uses.launches, "launch", "launches").text, LEFT + PIXELS + RIGHT,
          count * STRIP + AXIS);
  draw_axis(to, s, count * STRIP);
  for (size_t i = 0; i < count; i++)
    draw_strip(to, s, &strips[i], (i + 1) * STRIP);
  fputs("</svg></figure>\n", to);
  return true;
}

static int by_launch_time(const void *left, const void *right) {
  const profile_row *const *a = left, *const *b = right;
  return PROFILE_ORDER(profile_launch_ns(*b), profile_launch_ns(*a));
}

static bool draw_figures(const profile *p, FILE *to, const profile_row **rows, size_t count) {
  size_t shown = count < MAX_FIGURES ? count : MAX_FIGURES;
  scale s = {2, 3};
  for (size_t i = 0; i < shown; i++)
    widen(&s, rows[i]);
  fputs(
      "<h2>Latency histograms</h2>\n<p class=\"faint\">The time of one launch. The two ticks under "
      "a histogram are its median and 99th percentile.</p>\n<div class=\"figures\">\n",
      to);
  for (size_t i = 0; i < shown; i++)
    if (!draw_figure(p, to, s, rows[i]))
      return false;
  fputs("</div>\n", to);
  if (shown < count)
    fprintf(to, "<p class=\"faint\">And %zu more that took less time.</p>\n", count - shown);
  return true;
}

bool report_histograms(const profile *p, FILE *to) {
  const profile_row **rows = calloc(p->row_count + 1, sizeof *rows);
  if (!rows)
    return false;
  size_t count = 0;
  for (size_t i = 0; i < p->row_count; i++)
    if (p->rows[i].times)
      rows[count++] = &p->rows[i];
  PROFILE_SORT(rows, count, by_launch_time);
  bool drawn = !count || draw_figures(p, to, rows, count);
  free(rows);
  return drawn;
}
