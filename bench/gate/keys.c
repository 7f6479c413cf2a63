#include "keys.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPTIONS 100

const char *const bench_flags[BENCH_FLAG_COUNT] = {"-DTILE=128", "-DUNROLL=4", "-DSTAGES=3",
                                                   "-DKIND=100"};

/* Reports the value bound to it and the options that it was compiled with. */
static const char source_text[] = "#include <stdint.h>\n"
                                  "#ifndef KIND\n"
                                  "#define KIND 0\n"
                                  "#endif\n"
                                  "void identify(uint64_t id, uint64_t *out) {\n"
                                  "  out[0] = id;\n"
                                  "  out[1] = KIND;\n"
                                  "}\n";

static bool fail(const char *message) {
  fprintf(stderr, "cannot make the keys: %s\n", message);
  return false;
}

static bool succeeded(hk_status status) {
  return status == HK_OK || fail(hk_last_error());
}

static bool define_kernel(const bench_shape *shape, hk_def **out) {
  if (shape->typed) {
    *out = shape->typed();
    if (!*out)
      return fail(hk_last_error());
    hk_def_retain(*out);
    return true;
  }
  static const hk_param params[] = {HK_PARAM(uint64_t), HK_PARAM(uint64_t *)};
  const hk_source source = {.struct_size = sizeof source, .text = source_text};
  const hk_entry entry = {.name = "identify", .params = params, .param_count = 2};
  return succeeded(hk_def_create(&source, &entry, 1, out));
}

/* The value of KIND in a list of options. */
static unsigned kind_of(size_t list) {
  return (unsigned)(100 + list);
}

static bool intern_list(size_t list, const hk_options **out) {
  char last[32];
  snprintf(last, sizeof last, "-DKIND=%u", kind_of(list));
  const char *flags[BENCH_FLAG_COUNT] = {bench_flags[0], bench_flags[1], bench_flags[2], last};
  return succeeded(hk_options_intern(flags, BENCH_FLAG_COUNT, out));
}

static bool check_identity(hk_kernel *handle, uint64_t id, uint64_t kind) {
  uint64_t reported[2] = {UINT64_MAX, UINT64_MAX}, *out = reported;
  if (!succeeded(hk_launch(handle, NULL, (void *const[]){&out})))
    return false;
  return (reported[0] == id && reported[1] == kind) || fail("a lookup gave another key's kernel");
}

/* Fills in a key whose target and options are set. It holds a reference to its definition. */
static bool warm_key(const bench_shape *shape, hk_def *kernel, uint64_t id, size_t list,
                     bench_key *key) {
  if (shape->typed) {
    hk_def_retain(kernel);
    key->def = kernel;
  } else if (!succeeded(hk_def_bind(kernel, (void *const[]){&id}, 1, &key->def))) {
    return false;
  }
  if (!succeeded(hk_lookup(key->def, key->target, key->options, &key->handle)))
    return false;
  return shape->typed || check_identity(key->handle, id, shape->options ? kind_of(list) : 0);
}

static bool fill(const bench_shape *shape, const char *setting, bench_keys *out) {
  size_t lists = shape->options ? shape->options : 1, count = shape->defs * lists * shape->targets;
  if (count == 0 || lists > MAX_OPTIONS || shape->targets > BENCH_MAX_TARGETS)
    return fail("the shape needs some keys, at most 100 options and 8 targets");

  /* First, so that where the library's copies lie in their page depends on nothing else: the C
   * library's string functions take a longer path near a page's end. */
  const hk_options *options[MAX_OPTIONS] = {NULL};
  for (size_t i = 0; i < shape->options; i++)
    if (!intern_list(i, &options[i]))
      return false;
  for (size_t i = 0; i < shape->targets; i++)
    if (!succeeded(hk_cache_create((const char *[]){setting, NULL}, &out->caches[i])) ||
        !succeeded(hk_target_open(out->caches[i], "host", &out->targets[i])))
      return false;
  out->items = calloc(count, sizeof *out->items);
  if (!out->items)
    return fail("out of memory");
  out->count = count;
  out->mask = count - 1;

  hk_def *kernel = NULL;
  if (!define_kernel(shape, &kernel))
    return false;
  bool made = true;
  for (size_t i = 0; made && i < count; i++) {
    size_t target = i % shape->targets, list = i / shape->targets % lists;
    bench_key *key = &out->items[i];
    *key = (bench_key){.target = out->targets[target], .options = options[list]};
    made = warm_key(shape, kernel, i / shape->targets / lists, list, key) &&
           (target == 0 || key->handle != key[-1].handle || fail("two targets share a handle"));
  }
  hk_def_release(kernel);
  return made;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place) {
  (void)info, (void)kind, (void)place;
  return remove(path);
}

/* Many caches share a directory while they are filled, so that each list is compiled only once. */
bool bench_keys_create(const bench_shape *shape, bench_keys *out) {
  *out = (bench_keys){0};
  if (shape->targets <= 2)
    return fill(shape, NULL, out);
  char setting[] = "dir=/tmp/hk-keys-XXXXXX", *directory = mkdtemp(setting + strlen("dir="));
  if (!directory)
    return fail("cannot make a directory in /tmp");
  bool made = fill(shape, setting, out);
  nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
  return made;
}

void bench_keys_destroy(bench_keys *keys) {
  for (size_t i = 0; i < keys->count; i++)
    if (keys->items[i].def)
      hk_def_release(keys->items[i].def);
  free(keys->items);
  for (size_t i = 0; i < BENCH_MAX_TARGETS; i++) {
    if (keys->targets[i])
      hk_target_close(keys->targets[i]);
    hk_cache_destroy(keys->caches[i]);
  }
  *keys = (bench_keys){0};
}

void bench_keys_sample(bench_keys *keys, size_t count) {
  while (count > keys->count)
    count /= 2;
  if (count == keys->count)
    return;
  /* One key of each stretch, at a moving offset: a fixed stride could fall in step with the hash.
   */
  size_t stretch = keys->count / count;
  for (size_t i = 0; i < count; i++) {
    bench_key *chosen = &keys->items[i * stretch + i % stretch], displaced = keys->items[i];
    keys->items[i] = *chosen;
    *chosen = displaced;
  }
  keys->mask = count - 1;
}

uint64_t bench_keys_misses(const bench_keys *keys) {
  uint64_t misses = 0;
  for (size_t i = 0; i < BENCH_MAX_TARGETS && keys->caches[i]; i++)
    misses += hk_cache_stat(keys->caches[i], HK_STAT_MISSES);
  return misses;
}
