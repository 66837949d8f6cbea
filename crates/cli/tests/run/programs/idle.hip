// Uses HIP's own fill kernel. With an argument it also launches one of its own, without any inherited descriptor.

#include <unistd.h>

#include "hip.h"

__global__ void nothing() {}

int main(int count, char **) {
  closefrom(3);
  void *memory;
  OK(hipMalloc(&memory, 64));
  OK(hipMemset(memory, 1, 64));
  if (count > 1) nothing<<<1, 1>>>();
  finish();
}
