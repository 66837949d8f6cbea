/* The spelling of ROCm 5 and earlier. */
#include "amd_comgr/amd_comgr.h"
