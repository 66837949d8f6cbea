// What ROCr has gained since 7.2, as upstream's `hsa_ext_amd.h` and `hsa_api_trace.h` lay it out.

#include <stdint.h>

#include "agent.h"

struct QueueDescriptor {
  uint16_t version, flags;
  uint8_t engine, reserved_header[3];
  uint32_t bytes, priority;
  void *callback, *data;
  hsa_queue_t *queue;
  const uint32_t *unit_mask;
  uint32_t type, scratch, unit_mask_bits, reserved_compute[3], traffic_class;
  uint8_t reserved[20];
};

struct ExtendedDispatch {
  uint16_t header;
  uint8_t format, setup;
  uint16_t workgroup_size[3], reserved;
  uint32_t clusters_x;
  uint16_t clusters_y, clusters_z;
  uint8_t cluster_size[3], hint;
  uint32_t scratch, lds;
  uint64_t kernel;
  void *arguments;
  hsa_signal_t dependency, completion;
};

// Positions in AMD's extension table, after its header.
enum { SET_UNIT_MASK = 10, INTERCEPT_REGISTER = 38, SET_PRIORITY = 39, QUEUE_INFO = 68 };
enum { COUNTED_ACQUIRE = 76, COUNTED_RELEASE = 77, QUEUE_CREATE = 86, SLOTS = 93 };

struct ExtensionTable {
  uint32_t major, bytes, step, reserved;
  void *slots[SLOTS];

  template <class... Arguments> int call(int slot, Arguments... arguments) {
    return ((int (*)(Arguments...))slots[slot])(arguments...);
  }
};

extern "C" ExtensionTable extensions;
