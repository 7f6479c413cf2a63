#include "backends/cuda/flags.h"

#include <stdlib.h>

#include "backends/cuda/device.h"
#include "backends/cuda/hidden_paths.h"
#include "backends/cuda/pch.h"
#include "base/strings.h"

#define WHITE_SPACE " \t\n\v\f\r"

static void append_trimmed(hk_text *text, const char *argument) {
  argument += strspn(argument, WHITE_SPACE);
  size_t length = strlen(argument);
  while (length && strchr(WHITE_SPACE, argument[length - 1]))
    length--;
  hk_text_append(text, argument, length);
}

/* The new flags follow the caller's last -I. At the very end, an option that lacks its value would
 * take one of them. */
static void add_system_places(const hk_inputs *inputs, hk_strings *flags) {
  size_t at = flags->count;
  while (at && !hk_word_matches(flags->items[at - 1], "-I* --include-path=*"))
    at--;
  for (size_t i = 0; i < inputs->place_count; i++) {
    if (!(inputs->places[i].kind & HK_PLACE_SYSTEM))
      continue;
    hk_strings_take(flags, hk_format("-I=%s", inputs->places[i].path));
    if (flags->failed)
      return;
    char *added = flags->items[flags->count - 1];
    memmove(&flags->items[at + 1], &flags->items[at], (flags->count - 1 - at) * sizeof added);
    flags->items[at++] = added;
  }
}

/* If the flag is about precompiled headers, returns how many arguments it takes up. */
static size_t read_pch_flag(const char *flag, bool *wants_pch) {
  if (*flag != '-')
    return 0;
  flag += 1 + (flag[1] == '-');
  *wants_pch |= hk_word_matches(flag, "pch create-pch create-pch=* use-pch use-pch=*");
  if (hk_word_matches(flag, "create-pch use-pch pch-dir pch-verbose pch-messages "
                            "instantiate-templates-in-pch"))
    return 2;
  return hk_word_matches(flag, "pch create-pch=* use-pch=* pch-dir=* pch-verbose=* pch-messages=* "
                               "instantiate-templates-in-pch=*");
}

hk_status hk_cuda_flags_normalise(const hk_request *request, hk_strings *storage, hk_request *out) {
  hk_text flag = {0};
  bool wants_pch = false;
  for (size_t i = 0; i < request->flag_count; i++) {
    hk_text_truncate(&flag, 0);
    append_trimmed(&flag, request->flags[i]);
    size_t pch_arguments = read_pch_flag(hk_text_string(&flag), &wants_pch);
    if (pch_arguments) {
      i += pch_arguments - 1;
      continue;
    }
    if (i + 1 < request->flag_count &&
        hk_word_matches(hk_text_string(&flag),
                        "-I --include-path -include --pre-include -Xptxas --ptxas-options")) {
      hk_text_puts(&flag, "=");
      append_trimmed(&flag, request->flags[++i]);
    }
    const char *text = hk_text_string(&flag);
    if (request->hides_paths && !hk_word_matches(text, "-I* --include-path=*"))
      hk_cuda_paths_hide(flag.data, flag.size);
    if (hk_starts_with(text, "-I "))
      hk_strings_take(storage, hk_format("-I=%s", text + 2 + strspn(text + 2, " ")));
    else
      hk_strings_add(storage, text);
  }
  if (request->inputs && wants_pch)
    hk_strings_add(storage, HK_CUDA_PCH_FLAG);
  if (request->inputs)
    add_system_places(request->inputs, storage);
  bool failed = flag.failed || storage->failed;
  hk_text_free(&flag);
  *out = *request;
  out->flags = hk_strings_view(storage);
  out->flag_count = storage->count;
  return failed ? hk_fail_memory() : HK_OK;
}

bool hk_cuda_is_relocatable(const hk_request *request) {
  bool found = false;
  const char *value;
  for (size_t i = 0; i < request->flag_count; i++) {
    if (hk_cuda_flag_is(request, i, "--relocatable-device-code", &value) ||
        hk_cuda_flag_is(request, i, "-rdc", &value))
      found = strcmp(value, "true") == 0;
    else if (hk_word_matches(request->flags[i], "-dc --device-c -dw --device-w"))
      found = hk_ends_with(request->flags[i], "c");
  }
  return found;
}

bool hk_cuda_makes_ptx(const hk_cuda_device *device, const hk_request *request) {
  const char *architecture = hk_cuda_architecture_flag(request);
  return device->wants_ptx || (architecture && !hk_starts_with(architecture, "sm_"));
}

int hk_cuda_capability_for(const hk_cuda_device *device, const hk_request *request) {
  const char *named = hk_cuda_architecture_flag(request);
  const char *number = named ? strchr(named, '_') : NULL;
  return number ? (int)strtol(number + 1, NULL, 10) : device->capability;
}

/* The driver links PTX by itself. */
bool hk_cuda_needs_linker(const hk_cuda_device *device, const hk_request *request) {
  if (request->link_count || request->format != HK_FORMAT_SOURCE)
    return request->link_count != 0;
  return hk_cuda_wants_lto(request) ||
         (hk_cuda_is_relocatable(request) && !hk_cuda_makes_ptx(device, request));
}

hk_cuda_choice *hk_cuda_choice_for(const hk_cuda_device *device, const hk_request *request) {
  int capability = hk_cuda_capability_for(device, request);
  return device->choices[hk_cuda_release_for(device->driver_version, capability)];
}
