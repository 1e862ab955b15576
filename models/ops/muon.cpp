#include "models/ops/muon.h"

#include <ATen/ATen.h>

#include "models/ops/matmul.h"
#include "models/ops/span.h"

namespace trainyard::ops {

at::Tensor MatrixSeries::in(const at::Tensor& flat) const {
  return flat.as_strided({count, rows, columns}, {stride, columns, 1},
                         flat.storage_offset() + offset);
}

// The constants are those of torch.optim.Muon, from Keller Jordan's search for the steepest
// quintic.
at::Tensor orthogonalized(Backend backend, const at::Tensor& matrices, at::ScalarType working) {
  constexpr int kIterations = 5;
  constexpr double kFirst = 3.4445;
  constexpr double kThird = -4.7750;
  constexpr double kFifth = 2.0315;
  constexpr double kLeastNorm = 1e-7;
  // Where bf16 is not the working type, the device may be slow at it.
  const bool in_bf16 = working == at::kBFloat16;
  const auto multiply = [&](const at::Tensor& a, const at::Tensor& b, const at::Tensor& addend = {},
                            double beta = 0, double alpha = 1) {
    if (backend == Backend::kFused && in_bf16)
      return batched_matmul("muon", a, b, addend, static_cast<float>(beta),
                            static_cast<float>(alpha));
    return addend.defined() ? at::baddbmm(addend, a, b, beta, alpha) : at::bmm(a, b);
  };
  const bool tall = matrices.size(1) > matrices.size(2);
  at::Tensor x = matrices.to(in_bf16 ? working : at::kFloat);
  x = x / x.norm(2, {1, 2}, /*keepdim=*/true).clamp_min_(kLeastNorm);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    // Over the shorter side. It is symmetric, so a tall matrix takes it from the right.
    const at::Tensor gram = tall ? multiply(x.mT(), x) : multiply(x, x.mT());
    const at::Tensor polynomial = multiply(gram, gram, gram, kThird, kFifth);
    x = tall ? multiply(x, polynomial, x, kFirst) : multiply(polynomial, x, x, kFirst);
  }
  return x;
}

namespace {

void move_along(const at::Tensor& directions, const AdamWTensors& tensors,
                const MatrixSeries& series, const at::Tensor& rate) {
  constexpr double kAdamSize = 0.2;  // the usual root mean square of Adam's update
  const at::Tensor master = series.in(tensors.master);
  master.addcmul_(directions, rate, -kAdamSize * series.step_scale);
  if (tensors.working.scalar_type() != at::kFloat) series.in(tensors.working).copy_(master);
  series.in(tensors.gradient).zero_();
}

}  // namespace

void muon_step(Backend backend, const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
               const at::Tensor& rate) {
  for (const MatrixSeries& series : all) {
    const Span span("muon", Cost{});
    move_along(orthogonalized(backend, series.in(tensors.gradient), tensors.working.scalar_type()),
               tensors, series, rate);
  }
}

void orthogonalize_in_place(Backend backend, const at::Tensor& gradient,
                            const std::vector<MatrixSeries>& all, at::ScalarType working) {
  const Span span("muon", Cost{});
  for (const MatrixSeries& series : all)
    series.in(gradient).copy_(orthogonalized(backend, series.in(gradient), working));
}

void finish_muon_step(const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
                      const at::Tensor& rate) {
  for (const MatrixSeries& series : all)
    move_along(series.in(tensors.gradient), tensors, series, rate);
}

}  // namespace trainyard::ops
