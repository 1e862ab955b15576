#include "models/kernels/dispatch.cuh"
#include "models/kernels/materialize.h"
#include "models/kernels/probe.h"
#include "models/kernels/reduce.cuh"

// A warp takes 64 rows of 32 columns, and the tensor cores compute their update. Lane 4 g + q has
// the 8 columns from 8 q on, in rows g, g + 8, and so on. Nothing waits for another warp.
namespace trainyard::kernels {
namespace {

constexpr int kThreadRows = 8;
constexpr int kWarpRows = 8 * kThreadRows;
constexpr int kWarpColumns = 32;
constexpr int kWarps = 4;  // side by side

template <class T>
struct Dense {
  using Inputs = Pack<T, 8>;
  const T* values;

  __device__ Inputs read(std::uint64_t at) const { return load<8>(values + at); }
  __device__ Floats<8> decode(const Inputs& pack) const {
    Floats<8> floats;
#pragma unroll
    for (int i = 0; i < 8; ++i) floats[i] = pack[i];
    return floats;
  }
};

template <bool kDoubleQuantized>
struct Quantized {
  struct Inputs {
    std::uint32_t nibbles;
    std::uint32_t code;
    float scale;
  };
  Nf4Matrix matrix;

  __device__ Inputs read(std::uint64_t at) const {
    const std::uint64_t block = at / kNf4Block;
    return {__ldg(reinterpret_cast<const std::uint32_t*>(matrix.packed) + at / 8),
            kDoubleQuantized ? __ldg(matrix.codes + block) : 0U,
            __ldg(matrix.scales + (kDoubleQuantized ? block / kNf4NestedBlock : block))};
  }
  // For the whole warp, whose lanes hold the 16 levels twice over. A byte's high half comes first.
  // Fused multiply-adds would round otherwise than bitsandbytes does.
  __device__ Floats<8> decode(const Inputs& inputs) const {
    const float level = __ldg(matrix.levels + threadIdx.x % 16);
    float absmax = inputs.scale;
    if constexpr (kDoubleQuantized) {
      absmax = __fadd_rn(__fmul_rn(__ldg(matrix.code_levels + inputs.code), absmax),
                         __ldg(matrix.offset));
    }
    Floats<8> floats;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      floats[i] =
          __fmul_rn(__shfl_sync(0xFFFFFFFFU, level, inputs.nibbles >> (4 * (i ^ 1))), absmax);
    return floats;
  }
};

// mma.m16n8k16, which adds to columns `column` and the next of two rows.
template <class T>
__device__ void multiply_tile(Floats<8>& upper, Floats<8>& lower, int column, uint2 upper_b,
                              uint2 lower_b, uint2 a) {
#if __CUDA_ARCH__ >= 800
#define TRAINYARD_MMA(type)                                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
      : "+f"(upper[column]), "+f"(upper[column + 1]), "+f"(lower[column]), "+f"(lower[column + 1]) \
      : "r"(upper_b.x), "r"(lower_b.x), "r"(upper_b.y), "r"(lower_b.y), "r"(a.x), "r"(a.y))
  if constexpr (std::is_same_v<T, __half>) {
    TRAINYARD_MMA("f16");
  } else {
    TRAINYARD_MMA("bf16");
  }
#undef TRAINYARD_MMA
#endif
}

// Adds b a for 16 of the rank's values, from `first` on. The instruction does not care which value
// or column stands where, so they are dealt out such that each lane loads and keeps neighbours:
// lane 4 g + q supplies values 4 q to 4 q + 3, and for tile j the column 8 (g / 2) + 2 j + g % 2.
template <class T>
__device__ void add_update(Floats<8> (&sums)[kThreadRows], Extent extent, LowRankUpdate update,
                           int first, int first_row, int left) {
  const int g = threadIdx.x / 4;
  const int k = first + threadIdx.x % 4 * 4;
  const int column = left + g / 2 * 8;
  Pack<T, 8> a[4] = {};
  uint2 b[kThreadRows] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (k < update.rank && column < extent.columns)
      a[i] = load<8>(static_cast<const T*>(update.a) + (k + i) * extent.columns + column);
  }
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    const int row = first_row + 8 * r;
    if (k < update.rank && row < extent.rows)
      b[r] = static_cast<const uint2*>(update.b)[(row * update.rank + k) >> 2];
  }
  const unsigned half = g % 2 == 0 ? 0x5410 : 0x7632;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const uint2 of_tile{__byte_perm(a[0].pairs[j], a[1].pairs[j], half),
                        __byte_perm(a[2].pairs[j], a[3].pairs[j], half)};
