// Probes the driver, and then launches a kernel in a forked child.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hip.h"

__global__ void answer(unsigned *word) { *word = 42; }

int main() {
  OK(close(open("/dev/kfd", O_RDWR)));
  if (fork()) return wait(nullptr) < 0;
  // A hang ends the child.
  alarm(60);
  unsigned *word = shared_words(1);
  answer<<<1, 1>>>(word);
  finish();
  printf("%u\n", *word);
}
