#include "models/formats/gguf/file.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <system_error>

#include "data/storage/content_hash.h"

namespace trainyard::models::gguf {
namespace {

constexpr std::size_t kAlignment = 32;
constexpr std::int64_t kQ8Block = 32;

// The first entry of the metadata: the source's hash, and then the checksum of all that follows.
constexpr std::string_view kStampKey = "trainyard.export";
constexpr std::size_t kHashDigits = 32;
constexpr std::size_t kStampKeyAt = 32;
constexpr std::size_t kStampAt = kStampKeyAt + kStampKey.size() + 12;
constexpr std::size_t kStampEnd = kStampAt + (2 * kHashDigits);

struct TypeRow {
  const char* name;
  Type type;
  std::uint32_t file_type;  // llama.cpp's number for a model that is mostly of it
};
constexpr std::array<TypeRow, 4> kTypes{{{"fp32", Type::kFloat32, 0},
                                         {"fp16", Type::kFloat16, 1},
                                         {"q8_0", Type::kQ8, 7},
                                         {"bf16", Type::kBFloat16, 32}}};

class Encoder {
 public:
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add(Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void add(const std::string& text) {
    add<std::uint64_t>(text.size());
    bytes += text;
  }
  template <class Item>
  void add(const std::vector<Item>& items) {
    add(code_of(Item()));
    add<std::uint64_t>(items.size());
    for (const Item& item : items) add(item);
  }
  void add_entry(const std::string& key, const Value& value) {
    add(key);
    std::visit([&](const auto& held) { add(code_of(held)), add(held); }, value);
  }

  std::string bytes;

 private:
  static std::uint32_t code_of(std::uint32_t /*value*/) { return 4; }
  static std::uint32_t code_of(std::int32_t /*value*/) { return 5; }
  static std::uint32_t code_of(float /*value*/) { return 6; }
  static std::uint32_t code_of(bool /*value*/) { return 7; }
  static std::uint32_t code_of(const std::string& /*value*/) { return 8; }
  template <class Item>
  static std::uint32_t code_of(const std::vector<Item>& /*value*/) {
    return 9;
  }
};

std::size_t padding_after(std::size_t bytes) {
  return (kAlignment - (bytes % kAlignment)) % kAlignment;
}

// llama.cpp adds the positions' embedding in fp32.
Type type_for(const LazyTensor& tensor, Type wanted) {
  if (tensor.shape.size() == 1 || tensor.name == "position_embd.weight") return Type::kFloat32;
  return wanted == Type::kQ8 && tensor.shape[1] % kQ8Block != 0 ? Type::kFloat16 : wanted;
}

std::uint64_t bytes_of(const LazyTensor& tensor, Type type) {
  const std::int64_t values = c10::multiply_integers(tensor.shape);
  if (type == Type::kQ8) return values / kQ8Block * (kQ8Block + 2);
  return values * (type == Type::kFloat32 ? 4 : 2);
}

// Each block is an fp16 scale and 32 signed bytes. ggml rounds halves away from zero.
at::Tensor in_q8(const at::Tensor& values) {
  const at::Tensor blocks = values.view({-1, kQ8Block});
  const at::Tensor scales = blocks.abs().amax(1, /*keepdim=*/true) / 127;
  const at::Tensor scaled = blocks * scales.reciprocal().masked_fill_(scales == 0, 0);
  const at::Tensor whole = scaled.trunc();
  const at::Tensor rounded = whole + ((scaled - whole) * 2).trunc();
  return at::cat({scales.to(at::kHalf).view(at::kChar), rounded.to(at::kChar)}, 1);
}

at::Tensor encoded(const std::string& name, const at::Tensor& values, Type type) {
  if (type == Type::kFloat32) return values;
  if (type == Type::kQ8) return in_q8(values);
  at::Tensor narrow = values.to(type == Type::kFloat16 ? at::kHalf : at::kBFloat16);
  if (type == Type::kFloat16 && narrow.isinf().any().item<bool>())
    throw std::invalid_argument(name + " holds values too large for fp16; choose bf16 or fp32");
  return narrow;
}

std::string header_for(const Metadata& metadata, const std::vector<LazyTensor>& tensors, Type type,
                       const std::string& source) {
  Encoder header{"GGUF"};
  header.add<std::uint32_t>(3);
  header.add<std::uint64_t>(tensors.size());
  header.add<std::uint64_t>(metadata.size() + 1);
  header.add_entry(std::string(kStampKey), source + std::string(kHashDigits, '0'));
  TORCH_CHECK(header.bytes.size() == kStampEnd, "the source must be one hash");
  for (const auto& [key, value] : metadata) header.add_entry(key, value);
  std::uint64_t offset = 0;
  for (const LazyTensor& tensor : tensors) {
    header.add(tensor.name);
    header.add<std::uint32_t>(tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) header.add(*size);
    header.add(static_cast<std::uint32_t>(type_for(tensor, type)));
    header.add(offset);
    offset += bytes_of(tensor, type_for(tensor, type));
    offset += padding_after(offset);
  }
  return header.bytes;
}

}  // namespace

Type type_named(const std::string& name) {
  return std::ranges::find(kTypes, name, &TypeRow::name)->type;
}

void write_file(const std::filesystem::path& file, Metadata metadata,
                const std::vector<LazyTensor>& tensors, Type type, const std::string& source) {
  constexpr std::int64_t kValuesAtOnce = 1 << 22;
  metadata["general.file_type"] = std::ranges::find(kTypes, type, &TypeRow::type)->file_type;
  metadata["general.quantization_version"] = 2U;
  std::ofstream stream(file, std::ios::binary);
  data::ContentHash checksum;
  const auto write = [&](std::string_view bytes) {
    if (!(stream << bytes).flush())
      throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
    checksum.add(bytes);
  };
  const auto align = [&] { write(std::string(padding_after(stream.tellp()), '\0')); };

  const std::string header = header_for(metadata, tensors, type, source);
  write(header.substr(0, kStampEnd));
  checksum = {};
  write(std::string_view(header).substr(kStampEnd));
  align();
  for (const LazyTensor& tensor : tensors) {
    const at::Tensor values = tensor.make().contiguous();
    for (const at::Tensor& rows : values.split(1 + (kValuesAtOnce / values.size(-1)))) {
      const at::Tensor dense = encoded(tensor.name, rows, type_for(tensor, type));
      write({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
    }
    align();
  }
  stream.seekp(kStampAt + kHashDigits);
  write(checksum.digest());
}

std::optional<std::string> source_of_intact(const std::filesystem::path& file) {
  data::File input = data::File::for_reading(file);
  const std::string start = input.read_block(kStampEnd);
  if (start.size() < kStampEnd || start.find(kStampKey) != kStampKeyAt) return std::nullopt;
  data::ContentHash checksum;
  for (std::string block = input.read_block(); !block.empty(); block = input.read_block())
    checksum.add(block);
  if (!start.ends_with(checksum.digest())) return std::nullopt;
  return start.substr(kStampAt, kHashDigits);
}

}  // namespace trainyard::models::gguf
