#include "models/formats/safetensors.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/storage/checksums.h"
#include "models/parameters/parameter.h"

namespace trainyard::models {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::int64_t kValuesAtOnce = 1 << 23;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::int64_t kMostHeaderValues = 2'000'000;

constexpr std::array kTypeNames{"F32", "BF16", "F16"};  // in the order of Storage

std::string header_for(const std::vector<LazyTensor>& tensors, Storage type) {
  nlohmann::json header = {{"__metadata__", {{"format", "pt"}, {"writer", data::kWriterMark}}}};
  std::uint64_t offset = 0;
  for (const auto& [name, shape, make] : tensors) {
    const std::uint64_t end =
        offset + (c10::multiply_integers(shape) * at::elementSize(type_of(type)));
    header[name] = {{"dtype", kTypeNames.at(static_cast<std::size_t>(type))},
                    {"shape", shape},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // aligned data can be mapped
  return text;
}

// Opening a pipe would wait for ever.
data::File open_regular(const std::filesystem::path& path) {
  if (std::filesystem::is_regular_file(path)) return data::File::for_reading(path);
  throw std::invalid_argument(path.string() + ": cannot be read");
}

}  // namespace

void write_safetensors(const std::filesystem::path& file, const std::vector<LazyTensor>& tensors,
                       Storage type) {
  std::filesystem::remove(file);
  data::File output = data::File::for_appending(file);
  const std::string header = header_for(tensors, type);
  const auto header_bytes = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  output.append(std::string(header_bytes.begin(), header_bytes.end()) + header);
  std::int64_t unsynced = 0;
  for (const auto& [name, shape, make] : tensors) {
    for (const at::Tensor& piece : make().reshape(-1).split(kValuesAtOnce)) {
      at::Tensor dense = piece.to(type_of(type)).contiguous();
      if (type == Storage::kFloat16 && dense.isinf().any().item<bool>())
        throw std::invalid_argument(name + " holds values too large for fp16; choose bf16 or fp32");
      if (dense.is_cuda())
        dense = at::empty(dense.sizes(), at::dtype(dense.dtype()).pinned_memory(true)).copy_(dense);
      output.append({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
      unsynced += dense.numel();
      if (unsynced < kValuesAtOnce) continue;
      output.start_sync();
      unsynced = 0;
    }
  }
}

SafetensorsReader::SafetensorsReader(std::filesystem::path file)
    : path_(std::move(file)), file_(open_regular(path_)) {
  try {
    read_header();
  } catch (const nlohmann::json::exception&) {
    refuse("its header is damaged");
  }
}

void SafetensorsReader::read_header() {
  const std::uint64_t file_bytes = std::filesystem::file_size(path_);
  std::uint64_t header_bytes = 0;
  if (file_bytes >= sizeof(header_bytes))
    file_.read_at(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  const std::uint64_t data_begin = sizeof(header_bytes) + header_bytes;
  if (header_bytes > kMaxHeaderBytes || data_begin > file_bytes) {
    data::refuse_lfs_pointer(path_, file_.read_block());
    refuse("is cut short, or is no safetensors file");
  }
  std::string text(header_bytes, '\0');
  file_.read_at(sizeof(header_bytes), std::as_writable_bytes(std::span(text)));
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

const SafetensorsReader::Entry& SafetensorsReader::entry(const std::string& name) const {
  if (!has(name)) refuse("has no tensor " + name);
  return entries_.at(name);
}

Storage SafetensorsReader::type(const std::string& name) const {
  const std::string& stored = entry(name).type;
  const auto* found = std::ranges::find(kTypeNames, stored);
  if (found == kTypeNames.end())
    refuse(fmt::format("{} is {}, not F32, BF16 or F16", name, stored));
  return static_cast<Storage>(found - kTypeNames.begin());
}

void SafetensorsReader::expect(const std::string& name, at::IntArrayRef shape) const {
  const Entry& stored = entry(name);
  if (stored.shape != shape) {
    refuse(fmt::format("{} has shape [{}], but config.json implies [{}]", name,
                       fmt::join(stored.shape, ", "), fmt::join(shape, ", ")));
  }
  // A hostile shape overflows integers.
  auto bytes = static_cast<double>(at::elementSize(type_of(type(name))));
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  if (static_cast<double>(stored.bytes) != bytes)
    refuse("the bytes of " + name + " do not fit its shape");
}

// One core copies from the page cache at a fraction of the speed of a GPU's link.
void SafetensorsReader::fill(const at::Tensor& dense, std::uint64_t offset) const {
  constexpr std::int64_t kWorthAThread = 1 << 20;
  const std::span bytes(static_cast<std::byte*>(dense.data_ptr()), dense.nbytes());
  at::parallel_for(0, std::ssize(bytes), kWorthAThread, [&](std::int64_t first, std::int64_t end) {
    file_.read_at(offset + first, bytes.subspan(first, end - first));
  });
}

void SafetensorsReader::read_into(const std::string& name, const at::Tensor& destination) const {
  expect(name, destination.sizes());
  const at::TensorOptions stored = at::dtype(type_of(type(name)));
  const at::Tensor all = at::atleast_1d(destination);
  std::uint64_t offset = entry(name).begin;
  for (const at::Tensor& rows : all.split(1 + (kValuesAtOnce * all.size(0) / all.numel()))) {
    const bool fits = rows.is_cpu() && rows.is_contiguous() && rows.dtype() == stored.dtype();
    const at::Tensor buffer =
        fits ? rows : at::empty(rows.sizes(), stored.pinned_memory(rows.is_cuda()));
    fill(buffer, offset);
    // A GPU converts faster than the host.
    if (!fits) rows.copy_(buffer.to(rows.device(), /*non_blocking=*/true));
    offset += buffer.nbytes();
  }
}

at::Tensor SafetensorsReader::read_bytes(const std::string& name) const {
  at::Tensor bytes = at::empty({static_cast<std::int64_t>(entry(name).bytes)}, at::kByte);
  fill(bytes, entry(name).begin);
  return bytes;
}

void SafetensorsReader::refuse(const std::string& problem) const {
  throw std::invalid_argument(path_.string() + ": " + problem);
}

}  // namespace trainyard::models
