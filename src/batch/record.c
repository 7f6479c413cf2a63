/* Recording a launch in a batch. Every check and allocation comes before the batch is changed, so
 * a failure records nothing. */
#include <stdlib.h>

#include "batch/batch.h"
#include "kernel/config.h"

#define FIRST_CAPACITY 4096
#define WORD sizeof(uint64_t)

_Static_assert(HK_VALUE_ALIGN <= _Alignof(max_align_t), "malloc must align the wide values");
_Static_assert(HK_MAX_PARAMS <= UINT16_MAX &&
                   (uint64_t)HK_MAX_PARAMS * HK_MAX_PARAM_BYTES < UINT32_MAX / 2,
               "a launch's header must be able to describe it");

/* Appends a launch whose arguments the caller then fills in. There must be room for it. */
static inline hk_batch_launch *commit(hk_batch *batch, hk_kernel *kernel,
                                      const hk_launch_config *config, size_t count, size_t bytes) {
  hk_batch_launch *launch = (hk_batch_launch *)(void *)batch->launches.at;
  hk_def *def = kernel->def;
  __atomic_store_n(&batch->launches.at, (unsigned char *)launch + bytes, __ATOMIC_RELAXED);
  batch->count++;
  launch->kernel = kernel;
  launch->bytes = (uint32_t)bytes;
  launch->count = (uint16_t)count;
  launch->is_wide = launch->has_extras = false;
  memcpy(launch->sizes, config, sizeof launch->sizes);
  atomic_fetch_add_explicit(&def->references, 1, memory_order_relaxed);
  return launch;
}

/* ---- The general path ---- */

static hk_status reserve(hk_batch *batch, size_t bytes) {
  size_t used = (size_t)(batch->launches.at - batch->launches.start),
         capacity = (size_t)(batch->end - batch->launches.start);
  if (capacity - used >= bytes)
    return HK_OK;
  capacity = 2 * capacity + bytes + FIRST_CAPACITY;
  unsigned char *start = realloc(batch->launches.start, capacity);
  if (!start)
    return hk_fail_memory();
  __atomic_store_n(&batch->launches.start, start, __ATOMIC_RELAXED);
  __atomic_store_n(&batch->launches.at, start + used, __ATOMIC_RELAXED);
  batch->end = start + capacity;
  return HK_OK;
}

static hk_status check_target(const hk_batch *batch, const hk_kernel *kernel) {
  if (kernel->target != batch->launches.target)
    return hk_fail(HK_ERROR_INVALID,
                   "the batch belongs to another target (%s); create one for this kernel's",
                   batch->launches.target->name);
  if (!batch->accepts)
    return hk_fail(HK_ERROR_INVALID, "the batch is being submitted; record into another");
  if (__atomic_load_n(&kernel->site.target, __ATOMIC_RELAXED) != HK_SITE_VACANT)
    return HK_OK;
  hk_lock();
  hk_status status = hk_module_check_code(kernel->module);
  hk_unlock();
  return status;
}

/* Gives each parameter's size and kind. Only the artifact knows inferred parameters, and whether an
 * untyped pointer stands for a sampler. A refresh may replace the artifact, but only with one whose
 * signature agrees. */
static hk_status read_params(const hk_batch *batch, const hk_kernel *kernel, size_t count,
                             uint32_t *out_sizes, uint8_t *out_kinds) {
  const hk_declared *declared = kernel->def->declared;
  bool is_known = !declared->is_inferred;
  for (size_t i = 0; i < count && !declared->is_inferred; i++) {
    const hk_param *param = &declared->params[i];
    out_sizes[i] = param->size;
    out_kinds[i] = (uint8_t)param->kind;
    is_known &= !batch->driver || param->kind != HK_KIND_POINTER || param->flags;
  }
  if (is_known)
    return HK_OK;
  hk_lock();
  hk_status status = hk_module_check_code(kernel->module);
  const hk_signature *signature =
      status ? NULL : hk_contract_signature(declared, kernel->module->artifact);
  for (size_t i = 0; i < count && !status; i++) {
    const hk_param *found = &signature->params[i];
    if (declared->is_inferred)
      out_sizes[i] = found->size;
    if (declared->is_inferred || out_kinds[i] == HK_KIND_POINTER)
      out_kinds[i] = (uint8_t)found->kind;
  }
  hk_unlock();
  return status;
}

static size_t round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/* The bytes that the values take after the words: 0 if each value fits in its word. */
static size_t measure_values(const uint32_t *sizes, size_t count) {
  size_t bytes = WORD; /* for aligning the first */
  bool is_wide = false;
  for (size_t i = 0; i < count; i++) {
    bytes += round_up(sizes[i], HK_VALUE_ALIGN);
    is_wide |= sizes[i] > WORD;
  }
  return is_wide ? bytes : 0;
}

static void copy_values(hk_batch *batch, hk_batch_launch *launch, void *const *args,
                        const uint32_t *sizes, const uint8_t *kinds) {
  const hk_def *def = launch->kernel->def;
  size_t count = launch->count;
  size_t offset = round_up((uintptr_t)&launch->words[count], HK_VALUE_ALIGN) - (uintptr_t)launch;
  for (size_t i = 0; i < count; i++) {
    const void *value =
        i < def->bound ? def->values + def->declared->offsets[i] : args[i - def->bound];
    void *to = &launch->words[i];
    if (launch->is_wide) {
      launch->words[i] = offset;
      to = (char *)launch + offset;
      offset += round_up(sizes[i], HK_VALUE_ALIGN);
    }
    memcpy(to, value, sizes[i]);
    if (batch->driver)
      hk_batch_retain_object(batch, kinds[i], value);
  }
}

