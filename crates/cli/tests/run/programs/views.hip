// A library that tells which GPU it is shown, and for which processor each kind of code that it has was built.

#include <dlfcn.h>

#include "hip.h"

extern "C" {
int hipDeviceGetName(char *, int room, int device);
int hipDeviceComputeCapability(int *major, int *minor, int device);
int hipGetDevicePropertiesR0000(void *, int device);
int hiprtcCreateProgram(void **, const char *source, const char *name, int headers, void *, void *);
int hiprtcCompileProgram(void *, int options, void *);
int hiprtcGetCode(void *, void *);
void blas_internal_describe();
}

#define TELL                                                  \
  const char name[] = __amdgcn_processor__;                   \
  for (unsigned i = 0; i < sizeof name; i++) out[i] = name[i];
#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

#if defined KERNELS
#ifndef __HIP_DEVICE_COMPILE__
#define __amdgcn_processor__ ""
#endif
extern "C" __global__ __attribute__((visibility("protected"))) void KERNELS(char *out) { TELL }
#elif defined VARIABLES
__device__ __attribute__((used)) int variable;
#endif

#if defined XLA && !defined __HIP_DEVICE_COMPILE__
struct StringView {
  size_t size;
  const char *start;
};

namespace stream_executor {
static const __attribute__((used)) StringView kSupportedGfxVersions[] = {{6, "gfx908"}, {7, "gfx1100"}};
}

extern "C" void GetPjrtApi() {}
#endif

// Every route to the device's name, version and wave size must agree.
static void print_device() {
  Properties properties, by_address, by_symbol;
  int (*get)(Properties *, int), major, minor, attribute;
  char name[256], old[1024];
  OK(hipGetDevicePropertiesR0600(&properties, 0));
  OK(hipGetProcAddress("hipGetDeviceProperties", (void **)&get, 600, 0, nullptr));
  OK(get(&by_address, 0));
  OK(((decltype(get))dlsym(dlopen("libamdhip64.so", RTLD_NOW), "hipGetDevicePropertiesR0600"))(&by_symbol, 0));
  OK(hipGetDevicePropertiesR0000(old, 0));
  OK(hipDeviceGetName(name, sizeof name, 0));
  for (const char *other : (const char *[]){by_address.name, by_symbol.name, old + 396}) OK(strcmp(other, properties.name));
  for (const char *other : (const char *[]){(char *)&properties, old}) OK(strcmp(other, name));

  const char *processor = strtok(properties.name, ":");
  const bool is_real = !strncmp(processor, getenv("WAVEPORT_VIRTUAL"), strlen(processor));
  EQUAL(strstr(name, "virtual") != nullptr, is_real);
  OK(hipDeviceComputeCapability(&major, &minor, 0));
  snprintf(name, sizeof name, "gfx%d%d", major, minor);
  OK(strncmp(name, processor, strlen(processor) - 1));
  EQUAL(((int *)&properties)[90], major);
  OK(hipDeviceGetAttribute(&attribute, 23, 0));
  EQUAL(attribute, major);
  OK(hipDeviceGetAttribute(&attribute, WARP_SIZE_ATTRIBUTE, 0));
  EQUAL(attribute, properties.warp_size);
  EQUAL(attribute, major > 9 ? 32 : 64);
  printf("sees %s", processor);
}

static void print_module(const char *verb, const void *image) {
  char *out = (char *)shared_words(8);
  void *args[] = {&out};
  Module module;
  Function function;
  if (hipModuleLoadData(&module, image)) return (void)printf(", %s nothing", verb), (void)hipGetLastError();
  OK(hipModuleGetFunction(&function, module, "tell"));
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, args, 0));
  finish();
  printf(", %s %s", verb, out);
}

#ifndef DESCRIBE
#define DESCRIBE describe
#endif

extern "C" void DESCRIBE() {
  finish_before_dlclose();
  if (!getenv("NEVER_ASKS")) print_device();
#ifdef KERNELS
  char *out = (char *)shared_words(8);
  KERNELS<<<1, 1>>>(out);
  const bool has_run = hipGetLastError() == 0;
  OK(hipDeviceSynchronize());
  printf(", runs %s", has_run ? out : "nothing");
#endif
#ifdef MODULE
  print_module("loads", read_file("module"));
#endif
#ifdef COMPILES
  void *program, *code = malloc(1 << 20);
#undef __amdgcn_processor__
  OK(hiprtcCreateProgram(&program, TEXT(extern "C" __global__ void tell(char *out) { TELL }), "tell", 0, 0, 0));
  OK(hiprtcCompileProgram(program, 0, 0));
  OK(hiprtcGetCode(program, code));
  print_module("compiles", code);
#endif
#ifdef CALLS
  printf("; ");
  blas_internal_describe();
#else
  puts("");
#endif
}

#ifdef PROGRAM
int main() { DESCRIBE(); }
#endif
