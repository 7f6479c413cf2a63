#include <hkcache/bench.h>

/* Needs the whole library linked, but no working counter. */
int main(void) {
  hk_bench *bench;
  return hk_bench_create("no such counter", &bench) != HK_BENCH_ERROR_INVALID;
}
