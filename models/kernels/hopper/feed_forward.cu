#include "models/kernels/activation.cuh"
#include "models/kernels/column_sum.h"
#include "models/kernels/hopper/gemm.cuh"

namespace trainyard::kernels::hopper {
namespace {

struct Gelu {
  static constexpr bool kIsGradient = false;
  static constexpr int kParts = 1;
  static constexpr int kInputs = 0;
  static constexpr Summed kSummed = Summed::kNot;
  const Bf16* bias;
  Bf16* z;
  int columns;

  __device__ Eight start(int, std::int64_t column) const {
    const Packed packed = load<8>(bias + column);
    Eight shift;
#pragma unroll
    for (int i = 0; i < 8; ++i) shift[i] = packed[i];
    return shift;
  }
  __device__ Parts<8> compute(int row, std::int64_t column, const Packed*,
                              const Eight* parts) const {
    Eight after;
#pragma unroll
    for (int i = 0; i < 8; ++i) after[i] = gelu<Bf16>(parts[0][i]);
    store(z + at(row, columns, column), parts[0]);
    return {after};
  }
};

struct GeluGradient {
  static constexpr bool kIsGradient = true;
  static constexpr int kParts = 1;
  static constexpr int kInputs = 1;
  static constexpr Summed kSummed = Summed::kByColumn;
  const Bf16* z;
  int columns;

  __device__ const Bf16* input(int row, std::int64_t column, int) const {
    return z + at(row, columns, column);
  }
  __device__ Parts<8> compute(int, std::int64_t, const Packed* inputs, const Eight* parts) const {
    Eight gradient;
#pragma unroll
    for (int i = 0; i < 8; ++i) gradient[i] = parts[0][i] * gelu_slope<Bf16>(inputs[0][i]);
    return {gradient};
  }
};

template <Gate kGate>
struct Glu {
  static constexpr bool kIsGradient = false;
  static constexpr int kParts = 2;
  static constexpr int kInputs = 0;
  static constexpr Summed kSummed = Summed::kNot;
  Bf16* gate_up;
  int columns;

  __device__ Parts<8> compute(int row, std::int64_t column, const Packed*,
                              const Eight* parts) const {
    Eight output;
#pragma unroll
    for (int i = 0; i < 8; ++i) output[i] = glu<Bf16, kGate>(parts[0][i], parts[1][i]).value;
    Bf16* gate = gate_up + at(row, 2 * columns, column);
    store(gate, parts[0]);
    store(gate + columns, parts[1]);
    return {output};
  }
};

template <Gate kGate, bool kGivesY>
struct GluGradient {
  static constexpr bool kIsGradient = true;
  static constexpr int kParts = 1;
  static constexpr int kInputs = 2;
  static constexpr Summed kSummed = Summed::kNot;
  const Bf16* gate_up;
  Bf16* y;
  int columns;

  __device__ const Bf16* input(int row, std::int64_t column, int half) const {
    return gate_up + at(row, 2 * columns, column) + half * columns;
  }
  __device__ Parts<8, 2> compute(int row, std::int64_t column, const Packed* inputs,
                                 const Eight* parts) const {
    Eight output;
    Eight dgate;
    Eight dup;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Gated gated = glu<Bf16, kGate>(inputs[0][i], inputs[1][i]);
      output[i] = gated.value;
      dgate[i] = parts[0][i] * gated.by_gate;
      dup[i] = parts[0][i] * gated.by_up;
    }
    if constexpr (kGivesY) store(y + at(row, columns, column), output);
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

void gelu_gemm(Launch launch, Gemm gemm, const void* bias, void* z, Output y) {
  const Gelu epilogue{static_cast<const Bf16*>(bias), static_cast<Bf16*>(z),
                      static_cast<int>(gemm.columns)};
  for_format(gemm, [&]<bool kFp8>() { multiply<kFp8>("gelu_gemm", launch, gemm, epilogue, y); });
}

void gelu_gradient_gemm(Launch launch, Gemm gemm, const void* z, Output dz, ColumnSum dbias) {
  const GeluGradient epilogue{static_cast<const Bf16*>(z), static_cast<int>(gemm.columns)};
  for_format(gemm, [&]<bool kFp8>() {
    multiply<kFp8>("gelu_gradient_gemm", launch, gemm, epilogue, dz, dbias.scratch);
  });
  add_partial_sums(launch, {sums_per_column(gemm.rows), gemm.columns}, dbias);
}

void glu_gemm(Launch launch, Gemm gemm, Gate gate, void* gate_up, Output y) {
  for_gate(gate, [&]<Gate kGate>() {
    const Glu<kGate> epilogue{static_cast<Bf16*>(gate_up), static_cast<int>(gemm.columns)};
    for_format(gemm, [&]<bool kFp8>() { multiply<kFp8>("glu_gemm", launch, gemm, epilogue, y); });
  });
}

void glu_gradient_gemm(Launch launch, Gemm gemm, Gate gate, const void* gate_up, Output dgate_up,
                       void* y) {
  for_gate(gate, [&]<Gate kGate>() {
    for_format(gemm, [&]<bool kFp8>() {
      const GluGradient<kGate, !kFp8> epilogue{
          static_cast<const Bf16*>(gate_up), static_cast<Bf16*>(y), static_cast<int>(gemm.columns)};
      multiply<kFp8>("glu_gradient_gemm", launch, gemm, epilogue, dgate_up);
    });
  });
}

}  // namespace trainyard::kernels::hopper
