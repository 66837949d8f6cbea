// Stores to host memory that was once copied from, to freed managed memory, or to an unmapped part of a range.

#include "memory.h"

extern "C" __global__ void touch(char *byte) { *byte = 1; }

int main(int, char **words) {
  char *stray;
  if (!strcmp(words[1], "copied")) {
    // HIP pins the pages of a copy this large.
    const size_t size = 2 * CHUNK;
    char *copy;
    stray = (char *)calloc(size, 1);
    OK(hipMalloc(&copy, size));
    OK(hipMemcpy(copy, stray, size, TO_DEVICE));
  } else if (!strcmp(words[1], "freed")) {
    OK(hipMallocManaged(&stray, PAGE));
    touch<<<1, 1>>>(stray);
    OK(hipFree(stray));
  } else {
    OK(hipMemAddressReserve(&stray, 2 * CHUNK));
    map_chunk(stray);
    map_chunk(stray + CHUNK);
    OK(hipMemUnmap(stray, CHUNK));
    touch<<<1, 1>>>(stray + CHUNK);
  }
  finish();
  puts("stray");
  touch<<<1, 1>>>(stray);
  hipDeviceSynchronize();
}
