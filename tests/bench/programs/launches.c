/* Counts launches through a driver. Usage: launches TARGET OUTPUT.json
 * Without such a target, its status is that of a skipped test. */
#include <stdio.h>

#include <hkcache/bench.h>
#include <hkcache/hk.h>
#include <hkcache/memory.h>

HK_KERNEL(increment,
          "#ifdef HK_CUDA\n"
          "extern \"C\" __global__ void increment(int *total) { ++*total; }\n"
          "#else\n"
          "__kernel void increment(__global int *total) { ++*total; }\n"
          "#endif",
          (int *, total));

typedef struct launches {
  hk_target *target;
  void *total;
  int succeeded;
} launches;

static void launch_all(void *user, size_t iterations) {
  static const hk_launch_config one = {.grid = {1}, .block = {1}};
  launches *l = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    l->succeeded += increment_launch(increment_lookup(l->target, NULL), &one, l->total) == HK_OK;
}

static int fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int argc, char **argv) {
  launches l = {0};
  int total = 0;
  hk_status opened = argc == 3 ? hk_target_open(NULL, argv[1], &l.target) : HK_ERROR_UNAVAILABLE;
  if (opened == HK_ERROR_UNAVAILABLE)
    return 77;
  if (opened || hk_memory_alloc(l.target, sizeof total, &l.total) ||
      hk_memory_write(l.target, l.total, &total, sizeof total))
    return fail(hk_last_error());
  hk_bench *bench = NULL;
  double count = 0;
  if (hk_bench_create(NULL, &bench) ||
      hk_bench_count(bench, launch_all, hk_bench_empty_loop, &l, 100, &count) ||
      hk_bench_record(bench, "launch", count, HK_BENCH_NO_BUDGET) || hk_bench_write(bench, argv[2]))
    return fail(hk_bench_last_error());
  hk_bench_destroy(bench);
  if (hk_memory_read(l.target, &total, l.total, sizeof total))
    return fail(hk_last_error());
  return total >= 200 && total == l.succeeded ? 0 : fail("some launches did not run");
}
