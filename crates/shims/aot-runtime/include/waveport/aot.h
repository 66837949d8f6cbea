/* Launches the kernels of a library that `waveport aot build` made. Every function may be called from any thread.
 * HIP is found when it is first needed, so neither its headers nor its library are needed to build a caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* After any but the first, nothing was launched, and waveport_last_error() says why. */
typedef enum waveport_status {
  WAVEPORT_SUCCESS = 0,
  WAVEPORT_ERROR_INVALID_ARGUMENT = 1, /* An unsupported value, shape, stride, alignment or type */
  WAVEPORT_ERROR_BAD_PACK = 2,         /* A pack is missing, damaged or of another version */
  WAVEPORT_ERROR_NO_HIP = 3,
  WAVEPORT_ERROR_UNSUPPORTED_GPU = 4, /* No pack is for this GPU, or can be translated for it */
  WAVEPORT_ERROR_NO_KERNEL = 5,       /* The caller and the packs come from different manifests */
  WAVEPORT_ERROR_NO_IMAGE = 6,        /* These choices were not built */
  WAVEPORT_ERROR_HIP = 7,
  WAVEPORT_ERROR_VERSION = 8, /* The caller was built for another version of a struct */
  WAVEPORT_ERROR_INTERNAL = 9
} waveport_status;

typedef enum waveport_dtype {
  WAVEPORT_NO_TYPE = 0,
  WAVEPORT_FP32 = 1,
  WAVEPORT_FP16 = 2,
  WAVEPORT_BF16 = 3,
  WAVEPORT_FP64 = 4,
  WAVEPORT_I8 = 10,
  WAVEPORT_I16 = 11,
  WAVEPORT_I32 = 12,
  WAVEPORT_I64 = 13,
  WAVEPORT_U8 = 20,
  WAVEPORT_U16 = 21,
  WAVEPORT_U32 = 22,
  WAVEPORT_U64 = 23,
  WAVEPORT_I1 = 30,
  WAVEPORT_FP8E4NV = 40,
  WAVEPORT_FP8E4B8 = 41,
  WAVEPORT_FP8E5 = 42,
  WAVEPORT_FP8E5B16 = 43
} waveport_dtype;

typedef struct waveport_library waveport_library;

typedef struct waveport_pack {
  const void *data;
  size_t size;
} waveport_pack;

/* It counts workgroups. With a zero in it, a launch does nothing. */
typedef struct waveport_grid {
  uint32_t x, y, z;
} waveport_grid;

/* Floats of every width are given as `f`. A type is its waveport_dtype, and a string its position among the choices. */
typedef union waveport_value {
  int64_t i;
  uint64_t u;
  double f;
  const void *p;
} waveport_value;

/* As a configuration: the one in the pack's lookup table. */
#define WAVEPORT_TUNED (-1)

/* The message of this thread's last error. It lasts until the next. */
const char *waveport_last_error(void);

/* Opens every FOLDER/NAME_gfx*.kpack. */
waveport_status waveport_library_open(const char *folder, const char *name, waveport_library **library);

/* The packs' bytes must outlive the library. */
waveport_status waveport_library_from_memory(const waveport_pack *packs, size_t count, waveport_library **library);

/* Waits for the devices that it used, and unloads its images. No other call may be using it. Null is allowed. */
void waveport_library_close(waveport_library *library);

/* Its targets and its kernels' ids and parameters, as JSON. That lasts as long as the library. */
const char *waveport_library_describe(const waveport_library *library);

/* Whether the library can serve the device of `stream`, which is a hipStream_t or null. */
waveport_status waveport_check_gpu(const waveport_library *library, void *stream);

/* What the typed headers call. `values` are the run-time arguments in the source's order, then the functional choices.
 * `grid` may be null if the manifest has one. `configuration` counts the kernel's performance choices from 0. */
waveport_status waveport_launch(const waveport_library *library, uint64_t kernel, void *stream, const waveport_grid *grid,
                                int32_t configuration, const waveport_value *values, size_t count);

/* For callers that do not link HIP: hipMalloc, hipFree, and a hipMemcpy in any direction that first waits for the GPU. */
waveport_status waveport_allocate(void **pointer, size_t size);
waveport_status waveport_free(void *pointer);
waveport_status waveport_copy(void *to, const void *from, size_t size);

/* Any other function of the HIP that the library uses. */
waveport_status waveport_hip_function(const char *name, void **function);

#ifdef __cplusplus
}
#endif
