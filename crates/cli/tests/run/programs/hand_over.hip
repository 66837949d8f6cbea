// Workgroup 0 hands a number to workgroup 1, correctly. It takes the arguments that `bugs.cl` describes.

#include "hip.h"

extern "C" __global__ void hand_over(int *flag, int *out, int *data) {
  if (THREAD) return;
  if (__builtin_amdgcn_workgroup_id_x() == 0) {
    *data = 7;
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  } else {
    while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
    *out = *data;
  }
}
