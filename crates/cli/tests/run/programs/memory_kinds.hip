// Writes to each kind of memory from a kernel, and reads it back. It needs two GPUs.

#include "memory.h"

__attribute__((managed)) unsigned variable = 5;

typedef unsigned Quad __attribute__((ext_vector_type(4), aligned(4)));

__global__ void write_quad(Quad *quad) { *quad = {1, 2, 3, 4}; }
__global__ void triple_variable() { variable *= 3; }

void check(char *address) {
  write_quad<<<1, 1>>>((Quad *)address);
  finish();
  for (int index = 0; index < 4; index++) EQUAL(word_at(address + 4 * index), index + 1);
}

void mapped() {
  char *range;
  OK(hipMemAddressReserve(&range, 2 * CHUNK));
  map_chunk(range);
  const Allocation upper = map_chunk(range + CHUNK);
  // One store straddles the two.
  check(range + CHUNK - 8);
  const Access access;
  OK(hipMemUnmap(range, CHUNK));
  OK(hipMemUnmap(range + CHUNK, CHUNK));
  OK(hipMemMap(range, CHUNK, 0, upper));
  OK(hipMemSetAccess(range, CHUNK, &access, 1));
  EQUAL(word_at(range), 3);
}

int attribute(int which, char *address, size_t size) {
  int value;
  OK(hipMemRangeGetAttribute(&value, 4, which, address, size));
  return value;
}

void managed() {
  char *pages;
  OK(hipMallocManaged(&pages, 3 * PAGE));
  OK(hipMemAdvise(pages + PAGE, PAGE, SET_READ_MOSTLY, 0));
  OK(hipMemAdvise(pages, 2 * PAGE, SET_PREFERRED_LOCATION, 1));
  OK(hipMemPrefetchAsync(pages, 3 * PAGE, 1));
  OK(hipSetDevice(1));
  finish();
  OK(hipSetDevice(0));
  check(pages + PAGE - 8);
  EQUAL(attribute(READ_MOSTLY, pages + PAGE, PAGE), 1);
  EQUAL(attribute(READ_MOSTLY, pages, 2 * PAGE), 0);
  EQUAL(attribute(PREFERRED_LOCATION, pages, 2 * PAGE), 1);
  EQUAL(attribute(PREFERRED_LOCATION, pages, 3 * PAGE), NOWHERE);
  EQUAL(attribute(LAST_PREFETCH_LOCATION, pages, 3 * PAGE), 1);

  triple_variable<<<1, 1>>>();
  finish();
  EQUAL(variable, 15);
}

int main() {
  char *memory;
  size_t pitch;
  OK(hipMallocPitch(&memory, &pitch, 100, 10));
  check(memory + 9 * pitch);
  OK(hipMallocAsync(&memory, 100, nullptr));
  check(memory);
  OK(hipFreeAsync(memory, nullptr));
  mapped();
  managed();
  puts("passed");
}
