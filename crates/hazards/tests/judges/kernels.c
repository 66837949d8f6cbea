// Kernels in which clang must insert many kinds of wait.

typedef float f4 __attribute__((ext_vector_type(4)));
typedef _Float16 h4 __attribute__((ext_vector_type(4)));
typedef _Float16 h16 __attribute__((ext_vector_type(16)));

static __attribute__((noinline)) float callee(float *p, int i) { return __builtin_sqrtf(p[i]) / p[i + 1]; }

KERNEL void arithmetic(float *f, double *d, u64 *n, _Float16 *h) {
  u32 i = GLOBAL_X;
  f[i] = f[i] / __builtin_amdgcn_rsqf(f[i + 1]) + callee(f, i);
  d[i] = __builtin_sqrt(d[i]) / d[i + 3];
  n[i] = n[i] / n[i + 5] + (n[i + 1] << (i & 63));
  h[i] = h[i] * h[i + 7] / h[i + 2];
}

KERNEL void lanes(u32 *out, u32 **rows, u32 count) {
  SHARED u32 tile[1024];
  u32 own[64], x = out[THREAD_X];
  for (u32 i = 0; i < count; i++) {
    own[(x + i) & 63] = rows[i][x];
    if (x & i) tile[THREAD_X] = x + __builtin_amdgcn_update_dpp(0, x * 3, 0x111, 15, 15, 0);
    SYNC_THREADS();
    x += __builtin_amdgcn_readlane(tile[x & 1023], __builtin_amdgcn_readfirstlane(x) & 31);
    if (x == 77) __builtin_trap();
    x = x > own[i & 63] ? rows[x][1] : x ^ out[__builtin_amdgcn_readfirstlane(x)];
  }
  out[THREAD_X] = x;
}

#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x16f16)
KERNEL void matrices(f4 *c, h4 *a, u32 count) {
  f4 sum = c[THREAD_X];
  for (u32 i = 0; i < count; i++) {
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(a[i + THREAD_X], a[i * THREAD_X], sum, 0, 0, 0);
    sum = __builtin_amdgcn_mfma_f32_4x4x1f32(sum[0], sum[1] + 1, sum, 0, 0, 0);
  }
  c[THREAD_X] = sum;
}
#elif defined(__GFX11__) && !defined(WAVE64)
KERNEL void matrices(h16 *c) {
  h16 x = __builtin_amdgcn_wmma_f16_16x16x16_f16_w32(c[THREAD_X], c[1], c[2], 0);
  c[THREAD_X] = __builtin_amdgcn_wmma_f16_16x16x16_f16_w32(x, c[1], c[2], 0);
}
#endif
