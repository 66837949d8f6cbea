// Uses calls that HIP 6 lacks. With RUNTIME, this is the library that stands in for them.

#include <dlfcn.h>

#include "hip.h"

template <class Size> struct Configuration {
  dim3 grid, block;
  Size lds;
  Stream stream;
  void *attributes;
  unsigned count;
};

extern "C" {
int hipModuleLoadFatBinary(Module *, const void *);
int hipLaunchKernelExC(const Configuration<size_t> *, const void *, void **args);
int hipDrvLaunchKernelEx(const Configuration<unsigned> *, Function, void **args, void **extra);
int hipLibraryLoadData(Module *, const void *, void *, void *, unsigned, void *, void *, unsigned);
int hipLibraryLoadFromFile(Module *, const char *, void *, void *, unsigned, void *, void *, unsigned);
int hipLibraryGetKernel(Function *, Module, const char *);
int hipLibraryUnload(Module);
int hipFuncGetAttribute(int *, int attribute, Function);
}

#ifdef RUNTIME

// As within HIP, the intercept does not see these calls.
#define INNER(name) ((decltype(&name))dlvsym(dlopen("libamdhip64.so", RTLD_NOW), #name, "hip_4.2"))

int hipModuleLoadFatBinary(Module *module, const void *image) { return INNER(hipModuleLoadData)(module, image); }

int hipLibraryLoadData(Module *library, const void *image, void *, void *, unsigned, void *, void *, unsigned) {
  return INNER(hipModuleLoadData)(library, image);
}

int hipLibraryLoadFromFile(Module *library, const char *path, void *, void *, unsigned, void *, void *, unsigned) {
  return INNER(hipModuleLoad)(library, path);
}

int hipLibraryGetKernel(Function *kernel, Module library, const char *name) {
  return INNER(hipModuleGetFunction)(kernel, library, name);
}

int hipLibraryUnload(Module library) { return INNER(hipModuleUnload)(library); }

int hipLaunchKernelExC(const Configuration<size_t> *it, const void *kernel, void **args) {
  return INNER(hipLaunchKernel)(kernel, it->grid, it->block, args, it->lds, it->stream);
}

int hipDrvLaunchKernelEx(const Configuration<unsigned> *it, Function kernel, void **args, void **extra) {
  return INNER(hipModuleLaunchKernel)(kernel, it->grid.x, 1, 1, it->block.x, 1, 1, it->lds, it->stream, args, extra);
}

#else

__global__ void far_into_lds(unsigned *out) {
  extern __shared__ volatile unsigned words[];
  words[20000] = 7;
  *out = words[20000];
}

// The arguments are pairs of a bundle and its kernel. Each launch prints its status and its result.
int main(int count, char **words) {
  unsigned *out = shared_words(1);
  void *args[] = {&out};
  const auto tell = [&](int status) {
    OK(hipDeviceSynchronize());
    printf("%d %u\n", status, *out);
    *out = 0;
  };
  const Configuration<size_t> large = {1, 1, 100 << 10};
  tell(hipLaunchKernelExC(&large, (void *)far_into_lds, args));
  for (int i = 1; i < count; i += 2) {
    Module module;
    Function function;
    const Configuration<unsigned> small = {};
    OK(hipModuleLoadFatBinary(&module, read_file(words[i])));
    OK(hipModuleGetFunction(&function, module, words[i + 1]));
    tell(hipDrvLaunchKernelEx(&small, function, args, 0));
    for (int is_file = 0; is_file < 2; is_file++) {
      int registers = 0;
      OK(is_file ? hipLibraryLoadFromFile(&module, words[i], 0, 0, 0, 0, 0, 0)
                 : hipLibraryLoadData(&module, read_file(words[i]), 0, 0, 0, 0, 0, 0));
      OK(hipLibraryGetKernel(&function, module, words[i + 1]));
      const int status = hipFuncGetAttribute(&registers, 4, function);
      EQUAL(registers > 0, status == 0);
      tell(hipDrvLaunchKernelEx(&small, function, args, 0));
      OK(hipLibraryUnload(module));
    }
  }
}

#endif
