// Tells whether a call to a device function of the module that the argument names would trap. It only reads the first
// instruction, since the emulator follows no call into another code object.

#include "hip.h"

extern "C" int hipModuleGetGlobal(void *, size_t *, Module, const char *);

using Callback = unsigned (*)(unsigned);

static __device__ unsigned twice(unsigned number) { return 2 * number; }
__device__ __attribute__((used)) Callback callback = twice;

__global__ void peek(unsigned **function, unsigned *out) { *out = **function; }

int main(int, char **words) {
  Module module;
  unsigned **function;
  size_t size;
  unsigned *out = shared_words(1);
  OK(hipModuleLoad(&module, words[1]));
  OK(hipModuleGetGlobal(&function, &size, module, "callback"));
  peek<<<1, 1>>>(function, out);
  finish();
  const unsigned s_trap_2 = 0xbf920002;
  puts(*out == s_trap_2 ? "traps" : "runs");
}
