/* The backend's `list_inputs`: what a compile or a link depends on. A compile is stored only if
 * each of its flags is known here, because an unknown flag might make NVRTC read any file. */
#include <stdlib.h>

#include "backends/common/toolchain_info.h"
#include "backends/cuda/build.h"
#include "backends/cuda/device.h"
#include "backends/cuda/flags.h"
#include "backends/cuda/overlap.h"
#include "base/strings.h"

/* The options that name no file, without their dashes and values. */
static const char plain_options[] =
    "D* U* define-macro undefine-macro std device-c dc device-w dw relocatable-device-code rdc "
    "extensible-whole-program ewp dopt Ofast-compile Ofc maxrregcount ftz prec-sqrt prec-div fmad "
    "use_fast_math extra-device-vectorization modify-stack-limit jump-table-density jtd "
    "device-stack-protector no-cache frandom-seed builtin-move-forward builtin-initializer-list "
    "disable-warnings w restrict device-as-default-execution-space default-device device-int128 "
    "device-float128 optimization-info opt-info display-error-number err-no "
    "no-display-error-number no-err-no diag-error diag-suppress diag-warn brief-diagnostics "
    "brief-diag split-compile minimal version-ident dQ Wno-deprecated-gpu-targets dlto "
    "dlink-time-opt";

typedef struct reader {
  const hk_request *request;
  size_t next;
  hk_inputs *inputs;
  hk_strings architectures;
} reader;

static hk_status give_up_on_flag(reader *r, const char *flag) {
  hk_strings_add(&r->inputs->recipe, flag);
  return hk_inputs_give_up(
      r->inputs, "the flag '%s' may make NVRTC use files that cannot be tracked; remove it", flag);
}

/* Whether the next flag is the option, by either name. If so, it moves past the flag and value. */
static bool take(reader *r, const char *name, const char *short_name, const char **out_value) {
  if (!hk_cuda_flag_is(r->request, r->next, name, out_value) &&
      !hk_cuda_flag_is(r->request, r->next, short_name, out_value))
    return false;
  r->next += strchr(r->request->flags[r->next], '=') ? 1 : 2;
  return true;
}

static hk_status read_path(reader *r, const char *flag, const char *path, bool is_header) {
  /* "-I-" names no folder, but changes how the others are searched. */
  if (!*path || strcmp(path, "-") == 0)
    return give_up_on_flag(r, flag);
  if (!is_header)
    return hk_inputs_add_place(r->inputs, path, 0);
  hk_strings_take(&r->inputs->recipe, hk_format("-include=%s", hk_base_name(path)));
  hk_strings_add(&r->inputs->forced, path);
  /* Unlike gcc, it does not seek these beside the source. */
  r->inputs->beside_is_maybe = true;
  return HK_OK;
}

static hk_status read_assembler_options(reader *r, const char *list) {
  hk_strings_take(&r->inputs->recipe, hk_format("-Xptxas=%s", list));
  char *words = strdup(list), *rest = words;
  if (!words)
    return hk_fail_memory();
  hk_status status = HK_OK;
  for (char *word; !status && (word = strsep(&rest, " \t\n\v\f\r,\"'\\[]"));) {
    r->inputs->embeds_paths |=
        hk_word_matches(word, "-g -lineinfo --device-debug --generate-line*");
    if (hk_word_matches(word, "-optf* --options-file* -o -o=* --output-file* @*") ||
        strpbrk(word, "/.") || strstr(word, "controls") || strstr(word, "knob"))
      status = give_up_on_flag(r, word);
  }
  free(words);
  return status;
}

