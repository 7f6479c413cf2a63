/* Compiling one source with NVRTC, to a cubin or PTX. A correct source takes one run. After a
 * failure, NVRTC runs again if the cause can be removed:
 * - without the entry points that the source lacks;
 * - with copies of the headers that start with a byte-order mark (byte_order_mark.c);
 * - without the clock trap (watch.h), a precompiled header (pch.h), or the templates that find the
 *   members of structs;
 * - in this process, if a server failed, so that a server's own trouble is never reported. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/common/access/hooks.h"
#include "backends/cuda/build.h"
#include "backends/cuda/flags.h"
#include "backends/cuda/headers.h"
#include "backends/cuda/hidden_paths.h"
#include "backends/cuda/pch.h"
#include "backends/cuda/server.h"
#include "backends/cuda/watch.h"
#include "base/strings.h"
#include "sync/lock.h"
#include "sync/thread.h"

enum { CLOCK_OPTIONS = 2, OWN_OPTIONS = CLOCK_OPTIONS + 7 };

typedef struct job {
  const hk_cuda_device *device;
  const hk_request *request;
  const hk_nvrtc *nvrtc; /* the one in use: `own` or `proxy` */
  const hk_nvrtc *own;
  hk_nvrtc *proxy;
  bool is_query; /* only the signatures are wanted */
  bool wants_ptx;
  bool has_entered, is_hooked;
  char *path;           /* the program's name, beside which NVRTC seeks quoted includes */
  const char **options; /* those of the clock trap come first */
  int option_count;
  char architecture[32];
  hk_cuda_headers headers;
  bool unmarked; /* whether byte-order marks have been dealt with */
  bool wants_pch;
  hk_cuda_pch pch; /* of the latest run */
} job;

/* From 12.9 on, NVRTC keeps what follows its front end in the driver's cache. That cache is never
 * stale, as the front end always runs, but it starts the driver, and crashes on a stand-in for the
 * driver that lacks cuGetExportTable. A hit there would also lose the remarks of ptxas. */
static bool uses_drivers_cache(const job *j) {
  const hk_cuda_driver *driver = j->device->driver;
  return driver && driver->export_table && !j->request->is_stored && !j->proxy && !j->is_query &&
         !hk_cuda_has_flag(j->request, "--ptxas-options", "-Xptxas");
}

/* A query must see the macros that the compile saw, and the sources of a link are relocatable. */
static void add_query_options(job *j) {
  const hk_request *request = j->request;
  if (j->nvrtc->major >= 13)
    j->options[j->option_count++] = "--fdevice-syntax-only";
  if (request->link_count && !hk_cuda_wants_lto(request) &&
      !hk_cuda_has_flag(request, "--device-c", "-dc") &&
      !hk_cuda_has_flag(request, "--relocatable-device-code", "-rdc"))
    j->options[j->option_count++] = "-rdc=true";
}

static hk_status choose_options(job *j) {
  const hk_request *request = j->request;
  if (!(j->options = calloc(OWN_OPTIONS + request->flag_count, sizeof *j->options)))
    return hk_fail_memory();
  const char *const first[CLOCK_OPTIONS + 1] = {HK_CUDA_CLOCK_OPTIONS, "-DHK_CUDA"};
  for (size_t i = 0; i < HK_LENGTH(first); i++)
    j->options[j->option_count++] = first[i];
  if (j->nvrtc->major * 100 + j->nvrtc->minor >= 1209 && !uses_drivers_cache(j))
    j->options[j->option_count++] = "--no-cache";
  if (j->is_query)
    add_query_options(j);
  if (!hk_cuda_architecture_flag(request)) {
    int known;
    hk_status status = hk_nvrtc_architecture(j->nvrtc, j->device->capability, &known);
    if (status)
      return status;
    /* The driver can compile an older architecture's PTX for a device that NVRTC does not know. */
    bool exact = known == j->device->capability;
    bool is_doubtful = !j->device->driver && j->device->capability > HK_CUDA_NEWEST_KNOWN;
    if (!exact && (j->device->variant || is_doubtful))
      return hk_fail(HK_ERROR_UNAVAILABLE,
                     "NVRTC %d.%d does not know %s; check the name, or install a newer NVRTC",
                     j->nvrtc->major, j->nvrtc->minor, j->device->base.architecture);
    snprintf(j->architecture, sizeof j->architecture, "-arch=%s_%d%.1s",
             j->wants_ptx || !exact ? "compute" : "sm", known, &j->device->variant);
    j->options[j->option_count++] = j->architecture;
  }
  for (size_t i = 0; i < request->flag_count; i++) {
    if (strcmp(request->flags[i], HK_CUDA_PCH_FLAG) != 0)
      j->options[j->option_count++] = request->flags[i];
    else
      j->wants_pch = !j->proxy && !j->is_query && !request->hides_paths &&
                     j->nvrtc->major * 100 + j->nvrtc->minor >= 1208;
  }
  return HK_OK;
}

