/* Finding out what a wrapper, such as mpicc, tells the real compiler; toolchain.h explains how. */
#include "backends/host/toolchain.h"

#include <stdlib.h>
#include <unistd.h>

#include "backends/common/toolchain_info.h"
#include "backends/host/compiler.h"
#include "base/error.h"
#include "base/strings.h"

#define STOP_FLAG "-###"

/* A command is described by lines, each of which starts with one of these. */
enum {
  LINE_NAME = 'n',     /* the name under which the compiler was run */
  LINE_OURS = 'o',     /* the position, in our own command, of an argument that was passed on */
  LINE_ADDED = 'a',    /* any other argument, with fixed names for our scratch files */
  LINE_VARIABLE = 'v', /* a variable that the wrapper has set or unset */
  LINE_SEARCH = 's',   /* the same for a search path, which is not part of the key */
  LINE_HIDDEN = 'h'    /* an argument that names a scratch file of the wrapper's own */
};

/* ---- Describing a command ---- */

typedef struct description {
  const hk_workspace *workspace;
  hk_strings ours;
  size_t shared_count; /* how many of `ours` are in the -### command too */
  hk_strings *lines;
} description;

static void describe_text(const description *d, char kind, const char *text) {
  const hk_workspace *w = d->workspace;
  const char *const names[][2] = {
      {w->source, "<source>"}, {w->output, "<output>"}, {w->headers, "<headers>"}};
  hk_text line = {0};
  hk_text_append(&line, &kind, 1);
  while (*text) {
    size_t i = 0;
    while (i < HK_LENGTH(names) && !hk_starts_with(text, names[i][0]))
      i++;
    if (i < HK_LENGTH(names)) {
      hk_text_puts(&line, names[i][1]);
      text += strlen(names[i][0]);
    } else {
      hk_text_append(&line, text++, 1);
    }
  }
  if (line.failed)
    hk_text_free(&line);
  else if (strstr(line.data, w->root) || strstr(line.data, "/dev/fd/"))
    line.data[0] = LINE_HIDDEN;
  hk_strings_take(d->lines, line.data);
}

static void describe_argument(const description *d, const char *argument) {
  size_t i = 1;
  while (i < d->ours.count && strcmp(d->ours.items[i], argument) != 0)
    i++;
  if (i < d->shared_count)
    hk_strings_take(d->lines, hk_format("%c%zu", LINE_OURS, i));
  else if (i >= d->ours.count && strcmp(argument, STOP_FLAG) != 0)
    describe_text(d, LINE_ADDED, argument);
}

/* Gives "NAME=value" from the events that follow a program's start, or NULL. */
static const char *find_variable(const hk_run_event *event, const hk_run_event *end,
                                 const char *name) {
  for (; event < end && (event->mark == HK_MARK_ARGUMENT || event->mark == HK_MARK_VARIABLE);
       event++)
    if (event->mark == HK_MARK_VARIABLE && hk_starts_with(event->access.path, name) &&
        event->access.path[strlen(name)] == '=')
      return event->access.path;
  return NULL;
}

static void describe_variable(const description *d, const char *name, const char *variable) {
  const char *ours = getenv(name);
  if (variable ? ours && strcmp(strchr(variable, '=') + 1, ours) == 0 : !ours)
    return;
  bool is_search = hk_word_matches(name, "PATH COMPILER_PATH GCC_EXEC_PREFIX LD_LIBRARY_PATH");
  describe_text(d, is_search ? LINE_SEARCH : LINE_VARIABLE, variable ? variable : name);
}

/* clang runs itself for its passes, and gcc is run again by its linker for -flto. */
static bool is_inner_run(const hk_run_event *arguments, const hk_run_event *end) {
  return (arguments + 1 < end && hk_starts_with(arguments[1].access.path, "-cc1")) ||
         (find_variable(arguments, end, "COLLECT_GCC_OPTIONS") && !getenv("COLLECT_GCC_OPTIONS"));
}

