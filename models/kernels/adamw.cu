#include <algorithm>

#include "models/kernels/adamw.h"
#include "models/kernels/dispatch.cuh"
#include "models/kernels/reduce.cuh"

namespace trainyard::kernels {
namespace {

constexpr int kThreads = 256;
constexpr int N = kWidePack<float>;

// The same for every element of one update.
struct Coefficients {
  float gradient_factor;  // unscales and clips
  float first_rate;       // 1 - beta1
  float second_rate;      // 1 - beta2
  float step_size;        // lr / (1 - beta1^t)
  float second_factor;    // 1 / sqrt(1 - beta2^t)
  float epsilon;
  float decay_factor;  // 1 - lr x weight_decay
  float muon_momentum;
  float muon_decay_factor;
  bool skip;
};

static_assert(sizeof(Coefficients) <= kAdamWScratch * sizeof(float));

__global__ void sum_squares_kernel(const float* gradient, std::int64_t size, float* of_block) {
  float sum = 0.0F;
#pragma unroll 4
  for (std::int64_t at = (blockIdx.x * kThreads + threadIdx.x) * N; at < size;
       at += gridDim.x * kThreads * N) {
    const auto pack = load<N>(gradient + at);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += pack[i] * pack[i];
  }
  sum = block_reduce<Sum>(sum);
  if (threadIdx.x == 0) of_block[blockIdx.x] = sum;
}

__device__ void adapt_loss_scale(StepState& state, bool overflowed) {
  state.steps_at_scale += 1.0F;
  if (!overflowed && state.steps_at_scale < kStepsToGrowLossScale) return;
  state.loss_scale =
      fminf(fmaxf(state.loss_scale * (overflowed ? 0.5F : 2.0F), 1.0F), kMaxLossScale);
  state.steps_at_scale = 0.0F;
}

__global__ void plan_update_kernel(const float* of_block, AdamWOptions options,
                                   const StepInputs* inputs, StepState* stored,
                                   Coefficients* coefficients) {
  float sum = 0.0F;
  for (int block = threadIdx.x; block < kSquareSums; block += kThreads) sum += of_block[block];
  sum = block_reduce<Sum>(sum);
  if (threadIdx.x != 0) return;

  StepState state = *stored;
  state.gradient_norm = sqrtf(sum) / state.loss_scale;
  state.loss = state.loss_sum / inputs->targets;
  state.loss_sum = 0.0F;
  const bool skip = !isfinite(state.gradient_norm) || !isfinite(state.loss);
  state.skipped = skip ? 1.0F : 0.0F;
  state.updates += skip ? 0.0F : 1.0F;

  const double clip =
      options.clip_norm > 0.0 ? fmin(1.0, options.clip_norm / (state.gradient_norm + 1e-6)) : 1.0;
  const double rate = inputs->learning_rate;
  const double t = state.updates;
  *coefficients = {static_cast<float>(clip / state.loss_scale),
                   static_cast<float>(1.0 - options.beta1),
                   static_cast<float>(1.0 - options.beta2),
                   static_cast<float>(rate / (1.0 - pow(options.beta1, t))),
                   static_cast<float>(rsqrt(1.0 - pow(options.beta2, t))),
                   static_cast<float>(options.epsilon),
                   static_cast<float>(1.0 - rate * options.weight_decay),
                   static_cast<float>(options.muon_momentum),
                   static_cast<float>(1.0 - rate * options.muon_rate_ratio * options.weight_decay),
                   skip};
  if (options.adapt_loss_scale) adapt_loss_scale(state, skip);
  *stored = state;
}

// With Nesterov's momentum.
__device__ void begin_muon(const AdamWBuffers& buffers, std::int64_t at, const Coefficients& c,
                           Pack<float, N> gradient, Pack<float, N> weight,
                           Pack<float, N> momentum) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float g = gradient[i] * c.gradient_factor;
    momentum.values[i] = g + c.muon_momentum * (momentum[i] - g);
    gradient.values[i] = g + c.muon_momentum * (momentum[i] - g);
    weight.values[i] *= c.muon_decay_factor;
  }
  store(buffers.gradient + at, gradient);
  store(buffers.first_moment + at, momentum);
  store(buffers.master + at, weight);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    update_kernel(AdamWBuffers buffers, const Coefficients* coefficients) {
  const std::int64_t at = (static_cast<std::int64_t>(blockIdx.x) * kThreads + threadIdx.x) * N;
  if (at >= buffers.size) return;
  const auto gradient = load<N>(buffers.gradient + at);
  auto weight = load<N>(buffers.master + at);
  auto first = load<N>(buffers.first_moment + at);
  auto second = load<N>(buffers.second_moment + at);
  const Coefficients c = *coefficients;
  const Rule rule = buffers.tile_rules[at / kParameterTile];
  const float keep = rule == Rule::kAdam ? 1.0F : c.decay_factor;
  const float step_size = c.step_size * buffers.tile_lr_scales[at / kParameterTile];
  const auto momentum = first;

  Floats<N> updated;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float g = gradient[i] * c.gradient_factor;
    first.values[i] += c.first_rate * (g - first[i]);
    second.values[i] += c.second_rate * (g * g - second[i]);
    updated[i] =
        weight[i] * keep - step_size * first[i] / (sqrtf(second[i]) * c.second_factor + c.epsilon);
  }
  // All four loads are under way before any branch, and have arrived before any store.
  asm volatile("" : "+f"(updated[0])::"memory");
  if (rule == Rule::kMuon && !c.skip) return begin_muon(buffers, at, c, gradient, weight, momentum);
  if (c.skip || rule != Rule::kAdamWithoutClearing) store(buffers.gradient + at, Floats<N>{});
  if (c.skip) return;
  store(buffers.first_moment + at, first);
  store(buffers.second_moment + at, second);
  store(buffers.master + at, updated);
  if constexpr (!std::is_same_v<T, float>) store(static_cast<T*>(buffers.working) + at, updated);
}

}  // namespace

void square_sums(Launch launch, std::int64_t size, const float* values, float* sums) {
  sum_squares_kernel<<<kSquareSums, kThreads, 0, launch.stream>>>(values, size, sums);
  check_launch("square_sums");
}

void adamw_step(Launch launch, AdamWBuffers buffers, AdamWOptions options, const StepInputs* inputs,
                StepState* state) {
  // A rank may own no weights, and still counts the step.
  const std::int64_t blocks = std::max<std::int64_t>(1, ceil_div(buffers.size, kThreads * N));
  auto* coefficients = reinterpret_cast<Coefficients*>(buffers.scratch);
  plan_update_kernel<<<1, kThreads, 0, launch.stream>>>(buffers.square_sums, options, inputs, state,
                                                        coefficients);
  for_type(launch.type, [&]<class T>() {
    update_kernel<T><<<blocks, kThreads, 0, launch.stream>>>(buffers, coefficients);
  });
  check_launch("adamw_step");
}

}  // namespace trainyard::kernels
