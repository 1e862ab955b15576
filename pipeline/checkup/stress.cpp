#include "pipeline/checkup/stress.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/storage/files.h"
#include "pipeline/distributed/machine.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"
#include "pipeline/run/subcommand.h"

namespace trainyard::checkup {
namespace {

// Linux ends a process that takes too much, so a CPU's limit is not sought.
constexpr std::int64_t kMostOnCpu = 8;
constexpr std::int64_t kMostOnGpu = 1 << 14;

std::string percent(const Json& share) {
  return share.is_number() ? fmt::format("{:.0f}%", 100 * share.get<double>()) : "";
}

std::string search_as_text(const Json& stand) {
  report::Table table{{"batch", "peak GiB", "tokens/s", "loss"}};
  for (Json row : stand["batches"]) {
    table.rows.push_back({row["batch"], row["fits"] ? row["peak_gib"] : Json("does not fit"),
                          row["tokens_per_s"], row["loss"]});
  }
  std::string text = fmt::format("\n{}\n\n{}", stand["name"].get<std::string>(), table.as_text());
  if (stand["largest_batch"].is_null()) return text;
  return text + fmt::format("\nThe most that fits is train.micro_batch_size = {}.\n",
                            stand["largest_batch"].dump());
}

std::string burn_in_as_text(const Json& burn_in) {
  report::Table table{{"device", "max C", "mean W", "max W", "limit W", "min MHz", "at power limit",
                       "too hot", "power brake"}};
  for (Json device : burn_in["devices"]) {
    Json& throttled = device["throttled"];
    if (throttled.is_null()) continue;
    table.rows.push_back(
        {fmt::format("{} {}", table.rows.size(), device["name"].get<std::string>()),
         device["max_celsius"], device["mean_watts"], device["max_watts"], device["limit_watts"],
         device["min_clock_mhz"], percent(throttled["power_limit"]), percent(throttled["heat"]),
         percent(throttled["power_supply"])});
  }
  return fmt::format("\nBurn-in: {} checked steps at batch {} in {}\n{}", burn_in["steps"].dump(),
                     burn_in["batch"].dump(), clock_time(burn_in["seconds"]),
                     table.rows.empty() ? "" : "\n" + table.as_text());
}

}  // namespace

std::int64_t largest_that_fits(const std::function<bool(std::int64_t)>& fits, std::int64_t most) {
  std::int64_t good = 0;
  std::int64_t bad = most + 1;
  while (good + 1 < bad) {
    const std::int64_t next =
        bad > most ? std::clamp<std::int64_t>(2 * good, 1, most) : (good + bad) / 2;
    (fits(next) ? good : bad) = next;
  }
  return good;
}

Stress::Stress(const Config& config, std::vector<std::string> worker, Seconds burn_in)
    : config_(config), worker_(std::move(worker)), burn_in_(burn_in) {
  const int processes = distributed::process_count(config, {});
  const auto gpus =
      *config.run.device == "cpu" ? std::vector<hardware::Gpu>() : hardware::visible_gpus();
  for (const hardware::Gpu& gpu : gpus) {
    stands_.push_back({fmt::format("GPU {}: {}, {:.1f} GiB", gpu.index, gpu.name,
                                   static_cast<double>(gpu.memory_bytes) / hardware::kGiB),
                       1, hardware::visible_name(gpu)});
  }
  if (gpus.empty()) stands_.push_back({.name = "CPU", .is_cpu = true});
  if (processes > 1) {
    if (*config.train.shard == "weights") stands_.clear();  // such a model is too large for one
    stands_.push_back({.name = fmt::format("{} processes together, each with the batch", processes),
                       .processes = processes,
                       .is_cpu = gpus.empty()});
  }
}

Json Stress::describe_plan() const {
  Json plan{{"burn_in_seconds", burn_in_.count()}};
  for (const Stand& stand : stands_) plan["loads"].push_back(stand.name);
  return plan;
}

Json Stress::load(const Stand& stand, std::int64_t rows, Seconds burn_in) const {
  std::vector<std::string> words = worker_;
  words.insert(
      words.end(),
      {fmt::format("--set=train.batch_size={}", rows * stand.processes),
       fmt::format("--set=train.micro_batch_size={}", rows),
       fmt::format("--set=run.processes={}", stand.processes), "--set=run.restarts=0",
       burn_in.count() > 0 ? fmt::format("--burn-in={:f}s", burn_in.count()) : "--burn-in=0"});
  // The planner would otherwise make room by these.
  if (*config_.train.recompute == "auto") words.emplace_back("--set=train.recompute=none");
  if (*config_.train.shard == "auto") words.emplace_back("--set=train.shard=none");
  if (*config_.train.offload == "auto") words.emplace_back("--set=train.offload=none");
  ChildProcess::Variables variables = without_launcher();
  if (stand.gpu) variables["CUDA_VISIBLE_DEVICES"] = *stand.gpu;
  SubcommandResult result =
      run_subcommand(words, variables, data::File::for_appending("/dev/null").descriptor());
  if (result.exit_code == 2) throw std::invalid_argument(result.failure);
  if (result.exit_code != 0)
    throw std::runtime_error(fmt::format("{}, at batch {}: {}", stand.name, rows, result.failure));
  result.document["batch"] = rows;
  return result.document;
}

Json Stress::search(const Stand& stand) {
  const std::int64_t most = stand.is_cpu ? kMostOnCpu : kMostOnGpu / stand.processes;
  std::map<std::int64_t, Json> tried;
  Json found{{"name", stand.name},
             {"processes", stand.processes},
             {"largest_batch", nullptr},
             {"batches", Json::array()}};
  try {
    const std::int64_t largest = largest_that_fits(
        [&](std::int64_t rows) {
          const bool fits = (tried[rows] = load(stand, rows, {}))["fits"];
          spdlog::info("{}: batch {} {}", stand.name, rows, fits ? "fits" : "does not fit");
          return fits;
        },
        most);
    if (largest == 0)
      failures_.push_back(stand.name +
                          ": not even one sequence fits; choose a smaller model, or free the GPU");
    if (largest > 0 && largest < most) found["largest_batch"] = largest;
  } catch (const std::runtime_error& error) {
    failures_.push_back(std::string(error.what()) + ". `trainyard doctor` may tell why");
  }
  for (const auto& [rows, result] : tried) found["batches"].push_back(result);
  return found;
}

// Below the limit, since the checks need some memory of their own.
Json Stress::burn_in(const Stand& stand, std::int64_t largest) {
  const std::int64_t rows = std::max<std::int64_t>(1, largest * 9 / 10);
  spdlog::info("burn-in at batch {} for {}", rows, clock_time(burn_in_.count()));
  try {
    Json result = load(stand, rows, burn_in_)["burn_in"];
    if (result.is_null())
      throw std::runtime_error("the batch no longer fits; who else uses the GPU?");
    result["batch"] = rows;
    return result;
  } catch (const std::runtime_error& error) {
    failures_.push_back(std::string("the burn-in broke off: ") + error.what());
    return nullptr;
  }
}

Json Stress::run() {
  Json result{{"burn_in", nullptr}, {"warnings", Json::array()}};
  for (const Stand& stand : stands_) result["loads"].push_back(search(stand));
  if (failures_.empty() && burn_in_.count() > 0) {
    const Json& together = result["loads"].back();
    const Json& largest = together["largest_batch"];
    result["burn_in"] =
        burn_in(stands_.back(), largest.is_null() ? together["batches"].back()["batch"] : largest);
  }
  if (!result["burn_in"].is_null()) {
    const BurnInVerdict verdict(result["burn_in"]);
    failures_ = verdict.failures;
    result["warnings"] = verdict.warnings;
  }
  const auto gpus = std::ranges::count_if(
      stands_, [](const Stand& stand) { return !stand.is_cpu && stand.processes == 1; });
  if (!result["burn_in"].is_null() && stands_.back().processes < gpus) {
    result["warnings"].push_back(
        fmt::format("run.processes kept the burn-in to {} of the {} GPUs; pass --set "
                    "run.processes=auto for all",
                    stands_.back().processes, gpus));
  }
  if (stands_.back().is_cpu) {
    result["warnings"].push_back(
        "this ran on the CPU, with no search for the largest batch and no sensors. If you expected "
        "a GPU, see `trainyard doctor`");
  }
  result.update({{"status", failures_.empty() ? "passed" : "failed"}, {"failures", failures_}});
  return result;
}

BurnInVerdict::BurnInVerdict(const Json& burn_in) {
  constexpr const char* kSuspects =
      "check the cooling and the power cables, undo any overclocking, and try each card alone";
  if (burn_in["wrong_steps"] != 0) {
    failures.push_back(fmt::format("{} of {} equal steps gave another result than the first; {}",
                                   burn_in["wrong_steps"].dump(), burn_in["steps"].dump(),
                                   kSuspects));
  }
  for (std::size_t index = 0; index < burn_in["devices"].size(); ++index) {
    Json device = burn_in["devices"][index];
    const std::string name =
        fmt::format("device {} ({})", index, device["name"].get<std::string>());
    if (device["wrong_products"] != 0) {
      failures.push_back(fmt::format("{} got {} matrix multiplications wrong; {}", name,
                                     device["wrong_products"].dump(), kSuspects));
    }
    if (const Json& share = device["throttled"]["heat"]; share > 0) {
      warnings.push_back(fmt::format(
          "{} slowed down from heat for {} of the time; give it more air, or a free slot beside it",
          name, percent(share)));
    }
    if (const Json& share = device["throttled"]["power_supply"]; share > 0) {
      warnings.push_back(fmt::format(
          "the power supply braked {} for {} of the time; it may be too weak for all cards", name,
          percent(share)));
    }
  }
}

std::string stress_as_text(const Json& result) {
  std::string text;
  for (const Json& stand : result["loads"]) text += search_as_text(stand);
  if (!result["burn_in"].is_null()) text += burn_in_as_text(result["burn_in"]);
  for (const std::string warning : result["warnings"])
    text += fmt::format("\nWarning: {}.\n", warning);
  for (const std::string failure : result["failures"])
    text += fmt::format("\nFailure: {}.\n", failure);
  return text + fmt::format("\nThe stress test has {}.\n", result["status"].get<std::string>());
}

}  // namespace trainyard::checkup
