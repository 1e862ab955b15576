#include "models/ops/matmul.h"

#include <ATen/ATen.h>

#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

kernels::Matmul describe(const at::Tensor& a, const at::Tensor& b, const at::Tensor& addend,
                         const at::Tensor& out) {
  const auto memory_of = [](const at::Tensor& x) {
    return pointer(x.is_contiguous() ? x : x.mT());
  };
  return {.rows = a.size(-2),
          .columns = b.size(-1),
          .depth = a.size(-1),
          .batch = a.dim() == 3 ? a.size(0) : 1,
          .a = memory_of(a),
          .a_transposed = !a.is_contiguous(),
          .b = memory_of(b),
          .b_transposed = !b.is_contiguous(),
          .addend = pointer(addend),
          .out = pointer(out),
          .fp32_out = out.scalar_type() == at::kFloat};
}

}  // namespace

void run_matmul(const char* name, const at::Tensor& like, const kernels::Matmul& gemm,
                kernels::GemmAutotuner* autotuner) {
  const Span span(name, gemm.rows, gemm.columns, gemm.depth);
  const at::Tensor workspace =
      at::empty({kernels::kMatmulWorkspaceBytes}, like.options().dtype(at::kByte));
  kernels::matmul(launch_for(like), gemm, workspace.data_ptr(), autotuner);
}

at::Tensor matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                  kernels::GemmAutotuner* autotuner, const at::Tensor& addend) {
  at::Tensor out = a.new_empty({a.size(0), b.size(1)});
  run_matmul(name, a, describe(a, b, addend, out), autotuner);
  return out;
}

void add_matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                kernels::GemmAutotuner* autotuner, const at::Tensor& total) {
  run_matmul(name, a, describe(a, b, total, total), autotuner);
}

at::Tensor batched_matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                          const at::Tensor& addend, float beta, float alpha) {
  at::Tensor out = a.new_empty({a.size(0), a.size(1), b.size(2)});
  kernels::Matmul gemm = describe(a, b, addend, out);
  gemm.alpha = alpha;
  gemm.beta = beta;
  run_matmul(name, a, gemm, /*autotuner=*/nullptr);
  return out;
}

}  // namespace trainyard::ops
