#include "models/kernels/embedding.h"
#include "models/kernels/tiles.cuh"

namespace trainyard::kernels {
namespace {

template <class T, int N>
struct Lookup {
  const std::int32_t* tokens;
  const T* table;
  const T* positions;
  T* y;
  std::int64_t width;
  unsigned length;

  __device__ Pack<T, N> read(std::int64_t row, int column) const {
    return load<N>(table + tokens[row] * width + column);
  }
  __device__ void write(std::int64_t row, int column, const Pack<T, N>& token) const {
    T* out = y + row * width + column;
    if (positions == nullptr) return store(out, token);
    const auto position = load<N>(positions + static_cast<unsigned>(row) % length * width + column);
    Floats<N> sum;
#pragma unroll
    for (int i = 0; i < N; ++i) sum[i] = token[i] + position[i];
    store(out, sum);
  }
};

// One element a thread, so that a warp's atomics fall into one cache line.
template <class T>
struct Scatter {
  const std::int32_t* tokens;
  const T* dy;
  float* dtable;
  float* dpositions;
  std::int64_t width;
  unsigned length;

  struct Inputs {
    std::int32_t token;
    Pack<T, 1> dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    return {tokens[row], load<1>(dy + row * width + column)};
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    atomicAdd(dtable + inputs.token * width + column, inputs.dy[0]);
    if (dpositions != nullptr) {
      atomicAdd(dpositions + static_cast<unsigned>(row) % length * width + column, inputs.dy[0]);
    }
  }
};

}  // namespace

void embedding_forward(Launch launch, Extent extent, std::int64_t length,
                       const std::int32_t* tokens, const void* table, const void* positions,
                       void* y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const Lookup<T, N> body{tokens,
                            static_cast<const T*>(table),
                            static_cast<const T*>(positions),
                            static_cast<T*>(y),
                            extent.columns,
                            static_cast<unsigned>(length)};
    for_each_tile<N>("embedding_forward", launch, extent, body);
  });
}

void embedding_backward(Launch launch, Extent extent, std::int64_t length,
                        const std::int32_t* tokens, const void* dy, float* dtable,
                        float* dpositions) {
  for_type(launch.type, [&]<class T>() {
    const Scatter<T> body{tokens,         static_cast<const T*>(dy),    dtable, dpositions,
                          extent.columns, static_cast<unsigned>(length)};
    for_each_tile<1>("embedding_backward", launch, extent, body);
  });
}

}  // namespace trainyard::kernels
