/* The hit paths of the C interface. */
#include "loops.h"

#include <stdalign.h>
#include <string.h>

#include <hkcache/batch.h>

#include "steps.h"

#define PAGE_BYTES 4096

HK_KERNEL(empty_0, "void empty_0(void) {}");
HK_KERNEL(empty_4, "void empty_4(int n, float a, const float *x, float *y) {}", (int, n),
          (float, a), (const float *, x), (float *, y));

/* ---- The table ---- */

ALWAYS_INLINE uintptr_t lookup_step(const bench_key *key, size_t i, bool work) {
  (void)i;
  return mismatch(
      work ? (uintptr_t)hk_cached_lookup(key->def, key->target, key->options) : anything(), key);
}
DEFINE_PATH(bench_lookup, lookup_step, NULL);

/* ---- Call sites ---- */

ALWAYS_INLINE uintptr_t site_step(const bench_key *key, size_t i, bool work) {
  (void)i;
  bench_key held = at_hand(key);
  return mismatch(work ? (uintptr_t)empty_0_lookup(held.target, held.options).handle : anything(),
                  key);
}
DEFINE_PATH(bench_site, site_step, empty_0_def);

ALWAYS_INLINE uintptr_t launch_0_step(const bench_key *key, size_t i, bool work) {
  (void)i;
  bench_key held = at_hand(key);
  if (!work)
    return any_status();
  return empty_0_launch(empty_0_lookup(held.target, held.options), NULL);
}
DEFINE_PATH(bench_launch_0, launch_0_step, empty_0_def);

ALWAYS_INLINE uintptr_t launch_4_step(const bench_key *key, size_t i, bool work) {
  static const hk_launch_config config = {.dims = 1, .grid = {4}, .block = {256}};
  static float x[1], y[1];
  bench_key held = at_hand(key);
  if (!work)
    return any_status();
  return empty_4_launch(empty_4_lookup(held.target, held.options), &config, (int)i, 2.0F, x, y);
}
DEFINE_PATH(bench_launch_4, launch_4_step, empty_4_def);

/* ---- Casts ---- */

static const char eight_text[] =
    "void eight(int a, int b, long c, float d, double e, const float *f, float *g, char h) {}";
HK_SIGNATURE(eight, (int, a), (int, b), (long, c), (float, d), (double, e), (const float *, f),
             (float *, g), (char, h));

static hk_def *inferred_def(void) {
  static hk_def *def;
  const hk_source source = {.struct_size = sizeof source, .text = eight_text};
  if (!def)
    (void)hk_def_create(&source, &(hk_entry){"eight", NULL, HK_PARAMS_INFERRED, NULL}, 1, &def);
  return def;
}

ALWAYS_INLINE uintptr_t cast_step(const bench_key *key, size_t i, bool work) {
  (void)i;
  return mismatch(work ? (uintptr_t)eight_cast(key->handle).handle : anything(), key);
}
DEFINE_PATH(bench_cast, cast_step, inferred_def);

/* ---- Batches ---- */

static hk_launch_config recording = {.dims = 1, .grid = {4}, .block = {256}};

ALWAYS_INLINE uintptr_t record_4_step(const bench_key *key, size_t i, bool work) {
  static float x[1], y[1];
  bench_key held = at_hand(key);
  if (!work)
    return any_status();
  return empty_4_launch(empty_4_lookup(held.target, held.options), &recording, (int)i, 2.0F, x, y);
}
DEFINE_PATH(bench_record_4, record_4_step, empty_4_def);

/* A first step of full length leaves the batch as it is in the steady state. */
bool bench_record_prepare(const bench_keys *keys, size_t iterations) {
  bool failed = hk_batch_create(keys->targets[0], &recording.batch) != HK_OK;
  for (size_t i = 0; i < iterations && !failed; i++)
    failed = record_4_step(keys->items, i, true) != 0;
  return !failed && hk_batch_submit(recording.batch, NULL) == HK_OK;
}

/* ---- Options compared by value ---- */

/* Each copy starts a page, as the count of a string function depends on its arguments' offsets. */
typedef struct flag_copy {
  alignas(PAGE_BYTES) char text[BENCH_FLAG_COUNT][16];
  const char *flags[BENCH_FLAG_COUNT];
} flag_copy;

static flag_copy copies[BENCH_FLAG_COPIES];

__attribute__((constructor)) static void fill_copies(void) {
  for (flag_copy *copy = copies; copy < copies + BENCH_FLAG_COPIES; copy++)
    for (size_t i = 0; i < BENCH_FLAG_COUNT; i++)
      copy->flags[i] = memcpy(copy->text[i], bench_flags[i], strlen(bench_flags[i]) + 1);
}

ALWAYS_INLINE uintptr_t intern_step(const bench_key *key, const char *const *flags, bool work) {
  HK_BENCH_HIDE(flags);
  if (!work)
    return mismatch(anything(), key);
  hk_target *target = hk_target_current();
  const hk_options *options;
  if (hk_options_intern(flags, BENCH_FLAG_COUNT, &options) != HK_OK)
    return 1;
  return mismatch((uintptr_t)hk_cached_lookup(key->def, target, options), key);
}

ALWAYS_INLINE uintptr_t intern_same_step(const bench_key *key, size_t i, bool work) {
  (void)i;
  return intern_step(key, copies[0].flags, work);
}

ALWAYS_INLINE uintptr_t intern_new_step(const bench_key *key, size_t i, bool work) {
  return intern_step(key, copies[i % BENCH_FLAG_COPIES].flags, work);
}

/* Each key has another list, whose number is written into the last flag. */
ALWAYS_INLINE uintptr_t intern_other_step(const bench_key *key, size_t i, bool work) {
  flag_copy *copy = &copies[i % BENCH_FLAG_COPIES];
  copy->text[BENCH_FLAG_COUNT - 1][9] = (char)('0' + i % BENCH_OTHER_LISTS);
  return intern_step(key, copy->flags, work);
}

#define DEFINE_PATH_ON_CURRENT_TARGET(name, step)                                                  \
  static void name##_loop(void *user, size_t iterations) {                                         \
    bench_run *run = user;                                                                         \
    hk_target *previous = hk_target_set_current(run->keys->targets[0]);                            \
    repeat(step, true, run, iterations);                                                           \
    hk_target_set_current(previous);                                                               \
  }                                                                                                \
  static void name##_empty(void *run, size_t iterations) {                                         \
    repeat(step, false, run, iterations);                                                          \
  }                                                                                                \
  const bench_path name = {name##_loop, name##_empty, NULL}

DEFINE_PATH_ON_CURRENT_TARGET(bench_intern_same, intern_same_step);
DEFINE_PATH_ON_CURRENT_TARGET(bench_intern_new, intern_new_step);
DEFINE_PATH_ON_CURRENT_TARGET(bench_intern_other, intern_other_step);
