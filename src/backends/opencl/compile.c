#include "backends/opencl/compile.h"

#include "backends/opencl/precompiled.h"
#include "backends/opencl/signature.h"
#include "backends/opencl/stage.h"

static bool has_usable_entry(const hk_build *build) {
  for (size_t i = 0; i < build->signature_count; i++)
    if (!build->signatures[i].problem)
      return true;
  return false;
}

static hk_status export_code(const hk_text *options, cl_program program, hk_text *out) {
  hk_text_append(out, hk_text_string(options), options->size + 1);
  size_t start = out->size;
  hk_status status = hk_opencl_program_binary(program, out);
  if (!status && out->size == start)
    return hk_fail(HK_ERROR_DRIVER, "the driver built the program but gave no binary for it; check "
                                    "that there is room for the driver's cache");
  return status;
}

static hk_status compile_source(const hk_opencl_context *context, const hk_request *request,
                                hk_build *out) {
  hk_opencl_stage stage;
  cl_program program = NULL;
  hk_status status = hk_opencl_stage_create(context, request, &stage);
  if (!status)
    status = hk_opencl_stage_build(&stage, NULL, &out->log, &program);
  if (!status)
    status = hk_opencl_signatures_read(&stage, program, request, out);
  if (!status && has_usable_entry(out))
    status = export_code(&stage.load_options, program, &out->code);
  if (program)
    hk_cl.ReleaseProgram(program);
  hk_opencl_stage_destroy(&stage);
  return status;
}

/* SPIR-V too is stored as the driver's binary, so that a load translates nothing. */
static hk_status take_compiled(const hk_opencl_context *context, const hk_request *request,
                               hk_build *out) {
  hk_text options = {0};
  cl_program program;
  hk_status status = hk_opencl_precompiled_build(context, request, out, &options, &program);
  if (!status && has_usable_entry(out) && request->format == HK_FORMAT_SPIRV) {
    status = export_code(&options, program, &out->code);
  } else if (!status && has_usable_entry(out)) {
    hk_text_append(&out->code, hk_text_string(&options), options.size + 1);
    hk_text_append(&out->code, request->text, request->size);
    status = out->code.failed ? hk_fail_memory() : HK_OK;
  }
  if (program)
    hk_cl.ReleaseProgram(program);
  hk_text_free(&options);
  return status;
}

static hk_status compile_in(const hk_opencl_context *context, const hk_request *request,
                            hk_build *out) {
  return request->format == HK_FORMAT_SOURCE ? compile_source(context, request, out)
                                             : take_compiled(context, request, out);
}

hk_status hk_opencl_compile(hk_device *device, const hk_request *request, hk_build *out) {
  const hk_opencl_context *context = hk_opencl_context_of(device);
  if (!context->has_other_devices)
    return compile_in(context, request, out);

  /* Drivers disagree on which binary is whose when a program is built for only some of its
   * context's devices. In the library's own context there is no doubt. */
  hk_opencl_context *own;
  hk_status status = hk_opencl_context_acquire(NULL, context->device, false, &own);
  if (!status)
    status = compile_in(own, request, out);
  hk_opencl_context_release(own);
  return status;
}