static void describe_run(const description *d, const hk_run_event *arguments,
                         const hk_run_event *end) {
  static const char *const names[] = {HK_LOGGED_VARIABLES};
  describe_text(d, LINE_NAME, hk_base_name(arguments->access.path));
  for (const hk_run_event *event = arguments + 1; event < end && event->mark == HK_MARK_ARGUMENT;
       event++)
    describe_argument(d, event->access.path);
  for (size_t i = 0; i < HK_LENGTH(names); i++)
    describe_variable(d, names[i], find_variable(arguments, end, names[i]));
}

/* Describes each run of `driver`, and gives the index of the first run's event, or
 * `events->count`. */
static hk_status describe(const hk_settings *settings, const hk_workspace *workspace,
                          const hk_run_log *events, const char *driver, hk_strings *out_lines,
                          size_t *out_start) {
  description d = {.workspace = workspace, .lines = out_lines};
  hk_compiler_command(settings->cc, workspace, HK_PRODUCT_LIBRARY, &d.ours);
  d.shared_count = d.ours.count;
  hk_compiler_name_profile(workspace->request, &d.ours);
  *out_start = events->count;
  for (size_t i = 0; i + 1 < events->count; i++) {
    const hk_run_event *event = &events->items[i], *end = events->items + events->count;
    if (event->mark != HK_MARK_PROGRAM || strcmp(event->access.path, driver) != 0 ||
        is_inner_run(event + 1, end))
      continue;
    if (*out_start == events->count)
      *out_start = i;
    describe_run(&d, event + 1, end);
  }
  hk_status status = d.ours.failed || out_lines->failed ? hk_fail_memory() : HK_OK;
  hk_strings_free(&d.ours);
  return status;
}

/* ---- Asking the wrapper ---- */

typedef struct question {
  const hk_settings *settings;
  const hk_request *request;
  const char *path;
} question;

/* Lists what the wrapper looked at before it ran the compiler. If some of that may have escaped the
 * access log, it lists nothing, so that the answer is not kept. */
static void watch_wrapper(const question *q, const hk_workspace *workspace,
                          const hk_run_log *events, size_t start, hk_strings *out_watched) {
  hk_toolchain_info toolchain_info = {.watched = out_watched};
  bool saw_wrapper = false;
  for (size_t i = 0; i <= start; i++) {
    const hk_run_event *event = &events->items[i];
    const char *path = event->access.path;
    if ((event->mark != HK_MARK_ACCESS && event->mark != HK_MARK_LOOKUP &&
         event->mark != HK_MARK_PROGRAM) ||
        hk_workspace_holds(workspace, path) || hk_word_matches(path, "/proc/* /dev/tty /dev/null"))
      continue;
    saw_wrapper = saw_wrapper || hk_is_same_file(path, q->path);
    hk_toolchain_info_watch(&toolchain_info, path);
  }
  if (!saw_wrapper || !hk_run_log_covers_children(events, 0))
    hk_strings_free(out_watched);
}

static hk_status run_wrapper(const question *q, const hk_workspace *workspace, hk_run_log *out) {
  hk_strings command = {0};
  hk_text log = {0};
  hk_compiler_command(q->settings->cc, workspace, HK_PRODUCT_LIBRARY, &command);
  hk_strings_add(&command, STOP_FLAG);
  hk_status status = hk_workspace_reset(workspace, &(hk_text){0});
  if (!status)
    status = hk_compiler_ask(q->settings, &command, HK_ASK_AS_A_BUILD, workspace, &log);
  /* The wrapper may fail for want of an output. What it ran is in the access log all the same. */
  if (!status || status == HK_ERROR_COMPILE)
    status = hk_logger_read(&workspace->logger, out);
  hk_text_free(&log);
  hk_strings_free(&command);
  return status;
}

