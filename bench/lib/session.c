/* Drives the runs of one loop: one that is not counted, and then those that trace.h lists. */
#include "internal.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

enum { BEFORE_WARM_UP = -2, WARM_UP = -1 };

/* One mapping, which leaves the heap as the loop expects it, and which ptrace's tracer shares. */
struct hk_bench_session {
  const hk_bench *bench;
  size_t mapped;
  int run;
  bool is_counting;
  hk_bench_status status;
  hk_bench_trace trace;
  alignas(64) char state[]; /* the counter's */
};

static _Thread_local bool has_session;

hk_bench_status hk_bench_begin(const hk_bench *bench, size_t iterations, hk_bench_session **out) {
  if (out)
    *out = NULL;
  if (!bench || !out)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID, "hk_bench_begin: bench and out must not be NULL");
  if (iterations == 0 || iterations > SIZE_MAX / 2)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "cannot count %zu iterations; pass 1 to SIZE_MAX / 2", iterations);
  if (has_session)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "this thread is counting already; count one loop at a time");
  size_t size = sizeof(hk_bench_session) + bench->method->state_size;
  hk_bench_session *session =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (session == MAP_FAILED)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_NO_MEMORY, "cannot reserve %zu MiB for a count: %s",
                         size >> 20, strerror(errno));
  session->bench = bench;
  session->trace.iterations = iterations;
  session->mapped = size;
  session->run = BEFORE_WARM_UP;
  hk_bench_progress_begin(&session->trace.progress);
  has_session = true;
  *out = session;
  return HK_BENCH_OK;
}

static void stop_run(hk_bench_session *session) {
  if (session->is_counting)
    session->status = session->bench->method->stop(session->state, &session->trace);
  session->is_counting = false;
}

/* From the counter's start to its stop, this takes the same path in every run. */
size_t hk_bench_advance(hk_bench_session *session) {
  if (!session)
    return 0;
  stop_run(session);
  if (session->status != HK_BENCH_OK || session->run == HK_RUN_COUNT ||
      ++session->run == HK_RUN_COUNT)
    return 0;
  if (session->run == WARM_UP)
    return hk_bench_run_length(HK_LONG_1, session->trace.iterations);

  /* Only now, as the first run may have loaded a driver. */
  session->status = hk_bench_objects_exclude(session->bench->excluded, &session->trace);
  if (session->status != HK_BENCH_OK)
    return 0;
  if (session->run == HK_LONG_1)
    hk_bench_choose_marker(&session->trace);
  volatile size_t length = hk_bench_run_length(session->run, session->trace.iterations);
  hk_bench_trace_begin_run(&session->trace, session->run);
  session->status = session->bench->method->start(session->state, &session->trace);
  session->is_counting = session->status == HK_BENCH_OK;
  return session->is_counting ? length : 0;
}

static hk_bench_status make_profile(hk_bench_session *session, hk_bench_profile **out) {
  if (session->status != HK_BENCH_OK)
    return session->status;
  if (session->run != HK_RUN_COUNT)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "the loop was left before its count was complete; "
                                               "go on until hk_bench_advance returns 0");
  if (session->trace.overflowed)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "the loop reaches over a million instructions by distinct calls, or nests "
                         "as many calls; count a part of it, or exclude a shared object");
  hk_bench_check_marker(&session->trace);
  hk_bench_profile *profile = hk_bench_profile_make(&session->trace);
  if (profile)
    profile->excluded = json_deep_copy(session->bench->excluded);
  if (!profile || !profile->excluded) {
    hk_bench_profile_free(profile);
    return HK_BENCH_NO_MEMORY();
  }
  *out = profile;
  return HK_BENCH_OK;
}

static hk_bench_status finish(hk_bench_session *session, hk_bench_profile **out) {
  stop_run(session);
  hk_bench_progress_end(&session->trace.progress);
  hk_bench_status status = make_profile(session, out);
  if (session->bench->method->release)
    session->bench->method->release(session->state);
  munmap(session, session->mapped);
  has_session = false;
  return status;
}

hk_bench_status hk_bench_profile_loop(const hk_bench *bench, hk_bench_loop_fn *loop, void *user,
                                      size_t iterations, hk_bench_profile **out) {
  hk_bench_session *session = NULL;
  hk_bench_status status = hk_bench_begin(bench, iterations, &session);
  if (status != HK_BENCH_OK)
    return status;
  /* Through a pointer, so that the compiler makes one call of the loop serve all runs. */
  size_t (*volatile advance)(hk_bench_session *) = hk_bench_advance;
  for (size_t length; (length = advance(session)) != 0;)
    loop(user, length);
  status = finish(session, out);
  if (status == HK_BENCH_OK)
    (*out)->has_own_loop = true;
  return status;
}

static hk_bench_status check_counted(const hk_bench_profile *profile) {
  if (profile->figures.instructions > 0)
    return HK_BENCH_OK;
  return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                       "more iterations took no more instructions; make the loop run as often as "
                       "it is told, and pass its results to HK_BENCH_KEEP%s",
                       json_array_size(profile->excluded) ? ", and do not exclude its object" : "");
}

hk_bench_status hk_bench_end(hk_bench_session *session, hk_bench_figures *out) {
  if (!session)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID, "hk_bench_end: session must not be NULL");
  const hk_bench *bench = session->bench;
  hk_bench_profile *profile = NULL;
  hk_bench_status status = finish(session, &profile);
  if (status != HK_BENCH_OK)
    return status;
  status = out && out->struct_size >= sizeof *out
               ? check_counted(profile)
               : HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                               "hk_bench_end: pass figures, with struct_size set to their sizeof");
  if (status != HK_BENCH_OK) {
    hk_bench_profile_free(profile);
    return status;
  }
  profile->figures.struct_size = out->struct_size;
  *out = profile->figures;
  hk_bench_profiles_add(bench->profiles, profile);
  return HK_BENCH_OK;
}

static double less(double figure, double overhead) {
  if (figure == HK_BENCH_UNKNOWN)
    return figure;
  return figure > overhead ? figure - overhead : 0;
}

static hk_bench_status subtract_empty(hk_bench_profile *profile) {
  hk_bench_figures *figures = &profile->figures;
  const hk_bench_figures *empty = &profile->empty->figures;
  if (figures->instructions < empty->instructions)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "the loop takes fewer instructions than the empty loop; write the two "
                         "alike, and advance both with hk_bench_next");
  figures->instructions -= empty->instructions;
  figures->rep_bytes = less(figures->rep_bytes, empty->rep_bytes);
  figures->least = less(figures->least, empty->instructions);
  figures->most = less(figures->most, empty->instructions);
  return HK_BENCH_OK;
}

hk_bench_status hk_bench_count(const hk_bench *bench, hk_bench_loop_fn *loop,
                               hk_bench_loop_fn *empty, void *user, size_t iterations,
                               double *out) {
  if (out)
    *out = 0;
  if (!bench || !loop || !out)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_count: bench, loop and out must not be NULL");
  hk_bench_profile *profile = NULL;
  hk_bench_status status = hk_bench_profile_loop(bench, loop, user, iterations, &profile);
  if (status == HK_BENCH_OK)
    status = check_counted(profile);
  if (status == HK_BENCH_OK && empty)
    status = hk_bench_profile_loop(bench, empty, user, iterations, &profile->empty);
  if (status == HK_BENCH_OK && empty)
    status = subtract_empty(profile);
  if (status != HK_BENCH_OK) {
    hk_bench_profile_free(profile);
    return status;
  }
  *out = profile->figures.instructions;
  hk_bench_profiles_add(bench->profiles, profile);
  return HK_BENCH_OK;
}
