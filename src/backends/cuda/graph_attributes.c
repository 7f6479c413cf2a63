/* The launch attributes that a graph's node can hold. */
#include "backends/cuda/attributes.h"

#include "base/hash.h"

/* Headers before CUDA 12.8 lack these names. */
enum { PREFERRED_CLUSTER_DIMENSION = 11, PREFERRED_SHARED_MEMORY_CARVEOUT = 14 };

/* How much of an attribute's value counts: the rest may be unset. It is 0 for those that name an
 * event or a stream's own policy, and for those that are not known here. */
static size_t value_bytes(unsigned id) {
  switch (id) {
  case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    return offsetof(CUaccessPolicyWindow, missProp) + sizeof(CUaccessProperty);
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
  case PREFERRED_CLUSTER_DIMENSION:
    return 3 * sizeof(unsigned);
  case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    return sizeof(CUlaunchMemSyncDomainMap);
  case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
  case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
  case CU_LAUNCH_ATTRIBUTE_PRIORITY:
  case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
  case PREFERRED_SHARED_MEMORY_CARVEOUT:
    return sizeof(int);
  default:
    return 0;
  }
}

static bool is_set(const hk_cuda_attribute_list *list, CUlaunchAttributeID id) {
  const CUlaunchAttributeValue *value = hk_cuda_attribute_find(list->items, list->count, id);
  int number = 0;
  if (value)
    memcpy(&number, value, sizeof number);
  return number != 0;
}

hk_cuda_node_kind hk_cuda_node_kind_of(const hk_cuda_attribute_list *list) {
  return (hk_cuda_node_kind){
      .is_programmatic = is_set(list, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
      .is_cooperative = is_set(list, CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
      .has_cluster = is_set(list, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION),
      .has_priority =
          hk_cuda_attribute_find(list->items, list->count, CU_LAUNCH_ATTRIBUTE_PRIORITY) != NULL};
}

/* Whether sizes suit a cluster or a cooperative launch is checked when a node is made. So for those
 * launches the sizes count too, and an update never changes them. */
bool hk_cuda_node_describe(hk_device *base, const hk_launch_config *config, const hk_extras *extras,
                           uint64_t *out_traits) {
  hk_cuda_attribute_list list;
  if (hk_cuda_attributes_gather(hk_cuda_device_of(base), config->flags, extras, &list))
    return false;
  uint64_t hash = 0;
  for (unsigned i = 0; i < list.count; i++) {
    const CUlaunchAttribute *attribute = &list.items[i];
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_IGNORE)
      continue;
    size_t size = value_bytes(attribute->id);
    if (!size || hk_cuda_attribute_find(list.items, i, attribute->id))
      return false;
    hash = hk_hash_bytes(hk_hash_word(hash, attribute->id), &attribute->value, size);
  }
  hk_cuda_node_kind kind = hk_cuda_node_kind_of(&list);
  if (kind.is_cooperative || kind.has_cluster)
    hash = hk_hash_bytes(hash, config, offsetof(hk_launch_config, flags));
  *out_traits = hash;
  /* How many clusters can run at once is left to the driver's own launch. */
  return !(kind.is_cooperative && kind.has_cluster);
}

/* A cooperative grid that is too large would wait for ever for its own blocks. */
static bool fits_at_once(const hk_cuda_kernel *kernel, const CUlaunchConfig *shape) {
  const hk_cuda_device *device = kernel->device;
  int threads = (int)(shape->blockDimX * shape->blockDimY * shape->blockDimZ), each = 0;
  return !device->driver->resident_blocks(&each, kernel->function, threads,
                                          shape->sharedMemBytes) &&
         (uint64_t)shape->gridDimX * shape->gridDimY * shape->gridDimZ <=
             (uint64_t)each * (uint64_t)device->processors;
}

bool hk_cuda_node_can_launch(hk_cuda_kernel *kernel, const CUlaunchConfig *shape,
                             const hk_cuda_attribute_list *list) {
  const CUlaunchAttributeValue *cluster =
      hk_cuda_attribute_find(list->items, list->count, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  if (cluster && (shape->gridDimX % hk_cuda_at_least_one(cluster->clusterDim.x) ||
                  shape->gridDimY % hk_cuda_at_least_one(cluster->clusterDim.y) ||
                  shape->gridDimZ % hk_cuda_at_least_one(cluster->clusterDim.z)))
    return false;
  return !hk_cuda_allow_cluster(kernel, list) &&
         (!hk_cuda_node_kind_of(list).is_cooperative || fits_at_once(kernel, shape));
}

bool hk_cuda_node_set_attributes(const hk_cuda_driver *driver, CUgraphNode node,
                                 const hk_cuda_attribute_list *list) {
  for (unsigned i = 0; i < list->count; i++) {
    const CUlaunchAttribute *attribute = &list->items[i];
    if (attribute->id != CU_LAUNCH_ATTRIBUTE_IGNORE &&
        attribute->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
        driver->graph_set_attribute(node, attribute->id, &attribute->value))
      return false;
  }
  return true;
}
