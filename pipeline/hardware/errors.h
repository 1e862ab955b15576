#pragma once

#include <exception>
#include <functional>
#include <string>

namespace trainyard::hardware {

// One line for the user: without LibTorch's stack trace, and with the fix for a lack of room.
std::string explain(const std::exception& error);

// False if the work ran out of memory, on the GPU or the host. Other errors pass.
[[nodiscard]] bool within_memory(const std::function<void()>& work);

}  // namespace trainyard::hardware
