/* Linking a request's code and its links into one cubin. Sources become relocatable code first, or
 * under -dlto the intermediate form that nvJitLink optimises as a whole. */
#include <stdlib.h>

#include "backends/cuda/build.h"
#include "backends/cuda/flags.h"
#include "backends/cuda/linker.h"
#include "backends/cuda/watch.h"
#include "base/file.h"
#include "base/stamp.h"
#include "base/strings.h"
#include "sync/lock.h"

typedef struct input {
  const char *name;
  hk_linker_input kind;
  hk_cuda_span bytes;
  hk_text relocatable, intermediate; /* made from source */
  hk_cuda_image image;               /* empty if there is only intermediate code */
} input;

typedef struct job {
  const hk_cuda_device *device;
  const hk_request *request;
  const hk_nvrtc *nvrtc; /* NULL if no part is a source */
  const hk_linker *linker;
  hk_access_log accesses; /* of all the compiles and the link */
  hk_build *build;
  input *inputs; /* the request's own code, and then its links */
  size_t input_count;
  hk_text runtime; /* libcudadevrt.a, once a link has failed without it */
  hk_strings relocatable_flags, link_flags;
  int capability; /* the device's, unless a flag names another */
  bool optimises, has_compiled_parts;
} job;

/* ---- Flags ---- */

/* The flags that nvJitLink must get too, because it runs ptxas and the optimiser. */
static const struct forwarded {
  const char *name, *short_name, *linker_name;
  enum { SWITCH, VALUE, BOOLEAN } form;
  const char *fast_value; /* what --use_fast_math implies, for which nvJitLink has no flag */
} forwarded[] = {
    {"--maxrregcount", "-maxrregcount", "-maxrregcount", VALUE, NULL},
    {"--ptxas-options", "-Xptxas", "-Xptxas", VALUE, NULL},
    {"--generate-line-info", "-lineinfo", "-lineinfo", SWITCH, NULL},
    {"--device-debug", "-G", "-g", SWITCH, NULL},
    {"--fmad", "-fmad", "-fma", BOOLEAN, "1"},
    {"--ftz", "-ftz", "-ftz", BOOLEAN, "1"},
    {"--prec-div", "-prec-div", "-prec-div", BOOLEAN, "0"},
    {"--prec-sqrt", "-prec-sqrt", "-prec-sqrt", BOOLEAN, "0"},
};

/* As in NVRTC, a flag that is given beats what --use_fast_math implies, in either order. */
static void forward(const hk_request *request, const struct forwarded *flag, hk_strings *out) {
  bool is_given = false;
  for (size_t i = 0; i < request->flag_count; i++) {
    const char *value;
    if (!hk_cuda_flag_is(request, i, flag->name, &value) &&
        !hk_cuda_flag_is(request, i, flag->short_name, &value))
      continue;
    is_given = true;
    if (flag->form == BOOLEAN)
      value = strstr(value, "true") || strchr(value, '1') ? "1" : "0";
    hk_strings_take(out, flag->form == SWITCH ? strdup(flag->linker_name)
                                              : hk_format("%s=%s", flag->linker_name, value));
  }
  if (!is_given && flag->fast_value &&
      hk_cuda_has_flag(request, "--use_fast_math", "-use_fast_math"))
    hk_strings_take(out, hk_format("%s=%s", flag->linker_name, flag->fast_value));
}

static hk_status choose_flags(job *j) {
  const hk_request *request = j->request;
  const char *architecture = hk_cuda_architecture_flag(request);
  if (j->device->wants_ptx || (architecture && !hk_starts_with(architecture, "sm_")))
    return hk_fail(HK_ERROR_COMPILE,
                   "linking makes a cubin, not PTX; use a target without form=ptx, and no "
                   "-arch=compute_XX flag");
  architecture = architecture ? architecture : j->device->base.architecture;
  j->capability = (int)strtol(architecture + strlen("sm_"), NULL, 10);
  hk_strings_take(&j->link_flags, hk_format("-arch=%s", architecture));
  /* Like NVRTC, it would otherwise start the driver and keep a cache of its own. */
  if (j->linker->major * 100 + j->linker->minor >= 1209)
    hk_strings_add(&j->link_flags, "-no-cache");
  bool is_relocatable = false;
  for (size_t i = 0; i < request->flag_count; i++) {
    const char *flag = request->flags[i];
    is_relocatable |= hk_word_matches(flag, "-dc --device-c -rdc* --relocatable-device-code*");
    if (!hk_word_matches(flag, "-dlto* --dlink-time-opt*"))
      hk_strings_add(&j->relocatable_flags, flag);
  }
  for (size_t i = 0; i < HK_LENGTH(forwarded); i++)
    forward(request, &forwarded[i], &j->link_flags);
  if (!is_relocatable)
    hk_strings_add(&j->relocatable_flags, "-rdc=true");
  return j->relocatable_flags.failed ? hk_fail_memory() : HK_OK;
}

