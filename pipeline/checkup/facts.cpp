#include "pipeline/checkup/facts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "data/storage/files.h"
#include "pipeline/distributed/machine.h"
#include "pipeline/hardware/host.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/run/subcommand.h"

namespace trainyard::checkup {
namespace {

namespace fs = std::filesystem;
using distributed::environment_variable;

Place find_place() {
  if (environment_variable("KUBERNETES_SERVICE_HOST")) return Place::kKubernetes;
  const bool in_container = fs::exists("/.dockerenv") || fs::exists("/run/.containerenv") ||
                            environment_variable("APPTAINER_CONTAINER");
  return in_container ? Place::kDocker : Place::kBareMetal;
}

FolderFacts look_at(const fs::path& folder, double needed_bytes = 0) {
  std::error_code failure;
  fs::path existing = folder;
  while (!fs::exists(existing, failure) && existing.has_relative_path())
    existing = existing.parent_path();
  const fs::space_info space = fs::space(existing, failure);
  return {folder, fs::is_directory(existing, failure) && access(existing.c_str(), W_OK | X_OK) == 0,
          failure ? 0 : static_cast<double>(space.available), needed_bytes};
}

// A checkpoint has 12 bytes a parameter, and the next is whole before the oldest goes.
double bytes_of_run(const Config& config) {
  if (config.files().empty() || config.model.pretrained.has_value()) return 0;
  const std::int64_t kept = *config.checkpoint.keep;
  const std::int64_t checkpoints =
      kept + (kept > 0 ? 1 : 0) + (config.checkpoint.best.has_value() ? 1 : 0);
  return static_cast<double>(parameter_count(spec_from_config(config))) *
         static_cast<double>((12 * checkpoints) + 4);
}

Json reduce_in_children(const Config& config, std::vector<std::string> worker, int processes) {
  if (distributed::read_membership().launcher.empty())
    worker.push_back(fmt::format("--set=run.processes={}", std::max(2, processes)));
  if (!config.run.timeout.given()) worker.emplace_back("--set=run.timeout=60s");
  worker.emplace_back("--set=run.restarts=0");
  const SubcommandResult result =
      run_subcommand(worker, {}, data::File::for_appending("/dev/null").descriptor());
  if (result.exit_code != 0) return {{"error", result.failure}};
  return result.document.empty() ? Json() : result.document;  // only rank 0 hears
}

}  // namespace

Facts gather_facts(const Config& config, const std::vector<std::string>& all_reduce_worker) {
  Facts facts{.place = find_place(),
              .cpu = hardware::cpu_name(),
              .threads = hardware::thread_count(config),
              .memory_bytes = hardware::host_memory_bytes(),
              .device = *config.run.device,
              .has_card = hardware::nvidia_gpu_present(),
              .built_cuda = hardware::cuda_version(),
              .driver_cuda = hardware::driver_cuda_version(),
              .driver = hardware::nvml::driver_version(),
              .visible_devices = environment_variable("CUDA_VISIBLE_DEVICES"),
              .processes = distributed::process_count(config, distributed::read_membership()),
              .shared_memory = look_at("/dev/shm"),
              .folders = {look_at(config.run_dir().parent_path(), bytes_of_run(config))}};
  if (config.data.cache_dir.has_value()) facts.folders.push_back(look_at(config.cache_dir()));
  for (const hardware::Gpu& gpu :
       facts.device == "cpu" ? std::vector<hardware::Gpu>() : hardware::visible_gpus()) {
    const hardware::nvml::Card card(gpu.pci_bus_id);
    facts.gpus.push_back({gpu, "", card.free_bytes(), card.processes(),
                          card.uncorrected_memory_errors(), card.takes_one_process_only()});
  }

  const bool lacks_gpu =
      facts.gpus.empty() && facts.device != "cpu" && (facts.has_card || facts.device == "cuda");
  const bool cannot_share = facts.gpus.size() == 1 && facts.gpus[0].takes_one_process_only;
  if (!all_reduce_worker.empty() && !lacks_gpu && !cannot_share)
    facts.all_reduce = reduce_in_children(config, all_reduce_worker, facts.processes);
  // Last, since this process stays on each GPU that it has opened.
  for (GpuFacts& one : facts.gpus) one.problem = hardware::open_gpu(one.gpu.index).problem;
  if (facts.gpus.empty() && facts.device != "cpu")
    facts.cuda_problem = hardware::open_gpu().problem;
  return facts;
}

}  // namespace trainyard::checkup
