/* The setting `overlap`: which kernels get a wait, and which edges a graph then has. */
#include <stdio.h>

#include <hkcache/batch.h>
#include <hkcache/query.h>

#include "cuda/shared.h"
#include "support/key.h"

#define COPY "extern \"C\" __global__ void answer(int *out, const int *__restrict__ in) "
#define PLAIN COPY "{ if (in) *out = *in; }\n"
#define OWN_WAIT COPY "{ asm volatile(\"griddepcontrol.wait;\"); *out = 1; }\n"

enum { STEP = 4 };

static void turn_on(fixture *f) {
  if (device_capability() < 90)
    skip();
  fixture_reopen(f, (const char *[]){"overlap=1", NULL});
}

static hk_kernel *kernel_of(fixture *f, const char *text) {
  hk_def *def = define(f, text, "answer", HK_PARAM(int *), HK_PARAM(const int *));
  return must_lookup(def, f->target, NULL);
}

/* The PTX is taken from the entry that a new cache stores. */
static const char *ptx_of(fixture *f, bool overlaps, const char *text, const char *flag) {
  const char *folder = text_of("%s/cache", f->directory), *path = text_of("%s/ptx", f->directory);
  run_shell(text_of("rm -rf '%s'", folder));
  fixture_reopen(f,
                 (const char *[]){text_of("dir=%s", folder), overlaps ? "overlap=1" : NULL, NULL});
  hk_def *def = define(f, text, "answer", HK_PARAM(int *), HK_PARAM(const int *));
  assert_ok(
      hk_def_compile(def, open_target(f, "cuda,arch=sm_90,form=ptx"), flag ? OPTIONS(flag) : NULL));
  run_shell(text_of("cat '%s'/*/*.hk | tr -d '\\0' | LC_ALL=C sed -n '/^[.]version/,$p' >'%s'",
                    folder, path));
  static char ptx[65536];
  FILE *file = fopen(path, "r");
  require(file);
  ptx[fread(ptx, 1, sizeof ptx - 1, file)] = '\0';
  fclose(file);
  assert_non_null(strstr(ptx, ".entry answer"));
  return ptx;
}

static void the_wait_comes_first_and_no_load_may_pass_it(void **state) {
  USE_FIXTURE;
  const char *ptx = ptx_of(f, false, PLAIN, NULL);
  assert_non_null(strstr(ptx, "ld.global.nc"));
  assert_null(strstr(ptx, "griddepcontrol"));
  ptx = ptx_of(f, true, PLAIN "__global__ void second() {}", NULL);
  assert_null(strstr(ptx, "ld.global.nc"));
  const char *entry = ptx;
  for (int i = 0; i < 2; i++) {
    entry = strstr(entry + 1, ".entry");
    require(entry);
    const char *wait = strstr(entry, "griddepcontrol.wait;");
    assert_true(wait && wait < strstr(entry, i ? "ret;" : "ld.param"));
  }
}

static void what_cannot_be_made_safe_is_left_alone(void **state) {
  USE_FIXTURE;
  static const char *const cases[][2] = {
      {"__constant__ int table[4];\n" COPY "{ *out = table[*in]; }", NULL},
      {COPY "{ *out = tex1Dfetch<int>(*(const unsigned long long *)in, 0); }", NULL},
      {COPY "{ asm(\"ldu.global.u32 %0, [%1];\" : \"=r\"(*out) : \"l\"(in)); }", NULL},
      {PLAIN, "-arch=compute_80"},
      {PLAIN, "-G"},
      {PLAIN, "-rdc=true"}};
  for (size_t i = 0; i < LENGTH(cases); i++)
    assert_null(strstr(ptx_of(f, true, cases[i][0], cases[i][1]), "griddepcontrol"));
  assert_null(strstr(ptx_of(f, true, OWN_WAIT, NULL), "launch_dependents"));
}

static void it_is_part_of_the_key_where_it_applies(void **state) {
  USE_FIXTURE;
  const char *dir = text_of("dir=%s/cache", f->directory);
  for (int round = 0; round < 4; round++) {
    fixture_reopen(f, (const char *[]){dir, round % 2 ? "overlap=1" : "overlap=0", NULL});
    hk_def *def = define(f, PLAIN, "answer", HK_PARAM(int *), HK_PARAM(const int *));
    assert_ok(hk_def_compile(def, open_target(f, "cuda,arch=sm_90"), NULL));
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), round < 2);
    assert_ok(hk_def_compile(def, open_target(f, "cuda,arch=sm_80"), NULL));
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), (round < 2) + (round < 1));
  }
}

