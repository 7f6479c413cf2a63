/* The host backend compiles C with the system's compiler, and loads the result as a shared object.
 *
 * inputs.c lists what a compile depends on, from the flags (flags.h) and a probe of the compiler
 * (toolchain.h). compile.c runs the compiler (compiler.h) in a scratch directory (workspace.h),
 * reads the signatures (dwarf.h) and adds launchers (generate.h). load.c loads the code.
 *
 * backend.h describes the operations that are declared here. */
#ifndef HK_BACKENDS_HOST_HOST_H
#define HK_BACKENDS_HOST_HOST_H

#include "backends/backend.h"
#include "backends/common/elf.h"

typedef struct hk_host_device {
  hk_device base;
  const hk_settings *settings;
} hk_host_device;

/* The device's settings, with the request's own compiler if it names one. The strings are
 * borrowed. */
static inline hk_settings hk_host_settings(hk_device *device, const hk_request *request) {
  hk_settings settings = *HK_CONTAINER(device, hk_host_device, base)->settings;
  if (request->compiler)
    settings.cc = (char *)request->compiler;
  return settings;
}

extern const struct hk_state_ops hk_host_state;

hk_status hk_host_list_inputs(hk_device *device, const hk_request *request,
                              hk_toolchain_cache *toolchains, hk_inputs *out);
hk_status hk_host_compile(hk_device *device, const hk_request *request, hk_build *out);
hk_status hk_host_load(hk_device *device, const hk_build *build, hk_function *functions,
                       void **out_module);
void hk_host_unload(hk_device *device, void *module);
hk_status hk_host_check_libraries(hk_device *device, const hk_build *build);

hk_status hk_host_describe(const hk_function *function, hk_kernel_info *out);
hk_status hk_host_suggest_block(const hk_function *function, uint32_t shared_bytes, uint32_t *out);
hk_status hk_host_native(const hk_function *function, void *module, void **out);
hk_status hk_host_global(hk_device *device, const hk_build *build, void *module, const char *name,
                         void **out_address, size_t *out_bytes);

/* ---- The shared libraries that a kernel needs.
 *
 * The dynamic loader knows a library by its name: once a process has one "libmodel.so", every
 * kernel that needs that name gets it, whichever file the kernel was linked with. So each name is
 * resolved to the file that a new process would load, and a kernel that would get another is
 * refused. */

/* Call it after a build, with the shared libraries that the linker opened. Appends their
 * fingerprints to the code. Marks the build untracked if it uses a symbol that nothing defines. */
hk_status hk_libraries_note(const hk_strings *linked, hk_build *build);

/* HK_ERROR_UNAVAILABLE if this process cannot give the code the right libraries. Call it between
 * hk_loader_enter and hk_loader_leave. */
hk_status hk_libraries_check(const hk_elf *elf);

#endif
