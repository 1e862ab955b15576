#include "pipeline/checkup/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "pipeline/distributed/machine.h"
#include "pipeline/run/console.h"
#include "pipeline/version.h"

namespace trainyard::checkup {
namespace {

using enum Health;
using Fixes = std::array<std::string, 3>;

constexpr std::array kPlaceKeys{"bare_metal", "docker", "kubernetes"};
constexpr std::array kPlaceNames{"bare metal", "Docker", "Kubernetes"};

const char* name_of(Health health) {
  return std::array{"ok", "warning", "failed"}.at(static_cast<std::size_t>(health));
}

std::string gib(auto bytes) {
  return fmt::format("{:.{}f} GiB", static_cast<double>(bytes) / hardware::kGiB,
                     bytes < hardware::kGiB ? 2 : 1);
}

bool expects_gpu(const Facts& facts) { return facts.has_card || facts.device == "cuda"; }

Fixes to_get_a_gpu() {
  return {"install NVIDIA's driver, reboot, and check that nvidia-smi lists the card",
          "install the NVIDIA Container Toolkit on the host, and use `docker run --gpus all`; for "
          "a GitLab runner, set gpus = \"all\" under [runners.docker]",
          "install NVIDIA's device plugin or GPU Operator, and put nvidia.com/gpu into the "
          "container's limits"};
}

Finding check_driver(const Facts& facts) {
  const char* name = "driver";
  const Health without_gpu = expects_gpu(facts) ? kFailed : kWarning;
  if (facts.built_cuda.empty()) {
    return {name,
            without_gpu,
            "this Trainyard was built without CUDA, so it trains on the CPU alone",
            {"for a GPU, install the CUDA toolkit and run scripts/build again",
             "for a GPU, build the image from Trainyard's Dockerfile",
             "for a GPU, set deploy.image to one built from Trainyard's Dockerfile"}};
  }
  if (facts.driver_cuda.empty()) {
    return {name, without_gpu,
            facts.has_card ? "there is an NVIDIA card, but not the driver's library"
                           : "there is no NVIDIA driver or card, so only the CPU can train",
            to_get_a_gpu()};
  }
  const std::string versions =
      fmt::format("{} supports CUDA {}; this build uses {}",
                  facts.driver.empty() ? "it" : facts.driver, facts.driver_cuda, facts.built_cuda);
  // Within a major version an older driver does, and NVIDIA's compatibility package beyond it.
  if (!facts.gpus.empty() || std::stoi(facts.driver_cuda) >= std::stoi(facts.built_cuda))
    return {name, kOk, versions};
  return {name,
          kFailed,
          versions,
          {"update the driver, or build with CUDA 12 (docs/install.md)",
           "update the host's driver, or build the image on CUDA 12 (docs/install.md)",
           "update the nodes' driver, or build the image on CUDA 12 (docs/install.md)"}};
}

Finding check_visibility(const Facts& facts) {
  const bool contained = facts.place != Place::kBareMetal;
  const char* name = contained ? "container" : "devices";
  const std::string seen = fmt::format("{} sees {} GPU{}", contained ? "it" : "CUDA",
                                       facts.gpus.size(), facts.gpus.size() == 1 ? "" : "s");
  if (!facts.gpus.empty()) return {name, kOk, seen};
  const Health health = expects_gpu(facts) ? kFailed : kWarning;
  if (facts.visible_devices) {
    return {name,
            health,
            fmt::format("{}, with CUDA_VISIBLE_DEVICES=\"{}\"", seen, *facts.visible_devices),
            {"unset CUDA_VISIBLE_DEVICES, or name GPUs from `nvidia-smi -L`"}};
  }
  return {name, health, facts.driver_cuda.empty() ? seen : seen + ": " + facts.cuda_problem,
          to_get_a_gpu()};
}

Finding check_gpu(const GpuFacts& facts) {
  const hardware::Gpu& gpu = facts.gpu;
  Finding finding{
      fmt::format("gpu {}", gpu.index), kOk,
      fmt::format("{}, sm_{}, {}{}; {}", gpu.name, gpu.capability, gib(gpu.memory_bytes),
                  facts.free_bytes ? ", " + gib(*facts.free_bytes) + " free" : "",
                  fmt::join(hardware::precisions_of(gpu.capability), ", "))};
  const auto add = [&](Health health, const std::string& found, Fixes fixes) {
    finding.found += "; " + found;
    if (health <= finding.health) return;
    finding.health = health;
    finding.fixes = std::move(fixes);
  };
  if (facts.problem.empty()) finding.found += "; our kernels run on it";
  if (!facts.problem.empty()) {
    add(kFailed, facts.problem,
        {"do that, and run scripts/build again",
         "do that, and build the image again with --build-arg CUDAARCHS=...",
         "build the image again, or keep off such nodes with deploy.kubernetes.node_selector"});
  }
  if (facts.memory_errors.value_or(0) > 0) {
    add(kFailed, fmt::format("its memory has had {} uncorrected errors", *facts.memory_errors),
        {"reboot, and replace the card if `nvidia-smi -q -d ECC` shows new ones",
         "reboot the host, and replace the card if they return",
         "cordon the node, and tell its administrator"});
  }
  for (const hardware::nvml::Process& user : facts.other_users) {
    add(kWarning,
        fmt::format("process {} is using {}", user.id, user.bytes ? gib(*user.bytes) : "it"),
        {"choose another GPU with CUDA_VISIBLE_DEVICES, or leave room with run.max_gpu_memory",
         "choose another GPU with --gpus device=N, or leave room with run.max_gpu_memory",
         "the node shares its GPUs; choose another, or leave room with run.max_gpu_memory"});
  }
  return finding;
}

Finding check_all_reduce(const Facts& facts) {
  const char* name = "all-reduce";
  const Json& result = facts.all_reduce;
  if (result.contains("error") || result["correct"] != true) {
    const std::string rest = "; NCCL_DEBUG=INFO with `trainyard bench` shows where it stops";
    return {
        name,
        kFailed,
        result.value("error", "the sum is wrong"),
        {"try NCCL_P2P_DISABLE=1, and if that helps, turn ACS and the IOMMU off in the BIOS" + rest,
         "use --shm-size=2g and --ulimit memlock=-1, and try NCCL_P2P_DISABLE=1" + rest,
         "mount a Memory emptyDir at /dev/shm, and let the pods reach each other on all ports" +
             rest}};
  }
  return {name, kOk,
          fmt::format("{} sums correctly over {} processes{}, at {:.1f} GB/s",
                      result["library"].get<std::string>(), result["processes"].dump(),
                      facts.gpus.size() == 1 && facts.processes == 1 ? " that share the GPU" : "",
                      result["gb_per_s"].get<double>())};
}

Finding check_shared_memory(const Facts& facts) {
  const char* name = "shared memory";
  const FolderFacts& folder = facts.shared_memory;
  const std::string found = folder.is_writable ? gib(folder.free_bytes) + " free in /dev/shm"
                                               : "/dev/shm cannot be written";
  // Only NCCL uses it, between the GPUs of a host.
  if (facts.gpus.size() < 2 || (folder.is_writable && folder.free_bytes >= hardware::kGiB / 2))
    return {name, kOk, found};
  return {
      name,
      kFailed,
      found + ", too little for NCCL",
      {"run `mount -o remount,size=2G /dev/shm`",
       "use `docker run --shm-size=2g`; for a GitLab runner, set shm_size under [runners.docker]",
       "mount an emptyDir with medium: Memory at /dev/shm, as `trainyard deploy` does"}};
}

Finding check_disk(const FolderFacts& folder) {
  constexpr double kScarce = 2 * hardware::kGiB;
  const char* name = "disk";
  if (!folder.is_writable) {
    return {
        name,
        kFailed,
        shown(folder.path) + " cannot be written",
        {"change its owner, or set run.dir", "mount a folder with -v, and use --user \"$(id -u)\"",
         "mount a volume there, and set the pod's fsGroup"}};
  }
  std::string found = fmt::format("{} free for {}", gib(folder.free_bytes), shown(folder.path));
  if (folder.needed_bytes > 0)
    found += fmt::format("; checkpoints and model will take {}", gib(folder.needed_bytes));
  if (folder.free_bytes >= std::max(folder.needed_bytes, kScarce)) return {name, kOk, found};
  return {name,
          folder.free_bytes < folder.needed_bytes ? kFailed : kWarning,
          found,
          {"free some space, lower checkpoint.keep, or set run.dir",
           "mount a larger disk with -v, or lower checkpoint.keep",
           "enlarge the volume (deploy.kubernetes.volume_size), or lower checkpoint.keep"}};
}

}  // namespace

Diagnosis::Diagnosis(const Facts& facts) : place(facts.place) {
  findings.push_back({"host", kOk,
                      fmt::format("Trainyard {} on {}; {}, threads: {}, {}", kVersion,
                                  kPlaceNames.at(static_cast<std::size_t>(place)), facts.cpu,
                                  facts.threads, gib(facts.memory_bytes))});
  if (facts.device != "cpu") {
    findings.push_back(check_driver(facts));
    if (findings.back().health == kOk) findings.push_back(check_visibility(facts));
  }
  std::ranges::transform(facts.gpus, std::back_inserter(findings), check_gpu);
  if (!facts.all_reduce.is_null()) findings.push_back(check_all_reduce(facts));
  findings.push_back(check_shared_memory(facts));
  std::ranges::transform(facts.folders, std::back_inserter(findings), check_disk);
}

Health Diagnosis::worst() const { return std::ranges::max(findings, {}, &Finding::health).health; }

Json Diagnosis::json() const {
  Json document{{"status", name_of(worst())},
                {"place", kPlaceKeys.at(static_cast<std::size_t>(place))}};
  for (const Finding& finding : findings) {
    Json check{
        {"check", finding.check}, {"status", name_of(finding.health)}, {"found", finding.found}};
    for (std::size_t at = 0; at < kPlaceKeys.size() && finding.health != kOk; ++at)
      check["fix"][kPlaceKeys.at(at)] = finding.fixes.at(finding.fixes.at(at).empty() ? 0 : at);
    document["checks"].push_back(check);
  }
  return document;
}

std::string Diagnosis::text() const {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:9}{:15}{}\n", name_of(finding.health), finding.check,
                        without_controls(finding.found));
    for (std::size_t at = 0; at < kPlaceNames.size() && !finding.fixes.at(at).empty(); ++at) {
      text +=
          fmt::format("{:24}{}: {}\n", "", finding.fixes[1].empty() ? "fix" : kPlaceNames.at(at),
                      finding.fixes.at(at));
    }
  }
  return text + (worst() == kFailed ? "\nThis machine is not ready to train.\n"
                                    : "\nThis machine is ready to train.\n");
}

}  // namespace trainyard::checkup
