/* Constant initialisers that describe C and C++ types. <hkcache/hk.h> includes this file. */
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
#include <utility>

namespace hk_detail {

/* Types of other libraries are known by name, so that their headers are not needed. Both compilers
 * spell this function as "... [with T = NAME]" or "... [T = NAME]". */
template <class T>
constexpr const char *name_of() {
  const char *at = __PRETTY_FUNCTION__;
  while (*at && *at++ != '=') {
  }
  return *at ? at + 1 : at;
}

/* A name that ends in ']' must match in full. */
template <class T>
constexpr bool is_named(const char *name) {
  const char *at = name_of<T>();
  for (; *name && *name == *at; at++)
    name++;
  return !*name;
}

template <class T>
constexpr bool is_template() {
  const char *at = name_of<T>();
  while (*at && *at != '<')
    at++;
  return *at != 0;
}

template <class T>
constexpr uint32_t kind() {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T> || is_named<T>("__int128]") ||
                is_named<T>("__int128 unsigned]") || is_named<T>("unsigned __int128]"))
    return HK_KIND_INTEGER;
  else if constexpr (is_named<T>("__bf16]") || is_named<T>("__nv_bfloat16]"))
    return HK_KIND_BFLOAT16;
  else if constexpr (is_named<T>("__float128]") || is_named<T>("_Float128]"))
    return HK_KIND_FLOAT128;
  else if constexpr (std::is_floating_point_v<T> || is_named<T>("_Float16]") ||
                     is_named<T>("__fp16]") || is_named<T>("__half]"))
    return HK_KIND_FLOAT;
  else if constexpr (std::is_pointer_v<T>)
    return HK_KIND_POINTER;
  else if constexpr (std::is_same_v<T, struct hk_opencl_local>)
    return HK_KIND_LOCAL;
  else if constexpr (std::is_same_v<T, struct hk_opencl_svm>)
    return HK_KIND_SVM;
  else if constexpr (std::is_same_v<T, struct hk_opencl_image>)
    return HK_KIND_IMAGE;
  else if constexpr (std::is_same_v<T, struct hk_opencl_sampler>)
    return HK_KIND_SAMPLER;
  else
    return HK_KIND_STRUCT;
}

template <class T>
constexpr bool is_number = kind<T>() == HK_KIND_INTEGER || kind<T>() == HK_KIND_FLOAT
                           || kind<T>() == HK_KIND_BFLOAT16 || kind<T>() == HK_KIND_FLOAT128;

/* It converts to any number or pointer with these flags, or with 0 to any at all. It converts to no
 * aggregate, so a flat list of them initialises nested structs and arrays member by member. */
