// Finds the GPU and its memory for arguments, for programs that use HSA alone.

#include <hsa/hsa.h>

#include "hip.h"

hsa_status_t keep_gpu(hsa_agent_t agent, void *gpu) {
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU) *(hsa_agent_t *)gpu = agent;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t keep_kernarg_region(hsa_region_t region, void *kept) {
  unsigned flags = 0;
  hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
  if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) *(hsa_region_t *)kept = region;
  return HSA_STATUS_SUCCESS;
}