/* ---- Inputs ---- */

/* Adds the accesses of one step to the job's, and frees them. */
static void take_accesses(job *j, hk_access_log *step) {
  hk_text_append(&j->accesses.log, hk_text_string(&step->log), step->log.size);
  j->accesses.log.failed |= step->log.failed;
  hk_access_log_free(step);
}

/* `build` is NULL for a compile without entry points. `log` may be NULL too. */
static hk_status compile_part(job *j, const hk_part *part, bool to_intermediate, hk_build *build,
                              hk_text *log, hk_text *out) {
  hk_request request = *j->request;
  request.text = part->data;
  request.size = part->size;
  request.name = part->name;
  request.entry_count = build ? request.entry_count : 0;
  if (!to_intermediate) {
    request.flags = hk_strings_view(&j->relocatable_flags);
    request.flag_count = j->relocatable_flags.count;
  }
  hk_build scratch = {0};
  build = build ? build : &scratch;
  hk_status status = hk_cuda_compile_source(j->device, &request, build);
  *out = build->code;
  build->code = (hk_text){0};
  j->accesses.is_complete &= build->accesses.is_complete;
  take_accesses(j, &build->accesses);
  if (!j->build->untracked) {
    j->build->untracked = scratch.untracked;
    scratch.untracked = NULL;
  }
  if (log)
    hk_text_puts(log, hk_text_string(&scratch.log));
  hk_build_free(&scratch);
  return status;
}

static hk_status take_archive(const hk_part *part, input *out) {
  static const char magic[] = "!<arch>\n";
  if (part->size < strlen(magic) || memcmp(part->data, magic, strlen(magic)) != 0)
    return hk_fail(HK_ERROR_COMPILE,
                   "cannot link '%s': it does not start like an archive; correct its format",
                   part->name);
  out->kind = HK_LINKER_ARCHIVE;
  out->bytes = (hk_cuda_span){part->data, part->size};
  return HK_OK;
}

static hk_status take_compiled(const job *j, const hk_part *part, input *out) {
  hk_status status = hk_cuda_take_compiled(part, j->capability, true, &out->image);
  if (status)
    return status;
  /* nvJitLink would silently skip it. */
  if (out->image.format == HK_FORMAT_CUBIN && !out->image.is_relocatable)
    return hk_fail(HK_ERROR_COMPILE,
                   "cannot link '%s': its cubin is not relocatable; build it with -rdc=true",
                   part->name);
  out->kind = part->format == HK_FORMAT_PTX     ? HK_LINKER_PTX
              : part->format == HK_FORMAT_CUBIN ? HK_LINKER_CUBIN
                                                : HK_LINKER_FATBIN;
  out->bytes = (hk_cuda_span){part->data, part->size + (out->kind == HK_LINKER_PTX) /* its NUL */};
  return HK_OK;
}

/* Only the request's own code has entry points, and so a `build`. */
static hk_status take_source(job *j, const hk_part *part, hk_build *build, input *out) {
  hk_text *code = j->optimises ? &out->intermediate : &out->relocatable;
  hk_status status = compile_part(j, part, j->optimises, build, &j->build->log, code);
  /* The optimiser finds a symbol that two sources define, but does not see compiled parts. To
   * compare it with those, a source is also compiled to a form whose symbols can be read. */
  if (!status && j->optimises && j->has_compiled_parts)
    status = compile_part(j, part, false, NULL, NULL, &out->relocatable);
  hk_cuda_span made = {out->relocatable.data, out->relocatable.size};
  if (!status && made.size)
    status = take_compiled(j, &(hk_part){part->name, made.data, made.size, hk_cuda_format_of(made)},
                           out);
  if (j->optimises) {
    out->kind = HK_LINKER_LTO_IR;
    out->bytes = (hk_cuda_span){code->data, code->size};
  }
  return status;
}

