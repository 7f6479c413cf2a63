/* The attributes of a launch, which come from its flags and extensions. */
#ifndef HK_BACKENDS_CUDA_ATTRIBUTES_H
#define HK_BACKENDS_CUDA_ATTRIBUTES_H

#include "backends/cuda/device.h"

/* ---- launch_attributes.c ---- */

enum { HK_CUDA_OWN_ATTRIBUTES = 3, HK_CUDA_MAX_GIVEN_ATTRIBUTES = 64 };

typedef struct hk_cuda_attribute_list {
  unsigned count;
  CUlaunchAttribute items[HK_CUDA_OWN_ATTRIBUTES + HK_CUDA_MAX_GIVEN_ATTRIBUTES];
} hk_cuda_attribute_list;

hk_status hk_cuda_attributes_gather(const hk_cuda_device *device, uint64_t flags,
                                    const hk_extras *extras, hk_cuda_attribute_list *list);
const CUlaunchAttributeValue *hk_cuda_attribute_find(const CUlaunchAttribute *items, size_t count,
                                                     CUlaunchAttributeID id);
/* Lets the kernel run in the list's cluster, if that is larger than every device allows. */
hk_status hk_cuda_allow_cluster(hk_cuda_kernel *kernel, const hk_cuda_attribute_list *list);

/* ---- graph_attributes.c ---- */

typedef struct hk_cuda_node_kind {
  bool is_programmatic, is_cooperative, has_cluster, has_priority;
} hk_cuda_node_kind;

hk_cuda_node_kind hk_cuda_node_kind_of(const hk_cuda_attribute_list *list);
/* The `describe` of hk_graph_ops. */
bool hk_cuda_node_describe(hk_device *base, const hk_launch_config *config, const hk_extras *extras,
                           uint64_t *out_traits);
/* Makes the checks that a direct launch would get from the driver. */
bool hk_cuda_node_can_launch(hk_cuda_kernel *kernel, const CUlaunchConfig *shape,
                             const hk_cuda_attribute_list *list);
/* Sets all but the programmatic one, which is a kind of edge. */
bool hk_cuda_node_set_attributes(const hk_cuda_driver *driver, CUgraphNode node,
                                 const hk_cuda_attribute_list *list);

#endif
