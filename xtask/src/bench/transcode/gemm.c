// Runs rocBLAS's products on the virtual GPU, and checks their results. For each, it prints the CPU seconds of the
// call, the wave instructions that it executed, and its wall seconds.
//
//     gemm TYPE:SIZE...    TYPE is f32, or f16 for products of halves that are summed as f32

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { NO_TRANSPOSE = 111, F16 = 150, F32 = 151, TO_DEVICE = 1, TO_HOST = 2 };

static void *rocblas;

static void fail(const char *what) {
  fprintf(stderr, "%s failed\n", what);
  exit(1);
}

static void *find(void *library, const char *name) {
  void *function = dlsym(library, name);
  if (!function) fail(name);
  return function;
}

// The libraries' packages have no headers, so each call gives its parameters' types.
#define CALL(name, parameters, ...) \
  if (((int (*) parameters)find(rocblas, #name))(__VA_ARGS__)) fail(#name)

static double spent(void) {
  const int processes[] = {RUSAGE_SELF, RUSAGE_CHILDREN};
  double seconds = 0;
  for (int i = 0; i < 2; i++) {
    struct rusage usage;
    getrusage(processes[i], &usage);
    seconds += usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
  }
  return seconds;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// Sums of such products are exact as halves, up to a size of 2048.
static int element(int index, int salt) { return (index * salt >> 3) % 3 - 1; }

static void *matrix(int type, int size, int salt) {
  const size_t bytes = (size_t)size * size * (type == F16 ? 2 : 4);
  void *host = malloc(bytes), *device;
  for (int i = 0; i < size * size; i++) {
    if (type == F16) ((_Float16 *)host)[i] = element(i, salt);
    else ((float *)host)[i] = element(i, salt);
  }
  CALL(hipMalloc, (void **, size_t), &device, bytes);
  CALL(hipMemcpy, (void *, void *, size_t, int), device, host, bytes, TO_DEVICE);
  free(host);
  return device;
}

static void multiply(void *handle, int type, int n) {
  uint64_t (*executed)(void) = find(RTLD_DEFAULT, "waveport_vgpu_instructions");
  void *a = matrix(type, n, 37), *b = matrix(type, n, 59), *c = matrix(type, n, 11), *host = malloc(4 * n * n);
  const float one = 1, zero = 0;
  CALL(hipDeviceSynchronize, (void));
  const uint64_t before = executed();
  const double start = spent(), wall_start = now();
  CALL(rocblas_gemm_ex,
       (void *, int, int, int, int, int, const void *, void *, int, int, void *, int, int, const void *, void *, int,
        int, void *, int, int, int, int, int, int),
       handle, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, &one, a, type, n, b, type, n, &zero, c, type, n, c, type, n, F32, 0,
       0, 0);
  CALL(hipDeviceSynchronize, (void));
  const double wall = now() - wall_start;
  printf("%f %llu %f\n", spent() - start, (unsigned long long)(executed() - before), wall);

  CALL(hipMemcpy, (void *, void *, size_t, int), host, c, (size_t)n * n * (type == F16 ? 2 : 4), TO_HOST);
  signed char *rows = malloc(2 * n * n), *columns = rows + n * n;
  for (int i = 0; i < n * n; i++) rows[i] = element(i / n + i % n * n, 37), columns[i] = element(i, 59);
  for (int i = 0; i < n * n; i++) {
    int sum = 0;
    for (int k = 0; k < n; k++) sum += rows[i % n * n + k] * columns[i / n * n + k];
    if (sum != (type == F16 ? (float)((_Float16 *)host)[i] : ((float *)host)[i])) fail("the check of the product");
  }
  free(rows);
  free(host);
}

int main(int count, char **words) {
  if (!(rocblas = dlopen("librocblas.so.5", RTLD_NOW | RTLD_GLOBAL))) fail("loading librocblas.so.5");
  void *handle;
  CALL(rocblas_create_handle, (void **), &handle);
  for (int i = 1; i < count; i++) multiply(handle, strncmp(words[i], "f16:", 4) ? F32 : F16, atoi(words[i] + 4));
}
