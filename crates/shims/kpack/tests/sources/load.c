/* `load BINARY MARKER_FILE COUNT ARCH` prints the code objects of a binary that is not loaded. */
#include <assert.h>
#include <rocm_kpack/kpack.h>
#include <stdio.h>
#include <stdlib.h>

int main(int word_count, char **words) {
  static char marker[4096];
  kpack_cache_t cache;
  assert(word_count == 5 && fread(marker, 1, sizeof marker, fopen(words[2], "r")) && !kpack_cache_create(&cache));
  for (int index = 0; index < atoi(words[3]); index++) {
    const char *arch = words[4];
    void *data;
    size_t size;
    assert(!kpack_load_code_object(cache, marker, words[1], index, &arch, 1, &data, &size));
    fwrite(data, 1, size, stdout);
    kpack_free_code_object(data);
  }
  kpack_cache_destroy(cache);
}
