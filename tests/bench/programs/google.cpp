/* Google Benchmarks with the counter, and a C++ loop for <hkcache/bench.h>.
 * Usage: google [FLAG...], or google OUTPUT.json. PLANTED=1 adds work. */
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include <hkcache/google_benchmark.hpp>

static const bool planted = std::getenv("PLANTED") != nullptr;

static void nops(benchmark::State &state) {
  for (auto _ : hk::counted(state)) /* NOLINT(*.DeadStores) */
    __asm__ __volatile__(".rept 37\n\tnop\n\t.endr");
}
BENCHMARK(nops)->Threads(1)->Threads(2);

static void nothing(benchmark::State &state) {
  for (auto _ : hk::counted(state, 10, 100)) /* NOLINT(*.DeadStores) */
    __asm__ __volatile__("");
}
BENCHMARK(nothing)->Iterations(1000);

static void pauses(benchmark::State &state) {
  for (auto _ : hk::counted(state, 4)) { /* NOLINT(*.DeadStores) */
    state.PauseTiming();
    state.counters["rounds"].value++;
    state.ResumeTiming();
  }
}
BENCHMARK(pauses)->Iterations(3);

static void gives_up(benchmark::State &state) {
  for (auto _ : hk::counted(state)) { /* NOLINT(*.DeadStores) */
    state.SkipWithError("no device");
    break;
  }
}
BENCHMARK(gives_up);

template <size_t Length>
static void emplace(benchmark::State &state) {
  std::vector<std::string> names;
  for (auto _ : hk::counted(state, Length)) /* NOLINT(*.DeadStores) */
    names.emplace_back(planted ? "a name that is too long to be stored in place" : "name");
}
BENCHMARK(emplace<10>)->Iterations(10);
BENCHMARK(emplace<100>)->Iterations(10);

namespace shop {
template <class T>
struct ledger {
  __attribute__((noinline)) void post(const std::string &note, T amount) {
    try {
      if (planted)
        throw std::range_error(note);
    } catch (const std::range_error &) {
      amount++;
    }
    HK_BENCH_KEEP(amount);
  }
};
} // namespace shop

static void posts(void *, size_t iterations) {
  shop::ledger<int> ledger;
  const std::string note = "note";
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    ledger.post(note, 1);
}

static int count_posts(const char *path) {
  hk_bench *bench = nullptr;
  double count = 0;
  bool failed = hk_bench_create(nullptr, &bench) ||
                hk_bench_count(bench, posts, hk_bench_empty_loop, nullptr, 2, &count) ||
                hk_bench_record(bench, "post", count, HK_BENCH_NO_BUDGET) ||
                hk_bench_write(bench, path);
  std::fputs(failed ? hk_bench_last_error() : "", stderr);
  hk_bench_destroy(bench);
  return failed;
}

int main(int argc, char **argv) {
  if (argc == 2 && *argv[1] != '-')
    return count_posts(argv[1]);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
