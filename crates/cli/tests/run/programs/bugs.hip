// Small bugs, one after another. With MENDED, each is its correct twin. A comment `finds: KIND` marks the line at which
// `waveport check` must report one.
//
//     bugs [MODULE KERNEL]...    also runs these kernels, as `bugs.cl` says

#include "memory.h"

#ifdef MENDED
#define BUG(wrong, right) right
#else
#define BUG(wrong, right) wrong
#endif

#define GROUP __builtin_amdgcn_workgroup_id_x()
#define FENCE(order, scope) __builtin_amdgcn_fence(order, scope)
#define ADD(p, value) __hip_atomic_fetch_add(p, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define GET(p) __hip_atomic_load(p, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define SET(p, value) __hip_atomic_store(p, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

template <class T = int> T *unwritten(size_t count) {
  T *buffer;
  OK(hipMalloc(&buffer, count * sizeof(T)));  // allocates
  return buffer;
}

template <class T = int> T *zeros(size_t count) {
  T *buffer = unwritten<T>(count);
  OK(hipMemset(buffer, 0, count * sizeof(T)));
  return buffer;
}

// Bounds

__global__ void off_by_one(int *p, unsigned n) {
  if (GLOBAL < n + BUG(1, 0)) p[GLOBAL] = 1;  // finds: out-of-bounds
}
__global__ void left_neighbour(const int *in, int *out) {
  if (BUG(true, THREAD > 0)) out[THREAD] = in[(int)THREAD - 1];  // finds: out-of-bounds
}
__global__ void terminator(char *text, int length) {
  text[length - BUG(0, 1)] = THREAD;  // finds: out-of-bounds
}
typedef int Four __attribute__((vector_size(16)));
__global__ void wide_tail(const Four *in, Four *out, unsigned ints) {
  if (4 * THREAD + BUG(0, 3) < ints) out[THREAD] = in[THREAD];  // finds: out-of-bounds
}
__global__ void whole_page(int *p, unsigned n) {
  if (BUG(true, GLOBAL < n)) p[GLOBAL] = 2;  // finds: out-of-bounds
}
__global__ void in_pool(int *p, unsigned n) {
  if (THREAD < n + BUG(1, 0)) p[THREAD] = 3;  // finds: out-of-bounds
}
__global__ void in_managed(int *p, unsigned n) {
  if (GLOBAL < n + BUG(1, 0)) p[GLOBAL] = 4;  // finds: out-of-bounds
}
__global__ void in_pinned(int *p, unsigned n) {
  if (THREAD < n + BUG(1, 0)) p[THREAD] = 5;  // finds: out-of-bounds
}
__global__ void in_pitched(char *p, size_t pitch, unsigned rows) {
  if (THREAD < rows + BUG(1, 0)) p[THREAD * pitch] = 6;  // finds: out-of-bounds
}
__device__ int table[10];
__global__ void in_variable(unsigned n) {
  if (THREAD < n + BUG(1, 0)) table[THREAD] = 7;  // finds: out-of-bounds
}
__global__ void through_null(int *p) {
  if (BUG(true, p)) p[THREAD] = 8;  // finds: out-of-bounds
}
__global__ void last_bin(int *bins, unsigned n) {
  ADD(bins + THREAD % (n + BUG(1, 0)), 1);  // finds: out-of-bounds
}
__global__ void uniform_load(const int *__restrict in, int *__restrict out, int n) {
  out[THREAD] = in[n - BUG(0, 1)];  // finds: out-of-bounds
}
__global__ void lds_store(int *out, int shift) {
  __shared__ int tile[64];
  tile[THREAD + BUG(shift, 0)] = 1;  // finds: out-of-bounds
  sync_threads();
  out[THREAD] = tile[THREAD | 1];
}
__global__ void lds_load(int *out, int shift) {
  __shared__ int tile[64];
  tile[THREAD] = THREAD;
  sync_threads();
  out[THREAD] = tile[(THREAD + shift) % BUG(128, 64)];  // finds: out-of-bounds
}
__global__ void dynamic_lds(int *out) {
  extern __shared__ int cells[];
  cells[THREAD] = THREAD;  // finds: out-of-bounds
  sync_threads();
  out[THREAD] = cells[THREAD % 16];
}
__global__ void in_scratch(int *out, int index) {
  volatile int own[40];
  for (int i = 0; i < 40; i++) own[i] = i;
  out[THREAD] = own[index % BUG(100000, 40)];  // finds: out-of-bounds
}
__global__ void stale(int *p) {
  p[THREAD] = 9;  // finds: use-after-free
}
__global__ void stale_in_pool(const int *p, int *out) {
  out[THREAD] = p[THREAD];  // finds: use-after-free
}

