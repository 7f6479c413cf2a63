/* What profiling adds to a typed lookup and launch. It is the same on every backend, and shows best
 * beside a host kernel that takes no time. A cache that records and one that does not take turns.
 *
 * Then what a probe adds to a bare launch. A driver loads a probe only as it starts, so two copies
 * of bench/foreign take turns, and one of them runs under `hkcache profile`. */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../foreign/foreign.h"
#include "suite.h"

#define PAIRS 200
#define BLOCK 2048 /* the pairs together must fit into the trace */
#define TRACE_EVENTS 500000

HK_KERNEL(count, "void count(long *n) { ++*n; }", (long *, n));

enum { OFF, ON, SIDES };

static hk_target *targets[SIDES];
static long counted;

/* The journal belongs to the process, so the targets stay open. Its file need not stay. */
static bool open_targets(void) {
  if (targets[ON])
    return true;
  char directory[] = "/tmp/hk-bench-XXXXXX", setting[64];
  if (!mkdtemp(directory))
    return gb_fail("cannot make a directory");
  snprintf(setting, sizeof setting, "profile=%s", directory);
  bool opened = true;
  for (size_t side = 0; side < SIDES && opened; side++) {
    hk_cache *cache;
    opened =
        suite_ok(hk_cache_create((const char *[]){side == ON ? setting : NULL, NULL}, &cache)) &&
        suite_ok(hk_target_open(cache, "host", &targets[side]));
  }
  suite_remove_tree(directory);
  return opened;
}

static bool launch_many(size_t side, size_t times, double *out_ns) {
  long expected = counted + (long)times;
  double start = suite_now();
  for (size_t i = 0; i < times; i++)
    count_launch(count_lookup(targets[side], NULL), NULL, &counted);
  *out_ns = (suite_now() - start) * 1e9 / (double)times;
  return counted == expected || gb_fail("a launch failed: %s", hk_last_error());
}

static bool run_pairs(gb_state *state, void *arg) {
  double ns[SIDES], added[PAIRS];
  suite_claim(NULL);
  if (!open_targets() || !launch_many(OFF, 1, &ns[OFF]) ||
      !launch_many(ON, *(size_t *)arg, &ns[ON]))
    return false;
  gb_start(state);
  for (size_t pair = 0; pair < PAIRS; pair++) {
    if (!launch_many(OFF, BLOCK, &ns[OFF]) || !launch_many(ON, BLOCK, &ns[ON]))
      return false;
    added[pair] = ns[ON] - ns[OFF];
  }
  gb_stop(state);
  gb_counter(state, "added_ns", suite_median(added, PAIRS));
  return true;
}

static bool run_long(gb_state *state, void *arg) {
  size_t total = *(size_t *)arg;
  double ns, early, late = 0;
  if (!open_targets() || !launch_many(ON, TRACE_EVENTS, &ns) || !suite_resident_bytes(&early))
    return false;
  gb_start(state);
  bool right = launch_many(ON, total, &ns) && suite_resident_bytes(&late);
  gb_stop(state);
  gb_counter(state, "resident_trace_full", early);
  gb_counter(state, "resident_end", late);
  return right;
}

/* ---- Probes ---- */

#define PROBE_PAIRS 60
#define PROBE_BLOCK 2000

typedef struct child {
  pid_t pid;
  int socket;
  double ns, resident; /* its last answer */
} child;

typedef struct probe_case {
  const char *device, *probe;
  bool is_adopted; /* the program launches through hkcache */
  long launches;   /* for the row on memory */
  bool omits_probes;
} probe_case;

/* The path of a file of the build, which the suite lies in too. */
static bool find_built(const char *name, char out[PATH_MAX]) {
  char own[PATH_MAX];
  return realpath("/proc/self/exe", own) &&
         snprintf(out, PATH_MAX, "%.*s/../%s", (int)(strrchr(own, '/') - own), own, name) <
             PATH_MAX &&
         access(out, R_OK) == 0;
}

