// Prints the GPU's compute units and its memory in MiB, and whether 300 MiB can be allocated.

#include "memory.h"

enum { COMPUTE_UNITS_ATTRIBUTE = 63 };

int main() {
  int units;
  size_t free, total;
  unsigned *buffer;
  OK(hipDeviceGetAttribute(&units, COMPUTE_UNITS_ATTRIBUTE, 0));
  OK(hipMemGetInfo(&free, &total));
  printf("%d %zu %d\n", units, total >> 20, hipMalloc(&buffer, 300 << 20) == 0);
}
