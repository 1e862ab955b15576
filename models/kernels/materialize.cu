#include "models/kernels/dispatch.cuh"
#include "models/kernels/materialize.h"
#include "models/kernels/reduce.cuh"

// A thread takes N neighbouring columns in kThreadRows rows, and a warp lies along the columns.
namespace trainyard::kernels {
namespace {

constexpr int kThreadRows = 8;
constexpr int kWarps = 8;
constexpr int kBlockRows = kThreadRows * kWarps;
constexpr int kLevels = 16;

template <class T, int N>
struct Dense {
  const T* values;

  __device__ void share(float*) const {}
  __device__ Pack<T, N> read(std::int64_t at) const { return load<N>(values + at); }
  __device__ static float value(const Pack<T, N>& pack, int i, const float*) { return pack[i]; }
};

template <int N>
struct Quantized {
  using Nibbles = std::conditional_t<N == 8, std::uint32_t, std::uint16_t>;
  struct Inputs {
    std::uint32_t nibbles;
    float absmax;
  };
  Nf4Matrix matrix;

  __device__ void share(float* levels) const {
    if (threadIdx.y == 0 && threadIdx.x < kLevels) levels[threadIdx.x] = matrix.levels[threadIdx.x];
  }
  // Without fused multiply-adds, which would round otherwise than bitsandbytes does.
  __device__ Inputs read(std::uint64_t at) const {
    const std::uint64_t block = at / kNf4Block;
    return {reinterpret_cast<const Nibbles*>(matrix.packed)[at / N],
            matrix.codes == nullptr ? matrix.scales[block]
                                    : __fadd_rn(__fmul_rn(matrix.code_levels[matrix.codes[block]],
                                                          matrix.scales[block / kNf4NestedBlock]),
                                                *matrix.offset)};
  }
  // A byte's high half comes first.
  __device__ static float value(const Inputs& inputs, int i, const float* levels) {
    return levels[inputs.nibbles >> (4 * (i ^ 1)) & (kLevels - 1)] * inputs.absmax;
  }
};

// Adds a number below one unit in the last place, and truncates. The numbers follow the R2
// sequence, which covers that range evenly along both rows and columns.
__device__ Pack<__nv_bfloat16, 8> dithered(const Floats<8>& values, unsigned row, unsigned column) {
  const auto bits = [&](int i) {
    return __float_as_uint(values[i]) + ((row * 0xC13FA9A9U + (column + i) * 0x91E10DA5U) >> 16U);
  };
  Pack<__nv_bfloat16, 8> pack;
#pragma unroll
  for (int i = 0; i < 4; ++i) pack.pairs[i] = __byte_perm(bits(2 * i), bits(2 * i + 1), 0x7632);
  return pack;
}

template <class T, int N, class Source>
__global__ void __launch_bounds__(kWarp* kWarps, 2)
    materialize_kernel(Extent extent, Source source, LowRankUpdate update, T* out) {
  __shared__ alignas(16) float scaled_b[kMostFoldedRank][kBlockRows];
  __shared__ float levels[kLevels];
  const int rank = static_cast<int>(update.rank);
  const int top = blockIdx.y * kBlockRows;
  const int first = top + threadIdx.y * kThreadRows;
  const int column = (blockIdx.x * kWarp + threadIdx.x) * N;
  const int rows = column < extent.columns ? static_cast<int>(extent.rows) - first : 0;
  const std::int64_t corner = first * extent.columns + column;

  // These loads are under way while the update is computed.
  decltype(source.read(0)) inputs[kThreadRows];
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    if (r < rows) inputs[r] = source.read(corner + r * extent.columns);
  }
  source.share(levels);
  for (int at = threadIdx.y * kWarp + threadIdx.x; at < rank * kBlockRows; at += kWarp * kWarps) {
    const int k = at / kBlockRows;
    const int row = min(top + at % kBlockRows, static_cast<int>(extent.rows) - 1);
    scaled_b[k][at % kBlockRows] =
        update.scale * static_cast<float>(static_cast<const T*>(update.b)[row * rank + k]);
  }
  __syncthreads();
  if (rows <= 0) return;

  Floats<N> sums[kThreadRows] = {};
#pragma unroll 4
  for (int k = 0; k < rank; ++k) {
    const Pack<T, N> a = load<N>(static_cast<const T*>(update.a) + k * extent.columns + column);
    const float* b = &scaled_b[k][threadIdx.y * kThreadRows];
    const Pack<float, 4> halves[2] = {load<4>(b), load<4>(b + 4)};
#pragma unroll
    for (int r = 0; r < kThreadRows; ++r) {
#pragma unroll
      for (int i = 0; i < N; ++i) sums[r][i] += halves[r / 4][r % 4] * a[i];
    }
  }

#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    if (r >= rows) break;
#pragma unroll
    for (int i = 0; i < N; ++i) sums[r][i] += Source::value(inputs[r], i, levels);
    Pack<T, N> result = Pack<T, N>::rounded(sums[r]);
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      if (rank > 0) result = dithered(sums[r], first + r, column);
    }
    store(out + corner + r * extent.columns, result);
  }
}

template <class T, class Source>
void materialize(Launch launch, Extent extent, Source source, LowRankUpdate update, void* out) {
  const dim3 grid(ceil_div(extent.columns, kWarp * kWidePack<T>),
                  ceil_div(extent.rows, kBlockRows));
  materialize_kernel<T, kWidePack<T>><<<grid, dim3(kWarp, kWarps), 0, launch.stream>>>(
      extent, source, update, static_cast<T*>(out));
  check_launch("materialize");
}

}  // namespace

void fold(Launch launch, Extent extent, const void* weight, LowRankUpdate update, void* out) {
  for_type(launch.type, [&]<class T>() {
    materialize<T>(launch, extent, Dense<T, kWidePack<T>>{static_cast<const T*>(weight)}, update,
                   out);
  });
}

void dequantize(Launch launch, Extent extent, Nf4Matrix weight, LowRankUpdate update, void* out) {
  for_type(launch.type, [&]<class T>() {
    materialize<T>(launch, extent, Quantized<kWidePack<T>>{weight}, update, out);
  });
}

}  // namespace trainyard::kernels
