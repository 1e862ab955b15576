#pragma once

#include "models/formats/stored_adapter.h"
#include "models/formats/stored_weights.h"

namespace trainyard::models {

// The parameters of a base with its adapters, one at a time. Adapters are merged in fp32.
class ModelWeights {
 public:
  explicit ModelWeights(const ModelFiles& files);

  [[nodiscard]] const StoredModel& stored() const { return stored_; }
  // For a parameter of a model of this spec; an adapter's only if the last one continues in it.
  void read_into(const ModelSpec& spec, const Parameter& parameter,
                 const ops::StoredRows& destination) const;

 private:
  // After so many adapters, of which the first `merged` are merged.
  void read_after(std::size_t count, std::size_t merged, Parameter parameter,
                  const at::Tensor& values) const;

  StoredWeights base_;
  std::deque<StoredAdapter> adapters_;
  // By adapter: whether it was trained on NF4 values made from the matrices beneath it.
  std::vector<bool> quantizes_;
  StoredModel stored_;
};

}  // namespace trainyard::models
