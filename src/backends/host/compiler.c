#include "backends/host/compiler.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/host/elf.h"
#include "backends/host/process.h"
#include "base/error.h"
#include "base/file.h"
#include "base/match.h"

#define CHOOSE_COMPILER "name another with the setting cc or with HKCACHE_CC"
#define MAX_ANSWER_BYTES ((size_t)16 << 20)
#define MAX_OUTPUT_BYTES ((size_t)4 << 30)

/* ---- The command line ---- */

/* Without -fno-semantic-interposition gcc would not inline an entry into its launcher. */
static const char *const common_flags[] = {"-O2", "-fPIC", "-fno-semantic-interposition",
                                           "-DHK_HOST"};

/* Only a first include may come from a precompiled header, which no survey would see. */
static const char *const no_precompiled_flags[] = {"-imacros", "/dev/null", "-include",
                                                   "/dev/null"};

/* -Bsymbolic: a helper named `step` is the source's own, not the C library's. */
static const char *const library_flags[] = {"-shared", "-Wl,-Bsymbolic"};

/* These follow the caller's flags, to undo any that would hide or move the debug information. */
static const char *const probe_flags[] = {
    "-c", "-w", "-g2", "-gdwarf-4", "-gz=none", "-fno-lto", "-fno-debug-types-section"};

static const char **add(const char **to, const char *const *arguments, size_t count) {
  for (size_t i = 0; i < count; i++)
    *to++ = arguments[i];
  return to;
}

static bool asks_for_rule(const hk_request *request) {
  for (size_t i = 0; i < request->flag_count; i++)
    if (hk_word_matches(request->flags[i], "-M* -Wp,-M* --write-* --dependencies --user-dep*"))
      return true;
  return false;
}

static const char **make_arguments(const char *cc, const hk_workspace *w, hk_product product) {
  const hk_request *request = w->request;
  const char *maps[] = {w->nest_flag, w->name_flag};
  const char *headers[] = {w->headers_flag, "-iquote", w->headers, "-I", w->headers};
  const char *files[] = {"-iquote", request->directory, "-o", w->output, w->source};
  const char *rule[] = {"-MD", "-MT", "all", "-MF", w->rule};
  const char **arguments = calloc(
      HK_LENGTH(common_flags) + HK_LENGTH(library_flags) + HK_LENGTH(maps) + HK_LENGTH(headers) +
          HK_LENGTH(files) + HK_LENGTH(rule) + HK_LENGTH(no_precompiled_flags) +
          request->flag_count + HK_LENGTH(probe_flags) + 4, /* cc, two lone flags and NULL */
      sizeof *arguments);
  if (!arguments)
    return NULL;
  const char **at = add(arguments, &cc, 1);
  at = add(at, common_flags, HK_LENGTH(common_flags));
  if (product == HK_PRODUCT_LIBRARY)
    at = add(at, library_flags, HK_LENGTH(library_flags));
  if (product == HK_PRODUCT_LIBRARY && !asks_for_rule(request))
    at = add(at, rule, HK_LENGTH(rule));
  at = add(at, no_precompiled_flags, HK_LENGTH(no_precompiled_flags));
  at = add(at, maps, HK_LENGTH(maps));
  if (request->header_count)
    at = add(at, headers, HK_LENGTH(headers));
  at = add(at, files, HK_LENGTH(files));
  at = add(at, request->flags, request->flag_count);
  /* Split debug information would be lost with the scratch files, or left in the working directory.
   */
  *at++ = "-gno-split-dwarf";
  if (product != HK_PRODUCT_LIBRARY)
    at = add(at, probe_flags, HK_LENGTH(probe_flags));
  if (product == HK_PRODUCT_QUICK_PROBE)
    *at = "-O0";
  return arguments;
}

