#pragma once

#include <map>

#include "models/ops/muon.h"
#include "models/parameters/store.h"

// The optimizer's parameter groups, from the roles.
namespace trainyard::models {

// A kernels::Rule for each tile of the rank's buffers, on the CPU.
at::Tensor tile_rules(const ParameterStore& store, bool muon);
// Likewise Adam's learning-rate scale. A role that has no ratio has 1.
using LrRatios = std::map<ParameterRole, double>;
at::Tensor tile_lr_scales(const ParameterStore& store, const LrRatios& ratios);

// The blocks' matrices within a range of the layout, counted from its start, in series that Muon
// orthogonalizes as one batch.
std::vector<ops::MatrixSeries> muon_matrices(const ParameterLayout& layout, Range range);
// What a range of the rank's buffers has of those matrices, each as a single row.
std::vector<ops::MatrixSeries> muon_parts(const ParameterLayout& layout, const Ownership& owned,
                                          Range range);

}  // namespace trainyard::models
