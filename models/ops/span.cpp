#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

Costs*& counted() {
  static Costs* costs = nullptr;
  return costs;
}

}  // namespace

void Span::count_in(Costs* costs) { counted() = costs; }

Span::Span(const char* name, std::initializer_list<at::Tensor> tensors) {
  if (counted() == nullptr) return;
  Cost cost;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.defined()) cost.bytes += static_cast<double>(tensor.nbytes());
  }
  begin(name, cost);
}

Span::Span(const char* name, std::int64_t rows, std::int64_t columns, std::int64_t depth) {
  if (counted() == nullptr) return;
  begin(c10::str(name, " ", rows, "x", columns, "x", depth),
        {.flops = 2 * static_cast<double>(rows * columns * depth)});
}

Span::Span(const char* name, Cost cost) {
  if (counted() != nullptr) begin(name, cost);
}

void Span::begin(const std::string& name, Cost cost) {
  Cost& total = (*counted())[name];
  total.bytes += cost.bytes;
  total.flops += cost.flops;
  if (record_.emplace(at::RecordScope::FUNCTION).isActive()) record_->before(name);
}

}  // namespace trainyard::ops
