/* Turns the runs of a loop into figures for one iteration.
 *
 * Two runs need not do equal work, because a loop may keep state. So subtracting one run's total
 * from another's could take away work that only the first did, and nothing is subtracted from the
 * loop itself: a site that ran within the windows of the long runs counts as often as it ran there.
 *
 * Any other site is set-up, or work that fell just outside the windows. It counts what the long
 * runs add to its own cheapest short run, and never less than 0. That leaves out fixed costs, and
 * keeps work that grows with the iterations, such as a flush after the loop. A loop that has no
 * marker, as when it is unrolled, has only such sites. */
#include "internal.h"

#define MAX_PROBE_LENGTH 12

size_t hk_bench_run_length(int run, size_t iterations) {
  if (run == HK_PROBE && iterations >= MAX_PROBE_LENGTH)
    return MAX_PROBE_LENGTH;
  return run == HK_PROBE || run == HK_LONG_1 || run == HK_LONG_2 ? iterations + 1 : 1;
}

/* ---- The marker ---- */

/* Whether the site ran so many times an iteration in each run before `end`. */
static bool is_regular(const hk_bench_trace *trace, const hk_bench_site *site, uint64_t times,
                       int end) {
  for (int run = 0; run < end; run++)
    if (site->steps.runs[run] != times * hk_bench_run_length(run, trace->iterations))
      return false;
  return true;
}

/* Of several loops with the right length, the longest is taken, and of its sites the first. */
void hk_bench_choose_marker(hk_bench_trace *trace) {
  const hk_bench_site *longest = NULL, *end = trace->sites + trace->site_count + 1;
  for (const hk_bench_site *site = trace->sites + 1; site < end; site++)
    if (is_regular(trace, site, 1, HK_LONG_1) &&
        (!longest ||
         site->last_visit - site->first_visit > longest->last_visit - longest->first_visit))
      longest = site;
  for (const hk_bench_site *site = trace->sites + 1; longest && !trace->marker; site++)
    if (is_regular(trace, site, 1, HK_LONG_1) && site->last_visit > longest->first_visit)
      trace->marker = (uint32_t)(site - trace->sites);
}

/* The windows are wrong if the marker did not stay regular, or if they hold only a part of a
 * regular site's work, as when an outer loop repeats the marker's loop without the marker. */
void hk_bench_check_marker(hk_bench_trace *trace) {
  bool is_right = is_regular(trace, &trace->sites[trace->marker], 1, HK_RUN_COUNT);
  for (uint32_t i = 1; is_right && i <= trace->site_count; i++) {
    const hk_bench_site *site = &trace->sites[i];
    uint64_t times = site->steps.runs[HK_SHORT_1];
    is_right = !site->steps.inside || !is_regular(trace, site, times, HK_RUN_COUNT) ||
               site->steps.inside == 2 * times * trace->iterations;
  }
  if (!is_right)
    trace->marker = 0;
}

/* ---- Figures ---- */

static uint64_t least_of(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static uint64_t added_by(const uint64_t runs[HK_RUN_COUNT], int run) {
  uint64_t fixed = least_of(least_of(runs[HK_SHORT_1], runs[HK_SHORT_2]), runs[HK_SHORT_3]);
  return runs[run] - least_of(fixed, runs[run]);
}

static uint64_t added(const uint64_t runs[HK_RUN_COUNT]) {
  return added_by(runs, HK_LONG_1) + added_by(runs, HK_LONG_2);
}

uint64_t hk_bench_counted(const hk_bench_trace *trace, const hk_bench_tally *tally) {
  return trace->marker && tally->inside ? tally->inside : added(tally->runs);
}

double hk_bench_mean(uint64_t counted, size_t iterations) {
  return (double)counted / 2 / (double)iterations;
}

/* What a run has outside its window is taken as the extra work of one iteration. */
static uint64_t dearest_iteration(const hk_bench_trace *trace) {
  uint64_t most = trace->most;
  for (int run = HK_LONG_1; run <= HK_LONG_2; run++) {
    uint64_t outside = 0;
    for (uint32_t i = 1; i <= trace->site_count; i++)
      outside += trace->sites[i].steps.inside ? 0 : added_by(trace->sites[i].steps.runs, run);
    if (trace->least + outside > most)
      most = trace->least + outside;
  }
  return most;
}

hk_bench_figures hk_bench_estimate(const hk_bench_trace *trace) {
  hk_bench_figures figures = {sizeof figures, hk_bench_mean(added(trace->steps), trace->iterations),
                              HK_BENCH_UNKNOWN, HK_BENCH_UNKNOWN, HK_BENCH_UNKNOWN};
  if (trace->site_count == 0)
    return figures;
  uint64_t steps = 0, bytes = 0;
  for (uint32_t i = 1; i <= trace->site_count; i++) {
    steps += hk_bench_counted(trace, &trace->sites[i].steps);
    bytes += hk_bench_counted(trace, &trace->sites[i].bytes);
  }
  figures.instructions = hk_bench_mean(steps, trace->iterations);
  figures.rep_bytes = hk_bench_mean(bytes, trace->iterations);
  if (trace->marker) {
    figures.least = (double)trace->least;
    figures.most = (double)dearest_iteration(trace);
  }
  return figures;
}
