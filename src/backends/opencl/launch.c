/* The launch path.
 *
 * Arguments are state of a cl_kernel, so a launch needs one to itself from its first clSetKernelArg
 * until the enqueue has copied them. It claims a slot with one exchange. When all are busy it makes
 * another rather than wait, so an entry ends up with about as many as threads launched it at once.
 * Slots are freed only by the unload, which no launch overlaps, so walking them needs no guard. */
#include <stdlib.h>

#include <hkcache/opencl.h>

#include "backends/opencl/module.h"

#define INLINE static inline __attribute__((always_inline))

/* Acquire pairs with the release in `launch`: the last owner is done with the kernel and memo. */
static inline bool claim(hk_opencl_slot *slot) {
  return !atomic_exchange_explicit(&slot->busy, true, memory_order_acquire);
}

/* NULL on failure. */
static HK_NOINLINE hk_opencl_slot *claim_spare(hk_opencl_entry *entry) {
  /* Pairs with the release below: a slot is complete before it is seen. */
  hk_opencl_slot *head = atomic_load_explicit(&entry->spares, memory_order_acquire);
  for (hk_opencl_slot *slot = head; slot; slot = slot->next)
    if (!atomic_load_explicit(&slot->busy, memory_order_relaxed) && claim(slot))
      return slot;

  hk_opencl_slot *slot = calloc(1, sizeof *slot);
  if (!slot) {
    (void)hk_fail_memory();
    return NULL;
  }
  if (hk_opencl_slot_fill(slot, entry->program, entry->symbol, entry->params, entry->param_count)) {
    hk_opencl_slot_clear(slot);
    free(slot);
    return NULL;
  }
  atomic_init(&slot->busy, true);
  do
    slot->next = head;
  while (!atomic_compare_exchange_weak_explicit(&entry->spares, &head, slot, memory_order_release,
                                                memory_order_relaxed));
  return slot;
}

/* Every object of an installable driver begins with the address of that driver's table of calls. */
static inline const void *driver_of(cl_command_queue queue) {
  const void *table;
  memcpy(&table, queue, sizeof table);
  return table;
}

/* A driver refuses its own queues of another context. But PoCL aborts on one of another device, and
 * no driver expects another's kernel. */
static inline bool is_safe_queue(const hk_opencl_entry *entry, cl_command_queue queue) {
  if (HK_LIKELY(entry->has_device_alone && driver_of(queue) == driver_of(entry->queue)))
    return true;
  return !hk_opencl_queue_fault(entry, queue);
}

/* `extra` is NULL, or checked and with an `out_event` that is not the caller's. */
INLINE hk_status enqueue(const hk_function *function, hk_opencl_slot *slot,
                         const hk_launch_config *config, const hk_opencl_enqueue *extra,
                         void *const *args) {
  const hk_opencl_entry *entry = function->state;
  cl_kernel kernel = slot->kernel;
  hk_opencl_argument *argument = slot->arguments;
  for (size_t i = 0, count = entry->param_count; i < count; i++, argument++) {
    cl_int error = hk_opencl_argument_set(argument, kernel, (cl_uint)i, args[i]);
    if (HK_UNLIKELY(error))
      return hk_opencl_fail_argument(function, (cl_uint)i, error);
  }

  size_t block[3] = {config->block[0]}, global[3] = {config->grid[0] * block[0]};
  const size_t *local = block;
  cl_uint dims = 1;
  for (; HK_UNLIKELY(dims < config->dims); dims++) {
    block[dims] = config->block[dims];
    global[dims] = config->grid[dims] * block[dims];
  }
  if (!block[0]) {
    for (cl_uint i = 0; i < 3; i++)
      global[i] = config->grid[i];
    /* OpenCL 1.2 does not choose a size for a kernel that requires one. */
    local = entry->required[0] ? entry->required : NULL;
  }
  cl_command_queue queue = config->stream ? config->stream : entry->queue;
  if (HK_UNLIKELY(entry->lingers) && queue != entry->queue &&
      hk_opencl_queues_note(&slot->queues, kernel, queue))
    return hk_opencl_name_launch(function, hk_last_status());
  cl_int error =
      extra ? hk_cl.EnqueueNDRangeKernel(queue, kernel, dims, extra->offset, global, local,
                                         (cl_uint)extra->wait_count, extra->wait_list,
                                         extra->out_event)
            : hk_cl.EnqueueNDRangeKernel(queue, kernel, dims, NULL, global, local, 0, NULL, NULL);
  return HK_UNLIKELY(error) ? hk_opencl_fail_enqueue(function, config, args, error) : HK_OK;
}

