/* Calls the functions on one archive, rightly and wrongly. The argument is the path of multiarch_none.kpack. */
#include <assert.h>
#include <rocm_kpack/kpack.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool count_two(const char *arch, void *count) { return arch && ++*(int *)count < 2; }

static kpack_error_t open_bytes(const char *bytes, size_t size) {
  FILE *file = fopen("damaged", "w");
  fwrite(bytes, 1, size, file);
  fclose(file);
  kpack_archive_t archive;
  return kpack_open("damaged", &archive);
}

int main(int word_count, char **words) {
  assert(word_count == 2);
  kpack_archive_t archive;
  size_t size;
  const char *name;
  void *data;
  assert(kpack_open(words[1], &archive) == KPACK_SUCCESS);
  assert(!kpack_get_architecture_count(archive, &size) && size == 4);
  assert(!kpack_get_architecture(archive, 3, &name) && !strcmp(name, "gfx942"));
  assert(!kpack_get_binary_count(archive, &size) && size == 2);
  assert(!kpack_get_binary(archive, 1, &name) && !strcmp(name, "lib/libccob2.so#1"));
  assert(!kpack_get_kernel(archive, name, "gfx942", &data, &size) && size == 4568 && !memcmp(data, "\177ELF", 4));
  kpack_free_kernel(data);
  assert(kpack_get_kernel(archive, name, "gfx90a", &data, &size) == KPACK_ERROR_KERNEL_NOT_FOUND);
  assert(kpack_get_kernel(archive, NULL, "gfx942", &data, &size) == KPACK_ERROR_INVALID_ARGUMENT);
  assert(kpack_get_kernel(NULL, name, "gfx942", &data, &size) == KPACK_ERROR_INVALID_ARGUMENT);
  assert(kpack_get_binary(archive, 2, &name) == KPACK_ERROR_INVALID_ARGUMENT);
  assert(kpack_get_binary_count(archive, NULL) == KPACK_ERROR_INVALID_ARGUMENT);
  kpack_close(archive);
  kpack_close(NULL), kpack_cache_destroy(NULL), kpack_free_kernel(NULL), kpack_free_code_object(NULL);

  int count = 0;
  assert(!kpack_enumerate_architectures(words[1], count_two, &count) && count == 2);
  assert(kpack_enumerate_architectures(words[1], NULL, NULL) == KPACK_ERROR_INVALID_ARGUMENT);

  assert(kpack_open("absent", &archive) == KPACK_ERROR_FILE_NOT_FOUND);
  assert(open_bytes("", 0) == KPACK_ERROR_IO_ERROR);
  assert(open_bytes("not an archive at all", 21) == KPACK_ERROR_INVALID_FORMAT);
  assert(open_bytes("KPAK\2\0\0\0\20\0\0\0\0\0\0\0\301", 17) == KPACK_ERROR_UNSUPPORTED_VERSION);
  assert(open_bytes("KPAK\1\0\0\0\20\0\0\0\0\0\0\0\301", 17) == KPACK_ERROR_MSGPACK_PARSE_FAILED);

  char path[4096];
  static const char constant[] = "a constant";
  assert(!kpack_discover_binary_path(constant, path, sizeof path, &size));
  FILE *self = fopen(path, "r");
  assert(!fseek(self, size, SEEK_SET) && fread(path, sizeof constant, 1, self) && !strcmp(path, constant));
  assert(kpack_discover_binary_path(constant, path, 4, NULL) == KPACK_ERROR_INVALID_ARGUMENT);
  assert(kpack_discover_binary_path(path, path, sizeof path, NULL) == KPACK_ERROR_PATH_DISCOVERY_FAILED);

  /* This marker ends where readable memory does. */
  static const char marker[] = "\202\253kernel_name\241a\262kpack_search_paths\221\241b";
  size_t page = sysconf(_SC_PAGESIZE), length = sizeof marker - 1;
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(!mprotect(pages + page, page, PROT_NONE));
  void *at_end = memcpy(pages + page - length, marker, length);
  kpack_cache_t cache;
  const char *arch = "gfx942";
  assert(!kpack_cache_create(&cache));
  assert(kpack_load_code_object(cache, at_end, "x", 0, &arch, 1, &data, &size) == KPACK_ERROR_ARCHIVE_NOT_FOUND);
  assert(kpack_load_code_object(cache, at_end, "x", 0, &arch, 0, &data, &size) == KPACK_ERROR_INVALID_ARGUMENT);
  assert(kpack_load_code_object(cache, "\200", "x", 0, &arch, 1, &data, &size) == KPACK_ERROR_INVALID_METADATA);
  kpack_cache_destroy(cache);
}
