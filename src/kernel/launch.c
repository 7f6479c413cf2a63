/* The hit path of a launch. sync/in_use.h says why the code stays loaded while it runs. */
#include "kernel/config.h"
#include "kernel/handle.h"
#include "module/target.h"
#include "observe/profile/clock.h"
#include "observe/profile/track.h"
#include "sync/in_use.h"
#include "sync/lock.h"

/* Written once, before any batch exists, so a launch that names a batch can read it plainly. A
 * pointer in the batch itself would cost each recorded launch one more instruction. */
static hk_recorder_fn *recorder;

void hk_launch_set_recorder(hk_recorder_fn *record) {
  HK_ASSERT_LOCKED();
  if (!recorder)
    recorder = record;
}

/* Only for hk_local.slot, which is a real slot only where membarrier works. */
static inline void fill_first_slot(hk_in_use_slot *slot, const hk_function *function) {
  hk_in_use_set(slot, function);
  atomic_signal_fence(memory_order_seq_cst); /* pairs with hk_in_use_fence */
}

/* Puts the cell's function into `slot` and returns it. Returns NULL, with the slot free, if the
 * cell is empty or has changed. */
static const hk_function *protect(hk_module *module, hk_cell *cell, hk_in_use_slot *slot) {
  const hk_function *function = atomic_load(&cell->function);
  if (slot == hk_local.slot)
    fill_first_slot(slot, function);
  else
    __atomic_store_n(&slot->value, function, __ATOMIC_SEQ_CST);
  if (function && hk_cell_warm(module, cell, function))
    return function;
  hk_in_use_set(slot, NULL);
  return NULL;
}

static inline hk_status call_backend(const hk_kernel *kernel, const hk_function *function,
                                     const hk_launch_config *config, void *const *args,
                                     const hk_extras *extras) {
  if (config && (config->flags || config->extension))
    return HK_UNLOCKED(kernel->target->backend)->launch_extended(function, config, extras, args);
  return extras->is_empty ? HK_OK : function->launch(function, config, args);
}

/* Tells the probes and any launch inside this one what the thread is doing. Returns the value for
 * leave_backend. A host kernel may fork, so nothing of the journal is held in between. */
static inline bool enter_backend(const hk_kernel *kernel) {
  bool is_batched = hk_tally.is_batched;
  hk_tally.is_batched = false;
  /* Never for a host kernel, which is the program's code and may not return. */
  hk_tally.is_in_driver = kernel->target->backend->timer != NULL;
  return is_batched;
}

static inline void leave_backend(bool is_batched) {
  hk_tally.is_batched = is_batched;
  hk_tally.is_in_driver = false;
}

static inline __attribute__((always_inline)) hk_status
call_and_profile(const hk_kernel *kernel, const hk_function *function,
                 const hk_launch_config *config, void *const *args, const hk_extras *extras,
                 uint64_t start) {
  uint64_t handed = hk_clock_now(), own = hk_clock_between(start, handed);
  bool is_batched = enter_backend(kernel);
  hk_timer *timer = NULL;
  if (kernel->target->cache->observer.times_device && config && !extras->is_empty) {
    timer = hk_timer_start(kernel->target, kernel->row, config->stream);
    handed = hk_clock_now();
  }
  hk_status status = call_backend(kernel, function, config, args, extras);
  uint64_t driver = hk_clock_between(handed, hk_clock_now());
  if (timer)
    hk_timer_stop(kernel->target, timer, !status);
  leave_backend(is_batched);
  if (!status)
    hk_tally_launch(kernel->row, handed - own, driver, hk_span_own_ns(own), is_batched);
  return status;
}

/* Works for any thread, also from inside a host kernel. An empty launch only checks the handle. */
static HK_LAUNCHER hk_status run(hk_kernel *kernel, const hk_launch_config *config,
                                 void *const *args, const hk_extras *extras, uint64_t start) {
  hk_in_use_slot *slot = hk_in_use_is_free(hk_local.slot) ? hk_local.slot : hk_in_use_find_free();
  if (!slot) {
    hk_extras_fail(extras);
    return hk_fail_memory();
  }
  HK_IN_USE_MARK(slot);
  const hk_function *function = protect(kernel->module, kernel->own_cell, slot);
  hk_status status = function ? HK_OK : hk_handle_reload(kernel, slot, &function);
  if (status)
    hk_extras_fail(extras);
  else if (kernel->row)
    status = call_and_profile(kernel, function, config, args, extras, start);
  else
    status = call_backend(kernel, function, config, args, extras);
  hk_in_use_set(slot, NULL);
  return status;
}

