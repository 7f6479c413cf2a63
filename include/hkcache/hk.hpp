/* hkcache for C++17: owners, typed kernels and exceptions, on top of the C headers.
 *
 *   hk::target gpu("cuda");
 *   hk::kernel<void(int, float *)> twice(text, "twice");
 *   twice(gpu, hk::threads(n, 256), n, x);
 *
 * Each owner converts to its C pointer, and takes one wherever it takes another owner, so the two
 * interfaces mix freely. A call that fails throws hk::error. */
#ifndef HKCACHE_HK_HPP
#define HKCACHE_HK_HPP

#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <hkcache/batch.h>
#include <hkcache/cuda.h>
#include <hkcache/describe.hpp>
#include <hkcache/hk.h>
#include <hkcache/memory.h>
#include <hkcache/opencl.h>
#include <hkcache/program.h>
#include <hkcache/query.h>

#define HK_HOT_ __attribute__((always_inline))
#define HK_THROWS_ [[noreturn]] __attribute__((cold, noinline))

namespace hk {

/* ---- Errors ---- */

class error : public std::runtime_error {
public:
  error(hk_status failure, const std::string &message, int code = 0)
      : std::runtime_error(message), status_(failure), driver_code_(code) {}

  hk_status status() const noexcept {
    return status_;
  }
  /* The CUresult or cl_int with which a driver reported the failure, or 0 if no driver did. */
  int driver_code() const noexcept {
    return driver_code_;
  }

private:
  hk_status status_;
  int driver_code_;
};

/* HK_ERROR_COMPILE. what() holds the compiler's log. */
class compile_error : public error {
public:
  using error::error;
};

/* HK_ERROR_SIGNATURE: the source lacks the kernel, or its parameters are not as declared. */
class signature_error : public error {
public:
  using error::error;
};

/* Throws this thread's last failure, as after a C function has returned NULL. */
HK_THROWS_ inline void throw_last_error() {
  const hk_status status = hk_last_status();
  if (status == HK_ERROR_COMPILE)
    throw compile_error(status, hk_last_error(), hk_last_driver_code());
  if (status == HK_ERROR_SIGNATURE)
    throw signature_error(status, hk_last_error(), hk_last_driver_code());
  throw error(status, hk_last_error(), hk_last_driver_code());
}

/* For what a C function has just returned: hk::check(hk_cache_thaw(cache)). */
HK_HOT_ inline void check(hk_status status) {
  if (__builtin_expect(status != HK_OK, 0))
    throw_last_error();
}

/* The compiler's spelling of a type, for a flag such as -DT=float or a name such as sum<float>. */
template <class T>
std::string type_name() {
  return hk_detail::spell<T>();
}

} // namespace hk

namespace hk_detail {

HK_THROWS_ inline void refuse(hk_status status, const char *message) {
  throw hk::error(status, message);
}

/* A parameter that takes a C string, a std::string, a string_view or a filesystem::path. */
class string_arg {
public:
  string_arg(const char *string) : borrowed_(string) {}
  string_arg(std::string_view string) : copy_(whole(string)), is_copy_(true) {}
  string_arg(const std::string &string) : borrowed_(whole(string).data()) {}
  template <class Path, class = typename Path::string_type>
  string_arg(const Path &path) : string_arg(path.native()) {}

  const char *c_str() const {
    return is_copy_ ? copy_.c_str() : borrowed_;
  }

private:
  /* As in a source, the last byte may be the NUL that ends a C string. */
  static std::string_view whole(std::string_view string) {
    if (!string.empty() && string.find('\0') < string.size() - 1)
      refuse(HK_ERROR_INVALID, "a string holds a NUL byte; remove it, or give compiled code as "
                               "the `data` of an hk_source");
    return string;
  }

