/* waveport's libamd_comgr.so: translating code objects for another processor, and rewriting them for another stepping.
 *
 * Names, values and layouts are those of ROCm's COMGR. The library also exports the rest of COMGR, which it passes on
 * to the real one; include ROCm's header before this one for that.
 * Calls may run concurrently. Reasons for failures go to standard error
 * if AMD_COMGR_EMIT_VERBOSE_LOGS is set. */

#ifndef WAVEPORT_AMD_COMGR_H_
#define WAVEPORT_AMD_COMGR_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The guard of ROCm's header, which has all of this part. */
#ifndef AMD_COMGR_H_
#define AMD_COMGR_H_

#define AMD_COMGR_INTERFACE_VERSION_MAJOR 3
#define AMD_COMGR_INTERFACE_VERSION_MINOR 4

#ifndef AMD_COMGR_API
#define AMD_COMGR_API
#endif

typedef enum amd_comgr_status_s {
  AMD_COMGR_STATUS_SUCCESS = 0,
  AMD_COMGR_STATUS_ERROR = 1,
  AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT = 2,
  AMD_COMGR_STATUS_ERROR_OUT_OF_RESOURCES = 3
} amd_comgr_status_t;

amd_comgr_status_t amd_comgr_status_string(amd_comgr_status_t status, const char **text);

/* The real COMGR's version if the process has one, and else this header's. */
void amd_comgr_get_version(size_t *major, size_t *minor);

/* Data objects. */

typedef struct amd_comgr_data_s {
  uint64_t handle;
} amd_comgr_data_t;

typedef enum amd_comgr_data_kind_s {
  AMD_COMGR_DATA_KIND_UNDEF = 0x0,
  AMD_COMGR_DATA_KIND_SOURCE = 0x1,
  AMD_COMGR_DATA_KIND_INCLUDE = 0x2,
  AMD_COMGR_DATA_KIND_PRECOMPILED_HEADER = 0x3,
  AMD_COMGR_DATA_KIND_DIAGNOSTIC = 0x4,
  AMD_COMGR_DATA_KIND_LOG = 0x5,
  AMD_COMGR_DATA_KIND_BC = 0x6,
  AMD_COMGR_DATA_KIND_RELOCATABLE = 0x7,
  AMD_COMGR_DATA_KIND_EXECUTABLE = 0x8,
  AMD_COMGR_DATA_KIND_BYTES = 0x9,
  AMD_COMGR_DATA_KIND_FATBIN = 0x10,
  AMD_COMGR_DATA_KIND_AR = 0x11,
  AMD_COMGR_DATA_KIND_BC_BUNDLE = 0x12,
  AMD_COMGR_DATA_KIND_AR_BUNDLE = 0x13,
  AMD_COMGR_DATA_KIND_OBJ_BUNDLE = 0x14,
  AMD_COMGR_DATA_KIND_SPIRV = 0x15,
  AMD_COMGR_DATA_KIND_LAST = AMD_COMGR_DATA_KIND_SPIRV
} amd_comgr_data_kind_t;

amd_comgr_status_t amd_comgr_create_data(amd_comgr_data_kind_t kind, amd_comgr_data_t *data);
amd_comgr_status_t amd_comgr_release_data(amd_comgr_data_t data);
amd_comgr_status_t amd_comgr_get_data_kind(amd_comgr_data_t data, amd_comgr_data_kind_t *kind);

/* These copy what they are given. */
amd_comgr_status_t amd_comgr_set_data(amd_comgr_data_t data, size_t size, const char *bytes);
amd_comgr_status_t amd_comgr_set_data_name(amd_comgr_data_t data, const char *name);

/* A null buffer asks for the size, which includes a string's NUL. Otherwise *size is that size. */
amd_comgr_status_t amd_comgr_get_data(amd_comgr_data_t data, size_t *size, char *bytes);
amd_comgr_status_t amd_comgr_get_data_name(amd_comgr_data_t data, size_t *size, char *name);
amd_comgr_status_t amd_comgr_get_data_isa_name(amd_comgr_data_t data, size_t *size, char *isa_name);

#endif

/* ROCm's header has its own declarations of the rest from this version on. */
#ifndef AMD_COMGR_VERSION_3_2

