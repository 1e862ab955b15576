#include "pipeline/train/stepper.h"

#include <gmock/gmock.h>

#include "pipeline/checkpoint/state_writer.h"
#include "pipeline/checkup/burn_in.h"
#include "pipeline/generate/text_generator.h"
#include "tests/support/learners.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tensors.h"
#include "tests/support/texts.h"

namespace trainyard {
namespace {

class Steps : public PlacedTest {
 protected:
  static std::unique_ptr<Learner> learner_for(const models::ModelSpec& spec,
                                              const std::vector<std::string>& settings,
                                              const data::RowSurvey& rows = {}) {
    return make_learner(spec, GetParam(), settings, distributed::Group::alone(), rows);
  }
};
TRAINYARD_TEST_ON(all_placements(), Steps);

TEST_P(Steps, OffloadingChangesNoBit) {
  if (device().is_cpu() && type() != at::kFloat) GTEST_SKIP() << "too slow";
  // Several pieces, so that their memory is used again, and one that ends within a block's matrix.
  const models::ModelSpec spec = models::new_spec({"llama", 2, 64, 2, 1, 96, 3, 262'016, false});
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  for (const std::string name : {"adamw", "muon"}) {
    const auto trained = [&](const std::string& offload) {
      auto learner = learner_for(
          spec, {"train.micro_batch_size=1", "optimizer.name=" + name, "train.offload=" + offload});
      for (int count = 0; count < 2; ++count) step(*learner, batch_with(spec, {3}, count), 1e-2);
      return learner;
    };
    const auto kept = trained("none");
    const auto offloaded = trained("optimizer");
    EXPECT_TRUE(first_moments(*offloaded).is_cpu());
    EXPECT_TRUE(offloaded->model.store().working().equal(kept->model.store().working())) << name;
    for (std::size_t buffer = 0; buffer < 3; ++buffer) {
      EXPECT_TRUE(
          offloaded->state().buffers.at(buffer).cpu().equal(kept->state().buffers.at(buffer).cpu()))
          << name;
    }
    EXPECT_TRUE(offloaded->state().counters.equal(kept->state().counters)) << name;
  }
  at::globalContext().setDeterministicAlgorithms(false, false);
}

TEST_P(Steps, ABurnInNoticesAWeightThatChanges) {
  const models::ModelSpec spec = awkward_spec("gpt2");
  const data::Batch batch = batch_with(spec, {spec.context, spec.context});
  const auto learner = learner_for(spec, {"train.micro_batch_size=2"});
  checkup::BurnIn burn_in(*learner, batch);
  for (int count = 0; count < 5; ++count) burn_in.take_step();
  EXPECT_EQ(burn_in.wrong_steps() + burn_in.wrong_gemms(), 0);
  learner->model.store().working()[spec.width * batch[0].inputs[0]].fill_(1);
  burn_in.take_step();
  EXPECT_EQ(burn_in.wrong_steps(), 1);
}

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

TEST_P(Steps, PackedExamplesGiveTheGradientOfOneAtATime) {
  for (const char* architecture : {"llama", "gemma3_text", "gpt2"}) {
    models::ModelSpec spec = awkward_spec(architecture);
    spec.context = 300;
    spec.dropout = 0.1;
    const data::Batch batch = examples_of(spec, {9, 300, 70, 200, 1, 90, 70, 40, 3});
    const auto reference = make_learner(spec, {}, {"train.micro_batch_size=1"},
                                        distributed::Group::alone(), survey_of(batch));
    const double expected = step(*reference, batch, 0).loss;
    for (const std::string rows : {"2", "9"}) {
      const auto learner = learner_for(
          spec, {"train.batch_size=9", "train.micro_batch_size=" + rows}, survey_of(batch));
      EXPECT_NEAR(step(*learner, batch, 0).loss, expected, op_tolerance(type()) * expected);
      EXPECT_TRUE(Close(first_moments(*learner).cpu(), first_moments(*reference),
                        type() == at::kFloat ? 1e-4 : 3e-2))
          << architecture << " by " << rows;
    }
  }
}

TEST_P(Steps, PackedPairsGiveDposGradientOfOneAtATime) {
  models::ModelSpec spec = awkward_spec("llama");
  spec.context = 300;
  data::Batch pairs = examples_of(spec, {9, 300, 70, 2, 90});
  const data::Batch rejected = examples_of(spec, {12, 290, 70, 3, 85}, 1);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    data::Row& pair = pairs[index];
    std::ranges::copy(rejected[index].inputs, std::back_inserter(pair.inputs));
    std::ranges::copy(rejected[index].targets, std::back_inserter(pair.targets));
    pair.segments.push_back(rejected[index].segments[0]);
    pair.reference_log_odds = static_cast<double>(index) * 10;
  }
  data::RowSurvey survey = survey_of(pairs);
  survey.holds_pairs = true;
  const auto reference = make_learner(spec, {}, {"dpo.beta=0.02", "train.micro_batch_size=1"},
                                      distributed::Group::alone(), survey);
  const double expected = step(*reference, pairs, 0).loss;
  for (const std::string rows : {"2", "5"}) {
    const auto learner = learner_for(
        spec, {"dpo.beta=0.02", "train.batch_size=5", "train.micro_batch_size=" + rows}, survey);
    EXPECT_NEAR(step(*learner, pairs, 0).loss, expected, op_tolerance(type()) * expected);
    EXPECT_TRUE(Close(first_moments(*learner).cpu(), first_moments(*reference),
                      type() == at::kFloat ? 1e-4 : 3e-2))
        << rows;
  }
}

TEST_P(Steps, SmallUpdatesReachNormWeightsAndSurviveACheckpoint) {
  const models::ModelSpec spec = awkward_spec("llama");
  const auto learner = learner_for(spec, {"train.micro_batch_size=2"});
  for (int count = 0; count < 100; ++count) step(*learner, batch_with(spec, {19, 19}), 1e-4);
  const models::ParameterStore& store = learner->model.store();
  const auto norm =
      std::ranges::find(store.layout().parameters(), "model.norm.weight", &models::Parameter::name);
  EXPECT_GT((norm->in(store.master()) - 1).abs().mean().item<double>(), 1e-3);
  EXPECT_TRUE((norm->in(store.working()) != 1).any().item<bool>());

  const TempFolder folder;
  StateWriter writer(*learner->parallel, learner->model, /*prepare=*/false);
  writer.start(learner->state(), 1, [&](const WriteTensors& write) {
    save_checkpoint(folder.path() / "saved", spec, write, {small_tokenizer(), {}}, {});
  });
  writer.wait();
  const auto resumed = learner_for(spec, {});
  resumed->load({folder.path() / "saved"});
  EXPECT_TRUE(resumed->model.store().master().equal(store.master()));
  EXPECT_TRUE(resumed->model.store().working().equal(store.working()));
  EXPECT_TRUE(first_moments(*resumed).equal(first_moments(*learner)));
  const auto state = [](const Learner& of) {
    return ops::from_tensor<ops::StepState>(of.state().counters);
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
    const Generated generated =
        TextGenerator(learner->model, tokenizer, 0).generate(text_prompt(tokenizer, ""), {options});
    tokens.insert(tokens.end(), generated.tokens.begin(), generated.tokens.end());
  }
  EXPECT_GT(tokens.size(), 100);
  EXPECT_THAT(tokens, testing::Each(testing::Lt(tokenizer.size())));
}

using Graphs = Steps;
TRAINYARD_TEST_ON(gpu_placements(), Graphs);

// Batches, target counts and learning rates all change, with the host running ahead.
TEST_P(Graphs, ReplayWhatRunsWithoutThem) {
  for (const std::string& architecture : models::model_types()) {
    const models::ModelSpec spec = awkward_spec(architecture);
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

// The steps differ so much that they take several graphs, and the last is larger than any foreseen.
TEST_P(Graphs, ReplayPackedExamples) {
  models::ModelSpec spec = awkward_spec("mistral");
  spec.context = 300;
  std::vector<data::Batch> batches;
  data::Batch foreseen;
  for (std::int64_t count = 0; count < 10; ++count) {
    batches.push_back(
        examples_of(spec, {300 - (29 * count), 200 - (20 * count), 150 - count, 1 + count}, count));
    foreseen.insert(foreseen.end(), batches.back().begin(), batches.back().end());
  }
  batches.push_back(examples_of(spec, {300, 300, 299, 300}));
  const auto outcomes = [&](const std::string& graphs) {
    const auto learner = learner_for(spec, {"train.batch_size=4", "train.cuda_graphs=" + graphs},
                                     survey_of(foreseen));
    EXPECT_EQ(learner->stepper.uses_graphs(),
              graphs == "true" && learner->model.can_capture_ragged_batches());
    std::vector<float> losses;
    for (const data::Batch& batch : batches) learner->stepper.submit(batch, 1e-4);
    while (const auto result = learner->stepper.finish_beyond(0))
      losses.push_back(result->state.loss);
    return std::pair(at::tensor(losses), first_moments(*learner));
  };
  const auto [losses, moments] = outcomes("true");
  const auto [expected_losses, expected_moments] = outcomes("false");
  EXPECT_TRUE(Close(losses, expected_losses, op_tolerance(type())));
  EXPECT_TRUE(Close(moments, expected_moments, type() == at::kFloat ? 1e-4 : 3e-2));
}

// The budget promises room that the GPU does not have.
class TightGpu : public Steps {
 protected:
  void TearDown() override {
    if (!IsSkipped()) hardware::allow_share_of_gpu(1);
  }
  static void allow_bytes(double bytes) {
    hardware::release_gpu_cache();
    hardware::allow_share_of_gpu(
        bytes / static_cast<double>(hardware::open_gpu().gpu.value().memory_bytes));
  }

  models::ModelSpec spec = models::new_spec({"llama", 4, 256, 4, 2, 768, 512, 1000, false});
  data::Batch batch = batch_with(spec, std::vector<std::int64_t>(128, 500));
};
TRAINYARD_TEST_ON(gpu_placements(), TightGpu);

TEST_P(TightGpu, FallsBackAtTheStartAndInMidRun) {
  const std::vector<std::string> with_graphs{"train.batch_size=128"};
  const at::Tensor expected = [&] {
    const auto roomy = learner_for(spec, with_graphs);
    step(*roomy, batch, 0);
    return first_moments(*roomy).cpu();
  }();
  const auto under_way = learner_for(spec, {"train.batch_size=128", "train.cuda_graphs=false"});
  ASSERT_EQ(under_way->stepper.plan().micro_batch_size, 128);

  allow_bytes(hardware::kGiB);
  const auto from_the_start = learner_for(spec, with_graphs);
  for (Learner* learner : {from_the_start.get(), under_way.get()}) {
    step(*learner, batch, 0);
    EXPECT_LT(learner->stepper.plan().micro_batch_size, 128);
    EXPECT_TRUE(Close(first_moments(*learner), expected, type() == at::kFloat ? 1e-4 : 3e-2));
    allow_bytes(1.5 * hardware::kGiB);
  }
}

}  // namespace
}  // namespace trainyard
