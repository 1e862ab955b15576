#pragma once

#include <map>
#include <optional>

#include "models/kernels/matmul.h"
#include "models/ops/fp8_scales.h"
#include "models/parameters/layout.h"
#include "models/parameters/placement.h"

namespace trainyard::models {

enum class Purpose : std::uint8_t { kTraining, kInference };

// Which of ParameterLayout::shards a rank keeps master weights for.
struct Shard {
  int index = 0;
  int count = 1;
};

// The tensors of a layout, which all start as zeros. The trainable parameters lie in flat buffers:
// the working weights that the ops read, and for training the fp32 master weights and gradients.
// A frozen one exists once, as its storage says.
class ParameterStore {
 public:
  ParameterStore(ParameterLayout layout, const Placement& placement, Purpose purpose,
                 Shard shard = {});
  ParameterStore(const ParameterStore&) = delete;  // its weights point to its autotuner
  ParameterStore& operator=(const ParameterStore&) = delete;

  // The stack that starts with the parameter of this name, as ops take it.
  [[nodiscard]] const ops::Weight& weight(const std::string& name) const {
    return weights_.at(name);
  }
  // As torch.nn would have it: a view of the master weights where this rank has them, with the
  // gradient as its grad(), and shaped as files hold it.
  [[nodiscard]] at::Tensor as_module_parameter(const std::string& name) const;

  // Where to write a parameter: the master weights if this rank has them, else what the ops read.
  [[nodiscard]] ops::StoredRows values_of(const Parameter& parameter) const;
  // The values depend on the seed and the names alone, not on the device or the thread count.
  void initialize(std::uint64_t seed);
  void initialize_adapters(std::uint64_t seed);
  // After weights have been written from outside.
  void refresh_working_copy();

  [[nodiscard]] const ParameterLayout& layout() const { return layout_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] Range owned() const { return owned_; }
  // Of the owned range, in fp32. In fp32 and for inference it is a view of the working copy.
  [[nodiscard]] const at::Tensor& master() const { return master_; }
  [[nodiscard]] const at::Tensor& working() const { return working_; }
  [[nodiscard]] const at::Tensor& gradient() const { return gradient_; }
  [[nodiscard]] const std::optional<ops::Fp8Scales>& fp8_scales() const { return fp8_scales_; }
  [[nodiscard]] kernels::GemmAutotuner& autotuner() { return autotuner_; }

 private:
  ops::Weight allocate_frozen(const Parameter& stack, std::span<const Parameter> parts);
  void initialize(const Parameter& parameter, std::uint64_t seed);

  ParameterLayout layout_;
  Placement placement_;
  Range owned_;
  at::Tensor working_;
  at::Tensor master_;
  at::Tensor gradient_;
  std::optional<ops::Fp8Scales> fp8_scales_;
  kernels::GemmAutotuner autotuner_;
  std::map<std::string, ops::Weight> weights_;
  std::map<std::string, ops::StoredRows> frozen_;  // by parameter
};

}  // namespace trainyard::models
