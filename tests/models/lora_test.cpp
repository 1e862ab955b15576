#include "models/layers/freezing.h"
#include "tests/support/learners.h"
#include "tests/support/tensors.h"

namespace trainyard::models {
namespace {

ModelSpec with_lora(ModelSpec spec, const std::vector<std::string>& targets = {},
                    const std::vector<std::string>& in_full = {}, double dropout = 0) {
  spec.lora = {4, 6, dropout, adapted_matrices(spec, targets), also_trained(spec, in_full)};
  return spec;
}

ModelSpec aligned_spec(const std::string& architecture, std::int64_t layers = 2) {
  return new_spec(
      {architecture, layers, 128, 2, architecture == "gpt2" ? 2 : 1, 256, 64, 512, true});
}

class Lora : public PlacedTest {
 protected:
  struct Pass {
    at::Tensor losses;
    at::Tensor gradient;
    at::Tensor scores;  // the losses as validation has them
  };

  // A second pass in FP8, which takes its scales from the first.
  static Pass run(const ModelSpec& spec, const Placement& placement, bool recompute = false) {
    LanguageModel model(spec, placement, Purpose::kTraining);
    randomize(model);
    const auto packed =
        PackedBatch::of(examples_of(spec, {spec.context, 7, 12}), spec.context, placement.device);
    const auto accumulate = [&] {
      return model.accumulate_gradients(
          packed.inputs(), packed.targets(), at::ones({}, placement.device),
          {.recomputed_blocks = recompute ? spec.layers : 0, .keeps_attention = recompute});
    };
    if (placement.fp8) {
      accumulate();
      model.store().fp8_scales()->update();
      model.store().gradient().zero_();
    }
    return {accumulate(), model.store().gradient(),
            model.token_losses(packed.inputs(), packed.targets())};
  }

  static void expect_matches_fp32(const ModelSpec& spec, const Placement& placement,
                                  double tolerance) {
    const Pass expected = run(spec, on_cpu(at::kFloat));
    for (const bool recompute : {false, true}) {
      SCOPED_TRACE(testing::Message() << spec.architecture << " at width " << spec.width
                                      << (recompute ? ", recomputed" : ""));
      const Pass found = run(spec, placement, recompute);
      EXPECT_TRUE(Close(found.losses, expected.losses, tolerance));
      EXPECT_TRUE(Close(found.scores, expected.scores, tolerance));
      EXPECT_TRUE(Close(found.gradient, expected.gradient, tolerance));
    }
  }
  static void expect_matches_fp32(const ModelSpec& spec) {
    expect_matches_fp32(spec, GetParam(), type() == at::kFloat ? 1e-4 : 3e-2);
  }
};
TRAINYARD_TEST_ON(all_placements(), Lora);

TEST_P(Lora, WorksInEveryFamily) {
  for (const std::string& type : model_types()) {
    expect_matches_fp32(with_lora(awkward_spec(type)));
    expect_matches_fp32(with_lora(aligned_spec(type)));
  }
}

TEST_P(Lora, WorksWithSomeTargetsTrainedModulesAndDropout) {
  expect_matches_fp32(with_lora(aligned_spec("llama"), {"q_proj", "v_proj", "up_proj"}));
  expect_matches_fp32(with_lora(aligned_spec("qwen3"), {}, {"lm_head", "q_norm", "norm"}));
  expect_matches_fp32(with_lora(aligned_spec("gpt2"), {"c_attn"}, {"wpe", "ln_1"}));
  expect_matches_fp32(with_lora(aligned_spec("llama"), {}, {}, 0.2));
}

TEST_P(Lora, WorksOnCompressedWeights) {
  for (ModelSpec spec : {aligned_spec("llama"), aligned_spec("gpt2"), awkward_spec("qwen2")}) {
    freeze_matrices(spec, Storage::kBFloat16);
    expect_matches_fp32(with_lora(spec));
    quantize_blocks(spec);
    expect_matches_fp32(with_lora(spec));
  }
}

using LoraInFp8 = Lora;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), LoraInFp8);

// Rounding adds 4% of noise in each GEMM of forward and 6% in each of backward: 14% over one block.
TEST_P(LoraInFp8, FollowsFp32) {
  if (hardware::visible_gpus()[0].capability < kernels::kFirstWithFp8) GTEST_SKIP() << "needs FP8";
  Placement placement = GetParam();
  placement.fp8 = true;
  for (const char* type : {"llama", "qwen3", "gpt2"})
    expect_matches_fp32(with_lora(aligned_spec(type, 1)), placement, 0.2);
  expect_matches_fp32(with_lora(aligned_spec("llama", 1), {"v_proj"}, {}, 0.1), placement, 0.2);
}

TEST(LoraLayout, OnlyWhatIsTrainedLiesInTheFlatBuffers) {
  const ModelSpec plain = aligned_spec("llama");
  const LanguageModel model(with_lora(plain, {"q_proj", "down_proj"}), {}, Purpose::kTraining);
  const std::int64_t adapters = std::int64_t{2} * 4 * ((128 + 128) + (256 + 128));
  EXPECT_EQ(model.layout().trainable_count(), adapters);
  EXPECT_EQ(model.layout().count(), LanguageModel::layout_of(plain).count());
  EXPECT_EQ(model.store().gradient().numel(), adapters);
  EXPECT_EQ(model.store().master().numel(), adapters);
  for (const auto& parameter : model.named_parameters()) {
    EXPECT_EQ(parameter.value().requires_grad(), parameter.key().find("lora_") != std::string::npos)
        << parameter.key();
  }
}

}  // namespace
}  // namespace trainyard::models
