/* <hkcache/hk.hpp> on each backend. */
#include <hkcache/hk.hpp>

#include <atomic>
#include <malloc.h>
#include <thread>

#if HK_WITH_CUDA
#include <cuda_fp16.h>
#endif

extern "C" {
#define _Noreturn __attribute__((noreturn))
#include "support/support.h"
}

/* The statement throws that class, with that status and with those words in its message. */
#define assert_throws(statement, type, code, words)                                                \
  check_thrown<type>([&] { statement; }, code, words, __LINE__)

template <class Error, class Body>
static void check_thrown(const Body &body, hk_status status, const char *words, int line) {
  const char *fault = "nothing was thrown";
  try {
    body();
  } catch (const hk::error &e) {
    if (typeid(e) == typeid(Error) && e.status() == status && std::strstr(e.what(), words))
      return;
    fault = text_of("%s, %s: %s", typeid(e).name(), hk_status_name(e.status()), e.what());
  }
  test_stop(__FILE__, line, "expected \"%s\", but %s", words, fault);
}

/* Device memory. */
template <class T>
class buffer {
public:
  buffer(hk_target *target, const std::vector<T> &values) : target_(target), size_(values.size()) {
    hk::check(hk_memory_alloc(target, size_ * sizeof(T), &memory_));
    hk::check(hk_memory_write(target, memory_, values.data(), size_ * sizeof(T)));
  }
  buffer(const buffer &) = delete;
  ~buffer() {
    hk_memory_free(target_, memory_);
  }

  operator T *() const {
    return static_cast<T *>(memory_);
  }
  std::vector<T> read() const {
    std::vector<T> values(size_);
    hk::check(hk_memory_read(target_, values.data(), memory_, size_ * sizeof(T)));
    return values;
  }
  /* The driver's double runs no kernel, so only the calls are tested there. */
  bool holds(const std::vector<T> &expected) const {
    return read() == expected || test_driver_is_double();
  }

private:
  hk_target *target_;
  size_t size_;
  void *memory_ = nullptr;
};

static uint64_t stat(const fixture *f, hk_stat counter) {
  return hk_cache_stat(f->cache, counter);
}

static const char add_text[] = PORTABLE "#ifndef STEP\n#define STEP 1\n#endif\n"
                                        "KERNEL void add(int n, GLOBAL int *x) {\n"
                                        "  FOR_EACH(i, n) x[i] += STEP;\n"
                                        "}\n"
                                        "KERNEL void twice(int n, GLOBAL int *x) {\n"
                                        "  FOR_EACH(i, n) x[i] *= 2;\n"
                                        "}\n";
using int_kernel = hk::kernel<void(int, int *)>;

/* ---- Kernels ---- */

template <class T>
class stream {
public:
  explicit stream(hk_target *target) : target_(target) {}

  void run(int n, T *a, T *b) const {
    fill_(target_, hk::threads(n, 64), n, T(3), a);
    triad_.lookup(target_).launch(hk::threads(n), n, T(2), a, b);
  }

private:
  static std::string source() {
    return "typedef " + hk::type_name<T>() +
           " T;\n" PORTABLE
           "KERNEL void fill(int n, T v, GLOBAL T *a) { FOR_EACH(i, n) a[i] = v; }\n"
           "KERNEL void triad(int n, T s, GLOBAL const T *a, GLOBAL T *b) {\n"
           "  FOR_EACH(i, n) b[i] += s * a[i] + i;\n"
           "}\n";
  }

  hk_target *target_;
  hk::kernel<void(int, T, T *)> fill_{source(), "fill"};
  hk::kernel<void(int, T, const T *, T *)> triad_{source(), "triad"};
};

template <class T>
static void run_streams(hk_target *target) {
  const buffer<T> a(target, {0, 0, 0}), b(target, {1, 1, 1});
  const std::vector<stream<T>> streams(3, stream<T>(target));
  for (const stream<T> &one : streams)
    one.run(3, a, b);
  stream<T>(target).run(3, a, b);
  require(b.holds({25, 29, 33}));
}

static void members_of_a_class_template_share_one_compile(void **state) {
  USE_FIXTURE;
  run_streams<float>(f->target);
  run_streams<int>(f->target);
  assert_int_equal(stat(f, HK_STAT_COMPILES), 2);
  assert_int_equal(stat(f, HK_STAT_LOADS), 2);
}

