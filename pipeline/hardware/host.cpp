#include "pipeline/hardware/host.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <set>
#include <sstream>
#include <vector>

namespace trainyard::hardware {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::string rest_of_line(const fs::path& file, std::string_view start) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  return "";
}

double number_in(const std::string& text, double otherwise) {
  double number = 0;
  return std::istringstream(text) >> number ? number : otherwise;
}

// Two threads of one core share its vector units, and slow GEMMs down.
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

struct MemoryLimit {
  double bytes;
  double used;  // without the page cache, which gives way
};

// Of our control group and those above it, in both versions of the interface.
std::vector<MemoryLimit> memory_limits(const fs::path& root) {
  std::vector<MemoryLimit> limits;
  const auto add = [&](const fs::path& mount, fs::path group, const char* file, const char* used) {
    for (;; group = group.parent_path()) {
      limits.push_back({number_in(first_line(mount / group / file), INFINITY),
                        number_in(rest_of_line(mount / group / "memory.stat", used), 0)});
      if (!group.has_relative_path()) return;
    }
  };
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const fs::path group = fs::path(line.substr(line.find('/') + 1)).relative_path();
    if (line.starts_with("0::")) add(root / "sys/fs/cgroup", group, "memory.max", "anon ");
    if (line.find(":memory:") != std::string::npos) {
      add(root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss ");
    }
  }
  return limits;
}

template <class Test>
bool any_entry(const fs::path& folder, Test test) {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator(folder, missing),
                             [&](const fs::directory_entry& entry) { return test(entry.path()); });
}

}  // namespace

int default_threads(int on_same_cores, int on_same_host) {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  const std::string_view asked = variable == nullptr ? "" : variable;
  int threads = 0;
  std::from_chars(asked.data(), asked.data() + asked.size(), threads);
  // torchrun sets 1 where the user has set nothing.
  if (threads == 1 && std::getenv("TORCHELASTIC_MAX_RESTARTS") != nullptr) threads = 0;
  if (threads > 0) return threads;
  return std::max(1, std::min(physical_cores() / on_same_cores, container_cores() / on_same_host));
}

std::string allowed_cpus() { return rest_of_line("/proc/self/status", "Cpus_allowed:"); }

std::string cpu_name() {
  const std::string name = rest_of_line("/proc/cpuinfo", "model name\t: ");
  return name.empty() ? "unknown" : name;
}

double host_memory_bytes(const fs::path& root) {
  double bytes = 1024 * number_in(rest_of_line(root / "proc/meminfo", "MemTotal:"), INFINITY);
  for (const MemoryLimit& limit : memory_limits(root)) bytes = std::min(bytes, limit.bytes);
  return bytes;
}

double available_host_bytes(const fs::path& root) {
  double bytes = 1024 * number_in(rest_of_line(root / "proc/meminfo", "MemAvailable:"), INFINITY);
  for (const MemoryLimit& limit : memory_limits(root))
    bytes = std::min(bytes, limit.bytes - limit.used);
  return bytes;
}

double peak_resident_bytes() {
  return 1024 * number_in(rest_of_line("/proc/self/status", "VmHWM:"), 0);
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

void make_resident(std::span<std::byte> memory) {
  void* first_page = memory.data();
  std::size_t bytes = memory.size();
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, first_page, bytes) != nullptr)
    madvise(first_page, bytes / page * page, MADV_HUGEPAGE);  // only a wish
  std::ranges::fill(memory, std::byte{0});
}

void tune_process() {
  // By default each large tensor is mapped afresh, and a CPU step spends its time in page faults.
  constexpr int kLargestFromHeap = 32 << 20;  // glibc's limit
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);

  std::signal(SIGXFSZ, SIG_IGN);  // the write fails instead, and its error names the file

  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace trainyard::hardware