  const char *borrowed_ = nullptr;
  std::string copy_;
  bool is_copy_ = false;
};

template <class T>
using if_integer = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int>;
template <class T>
using if_string =
    std::enable_if_t<std::is_convertible_v<const T &, string_arg> && !std::is_null_pointer_v<T>,
                     int>;
template <class T>
using if_strings = if_string<decltype(*std::begin(std::declval<const T &>()))>;

/* Copies of the strings of a container, as a NULL-terminated list. */
class string_list {
public:
  template <class Strings>
  explicit string_list(const Strings &strings) {
    for (const auto &one : strings) {
      const string_arg &string = one;
      if (!string.c_str())
        refuse(HK_ERROR_INVALID, "a list of flags or settings holds NULL; leave it out");
      copies_.emplace_back(string.c_str());
    }
    for (const std::string &copy : copies_)
      pointers_.push_back(copy.c_str());
    pointers_.push_back(nullptr);
  }
  string_list(const string_list &) = delete;
  string_list &operator=(const string_list &) = delete;

  const char *const *data() const {
    return pointers_.data();
  }
  size_t size() const {
    return copies_.size();
  }

private:
  std::vector<std::string> copies_;
  std::vector<const char *> pointers_;
};

inline hk_source source_of(const char *text, const char *path = nullptr) {
  hk_source source = {};
  source.struct_size = sizeof source;
  source.text = text;
  source.path = path;
  return source;
}

template <class T, void (*End)(T *)>
class owner {
public:
  owner() noexcept = default;
  /* Takes over what a C function has made. */
  explicit owner(T *made) noexcept : pointer_(made) {}
  owner(owner &&other) noexcept : pointer_(other.release()) {}
  owner &operator=(owner &&other) noexcept {
    reset(other.release());
    return *this;
  }
  ~owner() {
    reset();
  }

  T *get() const noexcept {
    return pointer_;
  }
  operator T *() const noexcept {
    return pointer_;
  }
  /* Gives the object up without ending it. */
  [[nodiscard]] T *release() noexcept {
    return std::exchange(pointer_, nullptr);
  }
  void reset(T *made = nullptr) noexcept {
    if (T *old = std::exchange(pointer_, made))
      End(old);
  }

protected:
  T **out() noexcept {
    return &pointer_;
  }

private:
  T *pointer_ = nullptr;
};

} // namespace hk_detail

namespace hk {

/* ---- Options ---- */

/* An interned list of flags, which is as cheap to copy as a pointer. */
class options {
public:
  constexpr options() noexcept = default;
  constexpr options(const hk_options *interned) noexcept : pointer_(interned) {}
  /* One flag each: {"-DTILE=32", "-DT=" + name}, or a container such as a vector of strings. */
  options(std::initializer_list<hk_detail::string_arg> flags) {
    intern(hk_detail::string_list(flags));
  }
  template <class Strings, hk_detail::if_strings<Strings> = 0>
  options(const Strings &flags) {
    intern(hk_detail::string_list(flags));
  }
  /* One line, which is split as a shell would: options("-DTILE=32 -DT=float"). */
  template <class String, hk_detail::if_string<String> = 0>
  options(const String &line) {
    check(hk_options_split(hk_detail::string_arg(line).c_str(), &pointer_));
  }

  constexpr const hk_options *get() const noexcept {
    return pointer_;
  }
  constexpr operator const hk_options *() const noexcept {
    return pointer_;
  }

private:
  void intern(const hk_detail::string_list &flags) {
    check(hk_options_intern(flags.data(), flags.size(), &pointer_));
  }

  const hk_options *pointer_ = nullptr;
};

/* ---- Owners. Each can be moved but not copied, and has get(), release() and reset(). ---- */

class cache : public hk_detail::owner<hk_cache, hk_cache_destroy> {
public:
  using owner::owner;
  /* A new cache with the default settings, and those of the environment. */
  cache() {
    check(hk_cache_create(nullptr, out()));
  }
  /* Each setting is "name=value". */
  cache(std::initializer_list<hk_detail::string_arg> settings) {
    check(hk_cache_create(hk_detail::string_list(settings).data(), out()));
  }
  template <class String, hk_detail::if_string<String> = 0>
  explicit cache(const String &setting) : cache({hk_detail::string_arg(setting)}) {}
  template <class Strings, hk_detail::if_strings<Strings> = 0>
  explicit cache(const Strings &settings) {
    check(hk_cache_create(hk_detail::string_list(settings).data(), out()));
  }

