// The part of HIP's interface that the test programs use. The runtime's package has no headers.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))

#define THREAD __builtin_amdgcn_workitem_id_x()
#define GLOBAL (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + THREAD)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

typedef struct OpaqueStream *Stream;
typedef struct OpaqueEvent *Event;
typedef struct OpaqueGraph *Graph;
typedef struct OpaqueNode *Node;
typedef struct OpaqueModule *Module;
typedef struct OpaqueFunction *Function;

struct KernelNode {
  dim3 block;
  void **extra;
  void *function;
  dim3 grid;
  void **args;
  unsigned lds;
};

// `hipDeviceProp_t` of HIP 6.
struct Properties {
  char before_warp_size[308];
  int warp_size;
  char before_name[848];
  char name[256];
  char rest[56];
};

enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3 };
enum { WARP_SIZE_ATTRIBUTE = 87, LDS_ATTRIBUTE = 74, MAX_DYNAMIC_LDS_ATTRIBUTE = 8 };

extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds = 0, Stream = 0);
int hipLaunchKernel(const void *, dim3 grid, dim3 block, void **args, size_t lds, Stream);
int hipLaunchCooperativeKernel(const void *, dim3 grid, dim3 block, void **args, unsigned lds, Stream);
int hipGetDeviceCount(int *);
int hipSetDevice(int);
int hipGetLastError();
int hipDeviceSynchronize();
int hipGetDevicePropertiesR0600(Properties *, int device);
int hipDeviceGetAttribute(int *, int attribute, int device);
int hipMalloc(void *, size_t);
int hipMallocManaged(void *, size_t, unsigned flags = 1);
int hipHostMalloc(void *, size_t, unsigned flags = 0);
int hipFree(void *);
int hipMemset(void *, int, size_t);
int hipMemcpy(void *, const void *, size_t, int direction);
int hipMemcpyToSymbol(const void *, const void *, size_t, size_t offset = 0, int direction = TO_DEVICE);
int hipGetSymbolAddress(void *, const void *);
int hipStreamCreateWithFlags(Stream *, unsigned non_blocking);
int hipLaunchHostFunc(Stream, void (*)(void *), void *);
int hipStreamSynchronize(Stream);
int hipStreamWaitEvent(Stream, Event, unsigned flags = 0);
int hipStreamBeginCapture(Stream, int mode = 0);
int hipStreamEndCapture(Stream, Graph *);
int hipGraphInstantiateWithFlags(Graph *, Graph, unsigned long long flags = 0);
int hipGraphCreate(Graph *, unsigned flags = 0);
int hipGraphAddKernelNode(Node *, Graph, const Node *dependencies, size_t count, const KernelNode *);
int hipGraphKernelNodeSetParams(Node, const KernelNode *);
int hipGraphExecKernelNodeSetParams(Graph, Node, const KernelNode *);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int *, const void *, int threads, size_t lds);
int hipGraphLaunch(Graph, Stream);
int hipEventCreate(Event *);
int hipEventRecord(Event, Stream);
int hipEventSynchronize(Event);
int hipEventElapsedTime(float *, Event, Event);
int hipModuleLoad(Module *, const char *path);
int hipModuleLoadData(Module *, const void *);
int hipModuleLoadDataEx(Module *, const void *, unsigned count, void *options, void **values);
int hipModuleUnload(Module);
int hipModuleGetFunction(Function *, Module, const char *);
int hipModuleLaunchKernel(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned lds, Stream,
                          void **args, void **extra);
int hipExtModuleLaunchKernel(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, size_t lds, Stream,
                             void **args, void **extra, Event, Event, unsigned flags);
int hipFuncSetAttribute(const void *, int attribute, int value);
int hipGetFuncBySymbol(Function *, const void *);
int hipGetProcAddress(const char *, void **, int version, unsigned long flags, int *status);
}

#define EQUAL(actual, expected)                                                                  \
  do {                                                                                           \
    long long got = (actual), wanted = (expected);                                               \
    if (got != wanted) {                                                                         \
      fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", __FILE__, __LINE__, #actual, got, wanted); \
      exit(99);                                                                                  \
    }                                                                                            \
  } while (0)

#define OK(call) EQUAL(call, 0)

__device__ inline void sync_threads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Zeros that the host and the device share.
inline unsigned *shared_words(size_t count) {
  unsigned *words;
  OK(hipHostMalloc(&words, 4 * count));
  return (unsigned *)memset(words, 0, 4 * count);
}

inline void finish() {
  OK(hipGetLastError());
  OK(hipDeviceSynchronize());
}

// HIP's event thread takes the loader's lock for its first event, and HIP waits for that thread within `dlclose`.
inline void finish_before_dlclose() {
  OK(hipLaunchHostFunc(0, [](void *) {}, nullptr));
  finish();
}

inline void *read_file(const char *path) {
  const size_t limit = 1 << 24;
  void *bytes = malloc(limit);
  FILE *file = fopen(path, "rb");
  EQUAL(file && fread(bytes, 1, limit, file) < limit, true);
  fclose(file);
  return bytes;
}