/* Given two definitions, nvJitLink would print a complaint, take one of them, and succeed. */
static hk_status check_duplicates(const input *a, const input *b) {
  for (size_t i = 0; i < a->image.symbol_count; i++) {
    const hk_cuda_symbol *symbol = &a->image.symbols[i];
    const hk_cuda_symbol *twin =
        symbol->is_strong ? hk_cuda_image_find(&b->image, symbol->name) : NULL;
    if (twin && twin->is_strong)
      return hk_fail(HK_ERROR_COMPILE,
                     "'%.*s' is defined in both '%s' and '%s'; remove one, or make them static or "
                     "inline",
                     (int)symbol->name.size, symbol->name.data, a->name, b->name);
  }
  return HK_OK;
}

static hk_status prepare_inputs(job *j) {
  const hk_request *request = j->request;
  if (!(j->inputs = calloc(1 + request->link_count, sizeof *j->inputs)))
    return hk_fail_memory();
  j->input_count = 1 + request->link_count;
  const hk_part own = {request->name, request->text, request->size, request->format};
  for (size_t i = 0; i < j->input_count; i++)
    j->has_compiled_parts |= (i ? request->links[i - 1] : own).format != HK_FORMAT_SOURCE;
  hk_status status = HK_OK;
  for (size_t i = 0; i < j->input_count && !status; i++) {
    const hk_part *part = i ? &request->links[i - 1] : &own;
    j->inputs[i].name = part->name;
    if (part->format == HK_FORMAT_SOURCE)
      status = take_source(j, part, i ? NULL : j->build, &j->inputs[i]);
    else if (part->format == HK_FORMAT_ARCHIVE && i)
      status = take_archive(part, &j->inputs[i]);
    else
      status = take_compiled(j, part, &j->inputs[i]);
    for (size_t earlier = 0; earlier < i && !status; earlier++)
      status = check_duplicates(&j->inputs[earlier], &j->inputs[i]);
  }
  /* With no intermediate code among its inputs, nvJitLink fails under this flag. */
  bool has_intermediate = false;
  for (size_t i = 0; i < j->input_count; i++)
    has_intermediate |=
        j->inputs[i].kind == HK_LINKER_LTO_IR || j->inputs[i].image.has_intermediate;
  if (j->optimises && has_intermediate)
    hk_strings_add(&j->link_flags, "-lto");
  return status ? status : j->link_flags.failed ? hk_fail_memory() : HK_OK;
}

/* ---- Linking ---- */

static hk_status fetch(hk_linker_handle link, const hk_linker_output *output, bool is_text,
                       hk_text *out) {
  size_t size = 0, start = out->size;
  int result = output->size(link, &size);
  if (!result && size) {
    char *bytes = hk_text_extend(out, size);
    if (!bytes)
      return hk_fail_memory();
    memset(bytes, 0, size); /* release 12.0 counts a log's NUL, but does not write it */
    result = output->get(link, bytes);
    if (!result && is_text)
      hk_text_truncate(out, start + strnlen(bytes, size));
  }
  return result ? hk_fail(HK_ERROR_DRIVER, "nvJitLink failed to hand over its output (error %d)",
                          result)
                : HK_OK;
}

static hk_status fail_link(const job *j, int result, const char *log) {
  const hk_linker *linker = j->linker;
  if (hk_cuda_log_lacks_memory(log))
    return hk_fail(HK_ERROR_NO_MEMORY, "nvJitLink ran out of memory; free some, and try again:\n%s",
                   log);
  bool is_undefined = strstr(log, "Undefined reference") || strstr(log, "Unresolved extern");
  if (!is_undefined && hk_linker_is_older(linker, j->nvrtc))
    return hk_fail(
        HK_ERROR_UNAVAILABLE,
        "nvJitLink %d.%d is older than NVRTC %d.%d, and cannot link %s (error %d); install "
        "nvJitLink %d.%d or later:\n%s",
        linker->major, linker->minor, j->nvrtc->major, j->nvrtc->minor, j->request->name, result,
        j->nvrtc->major, j->nvrtc->minor, log);
  const char *advice = j->has_compiled_parts && strstr(log, "bad input")
                           ? "; check that no part was built by a newer CUDA release"
                           : "";
  if (is_undefined)
    advice = "; a symbol is undefined: add the part that defines it to hk_source.links, and "
             "declare it alike in all parts";
  /* A lack of memory or threads has no error code of its own, but it leaves the log empty. */
  return hk_fail(*log ? HK_ERROR_COMPILE : HK_ERROR_DRIVER,
                 "nvJitLink %d.%d cannot link %s (error %d)%s:\n%s", j->linker->major,
                 j->linker->minor, j->request->name, result, advice, log);
}

