#include "backends/common/inputs.h"

#include <stdlib.h>

#include "base/containers.h"
#include "base/error.h"

hk_status hk_inputs_add_place(hk_inputs *inputs, const char *path, unsigned kind) {
  if (!hk_array_grow(inputs->places, inputs->place_count))
    return hk_fail_memory();
  hk_strings *paths = &inputs->place_paths;
  hk_strings_share(paths, path, paths->pool);
  if (paths->failed)
    return hk_fail_memory();
  inputs->places[inputs->place_count++] = (hk_place){paths->items[paths->count - 1], kind};
  return HK_OK;
}

hk_status hk_untracked_set(char **reason, const char *format, ...) {
  if (*reason)
    return HK_OK;
  hk_text text = {0};
  va_list arguments;
  va_start(arguments, format);
  hk_text_vprintf(&text, format, arguments);
  va_end(arguments);
  return (*reason = text.data) ? HK_OK : hk_fail_memory();
}

hk_status hk_inputs_status(const hk_inputs *inputs) {
  bool failed = inputs->recipe.failed || inputs->toolchain.failed || inputs->builtin.failed ||
                inputs->forced.failed || inputs->other_files.failed || inputs->notes.failed;
  return failed ? hk_fail_memory() : HK_OK;
}

void hk_inputs_free(hk_inputs *inputs) {
  hk_strings_free(&inputs->place_paths);
  free(inputs->places);
  free(inputs->untracked);
  hk_strings_free(&inputs->recipe);
  hk_strings_free(&inputs->toolchain);
  hk_strings_free(&inputs->builtin);
  hk_strings_free(&inputs->forced);
  hk_strings_free(&inputs->other_files);
  hk_strings_free(&inputs->notes);
  *inputs = (hk_inputs){0};
}