static hk_status fail_to_start(const char *cc, int error) {
  char buffer[128];
  switch (error) {
  case ENOENT:
  case ENOTDIR:
  case EACCES:
  case ENOEXEC:
  case ELOOP:
  case ENAMETOOLONG:
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "cannot run the C compiler '%s': %s; install gcc or clang, or " CHOOSE_COMPILER,
                   cc, strerror_r(error, buffer, sizeof buffer));
  case E2BIG:
    return hk_fail(HK_ERROR_LIMIT, "the flags are too long for a command line; move definitions "
                                   "from flags into the source");
  default:
    return hk_fail_errno(error, "cannot start the C compiler '%s'", cc);
  }
}

static hk_status execute(const hk_command *command, hk_ending *out) {
  int error = hk_process_run(command, out);
  if (error)
    return fail_to_start(command->arguments[0], error);
  if (out->late)
    return hk_fail(HK_ERROR_LIMIT,
                   "the C compiler '%s' was stopped after %.12g s; raise the setting "
                   "compile_timeout (HKCACHE_COMPILE_TIMEOUT), or set it to 0 for no limit",
                   command->arguments[0], (double)command->timeout / 1000);
  return HK_OK;
}

static hk_status run(const hk_settings *settings, const hk_workspace *w, hk_product product,
                     hk_ending *out) {
  const char **arguments = make_arguments(settings->cc, w, product);
  if (!arguments)
    return hk_fail_memory();
  /* The verdict below reads the log, so it must be in English. */
  const char *variables[] = {w->tmpdir, "LC_ALL=C", NULL};
  hk_status status =
      execute(&(hk_command){arguments, variables, w->log, settings->compile_timeout}, out);
  free(arguments);
  return status;
}

/* ---- The verdict ---- */

/* A driver exits with 1 whether the source is wrong or one of its passes met with an accident, so
 * only the log tells them apart. */
static const struct accident {
  const char *phrase;
  hk_status status;
  const char *cause;
} accidents[] = {
#define KILLED HK_ERROR_DRIVER, "crashed or was killed; try again, or " CHOOSE_COMPILER
#define STARVED HK_ERROR_NO_MEMORY, "ran out of memory; free some and try again"
#define BLOCKED HK_ERROR_IO, "could not use its files; check TMPDIR and the process's limits"
#define INCOMPLETE HK_ERROR_UNAVAILABLE, "could not run one of its parts; reinstall it and binutils"
    {": No space left on device", BLOCKED},
    {"'No space left on device'", BLOCKED},
    {": Disk quota exceeded", BLOCKED},
    {": Input/output error", BLOCKED},
    {": Too many open files", BLOCKED},
    {": Resource temporarily unavailable", BLOCKED},
    {": Cannot allocate memory", STARVED},
    {": out of memory allocating", STARVED},
    {"memory exhausted", STARVED},
    {"LLVM ERROR: out of memory", STARVED},
    {"fatal error: cannot execute '", INCOMPLETE},
    {"fatal error: cannot find 'ld'", INCOMPLETE},
    {"unable to execute command: Executable", INCOMPLETE},
    {": error while loading shared libraries", INCOMPLETE},
    {" signal terminated program ", KILLED},
    {" terminated with signal ", KILLED},
    {"internal compiler error: ", KILLED},
    {"error: unable to execute command: ", KILLED},
    {"command failed due to signal", KILLED},
    {"PLEASE submit a bug report", KILLED},
};

/* Lines that quote the source are indented by gcc. One that clang quotes may match, which costs
 * only a repeated compile. */
static bool log_reports(const char *log, const char *phrase) {
  for (const char *found = log; (found = strstr(found, phrase)); found++) {
    const char *newline = memrchr(log, '\n', (size_t)(found - log));
    if ((newline ? newline[1] : log[0]) != ' ')
      return true;
  }
  return false;
}

