#include "models/kernels/activation.cuh"
#include "models/kernels/activation.h"
#include "models/kernels/produce.cuh"

namespace trainyard::kernels {
namespace {

template <class T, int N>
struct BiasGelu {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = false;
  const T* x;
  const T* bias;
  std::int64_t columns;

  __device__ Pack<T, N> read(std::int64_t row, int column) const {
    return load<N>(x + row * columns + column);
  }
  __device__ Parts<N> compute(std::int64_t, int column, const Pack<T, N>& input) const {
    const auto shift = load<N>(bias + column);
    Parts<N> output;
#pragma unroll
    for (int i = 0; i < N; ++i) output.of[0][i] = gelu<T>(input[i] + shift[i]);
    return output;
  }
};

template <class T, int N>
struct BiasGeluGradient {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = true;
  const T* x;
  const T* bias;
  const T* dy;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> x, dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const std::int64_t at = row * columns + column;
    return {load<N>(x + at), load<N>(dy + at)};
  }
  __device__ Parts<N> compute(std::int64_t, int column, const Inputs& inputs) const {
    const auto shift = load<N>(bias + column);
    Parts<N> gradient;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      gradient.of[0][i] = inputs.dy[i] * gelu_slope<T>(inputs.x[i] + shift[i]);
    }
    return gradient;
  }
};

template <class T, int N, Gate kGate>
struct Glu {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = false;
  const T* gate_up;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> gate, up;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* gate = gate_up + row * 2 * columns + column;
    return {load<N>(gate), load<N>(gate + columns)};
  }
  __device__ Parts<N> compute(std::int64_t, int, const Inputs& inputs) const {
    Parts<N> output;
#pragma unroll
    for (int i = 0; i < N; ++i) output.of[0][i] = glu<T, kGate>(inputs.gate[i], inputs.up[i]).value;
    return output;
  }
};

template <class T, int N, Gate kGate>
struct GluGradient {
  static constexpr int kParts = 2;
  static constexpr bool kSummed = false;
  const T* gate_up;
  const T* dy;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> gate, up, dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* gate = gate_up + row * 2 * columns + column;
    return {load<N>(gate), load<N>(gate + columns), load<N>(dy + row * columns + column)};
  }
  __device__ Parts<N, 2> compute(std::int64_t, int, const Inputs& inputs) const {
    Parts<N, 2> gradient;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Gated gated = glu<T, kGate>(inputs.gate[i], inputs.up[i]);
      gradient.of[0][i] = inputs.dy[i] * gated.by_gate;
      gradient.of[1][i] = inputs.dy[i] * gated.by_up;
    }
    return gradient;
  }
};

template <Gate kGate>
void forward(Launch launch, Extent extent, const void* gate_up, Output y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const Glu<T, N, kGate> body{static_cast<const T*>(gate_up), extent.columns};
    produce<T, N>("glu_forward", launch, extent, body, y);
  });
}

template <Gate kGate>
void backward(Launch launch, Extent extent, const void* gate_up, const void* dy, Output dgate_up) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const GluGradient<T, N, kGate> body{static_cast<const T*>(gate_up), static_cast<const T*>(dy),
                                        extent.columns};
    produce<T, N>("glu_backward", launch, extent, body, dgate_up);
  });
}

}  // namespace

void bias_gelu_forward(Launch launch, Extent extent, const void* x, const void* bias, Output y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const BiasGelu<T, N> body{static_cast<const T*>(x), static_cast<const T*>(bias),
                              extent.columns};
    produce<T, N>("bias_gelu_forward", launch, extent, body, y);
  });
}

void bias_gelu_backward(Launch launch, Extent extent, const void* x, const void* bias,
                        const void* dy, Output dx, ColumnSum dbias) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const BiasGeluGradient<T, N> body{static_cast<const T*>(x), static_cast<const T*>(bias),
                                      static_cast<const T*>(dy), extent.columns};
    produce<T, N>("bias_gelu_backward", launch, extent, body, dx, dbias);
  });
}

void glu_forward(Launch launch, Extent extent, Gate gate, const void* gate_up, Output y) {
  for_gate(gate, [&]<Gate kGate>() { forward<kGate>(launch, extent, gate_up, y); });
}

void glu_backward(Launch launch, Extent extent, Gate gate, const void* gate_up, const void* dy,
                  Output dgate_up) {
  for_gate(gate, [&]<Gate kGate>() { backward<kGate>(launch, extent, gate_up, dy, dgate_up); });
}

}  // namespace trainyard::kernels
