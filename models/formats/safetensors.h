#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace trainyard::models {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// As fp32. The tensors may be views on any device; one at a time passes through host memory.
void write_safetensors(const std::filesystem::path& file, const NamedTensors& tensors);

// A damaged or inconsistent file throws std::invalid_argument.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::filesystem::path file);

  [[nodiscard]] std::vector<std::string> names() const;
  void expect(const std::string& name, at::IntArrayRef shape) const;
  // On the CPU and in its stored type, once expect() has passed.
  at::Tensor read(const std::string& name);
  // Converts from fp32, bf16 or fp16 to the destination's type and device.
  void read_into(const std::string& name, const at::Tensor& destination);

 private:
  struct Entry {
    std::string type;
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0;  // from the start of the file
    std::uint64_t bytes = 0;
  };

  void read_header();
  void check_coverage(std::uint64_t data_begin, std::uint64_t file_bytes) const;
  [[noreturn]] void refuse(const std::string& problem) const;

  std::filesystem::path file_;
  std::ifstream stream_;
  std::map<std::string, Entry> entries_;
};

}  // namespace trainyard::models