void bounds() {
  int *p, *in = zeros(1024), *out = zeros(1024);
  off_by_one<<<4, 256>>>(zeros(1000), 1000);
  left_neighbour<<<1, 64>>>(in, out);
  terminator<<<1, 1>>>(zeros<char>(13), 13);
  wide_tail<<<1, 64>>>((Four *)zeros(30), (Four *)out, 30);
  whole_page<<<5, 256>>>(out, 1024);
  OK(hipMallocAsync(&p, 40, 0));
  in_pool<<<1, 64>>>(p, 10);
  OK(hipMallocManaged(&p, 4096));
  in_managed<<<5, 256>>>(p, 1024);
  in_pinned<<<1, 64>>>((int *)shared_words(10), 10);
  size_t pitch;
  OK(hipMallocPitch(&p, &pitch, 100, 5));
  in_pitched<<<1, 64>>>((char *)p, pitch, 5);
  in_variable<<<1, 64>>>(10);
  through_null<<<1, 64>>>(nullptr);
  last_bin<<<1, 64>>>(zeros(10), 10);
  uniform_load<<<1, 64>>>(zeros(10), out, 10);
  lds_store<<<1, 64>>>(out, 1);
  lds_load<<<1, 64>>>(out, 1);
  dynamic_lds<<<1, 64, BUG(64, 256)>>>(out);
  in_scratch<<<1, 64>>>(out, 5000);

  int *old = zeros(64);
  OK(hipFree(old));  // frees
  p = zeros(64);
  stale<<<1, 64>>>(BUG(old, p));
  OK(hipMallocAsync(&old, 256, 0));
  stale<<<1, 64>>>(old);
  OK(hipFreeAsync(old, 0));
  OK(hipMallocAsync(&p, 256, 0));
  stale<<<1, 64>>>(p);
  stale_in_pool<<<1, 64>>>(BUG(old, p), out);
}

// Unwritten data

__global__ void accumulate(int *sums) {
  sums[THREAD] += 1;  // finds: unwritten
}
__global__ void count(int *counter) {
  ADD(counter, 1);  // finds: unwritten
}
__global__ void half_copied(const float *in, float *out) {
  out[THREAD] = 2 * in[THREAD];  // finds: unwritten
}
__global__ void as_index(const unsigned *indices, const int *in, int *out) {
  out[THREAD] = in[indices[THREAD] % 64];  // finds: unwritten
}
__global__ void as_condition(const int *flags, volatile int *out) {
  if (flags[THREAD]) out[THREAD] = 1;  // finds: unwritten
}
__global__ void short_tile(int *out, unsigned n) {
  __shared__ int tile[64];
  if (THREAD < BUG(n, 64)) tile[THREAD] = 1;
  sync_threads();
  out[THREAD] = tile[63 - THREAD];  // finds: unwritten
}
__global__ void lds_bins(int *out) {
  __shared__ int bins[8];
  if (BUG(THREAD == out[0] + 100, THREAD < 8)) bins[THREAD % 8] = 0;
  sync_threads();
  ADD(bins + THREAD % 8, 1);
  sync_threads();
  if (THREAD < 8) out[1 + THREAD] = bins[THREAD];  // finds: unwritten
}
__global__ void short_array(int *out, int n) {
  volatile int own[32];
  for (int i = 0; i < BUG(n, 32); i++) own[i] = i;
  out[THREAD] = own[THREAD % 32];  // finds: unwritten
}

// Neither padding nor a value that is loaded and then dropped is a bug.
struct alignas(8) Padded {
  char tag;
  int value;
};
__global__ void make_padded(Padded *out) { out[THREAD].tag = 1, out[THREAD].value = 2; }
__global__ void copy_padded(const Padded *in, Padded *out) { out[THREAD] = in[63 - THREAD]; }
__global__ void use_padded(const Padded *in, int *out) { out[THREAD] = in[THREAD].tag + in[THREAD].value; }
__global__ void drop_the_rest(const volatile int *in, int *out, unsigned n) {
  const int value = in[THREAD];
  out[THREAD] = THREAD < n ? value : 0;
}

