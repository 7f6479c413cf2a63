/* For callers in other languages: each call that can fail, with its error as an output.
 *
 * hk_last_error belongs to a thread, and in Go or Julia your next call may run on another thread.
 * Each `hk_ffi_NAME` is therefore `hk_NAME` with one more argument, `out_error`. Unless that is
 * NULL, it receives NULL on success, and otherwise an error that you must free. The functions that
 * have no such twin cannot fail, or pass their failure on to the lookup as hk_output_code does. */
#ifndef HKCACHE_FFI_H
#define HKCACHE_FFI_H

#include <hkcache/batch.h>
#include <hkcache/blob.h>
#include <hkcache/cuda.h>
#include <hkcache/hk.h>
#include <hkcache/observe.h>
#include <hkcache/opencl.h>
#include <hkcache/program.h>
#include <hkcache/query.h>
#include <hkcache/tree.h>
#include <hkcache/warmup.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The message and the driver's code of one failure. */
typedef struct hk_error hk_error;

/* Returns the message, or "" for NULL. The string is valid until the error is freed. */
HK_API const char *hk_error_message(const hk_error *error);
/* Returns the driver's code, as hk_last_driver_code does, or 0 for NULL. */
HK_API int hk_error_driver_code(const hk_error *error);
/* Frees an error, on any thread. Does nothing for NULL. */
HK_API void hk_error_free(hk_error *error);

/* ---- The twins ---- */

