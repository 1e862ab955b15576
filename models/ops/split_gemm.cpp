#include "models/ops/split_gemm.h"

#include <ATen/ATen.h>

#include "models/ops/kernel_arguments.h"
#include "models/ops/matmul.h"
#include "models/ops/operand.h"

namespace trainyard::ops {
namespace {

at::Tensor joined_rows(const Weight& weight) {
  std::vector<at::Tensor> parts;
  parts.reserve(weight.compressed.size());
  for (const StoredRows& rows : weight.compressed) parts.push_back(std::get<at::Tensor>(rows));
  return parts.size() == 1 ? parts.front().contiguous() : at::cat(parts);
}

}  // namespace

bool fits_split_gemm(const at::Tensor& x, const Weight& weight) {
  constexpr std::int64_t kFewestRows = 128;
  return weight.splits_inputs && extent_of(x).rows >= kFewestRows;
}

at::Tensor split_gemm(const at::Tensor& x, const Weight& weight) {
  constexpr int kParts = 3;  // of 8 significant bits each
  // Tensor cores round their running sum towards zero, so a long one shrinks.
  constexpr std::int64_t kDepthAtOnce = 2048;
  const auto [rows, depth] = extent_of(x);
  const at::Tensor matrix = joined_rows(weight);
  at::Tensor y = empty_rows(x, matrix.size(0), at::kFloat).zero_();
  for (std::int64_t first = 0; first < depth; first += kDepthAtOnce) {
    const at::Tensor factor = matrix.slice(1, first, first + kDepthAtOnce);
    at::Tensor rest = x.reshape({rows, depth}).slice(1, first, first + kDepthAtOnce);
    for (int left = kParts; left-- > 0;) {
      const at::Tensor part = rest.to(at::kBFloat16).contiguous();
      run_matmul("split GEMM", part,
                 {.rows = rows,
                  .columns = factor.size(0),
                  .depth = factor.size(1),
                  .a = pointer(part),
                  .b = factor.data_ptr(),
                  .b_transposed = true,
                  .b_stride = depth,
                  .addend = pointer(y),
                  .out = pointer(y),
                  .fp32_out = true},
                 /*autotuner=*/nullptr);
      if (left > 0) rest = rest - part;
    }
  }
  return y;
}

}  // namespace trainyard::ops
