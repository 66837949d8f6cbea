// Runs the emulator's peers, and prints the wall seconds of the best of three calls, after one that warms up.
// With RUNS=1 it times a single call.
//
//     peers opencl SOURCE KERNEL GROUPS INPUT OUTPUT    a kernel on PoCL, or on $OPENCL_LIBRARY
//     peers hip MODULE KERNEL GROUPS INPUT OUTPUT       the same through HIP
//     peers sgemm SIZE                                  a product in OpenBLAS

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *library;

static void *checked(void *pointer, const char *what) {
  if (pointer) return pointer;
  fprintf(stderr, "%s failed\n", what);
  exit(1);
}

// The libraries' packages have no headers, so each call gives its parameters' types.
#define CALL(result, name, parameters, ...) ((result(*) parameters)checked(dlsym(library, #name), #name))(__VA_ARGS__)
#define DO(name, ...) checked(CALL(int, name, __VA_ARGS__) ? NULL : "", #name)
#define MAKE(name, ...) checked(CALL(void *, name, __VA_ARGS__), #name)

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

#define PRINT_BEST(call)                                                  \
  double best = 1e9;                                                      \
  for (int left = getenv("RUNS") ? atoi(getenv("RUNS")) : 4; left--;) {   \
    double start = now();                                                 \
    call;                                                                 \
    if (left < 3 && now() - start < best) best = now() - start;           \
  }                                                                       \
  printf("%f\n", best)

static void opencl(char **words) {
  enum { CPU = 2, COPY_FROM_HOST = 32 };
  static char source[1 << 16], data[1 << 24];
  const char *text = source;
  fread(source, 1, sizeof source - 1, checked(fopen(words[0], "r"), words[0]));
  const size_t bytes = fread(data, 1, sizeof data, checked(fopen(words[3], "r"), words[3]));
  const size_t group = 256, items = group * atoi(words[2]);
  void *platform, *device;
  library = checked(dlopen(getenv("OPENCL_LIBRARY") ?: "libOpenCL.so.1", RTLD_NOW), "loading OpenCL");
  DO(clGetPlatformIDs, (int, void **, void *), 1, &platform, NULL);
  DO(clGetDeviceIDs, (void *, uint64_t, int, void **, void *), platform, CPU, 1, &device, NULL);
  void *context = MAKE(clCreateContext, (void *, int, void **, void *, void *, void *), NULL, 1, &device, NULL, NULL, NULL);
  void *queue = MAKE(clCreateCommandQueue, (void *, void *, uint64_t, void *), context, device, 0, NULL);
  void *program = MAKE(clCreateProgramWithSource, (void *, int, const char **, void *, void *), context, 1, &text, NULL, NULL);
  DO(clBuildProgram, (void *, int, void *, char *, void *, void *), program, 0, NULL, "", NULL, NULL);
  void *kernel = MAKE(clCreateKernel, (void *, char *, void *), program, words[1], NULL);
  void *buffer = MAKE(clCreateBuffer, (void *, uint64_t, size_t, void *, void *), context, COPY_FROM_HOST, bytes, data, NULL);
  DO(clSetKernelArg, (void *, int, size_t, void *), kernel, 0, sizeof buffer, &buffer);
  PRINT_BEST({
    DO(clEnqueueNDRangeKernel, (void *, void *, int, void *, const size_t *, const size_t *, int, void *, void *), queue,
       kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    DO(clFinish, (void *), queue);
  });
  DO(clEnqueueReadBuffer, (void *, void *, int, size_t, size_t, void *, int, void *, void *), queue, buffer, 1, 0, bytes,
     data, 0, NULL, NULL);
  fwrite(data, 1, bytes, checked(fopen(words[4], "w"), words[4]));
}

static void hip(char **words) {
  enum { TO_DEVICE = 1, TO_HOST = 2 };
  static char data[1 << 24];
  const size_t bytes = fread(data, 1, sizeof data, checked(fopen(words[3], "r"), words[3]));
  void *module, *kernel, *buffer, *arguments[] = {&buffer};
  library = checked(dlopen("libamdhip64.so", RTLD_NOW), "loading HIP");
  DO(hipModuleLoad, (void **, char *), &module, words[0]);
  DO(hipModuleGetFunction, (void **, void *, char *), &kernel, module, words[1]);
  DO(hipMalloc, (void **, size_t), &buffer, bytes);
  DO(hipMemcpy, (void *, void *, size_t, int), buffer, data, bytes, TO_DEVICE);
  PRINT_BEST({
    DO(hipModuleLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void **, void *), kernel,
       atoi(words[2]), 1, 1, 256, 1, 1, 0, NULL, arguments, NULL);
    DO(hipStreamSynchronize, (void *), NULL);
  });
  DO(hipMemcpy, (void *, void *, size_t, int), data, buffer, bytes, TO_HOST);
  fwrite(data, 1, bytes, checked(fopen(words[4], "w"), words[4]));
}

static void sgemm(int n) {
  enum { COLUMN_MAJOR = 102, NO_TRANSPOSE = 111 };
  float *a = malloc(3 * sizeof *a * n * n), *b = a + n * n, *c = b + n * n;
  for (int i = 0; i < 3 * n * n; i++) a[i] = i % 3 - 1;
  library = checked(dlopen("libopenblas.so.0", RTLD_NOW), "loading OpenBLAS");
  PRINT_BEST(CALL(void, cblas_sgemm, (int, int, int, int, int, int, float, float *, int, float *, int, float, float *, int),
                  COLUMN_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, a, n, b, n, 0, c, n));
}

int main(int count, char **words) {
  if (count == 7) (strcmp(words[1], "hip") ? opencl : hip)(words + 2);
  else sgemm(atoi(words[2]));
}