static void use_own_nvrtc(job *j) {
  j->nvrtc = j->own;
  hk_nvrtc_enter();
  j->has_entered = true;
}

/* A background compile goes to a server rather than queue for NVRTC's lock. Servers cannot return
 * the intermediate code of -dlto, or hide paths. */
static void choose_nvrtc(job *j) {
  if (hk_local.is_worker && j->device->uses_servers && !hk_cuda_wants_lto(j->request) &&
      !j->request->hides_paths) {
    j->has_entered = !hk_nvrtc_server_is_running() && hk_nvrtc_enter_alone();
    j->proxy = j->has_entered ? NULL : hk_nvrtc_proxy_create(j->nvrtc);
  }
  if (j->proxy)
    j->nvrtc = j->proxy;
  else if (!j->has_entered)
    use_own_nvrtc(j);
}

static hk_status prepare(job *j) {
  const char *slash = strrchr(j->request->name, '/');
  if (!(j->path = hk_format("%s/%s", j->request->directory, slash ? slash + 1 : j->request->name)))
    return hk_fail_memory();
  hk_status status = hk_nvrtc_open(hk_cuda_choice_for(j->device, j->request), &j->own);
  if (status)
    return status;
  j->nvrtc = j->own;
  choose_nvrtc(j);
  status = choose_options(j);
  if (!status)
    status = hk_cuda_signatures_add_header(&j->headers);
  if (!status)
    status = hk_cuda_headers_add_given(&j->headers, j->request);
  if (!status && !hk_cuda_headers_has(&j->headers, "stdint.h"))
    status = hk_cuda_headers_add_stdint(&j->headers);
  return status;
}

/* Appends one of the program's outputs, which may be empty. */
static hk_status fetch(const job *j, nvrtcProgram program,
                       nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *), hk_text *out) {
  size_t size = 0;
  nvrtcResult result = get_size(program, &size);
  if (!result && size > 1) {
    char *bytes = hk_text_extend(out, size);
    if (!bytes)
      return hk_fail_memory();
    result = get(program, bytes);
  }
  return hk_nvrtc_check(j->nvrtc, result, "hand over its output");
}

/* Replaces `out` with the log, in which the source goes by the request's name. */
static hk_status fetch_log(const job *j, nvrtcProgram program, hk_text *out) {
  hk_text raw = {0};
  hk_status status = fetch(j, program, j->nvrtc->log_size, j->nvrtc->log, &raw);
  hk_text_truncate(out, 0);
  const char *rest = status ? "" : hk_text_string(&raw);
  for (const char *found; (found = strstr(rest, j->path));) {
    const char *after = found + strlen(j->path);
    hk_text_append(out, rest, (size_t)(found - rest));
    /* If another character follows, this is the start of a different file's path. */
    hk_text_puts(out, strchr("(\")\n", *after) ? j->request->name : j->path);
    rest = after;
  }
  hk_text_puts(out, rest);
  hk_text_free(&raw);
  return status ? status : out->failed ? hk_fail_memory() : HK_OK;
}

static hk_status fetch_code(const job *j, nvrtcProgram program, hk_text *out) {
  const hk_nvrtc *nvrtc = j->nvrtc;
  if (j->is_query)
    return HK_OK;
  if (hk_cuda_wants_lto(j->request))
    return fetch(j, program, nvrtc->intermediate_size, nvrtc->intermediate, out);
  hk_status status = HK_OK;
  if (!j->wants_ptx)
    status = fetch(j, program, nvrtc->cubin_size, nvrtc->cubin, out);
  /* A compute_XX architecture gives no cubin. */
  if (!status && !out->size)
    status = fetch(j, program, nvrtc->ptx_size, nvrtc->ptx, out);
  if (!status && !out->size)
    return hk_fail(HK_ERROR_COMPILE, "NVRTC made neither a cubin nor PTX; remove flags that ask "
                                     "for other output, such as -optix-ir");
  return status;
}

