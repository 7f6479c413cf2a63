/* Loading a build as a program with one kernel object for each entry point, and unloading it. */
#include "backends/opencl/module.h"

#include <stdlib.h>
#include <string.h>

#include "backends/opencl/opencl.h"
#include "backends/opencl/pocl_binary.h"
#include "backends/opencl/pocl_locals.h"
#include "base/file.h"

typedef struct loaded_program {
  cl_program program;
  size_t count;
  hk_opencl_entry_point entries[];
} loaded_program;

/* The comment on hk_opencl_compile describes `code`. */
static hk_status load_binary(const hk_opencl_context *context, const hk_text *code,
                             cl_program *out) {
  const char *options = hk_text_string(code);
  size_t start = strlen(options) + 1;
  if (start >= code->size)
    return hk_fail(HK_ERROR_INVALID, "the compiled code holds no OpenCL binary");
  const unsigned char *binary = (const unsigned char *)code->data + start;
  size_t size = code->size - start;
  cl_int error;
  *out = hk_cl.CreateProgramWithBinary(context->context, 1, &context->device, &size, &binary, NULL,
                                       &error);
  if (error)
    return hk_opencl_check(error, "clCreateProgramWithBinary");

  error = hk_cl.BuildProgram(*out, 1, &context->device, options, NULL, NULL);
  if (!error)
    return HK_OK;
  hk_text log = {0};
  hk_opencl_build_log(*out, context->device, &log); /* without it, the error's name remains */
  hk_status status = hk_opencl_error_status(error);
  hk_error_set(status, "the driver refused the program's binary with %s (%d)\n%s",
               hk_opencl_error_name(error), error, hk_text_string(&log));
  hk_text_free(&log);
  return hk_opencl_with_code(error, status);
}

static hk_status load_program(hk_device *device, const hk_build *build, cl_program *out) {
  const hk_opencl_context *context = hk_opencl_context_of(device);
  hk_status status = hk_opencl_check_room_to_load(context, build);
  if (status || (*out = hk_opencl_program_take(device, &build->code)))
    return status;
  return build->is_transient ? hk_opencl_transcript_build(context, &build->code, out)
                             : load_binary(context, &build->code, out);
}

static bool has_kind(const hk_opencl_entry_point *entry, hk_kind kind) {
  for (cl_uint i = 0; i < entry->param_count; i++)
    if (entry->params[i].kind == kind)
      return true;
  return false;
}

static hk_status take_params(const hk_signature *signature, const hk_declaration *declared,
                             hk_opencl_entry_point *out) {
  out->params = calloc(signature->param_count + 1, sizeof *out->params);
  if (!out->params)
    return hk_fail_memory();
  out->param_count = (cl_uint)signature->param_count;
  for (size_t i = 0; i < signature->param_count; i++) {
    out->params[i] = signature->params[i];
    if (out->params[i].kind == HK_KIND_POINTER && i < declared->param_count &&
        declared->params[i].kind == HK_KIND_SVM)
      out->params[i].kind = HK_KIND_SVM;
  }
  return HK_OK;
}

static hk_status note_svm(hk_opencl_entry_point *entry) {
  if (!has_kind(entry, HK_KIND_SVM))
    return HK_OK;
  cl_bitfield abilities = 0;
  cl_int error = hk_cl.GetDeviceInfo(entry->device, HK_CL_DEVICE_SVM_CAPABILITIES, sizeof abilities,
                                     &abilities, NULL);
  entry->lacks_svm = error || !abilities || !hk_cl_optional.SetKernelArgSVMPointer;
  return error == CL_INVALID_VALUE ? HK_OK : hk_opencl_check(error, "clGetDeviceInfo");
}

/* Call it before any argument is set, because the driver then counts __local arguments too. */
static hk_status note_local_memory(const hk_opencl_context *context, const hk_build *build,
                                   const hk_pocl_locals *locals, hk_opencl_entry_point *entry) {
  hk_status status = hk_opencl_call(GetKernelWorkGroupInfo, entry->first.kernel, entry->device,
                                    CL_KERNEL_LOCAL_MEM_SIZE, sizeof entry->local_bytes,
                                    &entry->local_bytes, NULL);
  if (!status)
    status = hk_opencl_call(GetDeviceInfo, entry->device, CL_DEVICE_LOCAL_MEM_SIZE,
                            sizeof entry->local_limit, &entry->local_limit, NULL);
  const hk_text *code = &build->code;
  size_t start = strlen(code->data) + 1;
  if (hk_pocl_hides_locals(context))
    entry->local_bytes =
        build->is_transient
            ? hk_pocl_locals_bytes(locals, entry->symbol)
            : hk_pocl_binary_local_bytes(code->data + start, code->size - start, entry->symbol);
  /* PoCL accepts a launch that needs too much local memory, and then aborts. Other drivers refuse
   * for themselves, and may count overhead that the limit leaves out, so only their arguments are
   * held to it. */
  entry->local_ceiling = entry->local_limit + (context->is_pocl ? 0 : entry->local_bytes);
  return status;
}

