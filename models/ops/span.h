#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>

#include <map>
#include <optional>
#include <string>

namespace trainyard::ops {

// The least that some work must move or compute.
struct Cost {
  double bytes = 0;
  double flops = 0;
};

using Costs = std::map<std::string, Cost>;

// Names the kernels that start while it lives, for a profile. Outside one it does nothing.
class Span {
 public:
  // Work that reads or writes each of these tensors once. Some may be undefined.
  Span(const char* name, std::initializer_list<at::Tensor> tensors);
  // A GEMM.
  Span(const char* name, std::int64_t rows, std::int64_t columns, std::int64_t depth);
  Span(const char* name, Cost cost);

  // From now on, spans add their costs here; null ends that.
  static void count_in(Costs* costs);

 private:
  void begin(const std::string& name, Cost cost);

  std::optional<at::RecordFunction> record_;
};

}  // namespace trainyard::ops
