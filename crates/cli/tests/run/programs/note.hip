// Appends a number to a log, whose first word is its length.

#include "hip.h"

extern "C" __global__ void note(unsigned *log, unsigned number) { log[++log[0]] = number; }
