#pragma once

#include "models/ops/muon.h"
#include "models/parameters/layout.h"

// The optimizer's parameter groups, from the roles. All count from the start of `owned`.
namespace trainyard::models {

// A kernels::Rule for each tile, on the CPU.
at::Tensor tile_rules(const ParameterLayout& layout, Range owned, bool muon);
// Adam's learning-rate scale for each tile, on the CPU.
at::Tensor tile_lr_scales(const ParameterLayout& layout, Range owned);

// The blocks' matrices, in series that Muon orthogonalizes as one batch.
std::vector<ops::MatrixSeries> muon_matrices(const ParameterLayout& layout, Range owned);

}  // namespace trainyard::models