  uint64_t stat(hk_stat counter) const noexcept {
    return hk_cache_stat(get(), counter);
  }
  void refresh() const {
    check(hk_cache_refresh(get()));
  }
  size_t trim(size_t keep) const noexcept {
    return hk_cache_trim(get(), keep);
  }
};

class target : public hk_detail::owner<hk_target, hk_target_close> {
public:
  using owner::owner;
  target() noexcept = default;
  /* `spec` is as for hk_target_open. Without a cache, the target is in the process's default one.
   */
  explicit target(const hk_detail::string_arg &spec) : target(nullptr, spec) {}
  target(hk_cache *in, const hk_detail::string_arg &spec) {
    check(hk_target_open(in, spec.c_str(), out()));
  }

  static target adopt_cuda(hk_cache *in, CUctx_st *context,
                           hk_cuda_form form = HK_CUDA_FORM_CUBIN) {
    target made;
    check(hk_target_adopt_cuda(in, context, form, made.out()));
    return made;
  }
  static target adopt_opencl(hk_cache *in, _cl_context *context, _cl_device_id *device) {
    target made;
    check(hk_target_adopt_opencl(in, context, device, made.out()));
    return made;
  }

  std::string backend() const {
    return hk_target_backend(get());
  }
  std::string name() const {
    return hk_target_name(get());
  }
  std::string architecture() const {
    return hk_target_architecture(get());
  }
  /* Waits for the NULL stream. */
  void sync() const {
    check(hk_target_sync(get()));
  }
};

template <class Signature>
class kernel;

/* A header in memory, under the name that #include gives it. */
struct header {
  std::string name, text;
};

class program : public hk_detail::owner<hk_program, hk_program_release> {
public:
  using owner::owner;
  program() noexcept = default;
  explicit program(const hk_source *source) {
    check(hk_program_create(source, out()));
  }
  explicit program(const hk_source &source) : program(&source) {}
  explicit program(const hk_detail::string_arg &text, const std::vector<header> &headers = {})
      : program(hk_detail::source_of(text.c_str()), headers) {}

  static program from_file(const hk_detail::string_arg &path,
                           const std::vector<header> &headers = {}) {
    return {hk_detail::source_of(nullptr, path.c_str()), headers};
  }

  /* The names of the plain kernels. It compiles if need be. */
  std::vector<std::string> kernels(hk_target *on, options flags = {}) const {
    const char *const *names;
    size_t count;
    check(hk_program_kernels(get(), on, flags, &names, &count));
    return std::vector<std::string>(names, names + count);
  }
  /* A definition with an inferred signature, which is the program's. */
  hk_def *def(const hk_detail::string_arg &name) const {
    hk_def *found;
    check(hk_program_def(get(), name.c_str(), &found));
    return found;
  }
  template <class Signature>
  hk::kernel<Signature> kernel(const hk_detail::string_arg &name) const {
    return {get(), name};
  }

private:
  program(hk_source source, const std::vector<header> &headers) {
    std::vector<hk_part> parts;
    parts.reserve(headers.size());
    for (const header &one : headers)
      parts.push_back({one.name.c_str(), one.text.c_str(), one.text.size(), HK_FORMAT_SOURCE});
    source.headers = parts.data();
    source.header_count = parts.size();
    check(hk_program_create(&source, out()));
  }
};

class batch : public hk_detail::owner<hk_batch, hk_batch_destroy> {
public:
  using owner::owner;
  batch() noexcept = default;
  explicit batch(hk_target *on) {
    check(hk_batch_create(on, out()));
  }

  void submit(void *stream = nullptr) {
    check(hk_batch_submit(get(), stream));
  }
  void lane(std::uint32_t number) const {
    check(hk_batch_lane(get(), number));
  }
  void join() const {
    check(hk_batch_join(get()));
  }
};

/* ---- Launch sizes ---- */

/* One to three sizes: n, {x, y} or {x, y, z} of any integer types, or CUDA's dim3. */
class dim {
public:
  template <class X, hk_detail::if_integer<X> = 0>
  constexpr dim(X x) : count_(1), sizes_{of(x), 1, 1} {}
  template <class X, class Y, hk_detail::if_integer<X> = 0, hk_detail::if_integer<Y> = 0>
  constexpr dim(X x, Y y) : count_(2), sizes_{of(x), of(y), 1} {}
  template <class X, class Y, class Z, hk_detail::if_integer<X> = 0, hk_detail::if_integer<Y> = 0,
            hk_detail::if_integer<Z> = 0>
  constexpr dim(X x, Y y, Z z) : count_(3), sizes_{of(x), of(y), of(z)} {}
  template <class Dim3, class = decltype(Dim3::x), class = decltype(Dim3::z)>
  constexpr dim(const Dim3 &d)
      : count_(d.z != 1   ? 3
               : d.y != 1 ? 2
                          : 1),
        sizes_{of(d.x), of(d.y), of(d.z)} {}