template <uint32_t Flags>
struct scalar {
  /* NOLINTBEGIN(misc-redundant-expression): only in one instance of the template */
  template <class T, std::enable_if_t<is_number<T> || std::is_pointer_v<T>, int> = 0,
            std::enable_if_t<!Flags || Flags == HK_ELEMENTS(kind<T>(), sizeof(T)), int> = 0>
  operator T() const;
  /* NOLINTEND(misc-redundant-expression) */
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
template <class T, uint32_t Flags, size_t... I>
constexpr auto takes(std::index_sequence<I...> *) -> decltype(T{scalar<Flags + 0 * I>()...}, true) {
  return true;
}
#pragma GCC diagnostic pop
template <class T, uint32_t Flags>
constexpr bool takes(const void *) {
  return false;
}
template <class T, uint32_t Flags, size_t Count>
constexpr bool
    takes_list = takes<T, Flags>(static_cast<std::make_index_sequence<Count> *>(nullptr));

/* NOLINTBEGIN(bugprone-branch-clone): each test may only be compiled if those before it fail */

/* Those flags if the aggregate is filled with such scalars, and otherwise 0. */
template <class T, uint32_t Kind, size_t Size>
constexpr uint32_t filled_with() {
  constexpr uint32_t flags = HK_ELEMENTS(Kind, uint32_t{Size});
  constexpr size_t count = sizeof(T) / Size;
  if constexpr (sizeof(T) % Size != 0 || count > 64)
    return 0;
  else if constexpr (!takes_list<T, flags, count>)
    return 0;
  else
    return takes_list<T, 0, count + 1> ? 0 : flags; /* more members than fit are bit-fields */
}

template <class T, size_t = sizeof(T)>
constexpr bool is_complete(int) {
  return true;
}
template <class T>
constexpr bool is_complete(long) {
  return false;
}

/* HK_ELEMENTS if all the members of T are known to have one type, and otherwise 0. */
template <class T>
constexpr uint32_t elements() {
  if constexpr (std::is_array_v<T>)
    return elements<std::remove_cv_t<std::remove_all_extents_t<T>>>();
  else if constexpr (is_number<T> || std::is_pointer_v<T>)
    return HK_ELEMENTS(kind<T>(), uint32_t{sizeof(T)});
  else if constexpr (is_named<T>("__half2]"))
    return HK_ELEMENTS(HK_KIND_FLOAT, 2);
  else if constexpr (is_named<T>("__nv_bfloat162]"))
    return HK_ELEMENTS(HK_KIND_BFLOAT16, 2);
  else if constexpr (is_named<T>("std::complex<float>]") || is_named<T>("_Complex float]") ||
                     is_named<T>("__complex__ float]"))
    return HK_ELEMENTS(HK_KIND_FLOAT, 4);
  else if constexpr (is_named<T>("std::complex<double>]") || is_named<T>("_Complex double]") ||
                     is_named<T>("__complex__ double]"))
    return HK_ELEMENTS(HK_KIND_FLOAT, 8);
  /* To look into a template would instantiate it, which may fail where a pointer to it is fine. */
  else if constexpr (!std::is_class_v<T> || is_template<T>() || kind<T>() != HK_KIND_STRUCT)
    return 0;
  else if constexpr (!is_complete<T>(0))
    return 0;
  else if constexpr (!std::is_aggregate_v<T>)
    return 0;
  else if constexpr (takes_list<T, 1, 1>) /* no scalar has those flags, so it takes anything */
    return 0;
  else
    return filled_with<T, HK_KIND_FLOAT, 2>() | filled_with<T, HK_KIND_FLOAT, 4>() |
           filled_with<T, HK_KIND_FLOAT, 8>() | filled_with<T, HK_KIND_BFLOAT16, 2>() |
           filled_with<T, HK_KIND_INTEGER, 2>() | filled_with<T, HK_KIND_INTEGER, 4>() |
           filled_with<T, HK_KIND_INTEGER, 8>();
}

/* NOLINTEND(bugprone-branch-clone) */

template <class T>
constexpr hk_param param(const char *spelling) {
  static_assert(std::is_trivially_copyable_v<T> || is_named<T>("__half2]") ||
                    is_named<T>("__nv_bfloat162]"),
                "a kernel parameter is copied as bytes: no reference or owning class");
  static_assert(!std::is_array_v<T>, "a kernel parameter is copied as bytes: no array");
  using contents = std::remove_cv_t<std::remove_pointer_t<T>>;
  uint32_t flags = 0;
  if constexpr (!is_number<contents>)
    flags = elements<contents>();
  else if constexpr (std::is_pointer_v<T>)
    flags = HK_POINTEE(kind<contents>(), uint32_t{sizeof(contents)});
  return {kind<T>(), sizeof(T), alignof(T), flags, spelling};
}

} // namespace hk_detail
}

/* Initialises an hk_param that describes a type, as in `hk_param p = HK_PARAM(const float *)`. */
#define HK_PARAM(...) hk_detail::param<std::remove_cv_t<__VA_ARGS__>>(#__VA_ARGS__)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `type` is a type */
#define HK_SELECT_(type, name) (static_cast<type *>(nullptr)->name)
#define HK_KIND_OF_VALUE_(value) hk_detail::kind<std::decay_t<decltype(value)>>()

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
  const volatile type *: HK_POINTEE(kind, sizeof(type)),                                           \
  type (*)[]: HK_ELEMENTS(kind, sizeof(type)),                                                     \
  const type (*)[]: HK_ELEMENTS(kind, sizeof(type)),                                               \
  HK_POINTS_AT_POINTER_(type),
#define HK_POINTS_AT_POINTER_(type)                                                                \
  type **: HK_ELEMENTS(HK_KIND_POINTER, sizeof(void *)),                                           \
  type *const *: HK_ELEMENTS(HK_KIND_POINTER, sizeof(void *)),                                     \
  const type **: HK_ELEMENTS(HK_KIND_POINTER, sizeof(void *)),                                     \
  const type *const *: HK_ELEMENTS(HK_KIND_POINTER, sizeof(void *))
#define HK_POINTS_AT_INTEGER_(type)                                                                \
  HK_POINTS_AT_(signed type, HK_KIND_INTEGER) HK_POINTS_AT_(unsigned type, HK_KIND_INTEGER)
