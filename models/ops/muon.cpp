#include "models/ops/muon.h"

#include <ATen/ATen.h>

#include "models/ops/span.h"

namespace trainyard::ops {

at::Tensor MatrixSeries::in(const at::Tensor& flat) const {
  return flat.as_strided({count, rows, columns}, {stride, columns, 1},
                         flat.storage_offset() + offset);
}

// The constants are those of torch.optim.Muon, from Keller Jordan's search for the steepest
// quintic.
at::Tensor orthogonalized(const at::Tensor& matrices, at::ScalarType type) {
  constexpr int kIterations = 5;
  constexpr double kFirst = 3.4445;
  constexpr double kThird = -4.7750;
  constexpr double kFifth = 2.0315;
  constexpr double kLeastNorm = 1e-7;
  const bool tall = matrices.size(1) > matrices.size(2);
  at::Tensor x = matrices.to(type);
  x = x / x.norm(2, {1, 2}, /*keepdim=*/true).clamp_min_(kLeastNorm);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    // Over the shorter side. It is symmetric, so a tall matrix takes it from the right.
    const at::Tensor gram = tall ? at::bmm(x.mT(), x) : at::bmm(x, x.mT());
    const at::Tensor polynomial = at::baddbmm(gram, gram, gram, kThird, kFifth);
    x = tall ? at::baddbmm(x, x, polynomial, kFirst) : at::baddbmm(x, polynomial, x, kFirst);
  }
  return x;
}

namespace {

at::Tensor orthogonalized_for(at::ScalarType working, const at::Tensor& directions) {
  // Where bf16 is not the working type, the device may be slow at it.
  return orthogonalized(directions, working == at::kBFloat16 ? working : at::kFloat);
}

void move_along(const at::Tensor& directions, const AdamWTensors& tensors,
                const MatrixSeries& series, const at::Tensor& rate) {
  constexpr double kAdamSize = 0.2;  // the usual root mean square of Adam's update
  const at::Tensor master = series.in(tensors.master);
  master.addcmul_(directions, rate, -kAdamSize * series.step_scale);
  if (tensors.working.scalar_type() != at::kFloat) series.in(tensors.working).copy_(master);
  series.in(tensors.gradient).zero_();
}

}  // namespace

void muon_step(const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
               const at::Tensor& rate) {
  for (const MatrixSeries& series : all) {
    const Span span("muon", Cost{});
    move_along(orthogonalized_for(tensors.working.scalar_type(), series.in(tensors.gradient)),
               tensors, series, rate);
  }
}

void orthogonalize_in_place(const at::Tensor& gradient, const std::vector<MatrixSeries>& all,
                            at::ScalarType working) {
  const Span span("muon", Cost{});
  for (const MatrixSeries& series : all)
    series.in(gradient).copy_(orthogonalized_for(working, series.in(gradient)));
}

void finish_muon_step(const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
                      const at::Tensor& rate) {
  for (const MatrixSeries& series : all)
    move_along(series.in(tensors.gradient), tensors, series, rate);
}

}  // namespace trainyard::ops
