/* Typed kernels for C11 and C++17, whose launches the compiler checks like any other call.
 * <hkcache/hk.h> includes this file. Declare a kernel at file scope with HK_KERNEL:
 *
 *   HK_KERNEL(saxpy, saxpy_text, (int32_t, n), (float, a), (const float *, x), (float *, y));
 *
 * That line defines a type and four static functions:
 *
 *   typedef struct { hk_kernel *handle; } saxpy_kernel;
 *   saxpy_kernel saxpy_lookup(hk_target *, const hk_options *);  // .handle is NULL on failure
 *   hk_status    saxpy_launch(saxpy_kernel, const hk_launch_config *, int32_t n, float a, ...);
 *   saxpy_kernel saxpy_cast(hk_kernel *);  // .handle is NULL if the types do not fit
 *   hk_def      *saxpy_def(void);          // NULL on failure; never freed */
#ifndef HKCACHE_TYPED_H
#define HKCACHE_TYPED_H

#include <hkcache/each.h>
#include <hkcache/hk.h>
#include <hkcache/param.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Checks that arguments of these types fit a handle. It returns `kernel` if they do. Otherwise it
 * returns NULL and leaves a message, as a failed lookup does. */
HK_API hk_kernel *hk_kernel_cast(hk_kernel *kernel, const hk_param *params, size_t count);

/* ---- What the macros expand to ----
 *
 * A call site remembers the handles that one HK_KERNEL has looked up. Programs need none of this
 * section by name. */

/* The first bytes of every handle. `target` becomes HK_SITE_VACANT when the target goes stale. */
typedef struct hk_site_key {
  uintptr_t target;
  const hk_options *options;
} hk_site_key;

/* A value of `target` that no lookup matches. */
#define HK_SITE_VACANT 1

/* A call site with two places for handles, which are called ways. It needs no lock, because the
 * handles that it points at are never freed. */
typedef struct hk_site {
  const hk_site_key *ways[2];
  hk_def *def;
} hk_site;

/* A call site with a third way for any further handles, which is a slot that the bits of the target
 * and the options choose. `slots` begins as `ways`, and `mask` as 0. Later they describe a table
 * that the definition owns. */
typedef struct hk_wide_site {
  hk_site site;
  const hk_site_key *const *slots;
  uintptr_t mask; /* of a slot's offset in bytes */
} hk_wide_site;

/* Makes the site's definition from a text, and returns it, or NULL on failure. The definition is
 * never freed. */
HK_API hk_def *hk_site_define(hk_site *site, const char *text, const hk_entry *entry);
/* Does the same as hk_site_define for an hk_source. */
HK_API hk_def *hk_site_define_from(hk_site *site, const hk_source *source, const hk_entry *entry);
/* Looks up the site's definition, and remembers the handle if a way is vacant. */
HK_API hk_kernel *hk_site_lookup(hk_site *site, hk_target *target, const hk_options *options);
/* Does the same as hk_site_lookup for an hk_wide_site. */
HK_API hk_kernel *hk_wide_site_lookup(hk_wide_site *wide, hk_target *target,
                                      const hk_options *options);
/* Does the same as hk_kernel_cast, for `params` that never change. `digest` begins as 0, and must
 * always be passed with the same `params`. */
HK_API hk_kernel *hk_site_cast(hk_kernel *kernel, const hk_param *params, size_t count,
                               uint64_t *digest);
/* Does the same as hk_launch, for a caller that guarantees one valid pointer in `args` for each
 * parameter. */
HK_API hk_status hk_site_launch(hk_kernel *kernel, const hk_launch_config *config,
                                void *const *args);

#ifdef __cplusplus
}
#define HK_NULL_ nullptr
#define HK_AS_(type, value) reinterpret_cast<type>(value)
#else
#define HK_NULL_ NULL
#define HK_AS_(type, value) ((type)(value))
#endif

#define HK_INLINE_ static inline __attribute__((unused))

/* A handle's target changes when it is closed, so it must be read in one piece. Compilers spend an
 * instruction more on an atomic load than on the comparison that does just that. */
#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__) && !defined(__clang_analyzer__)
#define HK_SITE_HAS_TARGET_(key, wanted)                                                           \
  __extension__({                                                                                  \
    int hk_is_equal_;                                                                              \
    __asm__ __volatile__("cmp{q %2, %1| %1, %2}"                                                   \
                         : "=@ccz"(hk_is_equal_)                                                   \
                         : "m"((key)->target), "r"(wanted));                                       \
    hk_is_equal_;                                                                                  \
  })
#else
#define HK_SITE_HAS_TARGET_(key, wanted)                                                           \
  (__atomic_load_n(&(key)->target, __ATOMIC_RELAXED) == HK_AS_(uintptr_t, wanted))
#endif

/* The mask is read first, because the library sets it after the slots. With the factor, clang too
 * forms the sum in one instruction. */
static inline __attribute__((always_inline, unused)) const hk_site_key *const *
hk_site_slot_(const hk_wide_site *wide, hk_target *target, const hk_options *options) {
  uintptr_t offset = __atomic_load_n(&wide->mask, __ATOMIC_ACQUIRE) &
                     (HK_AS_(uintptr_t, target) + 2 * HK_AS_(uintptr_t, options));
  const char *slots = HK_AS_(const char *, __atomic_load_n(&wide->slots, __ATOMIC_ACQUIRE));
  return HK_AS_(const hk_site_key *const *, HK_AS_(uintptr_t, slots + offset));
}