  constexpr uint32_t count() const noexcept {
    return count_;
  }
  /* An axis that was not given has the size 1. */
  constexpr uint64_t operator[](uint32_t axis) const noexcept {
    return sizes_[axis];
  }

private:
  template <class T>
  static constexpr uint64_t of(T size) {
    if (static_cast<int64_t>(size) < 0)
      hk_detail::refuse(HK_ERROR_INVALID, "a launch size is negative; give 0 or more");
    return static_cast<uint64_t>(size);
  }

  uint32_t count_;
  uint64_t sizes_[3];
};

/* An hk_launch_config, whose members may be set as in C. */
struct config : hk_launch_config {
  /* No sizes, which suits only a host kernel. */
  constexpr config() noexcept : hk_launch_config() {}
  constexpr config(const hk_launch_config &plain) noexcept : hk_launch_config(plain) {}
  /* As in <<<blocks, block_size>>>. */
  HK_HOT_ constexpr config(const dim &blocks, const dim &block_size) : hk_launch_config() {
    dims = blocks.count() > block_size.count() ? blocks.count() : block_size.count();
    set(0, blocks[0], block_size[0]);
    set(1, blocks[1], block_size[1]);
    set(2, blocks[2], block_size[2]);
  }

  /* These three return a changed copy. */

  /* A CUstream or cl_command_queue. */
  [[nodiscard]] constexpr config on(void *queue) const noexcept {
    config changed = *this;
    changed.stream = queue;
    return changed;
  }
  config on(const hk::batch &) const = delete; /* it would convert to a stream; use into() */
  /* Records the launch instead. */
  [[nodiscard]] constexpr config into(hk_batch *recorder) const {
    if (!recorder)
      hk_detail::refuse(HK_ERROR_INVALID, "the hk::batch is empty; make it from a target");
    config changed = *this;
    changed.batch = recorder;
    return changed;
  }
  /* Dynamic shared memory on CUDA. */
  [[nodiscard]] constexpr config shared(uint64_t bytes) const {
    config changed = *this;
    changed.shared_bytes = narrow(bytes);
    return changed;
  }

private:
  HK_HOT_ static constexpr uint32_t narrow(uint64_t size) {
    if (size > UINT32_MAX)
      hk_detail::refuse(HK_ERROR_LIMIT, "a launch size does not fit in 32 bits; split the launch, "
                                        "or give hk::threads a block size");
    return static_cast<uint32_t>(size);
  }

  /* In an hk_launch_config, a block size of 0 would change what the grid counts. */
  HK_HOT_ constexpr void set(uint32_t axis, uint64_t blocks, uint64_t block_size) {
    if (!block_size)
      hk_detail::refuse(HK_ERROR_INVALID, "a block size is 0; give 1 or more, or leave the block "
                                          "to the library with hk::threads(count)");
    grid[axis] = narrow(blocks);
    block[axis] = narrow(block_size);
  }
};

/* That many blocks of that size. */
HK_HOT_ constexpr config grid(const dim &blocks, const dim &block_size) {
  return {blocks, block_size};
}

/* That many threads, in blocks that the library picks. CUDA rounds up to whole blocks. */
HK_HOT_ constexpr config threads(const dim &count) {
  config made(count, 1);
  made.block[0] = made.block[1] = made.block[2] = 0;
  return made;
}

/* At least that many threads, in whole blocks of that size. */
HK_HOT_ constexpr config threads(const dim &count, const dim &block_size) {
  const auto blocks = [&](uint32_t axis) {
    const uint64_t size = block_size[axis] ? block_size[axis] : 1; /* config refuses the 0 */
    return (count[axis] + size - 1) / size;
  };
  config made({blocks(0), blocks(1), blocks(2)}, block_size);
  made.dims = count.count() > block_size.count() ? count.count() : block_size.count();
  return made;
}

} // namespace hk

