#include "pipeline/hardware/host.h"

#include <algorithm>

#include "tests/support/temp_folder.h"

namespace trainyard::hardware {
namespace {

bool present_with(const TempFolder& root, const char* visible) {
  constexpr const char* kVariable = "CUDA_VISIBLE_DEVICES";
  const char* value = std::getenv(kVariable);
  const std::optional<std::string> before =
      value == nullptr ? std::nullopt : std::optional<std::string>(value);
  visible == nullptr ? unsetenv(kVariable) : setenv(kVariable, visible, 1);
  const bool present = nvidia_gpu_present(root.path());
  before ? setenv(kVariable, before->c_str(), 1) : unsetenv(kVariable);
  return present;
}

TEST(Host, SeesACardWithoutADriverUnlessItIsHidden) {
  TempFolder root;
  root.write("dev/nvidiactl", "");
  root.write("sys/bus/pci/devices/audio/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/audio/class", "0x040300\n");
  EXPECT_FALSE(present_with(root, nullptr));
  root.write("sys/bus/pci/devices/card/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/card/class", "0x030200\n");
  EXPECT_TRUE(present_with(root, nullptr));
  EXPECT_TRUE(present_with(root, "GPU-1234"));
  EXPECT_FALSE(present_with(root, ""));
}

TEST(Host, KeepsToTheTightestControlGroupAboveIt) {
  TempFolder root;
  root.write("proc/meminfo", "MemTotal:  100 kB\nMemAvailable:  90 kB\n");
  root.write("proc/self/cgroup", "0::/slurm/job/step\n");
  EXPECT_EQ(host_memory_bytes(root.path()), 102400);
  root.write("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/slurm/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/slurm/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(host_memory_bytes(root.path()), 5000);
  EXPECT_EQ(available_host_bytes(root.path()), 4000);
  root.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/a\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(host_memory_bytes(root.path()), 7000);
}

TEST(Host, MakesResidentOnlyTheMemoryThatItIsGiven) {
  for (const std::size_t bytes : {0, 100, 5 << 20}) {
    std::vector<std::byte> memory(bytes + 2, std::byte{1});
    make_resident(std::span(memory).subspan(1, bytes));
    EXPECT_EQ(std::ranges::count(memory, std::byte{0}), bytes);
    EXPECT_EQ(memory.front(), std::byte{1});
    EXPECT_EQ(memory.back(), std::byte{1});
  }
}

}  // namespace
}  // namespace trainyard::hardware