void unwritten_data() {
  int *out = zeros(64), half[32] = {};
  accumulate<<<1, 64>>>(BUG(unwritten, zeros)(64));
  count<<<1, 1>>>(BUG(unwritten, zeros)(1));
  int *first = unwritten(64), *second = unwritten(64);
  OK(hipMemcpy(first, half, 128, TO_DEVICE));
  OK(hipMemcpy(second, first, 256, ON_DEVICE));
  half_copied<<<1, BUG(64, 32)>>>((float *)second, (float *)out);
  drop_the_rest<<<1, 64>>>(second, out, 32);
  as_index<<<1, 64>>>(BUG(unwritten, zeros)<unsigned>(64), zeros(64), out);
  as_condition<<<1, 64>>>(BUG(unwritten, zeros)(64), out);
  short_tile<<<1, 64>>>(out, 60);
  lds_bins<<<1, 64>>>(zeros(9));
  short_array<<<1, 64>>>(out, 30);
  Padded *made = unwritten<Padded>(64), *copy = unwritten<Padded>(64);
  make_padded<<<1, 64>>>(made);
  copy_padded<<<1, 64>>>(made, copy);
  use_padded<<<1, 64>>>(copy, out);
}

// Races. Either access of one may be reported first, so both have one line.

#define SYNC_IF_MENDED BUG(, sync_threads())

__global__ void reverse(int *out) {
  __shared__ int tile[256];
  tile[THREAD] = THREAD; SYNC_IF_MENDED; out[THREAD] = tile[255 - THREAD];  // finds: race
}
__global__ void reused_tile(int *data) {
  __shared__ int tile[128];
  tile[THREAD] = data[THREAD];
  sync_threads();
  const int other = tile[127 - THREAD]; SYNC_IF_MENDED; tile[THREAD] = other + 1;  // finds: race
  sync_threads();
  data[THREAD] = tile[THREAD ^ 1];
}
__global__ void tree(int *out) {
  volatile __shared__ int sums[256];
  sums[THREAD] = THREAD;
  sync_threads();
  for (unsigned step = 128; step; step /= 2) {
    if (THREAD < step) sums[THREAD] = sums[THREAD] + sums[THREAD + step];  // finds: race
    SYNC_IF_MENDED;
  }
  if (!THREAD) *out = sums[0];
}
__global__ void early_count(int *out) {
  __shared__ int total;
  if (!THREAD) total = 0; SYNC_IF_MENDED; ADD(&total, THREAD);  // finds: race
  sync_threads();
  if (!THREAD) *out = total > 0 ? 1 : 1;
}
__global__ void plain_sum(int *sum) {
  if (!THREAD) BUG(*sum += GROUP + 1, ADD(sum, GROUP + 1));  // finds: race
}
__global__ void in_place(int *in, int *out) {
  out[GLOBAL + 1] = in[GLOBAL] + in[GLOBAL + 2] + 1;  // finds: race
}
__global__ void one_slot(int *out) {
  out[BUG(THREAD / 2, THREAD)] = THREAD;  // finds: race
}
__global__ void within_group(int *data, int *out) {
  data[THREAD] = THREAD + 1; SYNC_IF_MENDED; out[THREAD] = data[127 - THREAD];  // finds: race
}
#define HAND_OVER(release, acquire)                 \
  if (GROUP) {                                      \
    data[0] = 1;                                    \
    release;                                        \
    SET(flag, 1);                                   \
  } else {                                          \
    while (!GET(flag)) __builtin_amdgcn_s_sleep(1); \
    acquire;                                        \
    *out = data[THREAD];                            \
  }
#define RELEASE FENCE(__ATOMIC_RELEASE, "agent")
#define ACQUIRE FENCE(__ATOMIC_ACQUIRE, "agent")
__global__ void no_release(int *data, int *flag, int *out) {
  HAND_OVER(BUG(, RELEASE), ACQUIRE)  // finds: race
}
__global__ void narrow_acquire(int *data, int *flag, int *out) {
  HAND_OVER(RELEASE, BUG(FENCE(__ATOMIC_ACQUIRE, "workgroup"), ACQUIRE))  // finds: race
}
__global__ void narrow_release(int *data, int *flag, int *out) {
  HAND_OVER(BUG(FENCE(__ATOMIC_RELEASE, "workgroup"), RELEASE), ACQUIRE)  // finds on gfx942: race
}
__global__ void last_group(int *parts, int *counter, int *out) {
  if (THREAD) return;
  parts[GROUP] = GROUP + 1; BUG(, RELEASE); if (ADD(counter, 1) == 7) { ACQUIRE; *out = parts[THREAD] + parts[THREAD + 6]; }  // finds: race
}
__global__ void on_a_stream(int *data, int value) {
  data[THREAD] = value;  // finds: race
}