namespace hk_detail {

/* A parameter that takes a config, a pointer to one, {blocks, block_size}, or {} for none. */
struct config_arg {
  constexpr config_arg(const hk_launch_config *given = nullptr) noexcept : pointer(given) {}
  constexpr config_arg(const hk_launch_config &given) noexcept : pointer(&given) {}
  /* The caller's statement holds `room`, so it lasts through the launch. */
  HK_HOT_ config_arg(const hk::dim &blocks, const hk::dim &block_size, hk::config &&room = {})
      : pointer(&(room = hk::config(blocks, block_size))) {}

  const hk_launch_config *pointer;
};

/* A launch only reads its arguments, so a struct needs no copy. */
template <class T>
using argument = std::conditional_t<std::is_scalar_v<T>, T, const T &>;

/* An hk_site with a reference to its definition, which keeps alive the handles in its ways. */
class site {
public:
  constexpr site() noexcept = default;
  site(const site &other) noexcept {
    hold(other.def());
  }
  site(site &&other) noexcept {
    replace(other.replace(nullptr));
  }
  site &operator=(site other) noexcept {
    other.replace(replace(other.def()));
    return *this;
  }
  ~site() {
    hk_def_release(def());
  }

  hk_def *def() const noexcept {
    return wide_.site.def;
  }

  void define(const hk_source *source, const declaration &declared) {
    hk_site shared = {};
    if (!hk_site_define_from(&shared, source, declared.entry()))
      hk::throw_last_error();
    hold(shared.def);
  }

  void define(hk_program *program, const declaration &declared) {
    hk_def *found;
    hk::check(hk_program_declare(program, declared.entry(), &found));
    hold(found);
  }

  /* The same steps as name_lookup in <hkcache/typed.h>. */
  HK_HOT_ hk_kernel *lookup(hk_target *on, const hk_options *flags) const {
    hk_kernel *found;
    if (try_way(&wide_.site.ways[0], on, flags, &found) ||
        try_way(&wide_.site.ways[1], on, flags, &found) ||
        try_way(hk_site_slot_(&wide_, on, flags), on, flags, &found))
      return found;
    return miss(on, flags);
  }

private:
  /* Inlined, this would have gcc compute the address of wide_ before the ways are tried. */
  __attribute__((noinline)) hk_kernel *miss(hk_target *on, const hk_options *flags) const {
    hk_kernel *found = hk_wide_site_lookup(&wide_, on, flags);
    if (__builtin_expect(!found, 0))
      throw_failure();
    return found;
  }

  /* The acquire pairs with the release that fills a way in the library. */
  HK_HOT_ static bool try_way(const hk_site_key *const *way, hk_target *on, const hk_options *flags,
                              hk_kernel **out) {
    const hk_site_key *key = __atomic_load_n(way, __ATOMIC_ACQUIRE);
    *out = reinterpret_cast<hk_kernel *>(const_cast<hk_site_key *>(key));
    return __builtin_expect(HK_SITE_HAS_TARGET_(key, on), 1) &&
           __builtin_expect(key->options == flags, 1);
  }

  HK_THROWS_ void throw_failure() const {
    if (!def())
      refuse(HK_ERROR_INVALID, "the hk::kernel is empty; make it from a source and a name");
    hk::throw_last_error();
  }

  void hold(hk_def *held) noexcept {
    hk_def_retain(wide_.site.def = held);
  }

  /* Returns the old definition, with its reference. */
  hk_def *replace(hk_def *fresh) noexcept {
    hk_def *old = def();
    wide_ = {{{&vacant_, &vacant_}, fresh}, wide_.site.ways, 0};
    return old;
  }

  /* Not a static member, because gcc would then keep a plug-in from being unloaded. */
  hk_site_key vacant_ = {HK_SITE_VACANT, nullptr};
  mutable hk_wide_site wide_ = {{{&vacant_, &vacant_}, nullptr}, wide_.site.ways, 0};
};

} // namespace hk_detail

namespace hk {

/* ---- Typed kernels ---- */

template <class Signature>
class handle;

/* A kernel on one target with one list of options. It owns nothing, and is valid while the
 * hk::kernel that gave it, a copy of that, or their program lives. */
template <class... Params>
class handle<void(Params...)> {
public:
  constexpr handle() noexcept = default;