/* Rewriting.
 *
 * Both names have the same gfx12.5 processor. That of gfx1250 may end in ":gfx1250-b0-specific+" for B0 or in
 * ":gfx1250-b0-specific-" for A0; without either, the source is B0 and the target A0. The input has the kind EXECUTABLE.
 * On success *output is a new object that the caller releases, and otherwise it is not written. INVALID_ARGUMENT is for
 * bad data, names or options, and ERROR for a site that cannot be patched. */

typedef enum amd_comgr_hotswap_rewrite_flag_s {
  AMD_COMGR_HOTSWAP_REWRITE_FLAG_NONE = 0,
  AMD_COMGR_HOTSWAP_REWRITE_FLAG_ENTRY_TRAMPOLINES = 1 << 0,
  AMD_COMGR_HOTSWAP_REWRITE_FLAG_STRICT_MODE = 1 << 1
} amd_comgr_hotswap_rewrite_flag_t;

typedef struct amd_comgr_hotswap_rewrite_options_s {
  size_t size; /* At least that of this structure. */
  uint64_t flags;
} amd_comgr_hotswap_rewrite_options_t;

amd_comgr_status_t amd_comgr_hotswap_rewrite(amd_comgr_data_t input, const char *source_isa_name,
                                             const char *target_isa_name, amd_comgr_data_t *output);
amd_comgr_status_t amd_comgr_hotswap_rewrite_with_options(amd_comgr_data_t input, const char *source_isa_name,
                                                          const char *target_isa_name,
                                                          const amd_comgr_hotswap_rewrite_options_t *rewrite_options,
                                                          amd_comgr_data_t *output);

/* Translation.
 *
 * The input has the kind EXECUTABLE, and ISA names are in full, such as "amdgcn-amd-amdhsa--gfx942". On success *output
 * is a new object that the caller releases, and otherwise it is not written. INVALID_ARGUMENT is for bad data, names or
 * options, and ERROR for a refusal. Each kernel is compared with its source in an emulator, and one that differs is
 * refused, unless the variable WAVEPORT_NO_VERIFY is set. WAVEPORT_ENGINE may be auto, transcode or llvm. */

typedef enum amd_comgr_hotswap_transpile_option_flags_s {
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_CACHE_DISABLE = 1 << 0,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_CACHE_READONLY = 1 << 1,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_STRICT = 1 << 2,                       /* Translation is always strict. */
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_ASSUME_HIP_GLOBAL_OFFSET_ZERO = 1 << 3 /* No effect. */
} amd_comgr_hotswap_transpile_option_flags_t;

typedef struct amd_comgr_hotswap_transpile_options_s {
  size_t size;                    /* At least that of this structure. */
  const char *cache_directory;    /* Null or empty for no cache. */
  const char *cache_skip_kernels; /* Comma-separated symbols. A translation with one of them bypasses the cache. */
  const char *hotswap_rules_path; /* No effect. */
  uint64_t flags;
} amd_comgr_hotswap_transpile_options_t;

enum { AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_VERSION_2 = 2 };

typedef enum amd_comgr_hotswap_transpile_options_v2_flags_s {
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_CACHE_DISABLE = 1 << 0,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_CACHE_READONLY = 1 << 1,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_STRICT = 1 << 2,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_ASSUME_HIP_GLOBAL_OFFSET_ZERO = 1 << 3,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_USE_OPT_LEVEL = 1 << 4,
  AMD_COMGR_HOTSWAP_TRANSPILE_OPTIONS_V2_USE_KERNEL_NAME = 1 << 5
} amd_comgr_hotswap_transpile_options_v2_flags_t;

typedef struct amd_comgr_hotswap_transpile_options_v2_s {
  uint32_t version; /* 2 */
  const char *cache_directory;
  const char *cache_skip_kernels;
  const char *hotswap_rules_path;
  uint64_t flags;
  const char *kernel_name; /* With USE_KERNEL_NAME, the output has only this kernel, and its own copy of the data. */
  uint32_t opt_level;      /* With USE_OPT_LEVEL, 0 to 3. No effect. */
} amd_comgr_hotswap_transpile_options_v2_t;

typedef struct amd_comgr_hotswap_transpile_result_s {
  uint64_t handle;
} amd_comgr_hotswap_transpile_result_t;

amd_comgr_status_t amd_comgr_hotswap_transpile(amd_comgr_data_t input, const char *source_isa_name,
                                               const char *target_isa_name, amd_comgr_data_t *output);

