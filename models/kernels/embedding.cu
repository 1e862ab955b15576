#include "models/kernels/embedding.h"
#include "models/kernels/tiles.cuh"

namespace trainyard::kernels {
namespace {

template <class T, int N>
struct Gather {
  Lookup lookup;
  const T* token_table;
  const T* position_table;
  T* y;
  std::int64_t width;

  struct Inputs {
    Pack<T, N> token, position;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    Inputs inputs{load<N>(token_table + lookup.tokens[row] * width + column), {}};
    if (position_table != nullptr)
      inputs.position = load<N>(position_table + lookup.positions[row] * width + column);
    return inputs;
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    Floats<N> sum;
#pragma unroll
    for (int i = 0; i < N; ++i) sum[i] = inputs.token[i] * lookup.scale + inputs.position[i];
    store(y + row * width + column, sum);
  }
};

// One element a thread, so that a warp's atomics fall into one cache line.
template <class T>
struct Scatter {
  Lookup lookup;
  const T* dy;
  float* dtoken_table;
  float* dposition_table;
  std::int64_t width;

  struct Inputs {
    std::int32_t token, position;
    Pack<T, 1> dy;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    return {lookup.tokens[row], lookup.positions[row], load<1>(dy + row * width + column)};
  }
  __device__ void write(std::int64_t, int column, const Inputs& inputs) const {
    atomicAdd(dtoken_table + inputs.token * width + column, inputs.dy[0] * lookup.scale);
    if (dposition_table != nullptr)
      atomicAdd(dposition_table + inputs.position * width + column, inputs.dy[0]);
  }
};

}  // namespace

void embedding_forward(Launch launch, Extent extent, Lookup lookup, const void* token_table,
                       const void* position_table, void* y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const Gather<T, N> body{lookup, static_cast<const T*>(token_table),
                            static_cast<const T*>(position_table), static_cast<T*>(y),
                            extent.columns};
    for_each_tile<N>("embedding_forward", launch, extent, body);
  });
}

void embedding_backward(Launch launch, Extent extent, Lookup lookup, const void* dy,
                        float* dtoken_table, float* dposition_table) {
  for_type(launch.type, [&]<class T>() {
    const Scatter<T> body{lookup, static_cast<const T*>(dy), dtoken_table, dposition_table,
                          extent.columns};
    for_each_tile<1>("embedding_backward", launch, extent, body);
  });
}

}  // namespace trainyard::kernels
