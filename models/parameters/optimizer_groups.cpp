#include "models/parameters/optimizer_groups.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <functional>

namespace trainyard::models {

namespace {

at::Tensor by_tile(const ParameterLayout& layout, Range owned, at::ScalarType type,
                   const std::function<double(const Parameter&)>& value_of) {
  using kernels::kParameterTile;
  at::Tensor values = at::zeros({owned.size / kParameterTile}, type);
  for (const Parameter& stack : layout.stacks()) {
    if (!owned.holds(stack)) continue;
    values
        .narrow(0, (stack.offset - owned.offset) / kParameterTile,
                (stack.size() + kParameterTile - 1) / kParameterTile)
        .fill_(value_of(stack));
  }
  return values;
}

}  // namespace

at::Tensor tile_rules(const ParameterLayout& layout, Range owned, bool muon) {
  using kernels::Rule;
  return by_tile(layout, owned, at::kByte, [&](const Parameter& stack) {
    if (muon && stack.is_matrix_in_block()) return static_cast<double>(Rule::kMuon);
    return static_cast<double>(stack.decays() ? Rule::kAdamWithDecay : Rule::kAdam);
  });
}

at::Tensor tile_lr_scales(const ParameterLayout& layout, Range owned) {
  return by_tile(layout, owned, at::kFloat,
                 [](const Parameter& stack) { return stack.lr_scale.adam; });
}

// Where a block is laid out like the one before, its matrices go on the series of that one.
std::vector<ops::MatrixSeries> muon_matrices(const ParameterLayout& layout, Range owned) {
  std::vector<ops::MatrixSeries> all;
  for (const Parameter& matrix : layout.parameters()) {
    if (!matrix.is_matrix_in_block() || !owned.holds(matrix)) continue;
    const std::int64_t offset = matrix.offset - owned.offset;
    const auto begun = std::ranges::find_if(all, [&](const ops::MatrixSeries& series) {
      return series.offset + (series.count * series.stride) == offset &&
             matrix.shape == std::vector{series.rows, series.columns} &&
             matrix.lr_scale.muon == series.lr_scale;
    });
    if (begun == all.end()) {
      const Range block = layout.buckets().at(matrix.layer.value() + 1);
      all.push_back(
          {offset, matrix.shape[0], matrix.shape[1], 1, block.size, matrix.lr_scale.muon});
    } else {
      begun->count += 1;
    }
  }
  return all;
}

}  // namespace trainyard::models
