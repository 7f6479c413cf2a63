/* An hk_bench's life, and the file of its results. docs/gate.md describes the format. */
#include "base/escape.h"
#include "format.h"
#include "symbols.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXCLUDE_VARIABLE "HKCACHE_BENCH_EXCLUDE"

/* `patterns` are separated by commas, and spaces around each do not count. */
static hk_bench_status add_exclusions(hk_bench *bench, const char *patterns) {
  while (*(patterns += strspn(patterns, ", "))) {
    size_t length = strcspn(patterns, ",");
    while (patterns[length - 1] == ' ')
      length--;
    char *raw = strndup(patterns, length), *pattern = raw ? hk_utf8_escape_invalid(raw) : NULL;
    hk_bench_status status = HK_BENCH_OK;
    if (pattern && strchr(pattern, '/'))
      status = HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                             "cannot exclude \"%.200s\"; give the file's name without its "
                             "directory, such as libcuda.so*",
                             pattern);
    else if (!pattern || json_array_append_new(bench->excluded, json_string(pattern)) != 0)
      status = HK_BENCH_NO_MEMORY();
    free(pattern);
    free(raw);
    if (status != HK_BENCH_OK)
      return status;
    patterns += length;
  }
  return HK_BENCH_OK;
}

hk_bench_status hk_bench_exclude(hk_bench *bench, const char *patterns) {
  if (!bench || !patterns || !patterns[strspn(patterns, ", ")])
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_exclude: pass a bench, and a pattern such as \"libcuda.so*\"");
  if (!bench->method->has_sites)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE,
                         "the counter %s cannot tell shared objects apart, so it cannot exclude "
                         "\"%.200s\"; use translate or trap",
                         bench->method->name, patterns);
  return add_exclusions(bench, patterns);
}

static hk_bench_status set_up(hk_bench *bench, const char *counter) {
  bench->profiles = malloc(sizeof *bench->profiles);
  if (bench->profiles)
    *bench->profiles = (hk_bench_profiles){PTHREAD_MUTEX_INITIALIZER, NULL};
  bench->context = json_object();
  bench->results = json_object();
  bench->excluded = json_array();
  if (!bench->profiles || !bench->context || !bench->results || !bench->excluded)
    return HK_BENCH_NO_MEMORY();
  hk_bench_status status = hk_bench_method_choose(bench, counter);
  const char *patterns = getenv(EXCLUDE_VARIABLE);
  return status == HK_BENCH_OK && patterns && *patterns ? hk_bench_exclude(bench, patterns)
                                                        : status;
}

hk_bench_status hk_bench_create(const char *counter, hk_bench **out) {
  if (!out)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID, "hk_bench_create: out must not be NULL");
  *out = calloc(1, sizeof **out);
  hk_bench_status status = *out ? set_up(*out, counter) : HK_BENCH_NO_MEMORY();
  if (status != HK_BENCH_OK) {
    hk_bench_destroy(*out);
    *out = NULL;
  }
  return status;
}

void hk_bench_destroy(hk_bench *bench) {
  if (!bench)
    return;
  while (bench->profiles && bench->profiles->first) {
    hk_bench_profile *profile = bench->profiles->first;
    bench->profiles->first = profile->next;
    hk_bench_profile_free(profile);
  }
  free(bench->profiles);
  json_decref(bench->context);
  json_decref(bench->results);
  json_decref(bench->excluded);
  free(bench);
}

const char *hk_bench_counter(const hk_bench *bench) {
  return bench ? bench->method->name : "";
}

static hk_bench_status check_new(const hk_bench *bench, const char *name) {
  if (!json_object_get(bench->results, name))
    return HK_BENCH_OK;
  return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                       "\"%.200s\" is recorded already; give each result its own name", name);
}

static hk_bench_status add_result(hk_bench *bench, const char *name, double instructions,
                                  double budget) {
  json_t *result = json_pack("{ss ss sf}", "name", name, "counter", bench->method->name,
                             "instructions", instructions);
  if (result && budget >= 0 && json_object_set_new(result, "budget", json_real(budget)) != 0) {
    json_decref(result);
    return HK_BENCH_NO_MEMORY();
  }
  return json_object_set_new(bench->results, name, result) ? HK_BENCH_NO_MEMORY() : HK_BENCH_OK;
}

hk_bench_status hk_bench_record(hk_bench *bench, const char *name, double instructions,
                                double budget) {
  if (!bench || !name || !*name)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_record: pass a bench, and a name that is not empty");
  if (!isfinite(instructions) || instructions < 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "\"%.200s\": %g is not a count; pass a finite number, 0 or more", name,
                         instructions);
  if (!isfinite(budget) || (budget < 0 && budget != HK_BENCH_NO_BUDGET))
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "\"%.200s\": %g is not a budget; pass 0 or more, or HK_BENCH_NO_BUDGET",
                         name, budget);
  char *text = hk_utf8_escape_invalid(name);
  hk_bench_status status = text ? check_new(bench, text) : HK_BENCH_NO_MEMORY();
  if (status == HK_BENCH_OK)
    status = add_result(bench, text, instructions, budget);
  hk_bench_profile *profile = hk_bench_profiles_find(bench->profiles, instructions);
  if (status == HK_BENCH_OK && profile)
    profile->name = text;
  else
    free(text);
  return status;
}

