#include "models/formats/safetensors.h"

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
constexpr std::int64_t kMostHeaderValues = 2'000'000;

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
  // Parsed, each of these marks costs a hundred times its byte.
  const auto is_mark = [](char byte) { return byte == ',' || byte == '[' || byte == '{'; };
  if (std::ranges::count_if(text, is_mark) > kMostHeaderValues) refuse("its header is damaged");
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
  check_coverage(data_begin, file_bytes);
}

// Tensors that shared their bytes would let a small file ask for any amount of memory.
void SafetensorsReader::check_coverage(std::uint64_t data_begin, std::uint64_t file_bytes) const {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> in_order;
  in_order.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) in_order.emplace_back(entry.begin, entry.bytes, name);
  std::ranges::sort(in_order);
  std::uint64_t covered = data_begin;
  for (const auto& [begin, bytes, name] : in_order) {
    if (begin != covered)
      refuse(fmt::format("{} does not start where the tensor before it ends", name));
    covered += bytes;
  }
  if (covered != file_bytes) refuse("has bytes after its last tensor");
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

void SafetensorsReader::expect(const std::string& name, at::IntArrayRef shape) const {
  if (!entries_.contains(name)) refuse("has no tensor " + name);
  const Entry& entry = entries_.at(name);
  if (entry.shape != shape) {
    refuse(fmt::format("{} has shape [{}], but config.json implies [{}]", name,
                       fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  const std::optional<at::ScalarType> type = float_type(entry.type);
  if (!type) refuse(fmt::format("{} is {}, not F32, BF16 or F16", name, entry.type));
  double bytes = static_cast<double>(at::elementSize(*type));  // a hostile shape overflows integers
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  if (static_cast<double>(entry.bytes) != bytes) {
    refuse("the bytes of " + name + " do not fit its shape");
  }
}

void SafetensorsReader::read_into(const std::string& name, const at::Tensor& destination) {
  expect(name, destination.sizes());
  destination.copy_(read(name));
}

at::Tensor SafetensorsReader::read(const std::string& name) {
  const Entry& entry = entries_.at(name);
  at::Tensor stored = at::empty(entry.shape, at::TensorOptions().dtype(float_type(entry.type)));
  stream_.seekg(static_cast<std::streamoff>(entry.begin));
  if (!stream_.read(static_cast<char*>(stored.data_ptr()),
                    static_cast<std::streamsize>(entry.bytes))) {
    refuse("cannot be read at " + name);
  }
  return stored;
}

void SafetensorsReader::refuse(const std::string& problem) const {
  throw std::invalid_argument(file_.string() + ": " + problem);
}

}  // namespace trainyard::models
