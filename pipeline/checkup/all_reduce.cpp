#include "pipeline/checkup/all_reduce.h"

#include <ATen/ATen.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "models/parameters/placement.h"

namespace trainyard::checkup {

Json try_all_reduce(const distributed::Machine& machine) {
  constexpr int kRounds = 3;  // the first one connects
  distributed::Group& group = machine.group();
  const std::int64_t count = machine.gpu() ? 1 << 24 : 1 << 20;
  const at::Tensor pattern =
      at::arange(count, machine.placement("fp32").device).remainder(251).to(at::kFloat);
  bool is_right = true;
  Seconds fastest(INFINITY);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<at::Tensor> sum{pattern * (group.rank() + 1)};
    sum[0][0].item();
    group.barrier();
    const auto start = std::chrono::steady_clock::now();
    group.await([&] {
      group.backend().allreduce(sum)->wait();
      sum[0][0].item();
    });
    fastest = std::min<Seconds>(fastest, std::chrono::steady_clock::now() - start);
    is_right = is_right && sum[0].equal(pattern * (group.size() * (group.size() + 1) / 2));
  }
  return {{"processes", group.size()},
          {"library", machine.gpu() ? "NCCL" : "Gloo"},
          {"correct", group.all(is_right)},
          {"gb_per_s", static_cast<double>(pattern.nbytes()) / 1e9 / fastest.count()}};
}

}  // namespace trainyard::checkup
