/* Steps of kernels on CUDA, which batch.c times and batch_by_hand.c launches by hand. */
#ifndef HK_BENCH_BATCH_H
#define HK_BENCH_BATCH_H

#include "device.h"

#define STEPS_LONGEST 1000
#define STEPS_MOST_STREAMS 16
#define STEPS_LANES 16
#define STEPS_WIDE_THREADS 256
#define STEPS_MORE_BLOCKS 128 /* that a random grid may have */

/* Two kernels with the parameters (y, a, n, m). In `advance`, one thread sets *y to *y * m + a + n
 * * (the number of blocks). In `spread`, every thread waits for n nanoseconds, and sets its own
 * element to y[i] * m + a + (the number of blocks). */
extern const char steps_text[];

/* What differs between one step and the next: all but the last in every kernel. STEPS_GRIDS goes
 * round four sizes. */
typedef enum steps_change {
  STEPS_NOTHING,
  STEPS_ARGUMENTS,
  STEPS_GRIDS,
  STEPS_RANDOM_GRIDS,
  STEPS_LENGTH
} steps_change;

/* What the batch is told. The other two sides always make plain launches. */
typedef enum steps_way {
  STEPS_PLAIN,
  STEPS_OVERLAP,
  STEPS_PROGRAMMATIC,
  STEPS_IN_LANES, /* kernels take turns among STEPS_LANES arrays */
  STEPS_CLUSTER   /* the middle launch has one */
} steps_way;

typedef struct steps_row {
  steps_change change;
  uint32_t length; /* with STEPS_LENGTH, the mean; steps have up to half of it more or less */
  uint32_t block_kernels; /* that are timed in one piece */
  bool waits;             /* after each step */
  uint32_t blocks;        /* of `spread`; 0 for `advance` */
  uint32_t kernel_ns, streams;
  steps_way way;
} steps_row;

/* One side's progress through a run. Each stream has a step of its own, on arrays of its own. */
typedef struct steps {
  const steps_row *row;
  uint32_t step, n, m;
  uint32_t *y;
  void *const *streams;
} steps;

static inline uint32_t steps_random(uint32_t number, uint32_t limit) {
  uint32_t mixed = (number + 1) * 0x9e3779b9U;
  return ((mixed ^ mixed >> 15) * 0x85ebca6bU >> 13) % limit;
}

static inline uint32_t steps_length(const steps *s) {
  uint32_t length = s->row->length;
  return s->row->change == STEPS_LENGTH ? length / 2 + steps_random(s->step, length + 1) : length;
}

static inline uint32_t steps_a(const steps *s, uint32_t kernel) {
  bool is_new = s->row->change != STEPS_NOTHING && s->row->change != STEPS_LENGTH;
  return is_new ? s->step * STEPS_LONGEST + kernel : kernel;
}

static inline uint32_t steps_grid(const steps *s, uint32_t kernel) {
  uint32_t least = s->row->blocks ? s->row->blocks : 1;
  if (s->row->change == STEPS_RANDOM_GRIDS)
    return least + steps_random(steps_a(s, kernel), STEPS_MORE_BLOCKS);
  return s->row->change == STEPS_GRIDS ? least + (s->step + kernel) % 4 : least;
}

static inline uint32_t steps_threads(const steps_row *row) {
  return row->blocks ? STEPS_WIDE_THREADS : SUITE_THREADS;
}

static inline uint32_t steps_arrays(const steps_row *row) {
  return row->way == STEPS_IN_LANES ? STEPS_LANES : 1;
}

/* The elements of one array. */
static inline size_t steps_elements(const steps_row *row) {
  return row->blocks ? (size_t)(row->blocks + STEPS_MORE_BLOCKS) * STEPS_WIDE_THREADS : 1;
}

static inline uint32_t *steps_y(const steps *s, uint32_t stream, uint32_t kernel) {
  uint32_t arrays = steps_arrays(s->row);
  return s->y + (size_t)(stream * arrays + (kernel & (arrays - 1))) * steps_elements(s->row);
}

/* A graph by hand is made for one stream and one length. */
static inline bool steps_have_graph(const steps_row *row) {
  return row->streams == 1 && row->change != STEPS_LENGTH && !row->kernel_ns;
}

/* These need the CUDA device from suite_device_get_bare, with its context current. The first fills
 * `out_streams`, which `s` names. Close after a failed open too. */
bool steps_by_hand_open(steps *s, void **out_streams);
void steps_by_hand_close(void);
/* Each queues one step: with cuLaunchKernel, and by updating and launching the open graph. */
bool steps_launch_each(steps *s, uint32_t stream);
bool steps_launch_graph(steps *s);

/* From cuda.c: one more source, built without hkcache once for each open device. */
bool suite_cuda_extra_kernel(const char *text, const char *name, void **out);

#endif
