#include "backends/host/environment.h"

#include "backends/common/toolchain_info.h"

/* The recipe's variables come first, and the toolchain's overlap with them. The order of the
 * recipe's is part of the key. */
static const char *const names[HK_HOST_VARIABLES] = {
    /* The recipe's. */
    "SOURCE_DATE_EPOCH", "LD_RUN_PATH", "LDEMULATION", "GNUTARGET", "NIX_CFLAGS_COMPILE",
    "NIX_LDFLAGS", "NIX_HARDENING_ENABLE", "CCC_OVERRIDE_OPTIONS",
    /* The toolchain's: first those that hold lists of directories. */
    "PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LIBRARY_PATH", "LD_LIBRARY_PATH", "GCC_ROOT",
    "BINUTILS_ROOT", "CLANG_NO_DEFAULT_CONFIG",
    /* The include directories. */
    "CPATH", "C_INCLUDE_PATH"};

enum {
  NIX_COMPILER_FLAGS = 4,
  NIX_LINKER_FLAGS,
  CLANG_EDITS = 7,
  FIRST_OF_TOOLCHAIN,
  FIRST_AFTER_LISTS = 13,
  BRACKET_PATH = 16,
  SYSTEM_PATH
};

void hk_host_environment_read(hk_host_environment *out) {
  hk_variables_find(names, HK_HOST_VARIABLES, out->variables);
}

static void add_range(const hk_host_environment *environment, size_t first, size_t end,
                      hk_strings *out) {
  for (size_t i = first; i < end; i++)
    if (environment->variables[i])
      hk_strings_add(out, environment->variables[i]);
}

hk_status hk_host_environment_add_recipe(const hk_host_environment *environment,
                                         hk_inputs *inputs) {
  add_range(environment, 0, FIRST_OF_TOOLCHAIN, &inputs->recipe);
  const char *edits = hk_variable_value(environment->variables[CLANG_EDITS]);
  if (edits && *edits)
    return hk_inputs_give_up(inputs, "CCC_OVERRIDE_OPTIONS may change any of clang's flags; unset "
                                     "it, and pass the flags as options");
  return HK_OK;
}

bool hk_host_environment_add_toolchain(const hk_host_environment *environment, hk_strings *out) {
  add_range(environment, FIRST_OF_TOOLCHAIN, BRACKET_PATH, out);
  add_range(environment, NIX_COMPILER_FLAGS, NIX_LINKER_FLAGS + 1, out);
  bool is_relative = false;
  for (size_t i = FIRST_OF_TOOLCHAIN; i < FIRST_AFTER_LISTS; i++)
    is_relative |= !hk_directories_are_absolute(hk_variable_value(environment->variables[i]));
  return is_relative;
}

void hk_host_environment_add_includes(const hk_host_environment *environment,
                                      hk_strings *out_bracket, hk_strings *out_system) {
  hk_directories_split(hk_variable_value(environment->variables[BRACKET_PATH]), out_bracket);
  hk_directories_split(hk_variable_value(environment->variables[SYSTEM_PATH]), out_system);
}