/* The report goes to `report`; without one, the child runs bare. */
static bool start_child(const probe_case *c, const char *report, child *out) {
  char foreign[PATH_MAX], command[PATH_MAX], probe[PATH_MAX];
  if (!find_built(c->probe, probe) ||
      !find_built(c->is_adopted ? "bench/adopted" : "bench/foreign", foreign) ||
      !find_built("bin/hkcache", command))
    return gb_skip("the probe or the command was not built");
  const char *const profiler[] = {command, "profile", "--json", "-o", report};
  const char *const program[] = {foreign, c->device, "kernel=empty", "serve", NULL};
  const char *argv[SUITE_COUNT(profiler) + 2 + SUITE_COUNT(program)], **next = argv;
  if (report) {
    next = mempcpy(next, profiler, sizeof profiler);
    if (c->omits_probes)
      *next++ = "--no-probes";
    *next++ = "--";
  }
  memcpy(next, program, sizeof program);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return gb_fail("cannot make a socket pair");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  int number = posix_spawn(&out->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  out->socket = ends[0];
  if (number)
    close(ends[0]), out->pid = 0;
  return !number || gb_fail("cannot run %s", argv[0]);
}

/* Gives its exit status. */
static int stop_child(child *c) {
  int status = 0;
  if (c->pid) {
    close(c->socket);
    waitpid(c->pid, &status, 0);
  }
  c->pid = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool ask(child *c, long launches) {
  char line[64], *rest;
  int length = snprintf(line, sizeof line, "%ld\n", launches);
  ssize_t got = send(c->socket, line, (size_t)length, MSG_NOSIGNAL) == length
                    ? read(c->socket, line, sizeof line - 1)
                    : 0;
  if (got <= 0)
    return stop_child(c) == FOREIGN_UNAVAILABLE ? gb_skip("there is no such device")
                                                : gb_fail("bench/foreign failed");
  line[got] = 0;
  c->ns = strtod(line, &rest);
  c->resident = strtod(rest, NULL);
  return true;
}

/* A probe that saw nothing would cost nothing. */
static bool has_seen(const probe_case *c, const char *report, long launches) {
  const char *key = c->is_adopted ? "\"launches\": " : "\"foreign_launches\": ";
  char text[4096] = "";
  FILE *file = fopen(report, "re");
  size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
  if (file)
    fclose(file);
  text[size] = 0;
  const char *found = strstr(text, key);
  return (found && strtol(found + strlen(key), NULL, 10) >= launches) ||
         gb_fail("the probe did not see the launches; `hkcache profile` says why");
}

static bool measure_pairs(gb_state *state, child *sides) {
  double ratios[PROBE_PAIRS], added[PROBE_PAIRS], ns[SIDES][PROBE_PAIRS];
  gb_start(state);
  for (size_t pair = 0; pair < PROBE_PAIRS; pair++) {
    for (size_t side = 0; side < SIDES; side++) {
      if (!ask(&sides[side], PROBE_BLOCK))
        return false;
      ns[side][pair] = sides[side].ns;
    }
    ratios[pair] = sides[ON].ns / sides[OFF].ns;
    added[pair] = sides[ON].ns - sides[OFF].ns;
  }
  gb_stop(state);
  gb_counter(state, "ratio", suite_median(ratios, PROBE_PAIRS));
  gb_counter(state, "added_ns", suite_median(added, PROBE_PAIRS));
  gb_counter(state, "bare_ns", suite_median(ns[OFF], PROBE_PAIRS));
  gb_counter(state, "probed_ns", suite_median(ns[ON], PROBE_PAIRS));
  return true;
}

static bool measure_memory(gb_state *state, child *probed, long launches) {
  if (!ask(probed, TRACE_EVENTS))
    return false;
  double early = probed->resident;
  gb_start(state);
  if (!ask(probed, launches))
    return false;
  gb_stop(state);
  gb_counter(state, "resident_trace_full", early);
  gb_counter(state, "resident_end", probed->resident);
  return true;
}

static bool run_probe(gb_state *state, void *arg) {
  const probe_case *c = arg;
  char report[] = "/tmp/hk-bench-XXXXXX";
  child sides[SIDES] = {0};
  suite_claim(NULL);
  int fd = mkostemp(report, O_CLOEXEC);
  if (fd < 0)
    return gb_fail("cannot make a file");
  close(fd);
  bool right = start_child(c, report, &sides[ON]) && ask(&sides[ON], PROBE_BLOCK) &&
               (c->launches ? measure_memory(state, &sides[ON], c->launches)
                            : start_child(c, NULL, &sides[OFF]) && ask(&sides[OFF], PROBE_BLOCK) &&
                                  measure_pairs(state, sides));
  stop_child(&sides[OFF]);
  stop_child(&sides[ON]);
  right = right && has_seen(c, report, c->launches ? c->launches : (long)PROBE_PAIRS * PROBE_BLOCK);
  unlink(report);
  return right;
}

static void add_probes(gb_options once) {
  static const probe_case cases[] = {
      {.device = "cuda", .probe = "lib/hkcache/libhkcache-probe-cuda.so"},
      {.device = "opencl_cpu", .probe = "lib/hkcache/libhkcache-probe-opencl.so"},
      {.device = "opencl_gpu", .probe = "lib/hkcache/libhkcache-probe-opencl.so"}};
  for (size_t i = 0; i < SUITE_COUNT(cases); i++) {
    probe_case c = cases[i];
    gb_add(run_probe, &c, sizeof c, once, "probe/%s/launch", c.device);
    c.launches = 10000000;
    if (getenv("BENCH_LONG"))
      gb_add(run_probe, &c, sizeof c, once, "probe/%s/long/%ld", c.device, c.launches);
  }
  /* Two processes differ by about as much as the figure, so several pairs of them are needed. */
  probe_case adopted = cases[0];
  adopted.is_adopted = true;
  once.repetitions = 7;
  gb_add(run_probe, &adopted, sizeof adopted, once, "probe/cuda/hkcache");
  adopted.omits_probes = true;
  gb_add(run_probe, &adopted, sizeof adopted, once, "probe/cuda/no_probes");
}

SUITE_GROUP(90) {
  const gb_options once = {.repetitions = 1, .iterations = 1};
  gb_add(run_pairs, &(size_t){1}, sizeof(size_t), once, "profile/kept");
  gb_add(run_pairs, &(size_t){TRACE_EVENTS}, sizeof(size_t), once, "profile/counted");
  size_t total = getenv("BENCH_LONG") ? 100000000 : 5000000;
  gb_add(run_long, &total, sizeof total, once, "profile/long/%zu", total);
  add_probes(once);
}
