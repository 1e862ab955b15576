#pragma once

#include <vector>

#include "models/ops/adamw.h"

namespace trainyard::ops {

// Matrices of one shape at equal distances in the flat buffers: one parameter in several blocks.
struct MatrixSeries {
  std::int64_t offset = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t count = 1;
  std::int64_t stride = 0;
  double step_scale = 1;  // the learning-rate scale, times the root of the longer side

  // [count, rows, columns]
  [[nodiscard]] at::Tensor in(const at::Tensor& flat) const;
};

// Brings the singular values of each matrix near to 1, by Newton-Schulz iteration. That is in bf16
// if the working type is, and else in fp32.
at::Tensor orthogonalized(Backend backend, const at::Tensor& matrices, at::ScalarType working);

// Ends the step that adamw_step has begun for these matrices: moves them along the directions that
// it left in the gradient, orthogonalized, and clears those. `rate` is a scalar on the device.
void muon_step(Backend backend, const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
               const at::Tensor& rate);

// The same in two halves, for master weights that are not whole on the device. The second also
// takes parts of matrices.
void orthogonalize_in_place(Backend backend, const at::Tensor& gradient,
                            const std::vector<MatrixSeries>& all, at::ScalarType working);
void finish_muon_step(const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
                      const at::Tensor& rate);

}  // namespace trainyard::ops
