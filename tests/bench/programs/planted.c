/* A program's step, and a regression for it that a -D flag plants. Usage: planted OUTPUT.json */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <hkcache/bench.h>

#define NOINLINE __attribute__((noinline))

typedef struct world {
  unsigned values[32], tick;
  size_t copied, length;
  char name[64], from[1 << 16], to[1 << 16];
} world;

#ifdef LOST_INLINE
NOINLINE
#endif
static unsigned mix(unsigned hash, unsigned value) {
  return hash * 31 + value;
}

NOINLINE static unsigned checksum(const world *w) {
  unsigned hash = 0;
  for (size_t i = 0; i < w->length; i++) {
    hash = mix(hash, w->values[i]);
#ifdef QUADRATIC
    for (size_t k = 0; k < i; k++)
      HK_BENCH_KEEP(w->values[k] == hash);
#endif
  }
  return hash;
}

NOINLINE static void snapshot(world *w) {
  memcpy(w->to, w->from, w->copied);
  HK_BENCH_KEEP(w->to);
}

static int compare(const void *a, const void *b) {
  return memcmp(a, b, 1);
}

/* Inlined, so only the debug information knows of it. */
static inline __attribute__((always_inline)) void bookkeeping(world *w) {
  w->tick++;
  (void)compare;
#if defined(LOCK)
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
#elif defined(ALLOCATION)
  void *block = malloc(100);
  HK_BENCH_KEEP(block);
  free(block);
#elif defined(SNPRINTF)
  snprintf(w->name, sizeof w->name, "step %u", w->tick); /* the planted line */
#elif defined(PERIODIC)
  if (w->tick % 128 == 0)
    __asm__ __volatile__(".rept 6000\n\tnop\n\t.endr");
#elif defined(GETENV)
  HK_BENCH_KEEP(getenv("PLANTED_VERBOSE"));
#elif defined(SORT)
  qsort(w->name, 16, 1, compare);
#elif defined(SYSTEM_CALL)
  HK_BENCH_KEEP(access("", F_OK));
#endif
}

NOINLINE static void step(world *w) {
  HK_BENCH_KEEP(checksum(w));
  snapshot(w);
  bookkeeping(w);
}

static void steps(void *w, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    step(w);
}

int main(int argc, char **argv) {
  static world w = {.copied = 1000, .length = 8};
#ifdef LARGER_COPY
  w.copied = sizeof w.to;
#endif
  hk_bench *bench = NULL;
  double count = 0;
  int failed = argc != 2 || hk_bench_create(NULL, &bench) ||
               hk_bench_count(bench, steps, hk_bench_empty_loop, &w, 100, &count) ||
               hk_bench_record(bench, "frame", count, HK_BENCH_NO_BUDGET) ||
               hk_bench_write(bench, argv[1]);
  if (failed)
    fprintf(stderr, "%s\n", hk_bench_last_error());
  hk_bench_destroy(bench);
  return failed;
}
