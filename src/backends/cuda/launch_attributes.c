/* Launches with attributes: clusters, cooperative and programmatic ones, and the caller's own. */
#include <hkcache/cuda.h>

#include "backends/cuda/attributes.h"

#define PORTABLE_CLUSTER_BLOCKS 8

const CUlaunchAttributeValue *hk_cuda_attribute_find(const CUlaunchAttribute *items, size_t count,
                                                     CUlaunchAttributeID id) {
  for (size_t i = 0; i < count; i++)
    if (items[i].id == id)
      return &items[i].value;
  return NULL;
}

/* Saturates, as no cluster is nearly that large. */
static unsigned cluster_blocks(const CUlaunchAttributeValue *value) {
  unsigned blocks;
  return __builtin_mul_overflow(value->clusterDim.x, value->clusterDim.y, &blocks) ||
                 __builtin_mul_overflow(blocks, value->clusterDim.z, &blocks)
             ? UINT32_MAX
             : blocks;
}

static hk_status add_given(const hk_cuda_attributes *given, hk_cuda_attribute_list *list) {
  if (given->count && !given->attributes)
    return hk_fail(HK_ERROR_INVALID, "`attributes` is NULL, but their count is %zu", given->count);
  if (given->count > HK_CUDA_MAX_GIVEN_ATTRIBUTES)
    return hk_fail(HK_ERROR_LIMIT, "%zu launch attributes are more than the limit of %d",
                   given->count, HK_CUDA_MAX_GIVEN_ATTRIBUTES);
  while (list->count < given->count) {
    list->items[list->count] = given->attributes[list->count];
    list->count++;
  }
  return HK_OK;
}

/* An attribute may come only once, as the driver does not say which of two values it takes. */
static hk_status add_own(hk_cuda_attribute_list *list, CUlaunchAttribute attribute,
                         const char *origin) {
  if (hk_cuda_attribute_find(list->items, list->count, attribute.id))
    return hk_fail(HK_ERROR_INVALID,
                   "%s and one of the hk_cuda_attributes set the same attribute; remove one",
                   origin);
  list->items[list->count++] = attribute;
  return HK_OK;
}

static hk_status add_cluster(const hk_cuda_device *device, const hk_cuda_cluster *cluster,
                             hk_cuda_attribute_list *list) {
  CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  attribute.value.clusterDim.x = hk_cuda_at_least_one(cluster->blocks[0]);
  attribute.value.clusterDim.y = hk_cuda_at_least_one(cluster->blocks[1]);
  attribute.value.clusterDim.z = hk_cuda_at_least_one(cluster->blocks[2]);
  if (device->capability >= HK_CUDA_HOPPER)
    return add_own(list, attribute, "hk_cuda_cluster");
  if (cluster_blocks(&attribute.value) == 1)
    return HK_OK;
  return hk_fail(HK_ERROR_UNAVAILABLE,
                 "clusters need sm_%d or later, and the device is sm_%d; remove hk_cuda_cluster",
                 HK_CUDA_HOPPER, device->capability);
}

hk_status hk_cuda_attributes_gather(const hk_cuda_device *device, uint64_t flags,
                                    const hk_extras *extras, hk_cuda_attribute_list *list) {
  const hk_cuda_attributes *given = extras->of[HK_EXTENSION_CUDA_ATTRIBUTES];
  const hk_cuda_cluster *cluster = extras->of[HK_EXTENSION_CUDA_CLUSTER];
  list->count = 0; /* the items are too large to clear on every launch */
  hk_status status = given ? add_given(given, list) : HK_OK;
  if (!status && cluster)
    status = add_cluster(device, cluster, list);
  if (!status && flags & HK_LAUNCH_COOPERATIVE)
    status = add_own(
        list, (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1},
        "HK_LAUNCH_COOPERATIVE");
  /* The flag only permits an early start, so an older device may ignore it. */
  if (!status && flags & HK_LAUNCH_PROGRAMMATIC && device->capability >= HK_CUDA_HOPPER)
    status =
        add_own(list,
                (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                    .value.programmaticStreamSerializationAllowed = 1},
                "HK_LAUNCH_PROGRAMMATIC");
  return status;
}

