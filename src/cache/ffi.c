/* The functions of <hkcache/ffi.h>. Each calls its twin, and returns the failure as an object
 * instead of leaving it in thread-local storage. */
#include <hkcache/ffi.h>
#include <hkcache/memory.h>

#include "base/error.h"

const char *hk_error_message(const hk_error *error) {
  return hk_failure_message((const hk_failure *)error);
}

int hk_error_driver_code(const hk_error *error) {
  return hk_failure_driver_code((const hk_failure *)error);
}

void hk_error_free(hk_error *error) {
  hk_failure_release((hk_failure *)error);
}

static hk_status report(hk_status status, hk_error **out_error) {
  if (out_error)
    *out_error = status ? (hk_error *)hk_failure_capture() : NULL;
  return status;
}

hk_status hk_ffi_kernel_cast(hk_kernel *kernel, const hk_param *params, size_t count,
                             hk_error **out_error) {
  return report(hk_kernel_cast(kernel, params, count) ? HK_OK : hk_last_status(), out_error);
}

hk_status hk_ffi_cursor_finish(hk_cursor *cursor, hk_define_fn *define, void *user, hk_def **out,
                               hk_error **out_error) {
  if (!out)
    return report(hk_fail(HK_ERROR_INVALID, "hk_ffi_cursor_finish: `out` is NULL"), out_error);
  return report((*out = hk_cursor_finish(cursor, define, user)) ? HK_OK : hk_last_status(),
                out_error);
}

/* TWIN(name, (parameters), (arguments)) defines hk_ffi_name, which calls hk_name. */
#define UNWRAP(...) __VA_ARGS__
#define TWIN(name, parameters, arguments)                                                          \
  hk_status hk_ffi_##name(UNWRAP parameters, hk_error **out_error) {                               \
    return report(hk_##name arguments, out_error);                                                 \
  }

/* clang-format off */
TWIN(cache_create, (const char *const *settings, hk_cache **out), (settings, out))
TWIN(cache_refresh, (hk_cache *cache), (cache))
TWIN(blob_get, (hk_cache *cache, const hk_blob_request *request, void **out_bytes, size_t *out_size),
     (cache, request, out_bytes, out_size))
TWIN(target_open, (hk_cache *cache, const char *spec, hk_target **out), (cache, spec, out))
TWIN(options_intern, (const char *const *flags, size_t count, const hk_options **out),
     (flags, count, out))
TWIN(options_split, (const char *line, const hk_options **out), (line, out))
TWIN(param_parse, (const char *type, hk_param *out), (type, out))
TWIN(layout_check, (const hk_layout *given, const hk_layout *wanted), (given, wanted))
TWIN(def_create, (const hk_source *source, const hk_entry *entries, size_t count,
      hk_def **out_defs),
     (source, entries, count, out_defs))
TWIN(def_bind, (hk_def *def, void *const *values, size_t count, hk_def **out),
     (def, values, count, out))
TWIN(def_compile, (hk_def *def, hk_target *target, const hk_options *options),
     (def, target, options))
TWIN(program_create, (const hk_source *source, hk_program **out),
     (source, out))
TWIN(program_def, (hk_program *program, const char *name, hk_def **out),
     (program, name, out))
TWIN(program_declare, (hk_program *program, const hk_entry *entry, hk_def **out),
     (program, entry, out))
TWIN(program_kernels, (hk_program *program, hk_target *target, const hk_options *options, const
      char *const **out_names, size_t *out_count),
     (program, target, options, out_names, out_count))
TWIN(def_signature, (hk_def *def, hk_target *target, const hk_options *options, const hk_param
      **out_params, size_t *out_count),
     (def, target, options, out_params, out_count))
TWIN(def_layout, (hk_def *def, hk_target *target, const hk_options *options, size_t index,
      hk_layout *out),
     (def, target, options, index, out))