/* The options and the result may be null. A result is written with SUCCESS and with ERROR, and must be destroyed. */
amd_comgr_status_t amd_comgr_hotswap_transpile_with_options(amd_comgr_data_t input, const char *source_isa_name,
                                                            const char *target_isa_name,
                                                            const amd_comgr_hotswap_transpile_options_t *options,
                                                            amd_comgr_data_t *output,
                                                            amd_comgr_hotswap_transpile_result_t *result);
amd_comgr_status_t amd_comgr_hotswap_transpile_with_options_v2(amd_comgr_data_t input, const char *source_isa_name,
                                                               const char *target_isa_name,
                                                               const amd_comgr_hotswap_transpile_options_v2_t *options,
                                                               amd_comgr_data_t *output,
                                                               amd_comgr_hotswap_transpile_result_t *result);

typedef enum amd_comgr_hotswap_cache_lookup_status_s {
  AMD_COMGR_HOTSWAP_CACHE_LOOKUP_DISABLED = 0,
  AMD_COMGR_HOTSWAP_CACHE_LOOKUP_BYPASSED = 1,
  AMD_COMGR_HOTSWAP_CACHE_LOOKUP_MISS = 2,
  AMD_COMGR_HOTSWAP_CACHE_LOOKUP_HIT = 3,
  AMD_COMGR_HOTSWAP_CACHE_LOOKUP_INVALID = 4 /* Never given: a damaged entry is a miss. */
} amd_comgr_hotswap_cache_lookup_status_t;

typedef enum amd_comgr_hotswap_cache_write_status_s {
  AMD_COMGR_HOTSWAP_CACHE_WRITE_NOT_ATTEMPTED = 0,
  AMD_COMGR_HOTSWAP_CACHE_WRITE_SUCCESS = 1,
  AMD_COMGR_HOTSWAP_CACHE_WRITE_FAILED = 2 /* The translation still succeeds. */
} amd_comgr_hotswap_cache_write_status_t;

typedef enum amd_comgr_hotswap_transpile_result_info_s {
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_SUCCESS = 0,               /* bool */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_HIT = 1,             /* bool */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_LOOKUP = 2,          /* amd_comgr_hotswap_cache_lookup_status_t */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_WRITE = 3,           /* amd_comgr_hotswap_cache_write_status_t */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_LIFTED_COUNT = 4,          /* int64_t: instructions in kernels not refused */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_TOTAL_COUNT = 5,           /* int64_t: instructions in all kernels asked for */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_SCALED_DISPATCH_FACTOR = 6 /* int64_t: always 1 */
} amd_comgr_hotswap_transpile_result_info_t;

typedef enum amd_comgr_hotswap_transpile_result_string_s {
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_BACKEND = 0,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_SOURCE_GFX = 1,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_TARGET_GFX = 2,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_KEY = 3,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_DETAIL = 4,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_METADATA_PATH = 5, /* Both name the entry's one file. */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_CACHE_OBJECT_PATH = 6,
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_FAIL_REASON = 7, /* refused, unsupported_pair, no_such_kernel or llvm_failed */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_FAIL_DETAIL = 8, /* A line for each kernel, with its offset and instruction. */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_TIMING_JSON = 9, /* Empty unless HSA_HOTSWAP_TIMING is set. */
  AMD_COMGR_HOTSWAP_TRANSPILE_RESULT_KERNEL_NAME = 10
} amd_comgr_hotswap_transpile_result_string_t;

amd_comgr_status_t amd_comgr_hotswap_transpile_result_get_info(amd_comgr_hotswap_transpile_result_t result,
                                                               amd_comgr_hotswap_transpile_result_info_t info,
                                                               void *value);

/* A null buffer asks for the size, which includes the NUL. A smaller buffer is INVALID_ARGUMENT. */
amd_comgr_status_t amd_comgr_hotswap_transpile_result_get_string(amd_comgr_hotswap_transpile_result_t result,
                                                                 amd_comgr_hotswap_transpile_result_string_t field,
                                                                 size_t *size, char *value);

amd_comgr_status_t amd_comgr_destroy_hotswap_transpile_result(amd_comgr_hotswap_transpile_result_t result);

#endif

#ifdef __cplusplus
}
#endif

#endif