static hk_status read_plain(reader *r, const char *flag) {
  char *name = strndup(flag, strcspn(flag, "="));
  if (!name)
    return hk_fail_memory();
  const char *bare = name + strspn(name, "-");
  bool debug = hk_word_matches(bare, "G device-debug lineinfo generate-line-info");
  bool beside = hk_word_matches(bare, "no-source-include");
  bool known = bare > name && (debug || beside || hk_word_matches(bare, plain_options));
  bool has_value = !flag[strlen(name)] && r->next < r->request->flag_count &&
                   r->request->flags[r->next][0] != '-';
  free(name);
  if (!known)
    return give_up_on_flag(r, flag);
  r->inputs->embeds_paths |= debug;
  r->inputs->beside_is_maybe |= beside;
  hk_strings_add(&r->inputs->recipe, flag);
  if (has_value)
    hk_strings_add(&r->inputs->recipe, r->request->flags[r->next++]);
  return HK_OK;
}

static hk_status read_flag(reader *r) {
  const char *flag = r->request->flags[r->next], *value;
  if (take(r, "--gpu-architecture", "-arch", &value)) {
    hk_strings_add(&r->architectures, value);
    return HK_OK;
  }
  if (take(r, "--ptxas-options", "-Xptxas", &value))
    return read_assembler_options(r, value);
  if (take(r, "--pre-include", "-include", &value))
    return read_path(r, flag, value, true);
  if (!take(r, "--include-path", "-I", &value)) {
    r->next++;
    if (!hk_starts_with(flag, "-I"))
      return read_plain(r, flag);
    value = flag + 2;
  }
  return read_path(r, flag, value, false);
}

static hk_status read_environment(hk_inputs *inputs) {
  static const char *const names[] = {"NV_NVVM_VERSION", "SOURCE_DATE_EPOCH", "NVRTC_APPEND_FLAGS"};
  hk_variables_add(names, HK_LENGTH(names), &inputs->recipe);
  const char *flags = getenv("NVRTC_APPEND_FLAGS");
  if (flags && *flags)
    return hk_inputs_give_up(inputs, "NVRTC_APPEND_FLAGS may give NVRTC any flag; unset it, and "
                                     "pass the flags as options");
  return HK_OK;
}

/* NVRTC searches for the quoted includes of a header in memory as if that header lay under the
 * working directory. */
static hk_status add_header_places(const hk_request *request, hk_inputs *inputs) {
  const unsigned kind = HK_PLACE_QUOTED | HK_PLACE_MAYBE;
  hk_strings folders = {0};
  hk_strings_add(&folders, ".");
  for (size_t i = 0; i < request->header_count; i++) {
    const char *name = request->headers[i].name, *slash = strrchr(name, '/');
    char *folder = slash ? strndup(name, (size_t)(slash - name)) : strdup(".");
    if (folder && hk_strings_has(&folders, folder))
      free(folder);
    else
      hk_strings_take(&folders, folder);
    inputs->beside_is_maybe = true;
  }
  hk_status status = folders.failed ? hk_fail_memory() : HK_OK;
  for (size_t i = 0; i < folders.count && !status; i++)
    status = hk_inputs_add_place(inputs, folders.items[i], kind);
  hk_strings_free(&folders);
  return status;
}

/* A backslash may split the word over two lines. */
static bool mentions_include(const char *text) {
  return strstr(text, "include") || strstr(text, "import") || strstr(text, "\\\n");
}

/* A request for which this is false is compiled without the toolkit's directories, and so its disk
 * hits need not find them. */
static bool may_include(const hk_request *request, const hk_inputs *inputs) {
  bool found = request->format == HK_FORMAT_SOURCE && mentions_include(request->text);
  for (size_t i = 0; i < request->link_count && !found; i++)
    found =
        request->links[i].format == HK_FORMAT_SOURCE && mentions_include(request->links[i].data);
  return found || (inputs->forced.count && hk_cuda_has_source(request));
}

static hk_status add_system_places(const hk_cuda_installation *nvrtc, hk_inputs *inputs) {
  hk_strings folders = {0};
  hk_status status = hk_cuda_installation_headers(nvrtc, &folders);
  for (size_t i = 0; i < folders.count && !status; i++)
    status = hk_inputs_add_place(inputs, folders.items[i], HK_PLACE_SYSTEM);
  hk_strings_free(&folders);
  return status;
}

/* A link may read the device runtime. As a file in a system place it counts by its contents, and a
 * bundle serves a machine that has it elsewhere or not at all. */