/* The first line is the path of the real compiler, and the others are the lines of its command. */
static hk_status probe_wrapper(void *user, hk_strings *out_info, hk_strings *out_watched) {
  const question *q = user;
  const hk_request empty = {.text = "\n",
                            .size = 1,
                            .name = "probe.c",
                            .directory = q->request->directory,
                            .flags = q->request->flags,
                            .flag_count = q->request->flag_count,
                            .headers = q->request->headers,
                            .header_count = q->request->header_count > 0};
  hk_workspace workspace;
  hk_run_log events = {0};
  hk_status status = hk_workspace_create(&empty, true, &workspace);
  if (!status)
    status = run_wrapper(q, &workspace, &events);
  const char *driver = hk_run_log_program_given(&events, STOP_FLAG);
  size_t start = events.count;
  if (!status && driver) {
    hk_strings_add(out_info, driver);
    status = describe(q->settings, &workspace, &events, driver, out_info, &start);
  }
  if (!status && start == events.count)
    status = hk_fail(HK_ERROR_COMPILE,
                     "the C compiler '%s' " HK_UNWATCHED_CAUSES "; name gcc or clang with the "
                     "setting cc",
                     q->settings->cc);
  if (!status)
    watch_wrapper(q, &workspace, &events, start, out_watched);
  hk_run_log_free(&events);
  hk_workspace_destroy(&workspace);
  return status;
}

hk_status hk_wrapper_digest_environment(hk_digest *out) {
  hk_strings variables = {0};
  for (char **at = environ; at && *at; at++)
    if (!hk_word_matches(*at, "_=* SHLVL=* PWD=* OLDPWD=*") &&
        (!hk_starts_with(*at, "HKCACHE_") || hk_starts_with(*at, "HKCACHE_CC=")))
      hk_strings_add(&variables, *at);
  hk_strings_sort(&variables);
  *out = hk_digest_strings(&variables);
  hk_status status = variables.failed ? hk_fail_memory() : HK_OK;
  hk_strings_free(&variables);
  return status;
}

/* A wrapper may read any variable, so a change of any one asks it again. */
static hk_status ask_wrapper(question q, hk_toolchain_cache *toolchains, hk_strings *out) {
  hk_strings words = {0};
  hk_strings_add(&words, q.request->header_count ? "host wrapper, headers" : "host wrapper");
  hk_strings_add(&words, q.path);
  hk_strings_add(&words, q.request->directory);
  hk_working_directory_add(&words);
  hk_strings_take(&words, hk_format("%zu", q.request->flag_count));
  for (size_t i = 0; i < q.request->flag_count; i++)
    hk_strings_add(&words, q.request->flags[i]);
  for (char **at = environ; at && *at; at++)
    hk_strings_add(&words, *at);
  hk_status status = toolchains->ask_in_process(toolchains, &words, probe_wrapper, &q, out);
  hk_strings_free(&words);
  return status;
}

/* ---- Adding the wrapper's command to the inputs ---- */

/* With `for_key`, it leaves out what the toolchain's identity covers. */
static hk_digest_text digest_lines(char *const *lines, size_t count, bool for_key) {
  hk_hasher hasher;
  hk_hasher_begin(&hasher);
  for (size_t i = 0; i < count; i++)
    if (!for_key || lines[i][0] != LINE_SEARCH)
      hk_hasher_string(&hasher, lines[i]);
  hk_digest digest = hk_hasher_end(&hasher);
  return hk_digest_hex(&digest);
}

static void add_digest(const char *label, const hk_strings *lines, hk_inputs *inputs) {
  hk_digest digest = hk_digest_strings(lines);
  hk_strings_take(&inputs->toolchain, hk_format("%s %s", label, hk_digest_hex(&digest).hex));
}

/* The wrapper's flags bear on the key as the caller's own do. If it adds an -l, the caller's -L
 * directories go into the key too, because they decide which library that finds. */
