// A module for other programs to load. Its kernel tells which processor it was built for.

#include "hip.h"

__device__ unsigned launches;

extern "C" __global__ void identify(unsigned *out) { *out = 1000 * ++launches + __builtin_amdgcn_wavefrontsize(); }

// For those that load it as a library.
extern "C" void describe() {
  Properties properties;
  int wave_size, lds;
  unsigned *out = shared_words(1);
  OK(hipGetDevicePropertiesR0600(&properties, 0));
  OK(hipDeviceGetAttribute(&wave_size, WARP_SIZE_ATTRIBUTE, 0));
  OK(hipDeviceGetAttribute(&lds, LDS_ATTRIBUTE, 0));
  EQUAL(wave_size, properties.warp_size);
  EQUAL(lds, 65536);
  identify<<<1, 1>>>(out);
  const bool has_code = hipGetLastError() == 0;
  finish_before_dlclose();
  printf("%s has waves of %d", strtok(properties.name, ":"), wave_size);
  has_code ? printf(", and runs %u\n", *out) : puts(", and no code");
}