/* Returns a bit for each node of the graph that has a programmatic edge. */
static unsigned edges_of(fixture *f, hk_kernel *const kernels[STEP], const uint64_t flags[STEP],
                         bool has_lanes) {
  hk_batch *batch;
  int32_t *out = allocate_ints(f->target, 1), *none = NULL;
  assert_ok(hk_batch_create(f->target, &batch));
  for (int step = 0; step < 3; step++) {
    for (int i = 0; i < STEP; i++) {
      assert_ok(hk_batch_lane(batch, has_lanes ? i / 2 : 0));
      assert_ok(hk_launch(kernels[i], ONE_THREAD(.flags = flags[i], .batch = batch),
                          (void *[]){&out, &none}));
    }
    assert_ok(hk_batch_submit(batch, NULL));
  }
  hk_batch_destroy(batch);
  assert_int_equal(the_double->last_node_count, STEP);
  unsigned edges = 0;
  for (int i = 0; i < STEP; i++)
    edges |= (unsigned)the_double->last_nodes[i].has_programmatic_edge << i;
  return edges;
}

static void an_edge_is_programmatic_only_where_that_is_safe(void **state) {
  USE_DOUBLE;
  enum { P = HK_LAUNCH_PROGRAMMATIC, C = HK_LAUNCH_COOPERATIVE };
  hk_kernel *w = kernel_of(f, PLAIN);
  assert_int_equal(edges_of(f, (hk_kernel *[]){w, w, w, w}, (uint64_t[]){P, P, 0, P}, false), 10);
  turn_on(f);
  w = kernel_of(f, PLAIN);
  hk_kernel *own = kernel_of(f, OWN_WAIT);
  const struct {
    hk_kernel *kernels[STEP];
    uint64_t flags[STEP];
    bool has_lanes;
    unsigned edges;
  } cases[] = {{{w, w, w, w}, {0}, false, 14},
               {{w, own, w, own}, {0}, false, 4},
               {{w, own, own, w}, {0, P, P, 0}, false, 4},
               {{w, w, w, w}, {0, C, 0, 0}, false, 8},
               {{w, w, w, w}, {0, 0, 0, P}, true, 8}};
  for (size_t i = 0; i < LENGTH(cases); i++)
    assert_int_equal(edges_of(f, cases[i].kernels, cases[i].flags, cases[i].has_lanes),
                     cases[i].edges);
}

static void a_direct_launch_of_a_waiting_kernel_never_starts_early(void **state) {
  USE_DOUBLE;
  turn_on(f);
  int32_t *out = allocate_ints(f->target, 1), *none = NULL;
  for (int has_own_wait = 0; has_own_wait < 2; has_own_wait++) {
    assert_ok(hk_launch(kernel_of(f, has_own_wait ? OWN_WAIT : PLAIN),
                        ONE_THREAD(.flags = HK_LAUNCH_PROGRAMMATIC), (void *[]){&out, &none}));
    assert_int_equal(the_double->last.attributes[0].value.programmaticStreamSerializationAllowed,
                     has_own_wait);
  }
}

static void code_from_the_disk_still_overlaps(void **state) {
  USE_DOUBLE;
  const char *dir = text_of("dir=%s/cache", f->directory);
  for (int round = 0; round < 2; round++) {
    fixture_reopen(f, (const char *[]){dir, "overlap=1", NULL});
    hk_kernel *w = kernel_of(f, PLAIN);
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_DISK_HITS), round);
    assert_int_equal(edges_of(f, (hk_kernel *[]){w, w, w, w}, (uint64_t[STEP]){0}, false), 14);
  }
}

static void variables_and_templates_survive(void **state) {
  USE_FIXTURE;
  turn_on(f);
  const char *text = "__device__ int unused = 5;\nnamespace { __device__ int hidden = 7; }\n"
                     "template <int N> static __global__ void yields_(int *out) {\n"
                     "  *out = N + hidden++;\n}\n";
  hk_kernel *kernel = must_lookup(define(f, text, "yields_<3>", HK_PARAM(int *)), f->target, NULL);
  void *address;
  size_t size;
  assert_ok(hk_kernel_global(kernel, "unused", &address, &size));
  assert_int_equal(size, sizeof(int));
  assert_ok(hk_kernel_global(kernel, "hidden", &address, &size));
  if (!the_double)
    assert_stores(f->target, kernel, 10);
}

static void errors_are_reported_as_without_it(void **state) {
  USE_FIXTURE;
  turn_on(f);
  hk_def *def = define(f, COPY "{ asm volatile(\"no_such;\"); }", "answer", HK_PARAM(int *),
                       HK_PARAM(const int *));
  assert_fails(try_lookup(def, f->target, NULL), HK_ERROR_COMPILE, "NVRTC", "no_such");
  def = define(f, PLAIN, "other", HK_PARAM(int *));
  assert_fails(try_lookup(def, f->target, NULL), HK_ERROR_SIGNATURE, "other", "answer");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(the_wait_comes_first_and_no_load_may_pass_it),
      CUDA_TEST(what_cannot_be_made_safe_is_left_alone),
      CUDA_TEST(it_is_part_of_the_key_where_it_applies),
      CUDA_TEST(an_edge_is_programmatic_only_where_that_is_safe),
      CUDA_TEST(a_direct_launch_of_a_waiting_kernel_never_starts_early),
      CUDA_TEST(code_from_the_disk_still_overlaps),
      CUDA_TEST(variables_and_templates_survive),
      CUDA_TEST(errors_are_reported_as_without_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
