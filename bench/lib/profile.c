#include "internal.h"

#include <stdlib.h>

/* A program may count without ever recording, so only the latest such profiles are kept. */
#define MAX_UNRECORDED 1024

static bool find_object(hk_bench_profile *profile, uintptr_t address, uint32_t *out) {
  for (*out = 0; *out < profile->object_count; ++*out)
    if (address - profile->objects[*out].code.start < profile->objects[*out].code.size)
      return true;
  hk_bench_object *objects = reallocarray(profile->objects, *out + 1, sizeof *objects);
  if (!objects)
    return false;
  profile->objects = objects;
  return hk_bench_object_find(address, &objects[profile->object_count++]);
}

/* Marks each site that has a cost or leads to one, and returns their number. */
static size_t mark_needed(const hk_bench_trace *trace, uint32_t *marks) {
  size_t count = 0;
  for (uint32_t i = trace->site_count; i > 0; i--) {
    const hk_bench_site *site = &trace->sites[i];
    marks[i] |= hk_bench_counted(trace, &site->steps) || hk_bench_counted(trace, &site->bytes);
    if (marks[i] && site->caller)
      marks[site->from] = 1;
    count += marks[i];
  }
  return count;
}

/* Each mark becomes the position of its site's cost. */
static bool add_costs(hk_bench_profile *profile, const hk_bench_trace *trace, uint32_t *marks) {
  for (uint32_t i = 1; i <= trace->site_count; i++) {
    if (!marks[i])
      continue;
    const hk_bench_site *site = &trace->sites[i];
    marks[i] = (uint32_t)profile->cost_count++;
    hk_bench_cost *cost = &profile->costs[marks[i]];
    *cost = (hk_bench_cost){.address = site->address,
                            .from = marks[site->from],
                            .is_entry = site->is_entry,
                            .is_outermost = !site->caller,
                            .steps = hk_bench_counted(trace, &site->steps),
                            .bytes = hk_bench_counted(trace, &site->bytes)};
    if (!find_object(profile, site->address, &cost->object))
      return false;
  }
  return true;
}

hk_bench_profile *hk_bench_profile_make(const hk_bench_trace *trace) {
  hk_bench_profile *profile = calloc(1, sizeof *profile);
  uint32_t *marks = calloc((size_t)trace->site_count + 1, sizeof *marks);
  if (profile && marks) {
    profile->figures = hk_bench_estimate(trace);
    profile->iterations = trace->iterations;
    profile->has_sites = trace->site_count > 0;
    profile->costs = calloc(mark_needed(trace, marks) + 1, sizeof *profile->costs);
  }
  if (!profile || !profile->costs || !add_costs(profile, trace, marks)) {
    hk_bench_profile_free(profile);
    profile = NULL;
  }
  free(marks);
  return profile;
}

void hk_bench_profile_free(hk_bench_profile *profile) {
  if (!profile)
    return;
  for (size_t i = 0; i < profile->object_count; i++)
    hk_bench_object_free(&profile->objects[i]);
  hk_bench_profile_free(profile->empty);
  json_decref(profile->excluded);
  free(profile->objects);
  free(profile->costs);
  free(profile->name);
  free(profile);
}

void hk_bench_profiles_add(hk_bench_profiles *profiles, hk_bench_profile *profile) {
  pthread_mutex_lock(&profiles->lock);
  hk_bench_profile **link = &profiles->first, **oldest = NULL;
  size_t unrecorded = 0;
  for (; *link; link = &(*link)->next)
    if (!(*link)->name && unrecorded++ == 0)
      oldest = link;
  *link = profile;
  if (unrecorded >= MAX_UNRECORDED) {
    hk_bench_profile *dropped = *oldest;
    *oldest = dropped->next;
    hk_bench_profile_free(dropped);
  }
  pthread_mutex_unlock(&profiles->lock);
}

hk_bench_profile *hk_bench_profiles_find(hk_bench_profiles *profiles, double instructions) {
  pthread_mutex_lock(&profiles->lock);
  hk_bench_profile *profile = profiles->first;
  while (profile && (profile->name || profile->figures.instructions != instructions))
    profile = profile->next;
  pthread_mutex_unlock(&profiles->lock);
  return profile;
}
