#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "models/ops/weight.h"

namespace trainyard::models {

// Initial values are normal; a deviation of 0 makes them constant.
struct Initial {
  double mean = 0;
  double deviation = 0;
};

struct Parameter {
  std::string name;                 // as in a Hugging Face folder
  std::vector<std::int64_t> shape;  // matrices are [out, in]
  Initial initial;
  bool stored_transposed = false;  // GPT-2's files hold [in, out]
  std::int64_t offset = 0;         // in the flat buffers; the table sets it

  [[nodiscard]] bool decays() const { return shape.size() > 1; }
  [[nodiscard]] std::int64_t size() const;
  // Its part of the master weights, the gradients or a buffer of the optimizer.
  [[nodiscard]] at::Tensor in(const at::Tensor& flat) const;
  // The same memory, shaped as files hold it.
  [[nodiscard]] at::Tensor as_stored(const at::Tensor& flat) const;
};

// A stretch of the flat buffers whose gradients become final together.
struct Bucket {
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

enum class Purpose : std::uint8_t { kTraining, kInference };

// Where and how a model computes.
struct Placement {
  at::Device device = at::kCPU;
  at::ScalarType precision = at::kFloat;
  ops::Backend backend = ops::Backend::kReference;
};

// Lays all parameters out in flat buffers. Layers declare theirs and keep the returned reference,
// which allocate() fills; until then the table costs no memory and only answers for sizes.
class ParameterTable {
 public:
  ParameterTable() = default;
  ParameterTable(const ParameterTable&) = delete;
  ParameterTable& operator=(const ParameterTable&) = delete;

  void begin_bucket();
  // Stacks the parts along their first dimension into one weight, and pads its rows with zeros.
  const ops::Weight& add(std::vector<Parameter> parts, std::int64_t row_multiple = 1);
  const ops::Weight& add(Parameter parameter, std::int64_t row_multiple = 1);

  void allocate(const Placement& placement, Purpose purpose);
  // The values depend on the seed and the names alone, not on the device or the thread count.
  void initialize(std::uint64_t seed);
  void refresh_working_copy();

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<Bucket>& buckets() const { return buckets_; }
  [[nodiscard]] std::int64_t count() const;  // without padding
  [[nodiscard]] at::Tensor tile_decays() const;
  [[nodiscard]] const Placement& placement() const { return placement_; }
  // fp32 for training; for inference it is the working copy.
  [[nodiscard]] const at::Tensor& master() const { return master_; }
  [[nodiscard]] const at::Tensor& working() const { return working_; }
  [[nodiscard]] const at::Tensor& gradient() const { return gradient_; }

 private:
  struct Stack {
    Parameter extent;
    ops::Weight weight;
  };

  std::vector<Parameter> parameters_;
  std::deque<Stack> stacks_;  // a deque keeps references valid
  std::vector<Bucket> buckets_;
  std::int64_t size_ = 0;
  Placement placement_;
  at::Tensor master_;
  at::Tensor working_;
  at::Tensor gradient_;
};

}  // namespace trainyard::models
