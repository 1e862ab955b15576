#include "models/parameters/optimizer_groups.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace trainyard::models {

at::Tensor tile_rules(const ParameterLayout& layout, Range owned, bool muon) {
  using kernels::kParameterTile;
  using kernels::Rule;
  at::Tensor rules = at::zeros({owned.size / kParameterTile}, at::kByte);
  for (const Parameter& stack : layout.stacks()) {
    if (!owned.holds(stack)) continue;
    Rule rule = stack.decays() ? Rule::kAdamWithDecay : Rule::kAdam;
    if (muon && stack.is_matrix_in_block()) rule = Rule::kMuon;
    rules
        .narrow(0, (stack.offset - owned.offset) / kParameterTile,
                (stack.size() + kParameterTile - 1) / kParameterTile)
        .fill_(static_cast<int>(rule));
  }
  return rules;
}

// Where a block is laid out like the one before, its matrices go on the series of that one.
std::vector<ops::MatrixSeries> muon_matrices(const ParameterLayout& layout, Range owned) {
  std::vector<ops::MatrixSeries> all;
  for (const Parameter& matrix : layout.parameters()) {
    if (!matrix.is_matrix_in_block() || !owned.holds(matrix)) continue;
    const std::int64_t offset = matrix.offset - owned.offset;
    const auto begun = std::ranges::find_if(all, [&](const ops::MatrixSeries& series) {
      return series.offset + (series.count * series.stride) == offset &&
             matrix.shape == std::vector{series.rows, series.columns};
    });
    if (begun == all.end()) {
      const Range block = layout.buckets().at(matrix.layer.value() + 1);
      all.push_back({offset, matrix.shape[0], matrix.shape[1], 1, block.size});
    } else {
      begun->count += 1;
    }
  }
  return all;
}

}  // namespace trainyard::models