static hk_status judge(const char *cc, hk_ending ending, bool complete, const char *log) {
  if (ending.known && !ending.code && !ending.signal && complete)
    return HK_OK;

  /* A wrapper script reports a signal as 128 plus its number, and a missing program as 127. */
  int signal = ending.code > 128 && ending.code < 128 + NSIG ? ending.code - 128 : ending.signal;
  const char *newline = *log ? "\n" : "";
  if (signal)
    return hk_fail(
        HK_ERROR_DRIVER,
        "the C compiler '%s' was killed by signal %d (%s); try again, or " CHOOSE_COMPILER "%s%s",
        cc, signal, strsignal(signal), newline, log);
  if (ending.code == 126 || ending.code == 127)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "the C compiler '%s' could not run; install gcc or clang, or " CHOOSE_COMPILER
                   "%s%s",
                   cc, newline, log);
  for (const struct accident *a = accidents; a < accidents + HK_LENGTH(accidents); a++)
    if (log_reports(log, a->phrase))
      return hk_fail(a->status, "the C compiler '%s' %s\n%s", cc, a->cause, log);

  /* Where the exit status was lost, the output stands in for it: a compiler that fails leaves none.
   */
  if (!ending.known && complete)
    return HK_OK;
  if (ending.known ? ending.code && *log : log_reports(log, "error: "))
    return hk_fail(HK_ERROR_COMPILE, "the source does not compile with '%s':\n%s", cc, log);
  if (ending.code)
    return hk_fail(HK_ERROR_DRIVER,
                   "the C compiler '%s' exited with status %d and no message; " CHOOSE_COMPILER, cc,
                   ending.code);
  return hk_fail(HK_ERROR_DRIVER,
                 "the C compiler '%s' ended without a complete 64-bit ELF output; remove any flag "
                 "that changes what it produces (-c, -E, -S, -o, -m32), or " CHOOSE_COMPILER "%s%s",
                 cc, newline, log);
}

hk_status hk_compiler_run(const hk_settings *settings, const hk_workspace *workspace,
                          hk_product product, const hk_text *generated, hk_text *out_file,
                          hk_text *out_log) {
  hk_text_truncate(out_file, 0);
  hk_text_truncate(out_log, 0);
  hk_ending ending;
  hk_status status = hk_workspace_reset(workspace, generated);
  if (!status)
    status = run(settings, workspace, product, &ending);
  if (!status)
    status = hk_workspace_read_log(workspace, out_log);
  if (!status && (access(workspace->output, F_OK) == 0 || errno != ENOENT))
    status = hk_file_read(workspace->output, MAX_OUTPUT_BYTES, out_file);
  if (status)
    return status;
  hk_elf elf;
  bool complete = hk_elf_open(out_file, product == HK_PRODUCT_LIBRARY ? ET_DYN : ET_REL, &elf);
  return judge(settings->cc, ending, complete, hk_text_string(out_log));
}

hk_status hk_compiler_ask(const hk_settings *settings, const hk_strings *command,
                          const char *variable, const hk_workspace *workspace, hk_text *out_log) {
  if (truncate(workspace->log, 0) != 0)
    return hk_fail_errno(errno, "cannot empty '%s'", workspace->log);
  const char **arguments = command->failed ? NULL : calloc(command->count + 1, sizeof *arguments);
  if (!arguments)
    return hk_fail_memory();
  add(arguments, hk_strings_view(command), command->count);
  const char *program = arguments[0];
  const char *variables[] = {
      workspace->tmpdir, "LC_ALL=C", "CPATH=", "C_INCLUDE_PATH=", variable, NULL};
  hk_ending ending;
  hk_status status = execute(
      &(hk_command){arguments, variables, workspace->log, settings->compile_timeout}, &ending);
  free(arguments);
  if (status)
    return status;
  status = hk_file_read(workspace->log, MAX_ANSWER_BYTES, out_log);
  if (status == HK_ERROR_LIMIT)
    return hk_fail(HK_ERROR_COMPILE,
                   "'%s' printed too much when asked what it runs and reads; check the flags, "
                   "or " CHOOSE_COMPILER,
                   program);
  if (status)
    return status;
  status = judge(program, ending, true, hk_text_string(out_log));
  /* A silent refusal is no accident here: a wrapper need not know these flags. */
  if (status == HK_ERROR_COMPILE || (ending.code && ending.code < 126 && !out_log->size))
    return hk_fail(HK_ERROR_COMPILE,
                   "'%s' exited with status %d when asked what it runs and reads; check the "
                   "flags, or " CHOOSE_COMPILER,
                   program, ending.code);
  return status;
}