HK_KERNEL(twice, add_text, (int, n), (int *, x));

static void text_and_sources_share_a_module_with_the_macro(void **state) {
  USE_FIXTURE;
  const buffer<int> x(f->target, {1, 2});
  hk_source source = {};
  source.struct_size = sizeof source;
  source.text = add_text;
  const hk::config two = hk::threads(2);
  int_kernel(add_text, "add")(f->target, two, 2, x);
  assert_ok(twice_launch(twice_lookup(f->target, nullptr), &two, 2, x));
  int_kernel(source, "add")(f->target, &two, 2, x);
  int_kernel::handle::cast(twice_lookup(f->target, nullptr).handle)({1, 2}, 2, x);
  require(x.holds({10, 14}));
  assert_int_equal(stat(f, HK_STAT_LOADS), 1);
  assert_throws(hk::handle<void(float, int *)>::cast(twice_lookup(f->target, nullptr).handle),
                hk::signature_error, HK_ERROR_SIGNATURE, "parameter 1");
}

static void a_kernel_outlives_its_program_and_frees_it(void **state) {
  USE_FIXTURE;
  const buffer<int> x(f->target, {1});
  int_kernel add, other;
  {
    const hk::program program(std::string("#include \"step.h\"\n") + add_text,
                              {{"step.h", "#define STEP 5"}});
    require(program.kernels(f->target) == std::vector<std::string>({"add", "twice"}));
    add = {program, "add"};
    other = program.kernel<void(int, int *)>("twice");
    require(program.def("add") == program.def("add"));
    add(f->target, hk::threads(1), 1, x);
  }
  add(f->target, hk::threads(1), 1, x);
  other(f->target, hk::threads(1), 1, x);
  other = add; /* what its call site remembers must go too */
  other(f->target, hk::threads(1), 1, x);
  const int_kernel &same = other;
  other = same;
  add = {};
  int_kernel moved = std::move(other);
  moved(f->target, hk::threads(1), 1, x);
  require(x.holds({32}));
  assert_int_equal(stat(f, HK_STAT_COMPILES), 1);
  assert_int_equal(stat(f, HK_STAT_LOADED), 1);
  moved = {};
  assert_int_equal(stat(f, HK_STAT_LOADED), 0);
  assert_throws(moved.lookup(f->target), hk::error, HK_ERROR_INVALID, "is empty");
}

static void instances_leave_nothing_behind(void **state) {
  USE_FIXTURE;
  const auto churn = [&](int count) {
    for (int i = 0; i < count; i++) {
      int_kernel(add_text, "add").lookup(f->target);
      const int_kernel own(hk::program(add_text + ("// " + std::to_string(i))), "add");
    }
    return mallinfo2().uordblks;
  };
  const size_t before = churn(100);
  require(churn(2000) < before + 16000); /* no allocation is as small as 8 bytes */
}

static void threads_share_a_kernel_with_more_keys_than_ways(void **state) {
  USE_FIXTURE;
  const int_kernel add(add_text, "add");
  const hk::options steps[] = {{}, {"-DSTEP=" + std::to_string(2)}, "-DUNUSED -DSTEP=3"};
  std::atomic<int> right{0};
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      const buffer<int> x(f->target, {0});
      for (int i = 0; i < 30; i++) {
        add(f->target, steps[i % 3], hk::threads(1), 1, x);
        int_kernel(add).launch(f->target, steps[i % 3], hk::threads(1), 1, x);
      }
      right += x.holds({120});
    });
  for (std::thread &thread : threads)
    thread.join();
  assert_int_equal(right, 4);
  assert_int_equal(stat(f, HK_STAT_COMPILES), 3);
}

static void a_name_expression_picks_an_instance(void **state) {
  USE_FIXTURE;
  if (!test_backend_is("cuda"))
    skip();
  const hk::program program("template <class T, int N> __global__ void put(T *x) { *x = N; }");
  const hk::kernel<void(double *)> put(program, "put<" + hk::type_name<double>() + ", 7>");
  const buffer<double> x(f->target, {0});
  put(f->target, {1, 1}, x);
  require(x.holds({7}));
  put.compile(hk::target(f->cache, "cuda,arch=sm_80"));
}

