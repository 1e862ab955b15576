#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "data/storage/files.h"
#include "models/parameters/storage.h"

namespace trainyard::models {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// A tensor that is made only when its turn comes.
struct LazyTensor {
  std::string name;
  std::vector<std::int64_t> shape;
  std::function<at::Tensor()> make;
};

// In a floating type. The tensors may be views on any device, and pass through host memory in
// pieces. A value too large for fp16 throws std::invalid_argument.
void write_safetensors(const std::filesystem::path& file, const std::vector<LazyTensor>& tensors,
                       Storage type);

// A damaged or inconsistent file throws std::invalid_argument.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::filesystem::path file);

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] const std::vector<std::int64_t>& shape(const std::string& name) const {
    return entry(name).shape;
  }
  [[nodiscard]] std::uint64_t bytes(const std::string& name) const { return entry(name).bytes; }
  // Refuses all but fp32, bf16 and fp16.
  [[nodiscard]] Storage type(const std::string& name) const;
  void expect(const std::string& name, at::IntArrayRef shape) const;

  // Converts to the destination's type and device, a few rows at a time.
  void read_into(const std::string& name, const at::Tensor& destination) const;
  // As uint8 on the CPU, whatever its type.
  [[nodiscard]] at::Tensor read_bytes(const std::string& name) const;

  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  struct Entry {
    std::string type;
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0;  // from the start of the file
    std::uint64_t bytes = 0;
  };

  void read_header();
  void check_coverage(std::uint64_t data_begin, std::uint64_t file_bytes) const;
  [[nodiscard]] const Entry& entry(const std::string& name) const;
  void fill(const at::Tensor& dense, std::uint64_t offset) const;

  std::filesystem::path path_;
  data::File file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace trainyard::models
