#include "pipeline/train/stepper.h"

#include <gmock/gmock.h>

#include "data/sample_order.h"
#include "models/folder/safetensors.h"
#include "pipeline/evaluate/generation.h"
#include "pipeline/train/checkpoint.h"
#include "tests/support/configs.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tensors.h"
#include "tests/support/texts.h"

namespace trainyard {
namespace {

// One row for each count of targets.
data::Batch batch_with(const models::ModelSpec& spec, const std::vector<std::int64_t>& targets,
                       std::uint64_t seed = 0) {
  data::Batch batch(std::ssize(targets), spec.context);
  std::uint64_t counter = data::mix(seed);
  for (std::int64_t at = 0; at < std::ssize(batch.inputs); ++at) {
    batch.inputs[at] = static_cast<data::Token>(data::mix(counter++) % spec.vocabulary);
    if (at % spec.context < targets[at / spec.context]) batch.targets[at] = batch.inputs[at] / 2;
  }
  return batch;
}

ops::StepState step(Learner& learner, const data::Batch& batch, double learning_rate) {
  learner.stepper.submit(batch, learning_rate);
  return learner.stepper.finish_beyond(0).value().state;
}

class Steps : public PlacedTest {
 protected:
  static std::unique_ptr<Learner> learner_for(const models::ModelSpec& spec,
                                              const std::vector<std::string>& settings) {
    auto learner = std::make_unique<Learner>(Config({overrides(settings)}), spec, GetParam());
    learner->model.table().initialize(1);
    return learner;
  }

  // After one update Adam's first moment is a multiple of the gradient.
  static at::Tensor first_moments(const Learner& learner) {
    const TempFolder folder;
    learner.optimizer.save(folder.path());
    models::SafetensorsReader file(folder.path() / "optimizer.safetensors");
    at::Tensor flat = at::zeros_like(learner.model.table().master());
    for (const models::Parameter& parameter : learner.model.table().parameters()) {
      file.read_into(parameter.name + ".exp_avg", parameter.as_stored(flat));
    }
    return flat;
  }
};
TRAINYARD_TEST_ON(all_placements(), Steps);

TEST_P(Steps, GradientDoesNotDependOnTheSplitIntoMicroBatches) {
  models::ModelSpec spec = awkward_spec("llama");
  spec.context = 300;
  const data::Batch batch = batch_with(spec, {3, 300, 0, 300, 3});
  const auto whole = learner_for(spec, {"train.micro_batch_size=5", "optimizer.clip_norm=0"});
  const ops::StepState expected = step(*whole, batch, 0);
  ASSERT_EQ(expected.skipped, 0);
  for (const std::string rows : {"1", "2", "3", "4"}) {
    const auto split =
        learner_for(spec, {"train.micro_batch_size=" + rows, "optimizer.clip_norm=0"});
    const ops::StepState found = step(*split, batch, 0);
    EXPECT_NEAR(found.loss, expected.loss, op_tolerance(type()) * expected.loss);
    EXPECT_NEAR(found.gradient_norm, expected.gradient_norm,
                op_tolerance(type()) * expected.gradient_norm);
    EXPECT_TRUE(Close(first_moments(*split), first_moments(*whole), op_tolerance(type()))) << rows;
  }
}

TEST_P(Steps, SmallUpdatesReachNormWeightsAndSurviveACheckpoint) {
  const models::ModelSpec spec = awkward_spec("llama");
  const auto learner = learner_for(spec, {"train.micro_batch_size=2"});
  for (int count = 0; count < 100; ++count) step(*learner, batch_with(spec, {19, 19}), 1e-4);
  const models::ParameterTable& table = learner->model.table();
  const auto norm =
      std::ranges::find(table.parameters(), "model.norm.weight", &models::Parameter::name);
  EXPECT_GT((norm->in(table.master()) - 1).abs().mean().item<double>(), 1e-3);
  EXPECT_TRUE((norm->in(table.working()) != 1).any().item<bool>());

  const TempFolder folder;
  save_checkpoint(folder.path() / "saved", *learner, small_tokenizer(), {});
  const auto resumed = learner_for(spec, {});
  load_checkpoint(folder.path() / "saved", *resumed);
  EXPECT_TRUE(resumed->model.table().master().equal(table.master()));
  EXPECT_TRUE(resumed->model.table().working().equal(table.working()));
  EXPECT_TRUE(first_moments(*resumed).equal(first_moments(*learner)));
  const auto state = [](const Learner& of) {
    return ops::from_tensor<ops::StepState>(of.optimizer.state());
  };
  EXPECT_EQ(state(*resumed).updates, state(*learner).updates);
  EXPECT_EQ(state(*resumed).loss_scale, state(*learner).loss_scale);
}

TEST_P(Steps, NoSampledTokenLiesOutsideTheTokenizer) {
  const data::Tokenizer tokenizer = small_tokenizer();
  models::ModelSpec spec = awkward_spec("gpt2");
  spec.vocabulary = (3 * tokenizer.size()) + 1;
  const auto learner = learner_for(spec, {});
  std::vector<data::Token> tokens;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const SamplingOptions options{.max_tokens = 50, .temperature = 1, .top_p = 1, .seed = seed};
    const Generated generated = generate(learner->model, tokenizer, "", options);
    tokens.insert(tokens.end(), generated.tokens.begin(), generated.tokens.end());
  }
  EXPECT_GT(tokens.size(), 100);
  EXPECT_THAT(tokens, testing::Each(testing::Lt(tokenizer.size())));
}

using Graphs = Steps;
TRAINYARD_TEST_ON(gpu_placements(), Graphs);

// Batches, target counts and learning rates all change, with the host running ahead.
TEST_P(Graphs, ReplayWhatRunsWithoutThem) {
  for (const models::ModelSpec& spec : {awkward_spec("gpt2"), awkward_spec("llama")}) {
    const auto outcomes = [&](const std::string& graphs) {
      const auto learner =
          learner_for(spec, {"train.micro_batch_size=2", "train.cuda_graphs=" + graphs});
      std::vector<float> losses;
      for (int count = 0; count < 12; ++count) {
        learner->stepper.submit(batch_with(spec, {19, count, 7}, count), 1e-3 * count);
      }
      while (const auto result = learner->stepper.finish_beyond(0))
        losses.push_back(result->state.loss);
      return std::pair(at::tensor(losses), first_moments(*learner));
    };
    const auto [losses, moments] = outcomes("true");
    const auto [expected_losses, expected_moments] = outcomes("false");
    EXPECT_TRUE(Close(losses, expected_losses, op_tolerance(type())));
    EXPECT_TRUE(Close(moments, expected_moments, type() == at::kFloat ? 1e-4 : 3e-2));
  }
}

}  // namespace
}  // namespace trainyard