static hk_status check_and_run(hk_kernel *kernel, const hk_launch_config *config, void *const *args,
                               uint64_t start) {
  hk_def *def = kernel->def;
  hk_extras extras = {0};
  hk_status status = config && !hk_config_is_plain_line(config)
                         ? hk_config_check(config, kernel->target->backend, &extras)
                         : HK_OK;
  if (status) {
    hk_extras_fail(&extras);
    hk_error_name_kernel(def, kernel->target);
    return status;
  }
  void *all[def->bound ? def->bound + def->arity : 1];
  for (size_t i = 0; i < def->bound; i++)
    all[i] = def->values + def->declared->offsets[i];
  for (size_t i = 0; def->bound && i < def->arity; i++)
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a handle has its def's arity */
    all[def->bound + i] = args[i];
  return run(kernel, config, def->bound ? all : args, &extras, start);
}

static HK_NOINLINE hk_status launch_general(hk_kernel *kernel, const hk_launch_config *config,
                                            void *const *args) {
  if (!kernel)
    return hk_error_raise_lookup();
  if (!hk_in_use_is_free(hk_local.slot))
    hk_in_use_recover(__builtin_frame_address(0));
  hk_status status = check_and_run(kernel, config, args, kernel->row ? hk_clock_now() : 0);
  if (status && kernel->row)
    hk_tally_failed_launch(kernel->row);
  return status;
}

/* An acquire load and a comparison, which compilers do not merge. */
static inline bool is_current(const hk_cell *cell, const hk_function *function) {
#if defined(__x86_64__) && !defined(HK_TSAN)
  bool is_equal;
  __asm__ volatile("cmpq %2, %1"
                   : "=@ccz"(is_equal)
                   : "m"(cell->current), "r"(function)
                   : "memory");
  return is_equal;
#else
  return atomic_load_explicit(&cell->current, memory_order_acquire) == (uintptr_t)function;
#endif
}

/* Names the cell's function in the thread's free first slot. False, with the slot free again, if
 * the cell is empty, is cold or has changed. */
static inline __attribute__((always_inline)) bool
protect_warm(const hk_cell *cell, hk_in_use_slot *slot, const hk_function **out) {
  *out = atomic_load_explicit(&cell->function, memory_order_relaxed);
  fill_first_slot(slot, *out);
  if (HK_LIKELY(is_current(cell, *out)))
    return true;
  hk_in_use_set(slot, NULL);
  return false;
}

/* launch_plain for a handle with a row, whose own cell is always empty. */
static HK_LAUNCHER hk_status launch_profiled(hk_kernel *kernel, const hk_launch_config *config,
                                             void *const *args) {
  if (HK_UNLIKELY(kernel->def->bound || kernel->target->cache->observer.times_device))
    return launch_general(kernel, config, args);
  uint64_t start = hk_clock_now();
  hk_in_use_slot *slot = hk_local.slot;
  const hk_function *function;
  HK_IN_USE_MARK(slot);
  if (HK_UNLIKELY(!protect_warm(kernel->own_cell, slot, &function)))
    return launch_general(kernel, config, args);
  bool is_batched = enter_backend(kernel);
  uint32_t own = hk_own_time_take(&hk_tally.own_time, start);
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `current` is never 0 */
  hk_status status = function->launch(function, config, args);
  uint64_t ns = hk_clock_between(start, hk_clock_now());
  leave_backend(is_batched);
  hk_row *row = kernel->row;
  own = own < ns ? own : (uint32_t)ns;
  if (HK_UNLIKELY(status))
    hk_tally_failed_launch(row);
  else
    hk_tally_launch(row, start, ns - own, own, is_batched);
  hk_in_use_set(slot, NULL);
  return status;
}

static inline __attribute__((always_inline)) hk_status
launch_plain(hk_kernel *kernel, const hk_launch_config *config, void *const *args) {
  hk_in_use_slot *slot = hk_local.slot;
  if (HK_UNLIKELY(!kernel || !hk_in_use_is_free(slot)))
    return launch_general(kernel, config, args);
  const hk_function *function;
  HK_IN_USE_MARK(slot);
  if (HK_UNLIKELY(!protect_warm(kernel->cell, slot, &function)))
    return kernel->row ? launch_profiled(kernel, config, args)
                       : launch_general(kernel, config, args);
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `current` is never 0 */
  hk_status status = function->launch(function, config, args);
  hk_in_use_set(slot, NULL);
  return status;
}

