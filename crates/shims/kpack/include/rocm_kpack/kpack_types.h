#ifndef ROCM_KPACK_TYPES_H
#define ROCM_KPACK_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct kpack_archive *kpack_archive_t;
typedef struct kpack_cache *kpack_cache_t;

/* Returns false to stop the walk. */
typedef bool (*kpack_arch_callback_t)(const char *arch, void *user);

typedef enum kpack_error {
  KPACK_SUCCESS = 0,
  KPACK_ERROR_INVALID_ARGUMENT = 1, /* A null pointer, a bad index, no arches, or a short buffer. */
  KPACK_ERROR_FILE_NOT_FOUND = 2,
  KPACK_ERROR_INVALID_FORMAT = 3,
  KPACK_ERROR_UNSUPPORTED_VERSION = 4, /* Also an unknown compression scheme. */
  KPACK_ERROR_KERNEL_NOT_FOUND = 5,
  KPACK_ERROR_DECOMPRESSION_FAILED = 6, /* Also a checksum that does not match. */
  KPACK_ERROR_OUT_OF_MEMORY = 7,
  KPACK_ERROR_NOT_IMPLEMENTED = 8, /* Also ROCM_KPACK_DISABLE. */
  KPACK_ERROR_IO_ERROR = 9,        /* Also an empty file. */
  KPACK_ERROR_MSGPACK_PARSE_FAILED = 10,
  KPACK_ERROR_PATH_DISCOVERY_FAILED = 11,
  KPACK_ERROR_INVALID_METADATA = 12,
  KPACK_ERROR_ARCHIVE_NOT_FOUND = 13,
  KPACK_ERROR_ARCH_NOT_FOUND = 14
} kpack_error_t;

#endif