hk_bench_status hk_bench_describe(hk_bench *bench, const char *key, const char *value) {
  if (!bench || !key || !*key || !value || strcmp(key, HK_BENCH_FORMAT_KEY) == 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "hk_bench_describe: pass a bench, a value, and a "
                         "key other than \"\" and \"" HK_BENCH_FORMAT_KEY "\"");
  char *key_text = hk_utf8_escape_invalid(key), *value_text = hk_utf8_escape_invalid(value);
  bool set = key_text && value_text &&
             json_object_set_new(bench->context, key_text, json_string(value_text)) == 0;
  free(key_text);
  free(value_text);
  return set ? HK_BENCH_OK : HK_BENCH_NO_MEMORY();
}

static hk_bench_status add_all(hk_bench *bench, const char *path, const json_t *document) {
  const json_t *list = json_object_get(document, "benchmarks");
  const json_t *version =
      json_object_get(json_object_get(document, "context"), HK_BENCH_FORMAT_KEY);
  if (json_number_value(version) != HK_BENCH_FORMAT_VERSION || json_array_size(list) == 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "%.800s was not written by this release's hk_bench_write", path);
  json_t *added = json_object();
  hk_bench_status status = added ? HK_BENCH_OK : HK_BENCH_NO_MEMORY();
  for (size_t i = 0; i < json_array_size(list) && status == HK_BENCH_OK; i++) {
    json_t *result = json_array_get(list, i);
    const char *name = json_string_value(json_object_get(result, "name"));
    if (!name || json_object_get(added, name))
      status = HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                             "%.800s: benchmark number %zu has no name of its own", path, i + 1);
    else
      status = json_object_set(added, name, result) ? HK_BENCH_NO_MEMORY() : check_new(bench, name);
  }
  if (status == HK_BENCH_OK && json_object_update(bench->results, added) != 0)
    status = HK_BENCH_NO_MEMORY();
  json_decref(added);
  return status;
}

hk_bench_status hk_bench_read(hk_bench *bench, const char *path) {
  if (!bench || !path)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID, "hk_bench_read: bench and path must not be NULL");
  json_error_t error;
  json_t *document = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
  if (!document)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_IO, "cannot read %.800s: %s", path, error.text);
  hk_bench_status status = add_all(bench, path, document);
  json_decref(document);
  return status;
}

/* Functions are named only now. Reading debug information is slow, and changes the heap, which
 * would change the count of any later loop that allocates. */
static bool describe_profiles(const hk_bench *bench) {
  hk_bench_symbols *symbols = hk_bench_symbols_create();
  bool whole = symbols != NULL;
  for (const hk_bench_profile *p = bench->profiles->first; p && whole; p = p->next)
    if (p->name && p->has_sites)
      whole = hk_bench_profile_describe(p, symbols, json_object_get(bench->results, p->name));
  hk_bench_symbols_destroy(symbols);
  return whole;
}

static char *to_json(const hk_bench *bench) {
  json_t *root = json_pack("{s{si} s[]}", "context", HK_BENCH_FORMAT_KEY, HK_BENCH_FORMAT_VERSION,
                           "benchmarks");
  json_t *context = json_object_get(root, "context"), *list = json_object_get(root, "benchmarks");
  bool whole = root && hk_bench_context_fill(context) &&
               json_object_update(context, bench->context) == 0 && describe_profiles(bench);
  const char *name = NULL;
  json_t *result = NULL;
  json_object_foreach(bench->results, name, result) {
    whole = whole && json_array_append(list, result) == 0;
  }
  char *text = whole ? hk_bench_format(root) : NULL;
  json_decref(root);
  return text;
}

static hk_bench_status write_text(const char *path, const char *text) {
  FILE *file = fopen(path, "we");
  int error = file && fprintf(file, "%s", text) >= 0 ? 0 : errno;
  if (file && fclose(file) != 0 && !error)
    error = errno;
  if (error)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_IO, "cannot write %.800s: %s", path, strerror(error));
  return HK_BENCH_OK;
}

hk_bench_status hk_bench_write(const hk_bench *bench, const char *path) {
  if (!bench || !path)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID, "hk_bench_write: bench and path must not be NULL");
  if (json_object_size(bench->results) == 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_INVALID,
                         "there are no results to write; call hk_bench_record first");
  char *text = to_json(bench);
  if (!text)
    return HK_BENCH_NO_MEMORY();
  hk_bench_status status = write_text(path, text);
  free(text);
  return status;
}
