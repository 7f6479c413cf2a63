/* The probe builds an empty library verbosely, so the toolchain itself says what it ran and read,
 * whatever wrappers, prefixes and variables stand between. */
#include "backends/host/toolchain.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/common/toolchain_info.h"
#include "backends/host/compiler.h"
#include "backends/host/report.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

typedef struct probe {
  const hk_settings *settings;
  const hk_host_flags *flags;
  bool is_wrapped; /* known already, from an earlier probe */
  hk_toolchain_info toolchain_info;
  hk_workspace workspace;
  hk_report report;
  hk_run_log events; /* of the trial build */
  bool has_wrapped_pass;
} probe;

/* Identifies the real gcc or clang in the access log. No other program gets this flag as one
 * argument, because they pass it on as "-D" and the name. */
#define TRIAL_FLAG "-DHK_TRIAL"

static hk_status fail_untrackable(const probe *p, const char *what) {
  return hk_fail(HK_ERROR_COMPILE,
                 "the C compiler '%s' %s, so its files cannot be tracked; check the flags, or name "
                 "gcc or clang with the setting cc",
                 p->settings->cc, what);
}

static bool is_file(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* ---- Programs ---- */

static bool is_script(const char *path) {
  char start[2] = "";
  int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
  if (fd < 0)
    return false;
  hk_file_read_at(fd, start, sizeof start, 0);
  close(fd);
  return start[0] == '#' && start[1] == '!';
}

/* Whether the trial ran that program, and the same process then ran another. */
static bool handed_over(const hk_run_log *events, const char *path) {
  const hk_run_event *end = events->items + events->count;
  for (const hk_run_event *event = events->items; event < end; event++)
    if (event->mark == HK_MARK_PROGRAM && hk_is_same_file(event->access.path, path))
      for (const hk_run_event *later = event + 1; later < end; later++)
        if (later->mark == HK_MARK_PROGRAM && later->process == event->process)
          return true;
  return false;
}

/* Searches for a program as posix_spawnp does, and gives NULL if it is missing. */
static hk_status find_program(probe *p, const char *name, char **out) {
  *out = NULL;
  if (strchr(name, '/')) {
    hk_toolchain_info_watch(&p->toolchain_info, name);
    if (!is_file(name) || access(name, X_OK) != 0)
      return HK_OK;
    return (*out = strdup(name)) ? HK_OK : hk_fail_memory();
  }
  const char *list = getenv("PATH");
  hk_strings directories = {0};
  hk_directories_split(!list ? "/bin:/usr/bin" : *list ? list : ".", &directories);
  for (size_t i = 0; !*out && !directories.failed && i < directories.count; i++) {
    char *path = hk_format("%s/%s", directories.items[i], name);
    directories.failed = !path;
    if (path && is_file(path) && access(path, X_OK) == 0) {
      *out = path;
    } else {
      hk_toolchain_info_watch_absent(&p->toolchain_info, directories.items[i], name);
      free(path);
    }
  }
  hk_status status = directories.failed ? hk_fail_memory() : HK_OK;
  hk_strings_free(&directories);
  return status;
}

static void watch_directories(probe *p, const char *list) {
  hk_strings directories = {0};
  hk_directories_split(list, &directories);
  for (size_t i = 0; i < directories.count; i++)
    hk_toolchain_info_watch_directory(&p->toolchain_info, directories.items[i]);
  p->toolchain_info.watched->failed |= directories.failed;
  hk_strings_free(&directories);
}

/* Most of clang and of binutils may be in shared libraries, which the loader lists on request. */
static hk_status identify_libraries(probe *p, const char *program) {
  hk_strings command = {0};
  hk_strings_add(&command, program);
  hk_strings_add(&command, "--version");
  hk_text log = {0};
  hk_status status = hk_compiler_ask(p->settings, &command, HK_ASK_LOADER, &p->workspace, &log);
  hk_strings_free(&command);
  for (char *rest = log.data, *line; !status && (line = strsep(&rest, "\n"));) {
    char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
    if (!arrow || !address || address < arrow + 5 ||
        !hk_word_matches(line + 1, "libclang* libLLVM* liblld* libbfd* libopcodes*"))
      continue;
    *arrow = address[-1] = 0;
    if (hk_strings_has(p->toolchain_info.watched, arrow + 4))
      continue;
    status = hk_toolchain_info_identify(&p->toolchain_info, line + 1, arrow + 4);
    hk_toolchain_info_watch(&p->toolchain_info, "/etc/ld.so.cache");
    watch_directories(p, getenv("LD_LIBRARY_PATH"));
  }
  hk_text_free(&log);
  return status;
}

static hk_status identify_program(probe *p, const char *name, const char *driver) {
  char *path, *real = NULL;
  hk_status status = find_program(p, name, &path);
  if (!status && !path)
    status = fail_untrackable(p, "names a program that cannot be found");
  if (!status && !(real = realpath(path, NULL)))
    status = hk_fail_errno(errno, "cannot find '%s'", path);
  if (!status) {
    /* cc, gcc and gcc-12 are one compiler. */
    bool is_driver = strcmp(real, driver) == 0;
    p->has_wrapped_pass |= !is_driver && (is_script(path) || handed_over(&p->events, path));
    status = hk_toolchain_info_identify(&p->toolchain_info,
                                        is_driver ? "driver" : hk_base_name(path), path);
  }
  /* Within one process the programs' stamps are enough: their libraries are replaced with them. */
  if (!status && p->toolchain_info.toolchains->persistent)
    status = identify_libraries(p, path);
  free(path);
  free(real);
  return status;
}

/* A pass, a specs file or a library that appears in one of these would be preferred. */
static hk_status watch_search_lists(probe *p) {
  const hk_strings *flags = &p->flags->probed;
  hk_strings command = {0};
  bool has_libraries = false;
  hk_strings_add(&command, p->settings->cc);
  for (size_t i = 0; i < flags->count; i++) {
    const char *flag = flags->items[i];
    has_libraries |= hk_starts_with(flag, "-l");
    if (hk_word_matches(flag, "-L* -B*"))
      hk_toolchain_info_watch_directory(&p->toolchain_info, flag + 2);
    hk_strings_add(&command, flag);
  }
  hk_strings_add(&command, "-print-search-dirs");
  hk_text log = {0};
  hk_status status = hk_compiler_ask(p->settings, &command, HK_ASK_UNLOGGED, &p->workspace, &log);
  for (char *rest = log.data, *line; !status && (line = strsep(&rest, "\n"));)
    if (hk_starts_with(line, "programs: =") ||
        (has_libraries && hk_starts_with(line, "libraries: =")))
      watch_directories(p, strchr(line, '=') + 1);
  watch_directories(p, getenv("COMPILER_PATH"));
  watch_directories(p, getenv("LIBRARY_PATH"));
  if (has_libraries)
    watch_directories(p, "/usr/local/lib:/usr/local/lib64"); /* GNU ld adds these */
  hk_text_free(&log);
  hk_strings_free(&command);
  return status;
}

/* gcc's collect2 and clang report the linker's path, but may have passed through PATH for it. */
static hk_status watch_linker(probe *p, const char *program) {
  const char *name = hk_base_name(program);
  char *path = NULL;
  hk_status status = hk_word_matches(name, "ld ld.*") ? find_program(p, name, &path) : HK_OK;
  free(path);
  return status;
}

/* ---- The trial build ---- */

/* The trial passes an empty marker directory with each of these flags, to see where the compiler's
 * own directories come among them in the search list. */
static const char *const markers[] = {"-iquote", "-I", "-isystem", "-idirafter"};
enum { MARKERS_BEFORE_SYSTEM = 3 };

static hk_status add_marker(const probe *p, const char *flag, hk_strings *command) {
  char *path = hk_format("%s/marker%s", p->workspace.root, flag);
  hk_status status = HK_OK;
  if (path && mkdir(path, 0700) != 0)
    status = hk_fail_errno(errno, "cannot make the directory '%s'", path);
  hk_strings_add(command, flag);
  hk_strings_take(command, path);
  return status;
}

static hk_status run_trial(probe *p) {
  const hk_workspace *w = &p->workspace;
  const char *const start[] = {p->settings->cc, "-v",  "-w",      "-fPIC",   "-shared",
                               "-Wl,-v,-t",     "-MD", "-MT",     "all",     "-MF",
                               w->rule,         "-o",  w->output, w->source, TRIAL_FLAG};
  hk_strings command = {0};
  for (size_t i = 0; i < HK_LENGTH(start); i++)
    hk_strings_add(&command, start[i]);
  hk_status status = HK_OK;
  for (size_t i = 0; !status && i < HK_LENGTH(markers); i++)
    status = add_marker(p, markers[i], &command);
  hk_strings_add_all(&command, &p->flags->probed);
  hk_text log = {0};
  if (!status)
    status = hk_compiler_ask(p->settings, &command, HK_ASK_LOGGED, w, &log);
  if (!status)
    status = hk_logger_read(&w->logger, &p->events);
  if (!status && !hk_report_read(log.data, &p->report))
    status = hk_fail_memory();
  if (!status && !(p->report.versions.count && p->report.programs.count && is_file(w->output)))
    status = fail_untrackable(p, "does not say what it runs");
  if (!status && !hk_run_log_program_given(&p->events, TRIAL_FLAG))
    status = fail_untrackable(p, HK_UNWATCHED_CAUSES);
  hk_text_free(&log);
  hk_strings_free(&command);
  return status;
}

static hk_status add_includes(probe *p) {
  size_t seen = 0;
  for (size_t i = 0; i < p->report.includes.count; i++) {
    const char *path = p->report.includes.items[i];
    if (hk_starts_with(path, p->workspace.root))
      seen++;
    else
      hk_toolchain_info_add(&p->toolchain_info,
                            seen == MARKERS_BEFORE_SYSTEM ? HK_INFO_INCLUDES : HK_INFO_UNRANKED,
                            path);
  }
  /* A missing directory is listed for includes and not watched, so it costs a stat only to sources
   * that include something. */
  for (size_t i = 0; i < p->report.missing.count; i++)
    hk_toolchain_info_add(&p->toolchain_info, HK_INFO_UNRANKED, p->report.missing.items[i]);
  return seen == HK_LENGTH(markers) ? HK_OK
                                    : fail_untrackable(p, "does not list its include directories");
}

/* Adds one line to the toolchain's identity for all the files together, because every disk hit
 * copies and hashes each line. */
static hk_status identify_files(probe *p, const char *label, const hk_strings *paths) {
  hk_strings lines = {0};
  hk_toolchain_info each = p->toolchain_info;
  each.lines = &lines;
  hk_status status = paths->failed ? hk_fail_memory() : HK_OK;
  for (size_t i = 0; !status && i < paths->count; i++) {
    const char *path = paths->items[i];
    if (!hk_starts_with(path, p->workspace.root) && !hk_is_unused_runtime(path) && is_file(path))
      status = hk_toolchain_info_identify(&each, hk_base_name(path), path);
  }
  if (!status && lines.count) {
    hk_digest digest = hk_digest_strings(&lines);
    hk_strings_take(p->toolchain_info.lines,
                    hk_format("%c%s %s", HK_INFO_IDENTITY, label, hk_digest_hex(&digest).hex));
  }
  p->toolchain_info.lines->failed |= lines.failed;
  hk_strings_free(&lines);
  return status;
}

/* A file with the implicit header's name in an earlier directory would replace it. */
static void watch_before(probe *p, const char *header) {
  for (size_t i = 0; i < p->report.includes.count; i++) {
    const char *directory = p->report.includes.items[i];
    if (hk_starts_with(header, directory) && header + strlen(directory) + 1 == hk_base_name(header))
      return;
    if (!hk_starts_with(directory, p->workspace.root))
      hk_strings_take(p->toolchain_info.watched, hk_format("%s/" HK_IMPLICIT_HEADER, directory));
  }
}

static hk_status identify_headers(probe *p) {
  if (!is_file(p->workspace.rule))
    return fail_untrackable(p, "does not list the headers that it reads");
  hk_strings headers = {0};
  hk_status status = hk_workspace_read_rule(&p->workspace, &headers);
  if (!status)
    status = identify_files(p, "implicit headers", &headers);
  for (size_t i = 0; i < headers.count; i++)
    if (strcmp(hk_base_name(headers.items[i]), HK_IMPLICIT_HEADER) == 0)
      watch_before(p, headers.items[i]);
  hk_strings_free(&headers);
  return status;
}

static bool was_linked(const hk_report *report, const char *name) {
  size_t length = strlen(name);
  for (size_t i = 0; i < report->linked.count; i++) {
    const char *file = hk_base_name(report->linked.items[i]);
    if (*name == ':' ? strcmp(file, hk_base_name(name + 1)) == 0
                     : hk_starts_with(file, "lib") && strncmp(file + 3, name, length) == 0 &&
                           hk_word_matches(file + 3 + length, ".a .so .so.*"))
      return true;
  }
  return false;
}

/* gold and lld do not name an archive that the trial takes nothing from, and no linker names the
 * unused files of a thin one. */
static hk_status check_libraries(const probe *p) {
  for (size_t i = 0; i < p->flags->probed.count; i++) {
    const char *flag = p->flags->probed.items[i];
    if (hk_starts_with(flag, "-l") && !was_linked(&p->report, flag + 2))
      return hk_fail(HK_ERROR_COMPILE,
                     "the linker does not say which file '%s' means; name its directory with -L",
                     flag);
  }
  hk_inputs archives = {0};
  hk_status status = HK_OK;
  for (size_t i = 0; !status && i < p->report.linked.count; i++)
    if (hk_ends_with(p->report.linked.items[i], ".a"))
      status = hk_host_input_add(&archives, p->report.linked.items[i]);
  if (!status && archives.untracked)
    status = hk_fail(HK_ERROR_COMPILE, "%s", archives.untracked);
  hk_inputs_free(&archives);
  return status;
}

/* ---- The probe ---- */

static bool takes_dump_flags(const hk_report *report) {
  static const char start[] = "gcc version ";
  for (size_t i = 0; i < report->versions.count; i++)
    if (hk_starts_with(report->versions.items[i], start))
      return strtol(report->versions.items[i] + strlen(start), NULL, 10) >= 11;
  return false;
}

static hk_status add_notes(probe *p) {
  hk_toolchain_info_add(&p->toolchain_info, HK_INFO_DRIVER,
                        hk_run_log_program_given(&p->events, TRIAL_FLAG));
  if (takes_dump_flags(&p->report))
    hk_toolchain_info_add(&p->toolchain_info, HK_INFO_GCC_DUMPS, "");
  if (p->has_wrapped_pass)
    hk_toolchain_info_add(&p->toolchain_info, HK_INFO_WRAPPED_PASS, "");
  bool is_stock = !p->is_wrapped && !p->has_wrapped_pass && !p->report.settings.count;
  return hk_own_files_list(&p->events, &p->workspace, is_stock, p->has_wrapped_pass,
                           &p->toolchain_info);
}

/* `driver` is the file that the setting leads to. */
static hk_status examine(probe *p, const char *driver) {
  const hk_report *report = &p->report;
  hk_status status = check_libraries(p);
  if (!status)
    status = add_includes(p);
  if (!status)
    status = identify_headers(p);
  for (size_t i = 0; i < report->versions.count; i++)
    hk_toolchain_info_add(&p->toolchain_info, HK_INFO_IDENTITY, report->versions.items[i]);
  if (!status)
    status = watch_search_lists(p);
  for (size_t i = 0; !status && i < report->programs.count; i++) {
    status = identify_program(p, report->programs.items[i], driver);
    if (!status)
      status = watch_linker(p, report->programs.items[i]);
  }
  if (!status)
    status = identify_files(p, "settings files", &report->settings);
  if (!status)
    status = identify_files(p, "linked files", &report->linked);
  return status;
}

static hk_status try_compiler(probe *p) {
  static const hk_request empty = {.text = "\n", .size = 1, .name = "probe.c", .directory = "/"};
  hk_status status = hk_workspace_create(&empty, true, &p->workspace);
  if (!status)
    status = hk_workspace_reset(&p->workspace, &(hk_text){0});
  return status ? status : run_trial(p);
}

static hk_status probe_program(probe *p, const char *path, const char *real) {
  bool is_wrapper = !p->is_wrapped && is_script(path);
  hk_status status = is_wrapper ? HK_OK : try_compiler(p);
  if (status)
    return status;
  if (is_wrapper || (!p->is_wrapped &&
                     !hk_is_same_file(hk_run_log_program_given(&p->events, TRIAL_FLAG), path))) {
    hk_toolchain_info_watch(&p->toolchain_info, path);
    hk_toolchain_info_add(&p->toolchain_info, HK_INFO_WRAPPER, path);
    return HK_OK;
  }
  status = examine(p, real);
  if (!status)
    status = hk_toolchain_info_identify(&p->toolchain_info, "driver", path);
  return status ? status : add_notes(p);
}

/* gcc prints paths such as /usr/lib/gcc/x86_64-linux-gnu/12/../../../crti.o, and every disk hit
 * pays for each component in its stat. So "x/../" is removed where x is a real directory and no
 * link. Such a directory is one of gcc's own, so it is watched too. */
static void shorten(char *path) {
  for (char *up; (up = strstr(path, "/../"));) {
    struct stat info;
    *up = '\0';
    char *step = strrchr(path, '/');
    bool is_real = step && !hk_word_matches(step, "/ /. /..") && lstat(path, &info) == 0 &&
                   S_ISDIR(info.st_mode);
    *up = '/';
    if (!is_real)
      return;
    memmove(step, up + 3, strlen(up + 3) + 1);
  }
}

static hk_status run_probe(void *user, hk_strings *out_info, hk_strings *out_watched) {
  probe p = *(const probe *)user;
  p.toolchain_info.lines = out_info;
  p.toolchain_info.watched = out_watched;
  char *path, *driver = NULL;
  hk_status status = find_program(&p, p.settings->cc, &path);
  if (!status && path) {
    driver = realpath(path, NULL);
    status =
        driver ? probe_program(&p, path, driver) : hk_fail_errno(errno, "cannot find '%s'", path);
  }
  for (size_t i = 0; i < out_watched->count; i++)
    if (strstr(out_watched->items[i], "/gcc/"))
      shorten(out_watched->items[i]);
  hk_run_log_free(&p.events);
  hk_report_free(&p.report);
  hk_workspace_destroy(&p.workspace);
  free(driver);
  free(path);
  return status ? status : hk_toolchain_info_status(&p.toolchain_info);
}

hk_status hk_toolchain_ask(const hk_settings *settings, const hk_host_flags *flags,
                           const hk_strings *wrapper, hk_toolchain_cache *toolchains,
                           hk_strings *out_info) {
  const char *cc = settings->cc;
  hk_strings question = {0};
  hk_strings_add(&question, toolchains->persistent ? "host digests 2" : "host stamps");
  hk_strings_add(&question, cc);
  hk_strings_add_all(&question, &flags->probed);
  if (wrapper) {
    hk_strings_add(&question, "wrapper");
    hk_strings_add_all(&question, wrapper);
  }
  if (hk_host_environment_add_toolchain(&flags->environment, &question) || flags->relative ||
      (*cc != '/' && strchr(cc, '/')))
    hk_working_directory_add(&question);
  probe p = {.settings = settings,
             .flags = flags,
             .is_wrapped = wrapper != NULL,
             .toolchain_info.toolchains = toolchains};
  hk_status status = question.failed
                         ? hk_fail_memory()
                         : toolchains->ask(toolchains, &question, run_probe, &p, out_info);
  hk_strings_free(&question);
  return !status && out_info->failed ? hk_fail_memory() : status;
}

const char *hk_host_info(const hk_strings *info_lines, char kind) {
  for (size_t i = 0; i < info_lines->count; i++)
    if (info_lines->items[i][0] == kind)
      return info_lines->items[i] + 1;
  return NULL;
}

const char *hk_host_note(const hk_request *request, char kind) {
  return request->inputs ? hk_host_info(&request->inputs->notes, kind) : NULL;
}
