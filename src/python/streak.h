/* A streak is a run of launches of one CUDA kernel, with the same sizes and on the same stream. The
 * driver gives a graph of one node new arguments, and launches it, in half the time of a launch. So
 * a long streak goes through a batch, which is submitted at once after each launch.
 *
 * Other launches are direct, because the device is slow to go from one graph to another, and new
 * sizes cost a graph most of what it saves. The GIL guards the state. */
#ifndef HK_PYTHON_STREAK_H
#define HK_PYTHON_STREAK_H

#include "kernel.h"

/* Launches on a CUDA target. It drops the GIL, as a launch blocks if the device's queue is full. */
bool hkpy_streak_launch(hkpy_kernel *kernel, hkpy_target *target, hk_kernel *handle,
                        const hk_launch_config *config, void *const *values);

#endif
