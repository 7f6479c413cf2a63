/* Bad input gets a status, and a message that says what to change. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <hkcache/cuda.h>
#include <hkcache/opencl.h>

#include "support/support.h"

static const char text[] = "void value(int *out) { *out = 5; }";
static const hk_param param = HK_PARAM(int *);
static const hk_entry entry = {"value", &param, 1, NULL};

static hk_status create(const hk_source *source, hk_entry changed) {
  hk_def *def = (hk_def *)&def;
  hk_status status = hk_def_create(source, &changed, 1, &def);
  assert_true(status ? def == NULL : def != NULL);
  hk_def_release(def);
  return status;
}

#define FILE_SOURCE(file) (&(hk_source){.struct_size = sizeof(hk_source), .path = (file)})

static void bad_sources(void **state) {
  USE_FIXTURE;
  assert_fails(create(NULL, entry), HK_ERROR_INVALID, "'value'", "`source` is NULL");
  assert_fails(create(&(hk_source){.text = text}, entry), HK_ERROR_INVALID, "sizeof(hk_source)");
  assert_fails(create(TEXT_SOURCE(NULL), entry), HK_ERROR_INVALID, "neither `text` nor `path`");
  assert_fails(create(TEXT_SOURCE(""), entry), HK_ERROR_INVALID, "is empty");
  assert_fails(create(FILE_SOURCE(""), entry), HK_ERROR_INVALID, "`path` is empty");
  assert_fails(create(FILE_SOURCE("no/such.c"), entry), HK_ERROR_IO, "'no/such.c'", "No such file");
  assert_fails(create(FILE_SOURCE(f->directory), entry), HK_ERROR_IO, "Is a directory");
  assert_fails(create(FILE_SOURCE(write_file(f->directory, "mark.c", "\xef\xbb\xbf")), entry),
               HK_ERROR_INVALID, "mark.c", "is empty");
  assert_fails(create(FILE_SOURCE(write_bytes(f->directory, "nul.c", "a\0b", 3)), entry),
               HK_ERROR_INVALID, "nul.c", "NUL byte");
  const char *huge = write_file(f->directory, "huge.c", "");
  assert_int_equal(truncate(huge, HK_MAX_SOURCE_BYTES + 1), 0);
  assert_fails(create(FILE_SOURCE(huge), entry), HK_ERROR_LIMIT, "huge.c", "268435456");
}

static void a_longer_source_struct_needs_a_zero_tail(void **state) {
  (void)state;
  struct {
    hk_source source;
    uint64_t future;
  } longer = {{.struct_size = sizeof longer, .text = text}, 0};
  assert_ok(create(&longer.source, entry));
  longer.future = 1;
  assert_fails(create(&longer.source, entry), HK_ERROR_INVALID, "upgrade");
}

static void bad_entries(void **state) {
  (void)state;
  const hk_source *source = TEXT_SOURCE(text);
  hk_def *def;
  assert_fails(hk_def_create(source, NULL, 1, &def), HK_ERROR_INVALID, "`entries` is NULL");
  assert_fails(hk_def_create(source, &entry, 0, &def), HK_ERROR_INVALID, "`entries` is empty");
  assert_fails(hk_def_create(source, &entry, 1, NULL), HK_ERROR_INVALID, "`out_defs` is NULL");
  assert_fails(hk_def_create(source, &entry, SIZE_MAX, &def), HK_ERROR_LIMIT, "65536");
  assert_fails(create(source, (hk_entry){0}), HK_ERROR_INVALID, "entry 1", "no name");
  assert_fails(create(source, (hk_entry){.name = "a);b("}), HK_ERROR_INVALID, "not a C identifier");
  assert_fails(create(source, (hk_entry){.name = "1a"}), HK_ERROR_INVALID, "not a C identifier");
  assert_fails(create(source, (hk_entry){.name = text_of("%070000d", 0)}), HK_ERROR_LIMIT, "name");
  assert_fails(create(source, (hk_entry){"value", NULL, 1, NULL}), HK_ERROR_INVALID, "`params`");
  assert_fails(create(source, (hk_entry){"value", &param, 1025, NULL}), HK_ERROR_LIMIT, "1024");
  assert_fails(create(source, (hk_entry){"value", &param, 1, text}), HK_ERROR_INVALID, "extension");

  const hk_param bad[] = {{0, 4, 4, 0, NULL},
                          {99, 4, 4, 0, NULL},
                          {HK_KIND_INTEGER, 3, 1, 0, NULL},
                          {HK_KIND_POINTER, 2, 2, 0, NULL},
                          {HK_KIND_STRUCT, 0, 1, 0, NULL},
                          {HK_KIND_FLOAT, 4, 3, 0, NULL},
                          {HK_KIND_FLOAT, 4, 4, 1, NULL},
                          {HK_KIND_POINTER, sizeof(void *), 8, 1u << 31, NULL}};
  for (size_t i = 0; i < LENGTH(bad); i++)
    assert_fails(create(source, (hk_entry){"value", &bad[i], 1, NULL}), HK_ERROR_INVALID,
                 "parameter 1", "HK_PARAM");
}

static void bad_targets(void **state) {
  USE_FIXTURE;
  const char *specs[] = {"",       "gpu",       "HOST",    "host ",    "host:",
                         "host:x", "host:-1",   "auto:0",  "cuda,",    "cuda:0,ptx",
                         "hostx",  "cuda:0x10", "opencl:", "host:0:0", "cuda:99999999999"};
  hk_target *target;
  for (size_t i = 0; i < LENGTH(specs); i++) {
    assert_fails(hk_target_open(f->cache, specs[i], &target), HK_ERROR_INVALID,
                 text_of("unknown target '%s'", specs[i]), "host, cuda, opencl");
    assert_null(target);
  }
  assert_fails(hk_target_open(f->cache, NULL, &target), HK_ERROR_INVALID, "NULL");
  assert_fails(hk_target_open(f->cache, "host", NULL), HK_ERROR_INVALID, "`out` is NULL");
  assert_fails(hk_target_open(f->cache, "host,form=ptx", &target), HK_ERROR_INVALID, "form");
  assert_fails(hk_target_adopt_cuda(f->cache, NULL, HK_CUDA_FORM_CUBIN, &target), HK_ERROR_INVALID,
               "`context` is NULL");
  assert_fails(hk_target_adopt_opencl(f->cache, NULL, NULL, &target), HK_ERROR_INVALID,
               "`context` is NULL");
  hk_target_close(NULL);
  hk_cache_destroy(NULL);
  assert_string_equal(hk_target_name(NULL), "");
}

static hk_status create_cache(const char *setting) {
  hk_cache *cache;
  hk_status status = hk_cache_create((const char *[]){setting, NULL}, &cache);
  hk_cache_destroy(cache);
  return status;
}

static void bad_settings(void **state) {
  USE_FIXTURE;
  assert_fails(create_cache("max_idel=3"), HK_ERROR_INVALID, "'max_idel'", "max_idle");
  assert_fails(create_cache(""), HK_ERROR_INVALID, "unknown setting ''");
  assert_fails(create_cache("max_idle"), HK_ERROR_INVALID, "max_idle=VALUE");
  const char *numbers[] = {"-1", "3x", " 3", "1e3", "99999999999999999999"};
  for (size_t i = 0; i < LENGTH(numbers); i++)
    assert_fails(create_cache(text_of("max_idle=%s", numbers[i])), HK_ERROR_INVALID, "max_idle",
                 numbers[i]);
  assert_fails(hk_cache_create(NULL, NULL), HK_ERROR_INVALID, "`out` is NULL");

  fixture_setenv(f, "HOME", "");
  assert_fails(create_cache("dir=~/cache"), HK_ERROR_INVALID, "'~/cache'", "HOME");

  fixture_setenv(f, "HKCACHE_MAX_IDLE", "many");
  assert_fails(create_cache(NULL), HK_ERROR_INVALID, "HKCACHE_MAX_IDLE", "'many'");
  assert_ok(create_cache("max_idle=3"));
}

static void bad_options(void **state) {
  (void)state;
  const hk_options *options;
  assert_fails(hk_options_intern(NULL, 2, &options), HK_ERROR_INVALID, "`flags` is NULL");
  assert_fails(hk_options_intern((const char *[]){"-a"}, 1, NULL), HK_ERROR_INVALID, "`out`");
  assert_fails(hk_options_intern((const char *[]){"-a", NULL}, 2, &options), HK_ERROR_INVALID,
               "flag 2 is NULL");
  assert_fails(hk_options_intern((const char *[]){""}, 1, &options), HK_ERROR_INVALID,
               "flag 1 is empty");
  assert_fails(hk_options_intern((const char *[]){"-a"}, 4097, &options), HK_ERROR_LIMIT, "4096");
  assert_fails(hk_options_intern((const char *[]){text_of("%0131072d", 0)}, 1, &options),
               HK_ERROR_LIMIT, "131071");
  assert_null(options);
}

static void bad_lookups_binds_and_launches(void **state) {
  USE_FIXTURE;
  hk_def *def = define(f, text, "value", HK_PARAM(int *)), *closure;
  assert_fails(try_lookup(NULL, NULL, NULL), HK_ERROR_INVALID, "definition is NULL");
  hk_kernel *kernel = must_lookup(def, f->target, NULL);
  assert_fails(try_lookup(NULL, f->target, NULL), HK_ERROR_INVALID, "definition is NULL");
  assert_fails(try_lookup(def, hk_target_current(), NULL), HK_ERROR_INVALID, "target is NULL",
               "hk_target_set_current");
  assert_fails(try_lookup(def, f->target, (const hk_options *)text), HK_ERROR_INVALID,
               "not from hk_options_intern");
  assert_fails(hk_lookup(def, f->target, NULL, NULL), HK_ERROR_INVALID, "`out` is NULL");
  assert_fails(hk_launch(kernel, NULL, NULL), HK_ERROR_INVALID, "'value'", "argument 1 of 1");
  assert_fails(hk_launch(kernel, NULL, (void *[]){NULL}), HK_ERROR_INVALID, "args[0]");
  assert_fails(hk_def_bind(NULL, NULL, 0, &closure), HK_ERROR_INVALID, "`def` is NULL");
  assert_fails(hk_def_bind(def, NULL, 1, &closure), HK_ERROR_INVALID, "value 1 is missing");
  assert_fails(hk_def_bind(def, (void *[]){&def, &def}, 2, &closure), HK_ERROR_INVALID,
               "only 1 parameter");
  assert_int_equal(hk_cache_stat(f->cache, (hk_stat)1000), 0);
}

typedef struct outcome {
  hk_def *broken;
  hk_target *target;
  hk_status at_start, before_lookup, after_lookup;
  bool has_log;
} outcome;

static void launch_null(int index, void *shared) {
  (void)index;
  outcome *o = shared;
  o->at_start = hk_last_status();
  o->before_lookup = hk_launch(NULL, NULL, NULL);
  hk_kernel *kernel = hk_cached_lookup(o->broken, o->target, NULL);
  hk_target_open(NULL, "nowhere", &o->target); /* another failure comes between */
  o->after_lookup = hk_launch(kernel, NULL, NULL);
  o->has_log = strstr(hk_last_error(), "no_such_name");
}

