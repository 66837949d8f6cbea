/* Translates the first file for gfx942, and writes it to the second. A third word names its ISA, if not gfx1250. */

#include <amd_comgr.h>

#include "check.h"

int main(int count, char **words) {
  amd_comgr_data_t output;
  size_t size;
  const void *bytes;
  const char *source = count > 3 ? words[3] : ISA "gfx1250";
  CHECK(count >= 3);
  if (amd_comgr_hotswap_transpile(read_executable(words[1]), source, ISA "gfx942", &output)) return 1;
  bytes = take_bytes(output, &size);
  CHECK(fwrite(bytes, 1, size, fopen(words[2], "wb")) == size);
  return 0;
}
