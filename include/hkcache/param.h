/* HK_PARAM(type): a constant initialiser of an hk_param. Include <hkcache/hk.h> to get it. */
#include <hkcache/hk.h> /* outside the guard, as it includes this file in turn */

#ifndef HKCACHE_PARAM_H
#define HKCACHE_PARAM_H

/* Those of <hkcache/opencl.h>. */
struct hk_opencl_local;
struct hk_opencl_svm;
struct hk_opencl_image;
struct hk_opencl_sampler;

#ifdef __cplusplus

extern "C++" {
#include <type_traits>

namespace hk_detail {

template <class T>
constexpr uint32_t kind() {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
    return HK_KIND_INTEGER;
  else if constexpr (std::is_floating_point_v<T>)
    return HK_KIND_FLOAT;
  else if constexpr (std::is_pointer_v<T>)
    return HK_KIND_POINTER;
  else if constexpr (std::is_same_v<std::remove_cv_t<T>, struct hk_opencl_local>)
    return HK_KIND_LOCAL;
  else if constexpr (std::is_same_v<std::remove_cv_t<T>, struct hk_opencl_svm>)
    return HK_KIND_SVM;
  else if constexpr (std::is_same_v<std::remove_cv_t<T>, struct hk_opencl_image>)
    return HK_KIND_IMAGE;
  else if constexpr (std::is_same_v<std::remove_cv_t<T>, struct hk_opencl_sampler>)
    return HK_KIND_SAMPLER;
  else
    return HK_KIND_STRUCT;
}

template <class T>
constexpr hk_param param(const char *spelling) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_array_v<T>,
                "a kernel parameter is copied as bytes: no reference, array or owning class");
  using pointee = std::remove_pointer_t<T>;
  uint32_t flags = 0;
  if constexpr (std::is_pointer_v<T> && (std::is_arithmetic_v<pointee> || std::is_enum_v<pointee>))
    flags = HK_POINTEE(kind<pointee>(), uint32_t{sizeof(pointee)});
  return {kind<T>(), sizeof(T), alignof(T), flags, spelling};
}

} // namespace hk_detail
}

#define HK_PARAM(...) hk_detail::param<__VA_ARGS__>(#__VA_ARGS__)

#else

/* An expression of the type that is never evaluated. */
#define HK_VALUE_(type) (*(__typeof__(type) *)0)

/* gcc and clang class integers, characters, enums and bool 1 to 4, pointers 5 and reals 8. */
#define HK_CLASS_KIND_(class)                                                                      \
  ((class) >= 1 && (class) <= 4 ? HK_KIND_INTEGER                                                  \
   : (class) == 5               ? HK_KIND_POINTER                                                  \
   : (class) == 8               ? HK_KIND_FLOAT                                                    \
                                : HK_KIND_STRUCT)

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define HK_POINTS_AT_(type, kind)                                                                  \
  type *: HK_POINTEE(kind, sizeof(type)),                                                          \
  const type *: HK_POINTEE(kind, sizeof(type)),                                                    \
  volatile type *: HK_POINTEE(kind, sizeof(type)),                                                 \
  const volatile type *: HK_POINTEE(kind, sizeof(type))
#define HK_POINTS_AT_INTEGER_(type)                                                                \
  HK_POINTS_AT_(signed type, HK_KIND_INTEGER), HK_POINTS_AT_(unsigned type, HK_KIND_INTEGER)
/* NOLINTEND(bugprone-macro-parentheses) */

#define HK_POINTEE_OF_(type)                                                                       \
  _Generic(HK_VALUE_(type),                                                                        \
           HK_POINTS_AT_(_Bool, HK_KIND_INTEGER), HK_POINTS_AT_(char, HK_KIND_INTEGER),            \
           HK_POINTS_AT_INTEGER_(char), HK_POINTS_AT_INTEGER_(short), HK_POINTS_AT_INTEGER_(int),  \
           HK_POINTS_AT_INTEGER_(long), HK_POINTS_AT_INTEGER_(long long),                          \
           HK_POINTS_AT_(float, HK_KIND_FLOAT), HK_POINTS_AT_(double, HK_KIND_FLOAT),              \
           HK_POINTS_AT_(long double, HK_KIND_FLOAT), default: 0)

/* Through a pointer, since the OpenCL types may be incomplete. */
#define HK_KIND_OF_(type)                                                                          \
  _Generic((const __typeof__(type) *)0,                                                            \
           const struct hk_opencl_local *: HK_KIND_LOCAL,                                          \
           const struct hk_opencl_svm *: HK_KIND_SVM,                                              \
           const struct hk_opencl_image *: HK_KIND_IMAGE,                                          \
           const struct hk_opencl_sampler *: HK_KIND_SAMPLER,                                      \
           default: HK_CLASS_KIND_(__builtin_classify_type(HK_VALUE_(type))))

#define HK_PARAM(type)                                                                             \
  {HK_KIND_OF_(type), sizeof(type), _Alignof(type), HK_POINTEE_OF_(type), #type}
/* clang-format on */

#endif

#endif