static hk_status read_added(const hk_strings *answer, const hk_host_flags *flags,
                            hk_inputs *inputs) {
  bool is_native = false, links = false;
  for (size_t i = 1; i < answer->count; i++) {
    const char *flag = answer->items[i] + 1;
    if (flag[-1] == LINE_HIDDEN)
      return hk_fail(HK_ERROR_COMPILE, "the compiler's wrapper passes on a temporary file, whose "
                                       "contents cannot be tracked; make it pass flags");
    if (flag[-1] != LINE_ADDED)
      continue;
    inputs->embeds_paths |= hk_word_matches(flag, "-g* -fsanitize=* -fprofile*") &&
                            !hk_word_matches(flag, "-g0 -gno-*");
    is_native |= hk_word_matches(flag, "-march=native* -mtune=native* -mcpu=native*");
    links |= hk_word_matches(flag, "-l* -Wl,-l*");
  }
  if (links && flags->library_directories.count)
    add_digest("library directories", &flags->library_directories, inputs);
  hk_inputs cpu = {0};
  hk_status status = is_native ? hk_inputs_add_cpu(&cpu, "the wrapper's 'native'") : HK_OK;
  hk_strings_add_all(&inputs->toolchain, &cpu.recipe);
  if (!status && cpu.untracked)
    status = hk_inputs_give_up(inputs, "%s", cpu.untracked);
  hk_inputs_free(&cpu);
  return status;
}

hk_status hk_wrapper_list_inputs(const hk_settings *settings, const hk_request *request,
                                 const hk_host_flags *flags, const char *path,
                                 hk_toolchain_cache *toolchains, hk_inputs *inputs,
                                 hk_strings *out_info) {
  hk_strings answer = {0}, changes = {0};
  hk_status status = ask_wrapper((question){settings, request, path}, toolchains, &answer);
  /* Sets of flags that the wrapper treats alike share one probe of the toolchain. */
  for (size_t i = 0; i < answer.count; i++)
    if (!i || answer.items[i][0] != LINE_OURS)
      hk_strings_add(&changes, answer.items[i]);
  if (!status)
    status = read_added(&answer, flags, inputs);
  if (!status)
    status = hk_toolchain_ask(settings, flags, &changes, toolchains, out_info);
  const char *probed = status ? NULL : hk_host_info(out_info, HK_INFO_DRIVER);
  if (probed) {
    const char *driver = answer.items[0];
    char *const *lines = answer.items + 1;
    size_t count = answer.count - 1;
    hk_strings_take(&inputs->toolchain,
                    hk_format("wrapper's command %s", digest_lines(lines, count, true).hex));
    /* For these flags the wrapper may choose another compiler than for the probe's. The access log
     * then makes that compiler's files inputs. */
    if (strcmp(probed, driver) != 0)
      add_digest("wrapper's compiler", &(hk_strings){.items = answer.items, .count = 1}, inputs);
    hk_strings_take(&inputs->notes, hk_format("%c%s", HK_INFO_DRIVER, driver));
    hk_strings_take(&inputs->notes,
                    hk_format("%c%s", HK_INFO_COMMAND, digest_lines(lines, count, false).hex));
  }
  hk_strings_free(&answer);
  hk_strings_free(&changes);
  return status;
}

hk_status hk_wrapper_confirm(const hk_settings *settings, const hk_workspace *workspace,
                             const hk_run_log *events, size_t *out_start) {
  const char *expected = hk_host_note(workspace->request, HK_INFO_COMMAND);
  *out_start = 0;
  if (!expected)
    return HK_OK;
  hk_strings lines = {0};
  hk_status status = describe(settings, workspace, events,
                              hk_host_note(workspace->request, HK_INFO_DRIVER), &lines, out_start);
  if (strcmp(digest_lines(lines.items, lines.count, false).hex, expected) != 0)
    *out_start = events->count;
  hk_strings_free(&lines);
  return status;
}
