#pragma once

#include <map>
#include <optional>

#include "models/parameters/ownership.h"
#include "models/parameters/placement.h"
#include "models/parameters/slots.h"

namespace trainyard::models {

// The memory of the parameters that are not trained, each in the form that its storage says. With
// sharded weights a bucket's tensors lie in a slot of bytes, of which the rank keeps a piece.
class FrozenWeights {
 public:
  // With `in_fp8`, the blocks' matrices also have a cast.
  FrozenWeights(const ParameterLayout& layout, const Placement& placement, const Shard& shard,
                bool in_fp8);

  [[nodiscard]] const ops::Weight& stack(const std::string& name) const { return stacks_.at(name); }
  [[nodiscard]] const ops::StoredRows& values_of(const Parameter& parameter) const {
    return values_.at(parameter.name);
  }
  // Once the bucket's values have been written.
  void keep(std::size_t bucket) const;

  // Only with sharded weights.
  [[nodiscard]] at::Tensor whole(std::size_t bucket) const { return slots_.value().of(bucket); }
  [[nodiscard]] const at::Tensor& piece(std::size_t bucket) const { return pieces_.at(bucket); }

 private:
  ops::Weight allocate(const Parameter& stack, std::span<const Parameter> parts);
  // Moves a new tensor of zeros into the bucket's slot, if there is one.
  at::Tensor placed(const at::Tensor& zeros, std::size_t bucket);

  Placement placement_;
  Shard shard_;
  std::optional<Slots> slots_;
  std::vector<at::Tensor> pieces_;
  std::map<std::string, ops::Weight> stacks_;
  std::map<std::string, ops::StoredRows> values_;    // by parameter
  std::vector<std::vector<ops::Weight>> with_cast_;  // by bucket
};

}  // namespace trainyard::models