/* For line information, nvJitLink calls stat on each source. Those accesses are no inputs: the key
 * covers the sources already, and many are not files. nvJitLink searches no paths, so a missing
 * file is no input either. */
static bool is_input(const hk_access *access, void *user) {
  const job *j = user;
  size_t length = strlen(j->request->directory);
  const char *name =
      hk_starts_with(access->path, j->request->directory) && access->path[length] == '/'
          ? access->path + length + 1
          : NULL;
  for (size_t i = 0; name && i < j->input_count; i++)
    if (strcmp(name, hk_base_name(j->inputs[i].name)) == 0)
      return false;
  return access->inode != 0;
}

static hk_status run(job *j) {
  const hk_linker *linker = j->linker;
  hk_linker_handle link = NULL;
  hk_loader_enter();
  j->accesses.is_complete &= hk_cuda_watch_hook("libnvJitLink");
  hk_loader_leave();
  hk_cuda_watch watch;
  hk_access_log accesses = {0};
  hk_cuda_watch_begin(&accesses, false, &watch);
  int result =
      linker->create(&link, (uint32_t)j->link_flags.count, hk_strings_view(&j->link_flags));
  for (size_t i = 0; i < j->input_count && !result; i++) {
    const input *in = &j->inputs[i];
    result = linker->add(link, in->kind, in->bytes.data, in->bytes.size, in->name);
  }
  if (!result && j->runtime.size)
    result =
        linker->add(link, HK_LINKER_ARCHIVE, j->runtime.data, j->runtime.size, "libcudadevrt.a");
  if (!result)
    result = linker->complete(link);
  hk_status status = hk_cuda_check_read_error("nvJitLink", hk_cuda_watch_end(&watch));
  hk_access_log_filter(&accesses, is_input, j);
  take_accesses(j, &accesses);
  hk_text errors = {0};
  if (!status && link)
    status = fetch(link, &linker->errors, true, &errors);
  if (!status && result)
    status = fail_link(j, result, hk_text_string(&errors));
  hk_text_puts(&j->build->log, hk_text_string(&errors));
  if (!status)
    status = fetch(link, &linker->remarks, true, &j->build->log);
  if (!status)
    status = fetch(link, &linker->cubin, false, &j->build->code);
  if (link)
    (void)linker->destroy(&link); /* fails only for a NULL link */
  hk_text_free(&errors);
  return status ? status : j->build->log.failed ? hk_fail_memory() : HK_OK;
}

/* Leaves `runtime` empty if NVRTC was installed without it. */
static hk_status read_runtime(job *j) {
  hk_cuda_installation nvrtc;
  hk_cuda_installation_of(j->nvrtc, &nvrtc);
  char *path;
  hk_status status = hk_cuda_installation_runtime(&nvrtc, &path);
  if (!status && path) {
    hk_stamp stamp = hk_stamp_take(path);
    hk_access_log_add(&j->accesses, &(hk_access){path, stamp.device, stamp.inode});
    status = hk_file_read(path, HK_MAX_SOURCE_BYTES, &j->runtime);
  }
  free(path);
  return status;
}

/* A kernel that launches kernels needs the device runtime, which nvcc would add unasked. Few do,
 * and a link with it takes longer, so it is added only after a failure. */
static hk_status run_with_any_runtime(job *j) {
  size_t log_size = j->build->log.size;
  hk_failure *before = hk_failure_capture();
  hk_status status = run(j);
  if (status == HK_ERROR_COMPILE && j->nvrtc) {
    hk_status unread = read_runtime(j);
    hk_text_truncate(&j->build->log, log_size);
    status = unread ? unread : j->runtime.size ? run(j) : status;
  }
  hk_failure_settle(before, status);
  return status;
}

/* Under -dlto the source may only have declared the kernel: then no part defines it, or another
 * does, perhaps with other parameters. */