TWIN(launch_checked, (hk_kernel *kernel, const hk_launch_config *config, const hk_arg *args, size_t
      count),
     (kernel, config, args, count))
TWIN(lookup, (hk_def *def, hk_target *target, const hk_options *options, hk_kernel **out),
     (def, target, options, out))
TWIN(kernel_pin, (hk_kernel *kernel), (kernel))
TWIN(kernel_unpin, (hk_kernel *kernel), (kernel))
TWIN(launch, (hk_kernel *kernel, const hk_launch_config *config, void *const *args),
     (kernel, config, args))
TWIN(batch_create, (hk_target *target, hk_batch **out), (target, out))
TWIN(batch_lane, (hk_batch *batch, uint32_t lane), (batch, lane))
TWIN(batch_join, (hk_batch *batch), (batch))
TWIN(batch_submit, (hk_batch *batch, void *stream), (batch, stream))
TWIN(memory_alloc, (hk_target *target, size_t bytes, void **out), (target, bytes, out))
TWIN(memory_write, (hk_target *target, void *to, const void *from, size_t bytes),
     (target, to, from, bytes))
TWIN(memory_read, (hk_target *target, void *to, const void *from, size_t bytes),
     (target, to, from, bytes))
TWIN(target_sync, (hk_target *target), (target))
TWIN(target_adopt_cuda, (hk_cache *cache, struct CUctx_st *context, hk_cuda_form form,
      hk_target **out),
     (cache, context, form, out))
TWIN(target_adopt_opencl, (hk_cache *cache, struct _cl_context *context,
      struct _cl_device_id *device, hk_target **out),
     (cache, context, device, out))
TWIN(warmup_start, (const hk_warmup_item *items, size_t count, uint64_t flags, hk_warmup **out),
     (items, count, flags, out))
TWIN(warmup_wait, (hk_warmup *warmup, int64_t timeout_ms, hk_warmup_progress *out),
     (warmup, timeout_ms, out))
TWIN(lookup_nowait, (hk_def *def, hk_target *target, const hk_options *options, hk_kernel **out),
     (def, target, options, out))
TWIN(cache_freeze, (hk_cache *cache, hk_compile_fn *callback, void *user), (cache, callback, user))
TWIN(cache_thaw, (hk_cache *cache), (cache))
TWIN(cache_listen, (hk_cache *cache, hk_event_fn *listener, void *user), (cache, listener, user))
TWIN(kernel_signature, (hk_kernel *kernel, const hk_param **out_params, size_t *out_count),
     (kernel, out_params, out_count))
TWIN(kernel_layout, (hk_kernel *kernel, size_t index, hk_layout *out), (kernel, index, out))
TWIN(kernel_log, (hk_kernel *kernel, const char **out), (kernel, out))
TWIN(kernel_metadata, (hk_kernel *kernel, const void **out_bytes, size_t *out_size),
     (kernel, out_bytes, out_size))
TWIN(kernel_describe, (hk_kernel *kernel, hk_kernel_info *out), (kernel, out))
TWIN(kernel_suggest_block, (hk_kernel *kernel, uint32_t shared_bytes, uint32_t *out),
     (kernel, shared_bytes, out))
TWIN(kernel_native, (hk_kernel *kernel, void **out), (kernel, out))
TWIN(kernel_global, (hk_kernel *kernel, const char *name, void **out_address, size_t *out_bytes),
     (kernel, name, out_address, out_bytes))
TWIN(target_native, (hk_target *target, hk_native_target *out), (target, out))
TWIN(tree_create, (size_t max_terminals, hk_tree **out), (max_terminals, out))
TWIN(cursor_create, (hk_tree *tree, hk_cursor **out), (tree, out))
TWIN(cursor_step, (hk_cursor *cursor, const void *record, size_t size), (cursor, record, size))
TWIN(cursor_path, (hk_cursor *cursor, const void **out_bytes, size_t *out_size),
     (cursor, out_bytes, out_size))
/* clang-format on */
