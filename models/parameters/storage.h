#pragma once

#include <cstdint>

namespace trainyard::models {

// How a tensor is kept, in a file or as a frozen weight. In memory, a type that is no smaller than
// the working type becomes that.
enum class Storage : std::uint8_t {
  kFloat32,
  kBFloat16,
  kFloat16,
  kNf4,
  kSingleNf4,  // without double quantization
};

constexpr bool is_quantized(Storage storage) { return storage >= Storage::kNf4; }

}  // namespace trainyard::models