static hk_status confirm(const hk_cuda_image *linked, const char *entry, hk_signature *signature) {
  hk_build scratch = {.signatures = calloc(1, sizeof(hk_signature)), .signature_count = 1};
  hk_signature *found = scratch.signatures;
  if (!found)
    return hk_fail_memory();
  const hk_declaration declared = {signature->params, signature->param_count, false};
  hk_status status = hk_cuda_image_describe(linked, signature->symbol, &declared, found);
  bool agrees = !status && !found->problem && found->param_count == declared.param_count;
  for (size_t i = 0; agrees && i < declared.param_count; i++)
    agrees = found->params[i].size == declared.params[i].size;
  hk_build_free(&scratch);
  return status || agrees ? status : hk_signature_missing(signature, entry, "__global__ void");
}

/* A source has given the signature already. Otherwise the request's own code is read first, since
 * PTX says more about a kernel's parameters than the linked cubin does. */
static hk_status describe_entry(const job *j, const hk_cuda_image *linked, size_t index) {
  const hk_request *request = j->request;
  const char *entry = request->entries[index];
  hk_signature *signature = &j->build->signatures[index];
  if (request->format) {
    const hk_cuda_image *own = &j->inputs[0].image;
    bool is_own = hk_cuda_image_find(own, (hk_cuda_span){entry, strlen(entry)}) != NULL;
    return hk_cuda_image_describe(is_own ? own : linked, entry,
                                  hk_request_declaration(request, index), signature);
  }
  return signature->problem ? HK_OK : confirm(linked, entry, signature);
}

static hk_status describe_entries(const job *j) {
  const hk_part result = {j->request->name, j->build->code.data, j->build->code.size,
                          HK_FORMAT_CUBIN};
  hk_cuda_image linked;
  hk_status status = hk_cuda_take_compiled(&result, j->capability, false, &linked);
  for (size_t i = 0; i < j->request->entry_count && !status; i++)
    status = describe_entry(j, &linked, i);
  hk_cuda_image_free(&linked);
  return status;
}

hk_status hk_cuda_link(const hk_cuda_device *device, const hk_request *request, hk_build *out) {
  job j = {.device = device,
           .request = request,
           .build = out,
           .accesses.is_complete = true,
           .optimises = hk_cuda_wants_lto(request)};
  hk_cuda_choice *choice = hk_cuda_choice_for(device, request);
  hk_status status = hk_cuda_has_source(request) ? hk_nvrtc_open(choice, &j.nvrtc) : HK_OK;
  if (!status)
    status = hk_linker_open(choice, j.nvrtc, &j.linker);
  if (!status)
    status = choose_flags(&j);
  if (!status)
    status = prepare_inputs(&j);
  if (!status) {
    hk_nvrtc_enter();
    status = run_with_any_runtime(&j);
    hk_nvrtc_leave();
  }
  if (!status)
    status = describe_entries(&j);
  for (size_t i = 0; i < j.input_count; i++) {
    hk_cuda_image_free(&j.inputs[i].image);
    hk_text_free(&j.inputs[i].relocatable);
    hk_text_free(&j.inputs[i].intermediate);
  }
  out->accesses = j.accesses;
  out->accesses.is_complete &= !j.accesses.log.failed;
  free(j.inputs);
  hk_text_free(&j.runtime);
  hk_strings_free(&j.relocatable_flags);
  hk_strings_free(&j.link_flags);
  return status;
}

hk_status hk_cuda_assemble(const hk_cuda_device *device, const hk_request *request,
                           const hk_text *ptx, hk_build *build, hk_text *out) {
  hk_build made = {0};
  input only = {request->name, HK_LINKER_PTX, .bytes = {ptx->data, ptx->size}};
  job j = {device,         request,         .accesses = build->accesses,
           .build = &made, .inputs = &only, .input_count = 1};
  hk_cuda_choice *choice = hk_cuda_choice_for(device, request);
  hk_status status = hk_nvrtc_open(choice, &j.nvrtc);
  if (!status)
    status = hk_linker_open(choice, j.nvrtc, &j.linker);
  if (!status)
    status = choose_flags(&j);
  if (!status && j.link_flags.failed)
    status = hk_fail_memory();
  if (!status) {
    hk_nvrtc_enter();
    status = run(&j);
    hk_nvrtc_leave();
  }
  build->accesses = j.accesses;
  build->accesses.is_complete &= !j.accesses.log.failed;
  hk_text_puts(&build->log, hk_text_string(&made.log));
  hk_text_free(&made.log);
  *out = made.code;
  hk_strings_free(&j.relocatable_flags);
  hk_strings_free(&j.link_flags);
  return !status && build->log.failed ? hk_fail_memory() : status;
}
