/* Counts the instructions of each hit path, and writes them with their budgets for `hkcache gate`.
 * Usage: gate OUTPUT.json [PATTERN...]    The patterns, such as 'lookup/6*', pick rows. */
#include <fnmatch.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loops.h"
#include "walks.h"

#define MAX_SAMPLE 4096
#define MAX_RUNS 8 /* more than hk_bench_count makes of a loop */

typedef struct row {
  const char *name;
  double budget;
  const bench_path *path;
  size_t defs, options, targets;
} row;

/* Elsewhere, flags are compared by the C library. */
#ifdef __x86_64__
#define INTERN_BUDGET(with_sse2, elsewhere) with_sse2
#else
#define INTERN_BUDGET(with_sse2, elsewhere) elsewhere
#endif

static const row rows[] = {
    {"lookup/1", 29, &bench_lookup, 1, 0, 1},
    {"lookup/64", 29, &bench_lookup, 64, 0, 1},
    {"lookup/4096", 29, &bench_lookup, 4096, 0, 1},
    {"lookup/1048576", 29, &bench_lookup, 1048576, 0, 1},
    {"lookup_with_options/64", 29, &bench_lookup, 64, 1, 1},
    {"lookup_across_options/64", 30, &bench_lookup, 8, 8, 1},
    {"lookup_across_all/80000", 29, &bench_lookup, 200, 50, 8},
    {"site/one_target", 7, &bench_site, 1, 0, 1},
    {"site/two_targets", 9, &bench_site, 1, 0, 2},
    {"site/eight_targets", 14, &bench_site, 1, 0, 8},
    {"site/more_keys_than_ways", 40, &bench_site, 1, 32, 8},
    {"cast/eight_inferred", 40, &bench_cast, 1, 0, 1},
    {"intern_and_lookup/same_addresses", INTERN_BUDGET(180, 250), &bench_intern_same, 64, 1, 1},
    {"intern_and_lookup/new_addresses", INTERN_BUDGET(260, 520), &bench_intern_new, 64, 1, 1},
    {"intern_and_lookup/new_addresses_and_lists", INTERN_BUDGET(360, 520), &bench_intern_other, 1,
     BENCH_OTHER_LISTS, 1},
    {"launch/no_parameters", 37, &bench_launch_0, 1, 0, 1},
    {"launch/four_parameters", 60, &bench_launch_4, 1, 0, 1},
    {"record/four_parameters", 120, &bench_record_4, 1, 0, 1},
    {"tree/step", 41, &bench_tree_step, BENCH_SEQUENCES, 0, 1},
    {"cpp/site/one_target", 7, &bench_cpp_site, 1, 0, 1},
    {"cpp/site/two_targets", 9, &bench_cpp_site, 1, 0, 2},
    {"cpp/site/eight_targets", 14, &bench_cpp_site, 1, 0, 8},
    {"cpp/launch/no_parameters", 37, &bench_cpp_launch_0, 1, 0, 1},
    {"cpp/launch/four_parameters", 60, &bench_cpp_launch_4, 1, 0, 1},
};
#define ROW_COUNT (sizeof rows / sizeof rows[0])

static bool fail(const char *subject, const char *message) {
  fprintf(stderr, "%s: %s\n", subject, message);
  return false;
}

static bool succeeded(const char *subject, hk_bench_status status) {
  return status == HK_BENCH_OK || fail(subject, hk_bench_last_error());
}

static bool count_hits(const hk_bench *bench, const row *r, bench_keys *keys, double *out) {
  bench_keys_sample(keys, MAX_SAMPLE);
  /* Whole rounds of the keys and of the copies of the flags, which are both powers of two. */
  size_t least =
      r->path == &bench_intern_new || r->path == &bench_intern_other ? BENCH_FLAG_COPIES : 64;
  size_t iterations = keys->mask < least ? least : keys->mask + 1;
  if (r->path == &bench_record_4 && !bench_record_prepare(keys, MAX_RUNS * iterations))
    return fail(r->name, hk_last_error());
  uint64_t misses = bench_keys_misses(keys);
  bench_run run = {keys, false};
  if (!succeeded(r->name,
                 hk_bench_count(bench, r->path->loop, r->path->empty, &run, iterations, out)))
    return false;
  if (run.wrong)
    return fail(r->name, "a call failed, or a lookup gave another handle than its key's");
  return bench_keys_misses(keys) == misses || fail(r->name, "a lookup of a warm key missed");
}

/* Each row has a process to itself. It thus starts from the same empty table, serial numbers and
 * heap whichever rows ran before it, and its keys need no freeing. */
static bool count_row(hk_bench *bench, const row *r, const char *path) {
  pid_t child = fork();
  if (child == 0) {
    const bench_shape shape = {r->defs, r->options, r->targets, r->path->typed};
    bench_keys keys;
    double count = 0;
    bool counted = bench_keys_create(&shape, &keys) && count_hits(bench, r, &keys, &count) &&
                   succeeded(r->name, hk_bench_record(bench, r->name, count, r->budget)) &&
                   succeeded(r->name, hk_bench_write(bench, path));
    _exit(counted ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) {
    perror(r->name);
    return false;
  }
  if (WIFSIGNALED(status))
    psignal(WTERMSIG(status), r->name);
  return status == 0;
}

static bool is_picked(const row *r, char *const *patterns) {
  for (char *const *pattern = patterns; *pattern; pattern++)
    if (fnmatch(*pattern, r->name, 0) == 0)
      return true;
  return !*patterns;
}

static bool describe_libc(hk_bench *bench) {
  const char *strings = "";
#ifdef __x86_64__
  /* run.sh switches off the later variants of glibc's string functions. */
  strings = __builtin_cpu_supports("avx2") ? " with AVX2" : " without AVX2";
#endif
  char libc[64];
  snprintf(libc, sizeof libc, "glibc %s%s", gnu_get_libc_version(), strings);
  return succeeded("gate", hk_bench_describe(bench, "libc", libc));
}

static bool run_rows(hk_bench *bench, char *const *patterns, const char *path) {
  char files[ROW_COUNT][32] = {0}; /* in memory, and named so that a row's process can write one */
  for (size_t i = 0; i < ROW_COUNT; i++) {
    if (!is_picked(&rows[i], patterns))
      continue;
    int file = memfd_create("row", MFD_CLOEXEC);
    if (file < 0) {
      perror("memfd_create");
      return false;
    }
    snprintf(files[i], sizeof files[i], "/proc/self/fd/%d", file);
    if (!count_row(bench, &rows[i], files[i]))
      return false;
  }
  /* Only now, as reading allocates, and would move the next row's heap. */
  for (size_t i = 0; i < ROW_COUNT; i++)
    if (*files[i] && !succeeded("gate", hk_bench_read(bench, files[i])))
      return false;
  return describe_libc(bench) && succeeded("gate", hk_bench_write(bench, path));
}

int main(int argc, char **argv) {
  size_t picked = 0;
  for (size_t i = 0; argc >= 2 && i < ROW_COUNT; i++)
    picked += is_picked(&rows[i], argv + 2);
  if (picked == 0) {
    fputs("usage: gate OUTPUT.json [PATTERN...]\nPatterns must match some of:\n", stderr);
    for (size_t i = 0; i < ROW_COUNT; i++)
      fprintf(stderr, "  %s\n", rows[i].name);
    return EXIT_FAILURE;
  }
  hk_bench *bench = NULL;
  bool done =
      succeeded("gate", hk_bench_create(NULL, &bench)) && run_rows(bench, argv + 2, argv[1]);
  hk_bench_destroy(bench);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
