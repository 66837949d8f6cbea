// Has no kernels. It loads the module that is named for the GPU, or with EMBEDDED the one that it holds as data.

#include "hip.h"

#ifdef EMBEDDED
static const unsigned char image[] = {
#embed EMBEDDED
};
#endif

int main(int, char **words) {
  Properties properties;
  Module module;
  Function function;
  char path[300], *out = (char *)shared_words(8);
  void *args[] = {&out};
  OK(hipGetDevicePropertiesR0600(&properties, 0));
  snprintf(path, sizeof path, words[1], strtok(properties.name, ":"));
#ifdef EMBEDDED
  OK(hipModuleLoadData(&module, image));
#else
  OK(hipModuleLoad(&module, path));
#endif
  OK(hipModuleGetFunction(&function, module, "tell"));
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, args, 0));
  finish();
  printf("sees %s, loads %s\n", properties.name, out);
}