#define HK_POINTS_AT_REAL_(type)                                                                   \
  HK_POINTS_AT_(type, HK_KIND_FLOAT)                                                               \
  _Complex type: HK_ELEMENTS(HK_KIND_FLOAT, sizeof(type)),                                         \
  _Complex type *: HK_ELEMENTS(HK_KIND_FLOAT, sizeof(type)),                                       \
  const _Complex type *: HK_ELEMENTS(HK_KIND_FLOAT, sizeof(type)),

/* These apply a macro to each type that only some compilers and processors have. */
#ifdef __FLT16_MANT_DIG__
#define HK_IF_FLOAT16_(macro) macro(_Float16, HK_KIND_FLOAT)
#else
#define HK_IF_FLOAT16_(macro)
#endif
#if defined(__clang__) || defined(__ARM_FP16_FORMAT_IEEE)
#define HK_IF_FP16_(macro) macro(__fp16, HK_KIND_FLOAT)
#else
#define HK_IF_FP16_(macro)
#endif
#if defined(__BFLT16_MANT_DIG__) ||                                                                \
    (defined(__clang__) && __clang_major__ >= 17 && (defined(__SSE2__) || defined(__aarch64__)))
#define HK_IF_BFLOAT16_(macro) macro(__bf16, HK_KIND_BFLOAT16)
#else
#define HK_IF_BFLOAT16_(macro)
#endif
#ifdef __SIZEOF_FLOAT128__
#define HK_IF_FLOAT128_(macro) macro(__float128, HK_KIND_FLOAT128)
#else
#define HK_IF_FLOAT128_(macro)
#endif
#define HK_RARE_FLOATS_(macro)                                                                     \
  HK_IF_FLOAT16_(macro) HK_IF_FP16_(macro) HK_IF_BFLOAT16_(macro) HK_IF_FLOAT128_(macro)
#define HK_HAS_KIND_(type, kind) const type *: kind,

#define HK_FLAGS_OF_(type)                                                                         \
  __extension__ _Generic(HK_VALUE_(type),                                                          \
           HK_POINTS_AT_(_Bool, HK_KIND_INTEGER) HK_POINTS_AT_(char, HK_KIND_INTEGER)              \
           HK_POINTS_AT_INTEGER_(char) HK_POINTS_AT_INTEGER_(short) HK_POINTS_AT_INTEGER_(int)     \
           HK_POINTS_AT_INTEGER_(long) HK_POINTS_AT_INTEGER_(long long)                            \
           HK_POINTS_AT_REAL_(float) HK_POINTS_AT_REAL_(double) HK_POINTS_AT_REAL_(long double)    \
           HK_RARE_FLOATS_(HK_POINTS_AT_) HK_POINTS_AT_POINTER_(void), default: 0)

/* Through a pointer, since the OpenCL types may be incomplete. */
#define HK_KIND_OF_(type)                                                                          \
  __extension__ _Generic((const __typeof__(type) *)0,                                              \
           HK_RARE_FLOATS_(HK_HAS_KIND_)                                                           \
           const struct hk_opencl_local *: HK_KIND_LOCAL,                                          \
           const struct hk_opencl_svm *: HK_KIND_SVM,                                              \
           const struct hk_opencl_image *: HK_KIND_IMAGE,                                          \
           const struct hk_opencl_sampler *: HK_KIND_SAMPLER,                                      \
           default: HK_CLASS_KIND_(__builtin_classify_type(HK_VALUE_(type))))

#define HK_SELECT_(type, name) (((type *)0)->name)
#define HK_KIND_OF_VALUE_(value) HK_KIND_OF_(value)
/* NOLINTEND(bugprone-macro-parentheses) */

#define HK_PARAM(type)                                                                             \
  {HK_KIND_OF_(type), sizeof(type), _Alignof(type), HK_FLAGS_OF_(type), #type}
/* clang-format on */

#endif

#define HK_MEMBERS_(value, offset, count)                                                          \
  { HK_KIND_OF_VALUE_(value), sizeof(value), offset, count }
/* Initialises an hk_member for the member `name` of the struct `type`. The member may be nested, as
 * in `HK_MEMBER_OF(body, at.x)`. */
#define HK_MEMBER_OF(type, name) HK_MEMBERS_(HK_SELECT_(type, name), offsetof(type, name), 1)
/* Does the same as HK_MEMBER_OF for a member that is an array of one dimension. */
#define HK_ARRAY_MEMBER_OF(type, name)                                                             \
  HK_MEMBERS_(HK_SELECT_(type, name)[0], offsetof(type, name),                                     \
              sizeof(HK_SELECT_(type, name)) / sizeof(HK_SELECT_(type, name)[0]))

#endif
