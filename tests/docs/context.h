/* The names that fragments of code in the manual may use without declaring them. A fragment's own
 * declaration hides one of these. Nothing here is ever linked. */
#ifndef HK_TESTS_DOCS_CONTEXT_H
#define HK_TESTS_DOCS_CONTEXT_H

#include <stdbool.h>
#include <stdio.h>

#include <hkcache/ffi.h>
#include <hkcache/memory.h>

#ifdef FRAGMENT_USES_CUDA
#include <cuda.h>
#endif

#ifdef FRAGMENT_USES_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
extern cl_kernel raw_kernel;
#endif

extern hk_cache *cache;
extern hk_target *target;
extern const hk_options *options, *tile_64;
extern hk_def *def;
extern hk_tree *tree;
extern hk_cursor *cursor;
extern hk_source source;
extern hk_launch_config config;
extern hk_define_fn define;

extern struct _cl_context *context;
extern struct _cl_device_id *device;
extern struct _cl_command_queue *queue;
extern struct _cl_event *ready;

extern const char saxpy_text[], kernel_text[], text[], bytes[];
extern void *stream, *user, *args[];
extern float alpha, a[], *x, *y;
extern uint32_t n;
extern int steps, state, record;
extern size_t size;

typedef struct expression {
  int schedule;
} expression;

bool is_supported(const expression *e);
const char *print_kernel(const expression *e, hk_target *on);
hk_def *gemm_def(void);
void run_fallback(void);
void step(void *on);

#ifndef FRAGMENT_DEFINES_SAXPY
HK_KERNEL(saxpy, saxpy_text, (int32_t, n), (float, a), (const float *, x), (float *, y));
#endif

#endif
