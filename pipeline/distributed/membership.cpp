#include "pipeline/distributed/membership.h"

#include <fmt/format.h>

#include <charconv>
#include <climits>
#include <cstdlib>
#include <regex>
#include <stdexcept>

#include "data/storage/content_hash.h"

namespace trainyard::distributed {
namespace {

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  [[nodiscard]] std::string text(const char* name) const { return environment_(name).value_or(""); }
  [[nodiscard]] bool has(const char* name) const { return !text(name).empty(); }

  [[nodiscard]] int number(const char* name, int fallback, int most = INT_MAX,
                           int least = 0) const {
    const std::string typed = text(name);
    if (typed.empty()) return fallback;
    int value = 0;
    const auto [end, failure] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
    if (failure != std::errc() || *end != '\0' || value < least || value > most) {
      throw std::invalid_argument(
          fmt::format("the environment variable {} must be a whole number from {} to {}, but is {}",
                      name, least, most, typed));
    }
    return value;
  }

 private:
  const Environment& environment_;
};

Membership from_torchrun(const Variables& variables) {
  const int size = variables.number("WORLD_SIZE", 1, INT_MAX, 1);
  if (size > 1 && !variables.has("RANK")) {
    throw std::invalid_argument(
        "the environment variable WORLD_SIZE is set, but RANK is not; set both or neither");
  }
  return {.launcher = "RANK and WORLD_SIZE",
          .rank = variables.number("RANK", 0, size - 1),
          .size = size,
          .local_rank = variables.number("LOCAL_RANK", 0),
          .on_one_host = variables.number("LOCAL_WORLD_SIZE", 1) == size,
          .launcher_serves_store = variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True",
          .launcher_is_ours = variables.text("TORCHELASTIC_RUN_ID").starts_with(kOurJobPrefix),
          .job = variables.text("TORCHELASTIC_RUN_ID"),
          .repeated = variables.number("TORCHELASTIC_RESTART_COUNT", 0) > 0};
}

Membership from_open_mpi(const Variables& variables) {
  const int size = variables.number("OMPI_COMM_WORLD_SIZE", 1);
  return {.launcher = "mpirun",
          .rank = variables.number("OMPI_COMM_WORLD_RANK", 0, size - 1),
          .size = size,
          .local_rank = variables.number("OMPI_COMM_WORLD_LOCAL_RANK", 0),
          .on_one_host = variables.number("OMPI_COMM_WORLD_LOCAL_SIZE", 1) == size,
          .job = variables.text("PMIX_NAMESPACE")};
}

// "gpu[03-05,09],cpu1" starts with gpu03.
std::string first_host(const std::string& list) {
  static const std::regex range(R"(\[(\d+)[^\]]*\])");
  const std::string firsts = std::regex_replace(list, range, "$1");
  return firsts.substr(0, firsts.find(','));
}

Membership from_slurm(const Variables& variables) {
  const int size = variables.number("SLURM_STEP_NUM_TASKS", 1);
  return {.launcher = "srun",
          .rank = variables.number("SLURM_PROCID", 0, size - 1),
          .size = size,
          .local_rank = variables.number("SLURM_LOCALID", 0),
          .on_one_host = variables.number("SLURM_STEP_NUM_NODES", 0) == 1,
          .address = first_host(variables.text("SLURM_STEP_NODELIST")),
          .job = variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID")};
}

// Jobs that share a host must not meet. The range lies below the ports that Linux hands out.
int port_of_job(const std::string& job) {
  constexpr int kFirst = 15000;
  constexpr int kCount = 14000;
  return kFirst + (std::stoi(data::hash_text(job).substr(0, 7), nullptr, 16) % kCount);
}

void find_store(Membership& member, const Variables& variables) {
  if (member.on_one_host) member.address = "127.0.0.1";
  if (variables.has("MASTER_ADDR")) member.address = variables.text("MASTER_ADDR");
  member.port = variables.number("MASTER_PORT", port_of_job(member.job), UINT16_MAX, 1);
  if (member.address.empty()) {
    throw std::invalid_argument(fmt::format(
        "this is one of {} processes (by {}), but MASTER_ADDR is not set; set it to the host of "
        "rank 0, as in `mpirun -x MASTER_ADDR=host1`",
        member.size, member.launcher));
  }
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

Membership read_membership(const Environment& environment) {
  const Variables variables(environment);
  Membership member;
  // A lone task of mpirun or srun, a batch script and a shell on a node have no peers to wait for.
  if (variables.has("WORLD_SIZE")) {
    member = from_torchrun(variables);
  } else if (variables.number("OMPI_COMM_WORLD_SIZE", 1) > 1) {
    member = from_open_mpi(variables);
  } else if (variables.number("SLURM_STEP_NUM_TASKS", 1) > 1 && !variables.has("SLURM_PTY_PORT")) {
    member = from_slurm(variables);
  }
  if (member.size > 1) find_store(member, variables);
  // Slurm's job outlasts any launcher that runs inside it.
  if (variables.has("SLURM_JOB_ID")) member.job = variables.text("SLURM_JOB_ID");
  if (variables.number("SLURM_RESTART_COUNT", 0) > 0) member.repeated = true;
  return member;
}

Hosts read_hosts(const Environment& environment) {
  const Variables variables(environment);
  const int count = variables.number("TRAINYARD_HOSTS", 1, INT_MAX, 1);
  if (count > 1 && !(variables.has("TRAINYARD_HOST_INDEX") && variables.has("MASTER_ADDR"))) {
    throw std::invalid_argument(
        "the environment variable TRAINYARD_HOSTS needs TRAINYARD_HOST_INDEX and MASTER_ADDR too");
  }
  return {count, count > 1 ? variables.number("TRAINYARD_HOST_INDEX", 0, count - 1) : 0};
}

}  // namespace trainyard::distributed
