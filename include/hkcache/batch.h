/* Batches: launches that are recorded through hk_launch_config.batch, and submitted together.
 *
 * Submitting gives the results of launching them directly, in order. On CUDA, a sequence of kernels
 * that has been seen before is replayed through graphs, with only the changed launches updated.
 * A batch belongs to one thread at a time. */
#ifndef HKCACHE_BATCH_H
#define HKCACHE_BATCH_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An empty batch for kernels of `target`. It does not keep the target open.
 *
 * A launch whose config names it is checked and recorded, with copies of its arguments and
 * extensions; the config's stream is ignored. Until it is submitted or destroyed, the batch keeps
 * alive the definition, OpenCL's buffers, images, samplers and events, and memory that is given to
 * hk_memory_free. A launch that fails records nothing. */
HK_API hk_status hk_batch_create(hk_target *target, hk_batch **out);
/* Later launches go to `lane`, which is any number. A batch begins in lane 0. Launches in one lane
 * run in order. Between two joins, launches of different lanes may run at the same time, so the
 * caller promises that they are independent. */
HK_API hk_status hk_batch_lane(hk_batch *batch, uint32_t lane);
/* Later launches follow all earlier ones, and go to lane 0. A submit ends with a join. */
HK_API hk_status hk_batch_join(hk_batch *batch);
/* Launches the records on `stream`, which is as in hk_launch_config, and empties the
 * batch. If one fails, those before it have been launched and those after it are dropped; the
 * message gives its number. */
HK_API hk_status hk_batch_submit(hk_batch *batch, void *stream);
/* Drops what was not submitted. Does nothing for NULL. */
HK_API void hk_batch_destroy(hk_batch *batch);

#ifdef __cplusplus
}
#endif

#endif
