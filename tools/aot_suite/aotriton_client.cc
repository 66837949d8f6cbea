// Runs both passes of attention through AOTriton's interface, with the calls that PyTorch makes. The first argument is
// `v2` or `v3`, and the others are fields as `attention.c` takes them. Like some versions of PyTorch, it ignores the status.
//
// It compiles against `include/`, and against AOTriton's own headers, which confirm the assertions.
#include <aotriton/flash.h>

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>

using namespace aotriton;
using Forward = v3::flash::attn_fwd_params;
using Backward = v3::flash::attn_bwd_params;

// The values of 0.10, 0.11 and so on. The last holds for all later releases.
template <class... Values> constexpr size_t by_release(Values... values) {
  const int all[] = {values...};
  return all[std::min<size_t>(AOTRITON_VERSION_MINOR - 10, sizeof...(values) - 1)];
}
static_assert(sizeof(TensorView<0>) == 16 && sizeof(TensorView<1>) == 32 && sizeof(TensorView<4>) == 80);
static_assert(Forward::kVersion == by_release(1, 1, 3, 3, 4, 5) && Backward::kVersion == by_release(1, 3, 6, 6, 7, 8));
static_assert(offsetof(Forward, L) == 376 && offsetof(Forward, Max_seqlen_q) == 568);
static_assert(offsetof(Forward, dropout_p) == by_release(576, 576, 640));
static_assert(offsetof(Forward, window_left) == by_release(756, 756, 820) && sizeof(Forward) == by_release(768, 768, 832));
static_assert(offsetof(Backward, DK) == 488 && offsetof(Backward, DQ) == 648 && offsetof(Backward, D) == 856);
static_assert(offsetof(Backward, dropout_p) == by_release(976, 952, 1064));
static_assert(offsetof(Backward, window_left) == by_release(1028, 1004, 1116));
static_assert(sizeof(Backward) == by_release(1040, 1040, 1232, 1232, 1240));
#if AOTRITON_VERSION_MINOR >= 14
static_assert(offsetof(Forward, varlen_bits) == 828 && offsetof(Backward, varlen_bits) == 1232);
#endif

extern "C" int hipMalloc(void *, size_t), hipMemcpy(void *, const void *, size_t, int), hipStreamCreate(hipStream_t *),
    hipStreamSynchronize(hipStream_t);
const int EITHER_WAY = 4;

std::map<std::string, std::string> fields;
std::map<std::string, std::pair<void *, std::string>> files;

long double number(const std::string &name) { return fields.count(name) ? std::stold(fields[name]) : 0; }

