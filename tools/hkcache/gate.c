/* `hkcache gate`: its arguments and its exit status. */
#include "gate/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

static const char help[] =
    "Usage: hkcache gate [OPTION...] BASELINE.json CURRENT.json\n"
    "       hkcache gate [OPTION...] --no-baseline CURRENT.json\n"
    "\n"
    "Compares instruction counts, as written by <hkcache/bench.h> or by Google Benchmark with an\n"
    "`instructions` counter. Fails if a count is over its budget or has risen past its tolerance,\n"
    "or if a benchmark of the baseline has vanished. A failure names the functions that changed.\n"
    "\n"
    "  --tolerance AMOUNT       the rise allowed: 2%, 3 instructions, or 2%+3; by default the\n"
    "                           baseline's own, or else 2%\n"
    "  --tolerance NAME=AMOUNT  the same for some benchmarks; the last that matches wins\n"
    "  --only NAME              leave out all other benchmarks; may be repeated\n"
    "  --no-baseline            check only the budgets\n"
    "  --fail-on-gain           also fail if a count has fallen past its tolerance\n"
    "  --update                 write the current counts and any tolerances into the baseline,\n"
    "                           unless a count is over its budget\n"
    "  --markdown               print Markdown, for a pull request\n"
    "  --json                   print JSON\n"
    "  --html FILE              also write a page with differential flame graphs\n"
    "\n"
    "NAME is a benchmark's name, or a pattern such as 'lookup/*'.\n"
    "Exit status: 0 passed, 1 regression, 2 unreadable input or bad arguments.\n";

static bool add_tolerance(char *argument, gate_options *options) {
  /* The last one, as a name may hold others. */
  char *equals = strrchr(argument, '=');
  gate_tolerance tolerance = {.pattern = equals ? argument : NULL};
  if (!gate_tolerance_parse(equals ? equals + 1 : argument, &tolerance))
    return COMMAND_FAIL("\"%s\" is not a tolerance; write 2%%, 3 (instructions), 2%%+3 or NAME=2%%",
                        argument);
  if (equals) {
    *equals = '\0';
    options->tolerances[options->tolerance_count++] = tolerance;
  } else {
    options->general = tolerance;
  }
  return true;
}

static bool set_style(gate_style style, gate_options *options) {
  if (options->style != GATE_TEXT && options->style != style)
    return COMMAND_FAIL("--markdown and --json both print to standard output; choose one");
  options->style = style;
  return true;
}

static bool parse_arguments(int argc, char **argv, gate_options *out) {
  enum { TOLERANCE = OPTION_FIRST, ONLY, NO_BASELINE, FAIL_ON_GAIN, UPDATE, MARKDOWN, JSON, HTML };
  static const struct option known[] = {{"tolerance", required_argument, NULL, TOLERANCE},
                                        {"only", required_argument, NULL, ONLY},
                                        {"no-baseline", no_argument, NULL, NO_BASELINE},
                                        {"fail-on-gain", no_argument, NULL, FAIL_ON_GAIN},
                                        {"update", no_argument, NULL, UPDATE},
                                        {"markdown", no_argument, NULL, MARKDOWN},
                                        {"json", no_argument, NULL, JSON},
                                        {"html", required_argument, NULL, HTML},
                                        {0}};
  int files = 2;
  for (int option; (option = command_next_option(argc, argv, ":", known)) != OPTION_END;) {
    switch (option) {
    case TOLERANCE:
      if (!add_tolerance(optarg, out))
        return false;
      break;
    case ONLY:
      out->only[out->only_count++] = optarg;
      break;
    case NO_BASELINE:
      files = 1;
      break;
    case FAIL_ON_GAIN:
      out->fail_on_gain = true;
      break;
    case UPDATE:
      out->update = true;
      break;
    case MARKDOWN:
    case JSON:
      if (!set_style(option == JSON ? GATE_JSON : GATE_MARKDOWN, out))
        return false;
      break;
    case HTML:
      out->html_path = optarg;
      break;
    default:
      return false;
    }
  }
  if (files == 1 && (out->update || out->fail_on_gain))
    return COMMAND_FAIL("%s needs a baseline; leave out --no-baseline",
                        out->update ? "--update" : "--fail-on-gain");
  if (argc - optind != files)
    return COMMAND_FAIL("gate takes BASELINE.json and CURRENT.json, or --no-baseline and "
                        "CURRENT.json%s; see `hkcache gate --help`",
                        out->html_path ? ", besides the FILE of --html" : "");
  out->baseline_path = files == 2 ? argv[optind] : NULL;
  out->current_path = argv[argc - 1];
  return true;
}

static bool read_baseline(const gate_options *options, gate_results *out) {
  const char *path = options->baseline_path;
  if (!path || (options->update && access(path, F_OK) != 0 && errno == ENOENT))
    return true;
  return gate_results_read(path, options, out);
}

/* The report comes last, so that it never tells of a file that could not be written. */
static bool write_outputs(const gate_comparison *comparison) {
  const gate_options *options = comparison->options;
  if (options->html_path && !gate_write_html(comparison))
    return false;
  if (options->update && !comparison->failed && !gate_update(comparison))
    return false;
  if (options->style == GATE_JSON)
    return gate_print_json(comparison);
  gate_report(stdout, comparison);
  return true;
}

static int run_gate(const gate_options *options) {
  gate_results baseline = {0}, current = {0};
  gate_comparison comparison = {0};
  int status = EXIT_TROUBLE;
  if (read_baseline(options, &baseline) &&
      gate_results_read(options->current_path, options, &current) &&
      gate_compare(&baseline, &current, options, &comparison) && write_outputs(&comparison))
    status = comparison.failed ? EXIT_CHECK_FAILED : EXIT_PASSED;
  gate_comparison_free(&comparison);
  gate_results_free(&baseline);
  gate_results_free(&current);
  return status;
}

static int run(int argc, char **argv) {
  gate_options options = {.tolerances = calloc((size_t)argc, sizeof *options.tolerances),
                          .only = calloc((size_t)argc, sizeof *options.only)};
  int status = EXIT_TROUBLE;
  if (!options.tolerances || !options.only)
    command_complain("out of memory");
  else if (parse_arguments(argc, argv, &options))
    status = run_gate(&options);
  free(options.tolerances);
  free(options.only);
  return status;
}

const command gate_command = {"gate", "fail when instruction counts rise or break their budgets",
                              help, run};
