/* The backend's `compile`: source goes to NVRTC, several parts to nvJitLink, and code that is
 * compiled already is only checked. */
#include "backends/cuda/build.h"

#include <errno.h>

#include "backends/cuda/compiler.h"
#include "backends/cuda/flags.h"
#include "base/file.h"

hk_status hk_cuda_take_compiled(const hk_part *part, int capability, bool to_link,
                                hk_cuda_image *out) {
  *out = (hk_cuda_image){0};
  if (part->format == HK_FORMAT_ARCHIVE)
    return hk_fail(HK_ERROR_COMPILE, "'%s' is an archive; give it among the links of other code",
                   part->name);
  hk_status status =
      hk_cuda_image_read((hk_code_format)part->format, (hk_cuda_span){part->data, part->size},
                         capability, to_link, out);
  if (status)
    hk_error_prefix("cannot use '%s'", part->name);
  return status;
}

hk_status hk_cuda_check_read_error(const char *tool, int error) {
  if (!error)
    return HK_OK;
  return hk_fail(error == ENOMEM ? HK_ERROR_NO_MEMORY : HK_ERROR_IO,
                 "%s could not read a file: %s; try again when that has passed", tool,
                 strerror(error));
}

/* ptxas may have no memory left for its own message, and then logs only that it aborted. */
bool hk_cuda_log_lacks_memory(const char *log) {
  static const char *const phrases[] = {"rror: out of memory", "ERROR: out of memory",
                                        ": Memory allocation failure", "std::bad_alloc",
                                        "NVVM_ERROR_OUT_OF_MEMORY"};
  for (size_t i = 0; i < HK_LENGTH(phrases); i++)
    if (strstr(log, phrases[i]))
      return true;
  const char *last_words = strstr(log, "ptxas fatal   : Ptx assembly aborted due to errors");
  const char *cause = strstr(log, "error   :"), *fatal = strstr(log, "fatal   :");
  return last_words && !cause && fatal > last_words;
}

static hk_status use_compiled(const hk_cuda_device *device, const hk_request *request,
                              hk_build *out) {
  const hk_part whole = {request->name, request->text, request->size, request->format};
  hk_cuda_image image;
  hk_status status = hk_cuda_take_compiled(&whole, device->capability, false, &image);
  for (size_t i = 0; i < request->entry_count && !status; i++)
    status = hk_cuda_image_describe(&image, request->entries[i], hk_request_declaration(request, i),
                                    &out->signatures[i]);
  if (!status) {
    /* The driver reads PTX up to a NUL. */
    hk_text_append(&out->code, image.code.data, image.code.size);
    hk_text_append(&out->code, "", 1);
    status = out->code.failed ? hk_fail_memory() : HK_OK;
  }
  hk_cuda_image_free(&image);
  out->accesses.is_complete = true; /* no file was read */
  return status;
}

hk_status hk_cuda_make_code(const hk_cuda_device *device, const hk_request *request,
                            hk_build *out) {
  if (request->format && !request->link_count)
    return use_compiled(device, request, out);
  if (hk_cuda_wants_overlap(device, request))
    return hk_cuda_compile_overlapping(device, request, out);
  return hk_cuda_needs_linker(device, request) ? hk_cuda_link(device, request, out)
                                               : hk_cuda_compile_source(device, request, out);
}

static hk_status make_build(const hk_cuda_device *device, const hk_request *request,
                            hk_build *out) {
  if (!request->entry_count)
    return hk_cuda_list(device, request, out);
  hk_status status = hk_cuda_make_code(device, request, out);
  return status || request->format ? status : hk_cuda_explain_missing(request, out);
}

hk_status hk_cuda_compile(hk_device *base, const hk_request *request, hk_build *out) {
  const hk_cuda_device *device = hk_cuda_device_of(base);
  if (request->format && !request->link_count)
    return make_build(device, request, out);
  hk_strings flags = {0};
  hk_request normal;
  hk_status status = hk_cuda_flags_normalise(request, &flags, &normal);
  if (!status)
    status = hk_nvrtc_check_fork();
  /* Some flags make the tools write files. */
  hk_write_guard guard;
  hk_write_guard_begin(&guard);
  if (!status)
    status = make_build(device, &normal, out);
  hk_write_guard_end(&guard, true);
  hk_strings_free(&flags);
  return status;
}
