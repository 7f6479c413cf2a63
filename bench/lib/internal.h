/* What the files of libhkcache-bench share. */
#ifndef HK_BENCH_INTERNAL_H
#define HK_BENCH_INTERNAL_H

#include <stdint.h>

#include <jansson.h>

#include <hkcache/bench.h>

/* One call of a caller's loop. */
typedef struct hk_bench_call {
  hk_bench_loop_fn *loop;
  void *user;
  size_t iterations;
} hk_bench_call;

typedef struct hk_bench_method {
  const char *name;
  /* The instructions of the call, plus a constant of the method's own. */
  hk_bench_status (*count)(const hk_bench_call *call, uint64_t *out);
  /* The least of this many counts is taken. */
  int repeats;
} hk_bench_method;

extern const hk_bench_method hk_bench_perf, hk_bench_trap, hk_bench_ptrace, hk_bench_callgrind;

struct hk_bench {
  const hk_bench_method *method;
  json_t *context;
  json_t *results; /* by name, in the order of recording */
};

/* `name` as for hk_bench_create. The method has counted a trial loop. */
hk_bench_status hk_bench_method_choose(const char *name, const hk_bench_method **out);

#define HK_BENCH_MESSAGE_BYTES 1024

void hk_bench_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Sets this thread's message and gives `status`. */
#define HK_BENCH_FAIL(status, ...) (hk_bench_error_set(__VA_ARGS__), (status))

#endif
