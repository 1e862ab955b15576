#include "models/kernels/activation.cuh"
#include "models/kernels/column_sum.h"
#include "models/kernels/hopper/gemm.cuh"

namespace trainyard::kernels::hopper {
namespace {

struct Gelu {
  static constexpr int kParts = 1;
  static constexpr int kInputs = 0;
  static constexpr Summed kSummed = Summed::kNot;
  const Bf16* bias;
  Bf16* z;
  Bf16* y;
  int columns;

  __device__ Eight start(int, std::int64_t column) const {
    const Packed packed = load<8>(bias + column);
    Eight shift;
#pragma unroll
    for (int i = 0; i < 8; ++i) shift[i] = packed[i];
    return shift;
  }
  __device__ Eight write(int row, std::int64_t column, const Packed*, const Eight* parts) const {
    Eight after;
#pragma unroll
    for (int i = 0; i < 8; ++i) after[i] = gelu<Bf16>(parts[0][i]);
    store(z + at(row, columns, column), parts[0]);
    store(y + at(row, columns, column), after);
    return {};
  }
};

struct GeluGradient {
  static constexpr int kParts = 1;
  static constexpr int kInputs = 1;
  static constexpr Summed kSummed = Summed::kByColumn;
  const Bf16* z;
  Bf16* dz;
  int columns;

  __device__ const Bf16* input(int row, std::int64_t column, int) const {
    return z + at(row, columns, column);
  }
  __device__ Eight write(int row, std::int64_t column, const Packed* inputs,
                         const Eight* parts) const {
    Eight gradient;
#pragma unroll
    for (int i = 0; i < 8; ++i) gradient[i] = parts[0][i] * gelu_slope<Bf16>(inputs[0][i]);
    store(dz + at(row, columns, column), gradient);
    return gradient;
  }
};

template <Gate kGate>
struct Glu {
  static constexpr int kParts = 2;
  static constexpr int kInputs = 0;
  static constexpr Summed kSummed = Summed::kNot;
  Bf16* gate_up;
  Bf16* y;
  int columns;

  __device__ Eight write(int row, std::int64_t column, const Packed*, const Eight* parts) const {
    Eight output;
#pragma unroll
    for (int i = 0; i < 8; ++i) output[i] = glu<Bf16, kGate>(parts[0][i], parts[1][i]).value;
    Bf16* gate = gate_up + at(row, 2 * columns, column);
    store(gate, parts[0]);
    store(gate + columns, parts[1]);
    store(y + at(row, columns, column), output);
    return {};
  }
};

template <Gate kGate>
struct GluGradient {
  static constexpr int kParts = 1;
  static constexpr int kInputs = 2;
  static constexpr Summed kSummed = Summed::kNot;
  const Bf16* gate_up;
  Bf16* dgate_up;
  Bf16* y;
  int columns;

  __device__ std::int64_t gate_at(int row, std::int64_t column) const {
    return at(row, 2 * columns, column);
  }
  __device__ const Bf16* input(int row, std::int64_t column, int half) const {
    return gate_up + gate_at(row, column) + half * columns;
  }
  __device__ Eight write(int row, std::int64_t column, const Packed* inputs,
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
    store(dgate_up + gate_at(row, column), dgate);
    store(dgate_up + gate_at(row, column) + columns, dup);
    store(y + at(row, columns, column), output);
    return {};
  }
};

}  // namespace

void gelu_gemm(Launch launch, Gemm gemm, const void* bias, void* z, void* y) {
  multiply("gelu_gemm", launch, gemm,
           Gelu{static_cast<const Bf16*>(bias), static_cast<Bf16*>(z), static_cast<Bf16*>(y),
                static_cast<int>(gemm.columns)});
}

void gelu_gradient_gemm(Launch launch, Gemm gemm, const void* z, void* dz, ColumnSum dbias) {
  multiply("gelu_gradient_gemm", launch, gemm,
           GeluGradient{static_cast<const Bf16*>(z), static_cast<Bf16*>(dz),
                        static_cast<int>(gemm.columns)},
           dbias.scratch);
  add_partial_sums(launch, {sums_per_column(gemm.rows), gemm.columns}, dbias);
}

void glu_gemm(Launch launch, Gemm gemm, Gate gate, void* gate_up, void* y) {
  for_gate(gate, [&]<Gate kGate>() {
    multiply("glu_gemm", launch, gemm,
             Glu<kGate>{static_cast<Bf16*>(gate_up), static_cast<Bf16*>(y),
                        static_cast<int>(gemm.columns)});
  });
}

void glu_gradient_gemm(Launch launch, Gemm gemm, Gate gate, const void* gate_up, void* dgate_up,
                       void* y) {
  for_gate(gate, [&]<Gate kGate>() {
    multiply("glu_gradient_gemm", launch, gemm,
             GluGradient<kGate>{static_cast<const Bf16*>(gate_up), static_cast<Bf16*>(dgate_up),
                                static_cast<Bf16*>(y), static_cast<int>(gemm.columns)});
  });
}

}  // namespace trainyard::kernels::hopper