static void hide_paths(job *j, hk_text *source) {
  hk_cuda_paths_hide(source->data, source->size);
  for (size_t i = 0; i < j->headers.count; i++)
    hk_cuda_paths_hide(j->headers.texts[i], strlen(j->headers.texts[i]));
}

static void choose_pch(job *j, const char *text) {
  const hk_cuda_pch_subject subject = {j->nvrtc,   j->request->directory,   text,
                                       j->options, (size_t)j->option_count, &j->headers};
  hk_cuda_pch_begin(&subject, &j->pch);
}

static hk_status create_program(job *j, hk_build *build, nvrtcProgram *out) {
  hk_status status = hk_cuda_signatures_generate(j->request, build);
  if (status)
    return status;
  hk_text text = {0};
  hk_cuda_headers_qualify(j->request, "", j->request->text, &text);
  hk_text_puts(&text, hk_text_string(&build->generated));
  if (text.failed) {
    status = hk_fail_memory();
  } else {
    if (j->request->hides_paths)
      hide_paths(j, &text);
    if (j->wants_pch)
      choose_pch(j, text.data);
    nvrtcResult result = j->nvrtc->create(out, text.data, j->path, (int)j->headers.count,
                                          (const char *const *)j->headers.texts,
                                          (const char *const *)j->headers.names);
    status = hk_nvrtc_check(j->nvrtc, result, "take the source");
  }
  hk_text_free(&text);
  return status ? status : hk_cuda_signatures_ask(j->nvrtc, *out, j->request, build);
}

/* NVRTC calls stat on the name of each text that it holds in memory, and ignores the answer, so
 * those accesses are no inputs. But if a file has the name of a header in memory, NVRTC may also
 * have read it, so that access stays. */
static bool is_input(const hk_access *access, void *user) {
  const job *j = user;
  if (strcmp(access->path, j->path) == 0 ||
      hk_word_matches(access->path, "__nv_nvrtc_builtin_header.h __nv_name_map"))
    return false;
  return access->inode || !hk_cuda_headers_has(&j->headers, access->path);
}

/* NVRTC always asks about the program's own path, which proves that the hooks saw the compile. */
static void finish_access_log(job *j, hk_access_log *accesses) {
  hk_access access;
  bool is_proven = false;
  for (size_t offset = 0; !is_proven && hk_access_log_next(accesses, &offset, &access);)
    is_proven = strcmp(access.path, j->path) == 0;
  hk_access_log_filter(accesses, is_input, j);
  accesses->is_complete = is_proven && j->is_hooked && !accesses->log.failed;
  hk_cuda_pch_finish(&j->pch, accesses);
}

/* Sets the clock trap, unless an earlier run has triggered it. If a transient error kept NVRTC from
 * reading a file, it may have treated the file as missing, so then even a success is a failure. */
static hk_status compile(job *j, nvrtcProgram program, hk_build *build, nvrtcResult *out) {
  int skipped = build->untracked ? CLOCK_OPTIONS : 0, count = j->option_count - skipped;
  hk_access_log_free(&build->accesses);
  if (j->nvrtc == j->proxy) {
    j->is_hooked = true; /* a server answers only if its hooks are in place */
    *out = hk_nvrtc_proxy_compile(j->proxy, program, count, j->options, j->device->server_timeout,
                                  &build->accesses);
    return HK_OK;
  }
  if (j->pch.option) {
    j->options[skipped + count++] = j->pch.option;
    j->options[skipped + count++] = "--pch-messages=false";
  }
  hk_loader_enter();
  j->is_hooked = hk_cuda_watch_hook("libnvrtc");
  hk_loader_leave();
  hk_cuda_watch watch;
  hk_cuda_watch_begin(&build->accesses, !skipped, &watch);
  if (j->request->hides_paths)
    hk_hooks_set_filter(hk_cuda_paths_hide_in_file);
  *out = j->nvrtc->compile(program, count, j->options + skipped);
  return hk_cuda_check_read_error("NVRTC", hk_cuda_watch_end(&watch));
}

