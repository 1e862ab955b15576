#pragma once

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include <ostream>

#include "models/families/specs.h"
#include "models/layers/language_model.h"
#include "models/parameters/initial_values.h"
#include "pipeline/hardware/gpu.h"

namespace trainyard {

// ‖actual − expected‖ / ‖expected‖ ≤ tolerance. One wrong element among many would hide in that
// norm, so the largest difference is also held against the largest value. NaN never passes.
inline testing::AssertionResult Close(const at::Tensor& actual, const at::Tensor& expected,
                                      double tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return testing::AssertionFailure()
           << "shape " << actual.sizes() << ", not " << expected.sizes();
  }
  const at::Tensor wanted = expected.detach().to(at::kDouble);
  const at::Tensor difference = actual.detach().to(wanted.device()).to(at::kDouble) - wanted;
  const auto overall = (difference.norm() / wanted.norm()).item<double>();
  const auto worst = (difference.abs().max() / wanted.abs().max()).item<double>();
  if (overall <= tolerance && worst <= 2 * tolerance) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "relative error " << overall << ", at worst " << worst
                                     << "; the tolerance is " << tolerance;
}

// For one op: a few roundings to the type.
inline double op_tolerance(at::ScalarType type) {
  if (type == at::kFloat) return 1e-5;
  return type == at::kHalf ? 1e-3 : 8e-3;
}

namespace models {

inline std::ostream& operator<<(std::ostream& stream, const Placement& placement) {
  return stream << (placement.device.is_cuda() ? "Gpu" : "Cpu") << placement.precision;
}

}  // namespace models

inline models::Placement on_cpu(at::ScalarType type) {
  return {at::kCPU, type, ops::Backend::kReference};
}
inline models::Placement on_gpu(at::ScalarType type) {
  return {.device = at::Device(at::kCUDA, 0),
          .precision = type,
          .backend = ops::Backend::kFused,
          .uses_graphs = true};
}

inline auto gpu_placements() {
  return testing::Values(on_gpu(at::kFloat), on_gpu(at::kBFloat16), on_gpu(at::kHalf));
}
inline auto all_placements() {
  return testing::Values(on_cpu(at::kFloat), on_cpu(at::kBFloat16), on_cpu(at::kHalf),
                         on_gpu(at::kFloat), on_gpu(at::kBFloat16), on_gpu(at::kHalf));
}

// One test body for each device and type. It is skipped where the device is missing.
class PlacedTest : public testing::TestWithParam<models::Placement> {
 protected:
  void SetUp() override {
    at::manual_seed(7);
    if (device().is_cpu()) return;
    static const hardware::GpuProbe probe = hardware::open_gpu();
    if (!probe.gpu) GTEST_SKIP() << "needs a GPU";
    if (type() == at::kBFloat16 && probe.gpu->capability < 80)
      GTEST_SKIP() << "needs a GPU with bf16";
  }

  static at::Device device() { return GetParam().device; }
  static at::ScalarType type() { return GetParam().precision; }
  static at::Tensor random(at::IntArrayRef shape, double deviation = 1) {
    return at::randn(shape, at::dtype(type()).device(device())).mul_(deviation);
  }
  static at::Tensor random_tokens(at::IntArrayRef shape, std::int64_t vocabulary) {
    return at::randint(vocabulary, shape, at::dtype(at::kInt).device(device()));
  }
};

#define TRAINYARD_TEST_ON(placements, suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, placements, testing::PrintToStringParamName())

// No size is a multiple of 8 but the heads' width with RoPE. A window is shorter than the context.
inline models::ModelSpec awkward_spec(const std::string& architecture) {
  if (architecture == "gpt2") return models::new_spec({"gpt2", 2, 45, 3, 3, 101, 19, 301, true});
  const std::int64_t head_width = architecture == "llama" ? 8 : 40;
  return models::new_spec({architecture, 2, 48, 6, 2, 77, 19, 301, false, 1e-5, head_width},
                          {.sliding_window = 5});
}

// Initial weights have norms of one and biases of zero, which would hide faults.
inline void randomize(models::LanguageModel& model) {
  at::manual_seed(11);
  model.store().fill([&](const models::Parameter& parameter, const ops::StoredRows& stored) {
    models::initialize(parameter, stored, 1);
    const at::Tensor noise = at::randn(parameter.shape).to(model.placement().device);
    if (const auto* quantized = std::get_if<ops::Nf4>(&stored)) {
      quantized->quantize(0.05 * noise);
    } else if (!parameter.trainable && parameter.shape.size() > 1) {
      std::get<at::Tensor>(stored).copy_((0.05 * noise).to(at::kBFloat16));
    } else {
      std::get<at::Tensor>(stored).add_(
          (parameter.role == models::ParameterRole::kAdapter ? 0.03 : 0.1) * noise);
    }
  });
}

}  // namespace trainyard
