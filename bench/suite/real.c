/* Whole applications, each run in a new process, with hkcache and with the driver's own calls.
 * bench/real is the application. Each side has folders of its own for the drivers' caches. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../real/real.h"
#include "suite.h"

#define MAX_ROUNDS 9
#define OUTPUT_BYTES 1024
#define ROOT_BYTES 1024

typedef enum side { PLAIN, OURS } side;

typedef enum row_kind {
  COLD,  /* every run finds empty caches */
  RERUN, /* after a first run of each side, which fills the driver's cache */
  WARM,  /* as RERUN, and hkcache has a directory too */
  STORED /* hkcache has a directory that an earlier run filled; the plain side compiles, once */
} row_kind;

typedef struct row {
  const char *name, *device, *work;
  row_kind kind;
  int seconds; /* a further round is begun only if it should end within this time */
} row;

typedef struct outcome {
  double seconds, process_seconds;
  unsigned long compiles, disk_hits;
} outcome;

typedef struct trial {
  const row *row;
  char root[ROOT_BYTES], program[PATH_MAX];
  outcome first[2], rounds[2][MAX_ROUNDS];
  size_t counts[2];
} trial;

static bool has_directory(const row *r) {
  return r->kind == WARM || r->kind == STORED;
}

/* ---- One process ---- */

static bool is_ours_to_set(const char *variable) {
  static const char *const prefixes[] = {"HKCACHE_", "CUDA_CACHE_",
                                         "POCL_CACHE_DIR=", "POCL_KERNEL_CACHE="};
  for (size_t i = 0; i < SUITE_COUNT(prefixes); i++)
    if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
      return true;
  return false;
}

