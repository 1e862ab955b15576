#include "models/kernels/activation.cuh"
#include "models/kernels/column_sum.h"
#include "models/kernels/hopper/gemm.cuh"
#include "models/kernels/hopper/saved.cuh"

namespace trainyard::kernels::hopper {
namespace {

template <bool kFp8>
struct Gelu {
  static constexpr bool kIsGradient = false;
  static constexpr int kParts = 1;
  static constexpr Summed kSummed = Summed::kNot;
  using Saved = Slopes<kFp8>;
  const Bf16* bias;

  __device__ Eight start(int, std::int64_t column) const {
    const Packed packed = load<8>(bias + column);
    Eight shift;
#pragma unroll
    for (int i = 0; i < 8; ++i) shift[i] = packed[i];
    return shift;
  }
  __device__ Parts<8> compute(int, std::int64_t, Saved& saved, const Eight* parts) const {
    Eight after;
    Eight slopes;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      after[i] = gelu<Bf16>(parts[0][i]);
      slopes[i] = gelu_slope<Bf16>(parts[0][i]);
    }
    saved = Saved::rounded(slopes);
    return {after};
  }
};

template <bool kFp8>
struct GeluGradient {
  static constexpr bool kIsGradient = true;
  static constexpr int kParts = 1;
  static constexpr Summed kSummed = Summed::kByColumn;
  using Saved = Slopes<kFp8>;

  __device__ Parts<8> compute(int, std::int64_t, Saved& slopes, const Eight* parts) const {
    Eight gradient;
#pragma unroll
    for (int i = 0; i < 8; ++i) gradient[i] = parts[0][i] * slopes[i];
    return {gradient};
  }
};

template <Gate kGate, bool kFp8>
struct Glu {
  static constexpr bool kIsGradient = false;
  static constexpr int kParts = 2;
  static constexpr Summed kSummed = Summed::kNot;
  using Saved = GatesAndUps<kFp8>;

  __device__ Parts<8> compute(int, std::int64_t, Saved& saved, const Eight* parts) const {
    Eight output;
#pragma unroll
    for (int i = 0; i < 8; ++i) output[i] = glu<Bf16, kGate>(parts[0][i], parts[1][i]).value;
    saved.set(0, parts[0]);
    saved.set(1, parts[1]);
    return {output};
  }
};

template <Gate kGate, bool kFp8>
struct GluGradient {
  static constexpr bool kIsGradient = true;
  static constexpr int kParts = 1;
  static constexpr Summed kSummed = Summed::kNot;
  using Saved = GatesAndUps<kFp8>;
  Bf16* y;
  int columns;

  __device__ Parts<8, 2> compute(int row, std::int64_t column, Saved& saved,
                                 const Eight* parts) const {
    Eight output;
    Eight dgate;
    Eight dup;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Gated gated = glu<Bf16, kGate>(saved.get(0, i), saved.get(1, i));
      output[i] = gated.value;
      dgate[i] = parts[0][i] * gated.by_gate;
      dup[i] = parts[0][i] * gated.by_up;
    }
    if constexpr (!kFp8) store(y + at(row, columns, column), output);
    return {dgate, dup};
  }
};

// Calls body.operator()<kFp8>().
template <class Body>
void for_format(Gemm gemm, Body body) {
  if (gemm.a_scale == nullptr) {
    body.template operator()<false>();
  } else {
    body.template operator()<true>();
  }
}

}  // namespace

void gelu_gemm(Launch launch, Gemm gemm, const void* bias, void* saved, Output y) {
  for_format(gemm, [&]<bool kFp8>() {
    multiply<kFp8>("gelu_gemm", launch, gemm, Gelu<kFp8>{static_cast<const Bf16*>(bias)}, y, saved);
  });
}

void gelu_gradient_gemm(Launch launch, Gemm gemm, void* saved, Output dz, ColumnSum dbias) {
  for_format(gemm, [&]<bool kFp8>() {
    multiply<kFp8>("gelu_gradient_gemm", launch, gemm, GeluGradient<kFp8>{}, dz, saved,
                   dbias.scratch);
  });
  add_partial_sums(launch, {sums_per_column(gemm.rows), gemm.columns}, dbias);
}

void glu_gemm(Launch launch, Gemm gemm, Gate gate, void* saved, Output y) {
  for_gate(gate, [&]<Gate kGate>() {
    for_format(gemm, [&]<bool kFp8>() {
      multiply<kFp8>("glu_gemm", launch, gemm, Glu<kGate, kFp8>{}, y, saved);
    });
  });
}

void glu_gradient_gemm(Launch launch, Gemm gemm, Gate gate, void* saved, Output dgate_up, void* y) {
  for_gate(gate, [&]<Gate kGate>() {
    for_format(gemm, [&]<bool kFp8>() {
      const GluGradient<kGate, kFp8> epilogue{static_cast<Bf16*>(y),
                                              static_cast<int>(gemm.columns)};
      multiply<kFp8>("glu_gradient_gemm", launch, gemm, epilogue, dgate_up, saved);
    });
  });
}

}  // namespace trainyard::kernels::hopper
