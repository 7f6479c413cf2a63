/* Stored entries are found by their keys, so a release must not change them by accident. A
 * new variant makes every stored kernel compile again, and comes with a new KEY_REVISION. A new
 * request also keeps earlier bundles from serving machines that have no compiler. */
#include "disk/harness.h"
#include "key/keyed_request.h"

static hk_status survey_fixed(hk_device *device, const hk_request *request,
                              hk_toolchain_cache *toolchains, hk_inputs *out) {
  (void)toolchains;
  hk_strings_add(&out->recipe, device->architecture);
  for (size_t i = 0; i < request->flag_count; i++)
    hk_strings_add(&out->recipe, request->flags[i]);
  hk_strings_add(&out->toolchain, "compiler 1.0");
  hk_strings_add(&out->builtin, "stdint.h");
  if (request->flag_count > 1) {
    hk_strings_add(&out->forced, "forced.h");
    hk_strings_add(&out->other_files, "library.a");
  }
  assert_ok(hk_inputs_add_place(out, "quoted", HK_PLACE_QUOTED | HK_PLACE_MAYBE));
  assert_ok(hk_inputs_add_place(out, "own", 0));
  return hk_inputs_add_place(out, "system", HK_PLACE_SYSTEM);
}

static uint32_t revision;

static void assert_key(const hk_source *source, const hk_options *options, const char *request,
                       const char *variant) {
  const hk_backend backend = {.name = "fixed", .revision = revision, .list_inputs = survey_fixed};
  static hk_counters counters;
  hk_device device = {.form = "form", .architecture = "architecture"};
  hk_probe_results probes;
  hk_files files;
  hk_snapshot snapshot;
  hk_keyed_request keyed;
  hk_probe_results_init(&probes, true, (hk_notes){0}, &files);
  hk_files_init(&files, &counters);
  assert_ok(hk_snapshot_init(source, (hk_entry[]){{.name = "b"}, {.name = "a"}}, 2, &snapshot));
  const hk_job job = {
      .backend = &backend, .device = &device, .snapshot = &snapshot, .options = options};
  assert_ok(hk_keyed_make(&probes, &files, &job, &keyed));
  assert_null(hk_keyed_untracked(&keyed));
  const hk_key key = keyed.key;
  hk_keyed_free(&keyed);
  hk_snapshot_free(&snapshot);
  hk_probe_results_clear(&probes);
  hk_files_clear(&files);
  assert_string_equal(
      text_of("%s %s", hk_digest_hex(&key.request).hex, hk_digest_hex(&key.variant).hex),
      text_of("%s %s", request, variant));
}

static void a_plain_source_keeps_its_key(void **state) {
  enter(state);
  assert_key(TEXT_SOURCE("void a(void) {}"), NULL,
             "84ec254ec06f313c78af8b15831fd665674888c07138764c64c0bb4ca4653df3",
             "7e54ec522949e6b555f9b417ab21f2375bb436f3f5812c9d20bbe10766bbd3ee");
}

static void a_backends_revision_changes_only_the_variant(void **state) {
  enter(state);
  revision = 1;
  assert_key(TEXT_SOURCE("void a(void) {}"), NULL,
             "84ec254ec06f313c78af8b15831fd665674888c07138764c64c0bb4ca4653df3",
             "b6e0db8350b7340280805b2e8469323f051f8cce382360f3d9d4f3650fbaa5ac");
  revision = 0;
}

static void a_source_with_paths_keeps_its_key(void **state) {
  enter(state);
  put("own/x.h", "#define HERE __FILE__\n");
  assert_key(
      &(hk_source){.struct_size = sizeof(hk_source), .text = "#include <x.h>", .path = "k.c"},
      OPTIONS("-O1"), "0f40bcae412c225896077cc730e58d1792234bd551c29b413bbd75061ef97237",
      "63db22ea7d28cecdf1c783923c3bd934739dd5d6015a47c4ade37525b096ced4");
}

static void every_kind_of_dependency_keeps_its_key(void **state) {
  enter(state);
  put("beside.h", "#pragma once\n#include <x.h>\n");
  put("forced.h", "#include \"beside.h\"\n");
  put("library.a", "!<arch>\n");
  put("quoted/maybe.h", "1\n");
  put("own/maybe.h", "2\n");
  put("own/x.h", "#include_next <x.h>\n");
  put("system/x.h", "#if __has_include(<absent.h>)\n#endif\n");
  const hk_source source = {.struct_size = sizeof source,
                            .text = "#include <stdint.h>\n#include \"beside.h\"\n"
                                    "#include \"maybe.h\"\n#include NAME\n",
                            .depends = (const char *[]){"own", NULL}};
  assert_key(&source, OPTIONS("-O1", "-DNAME=<x.h>"),
             "4271676a752861af22e4950c18d545b90449843aba6dba95ed110ad6c2304700",
             "c5c165ccb0d57831cde0904a495b26adef43ff83da91cf68ffb15d98bdd0255a");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      HARNESS_TEST(a_plain_source_keeps_its_key),
      HARNESS_TEST(a_backends_revision_changes_only_the_variant),
      HARNESS_TEST(a_source_with_paths_keeps_its_key),
      HARNESS_TEST(every_kind_of_dependency_keeps_its_key),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
