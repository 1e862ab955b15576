#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace trainyard {

enum class ModelParts : std::uint8_t { kTokenizer, kAll };

// The folder of a hub model in the cache, with those parts in it. A process asks the hub only once
// for each name, so that all its work is on one revision.
std::filesystem::path download_model(const std::string& name, ModelParts parts);

}  // namespace trainyard
