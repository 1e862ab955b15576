#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "models/ops/fp8_scales.h"
#include "models/ops/muon.h"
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
  // Its part of a flat buffer. A shard of one starts at the offset `first`.
  [[nodiscard]] at::Tensor in(const at::Tensor& flat, std::int64_t first = 0) const;
  // The same memory, shaped as files hold it.
  [[nodiscard]] at::Tensor as_stored(const at::Tensor& flat, std::int64_t first = 0) const;
};

// A stretch of the flat buffers.
struct Range {
  std::int64_t offset = 0;
  std::int64_t size = 0;

  [[nodiscard]] std::int64_t end() const { return offset + size; }
  [[nodiscard]] bool holds(const Parameter& parameter) const;
  [[nodiscard]] Range overlap(Range other) const;
  [[nodiscard]] at::Tensor of(const at::Tensor& flat) const;
};

enum class Purpose : std::uint8_t { kTraining, kInference };

// Where and how a model computes.
struct Placement {
  at::Device device = at::kCPU;
  at::ScalarType precision = at::kFloat;
  ops::Backend backend = ops::Backend::kReference;
  bool fp8 = false;  // for the products of training, beside a precision of bf16
  bool has_hopper_products = false;
};

// Lays all parameters out in flat buffers. Layers declare theirs and keep the returned reference,
// which allocate() fills; until then the table costs no memory and only answers for sizes.
class ParameterTable {
 public:
  ParameterTable() = default;
  ParameterTable(const ParameterTable&) = delete;
  ParameterTable& operator=(const ParameterTable&) = delete;

  // The gradients of a bucket become final together.
  void begin_bucket();
  // Stacks the parts along their first dimension into one weight, and pads its rows with zeros.
  const ops::Weight& add(std::vector<Parameter> parts, std::int64_t row_multiple = 1);
  const ops::Weight& add(Parameter parameter, std::int64_t row_multiple = 1);

  // With `owned`, master weights are kept for that shard alone.
  void allocate(const Placement& placement, Purpose purpose, std::optional<Range> owned = {});
  // The values depend on the seed and the names alone, not on the device or the thread count.
  void initialize(std::uint64_t seed);
  // Where a parameter's values go, before refresh_working_copy(): the master, if it has one here.
  [[nodiscard]] at::Tensor place_of(const Parameter& parameter) const;
  void refresh_working_copy();

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<Range>& buckets() const { return buckets_; }
  // So many ranges of about one size that cover the table and split no weight. Some may be empty.
  [[nodiscard]] std::vector<Range> shards(int count) const;
  [[nodiscard]] Range owned() const { return owned_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t count() const;  // without padding
  [[nodiscard]] bool is_block_matrix(const Parameter& parameter) const;
  // These two are of the owned range, and count from its start.
  [[nodiscard]] std::vector<ops::MatrixSeries> block_matrices() const;
  [[nodiscard]] at::Tensor tile_rules(bool muon) const;
  [[nodiscard]] const std::optional<ops::Fp8Scales>& fp8_scales() const { return fp8_scales_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  // Of the owned range, in fp32. In fp32 and for inference it is a view of the working copy.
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
  std::vector<Range> buckets_;
  std::int64_t size_ = 0;
  Range owned_;
  Placement placement_;
  at::Tensor master_;
  at::Tensor working_;
  at::Tensor gradient_;
  std::optional<ops::Fp8Scales> fp8_scales_;
};

}  // namespace trainyard::models
