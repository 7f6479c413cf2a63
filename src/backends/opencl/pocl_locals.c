#include "backends/opencl/pocl_locals.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/symbols.h"
#include "sync/lock.h"

/* LLVM's objects are all opaque pointers. */
typedef struct functions {
  void (*pocl_cache_program_bc_path)(char *out, cl_program program, unsigned device_index);
  void *(*LLVMContextCreate)(void);
  void (*LLVMContextDispose)(void *context);
  void (*LLVMContextSetDiagnosticHandler)(void *context, void (*handler)(void *, void *), void *);
  void *(*LLVMCreateMemoryBufferWithMemoryRange)(const char *, size_t, const char *name, int);
  int (*LLVMGetBitcodeModuleInContext2)(void *context, void *buffer, void **out_module);
  void *(*LLVMGetModuleDataLayout)(void *module);
  void *(*LLVMGetFirstGlobal)(void *module);
  void *(*LLVMGetNextGlobal)(void *global);
  int (*LLVMIsGlobalConstant)(void *global);
  const char *(*LLVMGetValueName2)(void *value, size_t *out_length);
  void *(*LLVMGlobalGetValueType)(void *global);
  unsigned long long (*LLVMABISizeOfType)(void *layout, void *type);
} functions;

#define SYMBOL(name)                                                                               \
  { #name, offsetof(functions, name), false }

/* The ICD loader keeps the driver loaded, so the functions outlive the handle. */
static bool find_functions(const hk_opencl_context *context, functions *out) {
  static const hk_symbol symbols[] = {SYMBOL(pocl_cache_program_bc_path),
                                      SYMBOL(LLVMContextCreate),
                                      SYMBOL(LLVMContextDispose),
                                      SYMBOL(LLVMContextSetDiagnosticHandler),
                                      SYMBOL(LLVMCreateMemoryBufferWithMemoryRange),
                                      SYMBOL(LLVMGetBitcodeModuleInContext2),
                                      SYMBOL(LLVMGetModuleDataLayout),
                                      SYMBOL(LLVMGetFirstGlobal),
                                      SYMBOL(LLVMGetNextGlobal),
                                      SYMBOL(LLVMIsGlobalConstant),
                                      SYMBOL(LLVMGetValueName2),
                                      SYMBOL(LLVMGlobalGetValueType),
                                      SYMBOL(LLVMABISizeOfType)};
  void *library = hk_loader_open(context->library, RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return false;
  bool is_found = !hk_symbols_resolve(library, symbols, HK_LENGTH(symbols), out);
  hk_loader_close(library);
  return is_found;
}

bool hk_pocl_hides_locals(const hk_opencl_context *context) {
  const char *versions = hk_text_string(&context->architecture);
  return context->is_pocl && (strstr(versions, " PoCL 5.") || strstr(versions, " PoCL 6."));
}

bool hk_pocl_locals_can_read(const hk_opencl_context *context, cl_program program) {
  functions f;
  if (!find_functions(context, &f))
    return false;
  char path[PATH_MAX];
  f.pocl_cache_program_bc_path(path, program, 0);
  return access(path, R_OK) == 0;
}

/* Without a handler, LLVM ends the process when bitcode is damaged. */
static void ignore_diagnostic(void *diagnostic, void *user) {
  (void)diagnostic;
  (void)user;
}

/* As PoCL does, this takes each variable that clang named after a function for a __local array.
 * The bodies of the functions are never read. */
static bool list_arrays(const functions *f, const hk_text *bitcode, hk_text *out) {
  void *llvm = f->LLVMContextCreate(), *module;
  f->LLVMContextSetDiagnosticHandler(llvm, ignore_diagnostic, NULL);
  /* The module takes over the buffer, and the context takes over the module. */
  void *buffer = f->LLVMCreateMemoryBufferWithMemoryRange(bitcode->data, bitcode->size, "", 0);
  bool is_read = !f->LLVMGetBitcodeModuleInContext2(llvm, buffer, &module);
  for (void *global = is_read ? f->LLVMGetFirstGlobal(module) : NULL; global;
       global = f->LLVMGetNextGlobal(global)) {
    size_t length;
    const char *name = f->LLVMGetValueName2(global, &length);
    if (f->LLVMIsGlobalConstant(global) || !length || !memchr(name, '.', length))
      continue;
    uint64_t size =
        f->LLVMABISizeOfType(f->LLVMGetModuleDataLayout(module), f->LLVMGlobalGetValueType(global));
    hk_text_append(out, &size, sizeof size);
    hk_text_append(out, name, strnlen(name, length));
    hk_text_append(out, "", 1);
  }
  f->LLVMContextDispose(llvm);
  return is_read;
}

hk_status hk_pocl_locals_read(const hk_opencl_context *context, cl_program program,
                              hk_pocl_locals *out) {
  *out = (hk_pocl_locals){0};
  functions f;
  if (!find_functions(context, &f))
    return hk_fail(HK_ERROR_DRIVER, "PoCL's library is no longer loaded");
  char path[PATH_MAX];
  f.pocl_cache_program_bc_path(path, program, 0);
  hk_text bitcode = {0};
  hk_status status = hk_file_read(path, SIZE_MAX / 4, &bitcode);
  if (!status && !list_arrays(&f, &bitcode, &out->arrays))
    status = hk_fail(HK_ERROR_IO, "the file '%s' in PoCL's cache is damaged; remove it", path);
  hk_text_free(&bitcode);
  return !status && out->arrays.failed ? hk_fail_memory() : status;
}

uint64_t hk_pocl_locals_bytes(const hk_pocl_locals *locals, const char *symbol) {
  uint64_t total = 0, size;
  size_t length = strlen(symbol);
  for (size_t offset = 0; offset < locals->arrays.size;) {
    const char *name = locals->arrays.data + offset + sizeof size;
    memcpy(&size, name - sizeof size, sizeof size);
    if (strncmp(name, symbol, length) == 0 && name[length] == '.')
      total += size;
    offset += sizeof size + strlen(name) + 1;
  }
  return total;
}

void hk_pocl_locals_free(hk_pocl_locals *locals) {
  hk_text_free(&locals->arrays);
}
