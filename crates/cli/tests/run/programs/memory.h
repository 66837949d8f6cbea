// HIP's calls for the kinds of memory beyond hipMalloc's.

#include "hip.h"

struct Location { int kind = 1, device = 0; };
struct AllocationProperties { int pinned = 1, handle_kind = 0; Location location; void *unused[2] = {}; };
struct Access { Location location; int read_write = 3; };
struct IpcHandle { char bytes[64]; };
typedef struct OpaqueAllocation *Allocation;

enum { DESCRIPTOR_HANDLE = 1, HOST = -1, NOWHERE = -2 };
enum { SET_READ_MOSTLY = 1, SET_PREFERRED_LOCATION = 3 };
enum { READ_MOSTLY = 1, PREFERRED_LOCATION = 2, LAST_PREFETCH_LOCATION = 4 };

extern "C" {
int hipMallocPitch(void *, size_t *pitch, size_t width, size_t height);
int hipMallocAsync(void *, size_t, Stream);
int hipFreeAsync(void *, Stream);
int hipMemGetInfo(size_t *free, size_t *total);
int hipMemAddressReserve(void *, size_t, size_t alignment = 0, void *hint = 0, unsigned long flags = 0);
int hipMemCreate(Allocation *, size_t, const AllocationProperties *, unsigned long flags = 0);
int hipMemRelease(Allocation);
int hipMemMap(void *, size_t, size_t offset, Allocation, unsigned long flags = 0);
int hipMemUnmap(void *, size_t);
int hipMemSetAccess(void *, size_t, const Access *, size_t count);
int hipMemExportToShareableHandle(int *, Allocation, int kind, unsigned long flags = 0);
int hipMemAdvise(const void *, size_t, int advice, int device);
int hipMemPrefetchAsync(const void *, size_t, int device, Stream = 0);
int hipMemRangeGetAttribute(int *, size_t, int attribute, const void *, size_t);
int hipIpcGetMemHandle(IpcHandle *, void *);
int hipIpcOpenMemHandle(void *, IpcHandle, unsigned lazy_peer_access = 1);
int hipIpcCloseMemHandle(void *);
}

const size_t PAGE = 4096, CHUNK = 2 << 20;

inline Allocation map_chunk(void *address) {
  const AllocationProperties properties = {.handle_kind = DESCRIPTOR_HANDLE};
  const Access access;
  Allocation chunk;
  OK(hipMemCreate(&chunk, CHUNK, &properties));
  OK(hipMemMap(address, CHUNK, 0, chunk));
  OK(hipMemSetAccess(address, CHUNK, &access, 1));
  return chunk;
}

inline unsigned word_at(const void *address) {
  unsigned word;
  OK(hipMemcpy(&word, address, 4, TO_HOST));
  return word;
}