static hk_status load_entry(const hk_device *device, const hk_build *build, cl_program program,
                            const hk_pocl_locals *locals, const hk_function *function,
                            const hk_signature *signature, hk_opencl_entry_point *out) {
  const hk_opencl_context *context = hk_opencl_context_of(device);
  out->queue = context->queue;
  out->device = context->device;
  out->has_device_alone = !context->has_other_devices && !context->is_part;
  out->needs_retained_kernels = context->is_nvidia;
  out->program = program;
  out->symbol = signature->symbol ? signature->symbol : function->name;
  out->owner = device;
  out->function = function;
  hk_status status = take_params(signature, function->declared, out);
  if (!status)
    status =
        hk_opencl_object_init(&out->first, program, out->symbol, out->params, out->param_count);
  if (!status)
    status = note_local_memory(context, build, locals, out);
  if (!status)
    status = note_svm(out);
  if (status)
    return status;
  return hk_opencl_call(GetKernelWorkGroupInfo, out->first.kernel, out->device,
                        CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof out->required, out->required,
                        NULL);
}

hk_status hk_opencl_load(hk_device *device, const hk_build *build, hk_function *functions,
                         void **out_module) {
  *out_module = NULL;
  size_t count = build->signature_count;
  loaded_program *loaded = calloc(1, sizeof *loaded + count * sizeof *loaded->entries);
  if (!loaded)
    return hk_fail_memory();
  loaded->count = count;

  hk_write_guard guard; /* PoCL unpacks the binary into its cache */
  hk_write_guard_begin(&guard);
  hk_status status = HK_OK;
  hk_pocl_locals locals = {0};
  for (size_t i = 0; !status && i < count; i++) {
    if (build->signatures[i].problem)
      continue;
    if (!loaded->program) {
      const hk_opencl_context *context = hk_opencl_context_of(device);
      status = load_program(device, build, &loaded->program);
      if (!status && build->is_transient && hk_pocl_hides_locals(context))
        status = hk_pocl_locals_read(context, loaded->program, &locals);
    }
    if (!status)
      status = load_entry(device, build, loaded->program, &locals, &functions[i],
                          &build->signatures[i], &loaded->entries[i]);
  }
  hk_pocl_locals_free(&locals);
  hk_write_guard_end(&guard, true);
  if (status) {
    hk_opencl_unload(device, loaded);
    return status;
  }

  for (size_t i = 0; i < count; i++) {
    if (build->signatures[i].problem)
      continue;
    hk_opencl_entry_point *entry = functions[i].state = &loaded->entries[i];
    bool needs_checks = entry->lacks_svm || has_kind(entry, HK_KIND_LOCAL) ||
                        entry->local_bytes > entry->local_ceiling;
    functions[i].launch = needs_checks                                ? hk_opencl_launch_checked
                          : hk_opencl_object_is_simple(&entry->first) ? hk_opencl_launch_simple
                                                                      : hk_opencl_launch;
  }
  *out_module = loaded;
  return HK_OK;
}

static void free_object(const hk_opencl_entry_point *entry, hk_opencl_object *object) {
  if (entry->needs_retained_kernels && object->kernel)
    hk_opencl_queues_end(&object->queues, object->kernel, entry->queue);
  hk_opencl_object_free(object);
}

/* Nothing is waited for: a queued command keeps its kernel alive, and a kernel its program. */
void hk_opencl_unload(hk_device *device, void *module) {
  (void)device;
  loaded_program *loaded = module;
  for (size_t i = 0; i < loaded->count; i++) {
    hk_opencl_entry_point *entry = &loaded->entries[i];
    for (hk_opencl_object *object = atomic_load(&entry->spares), *next; object; object = next) {
      next = object->next;
      free_object(entry, object);
      free(object);
    }
    free_object(entry, &entry->first);
    free(entry->params);
    if (entry->native)
      hk_cl.ReleaseKernel(entry->native);
  }
  if (loaded->program)
    hk_cl.ReleaseProgram(loaded->program);
  free(loaded);
  hk_opencl_release_finished_kernels();
}
