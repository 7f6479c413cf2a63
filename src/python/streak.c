#include "streak.h"

#include <hkcache/batch.h>

/* Building the graph takes as long as a few launches. */
enum { SHORTEST_STREAK = 16 };

static struct {
  const hk_kernel *handle; /* it is only compared, and may have been freed */
  hk_launch_config config;
  unsigned length;
} streak;

static struct {
  hk_target *target;
  hk_batch *batch;
  bool is_busy;
} through;

static bool goes_on(const hk_kernel *handle, const hk_launch_config *config) {
  if (handle == streak.handle && memcmp(config, &streak.config, sizeof *config) == 0)
    return streak.length == SHORTEST_STREAK || ++streak.length == SHORTEST_STREAK;
  streak.handle = handle;
  streak.config = *config;
  streak.length = 1;
  return false;
}

/* A debugging run wants plain launches. */
static HKPY_COLD bool change_target(hk_target *target) {
  const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
  hk_batch_destroy(through.batch);
  through.batch = NULL;
  through.target = target;
  return (!blocking || *blocking != '1') && hk_batch_create(target, &through.batch) == HK_OK;
}

static inline hk_batch *take_batch(hk_target *target) {
  if (through.is_busy || (through.target != target && !change_target(target)))
    return NULL;
  through.is_busy = through.batch != NULL;
  return through.batch;
}

/* A failure that names the batch has launched nothing. The caller knows of no batch, so a direct
 * launch reports the cause once more. */
static hk_status launch_through(hk_batch *batch, hk_kernel *handle, const hk_launch_config *config,
                                void *const *values) {
  static const char prefix[] = "launch 1 of 1 in the batch";
  hk_launch_config recording = *config;
  recording.batch = batch;
  recording.stream = NULL;
  hk_status status = hk_launch(handle, &recording, values);
  if (!status)
    status = hk_batch_submit(batch, config->stream);
  if (HKPY_UNLIKELY(status) && strncmp(hk_last_error(), prefix, strlen(prefix)) == 0)
    return hk_launch(handle, config, values);
  return status;
}

bool hkpy_streak_launch(hkpy_kernel *kernel, hkpy_target *target, hk_kernel *handle,
                        const hk_launch_config *config, void *const *values) {
  bool is_plain = !config->flags && !config->extension;
  hk_batch *batch = goes_on(handle, config) && is_plain ? take_batch(target->target) : NULL;
  PyThreadState *thread = PyEval_SaveThread();
  hk_status status =
      batch ? launch_through(batch, handle, config, values) : hk_launch(handle, config, values);
  PyEval_RestoreThread(thread);
  if (batch)
    through.is_busy = false;
  if (HKPY_UNLIKELY(status))
    return hkpy_target_raise(target, status);
  if (config->stream && !kernel->is_captured && hkpy_stream_is_capturing(config->stream))
    hkpy_kernel_keep_for_graph(kernel);
  return true;
}