static HK_LAUNCHER hk_status launch_box(hk_kernel *kernel, const hk_launch_config *config,
                                        void *const *args) {
  return hk_config_is_plain_box(config) ? launch_plain(kernel, config, args)
                                        : launch_general(kernel, config, args);
}

/* Apart from launch_box, so that recording saves none of the registers that a launch needs. */
static HK_LAUNCHER hk_status launch_or_record(hk_kernel *kernel, const hk_launch_config *config,
                                              void *const *args) {
  return config->batch ? recorder(kernel, config, args) : launch_box(kernel, config, args);
}

/* Budget: 37 instructions with the caller's lookup and an empty host kernel. */
HK_LAUNCHER hk_status hk_site_launch(hk_kernel *kernel, const hk_launch_config *config,
                                     void *const *args) {
  HK_ASSERT_UNLOCKED();
  if (HK_LIKELY(config) && HK_UNLIKELY(!hk_config_is_plain_line(config)))
    return launch_or_record(kernel, config, args);
  return launch_plain(kernel, config, args);
}

HK_LAUNCHER bool hk_launch_if_loaded(hk_kernel *kernel, const hk_launch_config *config,
                                     void *const *args, hk_status *out) {
  hk_in_use_slot *slot = hk_local.slot;
  if (!hk_in_use_is_free(slot))
    return false;
  const hk_function *function;
  HK_IN_USE_MARK(slot);
  if (!protect_warm(kernel->cell, slot, &function))
    return false;
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `current` is never 0 */
  *out = function->launch(function, config, args);
  hk_in_use_set(slot, NULL);
  return true;
}

static HK_COLD hk_status fail_missing_argument(const hk_kernel *kernel, size_t index) {
  hk_error_set(HK_ERROR_INVALID, "argument %zu of %u is missing; args[%zu] must point at its value",
               index + 1, kernel->arity, index);
  hk_error_name_kernel(kernel->def, kernel->target);
  if (kernel->row)
    hk_tally_failed_launch(kernel->row);
  return HK_ERROR_INVALID;
}

hk_status hk_launch(hk_kernel *kernel, const hk_launch_config *config, void *const *args) {
  size_t count = kernel ? kernel->arity : 0;
  for (size_t i = 0; i < count; i++)
    if (HK_UNLIKELY(!args || !args[i]))
      return fail_missing_argument(kernel, i);
  return hk_site_launch(kernel, config, args);
}

static HK_COLD hk_status fail_mismatch(const hk_kernel *kernel, const hk_arg *args, size_t count,
                                       size_t index) {
  if (count != kernel->arity) {
    hk_error_set(HK_ERROR_SIGNATURE, "it takes %u argument%s, but got %zu", kernel->arity,
                 kernel->arity == 1 ? "" : "s", count);
  } else {
    const hk_param *param = &kernel->signature->params[kernel->def->bound + index];
    hk_error_set(HK_ERROR_SIGNATURE, "parameter %zu (%s) has %u bytes, but its argument has %zu",
                 index + 1, param->type ? param->type : "of an unknown type", param->size,
                 args[index].size);
  }
  hk_error_name_kernel(kernel->def, kernel->target);
  if (kernel->row)
    hk_tally_failed_launch(kernel->row);
  return HK_ERROR_SIGNATURE;
}

hk_status hk_launch_checked(hk_kernel *kernel, const hk_launch_config *config, const hk_arg *args,
                            size_t count) {
  if (!kernel)
    return hk_error_raise_lookup();
  if (count != kernel->arity)
    return fail_mismatch(kernel, args, count, 0);
  void *values[count + 1];
  for (size_t i = 0; i < count; i++) {
    if (HK_UNLIKELY(!args || !args[i].value))
      return fail_missing_argument(kernel, i);
    if (HK_UNLIKELY(args[i].size != kernel->signature->params[kernel->def->bound + i].size))
      return fail_mismatch(kernel, args, count, i);
    values[i] = (void *)args[i].value;
  }
  return hk_site_launch(kernel, config, values);
}
