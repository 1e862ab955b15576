#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "models/formats/safetensors.h"

// The container of llama.cpp, in version 3.
namespace trainyard::models::gguf {

// With ggml's numbers.
enum class Type : std::uint8_t { kFloat32 = 0, kFloat16 = 1, kQ8 = 8, kBFloat16 = 30 };

// From "fp32", "fp16", "bf16" or "q8_0".
Type type_named(const std::string& name);

using Value = std::variant<std::uint32_t, float, bool, std::string, std::vector<std::string>,
                           std::vector<float>, std::vector<std::int32_t>>;
using Metadata = std::map<std::string, Value>;

// The tensors are made in fp32, one at a time. Vectors stay so, and matrices get `type`. `source`
// is a hash of all that the file is made from.
void write_file(const std::filesystem::path& file, Metadata metadata,
                const std::vector<LazyTensor>& tensors, Type type, const std::string& source);

// Empty for any file but one that write_file has written and nothing has changed.
std::optional<std::string> source_of_intact(const std::filesystem::path& file);

}  // namespace trainyard::models::gguf
