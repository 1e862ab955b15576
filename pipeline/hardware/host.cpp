#include "pipeline/hardware/host.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

namespace trainyard::hardware {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// Two threads of one core share its vector units, and slow matrix products down.
int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  }
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings =
        first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

int container_cores() {
  double quota = 0;
  double period = 0;
  const bool limited = static_cast<bool>(std::istringstream(first_line("/sys/fs/cgroup/cpu.max")) >>
                                         quota >> period);
  return limited ? static_cast<int>(std::ceil(quota / period)) : INT_MAX;
}

template <class Test>
bool any_entry(const fs::path& folder, Test test) {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator(folder, missing),
                             [&](const fs::directory_entry& entry) { return test(entry.path()); });
}

}  // namespace

int default_threads() {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  const std::string_view asked = variable == nullptr ? "" : variable;
  int threads = 0;
  std::from_chars(asked.data(), asked.data() + asked.size(), threads);
  return threads > 0 ? threads : std::min(physical_cores(), container_cores());
}

std::string cpu_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

double host_memory_bytes() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

bool nvidia_gpu_present(const fs::path& root) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    if (*visible == '\0' || std::string_view(visible) == "-1") return false;
  }
  const auto is_device_file = [](const fs::path& file) {
    const std::string name = file.filename();
    return name.starts_with("nvidia") && name.size() > 6 && std::isdigit(name[6]) != 0;
  };
  const auto is_card = [](const fs::path& device) {  // NVIDIA's id, and the class of displays
    return first_line(device / "vendor") == "0x10de" &&
           first_line(device / "class").starts_with("0x03");
  };
  return any_entry(root / "dev", is_device_file) ||
         any_entry(root / "sys/bus/pci/devices", is_card);
}

void tune_process() {
  // By default each large tensor is mapped afresh, and a CPU step spends its time in page faults.
  constexpr int kLargestFromHeap = 32 << 20;  // glibc's limit
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);

  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace trainyard::hardware