// Neither a lock nor a flag that everybody sets is a bug.
__global__ void locked(int *lock, int *sum) {
  if (THREAD) return;
  while (__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) __builtin_amdgcn_s_sleep(1);
  sum[THREAD] += 1;
  __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
__global__ void any(int *found) { *found = 1; }

__global__ void early_total(int *out) {
  __shared__ int total;
  if (!THREAD) total = 0;
  sync_threads();
  ADD(&total, 1); SYNC_IF_MENDED; out[THREAD] = total;  // finds: race
}
// A compare-and-swap that fails writes nothing.
__global__ void one_winner(int *owner, int *out) {
  if (!THREAD && __sync_val_compare_and_swap(owner, 0, GROUP + 1) == 0) out[0] = GROUP;
  if (!THREAD && GET(owner) == GROUP + 1) out[1] = owner[out[2]];
}
// Each wave waits for the one after it, through a flag in LDS.
__global__ void relay(int *out) {
  __shared__ int is_done[5], sums[5];
  const unsigned wave = THREAD / 64;
  if (THREAD < 5) is_done[THREAD] = THREAD == 4, sums[THREAD] = 0;
  sync_threads();
  if (THREAD % 64) return;
  while (!__hip_atomic_load(is_done + wave + 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP)) {}
  out[wave] = sums[wave] = sums[wave + 1] + wave;
  __hip_atomic_store(is_done + wave, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
}
// The plain load before a compare-and-swap is no race.
__global__ void by_exchange(int *product) {
  int seen = *product;
  while (!__hip_atomic_compare_exchange_weak(product, &seen, 3 * seen + 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                             __HIP_MEMORY_SCOPE_AGENT)) {}
}

void races() {
  int *out = zeros(1024);
  reverse<<<1, 256>>>(out);
  reused_tile<<<1, 128>>>(out);
  tree<<<1, 256>>>(out);
  early_count<<<1, 256>>>(out);
  plain_sum<<<8, 64>>>(zeros(1));
  early_total<<<1, 128>>>(zeros(128));
  one_winner<<<3, 1>>>(zeros(1), zeros(3));
  relay<<<1, 256>>>(zeros(4));
  by_exchange<<<3, 64>>>(zeros(1));
  in_place<<<4, 64>>>(out, BUG(out, zeros(1024)));
  one_slot<<<1, 32>>>(out);
  within_group<<<1, 128>>>(zeros(128), out);
  no_release<<<2, 1>>>(zeros(1), zeros(1), out);
  narrow_acquire<<<2, 1>>>(zeros(1), zeros(1), out);
  narrow_release<<<2, 1>>>(zeros(1), zeros(1), out);
  last_group<<<8, 64>>>(zeros(8), zeros(1), out);
  locked<<<8, 64>>>(zeros(1), zeros(1));
  any<<<8, 256>>>(zeros(1));

  Stream first, second;
  Event event;
  OK(hipStreamCreateWithFlags(&first, 1));
  OK(hipStreamCreateWithFlags(&second, 1));
  OK(hipEventCreate(&event));
  for (Stream stream : (Stream[]){first, second}) {
    on_a_stream<<<1, 64, 0, stream>>>(zeros(64), 0);
    finish();
  }
  on_a_stream<<<1, 64, 0, first>>>(out, 1);
  OK(hipEventRecord(event, first));
  BUG(, OK(hipStreamWaitEvent(second, event)));
  on_a_stream<<<1, 64, 0, second>>>(out, 2);
  finish();
}

// Barriers

__global__ void some_waves(int *out) {
  if (BUG(THREAD < 128, true)) sync_threads();  // finds: barrier
  out[THREAD] = 1;
}
__global__ void some_lanes(int *out) {
  if (BUG(THREAD < 16, true)) sync_threads();  // finds: barrier
  out[THREAD] = 2;
}
__global__ void ragged_loop(int *out, unsigned n) {
  int sum = 0;
  for (unsigned i = BUG(THREAD, 0); i < n; i += 128) {
    sum += i;
    sync_threads();  // finds: barrier
  }
  out[THREAD] = sum;
}

// Returning early is no bug.
__global__ void early_return(int *out, unsigned n) {
  if (THREAD >= n) return;
  sync_threads();
  out[THREAD] = 3;
}

void barriers() {
  int *out = zeros(256);
  some_waves<<<1, 256>>>(out);
  some_lanes<<<1, 32>>>(out);
  ragged_loop<<<1, 128>>>(out, 300);
  early_return<<<1, 256>>>(out, 100);
}

int main(int count, char **words) {
  bounds();
  unwritten_data();
  races();
  barriers();
  for (int i = 1; i + 1 < count; i += 2) {
    Module module;
    Function function;
    void *in = zeros(500), *out = zeros(512), *fresh = unwritten(512), *none = nullptr;
    void *args[] = {&in, &out, &fresh, &none, &none};
    OK(hipModuleLoad(&module, words[i]));
    OK(hipModuleGetFunction(&function, module, words[i + 1]));
    OK(hipModuleLaunchKernel(function, 2, 1, 1, 256, 1, 1, 0, 0, args, nullptr));
  }
  finish();
  puts("ended");
}
