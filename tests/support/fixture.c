#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

void test_stop(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vprint_error(format, arguments);
  va_end(arguments);
  print_error("\n");
  _fail(file, line);
  abort();
}

void check_status(hk_status got, hk_status expected, const char *const *words, const char *file,
                  int line) {
  if (got != expected)
    test_stop(file, line, "expected %s, got %s: %s", hk_status_name(expected), hk_status_name(got),
              got ? hk_last_error() : "");
  if (expected && hk_last_status() != expected)
    test_stop(file, line, "hk_last_status() is %s", hk_status_name(hk_last_status()));
  for (; *words; words++)
    if (!strstr(hk_last_error(), *words))
      test_stop(file, line, "the message lacks \"%s\": %s", *words, hk_last_error());
}

const char *test_target_spec(void) {
  const char *spec = getenv("HK_TEST_TARGET");
  return spec ? spec : "host";
}

bool test_backend_is(const char *name) {
  return strncmp(test_target_spec(), name, strlen(name)) == 0;
}

bool test_driver_is_double(void) {
  return getenv("HK_TEST_DOUBLE") != NULL;
}

bool test_is_sanitized(void) {
  return dlsym(RTLD_DEFAULT, "__asan_init") || dlsym(RTLD_DEFAULT, "__tsan_init");
}

static void set_variable(const char *name, const char *value) {
  assert_int_equal(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

/* When its last context closes, PoCL drops its library of built-in functions, and the next build
 * spends a good part of a second on loading that again. This context is therefore never closed. It
 * is no target, because targets share a context, and each test must get a fresh one. */
static void keep_pocl_warm(void) {
  enum { PLATFORM_NAME = 0x902, DEFAULT_DEVICE = 1 };
  static void *loader;
  if (loader || !getenv("HK_TEST_KEEP_WARM") ||
      !(loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD)))
    return;
  /* These files are also built without OpenCL's headers. */
  int (*get_platforms)(unsigned, void **, unsigned *) = dlsym(loader, "clGetPlatformIDs");
  int (*get_info)(void *, unsigned, size_t, void *, size_t *) = dlsym(loader, "clGetPlatformInfo");
  int (*get_devices)(void *, uint64_t, unsigned, void **, unsigned *) =
      dlsym(loader, "clGetDeviceIDs");
  void *(*create_context)(void *, unsigned, void **, void *, void *, int *) =
      dlsym(loader, "clCreateContext");
  void *platform, *device;
  char name[64];
  if (get_platforms(1, &platform, NULL) == 0 &&
      get_info(platform, PLATFORM_NAME, sizeof name, name, NULL) == 0 &&
      strcmp(name, "Portable Computing Language") == 0 &&
      get_devices(platform, DEFAULT_DEVICE, 1, &device, NULL) == 0)
    create_context(NULL, 1, &device, NULL, NULL, NULL);
}

int fixture_setup(void **state) {
  fixture *f = *state = calloc(1, sizeof *f);
  require(f);
  f->directory = make_directory();
  assert_ok(hk_cache_create(NULL, &f->cache));
  hk_status status = hk_target_open(f->cache, test_target_spec(), &f->target);
  /* The runner names the targets that must be there, so that a broken one cannot pass as absent. */
  if (status != HK_ERROR_UNAVAILABLE || getenv("HK_TEST_REQUIRED"))
    assert_ok(status);
  if (!status)
    keep_pocl_warm();
  return 0;
}

int fixture_teardown(void **state) {
  fixture *f = *state;
  for (size_t i = 0; i < f->def_count; i++)
    hk_def_release(f->defs[i]);
  hk_target_set_current(NULL);
  hk_cache_destroy(f->cache);
  for (size_t i = LENGTH(f->variables); i-- > 0;)
    if (f->variables[i][0])
      set_variable(f->variables[i][0], f->variables[i][1]);
  if (f->working)
    assert_int_equal(chdir(f->working), 0);
  remove_directory(f->directory);
  free(f->defs);
  free(f);
  return 0;
}

fixture *fixture_require(void **state) {
  fixture *f = *state;
  if (!f->target)
    skip();
  return f;
}

fixture *fixture_require_running(void **state) {
  if (test_driver_is_double())
    skip();
  return fixture_require(state);
}

hk_def *fixture_keep(fixture *f, hk_def *def) {
  hk_def **defs = reallocarray(f->defs, f->def_count + 1, sizeof *defs);
  require(defs);
  f->defs = defs;
  return defs[f->def_count++] = def;
}

void fixture_release(fixture *f, hk_def *def) {
  size_t i = 0;
  while (i < f->def_count && f->defs[i] != def)
    i++;
  require(i < f->def_count);
  f->defs[i] = f->defs[--f->def_count];
  hk_def_release(def);
}

void fixture_reopen(fixture *f, const char *const *settings) {
  hk_cache_destroy(f->cache);
  assert_ok(hk_cache_create(settings, &f->cache));
  assert_ok(hk_target_open(f->cache, test_target_spec(), &f->target));
}

void fixture_setenv(fixture *f, const char *name, const char *value) {
  size_t i = 0;
  while (i < LENGTH(f->variables) && f->variables[i][0] && strcmp(f->variables[i][0], name) != 0)
    i++;
  require(i < LENGTH(f->variables));
  if (!f->variables[i][0]) {
    const char *old = getenv(name);
    f->variables[i][0] = name;
    f->variables[i][1] = old ? text_of("%s", old) : NULL;
  }
  set_variable(name, value);
}

void fixture_chdir(fixture *f, const char *directory) {
  char working[PATH_MAX];
  require(getcwd(working, sizeof working));
  if (!f->working)
    f->working = text_of("%s", working);
  assert_int_equal(chdir(directory), 0);
}

hk_def *define_from(fixture *f, const char *text, const char *path, const char *name,
                    const hk_param *params, size_t count) {
  hk_def *def;
  assert_ok(
      hk_def_create(&(hk_source){.struct_size = sizeof(hk_source), .text = text, .path = path},
                    &(hk_entry){name, params, count, NULL}, 1, &def));
  return fixture_keep(f, def);
}

const hk_options *intern_options(const char *const *flags) {
  size_t count = 0;
  while (flags[count])
    count++;
  const hk_options *options;
  assert_ok(hk_options_intern(flags, count, &options));
  return options;
}

hk_kernel *must_lookup(hk_def *def, hk_target *target, const hk_options *options) {
  hk_kernel *kernel;
  assert_ok(hk_lookup(def, target, options, &kernel));
  return kernel;
}

hk_status try_lookup(hk_def *def, hk_target *target, const hk_options *options) {
  hk_kernel *kernel;
  return hk_lookup(def, target, options, &kernel);
}

int32_t run_for_int(hk_target *target, hk_kernel *kernel) {
  int32_t value = INT32_MIN;
  void *memory;
  assert_ok(hk_memory_alloc(target, sizeof value, &memory));
  assert_ok(hk_memory_write(target, memory, &value, sizeof value));
  assert_ok(hk_launch(kernel, &(hk_launch_config){.grid = {1}, .block = {1}}, (void *[]){&memory}));
  assert_ok(hk_memory_read(target, &value, memory, sizeof value));
  hk_memory_free(target, memory);
  return value;
}
