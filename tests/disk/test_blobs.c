/* Blobs, which are other compilers' results. */
#include <stdlib.h>
#include <string.h>

#include <hkcache/blob.h>
#include <hkcache/warmup.h>

#include "support/support.h"

typedef struct maker {
  const char *bytes;
  hk_status status;
  int calls;
} maker;

static hk_status make(void *user, const void **out_bytes, size_t *out_size) {
  maker *m = user;
  m->calls++;
  *out_bytes = m->bytes;
  *out_size = m->bytes ? strlen(m->bytes) + 1 : 0;
  return m->status;
}

static hk_blob_request request_for(const char *key, maker *m) {
  return (hk_blob_request){sizeof(hk_blob_request), "tool", "k.json", key, m ? make : NULL, m, 0};
}

static hk_status try_get(hk_cache *cache, hk_blob_request request) {
  void *bytes;
  size_t size;
  hk_status status = hk_blob_get(cache, &request, &bytes, &size);
  hk_blob_free(bytes);
  return status;
}

/* `expected` is NULL for a blob that must be missing. */
static void assert_blob(hk_cache *cache, hk_blob_request request, const char *expected) {
  void *bytes;
  size_t size;
  assert_ok(hk_blob_get(cache, &request, &bytes, &size));
  assert_int_equal(size, expected ? strlen(expected) + 1 : 0);
  assert_true(expected ? strcmp(bytes, expected) == 0 : !bytes);
  hk_blob_free(bytes);
}

static hk_cache *cache_on(const char *directory) {
  hk_cache *cache;
  assert_ok(hk_cache_create((const char *[]){text_of("dir=%s", directory), NULL}, &cache));
  return cache;
}

static void a_blob_is_made_once_for_its_tool_name_and_key(void **state) {
  USE_FIXTURE;
  hk_cache *cache = cache_on(f->directory), *other = cache_on(f->directory);
  maker first = {.bytes = "first"}, second = {.bytes = "second"};
  assert_blob(cache, request_for("#include \"a\" __TIME__", NULL), NULL);
  assert_blob(cache, request_for("#include \"a\" __TIME__", &first), "first");
  assert_blob(other, request_for("#include \"a\" __TIME__", &second), "first");
  hk_blob_request unlike[3] = {request_for("b", NULL),
                               request_for("#include \"a\" __TIME__", NULL)};
  unlike[2] = unlike[1];
  unlike[1].name = "l.json";
  unlike[2].tool = "another";
  for (size_t i = 0; i < LENGTH(unlike); i++)
    assert_blob(other, unlike[i], NULL);
  assert_int_equal(first.calls + second.calls, 1);
  assert_int_equal(hk_cache_stat(cache, HK_STAT_COMPILES), 1);

  hk_blob_request replacing = request_for("#include \"a\" __TIME__", &second);
  replacing.replaces = 1;
  assert_blob(other, replacing, "second");
  assert_blob(cache, request_for("#include \"a\" __TIME__", NULL), "second");
  hk_cache_destroy(cache);
  hk_cache_destroy(other);
}

static void a_failure_is_not_stored(void **state) {
  USE_FIXTURE;
  hk_cache *cache = cache_on(f->directory);
  assert_fails(try_get(cache, request_for("a", &(maker){"half", HK_ERROR_IO, 0})), HK_ERROR_COMPILE,
               "k.json", "HK_ERROR_IO");
  assert_fails(try_get(cache, request_for("a", &(maker){0})), HK_ERROR_INVALID, "no bytes");
  assert_ok(hk_cache_freeze(cache, NULL, NULL));
  assert_fails(try_get(cache, request_for("a", &(maker){.bytes = "x"})), HK_ERROR_FROZEN, "k.json");
  assert_blob(cache, request_for("a", NULL), NULL);
  hk_cache_destroy(cache);
  assert_fails(try_get(cache, request_for("a", NULL)), HK_ERROR_STALE, "destroyed");
}

static void a_bad_request_is_refused(void **state) {
  USE_FIXTURE;
  hk_blob_request bad = request_for(NULL, NULL);
  assert_fails(try_get(f->cache, bad), HK_ERROR_INVALID, "a key");
  bad = request_for("a", NULL);
  bad.tool = "cuda";
  assert_fails(try_get(f->cache, bad), HK_ERROR_INVALID, "no backend's name");
  bad.struct_size = 0;
  assert_fails(try_get(f->cache, bad), HK_ERROR_INVALID, "struct_size");
}

int main(void) {
  const struct CMUnitTest tests[] = {FIXTURE_TEST(a_blob_is_made_once_for_its_tool_name_and_key),
                                     FIXTURE_TEST(a_failure_is_not_stored),
                                     FIXTURE_TEST(a_bad_request_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
