// Counts a wave's lanes with a ballot, and fails unless there are 64, or with MENDED as many as the GPU has.

#include "hip.h"

__global__ void count(int *out) {
  int lanes = __builtin_popcountll(__builtin_amdgcn_ballot_w64(true));
#ifdef MENDED
  if (!THREAD) *out = lanes == __builtin_amdgcn_wavefrontsize();
#else
  if (!THREAD) *out = lanes == 64;
#endif
}

int main() {
  int *out, is_right;
  OK(hipMalloc(&out, 4));
  count<<<1, 64>>>(out);
  OK(hipMemcpy(&is_right, out, 4, TO_HOST));
  return is_right ? 0 : 5;
}