hk_status hk_cuda_allow_cluster(hk_cuda_kernel *kernel, const hk_cuda_attribute_list *list) {
  const CUlaunchAttributeValue *cluster =
      hk_cuda_attribute_find(list->items, list->count, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  if (!cluster || cluster_blocks(cluster) <= PORTABLE_CLUSTER_BLOCKS ||
      atomic_load(&kernel->allows_large_clusters))
    return HK_OK;
  hk_status status = hk_cuda_set_attribute(
      kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, "allow large clusters");
  if (!status)
    atomic_store(&kernel->allows_large_clusters, true);
  return status;
}

/* A kernel that waits first also lets its successor start at once. If it started early itself, that
 * successor could overtake two kernels. Only a graph knows what follows a launch. */
static void forbid_early_start(hk_cuda_attribute_list *list) {
  for (unsigned i = 0; i < list->count; i++)
    if (list->items[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      list->items[i].value.programmaticStreamSerializationAllowed = 0;
}

hk_status hk_cuda_launch_extended(const hk_function *function, const hk_launch_config *config,
                                  const hk_extras *extras, void *const *args) {
  hk_cuda_kernel *kernel = function->state;
  hk_cuda_attribute_list list;
  hk_status status = hk_cuda_attributes_gather(kernel->device, config->flags, extras, &list);
  if (!status && extras->is_empty)
    return HK_OK;
  if (!status)
    status = hk_cuda_allow_cluster(kernel, &list);
  if (status)
    return hk_cuda_name_failure(function, status);
  if (kernel->waits_first)
    forbid_early_start(&list);
  return hk_cuda_launch_with(function, config, args, list.items, list.count);
}

/* ---- Explaining a launch that the driver rejected ---- */

static hk_status diagnose_cluster(const CUlaunchConfig *launch, CUresult result) {
  const CUlaunchAttributeValue *value = hk_cuda_attribute_find(
      launch->attrs, launch->numAttrs, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  if (!value)
    return result != CUDA_ERROR_INVALID_CLUSTER_SIZE
               ? HK_OK
               : hk_fail(HK_ERROR_INVALID,
                         "the kernel runs in clusters; make the grid a multiple of its "
                         "__cluster_dims__, or give their size in an hk_cuda_cluster");
  const unsigned grid[] = {launch->gridDimX, launch->gridDimY, launch->gridDimZ};
  const unsigned cluster[] = {value->clusterDim.x, value->clusterDim.y, value->clusterDim.z};
  for (int i = 0; i < 3; i++)
    if (cluster[i] && grid[i] % cluster[i])
      return hk_fail(HK_ERROR_INVALID,
                     "grid[%d] makes %u blocks, and a cluster has %u there; make the grid a "
                     "multiple of the cluster",
                     i, grid[i], cluster[i]);
  if (result != CUDA_ERROR_INVALID_CLUSTER_SIZE)
    return HK_OK;
  return hk_fail(HK_ERROR_LIMIT,
                 "the kernel cannot run in clusters of %u x %u x %u blocks; use a smaller cluster "
                 "(%d blocks are portable), or the size in its __cluster_dims__",
                 cluster[0], cluster[1], cluster[2], PORTABLE_CLUSTER_BLOCKS);
}

static hk_status diagnose_cooperation(const hk_cuda_kernel *kernel, const CUlaunchConfig *launch) {
  hk_cuda_device *device = kernel->device;
  int threads = (int)(launch->blockDimX * launch->blockDimY * launch->blockDimZ);
  int each = 0;
  CUstreamCaptureMode mode;
  CUresult result = hk_cuda_enter(device, &mode);
  if (!result)
    result = hk_cuda_leave(
        device, mode,
        device->driver->resident_blocks(&each, kernel->function, threads, launch->sharedMemBytes));
  if (result)
    return hk_cuda_check(device, result, "size a cooperative grid that is too large");
  return hk_fail(HK_ERROR_LIMIT,
                 "a cooperative grid of %llu blocks is too large: the device holds at most %d such "
                 "blocks at once; use a smaller grid",
                 (unsigned long long)launch->gridDimX * launch->gridDimY * launch->gridDimZ,
                 device->processors * each);
}

hk_status hk_cuda_diagnose_attributes(const hk_cuda_kernel *kernel, const CUlaunchConfig *launch,
                                      CUresult result) {
  if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
    return diagnose_cooperation(kernel, launch);
  hk_status status = diagnose_cluster(launch, result);
  if (status || !launch->numAttrs)
    return status;
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED)
    return hk_fail(HK_ERROR_INVALID,
                   "%s; check the launch's flags and attributes, and that the device and its "
                   "driver take them together",
                   hk_last_error());
  return HK_OK;
}