intptr_t memory(const std::string &name) {
  if (!fields.count(name)) return 0;
  auto &[data, bytes] = files[name];
  if (!data) {
    std::ifstream file(name, std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
    assert(!hipMalloc(&data, bytes.size()) && !hipMemcpy(data, bytes.data(), bytes.size(), EITHER_WAY));
  }
  return intptr_t(data);
}

TensorView<0> scalar(const std::string &name) { return {memory(name), kUInt64}; }

template <int Rank> TensorView<Rank> tensor(const std::string &name) {
  assert(!TensorView<Rank>() && !TensorView<Rank>::get_null_tensor(kFloat32));
  if (!fields.count(name)) return {};
  std::istringstream text(fields[name]);
  std::array<uint64_t, Rank> sizes, strides;
  uint64_t dtype, unused;
  text >> dtype;
  for (auto *axes : {&sizes, &strides})
    for (int axis = 0; axis < 4; axis++) text >> (axis < Rank ? (*axes)[axis] : unused);
  const TensorView<Rank> view(memory(name), sizes, strides, DType(dtype));
  assert(view && intptr_t(view.data_ptr()) == memory(name) && *(intptr_t *)view.kparam_data_ptr() == memory(name));
  assert(view.sizes() == sizes && view.strides() == strides && view.dtype() == DType(dtype));
  assert(view.size(Rank - 1) == sizes[Rank - 1] && view.stride(0) == strides[0]);
  assert(*(uint64_t *)view.kparam_stride(Rank - 1) == strides[Rank - 1]);
#if AOTRITON_VERSION_MINOR >= 11
  assert(*view.size_ptr() == sizes[0] && *view.stride_ptr() == strides[0]);
#endif
  return view;
}

#define T(rank, name) tensor<rank>(#name)
#define INPUTS T(4, Q), T(4, K), T(4, V)
#define SEQUENCES T(1, cu_seqlens_q), T(1, cu_seqlens_k), number("Max_seqlen_q"), number("Max_seqlen_k")
#define DROPOUT number("dropout_p"), scalar("philox_seed_ptr"), scalar("philox_offset1"), number("philox_offset2")

#if AOTRITON_VERSION_MINOR < 13
void through_v2(hipStream_t stream) {
  using namespace v2::flash;
  const bool is_causal = number("causal_type");
#define FORWARD number("Sm_scale"), T(2, L), T(4, Out), DROPOUT, scalar("philox_seed_output"), \
  scalar("philox_offset_output"), T(4, encoded_softmax), is_causal, {}, stream
#define GRADIENTS T(4, B), number("Sm_scale"), T(4, Out), T(4, DO), T(4, DQ), T(4, DK), T(4, DV), T(4, DB), T(2, L)
  if (number("varlen_type")) {
    attn_fwd_compact_varlen(INPUTS, T(4, B), SEQUENCES, FORWARD);
    attn_bwd_compact_varlen(INPUTS, SEQUENCES, GRADIENTS, T(2, D), DROPOUT, is_causal, stream);
    return;
  }
  attn_fwd(INPUTS, T(4, B), FORWARD);
  if (T(2, D)) attn_bwd(INPUTS, GRADIENTS, T(2, D), DROPOUT, is_causal, stream);
  else attn_bwd_fused(INPUTS, GRADIENTS, DROPOUT, is_causal, stream);
}
#else
void through_v2(hipStream_t) { assert(!"this release has no such interface"); }
#endif

#define TENSOR(rank, name) if (fields.count(#name)) params.name = T(rank, name);
#define NUMBER(name) params.name = number(#name);

// The fields have waveport's own numbers for the types.
const int PADDED = 2, STRIDED = 3, KEY_COUNTS = 4, FROM_BOTTOM_RIGHT = 4;

template <class Params> void set_sequences(Params &params) {
#if AOTRITON_VERSION_MINOR >= 14
  const int type = number("varlen_type"), IMPLIED = 0, REUSE = 1, ARRAY = 2, CUMULATIVE = 1, INDIVIDUAL = 2;
  auto &bits = params.varlen_bits;
  if (type) {
    bits.qmode.stacked = type != PADDED, bits.qmode.length = CUMULATIVE;
    bits.qmode.position = type == PADDED ? IMPLIED : type == STRIDED ? ARRAY : REUSE;
    bits.kmode = bits.qmode;
    params.seqinfo_q0 = T(1, cu_seqlens_q), params.seqinfo_k0 = T(1, cu_seqlens_k);
  }
  if (type == STRIDED) params.seqinfo_q1 = T(1, seq_strides_q), params.seqinfo_k1 = T(1, seq_strides_k);
  if (type == KEY_COUNTS) bits.kmode.length = INDIVIDUAL, bits.kmode.position = ARRAY, params.seqinfo_k1 = T(1, seq_strides_k);
  if (const uint32_t word = number("varlen_bits")) std::memcpy(&bits, &word, sizeof word);
#else
  TENSOR(1, cu_seqlens_q) TENSOR(1, cu_seqlens_k) NUMBER(varlen_type)
#if AOTRITON_VERSION_MINOR >= 12
  TENSOR(1, seq_strides_q) TENSOR(1, seq_strides_k)
#endif
#endif
}

template <class Params> void set_shared(Params &params) {
  TENSOR(4, Q) TENSOR(4, K) TENSOR(4, V) TENSOR(4, B) TENSOR(4, Out) TENSOR(2, L)
  set_sequences(params);
  NUMBER(Sm_scale) NUMBER(Max_seqlen_q) NUMBER(Max_seqlen_k) NUMBER(dropout_p) NUMBER(philox_offset2)
  NUMBER(causal_type) NUMBER(window_left) NUMBER(window_right)
#if AOTRITON_VERSION_MINOR >= 15
  if (params.causal_type == FROM_BOTTOM_RIGHT) params.causal_type = 3, params.varlen_bits.principal_diagonal_choice = 1;
#endif
  params.philox_seed_ptr = scalar("philox_seed_ptr"), params.philox_offset1 = scalar("philox_offset1");
}

int acquired, disposed;

void through_v3(hipStream_t stream) {
  Forward forward;
  set_shared(forward);
  if (fields.count("forward_Max_seqlen_k")) forward.Max_seqlen_k = number("forward_Max_seqlen_k");
  forward.philox_seed_output = scalar("philox_seed_output"), forward.philox_offset_output = scalar("philox_offset_output");
  assert(v3::flash::attn_fwd(forward, Forward::kVersion, stream) == number("status"));
  if (T(4, encoded_softmax)) v2::flash::debug_simulate_encoded_softmax(T(4, encoded_softmax), DROPOUT, stream);

  Backward params;
  set_shared(params);
  TENSOR(4, DO) TENSOR(4, DQ) TENSOR(4, DK) TENSOR(4, DV) TENSOR(4, DB)
#if AOTRITON_VERSION_MINOR == 10
  TENSOR(2, D)
#else
#if AOTRITON_VERSION_MINOR == 11
#define COOKIE(argument) argument
#else
#define COOKIE(argument) argument->cookie
#endif
  params.D.cookie = params.DQ_ACC.cookie = &acquired;
  params.D.acquire = [](auto *lazy) { return ++*(int *)COOKIE(lazy), T(2, D); };
  params.D.dispose = [](auto *lazy) { disposed += COOKIE(lazy) == &acquired; };
  params.DQ_ACC.dispose = [](auto *lazy) { disposed += COOKIE(lazy) == &acquired; };
#endif
  v3::flash::attn_bwd(params, Backward::kVersion, stream);
  assert(acquired == by_release(0, 1, 1) && disposed == by_release(0, 2, 2));
}

int main(int count, char **words) {
  for (int index = 2; index < count; index++) {
    const std::string word = words[index];
    fields[word.substr(0, word.find(' '))] = word.substr(word.find(' ') + 1);
  }
  hipStream_t stream;
  assert(!hipStreamCreate(&stream) && !isArchExperimentallySupported(stream));
  assert(getGpuFromStream(stream) >> 32 == 0x1002 && getMultiProcessorCount(stream) > 0);
  assert(number("status") || v2::flash::check_gpu(stream) == hipSuccess);
#if AOTRITON_VERSION_MINOR >= 13
  assert(!isArchTechPreview(stream));
#endif
  (words[1] == std::string("v2") ? through_v2 : through_v3)(stream);
  assert(!hipStreamSynchronize(stream));
  for (auto &[name, file] : files) {
    assert(!hipMemcpy(file.second.data(), file.first, file.second.size(), EITHER_WAY));
    std::ofstream(name, std::ios::binary) << file.second;
  }
}
