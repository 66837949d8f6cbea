/* Reads kpack archives, and finds the GPU code of split binaries in them.
 *
 * Threads may share an archive or a cache until it is closed. Functions that return nothing accept null. */
#ifndef ROCM_KPACK_H
#define ROCM_KPACK_H

#include "kpack_export.h"
#include "kpack_types.h"

#ifdef __cplusplus
extern "C" {
#endif

KPACK_API kpack_error_t kpack_open(const char *path, kpack_archive_t *archive);
KPACK_API void kpack_close(kpack_archive_t archive);

/* The strings last as long as the archive. Keys, here called binaries, come in byte order. */
KPACK_API kpack_error_t kpack_get_architecture_count(kpack_archive_t archive, size_t *count);
KPACK_API kpack_error_t kpack_get_architecture(kpack_archive_t archive, size_t index, const char **arch);
KPACK_API kpack_error_t kpack_get_binary_count(kpack_archive_t archive, size_t *count);
KPACK_API kpack_error_t kpack_get_binary(kpack_archive_t archive, size_t index, const char **key);

/* The key, with its `#N`, and the arch must match exactly. The caller owns the result. */
KPACK_API kpack_error_t kpack_get_kernel(kpack_archive_t archive, const char *key, const char *arch, void **data,
                                         size_t *size);
KPACK_API void kpack_free_kernel(void *data);

KPACK_API kpack_error_t kpack_enumerate_architectures(const char *archive_path, kpack_arch_callback_t callback,
                                                      void *user);

/* A cache keeps archives open. It reads the ROCM_KPACK_ variables once, when it is created. */
KPACK_API kpack_error_t kpack_cache_create(kpack_cache_t *cache);
KPACK_API void kpack_cache_destroy(kpack_cache_t cache);

/* The file that is mapped at an address, and the address's offset in it. `offset` may be null. */
KPACK_API kpack_error_t kpack_discover_binary_path(const void *address, char *path, size_t capacity, size_t *offset);

/* `marker` and `co_index` are a split wrapper's. `arches` are ISA names or target ids, best first.
 * The caller owns the result. */
KPACK_API kpack_error_t kpack_load_code_object(kpack_cache_t cache, const void *marker, const char *binary_path,
                                               uint32_t co_index, const char *const *arches, size_t arch_count,
                                               void **data, size_t *size);
KPACK_API void kpack_free_code_object(void *data);

#ifdef __cplusplus
}
#endif

#endif
