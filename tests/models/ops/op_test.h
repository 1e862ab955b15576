#pragma once

#include <functional>
#include <vector>

#include "models/ops/function.h"
#include "tests/support/tensors.h"

namespace trainyard::ops {

using Weights = std::vector<Weight>;
using Op = std::function<Tensors(Backend, const Tensors& inputs, const Weights&)>;

inline Weight optional(const Weights& weights, std::size_t index) {
  return index < weights.size() ? weights[index] : Weight{};
}

// Compares a fused op, with all its gradients, to its reference in fp64 on the same values.
class OpTest : public PlacedTest {
 protected:
  static void expect_matches_reference(const Op& op, const Tensors& inputs,
                                       const Tensors& weights) {
    Tensors upstream;
    const Tensors expected = run(op, Backend::kReference, inputs, weights, upstream);
    poison_free_memory();
    expect_all_close(run(op, Backend::kFused, inputs, weights, upstream), expected);
  }

  // The inputs are the last items of batches of `items`, which makes some tensor of the op larger
  // than 2^31 elements. Only the last item has a gradient, so the weights' can be compared too.
  static void expect_last_item_right(std::int64_t items, const Op& op, const Tensors& inputs,
                                     const Tensors& weights) {
    if (hardware::free_gpu_bytes() < std::int64_t{50} << 30)
      GTEST_SKIP() << "needs a GPU with 50 GiB free";
    const Op padded = [&](Backend backend, const Tensors& last, const Weights& given) {
      if (backend == Backend::kReference) return op(backend, last, given);
      Tensors batches;
      for (const at::Tensor& item : last) {
        std::vector<std::int64_t> shape = item.sizes().vec();
        shape[0] = items - 1;
        batches.push_back(at::cat({item.new_ones({}).expand(shape), item}));
      }
      Tensors outputs = op(backend, batches, given);
      for (at::Tensor& output : outputs) output = output.narrow(0, items - 1, 1);
      return outputs;
    };
    expect_matches_reference(padded, inputs, weights);
  }

  static void expect_all_close(const Tensors& actual, const Tensors& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t index = 0; index < actual.size(); ++index) {
      EXPECT_TRUE(Close(actual[index], expected[index], op_tolerance(type())))
          << "result " << index << " (outputs, then gradients), of shape "
          << expected[index].sizes();
    }
  }

  // So that an element that a kernel leaves unwritten shows.
  static void poison_free_memory() {
    Tensors blocks;
    for (const std::int64_t size : {1 << 8, 1 << 14, 1 << 17, 1 << 22, 1 << 25}) {
      blocks.push_back(
          at::full({size}, -1, at::dtype(at::kInt).device(device())));  // NaN in any type
    }
  }

  static Weight make_weight(const at::Tensor& value, Backend backend) {
    const bool fused = backend == Backend::kFused;
    // Gradients start at kStart, to see that they are added to.
    return {value.to(fused ? type() : at::kDouble).detach().requires_grad_(),
            at::full_like(value, kStart, fused ? at::kFloat : at::kDouble)};
  }

  static constexpr double kStart = 0.25;
  // Of 8 x 1024 values each.
  static constexpr std::int64_t kHugeItems = (std::int64_t{1} << 18) + 3;

 private:
  static Tensors run(const Op& op, Backend backend, Tensors inputs, const Tensors& values,
                     Tensors& upstream) {
    const at::ScalarType computed = backend == Backend::kFused ? type() : at::kDouble;
    for (at::Tensor& input : inputs) {
      if (input.is_floating_point()) input = input.to(computed).detach().requires_grad_();
    }
    Weights weights;
    for (const at::Tensor& value : values) weights.push_back(make_weight(value, backend));

    Tensors results = op(backend, inputs, weights);
    at::Tensor total = at::zeros({}, at::dtype(at::kDouble).device(device()));
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (upstream.size() == index) upstream.push_back(random(results[index].sizes()));
      total = total + (results[index] * upstream[index]).sum(at::kDouble);
    }
    total.backward();
    for (const at::Tensor& input : inputs) {
      if (input.requires_grad()) results.push_back(input.grad());
    }
    for (const Weight& weight : weights) results.push_back(weight.gradient - kStart);
    return results;
  }
};

class HopperTest : public OpTest {
 protected:
  void SetUp() override {
    OpTest::SetUp();
    if (!IsSkipped() && !hardware::open_gpu().gpu.value().has_hopper_kernels)
      GTEST_SKIP() << "needs a Hopper GPU";
  }
};

}  // namespace trainyard::ops