static hk_status add_runtime_place(const hk_cuda_installation *nvrtc, hk_inputs *inputs) {
  char *path;
  hk_status status = hk_cuda_installation_runtime(nvrtc, &path);
  if (!status && path) {
    *strrchr(path, '/') = '\0';
    status = hk_inputs_add_place(inputs, path, HK_PLACE_SYSTEM);
  }
  free(path);
  return status;
}

/* Undocumented variables that NVRTC or nvJitLink read, and that may change the code or whether it
 * is accepted. */
static void add_internal_variables(hk_inputs *inputs) {
  static const char *const names[] = {"NVRTCWIZ",           "EDG_BASE",
                                      "EDG_MODULES_PATH",   "NVVM_IR_VER_CHK",
                                      "CAN_FINALIZE_DEBUG", "LLVM_OVERRIDE_PRODUCER"};
  hk_variables_add(names, HK_LENGTH(names), &inputs->toolchain);
}

/* Flags do not affect compiled code, but the architecture decides whether it is accepted, and which
 * member of a fatbin is used. */
static hk_status list_for_compiled(const hk_cuda_device *device, hk_inputs *out) {
  hk_strings_take(&out->recipe, hk_format("-arch=sm_%d", device->capability));
  hk_strings_add(&out->toolchain, "none: the code is compiled already");
  return hk_inputs_status(out);
}

static hk_status list_for_tools(const hk_cuda_device *device, const hk_request *request,
                                hk_toolchain_cache *toolchains, hk_inputs *out) {
  reader r = {.request = request, .inputs = out};
  hk_strings_add(&out->builtin, "stdint.h");
  hk_status status = add_header_places(request, out);
  while (!status && r.next < request->flag_count)
    status = read_flag(&r);
  /* What NVRTC makes of an architecture that it does not know follows from its identity. */
  if (!r.architectures.count)
    hk_strings_take(&out->recipe, hk_format("-arch=%s_%s", device->wants_ptx ? "compute" : "sm",
                                            device->base.architecture + strlen("sm_")));
  for (size_t i = 0; i < r.architectures.count; i++)
    hk_strings_take(&out->recipe, hk_format("-arch=%s", r.architectures.items[i]));
  out->recipe.failed |= r.architectures.failed;
  hk_strings_free(&r.architectures);
  if (!status)
    status = read_environment(out);
  hk_cuda_installation nvrtc = {0};
  bool has_source = hk_cuda_has_source(request), links = hk_cuda_needs_linker(device, request);
  bool wants_headers = may_include(request, out);
  hk_cuda_linking linking = links ? HK_CUDA_MUST_LINK : HK_CUDA_NO_LINK;
  if (hk_cuda_wants_overlap(device, request)) {
    hk_strings_add(&out->recipe, HK_CUDA_OVERLAP_RECIPE);
    linking = hk_cuda_makes_ptx(device, request) ? HK_CUDA_NO_LINK : HK_CUDA_MAY_LINK;
  }
  if (!status)
    status = hk_cuda_identify(has_source, linking, hk_cuda_choice_for(device, request), toolchains,
                              out, wants_headers || (has_source && links) ? &nvrtc : NULL);
  if (!status && wants_headers && nvrtc.version)
    status = add_system_places(&nvrtc, out);
  if (!status && links && nvrtc.version)
    status = add_runtime_place(&nvrtc, out);
  if (!status && out->toolchain.count)
    add_internal_variables(out);
  return status ? status : hk_inputs_status(out);
}

hk_status hk_cuda_list_inputs(hk_device *base, const hk_request *request,
                              hk_toolchain_cache *toolchains, hk_inputs *out) {
  const hk_cuda_device *device = hk_cuda_device_of(base);
  if (request->format && !request->link_count)
    return list_for_compiled(device, out);
  hk_strings flags = {0};
  hk_request normal;
  hk_status status = hk_cuda_flags_normalise(request, &flags, &normal);
  if (!status)
    status = list_for_tools(device, &normal, toolchains, out);
  hk_strings_free(&flags);
  return status;
}