/* Removes a cause of the errors and sets `*out_again`, or else reports them. */
static hk_status handle_errors(job *j, nvrtcResult result, hk_build *build, bool *out_again) {
  if (j->nvrtc == j->proxy) {
    use_own_nvrtc(j);
    *out_again = true;
    return HK_OK;
  }
  if (j->pch.option) {
    j->wants_pch = false;
    *out_again = true;
    return HK_OK;
  }
  const char *log = hk_text_string(&build->log);
  if (result != NVRTC_ERROR_COMPILATION && result != NVRTC_ERROR_INVALID_OPTION) {
    hk_status status = hk_nvrtc_check(j->nvrtc, result, "compile");
    return hk_fail(status, "%s\n%s", hk_last_error(), log);
  }
  if (hk_cuda_log_lacks_memory(log))
    return hk_fail(HK_ERROR_NO_MEMORY, "NVRTC ran out of memory; free some, and try again:\n%s",
                   log);
  if (!build->untracked && strstr(log, HK_CUDA_CLOCK_TRAP)) {
    *out_again = true;
    build->untracked =
        strdup("the compiler expanded __DATE__ or __TIME__; pass the value as a -D flag");
    return build->untracked ? HK_OK : hk_fail_memory();
  }
  hk_status status = HK_OK;
  bool marked = hk_cuda_log_rejects_mark(log);
  if (!marked) {
    status = hk_cuda_signatures_diagnose(j->request, build, out_again);
  } else if (!j->unmarked) {
    /* A mark derails the parser, so what this log says of entry points means nothing. */
    size_t before = j->headers.count;
    status = hk_cuda_headers_add_unmarked(&j->headers, j->request);
    j->unmarked = true;
    *out_again = j->headers.count > before;
  }
  if (status || *out_again)
    return status;
  const char *advice = marked ? "; save its headers without a byte-order mark"
                       : result == NVRTC_ERROR_INVALID_OPTION
                           ? "; correct the flags"
                           : hk_cuda_header_advice(j->nvrtc, log);
  return hk_fail(HK_ERROR_COMPILE, "NVRTC %d.%d cannot compile %s%s:\n%s", j->nvrtc->major,
                 j->nvrtc->minor, j->request->name, advice, log);
}

static hk_status run(job *j, hk_build *build, bool *out_again) {
  const hk_nvrtc *maker = j->nvrtc;
  nvrtcProgram program = NULL;
  nvrtcResult result = NVRTC_SUCCESS;
  *out_again = false;
  hk_cuda_pch_free(&j->pch);
  hk_status status = create_program(j, build, &program);
  if (!status)
    status = compile(j, program, build, &result);
  if (!status)
    status = fetch_log(j, program, &build->log);
  if (!status)
    status =
        result ? handle_errors(j, result, build, out_again) : fetch_code(j, program, &build->code);
  if (!status && !result)
    status = hk_cuda_signatures_read(j->nvrtc, program, j->request, build);
  if (program)
    (void)maker->destroy(&program); /* fails only for a NULL program */
  return status;
}

static hk_status run_job(job j, hk_build *out) {
  hk_status status = prepare(&j);
  for (bool again = true; !status && again;)
    status = run(&j, out, &again);
  if (!status)
    finish_access_log(&j, &out->accesses);
  hk_cuda_pch_free(&j.pch);
  if (j.has_entered)
    hk_nvrtc_leave();
  free(j.proxy);
  hk_cuda_headers_free(&j.headers);
  free(j.options);
  free(j.path);
  return status;
}

hk_status hk_cuda_compile_source(const hk_cuda_device *device, const hk_request *request,
                                 hk_build *out) {
  return run_job((job){device, request, .wants_ptx = device->wants_ptx}, out);
}

hk_status hk_cuda_compile_to_ptx(const hk_cuda_device *device, const hk_request *request,
                                 hk_build *out) {
  return run_job((job){device, request, .wants_ptx = true}, out);
}

hk_status hk_cuda_query_source(const hk_cuda_device *device, const hk_request *request,
                               hk_build *out) {
  return run_job((job){device, request, .is_query = true, .wants_ptx = device->wants_ptx}, out);
}