/* ---- Parameter types ---- */

enum class mode : int32_t { off, on = 7 };

struct body {
  int32_t id;
  float mass;
  mode kind;
  std::array<float, 3> at;
};

struct swapped {
  float mass;
  int32_t id, kind;
  float at[3];
};

static void structs_arrays_and_enums_arrive_and_are_checked(void **state) {
  USE_FIXTURE;
  const hk::program program(
      PORTABLE "typedef struct { float x, y, z; } triple;\n"
               "typedef struct { int id; float mass; int kind; triple at; } body;\n"
               "#ifdef HK_OPENCL\n#define FLAG uchar\n"
               "#elif defined(HK_CUDA)\n#define FLAG bool\n"
               "#else\n#define FLAG _Bool\n#endif\n"
               "KERNEL void sum(triple t, body b, GLOBAL const body *p, int m, FLAG flag,\n"
               "                GLOBAL float *out) {\n"
               "  out[0] = t.x + 10 * t.y + 100 * t.z;\n"
               "  out[1] = b.id + b.mass + b.kind + b.at.z;\n"
               "  out[2] = p[1].mass + p[1].at.y;\n"
               "  out[3] = flag ? m : -1;\n"
               "}\n");
  using triple = std::array<float, 3>;
  const body one = {1, 0.5F, mode::on, {0, 0, 20}}, two = {0, 3, mode::off, {0, 40, 0}};
  const buffer<body> bodies(f->target, {one, two});
  const buffer<float> out(f->target, {0, 0, 0, 0});
  const hk::kernel<void(triple, body, const body *, mode, bool, float *)> sum(program, "sum");
  sum(f->target, hk::threads(1, 1), {1, 2, 3}, one, bodies, mode::on, true, out);
  require(out.holds({321, 28.5F, 43, 7}));

  const hk::kernel<void(std::array<int, 3>, body, body *, mode, bool, float *)> a(program, "sum");
  const hk::kernel<void(triple, swapped, body *, mode, bool, float *)> b(program, "sum");
  const hk::kernel<void(triple, body, swapped *, mode, bool, float *)> c(program, "sum");
  const hk::kernel<void(triple, body, body *, mode, bool, double *)> d(program, "sum");
  assert_throws(a.lookup(f->target), hk::signature_error, HK_ERROR_SIGNATURE, "std::array<int, 3");
  assert_throws(b.lookup(f->target), hk::signature_error, HK_ERROR_SIGNATURE,
                "2 is declared as 'sw");
  assert_throws(c.lookup(f->target), hk::signature_error, HK_ERROR_SIGNATURE, "parameter 3");
  assert_throws(d.lookup(f->target), hk::signature_error, HK_ERROR_SIGNATURE, "parameter 6");
  assert_int_equal(stat(f, HK_STAT_COMPILES), 1);
}

static void cuda_takes_halves(void **state) {
  if (!test_backend_is("cuda"))
    skip();
  (void)state;
#if HK_WITH_CUDA
  USE_FIXTURE;
  static const char text[] =
      "#include <cuda_fp16.h>\n"
      "extern \"C\" __global__ void axpy(__half2 a, __half b, const __half2 *x, float *out) {\n"
      "  __half2 y = __hfma2(a, x[threadIdx.x], __half2half2(b));\n"
      "  out[2 * threadIdx.x] = __low2float(y);\n"
      "  out[2 * threadIdx.x + 1] = __high2float(y);\n"
      "}\n";
  const hk::kernel<void(__half2, __half, const __half2 *, float *)> axpy(text, "axpy");
  const buffer<__half2> x(f->target, {__floats2half2_rn(1, 2), __floats2half2_rn(3, 4)});
  const buffer<float> out(f->target, {0, 0, 0, 0});
  axpy(f->target, {1, 2}, __floats2half2_rn(2, -0.5F), __float2half(0.25F), x, out);
  require(out.holds({2.25F, -0.75F, 6.25F, -1.75F}));
  const hk::kernel<void(float, __half, const __half2 *, float *)> wrong(text, "axpy");
  assert_throws(wrong.lookup(f->target), hk::signature_error, HK_ERROR_SIGNATURE, "parameter 1");
#endif
}

