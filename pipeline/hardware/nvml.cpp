#include "pipeline/hardware/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>

// NVML comes with the driver, so it is loaded at run time. Not every toolkit has its header.
namespace trainyard::hardware::nvml {
namespace {

struct ProcessInfo {
  unsigned pid;
  std::int64_t used_bytes;  // -1 if unknown
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct MemoryInfo {
  std::int64_t total;
  std::int64_t free;
  std::int64_t used;
};

template <class... Arguments>
bool call(const char* function, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* address = library == nullptr ? nullptr : dlsym(library, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

bool is_loaded() {
  static const bool loaded = call("nvmlInit_v2");
  return loaded;
}

// For a function whose last argument receives the answer.
template <class Answer, class... Arguments>
std::optional<Answer> ask(const char* function, void* card, Arguments... arguments) {
  Answer answer{};
  if (card == nullptr || !call(function, card, arguments..., &answer)) return std::nullopt;
  return answer;
}

std::optional<double> in_watts(std::optional<unsigned> milliwatts) {
  return milliwatts ? std::optional(*milliwatts / 1e3) : std::nullopt;
}

}  // namespace

std::string driver_version() {
  std::array<char, 80> text{};
  const auto room = static_cast<unsigned>(text.size());
  return is_loaded() && call("nvmlSystemGetDriverVersion", text.data(), room) ? text.data() : "";
}

Card::Card(const std::string& pci_bus_id) {
  if (!is_loaded() || !call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &handle_))
    handle_ = nullptr;
}

std::vector<Process> Card::processes() const {
  unsigned count = 1024;
  std::vector<ProcessInfo> infos(count);
  if (handle_ == nullptr ||
      !call("nvmlDeviceGetComputeRunningProcesses_v3", handle_, &count, infos.data())) {
    return {};
  }
  infos.resize(count);
  std::vector<Process> processes;
  processes.reserve(count);
  for (const ProcessInfo& info : infos) {
    processes.push_back(
        {info.pid, info.used_bytes < 0 ? std::nullopt : std::optional(info.used_bytes)});
  }
  return processes;
}

std::optional<std::int64_t> Card::bytes_of_this_process() const {
  const std::vector<Process> all = processes();
  // In a container the ids are the host's, but a lone process can only be this one.
  const auto own = all.size() == 1
                       ? all.begin()
                       : std::ranges::find(all, static_cast<unsigned>(getpid()), &Process::id);
  return own == all.end() ? std::nullopt : own->bytes;
}

std::optional<std::int64_t> Card::free_bytes() const {
  const auto memory = ask<MemoryInfo>("nvmlDeviceGetMemoryInfo", handle_);
  return memory ? std::optional(memory->free) : std::nullopt;
}

bool Card::takes_one_process_only() const {
  constexpr int kExclusiveProcess = 3;
  return ask<int>("nvmlDeviceGetComputeMode", handle_) == kExclusiveProcess;
}

std::optional<std::int64_t> Card::uncorrected_memory_errors() const {
  constexpr int kUncorrected = 1;
  constexpr int kSinceLoading = 0;
  return ask<std::int64_t>("nvmlDeviceGetTotalEccErrors", handle_, kUncorrected, kSinceLoading);
}

std::optional<double> Card::power_limit_watts() const {
  return in_watts(ask<unsigned>("nvmlDeviceGetEnforcedPowerLimit", handle_));
}

Sensors Card::sensors() const {
  constexpr int kOfTheDie = 0;
  constexpr int kOfTheCores = 1;
  constexpr std::uint64_t kPowerCap = 0x4;
  constexpr std::uint64_t kThermal = 0x60;  // by software or hardware
  constexpr std::uint64_t kPowerBrake = 0x80;
  const std::uint64_t reasons =
      ask<std::uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", handle_).value_or(0);
  return {.watts = in_watts(ask<unsigned>("nvmlDeviceGetPowerUsage", handle_)),
          .celsius = ask<int>("nvmlDeviceGetTemperature", handle_, kOfTheDie),
          .clock_mhz = ask<int>("nvmlDeviceGetClockInfo", handle_, kOfTheCores),
          .by_power_limit = (reasons & kPowerCap) != 0,
          .by_heat = (reasons & kThermal) != 0,
          .by_power_supply = (reasons & kPowerBrake) != 0};
}

}  // namespace trainyard::hardware::nvml
