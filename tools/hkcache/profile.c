/* `hkcache profile`: its options, and the steps from running a program to the reports. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "command.h"
#include "json_out.h"
#include "observe/profile/journal.h"
#include "observe/profile/trace.h"
#include "profile/compare.h"
#include "profile/findings.h"
#include "profile/output.h"
#include "profile/probes.h"
#include "profile/run.h"

enum { REPORT, TRACE, PAGE, OUTPUTS };

typedef struct request {
  output outputs[OUTPUTS];
  const char *from, *trace_events;
  bool json, device_time, no_probes, compare, help;
  char **operands; /* the program and its arguments, or the two reports */
} request;

/* A larger number would make the program fail to create its cache. */
static bool is_count(const char *text) {
  size_t digits = strspn(text, "0123456789");
  return (digits >= 1 && !text[digits] && strtoull(text, NULL, 10) <= HK_MAX_SPANS) ||
         COMMAND_FAIL("--trace-events takes a number from 0 to %d, not \"%s\"", HK_MAX_SPANS, text);
}

/* With '+', all that follows the program's name is the program's. Options may follow the two
 * reports of --compare. */
static int next_option(int argc, char **argv, const struct option *known, request *r) {
  int option = command_next_option(argc, argv, "+:ho:", known);
  if (option != OPTION_END || !r->compare || r->operands || argc - optind < 2)
    return option;
  r->operands = argv + optind;
  optind += 2;
  return command_next_option(argc, argv, "+:ho:", known);
}

static bool parse(int argc, char **argv, request *out) {
  enum {
    JSON = OPTION_FIRST,
    TRACE_FILE,
    HTML,
    FROM,
    DEVICE_TIME,
    TRACE_EVENTS,
    NO_PROBES,
    COMPARE
  };
  static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                        {"json", no_argument, NULL, JSON},
                                        {"trace", required_argument, NULL, TRACE_FILE},
                                        {"html", required_argument, NULL, HTML},
                                        {"from", required_argument, NULL, FROM},
                                        {"device-time", no_argument, NULL, DEVICE_TIME},
                                        {"trace-events", required_argument, NULL, TRACE_EVENTS},
                                        {"no-probes", no_argument, NULL, NO_PROBES},
                                        {"compare", no_argument, NULL, COMPARE},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  for (int option; (option = next_option(argc, argv, known, out)) != OPTION_END;) {
    if (option == 'h')
      return out->help = true;
    if (option == 'o')
      out->outputs[REPORT].path = optarg;
    else if (option == TRACE_FILE)
      out->outputs[TRACE].path = optarg;
    else if (option == HTML)
      out->outputs[PAGE].path = optarg;
    else if (option == FROM)
      out->from = optarg;
    else if (option == JSON)
      out->json = true;
    else if (option == DEVICE_TIME)
      out->device_time = true;
    else if (option == NO_PROBES)
      out->no_probes = true;
    else if (option == COMPARE)
      out->compare = true;
    else if (option == TRACE_EVENTS && is_count(optarg))
      out->trace_events = optarg;
    else
      return false;
  }
  if ((out->from || out->compare) && (out->device_time || out->trace_events || out->no_probes))
    return COMMAND_FAIL(
        "--%s runs nothing, so it takes no --device-time, --trace-events or --no-probes",
        out->from ? "from" : "compare");
  if (out->compare && (out->from || out->outputs[TRACE].path || out->outputs[PAGE].path))
    return COMMAND_FAIL(
        "--compare reads two JSON reports, so it takes no --from, --html or --trace");
  if (out->compare)
    return (out->operands && optind == argc) ||
           COMMAND_FAIL("--compare takes two reports from --json: `--compare A.json B.json`");
  out->operands = argv + optind;
  return command_has_operands(argc, argv, !out->from, out->from ? 0 : argc,
                              "either `-- PROGRAM [ARGUMENT...]` or `--from PATH`");
}

static bool set_variable(const char *name, const char *value) {
  return !value || setenv(name, value, 1) == 0 ||
         COMMAND_FAIL("cannot set %s: %s", name, strerror(errno));
}

/* Signals are held for as long as the directory exists, so that none leaves it behind. */
static bool run_and_read(const request *r, profile *out) {
  char *directory = NULL;
  run_hold_signals();
  bool recorded = (hk_scratch_create(&directory) == HK_OK || command_fail_library()) &&
                  set_variable("HKCACHE_PROFILE", directory) &&
                  set_variable(HK_TRANSIENT_VARIABLE, directory) &&
                  set_variable("HKCACHE_DEVICE_TIME", r->device_time ? "1" : NULL) &&
                  set_variable("HKCACHE_TRACE_EVENTS", r->trace_events) &&
                  (r->no_probes || probes_install()) && run_program(r->operands, &out->run) &&
                  profile_read(directory, out);
  if (recorded && !r->no_probes)
    probes_note_missing(out);
  hk_scratch_destroy(directory);
  run_release_signals();
  return recorded;
}

