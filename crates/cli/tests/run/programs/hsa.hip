// Launches a file's kernel with HSA alone, in each of two lives of the runtime. A third argument names the
// way to load it.

#include <fcntl.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <unistd.h>

#include "agent.h"

void load(hsa_executable_t executable, hsa_agent_t gpu, const char *path, const char *way) {
  const int file = open(path, O_RDONLY);
  const size_t size = lseek(file, 0, SEEK_END);
  hsa_code_object_reader_t reader;
  if (!strcmp(way, "object")) {
    hsa_code_object_t object;
    OK(hsa_code_object_deserialize(read_file(path), size, nullptr, &object));
    OK(hsa_executable_load_code_object(executable, gpu, object, nullptr));
    return;
  } else if (!strcmp(way, "memory")) {
    OK(hsa_code_object_reader_create_from_memory(read_file(path), size, &reader));
  } else if (!strcmp(way, "part")) {
    hsa_ven_amd_loader_1_02_pfn_t loader;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    OK(loader.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(file, 0, size, &reader));
  } else {
    OK(hsa_code_object_reader_create_from_file(file, &reader));
  }
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
}

void live(const char *path, const char *kernel, const char *way) {
  hsa_agent_t gpu;
  hsa_region_t region;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  hsa_queue_t *queue;
  unsigned long *memory;
  OK(hsa_init());
  OK(hsa_iterate_agents(keep_gpu, &gpu));
  OK(hsa_agent_iterate_regions(gpu, keep_kernarg_region, &region));
  OK(hsa_memory_allocate(region, 4096, (void **)&memory));
  OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
  load(executable, gpu, path, way);
  OK(hsa_executable_freeze(executable, nullptr));
  OK(hsa_executable_get_symbol_by_name(executable, kernel, &gpu, &symbol));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, nullptr, nullptr, 0, 0, &queue));

  auto &packet = *(hsa_kernel_dispatch_packet_t *)queue->base_address;
  memory[0] = (unsigned long)&memory[100];
  packet.setup = packet.workgroup_size_x = packet.workgroup_size_y = packet.workgroup_size_z = 1;
  packet.grid_size_x = packet.grid_size_y = packet.grid_size_z = 1;
  packet.private_segment_size = packet.group_segment_size = 0;
  packet.kernarg_address = memory;
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object));
  OK(hsa_signal_create(1, 0, nullptr, &packet.completion_signal));
  const hsa_signal_t done = packet.completion_signal;
  __atomic_store_n(&packet.header, HSA_PACKET_TYPE_KERNEL_DISPATCH, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, hsa_queue_add_write_index_screlease(queue, 1));
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {}
  printf("%u ", (unsigned)memory[100]);

  OK(hsa_signal_destroy(done));
  OK(hsa_queue_destroy(queue));
  OK(hsa_executable_destroy(executable));
  OK(hsa_memory_free(memory));
  OK(hsa_shut_down());
}

int main(int count, char **words) {
  for (int life = 0; life < 2; life++) live(words[1], words[2], count > 3 ? words[3] : "file");
}
