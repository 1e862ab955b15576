#include "pipeline/distributed/membership.h"

#include <map>

#include "tests/support/temp_folder.h"

namespace trainyard::distributed {
namespace {

using Variables = std::map<std::string, std::string>;

Membership member_with(const Variables& variables) {
  return read_membership([&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

TEST(Membership, SlurmTasksMeetOnTheFirstHostAtAPortOfTheirStep) {
  Variables task{{"SLURM_JOB_ID", "77"},
                 {"SLURM_STEP_ID", "0"},
                 {"SLURM_STEP_NUM_TASKS", "8"},
                 {"SLURM_STEP_NUM_NODES", "2"},
                 {"SLURM_PROCID", "5"},
                 {"SLURM_LOCALID", "1"},
                 {"SLURM_STEP_NODELIST", "rack[2-3]-gpu[07,09],other"}};
  const Membership member = member_with(task);
  EXPECT_EQ(std::tuple(member.rank, member.size, member.local_rank), std::tuple(5, 8, 1));
  EXPECT_EQ(member.address, "rack2-gpu07");
  task["SLURM_STEP_ID"] = "1";
  EXPECT_NE(member_with(task).port, member.port);
}

TEST(Membership, ABatchScriptIsOneProcessAndTorchrunInsideSrunWins) {
  EXPECT_EQ(
      member_with({{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}).launcher,
      "");
  EXPECT_EQ(
      member_with(
          {{"SLURM_STEP_NUM_TASKS", "2"}, {"RANK", "3"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "a"}})
          .size,
      4);
}

TEST(Membership, IncompleteVariablesAreRefused) {
  EXPECT_THAT([] { member_with({{"RANK", "2"}, {"WORLD_SIZE", "2"}}); }, Refuses("RANK", "0 to 1"));
  EXPECT_THAT(
      [] { member_with({{"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}); },
      Refuses("MASTER_ADDR is not set"));
}

}  // namespace
}  // namespace trainyard::distributed
