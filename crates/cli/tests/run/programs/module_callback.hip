// Calls a device function that lies in another code object, as rocFFT calls a user's callback.

#include "hip.h"

typedef unsigned (*Operation)(unsigned);

#ifdef MODULE
__device__ __attribute__((noinline)) unsigned triple(unsigned x) { return 3 * x; }
extern "C" __global__ void publish(Operation *place) { *place = triple; }
#else
__global__ void apply(Operation *operation, unsigned *out) { out[THREAD] = (*operation)(THREAD); }

int main(int, char **paths) {
  Module module;
  Function publish;
  Operation *place = (Operation *)shared_words(2);
  unsigned *out = shared_words(8);
  void *args[] = {&place};
  OK(hipModuleLoad(&module, paths[1]));
  OK(hipModuleGetFunction(&publish, module, "publish"));
  OK(hipModuleLaunchKernel(publish, 1, 1, 1, 1, 1, 1, 0, 0, args, 0));
  apply<<<1, 8>>>(place, out);
  finish();
  printf("%u\n", out[7]);
}
#endif
