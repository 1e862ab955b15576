#include "models/parameters/optimizer_groups.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <functional>

namespace trainyard::models {

namespace {

at::Tensor by_tile(const ParameterStore& store, at::ScalarType type, double in_padding,
                   const std::function<double(const Parameter&)>& value_of) {
  using kernels::kParameterTile;
  const Ownership& owned = store.owned();
  at::Tensor values = at::full({owned.size() / kParameterTile}, in_padding, type);
  for (const Parameter& stack : store.layout().stacks()) {
    const Range part = owned.part_of(stack, kParameterTile);
    values.narrow(0, part.offset / kParameterTile, part.size / kParameterTile)
        .fill_(value_of(stack));
  }
  return values;
}

double muon_step_scale(const Parameter& matrix) {
  return matrix.lr_scale.muon * std::sqrt(std::ranges::max(matrix.shape));
}

}  // namespace

at::Tensor tile_rules(const ParameterStore& store, bool muon) {
  using kernels::Rule;
  return by_tile(store, at::kByte, 0, [&](const Parameter& stack) {
    if (muon && stack.is_matrix_in_block()) return static_cast<double>(Rule::kMuon);
    if (store.overwrites_gradient(stack)) return static_cast<double>(Rule::kAdamWithoutClearing);
    return static_cast<double>(stack.decays() ? Rule::kAdamWithDecay : Rule::kAdam);
  });
}

at::Tensor tile_lr_scales(const ParameterStore& store, const LrRatios& ratios) {
  return by_tile(store, at::kFloat, 1, [&](const Parameter& stack) {
    return stack.lr_scale.adam * (ratios.contains(stack.role) ? ratios.at(stack.role) : 1);
  });
}

// Where a block is laid out like the one before, its matrices go on the series of that one.
std::vector<ops::MatrixSeries> muon_matrices(const ParameterLayout& layout, Range range) {
  std::vector<ops::MatrixSeries> all;
  for (const Parameter& matrix : layout.parameters()) {
    if (!matrix.is_matrix_in_block() || !range.holds(matrix)) continue;
    const std::int64_t offset = matrix.offset - range.offset;
    const auto begun = std::ranges::find_if(all, [&](const ops::MatrixSeries& series) {
      return series.offset + (series.count * series.stride) == offset &&
             matrix.shape == std::vector{series.rows, series.columns} &&
             muon_step_scale(matrix) == series.step_scale;
    });
    if (begun == all.end()) {
      const Range block = layout.buckets().at(matrix.bucket);
      all.push_back(
          {offset, matrix.shape[0], matrix.shape[1], 1, block.size, muon_step_scale(matrix)});
    } else {
      begun->count += 1;
    }
  }
  return all;
}

std::vector<ops::MatrixSeries> muon_parts(const ParameterLayout& layout, const Ownership& owned,
                                          Range range) {
  std::vector<ops::MatrixSeries> all;
  for (const Parameter& matrix : layout.parameters()) {
    const Range part = owned.part_of(matrix).overlap(range);
    if (matrix.is_matrix_in_block() && part.size > 0)
      all.push_back({part.offset - range.offset, 1, part.size, 1, 0, muon_step_scale(matrix)});
  }
  return all;
}

}  // namespace trainyard::models