/* These two return a status, where hk_cursor_finish and hk_kernel_cast return a pointer. */
HK_API hk_status hk_ffi_cursor_finish(hk_cursor *cursor, hk_define_fn *define, void *user,
                                      hk_def **out, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_cast(hk_kernel *kernel, const hk_param *params, size_t count,
                                    hk_error **out_error);

/* These differ from their twins only in `out_error`. */
HK_API hk_status hk_ffi_cache_create(const char *const *settings, hk_cache **out,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_cache_refresh(hk_cache *cache, hk_error **out_error);
HK_API hk_status hk_ffi_blob_get(hk_cache *cache, const hk_blob_request *request, void **out_bytes,
                                 size_t *out_size, hk_error **out_error);
HK_API hk_status hk_ffi_target_open(hk_cache *cache, const char *spec, hk_target **out,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_options_intern(const char *const *flags, size_t count,
                                       const hk_options **out, hk_error **out_error);
HK_API hk_status hk_ffi_options_split(const char *line, const hk_options **out,
                                      hk_error **out_error);
HK_API hk_status hk_ffi_param_parse(const char *type, hk_param *out, hk_error **out_error);
HK_API hk_status hk_ffi_layout_check(const hk_layout *given, const hk_layout *wanted,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_def_create(const hk_source *source, const hk_entry *entries, size_t count,
                                   hk_def **out_defs, hk_error **out_error);
HK_API hk_status hk_ffi_def_bind(hk_def *def, void *const *values, size_t count, hk_def **out,
                                 hk_error **out_error);
HK_API hk_status hk_ffi_def_compile(hk_def *def, hk_target *target, const hk_options *options,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_program_create(const hk_source *source, hk_program **out,
                                       hk_error **out_error);
HK_API hk_status hk_ffi_program_def(hk_program *program, const char *name, hk_def **out,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_program_declare(hk_program *program, const hk_entry *entry, hk_def **out,
                                        hk_error **out_error);
HK_API hk_status hk_ffi_program_kernels(hk_program *program, hk_target *target,
                                        const hk_options *options, const char *const **out_names,
                                        size_t *out_count, hk_error **out_error);
HK_API hk_status hk_ffi_def_signature(hk_def *def, hk_target *target, const hk_options *options,
                                      const hk_param **out_params, size_t *out_count,
                                      hk_error **out_error);
HK_API hk_status hk_ffi_def_layout(hk_def *def, hk_target *target, const hk_options *options,
                                   size_t index, hk_layout *out, hk_error **out_error);
HK_API hk_status hk_ffi_launch_checked(hk_kernel *kernel, const hk_launch_config *config,
                                       const hk_arg *args, size_t count, hk_error **out_error);
HK_API hk_status hk_ffi_lookup(hk_def *def, hk_target *target, const hk_options *options,
                               hk_kernel **out, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_pin(hk_kernel *kernel, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_unpin(hk_kernel *kernel, hk_error **out_error);
HK_API hk_status hk_ffi_launch(hk_kernel *kernel, const hk_launch_config *config, void *const *args,
                               hk_error **out_error);
HK_API hk_status hk_ffi_batch_create(hk_target *target, hk_batch **out, hk_error **out_error);
HK_API hk_status hk_ffi_batch_lane(hk_batch *batch, uint32_t lane, hk_error **out_error);
HK_API hk_status hk_ffi_batch_join(hk_batch *batch, hk_error **out_error);
HK_API hk_status hk_ffi_batch_submit(hk_batch *batch, void *stream, hk_error **out_error);
HK_API hk_status hk_ffi_memory_alloc(hk_target *target, size_t bytes, void **out,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_memory_write(hk_target *target, void *to, const void *from, size_t bytes,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_memory_read(hk_target *target, void *to, const void *from, size_t bytes,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_target_sync(hk_target *target, hk_error **out_error);
HK_API hk_status hk_ffi_target_adopt_cuda(hk_cache *cache, struct CUctx_st *context,
                                          hk_cuda_form form, hk_target **out, hk_error **out_error);
HK_API hk_status hk_ffi_target_adopt_opencl(hk_cache *cache, struct _cl_context *context,
                                            struct _cl_device_id *device, hk_target **out,
                                            hk_error **out_error);
HK_API hk_status hk_ffi_warmup_start(const hk_warmup_item *items, size_t count, uint64_t flags,
                                     hk_warmup **out, hk_error **out_error);
HK_API hk_status hk_ffi_warmup_wait(hk_warmup *warmup, int64_t timeout_ms, hk_warmup_progress *out,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_lookup_nowait(hk_def *def, hk_target *target, const hk_options *options,
                                      hk_kernel **out, hk_error **out_error);
HK_API hk_status hk_ffi_cache_freeze(hk_cache *cache, hk_compile_fn *callback, void *user,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_cache_thaw(hk_cache *cache, hk_error **out_error);
HK_API hk_status hk_ffi_cache_listen(hk_cache *cache, hk_event_fn *listener, void *user,
                                     hk_error **out_error);
HK_API hk_status hk_ffi_kernel_signature(hk_kernel *kernel, const hk_param **out_params,
                                         size_t *out_count, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_layout(hk_kernel *kernel, size_t index, hk_layout *out,
                                      hk_error **out_error);
HK_API hk_status hk_ffi_kernel_log(hk_kernel *kernel, const char **out, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_metadata(hk_kernel *kernel, const void **out_bytes, size_t *out_size,
                                        hk_error **out_error);
HK_API hk_status hk_ffi_kernel_describe(hk_kernel *kernel, hk_kernel_info *out,
                                        hk_error **out_error);
HK_API hk_status hk_ffi_kernel_suggest_block(hk_kernel *kernel, uint32_t shared_bytes,
                                             uint32_t *out, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_native(hk_kernel *kernel, void **out, hk_error **out_error);
HK_API hk_status hk_ffi_kernel_global(hk_kernel *kernel, const char *name, void **out_address,
                                      size_t *out_bytes, hk_error **out_error);
HK_API hk_status hk_ffi_target_native(hk_target *target, hk_native_target *out,
                                      hk_error **out_error);
HK_API hk_status hk_ffi_tree_create(size_t max_terminals, hk_tree **out, hk_error **out_error);
HK_API hk_status hk_ffi_cursor_create(hk_tree *tree, hk_cursor **out, hk_error **out_error);
HK_API hk_status hk_ffi_cursor_step(hk_cursor *cursor, const void *record, size_t size,
                                    hk_error **out_error);
HK_API hk_status hk_ffi_cursor_path(hk_cursor *cursor, const void **out_bytes, size_t *out_size,
                                    hk_error **out_error);

#ifdef __cplusplus
}
#endif

#endif
