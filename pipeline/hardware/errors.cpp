#include "pipeline/hardware/errors.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace trainyard::hardware {
namespace {

std::string message_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch == nullptr ? error.what() : from_torch->what_without_backtrace();
}

// The libraries under LibTorch have no type for it.
bool torch_says(const std::exception& error, std::initializer_list<const char*> phrases) {
  const std::string message = message_of(error);
  return dynamic_cast<const c10::Error*>(&error) != nullptr &&
         std::ranges::any_of(phrases, [&](const char* phrase) {
           return message.find(phrase) != std::string::npos;
         });
}

bool lacks_gpu_memory(const std::exception& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         torch_says(error, {"CUDA error: out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED"});
}

bool lacks_host_memory(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         torch_says(error, {"can't allocate memory"});
}

bool fails_with(const std::exception& error, int number) {
  const auto* from_system = dynamic_cast<const std::system_error*>(&error);
  return from_system != nullptr && from_system->code().value() == number;
}

}  // namespace

std::string explain(const std::exception& error) {
  if (lacks_gpu_memory(error)) {
    return "out of GPU memory; see in nvidia-smi who else uses the GPU, raise run.max_gpu_memory "
           "if it is set, or choose a smaller model or context";
  }
  if (lacks_host_memory(error)) return "out of memory; choose a smaller model or context";
  if (fails_with(error, EFBIG))
    return message_of(error) + "; raise the limit of `ulimit -f`, and run the same command again";
  if (!fails_with(error, ENOSPC) && !fails_with(error, EDQUOT)) return message_of(error);
  return message_of(error) +
         "; what was saved before is intact, so free some space and run the same command again";
}

bool within_memory(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    if (lacks_gpu_memory(error) || lacks_host_memory(error)) return false;
    throw;
  }
}

}  // namespace trainyard::hardware
