/* Flash attention. `library` has the packs of `waveport aot build --flash`, whose name is "flash". */
#pragma once

#include "aot.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WAVEPORT_ATTN_VERSION 1

#define WAVEPORT_CAUSAL_NONE 0
#define WAVEPORT_CAUSAL_WINDOWED 3
#define WAVEPORT_CAUSAL_FROM_BOTTOM_RIGHT 4 /* windowed, with i + Sk - Sq in place of i */

/* As both edges of a window: a causal mask that is aligned to this corner of each sequence's scores. */
#define WAVEPORT_WINDOW_TOP_LEFT (-2147483647)
#define WAVEPORT_WINDOW_BOTTOM_RIGHT (-2147483646)

#define WAVEPORT_VARLEN_NONE 0
#define WAVEPORT_VARLEN_PACKED 1  /* [1, heads, total, dim]; a sequence starts at its cu_seqlens */
#define WAVEPORT_VARLEN_PADDED 2  /* [sequences, heads, longest, dim] */
#define WAVEPORT_VARLEN_STRIDED 3 /* [1, heads, total, dim]; a sequence starts at its seq_strides */
#define WAVEPORT_VARLEN_KEY_COUNTS 4 /* strided, but cu_seqlens_k is [sequences], and holds the lengths themselves */

/* One of a lower rank uses the first sizes and strides. Strides count elements. All zeros means absent. */
typedef struct waveport_tensor {
  void *data;
  uint64_t sizes[4];
  uint64_t strides[4];
  waveport_dtype dtype;
} waveport_tensor;

/* Start from all zeros. The backward pass takes the forward pass's values, with its own fields added. */
typedef struct waveport_attn_params {
  /* [batch, heads, sequence, dim], all fp16, bf16 or fp32. A tensor is copied unless it is aligned to 16 bytes, its last
   * stride is 1 and its others are multiples of 8. Query head h uses head h / (Hq / Hk) of K and V. */
  waveport_tensor Q, K, V, Out;
  /* Optional, [batch, heads, Sq, Sk]. Scores are Sm_scale * Q.K + B. A size of 1 or a stride of 0 broadcasts. */
  waveport_tensor B;
  /* fp32, [batch * heads, Sq], or [heads, total] when packed: the natural logarithm of each row's sum of exponentials.
   * A row that sees no key has infinity here, and zeros in Out. It is optional in the forward pass. */
  waveport_tensor L;
  /* i32, [sequences + 1]. No length may exceed its Max_seqlen, or lead outside a tensor: the host cannot check that. */
  waveport_tensor cu_seqlens_q, cu_seqlens_k, seq_strides_q, seq_strides_k;
  /* Forward, optional, [batch, heads, Sq, Sk]: positive where dropout keeps a weight, and negative where it drops it. */
  waveport_tensor encoded_softmax;
  /* Backward. Each has the shape of what it is the gradient of. DB is optional, and is never broadcast. */
  waveport_tensor DO, DQ, DK, DV, DB;
  /* Backward: work space like L. Without it, the call allocates some on the stream. */
  waveport_tensor D;
  /* On the device. Dropout needs the seed. Its counters start at *philox_offset1 + philox_offset2. */
  const uint64_t *philox_seed_ptr, *philox_offset1;
  /* Forward with dropout, optional, on the device: they receive the seed and the sum of the offsets. */
  uint64_t *philox_seed_output, *philox_offset_output;
  uint64_t philox_offset2;
  float Sm_scale, dropout_p;
  /* When windowed, query i sees key j if i - window_left <= j <= i + window_right. */
  int32_t causal_type, window_left, window_right;
  /* The maxima are read only with variable lengths. */
  int32_t varlen_type, Max_seqlen_q, Max_seqlen_k;
} waveport_attn_params;

/* `version` is WAVEPORT_ATTN_VERSION. Both passes are deterministic. waveport_check_gpu() tells whether they can run. */
waveport_status waveport_attn_fwd(const waveport_library *library, const waveport_attn_params *params, int32_t version,
                                  void *stream);
waveport_status waveport_attn_bwd(const waveport_library *library, const waveport_attn_params *params, int32_t version,
                                  void *stream);

/* Only for libaotriton_v2.so. */
extern const void *const waveport_aotriton_table[];

#ifdef __cplusplus
}
#endif