static void launching_null_returns_this_threads_lookup_failure(void **state) {
  USE_FIXTURE;
  outcome o = {.broken = define(f, "void k(int a) { no_such_name = a; }", "k", HK_PARAM(int)),
               .target = f->target};
  assert_fails(try_lookup(NULL, NULL, NULL), HK_ERROR_INVALID, "definition is NULL");
  run_threads(1, launch_null, &o);
  assert_int_equal(o.at_start, HK_OK);
  assert_int_equal(o.before_lookup, HK_ERROR_INVALID);
  assert_int_equal(o.after_lookup, HK_ERROR_COMPILE);
  assert_true(o.has_log);
  assert_fails(hk_last_status(), HK_ERROR_INVALID, "definition is NULL");
}

static void success_leaves_the_last_failure_alone(void **state) {
  USE_FIXTURE;
  assert_fails(try_lookup(NULL, NULL, NULL), HK_ERROR_INVALID, "definition is NULL");
  const char *message = hk_last_error();
  hk_target *target;
  assert_ok(hk_target_open(f->cache, "auto", &target)); /* tries backends that may be missing */
  hk_def *def = define(f, text, "value", HK_PARAM(int *));
  assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 5);
  fixture_release(f, def);
  hk_target_close(target);
  assert_ptr_equal(hk_last_error(), message);
  assert_non_null(strstr(message, "definition is NULL"));
}

