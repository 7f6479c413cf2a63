/* What a host compile depends on: the flags, the environment, the toolchain, and the include
 * directories. */
#include <stdlib.h>

#include "backends/common/toolchain_info.h"
#include "backends/host/host.h"
#include "backends/host/toolchain.h"
#include "base/error.h"
#include "base/strings.h"

static hk_status find_toolchain_info(const hk_settings *settings, const hk_request *request,
                                     const hk_host_flags *flags, hk_toolchain_cache *toolchains,
                                     hk_inputs *inputs, hk_strings *out_info) {
  hk_status status = hk_toolchain_ask(settings, flags, NULL, toolchains, out_info);
  const char *wrapper = status ? NULL : hk_host_info(out_info, HK_INFO_WRAPPER);
  if (wrapper)
    status =
        hk_wrapper_list_inputs(settings, request, flags, wrapper, toolchains, inputs, out_info);
  /* Only a whole build shows what a wrapper of the assembler or the linker does with a variable. */
  if (!status && hk_host_info(out_info, HK_INFO_WRAPPED_PASS)) {
    hk_digest digest;
    status = hk_wrapper_digest_environment(&digest);
    hk_strings_take(&inputs->toolchain, hk_format("environment %s", hk_digest_hex(&digest).hex));
  }
  return status;
}

static void add_notes(const hk_strings *info_lines, hk_inputs *inputs) {
  for (size_t i = 0; i < info_lines->count; i++)
    if (info_lines->items[i][0] == HK_INFO_OWN_FILES ||
        info_lines->items[i][0] == HK_INFO_GCC_DUMPS)
      hk_strings_share(&inputs->notes, info_lines->items[i], info_lines->pool);
}

/* A toolchain that cannot be probed may still compile, so that only makes the compile untracked.
 * But if the probe was killed or ran out of time or memory, the lookup fails instead of running the
 * compiler again. */
static hk_status ask(const hk_settings *settings, const hk_request *request,
                     const hk_host_flags *flags, hk_toolchain_cache *toolchains, hk_inputs *inputs,
                     hk_strings *out_info) {
  hk_failure *before = hk_failure_capture();
  hk_status status = find_toolchain_info(settings, request, flags, toolchains, inputs, out_info);
  if (status && status != HK_ERROR_DRIVER && status != HK_ERROR_LIMIT &&
      status != HK_ERROR_NO_MEMORY) {
    hk_strings_free(out_info);
    /* An empty toolchain would stand for a machine that has no compiler. */
    if (status != HK_ERROR_UNAVAILABLE)
      hk_strings_add(&inputs->toolchain, "unknown");
    status = hk_inputs_give_up(inputs, "%s", hk_last_error());
  }
  hk_failure_settle(before, status);
  return status;
}

hk_status hk_host_list_inputs(hk_device *device, const hk_request *request,
                              hk_toolchain_cache *toolchains, hk_inputs *out) {
  const hk_settings settings = hk_host_settings(device, request);
  hk_host_flags flags = {0};
  hk_strings info_lines = {0};
  hk_strings_add(&out->recipe, device->architecture);
  /* Where that compiler is missing, a bundle must not serve the code of another. */
  if (request->compiler)
    hk_strings_take(&out->recipe, hk_format("compiler=%s", hk_base_name(request->compiler)));
  for (size_t i = 0; i < request->header_count; i++)
    hk_strings_add(&out->builtin, request->headers[i].name);
  hk_host_environment_read(&flags.environment);
  hk_status status = hk_host_flags_read(request, out, &flags);
  if (!status)
    status = hk_host_environment_add_recipe(&flags.environment, out);
  if (!status)
    status = hk_host_libraries_find(&flags, out);
  if (!status)
    status = ask(&settings, request, &flags, toolchains, out, &info_lines);
  if (!status)
    status = hk_host_places_add(request, &info_lines, &flags, out);
  add_notes(&info_lines, out);
  hk_info_select(&info_lines, HK_INFO_IDENTITY, &out->toolchain);
  hk_strings_free(&info_lines);
  hk_host_flags_free(&flags);
  return status ? status : hk_inputs_status(out);
}
