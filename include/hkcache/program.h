/* A program is a source whose kernels you ask for by name later. The compiler supplies their names
 * and signatures, so you need not declare them.
 *
 * The plain kernels of a program are those that have an ordinary name. On each target they share
 * one compile, one stored entry and one module. An instance of a CUDA template, such as "sum<int,
 * 128>", gets a compile and a module of its own. */
#ifndef HKCACHE_PROGRAM_H
#define HKCACHE_PROGRAM_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C++" {
#include <type_traits>
}
extern "C" {
#endif

/* A source, and the definitions that have been asked of it. */
typedef struct hk_program hk_program;

/* Creates a program. It copies the source, and compiles nothing yet. */
HK_API hk_status hk_program_create(const hk_source *source, hk_program **out);
/* Frees a program with its definitions and their handles, so no thread may use them during or after
 * the call. A definition on which you have called hk_def_retain stays valid until you release it
 * too. Does nothing for NULL. */
HK_API void hk_program_release(hk_program *program);

/* Gives the definition of the kernel `name`, with the parameters that the compiler finds. The
 * program owns the definition, and the same name always gives the same pointer. If the source has
 * no such kernel, a lookup of the definition fails, and its message lists the kernels that
 * exist. */
HK_API hk_status hk_program_def(hk_program *program, const char *name, hk_def **out);
/* Does the same as hk_program_def, but with declared parameters, which the lookup checks against
 * the code. Equal declarations give the same pointer. */
HK_API hk_status hk_program_declare(hk_program *program, const hk_entry *entry, hk_def **out);

/* Lists the names of the plain kernels, sorted as by strcmp. It compiles the source if that is
 * needed, and also works on a target that only compiles. The names are valid until the program is
 * released. */
HK_API hk_status hk_program_kernels(hk_program *program, hk_target *target,
                                    const hk_options *options, const char *const **out_names,
                                    size_t *out_count);

/* Gives the parameters of any definition, as hk_kernel_signature does for a handle. It loads
 * nothing, so it works on a target that only compiles. The result is valid until the definition is
 * freed. */
HK_API hk_status hk_def_signature(hk_def *def, hk_target *target, const hk_options *options,
                                  const hk_param **out_params, size_t *out_count);
/* Gives the layout of parameter `index` of any definition, as hk_kernel_layout does for a handle.
 * It loads nothing, so it works on a target that only compiles. The result is valid until the
 * definition is freed. */
HK_API hk_status hk_def_layout(hk_def *def, hk_target *target, const hk_options *options,
                               size_t index, hk_layout *out);

/* One argument of hk_launch_checked: the address of its value, and the value's size. */
typedef struct hk_arg {
  const void *value;
  size_t size;
} hk_arg;

#ifdef __cplusplus
#define HK_IS_ARRAY_(variable) std::is_array<__typeof__(variable)>::value
#else
#define HK_IS_ARRAY_(variable)                                                                     \
  !__builtin_types_compatible_p(__typeof__(variable), __typeof__((void)0, (variable)))
#endif

/* Initialises an hk_arg from a variable, as in `hk_arg args[] = {HK_ARG(n), HK_ARG(x)}`. An array
 * does not compile, because the kernel would take its first elements for a pointer. Give a pointer
 * variable instead. */
#define HK_ARG(variable)                                                                           \
  { &(variable), sizeof(char[HK_IS_ARRAY_(variable) ? -1 : (int)sizeof(__typeof__(variable))]) }

/* Launches as hk_launch does, but first checks that the number of arguments and the size of each
 * are the kernel's. If they are not, it launches nothing and returns HK_ERROR_SIGNATURE. Use it for
 * a kernel whose parameters you have not declared. */
HK_API hk_status hk_launch_checked(hk_kernel *kernel, const hk_launch_config *config,
                                   const hk_arg *args, size_t count);

#ifdef __cplusplus
}
#endif

#endif
