// Shares the middle of a buffer, of as many words as its argument says, with a child. It also passes the child a
// descriptor of memory that nothing else holds any more.

#include <fcntl.h>
#include <unistd.h>

#include "memory.h"

// HIP 6.3 takes the address of the descriptor.
extern "C" int hipMemImportFromShareableHandle(Allocation *, const int *descriptor, int kind);

__global__ void add(unsigned *word, unsigned amount) { *word += amount; }

const int EXPORTED = 50;

void child() {
  unsigned *words;
  OK(hipIpcOpenMemHandle(&words, *(IpcHandle *)read_file("handle")));
  // HIP gives the start of the buffer, whichever address in it was shared.
  add<<<1, 1>>>(words + 501, 20);
  finish();
  OK(hipIpcCloseMemHandle(words));

  Allocation chunk;
  const Access access;
  OK(hipMemImportFromShareableHandle(&chunk, &EXPORTED, DESCRIPTOR_HANDLE));
  OK(hipMemAddressReserve(&words, CHUNK));
  OK(hipMemMap(words, CHUNK, 0, chunk));
  OK(hipMemSetAccess(words, CHUNK, &access, 1));
  add<<<1, 1>>>(words, 30);
  finish();
  EQUAL(word_at(words), 33);
}

int main(int count, char **arguments) {
  if (count == 1) return child(), 0;
  unsigned *words, *range;
  IpcHandle handle;
  OK(hipMalloc(&words, 4 * atoi(arguments[1])));
  add<<<1, 1>>>(words + 501, 2);
  OK(hipIpcGetMemHandle(&handle, words + 500));
  EQUAL(write(creat("handle", 0600), &handle, sizeof handle), sizeof handle);

  int descriptor;
  OK(hipMemAddressReserve(&range, CHUNK));
  const Allocation chunk = map_chunk(range);
  add<<<1, 1>>>(range, 3);
  finish();
  OK(hipMemExportToShareableHandle(&descriptor, chunk, DESCRIPTOR_HANDLE));
  EQUAL(dup2(descriptor, EXPORTED), EXPORTED);
  OK(hipMemUnmap(range, CHUNK));
  OK(hipMemRelease(chunk));

  OK(system(arguments[0]));
  EQUAL(word_at(words + 501), 22);
  puts("passed");
}
