#include "trace.h"

#define STEPS_BETWEEN_PROGRESS 8192

void hk_bench_trace_begin_run(hk_bench_trace *trace, int run) {
  trace->run = run;
  trace->depth = trace->latest = 0;
  trace->latest_is_call = trace->is_inside = false;
  trace->excluded_stack = 0;
}

/* A call that is already under way stands for its recursive copies, which keeps the sites few. */
static uint32_t alias_of(hk_bench_trace *trace, uint32_t call) {
  hk_bench_site *site = &trace->sites[call];
  for (uint32_t outer = site->caller; outer && !site->alias; outer = trace->sites[outer].caller)
    if (trace->sites[outer].address == site->address)
      site->alias = outer;
  if (!site->alias)
    site->alias = call;
  return site->alias;
}

static uint32_t find_site(hk_bench_trace *trace, uintptr_t address, bool is_entry) {
  uint32_t caller = trace->depth ? alias_of(trace, trace->calls[trace->depth - 1].site) : 0;
  uint64_t hash = (address + ((uint64_t)caller << 32)) * UINT64_C(0x9e3779b97f4a7c15);
  uint32_t *bucket = &trace->buckets[hash >> 48];
  for (uint32_t i = *bucket; i; i = trace->sites[i].next)
    if (trace->sites[i].address == address && trace->sites[i].caller == caller)
      return i;
  if (trace->site_count == HK_MAX_SITES - 1) {
    trace->overflowed = true;
    return 0;
  }
  trace->sites[++trace->site_count] = (hk_bench_site){.address = address,
                                                      .caller = caller,
                                                      .from = trace->latest,
                                                      .next = *bucket,
                                                      .is_entry = is_entry};
  return *bucket = trace->site_count;
}

static bool is_excluded(hk_bench_trace *trace, uintptr_t address, uintptr_t stack) {
  if (stack <= trace->excluded_stack)
    return true;
  trace->excluded_stack = 0;
  for (size_t i = 0; i < trace->excluded_count; i++)
    if (address - trace->excluded[i].start < trace->excluded[i].size) {
      /* Until the call returns, so that whatever the object calls or jumps to is excluded too. */
      trace->excluded_stack = trace->depth ? trace->calls[trace->depth - 1].stack : stack;
      return true;
    }
  return false;
}

static void pass_marker(hk_bench_trace *trace, uint64_t visits) {
  uint64_t step = trace->steps[trace->run], gap = step - trace->marked;
  if (trace->is_inside && (!trace->least || gap < trace->least))
    trace->least = gap;
  if (trace->is_inside && gap > trace->most)
    trace->most = gap;
  trace->marked = step;
  trace->is_inside = visits <= trace->iterations;
}

static void add(const hk_bench_trace *trace, hk_bench_tally *tally, uint64_t amount) {
  tally->runs[trace->run] += amount;
  tally->inside += trace->is_inside ? amount : 0;
}

void hk_bench_trace_step(hk_bench_trace *trace, uintptr_t address, uintptr_t stack, bool is_call) {
  if (++trace->seen % STEPS_BETWEEN_PROGRESS == 0)
    hk_bench_progress_show(&trace->progress, trace->run, trace->seen);

  bool is_entry = trace->latest_is_call;
  trace->latest_is_call = false;
  trace->overflowed |= is_entry && trace->depth == HK_MAX_CALLS;
  if (trace->overflowed)
    return;
  if (is_entry) {
    trace->calls[trace->depth].stack = stack;
    trace->calls[trace->depth++].site = trace->latest;
  }
  while (trace->depth && stack > trace->calls[trace->depth - 1].stack)
    trace->latest = trace->calls[--trace->depth].site;
  if (is_excluded(trace, address, stack))
    return;

  trace->latest = find_site(trace, address, is_entry);
  trace->latest_is_call = is_call;
  hk_bench_site *site = &trace->sites[trace->latest];
  uint64_t step = ++trace->steps[trace->run], visits = site->steps.runs[trace->run] + 1;
  if (trace->run == HK_PROBE) {
    site->first_visit = visits == 1 ? step : site->first_visit;
    site->last_visit = step;
  } else if (trace->latest == trace->marker && trace->run != HK_SHORT_3) {
    pass_marker(trace, visits);
  }
  add(trace, &site->steps, 1);
}

void hk_bench_trace_bytes(hk_bench_trace *trace, uint64_t bytes) {
  if (!trace->excluded_stack)
    add(trace, &trace->sites[trace->latest].bytes, bytes);
}
