// What `aotriton_client.cc` needs of AOTriton's interface, in the release that AOTRITON_VERSION_MINOR gives.
#pragma once

#include <array>
#include <cstdint>

typedef struct ihipStream_t *hipStream_t;
enum hipError_t : int { hipSuccess };

namespace aotriton {

enum DType : int32_t { kUnknown = 0, kFloat32 = 1, kUInt64 = 23 };
enum Gpu : uint64_t {};

template <class Native> struct StreamTemplate {
  StreamTemplate(Native native) : native_(native) {}
  Native native_;
};
using Stream = StreamTemplate<hipStream_t>;

// The library defines the members.
template <int Rank> class TensorView {
  using Axes = std::array<uint64_t, Rank>;
  void *base_;
  Axes sizes_, strides_;
  DType dtype_;

public:
  TensorView();
  TensorView(intptr_t, Axes, Axes, DType);
  static TensorView get_null_tensor(DType);
  operator bool() const;
  uint64_t size(int) const, stride(int) const;
  Axes sizes() const, strides() const;
  void *data_ptr() const, *kparam_data_ptr() const, *kparam_stride(int) const;
  const uint64_t *size_ptr() const, *stride_ptr() const;
  DType dtype() const;
};

template <> class TensorView<0> {
  intptr_t base_;
  DType dtype_;

public:
  TensorView(intptr_t base = 0, DType dtype = kUnknown) : base_(base), dtype_(dtype) {}
};

using T0 = TensorView<0>;
using T1 = TensorView<1>;
using T2 = TensorView<2>;
using T4 = TensorView<4>;

template <int Rank> struct LazyTensor {
  void *cookie = nullptr;
#if AOTRITON_VERSION_MINOR < 12
  TensorView<Rank> (*acquire)(void *) = nullptr;
  void (*dispose)(void *) = nullptr;
#else
  TensorView<Rank> (*acquire)(LazyTensor *) = nullptr;
  void (*dispose)(LazyTensor *) = nullptr;
  TensorView<Rank> eager;
#endif
};

Gpu getGpuFromStream(hipStream_t);
int getMultiProcessorCount(hipStream_t);
bool isArchExperimentallySupported(hipStream_t), isArchTechPreview(hipStream_t);

namespace v2::flash {
struct FwdExtraArguments;
struct BwdExtraArguments;
struct FusedBwdExtraArguments;
hipError_t check_gpu(Stream);
hipError_t debug_simulate_encoded_softmax(T4, float, T0, T0, uint64_t, Stream);
hipError_t attn_fwd(T4, T4, T4, T4, float, T2, T4, float, T0, T0, int64_t, T0, T0, T4, bool, T0, Stream,
                    FwdExtraArguments * = nullptr);
hipError_t attn_fwd_compact_varlen(T4, T4, T4, T4, T1, T1, int32_t, int32_t, float, T2, T4, float, T0, T0, int64_t, T0, T0,
                                   T4, bool, T0, Stream, FwdExtraArguments * = nullptr);
hipError_t attn_bwd(T4, T4, T4, T4, float, T4, T4, T4, T4, T4, T4, T2, T2, float, T0, T0, int64_t, bool, Stream,
                    BwdExtraArguments * = nullptr);
hipError_t attn_bwd_fused(T4, T4, T4, T4, float, T4, T4, T4, T4, T4, T4, T2, float, T0, T0, int64_t, bool, Stream,
                          FusedBwdExtraArguments * = nullptr);
hipError_t attn_bwd_compact_varlen(T4, T4, T4, T1, T1, int32_t, int32_t, T4, float, T4, T4, T4, T4, T4, T4, T2, T2, float,
                                   T0, T0, int64_t, bool, Stream, BwdExtraArguments * = nullptr);
}  // namespace v2::flash

namespace v3::flash {
struct attn_options;

struct VarlenMode {
  uint8_t stacked : 1, length : 2, position : 2, reserved : 3;
};

struct alignas(4) VarlenBits {
  VarlenMode qmode, kmode;
  uint16_t lse_layout : 2, principal_diagonal_choice : 1, reserved : 13;
};

#if AOTRITON_VERSION_MINOR < 12
#define SEQUENCES_IN_PARAMS T1 cu_seqlens_q, cu_seqlens_k; int32_t Max_seqlen_q, Max_seqlen_k
#elif AOTRITON_VERSION_MINOR < 14
#define SEQUENCES_IN_PARAMS T1 cu_seqlens_q, cu_seqlens_k; int32_t Max_seqlen_q, Max_seqlen_k; T1 seq_strides_q, seq_strides_k
#else
#define SEQUENCES_IN_PARAMS T1 seqinfo_q0, seqinfo_k0; int32_t Max_seqlen_q, Max_seqlen_k; T1 seqinfo_q1, seqinfo_k1
#endif
#define SEQUENCES_AND_DROPOUT         \
  SEQUENCES_IN_PARAMS;                \
  float dropout_p;                    \
  T0 philox_seed_ptr, philox_offset1; \
  uint64_t philox_offset2

// From 0.10 on.
constexpr int32_t FORWARD_VERSIONS[] = {1, 1, 3, 3, 4, 5}, BACKWARD_VERSIONS[] = {1, 3, 6, 6, 7, 8};

struct attn_fwd_params {
  static constexpr int32_t kVersion = FORWARD_VERSIONS[AOTRITON_VERSION_MINOR - 10];
  attn_fwd_params();
  T4 Q, K, V, B;
  T2 A;
  float Sm_scale;
  T2 L;
  T4 Out;
  SEQUENCES_AND_DROPOUT;
  T0 philox_seed_output, philox_offset_output;
  T4 encoded_softmax;
  T0 persistent_atomic_counter;
  int8_t causal_type, varlen_type;
  int32_t window_left, window_right;
#if AOTRITON_VERSION_MINOR >= 14
  VarlenBits varlen_bits;
#endif
};

struct attn_bwd_params {
  static constexpr int32_t kVersion = BACKWARD_VERSIONS[AOTRITON_VERSION_MINOR - 10];
  attn_bwd_params();
  T4 Q, K, V, B;
  float Sm_scale;
  T4 Out, DO, DK, DV, DQ, DB;
  T2 L;
#if AOTRITON_VERSION_MINOR < 11
  T2 D;
#else
  mutable LazyTensor<2> D;
#endif
  SEQUENCES_AND_DROPOUT;
  int8_t causal_type, varlen_type;
  int32_t window_left, window_right;
#if AOTRITON_VERSION_MINOR >= 11
  mutable LazyTensor<4> DQ_ACC;
#endif
#if AOTRITON_VERSION_MINOR >= 14
  VarlenBits varlen_bits;
#endif
};

hipError_t attn_fwd(const attn_fwd_params &, int32_t, Stream, const attn_options * = nullptr);
hipError_t attn_bwd(const attn_bwd_params &, int32_t, Stream, const attn_options * = nullptr);
}  // namespace v3::flash

}  // namespace aotriton
