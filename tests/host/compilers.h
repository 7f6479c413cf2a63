/* Running a group of tests once with each compiler of kernels. */
#ifndef HK_TESTS_HOST_COMPILERS_H
#define HK_TESTS_HOST_COMPILERS_H

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

/* Returns the program's path, or NULL if it is not installed. */
static inline const char *find_program(const char *name) {
  for (const char *at = getenv("PATH"); at && *at;) {
    int length = (int)strcspn(at, ":");
    const char *path = text_of("%.*s/%s", length, at, name);
    if (access(path, X_OK) == 0)
      return path;
    at += length + (at[length] == ':');
  }
  return NULL;
}

/* A compiler that is not installed is left out. */
static inline int run_with_each_compiler(const struct CMUnitTest *tests, size_t count) {
  const char *const compilers[] = {"gcc", "clang"};
  struct CMUnitTest *named = calloc(count, sizeof *named);
  require(named);
  int failures = 0;
  for (size_t c = 0; c < LENGTH(compilers); c++) {
    if (!find_program(compilers[c]))
      continue;
    require(setenv("HKCACHE_CC", compilers[c], 1) == 0);
    for (size_t i = 0; i < count; i++) {
      named[i] = tests[i];
      named[i].name = text_of("%s [%s]", tests[i].name, compilers[c]);
    }
    failures += _cmocka_run_group_tests(compilers[c], named, count, NULL, NULL);
  }
  free(named);
  return failures;
}

static inline const char *current_compiler(void) {
  const char *name = getenv("HKCACHE_CC");
  require(name);
  return name;
}

/* Gives the fixture a new cache and target that compile with `cc`. */
static inline void use_compiler(fixture *f, const char *cc) {
  hk_cache_destroy(f->cache);
  assert_ok(hk_cache_create((const char *const[]){text_of("cc=%s", cc), NULL}, &f->cache));
  assert_ok(hk_target_open(f->cache, "host", &f->target));
}

/* These define the entry point `void k(int *)`, and run it to get the integer that it stores. */
static inline hk_def *define_k(fixture *f, const char *text, const char *path) {
  return define_from(f, text, path, "k", PARAMS(HK_PARAM(int *)));
}

static inline int32_t result_of(fixture *f, const char *text, const hk_options *options) {
  return run_for_int(f->target, must_lookup(define_k(f, text, NULL), f->target, options));
}

#endif
