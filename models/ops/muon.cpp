#include "models/ops/muon.h"

#include <ATen/ATen.h>

#include <array>
#include <cmath>

#include "models/ops/span.h"

namespace trainyard::ops {

at::Tensor MatrixSeries::in(const at::Tensor& flat) const {
  return flat.as_strided({count, rows, columns}, {stride, columns, 1},
                         flat.storage_offset() + offset);
}

namespace {

// Each iteration takes a singular value s to first s + third s^3 + fifth s^5.
struct Quintic {
  double first, third, fifth;
};
constexpr int kIterations = 5;

// From Keller Jordan's search for the steepest one, as in torch.optim.Muon.
constexpr Quintic kSteepest{3.4445, -4.7750, 2.0315};

// Amsel et al., 2025. Each takes its input a little smaller, so that rounding cannot leave its
// range.
Quintic polar_express(int iteration) {
  constexpr double kMargin = 1.01;
  constexpr std::array<Quintic, kIterations> kOptimal{{{8.287212, -23.595887, 17.300387},
                                                       {4.107059, -2.947850, 0.544843},
                                                       {3.948691, -2.908902, 0.551819},
                                                       {3.318420, -2.488488, 0.510049},
                                                       {2.300652, -1.668904, 0.418807}}};
  const auto [first, third, fifth] = kOptimal.at(iteration);
  return {first / kMargin, third / std::pow(kMargin, 3), fifth / std::pow(kMargin, 5)};
}

// Brings the singular values of each matrix near to 1, by Newton-Schulz iteration.
at::Tensor orthogonalized(const at::Tensor& matrices, MuonOptions options, at::ScalarType working) {
  constexpr double kLeastNorm = 1e-7;
  const bool tall = matrices.size(1) > matrices.size(2);
  // Where bf16 is not the working type, the device may be slow at it.
  at::Tensor x = matrices.to(working == at::kBFloat16 ? working : at::kFloat);
  x = x / x.norm(2, {1, 2}, /*keepdim=*/true).clamp_min_(kLeastNorm);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const auto [first, third, fifth] = options.polar_express ? polar_express(iteration) : kSteepest;
    // Over the shorter side. It is symmetric, so a tall matrix takes it from the right.
    const at::Tensor gram = tall ? at::bmm(x.mT(), x) : at::bmm(x, x.mT());
    const at::Tensor polynomial = at::baddbmm(gram, gram, gram, third, fifth);
    x = tall ? at::baddbmm(x, x, polynomial, first) : at::baddbmm(x, polynomial, x, first);
  }
  if (!options.normalizes) return x;
  // The vectors along the other side are orthonormal already.
  const int shorter = tall ? 2 : 1;
  const double ratio =
      static_cast<double>(x.size(3 - shorter)) / static_cast<double>(x.size(shorter));
  return x / x.norm(2, shorter, /*keepdim=*/true).clamp_min_(kLeastNorm).mul_(std::sqrt(ratio));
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
               MuonOptions options, const at::Tensor& rate) {
  for (const MatrixSeries& series : all) {
    const Span span("muon", Cost{});
    move_along(orthogonalized(series.in(tensors.gradient), options, tensors.working.scalar_type()),
               tensors, series, rate);
  }
}

void orthogonalize_in_place(const at::Tensor& gradient, const std::vector<MatrixSeries>& all,
                            MuonOptions options, at::ScalarType working) {
  const Span span("muon", Cost{});
  for (const MatrixSeries& series : all)
    series.in(gradient).copy_(orthogonalized(series.in(gradient), options, working));
}

void finish_muon_step(const AdamWTensors& tensors, const std::vector<MatrixSeries>& all,
                      const at::Tensor& rate) {
  for (const MatrixSeries& series : all)
    move_along(series.in(tensors.gradient), tensors, series, rate);
}

}  // namespace trainyard::ops
