#include "models/kernels/produce.cuh"

namespace trainyard::kernels {
namespace {

struct Copy {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = true;
  const __nv_bfloat16* x;
  std::int64_t columns;

  __device__ auto read(std::int64_t row, int column) const {
    return load<kSquare>(x + row * columns + column);
  }
  __device__ Parts<kSquare> compute(std::int64_t, int,
                                    const Pack<__nv_bfloat16, kSquare>& pack) const {
    Parts<kSquare> result;
#pragma unroll
    for (int i = 0; i < kSquare; ++i) result.of[0][i] = pack[i];
    return result;
  }
};

}  // namespace

void cast(Launch launch, Extent extent, const void* x, Output out, ColumnSum sum) {
  produce<__nv_bfloat16, kSquare>(
      "cast", launch, extent, Copy{static_cast<const __nv_bfloat16*>(x), extent.columns}, out, sum);
}

}  // namespace trainyard::kernels
