/* Compiling a source for the setting `overlap`: NVRTC makes PTX, which is rewritten and then
 * assembled by nvJitLink. Where any of that cannot be done, the source is compiled as usual. */
#include "backends/cuda/overlap.h"

#include "backends/cuda/build.h"
#include "backends/cuda/flags.h"
#include "backends/cuda/linker.h"

bool hk_cuda_wants_overlap(const hk_cuda_device *device, const hk_request *request) {
  return device->wants_overlap && request->format == HK_FORMAT_SOURCE &&
         !hk_cuda_needs_linker(device, request) && !hk_cuda_is_relocatable(request) &&
         !hk_cuda_has_flag(request, "--device-debug", "-G") &&
         hk_cuda_capability_for(device, request) >= HK_CUDA_HOPPER;
}

/* A linker may drop or rename what no kernel uses, and the caller may still ask for it. */
static bool has_all_symbols(const hk_cuda_image *ptx, const hk_cuda_image *cubin) {
  for (size_t i = 0; i < ptx->symbol_count; i++) {
    const hk_cuda_symbol *symbol = &ptx->symbols[i];
    if ((symbol->is_kernel || symbol->is_variable) && !hk_cuda_image_find(cubin, symbol->name))
      return false;
  }
  return true;
}

/* Replaces the build's PTX with a cubin. */
static hk_status assemble(const hk_cuda_device *device, const hk_request *request,
                          const hk_cuda_image *ptx, const hk_text *rewritten, hk_build *build,
                          bool *out_done) {
  hk_text cubin = {0};
  hk_cuda_image image = {0};
  hk_status status = hk_cuda_assemble(device, request, rewritten, build, &cubin);
  if (!status)
    status = hk_cuda_image_read(HK_FORMAT_CUBIN, (hk_cuda_span){cubin.data, cubin.size},
                                ptx->architecture, false, &image);
  *out_done = !status && has_all_symbols(ptx, &image);
  hk_cuda_image_free(&image);
  hk_text_free(&build->code);
  build->code = cubin;
  return status;
}

/* `out_done` says whether the build has usable code, which may be the PTX as it was. */
static hk_status rewrite(const hk_cuda_device *device, const hk_request *request, hk_build *build,
                         bool *out_done) {
  const hk_cuda_span code = {build->code.data, strlen(build->code.data)};
  hk_cuda_image ptx = {.format = HK_FORMAT_PTX, .code = code};
  hk_text rewritten = {0};
  hk_status status = hk_cuda_ptx_read(&ptx);
  bool is_safe =
      !status && ptx.architecture >= HK_CUDA_HOPPER && hk_cuda_ptx_make_waiting(code, &rewritten);
  hk_text_append(&rewritten, "", 1);
  *out_done = hk_cuda_makes_ptx(device, request);
  if (rewritten.failed) {
    status = hk_fail_memory();
  } else if (is_safe && *out_done) {
    hk_text_free(&build->code);
    build->code = rewritten;
    rewritten = (hk_text){0};
  } else if (is_safe) {
    status = assemble(device, request, &ptx, &rewritten, build, out_done);
  }
  if (!status && is_safe && *out_done)
    hk_text_puts(&build->generated, HK_CUDA_OVERLAP_MARK);
  hk_cuda_image_free(&ptx);
  hk_text_free(&rewritten);
  return !status && build->generated.failed ? hk_fail_memory() : status;
}

/* Gives HK_OK and false if nvJitLink is missing, or too old for NVRTC. */
static hk_status can_assemble(const hk_cuda_device *device, const hk_request *request, bool *out) {
  hk_cuda_choice *choice = hk_cuda_choice_for(device, request);
  const hk_nvrtc *nvrtc;
  const hk_linker *linker;
  hk_failure *before = hk_failure_capture();
  hk_status status = hk_nvrtc_open(choice, &nvrtc);
  if (!status)
    status = hk_linker_open(choice, nvrtc, &linker);
  *out = !status && !hk_linker_is_older(linker, nvrtc);
  status = status == HK_ERROR_UNAVAILABLE ? HK_OK : status;
  hk_failure_settle(before, status);
  return status;
}

/* The usual compile reports an error of the assembler, with the lines of the PTX that NVRTC made.
 */
hk_status hk_cuda_compile_overlapping(const hk_cuda_device *device, const hk_request *request,
                                      hk_build *out) {
  bool is_possible = hk_cuda_makes_ptx(device, request), is_done = false;
  hk_status status = is_possible ? HK_OK : can_assemble(device, request, &is_possible);
  if (!status && is_possible)
    status = hk_cuda_compile_to_ptx(device, request, out);
  if (!status && is_possible) {
    hk_failure *before = hk_failure_capture();
    status = rewrite(device, request, out, &is_done);
    status = status == HK_ERROR_COMPILE ? HK_OK : status;
    hk_failure_settle(before, status);
  }
  if (status || is_done)
    return status;
  hk_text_free(&out->code);
  hk_cuda_signatures_forget(out);
  return hk_cuda_compile_source(device, request, out);
}
