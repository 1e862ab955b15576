#include "models/layers/language_model.h"

#include <ATen/Parallel.h>

#include "models/parameters/optimizer_groups.h"
#include "tests/support/configs.h"
#include "tests/support/learners.h"
#include "tests/support/tensors.h"

namespace trainyard::models {
namespace {

std::unique_ptr<LanguageModel> random_model(const ModelSpec& spec, const Placement& placement) {
  auto model = std::make_unique<LanguageModel>(spec, placement, Purpose::kTraining);
  randomize(*model);
  return model;
}

std::vector<ModelSpec> awkward_specs() {
  std::vector<ModelSpec> specs;
  for (const std::string& type : model_types()) specs.push_back(awkward_spec(type));
  return specs;
}

// Two unlike blocks, with combinations that no family has.
ModelSpec mixed_spec() {
  ModelSpec spec = new_spec({"gemma3_text", 2, 64, 2, 1, 96, 19, 301, true});
  spec.blocks[0] = {
      .attention = {.output_bias = true, .rope = ops::RopeSpec{.rotary_fraction = 0.5}},
      .mlp = {.bias = true}};
  spec.blocks[1] = {.norm = NormKind::kLayer,
                    .norm_place = NormPlace::kAfter,
                    .attention = {.qkv_bias = true, .qk_norm = QkNorm::kAcrossHeads}};
  return spec;
}

// With an original context of 8, and factors that differ much.
ModelSpec long_rope_spec() {
  ModelSpec spec = awkward_spec("llama");
  for (BlockSpec& block : spec.blocks) {
    block.attention.rope = {.scaling = ops::RopeScaling::kLongRope,
                            .original_context = 8,
                            .short_factors = {1, 1, 1, 1},
                            .long_factors = {3, 5, 7, 9}};
  }
  return spec;
}

class Models : public PlacedTest {
 protected:
  static double tolerance() { return type() == at::kFloat ? 1e-4 : 3e-2; }
  static std::vector<ModelSpec> specs() {
    std::vector<ModelSpec> all = awkward_specs();
    all.insert(all.end(), {mixed_spec(), new_spec({"gpt2", 1, 128, 2, 2, 512, 64, 512, false}),
                           new_spec({"llama", 1, 128, 2, 1, 256, 64, 512, true}),
                           new_spec({"llama", 1, 30, 3, 1, 33, 19, 259, true})});
    return all;
  }
  static at::Tensor losses_of(const LanguageModel& model, const data::Batch& batch) {
    const auto packed = PackedBatch::of(batch, model.spec().context, device());
    return model.token_losses(packed.inputs(), packed.targets());
  }
  // `tokens` is [2, rows, length]: the inputs, then the targets.
  static at::Tensor accumulate(const LanguageModel& model, const at::Tensor& tokens,
                               const Backward& backward = {}) {
    return model.accumulate_gradients(Inputs::from_rows(tokens[0]), {tokens[1].flatten()},
                                      at::ones({}, tokens.options().dtype(at::kFloat)), backward);
  }
};
TRAINYARD_TEST_ON(all_placements(), Models);

TEST_P(Models, LossesAndGradientsMatchFp32OnTheCpu) {
  for (const ModelSpec& spec : specs()) {
    const auto model = random_model(spec, GetParam());
    const auto reference = random_model(spec, on_cpu(at::kFloat));
    const at::Tensor tokens = random_tokens({2, 3, spec.context - 2}, spec.vocabulary);
    // The reference takes the rows one by one.
    std::vector<at::Tensor> expected;
    for (const at::Tensor& row : tokens.cpu().split(1, 1))
      expected.push_back(accumulate(*reference, row));
    EXPECT_TRUE(Close(accumulate(*model, tokens), at::cat(expected), tolerance()));
    for (const Parameter& parameter : model->layout().parameters()) {
      EXPECT_TRUE(Close(parameter.in(model->store().gradient()),
                        parameter.in(reference->store().gradient()), tolerance()))
          << parameter.name << " of " << spec.architecture << " at width " << spec.width;
    }
  }
}

TEST_P(Models, CachedLogitsEqualThoseOfTheWholePrefix) {
  for (const ModelSpec& spec : awkward_specs()) {
    const auto model = random_model(spec, GetParam());
    const data::Batch texts = examples_of(spec, {spec.context, spec.context, spec.context});
    // Slot 0 stays empty. The passes are a prefill, two of decoding, and a further prefill.
    KvCache cache(spec.layers, 4);
    for (const std::array<std::int64_t, 3> counts :
         {std::array<std::int64_t, 3>{spec.context - 5, 1, 4}, {1, 1, 1}, {1, 1, 1}, {3, 5, 1}}) {
      std::vector<KvCache::Tokens> rows;
      std::vector<at::Tensor> expected;
      for (std::int64_t row = 0; row < 3; ++row) {
        const std::int64_t known = cache.length(1 + row);
        const std::array whole{std::span(texts[row].inputs).first(known + counts.at(row))};
        rows.push_back(whole[0].subspan(known));
        KvCache empty(spec.layers, 1);
        expected.push_back(model->next_logits(empty, 0, whole));
      }
      EXPECT_TRUE(Close(model->next_logits(cache, 1, rows), at::cat(expected), tolerance()))
          << spec.architecture;
    }
  }
}

TEST_P(Models, LongRopeGoesByEachSequenceAndNotByItsBatch) {
  const ModelSpec spec = long_rope_spec();
  const auto model = random_model(spec, GetParam());
  const data::Batch batch = examples_of(spec, {8, 19, 9});
  std::vector<at::Tensor> alone;
  for (const data::Row& row : batch) alone.push_back(losses_of(*model, {row}));
  EXPECT_TRUE(Close(losses_of(*model, batch), at::cat(alone), op_tolerance(type())));
}

TEST_P(Models, AnExampleDoesNotSeeTheOnePackedBeforeIt) {
  for (const ModelSpec& spec : awkward_specs()) {
    const data::Row second = examples_of(spec, {13}, 1)[0];
    const auto outcome = [&](std::uint64_t seed_of_first) {
      data::Row first = examples_of(spec, {11}, seed_of_first)[0];
      std::ranges::fill(first.targets, data::kNoTarget);
      const auto model = random_model(spec, GetParam());
      const auto packed = PackedBatch::of({first, second}, spec.context, device());
      const at::Tensor losses =
          model->accumulate_gradients(packed.inputs(), packed.targets(), at::ones({}, device()));
      return std::pair(losses, model->store().gradient());
    };
    const auto [losses, gradient] = outcome(2);
    const auto [other_losses, other_gradient] = outcome(3);
    EXPECT_EQ(losses.numel(), second.footprint().targets);
    EXPECT_TRUE(losses.equal(other_losses)) << spec.architecture;
    EXPECT_TRUE(Close(gradient, other_gradient, 1e-6)) << spec.architecture;
  }
}

TEST_P(Models, BucketsAreFinalWhenTheyAreAnnounced) {
  for (const ModelSpec& spec : awkward_specs()) {
    const auto model = random_model(spec, GetParam());
    const at::Tensor& gradient = model->store().gradient();
    const at::Tensor announced = at::full_like(gradient, NAN);
    std::vector<std::size_t> order;
    const at::Tensor tokens = random_tokens({2, 2, spec.context}, spec.vocabulary);
    struct Hooks : BucketHooks {
      std::function<void(std::size_t)> ready;
      void after_backward(std::size_t bucket) override { ready(bucket); }
    } hooks;
    model->set_hooks(hooks);
    hooks.ready = [&](std::size_t index) {
      const Range bucket = model->layout().buckets().at(index);
      bucket.of(announced).copy_(bucket.of(gradient));
      order.push_back(index);
    };
    for (const bool recompute : {false, true}) {
      order.clear();
      accumulate(*model, tokens, {recompute ? spec.layers : 0});
      EXPECT_EQ(order, (std::vector<std::size_t>{3, 2, 1, 0}));
      EXPECT_TRUE(announced.equal(gradient)) << spec.architecture;
    }
  }
}

TEST_P(Models, RecomputationAndTheDeterministicPathGiveTheSameGradients) {
  for (const ModelSpec& spec : specs()) {
    const at::Tensor tokens = random_tokens({2, 3, spec.context}, spec.vocabulary);
    const auto gradient = [&](const Backward& backward, bool deterministic) {
      const auto model = random_model(spec, GetParam());
      at::globalContext().setDeterministicAlgorithms(deterministic, /*warn_only=*/true);
      accumulate(*model, tokens, backward);
      at::globalContext().setDeterministicAlgorithms(false, false);
      return model->store().gradient();
    };
    const at::Tensor expected = gradient({}, false);
    for (const Backward backward : {Backward{spec.layers}, Backward{1, /*keeps_attention=*/true}}) {
      EXPECT_TRUE(Close(gradient(backward, false), expected, op_tolerance(type())))
          << spec.architecture;
    }
    EXPECT_TRUE(Close(gradient({}, true), expected, op_tolerance(type()))) << spec.architecture;
  }
}

TEST_P(Models, TheFirstPassAfterAnUpdateOverwritesWhatThatLeft) {
  for (const ModelSpec& spec : specs()) {
    const at::Tensor tokens = random_tokens({2, 3, spec.context}, spec.vocabulary);
    const auto model = random_model(spec, GetParam());
    const ParameterStore& store = model->store();
    accumulate(*model, tokens);
    const at::Tensor once = store.gradient().clone();
    for (const Parameter& stack : store.layout().stacks())
      stack.in(store.gradient()).fill_(store.overwrites_gradient(stack) ? 1e9 : 0);
    store.overwrite_in_next_pass(true);
    accumulate(*model, tokens);
    accumulate(*model, tokens);
    EXPECT_TRUE(Close(store.gradient(), 2 * once, op_tolerance(type()))) << spec.architecture;
  }
}

TEST_P(Models, InitialWeightsDependOnTheSeedAlone) {
  const auto initial = [](const Placement& placement, std::uint64_t seed, int threads) {
    const int before = at::get_num_threads();
    at::set_num_threads(threads);
    LanguageModel model(new_spec({"gpt2", 1, 64, 2, 2, 64, 8, 3000, true}), placement,
                        Purpose::kTraining);
    model.store().initialize(seed);
    at::set_num_threads(before);
    return model.store().master().cpu();
  };
  EXPECT_TRUE(initial(GetParam(), 5, 3).equal(initial(on_cpu(at::kFloat), 5, 1)));
  EXPECT_FALSE(initial(GetParam(), 5, 1).equal(initial(GetParam(), 6, 1)));
}

TEST_P(Models, NamedParametersAreViewsOfTheFlatBuffers) {
  for (const ModelSpec& spec : awkward_specs()) {
    const auto model = random_model(spec, GetParam());
    const auto named = model->named_parameters();
    accumulate(*model, random_tokens({2, 1, spec.context}, spec.vocabulary));
    ASSERT_EQ(named.size(), model->layout().parameters().size());
    for (const Parameter& parameter : model->layout().parameters()) {
      const at::Tensor& view = named[parameter.name];
      EXPECT_TRUE(view.is_set_to(parameter.as_stored(model->store().master())));
      EXPECT_TRUE(view.grad().is_set_to(parameter.as_stored(model->store().gradient())));
    }
  }
}

TEST(MuonMatrices, CoverEachMatrixOfUnlikeBlocksOnce) {
  const ParameterLayout layout = LanguageModel::layout_of(mixed_spec());
  const at::Tensor covered = at::zeros({layout.size()});
  for (const ops::MatrixSeries& series : muon_matrices(layout, {0, layout.size()}))
    series.in(covered).add_(series.rows);
  for (const Parameter& parameter : layout.parameters()) {
    const bool is_matrix = parameter.role == ParameterRole::kBlockMatrix;
    EXPECT_TRUE(parameter.in(covered).eq(is_matrix ? parameter.shape[0] : 0).all().item<bool>())
        << parameter.name;
  }
}

std::int64_t parameters_of(const std::string& architecture, const std::string& size,
                           std::int64_t vocabulary) {
  const Config config({overrides({"model.architecture=" + architecture, "model.size=" + size})});
  return LanguageModel::layout_of(config.model_spec(vocabulary)).count();
}

TEST(Presets, HaveThePublishedParameterCounts) {
  EXPECT_EQ(parameters_of("gpt2", "small", 50257), 124'439'808);
  EXPECT_EQ(parameters_of("gpt2", "medium", 50257), 354'823'168);
  EXPECT_EQ(parameters_of("gpt2", "large", 50257), 774'030'080);
  EXPECT_EQ(parameters_of("llama", "large", 32000), 1'100'048'384);  // TinyLlama
}

TEST(Flops, CountTheGemmsAndHalfOfAttention) {
  const ModelSpec spec = new_spec({"llama", 22, 2048, 32, 4, 5632, 2048, 32000, false});
  const double weights = 2048.0 * ((22 * ((2 * 2048) + (2 * 256) + (3 * 5632))) + 32000);
  EXPECT_EQ(training_flops_per_token(spec), (6 * weights) + (6.0 * 22 * 2048 * 2048));
}

TEST(Flops, OfAttentionGoByTheQueryWidthAndTheWindow) {
  const ModelShape shape{"mistral", 1, 64, 2, 1, 32, 2048, 100, true, 1e-5, /*head_width=*/128};
  const double weights = 64.0 * ((2 * 256) + (2 * 128) + (3 * 32) + 100);
  EXPECT_EQ(training_flops_per_token(new_spec(shape)), (6 * weights) + (12.0 * 256 * 1024));
  // The first 512 queries see 256 keys on average, and the others 512.
  EXPECT_EQ(training_flops_per_token(new_spec(shape, {.sliding_window = 512})),
            (6 * weights) + (12.0 * 256 * 448));
}

}  // namespace
}  // namespace trainyard::models
