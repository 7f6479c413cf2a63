/* Running the driver's compiler on a staging directory, and telling its failures apart. */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "backends/opencl/nvidia_quirks.h"
#include "backends/opencl/staging.h"
#include "backends/opencl/types.h"
#include "sync/thread.h"

enum { NVIDIA_UNKNOWN_ERROR = -9999 };

bool hk_opencl_log_has_code_error(const hk_opencl_context *context, const char *log) {
  static const char *const troubles[] = {
      "No space left on device", "Disk quota exceeded", "Too many open files",
      "Cannot allocate memory",  "Input/output error",  "unable to open output file",
      "Stale file handle",       "File too large",      "out of memory"};
  for (size_t i = 0; i < HK_LENGTH(troubles); i++)
    if (strstr(log, troubles[i]))
      return false;
  /* PoCL ends every such log with "Device ... failed to build the program". */
  if (context->is_pocl && !strncmp(log, "Device ", 7))
    return false;
  return log[strspn(log, " \n")] != 0;
}

static hk_status explain_build(const hk_opencl_context *context, cl_int error, const char *log) {
  const char *name = hk_opencl_error_name(error);
  if (error == CL_INVALID_BUILD_OPTIONS)
    return hk_fail(HK_ERROR_COMPILE,
                   "the OpenCL compiler refused the flags (%s); remove those it does not know:\n%s",
                   name, log);
  if (error == CL_BUILD_PROGRAM_FAILURE && hk_opencl_log_has_code_error(context, log))
    return hk_fail(HK_ERROR_COMPILE, "the source does not compile:\n%s", log);
  hk_status status = hk_opencl_error_status(error);
  if (context->is_nvidia && error == NVIDIA_UNKNOWN_ERROR)
    return hk_fail(status,
                   "NVIDIA's OpenCL compiler failed with %d, as it may for the rest of a process "
                   "once it has run out of file descriptors; start the program again, if need be "
                   "with a higher `ulimit -n`\n%s",
                   error, log);
  return hk_fail(
      status,
      "the OpenCL compiler failed with %s (%d) and reported no error in the source; check "
      "that the driver has a compiler, memory and room for its cache\n%s",
      name, error, log);
}

hk_status hk_opencl_fail_build(const hk_opencl_context *context, cl_int error, const char *log) {
  return hk_opencl_with_code(error, explain_build(context, error, log));
}

typedef struct build_call {
  const hk_opencl_staging *staging;
  cl_program program;
  const char *options;
  cl_int error;
} build_call;

static void call_driver(build_call *call, bool runs_in_staging) {
  hk_opencl_reads *reads = call->staging->reads;
  if (reads) {
    reads->runs_in_staging = runs_in_staging;
    hk_opencl_reads_begin(reads);
  }
  call->error = hk_cl.BuildProgram(call->program, 1, &call->staging->context->device, call->options,
                                   NULL, NULL);
  if (reads)
    hk_opencl_reads_end(reads);
}

/* Where a sandbox forbids unshare, the working directory stays. inputs.c allows for that. */
static void *call_from_staging(void *argument) {
  build_call *call = argument;
  bool has_own_directory = unshare(CLONE_FS) == 0;
  if (has_own_directory && fchdir(call->staging->descriptor) != 0)
    call->error = CL_OUT_OF_RESOURCES;
  else
    call_driver(call, has_own_directory);
  return NULL;
}

/* NVIDIA's compiler looks for headers in the working directory before any other place, and has no
 * option against it. So it runs on a thread whose own working directory is the staging
 * directory. */
static cl_int run_compiler(const hk_opencl_staging *staging, cl_program program,
                           const char *options) {
  build_call call = {staging, program, options, CL_OUT_OF_HOST_MEMORY};
  pthread_t thread;
  if (!staging->context->is_nvidia)
    call_driver(&call, false);
  else if (hk_thread_start(call_from_staging, &call, &thread) == 0)
    pthread_join(thread, NULL);
  return call.error;
}

/* After a failed build. If it failed for the reason at hk_opencl_ptx_repair, `program` is replaced
 * by one from the repaired PTX, and the result is that of its build. */
