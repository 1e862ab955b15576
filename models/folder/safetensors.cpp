#include "models/folder/safetensors.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <bit>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <system_error>

namespace trainyard::models {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

std::optional<at::ScalarType> float_type(const std::string& name) {
  if (name == "F32") return at::kFloat;
  if (name == "BF16") return at::kBFloat16;
  if (name == "F16") return at::kHalf;
  return std::nullopt;
}

std::string header_for(const NamedTensors& tensors) {
  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  std::uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::uint64_t end = offset + (tensor.numel() * sizeof(float));
    header[name] = {
        {"dtype", "F32"}, {"shape", tensor.sizes().vec()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // aligned data can be mapped
  return text;
}

}  // namespace

void write_safetensors(const std::filesystem::path& file, const NamedTensors& tensors) {
  std::ofstream stream(file, std::ios::binary);
  const auto write = [&](const void* bytes, std::size_t count) {
    if (!stream.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count))
             .flush()) {
      throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
    }
  };
  const std::string header = header_for(tensors);
  const std::uint64_t header_bytes = header.size();
  write(&header_bytes, sizeof(header_bytes));
  write(header.data(), header.size());
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor dense = tensor.to(at::kFloat).contiguous().cpu();
    write(dense.const_data_ptr(), dense.nbytes());
  }
}

SafetensorsReader::SafetensorsReader(std::filesystem::path file)
    : file_(std::move(file)), stream_(file_, std::ios::binary) {
  if (!stream_ || !std::filesystem::is_regular_file(file_)) refuse("cannot be read");
  try {
    read_header();
  } catch (const nlohmann::json::exception&) {
    refuse("its header is damaged");
  }
}

void SafetensorsReader::read_header() {
  const std::uint64_t file_bytes = std::filesystem::file_size(file_);
  std::uint64_t header_bytes = 0;
  stream_.read(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes));
  const std::uint64_t data_begin = sizeof(header_bytes) + header_bytes;
  if (!stream_ || header_bytes > kMaxHeaderBytes || data_begin > file_bytes) {
    refuse("is cut short, or is no safetensors file");
  }
  std::string text(header_bytes, '\0');
  stream_.read(text.data(), static_cast<std::streamsize>(text.size()));
  const nlohmann::json header = nlohmann::json::parse(text);
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") continue;
    const auto [begin, end] =
        fields.at("data_offsets").get<std::pair<std::uint64_t, std::uint64_t>>();
    if (begin > end || end > file_bytes - data_begin)
      refuse("is cut short before the end of " + name);
    entries_[name] = {fields.at("dtype").get<std::string>(),
                      fields.at("shape").get<std::vector<std::int64_t>>(), data_begin + begin,
                      end - begin};
  }
}

void SafetensorsReader::expect(const std::string& name, at::IntArrayRef shape) const {
  if (!contains(name)) refuse("has no tensor " + name);
  const Entry& entry = entries_.at(name);
  if (entry.shape != shape) {
    refuse(fmt::format("{} has shape [{}], but config.json implies [{}]", name,
                       fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  const std::optional<at::ScalarType> type = float_type(entry.type);
  if (!type) refuse(fmt::format("{} is {}, not F32, BF16 or F16", name, entry.type));
  if (entry.bytes != c10::multiply_integers(shape) * at::elementSize(*type)) {
    refuse("the bytes of " + name + " do not fit its shape");
  }
}

void SafetensorsReader::read_into(const std::string& name, const at::Tensor& destination) {
  expect(name, destination.sizes());
  const Entry& entry = entries_.at(name);
  const at::Tensor stored =
      at::empty(entry.shape, at::TensorOptions().dtype(float_type(entry.type)));
  stream_.seekg(static_cast<std::streamoff>(entry.begin));
  if (!stream_.read(static_cast<char*>(stored.data_ptr()),
                    static_cast<std::streamsize>(entry.bytes))) {
    refuse("cannot be read at " + name);
  }
  destination.copy_(stored);
}

void SafetensorsReader::refuse(const std::string& problem) const {
  throw std::invalid_argument(file_.string() + ": " + problem);
}

}  // namespace trainyard::models
