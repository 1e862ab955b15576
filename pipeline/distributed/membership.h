#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace trainyard::distributed {

// This process's place in a job, as its launcher told it. Rank 0 leads.
struct Membership {
  std::string launcher;  // empty for a process that was started by itself
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  bool on_one_host = true;  // as far as the launcher tells

  // Of the store through which the ranks find each other.
  std::string address;
  std::uint16_t port = 0;
  bool launcher_serves_store = false;  // else rank 0 does

  std::string key_prefix;  // in a store that earlier attempts have used
  bool launcher_is_ours = false;

  std::string job;        // the same in each attempt
  bool repeated = false;  // a launcher has restarted the job, or Slurm has requeued it
};

// Of the job names that our own launcher gives.
constexpr std::string_view kOurJobPrefix = "trainyard-launcher-";

using Environment = std::function<std::optional<std::string>(const char* name)>;
std::optional<std::string> environment_variable(const char* name);

// Knows torchrun's variables, which our own launcher sets too, then Open MPI's, then Slurm's.
// Throws std::invalid_argument if they are incomplete.
Membership read_membership(const Environment& environment = environment_variable);

// For a scheduler that starts one process on each host, which then launches that host's ranks.
struct Hosts {
  int count = 1;
  int index = 0;
};
// From TRAINYARD_HOSTS and TRAINYARD_HOST_INDEX.
Hosts read_hosts(const Environment& environment = environment_variable);

}  // namespace trainyard::distributed
