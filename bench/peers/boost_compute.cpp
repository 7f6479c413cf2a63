/* hk_cached_lookup against a real C++ kernel cache, Boost.Compute's program_cache.
 *
 * Both hold the same OpenCL source, built with several lists of options on one context. The peer is
 * given strings that already exist, and stops at the program, from which a caller would still have
 * to make a kernel. It has no lock, because it is for one thread. */
#define CL_TARGET_OPENCL_VERSION 120
#include <array>
#include <exception>
#include <string>
#include <vector>

#include <boost/compute/utility/program_cache.hpp>
#include <hkcache/query.h>

extern "C" {
#include "../suite/device.h"
}

namespace {

namespace compute = boost::compute;

constexpr size_t turns = 101, lookups_in_a_turn = 4096, counted_lookups = 64;
constexpr size_t most_variants = 8;

struct Job {
  const suite_backend *backend;
  size_t variant_count; /* a power of two */
};

struct Variant {
  const hk_options *options;
  hk_kernel *handle;
  std::string flags;
  cl_program program;
};

struct Contest {
  hk_target *target = nullptr;
  hk_def *def = nullptr;
  compute::context context;
  compute::program_cache programs{most_variants};
  const std::string name = "axpy", source = suite_axpy_text;
  std::vector<Variant> variants;
  size_t wrong = 0;
};

bool ask_hkcache(Contest &c, const Variant &variant) {
  return hk_cached_lookup(c.def, c.target, variant.options) == variant.handle;
}

bool ask_peer(Contest &c, const Variant &variant) {
  return c.programs.get_or_build(c.name, variant.flags, c.source, c.context).get() ==
         variant.program;
}

bool ask_nobody(Contest & /* unused */, const Variant &variant) {
  __asm__ volatile("" : : "r"(&variant) : "memory");
  return true;
}

template <bool (*ask)(Contest &, const Variant &)>
void loop(void *user, size_t iterations) {
  Contest &c = *static_cast<Contest *>(user);
  const Variant *variants = c.variants.data();
  const size_t mask = c.variants.size() - 1;
  size_t wrong = 0;
  for (size_t i = 0; i < iterations; i++)
    wrong += !ask(c, variants[i & mask]);
  c.wrong += wrong;
}

bool add_variant(Contest &c) {
  const std::string salt = "-DSALT=" + std::to_string(c.variants.size());
  const char *flag = salt.c_str();
  Variant variant{nullptr, nullptr, "-DHK_OPENCL " + salt, nullptr};
  if (!suite_ok(hk_options_intern(&flag, 1, &variant.options)) ||
      !suite_ok(hk_lookup(c.def, c.target, variant.options, &variant.handle)))
    return false;
  variant.program = c.programs.get_or_build(c.name, variant.flags, c.source, c.context).get();
  c.variants.push_back(variant);
  return true;
}

bool prepare(Contest &c, size_t variant_count) {
  hk_native_target native{};
  native.struct_size = sizeof native;
  hk_source source{};
  source.struct_size = sizeof source;
  source.text = suite_axpy_text;
  hk_entry entry{};
  entry.name = "axpy";
  entry.param_count = HK_PARAMS_INFERRED;
  if (!suite_ok(hk_target_native(c.target, &native)) ||
      !suite_ok(hk_def_create(&source, &entry, 1, &c.def)))
    return false;
  c.context = compute::context(static_cast<cl_context>(native.context));
  while (c.variants.size() < variant_count)
    if (!add_variant(c))
      return false;
  return true;
}

double nanoseconds_each(hk_bench_loop_fn *run, Contest &c) {
  const double start = suite_now();
  run(&c, lookups_in_a_turn);
  return (suite_now() - start) * 1e9 / lookups_in_a_turn;
}

bool measure(gb_state *state, Contest &c) {
  double ours = 0, theirs = 0;
  if (!suite_count(loop<ask_hkcache>, loop<ask_nobody>, &c, counted_lookups, &ours) ||
      !suite_count(loop<ask_peer>, loop<ask_nobody>, &c, counted_lookups, &theirs) || !suite_pin(0))
    return false;
  suite_report_instructions(state, ours);
  gb_counter(state, "peer_instructions", theirs);

  std::array<double, turns> our_ns{}, their_ns{}, ratios{};
  gb_start(state);
  for (size_t i = 0; i < turns; i++) {
    our_ns[i] = nanoseconds_each(loop<ask_hkcache>, c);
    their_ns[i] = nanoseconds_each(loop<ask_peer>, c);
    ratios[i] = their_ns[i] / our_ns[i];
  }
  gb_stop(state);
  gb_counter(state, "ns", suite_median(our_ns.data(), turns));
  gb_counter(state, "peer_ns", suite_median(their_ns.data(), turns));
  gb_counter(state, "ratio", suite_median(ratios.data(), turns));
  return suite_unpin() && (!c.wrong || gb_fail("%zu lookups gave the wrong kernel", c.wrong));
}

bool run(gb_state *state, void *arg) {
  const Job &job = *static_cast<const Job *>(arg);
  const suite_device *device = suite_device_get(job.backend);
  if (!device)
    return false;
  Contest c;
  c.target = device->target;
  bool right = false;
  try {
    right = prepare(c, job.variant_count) && measure(state, c);
  } catch (const std::exception &error) {
    gb_fail("Boost.Compute failed: %s", error.what());
  }
  hk_def_release(c.def);
  return right;
}

} // namespace

SUITE_GROUP(52) {
  gb_options options{};
  options.iterations = 1;
  for (const suite_backend *backend : {&suite_opencl_cpu, &suite_opencl_gpu})
    for (const size_t count : {size_t{1}, most_variants}) {
      const Job job{backend, count};
      gb_add(run, &job, sizeof job, options, "boost_compute/%s/%zu", backend->name, count);
    }
}
