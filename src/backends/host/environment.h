/* The variables that bear on a host compile. One walk of the environment finds them all. */
#ifndef HK_BACKENDS_HOST_ENVIRONMENT_H
#define HK_BACKENDS_HOST_ENVIRONMENT_H

#include "backends/common/inputs.h"

enum { HK_HOST_VARIABLES = 18 };

/* It is good until the environment changes. */
typedef struct hk_host_environment {
  const char *variables[HK_HOST_VARIABLES];
} hk_host_environment;

void hk_host_environment_read(hk_host_environment *out);

/* Adds the variables that change the code to the recipe. */
hk_status hk_host_environment_add_recipe(const hk_host_environment *environment, hk_inputs *inputs);
/* Appends those that choose the toolchain. Returns whether one names a relative directory. */
bool hk_host_environment_add_toolchain(const hk_host_environment *environment, hk_strings *out);
/* Appends the directories of CPATH and of C_INCLUDE_PATH. The key holds the files that are found
 * through them, and not these variables. */
void hk_host_environment_add_includes(const hk_host_environment *environment,
                                      hk_strings *out_bracket, hk_strings *out_system);

#endif