static void utf16_and_old_line_ends_work(void **state) {
  USE_FIXTURE;
  static const uint16_t wide[] = u"\ufeffvoid value(int *out) {\r // \U0001f600\r\n"
                                 u"*out = __LINE__ * 100 + sizeof \"\u00e9\u20ac\U0001f600\"; }";
  for (int swapped = 0; swapped < 2; swapped++) {
    uint16_t units[LENGTH(wide)];
    for (size_t i = 0; i < LENGTH(wide); i++)
      units[i] = swapped ? __builtin_bswap16(wide[i]) : wide[i];
    const char *path = write_bytes(f->directory, "wide.c", units, sizeof units - 2);
    hk_def *def = define_from(f, NULL, path, "value", &param, 1);
    assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 310);
  }
  assert_fails(create(FILE_SOURCE(write_bytes(f->directory, "cut.c", wide, 7)), entry),
               HK_ERROR_INVALID, "cut.c", "UTF-16", "cut short");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(bad_sources),
      cmocka_unit_test(a_longer_source_struct_needs_a_zero_tail),
      cmocka_unit_test(bad_entries),
      FIXTURE_TEST(bad_targets),
      FIXTURE_TEST(bad_settings),
      cmocka_unit_test(bad_options),
      FIXTURE_TEST(bad_lookups_binds_and_launches),
      FIXTURE_TEST(launching_null_returns_this_threads_lookup_failure),
      FIXTURE_TEST(success_leaves_the_last_failure_alone),
      FIXTURE_TEST(utf16_and_old_line_ends_work),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
