// Prints, for each GPU, the bytes of a linear image of 10 rows, 512 bytes apart.

#include <hsa/hsa.h>
#include <hsa/hsa_ext_image.h>

#include "hip.h"

hsa_status_t print_size(hsa_agent_t agent, void *) {
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
  const hsa_ext_image_descriptor_t image = {
      HSA_EXT_IMAGE_GEOMETRY_2D, 100, 10, 0, 0, {HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT, HSA_EXT_IMAGE_CHANNEL_ORDER_R}};
  hsa_ext_image_data_info_t layout;
  OK(hsa_ext_image_data_get_info_with_layout(agent, &image, HSA_ACCESS_PERMISSION_RW, HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR,
                                             512, 0, &layout));
  printf("%zu ", layout.size);
  return HSA_STATUS_SUCCESS;
}

int main() {
  OK(hsa_init());
  OK(hsa_iterate_agents(print_size, nullptr));
}
