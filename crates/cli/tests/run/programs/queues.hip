// Launches `note` of the files `native` and `foreign` on the kind of queue that the argument names, and prints the log.

#include <fcntl.h>

#include "later_rocr.h"

hsa_agent_t gpu;
uint64_t native, foreign;
unsigned *notes, launches;

uint64_t load(const char *path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  OK(hsa_executable_freeze(executable, nullptr));
  OK(hsa_executable_get_symbol_by_name(executable, "note.kd", &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  return kernel;
}

// One ring of the doorbell submits them all. The last is foreign, and so is every second one before it.
void launch(hsa_queue_t *queue, unsigned count, bool is_extended = false) {
  const uint16_t in_order = 1 << HSA_PACKET_HEADER_BARRIER;
  const uint64_t first = hsa_queue_add_write_index_screlease(queue, count);
  hsa_signal_t done;
  OK(hsa_signal_create(count, 0, nullptr, &done));
  for (unsigned i = 0; i < count; i++) {
    auto *arguments = (uint64_t *)notes + 64 * ++launches;
    arguments[0] = (uint64_t)notes, arguments[1] = launches;
    const uint64_t kernel = (count - i) % 2 ? foreign : native;
    auto *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + (first + i) % queue->size;
    if (is_extended) {
      *(ExtendedDispatch *)slot = {in_order, 3, 1, {1, 1, 1}, 0, 1, 1, 1, {1, 1, 1}, 0, 0, 0, kernel, arguments, {}, done};
    } else {
      *slot = {};
      slot->setup = slot->workgroup_size_x = slot->workgroup_size_y = slot->workgroup_size_z = 1;
      slot->grid_size_x = slot->grid_size_y = slot->grid_size_z = 1;
      slot->kernel_object = kernel, slot->kernarg_address = arguments, slot->completion_signal = done;
      slot->header = in_order | HSA_PACKET_TYPE_KERNEL_DISPATCH;
    }
  }
  hsa_signal_store_screlease(queue->doorbell_signal, first + count - 1);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {}
  OK(hsa_signal_destroy(done));
}

hsa_queue_t *create(hsa_queue_type_t type) {
  hsa_queue_t *queue;
  OK(hsa_queue_create(gpu, 64, type, nullptr, nullptr, 0, 0, &queue));
  return queue;
}

void batch(bool is_extended) {
  hsa_queue_t *queue = create(HSA_QUEUE_TYPE_MULTI);
  launch(queue, 5, is_extended);
  OK(hsa_queue_destroy(queue));
}

void cooperative() {
  for (int round = 0; round < 2; round++) {
    hsa_queue_t *queues[] = {create(HSA_QUEUE_TYPE_COOPERATIVE), create(HSA_QUEUE_TYPE_COOPERATIVE)};
    for (hsa_queue_t *queue : queues) {
      launch(queue, 1);
      OK(hsa_queue_destroy(queue));
    }
  }
}

// A queue with every option, one of a bad size, and one for the copy engine.
void described() {
  const uint32_t mask = 5;
  QueueDescriptor all[3] = {{1, 1, 0, {}, 128 * 64, 2}, {1, 0, 0, {}, 100, 1}, {1, 0, 1, {}, 4096, 1}};
  all[0].unit_mask = &mask, all[0].unit_mask_bits = 32;
  EQUAL(extensions.call(QUEUE_CREATE, gpu, all, 3), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EQUAL(all[0].queue->size, 128);
  EQUAL(all[1].queue == nullptr, true);
  uint64_t doorbell;
  EQUAL(extensions.call(QUEUE_INFO, all[0].queue, 1, &doorbell), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  launch(all[0].queue, 2);
  OK(hsa_queue_destroy(all[0].queue));
}

// Five users share four hardware queues.
void counted() {
  hsa_queue_t *queues[5];
  unsigned users;
  for (auto &queue : queues) OK(extensions.call(COUNTED_ACQUIRE, gpu, 0, 1, nullptr, nullptr, 0ul, &queue));
  for (int i = 1; i < 5; i++) EQUAL(queues[i]->id == queues[0]->id, i == 4);
  OK(extensions.call(QUEUE_INFO, queues[4], 2, &users));
  EQUAL(users, 2);
  OK(extensions.call(COUNTED_RELEASE, queues[0]));
  launch(queues[4], 2);
  for (int i = 1; i < 5; i++) OK(extensions.call(COUNTED_RELEASE, queues[i]));
}

// Writes barriers round the end of a ring without ringing. ROCr 7.2 has room for a batch of 256 there.
void backlog() {
  hsa_queue_t *queue;
  OK(hsa_queue_create(gpu, 512, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  for (int i = 0; i < 700; i++) {
    const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1), read = hsa_queue_load_read_index_relaxed(queue);
    EQUAL(read < 512 && index >= 512 && index - read >= 256, false);
    *((hsa_barrier_and_packet_t *)queue->base_address + index % 512) = {HSA_PACKET_TYPE_BARRIER_AND};
  }
  launch(queue, 1);
  OK(hsa_queue_destroy(queue));
}

int main(int, char **words) {
  hsa_region_t region;
  OK(hsa_init());
  OK(hsa_iterate_agents(keep_gpu, &gpu));
  OK(hsa_agent_iterate_regions(gpu, keep_kernarg_region, &region));
  OK(hsa_memory_allocate(region, 8192, (void **)&notes));
  notes[0] = 0, native = load("native"), foreign = load("foreign");
  const auto is = [&](const char *name) { return !strcmp(words[1], name); };
  if (is("standard") || is("extended")) batch(is("extended"));
  if (is("cooperative")) cooperative();
  if (is("described")) described();
  if (is("counted")) counted();
  if (is("backlog")) backlog();
  for (unsigned i = 1; i <= notes[0]; i++) printf("%u", notes[i]);
  OK(hsa_shut_down());
}
