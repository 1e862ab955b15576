#include <algorithm>
#include <cmath>
#include <random>

#include "pipeline/sweep/halving.h"
#include "pipeline/sweep/matrix.h"
#include "pipeline/sweep/slots.h"
#include "tests/support/configs.h"
#include "tests/support/temp_folder.h"

namespace trainyard::sweep {
namespace {

using testing::ElementsAre;

// Each trial as its values, in the order of their keys.
std::vector<std::string> expand(const std::string& toml) {
  TempFolder folder;
  std::vector<std::string> trials;
  for (const Source& source :
       expand_matrix(Config(read_config_file(folder.write("a.toml", toml))))) {
    Json values = Json::array();
    for (const Assignment& assignment : source.assignments) values.push_back(assignment.value);
    trials.push_back(values.dump());
  }
  return trials;
}

TEST(Matrix, RangesHitTheValuesThatAUserWouldWrite) {
  EXPECT_EQ(
      expand("[sweep.matrix]\noptimizer.lr = {from = 1e-5, to = 1e-2, count = 4, scale = 'log'}"),
      expand("[sweep.matrix]\n'optimizer.lr' = [1e-5, 1e-4, 1e-3, 1e-2]"));
  EXPECT_THAT(expand("[sweep.matrix]\noptimizer.weight_decay = {from = 0, to = 0.3, count = 4}"),
              ElementsAre("[0.0]", "[0.1]", "[0.2]", "[0.3]"));
  EXPECT_THAT(
      expand("[sweep.matrix]\ntrain.batch_size = {from = 8, to = 32, count = 3, scale = 'log'}"),
      ElementsAre("[8]", "[16]", "[32]"));
}

TEST(Matrix, AnyMatrixGivesEachPointThatIsNotExcludedOnceForEachSeed) {
  const std::array keys{"train.batch_size", "train.log_every", "train.steps"};
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::array<std::size_t, 4> sizes{};  // of the three axes and the seeds
    for (std::size_t& size : sizes) size = 1 + (random() % 4);
    ++sizes[0];
    const std::size_t excluded = 1 + (random() % sizes[0]);
    const bool together = sizes[1] == sizes[2];
    const auto up_to = [](std::size_t last) {
      Json values = Json::array();
      while (values.size() < last) values.push_back(values.size() + 1);
      return values.dump();
    };
    std::string toml = "[sweep]\nseeds = " + up_to(sizes[3]) +
                       "\nexclude = [{train.batch_size = " + std::to_string(excluded) + "}]\n";
    if (together) toml += "together = [['train.log_every', 'train.steps']]\n";
    for (std::size_t axis = 0; axis < keys.size(); ++axis)
      toml += std::string("matrix.") + keys.at(axis) + " = " + up_to(sizes.at(axis)) + "\n";

    std::vector<std::string> expected;
    for (std::size_t index = 0; index < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++index) {
      Json point;
      for (std::size_t rest = index; const std::size_t size : sizes)
        point.push_back(1 + (std::exchange(rest, rest / size) % size));
      if (point[0] != excluded && (!together || point[1] == point[2]))
        expected.push_back(point.dump());
    }
    ASSERT_THAT(expand(toml), testing::UnorderedElementsAreArray(expected)) << toml;
  }
}

TEST(Matrix, TogetherExcludeIncludeAndSeeds) {
  EXPECT_THAT(expand(R"([sweep]
      together = [["model.layers", "model.width"]]
      exclude = [{ model.layers = 2, optimizer.lr = 1 }]
      include = [{ "model.layers" = 9 }]
      seeds = [5, 6]
      matrix = { model.layers = [1, 2], model.width = [16, 32], optimizer.lr = [1, 2] })"),
              ElementsAre("[1,16,1.0,5]", "[1,16,1.0,6]", "[1,16,2.0,5]", "[1,16,2.0,6]",
                          "[2,32,2.0,5]", "[2,32,2.0,6]", "[9,5]", "[9,6]"));
}

TEST(Matrix, ASampleRepeatsGrowsAndFollowsItsSeed) {
  const std::string space = R"(
      [sweep.matrix]
      optimizer.lr = { from = 1e-5, to = 1e-1, scale = "log" }
      train.steps = { from = 1, to = 1e6, count = 10000 }
      run.seed = { from = 1, to = 1e6, count = 10000 })";
  const std::vector<std::string> five = expand("sweep.samples = 5" + space);
  std::vector<std::string> many = expand("sweep.samples = 400" + space);
  const auto is_low = [](const std::string& trial) { return Json::parse(trial)[0] < 1e-3; };
  EXPECT_NEAR(std::ranges::count_if(many, is_low), 200, 40);
  many.resize(5);
  EXPECT_EQ(many, five);
  EXPECT_NE(expand("sweep.samples = 5\nsweep.sample_seed = 2" + space), five);
}

TEST(Matrix, RefusesWithThePlaceAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"matrix.optimizer.rl = [1]", "did you mean optimizer.lr"},
      {"matrix.optimizer.lr = 1", "needs a list"},
      {"matrix.optimizer.lr = []", "needs a list"},
      {"matrix.optimizer.lr = [1, 'x']", "must be a number"},
      {"matrix.optimizer.lr = {from = 0, to = 1, count = 2, scale = 'log'}", "above 0"},
      {"matrix.optimizer.lr = {from = 0, to = 1, steps = 2}", "a range is"},
      {"matrix.optimizer.lr = {from = 0, to = 1}", "needs a count"},
      {"matrix.run.dir = ['a']", "cannot vary"},
      {"matrix = {run.seed = [1]}\nseeds = [1]", "and so does sweep.matrix"},
      {"matrix = {run.seed = [1]}\nexclude = [{run.seed = 1}]", "removes all"},
      {"matrix = {run.seed = [1]}\nexclude = [{train.steps = 1}]", "no key of sweep.matrix"},
      {"matrix = {run.seed = [1], train.steps = [1, 2]}\ntogether = [['run.seed', 'train.steps']]",
       "equally many"},
      {"matrix = {run.seed = {from = 1, to = 1e4, count = 1e4}, train.steps = [1, 2]}",
       "20000 trials"}};
  for (const auto& [lines, message] : cases) {
    EXPECT_THAT([&] { expand("[sweep]\n" + lines); }, Refuses("a.toml:", message)) << lines;
  }
}

TEST(Halving, PassesTheSameCandidatesInAnyOrderAndSomeBeforeTheRungIsFull) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<RungScores> scores(27, RungScores(2));
    std::vector<std::size_t> passed(27, 0);
    bool passed_early = false;
    for (std::size_t arrivals = 1;; ++arrivals) {
      std::vector<std::size_t> due;
      for (std::size_t index = 0; index < 27; ++index) {
        if (passed[index] < 2 && !scores[index][passed[index]]) due.push_back(index);
      }
      if (due.empty()) break;
      const std::size_t index = due[random() % due.size()];
      // The second rung reverses the first one's order.
      scores[index][passed[index]] = static_cast<double>(index) * (passed[index] == 0 ? 1 : -1);
      passed = rungs_passed(scores, 3);
      passed_early = passed_early || (arrivals < 27 && std::ranges::count(passed, 0) < 27);
    }
    std::vector<std::size_t> expected{1, 1, 1, 1, 1, 1, 2, 2, 2};
    expected.resize(27);
    EXPECT_EQ(passed, expected);
    EXPECT_TRUE(passed_early);
  }
}

TEST(Halving, NeverPassesWhatHasNoScore) {
  const RungScores lost{INFINITY, INFINITY};
  EXPECT_THAT(rungs_passed({lost, lost, lost, {1.0, 1.0}}, 2), ElementsAre(0, 0, 0, 2));
}

std::vector<std::string> slots(int gpus, Demand demand, const std::string& parallel) {
  Resources resources{
      .smallest = {.memory_bytes = std::int64_t{80} << 30}, .cores = 16, .host_bytes = 8e9};
  for (int index = 0; index < gpus; ++index)
    resources.gpus.push_back("GPU-" + std::to_string(index));
  const Config config({overrides({"sweep.parallel=" + parallel})});
  std::vector<std::string> described;
  for (const Slot& slot : divide(resources, demand, config.sweep.parallel, 100)) {
    described.push_back(slot.gpus.value_or("cpu") + " /" + std::to_string(slot.trials_per_gpu) +
                        " x" + std::to_string(slot.threads));
  }
  return described;
}

TEST(Slots, AreGpusSharesOfOneOrSharesOfTheCores) {
  EXPECT_THAT(slots(2, {1, 2e10}, "auto"), ElementsAre("GPU-0 /1 x8", "GPU-1 /1 x8"));
  EXPECT_THAT(slots(5, {2, 2e10}, "auto"), ElementsAre("GPU-0,GPU-1 /1 x8", "GPU-2,GPU-3 /1 x8"));
  EXPECT_THAT(slots(2, {1, 2e10}, "3"), ElementsAre("GPU-0 /2 x5", "GPU-1 /1 x5", "GPU-0 /2 x5"));
  EXPECT_EQ(slots(1, {1, 2e9}, "auto"), std::vector<std::string>(6, "GPU-0 /6 x2"));
  EXPECT_EQ(slots(0, {1, 2e9}, "auto"), std::vector<std::string>(4, "cpu /1 x4"));
}

}  // namespace
}  // namespace trainyard::sweep
