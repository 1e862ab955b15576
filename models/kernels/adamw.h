#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// Parameters start on multiples of this, so a whole tile has one rule.
constexpr std::int64_t kParameterTile = 256;

// A tile of Muon's decays and gets its momentum, in the first moment. In place of an update, the
// direction for ops::muon_step is left in the gradient.
// kAdamWithoutClearing decays too, and may leave a finite gradient for the next pass to overwrite.
enum class Rule : std::uint8_t { kAdam, kAdamWithDecay, kMuon, kAdamWithoutClearing };

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double weight_decay = 0.0;
  double clip_norm = 0.0;  // 0: no clipping
  bool adapt_loss_scale = false;
  double muon_momentum = 0.95;
  double muon_rate_ratio = 1.0;
};

// fp16's loss scale halves after an overflow and doubles after a run of clean steps.
constexpr float kFirstLossScale = 65536.0F;
constexpr float kMaxLossScale = 16777216.0F;
constexpr float kStepsToGrowLossScale = 1000.0F;

// What the host tells the device about a step.
struct StepInputs {
  float learning_rate = 0.0F;
  float targets = 1.0F;
};

// Lives on the device, so that a captured step never waits for the host.
struct StepState {
  float loss_sum = 0.0F;  // micro-batches add to it; the update clears it
  float loss_scale = 1.0F;
  float steps_at_scale = 0.0F;
  float updates = 0.0F;  // Adam's t: skipped steps do not count
  // The latest step's outcome.
  float loss = 0.0F;
  float gradient_norm = 0.0F;  // before clipping
  float skipped = 0.0F;
};

struct AdamWBuffers {
  std::int64_t size;  // a multiple of kParameterTile
  float* master;
  float* gradient;  // of loss_scale x the loss
  float* first_moment;
  float* second_moment;
  void* working;                // not written in fp32, where it is the master
  const Rule* tile_rules;       // [size / kParameterTile]
  const float* tile_lr_scales;  // likewise
  const float* square_sums;     // [kSquareSums], of the whole gradient
  float* scratch;               // [kAdamWScratch]
};

constexpr std::int64_t kSquareSums = 2048;
constexpr std::int64_t kAdamWScratch = 12;

// Writes kSquareSums partial sums of the squares.
void square_sums(Launch launch, std::int64_t size, const float* values, float* sums);

// Clips, updates, writes the working copy and clears the gradient. A step whose loss or gradient
// is not finite changes neither weights nor moments.
void adamw_step(Launch launch, AdamWBuffers buffers, AdamWOptions options, const StepInputs* inputs,
                StepState* state);

}  // namespace trainyard::kernels
