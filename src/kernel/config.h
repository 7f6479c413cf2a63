/* The checks of a launch's config that hold on every backend. */
#ifndef HK_KERNEL_CONFIG_H
#define HK_KERNEL_CONFIG_H

#include <stdbool.h>

#include "backends/backend.h"

static inline bool hk_config_has_extras(const hk_launch_config *config) {
  return (config->flags | (uintptr_t)config->batch | (uintptr_t)config->extension) != 0;
}

/* Whether the sizes are valid, one-dimensional and not empty. */
static inline __attribute__((always_inline)) bool
hk_config_is_line(const hk_launch_config *config) {
  const uint32_t *grid = config->grid, *block = config->block;
  return HK_LIKELY((config->dims | grid[1] | grid[2] | block[1] | block[2]) <= 1) &&
         HK_LIKELY(grid[0]);
}

/* The fast path's tests, for one dimension and for more. They are true only of a config that is
 * valid, is not empty, and has no flags, batch or extensions. Others go to hk_config_check. */
static inline bool hk_config_is_plain_line(const hk_launch_config *config) {
  return HK_LIKELY(!hk_config_has_extras(config)) && hk_config_is_line(config);
}

static inline bool hk_config_is_box(const hk_launch_config *config) {
  const uint32_t *grid = config->grid, *block = config->block;
  if (!grid[0] || !grid[1] || !block[0] || !block[1])
    return false;
  return config->dims == 2 ? (grid[2] | block[2]) <= 1 : config->dims == 3 && grid[2] && block[2];
}

static inline bool hk_config_is_plain_box(const hk_launch_config *config) {
  return !hk_config_has_extras(config) && hk_config_is_box(config);
}

/* Checks a config for that backend, and fills `out`, which must arrive zeroed. */
hk_status hk_config_check(const hk_launch_config *config, const hk_backend *backend,
                          hk_extras *out);

/* Clears the output event of a launch that fails before it reaches its backend. */
void hk_extras_fail(const hk_extras *extras);

#endif
