/* A batch records launches and submits them together. To record a launch, set the `batch` member of
 * its hk_launch_config.
 *
 * Submitting gives the same results as launching the kernels directly, in order. On CUDA, a
 * sequence of kernels that has been seen before is replayed through graphs, and only the launches
 * that changed are updated. Only one thread at a time may use a batch. */
#ifndef HKCACHE_BATCH_H
#define HKCACHE_BATCH_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Creates an empty batch for kernels of `target`. The batch does not keep the target open.
 *
 * A launch whose config names the batch is checked, and is recorded with copies of its arguments
 * and extensions. The config's stream is ignored. A launch that fails records nothing.
 *
 * Until it is submitted or destroyed, the batch keeps alive the definitions that it has recorded,
 * their OpenCL buffers, images, samplers and events, and any memory that is given to
 * hk_memory_free. */
HK_API hk_status hk_batch_create(hk_target *target, hk_batch **out);
/* Puts the launches that follow into `lane`, which may be any number. A batch begins in lane 0. The
 * launches of one lane run in order. Between two joins, launches of different lanes may run at the
 * same time, so they must not depend on each other. */
HK_API hk_status hk_batch_lane(hk_batch *batch, uint32_t lane);
/* Makes the launches that follow wait for all earlier ones, in every lane, and returns to lane 0. A
 * submit always ends with a join. */
HK_API hk_status hk_batch_join(hk_batch *batch);
/* Launches what was recorded on `stream`, and empties the batch. `stream` is a CUstream, a
 * cl_command_queue, or NULL for the target's default. If a launch fails, those before it have been
 * launched and those after it are dropped. The message gives the number of the one that failed. */
HK_API hk_status hk_batch_submit(hk_batch *batch, void *stream);
/* Frees a batch, and drops the launches that were not submitted. Does nothing for NULL. */
HK_API void hk_batch_destroy(hk_batch *batch);

#ifdef __cplusplus
}
#endif

#endif
