/* A program that does not use hkcache, and whose arguments are a list of steps:
 *
 *   foreign cuda|opencl_cpu|opencl_gpu STEP...
 *
 * The steps are in `step` below. `loop=N` repeats all those after it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "foreign.h"

enum { BLOCK = 1000 }; /* launches between two waits, which every driver's queue holds */

static const foreign_driver *driver;
static char host_memory[FOREIGN_BYTES];
static long spins;

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void launch(long count) {
  for (; count > 0; count--)
    driver->launch();
}

static long resident_bytes(void) {
  char line[128] = "";
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || !fgets(line, sizeof line, file))
    exit(1);
  fclose(file);
  return strtol(line + strcspn(line, " "), NULL, 10) * getpagesize();
}

/* For each line of input, makes that many launches. It answers with the nanoseconds for one, until
 * finished, and with the process's resident bytes. */
static void serve(void) {
  for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    long blocks = strtol(line, NULL, 10) / BLOCK;
    launch(BLOCK / 10); /* another process has had the device meanwhile */
    driver->finish();
    double start = now_ns();
    for (long i = 0; i < blocks; i++) {
      launch(BLOCK);
      driver->finish();
    }
    double ns = (now_ns() - start) / (double)(blocks * BLOCK);
    printf("%.1f %ld\n", ns, resident_bytes());
  }
}

static bool is(const char *argument, const char *name) {
  return strcspn(argument, "=") == strlen(name) && strncmp(argument, name, strlen(name)) == 0;
}

static const char *value_of(const char *argument) {
  return strchr(argument, '=') ? strchr(argument, '=') + 1 : "";
}

static void step(const char *argument) {
  long number = strtol(value_of(argument), NULL, 10);
  bool fits = number >= 0 && number <= FOREIGN_BYTES;
  if (is(argument, "spins"))
    spins = number;
  else if (is(argument, "kernel"))
    driver->build(value_of(argument), spins);
  else if (is(argument, "launch"))
    launch(number);
  else if (is(argument, "finish"))
    driver->finish();
  else if (is(argument, "read") && fits)
    driver->read(host_memory, (size_t)number);
  else if (is(argument, "write") && fits)
    driver->write(host_memory, (size_t)number);
  else if (is(argument, "allocate") && fits)
    driver->allocate_and_free((size_t)number);
  else if (is(argument, "graph") && driver->graph)
    driver->graph(number);
  else if (is(argument, "sleep_ms"))
    usleep((useconds_t)number * 1000);
  else if (is(argument, "serve"))
    serve();
  else
    fprintf(stderr, "foreign: '%s' is no step\n", argument), exit(2);
}

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "";
#if HK_WITH_CUDA
  driver = strcmp(name, "cuda") == 0 ? &foreign_cuda : driver;
#endif
#if HK_WITH_OPENCL
  driver = strncmp(name, "opencl_", strlen("opencl_")) == 0 ? &foreign_opencl : driver;
#endif
  if (!driver)
    return FOREIGN_UNAVAILABLE;
  driver->open(strcmp(name, "opencl_cpu") != 0);
  int at = 2;
  for (; at < argc && !is(argv[at], "loop"); at++)
    step(argv[at]);
  for (long left = at < argc ? strtol(value_of(argv[at]), NULL, 10) : 0; left > 0; left--)
    for (int i = at + 1; i < argc; i++)
      step(argv[i]);
  return 0;
}