/* The acquire pairs with the release that fills a way in the library. */
#define HK_SITE_TRY_(way, kernel)                                                                  \
  do {                                                                                             \
    const hk_site_key *hk_key_ = __atomic_load_n(way, __ATOMIC_ACQUIRE);                           \
    if (__builtin_expect(HK_SITE_HAS_TARGET_(hk_key_, hk_target_), 1) &&                           \
        __builtin_expect(hk_key_->options == hk_options_, 1)) {                                    \
      (kernel).handle = HK_AS_(hk_kernel *, HK_AS_(uintptr_t, hk_key_));                           \
      return kernel;                                                                               \
    }                                                                                              \
  } while (0)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declared names */
#define HK_DECLARE_(type, name) , __typeof__(type) name
#define HK_ADDRESS_(type, name) HK_AS_(void *, HK_AS_(uintptr_t, &name)),
#define HK_DESCRIBE_(type, name) HK_PARAM(type),

/* In both, `...` is one ignored argument and then the pairs. They end in a declaration that takes
 * the caller's semicolon. Spare elements keep the arrays from being empty, as ISO C demands. */
#define HK_SIGNATURE_(name, ...)                                                                   \
  typedef struct name##_kernel {                                                                   \
    hk_kernel *handle;                                                                             \
  } name##_kernel;                                                                                 \
  HK_INLINE_ const hk_param *name##_params_(void) {                                                \
    static const hk_param hk_params_[] = {HK_EACH_(HK_DESCRIBE_, __VA_ARGS__) HK_PARAM(int)};      \
    return hk_params_;                                                                             \
  }                                                                                                \
  HK_INLINE_ name##_kernel name##_cast(hk_kernel *hk_handle_) {                                    \
    static uint64_t hk_digest_;                                                                    \
    name##_kernel hk_typed_ = {                                                                    \
        hk_site_cast(hk_handle_, name##_params_(), HK_COUNT_(__VA_ARGS__), &hk_digest_)};          \
    return hk_typed_;                                                                              \
  }                                                                                                \
  HK_INLINE_ hk_status name##_launch(                                                              \
      name##_kernel hk_typed_,                                                                     \
      const hk_launch_config *hk_config_ HK_EACH_(HK_DECLARE_, __VA_ARGS__)) {                     \
    void *const hk_args_[] = {HK_EACH_(HK_ADDRESS_, __VA_ARGS__)                                   \
                                  HK_IF_NONE_(HK_NULL_, __VA_ARGS__)};                             \
    return hk_site_launch(hk_typed_.handle, hk_config_, hk_args_);                                 \
  }                                                                                                \
  struct name##_kernel

#define HK_KERNEL_(define, name, ...)                                                              \
  HK_SIGNATURE_(name, __VA_ARGS__);                                                                \
  static const hk_site_key name##_vacant_ = {HK_SITE_VACANT, HK_NULL_};                            \
  static hk_wide_site name##_site_ = {                                                             \
      {{&name##_vacant_, &name##_vacant_}, HK_NULL_}, name##_site_.site.ways, 0};                  \
  HK_INLINE_ hk_def *name##_def(void) {                                                            \
    hk_def *hk_def_ = __atomic_load_n(&name##_site_.site.def, __ATOMIC_ACQUIRE);                   \
    if (__builtin_expect(hk_def_ != HK_NULL_, 1))                                                  \
      return hk_def_;                                                                              \
    const hk_entry hk_entry_ = {#name, name##_params_(), HK_COUNT_(__VA_ARGS__), HK_NULL_};        \
    return define(&name##_site_.site, HK_FIRST_(__VA_ARGS__), &hk_entry_);                         \
  }                                                                                                \
  static __attribute__((noinline, unused))                                                         \
  hk_kernel *name##_miss_(hk_target *hk_target_, const hk_options *hk_options_) {                  \
    return name##_def() ? hk_wide_site_lookup(&name##_site_, hk_target_, hk_options_) : HK_NULL_;  \
  }                                                                                                \
  HK_INLINE_ name##_kernel name##_lookup(hk_target *hk_target_, const hk_options *hk_options_) {   \
    name##_kernel hk_typed_;                                                                       \
    HK_SITE_TRY_(&name##_site_.site.ways[0], hk_typed_);                                           \
    HK_SITE_TRY_(&name##_site_.site.ways[1], hk_typed_);                                           \
    HK_SITE_TRY_(hk_site_slot_(&name##_site_, hk_target_, hk_options_), hk_typed_);                \
    hk_typed_.handle = name##_miss_(hk_target_, hk_options_);                                      \
    return hk_typed_;                                                                              \
  }                                                                                                \
  struct name##_kernel
/* NOLINTEND(bugprone-macro-parentheses) */

#define HK_APPLY_(macro, ...) macro(__VA_ARGS__)

/* ---- Declaring a typed kernel ---- */

/* Defines only the handle type, the cast and the launch function that HK_KERNEL would, for a kernel
 * whose source is made at run time. The arguments are the name and then a `(type, name)` pair for
 * each parameter. */
#define HK_SIGNATURE(...) HK_APPLY_(HK_SIGNATURE_, HK_FIRST_(__VA_ARGS__), __VA_ARGS__)
/* Declares a kernel from its name, its source text and a `(type, name)` pair for each of 0 to 48
 * parameters. The start of <hkcache/typed.h> shows what it defines. Kernels with equal source share
 * one compile and one module, and so they share their global variables. */
#define HK_KERNEL(name, ...) HK_KERNEL_(hk_site_define, name, __VA_ARGS__)
/* Does the same as HK_KERNEL, with a `const hk_source *` in place of the text. Use it for a kernel
 * that comes from a file or has headers in memory. */
#define HK_KERNEL_FROM(name, ...) HK_KERNEL_(hk_site_define_from, name, __VA_ARGS__)

#endif
