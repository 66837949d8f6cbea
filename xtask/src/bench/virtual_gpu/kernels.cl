// The kernels on which the emulator is compared with PoCL. Each reads the first half of its buffer, and writes the
// second. Work-items beyond that size repeat the work of earlier ones.

#ifdef __AMDGCN__
#define get_local_id(axis) __builtin_amdgcn_workitem_id_x()
#define get_group_id(axis) __builtin_amdgcn_workgroup_id_x()
#define get_global_id(axis) (256 * get_group_id(0) + get_local_id(0))
#define barrier(flags)                                   \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
  __builtin_amdgcn_s_barrier();                          \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#endif

#define KERNEL kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define SIZE 512
#define HALF (SIZE * SIZE)

// The square of a matrix of small whole numbers, by tiles of 16 by 16.
KERNEL tiles(global uint *data) {
  local float a[16][16], b[16][16];
  uint x = get_local_id(0) % 16, y = get_local_id(0) / 16;
  uint column = get_group_id(0) % (SIZE / 16) * 16 + x, row = get_group_id(0) / (SIZE / 16) % (SIZE / 16) * 16 + y;
  float sum = 0;
  for (uint start = 0; start < SIZE; start += 16) {
    a[y][x] = data[row * SIZE + start + x] & 15;
    b[y][x] = data[(start + y) * SIZE + column] & 15;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  data[HALF + row * SIZE + column] = sum;
}

// A dot product of 4-bit weights and signed bytes, as in a quantised model.
KERNEL unpacking(global uint *data) {
  uint item = get_global_id(0) % HALF;
  int sum = 0;
  for (uint step = 0; step < 32; step++) {
    uint weights = data[(item + 1024 * step) % HALF], low = data[2 * step], high = data[2 * step + 1];
    for (uint byte = 0; byte < 4; byte++) {
      sum += ((int)(weights >> 8 * byte & 15) - 8) * (char)(low >> 8 * byte);
      sum += ((int)(weights >> (8 * byte + 4) & 15) - 8) * (char)(high >> 8 * byte);
    }
  }
  data[HALF + item] = sum;
}

// Collatz sequences, whose length differs from lane to lane.
KERNEL divergent(global uint *data) {
  uint item = get_global_id(0) % HALF, value = data[item] % 65536 + 1, steps = 0;
  for (; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
  data[HALF + item] = steps;
}

KERNEL short_waves(global uint *data) {
  uint item = get_global_id(0) % HALF;
  data[HALF + item] = data[item] + 1;
}