static cl_int build_repaired(const hk_opencl_context *context, const char *options,
                             cl_program *program) {
  hk_text ptx = {0}, repaired = {0};
  cl_int error = CL_BUILD_PROGRAM_FAILURE;
  hk_failure *before = hk_failure_capture();
  hk_status status = hk_opencl_program_binary(*program, &ptx);
  hk_failure_restore(before);
  bool is_repaired = !status && hk_opencl_ptx_repair(hk_text_string(&ptx), &repaired);
  cl_program second = NULL;
  if (status == HK_ERROR_NO_MEMORY || repaired.failed)
    error = CL_OUT_OF_HOST_MEMORY;
  else if (is_repaired)
    second = hk_cl.CreateProgramWithBinary(context->context, 1, &context->device,
                                           &(size_t){repaired.size + 1},
                                           (const unsigned char **)&repaired.data, NULL, &error);
  if (second) {
    hk_cl.ReleaseProgram(*program);
    *program = second;
    error = hk_cl.BuildProgram(second, 1, &context->device, options, NULL, NULL);
  }
  hk_text_free(&ptx);
  hk_text_free(&repaired);
  return error;
}

/* NVIDIA's compiler has a remark on every kernel, and so on those that the library adds. */
static void drop_remarks_on_probes(hk_text *log) {
  static const char remark[] = "(): Warning: Function " HK_OPENCL_PROBE_PREFIX;
  for (char *line = log->data; line && (line = strstr(line, remark));) {
    size_t size = strcspn(line, "\n");
    size += line[size] != '\0';
    memmove(line, line + size, strlen(line + size));
    hk_text_truncate(log, log->size - size);
  }
}

static hk_status build(const hk_opencl_staging *staging, cl_program *program, bool quiet,
                       hk_text *out_log) {
  const hk_opencl_context *context = staging->context;
  hk_text options = {0}, log = {0};
  hk_text_printf(&options, "%s%s", staging->options.data,
                 quiet && !context->is_nvidia ? " -w" : "");
  if (options.failed)
    return hk_fail_memory();
  cl_int error = run_compiler(staging, *program, options.data);
  hk_status status = hk_opencl_build_log(*program, context->device, &log);
  const char *assembler = strstr(hk_text_string(&log), "ptxas application ptx input");
  if (error == CL_BUILD_PROGRAM_FAILURE && context->is_nvidia && assembler) {
    cl_program first = *program;
    error = build_repaired(context, options.data, program);
    if (*program != first) {
      hk_text_truncate(&log, (size_t)(assembler - log.data));
      status = hk_opencl_build_log(*program, context->device, &log);
    }
  }
  if (!error && !quiet && staging->drops_warnings)
    hk_text_truncate(&log, 0);
  if (!error && !quiet && staging->fails_warnings && strstr(hk_text_string(&log), "warning: "))
    error = CL_BUILD_PROGRAM_FAILURE;
  drop_remarks_on_probes(&log);
  /* Some drivers' idea of an empty log is a line break. */
  while (log.size && strchr(" \n", log.data[log.size - 1]))
    hk_text_truncate(&log, log.size - 1);
  hk_opencl_staging_translate(staging, hk_text_string(&log), out_log);
  if (out_log->failed)
    status = hk_fail_memory();
  else if (error && status != HK_ERROR_NO_MEMORY)
    status = hk_opencl_fail_build(context, error, hk_text_string(out_log));
  hk_text_free(&options);
  hk_text_free(&log);
  return status;
}

hk_status hk_opencl_staging_build(const hk_opencl_staging *staging, const char *queries,
                                  hk_text *out_log, cl_program *out) {
  *out = NULL;
  hk_text guessed = {0};
  if (!queries && staging->guesses)
    hk_opencl_guesses_write(staging->guesses, &guessed);
  if (guessed.failed) {
    hk_text_free(&guessed);
    return hk_fail_memory();
  }
  const char *parts[] = {staging->main.data, queries ? queries : guessed.data};
  cl_int error;
  cl_program program = hk_cl.CreateProgramWithSource(staging->context->context, parts[1] ? 2 : 1,
                                                     parts, NULL, &error);
  hk_text_free(&guessed);
  if (error)
    return hk_opencl_check(error, "clCreateProgramWithSource");
  hk_status status = build(staging, &program, queries != NULL, out_log);
  if (status)
    hk_cl.ReleaseProgram(program);
  else
    *out = program;
  return status;
}
