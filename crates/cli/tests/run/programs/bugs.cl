// As `bugs.hip`, in OpenCL. Each kernel runs as 2 workgroups of 256. `in` has 500 zeros, `out` has 512, and `fresh` has
// room for 512 numbers.

#ifdef MENDED
#define BUG(wrong, right) right
#else
#define BUG(wrong, right) wrong
#endif

#ifdef __AMDGCN__
#define get_local_id(axis) __builtin_amdgcn_workitem_id_x()
#define get_group_id(axis) __builtin_amdgcn_workgroup_id_x()
#define barrier(flags) (FENCE(__ATOMIC_RELEASE), __builtin_amdgcn_s_barrier(), FENCE(__ATOMIC_ACQUIRE))
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#define atomic_add(p, value) __scoped_atomic_fetch_add(p, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#endif

#define LOCAL ((int)get_local_id(0))
#define GLOBAL (256 * (int)get_group_id(0) + LOCAL)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define KERNEL(name) kernel void name(global int *in, global int *out, global int *fresh)

KERNEL(unguarded) {
  if (BUG(true, GLOBAL < 500)) out[GLOBAL] = in[GLOBAL];  // finds: out-of-bounds
}

KERNEL(halo) {
  local int tile[256];
  tile[LOCAL] = LOCAL;
  SYNC;
  out[GLOBAL] = tile[(LOCAL + 1 + in[0]) % BUG(512, 256)];  // finds: out-of-bounds
}

KERNEL(never_set) {
  out[GLOBAL] = BUG(fresh, out)[GLOBAL] + 1;  // finds: unwritten
}

KERNEL(half_a_tile) {
  local int tile[256];
  if (BUG(LOCAL < 128, true)) tile[LOCAL] = LOCAL;
  SYNC;
  out[GLOBAL] = tile[255 - LOCAL];  // finds: unwritten
}

KERNEL(transpose) {
  local int tile[16][16];
  tile[LOCAL / 16][LOCAL % 16] = LOCAL; BUG(, SYNC); out[GLOBAL] = tile[LOCAL % 16][LOCAL / 16];  // finds: race
}

KERNEL(histogram) {
  BUG(out[LOCAL] += GLOBAL, atomic_add(out + LOCAL, GLOBAL));  // finds: race
}

KERNEL(odd_barrier) {
  if (BUG(LOCAL % 2, true)) SYNC;  // finds: barrier
  out[GLOBAL] = 1;
}
