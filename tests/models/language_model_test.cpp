#include "models/language_model.h"

#include <ATen/Parallel.h>

#include "tests/support/configs.h"
#include "tests/support/tensors.h"

namespace trainyard::models {
namespace {

std::unique_ptr<LanguageModel> random_model(const ModelSpec& spec, const Placement& placement) {
  auto model = std::make_unique<LanguageModel>(spec);
  model->allocate(placement, Purpose::kTraining);
  randomize(*model);
  return model;
}

class Models : public PlacedTest {
 protected:
  static double tolerance() { return type() == at::kFloat ? 1e-4 : 3e-2; }
  static std::vector<ModelSpec> specs() {
    return {awkward_spec("gpt2"),
            awkward_spec("llama"),
            {"gpt2", 1, 128, 2, 2, 512, 64, 512, false},
            {"llama", 1, 128, 2, 1, 256, 64, 512, true},
            {"llama", 1, 30, 3, 1, 33, 19, 259, true}};
  }
  static at::Tensor one(at::Device device) {
    return at::ones({}, at::dtype(at::kFloat).device(device));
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
    for (const at::Tensor& row : tokens.cpu().split(1, 1)) {
      expected.push_back(reference->accumulate_gradients(row[0], row[1], one(at::kCPU)));
    }
    EXPECT_TRUE(Close(model->accumulate_gradients(tokens[0], tokens[1], one(device())),
                      at::cat(expected), tolerance()));
    for (const Parameter& parameter : model->table().parameters()) {
      EXPECT_TRUE(Close(parameter.in(model->table().gradient()),
                        parameter.in(reference->table().gradient()), tolerance()))
          << parameter.name << " at width " << spec.width;
    }
  }
}

TEST_P(Models, CachedLogitsEqualThoseOfTheWholePrefix) {
  for (const ModelSpec& spec : {awkward_spec("gpt2"), awkward_spec("llama")}) {
    const auto model = random_model(spec, GetParam());
    const at::Tensor tokens = random_tokens({1, spec.context}, spec.vocabulary);
    layers::KvCache cache(spec.layers, spec.context);
    static_cast<void>(model->next_logits(tokens.slice(1, 0, -3), cache));
    for (std::int64_t last = spec.context - 3; last < spec.context; ++last) {
      layers::KvCache empty(spec.layers, spec.context);
      EXPECT_TRUE(Close(model->next_logits(tokens.narrow(1, last, 1), cache),
                        model->next_logits(tokens.slice(1, 0, last + 1), empty), tolerance()));
    }
  }
}

TEST_P(Models, BucketsAreFinalWhenTheyAreAnnounced) {
  for (const ModelSpec& spec : {awkward_spec("gpt2"), awkward_spec("llama")}) {
    const auto model = random_model(spec, GetParam());
    const ParameterTable& table = model->table();
    const at::Tensor announced = at::full_like(table.gradient(), NAN);
    std::vector<std::size_t> order;
    const at::Tensor tokens = random_tokens({2, 2, spec.context}, spec.vocabulary);
    const auto ready = [&](std::size_t index) {
      const Range bucket = table.buckets().at(index);
      bucket.of(announced).copy_(bucket.of(table.gradient()));
      order.push_back(index);
    };
    for (const bool recompute : {false, true}) {
      order.clear();
      model->accumulate_gradients(tokens[0], tokens[1], one(device()), {ready, recompute});
      EXPECT_EQ(order, (std::vector<std::size_t>{3, 2, 1, 0}));
      EXPECT_TRUE(announced.equal(table.gradient()));
    }
  }
}

TEST_P(Models, RecomputationAndTheDeterministicPathGiveTheSameGradients) {
  for (const ModelSpec& spec : specs()) {
    const at::Tensor tokens = random_tokens({2, 3, spec.context}, spec.vocabulary);
    const auto gradient = [&](bool recompute, bool deterministic) {
      const auto model = random_model(spec, GetParam());
      at::globalContext().setDeterministicAlgorithms(deterministic, /*warn_only=*/true);
      model->accumulate_gradients(tokens[0], tokens[1], one(device()), {{}, recompute});
      at::globalContext().setDeterministicAlgorithms(false, false);
      return model->table().gradient();
    };
    const at::Tensor expected = gradient(false, false);
    EXPECT_TRUE(Close(gradient(true, false), expected, op_tolerance(type())));
    EXPECT_TRUE(Close(gradient(false, true), expected, op_tolerance(type())));
  }
}

TEST_P(Models, InitialWeightsDependOnTheSeedAlone) {
  const auto initial = [](const Placement& placement, std::uint64_t seed, int threads) {
    const int before = at::get_num_threads();
    at::set_num_threads(threads);
    LanguageModel model({"gpt2", 1, 64, 2, 2, 64, 8, 3000, true});
    model.allocate(placement, Purpose::kTraining);
    model.table().initialize(seed);
    at::set_num_threads(before);
    return model.table().master().cpu();
  };
  EXPECT_TRUE(initial(GetParam(), 5, 3).equal(initial(on_cpu(at::kFloat), 5, 1)));
  EXPECT_FALSE(initial(GetParam(), 5, 1).equal(initial(GetParam(), 6, 1)));
}

std::int64_t parameters_of(const std::string& architecture, const std::string& size,
                           std::int64_t vocabulary) {
  const Config config({overrides({"model.architecture=" + architecture, "model.size=" + size})});
  return LanguageModel(config.model_spec(vocabulary)).table().count();
}

TEST(Presets, HaveThePublishedParameterCounts) {
  EXPECT_EQ(parameters_of("gpt2", "small", 50257), 124'439'808);
  EXPECT_EQ(parameters_of("gpt2", "medium", 50257), 354'823'168);
  EXPECT_EQ(parameters_of("gpt2", "large", 50257), 774'030'080);
  EXPECT_EQ(parameters_of("llama", "large", 32000), 1'100'048'384);  // TinyLlama
}

TEST(Flops, CountTheProductsAndHalfOfAttention) {
  const LanguageModel model({"llama", 22, 2048, 32, 4, 5632, 2048, 32000, false});
  const double weights = 2048.0 * ((22 * ((2 * 2048) + (2 * 256) + (3 * 5632))) + 32000);
  EXPECT_EQ(model.training_flops_per_token(), (6 * weights) + (6.0 * 22 * 2048 * 2048));
}

}  // namespace
}  // namespace trainyard::models
