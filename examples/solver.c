/* Solves a small heat problem by Jacobi iteration, with direct launches and then with a batch.
 * Usage: solver [TARGET [PLATES]]
 * TARGET is auto, host, cuda, opencl:0 and so on. Several plates are solved side by side, each in a
 * lane of its own. On CUDA, try HKCACHE_OVERLAP=1 too. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <hkcache/batch.h>
#include <hkcache/memory.h>

#define PORTABLE                                                                                   \
  "#if defined(HK_CUDA)\n"                                                                         \
  "#define KERNEL __global__\n"                                                                    \
  "#define GLOBAL\n"                                                                               \
  "#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < (n))\n"               \
  "#elif defined(HK_OPENCL)\n"                                                                     \
  "#define KERNEL __kernel\n"                                                                      \
  "#define GLOBAL __global\n"                                                                      \
  "#define EACH(i, n) int i = get_global_id(0); if (i < (n))\n"                                    \
  "#else\n"                                                                                        \
  "#define KERNEL\n"                                                                               \
  "#define GLOBAL\n"                                                                               \
  "#define EACH(i, n) for (int i = 0; i < (n); i++)\n"                                             \
  "#endif\n"

/* 4 u - (its four neighbours) = heat, on an n x n plate whose edges are held at 0. */
#define BALANCE                                                                                    \
  "(heat + (i % n > 0 ? u[i - 1] : 0) + (i % n < n - 1 ? u[i + 1] : 0) +"                          \
  " (i >= n ? u[i - n] : 0) + (i < n * n - n ? u[i + n] : 0))"

HK_KERNEL(relax,
          PORTABLE "KERNEL void relax(int n, float heat, GLOBAL const float *u, GLOBAL float *v) {"
                   "  EACH(i, n * n) v[i] = 0.25f * " BALANCE ";"
                   "}",
          (int, n), (float, heat), (const float *, u), (float *, v));
HK_KERNEL(defect,
          PORTABLE "KERNEL void defect(int n, float heat, GLOBAL const float *u, GLOBAL float *r) {"
                   "  EACH(i, n * n) r[i] = " BALANCE " - 4 * u[i];"
                   "}",
          (int, n), (float, heat), (const float *, u), (float *, r));

enum { N = 64, POINTS = N * N, SWEEPS = 100, STEPS = 60, MOST_PLATES = 16 };

typedef struct problem {
  hk_target *target;
  int plates;
  void *u[MOST_PLATES], *v[MOST_PLATES];
} problem;

static void check(hk_status status) {
  if (status) {
    fprintf(stderr, "%s: %s\n", hk_status_name(status), hk_last_error());
    exit(1);
  }
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* With a NULL batch, the same code launches directly. */
static void sweep(hk_target *target, hk_batch *batch, float heat, void *u, void *v) {
  const hk_launch_config config = {.grid = {POINTS}, .batch = batch};
  for (int i = 0; i < SWEEPS; i += 2) {
    check(relax_launch(relax_lookup(target, NULL), &config, N, heat, u, v));
    check(relax_launch(relax_lookup(target, NULL), &config, N, heat, v, u));
  }
  check(defect_launch(defect_lookup(target, NULL), &config, N, heat, u, v));
}

/* Sweeps every plate, and returns the norm of all their residuals. */
static double step(const problem *p, hk_batch *batch) {
  for (int plate = 0; plate < p->plates; plate++) {
    if (batch)
      check(hk_batch_lane(batch, (uint32_t)plate));
    sweep(p->target, batch, 1.0f + (float)plate, p->u[plate], p->v[plate]);
  }
  if (batch)
    check(hk_batch_submit(batch, NULL));

  static float defects[POINTS];
  double sum = 0;
  for (int plate = 0; plate < p->plates; plate++) {
    check(hk_memory_read(p->target, defects, p->v[plate], sizeof defects));
    for (int i = 0; i < POINTS; i++)
      sum += (double)defects[i] * defects[i];
  }
  return sqrt(sum);
}

/* Returns the seconds that it took. */
static double solve(const problem *p, hk_batch *batch, int steps, double *out_residuals) {
  static const float cold[POINTS];
  for (int plate = 0; plate < p->plates; plate++)
    check(hk_memory_write(p->target, p->u[plate], cold, sizeof cold));
  double start = seconds();
  for (int i = 0; i < steps; i++)
    out_residuals[i] = step(p, batch);
  return seconds() - start;
}

int main(int argc, char **argv) {
  char *rest = "";
  long plates = argc > 2 ? strtol(argv[2], &rest, 10) : 1;
  if (*rest || plates < 1 || plates > MOST_PLATES) {
    fprintf(stderr, "The number of plates must be from 1 to %d.\n", MOST_PLATES);
    return 2;
  }
  problem p = {.plates = (int)plates};
  hk_batch *batch;
  check(hk_target_open(NULL, argc > 1 ? argv[1] : "auto", &p.target));
  check(hk_batch_create(p.target, &batch));
  for (int plate = 0; plate < p.plates; plate++) {
    check(hk_memory_alloc(p.target, POINTS * sizeof(float), &p.u[plate]));
    check(hk_memory_alloc(p.target, POINTS * sizeof(float), &p.v[plate]));
  }

  double direct[STEPS], batched[STEPS];
  solve(&p, NULL, 1, direct); /* compiles, and wakes the device */
  double direct_time = solve(&p, NULL, STEPS, direct);
  double batched_time = solve(&p, batch, STEPS, batched);
  bool same = true;
  for (int i = 0; i < STEPS; i++)
    same &= direct[i] == batched[i];

  printf("target     %s\n", hk_target_name(p.target));
  printf("direct     %.2f ms, residual %.9g after %d sweeps\n", direct_time * 1e3,
         direct[STEPS - 1], STEPS * SWEEPS);
  printf("batched    %.2f ms, residual %.9g; %d of %d steps were graphs\n", batched_time * 1e3,
         batched[STEPS - 1], (int)hk_cache_stat(NULL, HK_STAT_GRAPH_REPLAYS), STEPS);
  bool converges = direct[STEPS - 1] < direct[0] / 100;
  printf("residuals  %s, and %s\n", same ? "the same at every step" : "DIFFERENT",
         converges ? "falling" : "NOT FALLING");

  hk_batch_destroy(batch);
  for (int plate = 0; plate < p.plates; plate++) {
    hk_memory_free(p.target, p.u[plate]);
    hk_memory_free(p.target, p.v[plate]);
  }
  hk_target_close(p.target);
  return same && converges ? 0 : 1;
}
