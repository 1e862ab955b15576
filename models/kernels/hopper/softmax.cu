#include "models/kernels/exponential.cuh"
#include "models/kernels/hopper/gemm.cuh"

// Softmax usually measures logits from the row's largest, which is known only after a pass over
// them. Here they are measured from the target's, which one dot product gives beforehand. The
// exponentials then add up to 1 / p(target), which fits fp32 for any loss that a sound model has.
namespace trainyard::kernels::hopper {
namespace {

constexpr int kRowsPerBlock = 8;
constexpr float kLargestSum = 0x1p80F;  // a loss of 55; beyond it, the factor would underflow

// By a whole warp.
__device__ float logit_of(Gemm gemm, std::int64_t row, std::int64_t column) {
  float sum = 0.0F;
  for (int k = threadIdx.x * 8; k < gemm.depth; k += kWarp * 8) {
    const auto a = load<8>(static_cast<const Bf16*>(gemm.a) + row * gemm.depth + k);
    const auto b = load<8>(static_cast<const Bf16*>(gemm.b) + column * gemm.depth + k);
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += a[i] * b[i];
  }
  return warp_reduce<Sum>(sum);
}

// An infinite origin makes a row of zeros.
__global__ void origins_kernel(Gemm gemm, const std::int32_t* targets, float* origins) {
  const std::int64_t row = static_cast<std::int64_t>(blockIdx.x) * kRowsPerBlock + threadIdx.y;
  if (row >= gemm.rows) return;
  const float origin = targets[row] < 0 ? INFINITY : logit_of(gemm, row, targets[row]);
  if (threadIdx.x == 0) origins[row] = origin;
}

struct Exponentials {
  static constexpr bool kIsGradient = false;
  static constexpr int kParts = 1;
  static constexpr Summed kSummed = Summed::kByRow;
  struct Saved {};
  const float* origins;
  int vocabulary;

  __device__ Eight start(int row, std::int64_t) const {
    const float shift = -__ldg(origins + row);
    return {shift, shift, shift, shift, shift, shift, shift, shift};
  }
  __device__ Parts<8> compute(int, std::int64_t column, Saved&, const Eight* parts) const {
    Eight values;
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = shifted_exp(parts[0][i], 0.0F);
    if (const int left = vocabulary - static_cast<int>(column); left < 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = i < left ? values[i] : 0.0F;
    }
    return {values};
  }
};

// The slow way, from the largest logit. Returns that, and the sum.
__device__ float2 redo_row(Gemm gemm, std::int64_t row, int vocabulary, Bf16* out) {
  float largest = Max::kIdentity;
  for (int column = 0; column < vocabulary; ++column) {
    largest = fmaxf(largest, logit_of(gemm, row, column));
  }
  float sum = 0.0F;
  for (int column = 0; column < vocabulary; ++column) {
    const float value = __expf(logit_of(gemm, row, column) - largest);
    if (threadIdx.x == 0) out[column] = value;
    sum += value;
  }
  return {largest, sum};
}

// A warp a row.
__global__ void conclude_kernel(Gemm gemm, int vocabulary, int partial_sums, const float* origins,
                                SoftmaxGradient out) {
  const std::int64_t row = static_cast<std::int64_t>(blockIdx.x) * kRowsPerBlock + threadIdx.y;
  if (row >= gemm.rows) return;
  Bf16* unscaled = static_cast<Bf16*>(out.unscaled) + row * gemm.columns;
  float sum = 0.0F;
  for (int line = threadIdx.x; line < partial_sums; line += kWarp) {
    sum += out.scratch[line * gemm.rows + row];
  }
  sum = warp_reduce<Sum>(sum);
  float above_target = 0.0F;
  if (sum > kLargestSum) {
    const float2 redone = redo_row(gemm, row, vocabulary, unscaled);
    above_target = redone.x - origins[row];
    sum = redone.y;
  }

  const int target = out.targets[row];
  const float factor = target < 0 ? 0.0F : *out.scale / sum;
  if (threadIdx.x == 0) {
    out.losses[row] = target < 0 ? 0.0F : logf(sum) + above_target;
    out.factors[row] = factor;
    if (target >= 0) unscaled[target] = expf(-above_target) - sum;
  }
  for (int k = threadIdx.x * 8; k < gemm.depth; k += kWarp * 8) {
    const auto a = load<8>(static_cast<const Bf16*>(gemm.a) + row * gemm.depth + k);
    Eight scaled;
#pragma unroll
    for (int i = 0; i < 8; ++i) scaled[i] = a[i] * factor;
    store(static_cast<Bf16*>(out.scaled_a) + row * gemm.depth + k, scaled);
  }
}

}  // namespace

void softmax_gradient_gemm(Launch launch, Gemm gemm, std::int64_t vocabulary, SoftmaxGradient out) {
  const int partial_sums = static_cast<int>(sums_per_row(gemm.columns));
  float* origins = out.scratch + partial_sums * gemm.rows;
  const dim3 grid(ceil_div(gemm.rows, kRowsPerBlock));
  const dim3 block(kWarp, kRowsPerBlock);
  origins_kernel<<<grid, block, 0, launch.stream>>>(gemm, out.targets, origins);
  multiply("softmax_gradient_gemm", launch, gemm,
           Exponentials{origins, static_cast<int>(vocabulary)}, {out.unscaled}, /*saved=*/nullptr,
           out.scratch);
  conclude_kernel<<<grid, block, 0, launch.stream>>>(gemm, static_cast<int>(vocabulary),
                                                     partial_sums, origins, out);
  check_launch("softmax_gradient_gemm");
}

}  // namespace trainyard::kernels::hopper
