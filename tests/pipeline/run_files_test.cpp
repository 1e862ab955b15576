#include "pipeline/checkpoint/folders.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/run/metrics_log.h"
#include "tests/support/temp_folder.h"

namespace trainyard {
namespace {

TEST(Checkpoints, OneThatIsBeingReadOutlivesRotation) {
  TempFolder run;
  run.write("manifest.json", "{}");
  const auto save = [&](const char* name) {
    std::filesystem::create_directories(run.path() / "checkpoints" / name);
    CheckpointRecord().write(run.path() / "checkpoints" / name);
  };
  save("step-000001");
  HeldFolder held = find_model(run.path());
  save("step-000002");
  const CheckpointFolders checkpoints(run.path() / "checkpoints");

  checkpoints.remove_old(1, {});
  EXPECT_TRUE(is_checkpoint(held.path()));
  held.release();
  checkpoints.remove_old(1, {});
  EXPECT_FALSE(is_checkpoint(held.path()));
  EXPECT_EQ(find_model(run.path()).path(), checkpoints.path_of(2));
}

TEST(MetricsLog, DropsLaterStepsHoweverFarBackTheyStart) {
  const auto lines_up_to = [](int last) {
    std::string lines;
    for (int step = 1; step <= last; ++step) lines += "{\"step\":" + std::to_string(step) + "}\n";
    return lines;
  };
  for (const int step : {0, 1, 9000, 30000}) {
    TempFolder run;
    const auto file = run.write("metrics.jsonl", lines_up_to(30000) + "{\"step\":3");
    const MetricsLog log(run.path(), step);
    EXPECT_TRUE(data::read_file(file) == lines_up_to(step)) << step;
  }
}

}  // namespace
}  // namespace trainyard