static bool read_existing(const char *path, profile *out) {
  return profile_read(path, out) &&
         (out->process_count ||
          COMMAND_FAIL("'%s' holds no journal (*" HK_JOURNAL_SUFFIX ") that can be read", path));
}

static bool write_report(const profile *p, bool json, output *file) {
  FILE *to = file->path ? output_begin(file) : stdout;
  /* The program's last line may be unfinished. */
  if (to == stdout && !json && p->run.program)
    putchar('\n');
  return to && (json ? report_json(p, to) : report_text(p, to)) && output_finish(file);
}

static bool write_trace(const profile *p, output *file) {
  FILE *to = output_begin(file);
  return to &&
         (hk_trace_write(fileno(to), file->path, p->recordings, p->process_count) == HK_OK ||
          command_fail_library()) &&
         output_finish(file);
}

static bool write_page(const profile *p, output *file) {
  FILE *to = output_begin(file);
  return to && report_html(p, to) && output_finish(file);
}

/* A run may have been long, so one output's failure does not cost the others. */
static bool write_all(const profile *p, request *r) {
  bool traced = !r->outputs[TRACE].path || write_trace(p, &r->outputs[TRACE]);
  bool drawn = !r->outputs[PAGE].path || write_page(p, &r->outputs[PAGE]);
  return write_report(p, r->json, &r->outputs[REPORT]) && traced && drawn;
}

static bool write_comparison(request *r) {
  output *file = &r->outputs[REPORT];
  struct stat info;
  for (size_t i = 0; i < 2 && file->needs_emptying; i++)
    if (stat(r->operands[i], &info) == 0 && info.st_dev == file->info.st_dev &&
        info.st_ino == file->info.st_ino)
      return COMMAND_FAIL("'%s' is one of the reports to compare; name another file", file->path);
  json_t *comparison = compare_read(r->operands[0], r->operands[1]);
  if (!comparison)
    return false;
  FILE *to = file->path ? output_begin(file) : stdout;
  bool written =
      to &&
      (r->json ? json_out_write(to, json_incref(comparison)) : compare_print(comparison, to)) &&
      output_finish(file);
  json_decref(comparison);
  return written;
}

static bool write_profile(request *r, profile *p) {
  return (r->from ? read_existing(r->from, p) : run_and_read(r, p)) &&
         ((profile_merge(p) && findings_make(p)) || COMMAND_FAIL("out of memory")) &&
         write_all(p, r);
}

static int run(int argc, char **argv) {
  request r = {0};
  profile p = {0};
  if (!parse(argc, argv, &r))
    return EXIT_TROUBLE;
  if (r.help) {
    fputs(profile_command.help, stdout);
    return EXIT_PASSED;
  }
  bool reported = outputs_open(r.outputs, OUTPUTS) &&
                  (r.compare ? write_comparison(&r) : write_profile(&r, &p));
  int status = p.run.status || reported ? p.run.status : EXIT_TROUBLE;
  outputs_abandon(r.outputs, OUTPUTS);
  profile_free(&p);
  return status;
}

const command profile_command = {
    "profile", "run any CUDA, OpenCL or hkcache program, and report where its time went",
    "Usage: hkcache profile [OPTION...] -- PROGRAM [ARGUMENT...]\n"
    "       hkcache profile [OPTION...] --from PATH\n"
    "       hkcache profile [--json] [-o FILE] --compare A.json B.json\n"
    "\n"
    "Runs a program that uses CUDA, OpenCL or hkcache, with no rebuild. Then prints what bounds\n"
    "the run, each kernel's launch times, the waits, copies and compiles, and what to change.\n"
    "Child processes are included.\n"
    "\n"
    "  -o, --output FILE   write the report there, not to standard output\n"
    "  --json              give the report as JSON\n"
    "  --html FILE         also write a page with a timeline and histograms\n"
    "  --trace FILE        also write a Chrome trace, for Perfetto\n"
    "  --device-time       also time kernels on the device, which slows launches\n"
    "  --trace-events N    launches that a process keeps for timelines (500000); all are counted\n"
    "  --no-probes         see only what goes through hkcache, which disturbs CUDA launches less\n"
    "  --from PATH         run nothing, and report on a journal or a directory of them\n"
    "  --compare           run nothing, and show what changed between two reports from --json\n"
    "\n"
    "The exit status is the program's, or 128 plus the signal that killed it; 127 if it was not\n"
    "found and 126 if it could not be run.\n",
    run};
