#include "models/ops/adapter.h"

#include <ATen/ATen.h>

#include "models/ops/matmul.h"

namespace trainyard::ops {
namespace {

// One part's place in a matrix [out, parts x rank].
at::Tensor diagonal_block(const at::Tensor& all, const Adapter& adapter, std::int64_t part) {
  const Adapter::Part& own = adapter.parts[part];
  return adapter.share(all, 1, part).narrow(0, own.first_row, own.b.value.size(0));
}

at::Tensor scaled_diagonal(const Adapter& adapter, std::int64_t rows) {
  at::Tensor all = adapter.a.value.new_zeros({rows, adapter.a.value.size(0)});
  for (std::int64_t part = 0; part < std::ssize(adapter.parts); ++part)
    diagonal_block(all, adapter, part).add_(adapter.parts[part].b.tracked(), adapter.scale);
  return all;
}

}  // namespace

at::Tensor add_adapter(const at::Tensor& y, const at::Tensor& x, const Adapter& adapter) {
  const at::Tensor a = adapter.a.tracked();
  std::vector<at::Tensor> projected;
  for (std::int64_t part = 0; adapter.dropout.rate > 0 && part < std::ssize(adapter.parts);
       ++part) {
    const at::Tensor kept =
        add_dropped(Backend::kReference, x, {}, adapter.dropout, adapter.parts[part].dropout_site);
    projected.push_back(at::linear(kept, adapter.share(a, 0, part)));
  }
  const at::Tensor u = projected.empty() ? at::linear(x, a) : at::cat(projected, 1);
  return at::addmm(y, u, scaled_diagonal(adapter, y.size(1)).t());
}

AdapterGemms::AdapterGemms(const Projection& projection)
    : adapter_(projection.adapter), rows_(projection.weight.value.size(0)) {}

std::vector<at::Tensor> AdapterGemms::by_group(const at::Tensor& all, int dimension) const {
  return adapter_.dropout.rate > 0 ? all.split(adapter_.rank(), dimension) : std::vector{all};
}

at::Tensor AdapterGemms::dropped(const at::Tensor& x, std::size_t group,
                                 const at::Tensor& residual) const {
  if (adapter_.dropout.rate == 0) return x;
  return add_dropped(Backend::kFused, x, residual, adapter_.dropout,
                     adapter_.parts[group].dropout_site);
}

at::Tensor AdapterGemms::project(const at::Tensor& x) const {
  std::vector<at::Tensor> all = by_group(adapter_.a.value, 0);
  for (std::size_t group = 0; group < all.size(); ++group)
    all[group] = matmul("adapter A", dropped(x, group), all[group].t(), adapter_.a.autotuner);
  return all.size() == 1 ? all[0] : at::cat(all, 1);
}

at::Tensor AdapterGemms::forward(const at::Tensor& x, const at::Tensor& residual) {
  u_ = project(x);
  return matmul("adapter B", u_, scaled_diagonal(adapter_, rows_).t(), adapter_.a.autotuner,
                residual);
}

void AdapterGemms::add_gradients(const at::Tensor& x, const at::Tensor& dy) {
  kernels::GemmAutotuner* autotuner = adapter_.a.autotuner;
  du_ = matmul("adapter input gradient", dy, scaled_diagonal(adapter_, rows_), autotuner);
  const std::vector<at::Tensor> dus = by_group(du_, 1);
  const std::vector<at::Tensor> das = by_group(adapter_.a.gradient, 0);
  for (std::size_t group = 0; group < dus.size(); ++group) {
    add_matmul("adapter A gradient", dus[group].contiguous().t(), dropped(x, group), autotuner,
               das[group]);
  }
  if (!u_.defined()) u_ = project(x);
  const at::Tensor db = adapter_.a.gradient.new_zeros({rows_, u_.size(1)});
  add_matmul("adapter B gradient", dy.t(), u_, autotuner, db);
  for (std::int64_t part = 0; part < std::ssize(adapter_.parts); ++part)
    adapter_.parts[part].b.gradient.add_(diagonal_block(db, adapter_, part), adapter_.scale);
}

at::Tensor AdapterGemms::input_gradient() const {
  const std::vector<at::Tensor> dus = by_group(du_, 1);
  const std::vector<at::Tensor> as = by_group(adapter_.a.value, 0);
  at::Tensor dx;
  for (std::size_t group = 0; group < dus.size(); ++group) {
    dx = dropped(
        matmul("adapter input gradient", dus[group].contiguous(), as[group], adapter_.a.autotuner),
        group, dx);
  }
  return dx;
}

}  // namespace trainyard::ops
