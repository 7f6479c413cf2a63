/* Targets on your own CUDA contexts, and the launch features that only CUDA has. This header needs
 * none of the CUDA headers. */
#ifndef HKCACHE_CUDA_H
#define HKCACHE_CUDA_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUctx_st; /* what a CUcontext points at */

/* The kind of code to which a CUDA target compiles. */
typedef enum hk_cuda_form {
  HK_CUDA_FORM_CUBIN = 0, /* machine code for the device */
  HK_CUDA_FORM_PTX = 1    /* PTX, which the driver compiles when it loads it */
} hk_cuda_form;

/* Opens a target on your own CUcontext, as hk_target_open does on a primary context. Launches on
 * the target may use any stream of that context. Close the target before you destroy the
 * context. */
HK_API hk_status hk_target_adopt_cuda(hk_cache *cache, struct CUctx_st *context, hk_cuda_form form,
                                      hk_target **out);

/* ---- Launch flags and extensions ---- */

/* These go into the `flags` of an hk_launch_config. */
#define HK_LAUNCH_COOPERATIVE 1u  /* all blocks run at once, and may wait for each other */
#define HK_LAUNCH_PROGRAMMATIC 2u /* may start before the stream's previous kernel has ended */

/* An extension for an hk_launch_config, which launches the blocks in clusters. */
typedef struct hk_cuda_cluster {
  uint32_t type, size; /* HK_EXTENSION_CUDA_CLUSTER, sizeof(hk_cuda_cluster) */
  const void *next;
  uint32_t blocks[3]; /* a cluster's size in blocks, which must divide the grid; 0 means 1 */
} hk_cuda_cluster;

struct CUlaunchAttribute_st;

/* An extension for an hk_launch_config, which passes `count` of your own CUlaunchAttribute values
 * to the driver. */
typedef struct hk_cuda_attributes {
  uint32_t type, size; /* HK_EXTENSION_CUDA_ATTRIBUTES, sizeof(hk_cuda_attributes) */
  const void *next;
  const struct CUlaunchAttribute_st *attributes; /* given to the driver as they are */
  size_t count;
} hk_cuda_attributes;

#ifdef __cplusplus
}
#endif

#endif