static void opencl_takes_local_memory(void **state) {
  USE_FIXTURE;
  if (!test_backend_is("opencl"))
    skip();
  const hk::kernel<void(hk_opencl_local, _cl_mem *)> reverse(
      "__kernel void reverse(__local int *tile, __global int *x) {\n"
      "  tile[get_local_id(0)] = x[get_global_id(0)];\n"
      "  barrier(CLK_LOCAL_MEM_FENCE);\n"
      "  x[get_global_id(0)] = tile[1 - get_local_id(0)];\n"
      "}\n",
      "reverse");
  const buffer<int> x(f->target, {1, 2, 3, 4});
  reverse(f->target, hk::threads(4, 2), {2 * sizeof(int)},
          reinterpret_cast<_cl_mem *>(static_cast<int *>(x)));
  require(x.holds({2, 1, 4, 3}));

  hk_native_target native = {sizeof native, nullptr, nullptr, nullptr};
  hk::check(hk_target_native(f->target, &native));
  const hk::target adopted =
      hk::target::adopt_opencl(f->cache, static_cast<_cl_context *>(native.context),
                               static_cast<_cl_device_id *>(native.device));
  reverse(adopted, hk::grid(1, 2).on(native.stream), {2 * sizeof(int)},
          reinterpret_cast<_cl_mem *>(static_cast<int *>(x)));
  require(x.holds({1, 2, 4, 3}));
}

/* ---- Owners, sizes and errors ---- */

static void owners_end_what_they_hold(void **state) {
  USE_FIXTURE;
  const int_kernel add(hk::program::from_file(write_file(f->directory, "add.c", add_text)), "add");
  hk::cache cache{"dir=" + std::string(f->directory) + "/cache"};
  hk::target first(cache, test_target_spec()), target = std::move(first);
  require(!first && target); /* NOLINT(bugprone-use-after-move,clang-analyzer-cplusplus.Move) */
  require(test_backend_is(target.backend().c_str()));
  {
    const buffer<int> x(target, {1});
    hk::batch batch(target);
    add(target, hk::threads(1).into(batch), 1, x);
    add(target, hk::threads(1).into(batch), 1, x);
    require(x.holds({1}));
    batch.submit();
    add(target, hk::threads(1).into(batch), 1, x);
    batch = hk::batch(target);
    batch.submit();
    target.sync();
    require(x.holds({3}));
  }
  assert_int_equal(cache.stat(HK_STAT_DISK_WRITES), 1);

  const int_kernel::handle handle = add.lookup(target);
  hk_target *closed = target;
  target = {};
  assert_throws(add.lookup(closed), hk::error, HK_ERROR_STALE, "closed");
  assert_int_equal(handle.try_launch(hk::threads(1), 0, nullptr), HK_ERROR_STALE);
  target = {cache, test_target_spec()};
  add.lookup(target);
  cache.reset();
  assert_throws(add(target, hk::threads(1), 0, nullptr), hk::error, HK_ERROR_STALE, "'add'");
}

static bool has_sizes(const hk::config &c, const std::array<uint32_t, 7> &sizes) {
  return sizes == std::array<uint32_t, 7>{c.dims,     c.grid[0],  c.grid[1], c.grid[2],
                                          c.block[0], c.block[1], c.block[2]};
}

static void sizes_round_up_and_never_wrap(void **) {
  const uint64_t big = uint64_t{1} << 33;
  require(has_sizes(hk::grid({2, 3}, 64), {2, 2, 3, 1, 64, 1, 1}));
  require(has_sizes(hk::threads({5, 6, 7}), {3, 5, 6, 7, 0, 0, 0}));
  require(has_sizes(hk::threads({33, 32}, {16, 16}), {2, 3, 2, 1, 16, 16, 1}));
  require(has_sizes(hk::threads(0, 64), {1, 0, 1, 1, 64, 1, 1}));
  require(has_sizes(hk::threads(big + 1, 256), {1, (1 << 25) + 1, 1, 1, 256, 1, 1}));
  assert_int_equal(hk::threads(1).shared(48).shared_bytes, 48);
  assert_throws(hk::threads(big), hk::error, HK_ERROR_LIMIT, "32 bits");
  assert_throws((void)hk::config().shared(big), hk::error, HK_ERROR_LIMIT, "32 bits");
  assert_throws(hk::threads(-1, 64), hk::error, HK_ERROR_INVALID, "negative");
  assert_throws(hk::threads(1, 0), hk::error, HK_ERROR_INVALID, "block size is 0");
  assert_throws(hk::grid(1, 0), hk::error, HK_ERROR_INVALID, "block size is 0");
  assert_throws((void)hk::config().into(hk::batch()), hk::error, HK_ERROR_INVALID, "is empty");
}

