#pragma once

#include <map>
#include <span>
#include <vector>

#include "models/parameters/parameter.h"

namespace trainyard::models {

// A stretch of the flat buffers.
struct Range {
  std::int64_t offset = 0;
  std::int64_t size = 0;

  [[nodiscard]] std::int64_t end() const { return offset + size; }
  [[nodiscard]] bool holds(const Parameter& parameter) const;
  [[nodiscard]] Range overlap(Range other) const;
  [[nodiscard]] at::Tensor of(const at::Tensor& flat) const;
};

// A model's parameters, and where the trainable ones lie in the flat buffers. It holds no tensors,
// so planning can ask it about a model of any size.
class ParameterLayout {
 public:
  // Stacks the parts along their first dimension, as Q, K and V are for one GEMM, and pads the
  // stack's rows with zeros. One frozen part freezes them all.
  void add(std::vector<Parameter> parts, std::int64_t row_multiple = 1);
  // Pads each bucket, so that it splits into so many equal pieces of whole tiles.
  void make_buckets_divisible_by(int count);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const Parameter& parameter(const std::string& name) const;
  // Each is like its first part, but for its rows. They start on whole kernels::kParameterTile.
  [[nodiscard]] const std::vector<Parameter>& stacks() const { return stacks_; }
  [[nodiscard]] std::span<const Parameter> parts_of(std::size_t stack) const;
  // The embeddings, then each block, then the last norm and the head. The gradients of a bucket
  // become final together. A bucket whose parameters are all frozen is empty.
  [[nodiscard]] const std::vector<Range>& buckets() const { return buckets_; }
  [[nodiscard]] std::span<const Parameter> parameters_in(std::size_t bucket) const;
  // So many ranges of about one size that cover everything and split no stack. Some may be empty.
  [[nodiscard]] std::vector<Range> shards(int count) const;
  [[nodiscard]] std::int64_t size() const { return size_; }  // of the flat buffers
  // Both without padding. The first leaves out adapters, which merging takes away.
  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] std::int64_t trainable_count() const;
  // Of one bucket, or of all.
  [[nodiscard]] double frozen_bytes(at::ScalarType working,
                                    std::optional<std::size_t> bucket = {}) const;
  // The size of the largest frozen stack in a block that is written out for each GEMM, because it
  // is compressed or because an adapter is folded into it.
  [[nodiscard]] std::int64_t largest_expanded_matrix(at::ScalarType working, bool folds) const;

 private:
  std::vector<Parameter> parameters_;
  std::map<std::string, std::size_t> index_by_name_;
  std::vector<Parameter> stacks_;
  std::vector<std::size_t> first_parts_{0};  // by stack, and then the end
  std::vector<Range> buckets_;
  std::int64_t size_ = 0;
};

}  // namespace trainyard::models
