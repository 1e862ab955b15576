#include "models/kernels/activation.h"
#include "models/kernels/tiles.cuh"

namespace trainyard::kernels {
namespace {

__device__ float sigmoid(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }

// (1 + tanh(u)) / 2 = sigmoid(2u), so gelu(x) = x sigmoid(kLinear x + kCubic x^3).
constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
constexpr float kCubic = kLinear * 0.044715F;

__device__ float gelu_gate(float x) { return sigmoid(x * (kLinear + kCubic * x * x)); }

template <class T, int N>
struct BiasGelu {
  const T* x;
  const T* bias;
  T* y;
  std::int64_t columns;

  __device__ Pack<T, N> read(std::int64_t row, int column) const {
    return load<N>(x + row * columns + column);
  }
  __device__ void write(std::int64_t row, int column, const Pack<T, N>& input) const {
    const auto shift = load<N>(bias + column);
    Floats<N> output;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float z = input[i] + shift[i];
      output[i] = z * gelu_gate(z);
    }
    store(y + row * columns + column, output);
  }
};

template <class T, int N>
struct BiasGeluGradient {
  const T* x;
  const T* bias;
  const T* dy;
  T* dx;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> x, dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const std::int64_t at = row * columns + column;
    return {load<N>(x + at), load<N>(dy + at)};
  }
  __device__ Floats<N> write(std::int64_t row, int column, const Inputs& inputs) const {
    const auto shift = load<N>(bias + column);
    Floats<N> gradient;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float z = inputs.x[i] + shift[i];
      const float gate = gelu_gate(z);
      const float slope = kLinear + 3.0F * kCubic * z * z;
      gradient[i] = inputs.dy[i] * gate * (1.0F + z * (1.0F - gate) * slope);
    }
    store(dx + row * columns + column, gradient);
    return gradient;
  }
};

template <class T, int N>
struct SwiGlu {
  const T* gate_up;
  T* y;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> gate, up;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* gate = gate_up + row * 2 * columns + column;
    return {load<N>(gate), load<N>(gate + columns)};
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    Floats<N> output;
#pragma unroll
    for (int i = 0; i < N; ++i) output[i] = inputs.gate[i] * sigmoid(inputs.gate[i]) * inputs.up[i];
    store(y + row * columns + column, output);
  }
};

template <class T, int N>
struct SwiGluGradient {
  const T* gate_up;
  const T* dy;
  T* dgate_up;
  std::int64_t columns;

  struct Inputs {
    Pack<T, N> gate, up, dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* gate = gate_up + row * 2 * columns + column;
    return {load<N>(gate), load<N>(gate + columns), load<N>(dy + row * columns + column)};
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    Floats<N> dgate;
    Floats<N> dup;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float gate = inputs.gate[i];
      const float open = sigmoid(gate);
      dgate[i] = inputs.dy[i] * inputs.up[i] * open * (1.0F + gate * (1.0F - open));
      dup[i] = inputs.dy[i] * gate * open;
    }
    T* out = dgate_up + row * 2 * columns + column;
    store(out, dgate);
    store(out + columns, dup);
  }
};

}  // namespace

void bias_gelu_forward(Launch launch, Extent extent, const void* x, const void* bias, void* y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const BiasGelu<T, N> body{static_cast<const T*>(x), static_cast<const T*>(bias),
                              static_cast<T*>(y), extent.columns};
    for_each_tile<N>("bias_gelu_forward", launch, extent, body);
  });
}

void bias_gelu_backward(Launch launch, Extent extent, const void* x, const void* bias,
                        const void* dy, void* dx, ColumnSum dbias) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const BiasGeluGradient<T, N> body{static_cast<const T*>(x), static_cast<const T*>(bias),
                                      static_cast<const T*>(dy), static_cast<T*>(dx),
                                      extent.columns};
    for_each_tile<N>("bias_gelu_backward", launch, extent, body, dbias);
  });
}

void swiglu_forward(Launch launch, Extent extent, const void* gate_up, void* y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const SwiGlu<T, N> body{static_cast<const T*>(gate_up), static_cast<T*>(y), extent.columns};
    for_each_tile<N>("swiglu_forward", launch, extent, body);
  });
}

void swiglu_backward(Launch launch, Extent extent, const void* gate_up, const void* dy,
                     void* dgate_up) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const SwiGluGradient<T, N> body{static_cast<const T*>(gate_up), static_cast<const T*>(dy),
                                    static_cast<T*>(dgate_up), extent.columns};
    for_each_tile<N>("swiglu_backward", launch, extent, body);
  });
}

}  // namespace trainyard::kernels
