// An HSA tool that makes the ROCr below it look like one after 7.2 to the tools above it. It hands over packets in
// batches, runs extended dispatch packets, and prints what reaches it.

#include "later_rocr.h"

ExtensionTable extensions;
static ExtensionTable real;

using Packet = hsa_kernel_dispatch_packet_t;
using Writer = void (*)(const Packet *, uint64_t);
using Handler = void (*)(const Packet *, uint64_t count, uint64_t first, void *data, Writer);

struct Interceptor {
  hsa_queue_t *queue;
  Handler handler;
  void *data;
};

static Writer real_write;

static void submit(const Packet *given, uint64_t count) {
  Packet packets[64];
  printf("batch of %lu, ", count);
  for (uint64_t i = 0; i < count; i++) {
    const auto &extended = (const ExtendedDispatch &)given[i];
    auto &packet = packets[i] = given[i];
    if ((packet.header & 255) != HSA_PACKET_TYPE_VENDOR_SPECIFIC) continue;
    EQUAL(extended.format, 3);
    packet.header |= HSA_PACKET_TYPE_KERNEL_DISPATCH;
    packet.setup = extended.setup;
    packet.grid_size_x = extended.clusters_x * extended.cluster_size[0] * extended.workgroup_size[0];
    packet.grid_size_y = packet.grid_size_z = 1;
  }
  real_write(packets, count);
}

// ROCr 6 hands over one packet at a time, and ROCr 7 all that are ready.
static void gather(const Packet *packets, uint64_t count, uint64_t first, Interceptor *above, Writer write) {
  static Packet batch[64];
  static uint64_t size;
  memcpy(batch + size, packets, count * sizeof(Packet));
  size += count;
  if (first + count < hsa_queue_load_write_index_relaxed(above->queue)) return;
  real_write = write;
  above->handler(batch, size, first + count - size, above->data, submit);
  size = 0;
}

static int intercept_register(hsa_queue_t *queue, Handler handler, void *data) {
  return real.call(INTERCEPT_REGISTER, queue, gather, new Interceptor{queue, handler, data});
}

static int set_priority(hsa_queue_t *, unsigned priority) { return !printf("priority %u, ", priority); }
static int set_unit_mask(hsa_queue_t *, unsigned, const unsigned *mask) { return !printf("mask %u, ", *mask); }
static int create(hsa_agent_t, QueueDescriptor *it, unsigned) { return !printf("engine %u, ", it->engine); }

// No tool would see the packets of a queue from ROCr's own pool.
static int unseen() { abort(); }

struct Root {
  uint32_t version[4];
  void *core;
  ExtensionTable *extensions;
};

static ExtensionTable **place, *original;

extern "C" bool OnLoad(Root *root) {
  original = *(place = &root->extensions);
  memcpy(&real, original, original->bytes < sizeof real ? original->bytes : sizeof real);
  extensions = real;
  extensions.bytes = sizeof extensions;
  extensions.slots[INTERCEPT_REGISTER] = (void *)intercept_register;
  extensions.slots[SET_PRIORITY] = (void *)set_priority;
  extensions.slots[SET_UNIT_MASK] = (void *)set_unit_mask;
  extensions.slots[QUEUE_CREATE] = (void *)create;
  extensions.slots[COUNTED_ACQUIRE] = extensions.slots[COUNTED_RELEASE] = (void *)unseen;
  *place = &extensions;
  return true;
}

extern "C" void OnUnload() { *place = original; }