static void equal_options_are_one_pointer(void **) {
  const hk::options list = {"-DA=1", std::string("-DB=x y")};
  require(list.get() && list == hk::options("-DA=1 '-DB=x y'"));
  require(list == hk::options(std::vector<std::string_view>{{"-DA=12", 5}, "-DB=x y"}));
  require(list != hk::options("-DA=1"));
  require(!hk::options() && !hk::options("") && !hk::options(std::vector<std::string>()));
  assert_throws(hk::options(std::string("-DA\0B", 5)), hk::error, HK_ERROR_INVALID, "NUL");
  assert_throws(hk::options({"-DA", nullptr}), hk::error, HK_ERROR_INVALID, "NULL");
}

static void failures_throw_their_class(void **state) {
  USE_FIXTURE;
  const int_kernel broken(PORTABLE "KERNEL void k(int n, GLOBAL int *x) { *x = oops; }", "k");
  assert_throws(broken.lookup(f->target), hk::compile_error, HK_ERROR_COMPILE, "oops");
  assert_throws(int_kernel(add_text, "absent").lookup(f->target), hk::signature_error,
                HK_ERROR_SIGNATURE, "twice");
  assert_throws(int_kernel(add_text, "no;name"), hk::error, HK_ERROR_INVALID, "no;name");
  assert_throws(int_kernel("", "k"), hk::error, HK_ERROR_INVALID, "empty");
  assert_throws(int_kernel(hk::program(), "k"), hk::error, HK_ERROR_INVALID, "`program` is NULL");
  assert_throws(broken.lookup(hk::target()), hk::error, HK_ERROR_INVALID, "target");
  assert_throws(hk::target("abacus"), hk::error, HK_ERROR_INVALID, "abacus");
  assert_throws(hk::cache("colour=red"), hk::error, HK_ERROR_INVALID, "colour");
  assert_throws(hk::program::from_file("/no/such.cu"), hk::error, HK_ERROR_IO, "/no/such.cu");
}

static void an_error_has_the_drivers_code(void **state) {
  USE_FIXTURE;
  if (test_backend_is("host"))
    skip();
  int code = 0;
  try {
    /* An OpenCL driver may put off an allocation, but not a build. */
    void *memory;
    if (test_backend_is("opencl"))
      hk::kernel<void(int)>("__kernel void k(int a) { nonsense; }", "k").lookup(f->target);
    else
      hk::check(hk_memory_alloc(f->target, size_t{1} << 60, &memory));
  } catch (const hk::error &e) {
    code = e.driver_code();
  }
  require(code != 0 && code == hk_last_driver_code());
}

int main() {
  const CMUnitTest tests[] = {
      FIXTURE_TEST(members_of_a_class_template_share_one_compile),
      FIXTURE_TEST(text_and_sources_share_a_module_with_the_macro),
      FIXTURE_TEST(a_kernel_outlives_its_program_and_frees_it),
      FIXTURE_TEST(instances_leave_nothing_behind),
      FIXTURE_TEST(threads_share_a_kernel_with_more_keys_than_ways),
      FIXTURE_TEST(a_name_expression_picks_an_instance),
      FIXTURE_TEST(structs_arrays_and_enums_arrive_and_are_checked),
      FIXTURE_TEST(cuda_takes_halves),
      FIXTURE_TEST(opencl_takes_local_memory),
      FIXTURE_TEST(owners_end_what_they_hold),
      cmocka_unit_test(sizes_round_up_and_never_wrap),
      cmocka_unit_test(equal_options_are_one_pointer),
      FIXTURE_TEST(failures_throw_their_class),
      FIXTURE_TEST(an_error_has_the_drivers_code),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