/* Returns 0 or an errno. The child's standard output is `output`. */
static int spawn(const trial *t, side who, const char *folder, int output, pid_t *out) {
  char cuda[PATH_MAX + 32], pocl[PATH_MAX + 32], directory[PATH_MAX + 32];
  snprintf(cuda, sizeof cuda, "CUDA_CACHE_PATH=%s/cuda", folder);
  snprintf(pocl, sizeof pocl, "POCL_CACHE_DIR=%s/pocl", folder);
  snprintf(directory, sizeof directory, "HKCACHE_DIR=%s/hkcache", folder);
  size_t count = 0;
  while (environ[count])
    count++;
  char **variables = calloc(count + 4, sizeof *variables), **next = variables;
  if (!variables)
    return ENOMEM;
  for (size_t i = 0; i < count; i++)
    if (!is_ours_to_set(environ[i]))
      *next++ = environ[i];
  *next++ = cuda;
  *next++ = pocl;
  *next = has_directory(t->row) ? directory : NULL;

  const char *arguments[] = {t->program, who == OURS ? "hkcache" : "plain", t->row->device,
                             t->row->work, NULL};
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (!error) {
    error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
      error = posix_spawn(out, t->program, &actions, NULL, (char *const *)arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
  }
  free(variables);
  return error;
}

static bool read_outcome(int status, const char *output, outcome *out) {
  if (!WIFEXITED(status))
    return gb_fail("the application ended with signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) == REAL_SKIPPED)
    return gb_skip("%s", output);
  char *rest;
  out->seconds = strtod(output, &rest);
  out->compiles = strtoul(rest, &rest, 10);
  out->disk_hits = strtoul(rest, &rest, 10);
  return (WEXITSTATUS(status) == 0 && out->seconds > 0 && *rest == '\n') || gb_fail("%s", output);
}

static bool run_once(const trial *t, side who, outcome *out) {
  char folder[ROOT_BYTES + 32], path[PATH_MAX], output[OUTPUT_BYTES] = "";
  snprintf(folder, sizeof folder, "%s/%d-%zu", t->root, who,
           t->row->kind == COLD ? t->counts[who] : 0);
  snprintf(path, sizeof path, "%s/output", folder);
  mkdir(folder, 0700);
  int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), status = 0;
  if (file < 0)
    return gb_fail("cannot create %s: %s", path, strerror(errno));
  pid_t child = 0;
  double start = suite_now();
  int error = spawn(t, who, folder, file, &child);
  if (!error && (waitpid(child, &status, 0) < 0 || pread(file, output, sizeof output - 1, 0) < 0))
    error = errno;
  out->process_seconds = suite_now() - start;
  close(file);
  return error ? gb_fail("cannot run %s: %s", t->program, strerror(error))
               : read_outcome(status, output, out);
}

/* ---- A row ---- */

static bool add_run(trial *t, side who) {
  outcome *result = &t->rounds[who][t->counts[who]];
  if (!run_once(t, who, result))
    return false;
  t->counts[who]++;
  return who == PLAIN || !has_directory(t->row) || (result->disk_hits && !result->compiles) ||
         gb_fail("the kernel was compiled again, and not read from the directory");
}

static bool prepare(trial *t) {
  switch (t->row->kind) {
  case RERUN:
  case WARM:
    return run_once(t, PLAIN, &t->first[PLAIN]) && run_once(t, OURS, &t->first[OURS]);
  case STORED:
    return add_run(t, PLAIN) && run_once(t, OURS, &t->first[OURS]);
  default:
    return true;
  }
}

static bool take_turns(trial *t) {
  double deadline = suite_now() + t->row->seconds;
  if (!prepare(t))
    return false;
  for (int round = 0; round < MAX_ROUNDS; round++) {
    double start = suite_now();
    if ((t->row->kind != STORED && !add_run(t, PLAIN)) || !add_run(t, OURS))
      return false;
    double end = suite_now();
    if (end + (end - start) > deadline && !getenv("BENCH_LONG"))
      break;
  }
  return true;
}

static outcome median_of(const trial *t, side who) {
  double seconds[MAX_ROUNDS], process_seconds[MAX_ROUNDS];
  for (size_t i = 0; i < t->counts[who]; i++) {
    seconds[i] = t->rounds[who][i].seconds;
    process_seconds[i] = t->rounds[who][i].process_seconds;
  }
  return (outcome){.seconds = suite_median(seconds, t->counts[who]),
                   .process_seconds = suite_median(process_seconds, t->counts[who])};
}

static bool measure(gb_state *state, trial *t) {
  gb_start(state);
  if (!take_turns(t))
    return false;
  const outcome ours = median_of(t, OURS), plain = median_of(t, PLAIN);
  gb_add_time(state, ours.seconds);
  gb_stop(state);
  gb_counter(state, "ms", ours.seconds * 1e3);
  gb_counter(state, "plain_ms", plain.seconds * 1e3);
  gb_counter(state, "ratio", ours.seconds / plain.seconds);
  gb_counter(state, "process_ms", ours.process_seconds * 1e3);
  gb_counter(state, "plain_process_ms", plain.process_seconds * 1e3);
  gb_counter(state, "compiles", (double)t->rounds[OURS][0].compiles);
  gb_counter(state, "rounds", (double)t->counts[OURS]);
  if (t->row->kind != COLD) {
    const outcome *plain_first = t->row->kind == STORED ? &plain : &t->first[PLAIN];
    gb_counter(state, "first_ms", t->first[OURS].seconds * 1e3);
    gb_counter(state, "plain_first_ms", plain_first->seconds * 1e3);
  }
  return true;
}

static bool run_row(gb_state *state, void *arg) {
  trial t = {.row = arg};
  char self[PATH_MAX] = "";
  const char *temporary = getenv("TMPDIR");
  suite_claim(NULL);
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
    return gb_fail("cannot find the suite's own program: %s", strerror(errno));
  snprintf(t.program, sizeof t.program, "%s/real", dirname(self));
  snprintf(t.root, sizeof t.root, "%s/hkcache-real-XXXXXX", temporary ? temporary : "/tmp");
  if (!mkdtemp(t.root))
    return gb_fail("cannot create %s: %s", t.root, strerror(errno));
  bool right = suite_unpin() && measure(state, &t);
  suite_remove_tree(t.root);
  return right;
}

SUITE_GROUP(85) {
  static const row rows[] = {
      {"rerun", "cuda", "one_of_13", RERUN, 9},
      {"rerun", "opencl_gpu", "typedef", RERUN, 9},
      {"rerun", "opencl_cpu", "typedef", RERUN, 6},
      {"warm", "cuda", "one_of_13", WARM, 9},
      {"warm", "opencl_gpu", "typedef", WARM, 9},
      {"warm", "opencl_cpu", "typedef", WARM, 6},
      {"one_of_40/builtin", "opencl_cpu", "builtin", COLD, 7},
      {"one_of_40/typedef", "opencl_cpu", "typedef", COLD, 7},
      {"all_of_13", "cuda", "all_of_13", COLD, 6},
      {"all_of_13", "sm_90", "all_of_13", COLD, 3},
      {"stored/cub", "cuda", "cub", STORED, 9},
      {"stored/cub", "sm_90", "cub", STORED, 9},
      {"stored/cute", "cuda", "cute", STORED, 11},
      {"stored/cute", "sm_90", "cute", STORED, 15},
  };
  const gb_options options = {
      .repetitions = 1, .iterations = 1, .manual_time = true, .milliseconds = true};
  for (size_t i = 0; i < SUITE_COUNT(rows); i++)
    gb_add(run_row, &rows[i], sizeof rows[i], options, "real/%s/%s", rows[i].name, rows[i].device);
}