INLINE hk_status launch(const hk_function *function, const hk_launch_config *config,
                        const hk_opencl_enqueue *extra, void *const *args) {
  hk_opencl_entry *entry = function->state;
  if (HK_UNLIKELY(!config || config->shared_bytes))
    return hk_opencl_fail_config(function, config);
  if (config->stream && HK_UNLIKELY(!is_safe_queue(entry, config->stream)))
    return hk_opencl_fail_queue(function, config->stream);

  hk_opencl_slot *slot = &entry->first;
  if (HK_UNLIKELY(!claim(slot))) {
    slot = claim_spare(entry);
    if (!slot)
      return hk_opencl_name_launch(function, hk_last_status());
  }
  hk_status status = enqueue(function, slot, config, extra, args);
  atomic_store_explicit(&slot->busy, false, memory_order_release);
  return status;
}

hk_status hk_opencl_launch(const hk_function *function, const hk_launch_config *config,
                           void *const *args) {
  return launch(function, config, NULL, args);
}

/* ---- Kernels that need more checks ---- */

cl_ulong hk_opencl_local_need(const hk_opencl_entry *entry, void *const *args) {
  cl_ulong need = entry->local_bytes;
  for (cl_uint i = 0; i < entry->param_count; i++) {
    if (entry->params[i].kind != HK_KIND_LOCAL)
      continue;
    size_t bytes;
    memcpy(&bytes, args[i], sizeof bytes);
    if (__builtin_add_overflow(need, bytes, &need))
      return CL_ULONG_MAX;
  }
  return need;
}

static hk_status check_entry(const hk_function *function, void *const *args) {
  const hk_opencl_entry *entry = function->state;
  if (HK_UNLIKELY(entry->lacks_svm))
    return hk_opencl_fail_svm(function);
  if (HK_UNLIKELY(hk_opencl_local_need(entry, args) > entry->local_ceiling))
    return hk_opencl_fail_local_memory(function, args);
  return HK_OK;
}

hk_status hk_opencl_launch_checked(const hk_function *function, const hk_launch_config *config,
                                   void *const *args) {
  hk_status status = check_entry(function, args);
  return status ? status : hk_opencl_launch(function, config, args);
}

/* ---- Offsets and events ---- */

static hk_status check_extra(const hk_opencl_enqueue *extra, uint32_t dims) {
  for (uint32_t axis = dims ? dims : 1; axis < 3; axis++)
    if (extra->offset[axis])
      return hk_fail(HK_ERROR_INVALID, "offset[%u] is %zu, but `dims` is %u; set `dims` to %u",
                     axis, extra->offset[axis], dims, axis + 1);
  if (extra->wait_count > CL_UINT_MAX || (extra->wait_count && !extra->wait_list))
    return hk_fail(HK_ERROR_INVALID, "`wait_count` is %zu; give `wait_list` that many events",
                   extra->wait_count);
  for (size_t i = 0; i < extra->wait_count; i++)
    if (!extra->wait_list[i])
      return hk_fail(HK_ERROR_INVALID, "wait_list[%zu] is NULL; leave it out", i);
  return HK_OK;
}

/* An empty launch keeps its place in the caller's chain of events. */
static hk_status mark(const hk_function *function, const hk_launch_config *config,
                      const hk_opencl_enqueue *extra) {
  const hk_opencl_entry *entry = function->state;
  if (!extra->wait_count && !extra->out_event)
    return HK_OK;
  if (config->stream && hk_opencl_queue_fault(entry, config->stream))
    return hk_opencl_fail_queue(function, config->stream);
  cl_int error = hk_cl.EnqueueMarkerWithWaitList(config->stream ? config->stream : entry->queue,
                                                 (cl_uint)extra->wait_count, extra->wait_list,
                                                 extra->out_event);
  return error ? hk_opencl_fail_marker(function, error) : HK_OK;
}

hk_status hk_opencl_launch_extended(const hk_function *function, const hk_launch_config *config,
                                    const hk_extras *extras, void *const *args) {
  const hk_opencl_enqueue *given = extras->of[HK_EXTENSION_OPENCL_ENQUEUE];
  /* The caller's event may be an item of the wait list, so it is written last. */
  cl_event event = NULL;
  hk_opencl_enqueue extra = *given;
  extra.wait_list = given->wait_count ? given->wait_list : NULL;
  extra.out_event = given->out_event ? &event : NULL;

  hk_status status = check_extra(&extra, config->dims);
  if (status)
    hk_opencl_name_launch(function, status);
  else if (extras->is_empty)
    status = mark(function, config, &extra);
  else if (function->launch == hk_opencl_launch || !(status = check_entry(function, args)))
    status = launch(function, config, &extra, args);
  if (given->out_event)
    *given->out_event = status ? NULL : event;
  return status;
}