  /* For a handle from the C interface. Throws unless arguments of these types fit it. */
  static handle cast(hk_kernel *untyped) {
    const hk_detail::declaration declared("", {hk_detail::description::of<Params>()...});
    if (!hk_kernel_cast(untyped, declared.entry()->params, sizeof...(Params)))
      throw_last_error();
    return handle(untyped);
  }

  HK_HOT_ void launch(hk_detail::config_arg sizes, hk_detail::argument<Params>... args) const {
    check(try_launch(sizes, args...));
  }
  HK_HOT_ void operator()(hk_detail::config_arg sizes, hk_detail::argument<Params>... args) const {
    check(try_launch(sizes, args...));
  }
  /* Returns a failure instead of throwing it. */
  [[nodiscard]] HK_HOT_ hk_status try_launch(hk_detail::config_arg sizes,
                                             hk_detail::argument<Params>... args) const {
    void *const addresses[sizeof...(Params) ? sizeof...(Params) : 1] = {
        const_cast<void *>(static_cast<const void *>(__builtin_addressof(args)))...};
    return hk_site_launch(pointer_, sizes.pointer, addresses);
  }

  constexpr hk_kernel *get() const noexcept {
    return pointer_;
  }
  constexpr operator hk_kernel *() const noexcept {
    return pointer_;
  }

private:
  friend class kernel<void(Params...)>;
  constexpr explicit handle(hk_kernel *checked) noexcept : pointer_(checked) {}

  hk_kernel *pointer_ = nullptr;
};

/* A definition with a call site of its own. Making one compiles nothing. Its const members may be
 * called from many threads at once. */
template <class... Params>
class kernel<void(Params...)> {
public:
  using handle = hk::handle<void(Params...)>;

  constexpr kernel() noexcept = default;
  /* As with HK_KERNEL, equal sources share one compile and one module until the process ends. */
  kernel(const hk_detail::string_arg &text, const hk_detail::string_arg &name)
      : kernel(hk_detail::source_of(text.c_str()), name) {}
  kernel(const hk_source &source, const hk_detail::string_arg &name) : kernel(&source, name) {}
  kernel(const hk_source *source, const hk_detail::string_arg &name) {
    site_.define(source, declare(name));
  }
  /* The kernel may outlive the program. The code is freed after the last of them. */
  kernel(hk_program *from, const hk_detail::string_arg &name) {
    site_.define(from, declare(name));
  }

  /* Compiles and loads the kernel if need be, and checks its parameters. */
  HK_HOT_ handle lookup(hk_target *on, options flags = {}) const {
    return handle(site_.lookup(on, flags));
  }

  /* These four are a lookup and a launch. */
  HK_HOT_ void launch(hk_target *on, hk_detail::config_arg sizes,
                      hk_detail::argument<Params>... args) const {
    lookup(on).launch(sizes, args...);
  }
  HK_HOT_ void launch(hk_target *on, options flags, hk_detail::config_arg sizes,
                      hk_detail::argument<Params>... args) const {
    lookup(on, flags).launch(sizes, args...);
  }
  HK_HOT_ void operator()(hk_target *on, hk_detail::config_arg sizes,
                          hk_detail::argument<Params>... args) const {
    lookup(on).launch(sizes, args...);
  }
  HK_HOT_ void operator()(hk_target *on, options flags, hk_detail::config_arg sizes,
                          hk_detail::argument<Params>... args) const {
    lookup(on, flags).launch(sizes, args...);
  }

  /* All that a lookup does short of loading, so it works on a target that only compiles. */
  void compile(hk_target *on, options flags = {}) const {
    check(hk_def_compile(def(), on, flags));
  }

  hk_def *def() const noexcept {
    return site_.def();
  }
  operator hk_def *() const noexcept {
    return site_.def();
  }

private:
  static hk_detail::declaration declare(const hk_detail::string_arg &name) {
    return {name.c_str(), {hk_detail::description::of<Params>()...}};
  }

  hk_detail::site site_;
};

} // namespace hk

#undef HK_HOT_
#undef HK_THROWS_

#endif
