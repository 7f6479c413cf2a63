/* What the files that compile and link share. build.c chooses between them. */
#ifndef HK_BACKENDS_CUDA_BUILD_H
#define HK_BACKENDS_CUDA_BUILD_H

#include "backends/common/inputs.h"
#include "backends/cuda/compiler.h"
#include "backends/cuda/device.h"
#include "backends/cuda/headers.h"
#include "backends/cuda/image.h"
#include "backends/cuda/installation.h"

/* Compiles a source with NVRTC, and ignores the links. Under -dlto the code is NVRTC's intermediate
 * form, in which an entry point that is only declared goes unnoticed. */
hk_status hk_cuda_compile_source(const hk_cuda_device *device, const hk_request *request,
                                 hk_build *out);
/* The same, but the code is PTX whatever the device wants. */
hk_status hk_cuda_compile_to_ptx(const hk_cuda_device *device, const hk_request *request,
                                 hk_build *out);
/* Fills only the signatures, for a source that hk_cuda_make_code has compiled already. It cannot
 * tell which entry points are only declared. */
hk_status hk_cuda_query_source(const hk_cuda_device *device, const hk_request *request,
                               hk_build *out);
/* Compiles any sources among the code and its links, and joins all parts with nvJitLink. */
hk_status hk_cuda_link(const hk_cuda_device *device, const hk_request *request, hk_build *out);
/* Makes a cubin of PTX, which ends in a NUL, with the request's flags. The build gets the remarks
 * and the file accesses. */
hk_status hk_cuda_assemble(const hk_cuda_device *device, const hk_request *request,
                           const hk_text *ptx, hk_build *build, hk_text *out);

/* From overlap.c: whether the setting applies to the request, and the compile for one where it
 * does. */
bool hk_cuda_wants_overlap(const hk_cuda_device *device, const hk_request *request);
hk_status hk_cuda_compile_overlapping(const hk_cuda_device *device, const hk_request *request,
                                      hk_build *out);

/* Compiles, links or only checks the code, as the request needs. It lists nothing. */
hk_status hk_cuda_make_code(const hk_cuda_device *device, const hk_request *request, hk_build *out);

/* HK_OK if `error`, the result of hk_cuda_watch_end, is 0. Otherwise a transient failure. */
hk_status hk_cuda_check_read_error(const char *tool, int error);
/* Whether the log shows a lack of memory, which the tools report like an error in the code. */
bool hk_cuda_log_lacks_memory(const char *log);

/* As hk_cuda_image_read, with the part's name in messages. */
hk_status hk_cuda_take_compiled(const hk_part *part, int capability, bool to_link,
                                hk_cuda_image *out);

/* ---- listing.c ---- */

#define HK_CUDA_KERNEL_EXAMPLE "__global__ void"

/* Makes the code for a request with no entry points, and lists its kernels. */
hk_status hk_cuda_list(const hk_cuda_device *device, const hk_request *request, hk_build *out);
/* Adds the names of a source's kernels to each problem that came from hk_signature_missing. */
hk_status hk_cuda_explain_missing(const hk_request *request, hk_build *build);

/* ---- toolchain.c ---- */

typedef enum hk_cuda_linking {
  HK_CUDA_NO_LINK,
  HK_CUDA_MAY_LINK,
  HK_CUDA_MUST_LINK
} hk_cuda_linking;

/* Adds the identities of NVRTC and nvJitLink, as needed, to `inputs->toolchain`, which stays empty
 * if the compile cannot do without one that is missing. If `out_nvrtc` is not NULL, it says where
 * NVRTC is installed. Where artifacts are stored, only a probe loads a tool. */
hk_status hk_cuda_identify(bool compiles, hk_cuda_linking links, hk_cuda_choice *choice,
                           hk_toolchain_cache *toolchains, hk_inputs *inputs,
                           hk_cuda_installation *out_nvrtc);

/* ---- signature.c: learning the symbols and parameters of entry points from NVRTC ---- */

/* Adds the headers with the templates that the generated text includes. */
hk_status hk_cuda_signatures_add_header(hk_cuda_headers *headers);

/* Each function below skips the entry points whose signatures have a problem already. */

/* Replaces build->generated with the text to append to the source. */
hk_status hk_cuda_signatures_generate(const hk_request *request, hk_build *build);
/* Before the compile: leaves out the templates that look into classes, which take NVRTC a quarter
 * of the time that it needs to parse a small source. */
hk_status hk_cuda_signatures_omit_members(hk_build *build);
/* Whether a parameter is a class or points at one, so that those templates would tell more. */
bool hk_cuda_signature_has_class(const hk_signature *signature);
/* Before the compile: adds the name expressions. */
hk_status hk_cuda_signatures_ask(const hk_nvrtc *nvrtc, nvrtcProgram program,
                                 const hk_request *request, const hk_build *build);
/* After a successful compile: reads the answers, and checks them against any build->code. */
hk_status hk_cuda_signatures_read(const hk_nvrtc *nvrtc, nvrtcProgram program,
                                  const hk_request *request, hk_build *build);
/* Undoes hk_cuda_signatures_read, before another compile. */
void hk_cuda_signatures_forget(hk_build *build);
/* After a failed compile: gives a problem to each entry point that an error in build->log names. If
 * the errors come from the templates of members.c instead, the next generated text leaves those
 * out. In both cases it sets `*out_found`, and the compile is worth repeating. */
hk_status hk_cuda_signatures_diagnose(const hk_request *request, hk_build *build, bool *out_found);

#endif
