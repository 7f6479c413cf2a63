/* Adds hkcache's instruction counter to a Google Benchmark, by a change of one line:
 *
 *   for (auto _ : hk::counted(state))
 *     step();
 *
 * The benchmark gains the counters `instructions`, `rep_bytes`, `least` and `most`, which `hkcache
 * gate` reads from its JSON. Link with `pkg-config --libs hkcache-bench`. */
#ifndef HKCACHE_GOOGLE_BENCHMARK_HPP
#define HKCACHE_GOOGLE_BENCHMARK_HPP

#include <cstddef>
#include <memory>
#include <string>

#include <benchmark/benchmark.h>

#include <hkcache/bench.h>

namespace hk {

/* The body first runs up to 3 * `iterations` + 18 times to be counted, outside the benchmark's
 * time, and then as often as Google Benchmark asks. A count includes going round the loop. */
class counted {
public:
  explicit counted(benchmark::State &state, std::size_t iterations = 128,
                   double budget = HK_BENCH_NO_BUDGET)
      : state_(state), iterations_(iterations), budget_(budget) {}
  counted(const counted &) = delete;
  counted &operator=(const counted &) = delete;

  ~counted() {
    if (session_) /* after a `break` or an exception */
      finish_counting();
  }

  struct [[maybe_unused]] value {};

  struct iterator {
    counted *owner;
    std::size_t left;

    value operator*() const {
      return {};
    }
    void operator++() {
      --left;
    }
    bool operator!=(const iterator &) {
      return __builtin_expect(left != 0, 1) || (left = owner->next_run()) != 0;
    }
  };

  iterator begin() {
    /* The timer runs meanwhile, so that the body may pause it. */
    if (state_.KeepRunningBatch(state_.max_iterations))
      start_counting();
    return {this, 0};
  }

  iterator end() {
    return {this, 0};
  }

private:
  void start_counting() {
    hk_bench *bench = nullptr;
    bool failed = hk_bench_create(nullptr, &bench) || hk_bench_begin(bench, iterations_, &session_);
    bench_.reset(bench);
    is_running_ = true;
    if (failed)
      fail();
  }

  void fail() {
    if (!state_.error_occurred())
      state_.SkipWithError((std::string("hkcache: ") + hk_bench_last_error()).c_str());
  }

  void report(const char *name, double figure) {
    if (figure >= 0)
      state_.counters[name] = benchmark::Counter(figure, benchmark::Counter::kAvgThreads);
  }

  bool finish_counting() {
    hk_bench_figures figures = {sizeof figures, 0, 0, 0, 0};
    hk_bench_status status = hk_bench_end(session_, &figures);
    session_ = nullptr;
    if (status != HK_BENCH_OK) {
      fail();
      return false;
    }
    report("instructions", figures.instructions);
    report("rep_bytes", figures.rep_bytes);
    report("least", figures.least);
    report("most", figures.most);
    report("budget", budget_);
    return !state_.error_occurred();
  }

  __attribute__((noinline)) std::size_t next_run() {
    if (session_) {
      if (std::size_t length = hk_bench_advance(session_))
        return length;
      if (finish_counting()) {
        state_.ResumeTiming(); /* which starts the clocks afresh */
        return static_cast<std::size_t>(state_.max_iterations);
      }
    }
    if (is_running_)
      state_.KeepRunningBatch(state_.max_iterations); /* none are left, so this ends the run */
    return 0;
  }

  benchmark::State &state_;
  std::size_t iterations_;
  double budget_;
  std::unique_ptr<hk_bench, void (*)(hk_bench *)> bench_{nullptr, hk_bench_destroy};
  hk_bench_session *session_ = nullptr;
  bool is_running_ = false;
};

} // namespace hk

#endif
