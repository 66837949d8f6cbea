// Prints what HIP tells of each kernel, and launches the largest cooperative grid. With an argument, the kernels are
// those of that module.

#include "hip.h"

struct Attributes {
  int version, cache;
  size_t constants, scratch;
  int max_dynamic_lds, max_threads, registers, carveout, ptx;
  size_t lds;
};

extern "C" {
int hipFuncGetAttributes(Attributes *, const void *);
int hipFuncGetAttribute(int *, int attribute, Function);
int hipOccupancyMaxPotentialBlockSize(int *blocks, int *threads, const void *, size_t lds, int limit);
int hipModuleOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Function, size_t lds, int limit);
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *, Function, int threads, size_t lds);
int hipModuleLaunchCooperativeKernel(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned lds,
                                     Stream, void **args);
}

constexpr int THREADS = 256, TOO_LARGE = 720;
#define KERNEL extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, THREADS))) void

// Its translation needs far fewer registers.
KERNEL wasteful(unsigned *out) {
  asm volatile("" ::: "v250");
  if (THREAD == 0) __atomic_fetch_add(out, 1, __ATOMIC_RELAXED);
}

KERNEL crowded(unsigned *out) {
  if (THREAD != 0) return;
  volatile unsigned *words = out + 1;
  unsigned held[100];
#pragma unroll
  for (int i = 0; i < 100; i++) held[i] = words[i];
#pragma unroll
  for (int i = 0; i < 100; i++) words[i] = held[99 - i];
  __atomic_fetch_add(out, 1, __ATOMIC_RELAXED);
}

void describe(const char *path, const char *name, const void *stub) {
  Module module;
  Function function;
  int active, blocks, threads, registers, other, same;
  if (path) OK(hipModuleLoad(&module, path));
  OK(path ? hipModuleGetFunction(&function, module, name) : hipGetFuncBySymbol(&function, stub));
  OK(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&active, function, THREADS, 0));
  OK(hipModuleOccupancyMaxPotentialBlockSize(&blocks, &threads, function, 0, THREADS));
  OK(hipFuncGetAttribute(&registers, 4, function));
  printf("%s: %d registers, %d blocks of %d, %d at a time\n", name, registers, blocks, threads, active);

  unsigned *out = shared_words(101);
  void *args[] = {&out};
  const auto launch = [&](int blocks) {
    return path ? hipModuleLaunchCooperativeKernel(function, blocks, 1, 1, THREADS, 1, 1, 0, 0, args)
                : hipLaunchCooperativeKernel(stub, blocks, THREADS, args, 0, 0);
  };
  EQUAL(launch(blocks + 1), TOO_LARGE);
  EQUAL(hipGetLastError() != 0, true);
  OK(launch(blocks));
  finish();
  EQUAL(*out, blocks);
  if (path) {
    OK(hipModuleUnload(module));
    return;
  }

  Attributes attributes;
  OK(hipFuncGetAttributes(&attributes, stub));
  EQUAL(attributes.registers, registers);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&other, stub, THREADS, 0));
  EQUAL(other, active);
  OK(hipOccupancyMaxPotentialBlockSize(&other, &same, stub, 0, THREADS));
  EQUAL(other, blocks);
}

int main(int, char **words) {
  describe(words[1], "wasteful", (void *)wasteful);
  describe(words[1], "crowded", (void *)crowded);
}
