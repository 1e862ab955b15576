#include "models/ops/muon.h"

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

using Orthogonalization = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), Orthogonalization);

TEST_P(Orthogonalization, InBf16IsAsCloseToFp32AsLibTorchs) {
  using Shape = std::vector<std::int64_t>;
  for (const Shape& shape : {Shape{15, 512, 512}, Shape{5, 1216, 512}, Shape{5, 512, 1216},
                             Shape{1, 64, 96}, Shape{3, 45, 7}, Shape{4, 1, 33}}) {
    const at::Tensor matrices = random(shape).to(at::kFloat);
    const at::Tensor exact = orthogonalized(Backend::kReference, matrices, at::kFloat);
    const auto error = [&](Backend backend) {
      const at::Tensor found = orthogonalized(backend, matrices, at::kBFloat16);
      return ((found - exact).norm() / exact.norm()).item<double>();
    };
    EXPECT_LT(error(Backend::kFused), 2 * error(Backend::kReference) + 0.01) << matrices.sizes();
  }
}

}  // namespace
}  // namespace trainyard::ops
