/* Stands in for HIP. For each wrapper it prints the code object for $DEVICE, or `[ERROR]`. */
#include <rocm_kpack/kpack.h>
#include <stdio.h>
#include <stdlib.h>

struct wrapper {
  uint32_t magic, version;
  const void *marker;
  uint64_t index;
};

void *__hipRegisterFatBinary(struct wrapper *wrapper) {
  static kpack_cache_t cache;
  const char *device = getenv("DEVICE");
  char path[4096];
  void *data;
  size_t size;
  kpack_error_t error = cache ? KPACK_SUCCESS : kpack_cache_create(&cache);
  if (!error) error = kpack_discover_binary_path(wrapper, path, sizeof path, NULL);
  if (!error) error = kpack_load_code_object(cache, wrapper->marker, path, wrapper->index, &device, 1, &data, &size);
  if (error) {
    printf("[%d]", error);
  } else {
    fwrite(data, 1, size, stdout);
    kpack_free_code_object(data);
  }
  return wrapper;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