#pragma unroll
    for (int r = 0; r < kThreadRows; r += 2)
      multiply_tile<T>(sums[r], sums[r + 1], 2 * j, b[r], b[r + 1], of_tile);
  }
}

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

template <class T, bool kFolds, class Source>
__global__ void __launch_bounds__(kWarp* kWarps, 3)
    materialize_kernel(Extent extent, Source source, LowRankUpdate update, T* __restrict__ out) {
  const int left = (blockIdx.x * kWarps + threadIdx.y) * kWarpColumns;
  const int column = left + threadIdx.x % 4 * 8;
  const int first_row = blockIdx.y * kWarpRows + threadIdx.x / 4;
  const int rows = column < extent.columns ? static_cast<int>(extent.rows) - first_row : 0;
  const auto at = [&](int r) { return (first_row + 8 * r) * extent.columns + column; };

  // These loads are under way while the update is computed.
  typename Source::Inputs inputs[kThreadRows] = {};
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    if (8 * r < rows) inputs[r] = source.read(at(r));
  }
  [[maybe_unused]] Floats<8> sums[kThreadRows] = {};
  if constexpr (kFolds) {
#pragma unroll 1
    for (int k = 0; k < update.rank; k += 16)
      add_update<T>(sums, extent, update, k, first_row, left);
  }

#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    Floats<8> values = source.decode(inputs[r]);
    if constexpr (kFolds) {
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] += update.scale * sums[r][i];
    }
    if (8 * r >= rows) continue;
    if constexpr (std::is_same_v<T, float>) {
      store(out + at(r), Floats<4>{values[0], values[1], values[2], values[3]});
      store(out + at(r) + 4, Floats<4>{values[4], values[5], values[6], values[7]});
    } else if constexpr (kFolds && std::is_same_v<T, __nv_bfloat16>) {
      store(out + at(r), dithered(values, first_row + 8 * r, column));
    } else {
      store(out + at(r), values);
    }
  }
}

template <class T, class Source>
void materialize(Launch launch, Extent extent, Source source, LowRankUpdate update, void* out) {
  auto kernel = materialize_kernel<T, false, Source>;
  if constexpr (!std::is_same_v<T, float>) {
    if (update.rank > 0) kernel = materialize_kernel<T, true, Source>;
  }
  const dim3 grid(ceil_div(extent.columns, kWarps * kWarpColumns),
                  ceil_div(extent.rows, kWarpRows));
  kernel<<<grid, dim3(kWarp, kWarps), 0, launch.stream>>>(extent, source, update,
                                                          static_cast<T*>(out));
  check_launch("materialize");
}

}  // namespace

bool can_fold(Type type) {
  static const bool has_mma = capability_compiled_for() >= 80;
  return has_mma && type != Type::kFloat32;
}

void fold(Launch launch, Extent extent, const void* weight, LowRankUpdate update, void* out) {
  for_type(launch.type, [&]<class T>() {
    if constexpr (!std::is_same_v<T, float>)
      materialize<T>(launch, extent, Dense<T>{static_cast<const T*>(weight)}, update, out);
  });
}

void dequantize(Launch launch, Extent extent, Nf4Matrix weight, LowRankUpdate update, void* out) {
  for_type(launch.type, [&]<class T>() {
    if (weight.codes == nullptr) {
      materialize<T>(launch, extent, Quantized<false>{weight}, update, out);
    } else {
      materialize<T>(launch, extent, Quantized<true>{weight}, update, out);
    }
  });
}

}  // namespace trainyard::kernels
