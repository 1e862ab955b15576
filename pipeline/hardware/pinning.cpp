#include "pipeline/hardware/pinning.h"

#include <future>
#include <thread>

#include "pipeline/hardware/gpu.h"
#include "pipeline/hardware/host.h"

namespace trainyard::hardware {
namespace {

// Pinning holds a lock that the training thread needs, and is quick only for resident pages.
std::shared_ptr<void> clear_and_pin_one(const at::Tensor& tensor, at::Device device) {
  constexpr std::size_t kBytesPerThread = std::size_t{8} << 30U;
  const std::span bytes(static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes());
  {
    std::vector<std::jthread> threads;
    for (std::size_t first = 0; first < bytes.size(); first += kBytesPerThread)
      threads.emplace_back(make_resident,
                           bytes.subspan(first, std::min(kBytesPerThread, bytes.size() - first)));
  }
  return device.is_cuda() ? pin_host_memory(bytes.data(), bytes.size(), device.index()) : nullptr;
}

}  // namespace

std::vector<std::shared_ptr<void>> clear_and_pin(std::span<const at::Tensor> tensors,
                                                 at::Device device) {
  std::vector<std::future<std::shared_ptr<void>>> started;
  for (const at::Tensor& tensor : tensors)
    started.push_back(std::async(std::launch::async, clear_and_pin_one, tensor, device));
  std::vector<std::shared_ptr<void>> pins;
  pins.reserve(started.size());
  for (auto& pin : started) pins.push_back(pin.get());
  return pins;
}

}  // namespace trainyard::hardware