static hk_status append(hk_kernel *kernel, const hk_launch_config *config, const hk_extras *extras,
                        void *const *args) {
  hk_batch *batch = config->batch;
  bool has_extras = config->flags || config->extension;
  size_t count = (size_t)kernel->def->bound + kernel->arity, extra_bytes = 0, events = 0;
  uint32_t sizes[count + 1];
  uint8_t kinds[count + 1];
  hk_status status = has_extras
                         ? hk_extras_measure(kernel->target->backend, extras, &extra_bytes, &events)
                         : HK_OK;
  if (!status)
    status = read_params(batch, kernel, count, sizes, kinds);
  /* A launch with an empty grid does nothing, unless it waits for an event or gives one. */
  if (status || (extras->is_empty && !events))
    return status;
  size_t value_bytes = measure_values(sizes, count);
  size_t bytes = sizeof(hk_batch_launch) + count * WORD + value_bytes + extra_bytes;
  status = reserve(batch, bytes);
  if (!status && batch->driver)
    status = hk_batch_reserve_objects(batch, count + events);
  if (status)
    return status;

  memset(batch->launches.at, 0, bytes);
  hk_batch_launch *launch = commit(batch, kernel, config, count, bytes);
  launch->is_wide = value_bytes != 0;
  launch->has_extras = has_extras;
  copy_values(batch, launch, args, sizes, kinds);
  if (has_extras)
    hk_extras_save(batch, config->flags, extras);
  return HK_OK;
}

/* For a plain launch whose arguments each fit in a word, and are no objects. That is most launches
 * of inferred kernels, and of those with several dimensions. False if it has done nothing. */
static bool append_words(hk_kernel *kernel, const hk_launch_config *config, void *const *args) {
  hk_batch *batch = config->batch;
  size_t count = kernel->arity, bytes = sizeof(hk_batch_launch) + count * WORD;
  if ((config->flags | (uintptr_t)config->extension) || kernel->def->bound ||
      !(hk_config_is_line(config) || hk_config_is_box(config)) ||
      __atomic_load_n(&kernel->site.target, __ATOMIC_RELAXED) != batch->accepts ||
      (size_t)(batch->end - batch->launches.at) < bytes)
    return false;
  uint64_t *words = ((hk_batch_launch *)(void *)batch->launches.at)->words;
  const hk_param *params = kernel->signature->params;
  for (size_t i = 0; i < count; i++) {
    words[i] = 0;
    if (params[i].size == 8)
      memcpy(&words[i], args[i], 8);
    else if (params[i].size == 4)
      memcpy(&words[i], args[i], 4);
    else if (params[i].size < WORD)
      memcpy(&words[i], args[i], params[i].size);
    else
      return false;
  }
  commit(batch, kernel, config, count, bytes);
  return true;
}

static HK_NOINLINE hk_status record_general(hk_kernel *kernel, const hk_launch_config *config,
                                            void *const *args) {
  if (!kernel)
    return hk_error_raise_lookup();
  if (append_words(kernel, config, args))
    return HK_OK;
  hk_extras extras = {0};
  hk_status status = hk_config_check(config, kernel->target->backend, &extras);
  if (!status)
    status = check_target(config->batch, kernel);
  if (!status)
    status = append(kernel, config, &extras, args);
  if (status)
    hk_error_name_kernel(kernel->def, kernel->target);
  return status;
}

/* ---- The usual case: one dimension, and declared arguments of 4 or 8 bytes ---- */

/* Budget: 120 instructions with the caller's lookup and four arguments. */
hk_status hk_batch_record(hk_kernel *kernel, const hk_launch_config *config, void *const *args) {
  hk_batch *batch = config->batch;
  if (HK_UNLIKELY(!kernel || (config->flags | (uintptr_t)config->extension) ||
                  !hk_config_is_line(config) ||
                  __atomic_load_n(&kernel->site.target, __ATOMIC_RELAXED) != batch->accepts))
    return record_general(kernel, config, args);
  const hk_declared *declared = kernel->def->declared;
  size_t count = kernel->arity, bytes = sizeof(hk_batch_launch) + count * WORD;
  /* The counts also differ for a closure, and for inferred parameters. */
  if (HK_UNLIKELY(kernel->arity != declared->word_count ||
                  (size_t)(batch->end - batch->launches.at) < bytes))
    return record_general(kernel, config, args);

  uint64_t long_words = declared->long_words;
  hk_batch_launch *launch = commit(batch, kernel, config, count, bytes);
#pragma GCC unroll 1 /* clang's unrolling costs more than it saves on a few arguments */
  while (count--) {
    const void *value = args[count];
    uint64_t word = 0;
    memcpy(&word, value, 4);
    if (long_words >> count & 1)
      memcpy(&word, value, 8);
    launch->words[count] = word;
  }
  return HK_OK;
}
